import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armspark.kernels.itemsets import search
from armspark.kernels.itemsets.projection import OVERSIZED_PREFIX_LENGTH
from armspark.kernels.itemsets.search import FrequentItemsetSearch
from armspark.kernels.tries.preorder import concatenate_tries
from tests.kernels.frequent_itemsets import (
    LARGE_NODE_BUDGET,
    basket_lists,
    compute_expected_multi_item_counts,
    list_multi_item_counts,
    mine_trie,
    partition_baskets,
)

min_counts = st.integers(1, 6)
max_lengths = st.none() | st.integers(1, 4)
# All, some or none of the roots are dense, and so are searched without a projection.
dense_min_supports = st.sampled_from([0, 0.4, 2])


@given(basket_lists, min_counts, max_lengths, st.integers(1, 3), dense_min_supports)
def test_search_all_slices_match_brute_force(baskets, min_count, max_length, slice_count, dense_min_support):
    trie = mine_trie(
        baskets, min_count, max_length, slice_count=slice_count, dense_min_support=dense_min_support
    )

    assert list_multi_item_counts(trie) == compute_expected_multi_item_counts(baskets, min_count, max_length)


@settings(max_examples=40)
@given(basket_lists, min_counts, max_lengths, st.integers(0, 12), dense_min_supports)
def test_search_bitmap_capacity_exceeded_matches_brute_force(
    baskets, min_count, max_length, word_count, dense_min_support
):
    """A root whose bitmaps do not fit is projected again."""
    trie = mine_trie(
        baskets, min_count, max_length, dense_min_support=dense_min_support, max_bitmap_words=word_count
    )

    assert list_multi_item_counts(trie) == compute_expected_multi_item_counts(baskets, min_count, max_length)


def test_search_trie_capacity_exceeded_grows_trie(monkeypatch):
    monkeypatch.setattr(search, "INITIAL_TRIE_CAPACITY_RANGE", (1, 1))
    baskets = [range(1, 9), range(2, 9), range(1, 8)]

    trie = mine_trie(baskets, min_count=1)

    assert list_multi_item_counts(trie) == compute_expected_multi_item_counts(baskets, min_count=1)


@pytest.mark.parametrize(
    ("node_budget", "expected_root_count"), [(255, 8), (254, 7), (127, 7), (126, 6), (0, 0)]
)
def test_mine_roots_node_budget_stops_between_roots(node_budget, expected_root_count):
    [(rows, roots)], rank_counts = partition_baskets([range(1, 9)])
    itemset_search = FrequentItemsetSearch(rows, rank_counts, roots, max_length=None)

    tries, completed_count = itemset_search.mine_roots(roots, min_count=1, node_budget=node_budget)

    assert completed_count == expected_root_count
    assert len(concatenate_tries(tries).item) == 2**expected_root_count - 1


def test_mine_roots_oversized_baskets_match_brute_force(monkeypatch):
    monkeypatch.setattr(search, "DENSE_ITEM_MIN_SUPPORT", 2)  # every root is projected
    max_rank = OVERSIZED_PREFIX_LENGTH + 20
    small_baskets = [{1, 2, max_rank}, {2, max_rank - 1, max_rank}, {1, 2, max_rank - 1}, {7, max_rank}]
    oversized_baskets = [set(range(1, max_rank + 1)), set(range(2, max_rank + 1))]
    baskets = small_baskets + oversized_baskets
    [(rows, _)], rank_counts = partition_baskets(baskets, max_rank)
    roots = np.array([max_rank - 1, max_rank], np.int32)
    itemset_search = FrequentItemsetSearch(rows, rank_counts, roots, max_length=None)

    tries, _ = itemset_search.mine_roots(roots, min_count=3, node_budget=LARGE_NODE_BUDGET)

    # An item of only the two oversized baskets is infrequent, and would make brute force too slow.
    candidate_items = set().union(*small_baskets)
    counts = compute_expected_multi_item_counts([basket & candidate_items for basket in baskets], min_count=3)
    expected = [(items, count) for items, count in counts if items[-1] in roots]
    assert list_multi_item_counts(concatenate_tries(tries)) == expected


def test_search_rank_out_of_range_raises_value_error():
    """Compiled code has no bounds checks, so the constructor must reject the rank."""
    max_rank = 2
    rows = np.array([0, 1, max_rank + 1], np.int32)
    rank_counts = np.zeros(max_rank + 1, np.int64)

    with pytest.raises(ValueError, match=rf"\b{max_rank}\b"):
        FrequentItemsetSearch(rows, rank_counts, roots=np.array([max_rank], np.int32), max_length=None)
