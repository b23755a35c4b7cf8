"""Find the separator, and the header under any title, in the first lines of delimited text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from armspark.errors import ErrorCode, InputError
from armspark.inputs.quoting import cells_of
from armspark.text import format_list

SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Header:
    columns: tuple[str, ...]
    separator: str
    lines: int  # down to and including the header


def find_header(head: Sequence[str], named: Sequence[str], separator: str | None) -> Header | None:
    """Return the first line with the named columns, or else the likeliest header. None if all are blank."""
    separators = separator or SEPARATORS
    wanted = {name.strip("`").lower() for name in named}
    for number, line in enumerate(head if wanted else ()):
        for candidate in separators:
            cells = cells_of(line, candidate)
            if len(cells) > 1 and wanted <= {cell.lower() for cell in cells}:
                return _header(cells, candidate, number, head)
    for number, line in enumerate(head if len(wanted) == 1 else ()):  # a file of one column
        if [cell.lower() for cell in cells_of(line, separators[0])] == [*wanted]:
            return _header(cells_of(line, separators[0]), separators[0], number, head)
    # The table is the most rows that split alike. Titles and notes above it are narrower, or mostly blank.
    tables = {candidate: [cells_of(line, candidate) for line in head] for candidate in separators}
    shapes = Counter((sep, len(row)) for sep, rows in tables.items() for row in rows if any(row))
    if not shapes:
        return None
    best, width = max(shapes, key=lambda shape: (shape[1] > 1, shapes[shape], shape[1]))
    wide = {at: sum(map(bool, row)) for at, row in enumerate(tables[best]) if len(row) >= width}
    fullest = min(width, max(wide.values()))
    # An index column has no name, where a row of group titles has gaps further on.
    counted = {at: filled + (fullest > 2 and not tables[best][at][0]) for at, filled in wide.items()}
    number = next(at for at, filled in counted.items() if filled >= fullest)
    return _header(tables[best][number], best, number, head)


def refuse_missing_header(header: Header, head: Sequence[str], path: str) -> None:
    """Where no setting names a column, a first row of values would pass for the header."""
    rows = [cells_of(line, header.separator) for line in head[header.lines :]]
    below = [{row[at] for row in rows if at < len(row)} for at in range(len(header.columns))]
    is_repeated = any(row == list(header.columns) for row in rows) and len(set(header.columns)) == len(below)
    recurring = [name for name, values in zip(header.columns, below, strict=True) if name in values]
    if not is_repeated and 2 * len(recurring) > len(below) and not all(map(str.isdigit, header.columns)):
        raise InputError(
            ErrorCode.MISSING_HEADER,
            f"{path} has no header: its first row holds the same values as the others, such as "
            f"{format_list(recurring, 5)}.",
            hint="Add a line that names the columns. If each line is one basket, set layout: baskets.",
            path=path,
            line=header.lines,
        )


def _header(cells: Sequence[str], separator: str, number: int, head: Sequence[str]) -> Header:
    # R's write.table numbers the rows, and gives that column no cell in the header.
    rows = (cells_of(line, separator) for line in head[number + 1 :] if line.strip())
    are_numbered = (len(row) == len(cells) + 1 and row[0] == str(at) for at, row in enumerate(rows, 1))
    cells = (
        ["", *cells]
        if next(are_numbered, False) and next(are_numbered, False) and all(are_numbered)
        else cells
    )
    return Header(tuple(cell or f"_c{at}" for at, cell in enumerate(cells)), separator, number + 1)
