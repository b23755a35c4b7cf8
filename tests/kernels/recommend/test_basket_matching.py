"""Matching baskets against a trie of rule sides, with which the evaluate job recounts rules."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armspark.kernels.tries.matching import count_baskets_per_node
from tests.kernels.recommend.builders import BASKET_LISTS, ITEMSETS, build_trie, encode_baskets


@given(itemsets=st.lists(ITEMSETS, max_size=20), baskets=BASKET_LISTS)
def test_count_baskets_per_node_random_itemsets_matches_brute_force(itemsets, baskets):
    trie, nodes = build_trie(itemsets)

    counts = count_baskets_per_node(trie, encode_baskets(baskets), 1)

    expected = [sum(set(itemset) <= set(basket) for basket in baskets) for itemset in itemsets]
    assert counts[nodes].tolist() == expected


def test_count_baskets_per_node_small_basket_and_many_children_finds_pairs():
    pairs = [(0, entry) for entry in range(2, 200, 2)]
    trie, nodes = build_trie(pairs, entry_count=201)
    baskets = encode_baskets([[198, 0, 1], [0, 2, 200], [99, 100, 0], [2, 100]])

    counts = count_baskets_per_node(trie, baskets, 1)

    nonzero_counts = {pair: count for pair, count in zip(pairs, counts[nodes], strict=True) if count}
    assert nonzero_counts == {(0, 2): 1, (0, 100): 1, (0, 198): 1}


def test_count_baskets_per_node_entry_out_of_range_raises_value_error():
    trie, _ = build_trie([(1, 2)], entry_count=7)

    with pytest.raises(ValueError, match=r"\btrie\b"):  # the parameter's name
        count_baskets_per_node(trie, encode_baskets([[7]]), 1)


def test_build_level_trie_entry_out_of_range_raises_value_error():
    with pytest.raises(ValueError, match=r"\b0\b.*\b6\b"):  # the bounds
        build_trie([(1, 7)], entry_count=7)
