"""What CSV and JSON have in common: files that are cut between records, and read as blocks of lines.

Spark's own parsers are several times slower and pass over bad bytes. Its CSV parser also binds columns by
position, and cannot both split a file and read a quoted line break.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol, TextIO

import pyarrow as pa

from armspark.errors import ErrorCode, InputError
from armspark.inputs.file_scan import Columns, Folder, Parse, Parsed, Split
from armspark.inputs.file_source import FileSource
from armspark.inputs.log_files import LogFile, reading
from armspark.inputs.source import Wanted
from armspark.io.errors import create_read_error
from armspark.text import format_list

if TYPE_CHECKING:
    from armspark.inputs.workbooks import Sheet

BLOCK_CHARACTERS = 16 << 20
HEAD_LINES = 40  # a header is looked for this far down

_BYTES_TO_AN_ITEM = 4
_WAITING_SHEETS = 2
_SAMPLE_BYTES = 1 << 19
_ASCII_SUPERSETS = ("utf-8", "ascii", "iso8859", "cp12")  # in which a line end is a byte of its own


@dataclass(frozen=True)
class TextOrigin:
    """The position in a file from which an error's line number counts."""

    path: str
    start_byte: int = 0  # of the split; a task does not know how many lines precede it

    def __str__(self) -> str:
        return f"{self.path} from byte {self.start_byte:,}" if self.start_byte else self.path

    def get_error_fields(self, line: int) -> dict[str, Any]:
        """Return the fields of an error on ``line``."""
        return {"path": self.path, "start_byte": self.start_byte, "line": line}


@dataclass(frozen=True)
class Text:
    """A file, or a split of one that starts at a record. Line ends are plain."""

    file: LogFile
    head: Sequence[str]  # the file's first lines
    start: int  # in bytes
    rest: TextIO  # what follows the head or, further down, the whole split

    @property
    def origin(self) -> TextOrigin:
        return TextOrigin(self.file.path, self.start)

    def line_below(self, top_lines: int) -> int:
        return 1 if self.start else top_lines + 1

    def blocks(self, top_lines: int = 0, size: int | None = None) -> Iterator[str]:
        """Yield runs of whole lines, leaving out some at the top of the file."""
        unread = "" if self.start else "".join(self.head[top_lines:])
        while block := unread + self.rest.read(size or BLOCK_CHARACTERS) + self.rest.readline():
            unread = ""
            yield _checked(block, self.file)


@dataclass(frozen=True)
class Decoding:
    """How a file's bytes become text."""

    encoding: str
    is_workbook: bool = False
    separator: str = ","  # between a sheet's cells
    decimal: str = "."  # in a sheet's numbers
    # A sheet is read whole even to see its header, so the last ones wait here for their task.
    sheets: dict[str, Sheet] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Decoding, (self.encoding, self.is_workbook, self.separator, self.decimal)

    @property
    def can_be_cut(self) -> bool:
        return not self.is_workbook and self.encoding.startswith(_ASCII_SUPERSETS)

    def sheet(self, file: LogFile, raw: BinaryIO) -> Sheet:
        from armspark.inputs.workbooks import first_sheet

        return self.sheets.pop(file.path, None) or first_sheet(
            raw.read(), file.path, self.separator, self.decimal
        )

    def lines(self, file: LogFile, raw: BinaryIO) -> TextIO:
        if self.is_workbook:
            return io.StringIO(self.sheet(file, raw).text, newline=None)
        unpacked = pa.input_stream(raw, compression=file.codec)
        return io.TextIOWrapper(unpacked, "utf-8-sig" if self.encoding == "utf-8" else self.encoding)


class Parser(Protocol):
    def parse(self, text: Text, columns: Columns) -> Parsed: ...

    def record_start(self, head: Sequence[str], sample: bytes) -> int | None:
        """Return where a record starts in bytes from the middle of a file, if that can be told."""


class TextFiles(FileSource):
    splits_count_bytes = True

    def __init__(self, folder: Folder, decoding: Decoding, parser: Parser) -> None:
        self.folder, self._decoding, self._parser = folder, decoding, parser
        self.notes: list[str] = []
        for file in folder.files:
            if not file.size and (file.codec or decoding.is_workbook):
                raise create_read_error(file.path, "it has no bytes, so it is not a valid archive")
        self._files = [file for file in folder.files if file.size]
        self._line_bytes = float(_BYTES_TO_AN_ITEM)

    def estimated_lines(self, *, one_to_a_row: bool) -> float:
        size = sum(file.plain_size for file in self._files)
        return size / (self._line_bytes if one_to_a_row else _BYTES_TO_AN_ITEM)

    def parser(self, wanted: Wanted) -> Parse:
        return partial(_parse, self._parser, self._decoding)

    def splits(self, wanted: Wanted) -> Iterator[Split]:
        cuts = partial(self._cuts, whole=wanted.numbered)
        for file, (head, starts) in zip(self._files, self.folder.of_each(cuts, self._files), strict=True):
            for start, end in pairwise([*starts, file.size]):
                lines = (end - start) * file.plain_size / file.size / min(self._line_bytes, 30)
                file_end = file.size if self.folder.engine.can_tasks_open(file.path) else end
                if start < end:
                    yield Split(file, lines, start, end, file_end, head=head if start else ())

    def _cuts(self, file: LogFile, *, whole: bool) -> tuple[Sequence[str], list[int]]:
        """Return a file's head and where its splits start. One to be numbered or unpacked stays whole."""
        engine = self.folder.engine
        most, is_fetched = engine.tuning.max_split_bytes, not engine.can_tasks_open(file.path)
        # A Spark Connect service may not let us say where Spark cuts a file.
        can_be_cut = self._decoding.can_be_cut and not (is_fetched and engine.name == "connect")
        if whole or file.size <= most or file.codec or not can_be_cut:
            return (), [0]
        with self._open(file) as text:
            head = text.head
        count = min(
            file.size // most + 1, engine.slot_count * (file.size // (8 * most * engine.slot_count) + 1)
        )
        step = self.folder.block_bytes if is_fetched else -(-file.size // count)
        starts, sample_bytes = [0], min(_SAMPLE_BYTES, step)
        with reading(file.path), engine.file_system.open_file(file.path) as raw:
            for offset in range(step, file.size, step):
                raw.seek(offset)
                found = self._parser.record_start(head, raw.read(sample_bytes))
                if found is not None:
                    starts.append(offset + found)
                elif is_fetched and offset + sample_bytes < file.size:  # Spark cuts at every step or at none
                    return (), [0]
        return head, starts

    def _measure(self, lines: Sequence[str]) -> None:
        """Take some rows as a guide to the size of the others."""
        self._line_bytes = max(self._line_bytes, 0.8 * sum(map(len, lines)) / max(1, len(lines)))

    @contextmanager
    def _open(self, file: LogFile) -> Iterator[Text]:
        """Open a file on the driver."""
        decoding = self._decoding
        with reading(file.path), self.folder.engine.file_system.open_file(file.path) as raw:
            sheet = decoding.sheet(file, raw) if decoding.is_workbook else None
            decoding.sheets.update({file.path: sheet} if sheet else {})
            with open_text(file, raw, decoding) as text:
                yield text
        if sheet and len(decoding.sheets) < _WAITING_SHEETS:
            decoding.sheets[file.path] = sheet
        if sheet and sheet.names[1:] and not self.notes:
            self.notes.append(
                f"Only the first sheet of {file.path} is read: {sheet.names[0]}, "
                f"and not {format_list(sheet.names[1:], 5)}."
            )


def _parse(parser: Parser, decoding: Decoding, split: Split, raw: pa.NativeFile, columns: Columns) -> Parsed:
    raw.seek(0)
    own = (
        raw.get_stream(split.start, split.end - split.start)
        if split.end - split.start < split.file.size
        else raw
    )
    with open_text(split.file, own, decoding, split.start, split.head) as text:
        yield from parser.parse(text, columns)


@contextmanager
def open_text(
    file: LogFile, raw: BinaryIO | pa.NativeFile, decoding: Decoding, start: int = 0, head: Sequence[str] = ()
) -> Iterator[Text]:
    """``raw`` holds the bytes from ``start`` on. A split that is not the first is given its file's head."""
    try:
        with reading(file.path), decoding.lines(file, raw) as lines:
            yield Text(file, head or _head(lines, file), start, lines)
    except UnicodeError as error:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f", near {repr(error.object[max(0, error.start - 20) : error.end + 20])[1:]}"
        raise InputError(
            ErrorCode.INVALID_ENCODING,
            f"{file.path} is not {decoding.encoding} text{near}.",
            hint="Set encoding to the file's own, such as cp1252 or utf-16, or save the file as UTF-8.",
            path=file.path,
            encoding=decoding.encoding,
        ) from error


def is_preamble(line: str) -> bool:
    """A blank line, or one on which a file of SPMF's names an item."""
    return not line.strip() or line.startswith(("@ITEM=", "@CONVERTED_FROM_"))


def _head(lines: TextIO, file: LogFile) -> list[str]:
    head = []
    while (line := lines.readline()) and is_preamble(line):
        head.append(line)
    head += [line, *islice(lines, HEAD_LINES)]
    if file.suffix == "arff" or any(re.match(r"(?i)@(relation|attribute)\s", line) for line in head):
        raise InputError(
            ErrorCode.UNSUPPORTED_FORMAT,
            f"{file.path} is an ARFF file, which armspark does not read.",
            hint="Save it as CSV with a header, and set layout: attributes, "
            "or one_hot if each column is an item.",
            path=file.path,
        )
    return [_checked(line, file) for line in head]


def _checked(text: str, file: LogFile) -> str:
    if "\0" in text:
        raise InputError(
            ErrorCode.INVALID_ENCODING,
            f"{file.path} holds NUL bytes, so it is corrupt, is not text, or is UTF-16.",
            hint="If it is UTF-16, set encoding: utf-16-le. Otherwise restore or exclude the file.",
            path=file.path,
        )
    return text
