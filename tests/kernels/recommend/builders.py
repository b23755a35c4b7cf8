"""Hypothesis strategies for itemsets and baskets, and their conversion to the kernels' arrays."""

import numpy as np
from hypothesis import strategies as st

from armspark.kernels.tries.level_order import build_level_trie
from armspark.kernels.tries.matching import EncodedBaskets
from tests.kernels.flat_lists import flatten_lists

ENTRY_COUNT = 7


def sort_in_item_order(entries):
    """Sort by a fixed permutation: a rule lists its entries by item, which is not their numeric order."""
    return tuple(sorted(entries, key=lambda entry: entry * 3 % ENTRY_COUNT))


ENTRIES = st.integers(0, ENTRY_COUNT - 1)
ITEMSETS = st.frozensets(ENTRIES, max_size=4).map(sort_in_item_order)
# The entry -1 is an item that is not frequent.
BASKET_LISTS = st.lists(st.lists(st.integers(-1, ENTRY_COUNT - 1), unique=True), max_size=5)


def encode_baskets(baskets, segment_ids=None):
    """Return lists of entries as ``EncodedBaskets``. By default, all are in segment 0."""
    if segment_ids is None:
        segment_ids = [0] * len(baskets)
    return EncodedBaskets(*flatten_lists(baskets), np.array(segment_ids, np.int32))


def build_trie(itemsets, entry_count=ENTRY_COUNT):
    """Return the trie of ``itemsets``, and the node of each. The empty itemset's node follows the last."""
    non_empty_indices = [index for index, itemset in enumerate(itemsets) if itemset]
    non_empty_itemsets = [itemsets[index] for index in non_empty_indices]
    trie, non_empty_nodes = build_level_trie(*flatten_lists(non_empty_itemsets), entry_count)
    nodes = np.full(len(itemsets), len(trie.parent), np.int32)
    nodes[non_empty_indices] = non_empty_nodes
    return trie, nodes
