"""Itemsets as a trie in level order, in which the node of any subset can be looked up.

The children of a node are adjacent and sorted, so a look-up is one binary search for each entry. Rule
generation needs every subset that lacks one entry of a node. The *ancestor cache* derives those from the
subsets of the node's parent, with one binary search each, and reuses them for the parent's other children.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armspark.kernels.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    UInt8Array,
    lengths_to_offsets,
    to_int64,
)
from armspark.kernels.jit import compile_helper, compile_kernel

EMPTY_NODE = -1  # the node of the empty itemset
MAX_ITEMSET_SIZE = 32  # exclusive: an itemset of this size has more subsets than an int32 can number


class LevelTrie(NamedTuple):
    """A trie in which a node is an itemset: the entries of its parent, and one more.

    Nodes are sorted by size, then by parent, then by entry. Node ``e`` is the itemset of entry ``e`` alone.
    The *position* of an entry in an itemset is its index on the path from the root.

    Example:
        node         0    1    2    3       4       5       6
        itemset      {0}  {1}  {2}  {1, 0}  {2, 0}  {2, 1}  {2, 1, 0}
        parent       -1   -1   -1   1       2       2       5
        entry        0    1    2    0       0       1       0
        size         1    1    1    2       2       2       3
        first_child  3    3    4    6       6       6       7          7

    Attributes:
        parent: The parent of each node, or ``EMPTY_NODE`` for a node of one entry.
        entry: The entry that each node adds to its parent.
        size: The number of entries in each node's itemset.
        freq: The number of baskets that contain each node's itemset.
        first_child: The children of node ``n`` are ``[first_child[n], first_child[n + 1])``. So
            ``first_child[0]`` is the number of entries.
    """

    parent: Int32Array
    entry: Int32Array
    size: UInt8Array
    freq: Int64Array
    first_child: Int32Array


def link_trie_nodes(parent: Int32Array, entry: Int32Array, size: UInt8Array, freq: Int64Array) -> LevelTrie:
    """Compute ``first_child`` for the sorted columns ``parent``, ``entry``, ``size`` and ``freq``."""
    # Adding 1 makes EMPTY_NODE the first bin.
    first_child = lengths_to_offsets(np.bincount(parent + 1, minlength=len(parent) + 1))[1:]
    return LevelTrie(
        parent=parent, entry=entry, size=size, freq=freq, first_child=first_child.astype(np.int32)
    )


def build_level_trie(
    offsets: Int64Array, paths: NDArray[np.integer], entry_count: int
) -> tuple[LevelTrie, Int32Array]:
    """Build the trie that contains some itemsets, their prefixes and every single entry.

    Args:
        offsets: The bounds of each itemset in ``paths``. No itemset may be empty.
        paths: The entries of each itemset, starting at its root.
        entry_count: The number of entries in the vocabulary.

    Returns:
        The trie, in which every ``freq`` is 0, and the node of each itemset.

    Raises:
        ValueError: If an entry is not in ``[0, entry_count)``.

    Example:
        >>> trie, nodes = build_level_trie(np.array([0, 2, 4, 7]), np.array([1, 0, 2, 0, 2, 1, 0]), 3)
        >>> nodes.tolist(), trie.parent.tolist(), trie.first_child.tolist()
        ([3, 4, 6], [-1, -1, -1, 1, 2, 2, 5], [3, 3, 4, 6, 6, 6, 7, 7])
    """
    if len(paths) and not 0 <= paths.min() <= paths.max() < entry_count:
        raise ValueError(
            f"paths must contain entries between 0 and {entry_count - 1}, "
            f"but its entries range from {paths.min()} to {paths.max()}."
        )
    path_lengths = np.diff(offsets)
    node_of_path = paths[offsets[:-1]].astype(np.int32)
    parents_by_level = [np.full(entry_count, EMPTY_NODE)]
    entries_by_level = [np.arange(entry_count)]
    node_count = entry_count
    active_paths = np.arange(len(path_lengths))
    for position in range(1, path_lengths.max(initial=0)):
        active_paths = active_paths[path_lengths[active_paths] > position]
        # An edge is parent * entry_count + entry, so the distinct edges are this level's nodes, in order.
        edges = node_of_path[active_paths] * np.int64(entry_count) + paths[offsets[active_paths] + position]
        distinct_edges, edge_indices = np.unique(edges, return_inverse=True)
        node_of_path[active_paths] = node_count + edge_indices
        parents_by_level.append(distinct_edges // entry_count)
        entries_by_level.append(distinct_edges % entry_count)
        node_count += len(distinct_edges)

    level_lengths = [len(parents) for parents in parents_by_level]
    size = np.repeat(np.arange(1, len(level_lengths) + 1, dtype=np.uint8), level_lengths)
    parent = np.concatenate(parents_by_level, dtype=np.int32)
    entry = np.concatenate(entries_by_level, dtype=np.int32)
    return link_trie_nodes(parent, entry, size, np.zeros(node_count, np.int64)), node_of_path


@compile_helper
def find_child(first_child: Int32Array, entry_of_node: Int32Array, node: int, entry: int) -> int:
    """Find the child of a node that adds an entry, by a binary search without branches.

    Args:
        first_child: ``LevelTrie.first_child``.
        entry_of_node: ``LevelTrie.entry``.
        node: A node that has children, or ``EMPTY_NODE``.
        entry: The entry to add.

    Returns:
        The child that adds ``entry`` or, if there is none, another child of ``node``.
    """
    if node == EMPTY_NODE:
        return entry
    child = to_int64(first_child[node])
    candidate_count = first_child[node + 1] - child
    while candidate_count > 1:
        half = candidate_count >> 1
        child += half * (entry_of_node[child + half] <= entry)
        candidate_count -= half
    return child


def allocate_ancestor_cache() -> Int64Array:
    """Return an empty cache for ``update_ancestor_cache``: a flat square matrix of nodes.

    It has ``MAX_ITEMSET_SIZE`` columns. Row 0 is the path to the current node: column ``p`` is its ancestor
    of size ``p + 1``, or the node itself. Row ``s`` belongs to the node of size ``s`` on that path: column
    ``p`` is that itemset without the entry at position ``p``.

    Example:
        After an update for the node {2, 1, 0}:

        row 0    {2}     {2, 1}  {2, 1, 0}
        row 1    {}
        row 2    {1}     {2}
        row 3    {1, 0}  {2, 0}  {2, 1}
    """
    return np.full(MAX_ITEMSET_SIZE * MAX_ITEMSET_SIZE, EMPTY_NODE, np.int64)


@compile_helper
def update_ancestor_cache(trie: LevelTrie, ancestor_cache: Int64Array, node: int) -> None:
    """Make the cache describe a node. Adjacent nodes share most ancestors, whose rows are kept.

    Args:
        trie: It must contain every subset of ``node``.
        ancestor_cache: Updated. ``allocate_ancestor_cache`` describes its layout.
        node: Not lower than the node of the previous call with this cache.
    """
    size = to_int64(trie.size[node])
    cached_size = size
    while cached_size > 0 and ancestor_cache[cached_size - 1] != node:
        cached_size -= 1
        ancestor_cache[cached_size] = node
        node = trie.parent[node]
    for last_position in range(cached_size, size):
        parent_row = last_position * MAX_ITEMSET_SIZE
        row = (last_position + 1) * MAX_ITEMSET_SIZE
        # Each subset of the parent, extended by the last entry, is a subset of this ancestor.
        for position in range(last_position):
            parent_subset = ancestor_cache[parent_row + position]
            last_entry = to_int64(trie.entry[ancestor_cache[last_position]])
            ancestor_cache[row + position] = find_child(
                trie.first_child, trie.entry, parent_subset, last_entry
            )
        ancestor_cache[row + last_position] = trie.parent[ancestor_cache[last_position]]


def mark_subsumed(trie: LevelTrie, superset_ranges: Iterable[range], *, is_closed: bool) -> BoolArray:
    """Mark the nodes that are not closed, or not maximal, because of some supersets.

    If any superset subsumes an itemset, then so does one with exactly one more entry. Only those are tested.

    Args:
        trie: It must contain every subset of its nodes.
        superset_ranges: Ascending ranges of the nodes to take as supersets.
        is_closed: True to mark only a subset that has the count of its superset, and so is not closed. False
            to mark every subset, which is not maximal.

    Returns:
        One flag for each node.
    """
    is_subsumed = np.zeros(len(trie.parent), np.bool_)
    ancestor_cache = allocate_ancestor_cache()
    for nodes in superset_ranges:
        mark_subsets(trie, ancestor_cache, nodes.start, nodes.stop, is_closed, is_subsumed)
    return is_subsumed


@compile_kernel
def mark_subsets(
    trie: LevelTrie,
    ancestor_cache: Int64Array,
    start_node: int,
    stop_node: int,
    requires_equal_freq: bool,
    is_marked: BoolArray,
) -> None:
    """For each node in a range, mark its subsets that have one entry fewer.

    Args:
        trie: It must contain every subset of its nodes.
        ancestor_cache: Updated. See ``update_ancestor_cache``.
        start_node: The first node of the range.
        stop_node: The node after its last.
        requires_equal_freq: Mark only the subsets that have the same count as the node.
        is_marked: Updated: one flag for each node of ``trie``. No flag is cleared.
    """
    for node in range(start_node, stop_node):
        update_ancestor_cache(trie, ancestor_cache, node)
        size = to_int64(trie.size[node])
        row = size * MAX_ITEMSET_SIZE
        for cache_index in range(row, row + size):
            subset = ancestor_cache[cache_index]
            if subset != EMPTY_NODE and (not requires_equal_freq or trie.freq[subset] == trie.freq[node]):
                is_marked[subset] = True


@compile_kernel
def write_node_items(
    trie: LevelTrie,
    item_of_entry: Int32Array,
    nodes: Int32Array,
    omitted_stops: Int32Array,
    omitted_items: Int32Array,
    sorted_items: Int32Array,
    output_items: Int32Array,
) -> None:
    """Write the items of each node in ascending order, except those in the node's list of omitted items.

    The rules of an itemset are adjacent, so its items are sorted once for all their antecedents.

    Args:
        trie: The itemsets.
        item_of_entry: The item id of each entry.
        nodes: The nodes to write.
        omitted_stops: For each of ``nodes``, the end of its list in ``omitted_items``.
        omitted_items: Concatenated lists of item ids. Each is an ascending subset of its node's items.
        sorted_items: Scratch of ``MAX_ITEMSET_SIZE`` elements: the items of the current node.
        output_items: Output: the concatenated lists of item ids.
    """
    write_index = 0
    omitted_index = 0
    size = 0
    sorted_node = EMPTY_NODE
    for row in range(len(nodes)):
        node = nodes[row]
        if node != sorted_node:
            # Insertion sort of the items on the path to the root.
            sorted_node = node
            size = 0
            while node != EMPTY_NODE:
                item = item_of_entry[trie.entry[node]]
                index = size
                while index > 0 and sorted_items[index - 1] > item:
                    sorted_items[index] = sorted_items[index - 1]
                    index -= 1
                sorted_items[index] = item
                size += 1
                node = trie.parent[node]
        for index in range(size):
            if omitted_index < omitted_stops[row] and omitted_items[omitted_index] == sorted_items[index]:
                omitted_index += 1
            else:
                output_items[write_index] = sorted_items[index]
                write_index += 1
