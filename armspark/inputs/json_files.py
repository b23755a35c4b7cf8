"""Files of one JSON object a line as a source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from armspark.arrow import extract_nested_field
from armspark.errors import ErrorCode, InputError
from armspark.inputs import json_lines
from armspark.inputs.file_scan import Columns, Folder, Parsed
from armspark.inputs.names import ColumnResolver, united
from armspark.inputs.source import Wanted
from armspark.inputs.text import Decoding, Text, TextFiles, TextOrigin
from armspark.text import format_list

# Fields and their types come from the start of some files, spread evenly over the log.
SAMPLED_CHARACTERS = 8 << 20
_SAMPLED_FILES = 16


class JsonFiles(TextFiles):
    def __init__(self, folder: Folder, decoding: Decoding, every_column: bool) -> None:
        super().__init__(folder, decoding, _JsonParser(every_column))
        count = min(len(self._files), _SAMPLED_FILES)
        self._sample: list[dict[str, Any]] = []
        heads: list[str] = []
        for at in np.linspace(0, len(self._files) - 1, count).round().astype(int):
            with self._open(self._files[at]) as text:
                block = next(text.blocks(size=SAMPLED_CHARACTERS // count), "")
            heads += text.head
            self._sample += json_lines.objects_of(block, text.origin, 1)
        if not any(self._sample):
            raise folder.no_rows()
        self._measure(heads)
        self.name_columns(self._sample, self._files[0].path)

    def types(self, wanted: Wanted) -> dict[str, pa.DataType]:
        fold, kinds = self.folder.fold, {}
        keys = {key for row in self._sample for key in row}
        for name in wanted.columns:
            spellings = [key for key in keys if fold(key) == fold(name)]
            values = [row.get(key) for key in spellings for row in self._sample]
            kinds[name] = json_lines.type_of(values, is_id=name in wanted.ids)
        return kinds


@dataclass(frozen=True)
class _JsonParser:
    every_column: bool  # a field that the sample lacks would be an item left out

    def parse(self, text: Text, columns: Columns) -> Parsed:
        rows = list(json_lines.objects_of("".join(text.head), TextOrigin(text.file.path), 1))
        names = ColumnResolver(united(rows, case_sensitive=True), text.file.path, columns.case_sensitive)
        found = {name: names.find_index(name) for name in columns.own_columns}
        own = {name: name if at is None else names.columns[at] for name, at in found.items()}
        kinds = {
            own[n]: _as_spelt(columns.schema.field(n).type, [row.get(own[n]) for row in rows]) for n in own
        }
        others = [name for name in names.columns if name in columns.partitions and self.every_column]
        schema = pa.schema(dict.fromkeys(others, pa.string()) | kinds)
        # Writers leave out a null, so a field that the first lines lack may come further down.
        needed = (path for path in columns.wanted.needed if path[0] in own)
        unseen = {path for path in needed if not any(_has(row, path) for row in rows)}
        line = text.line_below(0)
        for block in text.blocks():
            table = json_lines.table_of(block, schema, text.origin, line, only_these=self.every_column)
            for batch in table.to_batches():
                values = {path: extract_nested_field(batch[own[path[0]]], path[1:]) for path in unseen}
                unseen = {
                    path for path, each in values.items() if each is None or each.null_count == len(each)
                }
                yield {name: batch[own[name]] for name in own}, len(batch)
            line += block.count("\n")
        if unseen and rows:
            name = ".".join(path := min(unseen))
            if path[0] in columns.wanted.ids:
                raise names.missing(name)
            raise InputError(
                ErrorCode.COLUMN_NOT_FOUND,
                f"{text.file.path} has no field {name} on any line. "
                f"Its fields are: {format_list(names.columns)}.",
                hint=f"If it was renamed, write coalesce({name}, the other name) instead. If it is omitted "
                f"where it is null, write coalesce({name}, NULL).",
                path=text.file.path,
                column=name,
                available_columns=list(names.columns),
            )

    def record_start(self, head: Sequence[str], sample: bytes) -> int | None:
        return sample.find(b"\n") + 1 or None


def _has(value: Any, path: Sequence[str]) -> bool:
    inside = value.items() if isinstance(value, dict) else ()
    return not path or any(name.lower() == path[0].lower() and _has(each, path[1:]) for name, each in inside)


def _as_spelt(kind: pa.DataType, values: Sequence[Any]) -> pa.DataType:
    """Name a struct's fields in the letter case of this file."""
    if not pa.types.is_struct(kind):
        return kind
    objects = [value for value in values if isinstance(value, dict)]
    spellings = {name.lower(): name for value in objects for name in value}
    names = [spellings.get(field.name.lower(), field.name) for field in kind]
    return pa.struct(
        (name, _as_spelt(field.type, [value.get(name) for value in objects]))
        for name, field in zip(names, kind, strict=True)
    )
