"""Publishing a run as views in Spark's catalog, with ``output.table``."""

import uuid

import pytest
from chispa import assert_df_equality

from armspark import ConfigError, ErrorCode
from armspark.engine.spark.internals import get_java_class
from armspark.engine.spark.settings import apply_sql_settings
from tests.support.engines import on_spark
from tests.support.errors import raises_error
from tests.support.publishing import create_writer, publish_run

pytestmark = on_spark


@pytest.fixture
def database(spark):
    """The name of a database that does not exist yet."""
    name = f"db_{uuid.uuid4().hex}"
    yield name
    spark.sql(f"DROP DATABASE IF EXISTS {name} CASCADE")


def assert_table_equals(spark, table_name, query):
    assert_df_equality(spark.table(table_name), spark.sql(query), ignore_nullable=True)


def test_publish_new_columns_and_backfill_views_show_latest_run(spark, engine, tmp_path, database):
    output_directory = tmp_path / "it's `odd` ${spark.master} [1]"
    prefix = f"{database}.basket"

    publish_run(engine, output_directory, 2, {"n": 2}, table=prefix)

    assert_table_equals(spark, f"{prefix}_rules", "SELECT 2L AS n")

    publish_run(engine, output_directory, 3, {"region": "north", "n": "three"}, table=prefix, keep_runs=1)
    publish_run(engine, output_directory, 1, {"n": 1}, table=prefix)

    assert_table_equals(spark, f"{prefix}_rules", "SELECT 'north' AS region, 'three' AS n")
    assert_table_equals(spark, f"{prefix}_itemsets", "SELECT 'north' AS region, 'three' AS n")


def test_publish_foreign_view_created_during_job_raises_and_keeps_view(spark, engine, tmp_path, database):
    view_name = f"{database}.basket_rules"

    with create_writer(engine, tmp_path, 1, table=f"{database}.basket") as writer:
        spark.sql(f"CREATE VIEW {view_name} AS SELECT 7 AS user_data")
        with raises_error(ErrorCode.OUTPUT_TABLE_CONFLICT, ConfigError, table=view_name, is_foreign=True):
            writer.publish_run({})

    assert_table_equals(spark, view_name, "SELECT 7 AS user_data")
    assert list((tmp_path / "runs").iterdir()) == []


def test_enter_writer_views_of_other_output_path_raises_and_keeps_views(spark, engine, tmp_path, database):
    prefix = f"{database}.basket"
    publish_run(engine, tmp_path / "a", 1, {"n": 1}, table=prefix)

    with (
        raises_error(ErrorCode.OUTPUT_TABLE_CONFLICT, ConfigError, setting="output.table", is_foreign=False),
        create_writer(engine, tmp_path / "b", 2, table=prefix),
    ):
        pytest.fail("The writer was entered.")

    assert_table_equals(spark, f"{prefix}_rules", "SELECT 1L AS n")


def test_enter_writer_catalog_without_array_type_raises_catalog_rejected(spark, engine, tmp_path):
    # A JDBC catalog supports neither views nor arrays.
    catalog_settings = {
        "spark.sql.catalog.jdbc": "org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog",
        "spark.sql.catalog.jdbc.url": f"jdbc:derby:memory:{uuid.uuid4().hex};create=true",
        "spark.sql.catalog.jdbc.driver": "org.apache.derby.jdbc.EmbeddedDriver",
    }
    get_java_class(spark, "java.lang.System").setProperty("derby.stream.error.file", f"{tmp_path}/log")

    with (
        apply_sql_settings(spark, catalog_settings),
        raises_error(ErrorCode.CATALOG_REJECTED, ConfigError, table="jdbc.APP.basket") as exception_info,
        create_writer(engine, tmp_path, 1, table="jdbc.APP.basket"),
    ):
        pytest.fail("The writer was entered.")

    assert "array" in exception_info.value.message.lower()  # the type that Spark's own message names
