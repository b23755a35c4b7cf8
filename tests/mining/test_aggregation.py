"""Aggregates and substitutes of random logs against the oracle, partitioned like small and like huge jobs."""

from decimal import Decimal
from fractions import Fraction
from statistics import median_low

import numpy as np
import pyarrow as pa
import pytest

import armspark
from tests.mining import aggregates_oracle as oracle
from tests.mining.aggregates_data import (
    AGGREGATE_SETTINGS,
    CATALOGUE,
    assert_rows_equal,
    build_group_lookup,
    build_level_groups,
    build_log_frame,
    generate_lines,
    get_segment_columns,
)
from tests.support.engines import every_engine, use_engine
from tests.support.mining import mine_frame, to_rows

# Hashes wrap around on purpose, which NumPy reports when the compiler is off.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")

RULE_KEY_COLUMNS = ["antecedent", "consequent"]
HUGE_JOB_TUNING = {
    "min_task_lines": 20,
    "max_bucket_lines": 150,
    "max_partition_lines": 60,
    "max_buffered_lines": 100,
    "fan_in": 2,
}


def parametrize_seeds(seed_count, quick_seeds):
    """Return a mark that runs a test with each seed. Those not in ``quick_seeds`` are slow."""
    seeds = [
        seed if seed in quick_seeds else pytest.param(seed, marks=pytest.mark.slow)
        for seed in range(seed_count)
    ]
    return pytest.mark.parametrize("seed", seeds)


def build_catalogue_settings(**settings):
    return {"path": CATALOGUE, "item": "sku", **settings}


def mine_and_verify(
    engine,
    seed,
    store_count,
    *,
    levels=(),
    min_customers=None,
    exclude=(),
    chunks=None,
    aggregate_settings=AGGREGATE_SETTINGS,
):
    """Mine a random log, assert that its tables equal the oracle's and have rules, and return the result."""
    lines = generate_lines(seed, store_count)
    groups_by_item = build_level_groups(*levels)
    expected_itemsets = {}
    expected_rules = {}
    expected_trend = {}
    for store, baskets in oracle.assemble_baskets(lines, groups_by_item, exclude).items():
        itemsets = oracle.count_itemsets(baskets, 4, min_customers or 1, groups_by_item, exclude)
        expected_itemsets[store] = itemsets
        expected_rules[store] = oracle.generate_rules(baskets, itemsets, "0.4")
        expected_trend[store] = oracle.compute_trend(baskets, itemsets)
    assert any(expected_rules.values())

    result = mine_frame(
        engine,
        build_log_frame(engine, lines),
        **aggregate_settings,
        catalogue=build_catalogue_settings(levels=levels) if levels else None,
        chunks=chunks,
        segment_by=get_segment_columns(store_count),
        min_count=4,
        min_customers=min_customers,
        exclude=exclude,
        min_confidence="0.4",
        measures=["adjusted_lift"],
    )

    assert_rows_equal(result.itemsets, ["items"], expected_itemsets)
    assert_rows_equal(result.rules, RULE_KEY_COLUMNS, expected_rules)
    if "period" in aggregate_settings:
        assert_rows_equal(result.trend, ["items", "period"], expected_trend)
    return result


@parametrize_seeds(24, quick_seeds=(5, 10))
def test_mine_all_aggregates_match_oracle(engine, tune_engine, seed):
    if seed % 3:
        tune_engine(**HUGE_JOB_TUNING)
    level_choices = [(), ("type",), ("type", "brand"), ()]

    result = mine_and_verify(
        engine,
        seed,
        store_count=1 + seed // 8,
        levels=level_choices[seed // 2 % 4],
        min_customers=4 if seed % 7 < 3 else None,
        exclude=["a", "type=y"] if seed % 5 == 0 else [],
        chunks=1 + seed % 3,
    )

    assert result.itemsets.column_names[-2:] == ["customers", "value"]
    assert result.rules.column_names[-7:] == [
        "customers",
        "antecedent_customers",
        "value",
        "antecedent_value",
        "consequent_value",
        "adjusted_lift",
        "excess_value",
    ]


@pytest.mark.parametrize(
    ("setting_names", "expected_columns"),
    [
        ([], []),
        (["period"], []),
        (["customer"], ["customers"]),
        (["value"], ["value"]),
        (["value", "period"], ["value"]),
    ],
)
def test_mine_subset_of_aggregates_adds_only_their_columns(
    engine, tune_engine, setting_names, expected_columns
):
    tune_engine(**HUGE_JOB_TUNING)
    settings = {name: AGGREGATE_SETTINGS[name] for name in setting_names}

    result = mine_and_verify(engine, seed=3, store_count=2, aggregate_settings=settings)

    assert result.itemsets.column_names[5:] == expected_columns
    assert "adjusted_lift" in result.rules.column_names


@every_engine
def test_mine_aggregates_on_every_engine_match_oracle(engine, tune_engine):
    tune_engine(min_task_lines=20, max_partition_lines=150)

    result = mine_and_verify(
        engine, seed=5, store_count=2, levels=("type", "brand"), min_customers=3, chunks=2
    )

    result.close()


@pytest.mark.parametrize(
    ("measure", "threshold"),
    [("adjusted_lift", 1), ("excess_value", 0), ("value", None), ("customers", 7), ("lift", Fraction(3, 2))],
)
@parametrize_seeds(3, quick_seeds=(0,))
def test_with_rules_min_max_are_inclusive_and_top_selects_highest(engine, seed, measure, threshold):
    lines = generate_lines(seed)
    (baskets,) = oracle.assemble_baskets(lines).values()
    rules = oracle.generate_rules(baskets, oracle.count_itemsets(baskets, 3), 0)
    values = [rule[measure] for rule in rules.values()]
    if threshold is None:
        threshold = median_low(values)
    expected_above = {sides: rule for sides, rule in rules.items() if rule[measure] >= threshold}
    expected_below = {sides: rule for sides, rule in rules.items() if rule[measure] <= threshold}
    assert expected_above
    assert expected_below
    frame = build_log_frame(engine, lines)
    result = mine_frame(engine, frame, **AGGREGATE_SETTINGS, min_count=3, min_confidence=0)

    rules_above = result.with_rules(min={measure: threshold}).rules
    rules_below = result.with_rules(max={measure: threshold}).rules
    top_rules = result.with_rules(top={"k": 9, "by": measure}).rules

    assert_rows_equal(rules_above, RULE_KEY_COLUMNS, {"s0": expected_above})
    assert_rows_equal(rules_below, RULE_KEY_COLUMNS, {"s0": expected_below})
    expected_top_values = sorted(map(float, values), reverse=True)[:9]
    assert top_rules[measure].to_pylist() == pytest.approx(expected_top_values, rel=1e-12)


def test_mine_level_constraints_restrict_both_sides(engine):
    lines = generate_lines(2)
    levels = ("type", "brand")
    groups_by_item = build_level_groups(*levels)
    (baskets,) = oracle.assemble_baskets(lines, groups_by_item).values()
    itemsets = oracle.count_itemsets(baskets, 4, groups_by_item=groups_by_item)
    expected = {
        (antecedent, consequent): rule
        for (antecedent, consequent), rule in oracle.generate_rules(baskets, itemsets, 0).items()
        if "=" not in "".join(antecedent) and all(item.startswith("type=") for item in consequent)
    }
    assert len(expected) > 20

    result = mine_frame(
        engine,
        build_log_frame(engine, lines),
        catalogue=build_catalogue_settings(levels=levels),
        min_count=4,
        min_confidence=0,
        antecedent={"level": "sku"},
        consequent={"level": "Type"},
    )

    assert_rows_equal(result.rules, RULE_KEY_COLUMNS, {"s0": expected})


@pytest.mark.parametrize(("seed", "top_k"), [(0, 5), (1, 12), (2, 20), (3, 500)])
def test_mine_top_k_with_min_customers_ranks_only_qualifying_itemsets(engine, seed, top_k):
    # One customer buys the same five items 40 times, so their itemsets have the highest counts.
    template_line = generate_lines(0)[0]
    repeated_lines = [
        template_line | {"basket": basket, "customer": "c0", "item": item}
        for basket in range(100, 140)
        for item in "uvwxy"
    ]
    lines = generate_lines(seed, store_count=2) + repeated_lines
    groups_by_item = build_level_groups("type")
    expected = {}
    for store, baskets in oracle.assemble_baskets(lines, groups_by_item).items():
        itemsets = oracle.count_itemsets(baskets, 1, min_customers=5, groups_by_item=groups_by_item)
        counts = sorted((row["freq"] for items, row in itemsets.items() if len(items) > 1), reverse=True)
        min_count = counts[top_k - 1] if len(counts) >= top_k else 0
        expected[store] = {items: row for items, row in itemsets.items() if row["freq"] >= min_count}

    result = mine_frame(
        engine,
        build_log_frame(engine, lines),
        **AGGREGATE_SETTINGS,
        catalogue=build_catalogue_settings(levels="type"),
        segment_by="store",
        top_k=top_k,
        min_customers=5,
        min_confidence=1,
    )

    assert_rows_equal(result.itemsets, ["items"], expected)


@pytest.mark.slow
def test_adjusted_lift_independent_items_is_one_although_lift_is_higher(engine):
    """Items are independent within a basket, and only the baskets' sizes vary."""
    rng = np.random.default_rng(1)
    size_factors = rng.gamma(2, 0.5, (30_000, 1))
    samples = rng.random((30_000, 120))
    item_probabilities = rng.uniform(0.02, 0.15, 120)
    baskets, items = np.nonzero(samples < size_factors * item_probabilities)
    frame = pa.table({"basket": baskets, "item": items})

    result = mine_frame(
        engine, frame, min_count=100, max_length=2, min_confidence=0, measures="adjusted_lift"
    )

    assert np.median(result.rules["adjusted_lift"]) == pytest.approx(1, abs=0.03)
    assert np.median(result.rules["lift"]) > 1.35


def verify_substitutes(engine, seed, store_count, within, **thresholds):
    """Assert that the substitutes of a random log equal the oracle's, and that there are some."""
    lines = generate_lines(seed, store_count, basket_count=150)
    group_by_item = build_group_lookup(within)
    expected = {
        store: oracle.find_substitutes(baskets, group_by_item, **thresholds)
        for store, baskets in oracle.assemble_baskets(lines).items()
    }
    assert any(expected.values())

    with use_engine(engine), pytest.warns(UserWarning, match=within):  # the item g has no group
        pairs = armspark.substitutes(
            build_log_frame(engine, lines),
            basket="basket",
            item="item",
            customer="customer",
            segment_by=get_segment_columns(store_count),
            catalogue=build_catalogue_settings(),
            within=within,
            **thresholds,
        )

    assert_rows_equal(pairs, ["items"], expected)
    for row in to_rows(pairs):
        assert row["group"] == group_by_item[row["items"][0]]


@parametrize_seeds(12, quick_seeds=(0, 7))
def test_substitutes_random_log_match_oracle(engine, tune_engine, seed):
    if seed % 3:
        tune_engine(**HUGE_JOB_TUNING)

    verify_substitutes(
        engine,
        seed,
        store_count=1 + seed // 4,
        within="brand" if seed // 2 % 2 else "type",
        min_expected=4 if seed % 2 else 0,
        max_ratio=Decimal("1.25"),
        min_customers=1 + seed % 5,
    )


@every_engine
def test_substitutes_on_every_engine_match_oracle(engine, tune_engine):
    tune_engine(min_task_lines=20, max_partition_lines=300)

    verify_substitutes(
        engine, seed=1, store_count=2, within="type", min_expected=1, max_ratio=2, min_customers=2
    )
