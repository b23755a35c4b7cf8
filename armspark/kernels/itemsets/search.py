"""Find all frequent itemsets of some roots.

The rows are projected on each root. If a cost estimate favors bitmaps, Eclat searches the projection.
Otherwise the kernel returns to Python, which allocates a new level and projects again on each of the
projection's items. Projecting on an item that is in a large fraction of the rows saves little, so these
*dense items* skip the projection, and share one set of bitmaps of all rows.
"""

import math
from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import WORD_MASK, WORD_SHIFT, Int32Array, Int64Array, to_int64
from armspark.kernels.itemsets.eclat import (
    MAX_SEARCH_DEPTH,
    NEEDS_PROJECTION,
    TRIE_FULL,
    ExtensionStack,
    allocate_extension_stack,
    fill_stack_bitmaps,
    get_stack_capacity,
    grow_itemsets,
    push_extensions,
)
from armspark.kernels.itemsets.projection import (
    PrefixIndex,
    ProjectionBuffers,
    allocate_projection,
    build_prefix_index,
    count_rows_per_rank,
    project_on_root,
)
from armspark.kernels.itemsets.related_pairs import NO_RELATED_PAIRS, RelatedPairs
from armspark.kernels.itemsets.weighted_rows import (
    WeightedRows,
    allocate_bitmaps,
    build_weighted_rows,
    fill_weighted_bitmaps,
    intersect_bitmaps,
    plan_bitmap_layout,
)
from armspark.kernels.jit import compile_helper, compile_kernel
from armspark.kernels.tries.preorder import PreorderTrie, allocate_trie, select_nodes

# The capacity of all bitmaps together, in words.
MAX_BITMAP_WORDS = 1 << 24
_BASE_BITMAP_WORDS = 4096
_BITMAP_WORDS_PER_ROW_ELEMENT = 16

# The capacity of the extension stack, in slots.
_BASE_STACK_SLOTS = 8192
_STACK_SLOTS_PER_RANK = 4

# The initial trie capacity in nodes, as (min, max). A root that overflows the trie is searched again in a
# larger one, whereas capacity that is never written uses no physical memory.
INITIAL_TRIE_CAPACITY_RANGE = (1 << 18, 1 << 24)
_TRIE_NODES_PER_ROW_ELEMENT = 32
_TRIE_GROWTH_FACTOR = 8

# Approximate costs, in nanoseconds, that choose between another projection and bitmaps.
PROJECTION_COST = 40_000
PAIR_IN_ROW_COST = 5
INTERSECTION_COST = 3
WORDS_PER_NANOSECOND = 4

DENSE_ITEM_MIN_SUPPORT = 0.4  # as a fraction of the rows


class DenseItems(NamedTuple):
    """The most frequent ranks, which are not projected on. They share bitmaps of all distinct rows.

    Example:
        With ``item_count = 2``, the rows ``[0, 1, 2, 5, 0, 1, 2, 7, 0, 1, 6]`` become {1, 2} with the weight
        2 and {1} with the weight 1.

    Attributes:
        item_count: The ranks from 1 to this one are dense.
        rows: All rows, with only those ranks.
    """

    item_count: int
    rows: WeightedRows


_NO_DENSE_ITEMS = DenseItems(
    item_count=0,
    rows=WeightedRows(
        offsets=np.zeros(1, np.int64), items=np.empty(0, np.int32), weights=np.empty(0, np.int64)
    ),
)


class _SearchLevel:
    """The rows that contain one itemset of ``depth - 1`` items, indexed for projection."""

    def __init__(
        self,
        *,
        rows: Int32Array,
        row_counts: Int64Array,
        rank_of_item: Int32Array,
        freq: Int64Array,
        roots: Int32Array,
        depth: int,
        dense_items: DenseItems,
    ) -> None:
        """Index the rows, and allocate the buffers for their projections.

        Args:
            rows: Concatenated rows. Their items are ranks at depth 1, and codes of a projection below it.
            row_counts: The result of ``count_rows_per_rank`` for ``rows``.
            rank_of_item: The rank of each item.
            freq: For each item, the count of the level's itemset with that item added.
            roots: The items that will be searched.
            depth: The depth in the trie of those items.
            dense_items: The items that need no prefixes.
        """
        self.rank_of_item = rank_of_item
        self.freq = freq
        self.depth = depth
        self.dense_items = dense_items
        self.prefixes = build_prefix_index(rows, roots[roots > dense_items.item_count], row_counts)
        self.projection = allocate_projection(len(rows), len(rank_of_item) - 1)

    def create_child(self, rows_length: int, codes: Int32Array) -> "_SearchLevel":
        """Return the level of the current projection, which has ``rows_length`` elements and ``codes``.

        The child refers to this level's buffers, so it is valid only until the next projection.
        """
        rows = self.projection.rows[:rows_length]
        return _SearchLevel(
            rows=rows,
            row_counts=count_rows_per_rank(rows, len(codes)),
            rank_of_item=self.rank_of_item[self.projection.item_of_code[: len(codes) + 1]],
            freq=self.projection.freq_of_code,
            roots=codes,
            depth=self.depth + 1,
            dense_items=_NO_DENSE_ITEMS,
        )


class FrequentItemsetSearch:
    """A search of one set of rows, which can be repeated with different roots and thresholds.

    Example:
        >>> rows = np.array([0, 1, 2, 3, 0, 1, 3, 0, 1, 2], np.int32)
        >>> roots = np.array([2, 3], np.int32)
        >>> search = FrequentItemsetSearch(rows, np.array([0, 3, 2, 2]), roots, None)
        >>> (trie,), completed_count = search.mine_roots(roots, 2, 100)
        >>> trie.item.tolist(), trie.depth.tolist(), trie.freq.tolist()
        ([2, 1, 3, 1], [1, 2, 1, 2], [2, 2, 2, 2])
    """

    def __init__(
        self,
        rows: Int32Array,
        freq: Int64Array,
        roots: Int32Array,
        max_length: int | None,
        related_pairs: RelatedPairs = NO_RELATED_PAIRS,
    ) -> None:
        """Index the rows, and allocate the search's memory.

        Args:
            rows: Concatenated rows of ranks, as ``partition_rows`` returns them.
            freq: The count to report for each rank alone. Element 0 is not used.
            roots: All ranks that may be searched as roots.
            max_length: The maximum number of items in an itemset, or None for no limit.
            related_pairs: The pairs of ranks that no itemset may contain.

        Raises:
            ValueError: If ``rows`` is too long, or has a rank that ``freq`` does not have.
        """
        self._max_length = min(max_length or MAX_SEARCH_DEPTH, MAX_SEARCH_DEPTH)
        row_counts = count_rows_per_rank(rows, len(freq) - 1)
        word_capacity = min(MAX_BITMAP_WORDS, _BASE_BITMAP_WORDS + _BITMAP_WORDS_PER_ROW_ELEMENT * len(rows))
        bitmaps = allocate_bitmaps(word_capacity, max_basket_count=int(row_counts[0]))
        slot_count = _BASE_STACK_SLOTS + _STACK_SLOTS_PER_RANK * len(freq)
        self._stack = allocate_extension_stack(slot_count, bitmaps, related_pairs)
        self._top_level = _SearchLevel(
            rows=rows,
            row_counts=row_counts,
            rank_of_item=np.arange(len(freq), dtype=np.int32),
            freq=freq,
            roots=roots,
            depth=1,
            dense_items=_select_dense_items(rows, row_counts, roots, self._stack),
        )

    def mine_roots(
        self, roots: Int32Array, min_count: int, node_budget: int
    ) -> tuple[list[PreorderTrie], int]:
        """Search roots in order, until all are complete or one exceeds the budget.

        Args:
            roots: A subset of the constructor's ``roots``.
            min_count: The minimum count of an itemset of two or more items.
            node_budget: The maximum number of nodes in all returned tries together.

        Returns:
            Tries with the subtrees of the completed roots, and the number of those roots.
        """
        tries: list[PreorderTrie] = []
        completed_count = 0
        estimated_node_count = _TRIE_NODES_PER_ROW_ELEMENT * len(self._top_level.prefixes.rows)
        capacity = int(np.clip(estimated_node_count, *INITIAL_TRIE_CAPACITY_RANGE))
        while True:
            trie = allocate_trie(min(capacity, node_budget))
            root_count, node_count = self._search_level(
                self._top_level, roots[completed_count:], min_count, trie, node_count=0
            )
            tries.append(select_nodes(trie, slice(node_count)))
            completed_count += root_count
            if completed_count == len(roots) or node_budget <= capacity:
                return tries, completed_count
            node_budget -= node_count
            capacity *= _TRIE_GROWTH_FACTOR

    def sample_counts(self, roots: Int32Array, min_count: int, node_budget: int) -> tuple[Int64Array, bool]:
        """Search until a budget is exhausted, and return only the counts.

        Args:
            roots: A subset of the constructor's ``roots``.
            min_count: The minimum count of an itemset of two or more items.
            node_budget: The capacity of the trie, in addition to one node for each root.

        Returns:
            The counts of the first itemsets of two or more items, and whether there are no others.
        """
        trie = allocate_trie(node_budget + len(roots))
        completed_count, node_count = self._search_level(
            self._top_level, roots, min_count, trie, node_count=0
        )
        is_complete = completed_count == len(roots)
        # An incomplete search has filled the trie, and the nodes of its last root are also valid.
        if is_complete:
            trie = select_nodes(trie, slice(node_count))
        return trie.freq[trie.depth > 1], is_complete

    def _search_level(
        self, level: _SearchLevel, roots: Int32Array, min_count: int, trie: PreorderTrie, node_count: int
    ) -> tuple[int, int]:
        """Append the subtrees of ``roots`` to the first ``node_count`` nodes of ``trie``, until it is full.

        Returns:
            The number of completed roots, and the number of nodes in use after the last of them.
        """
        completed_count = 0
        while completed_count < len(roots):
            completed_count, node_count, rows_length, code_count = search_roots(
                level.prefixes,
                level.rank_of_item,
                level.freq,
                level.dense_items,
                roots,
                completed_count,
                min_count,
                level.depth,
                self._max_length,
                level.projection,
                self._stack,
                trie,
                node_count,
            )
            if code_count == 0:
                break
            # The kernel has written the root's node, and its projection must be projected again.
            codes = np.arange(1, code_count + 1, dtype=np.int32)
            child_level = level.create_child(rows_length, codes)
            completed_code_count, new_node_count = self._search_level(
                child_level, codes, min_count, trie, node_count + 1
            )
            if completed_code_count < code_count:
                break
            completed_count += 1
            node_count = new_node_count
        return completed_count, node_count


def _select_dense_items(
    rows: Int32Array, row_counts: Int64Array, roots: Int32Array, stack: ExtensionStack
) -> DenseItems:
    """Select the ranks up to the highest root with ``DENSE_ITEM_MIN_SUPPORT``, as far as ``stack`` allows."""
    is_dense_root = row_counts[roots] >= DENSE_ITEM_MIN_SUPPORT * row_counts[0]
    max_dense_root = int(roots[is_dense_root].max(initial=0))
    max_word_count = len(stack.bitmaps.weight_shifts)
    slot_capacity = min(len(stack.item), len(stack.bitmaps.bits) // max_word_count)
    # Each level of the stack is shorter than the previous one, so n items need at most n * (n + 1) / 2 slots.
    item_count = min(max_dense_root, math.isqrt(2 * slot_capacity) - 1)
    if item_count <= 1:
        return _NO_DENSE_ITEMS
    return DenseItems(item_count=item_count, rows=build_weighted_rows(rows, item_count))


@compile_kernel
def search_roots(
    prefixes: PrefixIndex,
    rank_of_item: Int32Array,
    freq: Int64Array,
    dense_items: DenseItems,
    roots: Int32Array,
    root_index: int,
    min_count: int,
    depth: int,
    max_length: int,
    projection: ProjectionBuffers,
    stack: ExtensionStack,
    trie: PreorderTrie,
    node_count: int,
) -> tuple[int, int, int, int]:
    """Append roots and their subtrees to a trie, until it is full or a projection must be projected again.

    Args:
        prefixes: The level's rows, indexed for each of ``roots`` that is not dense.
        rank_of_item: The rank of each item of those rows.
        freq: For each item, the count to store in its node as a root.
        dense_items: The items that are searched without a projection.
        roots: The items to search, in order.
        root_index: Index in ``roots`` of the first one to search.
        min_count: The minimum count of an itemset below a root.
        depth: The depth in the trie of the roots.
        max_length: The maximum number of items in an itemset, at most ``MAX_SEARCH_DEPTH``.
        projection: Output: the projection on the last root that was projected on.
        stack: Scratch.
        trie: Output, from node ``node_count`` on.
        node_count: The number of nodes in use in ``trie``.

    Returns:
        ``(root_index, node_count, rows_length, code_count)``. The first two are the index of the first
        incomplete root, and the number of nodes before its node. If that root's projection must be projected
        again, its node has been written, and the last two are the number of elements in ``projection.rows``
        and the number of codes. Otherwise they are 0.
    """
    has_dense_bitmaps = False
    word_count = 0
    while root_index < len(roots) and node_count < len(trie.item):
        root = to_int64(roots[root_index])
        trie.item[node_count] = rank_of_item[root]
        trie.depth[node_count] = depth
        trie.freq[node_count] = freq[root]
        new_node_count = node_count + 1
        prefix_count = prefixes.root_stop[root] - prefixes.root_start[root]
        is_dense = root <= dense_items.item_count
        if depth < max_length and (is_dense or prefix_count >= min_count):
            # Put the root's extensions in the slots [start_slot, stop_slot).
            if is_dense:
                if not has_dense_bitmaps:
                    word_count = _push_dense_items(rank_of_item, dense_items, stack)
                rows_length = 0
                start_slot = dense_items.item_count
                stop_slot = push_extensions(stack, to_int64(0), root - 1, start_slot, word_count, min_count)
            else:
                rows_length, code_count = project_on_root(
                    prefixes, root, min_count, rank_of_item, stack.related_pairs, projection
                )
                start_slot = 0
                stop_slot = code_count
                # The last item of an itemset of max_length needs only its count, and no bitmap.
                bitmap_rows_length = rows_length if depth + 1 < max_length else 0
                word_count = _plan_projection_bitmaps(projection, bitmap_rows_length, code_count, stack)
                if word_count == NEEDS_PROJECTION:
                    return root_index, node_count, rows_length, code_count
                _push_projected_items(
                    projection, bitmap_rows_length, code_count, word_count, rank_of_item, prefix_count, stack
                )
            has_dense_bitmaps = is_dense

            new_node_count = grow_itemsets(
                stack,
                start_slot,
                stop_slot,
                word_count,
                min_count,
                depth + 1,
                max_length,
                trie,
                new_node_count,
            )
            # Dense items always fit on the stack, so this is a projection, and stop_slot is its code count.
            if new_node_count == NEEDS_PROJECTION:
                return root_index, node_count, rows_length, stop_slot
            if new_node_count == TRIE_FULL:
                break
        root_index += 1
        node_count = new_node_count
    return root_index, node_count, 0, 0


@compile_helper
def _push_dense_items(rank_of_item: Int32Array, dense_items: DenseItems, stack: ExtensionStack) -> int:
    """Put the dense items at the bottom of the stack, with bitmaps of all rows.

    Args:
        rank_of_item: The rank of each item.
        dense_items: The items and their rows.
        stack: Output: slot ``i - 1`` gets item ``i``.

    Returns:
        The number of words in one bitmap.
    """
    row_count = len(dense_items.rows.weights)
    word_count = plan_bitmap_layout(dense_items.rows, row_count, stack.bitmaps)
    fill_weighted_bitmaps(dense_items.rows, row_count, dense_items.item_count, word_count, stack.bitmaps)
    for slot in range(dense_items.item_count):
        stack.item[slot] = rank_of_item[slot + 1]
        # Intersecting a bitmap with itself counts it.
        stack.freq[slot] = intersect_bitmaps(stack.bitmaps, slot, slot, slot, word_count)
        stack.is_perfect[slot] = False
    return word_count


@compile_helper
def _push_projected_items(
    projection: ProjectionBuffers,
    rows_length: int,
    code_count: int,
    word_count: int,
    rank_of_item: Int32Array,
    prefix_count: int,
    stack: ExtensionStack,
) -> None:
    """Put the items that are frequent with a root at the bottom of the stack, with bitmaps of its projection.

    Args:
        projection: The projection on the root.
        rows_length: The number of elements of ``projection.rows`` to put in the bitmaps.
        code_count: The number of codes in the projection.
        word_count: Words in one bitmap.
        rank_of_item: The rank of each item of the rows that were projected.
        prefix_count: The number of the root's prefixes. An item that is in all of them is perfect.
        stack: Output: slot ``c - 1`` gets code ``c``.
    """
    fill_stack_bitmaps(projection.rows, rows_length, code_count, word_count, stack)
    for slot in range(code_count):
        stack.item[slot] = rank_of_item[projection.item_of_code[slot + 1]]
        stack.freq[slot] = projection.freq_of_code[slot + 1]
        stack.is_perfect[slot] = stack.freq[slot] == prefix_count


@compile_helper
def _plan_projection_bitmaps(
    projection: ProjectionBuffers, rows_length: int, code_count: int, stack: ExtensionStack
) -> int:
    """Choose between bitmaps and another projection, by the estimated cost of counting all pairs.

    Args:
        projection: The projection on a root.
        rows_length: The number of elements of ``projection.rows`` to put in the bitmaps.
        code_count: The number of codes in the projection.
        stack: Only its capacity is read.

    Returns:
        The number of words in one bitmap, or ``NEEDS_PROJECTION`` if bitmaps cost more or do not fit.
    """
    row_count = 0
    pair_count = 0
    position_in_row = 0
    for index in range(rows_length):
        is_row_start = projection.rows[index] == 0
        row_count += is_row_start
        position_in_row = 0 if is_row_start else position_in_row + 1
        pair_count += position_in_row
    word_count = (row_count + WORD_MASK) >> WORD_SHIFT
    bitmap_cost = code_count * code_count // 2 * (INTERSECTION_COST + word_count // WORDS_PER_NANOSECOND)
    is_projection_cheaper = rows_length > 0 and bitmap_cost > PROJECTION_COST + pair_count * PAIR_IN_ROW_COST
    if is_projection_cheaper or code_count > get_stack_capacity(stack, word_count):
        return NEEDS_PROJECTION
    return word_count
