"""Write a table of synthetic lines in each input format and layout.

A writer takes a table from make_log.py, with the columns order_id and sku, and a path without an extension.
"""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq
import xlsxwriter

TableWriter = Callable[[pa.Table, Path], None]

SMALL_FILES_PER_TABLE = 100
ATTRIBUTE_COLUMN_COUNT = 10


def write_parquet(table: pa.Table, path_stem: Path) -> None:
    pq.write_table(table, f"{path_stem}.parquet")


def write_integer_parquet(table: pa.Table, path_stem: Path) -> None:
    """Write order_id and sku as integers, without their prefixes O and SKU."""
    columns = {}
    for column_name in ("order_id", "sku"):
        columns[column_name] = pc.ascii_ltrim(table[column_name], "OSKU").cast(pa.int64())
    write_parquet(pa.table(columns), path_stem)


def write_small_parquet_files(table: pa.Table, path_stem: Path) -> None:
    rows_per_file = len(table) // SMALL_FILES_PER_TABLE + 1
    for file_index in range(SMALL_FILES_PER_TABLE):
        file_rows = table.slice(file_index * rows_per_file, rows_per_file)
        write_parquet(file_rows, Path(f"{path_stem}-{file_index}"))


def write_orc(table: pa.Table, path_stem: Path) -> None:
    pyarrow.orc.write_table(table, f"{path_stem}.orc", compression="snappy")


def write_csv(table: pa.Table, path_stem: Path, extension: str = ".csv") -> None:
    """Write CSV with unquoted values. Arrow infers the compression from ``extension``."""
    with pa.output_stream(f"{path_stem}{extension}") as stream:
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(quoting_style="none"))


def write_gzipped_csv(table: pa.Table, path_stem: Path) -> None:
    write_csv(table, path_stem, ".csv.gz")


def write_json_lines(table: pa.Table, path_stem: Path) -> None:
    table.to_pandas().to_json(f"{path_stem}.json", orient="records", lines=True)


def write_basket_arrays(table: pa.Table, path_stem: Path) -> None:
    """Write Parquet with one row per basket, and its items in a list column."""
    write_parquet(_group_by_basket(table), path_stem)


def write_basket_text(table: pa.Table, path_stem: Path) -> None:
    """Write one line of comma-separated items per basket."""
    Path(f"{path_stem}.csv").write_text("\n".join(_format_basket_lines(table)) + "\n")


def write_numbered_basket_text(table: pa.Table, path_stem: Path) -> None:
    """Write a header, then one line per basket, with a row number and comma-separated items."""
    lines = [",items\n"]
    for row_number, basket_line in enumerate(_format_basket_lines(table)):
        lines.append(f"{row_number},{basket_line}\n")
    Path(f"{path_stem}.csv").write_text("".join(lines))


def write_delimited_cells(table: pa.Table, path_stem: Path) -> None:
    """Write CSV with one row per basket, and its items in one cell such as ``a, b``."""
    _write_list_cells(table, path_stem, prefix="", separator=", ", suffix="")


def write_python_list_cells(table: pa.Table, path_stem: Path) -> None:
    """Write CSV with one row per basket, and its items in one cell such as ``['a', 'b']``."""
    _write_list_cells(table, path_stem, prefix="['", separator="', '", suffix="']")


def write_workbook(table: pa.Table, path_stem: Path) -> None:
    """Write an Excel workbook by inserting the sheet's XML into an empty workbook.

    The XML is built with Arrow, because writing the benchmark's log cell by cell would take 15 minutes.
    """
    cell_start = '<c t="inlineStr"><is><t>'
    cell_end = "</t></is></c>"
    cell_separator = cell_end + cell_start
    header_row = cell_separator.join(table.column_names)
    data_rows = pc.binary_join_element_wise(*table.columns, cell_separator).to_pylist()
    rows_xml = "".join(f"<row>{cell_start}{row}{cell_end}</row>" for row in [header_row, *data_rows])

    empty_workbook = io.BytesIO()
    with xlsxwriter.Workbook(empty_workbook) as workbook:
        workbook.add_worksheet()

    with (
        zipfile.ZipFile(empty_workbook) as source_archive,
        zipfile.ZipFile(f"{path_stem}.xlsx", "w", zipfile.ZIP_DEFLATED) as output_archive,
    ):
        for member_name in source_archive.namelist():
            xml = source_archive.read(member_name).decode()
            if member_name == "xl/worksheets/sheet1.xml":
                xml = xml.replace("<sheetData/>", f"<sheetData>{rows_xml}</sheetData>")
            output_archive.writestr(member_name, xml)


def write_attribute_csv(table: pa.Table, path_stem: Path) -> None:
    """Reshape the sku column into ATTRIBUTE_COLUMN_COUNT columns, and give each row a new order_id."""
    row_count = len(table) // ATTRIBUTE_COLUMN_COUNT
    row_numbers = pa.array(range(row_count)).cast(pa.string())
    columns = {"order_id": pc.binary_join_element_wise(path_stem.name, row_numbers, "-")}
    for column_index in range(ATTRIBUTE_COLUMN_COUNT):
        columns[f"column_{column_index}"] = table["sku"].slice(column_index * row_count, row_count)
    write_csv(pa.table(columns), path_stem)


def write_one_hot_parquet(table: pa.Table, path_stem: Path) -> None:
    """Write one row per basket, and one boolean column per item, sorted by name."""
    order_ids = table["order_id"].combine_chunks().dictionary_encode()
    skus = table["sku"].combine_chunks().dictionary_encode()
    is_in_basket = np.zeros((len(skus.dictionary), len(order_ids.dictionary)), np.bool_)
    is_in_basket[skus.indices.to_numpy(), order_ids.indices.to_numpy()] = True

    column_by_sku = dict(zip(skus.dictionary.to_pylist(), is_in_basket, strict=True))
    columns = {"order_id": order_ids.dictionary}
    for sku in sorted(column_by_sku):
        columns[sku] = column_by_sku[sku]
    write_parquet(pa.table(columns), path_stem)


def _group_by_basket(table: pa.Table) -> pa.Table:
    baskets = table.group_by("order_id", use_threads=False).aggregate([("sku", "list")])
    return baskets.rename_columns({"sku_list": "sku"})


def _format_basket_lines(table: pa.Table) -> list[str]:
    return pc.binary_join(_group_by_basket(table)["sku"], ",").to_pylist()


def _write_list_cells(table: pa.Table, path_stem: Path, *, prefix: str, separator: str, suffix: str) -> None:
    baskets = _group_by_basket(table)
    joined_items = pc.binary_join(baskets["sku"], separator)
    cells = pc.binary_join_element_wise(prefix, joined_items, suffix, "")
    pyarrow.csv.write_csv(pa.table({"order_id": baskets["order_id"], "sku": cells}), f"{path_stem}.csv")
