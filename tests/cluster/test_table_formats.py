"""Iceberg and Delta tables, through their Spark connectors and through readers that do not use Spark."""

import datetime
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyspark
import pytest
from deltalake import DeltaTable
from pyiceberg.table import StaticTable

import armspark
from armspark import ConfigError, ErrorCode
from armspark.config.loading import load_config
from armspark.engine.spark.engine import create_spark_engine
from armspark.inputs.log import open_dataset
from tests.cluster.workload import build_config, mine_with_pyfim, sort_rows, to_itemset_counts
from tests.support.errors import raises_error
from tests.support.mining import write_config
from tests.support.scripts import (
    DELTA_CATALOG_SETTINGS,
    build_iceberg_catalog_settings,
    build_numbered_catalog,
    generate_daily_tables,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.servers,
    pytest.mark.skipif(pyspark.__version__ >= "4", reason="scripts/test --all runs these on Spark 3.5"),
]

MIN_COUNT = 10
ICEBERG_CATALOG = "ice"
# With these table properties, DELETE leaves the rows in the data files and records the deletion separately.
MERGE_ON_READ_PROPERTIES = {
    "iceberg": "'format-version' = '2', 'write.delete.mode' = 'merge-on-read'",
    "delta": "'delta.enableDeletionVectors' = 'true'",
}

both_formats = pytest.mark.parametrize("table_format", ["iceberg", "delta"])


@pytest.fixture(scope="module")
def catalog_session(spark, tmp_path_factory):
    """A session with Delta in its default catalog, and Iceberg in ``ICEBERG_CATALOG``."""
    session = spark.newSession()
    settings = {
        **DELTA_CATALOG_SETTINGS,
        **build_iceberg_catalog_settings(ICEBERG_CATALOG, tmp_path_factory.mktemp("iceberg")),
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    for key, value in settings.items():
        session.conf.set(key, value)
    set_active_session = spark._jvm.SparkSession.setActiveSession  # Delta uses the JVM's active session
    set_active_session(session._jsparkSession)
    yield session
    set_active_session(spark._jsparkSession)


@pytest.fixture(scope="module")
def lines():
    """The lines of 1 to 4 January 2026, with their date in ``dt``."""
    daily_tables = generate_daily_tables(build_numbered_catalog(300, seed=0), basket_count=4000, day_count=4)
    return pa.concat_tables(
        table.append_column("dt", pa.repeat(day, len(table))) for day, table in daily_tables
    )


@pytest.fixture
def database(catalog_session, table_format):
    """The name of a database that does not exist yet, in the catalog of ``table_format``."""
    name = f"db_{uuid.uuid4().hex}"
    if table_format == "iceberg":
        name = f"{ICEBERG_CATALOG}.{name}"
    yield name
    for table in catalog_session.catalog.listTables(name):
        catalog_session.sql(f"DROP TABLE {name}.{table.name}")
    catalog_session.sql(f"DROP DATABASE {name}")


@pytest.fixture
def log_path(lines, tmp_path):
    path = tmp_path / "log.parquet"
    pq.write_table(lines, path)
    return path


def write_job_config(directory, source, **output_settings):
    output = {"path": str(directory / "out"), **output_settings}
    return write_config(directory, build_config(source, output, min_count=MIN_COUNT, engine="spark"))


def get_table_directory(session, table_name):
    description = session.sql(f"DESCRIBE EXTENDED {table_name}").collect()
    (location,) = (row[1] for row in description if row[0] == "Location")
    return Path(urlsplit(location).path)


def read_table_without_spark(table_format, directory):
    if table_format == "delta":
        return pa.table(DeltaTable(directory).scan())
    version = (directory / "metadata/version-hint.text").read_text()
    return StaticTable.from_metadata(f"{directory}/metadata/v{version}.metadata.json").scan().to_arrow()


@pytest.mark.parametrize(
    ("table_format", "day_expression", "partitioning"),
    [
        ("iceberg", "dt", "day"),
        ("iceberg", "string(dt)", "day"),
        ("iceberg", "int(date_format(dt, 'yyyyMMdd'))", "day"),
        ("iceberg", "timestamp(dt) + interval 9 hours", "days(day)"),
        ("delta", "dt", "day"),
        ("delta", "string(dt)", "day"),
    ],
)
def test_input_table_skips_deleted_rows_and_partitions_outside_window(
    catalog_session, database, lines, log_path, tmp_path, table_format, day_expression, partitioning
):
    table_name = f"{database}.sales"
    deleted_store = lines["store"][0].as_py()
    catalog_session.sql(f"CREATE DATABASE {database}")
    catalog_session.sql(
        f"CREATE TABLE {table_name} USING {table_format} PARTITIONED BY ({partitioning}) "
        f"TBLPROPERTIES ({MERGE_ON_READ_PROPERTIES[table_format]}) "
        f"AS SELECT order_id, sku, store, {day_expression} AS day FROM parquet.`{log_path}`"
    )
    catalog_session.sql(f"DELETE FROM {table_name} WHERE store = '{deleted_store}'")
    (first_day_directory,) = get_table_directory(catalog_session, table_name).rglob("day*=2026*01")
    for path in first_day_directory.glob("*.parquet"):
        path.write_bytes(b"reading this would fail the job")
    config_path = write_job_config(tmp_path, {"table": table_name, "window": {"column": "day", "days": 2}})
    last_day = datetime.date(2026, 1, 4)

    run = armspark.run(catalog_session, config_path, date=last_day)
    dataset = open_dataset(
        create_spark_engine(catalog_session), load_config(config_path).input, date=last_day
    )

    window_lines = lines.filter(pc.field("dt") > datetime.date(2026, 1, 2))
    expected_lines = window_lines.filter(pc.field("store") != deleted_store)
    actual_itemsets = to_itemset_counts(armspark.load(run.path).itemsets.to_pylist())
    assert actual_itemsets == mine_with_pyfim(expected_lines, MIN_COUNT)
    assert run.manifest["rows"]["read"] == len(expected_lines) < len(window_lines)
    assert 0.5 < dataset.estimated_line_count / len(expected_lines) < 3


@both_formats
def test_output_table_read_without_spark_matches_latest_run(
    catalog_session, database, log_path, tmp_path, table_format
):
    config_path = write_job_config(tmp_path, log_path, table=f"{database}.basket", keep_runs=1)

    armspark.run(catalog_session, config_path, "2026-01-02")
    # Labels add columns, so the schema of the tables changes.
    latest_run = armspark.run(catalog_session, config_path, "2026-01-03", ["input.label=store"])
    # A backfill must not replace the tables.
    armspark.run(catalog_session, config_path, "2026-01-01", ["rules.min_confidence=0.9"])

    table_names = {table.name for table in catalog_session.catalog.listTables(database)}
    assert table_names == {"basket_rules", "basket_itemsets"}
    loaded_run = armspark.load(latest_run.path)
    for name, expected_table in [("rules", loaded_run.rules), ("itemsets", loaded_run.itemsets)]:
        directory = get_table_directory(catalog_session, f"{database}.basket_{name}")
        actual_table = read_table_without_spark(table_format, directory)
        assert expected_table.num_rows > 0
        assert sort_rows(actual_table) == sort_rows(expected_table)


@both_formats
def test_output_table_created_by_user_raises_conflict_before_mining(
    catalog_session, database, log_path, tmp_path, table_format
):
    table_name = f"{database}.basket_rules"
    catalog_session.sql(f"CREATE DATABASE {database}")
    catalog_session.sql(f"CREATE TABLE {table_name} USING {table_format} AS SELECT 7 AS user_value")
    config_path = write_job_config(tmp_path, log_path, table=f"{database}.basket")

    # If the mining started, this limit would raise a LimitError instead.
    with raises_error(ErrorCode.OUTPUT_TABLE_CONFLICT, ConfigError, setting="output.table") as exception_info:
        armspark.run(catalog_session, config_path, overrides=["limits.max_itemsets=1"])

    assert exception_info.value.fields["table"].endswith(table_name)
    assert catalog_session.table(table_name).collect() == [(7,)]
