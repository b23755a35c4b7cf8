"""Write a lazy table with Arrow's Parquet writer: each task writes its own batches to one part file."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

import pyarrow as pa

from armspark.engine.base import LazyTable, SideOutput, WriteResult, extract_side_outputs
from armspark.io.file_system import FileSystem
from armspark.io.parquet import copy_dictionary_types, write_parquet_file

S = TypeVar("S")


def write_part_files(table: LazyTable[pa.RecordBatch | SideOutput[S]], directory: str) -> WriteResult[S]:
    """Compute ``table`` and write it to the new ``directory``, which the tasks must be able to write to.

    A table without rows gets one empty file, so that its schema is stored.

    Returns:
        The number of rows written, and the side outputs in task order.
    """
    if local_directory := FileSystem().get_local_path(directory):
        local_directory.mkdir()
    write_task = partial(write_task_output, directory, table.schema)
    row_count = 0
    side_outputs: list[S] = []
    for task_result in table.batches.map_partitions_with_index(write_task).collect():
        row_count += task_result.row_count
        side_outputs.extend(task_result.side_outputs)
    if row_count == 0:
        write_parquet_file(_get_part_path(directory, 0), table.schema, [])
    return WriteResult(row_count, side_outputs)


def write_task_output(
    directory: str, schema: pa.Schema, task_index: int, stream: Iterable[pa.RecordBatch | SideOutput[S]]
) -> Iterator[WriteResult[S]]:
    """Write one task's part file, unless it has no rows. A retried task replaces the file atomically.

    Args:
        directory: The table's directory.
        schema: The table's columns, without dictionary encoding.
        task_index: Determines the file's name.
        stream: The task's record batches and side outputs.

    Yields:
        One result, with the task's row count and side outputs.
    """
    side_outputs: list[S] = []
    batches = (batch for batch in extract_side_outputs(stream, side_outputs.append) if batch.num_rows)
    row_count = 0
    first_batch = next(batches, None)
    if first_batch is not None:
        # Strings stay dictionary-encoded as in the first batch, so that the writer does not hash them again.
        file_schema = copy_dictionary_types(schema, first_batch.schema)
        path = _get_part_path(directory, task_index)
        row_count = write_parquet_file(path, file_schema, itertools.chain([first_batch], batches))
    yield WriteResult(row_count, side_outputs)


def _get_part_path(directory: str, task_index: int) -> str:
    return f"{directory}/part-{task_index:05}.parquet"
