"""Closed and maximal itemsets against brute force, on every code path of the search."""

import random

import numpy as np
import pytest

from armspark.kernels.itemsets import closed_search
from tests.support import oracle


def generate_repeated_baskets(rng, max_rank):
    """Return random baskets of ranks. The search merges the repeated ones into weighted rows."""
    probabilities = {rank: rng.random() for rank in range(1, max_rank + 1)}
    template_count = rng.choice([3, 30, 900])
    templates = [
        [rank for rank, probability in probabilities.items() if rng.random() < probability]
        for _ in range(template_count)
    ]
    baskets = []
    for template in templates:
        baskets += [template] * rng.choice([1, 1, 2, 4000 // template_count])
    return baskets


def mine_condensed_counts(baskets, max_rank, min_count, max_length, *, is_maximal):
    """Return the sorted ``(itemset, count)`` of the closed or the maximal itemsets."""
    rows = np.array([rank for basket in baskets for rank in (0, *sorted(basket))], np.int32)
    ranks = np.arange(1, max_rank + 1, dtype=np.int32)
    rank_counts = np.bincount(rows, minlength=max_rank + 1)[1:]
    roots = ranks[rank_counts >= min_count]
    blocks = closed_search.mine_condensed_itemsets(
        rows, max_rank, roots, min_count, max_length, is_maximal=is_maximal
    )
    itemset_counts = []
    for sizes, items, counts in blocks:
        itemsets = np.split(items, sizes.cumsum())[:-1]
        for itemset, count in zip(itemsets, counts.tolist(), strict=True):
            itemset_counts.append((tuple(sorted(itemset.tolist())), count))
    return sorted(itemset_counts)


@pytest.mark.parametrize("seed", range(60))
def test_mine_condensed_itemsets_random_capacities_match_brute_force(seed, monkeypatch):
    rng = random.Random(seed)
    max_rank = rng.randint(1, 10)
    baskets = generate_repeated_baskets(rng, max_rank)
    min_count = rng.randint(1, 1 + len(baskets) // 5)
    max_length = rng.choice([None, None, 1, 2, 4])
    monkeypatch.setattr(closed_search, "MAX_BLOCK_ITEMSETS", rng.choice([1, 5, 1000]))
    monkeypatch.setattr(closed_search, "MAX_BLOCK_ITEMS", rng.choice([0, 7, 1000]))
    monkeypatch.setattr(closed_search, "MAX_STACK_ENTRIES", rng.choice([max_rank + 2, 20, 1000]))

    closed_counts = mine_condensed_counts(baskets, max_rank, min_count, max_length, is_maximal=False)
    maximal_counts = mine_condensed_counts(baskets, max_rank, min_count, max_length, is_maximal=True)

    frequent_counts, _ = oracle.count_frequent_itemsets(baskets, min_count=min_count, max_length=max_length)
    assert closed_counts == sorted(oracle.select_closed(frequent_counts).items())
    assert maximal_counts == sorted(oracle.select_maximal(frequent_counts).items())


def test_mine_condensed_itemsets_max_length_below_basket_size_skips_shorter_subsets():
    """The basket has 2**60 subsets, so a search that visited the shorter ones would never end."""
    basket = list(range(1, 61))

    actual = mine_condensed_counts([basket] * 2, max_rank=60, min_count=2, max_length=59, is_maximal=False)

    expected_itemsets = [tuple(rank for rank in basket if rank != omitted_rank) for omitted_rank in basket]
    assert actual == sorted((itemset, 2) for itemset in expected_itemsets)
