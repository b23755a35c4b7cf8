"""Tell from its first lines how text of one basket a line is laid out. Raise where they leave it open."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from armspark.config.sections import InputConfig
from armspark.errors import ErrorCode, InputError
from armspark.inputs.basket_header import ROWS_THAT_SHOW_A_PATTERN, Rows, header_line, leading_cells
from armspark.inputs.header import SEPARATORS
from armspark.inputs.list_cells import NO_ITEM, is_printed_list
from armspark.inputs.log_files import LogFile
from armspark.inputs.quoting import cells_of, has_several_cells
from armspark.inputs.text import is_preamble
from armspark.text import format_list

_SEPARATOR_OF_SUFFIX = {"tsv": "\t", "dat": " "}
_EXCEL_HINT = re.compile(r"sep=([ -~\t])\n")


@dataclass(frozen=True)
class Shape:
    separator: str
    top_lines: int  # above the first basket
    header: str | None
    skipped_cells: int
    has_lists: bool  # a line has one cell, which lists its items
    lines_are_lists: bool  # as Python prints them, whatever separators they hold
    padding: str | None  # a word such as NA that fills each line to one width


def shape_of(head: Sequence[str], file: LogFile, config: InputConfig, usual: Shape | None = None) -> Shape:
    """``usual`` is the shape of the log's largest file, for one that is too short to show its own."""
    hint = _EXCEL_HINT.fullmatch(head[0])
    top = 1 if hint else len(list(takewhile(is_preamble, head)))
    lines = {number: line.strip("\n") for number, line in enumerate(head) if number >= top and line.strip()}
    first, *others = [line.strip() for line in lines.values()] or [""]
    are_lists = _are_printed_lists(others or [first])
    usual = usual if len(lines) < ROWS_THAT_SHOW_A_PATTERN else None
    separator = (
        config.separator or (hint and hint[1]) or ("," if are_lists or file.format == "xlsx" else None)
    )
    separator = separator or _separator(list(lines.values()), file, config.item_separator)
    table = {at: [line.strip()] if are_lists else cells_of(line, separator) for at, line in lines.items()}
    table = {at: cells for at, cells in table.items() if any(cells)}

    header = None if config.header is False else header_line(table, file.path, is_stated=bool(config.header))
    rows = [cells for at, cells in table.items() if header is None or at > header]
    skipped = config.skip_columns
    if skipped is None:
        names = () if header is None else table[header]
        skipped = usual.skipped_cells if usual and not names else leading_cells(names, rows, file.path)
    has_lists = usual.has_lists if usual else _hold_lists([row[skipped:] for row in rows])
    has_lists = has_lists or are_lists or bool(config.item_separator)
    padding = _padding(rows) or (usual.padding if usual else None)
    if header is None:
        top = max((at + 1 for at in range(top) if head[at].strip()), default=0)  # blank lines are numbered
        return Shape(separator, top, None, skipped, has_lists, are_lists, padding)
    return Shape(separator, header + 1, lines[header], skipped, has_lists, are_lists, padding)


def _are_printed_lists(lines: Sequence[str]) -> bool:
    """A basket of one item may lack its brackets."""
    lists = list(filter(is_printed_list, lines))
    with_commas = sum("," in line for line in lines)
    return len(lists) == len(lines) or 2 * sum("," in line for line in lists) > with_commas


def _separator(lines: Sequence[str], file: LogFile, item_separator: str | None) -> str:
    default = _SEPARATOR_OF_SUFFIX.get(file.suffix, ",")
    # Blanks belong to items such as whole milk, but not to numbers.
    others = SEPARATORS + (" " if re.fullmatch(r"[\d\s]*", "".join(lines)) else "")
    # Between blanks, a tab is one of them.
    others = others.replace("\t", "") if default == " " else others
    split = {
        sign: [line for line in lines if has_several_cells(line, sign)]
        for sign in default + others
        if sign == default or sign != item_separator
    }
    rival = max((sign for sign in split if sign != default), key=lambda sign: len(split[sign]))
    usual, other = len(split[default]), len(split[rival])
    if other and not usual and 4 * other >= len(lines):
        return rival
    if other > usual or other == len(lines) >= ROWS_THAT_SHOW_A_PATTERN:
        raise InputError(
            ErrorCode.AMBIGUOUS_SEPARATOR,
            f"The separator of {file.path} is ambiguous: at least as many lines contain {rival!r} as "
            f"{default!r}, such as: {format_list([split[rival][0].strip()])}",
            hint="Set input.separator to the character that separates a line's cells.",
            setting="input.separator",
            path=file.path,
            separators=[default, rival],
        )
    return default


def _hold_lists(rows: Rows) -> bool:
    filled = [list(filter(None, row)) for row in rows]
    is_a_list = (re.search("[,;|]", cell) or is_printed_list(cell) for cells in filled for cell in cells)
    return all(len(cells) <= 1 for cells in filled) and any(is_a_list)


def _padding(rows: Rows) -> str | None:
    """Such a word comes only at the ends of lines, and in one of them twice."""
    if len(set(map(len, rows))) == 1:
        for word in {row[-1] for row in rows if len(row) > 2 and row[-1] == row[-2]} & set(NO_ITEM):
            if all(set(row[row.index(word) :]) == {word} for row in rows if word in row):
                return word
    return None
