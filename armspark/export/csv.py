"""Export a table as CSV that is safe to open in a spreadsheet."""

import codecs
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv

from armspark.arrow import is_integer_or_float, map_distinct_values
from armspark.export.base import Exporter, ExportTable
from armspark.export.json_encoding import encode_json_arrays
from armspark.results.formatting import format_value

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_CONTROL_PREFIXES = ("\t", "\r")
_WRITE_BATCH_ROW_COUNT = 1 << 14


class CsvExporter(Exporter):
    """Writes CSV in which no cell is a formula.

    A list is written as a JSON array. After its bracket, a spreadsheet reads ``=1+1`` and ``007`` as text.
    """

    def write_table(self, table: ExportTable, file: BinaryIO) -> int:
        column_names = [escape_csv_formula(name) for name in table.schema.names]
        file.write(codecs.BOM_UTF8)  # Without it, Excel decodes the file with the local code page.
        _write_header(column_names, file)

        options = pa.csv.WriteOptions(include_header=False, batch_size=_WRITE_BATCH_ROW_COUNT)
        row_count = 0
        for batch in table.batches:
            cells = pa.record_batch([_encode_column(column) for column in batch.columns], column_names)
            pa.csv.write_csv(cells, file, options)
            row_count += batch.num_rows
        return row_count


def escape_csv_formula(text: str) -> str:
    """Prefix ``text`` with an apostrophe if a spreadsheet could evaluate it as a formula."""
    if text.lstrip().startswith(_FORMULA_PREFIXES) or text.startswith(_CONTROL_PREFIXES):
        return f"'{text}"
    return text


def _write_header(column_names: list[str], file: BinaryIO) -> None:
    empty_columns = [pa.array([], pa.string()) for _ in column_names]
    pa.csv.write_csv(pa.Table.from_arrays(empty_columns, column_names), file)


def _encode_column(column: pa.Array) -> pa.Array:
    """Return a numeric column unchanged, and any other as strings that are not formulas."""
    if pa.types.is_list(column.type):
        return encode_json_arrays(column)
    if is_integer_or_float(column.type):
        return column
    return map_distinct_values(column, _encode_text_cell, pa.string())


def _encode_text_cell(value: object) -> str | None:
    if value is None:
        return None
    return escape_csv_formula(format_value(value))
