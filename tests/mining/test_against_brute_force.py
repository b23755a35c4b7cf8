"""``armspark.mine`` equals brute force, however the job is divided into buckets, chunks and slices."""

import random

import pyarrow as pa
import pytest

from armspark import ErrorCode, LimitError
from armspark.baskets import assembly
from armspark.mining import son
from tests.support import oracle
from tests.support.engines import every_engine_in_ci
from tests.support.errors import raises_error
from tests.support.mining import (
    LINE_COLUMNS,
    build_frame,
    collect_counts,
    compute_expected_counts,
    mine_counts,
    mine_frame,
    parse_baskets,
    to_lines,
    to_rows,
)

ITEMS = "abcdefgh"


def parametrize_seeds(embedded_seed_count):
    """Return a mark that runs a test with that many seeds embedded, and a few on each Spark engine."""
    cases = [("embedded", seed) for seed in range(embedded_seed_count)]
    cases.append(("spark", 0))
    slow_cases = [("spark", 1), ("spark", 2), ("connect", 3), ("serverless", 4), ("serverless", 5)]
    cases += [pytest.param(*case, marks=pytest.mark.slow) for case in slow_cases]
    return pytest.mark.parametrize(("engine", "seed"), cases, indirect=["engine"])


def generate_skewed_baskets(rng, max_basket_count=60):
    """Return baskets in which each item has a different probability. About half list their items twice."""
    item_count = rng.randint(3, len(ITEMS))
    probabilities = {item: rng.random() ** 2 for item in ITEMS[:item_count]}
    baskets = []
    for _ in range(rng.randint(1, max_basket_count)):
        basket = [item for item, probability in probabilities.items() if rng.random() < probability]
        baskets.append(basket * rng.randint(1, 2))
    return baskets


def generate_store_baskets(rng, max_basket_counts):
    return {store: generate_skewed_baskets(rng, count) for store, count in max_basket_counts.items()}


def build_store_frame(engine, baskets_by_store):
    rows = [(store, *line) for store, baskets in baskets_by_store.items() for line in to_lines(baskets)]
    return build_frame(engine, rows, columns={"store": pa.string()} | LINE_COLUMNS)


@pytest.fixture
def scale_down_tuning(tune_engine):
    """A function that makes the engine divide a tiny log like a huge one. Four or more slots need relays."""

    def apply_tuning(slot_count, candidate_budget=None):
        tune_engine(
            slot_count=slot_count,
            min_task_lines=1,
            fan_in=2,
            fan_out=2,
            max_direct_buckets=3,
            max_buffered_lines=40,
        )
        if candidate_budget is not None:
            tune_engine(candidate_budget_range=(candidate_budget, candidate_budget))

    return apply_tuning


@every_engine_in_ci
def test_use_engine_scaled_down_tuning_runs_relays_and_both_passes(engine, scale_down_tuning, monkeypatch):
    """If ``armspark.mine`` created an untuned engine, the other tests would still pass, on one bucket."""
    plan_shuffle = assembly.plan_shuffle
    shuffle_plans = []

    def record_plan(*arguments):
        shuffle_plans.append(plan_shuffle(*arguments))
        return shuffle_plans[-1]

    monkeypatch.setattr(assembly, "plan_shuffle", record_plan)
    scale_down_tuning(slot_count=4)
    baskets = parse_baskets("abc x10, ab x10, c x10")

    actual = mine_counts(engine, baskets, chunks=2, min_count=10, min_confidence=1)

    assert [(plan.bucket_count, plan.has_relays) for plan in shuffle_plans] == [(4, True)]
    assert {"Pass 1", "Pass 2"} <= set(engine.stage_seconds)  # a search in one chunk has neither stage
    assert actual == compute_expected_counts(baskets, min_count=10, min_confidence=1)


@parametrize_seeds(90)
def test_mine_random_partitioning_equals_brute_force(engine, scale_down_tuning, seed):
    rng = random.Random(seed)
    baskets = generate_skewed_baskets(rng)
    lines = to_lines(baskets)
    rng.shuffle(lines)
    settings = {
        "min_count": rng.randint(1, 8),
        "min_confidence": 0.6,
        "max_length": rng.choice([None, None, 3]),
    }
    scale_down_tuning(slot_count=rng.randint(1, 6), candidate_budget=[None, 0, 12][seed % 3])
    frame = build_frame(engine, lines, partition_count=rng.randint(1, 4))

    result = mine_frame(engine, frame, chunks=rng.randint(1, 5), **settings)

    assert collect_counts(result) == compute_expected_counts(baskets, **settings)


@parametrize_seeds(40)
def test_mine_random_segments_equal_brute_force(engine, scale_down_tuning, seed):
    rng = random.Random(seed)
    baskets_by_store = generate_store_baskets(rng, {"x": 200, None: 30, "y": 30, "z": 3})
    settings = {"min_confidence": 0.5, "min_segment_baskets": 3}
    if seed % 2:
        settings["top_k"] = rng.randint(1, 20)
    else:
        settings["min_support"] = 0.15
    scale_down_tuning(slot_count=3, candidate_budget=rng.choice([None, 12]))
    frame = build_store_frame(engine, baskets_by_store)

    with mine_frame(engine, frame, segment_by="store", chunks=rng.choice([None, 3]), **settings) as result:
        rows = to_rows(result.itemsets)

    expected_by_store = oracle.mine_segments(baskets_by_store, **settings)
    assert {(row["store"], tuple(row["items"])): row["freq"] for row in rows} == {
        (store, items): count
        for store, expected in expected_by_store.items()
        for items, count in expected.itemsets.items()
    }
    assert {
        segment["values"]["store"]: (segment["baskets"], segment["min_count"])
        for segment in result.segments
        if not segment["skipped"]
    } == {store: (expected.baskets, expected.min_count) for store, expected in expected_by_store.items()}


@parametrize_seeds(80)
def test_mine_condensed_random_segments_equal_brute_force(engine, scale_down_tuning, seed):
    rng = random.Random(seed)
    baskets_by_store = generate_store_baskets(rng, {"x": 200, None: 30, "y": 3})
    threshold = rng.choice([{"min_count": rng.randint(1, 8)}] * 3 + [{"top_k": 9}])
    settings = {
        **threshold,
        "keep": ["closed", "maximal"][seed % 2],
        "max_length": rng.choice([None, None, 2, 3, 5]),
    }
    scale_down_tuning(slot_count=rng.randint(1, 6), candidate_budget=rng.choice([None, 12]))
    frame = build_store_frame(engine, baskets_by_store)
    chunk_count = rng.choice([None, None, 3])

    with mine_frame(engine, frame, segment_by="store", chunks=chunk_count, **settings) as result:
        itemset_rows = to_rows(result.itemsets)
        rule_rows = to_rows(result.rules)

    expected_by_store = oracle.mine_segments(baskets_by_store, min_confidence=1, **settings)
    expected_itemsets = [
        (store, items, count)
        for store, expected in expected_by_store.items()
        for items, count in expected.itemsets.items()
    ]
    actual_itemsets = [(row["store"], tuple(row["items"]), row["freq"]) for row in itemset_rows]
    assert sorted(actual_itemsets, key=str) == sorted(expected_itemsets, key=str)
    assert rule_rows == []
    assert {segment["values"]["store"]: segment["itemsets"] for segment in result.segments} == {
        store: len(expected.itemsets) for store, expected in expected_by_store.items()
    }


def test_pass_2_infrequent_candidate_is_recounted_and_rejected(engine, monkeypatch):
    # The local threshold is 21. Unless the 40 baskets {a, b} divide evenly, one chunk reports the pair, and
    # the other chunk could contain it 20 times, so its upper bound reaches min_count.
    baskets = parse_baskets("ab x40, a x3, b x3")
    recount_itemsets = son.recount_itemsets
    pair_counts_by_chunk = []

    def record_pair_count(rows, rank_count, trie):
        pair_counts_by_chunk.append(int((trie.depth == 2).sum()))
        return recount_itemsets(rows, rank_count, trie)

    monkeypatch.setattr(son, "recount_itemsets", record_pair_count)

    itemsets, _ = mine_counts(engine, baskets, chunks=2, min_count=41, min_confidence=0)

    assert pair_counts_by_chunk == [1, 1]
    assert itemsets == [(("a",), 43), (("b",), 43)]


@pytest.mark.parametrize(
    ("min_count", "chunk_count"), [(1, 1), (1, 7), (100, 1), (100, 4), (101, 4), (10**10, 999)]
)
def test_compute_local_threshold_returns_highest_lossless_value(min_count, chunk_count):
    threshold = son.compute_local_threshold(min_count, chunk_count)

    assert chunk_count * (threshold - 1) < min_count <= chunk_count * threshold


@every_engine_in_ci
def test_max_itemsets_unbalanced_tasks_enforces_exact_total(engine, scale_down_tuning):
    baskets = parse_baskets("abcdefgh x2")
    scale_down_tuning(slot_count=4)

    itemsets, _ = mine_counts(engine, baskets, min_count=2, min_confidence=1, max_itemsets=255)

    assert len(itemsets) == 255
    with raises_error(ErrorCode.TOO_MANY_ITEMSETS, LimitError, count=255, limit=254):
        mine_counts(engine, baskets, min_count=2, min_confidence=1, max_itemsets=254)


def test_top_k_probe_overflow_increases_threshold(engine):
    # At a threshold of 3 there would be 2**40 - 1 itemsets.
    kit_items = [f"part {number:02}" for number in range(40)]
    single_item_baskets = [[f"single {number}"] for number in range(200)]
    baskets = [kit_items] * 3 + [kit_items[:4]] * 2 + single_item_baskets

    itemsets, _ = mine_counts(engine, baskets, top_k=11, min_confidence=1)

    expected_itemsets, _ = compute_expected_counts([kit_items[:4]] * 5, min_count=5)
    assert itemsets == expected_itemsets
