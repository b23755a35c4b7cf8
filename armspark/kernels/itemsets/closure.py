"""Grow closed or maximal itemsets on bitmaps, without storing those found so far.

An itemset has *candidates*, which may be added to it, and *excluded* items, which another branch of the
search adds. A candidate that is in all baskets of the itemset is added immediately. If an excluded item is in
all of them, no itemset in this branch is closed. This is the closure extension of LCM (Uno, Kiyomi and
Arimura). An itemset is maximal if no candidate and no excluded item is frequent with it.

The search is depth-first, on an explicit stack, and pauses when its output buffer is full.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import WORD_BITS, Int32Array, Int64Array, to_int64
from armspark.kernels.itemsets.weighted_rows import (
    WeightedBitmaps,
    allocate_bitmaps,
    intersect_bitmaps,
    is_bitmap_superset,
)
from armspark.kernels.jit import compile_helper, compile_inline

# For closed itemsets, an excluded item's bitmap is used only in superset tests. Intersecting it at each
# level, in order to discard the item early, is worth its cost only up to this many words.
_MAX_EXCLUDED_INTERSECTION_WORDS = 8

# Indices into ItemsetBuffer.used_counts.
_USED_ITEMSETS = 0
_USED_ITEMS = 1


class SearchMode(IntEnum):
    """The itemsets that a search emits."""

    CLOSED = 0  # closed itemsets with fewer than length_limit items
    MAXIMAL = 1  # maximal itemsets with fewer than length_limit items
    FIXED_LENGTH = 2  # all frequent itemsets with exactly length_limit items


class ClosureSpec(NamedTuple):
    """The parameters of one search.

    Attributes:
        mode: The value of a ``SearchMode``, as a plain integer.
        length_limit: A number of items, whose meaning depends on ``mode``.
        min_count: The minimum count of an itemset.
    """

    mode: int
    length_limit: int
    min_count: int


class ItemsetBuffer(NamedTuple):
    """The output of a search: concatenated itemsets, with the items of each in no particular order.

    Example:
        After {3, 1} with the count 5 and {2} with the count 7, ``sizes`` starts with ``[2, 1]``, ``items``
        with ``[3, 1, 2]`` and ``freq`` with ``[5, 7]``, and ``used_counts`` is ``[2, 3]``.

    Attributes:
        sizes: The number of items in each itemset.
        items: Their ranks.
        freq: The count of each itemset.
        used_counts: Two elements: the number of itemsets written, and the number of items written.
    """

    sizes: Int32Array
    items: Int32Array
    freq: Int64Array
    used_counts: Int64Array


class ClosureStack(NamedTuple):
    """A stack of levels, one for each itemset on the search path.

    A level is a range of *slots*: the itemset's excluded items, then its candidates, the rarest first. After
    the search has branched on a candidate, that candidate is excluded for the later ones.

    Example:
        The itemset {5} has the excluded item 8 and the candidates 3, 2 and 1. The branch on 3 is complete:

        slot    0         1         2          3
        item    8         3         2          1
        role    excluded  excluded  candidate  candidate

        For this level, ``level_start`` is 0, ``level_cursor`` is 2, ``level_end`` is 4 and ``itemset_size``
        is 1. The next branch is {5, 2}, which has the candidate 1 and the excluded items 8 and 3.

    Attributes:
        item: For each slot, the item's rank. It is not set for excluded items that a level inherits.
        freq: For each slot, the number of baskets in its bitmap.
        bitmap_index: For each slot, its bitmap: the rows that contain the item and the level's itemset. An
            excluded item may keep the bitmap of an earlier level.
        level_start: For each level, its first slot.
        level_cursor: For each level, the next candidate to branch on. All earlier slots are excluded.
        level_branch_stop: For each level, the first candidate that needs no branch.
        level_end: For each level, the slot after its last candidate.
        itemset_size: For each level, the number of items in its itemset.
        path_items: The ranks of the current itemset. The itemset of each level is a prefix of it.
        bitmaps: The bitmaps that ``bitmap_index`` refers to.
    """

    item: Int32Array
    freq: Int64Array
    bitmap_index: Int32Array
    level_start: Int64Array
    level_cursor: Int64Array
    level_branch_stop: Int64Array
    level_end: Int64Array
    itemset_size: Int64Array
    path_items: Int32Array
    bitmaps: WeightedBitmaps


def allocate_closure_stack(
    slot_count: int, max_total_word_count: int, max_itemset_size: int, basket_count: int
) -> ClosureStack:
    """Allocate an uninitialized stack.

    Args:
        slot_count: The capacity of all levels together.
        max_total_word_count: The maximum capacity of all bitmaps together, in words.
        max_itemset_size: An upper bound on the number of items in an itemset.
        basket_count: The sum of the weights of the rows.
    """
    level_count = max_itemset_size + 1
    total_word_count = min(max_total_word_count, slot_count * (basket_count // WORD_BITS + 1))
    return ClosureStack(
        item=np.empty(slot_count, np.int32),
        freq=np.empty(slot_count, np.int64),
        bitmap_index=np.empty(slot_count, np.int32),
        level_start=np.empty(level_count, np.int64),
        level_cursor=np.empty(level_count, np.int64),
        level_branch_stop=np.empty(level_count, np.int64),
        level_end=np.empty(level_count, np.int64),
        itemset_size=np.empty(level_count, np.int64),
        path_items=np.empty(max_itemset_size, np.int32),
        bitmaps=allocate_bitmaps(total_word_count, basket_count),
    )


@compile_inline
def is_buffer_full(output: ItemsetBuffer, stack: ClosureStack) -> bool:
    """Test whether the search must pause.

    Args:
        output: The buffer to test.
        stack: The length of its ``path_items`` bounds the size of an itemset.

    Returns:
        True if one more itemset might not fit in ``output``.
    """
    if output.used_counts[_USED_ITEMSETS] == len(output.sizes):
        return True
    return output.used_counts[_USED_ITEMS] + len(stack.path_items) > len(output.items)


@compile_inline
def emit_itemset(output: ItemsetBuffer, path_items: Int32Array, size: int, freq: int) -> None:
    """Append one itemset to a buffer that is not full.

    Args:
        output: Updated.
        path_items: It starts with the ranks of the itemset.
        size: The number of items in the itemset.
        freq: The count of the itemset.
    """
    itemset_index = output.used_counts[_USED_ITEMSETS]
    write_start = output.used_counts[_USED_ITEMS]
    output.sizes[itemset_index] = size
    output.freq[itemset_index] = freq
    for index in range(size):
        output.items[np.uint64(write_start + index)] = path_items[np.uint64(index)]
    output.used_counts[_USED_ITEMSETS] = itemset_index + 1
    output.used_counts[_USED_ITEMS] = write_start + size


@compile_helper
def grow_closed_itemsets(
    stack: ClosureStack, level: int, word_count: int, spec: ClosureSpec, output: ItemsetBuffer
) -> int:
    """Branch on each remaining candidate of each level, until the stack is empty or the output is full.

    Args:
        stack: Updated. The caller has checked that it has capacity for the deepest branch.
        level: The top level of the stack, or -1 if the stack is empty.
        word_count: Words in one bitmap.
        spec: The itemsets to emit.
        output: Updated: the itemsets are appended.

    Returns:
        -1 if the search is complete. Otherwise, the ``level`` to resume at after ``output`` is emptied.
    """
    is_fixed_length = spec.mode == SearchMode.FIXED_LENGTH
    while level >= 0 and not is_buffer_full(output, stack):
        level_start = stack.level_start[level]
        slot = stack.level_cursor[level]
        size = stack.itemset_size[level] + 1
        if slot == stack.level_branch_stop[level]:
            level -= 1
            continue
        stack.level_cursor[level] += 1

        freq = stack.freq[slot]
        stack.path_items[size - 1] = stack.item[slot]
        if is_fixed_length and size == spec.length_limit:
            emit_itemset(output, stack.path_items, size, freq)
        if size >= spec.length_limit:
            continue
        if not is_fixed_length and _has_excluded_superset(stack, level_start, slot, word_count):
            continue

        # The next level starts with slots for the excluded items, which are filled only if it is opened.
        reserved_slot_count = 0 if is_fixed_length else slot - level_start
        candidate_start = stack.level_end[level] + reserved_slot_count
        candidate_stop, size = _push_candidates(
            stack, slot, stack.level_end[level], candidate_start, size, word_count, spec
        )
        if size >= spec.length_limit:
            continue
        if is_fixed_length and size + candidate_stop - candidate_start < spec.length_limit:
            continue

        # The itemset is closed. It is maximal if no candidate and no excluded item is frequent with it.
        if spec.mode == SearchMode.CLOSED or (
            candidate_stop == candidate_start
            and not _has_frequent_extension(
                stack, level_start, slot, stack.bitmap_index[slot], candidate_stop, word_count, spec
            )
        ):
            emit_itemset(output, stack.path_items, size, freq)
        if candidate_stop > candidate_start:
            level += 1
            stack.level_start[level] = _push_excluded_items(
                stack, level_start, slot, candidate_start, word_count, spec
            )
            open_level(stack, level, candidate_start, candidate_stop, size, word_count, spec, output)
    return level


@compile_inline
def open_level(
    stack: ClosureStack,
    level: int,
    candidate_start: int,
    candidate_stop: int,
    size: int,
    word_count: int,
    spec: ClosureSpec,
    output: ItemsetBuffer,
) -> None:
    """Prepare a level, whose slots and ``level_start`` are set, for branching on its candidates.

    For maximal itemsets, one itemset is first built greedily from the most frequent candidates. Every other
    maximal itemset of this level contains a candidate that the greedy one lacks, so only those need a branch.

    Args:
        stack: Updated: the level's bounds. For maximal itemsets also ``path_items``, the order of the
            candidates, and the bitmaps ``candidate_stop`` and ``candidate_stop + 1``.
        level: The level to open.
        candidate_start: The slot of its first candidate.
        candidate_stop: The slot after its last candidate. There is at least one.
        size: The number of items in its itemset.
        word_count: Words in one bitmap.
        spec: The itemsets to emit.
        output: Updated: the greedy itemset is appended if it is maximal and short enough.
    """
    stack.level_cursor[level] = candidate_start
    stack.level_branch_stop[level] = candidate_stop
    stack.level_end[level] = candidate_stop
    stack.itemset_size[level] = size
    if spec.mode != SearchMode.MAXIMAL:
        return

    branch_stop = candidate_stop
    greedy_bitmap = to_int64(stack.bitmap_index[candidate_stop - 1])
    greedy_freq = 0
    spare_bitmap = candidate_stop
    for slot in range(candidate_stop - 1, candidate_start - 1, -1):
        candidate_bitmap = to_int64(stack.bitmap_index[slot])
        freq = intersect_bitmaps(stack.bitmaps, greedy_bitmap, candidate_bitmap, spare_bitmap, word_count)
        if freq >= spec.min_count:
            greedy_bitmap = spare_bitmap
            greedy_freq = freq
            # Alternate between the bitmaps candidate_stop and candidate_stop + 1.
            spare_bitmap = 2 * candidate_stop + 1 - spare_bitmap
            stack.path_items[size] = stack.item[slot]
            size += 1
            # Move the candidate behind those that need a branch, without changing their order.
            branch_stop -= 1
            for moved_slot in range(slot, branch_stop):
                _swap_slots(stack, moved_slot, moved_slot + 1)
    stack.level_branch_stop[level] = branch_stop

    if size < spec.length_limit and not _has_frequent_extension(
        stack, stack.level_start[level], candidate_start, greedy_bitmap, spare_bitmap, word_count, spec
    ):
        emit_itemset(output, stack.path_items, size, greedy_freq)


@compile_inline
def _has_excluded_superset(stack: ClosureStack, level_start: int, added_slot: int, word_count: int) -> bool:
    """Test whether a branch can be pruned because none of its itemsets is closed.

    Args:
        stack: The stack.
        level_start: The first slot of the level.
        added_slot: The candidate that the branch adds. The slots before it are excluded.
        word_count: Words in one bitmap.

    Returns:
        True if an excluded item is in every row of the candidate's bitmap.
    """
    added_bitmap = to_int64(stack.bitmap_index[added_slot])
    for slot in range(level_start, added_slot):
        if stack.freq[slot] >= stack.freq[added_slot] and is_bitmap_superset(
            stack.bitmaps, to_int64(stack.bitmap_index[slot]), added_bitmap, word_count
        ):
            return True
    return False


@compile_inline
def _has_frequent_extension(
    stack: ClosureStack,
    start_slot: int,
    stop_slot: int,
    itemset_bitmap: int,
    spare_bitmap: int,
    word_count: int,
    spec: ClosureSpec,
) -> bool:
    """Test whether any item in a range of slots keeps an itemset from being maximal.

    Args:
        stack: Updated: only the bitmap ``spare_bitmap``.
        start_slot: The first slot to test.
        stop_slot: The slot after the last one to test.
        itemset_bitmap: Index of the bitmap of the itemset's rows.
        spare_bitmap: Index of an unused bitmap.
        word_count: Words in one bitmap.
        spec: Provides ``min_count``.

    Returns:
        True if the itemset is still frequent with one of those items added.
    """
    for slot in range(start_slot, stop_slot):
        item_bitmap = to_int64(stack.bitmap_index[slot])
        freq = intersect_bitmaps(
            stack.bitmaps, to_int64(itemset_bitmap), item_bitmap, spare_bitmap, word_count
        )
        if freq >= spec.min_count:
            return True
    return False


@compile_inline
def _push_candidates(
    stack: ClosureStack,
    added_slot: int,
    level_end: int,
    candidate_start: int,
    size: int,
    word_count: int,
    spec: ClosureSpec,
) -> tuple[int, int]:
    """Push the later candidates of a level that remain frequent when one candidate is added.

    Unless the mode is ``FIXED_LENGTH``, a candidate that is in all the rows is added to the itemset instead.

    Args:
        stack: Updated: ``path_items``, and the slots from ``candidate_start`` on, the rarest first.
        added_slot: The candidate that is added.
        level_end: The slot after the last candidate of its level.
        candidate_start: The slot for the first new candidate.
        size: The number of items in the itemset, including the added candidate.
        word_count: Words in one bitmap.
        spec: The itemsets to emit.

    Returns:
        The slot after the last new candidate, and the new number of items in the itemset.
    """
    added_bitmap = to_int64(stack.bitmap_index[added_slot])
    free_slot = candidate_start
    for slot in range(added_slot + 1, level_end):
        candidate_bitmap = to_int64(stack.bitmap_index[slot])
        freq = intersect_bitmaps(stack.bitmaps, added_bitmap, candidate_bitmap, free_slot, word_count)
        if freq == stack.freq[added_slot] and spec.mode != SearchMode.FIXED_LENGTH:
            stack.path_items[size] = stack.item[slot]
            size += 1
        elif freq >= spec.min_count:
            stack.item[free_slot] = stack.item[slot]
            stack.freq[free_slot] = freq
            stack.bitmap_index[free_slot] = free_slot
            # One step of an insertion sort by count.
            sorted_slot = free_slot
            while sorted_slot > candidate_start and stack.freq[sorted_slot - 1] > freq:
                _swap_slots(stack, sorted_slot - 1, sorted_slot)
                sorted_slot -= 1
            free_slot += 1
    return free_slot, size


@compile_inline
def _push_excluded_items(
    stack: ClosureStack,
    level_start: int,
    added_slot: int,
    candidate_start: int,
    word_count: int,
    spec: ClosureSpec,
) -> int:
    """Copy to the next level the excluded items that may still be frequent. ``FIXED_LENGTH`` needs none.

    Args:
        stack: Updated: the reserved slots before ``candidate_start``, which are filled backwards.
        level_start: The first slot of the current level.
        added_slot: The candidate that is added. The slots before it are excluded.
        candidate_start: The slot of the next level's first candidate.
        word_count: Words in one bitmap.
        spec: The itemsets to emit.

    Returns:
        The first slot of the next level.
    """
    added_bitmap = to_int64(stack.bitmap_index[added_slot])
    excluded_start = added_slot if spec.mode == SearchMode.FIXED_LENGTH else level_start
    first_slot = candidate_start
    for slot in range(added_slot - 1, excluded_start - 1, -1):
        freq = stack.freq[slot]
        bitmap = to_int64(stack.bitmap_index[slot])
        if spec.mode == SearchMode.MAXIMAL or word_count <= _MAX_EXCLUDED_INTERSECTION_WORDS:
            freq = intersect_bitmaps(stack.bitmaps, added_bitmap, bitmap, first_slot - 1, word_count)
            bitmap = first_slot - 1
        if freq >= spec.min_count:
            first_slot -= 1
            stack.freq[first_slot] = freq
            stack.bitmap_index[first_slot] = bitmap
    return first_slot


@compile_inline
def _swap_slots(stack: ClosureStack, left: int, right: int) -> None:
    """Exchange the contents of two slots. The bitmaps are not moved, only their indices.

    Args:
        stack: Updated.
        left: One slot.
        right: The other slot.
    """
    stack.item[left], stack.item[right] = stack.item[right], stack.item[left]
    stack.freq[left], stack.freq[right] = stack.freq[right], stack.freq[left]
    stack.bitmap_index[left], stack.bitmap_index[right] = stack.bitmap_index[right], stack.bitmap_index[left]
