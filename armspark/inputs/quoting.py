"""Tell where the records of delimited text begin and end, given its quotes.

Arrow parses the text. It takes a quote that never closes as one long value and names no line, so a pattern
checks each block first.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from armspark.errors import ErrorCode, InputError
from armspark.inputs.text import HEAD_LINES, Text, TextOrigin
from armspark.text import format_list

_QUOTED = '"[^"]*(?:""[^"]*)*"'
_QUOTED_ON_ONE_LINE = r'"[^"\n]*(?:""[^"\n]*)*"'


@dataclass(frozen=True)
class Block:
    """Whole records, with no blanks before an opening quote and one separator between two cells."""

    text: str
    origin: TextOrigin
    first_line: int
    separator: str
    has_line_breaks: bool  # inside quotes, which a slip may have left open


def blocks_of(text: Text, top_lines: int, separator: str) -> Iterator[Block]:
    """Cut the text below its top lines between records. Raises at a quote that is out of place."""
    line = text.line_below(top_lines)
    bare = _field(separator, padded=False)
    padded = _field(separator)
    on_one_line = _field(separator, _QUOTED_ON_ONE_LINE, padded=False)
    for block in text.blocks(top_lines):
        is_plain = '"' not in block or _is_all(on_one_line, block)
        is_bare = is_plain or _is_all(bare, block)
        if not is_bare and not _is_all(padded, block):
            block += _through_closing_quote(text.rest)
            if not (is_bare := _is_all(bare, block)) and not _is_all(padded, block):
                raise _bad_quote(block, text.origin, line, separator)
        tidy = block if is_bare and separator != " " else _tidied(block, separator)
        yield Block(tidy, text.origin, line, separator, not is_plain and text.file.format != "xlsx")
        line += block.count("\n")


def record_start(sample: bytes, separator: str) -> int | None:
    """Return where a record starts in bytes from mid-file: at a line from which all quotes pair up."""
    text = sample.decode("latin-1").replace("\r", " ")
    field = _field(separator, padded=False, strays=False)
    for _ in range(HEAD_LINES // 4):  # the sample may end inside a quoted value
        text = text[: text.rfind("\n", 0, -1) + 1]
        for line_end in islice(re.finditer("\n", text[: len(text) // 2]), HEAD_LINES):
            if _is_all(field, text[line_end.end() :]):
                return line_end.end()
    return None


def cells_of(line: str, separator: str) -> list[str]:
    """Split one of a file's first lines, to see what kind of file it is."""
    if '"' not in line:
        return list(map(str.strip, line.split(None if separator == " " else separator)))
    fields = re.findall(_field(separator), line.rstrip("\n") + "\n")
    cells = (
        quoted[1:-1].replace('""', '"') or plain
        for quoted, plain, _ in fields
        if quoted or plain or separator != " "
    )
    return [cell.strip() for cell in cells]


def has_several_cells(line: str, separator: str) -> bool:
    """A line may have a million, so a plain one is not split."""
    if '"' in line:
        return len(cells_of(line, separator)) > 1
    return len(line.split(None if separator == " " else separator, 1)) > 1


def form_of(cell: str) -> str:
    """T100 and T2 have one form, and so have all whole numbers."""
    return re.sub(r"\d+", "0", cell.strip().removesuffix(".0"))


def may_hold_rows(block: Block) -> bool:
    """Tell cheaply whether a quoted value goes on with a line that starts as the block's rows do."""
    if not block.has_line_breaks:
        return False
    separator = _escaped(block.separator)
    first = cells_of(block.text[:200].partition("\n")[0], block.separator)[:1]
    word = rf'[^ "{separator}\n]*'
    start = f"{word}[0-9]{word}" if first and re.fullmatch(r"\S*\d\S*", first[0]) else '[^"]*'
    opening = rf'\A(?:{_field(block.separator)})*"(?:[^"]|"")*'
    return _has(rf"{opening}\n{start}{separator}", block.text) or (
        start == '[^"]*' and _has(rf'{opening}{separator}(?:[^"]|"")*\n', block.text)
    )


@cache
def _field(separator: str, quoted: str = _QUOTED, *, padded: bool = True, strays: bool = True) -> str:
    """Match a quoted or a plain field, and its end. A plain one may hold a stray quote: ``12" pan``."""
    end = rf"{_escaped(separator)}\n" + (r"\t" if separator == " " else "")
    blanks = "" if separator == " " else " *"
    rest = f"[^{end}]*" if strays else f'[^"{end}]*'
    return f'(?:{blanks if padded else ""}({quoted}){blanks}|({blanks}(?:[^" {end}]{rest})?))([{end}])'


def _escaped(separator: str) -> str:
    return rf"\x{ord(separator):02x}"


def _has(pattern: str, text: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(text.encode() + b"\n"), pattern).as_py())


def _is_all(field: str, text: str) -> bool:
    return _has(rf"\A(?:{field})*\z", text)


def _tidied(text: str, separator: str) -> str:
    """Drop the blanks that Arrow would take as text before a quote, or as empty cells."""

    def replaced(text: str, pattern: str, by: str) -> str:
        return str(pc.replace_substring_regex(pa.scalar(text), pattern, by).as_py())

    if separator != " ":
        return replaced(text, _field(separator), r"\1\2\3")
    if '"' in text:
        text = replaced(text, rf"({_QUOTED}|[^ \t\n]+)|( )[ \t]*|(\t)[ \t]*", r"\1\2\3")
    text = text.replace("\t", " ")
    while '"' not in text and "  " in text:
        text = text.replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def _through_closing_quote(text: TextIO) -> str:
    lines = []
    for line in islice(text, 100_000):
        lines.append(line)
        if line.count('"') % 2:
            break
    return "".join(lines)


def _bad_quote(text: str, origin: TextOrigin, first_line: int, separator: str) -> InputError:
    next_field, sound = re.compile(_field(separator)), 0
    while match := next_field.match(text, sound):
        sound = match.end()
    line = first_line + text.count("\n", 0, sound)
    return InputError(
        ErrorCode.UNCLOSED_QUOTE,
        f"{origin}, line {line}: a quoted value does not end where it should: "
        f"{format_list([text[sound : sound + 80].splitlines()[0]])}",
        hint='If the file is truncated, restore it. Double each quote inside a value, as in "12"" pan".',
        **origin.get_error_fields(line),
    )
