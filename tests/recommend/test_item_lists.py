"""A list for each item: the catalogue's items, exclusions, the lists' scores, and showing the lists."""

import csv
import random
import statistics
from collections import defaultdict
from math import sqrt

import numpy as np
import pytest
from scipy.stats import norm

from armspark import ErrorCode
from tests.recommend import brute_force
from tests.recommend.outputs import extract_integers, parse_printed_table, read_recommendations, read_summary
from tests.support import oracle
from tests.support.engines import every_engine_in_ci

TRAINING_BASKETS = brute_force.generate_baskets(seed=5, basket_count=60)
NEW_BASKETS = brute_force.generate_baskets(seed=6, basket_count=70, items="abcdefgxyz")
# "a" is frequent and not in the catalogue. "x" is only in NEW_BASKETS, and "w" is in no basket.
CATALOGUE_ITEMS = "bcdefghxw"


def read_item_lists(run, *key_columns):
    """Return the recommended items, best first, by the tuple of ``key_columns``."""
    lists = defaultdict(list)
    for row in read_recommendations(run):
        key = tuple(row[column] for column in key_columns)
        lists[key].append(row["item"])
    return lists


def score_item_lists(store_baskets, lists):
    """Return the scores that summary.json must have, and the number of hits in each basket.

    Args:
        store_baskets: ``(store, basket)`` pairs. Each item of a basket is one trial.
        lists: The recommended items by ``(store, item)``. A missing key has an empty list.
    """
    trials = []
    basket_hit_counts = []
    for store, basket in store_baskets:
        hit_count = 0
        for item in basket:
            recommended_items = lists.get((store, item), [])
            # A trial scores as if its best-ranked item of the basket had been hidden.
            first_hit = next((candidate for candidate in recommended_items if candidate in basket), None)
            trials.append(brute_force.Trial(first_hit, recommended_items))
            if first_hit is not None:
                hit_count += 1
        basket_hit_counts.append(hit_count)
    return brute_force.score_trials(trials), np.array(basket_hit_counts)


def compute_expected_gain(basket_sizes, basket_gains):
    """Return the gain in hit rate with its 95% interval, from the standard error of a ratio estimator."""
    gain = basket_gains.sum() / basket_sizes.sum()
    residuals = basket_gains - gain * basket_sizes
    standard_error = statistics.stdev(residuals.tolist()) / basket_sizes.mean() / sqrt(len(basket_sizes))
    margin = norm.ppf(0.975) * standard_error
    return {"hit_rate": gain, "low": gain - margin, "high": gain + margin}


@every_engine_in_ci
def test_item_lists_catalogue_and_segments_lists_and_scores_match_brute_force(shop, tune_engine):
    shop.write_training_log(TRAINING_BASKETS, store=lambda receipt, _: receipt % 2)
    shop.write_new_log(NEW_BASKETS, first_receipt=100, store=lambda receipt, _: receipt % 3)
    shop.write_catalogue(["sku,name", *(f"{item},Name {item}" for item in CATALOGUE_ITEMS)], label="name")
    shop.config["input"]["segment_by"] = "store"
    shop.config["rules"]["min_confidence"] = 0.45
    shop.config["recommend"] |= {"per": "item", "fill": "bestsellers", "k": 2, "exclude": ["c"]}
    mined_run = shop.run_job("mine")
    tune_engine(max_shard_rules=mined_run.manifest["rules"] // 2 + 1, min_task_lines=1)

    recommend_run = shop.run_job("recommend")
    evaluate_run = shop.run_job("evaluate")

    expected_lists = {}
    bestseller_lists = {}
    items_with_rule = set()
    for store in (0, 1):  # store 2 was not mined, so it has no lists
        oracle_result = oracle.mine_baskets(TRAINING_BASKETS[store::2], min_count=2, min_confidence=0.45)
        rules = oracle_result.rules
        options = {"k": 2, "bestsellers": brute_force.rank_bestsellers(oracle_result.itemsets)}
        for item in ["a", *CATALOGUE_ITEMS]:
            expected_lists[store, item] = brute_force.recommend_items([item], rules, exclude=["c"], **options)
        for item in set().union(*NEW_BASKETS):
            bestseller_lists[store, item] = brute_force.recommend_items([item], {}, exclude=["c"], **options)
        for item in CATALOGUE_ITEMS:
            if brute_force.recommend_items([item], rules, k=1, exclude=["c"]):
                items_with_rule.add(item)
    assert read_item_lists(recommend_run, "store", "given") == expected_lists
    assert ("w", "Name w") in read_item_lists(recommend_run, "given", "given_label")

    store_baskets = [
        (receipt % 3, basket) for receipt, basket in enumerate(NEW_BASKETS, 100) if len(basket) > 1
    ]
    basket_sizes = np.array([len(basket) for _, basket in store_baskets])
    rule_scores, rule_hit_counts = score_item_lists(store_baskets, expected_lists)
    bestseller_scores, bestseller_hit_counts = score_item_lists(store_baskets, bestseller_lists)
    expected_gain = compute_expected_gain(basket_sizes, rule_hit_counts - bestseller_hit_counts)
    summary = read_summary(evaluate_run)
    assert (summary["per"], summary["k"], summary["fill"]) == ("item", 2, "bestsellers")
    assert summary["rules"] == pytest.approx(rule_scores)
    assert summary["bestsellers"] == pytest.approx(bestseller_scores)
    assert summary["gain"] == pytest.approx(expected_gain)
    assert summary["range"] == {
        "of": "catalogue",
        "items": 9,
        "with_list": 9,
        "with_rule": len(items_with_rule),
        "share": 1,
    }


def test_recommend_per_item_catalogue_level_lists_each_group(shop):
    shop.write_training_log([[1, 3], [2, 3], [1, 2, 3]])
    shop.write_catalogue(["sku,category", "1,tea", "2,tea", "3,cake", "4,jam"], level="category")
    shop.run_job("mine")

    run = shop.run_job("recommend", "recommend.per=item", "recommend.fill=bestsellers")

    expected = {("tea",): ["cake"], ("cake",): ["tea"], ("jam",): ["cake", "tea"]}
    assert read_item_lists(run, "given") == expected


@pytest.fixture
def shop_with_exclusions(shop, tune_engine):
    """A mined shop without a catalogue, whose ``recommend.exclude`` has one known and one unknown item."""
    shop.write_training_log(TRAINING_BASKETS)
    shop.write_new_log(NEW_BASKETS, first_receipt=100)
    shop.config["recommend"] |= {"exclude": ["a", "Petrol"], "k": 3}
    shop.run_job("mine")
    tune_engine(min_task_lines=1)
    return shop


def test_recommend_per_basket_exclude_omits_item_and_notes_unknown_item(shop_with_exclusions):
    run = shop_with_exclusions.run_job("recommend", "recommend.fill=bestsellers")

    oracle_result = oracle.mine_baskets(TRAINING_BASKETS, min_count=2, min_confidence=0.2)
    options = {"k": 3, "bestsellers": brute_force.rank_bestsellers(oracle_result.itemsets), "exclude": ["a"]}
    assert read_item_lists(run, "receipt") == {
        (receipt,): brute_force.recommend_items(basket, oracle_result.rules, **options)
        for receipt, basket in enumerate(NEW_BASKETS, 100)
    }
    note = run.manifest["notes"][0]
    assert "recommend.exclude" in note
    assert "Petrol" in note


def test_evaluate_exclude_without_catalogue_omits_item_and_covers_basket_items(shop_with_exclusions):
    run = shop_with_exclusions.run_job("evaluate", "evaluate.k=3")

    oracle_result = oracle.mine_baskets(TRAINING_BASKETS, min_count=2, min_confidence=0.2)
    bestsellers = brute_force.rank_bestsellers(oracle_result.itemsets)
    rule_trials = brute_force.run_leave_one_out_trials(NEW_BASKETS, oracle_result.rules, k=3, exclude=["a"])
    bestseller_trials = brute_force.run_leave_one_out_trials(
        NEW_BASKETS, {}, k=3, bestsellers=bestsellers, exclude=["a"]
    )
    summary = read_summary(run)
    assert summary["rules"] == pytest.approx(brute_force.score_trials(rule_trials))
    assert summary["bestsellers"] == pytest.approx(brute_force.score_trials(bestseller_trials))
    assert summary["range"] == {"of": "baskets", "items": 10, "with_list": 7, "with_rule": 7, "share": 0.7}


@pytest.fixture
def labelled_shop(shop):
    """A mined shop whose only rules are Gin -> Tonic and Tonic -> Gin, and whose best-seller is =Petrol."""
    shop.write_training_log([[1, 2], [1, 2], [1], [3], [3], [3], [3]])
    shop.write_new_log(random.Random(1).choices([[1, 2], [1, 3], [2]], k=10), first_receipt=100)
    shop.write_catalogue(["sku,name", "1,Gin", "2,Tonic", "3,=Petrol", "4,Limes", "oil,Oil"], label="name")
    shop.config["recommend"] |= {"per": "item", "fill": "bestsellers", "k": 2}
    shop.run_job("mine")
    return shop


def test_show_item_lists_item_filter_prints_list_of_item(labelled_shop, run_command):
    run = labelled_shop.run_job("recommend")

    result = run_command("show", run.path, "--item", "gin")

    _, rows = parse_printed_table(result.out)
    assert rows == ["Gin [1] 1 Tonic [2] 66.7% Gin [1]", "Gin [1] 2 =Petrol [3] - (best-seller)"]
    assert extract_integers(result.out.splitlines()[-1]) == [2]


def test_show_item_lists_by_score_prints_highest_score(labelled_shop, run_command):
    run = labelled_shop.run_job("recommend")

    result = run_command("show", run.path, "--by", "score", "-n", 1)

    _, rows = parse_printed_table(result.out)
    caption = result.out.splitlines()[-1]
    assert rows == ["Tonic [2] 1 Gin [1] 100.0% Tonic [2]"]
    assert extract_integers(caption) == [1]
    assert "score" in caption


def test_show_evaluate_run_prints_mined_confidence_column(labelled_shop, run_command):
    run = labelled_shop.run_job("evaluate")

    result = run_command("show", run.path, "--antecedent", "tonic")

    headings, _ = parse_printed_table(result.out)
    assert "Mined confidence" in headings


def test_export_item_lists_filters_writes_matching_row(labelled_shop, run_command, tmp_path):
    run = labelled_shop.run_job("recommend")
    csv_path = tmp_path / "lists.csv"

    run_command("export", run.path, "--consequent", 3, "--item", "Limes", "--to", csv_path)

    (row,) = csv.DictReader(csv_path.read_text("utf-8-sig").splitlines())
    assert list(row.values()) == ["4", "Limes", "3", "1", "", "", "'=Petrol", ""]


def test_report_recommend_run_fails_with_wrong_run_type(labelled_shop, run_command, tmp_path):
    run = labelled_shop.run_job("recommend")

    result = run_command("report", run.path, "--to", tmp_path / "report.html", expected_status=2)

    assert result.error_code == ErrorCode.WRONG_RUN_TYPE
    assert "recommend" in result.err.replace(str(tmp_path), "")  # the test's name is in tmp_path


def test_show_basket_lists_segment_filter_selects_basket(labelled_shop, run_command):
    run = labelled_shop.run_job("recommend", "recommend.per=basket")

    result = run_command("show", run.path, "--segment", 103)

    _, rows = parse_printed_table(result.out)
    assert {row.split()[0] for row in rows} == {"103"}


def test_show_basket_lists_unknown_basket_fails_with_nearest_keys(labelled_shop, run_command):
    run = labelled_shop.run_job("recommend", "recommend.per=basket")

    result = run_command("show", run.path, "--segment", 99, expected_status=2)

    assert result.error_code == ErrorCode.SEGMENT_NOT_FOUND
    assert "receipt=99" in result.err
    assert "receipt=109" in result.err
