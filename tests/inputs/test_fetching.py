"""Remote files that are too large for one value come as lines, and are read as they are on a local disk."""

import bz2
import csv
import io
import json
import random

import pyarrow as pa
import pytest

from armspark.errors import ErrorCode, InputError
from tests.support.engines import on_spark
from tests.support.errors import raises_error

# viewfs must be mounted before the engine is created.
pytestmark = [pytest.mark.slow, on_spark, pytest.mark.usefixtures("viewfs")]

NAMES = ["Tea", 'A 5" nail', "Two\nlines", "Three\r\nshort\nlines", "Crème, brûlée", "\u0a0d\u0d0a"]


def generate_rows(seed, count=400):
    rng = random.Random(seed)
    return [[f"o{n // 3}", f"s{rng.randrange(20)}", rng.choice(NAMES)] for n in range(count)]


def as_csv(rows, line_end="\n"):
    text = io.StringIO()
    csv.writer(text, lineterminator=line_end, quoting=csv.QUOTE_ALL).writerows(
        [["order", "sku", "name"], *rows]
    )
    return text.getvalue()


@pytest.fixture
def fetch(scan_input, tune_engine, viewfs):
    tune_engine(slot_count=64, max_split_bytes=700)
    return lambda **settings: scan_input(path=f"{viewfs}/log", label="name", **settings)


def sort_lines(actual):
    return sorted([line["key_0"], line["item"], line["label"]] for line in actual.lines)


def to_expected_lines(rows):
    return sorted([order, sku, name.replace("\r\n", "\n")] for order, sku, name in rows)


@pytest.mark.parametrize("seed", range(6))
def test_a_file_is_cut_between_records_wherever_spark_cuts_it(fetch, write_file, seed):
    rows = generate_rows(seed, 400 + seed)
    text = as_csv(rows, "\r\n" if seed % 2 else "\n")
    write_file("a.csv", "\ufeff" * (seed % 3 == 0) + (text.rstrip() if seed > 2 else text))

    actual = fetch()

    assert sort_lines(actual) == to_expected_lines(rows)
    assert actual.task_count > 8


def test_packed_small_odd_and_equally_long_files_are_read_side_by_side(fetch, write_file):
    rows = generate_rows(7, 2000)
    plain = [row for row in rows if "\n" not in row[2]]
    same_size_rows = [[order.replace("o", "p"), *rest] for order, *rest in rows]
    for name, content in {
        "a.csv": as_csv(rows),
        "same size.csv": as_csv(same_size_rows),
        "b.csv.gz": as_csv(rows),
        "c.csv.bz2": bz2.compress(as_csv(rows).encode()),
        "d.csv.zst": pa.compress(as_csv(rows).encode(), "zstd", asbytes=True),
        "old mac.csv": as_csv(plain, "\r"),
        "small.csv": as_csv(rows[:5]),
    }.items():
        write_file(name, content)

    assert sort_lines(fetch()) == to_expected_lines(rows * 4 + same_size_rows + plain + rows[:5])


@pytest.mark.parametrize("name", ["a.csv", "000000_0"])
def test_fetch_unsplittable_file_returns_all_lines(fetch, write_file, name):
    write_file(name, as_csv(generate_rows(8)).encode("utf-16"))

    assert sort_lines(fetch(format="csv", encoding="utf-16")) == to_expected_lines(generate_rows(8))


def test_fetch_split_json_with_spark_only_sql_returns_all_lines(fetch, write_file):
    rows = [row for row in generate_rows(9) if "\r" not in row[2]]
    write_file(
        "a.json",
        "".join(json.dumps(dict(zip(("order", "sku", "name"), row, strict=True))) + "\n" for row in rows),
    )

    assert sort_lines(fetch(where="hash(1) != 0")) == to_expected_lines(rows)


def test_parquet_is_fetched_unless_its_rows_are_wide(fetch, write_file, tune_engine):
    rows = [row for row in generate_rows(10) if "\r" not in row[2]]
    write_file(
        "a.parquet",
        dict(zip(("order", "sku", "name"), zip(*rows, strict=True), strict=True)),
        row_group_size=50,
    )

    fetched = fetch()
    tune_engine(max_fetch_bytes_per_line=0)
    by_spark = fetch()

    assert sort_lines(fetched) == sort_lines(by_spark) == to_expected_lines(rows)
    assert [actual.dataset.lines.source.columns[-1] for actual in (fetched, by_spark)] == ["c4", "c2"]


def test_a_last_row_that_is_cut_short_is_refused(fetch, write_file):
    write_file("a.csv", as_csv(generate_rows(11)) + '"o9","s1"')

    with raises_error(ErrorCode.FIELD_COUNT_MISMATCH, InputError, count=2, expected_count=3):
        fetch()


@pytest.mark.parametrize("rows", [5, 400])
def test_a_file_that_grows_after_it_was_listed_is_refused(open_input, tune_engine, viewfs, write_file, rows):
    tune_engine(slot_count=64, max_split_bytes=700)
    write_file("a.csv", as_csv(generate_rows(12, rows)))
    dataset = open_input(path=f"{viewfs}/log")
    write_file("a.csv", as_csv(generate_rows(12, rows + 1)))

    with raises_error(ErrorCode.INPUT_CHANGED, InputError):
        dataset.lines.collect()
