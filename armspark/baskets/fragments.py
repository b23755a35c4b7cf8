"""Fold scanned lines into fragments. A fragment is a run of adjacent lines that belong to one basket."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armspark.arrow import decode_batch, replace_column
from armspark.engine.base import SideOutput, extract_side_outputs
from armspark.inputs.log import LINE_COLUMNS
from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, lengths_to_offsets
from armspark.kernels.lists import deduplicate_lists, regroup_codes, regroup_values
from armspark.model.encoding import encode_column, encode_dictionary_chunks
from armspark.model.labels import count_label_votes, merge_label_votes
from armspark.model.scan_metrics import ScanMetrics

# The scan names its columns by position: segment_0, segment_1, ... and key_0, key_1, ...
SEGMENT_COLUMN_PREFIX = "segment_"
KEY_COLUMN_PREFIX = "key_"


@dataclass(frozen=True)
class FragmentBatch:
    """A batch of fragments, as it is shuffled. Its ``len`` is the number of lines.

    Attributes:
        basket_columns: One row per fragment: the segment columns, the key columns, then the dataset's
            ``basket_attributes``.
        lengths: The number of lines in each fragment.
        items: The item of each line, fragment after fragment. Null means that the line has no item.
        line_values: The ``input.value`` of each line, or None without that setting.
    """

    basket_columns: pa.Table
    lengths: Int32Array
    items: pa.DictionaryArray
    line_values: NDArray[np.integer] | None

    def __len__(self) -> int:
        return len(self.items)


@dataclass
class ItemLists:
    """Lists of lines in flat arrays: list ``i`` is ``item_codes[offsets[i]:offsets[i + 1]]``.

    The methods work in place, so that each large array is freed as soon as its replacement exists.

    Attributes:
        offsets: The first line of each list, then the number of lines.
        item_codes: For each line, an index into ``items``, or -1 for no item.
        items: The distinct items.
        line_values: The ``input.value`` of each line, or None without that setting.
    """

    offsets: Int64Array
    item_codes: Int32Array
    items: pa.Array
    line_values: NDArray[np.integer] | None

    def regroup(self, group_ids: Int32Array, group_count: int) -> None:
        """Concatenate the lists that have the same ``group_ids`` value, leaving ``group_count`` lists."""
        if self.line_values is not None:
            self.line_values = regroup_values(self.offsets, self.line_values, group_ids, group_count)
        self.offsets, self.item_codes = regroup_codes(self.offsets, self.item_codes, group_ids, group_count)

    def deduplicate(self) -> None:
        """Drop repeated items and code -1 from each list. The values of repeated items are summed."""
        self.offsets, self.item_codes, self.line_values = deduplicate_lists(
            self.offsets, self.item_codes, self.line_values, len(self.items)
        )

    def filter_lists(self, is_kept: BoolArray) -> None:
        """Keep the lists for which ``is_kept`` is True."""
        lengths = np.diff(self.offsets)
        is_line_kept = np.repeat(is_kept, lengths)
        self.offsets = lengths_to_offsets(lengths[is_kept])
        self.item_codes = self.item_codes[is_line_kept]
        if self.line_values is not None:
            self.line_values = self.line_values[is_line_kept]


def fold_lines(
    lines: Iterable[pa.RecordBatch | SideOutput[ScanMetrics]], metrics: ScanMetrics
) -> Iterator[FragmentBatch]:
    """Fold each batch of lines into fragments. Lines without a basket key are dropped.

    Args:
        lines: One task's stream of ``TransactionDataset.lines``.
        metrics: Updated in place with the stream's side outputs, its line counts and its label votes.
    """
    for batch in extract_side_outputs(lines, metrics.add):
        batch = _normalize_keys(batch, metrics)
        if not len(batch):
            continue
        column_names = batch.schema.names
        if "label" in column_names:
            metrics.label_votes.append(count_label_votes(batch["item"], batch["label"]))
            metrics.label_votes = [merge_label_votes(metrics.label_votes)]

        basket_columns = batch.select([name for name in column_names if name not in LINE_COLUMNS])
        fragment_starts = _find_fragment_starts(basket_columns, len(batch))
        yield FragmentBatch(
            basket_columns=pa.table(decode_batch(basket_columns.take(fragment_starts))),
            lengths=np.diff(fragment_starts, append=len(batch)).astype(np.int32),
            items=pc.dictionary_encode(batch["item"]),
            line_values=batch["value"].to_numpy() if "value" in column_names else None,
        )


def concatenate_fragments(batches: list[FragmentBatch]) -> tuple[pa.Table, ItemLists]:
    """Concatenate batches, and encode their items with one dictionary.

    Args:
        batches: At least one batch. The list is cleared, to free the batches early.

    Returns:
        The ``basket_columns`` with one row per fragment, and the lines with one list per fragment.
    """
    basket_columns = pa.concat_tables(batch.basket_columns for batch in batches).combine_chunks()
    offsets = lengths_to_offsets(np.concatenate([batch.lengths for batch in batches]))
    item_codes, items = encode_dictionary_chunks([batch.items for batch in batches])
    value_arrays = [batch.line_values for batch in batches if batch.line_values is not None]
    batches.clear()
    line_values = np.concatenate(value_arrays) if value_arrays else None
    item_lists = ItemLists(offsets=offsets, item_codes=item_codes, items=items, line_values=line_values)
    return basket_columns, item_lists


def select_key_columns(basket_columns: pa.Table) -> pa.Table:
    """Return those ``basket_columns`` that identify a basket: the segment columns, then the key columns."""
    prefixes = (SEGMENT_COLUMN_PREFIX, KEY_COLUMN_PREFIX)
    return basket_columns.select([name for name in basket_columns.column_names if name.startswith(prefixes)])


def _normalize_keys(batch: pa.RecordBatch, metrics: ScanMetrics) -> pa.RecordBatch:
    """Normalize floating-point columns, drop the lines with a null or NaN key, and count the lines."""
    metrics.line_count += len(batch)
    for name, data_type in zip(batch.schema.names, batch.schema.types, strict=True):
        if pa.types.is_floating(data_type):
            column = _normalize_floats(batch[name], keeps_nan=name.startswith(SEGMENT_COLUMN_PREFIX))
            batch = replace_column(batch, name, column)
        if name.startswith(KEY_COLUMN_PREFIX) and batch[name].null_count:
            is_keyless = batch[name].is_null()
            keyless_item_codes, _ = encode_column(batch["item"].filter(is_keyless))
            metrics.keyless_line_count += int((keyless_item_codes >= 0).sum())
            batch = batch.filter(pc.invert(is_keyless))
    return batch


def _normalize_floats(column: pa.Array, *, keeps_nan: bool) -> pa.Array:
    """Give equal values equal bit patterns, because Arrow groups floats by their bits.

    Adding 0.0 turns -0.0 into 0.0. Every NaN becomes the canonical NaN if ``keeps_nan``, and otherwise null.
    """
    nan_replacement = pa.scalar(np.nan if keeps_nan else None, column.type)
    return pc.if_else(pc.is_nan(column), nan_replacement, pc.add(column, pa.scalar(0.0, column.type)))


def _find_fragment_starts(basket_columns: pa.RecordBatch, line_count: int) -> Int64Array:
    """Return line 0, and each line that differs from the previous one in any column. Null equals null."""
    is_start = np.zeros(line_count, np.bool_)
    is_start[0] = True
    for column in basket_columns.columns:
        if pa.types.is_dictionary(column.type):
            if len(column.dictionary) == 1:
                continue
            column = column.indices
        is_changed = pc.not_equal(column[1:], column[:-1])
        if column.null_count:
            is_changed = pc.coalesce(is_changed, pc.xor(column[1:].is_null(), column[:-1].is_null()))
        is_start[1:] |= is_changed.to_numpy(zero_copy_only=False)
    return np.flatnonzero(is_start)
