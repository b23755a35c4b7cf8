"""Grow itemsets by intersecting bitmaps of rows (Eclat), once a projection is dense enough.

An *extension* of an itemset is an item that can be added to it without making it infrequent. The search is
depth-first, on an explicit stack. It adds each extension in turn, and finds the extensions of the new itemset
by intersecting that extension's bitmap with the bitmap of each earlier one.

An extension that is in every row of its itemset is *perfect*. Adding it changes no count, so it needs no
intersection: its subtree is a copy of its earlier siblings and their subtrees.
"""

from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, to_int64
from armspark.kernels.itemsets.related_pairs import RelatedPairs, are_related
from armspark.kernels.itemsets.weighted_rows import WeightedBitmaps, intersect_bitmaps, set_bit
from armspark.kernels.jit import compile_helper, compile_inline
from armspark.kernels.tries.preorder import PreorderTrie

# Status codes that are returned instead of a size.
TRIE_FULL = -1
NEEDS_PROJECTION = -2

# An itemset is found after all its subsets with the same root, so no trie that fits in memory is deeper.
MAX_SEARCH_DEPTH = 64


class ExtensionStack(NamedTuple):
    """A stack of levels. A level is a range of *slots* that hold the extensions of one itemset.

    Example:
        Root 9 has the extensions 1, 2 and 5. The search has added 5, and both 1 and 2 extend {9, 5}:

        slot    0  1  2  3  4
        level   0  0  0  1  1
        item    1  2  5  1  2

        ``level_start`` begins with ``[0, 3, 5]``, and ``level_cursor`` with ``[3, 3]``. Bitmap 4 has the rows
        that contain {9, 5, 2}.

    Attributes:
        item: For each slot, the rank of the extension. Ranks ascend within a level.
        freq: For each slot, the count of the level's itemset with the extension added.
        is_perfect: For each slot, whether the extension is perfect. If so, its bitmap is not used.
        bitmaps: Bitmap ``s`` has the rows that ``freq[s]`` counts.
        level_start: Level ``n`` has the slots ``[level_start[n], level_start[n + 1])``.
        level_cursor: For each level, the slot of the next extension to add.
        level_first_node: For each level, the trie node of its first extension.
        related_pairs: The pairs of ranks that no itemset may contain.
    """

    item: Int32Array
    freq: Int64Array
    is_perfect: BoolArray
    bitmaps: WeightedBitmaps
    level_start: Int64Array
    level_cursor: Int64Array
    level_first_node: Int64Array
    related_pairs: RelatedPairs


def allocate_extension_stack(
    slot_count: int, bitmaps: WeightedBitmaps, related_pairs: RelatedPairs
) -> ExtensionStack:
    """Allocate an empty stack of ``slot_count`` slots that uses ``bitmaps`` and ``related_pairs``."""
    level_start, level_cursor, level_first_node = np.zeros((3, MAX_SEARCH_DEPTH + 2), np.int64)
    return ExtensionStack(
        item=np.empty(slot_count, np.int32),
        freq=np.empty(slot_count, np.int64),
        is_perfect=np.empty(slot_count, np.bool_),
        bitmaps=bitmaps,
        level_start=level_start,
        level_cursor=level_cursor,
        level_first_node=level_first_node,
        related_pairs=related_pairs,
    )


@compile_helper
def get_stack_capacity(stack: ExtensionStack, word_count: int) -> int:
    """Compute how many extensions fit on the stack.

    Args:
        stack: The stack.
        word_count: Words in one bitmap, which may be 0.

    Returns:
        The number of slots that have memory for a bitmap.
    """
    return min(len(stack.item), len(stack.bitmaps.bits) // max(word_count, 1))


@compile_helper
def fill_stack_bitmaps(
    rows: Int32Array, rows_length: int, code_count: int, word_count: int, stack: ExtensionStack
) -> None:
    """Build a bitmap of the rows that contain each code, with one bit for each row.

    Args:
        rows: Concatenated rows of codes, each of which starts with a 0.
        rows_length: The number of elements in use in ``rows``.
        code_count: The codes from 1 to this one get a bitmap.
        word_count: Words in one bitmap.
        stack: Output: bitmap ``c - 1`` becomes that of code ``c``, and the weight shifts become 0.
    """
    for word in range(code_count * word_count):
        stack.bitmaps.bits[word] = 0
    for word in range(word_count):
        stack.bitmaps.weight_shifts[word] = 0
    row = -1
    for index in range(rows_length):
        if rows[index] == 0:
            row += 1
        elif rows[index] <= code_count:
            set_bit(stack.bitmaps, rows[index] - 1, row, word_count)


@compile_helper
def grow_itemsets(
    stack: ExtensionStack,
    start_slot: int,
    stop_slot: int,
    word_count: int,
    min_count: int,
    depth: int,
    max_length: int,
    trie: PreorderTrie,
    node_count: int,
) -> int:
    """Append the extensions of the trie's last node, and all frequent itemsets that grow from them.

    Args:
        stack: Updated: the levels, and the slots from ``stop_slot`` on.
        start_slot: The slot of the node's first extension.
        stop_slot: The slot after its last extension.
        word_count: Words in one bitmap.
        min_count: The minimum count of an itemset.
        depth: The depth in the trie of those extensions.
        max_length: The maximum number of items in an itemset, at most ``MAX_SEARCH_DEPTH``.
        trie: Output, from node ``node_count`` on.
        node_count: The number of nodes in use in ``trie``.

    Returns:
        The new number of nodes in use; or ``TRIE_FULL``; or ``NEEDS_PROJECTION`` if the stack is full.
    """
    slot_capacity = get_stack_capacity(stack, word_count)
    level = 0
    stack.level_start[0] = start_slot
    stack.level_cursor[0] = start_slot
    stack.level_start[1] = stop_slot
    stack.level_first_node[0] = node_count
    while level >= 0:
        level_start = stack.level_start[level]
        slot = stack.level_cursor[level]
        level_stop = stack.level_start[level + 1]
        if slot == level_stop:
            level -= 1
            continue
        stack.level_cursor[level] += 1

        if node_count == len(trie.item):
            return TRIE_FULL
        item = stack.item[slot]
        freq = stack.freq[slot]
        trie.item[node_count] = item
        trie.depth[node_count] = depth + level
        trie.freq[node_count] = freq
        node_count += 1
        if depth + level == max_length:
            continue

        if stack.is_perfect[slot]:
            node_count = _copy_sibling_subtrees(
                trie, stack.level_first_node[level], node_count, max_length, stack.related_pairs
            )
            if node_count == TRIE_FULL:
                return TRIE_FULL
        elif level_stop + slot - level_start > slot_capacity:  # each earlier extension may need a new slot
            return NEEDS_PROJECTION
        else:
            level += 1
            stack.level_start[level + 1] = push_extensions(
                stack, level_start, slot, level_stop, word_count, min_count
            )
            stack.level_cursor[level] = level_stop
            stack.level_first_node[level] = node_count
    return node_count


@compile_inline
def push_extensions(
    stack: ExtensionStack, start_slot: int, added_slot: int, free_slot: int, word_count: int, min_count: int
) -> int:
    """Push the earlier extensions of a level that remain frequent when one extension is added.

    Args:
        stack: Updated: the slots from ``free_slot`` on, with their bitmaps.
        start_slot: The first slot of the level.
        added_slot: The slot of the extension that is added. Only the slots before it are tested.
        free_slot: The first unused slot.
        word_count: Words in one bitmap.
        min_count: The minimum count of an itemset.

    Returns:
        The slot after the last one pushed.
    """
    for slot in range(start_slot, added_slot):
        if are_related(stack.related_pairs, stack.item[added_slot], stack.item[slot]):
            continue
        freq = stack.freq[added_slot]
        if not stack.is_perfect[slot]:
            freq = intersect_bitmaps(stack.bitmaps, added_slot, slot, free_slot, word_count)
        if freq >= min_count:
            stack.item[free_slot] = stack.item[slot]
            stack.freq[free_slot] = freq
            stack.is_perfect[free_slot] = freq == stack.freq[added_slot]
            free_slot += 1
    return free_slot


@compile_inline
def _copy_sibling_subtrees(
    trie: PreorderTrie, first_sibling: int, node_count: int, max_length: int, related_pairs: RelatedPairs
) -> int:
    """Append the subtree of a perfect extension: a copy of its earlier siblings and their subtrees.

    Args:
        trie: Updated. Its last node in use is the perfect extension.
        first_sibling: The node of the first extension of the same itemset.
        node_count: The number of nodes in use in ``trie``.
        max_length: A copy that would be deeper is omitted.
        related_pairs: A node that is related to the perfect extension is omitted, with its subtree.

    Returns:
        The new number of nodes in use, or ``TRIE_FULL``.
    """
    perfect_item = trie.item[node_count - 1]
    copy_count = node_count - 1 - first_sibling
    if (
        copy_count <= len(trie.item) - node_count
        and max_length == MAX_SEARCH_DEPTH
        and not len(related_pairs.lower_ranks)
    ):
        # No node is omitted, and a separate loop for each column compiles to block copies.
        for index in range(copy_count):
            trie.item[np.uint64(node_count + index)] = trie.item[np.uint64(first_sibling + index)]
        for index in range(copy_count):
            trie.depth[np.uint64(node_count + index)] = trie.depth[np.uint64(first_sibling + index)] + 1
        for index in range(copy_count):
            trie.freq[np.uint64(node_count + index)] = trie.freq[np.uint64(first_sibling + index)]
        return node_count + copy_count

    max_source_depth = max_length - 1
    for node in range(first_sibling, node_count - 1):
        if trie.depth[node] > max_source_depth:
            continue
        if are_related(related_pairs, perfect_item, trie.item[node]):
            max_source_depth = to_int64(trie.depth[node])  # skips the node's subtree
        else:
            max_source_depth = max_length - 1
            if node_count == len(trie.item):
                return TRIE_FULL
            trie.item[node_count] = trie.item[node]
            trie.depth[node_count] = trie.depth[node] + 1
            trie.freq[node_count] = trie.freq[node]
            node_count += 1
    return node_count
