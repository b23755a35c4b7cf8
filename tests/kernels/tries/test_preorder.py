from hypothesis import given, settings

from armspark.kernels.tries.preorder import mark_ancestors, merge_tries, select_nodes
from tests.kernels.frequent_itemsets import (
    basket_lists,
    compute_expected_multi_item_counts,
    list_multi_item_counts,
    list_nodes,
    mine_trie,
)


@settings(max_examples=40)
@given(basket_lists, basket_lists)
def test_merge_tries_shared_itemsets_sums_counts(left_baskets, right_baskets):
    left_trie = mine_trie(left_baskets, min_count=1)
    right_trie = mine_trie(right_baskets, min_count=1)

    merged_trie, _, _ = merge_tries(left_trie, right_trie)

    expected = compute_expected_multi_item_counts(left_baskets + right_baskets, min_count=1)
    assert list_multi_item_counts(merged_trie) == expected


def test_mark_ancestors_deepest_node_selects_path_from_root():
    trie = mine_trie([{1, 2, 3}], min_count=1, max_rank=3)

    is_selected = mark_ancestors(trie, trie.depth == 3)

    selected_itemsets = [items for items, _ in list_nodes(select_nodes(trie, is_selected))]
    assert selected_itemsets == [(3,), (2, 3), (1, 2, 3)]
