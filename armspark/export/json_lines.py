"""Export a table as JSON lines."""

from typing import BinaryIO

import pyarrow as pa

from armspark.export.base import Exporter, ExportTable
from armspark.export.json_encoding import encode_json_column, encode_json_value
from armspark.results.list_columns import encode_text_lines


class JsonLinesExporter(Exporter):
    """Writes one strict JSON object per line. An infinite value is the string "Infinity"."""

    def write_table(self, table: ExportTable, file: BinaryIO) -> int:
        row_count = 0
        for batch in table.batches:
            file.write(_encode_objects(batch, table.schema.names))
            row_count += batch.num_rows
        return row_count


def _encode_objects(batch: pa.RecordBatch, keys: list[str]) -> pa.Buffer:
    """Return one line of UTF-8 for each row of ``batch``. ``keys`` has one name for each column."""
    line_parts: list[pa.Array | str] = []
    for key, column in zip(keys, batch.columns, strict=True):
        delimiter = ", " if line_parts else "{"
        line_parts.append(f"{delimiter}{encode_json_value(key)}: ")
        line_parts.append(encode_json_column(column))
    return encode_text_lines(*line_parts, "}")
