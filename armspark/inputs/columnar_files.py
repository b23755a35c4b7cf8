"""Parquet and ORC files. Each footer is read, as columns and their types drift between days."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from armspark.arrow import UTC_TIMESTAMP, batch_by_size, convert_parquet_schema, find_struct_field
from armspark.engine.base import LazyTable
from armspark.engine.factory import require_spark_engine
from armspark.errors import ErrorCode, InputError
from armspark.inputs import spark_files
from armspark.inputs.delta import needs_catalog
from armspark.inputs.file_scan import Columns, Folder, Parse, Parsed, Split
from armspark.inputs.file_source import FileSource
from armspark.inputs.log_files import LogFile, reading
from armspark.inputs.names import ColumnResolver
from armspark.inputs.source import MOST_TASK_LINES, Wanted

if TYPE_CHECKING:
    from armspark.engine.spark.frames import SparkFrame

logger = logging.getLogger(__name__)

BATCH_VALUES = 1 << 20

_LINES_TO_OPEN_A_FILE = 5_000  # what a file costs besides its rows


@dataclass(frozen=True)
class _Footer:
    file: LogFile
    schema: pa.Schema  # one object for all files that are alike
    group_rows: Sequence[int]  # an ORC file counts as one group
    collations: Mapping[str, str]  # by column


class ColumnarFiles(FileSource):
    def __init__(self, folder: Folder, kind: str) -> None:
        self.folder, self._kind = folder, kind
        self._known: list[tuple[pq.ParquetSchema, Mapping[str, str], pa.Schema]] = []
        # Hive writes an ORC file without rows as no bytes. A Parquet file always has some.
        files = [file for file in folder.files if file.size or kind == "parquet"]
        if not files:
            raise folder.no_rows()
        footers = list(folder.of_each(self._footer, files))
        self._footers = [footer for footer in footers if any(footer.group_rows)] or footers[:1]
        self._alike: dict[int, list[_Footer]] = {}
        for footer in self._footers:
            self._alike.setdefault(id(footer.schema), []).append(footer)
        self.name_columns((f.schema.names for f, *_ in self._alike.values()), self._footers[0].file.path)

    def read(self, wanted: Wanted) -> LazyTable | SparkFrame:
        engine, kinds = self.folder.engine, self.types(wanted)
        # ORC stores most timestamps as a time of day, which Spark places in its machine's zone.
        needs_zone = self._kind == "orc" and UTC_TIMESTAMP in kinds.values()
        collations = {
            name: collation
            for first, *_ in self._alike.values()
            for name, field in self._fields(first, wanted).items()
            if (collation := first.collations.get(field.name))
        }
        is_remote = not all(engine.can_tasks_open(footer.file.path) for footer in self._footers)
        if not (needs_zone or collations or (is_remote and not self._pays_to_fetch(kinds))):
            return super().read(wanted)
        if self.folder.listing.is_delta:
            raise needs_catalog(self.origin, f"the column {min(collations)} has a collation", "input")
        spark = require_spark_engine(
            engine, "it reads timestamps from ORC" if needs_zone else "a column has a collation"
        )
        logger.debug(
            "Reader: Spark's %s reader (ORC timestamps: %s, collated columns: %d, remote files: %s)",
            self._kind,
            needs_zone,
            len(collations),
            is_remote,
        )
        from armspark.inputs.by_spark import columnar_frame

        groups = [
            ([f.file for f in alike if f.file.path not in self._skipped], self._fields(alike[0], wanted))
            for alike in self._alike.values()
        ]
        groups = [group for group in groups if group[0]] or [([self._footers[0].file], groups[0][1])]
        frame = columnar_frame(spark, self.folder, self._kind, groups, self.folder.columns(wanted, kinds))
        return frame.apply_collations(collations)

    def types(self, wanted: Wanted) -> dict[str, pa.DataType]:
        """Return types that hold every file's values."""
        kinds = dict.fromkeys(wanted.columns, pa.null())
        for first, *_ in self._alike.values():
            for name, field in self._fields(first, wanted).items():
                kinds[name] = _wider(kinds[name], field, first.file, exact=name in wanted.ids)
        return {name: pa.string() if kind == pa.null() else kind for name, kind in kinds.items()}

    def splits(self, wanted: Wanted) -> Iterator[Split]:
        """Join neighbouring row groups until they are worth opening the file for."""
        lines_to_a_row = _lines_to_a_row(self.types(wanted).values())
        enough = self.folder.engine.tuning.min_task_lines / lines_to_a_row
        for footer in self._footers:
            start = before = 0
            for groups in batch_by_size(footer.group_rows, enough, int):
                lines = sum(groups) * lines_to_a_row + _LINES_TO_OPEN_A_FILE
                yield Split(footer.file, lines, start, start + len(groups), len(footer.group_rows), before)
                start, before = start + len(groups), before + sum(groups)

    def parser(self, wanted: Wanted) -> Parse:
        return _parse_orc if self._kind == "orc" else _parse_parquet

    def estimated_lines(self, *, one_to_a_row: bool) -> float:
        count = sum(sum(footer.group_rows) for footer in self._footers)
        return count if one_to_a_row else max(4 * count, sum(footer.file.size for footer in self._footers))

    def _pays_to_fetch(self, kinds: Mapping[str, pa.DataType]) -> bool:
        """Arrow reads far faster than Spark, but a file is fetched with all its columns, by one task."""
        lines = [sum(footer.group_rows) * _lines_to_a_row(kinds.values()) for footer in self._footers]
        size, engine = sum(footer.file.size for footer in self._footers), self.folder.engine
        longest = min(
            MOST_TASK_LINES, max(engine.tuning.max_bucket_lines, 3 * sum(lines) // engine.slot_count)
        )
        work = sum(lines) + _LINES_TO_OPEN_A_FILE * len(lines)
        return size <= engine.tuning.max_fetch_bytes_per_line * work and max(lines) <= longest

    def _fields(self, footer: _Footer, wanted: Wanted) -> dict[str, pa.Field]:
        """Return a file's own field for each wanted column that it has values of."""
        columns = self.folder.columns(wanted, dict.fromkeys(wanted.columns, pa.null()))
        found = {
            n: footer.schema[at] for n, at in columns.positions(footer.schema.names, footer.file.path).items()
        }
        for column, *inner in () if columns.may_lack_any else wanted.needed:
            if column in found:
                _require_field(found[column].type, inner, f"{column} in {footer.file.path}")
        return {name: field for name, field in found.items() if field.type != pa.null()}

    def _footer(self, file: LogFile) -> _Footer:
        with reading(file.path), self.folder.engine.file_system.open_file(file.path) as raw:
            if self._kind == "orc":
                from pyarrow.orc import ORCFile

                orc = ORCFile(raw)
                stored, group_rows, collations = orc.schema, [orc.nrows], {}
            else:
                metadata = pq.read_metadata(raw)
                stored, collations = metadata.schema, spark_files.collations(metadata.metadata)
                group_rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
            alike = (schema for seen, own, schema in self._known if own == collations and seen.equals(stored))
            if (schema := next(alike, None)) is None:
                schema = _as_spark_sees(stored)
                self._known.append((stored, collations, schema))
        return _Footer(file, schema, group_rows, collations)


def _lines_to_a_row(kinds: Iterable[pa.DataType]) -> int:
    return 10 if any(map(pa.types.is_list, kinds)) else 1


def _parse_parquet(split: Split, raw: pa.NativeFile, columns: Columns) -> Parsed:
    file = pq.ParquetFile(raw)
    stored, metadata = file.schema_arrow.names, file.metadata
    own = {name: stored[at] for name, at in columns.positions(stored, split.file.path).items()}
    repetitive = {own[name] for name in own if name in columns.wanted.repetitive}
    repetitive -= {own[name] for name in own if pa.types.is_struct(columns.schema.field(name).type)}
    leaves = (metadata.schema.column(at).path for at in range(metadata.num_columns))
    times = {name for name in own if pa.types.is_timestamp(columns.schema.field(name).type)}
    notes = metadata.metadata
    is_spark, is_julian = spark_files.is_sparks(notes), spark_files.has_old_calendar(notes)
    file = pq.ParquetFile(
        raw,
        metadata=metadata,
        read_dictionary=[leaf for leaf in leaves if {leaf, leaf.partition(".")[0]} & repetitive],
        page_checksum_verification=True,
        pre_buffer=False,
        # Nanoseconds reach only from 1677 to 2262, so they are read only to check keys for them.
        coerce_int96_timestamp_unit="ns" if times <= set(columns.wanted.keys) and not is_spark else "us",
    )
    batch_rows = max(1024, BATCH_VALUES // max(_lines_to_a_row(columns.schema.types), len(own) // 8))
    for group in range(split.start, split.end):  # one at a time, as each has a dictionary of its own
        for batch in file.iter_batches(batch_rows, [group], list(own.values()), use_threads=False):
            found = {name: batch[own[name]] for name in own}
            yield {n: spark_files.gregorian(found[n]) for n in own} if is_julian else found, len(batch)


def _parse_orc(split: Split, raw: pa.NativeFile, columns: Columns) -> Parsed:
    from pyarrow.orc import ORCFile

    file = ORCFile(raw)
    own = {
        n: file.schema.names[at] for n, at in columns.positions(file.schema.names, split.file.path).items()
    }
    for stripe in range(file.nstripes):
        batch = file.read_stripe(stripe, list(own.values()))
        for start in range(0, len(batch), BATCH_VALUES):
            rows = batch.slice(start, BATCH_VALUES)
            yield {name: spark_files.gregorian(rows[own[name]]) for name in own}, len(rows)


def _require_field(kind: pa.DataType, path: Sequence[str], origin: str) -> None:
    if path and pa.types.is_struct(kind):
        if (field := find_struct_field(kind, path[0])) is None:
            raise ColumnResolver([each.name for each in kind], origin).missing(path[0])
        _require_field(field.type, path[1:], origin)


def _as_spark_sees(stored: pq.ParquetSchema | pa.Schema) -> pa.Schema:
    if isinstance(stored, pq.ParquetSchema):
        return convert_parquet_schema(stored)
    return pa.schema((field.name, spark_files.orc_type(field)) for field in stored)


def _wider(kind: pa.DataType, field: pa.Field, file: LogFile, *, exact: bool) -> pa.DataType:
    """Return a type for the values of both. If ``exact`` it is no float, which would make long ids equal."""
    if pa.types.is_time(field.type):  # Spark 4 has a type for it, but switched off
        raise InputError(
            ErrorCode.INVALID_COLUMN_TYPE,
            f"{file.path}: armspark cannot read the column {field.name}, of type {field.type}.",
            hint="Write it as text.",
            path=file.path,
            column=field.name,
            data_type=field.type,
        )
    if pa.types.is_struct(kind) and pa.types.is_struct(field.type):
        fields = {own.name: own.type for own in kind}
        for inner in field.type:
            name = (find_struct_field(kind, inner.name) or inner).name
            fields[name] = _wider(fields.get(name, pa.null()), inner, file, exact=exact)
        return pa.struct(fields)
    with suppress(pa.ArrowException):
        both = [pa.schema([field.with_type(kind)]), pa.schema([field])]
        wider = pa.unify_schemas(both, promote_options="permissive")[0].type
        rounds = pa.types.is_floating(wider) and any(map(pa.types.is_integer, (kind, field.type)))
        if not (exact and rounds):
            return wider
    raise InputError(
        ErrorCode.INCONSISTENT_COLUMN_TYPE,
        f"{file.path}: the column {field.name} is of type {field.type}, but of type {kind} in earlier files.",
        hint="Rewrite the files with one type, or exclude some from the path.",
        path=file.path,
        column=field.name,
        data_type=field.type,
        expected_type=kind,
    )
