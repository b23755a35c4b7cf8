import datetime
import json
import os
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pytest

from armspark.config.sections import InputConfig
from armspark.engine.spark.settings import apply_sql_settings
from armspark.errors import ErrorCode, InputError
from armspark.inputs.log import open_dataset
from tests.support.engines import on_spark
from tests.support.errors import raises_error

LINES = {"order": [1, 1, 2], "sku": ["tea", "milk", "tea"]}
BASKETS = {1: {"tea", "milk"}, 2: {"tea"}}
JSON = "".join(
    json.dumps({"order": order, "sku": sku}) + "\n" for order, sku in zip(*LINES.values(), strict=True)
)


def summarize_scan(actual):
    return (
        sorted(map(str, actual.lines)),
        actual.dataset.key_schema,
        actual.dataset.segment_schema,
        actual.dataset.catalogue.item_type,
    )


def test_scan_parquet_schema_drift_matches_spark_reader(scan_input, scan_with_spark_reader, write_file):
    day = datetime.date(2026, 1, 1)
    old = {"order": pa.array([1, 1, None], pa.int32()), "sku": ["tea", None, "jam"], "day": [day] * 3}
    new = {
        "name": [" Tea ", ""],
        "day": [day, None],
        "SKU": pa.array(["tea", "007"], pa.large_string()).dictionary_encode(),
        "order": [2**40, 1],
    }
    write_file("store=007/region=1/a.parquet", old, row_group_size=2)
    write_file("store=a%2Fb/region=__HIVE_DEFAULT_PARTITION__/[b].parquet", new)
    write_file("store=8/region=2/empty.parquet", {"other": pa.array([], pa.int8())})
    settings = {"basket": ["store", "Order"], "segment_by": ["region", "day"], "label": "name"}

    in_tasks, by_spark = scan_input(**settings), scan_with_spark_reader(**settings)

    assert summarize_scan(in_tasks) == summarize_scan(by_spark)
    assert in_tasks.dataset.key_schema == pa.schema({"store": pa.string(), "order": pa.int64()})
    assert [tuple(line.values()) for line in in_tasks.lines] == [
        (1, day, "007", 1, "tea", None),
        (1, day, "007", 1, None, None),
        (1, day, "007", None, "jam", None),
        (None, day, "a/b", 2**40, "tea", "Tea"),
        (None, None, "a/b", 1, "007", None),
    ]


@pytest.mark.parametrize("data_type", [pa.uint8(), pa.int64(), pa.decimal128(10, 0), pa.string()], ids=str)
def test_scan_parquet_arrays_matches_spark_reader(scan_input, scan_with_spark_reader, write_file, data_type):
    skus = pa.array([[1, 2], [], None, [2, None]], pa.list_(pa.int32())).cast(pa.list_(data_type))
    write_file("a.parquet", {"skus": skus}, row_group_size=3)
    one, two = (str(n) if data_type == pa.string() else Decimal(n) for n in (1, 2))

    in_tasks, by_spark = (
        scan(layout="baskets", item="skus") for scan in (scan_input, scan_with_spark_reader)
    )

    assert in_tasks.baskets == {1: {one, two}, 2: set(), 4: {two}}
    assert summarize_scan(in_tasks) == summarize_scan(by_spark)


def test_row_groups_are_shared_among_tasks(scan_input, write_file, tune_engine):
    tune_engine(min_task_lines=100)
    write_file("a.parquet", {"skus": [[n] for n in range(1, 101)]}, row_group_size=7)
    actual = scan_input(layout="baskets", item="skus")
    assert actual.task_count == 2
    assert actual.baskets == {n: {n} for n in range(1, 101)}


def test_one_hot_parquet_takes_flags_and_quantities_but_not_the_index(
    scan_input, scan_with_spark_reader, write_file
):
    columns = {"tea": [True, False, None], "a.b": [2, 0, None], "jam": [0.5, float("nan"), 1.0]}
    write_file("a.parquet", columns | {"__index_level_0__": [5, 6, 7]})
    expected = {1: {"tea", "a.b", "jam"}, 2: set(), 3: {"jam"}}
    assert (
        scan_input(layout="one_hot").baskets == scan_with_spark_reader(layout="one_hot").baskets == expected
    )


def test_orc_with_an_id_that_grew(scan_with_each_reader, tmp_path):
    (tmp_path / "log").mkdir()
    for name, rows, data_type in (("a", slice(2), pa.int32()), ("b", slice(2, 3), pa.int64())):
        table = pa.table({"order": pa.array(LINES["order"][rows], data_type), "sku": LINES["sku"][rows]})
        pa.orc.write_table(table, tmp_path / f"log/{name}.orc")
    assert scan_with_each_reader().baskets == BASKETS


def test_a_uuid_is_a_key(scan_with_each_reader, write_file):
    settings = [bytes([order]) * 16 for order in LINES["order"]]
    write_file("a.parquet", LINES | {"order": pa.array(settings, pa.binary(16)).cast(pa.uuid())})
    assert {key[0]: items for key, items in scan_with_each_reader().baskets.items()} == BASKETS


@on_spark
def test_a_tables_cut_short_archive_is_named(scan_input, write_file, spark):
    path = write_file("a.csv.gz", "".join(f"{n},tea\n" for n in range(20_000)))
    path.write_bytes(path.read_bytes()[:-100])
    spark.sql(f"CREATE TEMP VIEW cut (order string, sku string) USING csv OPTIONS (path '{path}')")
    with raises_error(ErrorCode.FILE_UNREADABLE, InputError) as raised:
        scan_input(table="cut")
    assert "Unexpected end" in raised.value.message  # the cause, from Hadoop's decompressor


@on_spark
def test_a_table(scan_input, spark):
    spark.sql("CREATE TEMP VIEW lines AS VALUES (1, 'tea'), (1, 'milk'), (2, 'tea') AS t(order, sku)")
    assert scan_input(table="lines").baskets == BASKETS
    spark.catalog.dropTempView("lines")
    with raises_error(ErrorCode.TABLE_NOT_FOUND, InputError, setting="input.table", table="lines"):
        scan_input(table="lines")


def test_overlapping_globs_and_lists_read_each_file_once(scan_input, write_file, tmp_path):
    path = write_file("dt=1/a.parquet", LINES)
    write_file("dt=2/a.parquet", {"order": [3], "sku": ["jam"]})
    write_file("dt=3/a.parquet", {"order": [4], "sku": ["oil"]})
    actual = scan_input(path=[tmp_path / "log/dt={1,2}", path], basket=["dt", "order"])
    assert [line["key_0"] for line in actual.lines] == [1, 1, 1, 2]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a b.parquet", LINES), ("a b%.csv.gz", "Title\norder;sku\n1;tea\n1;milk\n2;tea\n"), ("a.json", JSON)],
)
def test_another_hadoop_file_system(scan_with_spark_reader, write_file, name, content):
    write_file(f"dt=2026-01-02/{name}", content)
    write_file(f"dt=2026-01-01/{name}", b"never opened")
    actual = scan_with_spark_reader(window={"column": "dt", "days": 1}, date="2026-01-02")
    assert {int(order): items for order, items in actual.baskets.items()} == BASKETS


@pytest.mark.parametrize(
    ("files", "code", "path"),
    [
        ({}, ErrorCode.PATH_NOT_FOUND, "log"),
        ({"_SUCCESS": ""}, ErrorCode.NO_INPUT_FILES, "log"),
        ({"a.csv": "\n"}, ErrorCode.EMPTY_INPUT, "log/a.csv"),
        ({"a.ods": "x"}, ErrorCode.UNKNOWN_FORMAT, "log/a.ods"),
        ({"a.parquet": LINES, "b.csv": "x"}, ErrorCode.MIXED_FORMATS, None),
        ({"a.parquet": LINES, "_delta_log/0.json": "{}"}, ErrorCode.FILE_UNREADABLE, "log"),
        ({"a.parquet": LINES, "b.parquet": b"PAR1"}, ErrorCode.FILE_UNREADABLE, "log/b.parquet"),
        ({"a.parquet": LINES, "b.parquet": b""}, ErrorCode.FILE_UNREADABLE, "log/b.parquet"),
        ({"a.orc": b"ORC and no more"}, ErrorCode.FILE_UNREADABLE, "log/a.orc"),
    ],
)
def test_scan_unusable_files_raises_input_error(scan_input, write_file, tmp_path, files, code, path):
    for name, content in files.items():
        write_file(name, content)
    with raises_error(code, InputError, path=str(tmp_path / path) if path else None):
        scan_input()


@pytest.mark.parametrize(
    ("columns", "code", "fields"),
    [
        ({"order": [1]}, ErrorCode.COLUMN_NOT_FOUND, {"column": "sku"}),
        (
            {"order": ["A"], "sku": ["x"]},
            ErrorCode.INCONSISTENT_COLUMN_TYPE,
            {"column": "order", "data_type": "string"},
        ),
        (
            {"order": [1.0], "sku": ["x"]},
            ErrorCode.INCONSISTENT_COLUMN_TYPE,
            {"column": "order", "data_type": "double"},
        ),
    ],
)
def test_scan_second_file_with_other_schema_names_file(scan_input, write_file, columns, code, fields):
    write_file("a.parquet", LINES)
    path = write_file("b.parquet", columns)
    with raises_error(code, InputError, **fields) as raised:
        scan_input()
    assert str(path) in raised.value.fields.values()


@pytest.mark.parametrize(
    ("columns", "settings", "code", "fields"),
    [
        (
            LINES,
            {"item": "skew"},
            ErrorCode.COLUMN_NOT_FOUND,
            {"setting": "input.item", "column": "skew", "available_columns": ["order", "sku"]},
        ),
        (
            {"order": [datetime.time(9)], "sku": ["x"]},
            {},
            ErrorCode.INVALID_COLUMN_TYPE,
            {"column": "order", "data_type": "time64[us]"},
        ),
        ({"order": [1], "sku": [1.5]}, {}, ErrorCode.INVALID_ITEM, {"column": "sku", "value": 1.5}),
        (
            {"order": [1], "sku": [{"a": 1}]},
            {},
            ErrorCode.INVALID_COLUMN_TYPE,
            {"column": "sku", "data_type": "struct<a: int64>"},
        ),
        (
            {"order": [1], "sku": [["a"]]},
            {},
            ErrorCode.INVALID_COLUMN_TYPE,
            {"column": "sku", "data_type": "array<string>"},
        ),
        (
            {"order": [[1]], "sku": ["a"]},
            {},
            ErrorCode.INVALID_COLUMN_TYPE,
            {"column": "order", "data_type": "array<int64>"},
        ),
        (
            LINES,
            {"layout": "baskets", "item": "order"},
            ErrorCode.INVALID_COLUMN_TYPE,
            {"setting": "input.item", "column": "order"},
        ),
    ],
)
def test_scan_unusable_column_raises_input_error(scan_input, write_file, columns, settings, code, fields):
    write_file("a.parquet", columns)
    with raises_error(code, InputError, **fields):
        scan_input(**settings)


def test_damage_inside_parquet_is_named_even_if_the_cluster_would_ignore_it(
    scan_with_each_reader, write_file, spark
):
    write_file("a.parquet", LINES)
    path = write_file("b.parquet", {"order": range(5_000), "sku": ["tea"] * 5_000})
    path.write_bytes(path.read_bytes()[:4] + b"\xff" * 500 + path.read_bytes()[504:])
    with apply_sql_settings(spark, {"spark.sql.files.ignoreCorruptFiles": "true"}):
        with raises_error(ErrorCode.FILE_UNREADABLE, InputError) as raised:
            scan_with_each_reader()
        assert raised.value.fields["path"].endswith("/log/b.parquet")
        assert spark.conf.get("spark.sql.files.ignoreCorruptFiles") == "true"


def test_a_file_replaced_after_it_was_listed_fails_the_run(engine, write_file, scan_dataset):
    path = write_file("a.parquet", LINES)
    dataset = open_dataset(engine, InputConfig(path=path, basket="order", item="sku"))
    write_file("a.parquet", LINES | {"order": [1, 2, 2]})
    os.utime(path, (0, 0))
    with raises_error(ErrorCode.INPUT_CHANGED, InputError, path=str(path)):
        scan_dataset(dataset)


def test_a_bad_one_hot_cell_of_parquet_is_named_with_its_file(scan_with_each_reader, write_file):
    write_file("a.parquet", {"tea": ["1"]})
    write_file("b.parquet", {"tea": ["maybe"], "jam": [1]})
    with raises_error(ErrorCode.INVALID_ONE_HOT_VALUE, InputError, column="tea", value="maybe") as raised:
        scan_with_each_reader(layout="one_hot")
    assert raised.value.fields["origin"].endswith("/log/b.parquet")
