"""Each input error has the expected code and fields, and each fix that it suggests gives correct baskets."""

import json
import shutil
from dataclasses import dataclass, field

import pyarrow as pa
import pytest

from armspark import ErrorCode
from tests.inputs.helpers import to_json_lines
from tests.support.errors import raises_error

CSV = "order,sku\n1,fig\n1,oat\n2,oat\n"
COLUMNS = {"order": [1, 1, 2], "sku": ["fig", "oat", "oat"]}
BASKETS = ["fig oat", "oat"]  # of both CSV and COLUMNS
BASKETS_TWICE = sorted(BASKETS * 2)

BASKET_LAYOUT = {"layout": "baskets"}
LIST_COLUMN = {"layout": "baskets", "item": "goods"}
WINDOW = {"column": "day", "days": 2}
LAST_TWO_DAYS = {"window": WINDOW, "date": "2026-02-02"}


@dataclass(frozen=True)
class Fix:
    """A change that an error suggests.

    Attributes:
        reference: The setting or value of the change, which must occur in the error's hint or fields.
            For a change to the data, it is the file, column or value to edit.
        settings: The settings to override.
        files: The new content of each file to change. None deletes the file.
        needs_spark: Whether the new settings have SQL that only Spark evaluates.
    """

    reference: str
    settings: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    needs_spark: bool = False


@dataclass(frozen=True, kw_only=True)
class Case:
    """An input that fails with ``code`` and ``fields``, and gives ``expected`` after any one of ``fixes``.

    The paths in ``fields`` are relative to ``tmp_path``.
    """

    name: str
    code: ErrorCode
    files: dict
    settings: dict = field(default_factory=dict)
    fields: dict
    fixes: list[Fix]
    expected: list[str] = field(default_factory=BASKETS.copy)


def build_csv(column, *values):
    """Return ``CSV`` with a further column. A fourth value adds a row of order 3, for a filter to drop."""
    rows = zip([*CSV.splitlines(), "3,rye"], [column, *values], strict=False)
    return {"a.csv": "".join(f'{row},"{value}"\n' for row, value in rows)}


def build_reused_key_csv(first_time, second_time):
    """Return a file in which order 1 has rows at two times of one day, and at ``second_time`` on the next."""
    later_time = first_time[:-1] + second_time[-1]
    return {"a.csv": f'order,sku,day\n1,fig,"{first_time}"\n1,oat,"{later_time}"\n1,oat,"{second_time}"\n'}


def build_where_fix(condition, *, needs_spark=False):
    """Return the fix that pastes ``condition`` from the hint into input.where."""
    return Fix(condition, {"where": condition}, needs_spark=needs_spark)


FILE_CASES = [
    Case(
        name="misspelled_path",
        code=ErrorCode.PATH_NOT_FOUND,
        files={"a.csv": CSV},
        settings={"path": "lag"},
        fields={"path": "lag"},
        fixes=[Fix("input.path", {"path": "log"})],
    ),
    Case(
        name="only_hidden_files",
        code=ErrorCode.NO_INPUT_FILES,
        files={"_a.csv": CSV},
        fields={"path": "log"},
        fixes=[Fix("input.path", files={"a.csv": CSV})],
    ),
    Case(
        name="blank_file",
        code=ErrorCode.EMPTY_INPUT,
        files={"a.csv": "\n"},
        fields={"count": 1},
        fixes=[Fix("log/a.csv", files={"a.csv": CSV})],
    ),
    Case(
        name="two_extensions",
        code=ErrorCode.MIXED_FORMATS,
        files={"a.csv": CSV, "b.log": CSV},
        fields={"paths": ["log/a.csv", "log/b.log"]},
        fixes=[Fix("*.csv", {"path": "log/*.csv"}), Fix("input.format", {"format": "csv"})],
    ),
    Case(
        name="unknown_extension",
        code=ErrorCode.UNKNOWN_FORMAT,
        files={"a.data": CSV},
        fields={"path": "log/a.data"},
        fixes=[Fix("input.format", {"format": "csv"})],
    ),
    Case(
        name="compressed_copy_of_baskets",
        code=ErrorCode.DUPLICATE_FILE,
        files={"a.csv": "fig,oat\noat\n", "a.csv.gz": "fig,oat\noat\n"},
        settings=BASKET_LAYOUT,
        fields={"paths": ["log/a.csv", "log/a.csv.gz"]},
        fixes=[Fix("log/a.csv", files={"a.csv": None}), Fix("*.csv", {"path": "log/*.csv"})],
    ),
    Case(
        name="compressed_copy_with_values",
        code=ErrorCode.DUPLICATE_FILE,
        files={
            "a.csv": "order,sku,paid\n1,fig,1\n1,oat,1\n2,oat,1\n",
            "a.csv.gz": "order,sku,paid\n1,fig,1\n",
        },
        settings={"value": "paid"},
        fields={"paths": ["log/a.csv", "log/a.csv.gz"]},
        fixes=[Fix("log/a.csv.gz", files={"a.csv.gz": None})],
    ),
    Case(
        name="zero_byte_archive",
        code=ErrorCode.FILE_UNREADABLE,
        files={"a.csv": CSV, "b.csv.bz2": b""},
        fields={"path": "log/b.csv.bz2"},
        fixes=[Fix("log/b.csv.bz2", {"path": "log/a.csv"})],
    ),
    Case(
        name="truncated_workbook",
        code=ErrorCode.FILE_UNREADABLE,
        files={"a.xlsx": b"PK"},
        fields={"path": "log/a.xlsx"},
        fixes=[Fix("log/a.xlsx", files={"a.xlsx": [line.split(",") for line in CSV.split()]})],
    ),
    Case(
        name="arff_file",
        code=ErrorCode.UNSUPPORTED_FORMAT,
        files={"a.txt": "% Weka\n@RELATION shop\n@attribute fig {t}\n@attribute oat {t}\n@data\nt,t\n?,t\n"},
        settings=BASKET_LAYOUT,
        fields={"path": "log/a.txt"},
        fixes=[Fix("one_hot", {"layout": "one_hot"}, files={"a.txt": "fig,oat\nt,t\n?,t\n"})],
    ),
]

CSV_CASES = [
    Case(
        name="cp1252",
        code=ErrorCode.INVALID_ENCODING,
        files={"a.csv": f"thé\n{CSV}".encode("cp1252")},
        fields={"path": "log/a.csv", "encoding": "utf-8"},
        fixes=[Fix("cp1252", {"encoding": "cp1252"})],
    ),
    Case(
        name="utf16_without_bom",
        code=ErrorCode.INVALID_ENCODING,
        files={"a.csv": CSV.encode("utf-16-le")},
        fields={"path": "log/a.csv"},
        fixes=[Fix("utf-16-le", {"encoding": "utf-16-le"})],
    ),
    Case(
        name="unquoted_separator",
        code=ErrorCode.FIELD_COUNT_MISMATCH,
        files={"a.csv": "order,sku,n\n1,fig,a,b\n1,oat,\n2,oat,\n"},
        fields={"line": 2, "count": 4, "expected_count": 3},
        fixes=[Fix("log/a.csv", files={"a.csv": 'order,sku,n\n1,fig,"a,b"\n1,oat,\n2,oat,\n'})],
    ),
    Case(
        name="unescaped_quote",
        code=ErrorCode.UNCLOSED_QUOTE,
        files={"a.csv": 'order,sku,n\n1,fig,"a"b"\n1,oat,\n2,oat,\n'},
        fields={"path": "log/a.csv", "line": 2},
        fixes=[Fix('""', files={"a.csv": 'order,sku,n\n1,fig,"a""b"\n1,oat,\n2,oat,\n'})],
    ),
    Case(
        name="quote_spans_rows",
        code=ErrorCode.UNCLOSED_QUOTE,
        files={"a.csv": 'order,sku,n\n1,fig,"a\n1,oat,b"\n2,oat,\n'},
        fields={"line": 2},
        fixes=[Fix("log/a.csv", files={"a.csv": 'order,sku,n\n1,fig,"a"\n1,oat,b"\n2,oat,\n'})],
    ),
    Case(
        name="misspelled_column",
        code=ErrorCode.COLUMN_NOT_FOUND,
        files={"a.csv": CSV},
        settings={"item": "skew"},
        fields={"column": "skew", "available_columns": ["order", "sku"]},
        fixes=[Fix("input.item", {"item": "sku"})],
    ),
    Case(
        name="repeated_column",
        code=ErrorCode.DUPLICATE_COLUMN,
        files={"a.csv": "order,sku,sku\n1,fig,\n1,oat,\n2,oat,\n"},
        fields={"column": "sku", "count": 2},
        fixes=[Fix("log/a.csv", files={"a.csv": "order,sku,n\n1,fig,\n1,oat,\n2,oat,\n"})],
    ),
]

LAYOUT_CASES = [
    Case(
        name="quote_spans_baskets",
        code=ErrorCode.UNCLOSED_QUOTE,
        files={"a.csv": 'fig,"oat\noat"\n'},
        settings=BASKET_LAYOUT,
        fields={"line": 1},
        fixes=[Fix("log/a.csv", files={"a.csv": 'fig,"oat"\noat\n'})],
    ),
    Case(
        name="semicolons_and_comma_in_item",
        code=ErrorCode.AMBIGUOUS_SEPARATOR,
        files={"a.csv": "fig;oat\noat;;\nrye, dark;;\n"},
        settings=BASKET_LAYOUT,
        fields={"separators": [",", ";"]},
        fixes=[Fix("input.separator", {"separator": ";"})],
        expected=[*BASKETS, "rye, dark"],
    ),
    Case(
        name="semicolon_after_row_number",
        code=ErrorCode.AMBIGUOUS_SEPARATOR,
        files={"a.csv": "".join(f"{number};fig,oat\n" for number in range(4))},
        settings=BASKET_LAYOUT,
        fields={"separators": [",", ";"]},
        fixes=[Fix("input.separator", {"separator": ";"})],
        expected=["fig oat"] * 4,
    ),
    Case(
        name="unknown_names_above_padded_baskets",
        code=ErrorCode.AMBIGUOUS_HEADER,
        files={"a.csv": "Erstes,Zweites\n" + "fig,oat\noat,\n" * 2},
        settings=BASKET_LAYOUT,
        fields={"line": 1},
        fixes=[Fix("input.header", {"header": True})],
        expected=BASKETS_TWICE,
    ),
    *(
        Case(
            name=f"{name}_above_baskets",
            code=ErrorCode.AMBIGUOUS_HEADER,
            files={"a.csv": f"{first_lines}\n" + "fig,oat\noat\n" * 2},
            settings=BASKET_LAYOUT,
            fields={"line": line_number},
            fixes=[Fix("input.header", {"header": True})],
            expected=BASKETS_TWICE,
        )
        for name, first_lines, line_number in [
            ("title", "Sales of May\n", 1),
            ("numbered_names", "Ware 1,Ware 2", 1),
            ("title_about_items", "Products bought", 1),
            ("unknown_names", "first,second", 1),
            ("comment", "# Made in May", 1),
            ("title_and_names", "Sales report,\nWare A,Ware B", 2),
        ]
    ),
    Case(
        name="unknown_names_above_dated_baskets",
        code=ErrorCode.AMBIGUOUS_HEADER,
        files={"a.csv": "Tag,Waren\n" + "1/1/26,fig,oat\n2/1/26,oat\n" * 2},
        settings=BASKET_LAYOUT,
        fields={"line": 1},
        fixes=[Fix("input.header", {"header": True, "skip_columns": 1})],
        expected=BASKETS_TWICE,
    ),
    Case(
        name="first_basket_resembles_pandas_header",
        code=ErrorCode.AMBIGUOUS_HEADER,
        files={"a.csv": "0,1\n1,2\n2,\n"},
        settings=BASKET_LAYOUT,
        fields={"setting": "input.header", "line": 1},
        fixes=[Fix("false", {"header": False})],
        expected=["0 1", "1 2", "2"],
    ),
    Case(
        name="one_hot_table_as_baskets",
        code=ErrorCode.AMBIGUOUS_HEADER,
        files={"a.csv": "fig,oat\n" + "1,1\n0,1\n" * 2},
        settings=BASKET_LAYOUT,
        fields={"line": 1},
        fixes=[Fix("one_hot", {"layout": "one_hot"})],
        expected=BASKETS_TWICE,
    ),
    Case(
        name="dates_in_first_column",
        code=ErrorCode.AMBIGUOUS_FIRST_COLUMN,
        files={"a.csv": "1/1/26,fig,oat\n2/1/26,oat\n" * 2},
        settings=BASKET_LAYOUT,
        fields={"path": "log/a.csv"},
        fixes=[Fix("input.skip_columns", {"skip_columns": 1})],
        expected=BASKETS_TWICE,
    ),
    Case(
        name="first_items_resemble_row_numbers",
        code=ErrorCode.AMBIGUOUS_FIRST_COLUMN,
        files={"a.csv": "1,7\n2,7\n3,7\n4,7\n"},
        settings=BASKET_LAYOUT,
        fields={"setting": "input.skip_columns"},
        fixes=[Fix("0", {"skip_columns": 0})],
        expected=["1 7", "2 7", "3 7", "4 7"],
    ),
    Case(
        name="bars_in_list_cell",
        code=ErrorCode.AMBIGUOUS_SEPARATOR,
        files={"a.parquet": {"goods": ["fig|oat", "oat"]}},
        settings=LIST_COLUMN,
        fields={"column": "goods", "separators": [",", "|"]},
        fixes=[Fix("input.item_separator", {"item_separator": "|"})],
    ),
    Case(
        name="truncated_list_cell",
        code=ErrorCode.INVALID_ITEM_LIST,
        files={"a.parquet": {"goods": ["['fig', 'oa", "oat"]}},
        settings=LIST_COLUMN,
        fields={"column": "goods", "value": "['fig', 'oa"},
        fixes=[Fix("['fig', 'oat']", files={"a.parquet": {"goods": ["['fig', 'oat']", "oat"]}})],
    ),
    Case(
        name="split_of_printed_list",
        code=ErrorCode.INVALID_ITEM_LIST,
        files={"a.parquet": {"goods": ["['fig', 'oat']", "['oat']"]}},
        settings=LIST_COLUMN | {"item": {"expr": "split(goods, ',')"}},
        fields={"value": "['fig'"},
        fixes=[Fix("input.item", {"item": "goods"})],
    ),
    Case(
        name="list_column_not_named",
        code=ErrorCode.MISSING_SETTING,
        files={"a.parquet": {"goods": ["fig, oat", "oat"]}},
        settings=BASKET_LAYOUT,
        fields={"setting": "input.item"},
        fixes=[Fix("input.item", {"item": "goods"})],
    ),
    Case(
        name="arrays_as_lines",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.parquet": {"order": [1, 2], "sku": [["fig", "oat"], ["oat"]]}},
        fields={"setting": "input.item", "column": "sku"},
        fixes=[Fix("layout: baskets", {"layout": "baskets", "item": "sku"})],
    ),
    Case(
        name="integers_as_baskets",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.parquet": {"order": [1, 1], "sku": [7, 8]}},
        settings={"layout": "baskets", "item": "sku"},
        fields={"setting": "input.item", "column": "sku"},
        fixes=[Fix("layout: lines", {"layout": "lines"})],
        expected=["7 8"],
    ),
    Case(
        name="one_hot_key_not_named",
        code=ErrorCode.INVALID_ONE_HOT_VALUE,
        files={"a.csv": "id,fig,oat\nA,1,1\nB,0,1\n"},
        settings={"layout": "one_hot"},
        fields={"column": "id", "value": "A"},
        fixes=[Fix("input.basket", {"basket": "id"}), Fix("itemsets.exclude", {"exclude": ["id"]})],
    ),
    Case(
        name="categories_as_one_hot",
        code=ErrorCode.INVALID_ONE_HOT_VALUE,
        files={"a.csv": "plan,reply\ngold,yes\n"},
        settings={"layout": "one_hot"},
        fields={"column": "plan", "value": "gold"},
        fixes=[Fix("layout: attributes", {"layout": "attributes"})],
        expected=["plan=gold reply=yes"],
    ),
    Case(
        name="one_hot_without_item_columns",
        code=ErrorCode.COLUMN_NOT_FOUND,
        files={"a.csv": "id\n1\n"},
        settings={"layout": "one_hot", "basket": "id"},
        fields={"available_columns": ["id"]},
        fixes=[Fix("input.layout", {"layout": "baskets", "item": "id", "basket": None})],
        expected=["1"],
    ),
    Case(
        name="attributes_without_header",
        code=ErrorCode.MISSING_HEADER,
        files={"a.csv": "a,x\na,y\nb,x\n"},
        settings={"layout": "attributes"},
        fields={"line": 1},
        fixes=[Fix("log/a.csv", files={"a.csv": "p,q\na,x\n"})],
        expected=["p=a q=x"],
    ),
    Case(
        name="array_as_attribute",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.parquet": {"p": ["a"], "q": [[1]]}},
        settings={"layout": "attributes"},
        fields={"column": "q"},
        fixes=[Fix("itemsets.exclude", {"exclude": ["q"]})],
        expected=["p=a"],
    ),
]

JSON_CASES = [
    Case(
        name="object_spans_lines",
        code=ErrorCode.INVALID_JSON,
        files={"a.json": '{\n"goods": ["fig"]}\n'},
        settings=LIST_COLUMN,
        fields={"line": 1},
        fixes=[Fix("log/a.json", files={"a.json": '{"goods": ["fig"]}\n'})],
        expected=["fig"],
    ),
    Case(
        name="repeated_field",
        code=ErrorCode.INVALID_JSON,
        files={"a.json": '{"goods": ["oat"], "goods": ["fig"]}\n'},
        settings=LIST_COLUMN,
        fields={"line": 1},
        fixes=[Fix("log/a.json", files={"a.json": '{"goods": ["fig"]}\n'})],
        expected=["fig"],
    ),
    Case(
        name="field_with_two_types",
        code=ErrorCode.INCONSISTENT_COLUMN_TYPE,
        files={"a.json": to_json_lines({"goods": "fig"}, {"goods": ["oat"]})},
        settings=LIST_COLUMN,
        fields={"column": "goods"},
        fixes=[Fix("log/a.json", files={"a.json": to_json_lines({"goods": ["fig"]}, {"goods": ["oat"]})})],
        expected=["fig", "oat"],
    ),
    Case(
        name="renamed_field",
        code=ErrorCode.COLUMN_NOT_FOUND,
        files={
            "a.json": to_json_lines({"goods": ["fig", "oat"], "qty": 1}),
            "b.json": to_json_lines({"goods": ["oat"], "quantity": 1}),
        },
        settings=LIST_COLUMN | {"where": "qty > 0"},
        fields={"path": "log/b.json", "column": "qty", "available_columns": ["goods", "quantity"]},
        fixes=[Fix("coalesce(qty, ", {"where": "coalesce(qty, quantity) > 0"})],
    ),
    Case(
        name="omitted_field",
        code=ErrorCode.COLUMN_NOT_FOUND,
        files={
            "a.json": to_json_lines({"goods": ["oat"], "qty": 1}),
            "b.json": to_json_lines({"goods": ["rye"]}),
        },
        settings=LIST_COLUMN | {"where": "qty > 0"},
        fields={"path": "log/b.json", "column": "qty"},
        fixes=[Fix("coalesce(qty, NULL)", {"where": "coalesce(qty, NULL) > 0"})],
        expected=["oat"],
    ),
    Case(
        name="missing_nested_json_field",
        code=ErrorCode.COLUMN_NOT_FOUND,
        files={
            "a.json": to_json_lines({"order": 1, "p": {"id": "fig"}}),
            "b.json": to_json_lines({"order": 1, "p": {"sku": "oat"}}),
        },
        settings={"item": "p.id"},
        fields={"column": "p.id"},
        fixes=[Fix("log/b.json", files={"b.json": None})],
        expected=["fig"],
    ),
]

COLUMN_CASES = [
    Case(
        name="missing_nested_parquet_field",
        code=ErrorCode.COLUMN_NOT_FOUND,
        files={
            "a.parquet": {"order": [1], "p": [{"id": "fig"}]},
            "b.parquet": {"order": [1], "p": [{"sku": "oat"}]},
        },
        settings={"item": "p.id"},
        fields={"column": "id", "available_columns": ["sku"]},
        fixes=[Fix("log/b.parquet", files={"b.parquet": None})],
        expected=["fig"],
    ),
    *(
        Case(
            name=f"{extension}_file_without_items",
            code=ErrorCode.ITEM_COLUMN_NULL,
            files={f"a.{extension}": valid_content, f"b.{extension}": content_without_items},
            fields={"path": f"log/b.{extension}", "column": "sku"},
            fixes=[build_where_fix("sku IS NOT NULL AND length(sku) > 0")],
        )
        for extension, valid_content, content_without_items in [
            ("csv", CSV, "order,sku\n3,\n4, \n"),
            ("parquet", COLUMNS, {"order": [3, 4], "sku": [None, ""]}),
            ("json", to_json_lines(*pa.table(COLUMNS).to_pylist()), to_json_lines({"order": 3, "sku": ""})),
        ]
    ),
    Case(
        name="key_type_differs_between_files",
        code=ErrorCode.INCONSISTENT_COLUMN_TYPE,
        files={"a.parquet": COLUMNS, "b.parquet": {"order": ["A"], "sku": ["x"]}},
        fields={"column": "order", "data_type": "string", "expected_type": "int64"},
        fixes=[Fix("log/b.parquet", files={"b.parquet": None})],
    ),
    Case(
        name="time_of_day_as_key",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.parquet": COLUMNS | {"order": pa.array([1, 1, 2], pa.time32("s"))}},
        fields={"column": "order"},
        fixes=[Fix("log/a.parquet", files={"a.parquet": COLUMNS | {"order": ["9:00", "9:00", "9:01"]}})],
    ),
    Case(
        name="key_in_scientific_notation",
        code=ErrorCode.ID_PRECISION_LOST,
        files={"a.csv": "order,sku\n1.23457E+11,fig\n"},
        fields={"column": "order"},
        fixes=[Fix("1.23457E+11", files={"a.csv": CSV})],
    ),
    Case(
        name="long_numeric_key_in_workbook",
        code=ErrorCode.ID_PRECISION_LOST,
        files={"a.xlsx": [["order", "sku"], [202601300000000001, "fig"]]},
        fields={"column": "order"},
        fixes=[Fix("order", files={"a.xlsx": [["order", "sku"], ["202601300000000001", "fig"]]})],
        expected=["fig"],
    ),
    Case(
        name="large_float_key",
        code=ErrorCode.ID_PRECISION_LOST,
        files={"a.parquet": COLUMNS | {"order": [2.0**53] * 3}},
        fields={"column": "order", "value": 2**53},
        fixes=[Fix("order", files={"a.parquet": COLUMNS | {"order": [2**53, 2**53, 2**53 + 1]}})],
    ),
    Case(
        name="nanosecond_key",
        code=ErrorCode.ID_PRECISION_LOST,
        files={"a.parquet": COLUMNS | {"order": pa.array([1, 1, 2], pa.timestamp("ns"))}},
        fields={"setting": "input.basket", "column": "order"},
        fixes=[Fix("order", files={"a.parquet": COLUMNS})],
    ),
    Case(
        name="fractional_item",
        code=ErrorCode.INVALID_ITEM,
        files={"a.parquet": {"order": [1], "sku": [1.5]}},
        fields={"column": "sku", "value": 1.5},
        fixes=[Fix("cast(sku as string)", {"item": {"expr": "cast(sku as string)"}}, needs_spark=True)],
        expected=["1.5"],
    ),
    Case(
        name="struct_as_item",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.parquet": {"order": [1], "sku": [{"id": 7}]}},
        fields={"setting": "input.item", "column": "sku"},
        fixes=[Fix("sku.id", {"item": "sku.id"})],
        expected=["7"],
    ),
    Case(
        name="array_of_structs_as_items",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.parquet": {"goods": [[{"id": 7}, {"id": 8}]]}},
        settings=LIST_COLUMN,
        fields={"setting": "input.item", "column": "goods"},
        fixes=[Fix("goods.id", {"item": "goods.id"}, needs_spark=True)],
        expected=["7 8"],
    ),
    Case(
        name="struct_as_key",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.parquet": COLUMNS | {"order": [{"n": 1}, {"n": 1}, {"n": 2}]}},
        fields={"setting": "input.basket", "column": "order"},
        fixes=[Fix("expr", {"basket": {"expr": "`order`.n"}})],
    ),
]

SQL_CASES = [
    Case(
        name="unquoted_column_name",
        code=ErrorCode.INVALID_SQL,
        files=build_csv("Unit Price", 1, 1, 1, 0),
        settings={"where": "Unit Price > 0"},
        fields={"setting": "input.where", "available_columns": ["order", "sku", "Unit Price"]},
        fixes=[Fix("`", {"where": "`Unit Price` > 0"})],
    ),
    Case(
        name="random_sample",
        code=ErrorCode.NONDETERMINISTIC_SQL,
        files={"a.csv": CSV},
        settings={"where": "rand() < 2"},
        fields={"setting": "input.where", "value": "rand() < 2"},
        fixes=[Fix("pmod(hash(order_id), 10)", {"where": "pmod(hash(`order`), 10) >= 0"}, needs_spark=True)],
    ),
    Case(
        name="dates_compared_as_text",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("day", "01/02/2026", "01/02/2026", "02/02/2026", "15/01/2026"),
        settings={"where": "day >= '01/02/2026'"},
        fields={"reason": "misleading_text_order", "hint_name": "parse_date"},
        fixes=[
            build_where_fix("to_date(day, 'd/M/yyyy') >= '2026-02-01'"),
            Fix("input.window", {"where": None, **LAST_TWO_DAYS}),
        ],
    ),
    Case(
        name="times_compared_as_text",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("time", "9:45", "9:45", "10:00", "9:05"),
        settings={"where": "time >= '9:30'"},
        fields={"reason": "misleading_text_order", "hint_name": "parse_time"},
        fixes=[
            build_where_fix("to_timestamp(time, 'H:mm') >= to_timestamp('9:30', 'H:mm')", needs_spark=True)
        ],
    ),
    Case(
        name="codes_resemble_dates",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("code", "12-34-56", "12-34-56", "12-34-56", "09-00-00"),
        settings={"where": "code > '10-00-00'"},
        fields={"reason": "misleading_text_order", "hint_name": "parse_date"},
        fixes=[build_where_fix("'x' || code > 'x10-00-00'")],
    ),
    Case(
        name="decimal_comma",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("price", "12,50", "1.250,75", "10,5", "9,50"),
        settings={"where": "price > 10"},
        fields={"reason": "not_a_number", "hint_name": "set_decimal_separator"},
        fixes=[Fix('","', {"decimal": ","})],
    ),
    Case(
        name="thousands_comma",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("price", "1,250", "1,250.75", "10.5", "9.50"),
        settings={"where": "price > 10"},
        fields={"reason": "not_a_number", "hint_name": "set_decimal_separator"},
        fixes=[Fix('"."', {"decimal": "."})],
    ),
    Case(
        name="currency_symbol",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("price", "$12", "$1,250.75", "$1", "$0"),
        settings={"where": "price > 0"},
        fields={"reason": "not_a_number", "hint_name": "remove_symbol"},
        fixes=[build_where_fix("replace(price, '$', '') > 0")],
    ),
    Case(
        name="text_among_numbers",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("price", "1,250.75", 1, 1, "n/a"),
        settings={"where": "price > 0"},
        fields={"reason": "not_a_number", "hint_name": "quote_or_try_cast"},
        fixes=[build_where_fix("try_cast(price AS double) > 0")],
    ),
    Case(
        name="code_compared_with_number",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("code", 5, 5, 5, "C5"),
        settings={"where": "code = 5"},
        fields={"reason": "not_a_number", "hint_name": "quote_or_try_cast"},
        fixes=[build_where_fix("code = '5'")],
    ),
    Case(
        name="decimal_overflow",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("price", "1e30", 1, 1, 0),
        settings={"where": "price * 2 > 0"},
        fields={"reason": "decimal_overflow", "hint_name": "cast_to_double"},
        fixes=[Fix("cast(price AS double)", {"where": "cast(price AS double) * 2 > 0"})],
    ),
    Case(
        name="fraction_cast_to_integer",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("price", 1.5, 1, 1, 0.5),
        settings={"where": "cast(price AS int) > 0"},
        fields={"reason": "not_an_integer", "hint_name": "truncate_fraction"},
        fixes=[
            Fix(
                "cast(cast(price AS double) AS bigint)",
                {"where": "cast(cast(price AS double) AS bigint) > 0"},
            )
        ],
    ),
    Case(
        name="division_by_zero",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("quantity", 1, 1, 1, 0),
        settings={"where": "1 / quantity > 0"},
        fields={"reason": "division_by_zero", "hint_name": "guard_divisor"},
        fixes=[Fix("nullif(quantity, 0)", {"where": "1 / nullif(quantity, 0) > 0"})],
    ),
]

WINDOW_CASES = [
    Case(
        name="window_day_or_month_first",
        code=ErrorCode.AMBIGUOUS_DATE,
        files=build_csv("day", "01/02/2026", "01/02/2026", "02/02/2026", "02/01/2026"),
        settings=LAST_TWO_DAYS,
        fields={"setting": "input.window.format"},
        fixes=[Fix("dd/MM/yyyy", {"window": WINDOW | {"format": "dd/MM/yyyy"}})],
    ),
    Case(
        name="window_text_among_dates",
        code=ErrorCode.INVALID_DATE,
        files=build_csv("day", *["2026-02-01"] * 3, "soon"),
        settings=LAST_TWO_DAYS,
        fields={"setting": "input.window.column", "value": "soon"},
        fixes=[Fix("soon", files=build_csv("day", *["2026-02-01"] * 3, ""))],
    ),
    Case(
        name="window_column_of_floats",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.parquet": COLUMNS | {"day": [1.5] * 3, "sold": ["2026-02-01"] * 3}},
        settings=LAST_TWO_DAYS,
        fields={"column": "day"},
        fixes=[Fix("input.window.column", {"window": WINDOW | {"column": "sold"}})],
    ),
    Case(
        name="window_after_last_partition",
        code=ErrorCode.EMPTY_WINDOW,
        files={"day=2026-01-30/a.csv": CSV},
        settings=LAST_TWO_DAYS,
        fields={"first_day": "2026-02-01", "last_day": "2026-02-02"},
        fixes=[Fix("--date", {"date": "2026-01-30"})],
    ),
    Case(
        name="last_day_not_loaded",
        code=ErrorCode.LAST_DAY_MISSING,
        files={"day=2026-02-01/a.csv": CSV},
        settings=LAST_TWO_DAYS | {"window": WINDOW | {"require_last_day": True}},
        fields={"setting": "input.window.require_last_day", "latest_day_with_rows": "2026-02-01"},
        fixes=[Fix("2026-02-02", files={"day=2026-02-02/a.csv": "order,sku\n3,rye\n"})],
        expected=[*BASKETS, "rye"],
    ),
    Case(
        name="key_reused_in_partitions",
        code=ErrorCode.BASKET_KEY_REUSED,
        files={
            "day=2026-02-01/a.csv": "order,sku\n1,fig\n1,oat\n",
            "day=2026-02-02/a.csv": "order,sku\n1,oat\n",
        },
        settings=LAST_TWO_DAYS,
        fields={"count": 1, "key_count": 1},
        fixes=[Fix("input.basket: [order, day]", {"basket": ["order", "day"]})],
    ),
    Case(
        name="basket_spans_days",
        code=ErrorCode.BASKET_KEY_REUSED,
        files=build_reused_key_csv("2026-02-01 09:00", "2026-02-02 09:01"),
        settings=LAST_TWO_DAYS,
        fields={"count": 1, "key_count": 1},
        fixes=[Fix("baskets_span_days: true", {"window": WINDOW | {"baskets_span_days": True}})],
        expected=["fig oat"],
    ),
    *(
        Case(
            name=f"key_reused_with_{name}",
            code=ErrorCode.BASKET_KEY_REUSED,
            files=files,
            settings=LAST_TWO_DAYS,
            fields={"setting": "input.basket", "column": "day"},
            fixes=[Fix(f'[order, {{expr: "{day_sql}"}}]', {"basket": ["order", {"expr": day_sql}]})],
        )
        for name, files, day_sql in [
            ("iso_times", build_reused_key_csv("2026-02-01T09:00", "2026-02-02T09:01"), "left(day, 10)"),
            ("compact_times", build_reused_key_csv("20260201090000", "20260202090001"), "left(day, 8)"),
            (
                "month_names",
                build_reused_key_csv("Feb 1, 2026 9:00", "Feb 2, 2026 10:01"),
                "substring_index(day, ' ', 3)",
            ),
            (
                "timestamps",
                {
                    "a.parquet": COLUMNS
                    | {
                        "order": [1, 1, 1],
                        "day": pa.array([1769936400, 1769936401, 1770022800], pa.timestamp("s")),
                    }
                },
                "to_date(day)",
            ),
        ]
    ),
]

AGGREGATE_CASES = [
    Case(
        name="wrong_customer_on_one_row",
        code=ErrorCode.CONFLICTING_CUSTOMERS,
        files={"a.csv": "order,sku,card\n1,fig,A\n1,oat,\n1,oat,B\n2,oat,A\n"},
        settings={"customer": "card"},
        fields={"column": "card", "basket": ["1"], "value": ["A", "B"]},
        fixes=[Fix("card", files={"a.csv": "order,sku,card\n1,fig,A\n1,oat,\n2,oat,A\n"})],
    ),
    Case(
        name="key_reused_by_two_customers",
        code=ErrorCode.CONFLICTING_CUSTOMERS,
        files={"a.csv": "order,sku,card\n1,fig,A\n1,oat,A\n1,oat,B\n2,oat,\n"},
        settings={"customer": "card"},
        fields={"column": "card", "basket": ["1"], "value": ["A", "B"]},
        fixes=[
            Fix(
                "coalesce(cast(`card` AS string), '-')",
                {"basket": ["order", {"expr": "coalesce(cast(`card` AS string), '-')"}]},
            )
        ],
        expected=[*BASKETS, "oat"],
    ),
    *(
        Case(
            name=f"value_{name}",
            code=ErrorCode.SQL_EVALUATION_FAILED,
            files=files,
            settings={"value": "price"},
            fields={"reason": "not_a_number", "hint_name": "count_as_zero"},
            fixes=[
                Fix(
                    "nullif(try_cast(price AS double), 'NaN')",
                    {"value": {"expr": "nullif(try_cast(price AS double), 'NaN')"}},
                )
            ],
        )
        for name, files in [
            ("date_and_nan_in_csv", build_csv("price", 1, "2026-01-01", "NaN")),
            ("nan_in_parquet", {"a.parquet": COLUMNS | {"price": [1, float("nan"), 2]}}),
        ]
    ),
    Case(
        name="value_decimal_comma",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("paid", 1, "12,50", 2),
        settings={"value": "paid"},
        fields={"reason": "not_a_number", "hint_name": "set_decimal_separator"},
        fixes=[Fix("input.decimal", {"decimal": ","})],
    ),
    Case(
        name="value_currency_symbol",
        code=ErrorCode.SQL_EVALUATION_FAILED,
        files=build_csv("paid", 1, "$2.50", 2),
        settings={"value": "paid"},
        fields={"reason": "not_a_number", "hint_name": "remove_symbol"},
        fixes=[Fix("replace(price, '$', '')", {"value": {"expr": "replace(paid, '$', '')"}})],
    ),
    *(
        Case(
            name=f"{name}_over_limit",
            code=ErrorCode.VALUE_TOO_LARGE,
            files=build_csv("paid", *amounts),
            settings={"value": "paid"},
            fields={"setting": "input.value", "column": "paid"},
            fixes=[Fix('"`paid` / 1000"', {"value": {"expr": "`paid` / 1000"}})],
        )
        for name, amounts in [("value", [1, "1e15", 2]), ("absolute_sum", ["4e14", "-4e14", "4e14"])]
    ),
    Case(
        name="value_column_of_booleans",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.parquet": COLUMNS | {"paid": [True] * 3, "price": [1] * 3}},
        settings={"value": "paid"},
        fields={"column": "paid"},
        fixes=[Fix("input.value", {"value": "price"})],
    ),
    Case(
        name="period_day_or_month_first",
        code=ErrorCode.AMBIGUOUS_DATE,
        files=build_csv("day", *["01/02/2026"] * 3),
        settings={"period": {"column": "day"}},
        fields={"setting": "input.period.format", "value": "01/02/2026"},
        fixes=[Fix("dd/MM/yyyy", {"period": {"column": "day", "format": "dd/MM/yyyy"}})],
    ),
    Case(
        name="period_text_among_dates",
        code=ErrorCode.INVALID_DATE,
        files=build_csv("day", "2026-02-01", "soon", "2026-02-01"),
        settings={"period": {"column": "day"}},
        fields={"setting": "input.period.column", "value": "soon"},
        fixes=[Fix("soon", files=build_csv("day", "2026-02-01", "", "2026-02-01"))],
    ),
]

CATALOGUE_CASES = [
    Case(
        name="item_collides_with_group_name",
        code=ErrorCode.CATALOGUE_CONFLICT,
        files={"a.csv": "order,sku\n1,kind=x\n2,fig\n", "_c/c.csv": "sku,kind,sort\nfig,x,x\n"},
        settings={"catalogue": {"path": "log/_c", "item": "sku", "levels": "kind"}},
        fields={"column": "kind", "value": "kind=x"},
        fixes=[Fix("catalogue.levels", {"catalogue": {"path": "log/_c", "item": "sku", "levels": "sort"}})],
        expected=["fig sort=x", "kind=x"],
    ),
    Case(
        name="wrong_catalogue_item_column",
        code=ErrorCode.CATALOGUE_MISMATCH,
        files={"a.csv": CSV, "_c/c.csv": "id,sku,kind\n1,fig,fig\n2,oat,oat\n"},
        settings={"catalogue": {"path": "log/_c", "item": "id", "level": "kind"}},
        fields={"input_items": ["fig", "oat"], "catalogue_items": ["1", "2"]},
        fixes=[Fix("catalogue.item", {"catalogue": {"path": "log/_c", "item": "sku", "level": "kind"}})],
    ),
    Case(
        name="item_with_two_levels",
        code=ErrorCode.CATALOGUE_CONFLICT,
        files={"a.csv": CSV, "_c/c.csv": "sku,kind\nfig,a\nfig,b\n"},
        settings={"catalogue": {"path": "log/_c", "item": "sku", "level": "kind"}},
        fields={"setting": "catalogue.level", "column": "kind"},
        fixes=[Fix("fig", files={"_c/c.csv": "sku,kind\nfig,fig\noat,oat\n"})],
    ),
    Case(
        name="array_as_label",
        code=ErrorCode.INVALID_COLUMN_TYPE,
        files={"a.csv": CSV, "_c/c.parquet": {"sku": ["fig"], "tags": [["a"]]}},
        settings={"catalogue": {"path": "log/_c", "item": "sku", "label": "tags"}},
        fields={"column": "tags"},
        fixes=[Fix("catalogue.label", {"catalogue": {"path": "log/_c", "item": "sku", "label": "sku"}})],
    ),
]

CASES = [
    *FILE_CASES,
    *CSV_CASES,
    *LAYOUT_CASES,
    *JSON_CASES,
    *COLUMN_CASES,
    *SQL_CASES,
    *WINDOW_CASES,
    *AGGREGATE_CASES,
    *CATALOGUE_CASES,
]

# These errors need a catalog table, a file that changes, a missing package or a complete job.
CODES_TESTED_ELSEWHERE = {
    ErrorCode.TABLE_NOT_FOUND,  # test_files.py
    ErrorCode.INPUT_CHANGED,  # test_files.py and test_fetching.py
    ErrorCode.MISSING_DEPENDENCY,  # test_listing.py
    ErrorCode.NO_BASKETS,  # tests/recommend/test_recommend.py
    ErrorCode.CATALOGUE_REQUIRED,  # tests/recommend/test_online.py
}


def to_parameter(case):
    needs_spark = any(fix.needs_spark for fix in case.fixes)
    return pytest.param(case, id=case.name, marks=[pytest.mark.shared_session] if needs_spark else [])


def make_paths_relative(fields, directory):
    return json.loads(json.dumps(fields).replace(f"{directory}/", ""))


def list_field_words(fields):
    """Return the words of all field values. An origin has several, as in ``p in log/b.parquet``."""
    words = []
    for value in fields.values():
        for element in value if isinstance(value, list) else [value]:
            words += str(element).split()
    return words


@pytest.fixture
def read_files(read_baskets, write_file, tmp_path, monkeypatch, request):
    """A function that replaces the input's files, and returns their baskets."""
    monkeypatch.chdir(tmp_path)

    def replace_and_read(files, settings, *, needs_spark=False):
        shutil.rmtree("log", ignore_errors=True)
        for name, content in files.items():
            if content is not None:
                write_file(name, content)
        if not needs_spark:
            return read_baskets(**settings)

        from armspark.engine.spark.engine import create_spark_engine

        return read_baskets(engine=create_spark_engine(request.getfixturevalue("spark")), **settings)

    return replace_and_read


@pytest.mark.parametrize("case", [to_parameter(case) for case in CASES])
def test_input_error_suggested_fix_gives_expected_baskets(read_files, tmp_path, case):
    with raises_error(case.code) as exception_info:
        read_files(case.files, case.settings)

    error = exception_info.value
    fields = make_paths_relative(error.fields, tmp_path)
    assert {name: fields.get(name) for name in case.fields} == case.fields
    assert error.hint
    for fix in case.fixes:
        assert fix.reference in error.hint or fix.reference in list_field_words(fields), (error.hint, fields)
        actual = read_files(case.files | fix.files, case.settings | fix.settings, needs_spark=fix.needs_spark)
        assert actual == case.expected, fix.reference


def test_cases_cover_every_input_error_code():
    # The four groups of input errors are contiguous in error_codes.py, and the group of limits follows them.
    codes = list(ErrorCode)
    input_codes = codes[codes.index(ErrorCode.PATH_NOT_FOUND) : codes.index(ErrorCode.TOO_MANY_ITEMSETS)]

    codes_without_case = set(input_codes) - {case.code for case in CASES}

    assert codes_without_case == CODES_TESTED_ELSEWHERE
