"""The measures at their singularities, and at counts that exceed the precision of a double."""

from fractions import Fraction
from math import inf

import pytest

from armspark.config.sections import RulesConfig
from armspark.measures import MEASURES
from armspark.rules.scoring import SCORERS
from tests.rules.helpers import NON_AGGREGATE_MEASURES, derive_named_rules, index_by_name
from tests.support import oracle
from tests.support.itemsets import assert_same_rules, build_itemsets, derive_rule_rows

TEN_BILLION = 10**10
# In the order of the parameters of build_pair_itemsets. Its determinant, n * a - x * y, is -1.
NEARLY_INDEPENDENT_COUNTS = (TEN_BILLION, TEN_BILLION - 1, TEN_BILLION - 1, TEN_BILLION - 2)


def build_pair_itemsets(basket_count, antecedent_count, consequent_count, joint_count):
    """Build the itemsets in which the rule a>b has these counts."""
    counts = {("a",): antecedent_count, ("b",): consequent_count, ("a", "b"): joint_count}
    return build_itemsets((counts, basket_count))


def test_scorers_match_configurable_measures():
    config = RulesConfig(min_confidence=0, measures=list(SCORERS))

    assert set(config.measures) == set(SCORERS) == set(MEASURES)


@pytest.mark.parametrize(
    ("basket_text", "rule_name", "expected"),
    [
        pytest.param(
            "ab x2, ac, a",
            "b>a",
            {
                "lift": 1,
                "conviction": None,
                "certainty": None,
                "zhang": 0,
                "phi": None,
                "chi_squared": None,
                "fisher_p": 1,
            },
            id="zero_over_zero_is_null",
        ),
        pytest.param("ab x2, b, c x2", "a>b", {"conviction": inf, "certainty": 1}, id="confidence_of_1"),
        pytest.param(
            "ab x3, a x2, c x2",
            "a>b",
            {"odds_ratio": inf, "relative_risk": inf, "yules_q": 1},
            id="empty_contingency_cell",
        ),
        pytest.param("ab x3, a, b x2, c x4", "a>b", {"kappa": 2 / 5, "chi_squared": 5 / 3}, id="kappa"),
    ],
)
def test_measures_edge_cases_have_exact_values(basket_text, rule_name, expected):
    rules = derive_named_rules(
        basket_text, min_support=0.3, min_confidence=0.5, measures=NON_AGGREGATE_MEASURES
    )

    assert {measure: rules[rule_name][measure] for measure in expected} == expected


@pytest.mark.parametrize(
    "counts",
    [
        (TEN_BILLION, 4 * 10**9, 5 * 10**9, 3 * 10**9),
        (TEN_BILLION - 1, 10**5 + 1, 10**5, 1),
        NEARLY_INDEPENDENT_COUNTS,
        (TEN_BILLION + 1, TEN_BILLION // 2 + 1, TEN_BILLION // 2, TEN_BILLION // 4),
    ],
)
def test_measures_large_counts_keep_precision(counts):
    basket_count, antecedent_count, consequent_count, joint_count = counts
    improvement = Fraction(joint_count, antecedent_count) - Fraction(consequent_count, basket_count)
    exact_values = oracle.compute_measures(*counts) | {"improvement": improvement}
    expected = oracle.Rule(joint_count, antecedent_count, consequent_count, basket_count, exact_values)

    rows = derive_rule_rows(build_pair_itemsets(*counts), min_confidence=0, measures=NON_AGGREGATE_MEASURES)

    actual = index_by_name(rows)["a>b"]
    for measure in exact_values:
        assert actual[measure] == pytest.approx(expected.get_value(measure), rel=1e-14, abs=0), measure


def test_fisher_p_large_counts_equals_exact_sum():
    counts = (TEN_BILLION, 300, 4 * 10**9, 150)

    rows = derive_rule_rows(build_pair_itemsets(*counts), min_confidence=0, measures=["fisher_p"])

    expected = float(oracle.compute_fisher_p(*counts))
    assert [row["fisher_p"] for row in rows] == pytest.approx([expected, expected], rel=1e-12)


def test_fisher_p_large_symmetric_table_equals_half():
    """With an odd antecedent count and half of the baskets in the consequent, the two tails are equal."""
    itemsets = build_pair_itemsets(TEN_BILLION, 2 * 10**9 + 1, TEN_BILLION // 2, 10**9 + 1)

    rows = derive_rule_rows(itemsets, min_confidence=0, measures=["fisher_p"])

    assert rows[0]["fisher_p"] == pytest.approx(0.5, rel=1e-11)


@pytest.mark.parametrize(("min_lift", "expected_count"), [(1, 0), ("0.99999999999999999998", 2)])
def test_min_filter_lift_rounding_to_1_compares_exactly(min_lift, expected_count):
    itemsets = build_pair_itemsets(*NEARLY_INDEPENDENT_COUNTS)

    rows = derive_rule_rows(itemsets, min_confidence=0, min={"lift": min_lift})

    assert len(rows) == expected_count


def test_drop_redundant_tiny_negative_improvement_drops_rule():
    """The confidence of a>b is (n - 2) / (n - 1), and the support of b (n - 1) / n: equal as doubles."""
    itemsets = build_pair_itemsets(*NEARLY_INDEPENDENT_COUNTS)

    rows = derive_rule_rows(itemsets, min_confidence=0, drop_redundant=True)

    assert rows == []


def test_drop_redundant_tiny_positive_improvement_keeps_rule():
    count = 3 * 10**9
    itemsets = build_pair_itemsets(2 * count + 1, count + 1, 2 * count - 1, count)

    rows = derive_rule_rows(itemsets, min_confidence=0.9, drop_redundant=True)

    assert list(index_by_name(rows)) == ["a>b"]


def test_top_scores_equal_as_doubles_ranks_by_exact_value():
    """A tie would go to b>c, which is more frequent."""
    count = 3 * 10**9
    counts = {
        ("a",): count + 1,
        ("b",): 2 * count + 1,
        ("c",): 9 * 10**9,
        ("a", "c"): count,
        ("b", "c"): 2 * count - 1,
    }
    assert counts["a", "c"] / counts["a",] == counts["b", "c"] / counts["b",]
    itemsets = build_itemsets((counts, TEN_BILLION))

    rows = derive_rule_rows(itemsets, min_confidence=0.9, top={"k": 1, "by": "confidence"})

    assert list(index_by_name(rows)) == ["a>c"]


def test_top_underflowing_p_values_ranks_by_exact_value():
    counts = {("a",): 900, ("b",): 900, ("a", "b"): 900, ("c",): 1500, ("d",): 1500, ("c", "d"): 901}
    basket_count = 10**5
    settings = {"min_confidence": 0, "measures": ["fisher_p"], "top": {"k": 2, "by": "fisher_p"}}

    rows = derive_rule_rows(build_itemsets((counts, basket_count)), **settings)

    assert [row["fisher_p"] for row in rows] == [0, 0]
    assert sorted(index_by_name(rows)) == ["a>b", "b>a"]
    assert_same_rules(rows, oracle.generate_rules(counts, basket_count, **settings))
