"""Which files are the log. The tables and the stream are real ones."""

import datetime
import json
import struct
import sys
import zlib
from urllib.parse import unquote

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from armspark.errors import ErrorCode, InputError
from armspark.inputs.listing import list_files
from tests.support.engines import every_engine_in_ci, on_spark
from tests.support.errors import raises_error

DAY = datetime.date(2026, 1, 30)
SALES = pa.table(
    {
        "order": [1, 1, 2, 2, 3],
        "sku": ["tea", "milk", "tea", "gone", "old"],
        "dt": [DAY] * 4 + [DAY.replace(day=1)],
        "city": ["München/Ost", "München/Ost", "007", "007", None],
    }
)
BASKETS = ["milk tea", "old", "tea"]


def list_paths(engine, path):
    return [file.path for file in list_files(engine, [str(path)], "input").files]


def list_spark_paths(frame):
    return sorted("/" + unquote(uri).partition(":")[2].lstrip("/") for uri in frame.inputFiles())


@pytest.fixture
def delta(tmp_path):
    write_deltalake(tmp_path / "log", SALES, partition_by=["dt", "city"])
    DeltaTable(tmp_path / "log").delete("sku = 'gone'")
    return tmp_path / "log"


@on_spark
@pytest.mark.parametrize("pattern", ["", "/dt=*", "/dt=1", "/dt={1,2}", "/dt=*/*.txt", "/_k=v"])
def test_the_files_are_those_that_spark_reads(engine, spark, write_file, tmp_path, pattern):
    for directory in (
        "",
        "dt=1/",
        "dt=2/",
        "dt=1/_temporary/0/",
        ".spark-staging-1/dt=1/",
        "_k=v/",
        "a b/c/",
    ):
        for name in ("a.txt", "b%20.txt", "_SUCCESS", ".a.txt.crc", "c.txt._COPYING_", "x_y.txt"):
            write_file(directory + name, "text")
    path = f"{tmp_path}/log{pattern}"
    assert list_paths(engine, path) == list_spark_paths(spark.read.text(path, recursiveFileLookup=True))


@pytest.mark.parametrize("pattern", ["*", "*/*", "*/*/*.csv", "{dt=1,*}"])
def test_glob_skips_directories_of_unfinished_writes(read_baskets, write_file, tmp_path, pattern):
    write_file("dt=1/0/a.csv", "order,sku\n1,tea\n")
    for directory in ("_temporary/0", ".spark-staging-1/dt=1", "dt=1/_temporary"):
        write_file(f"{directory}/a.csv", "order,sku\n2,jam\n")
    assert read_baskets(path=tmp_path / "log" / pattern) == ["tea"]


def test_hidden_directory_in_input_path_is_read(read_baskets, write_file, tmp_path):
    write_file("_raw/a.csv", "order,sku\n1,tea\n")
    assert read_baskets(path=tmp_path / "log/_raw") == read_baskets(path=tmp_path / "*/_r*") == ["tea"]


@every_engine_in_ci
def test_a_delta_table_is_read_without_its_deleted_rows(read_baskets, scan_input, delta):
    assert read_baskets() == BASKETS
    actual = scan_input(segment_by=["city", "dt"], window={"column": "dt", "days": 2}, date="2026-01-30")
    assert actual.baskets == {("München/Ost", DAY, 1): {"tea", "milk"}, ("007", DAY, 2): {"tea"}}


def test_a_column_that_a_delta_table_gained_is_null_in_its_older_files(read_baskets, delta):
    later = SALES.slice(0, 1).append_column("qty", [[0]]).set_column(0, "order", [[9]])
    write_deltalake(delta, later, mode="append", schema_mode="merge")
    DeltaTable(delta).create_checkpoint()
    assert read_baskets(where="coalesce(qty, 1) > 0") == BASKETS


def test_rows_that_a_deletion_vector_marks_are_left_out(scan_input, tmp_path):
    """deltalake reads such vectors but writes none, so this one is written as the protocol describes it."""
    table, rows = tmp_path / "log", pa.table({"skus": [[n] for n in range(1, 7)]})
    write_deltalake(table, rows, configuration={"delta.enableDeletionVectors": "true"})
    actions = map(json.loads, (table / f"_delta_log/{0:020}.json").read_text().splitlines())
    (added,) = (action["add"] for action in actions if "add" in action)
    bitmap = struct.pack("<IQIIIHHI2H", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 3)  # the rows 1 and 3
    (table / "rows.bin").write_bytes(
        struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    vector = {"storageType": "p", "pathOrInlineDv": (table / "rows.bin").as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 2}
    commit = [
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector}},
    ]
    (table / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, commit)))

    assert scan_input(layout="baskets", item="skus").baskets == {n: {n} for n in (1, 3, 5, 6)}


@pytest.mark.parametrize("part", ["dt=*", "dt=2026-01-30", "*/*/*.parquet", "../link", ".."])
def test_delta_subdirectory_raises_error_that_names_table_root(read_baskets, delta, part):
    (delta.parent / "link").symlink_to(delta / "dt=2026-01-30")
    with raises_error(
        ErrorCode.UNSUPPORTED_FORMAT, InputError, table_format="Delta", path=str(delta)
    ) as raised:
        read_baskets(path=delta / part)
    assert "input.path" in raised.value.hint
    assert str(delta) in raised.value.hint
    assert read_baskets(path=delta) == BASKETS


def test_delta_without_its_package_says_what_to_install(read_baskets, delta, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with raises_error(ErrorCode.MISSING_DEPENDENCY, InputError, package="deltalake") as raised:
        read_baskets()
    assert "pip install 'armspark[delta]'" in raised.value.hint


def test_a_delta_table_whose_columns_have_other_names_in_its_files_is_refused(read_baskets, tmp_path):
    write_deltalake(tmp_path / "log", SALES, configuration={"delta.columnMapping.mode": "name"})
    with raises_error(ErrorCode.UNSUPPORTED_FORMAT, InputError, table_format="Delta") as raised:
        read_baskets()
    assert "columnMapping" in raised.value.message
    assert "input.table" in raised.value.hint


def test_a_delta_table_that_lost_a_file_is_refused(read_baskets, delta):
    path = next(delta.glob("dt=2026-01-01/*/*.parquet"))
    path.unlink()
    with raises_error(ErrorCode.FILE_UNREADABLE, InputError, path=str(path)):
        read_baskets()


@pytest.mark.parametrize("part", ["", "data", "*/*.parquet"])
def test_iceberg_directory_raises_unsupported_format(read_baskets, tmp_path, part):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("shop", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=tmp_path.as_uri())
    catalog.create_namespace("sales")
    table = catalog.create_table("sales.lines", SALES.schema, (tmp_path / "log").as_uri())
    table.append(SALES)
    table.delete("sku = 'gone'")
    catalog.engine.dispose()
    with raises_error(ErrorCode.UNSUPPORTED_FORMAT, InputError, table_format="Iceberg") as raised:
        read_baskets(path=tmp_path / "log" / part)
    assert raised.value.fields["path"] == str(tmp_path / "log")
    assert "input.table" in raised.value.hint


@pytest.mark.parametrize(
    ("marker", "table_format"),
    [(".hoodie/hoodie.properties", "Hudi"), ("delete_delta_0000002_0000002_0000/b", "Hive")],
)
def test_hudi_or_hive_directory_raises_unsupported_format(
    read_baskets, write_file, tmp_path, marker, table_format
):
    write_file(marker, "")
    write_file("dt=1/a.parquet", {"order": [1], "sku": ["tea"]})
    with raises_error(ErrorCode.UNSUPPORTED_FORMAT, InputError) as raised:
        read_baskets(path=tmp_path / "log/dt=*")
    assert table_format in raised.value.fields["table_format"]
    assert "input.table" in raised.value.hint


@on_spark
def test_a_streams_replayed_batch_counts_once(engine, read_baskets, spark, tmp_path):
    def run_stream():
        lines = spark.readStream.schema("dt int, skus array<string>").json(str(tmp_path / "in"))
        writer = lines.writeStream.trigger(availableNow=True).partitionBy("dt")
        writer.start(
            str(tmp_path / "log"), "parquet", checkpointLocation=str(tmp_path / "state")
        ).awaitTermination()

    (tmp_path / "in").mkdir()
    spark.conf.set("spark.sql.streaming.fileSink.log.compactInterval", "2")
    for number, item in enumerate(["tea", "milk", "jam"]):
        (tmp_path / f"in/{number}.json").write_text(json.dumps({"dt": 1, "skus": [item]}))
        run_stream()
    for record in [*tmp_path.glob("log/_spark_metadata/*2*"), *tmp_path.glob("state/commits/*2*")]:
        record.unlink()  # as if the stream had died before it committed
    run_stream()
    spark.conf.unset("spark.sql.streaming.fileSink.log.compactInterval")

    assert len(list(tmp_path.glob("log/dt=1/*.parquet"))) == 4
    assert list_paths(engine, tmp_path / "log") == list_spark_paths(spark.read.parquet(str(tmp_path / "log")))
    assert read_baskets(path=tmp_path / "log/dt=*/*", layout="baskets", item="skus") == ["jam", "milk", "tea"]


@pytest.mark.parametrize("pattern", ["", "dt=1/*.csv"])
def test_only_what_databricks_committed_counts(read_baskets, write_file, tmp_path, pattern):
    def format_name(transaction, attempt=1):
        return f"part-0-tid-{transaction}-f00-{attempt}-c000.csv"

    files = {
        format_name(1): "replaced",
        format_name(2): "tea",
        format_name(2, 2): "retried",
        format_name(3): "failed",
        "own.csv": "milk",
    }
    for name, item in files.items():
        write_file(f"dt=1/{name}", f"{item}\n")
    write_file("dt=1/_committed_2", json.dumps({"added": [format_name(2)], "removed": [format_name(1)]}))
    write_file("dt=1/_started_3", "")
    assert read_baskets(path=tmp_path / "log" / pattern, layout="baskets") == ["milk", "tea"]


def test_symlinked_file_is_read_once_with_target_partition(scan_input, write_file, tmp_path):
    path = write_file("dt=30/a.csv", "tea\n")
    (tmp_path / "log/current").symlink_to(path.parent)
    (tmp_path / "log/a.csv").symlink_to(path)
    assert scan_input(layout="baskets", segment_by="dt").baskets == {(30, 1): {"tea"}}


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("path", ["store=all/sales", "store=all", "store=*", "store=all/sales/*"])
def test_file_column_overrides_partition_in_input_path(read_baskets, write_file, tmp_path, name, path):
    columns = {"store": ["n", "s"], "order": [1, 1], "sku": ["tea", "jam"]}
    write_file(
        f"store=all/sales/{name}", columns if name == "a.parquet" else "store,order,sku\nn,1,tea\ns,1,jam\n"
    )
    assert read_baskets(path=tmp_path / "log" / path, basket=["store", "order"]) == ["jam", "tea"]
    assert read_baskets(basket=["store", "order"]) == [
        "jam tea"
    ]  # below the path it is a partition, as in Spark


@pytest.mark.parametrize("last", ["2026-01-29", "2026-01-30"])
def test_window_column_overrides_partition_in_input_path(read_baskets, write_file, tmp_path, last):
    write_file("date=2026-01-30/a.csv", "date,order,sku\n2026-01-01,1,old\n2026-01-29,2,tea\n")
    assert read_baskets(
        path=tmp_path / "log/date=2026-01-30", window={"column": "date", "days": 2}, date=last
    ) == ["tea"]


def test_partition_value_is_decoded_as_utf8(scan_with_each_reader, write_file):
    write_file("city=M%C3%BCnchen/a.parquet", {"order": [1], "sku": ["tea"]})
    write_file("city=Köln%2F1/a.parquet", {"order": [2], "sku": ["jam"]})
    actual = scan_with_each_reader(segment_by="city", where="city != 'x' and order > 0")
    assert actual.baskets == {("München", 1): {"tea"}, ("Köln/1", 2): {"jam"}}
