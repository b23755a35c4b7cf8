"""The evaluate job, with one trial for each hidden item."""

import pyarrow.parquet as pq
import pytest

from armspark import ErrorCode, InputError
from tests.recommend import brute_force
from tests.recommend.outputs import extract_integers, parse_printed_table, read_summary
from tests.support import oracle
from tests.support.engines import every_engine
from tests.support.errors import raises_error

TRAINING_BASKETS = brute_force.generate_baskets(seed=3, basket_count=40)
NEW_BASKETS = brute_force.generate_baskets(seed=4, basket_count=24, items="abcdefgz")


def count_itemset(items, baskets):
    return sum(set(items) <= basket for basket in baskets)


def recount_rules(rules, baskets, store):
    """Return the expected rows of the evaluate job's rules table, for the segment ``store``."""
    rows = []
    for (antecedent, consequent), rule in rules.items():
        joint_count = count_itemset(antecedent + consequent, baskets)
        antecedent_count = count_itemset(antecedent, baskets)
        rows.append(
            {
                "store": store,
                "antecedent": list(antecedent),
                "consequent": list(consequent),
                "freq": joint_count,
                "antecedent_freq": antecedent_count,
                "consequent_freq": count_itemset(consequent, baskets),
                "baskets": len(baskets),
                "confidence": joint_count / antecedent_count if antecedent_count else None,
                "mined_confidence": rule.get_value("confidence"),
            }
        )
    return rows


def count_held_rules(rule_rows, min_confidence):
    """Return the expected ``held`` of summary.json."""
    return {
        "rules": len(rule_rows),
        "applicable": sum(row["antecedent_freq"] > 0 for row in rule_rows),
        "confident": sum((row["confidence"] or 0) >= min_confidence for row in rule_rows),
        "lift_above_1": sum(
            row["freq"] * row["baskets"] > row["antecedent_freq"] * row["consequent_freq"]
            for row in rule_rows
        ),
    }


def sort_rule_rows(rule_rows):
    return sorted(rule_rows, key=lambda row: (row["store"], row["antecedent"], row["consequent"]))


@every_engine
@pytest.mark.parametrize("is_distributed", [False, True], ids=["one_task", "many_tasks"])
def test_evaluate_two_segments_scores_and_counts_match_brute_force(shop, tune_engine, is_distributed):
    shop.write_training_log(TRAINING_BASKETS, store=lambda receipt, _: receipt % 2)
    shop.write_new_log(NEW_BASKETS, first_receipt=100, store=lambda receipt, _: receipt % 2)
    shop.config["input"]["segment_by"] = ["store"]
    mined_run = shop.run_job("mine", "rules.min_confidence=0.5")
    if is_distributed:
        tune_engine(max_shard_rules=mined_run.manifest["rules"] // 2 + 1, min_task_lines=1)

    run = shop.run_job("evaluate", "evaluate.k=3", "evaluate.by=lift")

    rule_trials = []
    bestseller_trials = []
    expected_rows = []
    for store in (0, 1):
        oracle_result = oracle.mine_baskets(TRAINING_BASKETS[store::2], min_count=2, min_confidence=0.5)
        bestsellers = brute_force.rank_bestsellers(oracle_result.itemsets)
        baskets = NEW_BASKETS[store::2]
        rule_trials += brute_force.run_leave_one_out_trials(baskets, oracle_result.rules, k=3, by="lift")
        bestseller_trials += brute_force.run_leave_one_out_trials(baskets, {}, k=3, bestsellers=bestsellers)
        expected_rows += recount_rules(oracle_result.rules, baskets, store)

    summary = read_summary(run)
    assert summary["baskets"] == sum(len(basket) > 1 for basket in NEW_BASKETS)
    assert summary["trials"] == len(rule_trials)
    assert summary["rules"] == pytest.approx(brute_force.score_trials(rule_trials))
    assert summary["bestsellers"] == pytest.approx(brute_force.score_trials(bestseller_trials))
    assert summary["held"] == count_held_rules(expected_rows, min_confidence=0.5)
    assert not summary["overlap"]

    table = pq.read_table(run.table_path("rules"))
    table = table.select([*table.column_names[:7], "confidence", "mined_confidence"])
    assert table.column_names == list(expected_rows[0])
    assert sort_rule_rows(table.to_pylist()) == sort_rule_rows(expected_rows)


def test_evaluate_maximal_itemsets_skips_bestsellers_and_prints_note(shop):
    shop.write_training_log(TRAINING_BASKETS)
    shop.write_new_log(NEW_BASKETS, first_receipt=100)
    shop.run_job("mine", "itemsets.keep=maximal")

    run, output = shop.run_job_command("evaluate")

    assert read_summary(run)["bestsellers"] is None
    (note,) = run.manifest["notes"]
    assert "maximal" in note
    assert note in output


def test_evaluate_single_item_baskets_raises_no_trials(shop):
    shop.write_training_log(TRAINING_BASKETS)
    shop.write_new_log(["a", "b"])
    shop.run_job("mine")

    with raises_error(ErrorCode.NO_TRIALS, InputError, setting="evaluate.input", count=2):
        shop.run_job("evaluate")

    assert shop.list_run_directories("evaluate") == []


def test_evaluate_online_retail_prints_reference_scores(shop, public_data):
    shop.config["input"] = {
        "path": str(public_data / "online-retail" / "by-day"),
        "basket": "InvoiceNo",
        "item": "StockCode",
        "where": "Quantity > 0 AND InvoiceNo NOT LIKE 'C%'",
        "window": {"column": "InvoiceDate", "to": "2011-10-31"},
    }
    shop.config["itemsets"] = {"min_support": 0.005, "max_length": 3}
    shop.config["rules"] = {"min_confidence": 0.1, "max_consequent_length": 1}
    shop.config["evaluate"]["input"] = {"window": {"column": "InvoiceDate", "from": "2011-11-01"}}
    manifest = shop.run_job("mine").manifest
    assert (manifest["baskets"], manifest["itemsets"], manifest["rules"]) == (17_005, 11_716, 23_267)

    confidence_run, confidence_output = shop.run_job_command("evaluate")
    _, lift_output = shop.run_job_command("evaluate", "evaluate.by=lift")

    trial_count, basket_count, _ = extract_integers(confidence_output.splitlines()[0])
    assert (trial_count, basket_count) == (104_876, 3_340)
    _, (confidence_row, bestseller_row) = parse_printed_table(confidence_output)
    _, (lift_row, _) = parse_printed_table(lift_output)
    assert "confidence 14,848 14.16% 0.0616" in confidence_row
    assert "Best-sellers 3,006 2.87% 0.0093" in bestseller_row
    assert "lift 12,977 12.37% 0.0518" in lift_row
    assert not read_summary(confidence_run)["overlap"]
