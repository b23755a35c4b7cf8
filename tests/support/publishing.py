"""Small tables and runs for the tests of writing and publishing, including those in a subprocess."""

import datetime

import pyarrow as pa

from armspark.config.sections import OutputConfig
from armspark.engine.base import LazyTable
from armspark.store.writer import RunWriter

_TABLE_NAMES = ("itemsets", "rules")


def create_writer(engine, output_path, day, **output_settings):
    """Return a writer for a run of this ``day`` of January 2026. The settings are keys of ``output``."""
    config = OutputConfig(path=str(output_path), **output_settings)
    return RunWriter(engine, config, datetime.date(2026, 1, day), table_names=_TABLE_NAMES)


def build_lazy_table(engine, schema, produce_batches, task_count=2):
    """Return the table whose batches ``produce_batches(task_index)`` yields in each task."""

    def iter_batches(task_indices):
        for task_index in task_indices:
            yield from produce_batches(task_index)

    return LazyTable(engine.create_tasks(task_count).map_partitions(iter_batches), schema)


def build_one_row_table(engine, **values):
    batch = pa.RecordBatch.from_pylist([values])
    return build_lazy_table(engine, batch.schema, lambda task_index: [batch], task_count=1)


def publish_run(engine, output_path, day, row=None, **output_settings):
    """Publish a run as ``create_writer`` describes it, with ``row`` in both tables, or with no tables."""
    with create_writer(engine, output_path, day, **output_settings) as writer:
        if row:
            for table_name in _TABLE_NAMES:
                writer.write_table(table_name, build_one_row_table(engine, **row))
        return writer.publish_run({})
