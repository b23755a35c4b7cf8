"""Rule generation and its filters, on small inputs whose rules are known."""

import pytest

from tests.rules.helpers import derive_named_rules
from tests.support.itemsets import build_itemsets, count_segment, derive_rule_rows
from tests.support.mining import parse_baskets


def format_confidences(rules):
    """Format rules as ``a>b 3/4, b>a 3/3``."""
    return ", ".join(f"{name} {row['freq']}/{row['antecedent_freq']}" for name, row in sorted(rules.items()))


@pytest.mark.parametrize(
    ("basket_text", "min_support", "min_confidence", "settings", "expected"),
    [
        pytest.param("ab x7, c x93", 0.07, 1, {}, "a>b 7/7, b>a 7/7", id="support_at_threshold"),
        pytest.param("ab x3, a, c", 0.6, 0.75, {}, "a>b 3/4, b>a 3/3", id="confidence_at_threshold"),
        pytest.param("ab x2, ac, a", 0.5, 0.5, {}, "a>b 2/4, b>a 2/2", id="item_in_every_basket"),
        pytest.param("ab, cd, ef", 0.5, 0.5, {}, "", id="no_frequent_items"),
        pytest.param(
            "abc x3, bc, b, c",
            0.5,
            0.8,
            {},
            "a>b 3/3, a>bc 3/3, a>c 3/3, ab>c 3/3, ac>b 3/3, b>c 4/5, c>b 4/5",
            id="multi_item_consequent",
        ),
        pytest.param("abc x2, ab, c", 0.5, 1, {"max_length": 2}, "a>b 3/3, b>a 3/3", id="max_length"),
        pytest.param(
            "abc x2, ab x2, ac, b",
            0.3,
            0.5,
            {"consequent": {"only": ["c"]}},
            "a>c 3/5, ab>c 2/4",
            id="single_allowed_consequent",
        ),
        pytest.param(
            "abc x2, ab x2, ac, b",
            0.3,
            0.5,
            {"antecedent": {"only": ["a", "b"]}, "consequent": {"only": ["b", "c"]}},
            "a>b 4/5, a>c 3/5, ab>c 2/4",
            id="item_allowed_on_both_sides",
        ),
        pytest.param("ab x3", 1, 1, {"consequent": {"any_of": []}}, "", id="empty_any_of"),
    ],
)
def test_rule_stage_small_input_generates_confident_rules(
    basket_text, min_support, min_confidence, settings, expected
):
    rules = derive_named_rules(
        basket_text, min_support=min_support, min_confidence=min_confidence, **settings
    )

    assert format_confidences(rules) == expected


@pytest.mark.parametrize(
    ("basket_text", "expected_count"), [("abc", 12), ("cba, bac, acb", 12), ("abcdefgh x2", 6050)]
)
def test_rule_stage_identical_baskets_generates_all_splits_with_sorted_sides(basket_text, expected_count):
    rules = derive_named_rules(basket_text, min_support=1, min_confidence=1)

    assert len(rules) == expected_count
    for row in rules.values():
        assert row["antecedent"] == sorted(row["antecedent"])
        assert row["consequent"] == sorted(row["consequent"])


@pytest.mark.parametrize(
    ("basket_text", "min_confidence", "expected_improvements", "expected_kept_rules"),
    [
        ("abc x2, ab, ac x2, a, b x2, d x2", 0.6, {"a>c": 4 / 15, "ab>c": 0}, ["a>c"]),
        ("abc x2, ac, a x2, b x2, c x3", 0.5, {"a>c": 0, "b>c": -1 / 10, "ab>c": 2 / 5}, ["ab>c"]),
    ],
)
def test_drop_redundant_non_positive_improvement_drops_rule(
    basket_text, min_confidence, expected_improvements, expected_kept_rules
):
    settings = {
        "min_support": 0.2,
        "min_confidence": min_confidence,
        "consequent": {"only": ["c"]},
        "measures": ["improvement"],
    }

    all_rules = derive_named_rules(basket_text, **settings)
    kept_rules = derive_named_rules(basket_text, drop_redundant=True, **settings)

    assert {name: row["improvement"] for name, row in all_rules.items()} == expected_improvements
    assert list(kept_rules) == expected_kept_rules


def test_min_filter_null_measure_drops_rule():
    """The certainty of b>a is 0/0, because every basket has a."""
    rules = derive_named_rules("ab x2, ac, a", min_support=0.5, min_confidence=0.5, min={"certainty": -5})

    assert list(rules) == ["a>b"]


def test_top_null_measure_ranks_last():
    top = {"k": 1, "by": "certainty"}

    rules = derive_named_rules("ab x2, ac, a", min_support=0.5, min_confidence=0.5, top=top)

    assert list(rules) == ["a>b"]


def test_significance_bonferroni_divides_by_rule_count_of_segment():
    """Every rule has p = 1/20, which passes 0.1 / 2 and fails 0.1 / 4."""
    two_rule_segment = count_segment(parse_baskets("ab x3, c x3"), min_count=2)
    four_rule_segment = count_segment(parse_baskets("ab x3, cd x3"), min_count=2)
    itemsets = build_itemsets(two_rule_segment, four_rule_segment)

    rows = derive_rule_rows(itemsets, min_confidence=0, significance={"alpha": 0.1})

    assert [row["shop"] for row in rows] == [0, 0]


@pytest.mark.parametrize(
    ("threshold", "is_met"),
    [("0." + "3" * 40, True), ("0." + "3" * 39 + "4", False), ("0.3333333333333333", True), ("1e-30", True)],
)
def test_confidence_threshold_long_decimal_compares_exactly(threshold, is_met):
    basket_text = "ab, a x2"  # a>b has a confidence of 1/3

    confident_rules = derive_named_rules(basket_text, min_support=0.3, min_confidence=threshold)
    filtered_rules = derive_named_rules(
        basket_text, min_support=0.3, min_confidence=0, min={"confidence": threshold}
    )

    assert ("a>b" in confident_rules) == is_met
    assert ("a>b" in filtered_rules) == is_met
