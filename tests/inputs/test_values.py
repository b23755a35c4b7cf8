"""Columns and values that a reader could get wrong without a word."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pytest

import armspark
from armspark.engine.embedded import EmbeddedEngine
from armspark.engine.spark.settings import apply_sql_settings
from armspark.errors import ErrorCode, InputError, NeedsSparkError
from armspark.inputs.spark_files import gregorian
from tests.inputs.helpers import extract_numbers, to_json_lines
from tests.support.engines import every_engine_in_ci, on_spark, parametrize_engines
from tests.support.errors import raises_error

FIRST_ROW_ONLY = "order,status,sku\nA1,paid,fig\nA1,,oat\nA2,void,fig\nA2,,rye\nA3,,jam\n"


def test_nested_fields_match_by_name(scan_with_each_reader, write_file):
    products = [{"id": "a", "name": "A"}, {"name": "B", "id": "b"}, {"size": 1, "ID": "c", "name": "C"}]
    for number, product in enumerate(products):
        write_file(f"{number}.parquet", {"order": [1, 1], "product": [product, None]})
    assert scan_with_each_reader(item="product.id").baskets == {1: {"a", "b", "c"}}


def test_json_fields_match_in_any_letter_case(read_baskets, write_file):
    write_file("1.json", to_json_lines({"order": 1, "p": {"id": "a"}}))
    write_file("2.json", to_json_lines({"order": 1, "P": {"x": 1, "ID": "b"}}))
    assert read_baskets(item="p.id") == ["a b"]


def test_a_first_row_group_without_items_is_no_file_without_them(read_baskets, write_file, tune_engine):
    write_file("a.parquet", {"order": range(8), "sku": [None] * 4 + ["tea"] * 4}, row_group_size=2)
    tune_engine(min_task_lines=1)
    assert read_baskets() == [""] * 4 + ["tea"] * 4


def test_csv_integer_with_zero_fraction_equals_integer(read_baskets, write_file, tmp_path):
    write_file("1.csv", "store,order,sku\n5,1,101\n5,1,102\n")
    write_file("2.csv", "store,order,sku\n5.0,1.0,103.0\n5.0,2.0,101.0\n5.0,2.0,1.50\n5,2,007.0\n")
    assert read_baskets(segment_by="store") == ["007.0 1.50 101", "101 102 103"]
    assert len(read_baskets(basket={"expr": "concat(store, '-', `order`)"})) == 2
    (tmp_path / "kinds.csv").write_text("sku,kind\n101.0,7.0\n102,7\n103.0,8\n")
    catalogue = {"path": tmp_path / "kinds.csv", "item": "sku", "level": "kind"}
    assert read_baskets(catalogue=catalogue) == ["7", "7 8"]


def test_float_with_zero_fraction_equals_integer(read_baskets, write_file, tmp_path):
    write_file(
        "a.json",
        to_json_lines({"order": 1, "sku": 101}, {"order": 1.0, "sku": 102.0}) + '{"order": 2, "sku": NaN}',
    )
    (tmp_path / "kinds.csv").write_text("sku,kind\n101.0,a\n102.0,b\n")
    assert (
        read_baskets()
        == read_baskets(pd.DataFrame({"order": [1, 1, 2], "sku": [101, 102, None]}))
        == ["", "101 102"]
    )
    assert read_baskets(catalogue={"path": tmp_path / "kinds.csv", "item": "sku", "level": "kind"}) == [
        "",
        "a b",
    ]


def test_long_json_keys_stay_apart_beside_a_float(read_baskets, write_file):
    for other in (7.0, 7.5):
        write_file(
            "a.json", to_json_lines(*({"order": key, "sku": "tea"} for key in (2**53, 2**53 + 1, other)))
        )
        assert read_baskets() == ["tea"] * 3


@pytest.mark.parametrize("old_timestamps", [False, True])
def test_keys_that_differ_by_a_nanosecond_never_merge(read_baskets, write_file, old_timestamps):
    def build_columns(*nanoseconds):
        return {"order": pa.array(nanoseconds, pa.timestamp("ns")), "sku": ["a", "b"]}

    write_file(
        "a.parquet", build_columns(10**18, 10**18 + 1000), use_deprecated_int96_timestamps=old_timestamps
    )
    assert read_baskets() == ["a", "b"]
    write_file("a.parquet", build_columns(10**18, 10**18 + 1), use_deprecated_int96_timestamps=old_timestamps)
    for frame in ((), [pa.table(build_columns(1, 2))]):
        with raises_error(ErrorCode.ID_PRECISION_LOST, InputError, setting="input.basket", column="order"):
            read_baskets(*frame)


@every_engine_in_ci
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_word_for_no_value_is_no_key(read_baskets, write_file, name):
    settings = ["N1", "NULL", "\\N", "NaN", "nan", "NA", "#N/A", "", " "]
    text = "order,sku\n" + "".join(f"{key},tea\n" for key in settings)
    write_file(name, text if name == "a.csv" else {"order": settings, "sku": ["tea"] * len(settings)})
    actual = read_baskets()
    assert actual == ["tea"]
    assert actual.metrics.keyless_line_count == 8
    (note,) = actual.notes
    assert "order" in note
    assert extract_numbers(note) == ["8"]


def test_nor_is_a_key_that_is_computed_from_one(read_baskets, write_file):
    write_file("a.csv", "store,order,sku\nn,1,tea\nn,NULL,jam\nn,NULL,oat\n")
    assert read_baskets(basket={"expr": "store || '-' || `order`"}) == ["tea"]


def test_an_exponent_that_loses_nothing_is_read(read_baskets, write_file):
    write_file("a.csv", "order,sku\n100000,1.010000000000000000e+02\n1e+05,102\n")
    assert read_baskets() == ["101 102"]


def test_a_file_without_items_does_no_harm_if_where_drops_its_rows(read_baskets, write_file):
    write_file("a.csv", "order,sku,kind\n1,tea,sale\n")
    write_file("b.csv", "order,sku,kind\n2,,fee\n3,,fee\n")
    assert read_baskets(where="kind = 'sale'") == ["tea"]
    assert read_baskets(item={"expr": "coalesce(sku, NULL)"}) == ["", "", "tea"]


def test_na_may_be_a_region(read_baskets, write_file):
    write_file("a.csv", "region,order,sku\nNA,1,tea\nNA,NULL,jam\n")
    assert read_baskets(basket=["region", "order"]) == ["tea"]


def test_a_blank_item_is_none_in_typed_data_too(read_baskets, write_file):
    write_file("a.parquet", {"order": [1, 1, 2], "sku": ["tea", "", " "]})
    assert read_baskets() == ["", "tea"]


@pytest.mark.parametrize("basket", ["order", ["store", "order"]])
def test_subtotals_are_skipped_and_reported(read_baskets, write_file, basket):
    write_file(
        "a.csv", "store,order,sku,n\nn,1,tea,2\nn,1 Total,,2\nn,2,,\nn,2 Ergebnis,,0\n,Grand Total,,2\n"
    )
    actual = read_baskets(basket=basket)
    assert actual == ["", "tea"]
    assert actual.metrics.totals_row_count == 3
    assert [extract_numbers(note) for note in actual.notes] == [["3"]]


@pytest.mark.parametrize(
    "text",
    [
        'order,sku,name\n1,tea,"Best tea\n1,milk,Milk\n2,beer,Beer\n2,pizza,Pizza 12"\n',
        'order,sku,name\n1,tea,"Best tea\n2,pizza,Pizza 12"\n',
        'order,sku,name\n1,tea,"Best tea, loose\n1,milk,Milk\n2,pizza,Pizza 12"\n',
        'order,sku,name,q\n1,tea,"Best tea,1\n1,milk,Milk\n2,pizza,Pizza 12",1\n',
        'name,order,sku\n"Best tea,1,tea\nPizza 12",2,pizza\n',
        'order;name;sku\nA1;"Best;tea\nA1;Milk;milk\n\nA2;Pizza 12";pizza\n',
    ],
)
def test_rows_do_not_vanish_into_a_quoted_value(read_baskets, write_file, text):
    write_file("a.csv", text)
    with raises_error(ErrorCode.UNCLOSED_QUOTE, InputError, line=2):
        read_baskets()


def test_an_address_of_several_lines_is_a_value(read_baskets, write_file):
    write_file(
        "a.csv", 'order,sku,to\n1,tea,"Ann Lee\n12 High St, Leeds, UK"\n1,milk,"Flat 1, Mill Lane,\nYork"\n'
    )
    assert read_baskets() == ["milk tea"]


@every_engine_in_ci
def test_a_few_baskets_may_cross_midnight(read_baskets, write_file):
    write_file("dt=2026-01-29/a.csv", "order,sku\n1,tea\n2,tea\n3,tea\n")
    write_file("dt=2026-01-30/a.csv", "order,sku\n3,milk\n4,tea\n5,tea\n")
    assert read_baskets(window={"column": "dt", "days": 2}, date="2026-01-30") == ["milk tea", *["tea"] * 4]
    write_file("dt=2026-01-30/b.csv", "order,sku\n1,jam\n")
    with raises_error(ErrorCode.BASKET_KEY_REUSED, InputError, count=2, key_count=5):
        read_baskets(window={"column": "dt", "days": 2}, date="2026-01-30")


@every_engine_in_ci
def test_basket_where_keeps_complete_baskets_after_where(read_baskets, write_file, tune_engine):
    write_file("a.csv", FIRST_ROW_ONLY)
    write_file("b.csv", "order,status,sku\nA1,,nut\nA3,paid,bag\nA3,,oat\n")
    tune_engine(min_task_lines=1)
    assert read_baskets(basket_where="status = 'paid'") == ["bag jam oat", "fig nut oat"]
    assert read_baskets(basket_where="status = 'paid'", where="sku != 'bag'") == ["fig nut oat"]
    assert read_baskets(basket_where="sku = 'fig'", max_basket_size=2) == ["fig rye"]


@parametrize_engines("embedded", "spark")
def test_rows_whose_condition_is_null_are_counted(read_baskets, write_file, engine):
    write_file("a.csv", FIRST_ROW_ONLY)
    where = "status = 'paid'" + (" and hash(sku) is not null" if engine.name == "spark" else "")
    (note,) = read_baskets(where=where, item={"expr": "upper(sku)"}).notes
    assert extract_numbers(note) == ["3"]
    assert "input.where" in note
    assert "basket_where" in note


def test_mine_null_conditions_suppress_single_item_note(write_file):
    path = write_file("a.csv", FIRST_ROW_ONLY)
    settings = {"basket": "order", "item": "sku", "min_count": 1, "min_confidence": 1}

    with_nulls = armspark.mine(path, where="status = 'paid'", **settings)
    without_nulls = armspark.mine(path, where="status <=> 'paid'", **settings)

    # Both keep one basket of one item. The single-item note gives the share of such baskets.
    assert any("100%" in note for note in without_nulls.notes)
    assert not any("100%" in note for note in with_nulls.notes)


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_a_cart_without_a_key_is_named_by_its_file_and_row(scan_with_each_reader, write_file, kind):
    days = {"2026-01-01": [9], "2026-01-29": [], "2026-01-30": [1, 2, 3, 4]}
    for day, items in days.items():
        columns = {
            "skus": pa.array([[n] for n in items], pa.list_(pa.int64())),
            "n": pa.array(items, pa.int8()),
        }
        path = write_file(f"dt={day}/a b.{kind}", columns, row_group_size=3)
        if kind == "orc":
            pa.orc.write_table(pa.table(columns), path)
    settings = {"where": "n != 2", "window": {"column": "dt", "from": "2026-01-29"}}
    assert scan_with_each_reader(layout="baskets", item="skus", **settings).baskets == {
        2 * 10**12 + n: {n} for n in (1, 3, 4)
    }


@on_spark
def test_dates_of_the_old_calendar_and_local_timestamps_are_read_as_spark_reads_them(
    scan_input, spark, tmp_path
):
    rows = spark.sql(
        "SELECT *, 'tea' sku, CAST(day AS timestamp_ntz) sold FROM "
        "VALUES (1, date'0001-01-01'), (2, date'1500-03-01'), (3, date'2026-01-30') AS t(`order`, day)"
    ).coalesce(1)
    with apply_sql_settings(spark, {"spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY"}):
        rows.write.parquet(str(tmp_path / "parquet"))
    rows.write.orc(str(tmp_path / "orc"))
    for path in (tmp_path / "parquet", tmp_path / "orc"):
        actual = scan_input(engine=EmbeddedEngine("Asia/Tokyo"), path=path, segment_by="day")
        assert sorted(actual.baskets) == [(row.day, row.order) for row in rows.collect()]
        for column in ("day", "sold"):
            actual = scan_input(
                engine=EmbeddedEngine("Asia/Tokyo"),
                path=path,
                window={"column": column, "days": 1},
                date="2026-01-30",
            )
            assert list(actual.baskets) == [3]


def test_every_early_day_is_moved_as_spark_moves_it(spark):
    days = [*range(-719_164, -141_000, 4_999), *range(-682_950, -682_940), *range(-141_430, -141_420)]
    rebase = spark._jvm.org.apache.spark.sql.catalyst.util.RebaseDateTime.rebaseJulianToGregorianDays
    assert gregorian(pa.array(days, pa.date32())).view(pa.int32()).to_pylist() == list(map(rebase, days))


@on_spark
def test_items_that_a_collation_makes_equal_are_one(read_baskets, spark, tmp_path):
    if spark.version < "4":
        pytest.skip("Spark 3.5 has no collations")
    rows = spark.sql(
        "SELECT `order`, sku COLLATE UTF8_LCASE sku, array(sku COLLATE UTF8_LCASE) skus "
        "FROM VALUES (1, 'tea'), (2, 'Tea'), (2, 'JAM'), (3, 'Oat') AS t(`order`, sku)"
    )
    rows.write.parquet(str(tmp_path / "log"))
    assert (
        read_baskets(where="sku != 'OAT'") == read_baskets(rows, where="sku != 'OAT'") == ["JAM Tea", "Tea"]
    )
    with raises_error(ErrorCode.SPARK_REQUIRED, NeedsSparkError):
        read_baskets(engine=EmbeddedEngine())
    with raises_error(ErrorCode.INVALID_COLUMN_TYPE, InputError, column="skus") as raised:
        read_baskets(layout="baskets", item="skus")
    assert "transform(skus, x -> lower(x))" in raised.value.hint
    assert read_baskets(layout="baskets", item={"expr": "transform(skus, x -> lower(x))"}) == [
        "jam",
        "oat",
        "tea",
        "tea",
    ]


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table])
def test_a_catalogue_may_be_a_frame(kind):
    products = kind({"name": ["Green tea", "Black tea"], "SKU": [1, 2]})
    settings = {"basket": "order", "item": "sku", "min_count": 1, "min_confidence": 1}
    log = pa.table({"order": [1, 2], "sku": [1, 2], "day": [datetime.date(2026, 1, 1)] * 2})
    labelled = armspark.mine(log, catalogue=products, **settings).itemsets
    assert sorted(labelled["item_labels"].to_pylist()) == [["Black tea"], ["Green tea"]]
    by_name = armspark.mine(
        log, catalogue={"path": products, "item": "sku", "level": "name"}, **settings
    ).itemsets
    assert sorted(by_name["items"].to_pylist()) == [["Black tea"], ["Green tea"]]
