from hypothesis import given, settings
from hypothesis import strategies as st

from armspark.kernels.itemsets.recount import recount_itemsets
from tests.kernels.frequent_itemsets import (
    MAX_RANK,
    basket_lists,
    compute_expected_multi_item_counts,
    list_multi_item_counts,
    mine_trie,
    partition_baskets,
)


def recount_candidates(candidates, baskets):
    """Return ``list_multi_item_counts`` of the trie ``candidates``, with its counts in ``baskets``."""
    [(rows, _)], _ = partition_baskets(baskets)
    counts = recount_itemsets(rows, MAX_RANK, candidates)
    return list_multi_item_counts(candidates._replace(freq=counts))


@settings(max_examples=40)
@given(basket_lists, basket_lists, st.integers(1, 3))
def test_recount_itemsets_candidates_from_other_log_match_brute_force(mined_baskets, baskets, min_count):
    candidates = mine_trie(mined_baskets, min_count)

    actual = recount_candidates(candidates, baskets)

    itemsets = [items for items, _ in compute_expected_multi_item_counts(mined_baskets, min_count)]
    expected = [(items, sum(set(items) <= basket for basket in baskets)) for items in itemsets]
    assert actual == expected


def test_recount_itemsets_several_row_blocks_sums_counts():
    distinct_baskets = [{1, 2, 3}, {1, 3}, {2, 3}]
    baskets = distinct_baskets * 1500
    candidates = mine_trie(distinct_baskets, min_count=1)

    actual = recount_candidates(candidates, baskets)

    assert actual == compute_expected_multi_item_counts(baskets, min_count=1)
