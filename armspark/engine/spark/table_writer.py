"""Write a flow of record batches with Spark's Parquet writer, which supports every store that Hadoop does."""

import pickle
from collections.abc import Iterator
from functools import partial
from typing import TypeVar

import pyarrow as pa
from pyspark.sql import Observation
from pyspark.sql import functions as F

from armspark.engine.base import SideOutput, WriteResult
from armspark.engine.spark.flow import SparkFlow
from armspark.engine.spark.internals import to_spark_schema
from armspark.engine.spark.settings import apply_sql_settings
from armspark.io.file_system import escape_glob

S = TypeVar("S")

_SIDE_OUTPUT_COLUMN = "_armspark_side_output"
_SIDE_OUTPUTS_METRIC = "side_outputs"
_WRITE_SETTINGS = {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}
# With version 2 of the committer, a task that dies during its commit leaves its files in the output.
_WRITE_OPTIONS = {"mapreduce.fileoutputcommitter.algorithm.version": "1"}


def write_with_spark(
    flow: SparkFlow[pa.RecordBatch | SideOutput[S]], schema: pa.Schema, directory: str
) -> WriteResult[S]:
    """Compute a flow and write it as Parquet files.

    Each side output travels as an extra row, which Spark observes and then drops before the writer.

    Args:
        flow: The record batches to write, and any side outputs.
        schema: The table's columns, without dictionary encoding.
        directory: The qualified path of the directory to create.

    Returns:
        The number of rows in the committed files, and the side outputs.
    """
    session = flow.engine.session
    extended_schema = schema.append(pa.field(_SIDE_OUTPUT_COLUMN, pa.binary()))
    dataframe = flow.map_partitions(partial(_encode_side_outputs, extended_schema)).to_frame(extended_schema)

    # Spark 3.5 cannot observe an array, so the pickles are joined into one string of hexadecimal words.
    joined_pickles = F.concat_ws(" ", F.collect_list(F.hex(_SIDE_OUTPUT_COLUMN)))
    observation = Observation()
    dataframe = dataframe.observe(observation, joined_pickles.alias(_SIDE_OUTPUTS_METRIC))
    dataframe = dataframe.where(f"{_SIDE_OUTPUT_COLUMN} IS NULL").drop(_SIDE_OUTPUT_COLUMN)

    writer = dataframe.write.options(**_WRITE_OPTIONS)
    with flow.wrap_execution(), apply_sql_settings(session, _WRITE_SETTINGS):
        writer.parquet(directory)

    row_count = session.read.schema(to_spark_schema(schema)).parquet(escape_glob(directory)).count()
    hex_pickles = observation.get[_SIDE_OUTPUTS_METRIC].split()
    return WriteResult(row_count, [pickle.loads(bytes.fromhex(hex_pickle)) for hex_pickle in hex_pickles])


def _encode_side_outputs(
    extended_schema: pa.Schema, stream: Iterator[pa.RecordBatch | SideOutput[S]]
) -> Iterator[pa.RecordBatch]:
    """Add the side output column. It is null in the table's rows, and each side output becomes one row."""
    for element in stream:
        if isinstance(element, SideOutput):
            row = {_SIDE_OUTPUT_COLUMN: pickle.dumps(element.value)}
            yield pa.RecordBatch.from_pylist([row], extended_schema)
        else:
            yield element.append_column(_SIDE_OUTPUT_COLUMN, pa.nulls(len(element), pa.binary()))
