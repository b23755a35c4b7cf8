import datetime

import pyarrow as pa
import pytest

from armspark.engine.embedded import EmbeddedEngine
from armspark.engine.spark.settings import apply_sql_settings
from armspark.errors import ConfigError, ErrorCode, InputError
from armspark.inputs import days
from tests.inputs.helpers import extract_numbers
from tests.support.engines import on_spark
from tests.support.errors import raises_error

THREE_DAYS = {"window": {"column": "dt", "days": 3}, "date": "2026-01-14"}


def write_days(write_file, texts):
    write_file("a.csv", "order,sku,dt\n" + "".join(f'{n},tea,"{text}"\n' for n, text in enumerate(texts)))


@pytest.mark.parametrize(
    "texts",
    [
        ["2026-01-30", "2026/1/30 23:59", "2026-01-30T23:30:00-05:00", "20260130", "20260130235900"],
        ["30-01-2026", "30.1.2026 08:26", "30 Jan 2026", "30-JAN-2026", "30012026", "2026-01-30"],
        ["01/30/2026", "1/30/26 8:26", "January 30, 2026"],
    ],
)
def test_a_date_that_can_mean_one_thing_needs_no_format(texts):
    parts = [days.date_part(text) for text in texts]
    assert {days.day_of(part, days.order_of(parts)) for part in parts} == {datetime.date(2026, 1, 30)}


@pytest.mark.parametrize("text", ["01/02/2026", "30-01-26", "260130"])
def test_a_date_that_can_mean_two_things_asks_for_the_format(text):
    with raises_error(
        ErrorCode.AMBIGUOUS_DATE, InputError, setting="input.window.format", value=text
    ) as raised:
        days.order_of([text])
    assert len(set(raised.value.fields["dates"])) == 2
    assert "input.window.format" in raised.value.hint


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%Y%m%d", "%d-%m-%Y"])
def test_partitions_outside_the_window_are_never_opened(scan_input, write_file, date_format):
    for day in (11, 12, 14, 15):
        content = {"order": [day], "sku": ["tea"]} if day in (12, 14) else b"not Parquet"
        write_file(f"dt={datetime.date(2026, 1, day):{date_format}}/a.parquet", content)
    actual = scan_input(**THREE_DAYS)
    assert sorted(actual.baskets) == [12, 14]
    assert [extract_numbers(note) for note in actual.notes] == [["2026-01-13"]]


@on_spark
def test_a_tables_partitions_outside_the_window_are_never_opened(scan_input, write_file, spark, tmp_path):
    write_file("dt=11-01-2026/a.parquet", b"not Parquet")
    write_file("dt=14-01-2026/a.parquet", {"order": [1], "sku": ["tea"]})
    columns = "(order long, sku string, dt string) USING parquet PARTITIONED BY (dt)"
    spark.sql(f"CREATE TABLE windowed {columns} LOCATION '{tmp_path}/log'")
    spark.catalog.recoverPartitions("windowed")
    try:
        assert scan_input(table="windowed", **THREE_DAYS).baskets == {1: {"tea"}}
    finally:
        spark.sql("DROP TABLE windowed")


def test_one_telling_value_anywhere_settles_the_order(scan_with_each_reader, write_file):
    write_days(write_file, ["01/12/2026"] * 2000 + ["12/01/2026 10:00", "13/01/2026"])
    assert sorted(scan_with_each_reader(**THREE_DAYS).baskets) == ["2000", "2001"]


def test_the_format_settles_the_order(scan_input, write_file):
    write_days(write_file, ["01/12/2026", "12/01/2026"])
    assert list(scan_input(window={"column": "dt", "to": "2026-01-12", "format": "MM/dd/yyyy"}).baskets) == [
        "0"
    ]


def test_a_missing_last_day_is_named_first_or_is_an_error(scan_input, write_file):
    write_days(write_file, ["2026-01-12", "2026-01-15", ""])
    last_day_note, empty_days_note, undated_rows_note = scan_input(**THREE_DAYS).notes
    assert extract_numbers(last_day_note) == ["2026-01-14", "2026-01-12"]
    assert extract_numbers(empty_days_note) == ["2026-01-13", "2026-01-14"]
    assert extract_numbers(undated_rows_note) == ["1"]
    assert "dt" in undated_rows_note
    with raises_error(ErrorCode.LAST_DAY_MISSING, InputError, last_day="2026-01-14"):
        scan_input(window={"column": "dt", "days": 3, "require_last_day": True}, date="2026-01-14")


@pytest.mark.parametrize(
    ("data_type", "orders"),
    [
        (pa.timestamp("us", "UTC"), [0]),
        (pa.timestamp("us"), [1]),
        (pa.timestamp("ns"), [1]),
        (pa.date32(), [1]),
    ],
    ids=str,
)
def test_an_instant_falls_on_its_day_in_the_sessions_zone(
    scan_input, scan_with_spark_reader, write_file, spark, data_type, orders
):
    times = pa.array([datetime.datetime(2026, 1, 11, 23), datetime.datetime(2026, 1, 14, 23)]).cast(data_type)
    write_file("a.parquet", {"order": [0, 1], "sku": ["tea", "tea"], "dt": times})
    with apply_sql_settings(spark, {"spark.sql.session.timeZone": "Asia/Tokyo"}):
        if data_type != pa.timestamp("ns"):  # which Spark's own reader refuses
            assert list(scan_with_spark_reader(**THREE_DAYS).baskets) == orders
    assert list(scan_input(engine=EmbeddedEngine("Asia/Tokyo"), **THREE_DAYS).baskets) == orders


def test_what_is_not_a_date_is_named(scan_input, write_file):
    write_days(write_file, ["2026-01-12"] * 100 + ["soon"])
    with raises_error(ErrorCode.INVALID_DATE, InputError, value="soon"):
        scan_input(**THREE_DAYS)


def test_a_window_beyond_the_partitions_says_where_they_are(scan_input, write_file):
    write_file("dt=2025-12-31/a.csv", "order,sku\n1,tea\n")
    with raises_error(ErrorCode.EMPTY_WINDOW, InputError, column="dt") as raised:
        scan_input(**THREE_DAYS)
    assert extract_numbers(raised.value.message) == ["2026-01-12", "2026-01-14", "2025-12-31", "2025-12-31"]


def test_days_need_a_date(scan_input):
    with raises_error(ErrorCode.DATE_REQUIRED, ConfigError) as raised:
        scan_input(window={"column": "dt", "days": 3})
    assert "--date" in raised.value.hint
