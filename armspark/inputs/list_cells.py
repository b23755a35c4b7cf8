"""Read a cell of text that lists items: ``fig, oat``, or a list as Python, JSON, R or SQL prints one."""

import ast
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import decode_dictionary, replace_column, trim_strings
from armspark.errors import ErrorCode, InputError
from armspark.inputs.ids import as_saved
from armspark.model.scan_metrics import ScanMetrics
from armspark.text import format_list

_CALL = r"(?:c|list|List|frozenset|set|array|WrappedArray|ArraySeq)?\("
_OPENING = rf"(?:{_CALL}[\[{{]?|[\[{{])"
# Brackets around the whole cell or not yet closed, or an opening before a quote. "[New] tea" is no list.
_PRINTED_LIST = (
    rf"""(?s)\A(?:\[[^\]]*\]?$|\{{[^}}]*\}}?$|{_CALL}[^()]*\)$|{_OPENING}\s*(?:u?['"]|[\[{{]|np\.)"""
    r"""|'[^']*'\s*,\s*')"""
)

_OTHER_SEPARATORS = (";", "|", "\t", "\n")
NO_ITEM = ("None", "null", "NULL", "nan", "NaN", "NA")
_SIMPLY_QUOTED = r"""\s*(?:'[^'\\,]*'|"[^"\\,]*")\s*"""
_QUOTED_LIST = rf"\A[\[{{]{_SIMPLY_QUOTED}(?:,{_SIMPLY_QUOTED})*[\]}}]\z"
_BARE_LIST = r"""\A[\[{][^'"\[\]{}(]*[\]}]\z"""
_ANY_LIST = re.compile(rf"(?s){_CALL}(?:[\[{{](.*)[\]}}](?:,\s*dtype=.*)?|(.*))\)|\[(.*)\]|\{{(.*)\}}|('.*')")
_NUMPY_SCALAR = re.compile(r"""np\.\w+\(('[^']*'|"[^"]*"|[^()]*)\)""")
# NumPy prints only blanks between quoted elements.
_ELEMENT = re.compile(
    r"""(?s)\s*(?:u?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*(?:,|\Z|(?=['"]))|([^'"\[\]{},][^"\[\]{},]*)(?:,|\Z))"""
)


@dataclass(frozen=True)
class SplitCells:
    """A step that makes an array of the text in ``item``."""

    separator: str | None
    column: str
    origin: str

    def __call__(self, batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
        return replace_column(
            batch, "item", lists_in(batch["item"], self.separator, self.column, self.origin)
        )


def is_printed_list(text: str) -> bool:
    return bool(re.match(_PRINTED_LIST, text))


def lists_in(cells: pa.Array, separator: str | None, column: str, origin: str) -> pa.ListArray:
    """Return each cell's items. A blank cell is null, and ``[]`` is an empty list."""
    cells = trim_strings(decode_dictionary(cells))

    def matching(pattern: str) -> np.ndarray:
        return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)

    def split(texts: pa.Array) -> pa.ListArray:
        if not separator:
            _refuse_other_separator(texts[:1000].drop_null().to_pylist(), column, origin)
        return pc.split_pattern(texts, separator or ",")

    if not (is_list := matching(_PRINTED_LIST)).any():
        return items_of(split(cells), column, origin)
    is_quoted = matching(_QUOTED_LIST)
    if is_quoted.all():
        return items_of(pc.split_pattern(_inside(cells), ","), column, origin, are_quoted=True)
    is_bare = matching(_BARE_LIST) & ~matching(rf"\b(?:{'|'.join(NO_ITEM)})\b")
    is_other = is_list & ~is_quoted & ~is_bare
    others = [_elements(cell, column, origin) for cell in cells.filter(is_other).to_pylist()]
    parts = [
        items_of(split(cells.filter(~is_list)), column, origin),
        items_of(split(_inside(cells.filter(is_bare))), column, origin),
        items_of(pc.split_pattern(_inside(cells.filter(is_quoted)), ","), column, origin, are_quoted=True),
        items_of(pa.array(others, pa.list_(pa.string())), column, origin),
    ]
    rows = np.concatenate([np.flatnonzero(kind) for kind in (~is_list, is_bare, is_quoted, is_other)])
    return pa.concat_arrays(list(map(decode_dictionary, parts))).take(np.argsort(rows))


def items_of(
    cells: pa.ListArray, column: str, origin: str, *, are_quoted: bool = False, padding: str | None = None
) -> pa.ListArray:
    """Trim the elements of lists, and drop the blank ones."""
    items = trim_strings(pc.dictionary_encode(cells.values))
    entries = trim_strings(_inside(items.dictionary)) if are_quoted else items.dictionary
    entries = pc.if_else(pc.equal(entries, padding), None, entries) if padding else entries
    items = as_saved(pa.DictionaryArray.from_arrays(items.indices, entries, safe=False), column, origin)
    offsets = cells.offsets.to_numpy()
    if entries.null_count:
        is_item = entries.is_valid().take(items.indices).fill_null(False)
        offsets = np.append(0, np.cumsum(is_item.to_numpy(zero_copy_only=False)))[offsets]
        items = items.filter(is_item)
    nulls = cells.is_null() if cells.null_count else None
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=nulls)


def refuse_split_lists(batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
    """A step after the user's own ``split``, which leaves a list's brackets and quotes on its items."""
    firsts = decode_dictionary(batch["item"][:1000]).drop_null()
    if len(found := firsts.filter(pc.match_substring_regex(firsts, rf"""\A(?:{_OPENING}\s*['"]|\[\d+\z)"""))):
        raise InputError(
            ErrorCode.INVALID_ITEM_LIST,
            f"input.item gives the item {format_list([found[0].as_py()])}, because split() does not read a "
            "printed list.",
            hint="Name the column itself under input.item, without split().",
            setting="input.item",
            value=format_list([found[0].as_py()]),
        )
    return batch


def _inside(texts: pa.Array) -> pa.Array:
    """Without the first and the last character, which are ASCII."""
    return pc.binary_slice(texts.cast(pa.binary()), 1, -1).view(pa.string())


def _elements(cell: str, column: str, origin: str) -> list[str]:
    whole = _ANY_LIST.fullmatch(cell)
    text = _NUMPY_SCALAR.sub(r"\1", "".join(whole.groups("")).strip()) if whole else ""
    at = 0
    items = []
    with suppress(SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of an unknown escape
        while at < len(text) and (element := _ELEMENT.match(text, at)):
            quoted, bare = element.groups()
            if quoted:
                item = ast.literal_eval(quoted.replace("\\/", "/").replace("\n", "\\n"))
                # JSON writes a rare character as two halves.
                items.append(item.encode("utf-16", "surrogatepass").decode("utf-16"))
            elif bare.strip() not in NO_ITEM:
                items.append(bare)
            at = element.end()
    if not whole or at < len(text) or any(item.strip() == "..." for item in items):
        raise InputError(
            ErrorCode.INVALID_ITEM_LIST,
            f"{origin}: {column} holds {format_list([cell])}, which is not a whole list of items.",
            hint="If the cell is truncated, export it again. "
            "Write plain items, as in ['fig', 'oat'] or fig, oat.",
            origin=origin,
            column=column,
            value=format_list([cell]),
        )
    return items


def _refuse_other_separator(cells: list[str], column: str, origin: str) -> None:
    are_numbers = all(re.fullmatch(r"[\d\s]*", cell) for cell in cells)
    split = {
        sign: [cell for cell in cells if sign in cell.strip()]
        for sign in (",", *_OTHER_SEPARATORS, *([" "] if are_numbers else []))
    }
    likeliest = max(split, key=lambda sign: len(split[sign]))
    if likeliest != "," and 4 * len(split[likeliest]) >= len(cells):
        raise InputError(
            ErrorCode.AMBIGUOUS_SEPARATOR,
            f"{origin}: {column} has more cells with {likeliest!r} than with ',', such as: "
            f"{format_list(split[likeliest][:1])}",
            hint="Set input.item_separator to the text that separates the items.",
            setting="input.item_separator",
            origin=origin,
            column=column,
            separators=[",", likeliest],
        )
