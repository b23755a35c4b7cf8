"""The tables of the rule stage on each engine, from itemsets that the oracle counted."""

import pytest

from tests.rules.helpers import KIT_SEGMENT, MIXED_SEGMENT, collect_rows, derive_named_rules, index_by_name
from tests.support import oracle
from tests.support.engines import every_engine_in_ci
from tests.support.itemsets import assert_same_rules, build_itemsets, count_segment, derive_rule_rows
from tests.support.mining import parse_baskets


@every_engine_in_ci
@pytest.mark.usefixtures("multiple_tasks")
@pytest.mark.parametrize(
    "top",
    [None, {"k": 3, "by": "phi", "per": None}, {"k": 3, "by": "phi", "per": "consequent"}],
    ids=["all_rules", "top_overall", "top_per_consequent"],
)
def test_rules_table_multiple_tasks_matches_oracle_per_segment(derive_tables, top):
    segments = [MIXED_SEGMENT, KIT_SEGMENT]

    tables = derive_tables(*segments, min_confidence=0.5, top=top, measures=["phi"])

    rows = collect_rows(tables.rules)
    for shop, (counts, basket_count) in enumerate(segments):
        expected = oracle.generate_rules(counts, basket_count, min_confidence=0.5, top=top)
        assert_same_rules([row for row in rows if row["shop"] == shop], expected)


def test_rules_table_extra_measures_adds_only_listed_columns():
    rules = derive_named_rules(
        "ab", min_support=1, min_confidence=1, measures=["phi", "lift"], min={"jaccard": 0}
    )

    measure_columns = list(rules["a>b"])[6:]  # the two sides and the four counts come first
    assert measure_columns == ["support", "confidence", "lift", "leverage", "conviction", "phi"]


def test_rules_table_missing_and_duplicate_labels_align_with_items():
    segment = count_segment(parse_baskets("abc"), min_count=1)
    itemsets = build_itemsets(segment, labels={"a": "tea", "c": "tea"})

    rows = derive_rule_rows(itemsets, min_confidence=1)

    rule = index_by_name(rows)["bc>a"]
    assert rule["antecedent_labels"] == [None, "tea"]
    assert rule["consequent_labels"] == ["tea"]


@pytest.mark.parametrize(
    ("keep", "expected_counts"),
    [("maximal", {"ab": 2, "ac": 3}), ("closed", {"a": 6, "c": 5, "ab": 2, "ac": 3})],
)
def test_output_tables_keep_condenses_itemsets_but_not_rules(derive_tables, keep, expected_counts):
    segment = count_segment(parse_baskets("ab x2, ac x3, a, c x2"), min_support=0.25)

    tables = derive_tables(segment, keep=keep, min_confidence=0.6)

    itemset_counts = {"".join(row["items"]): row["freq"] for row in collect_rows(tables.itemsets)}
    confidences = [(row["antecedent"], row["confidence"]) for row in collect_rows(tables.rules)]
    assert itemset_counts == expected_counts
    assert confidences == [(["c"], 0.6), (["b"], 1)]


@every_engine_in_ci
@pytest.mark.usefixtures("multiple_tasks")
def test_itemsets_table_multiple_tasks_selects_closed_itemsets(derive_tables):
    counts, _ = MIXED_SEGMENT

    tables = derive_tables(MIXED_SEGMENT, keep="closed", min_confidence=0.5)

    rows = collect_rows(tables.itemsets)
    assert {tuple(row["items"]): row["freq"] for row in rows} == oracle.select_closed(counts)
    for row in rows:
        assert row["size"] == len(row["items"])
        assert row["support"] == row["freq"] / 14


def test_output_tables_no_itemsets_are_empty(derive_tables):
    empty_segment = ({}, 3)

    tables = derive_tables(
        empty_segment,
        keep="maximal",
        min_confidence=0.5,
        top={"k": 1},
        significance={"alpha": 0.1},
        drop_redundant=True,
    )

    assert collect_rows(tables.itemsets) == []
    assert collect_rows(tables.rules) == []


def test_output_tables_unknown_constraint_item_adds_note(derive_tables):
    tables = derive_tables(MIXED_SEGMENT, min_confidence=0.5, consequent={"only": ["a", "A"]})

    (note,) = tables.notes
    assert "rules.consequent.only" in note
    assert "'A'" in note
    assert "'a'" not in note
