"""The kernels of the rule stage."""

from fractions import Fraction
from itertools import product
from math import log
from random import Random

import numpy as np
import pytest

from armspark.kernels.rules.fisher import compute_log_upper_tails
from armspark.kernels.rules.generation import MAX_EXACT_COUNT, subtract_products
from armspark.kernels.tries.level_order import allocate_ancestor_cache, mark_subsets
from armspark.rules import generation, improvement
from tests.support import oracle
from tests.support.generators import generate_baskets
from tests.support.itemsets import assert_same_rules, build_itemsets, count_segment, derive_rule_rows
from tests.support.mining import parse_baskets


def compute_exact_log(probability):
    """Return the logarithm of a Fraction, precisely also near 1 and below the range of a double."""
    if probability > Fraction(1, 2):
        return np.log1p(float(probability - 1))
    return log(probability.numerator) - log(probability.denominator)


@pytest.mark.parametrize(
    "settings",
    [
        {"min_confidence": 0},
        {"min_confidence": 0.6, "max_consequent_length": 2},
        {"min_confidence": 0.3, "antecedent": {"only": list("abcd")}, "consequent": {"any_of": ["e"]}},
        {"min_confidence": 0, "drop_redundant": True, "measures": ["improvement"]},
        {"min_confidence": 0.5, "measures": ["improvement", "fisher_p"]},
    ],
    ids=["all_rules", "max_consequent_length", "constraints", "drop_redundant", "extra_measures"],
)
def test_rule_kernels_small_batches_match_oracle(settings, monkeypatch):
    monkeypatch.setattr(generation, "MAX_RULE_BATCH_ROWS", 7)
    monkeypatch.setattr(improvement, "MIN_MEMOIZED_LENGTH", 4)
    baskets = parse_baskets("abcdef x2, abcde, bcdf x3, ace x2, abf, def x2, c, g x2")
    segment = count_segment(baskets, min_count=2)

    rows = derive_rule_rows(build_itemsets(segment), task_count=2, **settings)

    assert rows
    assert_same_rules(rows, oracle.generate_rules(*segment, **settings))


@pytest.mark.parametrize(
    ("requires_same_count", "select_expected"),
    [(True, oracle.select_closed), (False, oracle.select_maximal)],
    ids=["closed", "maximal"],
)
def test_mark_subsets_all_nodes_leaves_condensed_itemsets_unmarked(requires_same_count, select_expected):
    for seed in range(10):
        counts, basket_count = count_segment(generate_baskets(Random(seed)), min_count=2)
        trie = build_itemsets((counts, basket_count)).trie
        is_marked = np.zeros(len(counts), np.bool_)

        mark_subsets(trie, allocate_ancestor_cache(), 0, len(counts), requires_same_count, is_marked)

        actual = sorted(zip(trie.size[~is_marked], trie.freq[~is_marked], strict=True))
        expected = sorted((len(items), count) for items, count in select_expected(counts).items())
        assert actual == expected, seed


def test_subtract_products_overflowing_products_returns_exact_small_difference():
    counts = np.array([10**10, MAX_EXACT_COUNT - 1])

    assert subtract_products(counts + 1, counts - 1, counts, counts).tolist() == [-1, -1]
    assert subtract_products(counts, counts, counts + 1, counts - 1).tolist() == [1, 1]


def test_subtract_products_overflowing_difference_returns_rounded_value():
    counts = np.array([10**10, MAX_EXACT_COUNT - 1])

    differences = subtract_products(counts, counts, 1, 1)

    assert differences.tolist() == pytest.approx([count**2 - 1 for count in counts.tolist()], rel=1e-15)


def test_compute_log_upper_tails_contingency_grid_matches_exact_sum():
    cell_counts = (0, 1, 2, 40, 300)
    tables = []
    for joint, antecedent_only, consequent_only, neither in product(cell_counts[1:], *[cell_counts] * 3):
        basket_count = joint + antecedent_only + consequent_only + neither
        tables.append((basket_count, joint + antecedent_only, joint + consequent_only, joint))
    basket_counts, antecedent_counts, consequent_counts, joint_counts = np.array(tables).T.copy()
    determinants = (basket_counts * joint_counts - antecedent_counts * consequent_counts).astype(float)
    log_p_values = np.empty(len(tables))

    compute_log_upper_tails(
        joint_counts, antecedent_counts, consequent_counts, basket_counts, determinants, log_p_values
    )

    for counts, actual in zip(tables, log_p_values, strict=True):
        expected = compute_exact_log(oracle.compute_fisher_p(*counts))
        assert actual == pytest.approx(expected, rel=1e-11, abs=1e-300), counts
