"""Tell which of the first lines of a basket file is a header, and which of its first cells are no items."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile

from armspark.errors import ErrorCode, InputError
from armspark.inputs.quoting import form_of
from armspark.text import format_list

Rows = Sequence[Sequence[str]]

ROWS_THAT_SHOW_A_PATTERN = 4

_ITEM = "item|itemset|product|produkt|produit|producto|article|artikel|sku|good|basket|transaction|purchase"
_NAME_OF_ITEMS = re.compile(rf"(?i)({_ITEM}|grocerie)(e|s|\(s\))?([ _]?(list|names?))?")
_KNOWN_STEM = re.compile(rf"(?i)({_ITEM}|col|column|field|var|unnamed:|_c|[vx]?)[ _.#-]?")
_NUMBERED = re.compile(r"(\D*)(\d{1,4})|(.*[ _])([A-Z])")
_NAME_OF_NO_ITEM = re.compile(
    r"(?i)|#|n|no\.?|count|size|index|row|date|unnamed: 0|item\(s\)|[a-z]?id|"
    r"(transaction|order|basket|invoice|receipt|customer|member)([ _]?(id|no\.?|number|#|date))?"
)
_MOST_TITLE_LINES = 5
_UNLIKELY = 0.02


def header_line(table: Mapping[int, Sequence[str]], path: str, *, is_stated: bool) -> int | None:
    """Return the number of the line that names the columns, under any title. ``table`` has no blank line."""
    numbers, rows = list(table), list(table.values())
    doubtful = None
    for place, cells in enumerate(rows[:_MOST_TITLE_LINES]):
        below = rows[place + 1 :]
        if _names_columns(cells, below):
            return numbers[place]
        if below and _may_be_no_basket(cells, below, numbers[place:]):
            doubtful = place
        if sum(map(bool, cells)) > 1 or _recur(cells, below):  # so it is no title either
            break
    if is_stated:
        return numbers[doubtful or 0] if numbers else None
    if doubtful is not None:
        raise InputError(
            ErrorCode.AMBIGUOUS_HEADER,
            f"{path}: line {numbers[doubtful] + 1} may be a header or a title: "
            f"{format_list([', '.join(rows[doubtful])])}",
            hint="Set input.header to true if it is, or to false if it is a basket. For a table with a "
            "column for each item or category, set layout to one_hot or attributes.",
            setting="input.header",
            path=path,
            line=numbers[doubtful] + 1,
        )
    return None


def leading_cells(header: Sequence[str], rows: Rows, path: str) -> int:
    """Return how many cells stand before the items, such as a row's number or its count of items."""
    if named := _first_name_of_items(header) or len(list(takewhile(_NAME_OF_NO_ITEM.fullmatch, header[:-1]))):
        is_settled = _first_name_of_items(header) or not _may_be_no_items([row[named:] for row in rows])
    else:
        named = int(_count_rows_or_items(rows) and _stand_out(rows))
        is_settled = not _may_be_no_items([row[named:] for row in rows])
    if not is_settled:
        raise InputError(
            ErrorCode.AMBIGUOUS_FIRST_COLUMN,
            f"{path}: the first cell of each line may be a row number, a count or a date instead of an item: "
            f"{format_list([', '.join(row) for row in rows], 1)}",
            hint="Set input.skip_columns to the number of such cells, or to 0 if it is an item.",
            setting="input.skip_columns",
            path=path,
        )
    return named


def _first_name_of_items(cells: Sequence[str]) -> int | None:
    """Return where names such as ``items`` or ``Item 1, Item 2`` start, if they fill the rest of a line."""
    names = list(cells)
    while names and not names[-1]:
        names.pop()
    if names and _NAME_OF_ITEMS.fullmatch(names[-1]):
        return len(names) - 1
    start, stem = _numbered_run(names)
    return start if stem is not None and _KNOWN_STEM.fullmatch(stem) else None


def _numbered_run(names: Sequence[str]) -> tuple[int, str | None]:
    """Return the start and the stem of the last names, if they count up from 0, 1 or A."""
    if not names or not (last := _stem_and_number(names[-1])):
        return 0, None
    stem, count = last
    for first in (0, 1):
        start = len(names) - (count - first + 1)
        steps = enumerate(map(_stem_and_number, names[start:]), first)
        if 0 <= start < len(names) and all(step == (stem, number) for number, step in steps):
            return start, stem
    return 0, None


def _stem_and_number(name: str) -> tuple[str, int] | None:
    if not (parts := _NUMBERED.fullmatch(name)):
        return None
    return (parts[1], int(parts[2])) if parts[2] else (parts[3], ord(parts[4]) - ord("A") + 1)


def _names_columns(cells: Sequence[str], rows: Rows) -> bool:
    """Tell whether these are names such as ``Count, Item 1, Item 2``, which no basket below is made of."""
    if any(map(str.isalpha, "".join(cells))):  # files that were joined repeat their header
        rows = [row for row in rows if row != cells]
    is_new = not _recur(cells, rows)
    if (start := _first_name_of_items(cells)) is None:
        is_a_name = is_new and not any(map(str.isdigit, cells[0])) and len(rows) > 2
        return is_a_name and _count_rows_or_items(rows) and _stand_out(rows)
    if (stem := _numbered_run(list(filter(None, cells)))[1]) is None:
        return is_new
    if not cells[0] and all(row[0].isdigit() for row in rows):
        return True  # an index column has no name, which sets ,0,1,2 apart from a basket of numbers
    items = [cell for row in rows for cell in row[start:] if cell]
    alike = [cell for cell in items if re.fullmatch(rf"(?i){re.escape(stem)}\d+(\.0)?", cell)]
    is_a_run = len(cells) - start > 1 or len(stem) > 1 or list(cells) == ["0"]
    fits = is_a_run and max(map(len, rows), default=0) <= len(cells) + 1
    is_new = not _recur(cells[start:], [row[start:] for row in rows])
    is_new = is_new and (bool(stem) or all(map(_NAME_OF_NO_ITEM.fullmatch, cells[:start])))
    return fits and is_new and (2 * len(alike) < len(items) or (not rows and bool(stem)))


def _may_be_no_basket(first: Sequence[str], rows: Rows, numbers: Sequence[int]) -> bool:
    names = list(filter(None, first))
    cells = Counter(cell for row in rows for cell in row if cell)
    is_even = all(len(row) == len(first) for row in rows)
    if list(first) == list(map(str, range(len(first)))) and len(first) > 1 and is_even:
        is_padded = not all(map(all, rows))
        return is_padded or not _recur(names, rows)  # as pandas names columns, above items that are numbers
    if _recur(names, rows) or len(rows) < ROWS_THAT_SHOW_A_PATTERN - 1 or any(map(str.isdigit, names)):
        return False
    start, stem = _numbered_run(names)
    if stem and len(names) - start > 1:
        return not any(cell.startswith(stem) for cell in cells)
    if len(names) == 1:
        is_set_apart = numbers[1] > numbers[0] + 1 and numbers[-1] - numbers[1] == len(rows) - 1
        are_lists = all(len(row) == 1 for row in rows) and any("," in cell for cell in cells)
        speaks_of_items = re.search(rf"(?i)\b({_ITEM})(e|s)\b|^# ", names[0])
        return is_set_apart or (are_lists and "," not in names[0]) or bool(speaks_of_items)
    # The chance that none of so many items would occur again, going by how many of the others do not.
    chance = (list(cells.values()).count(1) / cells.total()) ** len(names)
    is_unlikely = len(first) >= max(map(len, rows)) and chance < _UNLIKELY
    return is_unlikely or (form_of(first[0]) == first[0] and _may_be_no_items(rows))


def _may_be_no_items(rows: Rows) -> bool:
    """Tell whether the rows' first cells follow a pattern that items seldom do."""
    if len(rows) < ROWS_THAT_SHOW_A_PATTERN - 1 or not all(rows) or max(map(len, rows)) < 2:
        return False
    if len(rows) < ROWS_THAT_SHOW_A_PATTERN:
        return _stand_out(rows)
    numbers, others = _first_numbers(rows), [row[1:] for row in rows]
    are_new = not _recur([row[0] for row in rows], others)
    # A few baskets of small numbers may count up by chance, but none holds an item twice.
    is_no_chance = (
        are_new or len(rows) >= 2 * ROWS_THAT_SHOW_A_PATTERN or any(row[0] in row[1:] for row in rows)
    )
    # Sorted baskets of new items rise too, but ids never do so among items that repeat.
    is_rising = are_new and len(numbers) > 20 and numbers == sorted(set(numbers))
    only_last_lists = len(set(map(len, rows))) == 1 and 2 * sum("," in row[-1] for row in rows) > len(rows)
    only_last_lists = only_last_lists and not any("," in cell for row in rows for cell in row[:-1])
    return _stand_out(rows) or (_count_rows_or_items(rows) and is_no_chance) or is_rising or only_last_lists


def _count_rows_or_items(rows: Rows) -> bool:
    if len(numbers := _first_numbers(rows)) < 2 or max(map(len, rows)) < 2:
        return False
    is_count = numbers == [sum(map(bool, row[1:])) for row in rows] and len(set(numbers)) > 1
    return is_count or numbers == list(range(numbers[0], numbers[0] + len(rows)))


def _first_numbers(rows: Rows) -> list[int]:
    """The first cells, if all are whole numbers."""
    are_numbers = all(re.fullmatch(r"[0-9]{1,19}", row[0]) for row in rows)
    return [int(row[0]) for row in rows] if are_numbers else []


def _stand_out(rows: Rows) -> bool:
    """Tell whether the first cells have one form with digits in it, which no other cell has."""
    firsts = {row[0] for row in rows}
    form, *others = set(map(form_of, firsts))
    is_a_product = len(firsts) == 1 and any(map(str.isalpha, form))
    is_shared = any(form_of(cell) == form for row in rows for cell in row[1:])
    return "0" in form and not (others or is_a_product or is_shared)


def _recur(names: Sequence[str], rows: Rows) -> bool:
    """Tell whether one of these is an item below, be it in a cell of its own or in a list."""

    def items_in(cells: Sequence[str]) -> set[str]:
        return {item.strip(" '\"[]{}") for cell in set(cells) for item in cell.split(",")} - {""}

    return bool(rows) and not items_in(names).isdisjoint(items_in([cell for row in rows for cell in row]))
