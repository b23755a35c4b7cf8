"""Calls of the undocumented Spark APIs that armspark uses. These fail if a release of Spark changes one."""

import re

import pyarrow as pa
import pytest
from pyspark.sql import types as T

from armspark.engine.spark import internals
from armspark.engine.spark.frames import SparkFrame
from tests.support.engines import parametrize_engines

on_classic_and_connect = parametrize_engines("spark", "connect")


@pytest.mark.parametrize(
    ("arrow_type", "spark_type"),
    [
        (pa.list_(pa.string()), T.ArrayType(T.StringType())),
        (pa.timestamp("us"), T.TimestampNTZType()),
        (pa.timestamp("us", "UTC"), T.TimestampType()),
    ],
)
def test_type_conversion_round_trips(arrow_type, spark_type):
    assert internals.to_spark_type(arrow_type) == spark_type
    assert internals.to_arrow_type(spark_type) == arrow_type


def test_format_file_statuses_includes_path_size_and_time(spark, tmp_path):
    (tmp_path / "a.csv").write_text("abc")
    hadoop_path = internals.get_java_class(spark, "org.apache.hadoop.fs.Path")(tmp_path.as_uri())
    statuses = hadoop_path.getFileSystem(internals.create_hadoop_conf(spark)).listStatus(hadoop_path)

    (text,) = internals.format_file_statuses(spark, statuses)

    assert re.search(r"path=\S+/a\.csv; isDirectory=false; length=3;.*modification_time=\d", text)


def test_get_application_attempt_local_master_returns_none(spark):
    assert internals.get_application_attempt(spark) is None  # tests/cluster/test_yarn.py has an attempt


@pytest.mark.usefixtures("spark")
def test_get_submit_command_returns_running_jvm_arguments():
    gateway = internals.connect_to_jvm({}, None)

    assert "pyspark-shell" in internals.get_submit_command(gateway)


def test_pop_broadcast_value_clears_cached_value(spark):
    broadcast = spark.sparkContext.broadcast([1])

    assert broadcast.value is broadcast.value
    assert internals.pop_broadcast_value(broadcast) is not internals.pop_broadcast_value(broadcast)


@on_classic_and_connect
def test_is_connect_session_matches_engine(engine, session):
    assert internals.is_connect_session(session) == (engine.name == "connect")


@on_classic_and_connect
def test_estimate_source_sizes_union_returns_each_leaf(engine, session):
    dataframe = session.range(1024).union(session.range(2048)).where("id > 5")

    estimates = SparkFrame.from_dataframe(engine, dataframe, "").estimate_source_sizes()

    assert [estimate.byte_count for estimate in estimates] == [8 * 1024, 8 * 2048]


@on_classic_and_connect
def test_slot_count_equals_local_master_cores(engine):
    assert engine.slot_count == 2


@on_classic_and_connect
def test_get_java_stack_trace_failed_query_includes_jvm_frames(session):
    with pytest.raises(Exception, match="boom") as exception_info:
        session.sql("SELECT raise_error('boom')").collect()

    error = exception_info.value
    assert "org.apache.spark" in f"{error}{internals.get_java_stack_trace(error)}"
