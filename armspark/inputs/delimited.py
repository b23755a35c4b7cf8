"""Parse blocks of delimited text with Arrow: as columns of trimmed cells, or as a list of cells a line."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from armspark.arrow import decode_dictionary, trim_strings
from armspark.errors import ErrorCode, InputError
from armspark.inputs.header import Header
from armspark.inputs.quoting import Block, form_of, may_hold_rows
from armspark.text import format_list

_ENCODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_LINE_END = "\uffff"  # Unicode keeps it for a program's own use


def columns_of(
    block: Block, header: Header, positions: Sequence[int], encoded: Sequence[bool]
) -> list[pa.Array]:
    """Return some columns of a block, trimmed, with null for a blank cell."""
    width = len(header.columns)
    if may_hold_rows(block):
        _refuse_quoted_rows(block, width)
    kinds = {at: _ENCODED_TEXT if each else pa.string() for at, each in zip(positions, encoded, strict=True)}
    try:
        by_position = _parsed(block.text, block.separator, width, kinds)
    except pa.ArrowInvalid:
        by_position = _from_uneven_rows(block, width, kinds)
    columns = [trim_strings(by_position[at]) for at in positions]
    # Files that were joined end to end repeat their header, and any byte-order mark.
    repeats = None
    for column, position in sorted(zip(columns, positions, strict=True), key=lambda pair: pair[0].nbytes):
        same = pc.is_in(column, pa.array([mark + header.columns[position] for mark in ("", "\ufeff")]))
        repeats = same if repeats is None else pc.and_(repeats, same)
        if not repeats.true_count:
            return columns
    return [column.filter(pc.invert(repeats)) for column in columns]


def records_of(block: Block) -> pa.ListArray:
    """Return the cells of each record, however many, as they are written."""
    text, separator = block.text.removesuffix("\n"), block.separator
    if '"' not in text:
        return pc.split_pattern(pc.split_pattern(pa.array([text]), "\n").flatten(), separator)
    # Arrow takes only rows of one width, so each cell is given a line, and each line's end one too.
    end = f"\n{_LINE_END}\n"
    lines = f"{text}\n".replace("\n", end).replace(separator, "\n")
    cells = _parsed(lines, separator, 1, {0: _ENCODED_TEXT})[0]
    is_end = pc.equal(cells.dictionary, _LINE_END).take(cells.indices)
    values = cells.dictionary
    for old, new in ((end, _LINE_END), ("\n", separator), (_LINE_END, "\n")):  # inside quotes
        values = pc.replace_substring(values, old, new)
    ends = np.flatnonzero(is_end)
    offsets = pa.array(np.append(0, ends - np.arange(len(ends))), pa.int32())
    indices = cells.indices.filter(pc.invert(is_end))
    return pa.ListArray.from_arrays(offsets, pa.DictionaryArray.from_arrays(indices, values, safe=False))


def broken_records(block: Block, records: pa.ListArray) -> Iterator[tuple[int, list[str]]]:
    """Yield each record that has a line break inside quotes, with the number of its first line."""
    has_break = pc.match_substring(decode_dictionary(records.flatten()), "\n")
    rows, added = pc.unique(pc.list_parent_indices(records).filter(has_break)), 0
    for row, cells in zip(rows.to_pylist(), decode_dictionary(records.take(rows)).to_pylist(), strict=True):
        yield block.first_line + row + added, cells
        added += "".join(cells).count("\n")


def _parsed(text: str, separator: str, width: int, kinds: Mapping[int, pa.DataType]) -> dict[int, pa.Array]:
    data = text.encode()
    table = pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, column_names=list(map(str, range(width)))
        ),
        pa.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=width > 1),
        pa.csv.ConvertOptions(
            check_utf8=False,
            column_types={str(at): kind for at, kind in kinds.items()},
            include_columns=list(map(str, kinds)),
        ),
    )
    whole = (
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    )
    return dict(zip(kinds, whole, strict=True))


def _from_uneven_rows(block: Block, width: int, kinds: Mapping[int, pa.DataType]) -> dict[int, pa.Array]:
    """Fill a short row with blanks, and name the line of a long one."""
    records = records_of(block)
    cells, offsets = records.values, records.offsets.to_numpy()
    sizes = np.diff(offsets)
    uneven = np.flatnonzero(sizes != width)
    own = records.take(uneven)
    is_filled = decode_dictionary(trim_strings(own.values)).is_valid()
    is_blank = np.zeros(len(sizes), bool)
    is_blank[uneven] = np.bincount(pc.list_parent_indices(own).filter(is_filled), minlength=len(uneven)) == 0
    is_wrong = (sizes != width) & ((sizes > width) | (sizes == 1))
    is_wrong[-1] |= sizes[-1] < width and not block.text.endswith("\n")
    for row in np.flatnonzero(is_wrong & ~is_blank)[:1]:
        breaks = pc.sum(pc.count_substring(decode_dictionary(cells[: offsets[row + 1]]), "\n")).as_py()
        line = int(block.first_line + row + breaks)
        hint = (
            "Put quotes around a value with a separator in it."
            if sizes[row] > width
            else "If the file is truncated, restore it. If the line is a note, remove it."
        )
        raise InputError(
            ErrorCode.FIELD_COUNT_MISMATCH,
            f"{block.origin}, line {line}: {sizes[row]} fields where the header has {width}: "
            f"{format_list([block.separator.join(records[row].as_py())], 1, 200)}",
            hint=hint,
            count=int(sizes[row]),
            expected_count=width,
            **block.origin.get_error_fields(line),
        )
    starts, sizes = offsets[:-1][~is_blank], sizes[~is_blank]
    columns = {at: decode_dictionary(cells.take(pa.array(starts + at, mask=sizes <= at))) for at in kinds}
    return {
        at: each if kinds[at] == pa.string() else each.dictionary_encode() for at, each in columns.items()
    }


def _refuse_quoted_rows(block: Block, width: int) -> None:
    """A quote that opens by mistake is closed by the next inch mark, and swallows the rows between."""
    for line, cells in broken_records(block, records_of(block)):
        at = next(at for at, cell in enumerate(cells) if "\n" in cell)
        first, *rows = (text.split(block.separator) for text in cells[at].split("\n"))
        first, rows[-1] = cells[:at] + first, rows[-1] + cells[at + 1 :]
        rows = [row for row in rows if "".join(row).strip()]
        # Cells with digits, such as ids, show what a row looks like. Those before the quote stay in place.
        forms = {place: form_of(cell) for place, cell in enumerate(first) if "0" in form_of(cell)}
        before = {place: form for place, form in forms.items() if place < at}
        alike = [
            len(row) > at and all(form_of(row[place]) == form for place, form in before.items())
            if before
            else len(row) == len(first) == width
            and (
                len(rows) > 1
                or row[0] == first[0]
                or any(form_of(row[place]) == forms[place] for place in forms)
            )
            for row in rows
        ]
        if any(alike) and 2 * sum(alike) >= len(alike):
            raise InputError(
                ErrorCode.UNCLOSED_QUOTE,
                f"{block.origin}, line {line}: a quoted value holds what look like whole rows: "
                f"{format_list([cells[at]], 1, 120)}",
                hint="Close its quote on that line, and double any quote inside a value. "
                "If it is one value, remove its line breaks.",
                **block.origin.get_error_fields(line),
            )
