"""Itemsets as a trie in preorder, which is the form in which the search writes them.

A path runs from an itemset's rarest item to its most frequent, and siblings are in ascending order of rank.
Two tries therefore list the itemsets that they share in the same order, and can be merged in one pass, like
two sorted lists.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, UInt8Array
from armspark.kernels.jit import compile_kernel


class PreorderTrie(NamedTuple):
    """A trie with one element of each array for each node. A node's parent is the last node of lower depth.

    Example:
        node     0    1    2       3    4       5       6
        item     1    2    1       3    1       2       1
        depth    1    1    2       1    2       2       3
        itemset  {1}  {2}  {2, 1}  {3}  {3, 1}  {3, 2}  {3, 2, 1}

    Attributes:
        item: The rank that the node adds to its parent's itemset.
        depth: The number of items in the node's itemset. Roots have depth 1.
        freq: The number of baskets that contain the itemset.
    """

    item: Int32Array
    depth: UInt8Array
    freq: Int64Array


def allocate_trie(node_count: int) -> PreorderTrie:
    """Return a trie of ``node_count`` uninitialized nodes."""
    return PreorderTrie(
        item=np.empty(node_count, np.int32),
        depth=np.empty(node_count, np.uint8),
        freq=np.empty(node_count, np.int64),
    )


def select_nodes(trie: PreorderTrie, nodes: BoolArray | NDArray[np.integer] | slice) -> PreorderTrie:
    """Return the ``nodes`` of ``trie`` as a trie. They must include all their ancestors."""
    return PreorderTrie(item=trie.item[nodes], depth=trie.depth[nodes], freq=trie.freq[nodes])


def concatenate_tries(tries: list[PreorderTrie]) -> PreorderTrie:
    """Concatenate ``tries`` that have no root in common. An empty list gives an empty trie."""
    tries = [allocate_trie(0), *tries]
    return PreorderTrie(
        item=np.concatenate([trie.item for trie in tries]),
        depth=np.concatenate([trie.depth for trie in tries]),
        freq=np.concatenate([trie.freq for trie in tries]),
    )


def get_node_roots(trie: PreorderTrie) -> Int32Array:
    """Return the rank of the root, which is the rarest item, of each node of ``trie``."""
    root_nodes = np.flatnonzero(trie.depth == 1)
    subtree_sizes = np.diff(root_nodes, append=len(trie.depth))
    return np.repeat(trie.item[root_nodes], subtree_sizes)


def mark_ancestors(trie: PreorderTrie, is_selected: BoolArray) -> BoolArray:
    """Return a copy of the node mask ``is_selected`` that also selects each node's ancestors in ``trie``."""
    is_selected = is_selected.copy()
    for depth in range(trie.depth.max(initial=0), 1, -1):
        parent_level = np.flatnonzero(trie.depth == depth - 1)
        selected_children = np.flatnonzero(is_selected & (trie.depth == depth))
        is_selected[parent_level[np.searchsorted(parent_level, selected_children) - 1]] = True
    return is_selected


def merge_tries(left: PreorderTrie, right: PreorderTrie) -> tuple[PreorderTrie, Int64Array, Int64Array]:
    """Return the union of two tries, in which a node of both has the sum of their counts.

    Args:
        left: A trie whose roots are in ascending order.
        right: Another such trie.

    Returns:
        The union, the index in it of each node of ``left``, and that of each node of ``right``.
    """
    left_targets = np.empty(len(left.item), np.int64)
    right_targets = np.empty(len(right.item), np.int64)
    union = allocate_trie(align_tries(left, right, left_targets, right_targets))
    union.freq[:] = 0
    for source, targets in ((left, left_targets), (right, right_targets)):
        union.item[targets] = source.item
        union.depth[targets] = source.depth
        union.freq[targets] += source.freq
    return union, left_targets, right_targets


@compile_kernel
def align_tries(
    left: PreorderTrie, right: PreorderTrie, left_targets: Int64Array, right_targets: Int64Array
) -> int:
    """Compute the index of each node of two tries in their union.

    Of the next node of each trie, the deeper one comes first. At equal depth they are siblings, and the one
    with the lower item comes first.

    Args:
        left: A trie whose roots are in ascending order.
        right: Another such trie.
        left_targets: Output: the index in the union of each node of ``left``.
        right_targets: Output: the same for ``right``.

    Returns:
        The number of nodes in the union.
    """
    left_node = 0
    right_node = 0
    union_size = 0
    while left_node < len(left_targets) or right_node < len(right_targets):
        # A node's priority is positive, so a trie that has no more nodes is never chosen.
        left_priority = 0
        right_priority = 0
        if left_node < len(left_targets):
            left_priority = (np.int64(left.depth[left_node]) << 32) - left.item[left_node]
        if right_node < len(right_targets):
            right_priority = (np.int64(right.depth[right_node]) << 32) - right.item[right_node]
        if left_priority >= right_priority:
            left_targets[left_node] = union_size
            left_node += 1
        if right_priority >= left_priority:
            right_targets[right_node] = union_size
            right_node += 1
        union_size += 1
    return union_size
