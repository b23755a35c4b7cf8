"""Baskets as they are published: with headers, row numbers and cells that list items."""

import csv
import datetime
import io
import json
import re

import numpy as np
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from armspark.errors import ConfigError, ErrorCode
from armspark.inputs.list_cells import lists_in
from tests.inputs.basket_samples import BASKET_FILES, BASKETS, LISTS, QUOTED, RAGGED, insert_first_column
from tests.support.engines import every_engine_in_ci
from tests.support.errors import raises_error


@pytest.mark.parametrize("text", BASKET_FILES.values(), ids=BASKET_FILES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_that_shows_its_shape_needs_no_setting(read_baskets, write_file, text, line_end):
    write_file("a.csv", text.replace("\n", line_end))
    assert read_baskets(layout="baskets") == BASKETS


def test_what_was_skipped_unasked_is_reported(read_baskets, write_file):
    write_file("a.csv", BASKET_FILES["counts"])
    first, second = read_baskets(layout="baskets").notes
    assert "Count,Item 1" in first
    assert "header: false" in first
    assert "skip_columns: 0" in second
    assert read_baskets(layout="baskets", header=True, skip_columns=1).notes == []
    assert len(read_baskets(layout="baskets", header=False, skip_columns=0)) == 5


@pytest.mark.parametrize(
    "text",
    [
        " ".join(map(str, range(30))) + "\n30 31 32\n33 34 35\n36 37 38 39\n",
        "0,1,2\n0,1,3\n1,2,3\n0,2,3\n",
        "item1,item2\nitem2,item3\nitem4\n",
        "item1,item2\nitem3\n",
        "1,2,3\n4,5,6\n9,8,7\n",
        "caviar\nfig,oat\noat\nfig\nrye,fig\n",
        "x1,tea\ntea\n",
        "7up,cola\n7up,chips\n7up,nuts\n7up,cola,nuts\n",
        "Item1,Item2\nmilk,Item1\nmilk,bread\nbread,milk\n",
        "tea,jam\n" + "".join(f"{a}x,{b}y\n" for a, b in zip("abcdefgh", "ijklmnop", strict=True)),
        "1,2,5\n2,4\n3,4\n4,5\n",
        "basket\nfig,basket\noat,fig\n",
        "EU,NA\nUS,NA\n",
    ],
)
def test_a_first_basket_that_is_only_unusual_is_kept(read_baskets, write_file, text):
    write_file("a.txt", text)
    assert read_baskets(layout="baskets") == sorted(
        " ".join(sorted(line.replace(",", " ").split())) for line in text.splitlines()
    )


def test_a_short_file_has_the_shape_of_the_others(read_baskets, write_file):
    write_file("1.csv", insert_first_column("1234", RAGGED))
    write_file("2.csv", "5,rye\n")
    assert read_baskets(layout="baskets") == [*BASKETS, "rye"]


def test_a_comma_in_a_name_is_kept_in_a_file_of_that_one_item(read_baskets, write_file):
    write_file("1.csv", '"nuts, salted",fig\n' + RAGGED)
    write_file("2.csv", '"nuts, salted"\n')
    assert "nuts, salted" in read_baskets(layout="baskets")


def test_brackets_that_belong_to_items_make_no_list(read_baskets, write_file):
    write_file("a.parquet", {"goods": ["[A] tea,milk [B]", "(new) tea, milk (2L)"]})
    assert read_baskets(layout="baskets", item="goods") == ["(new) tea milk (2L)", "[A] tea milk [B]"]


def test_a_sheets_numbers_and_times_mean_what_they_are(read_baskets, write_file):
    day = datetime.datetime(2026, 1, 30)
    write_file(
        "a.xlsx", [["order", "sku", "p", "t"], [1, "fig", 1.125, day], [2, "oat", "2,5", day.replace(hour=9)]]
    )
    assert read_baskets(where="p < 3 and t >= '2026-01-30 00:00:00'", decimal=",") == ["fig", "oat"]


def test_a_line_with_only_its_number_is_an_empty_basket(read_baskets, write_file):
    write_file("a.csv", "1,fig\n2,\n\n3,oat\n")
    assert read_baskets(layout="baskets") == ["", "fig", "oat"]


def test_the_names_above_a_file_of_spmfs_are_no_baskets(read_baskets, write_file):
    names = "".join(f"@ITEM={number}=fig, {number}\n" for number in range(100))
    write_file("a.txt", f"@CONVERTED_FROM_TEXT\n{names}1 2\n1 2 3\n2\n3 1\n")
    assert read_baskets(layout="baskets") == ["1 2", "1 2 3", "1 3", "2"]


PRINTERS = {
    "commas": ",".join,
    "commas and blanks": ", ".join,
    "Python": repr,
    "JSON": lambda items: json.dumps(items, separators=(",", ":")),
    "NumPy": lambda items: str(np.array(items)),
    "a tuple": lambda items: repr(tuple(items)),
    "a frozenset": lambda items: repr(frozenset(items)),
    "R": lambda items: f"c({json.dumps(items)[1:-1]})",
    "NumPy's repr": lambda items: repr(np.array(items, object)),
    "NumPy's scalars": lambda items: "[" + ", ".join(f"np.str_({item!r})" for item in items) + "]",
    "Python 2": lambda items: "[" + ", ".join(f"u{item!r}" for item in items) + "]",
    "Scala": lambda items: f"WrappedArray({', '.join(items)})",
    "round brackets": lambda items: f"({', '.join(items)})",
    "PostgreSQL": lambda items: "{" + ",".join(items) + "}",
    "Spark": lambda items: "[" + ", ".join(items) + "]",
}


@pytest.mark.parametrize("printer", PRINTERS.values(), ids=PRINTERS)
@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.json"])
def test_a_cell_may_list_its_items(read_baskets, write_file, printer, name):
    cells, text = list(map(printer, LISTS)), io.StringIO()
    csv.writer(text).writerows([["", "goods"], *enumerate(cells)])
    lines = "\n".join(json.dumps({"goods": cell}) for cell in cells)
    write_file(name, {"a.csv": text.getvalue(), "a.parquet": {"goods": cells}, "a.json": lines}[name])
    assert read_baskets(layout="baskets", item="goods") == BASKETS


@pytest.mark.parametrize(
    "text",
    [
        '"","goods"\n' + insert_first_column(['"1"', '"2"', '"3"', '"4"'], QUOTED),
        '"goods"\n' + insert_first_column(['"1"', '"2"', '"3"', '"4"'], QUOTED),
        "goods\n" + QUOTED,
        "Baskets of May\n\ngoods\n" + QUOTED,
    ],
)
def test_the_header_of_a_single_column_is_found(read_baskets, write_file, text):
    write_file("a.csv", text)
    assert read_baskets(layout="baskets", item="goods") == BASKETS


def test_cells_of_every_kind_may_mix(read_baskets, write_file):
    cells = ["[]", None, " ", "[7.0, None]", "7, 8", "['a, b', \"it's\"]", '["caf\\u00e9", null]', "[8]"]
    write_file("a.parquet", {"goods": cells})
    assert read_baskets(layout="baskets", item="goods") == ["", "7", "7 8", "8", "a, b it's", "café"]


@settings(max_examples=150)
@given(
    lists=st.lists(st.lists(st.text("a ,'\"\\[]é😀\n/", min_size=1, max_size=5), max_size=4), min_size=1),
    printer=st.sampled_from([repr, json.dumps, lambda items: json.dumps(items, ensure_ascii=False)]),
)
def test_whatever_python_or_json_prints_is_read_back(lists, printer):
    actual = lists_in(pa.array(map(printer, lists)), None, "goods", "the log")
    assert actual.to_pylist() == [[item.strip() for item in items if item.strip()] for items in lists]


@every_engine_in_ci
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_each_filled_cell_of_a_table_of_categories_is_an_item(read_baskets, write_file, name):
    columns = {"id": [1, 2, 3], "plan": ["gold", " tin ", None], "kids": [2.0, None, None]}
    write_file(name, columns if name == "a.parquet" else "id,plan,kids\n1,gold,2.0\n2, tin ,\n3,,\n,,\n")
    assert read_baskets(layout="attributes", basket="id") == ["", "kids=2 plan=gold", "plan=tin"]
    assert read_baskets(layout="attributes", exclude=["id", "kids"], where="id < 3") == [
        "plan=gold",
        "plan=tin",
    ]


@every_engine_in_ci
def test_a_sheet_is_read_like_a_csv_file(read_baskets, write_file):
    day = datetime.datetime(2026, 1, 30, 8, 26)
    rows = [[536365, "85123A", 0.85, day], [536365, 71053, 2, day], ["C1", "a,\nb", 1e-11, day]]
    write_file(
        "a.xlsx", [["Sales"], [], ["Order", "SKU", "price", "sold"], *rows, [7, "old", 1, day.replace(2025)]]
    )
    write_file("~$a.xlsx", b"Excel's lock")
    actual = read_baskets(where="price > 0", window={"column": "sold", "from": "2026-01-30"})
    assert actual == ["71053 85123A", "a,\nb"]


def test_group_titles_and_totals_are_no_categories(read_baskets, write_file):
    write_file("a.csv", "Customer,,Survey\nplan,kids,reply\ngold,1,yes\nTotal loss,1E+00,no\nTotal,2,\n")
    assert read_baskets(layout="attributes") == [
        "kids=1 plan=gold reply=yes",
        "kids=1E+00 plan=Total loss reply=no",
    ]


def test_a_sheet_may_hold_a_basket_a_row(read_baskets, write_file):
    write_file("a.xlsx", [["Item 1", "Item 2", "Item 3"], *LISTS])
    assert read_baskets(layout="baskets") == BASKETS


def test_a_merged_key_holds_for_its_rows_and_other_sheets_are_named(read_baskets, write_file):
    with xlsxwriter.Workbook(write_file("a.xlsx", b"")) as workbook:
        sheet = workbook.add_worksheet("May")
        sheet.write_column(0, 1, ["sku", "fig", "oat"])
        sheet.write(0, 0, "order")
        sheet.merge_range(1, 0, 2, 0, 7)
        workbook.add_worksheet("June")
    actual = read_baskets()
    assert actual == ["fig oat"]
    assert re.findall("May|June", actual.notes[0]) == ["May", "June"]


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"header": False}, ErrorCode.CONFLICTING_SETTINGS),
        ({"skip_columns": 1}, ErrorCode.CONFLICTING_SETTINGS),
        ({"item_separator": ";"}, ErrorCode.CONFLICTING_SETTINGS),
        ({"decimal": ";"}, ErrorCode.INVALID_SETTING),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(read_baskets, settings, code):
    with raises_error(code, ConfigError) as raised:
        read_baskets(**settings)
    assert next(iter(settings)) in raised.value.message
