"""Count the baskets of each segment that contain each item: first per bucket, then merged."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array
from armspark.kernels.lists import count_occurrences
from armspark.model.baskets import NO_PERIOD, Baskets
from armspark.model.encoding import encode_column, group_rows, hash_rows

_MAX_UNMERGED_COUNTS = 64
# A packed entry is one int64: the segment id in the high 32 bits, and the item id in the low 32 bits.
_ITEM_ID_BITS = 32


@dataclass(frozen=True)
class ItemCounts:
    """Support counts, stored sparsely. An entry is one item in one segment.

    Attributes:
        segment_columns: One array per ``segment_by`` column, with one value per segment.
        basket_counts: The number of baskets in each segment.
        items: The distinct items.
        segment_ids: For each entry, the index of its segment.
        item_ids: For each entry, an index into ``items``.
        support_counts: For each entry, the number of the segment's baskets that contain the item.
    """

    segment_columns: list[pa.Array]
    basket_counts: Int64Array
    items: pa.Array
    segment_ids: Int32Array
    item_ids: Int32Array
    support_counts: Int64Array

    def filter_entries(self, is_kept: BoolArray) -> ItemCounts:
        """Keep the entries for which ``is_kept`` is True, and only their items. All segments are kept."""
        is_item_used = np.zeros(len(self.items), np.bool_)
        is_item_used[self.item_ids[is_kept]] = True
        new_item_ids = np.cumsum(is_item_used, dtype=np.int32) - 1
        return replace(
            self,
            items=self.items.filter(is_item_used),
            segment_ids=self.segment_ids[is_kept],
            item_ids=new_item_ids[self.item_ids[is_kept]],
            support_counts=self.support_counts[is_kept],
        )

    def find_highest_support_entry(self) -> int:
        """Return the entry with the highest support as a fraction of its segment. There must be an entry."""
        return int(np.argmax(self.support_counts / self.basket_counts[self.segment_ids]))


def count_items(baskets: Baskets) -> ItemCounts:
    """Count the items of one bucket's ``baskets``. Every entry has a count of at least 1."""
    basket_counts = np.diff(baskets.segment_offsets)
    if len(basket_counts) > 1:
        segment_line_counts = np.diff(baskets.offsets[baskets.segment_offsets])
        line_segment_ids = np.repeat(np.arange(len(basket_counts)), segment_line_counts)
        packed_entries, support_counts = np.unique(
            line_segment_ids << _ITEM_ID_BITS | baskets.item_codes, return_counts=True
        )
    else:
        counts_by_code = count_occurrences(
            baskets.item_codes.astype(np.int32, copy=False), len(baskets.items)
        )
        packed_entries = np.flatnonzero(counts_by_code)  # the segment id is 0
        support_counts = counts_by_code[packed_entries]
    segment_ids, item_ids = _unpack_entries(packed_entries)
    return ItemCounts(
        segment_columns=baskets.segment_columns,
        basket_counts=basket_counts,
        items=baskets.items,
        segment_ids=segment_ids,
        item_ids=item_ids,
        support_counts=support_counts,
    )


def count_periods(baskets: Baskets) -> ItemCounts:
    """Count the ``baskets`` in each period. The result's items are the first days of the periods."""
    assert baskets.periods is not None
    period_codes, first_days = encode_column(pa.array(baskets.periods))
    single_item_baskets = replace(
        baskets, sizes=np.ones(len(period_codes), np.uint8), item_codes=period_codes, items=first_days
    )
    period_counts = count_items(single_item_baskets)
    is_dated = first_days.to_numpy() != NO_PERIOD
    return period_counts.filter_entries(is_dated[period_counts.item_ids])


def accumulate_item_counts(partial_counts: list[ItemCounts], new_counts: ItemCounts) -> list[ItemCounts]:
    """Return ``partial_counts`` with ``new_counts`` appended. A long list is merged, to bound memory."""
    if len(partial_counts) < _MAX_UNMERGED_COUNTS:
        return [*partial_counts, new_counts]
    return [merge_item_counts([*partial_counts, new_counts])]


def merge_item_counts(partial_counts: list[ItemCounts]) -> ItemCounts:
    """Sum the basket counts and support counts of ``partial_counts``, a list that must not be empty."""
    chunks_by_column = zip(*(counts.segment_columns for counts in partial_counts), strict=True)
    segment_columns = [pa.concat_arrays(chunks) for chunks in chunks_by_column]
    basket_counts = np.concatenate([counts.basket_counts for counts in partial_counts])
    merged_segment_ids, representative_rows = group_rows(segment_columns, len(basket_counts))
    merged_item_ids, items = encode_column(pa.chunked_array([counts.items for counts in partial_counts]))

    packed_entry_arrays = []
    segment_offset = 0
    item_offset = 0
    for counts in partial_counts:
        high_bits = merged_segment_ids[segment_offset + counts.segment_ids].astype(np.int64) << _ITEM_ID_BITS
        packed_entry_arrays.append(high_bits | merged_item_ids[item_offset + counts.item_ids])
        segment_offset += len(counts.basket_counts)
        item_offset += len(counts.items)

    merged_entry_ids, packed_entries = encode_column(pa.array(np.concatenate(packed_entry_arrays)))
    support_counts = _sum_by_group(
        merged_entry_ids, np.concatenate([counts.support_counts for counts in partial_counts])
    )
    segment_ids, item_ids = _unpack_entries(packed_entries.to_numpy())
    return ItemCounts(
        segment_columns=[column.take(representative_rows) for column in segment_columns],
        basket_counts=_sum_by_group(merged_segment_ids, basket_counts),
        items=items,
        segment_ids=segment_ids,
        item_ids=item_ids,
        support_counts=support_counts,
    )


def assign_merge_tasks(items: pa.Array, reducer_count: int) -> Int64Array:
    """Return the reducer, from 0 to ``reducer_count - 1``, that merges the counts of each of ``items``.

    Items that differ only in letter case or Unicode form get the same reducer, so that it can detect them.
    """
    hashed_values = _fold_case(items) if pa.types.is_string(items.type) else items
    return (hash_rows([hashed_values], len(items)) % np.uint64(reducer_count)).astype(np.int64)


def find_case_collisions(counts: ItemCounts) -> list[list[str]]:
    """Return sorted groups of the items in ``counts`` that differ only in letter case or Unicode form."""
    if not pa.types.is_string(counts.items.type):
        return []
    has_entry = np.bincount(counts.item_ids, minlength=len(counts.items)) > 0
    items = counts.items.filter(has_entry)
    folded_codes, _ = encode_column(_fold_case(items))
    colliding_indices = np.flatnonzero(np.bincount(folded_codes)[folded_codes] > 1)

    colliding_codes = folded_codes[colliding_indices].tolist()
    colliding_items = items.take(colliding_indices).to_pylist()
    items_by_folded_code: dict[int, list[str]] = defaultdict(list)
    for folded_code, item in zip(colliding_codes, colliding_items, strict=True):
        items_by_folded_code[folded_code].append(item)
    return [sorted(group) for group in items_by_folded_code.values()]


def _fold_case(items: pa.Array) -> pa.Array:
    """Return the strings in lower case and in Unicode form NFKD."""
    is_ascii = pc.all(pc.string_is_ascii(items)).as_py()
    if not is_ascii:  # normalization is slow, and does not change ASCII
        items = pc.utf8_normalize(items, "NFKD")
    return pc.utf8_lower(items)


def _unpack_entries(packed_entries: Int64Array) -> tuple[Int32Array, Int32Array]:
    """Return the segment ids and the item ids."""
    return (packed_entries >> _ITEM_ID_BITS).astype(np.int32), packed_entries.astype(np.int32)


def _sum_by_group(group_ids: Int32Array, counts: Int64Array) -> Int64Array:
    # bincount sums in float64, which is exact for integers up to 9 x 10^15.
    return np.bincount(group_ids, weights=counts).astype(np.int64)
