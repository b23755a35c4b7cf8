"""Return a table as a data frame of the caller's library."""

from typing import Any

import pyarrow as pa

from armspark.engine.base import Engine, LazyTable
from armspark.engine.factory import require_spark_engine


def convert_table(engine: Engine, table: LazyTable[pa.RecordBatch], library: str) -> Any:
    """Convert ``table`` to a frame of ``library``: ``pyspark``, ``pandas``, ``polars``, or else Arrow.

    A Spark DataFrame stays lazy. Any other frame is computed, and held in memory.
    """
    if library == "pyspark":
        return require_spark_engine(engine, "its input was a Spark DataFrame").to_frame(table)
    schema = table.schema
    batches = table.batches.map_partitions(
        lambda task_batches: (batch.cast(schema) for batch in task_batches)
    )
    arrow_table = pa.Table.from_batches(batches.collect(), schema)
    if library == "polars":
        import polars

        return polars.from_arrow(arrow_table)
    if library == "pandas":
        return arrow_table.to_pandas()
    return arrow_table
