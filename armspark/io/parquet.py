"""Write record batches to one Parquet file."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from armspark.arrow import batch_by_size, is_dictionary_string
from armspark.io.errors import raise_for_storage_failure
from armspark.io.file_system import FileSystem

MAX_ROW_GROUP_ROWS = 1 << 18


def write_parquet_file(path: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """Write a Parquet file atomically.

    Args:
        path: A qualified path on a local disk, where its directory must exist, or on a store that Arrow
            supports. An existing file is replaced.
        schema: The batches are cast to this schema. A dictionary of strings is read back as plain strings.
        batches: The rows. Small batches share a row group, which has at most ``MAX_ROW_GROUP_ROWS`` rows.

    Returns:
        The number of rows written.

    Raises:
        ArmsparkError: If the disk is full or the store is unavailable.
        OSError: If the write fails for another reason.
    """
    options = _get_writer_options(schema)
    cast_batches = (batch.cast(schema) for batch in batches)
    tables = map(pa.Table.from_batches, batch_by_size(cast_batches, MAX_ROW_GROUP_ROWS // 2))
    row_count = 0
    try:
        with FileSystem().create_file(path) as file, pq.ParquetWriter(file, schema, **options) as writer:
            for table in tables:
                writer.write_table(table, row_group_size=MAX_ROW_GROUP_ROWS)
                row_count += table.num_rows
    except OSError as error:
        raise_for_storage_failure(error, path)
        raise
    return row_count


def copy_dictionary_types(schema: pa.Schema, batch_schema: pa.Schema) -> pa.Schema:
    """Return ``schema``, with the string columns dictionary-encoded that are so in ``batch_schema``."""
    fields = []
    for field, batch_type in zip(schema, batch_schema.types, strict=True):
        if is_dictionary_string(batch_type):
            fields.append(field.with_type(batch_type))
        else:
            fields.append(field)
    return pa.schema(fields)


def _get_writer_options(schema: pa.Schema) -> dict[str, Any]:
    list_element_paths = [f"{field.name}.list.element" for field in schema if pa.types.is_list(field.type)]
    non_primitive_names = [field.name for field in schema if not pa.types.is_primitive(field.type)]
    return {
        # For counts and measures, building a dictionary costs more time than the saved space is worth.
        "use_dictionary": list_element_paths + non_primitive_names,
        "write_statistics": False,
        # Without Arrow's schema in the file, dictionary-encoded strings are read back as plain strings.
        "store_schema": False,
        "write_page_checksum": True,
    }
