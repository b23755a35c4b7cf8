"""The comparison of two runs, against set operations and SciPy."""

import csv
import json
import random

import numpy as np
import pytest
from scipy.stats import hypergeom

from armspark.diff import matching
from armspark.diff.rule_diff import RuleDiff
from armspark.results.selection import TableSelection
from armspark.store.runs import open_run
from tests.support.runs import read_stored_rows, write_run

ALPHA = 0.05
RULE_SIDES = ("antecedent", "consequent")


def compare_runs(run_a, run_b, limit=1000):
    rules_a = TableSelection(open_run(run_a), "rules")
    rules_b = TableSelection(open_run(run_b), "rules")
    return RuleDiff(rules_a, rules_b, limit=limit, alpha=ALPHA)


def build_key(row, item_columns=RULE_SIDES):
    """Identify a row by its region and its sets of items, regardless of the items' type."""
    return row["region"], *(frozenset(map(str, row[column])) for column in item_columns)


def index_rows(rows, item_columns=RULE_SIDES):
    return {build_key(row, item_columns): row for row in rows}


def collect_rule_keys(rules):
    return {(rule["region"], tuple(rule["antecedent"]), tuple(rule["consequent"])) for rule in rules}


def generate_uniform_baskets(rng):
    """Return baskets by region. The string "null" and None are different regions."""
    return {region: [rng.sample("abcdef", 3) for _ in range(20)] for region in ("x", "null", None)}


def generate_skewed_baskets(rng, item_type):
    """Return baskets by region. Each has an item that only two baskets share, and some common items."""
    probabilities = {item: rng.choice([0.2, 0.5, 0.9]) for item in (8, 9, 10, 11, 12)}
    baskets_by_region = {"x": [], "y": []}
    for baskets in baskets_by_region.values():
        for basket_index in range(300):
            rare_item = 100 + basket_index // 2
            common_items = [item for item, probability in probabilities.items() if rng.random() < probability]
            baskets.append([item_type(item) for item in (rare_item, *common_items)])
    return baskets_by_region


def compute_p_value(rule_a, rule_b):
    """Return twice the smaller tail of Fisher's exact test on the two confidences."""
    distribution = hypergeom(
        rule_a["antecedent_freq"] + rule_b["antecedent_freq"],
        rule_a["freq"] + rule_b["freq"],
        rule_a["antecedent_freq"],
    )
    return 2 * min(distribution.cdf(rule_a["freq"]), distribution.sf(rule_a["freq"] - 1))


def compute_expected_changes(run_a, run_b):
    """Return the ``change`` of each rule that differs, by its key."""
    rules_a = index_rows(read_stored_rows(run_a))
    rules_b = index_rows(read_stored_rows(run_b))
    changes = dict.fromkeys(rules_a.keys() - rules_b.keys(), "only_in_a")
    changes |= dict.fromkeys(rules_b.keys() - rules_a.keys(), "only_in_b")
    common_keys = rules_a.keys() & rules_b.keys()
    for key in common_keys:
        if compute_p_value(rules_a[key], rules_b[key]) <= ALPHA / len(common_keys):
            changes[key] = "moved"
    return changes


@pytest.mark.parametrize("rows_per_bucket", [9, 10**6])
def test_rule_diff_unmatched_rules_equal_set_differences(tmp_path, monkeypatch, rows_per_bucket):
    monkeypatch.setattr(matching, "ROWS_PER_BUCKET", rows_per_bucket)
    rng = random.Random(1)
    baskets_a = generate_uniform_baskets(rng)
    baskets_b = generate_uniform_baskets(rng)
    run_a = write_run(tmp_path / "a", baskets_a)
    run_b = write_run(tmp_path / "b", baskets_b)

    diff = compare_runs(run_a, run_b)

    keys_a = collect_rule_keys(read_stored_rows(run_a))
    keys_b = collect_rule_keys(read_stored_rows(run_b))
    assert diff.common_rule_count == len(keys_a & keys_b) > 0
    for changes, expected_keys in ((diff.only_in_a, keys_a - keys_b), (diff.only_in_b, keys_b - keys_a)):
        listed_keys = collect_rule_keys(changes.rules.to_pylist())
        mirror_keys = {(region, consequent, antecedent) for region, antecedent, consequent in listed_keys}
        assert changes.rule_count == len(expected_keys)
        assert not changes.is_truncated
        assert not listed_keys & mirror_keys
        assert listed_keys <= expected_keys <= listed_keys | mirror_keys
    for rule in diff.only_in_a.rules.to_pylist():
        items = {*rule["antecedent"], *rule["consequent"]}
        count_in_b = sum(items <= set(basket) for basket in baskets_b[rule["region"]])
        assert rule["other_freq"] == (count_in_b if count_in_b >= 2 else None)


@pytest.mark.parametrize("rows_per_bucket", [9, 10**6])
def test_rule_diff_limit_lists_highest_leverage_and_counts_all(tmp_path, monkeypatch, rows_per_bucket):
    monkeypatch.setattr(matching, "ROWS_PER_BUCKET", rows_per_bucket)
    rng = random.Random(1)
    run_a = write_run(tmp_path / "a", generate_uniform_baskets(rng))
    run_b = write_run(tmp_path / "b", generate_uniform_baskets(rng))

    changes = compare_runs(run_a, run_b, limit=3).only_in_a

    unmatched_keys = collect_rule_keys(read_stored_rows(run_a)) - collect_rule_keys(read_stored_rows(run_b))
    all_leverages = compare_runs(run_a, run_b).only_in_a.rules["leverage"].to_pylist()
    assert changes.rule_count == len(unmatched_keys)
    assert changes.rules["leverage"].to_pylist() == sorted(all_leverages, reverse=True)[:3]


def test_rule_diff_hash_collisions_keep_rules_distinct(tmp_path, monkeypatch):
    monkeypatch.setattr(matching, "compute_token_weights", lambda tokens: np.ones(len(tokens), np.int64))
    run_a = write_run(tmp_path / "a", ["abc", "abc"])
    run_b = write_run(tmp_path / "b", ["abd", "abd"])

    diff = compare_runs(run_a, run_b)

    assert diff.common_rule_count == 2
    assert diff.only_in_a.rule_count == 10
    assert diff.only_in_b.rule_count == 10


@pytest.mark.parametrize(
    ("other_baskets", "expected_count"), [([], 1), (["uvwxyz"] * 2, 0)], ids=["few_rules", "many_rules"]
)
def test_rule_diff_significance_depends_on_common_rule_count(tmp_path, other_baskets, expected_count):
    run_a = write_run(tmp_path / "a", ["ab"] * 60 + ["a"] * 40 + other_baskets)
    run_b = write_run(tmp_path / "b", ["ab"] * 80 + ["a"] * 20 + other_baskets)

    diff = compare_runs(run_a, run_b)

    assert diff.moved.rule_count == expected_count


def test_rule_diff_integer_items_match_equal_strings(tmp_path):
    run_a = write_run(tmp_path / "a", [[9, 10, 11]] * 2)
    run_b = write_run(tmp_path / "b", [["9", "10", "11"]] * 2)

    diff = compare_runs(run_a, run_b)

    assert diff.common_rule_count == 12


@pytest.mark.parametrize(
    ("seed", "item_type_a", "item_type_b"), [(1, str, str), (2, int, int), (3, int, str)]
)
def test_diff_table_random_runs_matches_sets_and_scipy(
    run_command, tmp_path, monkeypatch, seed, item_type_a, item_type_b
):
    monkeypatch.setattr(matching, "ROWS_PER_BUCKET", 300)
    monkeypatch.setattr(matching, "ROWS_PER_TASK", 100)
    rng = random.Random(seed)
    run_a = write_run(tmp_path / "a", generate_skewed_baskets(rng, item_type_a), min_confidence=0.6)
    run_b = write_run(tmp_path / "b", generate_skewed_baskets(rng, item_type_b), min_confidence=0.6)

    run_command("diff", run_a, run_b, "--to", tmp_path / "all.jsonl")

    rows = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    expected_changes = compute_expected_changes(run_a, run_b)
    assert {"only_in_a", "only_in_b"} <= set(expected_changes.values())
    assert {build_key(row): row["change"] for row in rows} == expected_changes
    assert len(rows) == len(expected_changes)
    for suffix, run in (("a", run_a), ("b", run_b)):
        itemsets = read_stored_rows(run, "itemsets")
        counts = {build_key(itemset, ["items"]): itemset["freq"] for itemset in itemsets}
        for row in rows:
            region, antecedent, consequent = build_key(row)
            joint_count = counts.get((region, antecedent | consequent))
            antecedent_count = counts.get((region, antecedent))
            expected_confidence = None if joint_count is None else joint_count / antecedent_count
            assert row[f"freq_{suffix}"] == joint_count
            assert row[f"antecedent_freq_{suffix}"] == antecedent_count
            assert row[f"confidence_{suffix}"] == expected_confidence


def test_diff_table_csv_ignores_limit_and_escapes_formulas(run_command, tmp_path):
    run_a = write_run(tmp_path / "a", {"=x": ["ab"] * 600 + ["a"] * 400}, labels={"a": "Apple"})
    run_b = write_run(tmp_path / "b", {"=x": ["ab"] * 800 + ["a"] * 200 + ["cd"] * 2})

    run_command("diff", run_a, run_b, "--to", tmp_path / "all.csv", "--limit", 1)

    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    actual = [(row["change"], row["region"], row["antecedent"], row["antecedent_labels"]) for row in rows]
    assert sorted(actual) == [
        ("moved", "'=x", '["a"]', '["Apple"]'),
        ("only_in_b", "'=x", '["c"]', ""),
        ("only_in_b", "'=x", '["d"]', ""),
    ]
