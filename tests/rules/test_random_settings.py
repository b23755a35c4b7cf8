"""Random baskets and settings, against the brute-force oracle."""

from random import Random

import pyarrow as pa
import pytest

import armspark
from armspark.rules import batches, generation, improvement, top_rules
from tests.support import oracle
from tests.support.generators import generate_baskets, generate_rules_settings
from tests.support.itemsets import assert_same_rules, build_itemsets, count_segment, derive_rule_rows

SLOW_SEEDS = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 24)]


def set_small_buffers(monkeypatch):
    """Make batches end within an itemset, and make tiny inputs reach the top-k reduction and memoization."""
    for module in (generation, batches, top_rules):
        monkeypatch.setattr(module, "MAX_RULE_BATCH_ROWS", 29)
    monkeypatch.setattr(top_rules, "MAX_BUFFERED_ROWS", 64)
    monkeypatch.setattr(improvement, "MIN_MEMOIZED_LENGTH", 2)
    monkeypatch.setattr(improvement, "MAX_MEMO_TABLE_CELLS", 100)


@pytest.mark.parametrize("seed", [*range(4), *SLOW_SEEDS])
def test_rule_stage_random_settings_matches_oracle(seed, monkeypatch):
    rng = Random(seed)
    if seed % 2 == 1:
        set_small_buffers(monkeypatch)
    total_rule_count = 0

    for _ in range(80):
        thresholds = {"min_count": rng.randint(1, 3), "max_length": rng.choice([None, None, 2, 4])}
        segment_count = rng.choice([1, 1, 3])
        segments = [count_segment(generate_baskets(rng), **thresholds) for _ in range(segment_count)]
        settings = generate_rules_settings(rng)

        rows = derive_rule_rows(build_itemsets(*segments), task_count=rng.randint(1, 3), **settings)

        for shop, (counts, basket_count) in enumerate(segments):
            shop_rows = [row for row in rows if row.get("shop", 0) == shop]
            assert_same_rules(shop_rows, oracle.generate_rules(counts, basket_count, **settings))
        total_rule_count += len(rows)

    assert total_rule_count > 500


@pytest.mark.parametrize("seed", range(40))
def test_mine_random_settings_matches_oracle(seed):
    rng = Random(seed)
    baskets_by_shop = {shop: generate_baskets(rng) for shop in ("north", "south", None)}
    threshold = rng.choice([{"min_support": 0.2}, {"min_count": 2}, {"top_k": rng.randint(1, 30)}])
    settings = generate_rules_settings(rng) | threshold
    settings["keep"] = rng.choice(["all", "closed", "maximal"])
    settings["max_length"] = rng.choice([None, 3])
    table = pa.Table.from_pylist(
        [{"shop": shop, "skus": basket} for shop, baskets in baskets_by_shop.items() for basket in baskets]
    )

    with armspark.mine(table, layout="baskets", item="skus", segment_by=["shop"], **settings) as result:
        itemset_rows = result.itemsets.to_pylist()
        rule_rows = result.rules.to_pylist()

    for shop, expected in oracle.mine_segments(baskets_by_shop, **settings).items():
        itemset_counts = {tuple(row["items"]): row["freq"] for row in itemset_rows if row["shop"] == shop}
        assert itemset_counts == expected.itemsets
        assert_same_rules([row for row in rule_rows if row["shop"] == shop], expected.rules)
