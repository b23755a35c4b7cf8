"""The steps that turn rows of any layout into lines, in the task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armspark.arrow import decode_dictionary, find_null_indices, replace_column, trim_strings
from armspark.errors import ErrorCode, InputError
from armspark.inputs.ids import without_point_zero
from armspark.inputs.steps import ValidatingStep
from armspark.model.scan_metrics import ScanMetrics

_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x"), True),
    **dict.fromkeys(("false", "f", "no", "n", "?", "-", "na", "n/a", "nan", "null"), False),
}
_ROWS_THAT_SHOW_A_KEY = 10
# Total, Grand total:, or an order's own, as in "1 Total". Excel says so in each language.
_TITLE = r"(?i)(?:\A|\s)(?:(?:sub-?)?total(?:s|e|aal|t)?|(?:gesamt)?ergebnis|summe):?\z"
_TITLE_WITHOUT_ITEM = rf"{_TITLE}|\A(?:sub-?)?total:?\s|(?:\A|\W)(?:total|sum|count|average)\z"


@dataclass(frozen=True)
class Totals(ValidatingStep):
    """Leave out the rows of totals that a spreadsheet has under its table, or under each order."""

    keys: Sequence[str]  # the batch's columns that would say Total

    def __call__(self, batch: pa.RecordBatch, metrics: ScanMetrics) -> pa.RecordBatch:
        has_item = "item" in batch.schema.names
        rows = find_null_indices(batch["item"]) if has_item else np.arange(len(batch))
        pattern = _TITLE_WITHOUT_ITEM if has_item else _TITLE
        titles = (
            pc.match_substring_regex(decode_dictionary(batch[key].take(rows)), pattern) for key in self.keys
        )
        totals = rows[
            np.any([each.fill_null(False).to_numpy(zero_copy_only=False) for each in titles], axis=0)
        ]
        metrics.totals_row_count += len(totals)
        return batch.take(np.delete(np.arange(len(batch)), totals)) if len(totals) else batch

    def validate_scan(self, metrics: ScanMetrics) -> list[str]:
        return [f"Rows skipped as totals: {metrics.totals_row_count:,}."] if metrics.totals_row_count else []


def trim_items(batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
    return replace_column(batch, "item", trim_strings(batch["item"]))


def trim_labels(batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
    labels = pc.dictionary_encode(batch["label"])
    texts = pa.DictionaryArray.from_arrays(labels.indices, labels.dictionary.cast(pa.string()), safe=False)
    return replace_column(batch, "label", trim_strings(texts))


def flatten_baskets(batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
    """Give each element of the array in ``item`` a line. An empty array keeps one, and a null array none."""
    baskets = batch["item"]
    items, rows = baskets.flatten(), pc.list_parent_indices(baskets).to_numpy()
    sizes = pc.list_value_length(baskets)
    if len(rows) != len(items):  # Arrow lets a null array span values
        rows = np.repeat(np.arange(len(baskets)), sizes.fill_null(0).to_numpy())
    empty = np.flatnonzero(sizes.fill_null(-1).to_numpy() == 0)
    return lines_of(batch.drop_columns(["item"]), rows, items, empty)


def lines_of(keys: pa.RecordBatch, rows: NDArray, items: pa.Array, empty: NDArray) -> pa.RecordBatch:
    """Give each item the keys of its row, and each ``empty`` row a line without an item."""
    if len(empty):
        rows = np.concatenate([rows, empty])
        items = items.take(pa.array(np.arange(len(rows)), mask=np.arange(len(rows)) >= len(items)))
    return keys.take(rows).append_column("item", items)


@dataclass(frozen=True)
class FlattenFlags:
    """Give each set cell of the columns ``flag_0``.. a line. A row without a line of its own keeps one."""

    items: Sequence[str]
    witnesses: Sequence[str]  # the other columns, any value in which shows that the row is not empty
    keyless: bool  # no column is named as the key
    origin: str  # for a message about a row whose file is not known

    def __call__(self, batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
        flags = [f"flag_{code}" for code in range(len(self.items))]
        columns = list(zip(batch.select(flags).columns, self.items, strict=True))
        for cells, item in columns if self.keyless else ():
            if _looks_like_a_key(cells):
                raise not_a_flag(self._origin_of(batch, 0), item, "a different whole number on every row")
        is_set = np.stack([self._is_set(batch, cells, item) for cells, item in columns], 1)
        rows, codes = np.divmod(np.flatnonzero(is_set), len(flags))
        items = pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(self.items))
        return _lines_of_cells(batch, rows, items, is_set, (*flags, *self.witnesses))

    def _is_set(self, batch: pa.RecordBatch, cells: pa.Array, item: str) -> NDArray[np.bool_]:
        if pa.types.is_boolean(cells.type):
            is_set = cells
        elif pa.types.is_dictionary(cells.type) or pa.types.is_string(cells.type):
            words = pc.dictionary_encode(cells)
            is_set = pa.array(map(_meaning, words.dictionary.to_pylist()), pa.bool_()).take(words.indices)
            if is_set.null_count > words.indices.null_count:
                row = pc.index(pc.and_(is_set.is_null(), words.indices.is_valid()), True).as_py()
                value = cells[row].as_py()
                raise not_a_flag(self._origin_of(batch, row), item, repr(value), value)
        else:
            is_set = pc.greater(cells.cast(pa.float64(), safe=False), 0)
        return is_set.fill_null(False).to_numpy(zero_copy_only=False)

    def _origin_of(self, batch: pa.RecordBatch, row: int) -> str:
        return batch["file"][row].as_py() or self.origin


@dataclass(frozen=True)
class FlattenAttributes:
    """Give each filled cell of the columns ``attribute_0``.. a line, with the item ``column=value``."""

    columns: Sequence[str]
    witnesses: Sequence[str]

    def __call__(self, batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
        codes, entries, known = np.empty((len(batch), len(self.columns)), np.int32), [], 0
        for at, column in enumerate(self.columns):
            cells = pc.dictionary_encode(batch[f"attribute_{at}"])
            values = _as_text(cells.dictionary)
            entries.append(pc.binary_join_element_wise(f"{column}=", values, ""))
            own = pc.if_else(values.is_valid(), np.arange(known, known + len(values), dtype=np.int32), None)
            codes[:, at] = own.take(cells.indices).fill_null(-1).to_numpy()
            known += len(values)
        is_set = codes >= 0
        items = pa.DictionaryArray.from_arrays(codes[is_set], pa.concat_arrays(entries), safe=False)
        rows = np.repeat(np.arange(len(batch)), is_set.sum(axis=1))
        return _lines_of_cells(batch, rows, items, is_set, self.witnesses)


def _as_text(values: pa.Array) -> pa.Array:
    """Spell a number in one way, whatever the format. A blank is null."""
    if not pa.types.is_floating(values.type):
        return without_point_zero(trim_strings(values.cast(pa.string())))
    numbers = values.to_numpy(zero_copy_only=False)
    return pa.array(
        [None if np.isnan(n) else np.format_float_positional(n + 0, trim="-") for n in numbers], pa.string()
    )


def _lines_of_cells(
    batch: pa.RecordBatch,
    rows: NDArray,
    items: pa.Array,
    is_set: NDArray[np.bool_],
    witnesses: Sequence[str],
) -> pa.RecordBatch:
    """A row without items is an empty basket if one of the ``witnesses`` has a value, and else no row."""
    empty = np.flatnonzero(~is_set.any(axis=1))
    has_value = np.zeros(len(empty), bool)
    for name in witnesses:
        has_value |= decode_dictionary(batch[name].take(empty)).is_valid().to_numpy(zero_copy_only=False)
    others = [
        name for name in batch.schema.names if not name.startswith(("flag_", "attribute_", "index_", "file"))
    ]
    return lines_of(batch.select(others), rows, items, empty[has_value])


def not_a_flag(origin: str | None, column: str, holds: str, value: object = None) -> InputError:
    return InputError(
        ErrorCode.INVALID_ONE_HOT_VALUE,
        f"The column {column} holds {holds}{f' in {origin}' if origin else ''}, but with layout: one_hot an "
        "item's cells are true, false, a quantity or blank.",
        hint="Fix the cell, or name a key under input.basket and any other column that is not an item under "
        "itemsets.exclude. For a table of categories, set layout: attributes.",
        setting="input.layout",
        origin=origin,
        column=column,
        value=value,
    )


def _meaning(cell: object) -> bool | None:
    word = str(cell or "-").strip().lower() or "-"
    try:
        return _WORDS[word] if word in _WORDS else float(word.replace(",", ".")) > 0
    except ValueError:
        return None


def _looks_like_a_key(cells: pa.Array) -> bool:
    """Quantities repeat. Whole numbers that never do are a count of the rows."""
    if len(cells) < _ROWS_THAT_SHOW_A_KEY:
        return False
    top = decode_dictionary(cells[:1000]).cast(pa.string())
    return pc.count_distinct(top).as_py() == pc.utf8_is_digit(top).true_count == len(top)
