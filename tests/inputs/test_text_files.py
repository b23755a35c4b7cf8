import bz2
import csv
import io
import random

import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from armspark.errors import ErrorCode, InputError
from tests.inputs.helpers import extract_numbers
from tests.support.engines import every_engine_in_ci
from tests.support.errors import raises_error

CLEAN = "order,sku,qty\n1,tea,2\n1,milk,1\n2,tea,1\n"
BASKETS = {"1": {"tea", "milk"}, "2": {"tea"}}

AS_SAVED = {
    "a BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "semicolons and decimal commas": "order;sku;qty\n1;tea;2,5\n1;milk;1,5\n2;tea;1,0\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "header case and padding": CLEAN.replace("order,sku", " Order , SKU "),
    "padded cells": CLEAN.replace(",", " , ").replace("tea", "tea\u00a0"),
    "padded quotes": 'order, sku, qty\n1, "tea" , "2,5"\n1, "milk", 1\n2, tea, 1\n',
    "empty rows": "\n\n" + CLEAN.replace("\n1,milk", "\n\n,,\n  \n,,,,,\n1,milk") + "\n\n",
    "a title": 'Sales, January\n"by order"\n,,\n' + CLEAN,
    "a separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": '"order","sku"\n"1","tea"\n"1","milk"\n"2","tea"\n',
    "a quoted line break": 'order,sku,note\n1,tea,"a\n3 jams, b"\n1,milk,\n2,tea,\n',
    "a dropped last cell": "order,sku,note\n1,tea\n1,milk,x\n2,tea\n",
    "a repeated header": CLEAN + CLEAN,
    "joined files with BOMs": ("\ufeff" + CLEAN) * 2,
    "a row of totals": CLEAN + "Grand Total,,4\n",
}


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(scan_input, write_file, text):
    write_file("day.csv", text)
    assert scan_input().baskets == BASKETS


def test_items_stay_as_written(scan_input, write_file):
    write_file(
        "day.csv",
        'order,sku\n1,NA\n1,null\n1,007\n1,7.50\n1,"12"" pan"\n1,9" tin\n1,"C:\\"\n1,a\\b\n1,Tea\n1,tea\n',
    )
    assert scan_input().baskets == {
        "1": {"NA", "null", "007", "7.50", '12" pan', '9" tin', "C:\\", "a\\b", "Tea", "tea"}
    }


def test_scan_files_with_different_headers_matches_columns_by_name(scan_input, write_file):
    write_file("0.csv", "")
    write_file("1.csv.gz", "order,sku\n1,tea\n")
    write_file("2.csv.bz2", bz2.compress(b"SKU;name;order\nmilk;Milk;1\n"))
    write_file("3.csv", "order,sku\n")
    write_file("4.tsv", "name\tsku\torder\n \ttea\t2\n")
    write_file("_SUCCESS", "")
    write_file(".1.csv.crc", b"\0")

    actual = scan_input(label="name")

    assert actual.baskets == BASKETS
    assert [line["label"] for line in actual.lines] == [None, "Milk", None]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_stated(scan_input, write_file, encoding):
    write_file("day.csv", "order,sku,name\n1,tea,x\n".encode(encoding))
    write_file("later.csv", "order,sku,name\n1,tea,thé\n2,café,\n".encode(encoding))
    assert scan_input(encoding=encoding).baskets == {"1": {"tea"}, "2": {"café"}}
    with raises_error(ErrorCode.INVALID_ENCODING, InputError, encoding="utf-8") as raised:
        scan_input()
    assert raised.value.fields["path"].endswith(".csv")
    assert encoding in raised.value.hint


@pytest.mark.parametrize(
    ("text", "code", "fields"),
    [
        (
            CLEAN + "3,salt, sea,1\n",
            ErrorCode.FIELD_COUNT_MISMATCH,
            {"line": 5, "count": 4, "expected_count": 3},
        ),
        (CLEAN + "3,sa", ErrorCode.FIELD_COUNT_MISMATCH, {"line": 5, "count": 2}),
        (CLEAN + '3,"salt,1\n4,jam,1\n', ErrorCode.UNCLOSED_QUOTE, {"line": 5}),
        (CLEAN + '3,"salt,1\n4,"jam",1\n', ErrorCode.UNCLOSED_QUOTE, {"line": 5}),
        (CLEAN + "(3 rows)\n", ErrorCode.FIELD_COUNT_MISMATCH, {"line": 5, "count": 1}),
        (CLEAN + "\0\0\0", ErrorCode.INVALID_ENCODING, {}),
        (
            "order,product\n1,tea\n",
            ErrorCode.COLUMN_NOT_FOUND,
            {"column": "sku", "available_columns": ["order", "product"]},
        ),
        ("order,sku,sku\n1,tea,jam\n", ErrorCode.DUPLICATE_COLUMN, {"column": "sku", "count": 2}),
    ],
)
def test_scan_invalid_csv_file_names_file_and_cause(scan_input, write_file, text, code, fields):
    write_file("1.csv", CLEAN)
    path = write_file("2.csv", text)
    write_file("3.csv", CLEAN)
    with raises_error(code, InputError, **fields) as raised:
        scan_input()
    assert str(path) in raised.value.fields.values()


def test_scan_short_and_long_rows_have_different_hints(scan_input, write_file):
    hints = []
    for last_line in ("3,sa", "(3 rows)\n", "3,salt, sea,1\n"):
        write_file("a.csv", CLEAN + last_line)
        with raises_error(ErrorCode.FIELD_COUNT_MISMATCH, InputError) as raised:
            scan_input()
        hints.append(raised.value.hint)
    assert hints[-1] not in hints[:-1]


def test_a_cut_short_archive_is_named(scan_input, write_file):
    path = write_file("day.csv.gz", CLEAN + "".join(f"{n},tea,1\n" for n in range(20_000)))
    path.write_bytes(path.read_bytes()[:-100])
    with raises_error(ErrorCode.FILE_UNREADABLE, InputError, path=str(path)):
        scan_input()


@pytest.mark.parametrize(
    ("name", "text", "separator"),
    [
        ("ragged.csv", "a,b\n\nb, c ,a\nd\n", None),
        ("padded.csv", "a,b,,\r\n,,,\r\nb,c,a,\r\nd,,,", None),
        ("quoted.txt", '"a",b\n""\n"b", "c",a\nd\n', None),
        ("fimi.dat.gz", "a b \n \nb  c\ta \nd \n", None),
        ("tabs.tsv", "a\tb\n\nb\tc\ta\nd\n", None),
        ("tabs.txt", "a\tb\n\nb\tc\ta\nd\n", None),
        ("other.txt", "a;b\n\nb;c;a\nd\n", ";"),
    ],
)
def test_a_basket_to_a_line_is_keyed_by_its_line_number(scan_input, write_file, name, text, separator):
    write_file(name, text)
    actual = scan_input(layout="baskets", separator=separator)
    assert actual.baskets == {1: {"a", "b"}, 3: {"a", "b", "c"}, 4: {"d"}}
    assert actual.dataset.key_schema == pa.schema({"basket": pa.int64()})


@pytest.mark.parametrize(
    ("name", "text", "likelier"),
    [
        ("a.csv", "tea, green;milk\njam;tea\n", ";"),
        ("a.txt", "tea, green\tmilk\njam\ttea\n", "\t"),
        ("a.dat", "1,2\n3,4 5\n", ","),
    ],
)
def test_baskets_that_seem_to_have_another_separator_ask_for_it(scan_input, write_file, name, text, likelier):
    write_file(name, text)
    with raises_error(ErrorCode.AMBIGUOUS_SEPARATOR, InputError, setting="input.separator") as raised:
        scan_input(layout="baskets")
    assert raised.value.fields["separators"][1] == likelier


def test_excels_separator_line_is_obeyed_and_is_no_basket(scan_input, write_file):
    write_file("a.csv", "sep=;\nwhole milk;tea\n")
    assert list(scan_input(layout="baskets").baskets.values()) == [{"whole milk", "tea"}]


def test_a_row_of_totals_is_reported_and_a_basket_named_total_is_kept(scan_input, write_file):
    write_file("a.csv", "order,sku,qty\nTotal,oil,1\nTOTAL:,,1\n")
    actual = scan_input()
    assert actual.baskets == {"Total": {"oil"}}
    assert actual.metrics.totals_row_count == 1
    assert [extract_numbers(note) for note in actual.notes] == [["1"]]


def test_baskets_of_different_files_stay_apart(scan_input, write_file):
    write_file("1.csv", "a,b\n")
    write_file("2.csv", "c\n")
    assert scan_input(layout="baskets").baskets == {1: {"a", "b"}, 10**12 + 1: {"c"}}


@pytest.mark.parametrize(
    "text",
    [
        "tea,milk,jam\nTRUE,True,false\n0,0,0\n2.5,,-1\n,,\n",
        ",tea,milk,jam\n0,1,1,\n1,,,\n2,1,,\n,,,\n",
        ",tea,milk,jam\n0,1,1,0\n1,0,0,0\n2,1,0,0\nTotal,2,1,0\n",
        "Flags\n\nUnnamed: 0;tea;milk;jam\n0;yes;x;no\n1;?;?;?\n2;1,0;0,0;0,0\n",
    ],
)
def test_one_hot_cells_may_be_flags_quantities_or_blank(scan_input, write_file, text):
    write_file("flags.csv", text)
    assert scan_input(layout="one_hot").baskets == {1: {"tea", "milk"}, 2: set(), 3: {"tea"}}


def test_one_hot_keys_segments_and_partitions_are_not_items(scan_input, write_file):
    write_file("dt=1/a.csv", "id,region,tea\n7,north,1\n")
    write_file("dt=2/a.csv", "id,jam,region,tea\n8,1,south,0\n")
    write_file("dt=3/a.csv", "id,region,tea\n9,south,\n")
    actual = scan_input(layout="one_hot", basket="id", segment_by="region")
    assert actual.baskets == {("north", "7"): {"tea"}, ("south", "8"): {"jam"}, ("south", "9"): set()}
    with raises_error(ErrorCode.INVALID_ONE_HOT_VALUE, InputError, column="region", value="north"):
        scan_input(layout="one_hot", basket="id")
    assert scan_input(layout="one_hot", basket="id", exclude=["region"]).baskets["8"] == {"jam"}


def test_a_one_hot_key_that_was_not_named_is_not_taken_for_a_quantity(scan_input, write_file):
    write_file("a.csv", "receipt,tea\n" + "".join(f"{n},{n // 2}\n" for n in range(1, 13)))
    with raises_error(ErrorCode.INVALID_ONE_HOT_VALUE, InputError, column="receipt", value=None):
        scan_input(layout="one_hot")


CELLS = st.text('ab ,;"\n\\é', max_size=6)


@settings(max_examples=60)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS), max_size=30),
    block=st.integers(1, 60),
    separator=st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_writes_is_read_back_at_any_block_size(
    scan_input, write_file, rows, block, separator
):
    # A note whose first line has the header's three fields may be rejected, as in the next test.
    assume(not any("\n" in note and note.split("\n")[0].count(separator) == 2 for note, _ in rows))
    text = io.StringIO()
    numbered = [(note, n, sku) for n, (note, sku) in enumerate([*rows, ("", "tea")])]
    csv.writer(text, delimiter=separator).writerows([("note", "order", "sku"), *numbered])
    write_file("day.csv", text.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("armspark.inputs.text.BLOCK_CHARACTERS", block)
        patch.setattr("armspark.inputs.text.HEAD_LINES", 2)
        assert scan_input().baskets == {str(n): {sku.strip()} - {""} for _, n, sku in numbered}


@pytest.mark.xfail(
    strict=True, raises=InputError, reason="a valid quoted value is taken for an unclosed quote"
)
def test_scan_quoted_value_with_separators_and_line_break_is_read(scan_input, write_file):
    write_file("day.csv", 'note;order;sku\n";;\n";0;jam\n;1;tea\n')

    assert scan_input().baskets == {"0": {"jam"}, "1": {"tea"}}


@every_engine_in_ci
def test_a_large_file_is_shared_among_tasks_between_records(scan_input, write_file, tune_engine):
    choose = random.Random(1).choice
    rows = [(n, choose(["tea", 'a "b"', "x\nnine,y,z\n", ",\n"]), choose(["", "\n"])) for n in range(5_000)]
    text = io.StringIO()
    csv.writer(text).writerows([("order", "sku", "note"), *rows])
    write_file("big.csv", text.getvalue())
    tune_engine(max_split_bytes=1_000, min_task_lines=10)

    actual = scan_input()

    assert actual.task_count == 2
    assert sorted((int(line["key_0"]), line["item"]) for line in actual.lines) == [
        (n, s.strip()) for n, s, _ in rows
    ]


@pytest.mark.parametrize("where", [None, "id > 0"])
def test_a_bad_one_hot_cell_is_named_with_its_file(scan_input, write_file, where):
    for name, cell in (("a", "1"), ("b", "maybe"), ("c", "")):
        write_file(f"{name}.csv", f"id,tea\n1,\n2,{cell}\n")
    with raises_error(ErrorCode.INVALID_ONE_HOT_VALUE, InputError, column="tea", value="maybe") as raised:
        scan_input(layout="one_hot", basket="id", where=where)
    assert raised.value.fields["origin"].endswith("/log/b.csv")


def test_a_bad_one_hot_cell_outside_the_window_does_not_exist(scan_input, write_file):
    write_file("a.csv", "id,day,tea\n1,2026-01-01,maybe\n2,2026-01-02,1\n")
    actual = scan_input(layout="one_hot", basket="id", window={"column": "day", "from": "2026-01-02"})
    assert actual.baskets == {"2": {"tea"}}
