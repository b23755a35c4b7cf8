"""Search small logs of ranks with the kernels, and list the itemsets of the resulting tries."""

from unittest import mock

import numpy as np
from hypothesis import strategies as st

from armspark.kernels.arrays import lengths_to_offsets
from armspark.kernels.itemsets import search
from armspark.kernels.itemsets.prefixes import partition_rows
from armspark.kernels.tries.preorder import concatenate_tries
from tests.support import oracle

MAX_RANK = 8
LARGE_NODE_BUDGET = 10**6

basket_lists = st.lists(st.frozensets(st.integers(1, MAX_RANK)), min_size=1, max_size=80)


def partition_baskets(baskets, max_rank=MAX_RANK, slice_count=1):
    """Return the ``(rows, roots)`` of each slice, and the count of each rank. An item is its own rank."""
    codes = np.array([item for basket in baskets for item in basket], np.int32)
    offsets = lengths_to_offsets(np.array([len(basket) for basket in baskets]))
    ranks = np.arange(max_rank + 1, dtype=np.int32)
    chunk_of_basket = np.zeros(len(baskets), np.int32)
    slice_of_rank = np.where(ranks > 0, ranks % slice_count, -1).astype(np.int32)
    rows_by_slice = partition_rows(offsets, codes, ranks, chunk_of_basket, slice_of_rank, (1, slice_count))
    slices = [(rows_by_slice[index], ranks[slice_of_rank == index]) for index in range(slice_count)]
    return slices, np.bincount(codes, minlength=max_rank + 1)


def mine_trie(
    baskets,
    min_count,
    max_length=None,
    *,
    max_rank=MAX_RANK,
    slice_count=1,
    dense_min_support=0.4,
    max_bitmap_words=10**6,
):
    """Search every slice of ``baskets`` completely, and return their concatenated tries."""
    slices, rank_counts = partition_baskets(baskets, max_rank, slice_count)
    tries = []
    for rows, roots in slices:
        with mock.patch.multiple(
            search, DENSE_ITEM_MIN_SUPPORT=dense_min_support, MAX_BITMAP_WORDS=max_bitmap_words
        ):
            slice_search = search.FrequentItemsetSearch(rows, rank_counts, roots, max_length)
        slice_tries, completed_count = slice_search.mine_roots(roots, min_count, LARGE_NODE_BUDGET)
        assert completed_count == len(roots)
        tries += slice_tries
    return concatenate_tries(tries)


def list_nodes(trie):
    """Return the ``(itemset, count)`` of each node of ``trie``, in preorder."""
    path = []
    nodes = []
    for item, depth, count in zip(trie.item.tolist(), trie.depth.tolist(), trie.freq.tolist(), strict=True):
        path[depth - 1 :] = [item]
        nodes.append((tuple(sorted(path)), count))
    return nodes


def list_multi_item_counts(trie):
    """Return the sorted ``(itemset, count)`` of the nodes of ``trie`` that have two or more items."""
    return sorted((items, count) for items, count in list_nodes(trie) if len(items) > 1)


def compute_expected_multi_item_counts(baskets, min_count, max_length=None):
    """Return what ``list_multi_item_counts`` must, by brute force."""
    counts, _ = oracle.count_frequent_itemsets(baskets, min_count=min_count, max_length=max_length)
    return sorted((items, count) for items, count in counts.items() if len(items) > 1)
