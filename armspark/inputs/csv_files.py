"""Delimited text as a source: tables under a header."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from armspark.inputs import delimited, quoting
from armspark.inputs.file_scan import Columns, Folder, Parsed
from armspark.inputs.header import Header, find_header, refuse_missing_header
from armspark.inputs.ids import NO_VALUE, as_saved, without_words
from armspark.inputs.log_files import LogFile
from armspark.inputs.source import Wanted
from armspark.inputs.text import Decoding, Text, TextFiles
from armspark.text import redact_credentials

logger = logging.getLogger(__name__)


class CsvFiles(TextFiles):
    is_text = True

    def __init__(
        self,
        folder: Folder,
        decoding: Decoding,
        separator: str | None,
        named: Sequence[str],
        every_column: bool,
    ) -> None:
        """``named`` are the columns by which to know the header."""
        self._table = _TableParser(separator, named)
        super().__init__(folder, decoding, self._table)
        if every_column:
            heads = list(self._heads(self._files))
        else:
            # Tasks read each file's own header. The first and the last show the columns that came or went.
            ends = (next(self._heads(files), None) for files in (self._files, self._files[::-1]))
            heads = [head for head in ends if head]
        if not heads:
            raise folder.no_rows()
        first_file, first_header, _ = heads[0]
        logger.debug(
            "The header of %s is on line %d: separator %r, %d columns",
            redact_credentials(first_file.path),
            first_header.lines,
            first_header.separator,
            len(first_header.columns),
        )
        self.name_columns((header.columns for _, header, _ in heads), first_file.path)
        self._measure([line for _, _, rows in heads for line in rows])

    def types(self, wanted: Wanted) -> dict[str, pa.DataType]:
        return dict.fromkeys(wanted.columns, pa.string())

    def _heads(self, files: Sequence[LogFile]) -> Iterator[tuple[LogFile, Header, Sequence[str]]]:
        """Yield each file that has a header, with that and the lines just below it."""
        for file in files:
            with self._open(file) as text:
                header = self._table.header(text.head)
            if header and not self._table.named:
                refuse_missing_header(header, text.head, file.path)
            if header:
                yield file, header, text.head[header.lines :]


@dataclass(frozen=True)
class _TableParser:
    separator: str | None
    named: Sequence[str]

    def header(self, head: Sequence[str]) -> Header | None:
        return find_header(head, self.named, self.separator)

    def parse(self, text: Text, columns: Columns) -> Parsed:
        header = self.header(text.head)
        if header is None:
            return
        positions = columns.positions(header.columns, text.file.path)
        encoded = [name in columns.wanted.repetitive for name in positions]
        for block in quoting.blocks_of(text, header.lines, header.separator):
            found = delimited.columns_of(block, header, list(positions.values()) or [0], encoded or [True])
            cells = {
                name: as_saved(values, name, text.file.path) if name in columns.wanted.ids else values
                for name, values in zip(positions, found, strict=False)
            }
            parts = (name for name in cells if name in columns.wanted.key_parts)
            yield (
                cells | {name: without_words(cells[name], pa.array(NO_VALUE)) for name in parts},
                len(found[0]),
            )

    def record_start(self, head: Sequence[str], sample: bytes) -> int | None:
        header = self.header(head)
        return quoting.record_start(sample, header.separator) if header else None
