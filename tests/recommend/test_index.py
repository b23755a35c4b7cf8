"""The rule index, and the trials that query it."""

from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armspark.arrow import take_as_dictionary
from armspark.kernels.recommend.top_k import select_top_k
from armspark.recommend.evaluation import filter_multi_item_baskets
from armspark.recommend.index import build_rule_index, query_index
from armspark.recommend.shards import EMPTY_RULE_BATCH, RuleShard, encode_rules
from armspark.recommend.trials import (
    compute_gain_aggregates,
    estimate_hit_rate_gain,
    evaluate_leave_one_out,
    summarize_trials,
)
from armspark.store.schemas import RULE_COUNT_COLUMNS
from tests.recommend import brute_force
from tests.support import oracle
from tests.support.generators import RULE_MEASURES
from tests.support.itemsets import build_itemsets

TRAINING_LOGS = st.lists(st.sets(st.sampled_from("abcdef"), min_size=1, max_size=5), min_size=2, max_size=12)
NEW_LOGS = st.lists(st.sets(st.sampled_from("abcdefz"), min_size=2), min_size=1, max_size=5)
MEASURES = st.sampled_from([name for name in RULE_MEASURES if name != "fisher_p"])


def build_vocabulary(oracle_result):
    return build_itemsets((oracle_result.itemsets, oracle_result.baskets)).vocabulary


def build_shard_indexes(vocabulary, rules, measure, shard_count, fill=False):
    """Return the ``RuleIndex`` of each shard, for the oracle's ``rules`` ranked by ``measure``."""
    rows = []
    for (antecedent, consequent), rule in rules.items():
        counts = {column: getattr(rule, column) for column in RULE_COUNT_COLUMNS}
        rows.append(
            {"antecedent": antecedent, "consequent": consequent, measure: rule.get_value(measure), **counts}
        )
    encoded_rules = EMPTY_RULE_BATCH
    if rows:
        encoded_rules = encode_rules(vocabulary, measure, pa.RecordBatch.from_pylist(rows))
    return [
        build_rule_index(RuleShard(vocabulary, encoded_rules, shard_index, shard_count), fill=fill)
        for shard_index in range(shard_count)
    ]


def encode_baskets(vocabulary, baskets):
    return vocabulary.encode_item_lists(pa.array([sorted(basket) for basket in baskets]))


@settings(max_examples=150)
@given(
    training_baskets=TRAINING_LOGS,
    new_baskets=NEW_LOGS,
    measure=MEASURES,
    min_confidence=st.sampled_from([0, 0.5]),
    k=st.integers(1, 6),
    shard_count=st.integers(1, 4),
    fill=st.booleans(),
)
def test_query_index_any_shard_count_matches_brute_force(
    training_baskets, new_baskets, measure, min_confidence, k, shard_count, fill
):
    oracle_result = oracle.mine_baskets(training_baskets, min_count=1, min_confidence=min_confidence)
    vocabulary = build_vocabulary(oracle_result)
    indexes = build_shard_indexes(vocabulary, oracle_result.rules, measure, shard_count, fill)
    baskets = encode_baskets(vocabulary, new_baskets)

    actual = query_index(indexes, select_top_k, baskets, k, ["item", "score", "antecedent"])

    bestsellers = brute_force.rank_bestsellers(oracle_result.itemsets) if fill else ()
    expected_lists = [
        brute_force.compute_recommendations(basket, oracle_result.rules, k, measure, bestsellers)
        for basket in new_baskets
    ]
    expected_rows = [row for rows in expected_lists for row in rows]
    actual_items = take_as_dictionary(vocabulary.items, actual.rows["item"]).to_pylist()
    actual_antecedents = take_as_dictionary(vocabulary.items, actual.rows["antecedent"]).to_pylist()
    assert np.diff(actual.offsets).tolist() == [len(rows) for rows in expected_lists]
    assert actual_items == [row.item for row in expected_rows]
    assert actual.rows["score"].to_pylist() == pytest.approx([row.score for row in expected_rows])
    assert actual_antecedents == [row.antecedent for row in expected_rows]


@settings(max_examples=100)
@given(
    training_baskets=TRAINING_LOGS,
    new_baskets=NEW_LOGS,
    measure=MEASURES,
    k=st.integers(1, 4),
    shard_count=st.integers(1, 3),
    batch_size=st.integers(1, 40),
)
def test_evaluate_leave_one_out_any_shard_count_and_batch_size_matches_brute_force(
    training_baskets, new_baskets, measure, k, shard_count, batch_size
):
    oracle_result = oracle.mine_baskets(training_baskets, min_count=1, min_confidence=0.3)
    vocabulary = build_vocabulary(oracle_result)
    rule_indexes = build_shard_indexes(vocabulary, oracle_result.rules, measure, shard_count)
    bestseller_index = build_rule_index(RuleShard(vocabulary, EMPTY_RULE_BATCH), fill=True)
    baskets, _ = filter_multi_item_baskets(encode_baskets(vocabulary, [*new_baskets, {"a"}]))

    with mock.patch("armspark.recommend.index.MAX_BATCH_RECOMMENDATIONS", batch_size):
        rule_metrics, _ = evaluate_leave_one_out(baskets, rule_indexes, vocabulary, k)
        bestseller_metrics, _ = evaluate_leave_one_out(baskets, [bestseller_index], vocabulary, k)

    bestsellers = brute_force.rank_bestsellers(oracle_result.itemsets)
    rule_trials = brute_force.run_leave_one_out_trials(new_baskets, oracle_result.rules, k, measure)
    bestseller_trials = brute_force.run_leave_one_out_trials(new_baskets, {}, k, measure, bestsellers)
    rule_scores = summarize_trials([rule_metrics], len(baskets.entries))
    bestseller_scores = summarize_trials([bestseller_metrics], len(baskets.entries))
    assert rule_scores == pytest.approx(brute_force.score_trials(rule_trials))
    assert bestseller_scores == pytest.approx(brute_force.score_trials(bestseller_trials))


def test_estimate_hit_rate_gain_correlated_trials_interval_has_95_percent_coverage():
    """All trials of a basket have the same result, which would make an interval over trials too narrow."""
    rng = np.random.default_rng(1)
    basket_count = 200

    covered_count = 0
    for _ in range(1000):
        sizes = rng.integers(2, 20, basket_count)
        is_rule_hit = np.repeat(rng.random(basket_count) < 0.4, sizes)
        is_bestseller_hit = np.repeat(rng.random(basket_count) < 0.5, sizes)
        aggregates = compute_gain_aggregates(np.append(0, sizes.cumsum()), is_rule_hit, is_bestseller_hit)
        gain = estimate_hit_rate_gain(aggregates, basket_count, int(sizes.sum()))
        if gain["low"] <= -0.1 <= gain["high"]:
            covered_count += 1

    assert 930 <= covered_count <= 970
