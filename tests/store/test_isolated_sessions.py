"""Tests that need other Spark settings than the shared session has: a Hive metastore, or task retries."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyspark import TaskContext
from pyspark.sql import SparkSession

from armspark.engine.spark.engine import create_spark_engine
from tests.support.mining import to_rows
from tests.support.publishing import build_lazy_table, publish_run

pytestmark = pytest.mark.slow

SUBPROCESS_TIMEOUT_SECONDS = 280
ROWS_BY_DAY = {1: {"n": 1}, 2: {"n": 2}, 3: {"region": "north", "n": "three"}, 4: {"n": 4}}


def call_in_subprocess(function, directory):
    """Return ``function(spark, directory)`` from a new process with a new session."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(call_with_session, function, directory).result(SUBPROCESS_TIMEOUT_SECONDS)


def call_with_session(function, directory):
    os.chdir(directory)  # the embedded metastore is created in the working directory
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    builder = SparkSession.builder.master("local[2,2]")  # two threads, and two attempts for each task
    with builder.enableHiveSupport().config(map=settings).getOrCreate() as spark:
        return function(spark, directory)


def read_rules_view(spark, directory):
    return to_rows(spark.table("analytics.basket_rules"))


def publish_while_reading(spark, directory):
    """Publish ``ROWS_BY_DAY`` in order, and return the rows of each read by a concurrent session."""

    def publish_days(days):
        for day in days:
            engine = create_spark_engine(spark)
            publish_run(engine, directory / "out", day, ROWS_BY_DAY[day], table="analytics.basket")

    publish_days([1])
    reader_session = spark.newSession()
    snapshots = [read_rules_view(reader_session, directory)]
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(publish_days, [2, 3, 4])
        while not future.done():
            snapshots.append(read_rules_view(reader_session, directory))
        future.result()
    snapshots.append(read_rules_view(reader_session, directory))
    return snapshots


def test_publish_hive_views_switch_atomically_and_outlive_session(tmp_path):
    published_rows = list(ROWS_BY_DAY.values())

    snapshots = call_in_subprocess(publish_while_reading, tmp_path)

    run_indices = [published_rows.index(row) for (row,) in snapshots]
    assert run_indices == sorted(run_indices)
    assert (run_indices[0], run_indices[-1]) == (0, 3)
    assert call_in_subprocess(read_rules_view, tmp_path) == [ROWS_BY_DAY[4]]


def write_with_task_retries(spark, directory):
    """Write a table whose tasks fail once, and return ``(reported, stored)`` row counts by Parquet writer."""

    def produce_batches(task_index):
        yield pa.record_batch({"n": pa.repeat(task_index, 300_000)})
        if TaskContext.get().attemptNumber() == 0:
            raise RuntimeError("Injected failure after the first batch.")
        yield pa.record_batch({"n": [task_index]})

    row_counts = {}
    for writer_name in ("arrow", "spark"):
        engine = create_spark_engine(spark)
        engine.is_local_master = writer_name == "arrow"  # selects the Parquet writer
        table = build_lazy_table(engine, pa.schema({"n": pa.int64()}), produce_batches)
        table_path = f"{directory}/{writer_name}"
        result = engine.write_table(table, table_path, f"{directory}/.")
        row_counts[writer_name] = (result.row_count, spark.read.parquet(table_path).count())
    return row_counts


def test_write_table_retried_tasks_write_and_count_rows_once(tmp_path):
    row_counts = call_in_subprocess(write_with_task_retries, tmp_path)

    assert row_counts == {"arrow": (600_002, 600_002), "spark": (600_002, 600_002)}
    file_names = sorted(path.name for path in (tmp_path / "arrow").iterdir())
    assert file_names == ["part-00000.parquet", "part-00001.parquet"]
