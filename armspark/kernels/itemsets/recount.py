"""Count known itemsets in some rows. This is the kernel of SON's second pass.

For each root, the prefixes are converted to one bitmap for each item of the root's subtree. The subtree is
then traversed in preorder, with one intersection for each node: its parent's bitmap and its item's. The
prefixes are processed in blocks, so that the bitmaps stay in the processor's cache.

The bitmaps have these indices:

    0                        receives the bits of the items that are not in the subtree; never read
    2 to MAX_SEARCH_DEPTH    the itemset at that depth on the path to the current node
    from _FIRST_ITEM_BITMAP  one for each item of the subtree
"""

import numpy as np

from armspark.kernels.arrays import WORD_BITS, WORD_MASK, WORD_SHIFT, Int32Array, Int64Array, to_int64
from armspark.kernels.itemsets.eclat import MAX_SEARCH_DEPTH
from armspark.kernels.itemsets.projection import (
    PREFETCH_DISTANCE,
    PrefixIndex,
    build_prefix_index,
    count_rows_per_rank,
)
from armspark.kernels.itemsets.weighted_rows import (
    WeightedBitmaps,
    allocate_bitmaps,
    intersect_bitmaps,
    set_bit,
)
from armspark.kernels.jit import compile_helper, compile_kernel, prefetch
from armspark.kernels.tries.preorder import PreorderTrie

BLOCK_WORDS = 64  # in one bitmap of a full block
_BLOCK_ROWS = WORD_BITS * BLOCK_WORDS
_FIRST_ITEM_BITMAP = MAX_SEARCH_DEPTH + 1


def recount_itemsets(rows: Int32Array, max_rank: int, candidates: PreorderTrie) -> Int64Array:
    """Count the rows that contain each candidate.

    Args:
        rows: Concatenated rows of ranks.
        max_rank: The highest rank in the segment.
        candidates: The itemsets to count. Their ``freq`` is ignored.

    Returns:
        One count for each node of ``candidates``. It is 0 for the roots, which are not counted.

    Raises:
        ValueError: If ``rows`` is too long, or has a rank above ``max_rank``.
    """
    root_nodes = np.flatnonzero(candidates.depth == 1)
    subtree_offsets = np.append(root_nodes, len(candidates.depth))
    max_item_count = min(max_rank, np.diff(subtree_offsets).max(initial=0))
    trie = PreorderTrie(
        item=candidates.item, depth=candidates.depth, freq=np.zeros(len(candidates.item), np.int64)
    )
    bitmaps = allocate_bitmaps((_FIRST_ITEM_BITMAP + max_item_count) * BLOCK_WORDS, _BLOCK_ROWS)
    prefixes = build_prefix_index(rows, candidates.item[root_nodes], count_rows_per_rank(rows, max_rank))
    count_subtrees(prefixes, trie, subtree_offsets, np.zeros(max_rank + 1, np.int32), bitmaps)
    return trie.freq


@compile_kernel
def count_subtrees(
    prefixes: PrefixIndex,
    trie: PreorderTrie,
    subtree_offsets: Int64Array,
    bitmap_of_rank: Int32Array,
    bitmaps: WeightedBitmaps,
) -> None:
    """Count the rows that contain the itemset of each node below a root.

    Args:
        prefixes: The rows, indexed for each root of ``trie``.
        trie: Updated: the counts are added to ``freq``.
        subtree_offsets: The node of each root, followed by the number of nodes.
        bitmap_of_rank: Scratch, all 0 before and after: the index of each rank's bitmap.
        bitmaps: Scratch, with ``BLOCK_WORDS`` words for each index in use, and weight shifts of 0.
    """
    for subtree in range(len(subtree_offsets) - 1):
        root = trie.item[subtree_offsets[subtree]]
        start_node = subtree_offsets[subtree] + 1
        stop_node = subtree_offsets[subtree + 1]

        bitmap_count = to_int64(_FIRST_ITEM_BITMAP)
        for node in range(start_node, stop_node):
            if bitmap_of_rank[trie.item[node]] == 0:
                bitmap_of_rank[trie.item[node]] = bitmap_count
                bitmap_count += 1

        for first_prefix in range(prefixes.root_start[root], prefixes.root_stop[root], _BLOCK_ROWS):
            prefix_count = min(_BLOCK_ROWS, prefixes.root_stop[root] - first_prefix)
            word_count = _fill_block_bitmaps(
                prefixes, first_prefix, prefix_count, bitmap_of_rank, bitmap_count, bitmaps
            )
            for node in range(start_node, stop_node):
                depth = to_int64(trie.depth[node])
                item_bitmap = to_int64(bitmap_of_rank[trie.item[node]])
                # The root is in every row of the block, so at depth 2 the item's bitmap is only copied.
                parent_bitmap = item_bitmap if depth == 2 else depth - 1
                trie.freq[node] += intersect_bitmaps(bitmaps, parent_bitmap, item_bitmap, depth, word_count)

        for node in range(start_node, stop_node):
            bitmap_of_rank[trie.item[node]] = 0


@compile_helper
def _fill_block_bitmaps(
    prefixes: PrefixIndex,
    first_prefix: int,
    prefix_count: int,
    bitmap_of_rank: Int32Array,
    bitmap_count: int,
    bitmaps: WeightedBitmaps,
) -> int:
    """Build the items' bitmaps for one block of prefixes, with one bit for each prefix.

    Args:
        prefixes: The index of the rows.
        first_prefix: The number of the block's first prefix.
        prefix_count: The number of prefixes in the block.
        bitmap_of_rank: The index of each rank's bitmap, or 0 if the rank is not needed.
        bitmap_count: The index after that of the last item's bitmap.
        bitmaps: Output: the bitmaps ``[_FIRST_ITEM_BITMAP, bitmap_count)``.

    Returns:
        The number of words in one bitmap.
    """
    word_count = (prefix_count + WORD_MASK) >> WORD_SHIFT
    for word in range(_FIRST_ITEM_BITMAP * word_count, bitmap_count * word_count):
        bitmaps.bits[word] = 0
    for bit in range(prefix_count):
        prefix = first_prefix + bit
        if bit + PREFETCH_DISTANCE < prefix_count:
            prefetch(prefixes.rows, prefixes.spans[2 * (prefix + PREFETCH_DISTANCE)])
        for index in range(prefixes.spans[2 * prefix] + 1, prefixes.spans[2 * prefix + 1]):
            rank = np.uint32(prefixes.rows[np.uint64(index)])
            set_bit(bitmaps, to_int64(bitmap_of_rank[rank]), bit, word_count)
    return word_count
