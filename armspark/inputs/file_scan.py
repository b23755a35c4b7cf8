"""The parts of a scan of files: the listed files, their splits, and the columns to read from each split."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa

from armspark.arrow import cast_to_type, extract_nested_field, find_null_indices, trim_strings
from armspark.engine.base import Engine
from armspark.errors import ErrorCode, InputError
from armspark.inputs.ids import refuse_nanosecond_keys
from armspark.inputs.listing import Listing
from armspark.inputs.log_files import (
    LogFile,
    partition_of,
)
from armspark.inputs.names import FILE, ROW, ROWS_PER_FILE, ColumnResolver
from armspark.inputs.source import Wanted

T = TypeVar("T")

_REMOTE_READERS = 16


@dataclass(frozen=True)
class Split:
    """A part of a file that can be read by itself. Its format says what ``start`` and ``end`` count."""

    file: LogFile
    lines: float  # a guess at the work
    start: int
    end: int
    file_end: int
    rows_before: int = 0
    head: Sequence[str] = ()  # a text file's first lines, for a split that starts below them


Parsed = Iterator[tuple[dict[str, pa.Array], int]]  # the wanted columns that a file has, and their length
Parse = Callable[[Split, pa.NativeFile, "Columns"], Parsed]


@dataclass(frozen=True)
class Columns:
    """The wanted columns with their types. Some are not in a file: partitions, absent ones, row numbers."""

    schema: pa.Schema
    partitions: Collection[str]
    wanted: Wanted
    case_sensitive: bool
    may_lack_any: bool  # as in a table that has gained columns

    @property
    def own_columns(self) -> list[str]:
        """Those that are looked for inside a file."""
        return [name for name in self.wanted.columns if name not in self.partitions]

    def positions(self, columns: Sequence[str], path: str) -> dict[str, int]:
        """Return where each of them is among a file's columns."""
        names = ColumnResolver(columns, path, self.case_sensitive)
        optional = self.own_columns if self.may_lack_any else self.wanted.optional
        found = {
            n: names.find_index(n) if n in optional else names.require_index(n) for n in self.own_columns
        }
        return {name: position for name, position in found.items() if position is not None}

    def read(self, parse: Parse, split: Split, raw: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        """Yield a split's rows with every wanted column."""
        row, has_item, without_item = split.rows_before, not self._watches_item(split), 0
        for found, rows in parse(split, raw, self):
            refuse_nanosecond_keys(found, self.wanted.keys, split.file.path)
            columns = [
                cast_to_type(found[field.name], field.type)
                if field.name in found
                else self._added(field, split, split.file.number * ROWS_PER_FILE + row + 1, rows)
                for field in self.schema
            ]
            batch = pa.record_batch(columns, self.schema.names)
            if (kept := split.file.kept_rows) is not None:  # the mask may end at the last deleted row
                own = kept[row : row + rows]
                batch = batch.filter(pa.concat_arrays([own, pa.repeat(True, rows - len(own))]))
            if not (has_item := has_item or self._has_item(found)):
                without_item += self._rows_that_count(batch, list(found))
            yield batch
            row += rows
        # One such row may be a row of totals, or have been given a file of its own by a parallel writer.
        if not has_item and without_item > (0 if split.file.format == "json" else 1):
            self._require_item(parse, split, raw)

    def _rows_that_count(self, batch: pa.RecordBatch, own: Sequence[str]) -> int:
        """Those that ``where`` may keep, and that are not empty lines."""
        rows = batch.filter(self.wanted.may_pass(batch)) if self.wanted.may_pass else batch
        filled = (len(rows) - len(find_null_indices(rows[name])) for name in own)
        return len(rows) if self.wanted.numbered else max(filled, default=0)

    def _require_item(self, parse: Parse, split: Split, raw: pa.NativeFile) -> None:
        whole = parse(replace(split, end=split.file_end), raw, self) if split.end < split.file_end else ()
        if not any(self._has_item(found) for found, _ in whole):
            item = ".".join(self.wanted.item)
            is_array = pa.types.is_list(self.schema.field(self.wanted.item[0]).type)
            test = f"{item} IS NOT NULL" + ("" if is_array else f" AND length({item}) > 0")
            raise InputError(
                ErrorCode.ITEM_COLUMN_NULL,
                f"{split.file.path} has no {item} on any row, so its baskets would lower every support.",
                hint=f"Fix the file. To skip such rows, add {test} to input.where.",
                setting="input.item",
                path=split.file.path,
                column=item,
                suggested_condition=test,
            )

    def _watches_item(self, split: Split) -> bool:
        """The task of a file's first split answers for the whole file."""
        return bool(self.wanted.item) and not split.start and self.wanted.item[0] in self.own_columns

    def _has_item(self, found: Mapping[str, pa.Array]) -> bool:
        column, *fields = self.wanted.item
        if column not in found or (values := extract_nested_field(found[column], fields)) is None:
            return False
        if not (pa.types.is_string(values.type) or pa.types.is_dictionary(values.type)):
            return values.null_count < len(values)
        first = values[0].as_py() if len(values) else None
        return bool(first and first.strip()) or len(find_null_indices(trim_strings(values))) < len(values)

    def _added(self, field: pa.Field, split: Split, row: int, rows: int) -> pa.Array:
        if field.name == ROW:
            return pa.array(np.arange(row, row + rows, dtype=np.int64))
        value = partition_of(split.file, field.name) if field.name in self.partitions else None
        value = split.file.path if field.name == FILE else value
        if value is None:
            return pa.nulls(rows, field.type)
        return pa.DictionaryArray.from_arrays(
            np.zeros(rows, np.int32), pa.array([value]).cast(field.type), safe=False
        )


@dataclass(frozen=True)
class Folder:
    """The files of a log, and the columns that their paths add."""

    engine: Engine
    origin: str
    listing: Listing

    @property
    def files(self) -> Sequence[LogFile]:
        return self.listing.files

    @property
    def partitions(self) -> Mapping[str, pa.DataType]:
        return self.listing.partitions

    @cached_property
    def block_bytes(self) -> int:
        """The size at which Spark cuts the text files that it fetches."""
        size, least = sum(file.size for file in self.files), self.engine.tuning.max_split_bytes
        return max(
            least, -(-size // (self.engine.slot_count * (size // (8 * least * self.engine.slot_count) + 1)))
        )

    def of_each(self, look: Callable[[LogFile], T], files: Sequence[LogFile]) -> Iterable[T]:
        """Look into these files on the driver. A remote store is slow to answer, so several at a time."""
        if not files or self.engine.file_system.get_local_path(files[0].path):
            return map(look, files)
        with ThreadPoolExecutor(_REMOTE_READERS) as pool:
            return list(pool.map(look, files))

    def fold(self, name: str) -> str:
        return name if self.engine.is_case_sensitive else name.lower()

    def columns(self, wanted: Wanted, kinds: Mapping[str, pa.DataType]) -> Columns:
        """Return the wanted columns of files whose own have these types."""
        fields = [(name, self.partitions.get(name) or kinds[name]) for name in wanted.columns]
        fields += [(FILE, pa.string())] * wanted.located + [(ROW, pa.int64())] * wanted.numbered
        return Columns(
            pa.schema(fields),
            tuple(self.partitions),
            wanted,
            self.engine.is_case_sensitive,
            self.listing.is_delta,
        )

    def no_rows(self) -> InputError:
        others = ", and so are the other files of the path" if len(self.files) > 1 else ""
        return InputError(
            ErrorCode.EMPTY_INPUT,
            f"There are no rows: {self.files[0].path} is empty{others}.",
            hint="Correct the path, or run the job again after the data is loaded.",
            path=self.files[0].path,
            count=len(self.files),
        )
