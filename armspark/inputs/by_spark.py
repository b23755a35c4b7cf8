"""What only Spark reads: a caller's DataFrame, and Parquet or ORC files that tasks cannot open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from urllib.parse import unquote

import pyarrow as pa

from armspark.arrow import find_struct_field
from armspark.engine.spark.engine import SparkEngine
from armspark.engine.spark.frames import SparkFrame
from armspark.inputs.file_scan import Columns, Folder
from armspark.inputs.folders import parent_of
from armspark.inputs.log_files import LogFile, partition_of, partition_values
from armspark.inputs.names import FILE, ROW, ROWS_PER_FILE, ColumnResolver
from armspark.inputs.source import Source, Wanted
from armspark.io.file_system import get_uri_key
from armspark.text import quote_identifier

_BYTES_TO_A_LINE = 3  # in well-packed Parquet
_UNKNOWN_BYTES_TO_A_CORE = 2 << 20


class FrameSource(Source):
    def __init__(self, frame: SparkFrame, title: str) -> None:
        self.frame, self.origin = frame, frame.read_context.origin
        self.names = ColumnResolver(frame.dataframe.columns, title, frame.engine.is_case_sensitive)

    def read(self, wanted: Wanted) -> SparkFrame:
        return self.frame

    def estimated_lines(self, *, one_to_a_row: bool) -> float:
        unknown = self.frame.engine.slot_count * _UNKNOWN_BYTES_TO_A_CORE
        size = sum(unknown if size is None else size for size, _ in self.frame.estimate_source_sizes())
        return lines_in(size, one_to_a_row=one_to_a_row)

    def sample(self, column: str) -> pa.Array:
        values = (
            self.frame.select_columns({"value": quote_identifier(column)})
            .filter_rows("value IS NOT NULL")
            .limit_rows(100)
            .to_lazy_table()
        )
        return pa.Table.from_batches(values.batches.collect(), values.schema)[0].combine_chunks()


def lines_in(size: float, *, one_to_a_row: bool) -> float:
    return size / (_BYTES_TO_A_LINE if one_to_a_row else 1)


def columnar_frame(
    engine: SparkEngine,
    folder: Folder,
    kind: str,
    groups: Sequence[tuple[Sequence[LogFile], Mapping[str, pa.Field]]],
    columns: Columns,
) -> SparkFrame:
    """Read Parquet or ORC files. Each group has files that are alike, and their field for each column."""
    partitions = {
        n: pa.field(n, kind) for n, kind in folder.partitions.items() if n in columns.wanted.columns
    }
    frames = []
    for files, fields in groups:
        own = {**fields, **partitions}
        # Spark takes only files with one base and the same partition columns at a time.
        by_layout: dict[tuple[str, ...], list[LogFile]] = {}
        for file in files:
            for name in partitions:
                partition_of(file, name)  # raises if the path lacks it
            by_layout.setdefault((file.base, *file.partitions) if partitions else ("",), []).append(file)
        for (base, *_), alike in by_layout.items():
            paths = [file.path for file in alike]
            frame = SparkFrame.from_files(engine, paths, kind, pa.schema(own.values()), base, folder.origin)
            values = dict.fromkeys(columns.wanted.columns, "NULL")
            values |= {
                n: _by_name(quote_identifier(f.name), f.type, columns.schema.field(n).type)
                for n, f in fields.items()
            }
            values |= {name: _partition_sql(name, alike) for name in partitions}
            values |= {FILE: "_metadata.file_path"} if columns.wanted.located else {}
            if columns.wanted.numbered:
                firsts = {
                    get_uri_key(engine.file_system.to_uri(f.path)): f.number * ROWS_PER_FILE + 1
                    for f in alike
                }
                frame = frame.add_row_numbers(ROW, partial(_first_row, firsts), is_parquet=kind == "parquet")
                values[ROW] = ROW
            frames.append(frame.select_columns(values, columns.schema))
    return SparkFrame.concat_frames(frames)


def _by_name(sql: str, given: pa.DataType, kind: pa.DataType) -> str:
    """Put a struct's fields in the order of ``kind``, since Spark's cast goes by position."""
    if given == kind:
        return sql
    if pa.types.is_list(kind) and pa.types.is_nested(kind.value_type):
        return f"transform({sql}, element -> {_by_name('element', given.value_type, kind.value_type)})"
    if not pa.types.is_struct(kind):
        return sql
    fields = []
    for field in kind:
        own = find_struct_field(given, field.name)
        value = _by_name(f"{sql}.{quote_identifier(own.name)}", own.type, field.type) if own else "NULL"
        fields.append(f"{value} AS {quote_identifier(field.name)}")
    return f"IF({sql} IS NULL, NULL, struct({', '.join(fields)}))"


def _partition_sql(name: str, files: Sequence[LogFile]) -> str:
    """Spark decodes a folder's name byte by byte, and so reads M%C3%BCnchen as two wrong letters."""

    def constant(text: str | None) -> str:
        return f"CAST(X'{(text or '').encode().hex()}' AS STRING)"

    pairs = {
        (partition_values(parent_of(f.path), "latin-1").get(name), f.partitions.get(name)) for f in files
    }
    cases = sorted(f"WHEN {constant(read)} THEN {constant(own)}" for read, own in pairs if read != own)
    return (
        f"CASE {quote_identifier(name)} {' '.join(cases)} ELSE {quote_identifier(name)} END"
        if cases
        else quote_identifier(name)
    )


def _first_row(firsts: Mapping[tuple[str, str], int], uri: str) -> int:
    return firsts[get_uri_key(unquote(uri))]
