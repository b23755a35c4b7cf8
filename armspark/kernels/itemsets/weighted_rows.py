"""Rows in which duplicates are merged into one row with a weight, and bitmaps of such rows.

Dense data has many equal rows, which a hash table merges. In a bitmap, a row has one bit for each 1 in the
binary form of its weight, and all bits of one word stand for the same power of two. The number of baskets in
a bitmap is then a sum of shifted population counts, with no look-up of a weight for each row.
"""

from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import (
    LOW_32_BITS,
    WORD_BITS,
    WORD_MASK,
    WORD_SHIFT,
    Int32Array,
    Int64Array,
    UInt64Array,
    to_int64,
)
from armspark.kernels.jit import compile_helper, compile_inline, compile_kernel, popcount

_WEIGHT_BITS = 32
_ROW_HASH_MULTIPLIER = 33
# Multiplicative hashing, with a constant from the golden ratio, maps a row's hash to a slot.
_SLOT_HASH_MULTIPLIER = 0x61C88647
_SLOT_HASH_SHIFT = 20


class WeightedRows(NamedTuple):
    """Rows without their leading 0, each of which stands for one or more equal baskets.

    Example:
        The baskets {1, 2}, {1} and {1, 2}:

        >>> rows = build_weighted_rows(np.array([0, 1, 2, 0, 1, 0, 1, 2], np.int32), 2)
        >>> rows.offsets.tolist(), rows.items.tolist(), rows.weights.tolist()
        ([0, 2, 3], [1, 2, 1], [2, 1])

    Attributes:
        offsets: Row ``r`` is ``items[offsets[r]:offsets[r + 1]]``.
        items: The concatenated rows, as ranks or codes from 1.
        weights: The number of baskets that each row stands for.
    """

    offsets: Int64Array
    items: Int32Array
    weights: Int64Array


class WeightedBitmaps(NamedTuple):
    """Bitmaps of rows. All have the same ``word_count``, which is passed separately.

    Example:
        Row A has the weight 200 = 8 + 64 + 128, and row B has 8. Then ``weight_shifts`` is ``[3, 6, 7]``: A
        has bit 0 of each word, and B has bit 1 of the first. An item that is in both rows has the bitmap
        ``[0b11, 0b1, 0b1]``, and the count ``(2 << 3) + (1 << 6) + (1 << 7) = 208``.

    Attributes:
        bits: Bitmap ``b`` is ``bits[b * word_count:(b + 1) * word_count]``.
        weight_shifts: Each bit of word ``w`` of a bitmap stands for ``1 << weight_shifts[w]`` baskets.
        next_bit: While bitmaps are filled, the next unassigned bit for each shift, or -1 if it has no words.
    """

    bits: UInt64Array
    weight_shifts: UInt64Array
    next_bit: Int64Array


def allocate_bitmaps(total_word_count: int, max_basket_count: int) -> WeightedBitmaps:
    """Allocate uninitialized bitmaps, in which each bit initially stands for one basket.

    Args:
        total_word_count: The capacity of all bitmaps together, in words.
        max_basket_count: An upper bound on the sum of the rows' weights.
    """
    return WeightedBitmaps(
        bits=np.empty(total_word_count, np.uint64),
        weight_shifts=np.zeros(max_basket_count // WORD_BITS + 1, np.uint64),
        next_bit=np.empty(_WEIGHT_BITS, np.int64),
    )


def allocate_merge_table(max_row_count: int) -> Int32Array:
    """Allocate the hash table of ``merge_duplicate_rows``, for up to ``max_row_count`` rows."""
    # The slot count is the first power of two, from 2, that exceeds twice the row count.
    return np.empty(4 * max_row_count + 2, np.int32)


def build_weighted_rows(rows: Int32Array, max_rank: int) -> WeightedRows:
    """Remove the ranks above ``max_rank`` from ``rows``, which each start with a 0, and merge duplicates."""
    row_count = len(rows) - int(np.count_nonzero(rows))
    weighted_rows = WeightedRows(
        offsets=np.zeros(row_count + 1, np.int64),
        items=np.empty_like(rows),
        weights=np.ones(row_count, np.int64),
    )
    distinct_count = _write_weighted_rows(rows, max_rank, weighted_rows, allocate_merge_table(row_count))
    return take_first_rows(weighted_rows, distinct_count)


def take_first_rows(rows: WeightedRows, row_count: int) -> WeightedRows:
    """Return a view of the first ``row_count`` of ``rows``."""
    return WeightedRows(
        offsets=rows.offsets[: row_count + 1],
        items=rows.items[: rows.offsets[row_count]],
        weights=rows.weights[:row_count],
    )


@compile_kernel
def _write_weighted_rows(
    rows: Int32Array, max_rank: int, output: WeightedRows, merge_table: Int32Array
) -> int:
    """Convert rows to weighted rows, and merge duplicates.

    Args:
        rows: Concatenated rows that each start with a 0.
        max_rank: Higher ranks are removed.
        output: Output, with capacity for all rows. Each weight must already be 1.
        merge_table: Scratch, from ``allocate_merge_table``.

    Returns:
        The number of distinct rows, which are the first of ``output``.
    """
    row_count = 0
    write_index = 0
    for rank in rows:
        output.items[np.uint64(write_index)] = rank
        write_index += (rank > 0) & (rank <= max_rank)
        row_count += rank == 0
        output.offsets[np.uint64(row_count)] = write_index
    return merge_duplicate_rows(output, row_count, merge_table)


@compile_helper
def merge_duplicate_rows(rows: WeightedRows, row_count: int, merge_table: Int32Array) -> int:
    """Merge the rows that have the same items in the same order, and sum their weights.

    Args:
        rows: Updated: the distinct rows are moved to the start, in the order of their first occurrence.
        row_count: The number of rows in use.
        merge_table: Scratch, from ``allocate_merge_table``: a hash table of rows, with linear probing.

    Returns:
        The number of distinct rows.
    """
    offsets, items, weights = rows
    slot_mask = 1
    while slot_mask < 2 * row_count:
        slot_mask = 2 * slot_mask + 1
    for slot in range(slot_mask + 1):
        merge_table[slot] = -1

    distinct_count = 0
    row_stop = 0
    for row in range(row_count):
        # offsets[row] may have been overwritten, so the start is carried over from the previous row.
        row_start = row_stop
        row_stop = offsets[row + 1]
        length = row_stop - row_start

        # Move the row to the end of the distinct rows, and hash it in the same loop.
        write_start = offsets[distinct_count]
        row_hash = 0
        for index in range(length):
            item = items[np.uint64(row_start + index)]
            items[np.uint64(write_start + index)] = item
            row_hash = (row_hash * _ROW_HASH_MULTIPLIER + to_int64(item)) & LOW_32_BITS

        slot = (row_hash * _SLOT_HASH_MULTIPLIER >> _SLOT_HASH_SHIFT) & slot_mask
        while merge_table[slot] >= 0 and not _is_equal_row(rows, merge_table[slot], write_start, length):
            slot = (slot + 1) & slot_mask
        if merge_table[slot] >= 0:
            weights[merge_table[slot]] += weights[row]
        else:
            merge_table[slot] = distinct_count
            weights[distinct_count] = weights[row]
            offsets[distinct_count + 1] = write_start + length
            distinct_count += 1
    return distinct_count


@compile_helper
def _is_equal_row(rows: WeightedRows, row: int, start: int, length: int) -> bool:
    """Compare a row with a span of ``rows.items``.

    Args:
        rows: The rows.
        row: Index of the row.
        start: Index of the span's first item.
        length: The number of items in the span.

    Returns:
        True if both have the same items in the same order.
    """
    row_start = rows.offsets[row]
    if rows.offsets[row + 1] - row_start != length:
        return False
    differing_bits = 0
    for index in range(length):
        differing_bits |= rows.items[np.uint64(row_start + index)] ^ rows.items[np.uint64(start + index)]
    return not differing_bits


@compile_helper
def plan_bitmap_layout(rows: WeightedRows, row_count: int, bitmaps: WeightedBitmaps) -> int:
    """Assign the words of a bitmap to weight shifts.

    Each shift in use takes at least one word. If one bit for each basket needs no more words, as with few or
    small weights, that layout is used.

    Args:
        rows: Only their weights are read.
        row_count: The number of rows in use.
        bitmaps: Output: ``weight_shifts`` and ``next_bit``.

    Returns:
        The number of words in one bitmap.
    """
    # next_bit first holds the number of bits that each shift needs.
    next_bit = bitmaps.next_bit
    basket_count = 0
    for shift in range(_WEIGHT_BITS):
        next_bit[shift] = 0
    for row in range(row_count):
        weight = rows.weights[row]
        basket_count += weight
        shift = 0
        while weight >> shift:
            next_bit[shift] += weight >> shift & 1
            shift += 1

    weighted_word_count = 0
    for shift in range(_WEIGHT_BITS):
        weighted_word_count += (next_bit[shift] + WORD_MASK) >> WORD_SHIFT
    if weighted_word_count >= (basket_count + WORD_MASK) >> WORD_SHIFT:
        for shift in range(_WEIGHT_BITS):
            next_bit[shift] = 0 if shift else basket_count

    word_count = 0
    for shift in range(_WEIGHT_BITS):
        shift_word_count = (next_bit[shift] + WORD_MASK) >> WORD_SHIFT
        next_bit[shift] = WORD_BITS * word_count if shift_word_count else -1
        for _ in range(shift_word_count):
            bitmaps.weight_shifts[word_count] = shift
            word_count += 1
    return word_count


@compile_helper
def fill_weighted_bitmaps(
    rows: WeightedRows, row_count: int, item_count: int, word_count: int, bitmaps: WeightedBitmaps
) -> None:
    """Build a bitmap of the rows that contain each item. Call ``plan_bitmap_layout`` first, each time.

    Args:
        rows: Rows of items from 1 to ``item_count``.
        row_count: The number of rows in use.
        item_count: The number of items.
        word_count: Words in one bitmap, as ``plan_bitmap_layout`` returned.
        bitmaps: Updated: bitmap ``i - 1`` becomes that of item ``i``, and ``next_bit`` is advanced.
    """
    for word in range(item_count * word_count):
        bitmaps.bits[word] = 0
    for row in range(row_count):
        remaining_weight = rows.weights[row]
        shift = 0
        while remaining_weight:
            while not (remaining_weight >> shift & 1):
                shift += 1
            # If this shift has no words, the weight is represented by bits of shift 0, one for each basket.
            shift = shift if bitmaps.next_bit[shift] >= 0 else 0
            bit = bitmaps.next_bit[shift]
            bitmaps.next_bit[shift] += 1
            remaining_weight -= 1 << shift
            for index in range(rows.offsets[row], rows.offsets[row + 1]):
                set_bit(bitmaps, to_int64(rows.items[np.uint64(index)]) - 1, bit, word_count)


@compile_helper
def set_bit(bitmaps: WeightedBitmaps, bitmap: int, bit: int, word_count: int) -> None:
    """Set one bit to 1.

    Args:
        bitmaps: Updated.
        bitmap: Index of the bitmap.
        bit: Index of the bit within that bitmap.
        word_count: Words in one bitmap.
    """
    word = np.uint64(bitmap * word_count + (bit >> WORD_SHIFT))
    bitmaps.bits[word] |= np.uint64(1) << np.uint64(bit & WORD_MASK)


@compile_inline
def intersect_bitmaps(bitmaps: WeightedBitmaps, left: int, right: int, target: int, word_count: int) -> int:
    """Store the intersection of two bitmaps, and count it.

    Args:
        bitmaps: Updated: bitmap ``target`` is overwritten.
        left: Index of one bitmap.
        right: Index of the other.
        target: Index of the result. It may equal ``left`` or ``right``.
        word_count: Words in one bitmap.

    Returns:
        The number of baskets in the intersection.
    """
    bits = bitmaps.bits
    basket_count = np.uint64(0)
    for word in range(word_count):
        common_bits = bits[np.uint64(left * word_count + word)] & bits[np.uint64(right * word_count + word)]
        bits[np.uint64(target * word_count + word)] = common_bits
        basket_count += np.uint64(popcount(common_bits)) << bitmaps.weight_shifts[np.uint64(word)]
    return to_int64(basket_count)


@compile_inline
def is_bitmap_superset(bitmaps: WeightedBitmaps, superset: int, subset: int, word_count: int) -> bool:
    """Test whether one bitmap contains another.

    Args:
        bitmaps: The bitmaps.
        superset: Index of the bitmap that may contain the other.
        subset: Index of the other.
        word_count: Words in one bitmap.

    Returns:
        True if every bit of ``subset`` is also set in ``superset``.
    """
    for word in range(word_count):
        subset_bits = bitmaps.bits[np.uint64(subset * word_count + word)]
        if subset_bits & ~bitmaps.bits[np.uint64(superset * word_count + word)]:
            return False
    return True
