"""Runs that earlier releases wrote. Add one to stored/ for each new format or table, and change none.

Each holds the five textbook baskets, labelled and in one segment, at min_count 2 and min_confidence 0.5.
"""

import datetime
from pathlib import Path

import pytest

from armspark import ErrorCode, InputError
from armspark.results.selection import RowFilters, TableSelection
from armspark.rules.output_tables import derive_output_tables
from armspark.store.itemset_reader import encode_rule_sides, load_itemsets
from armspark.store.runs import open_run
from tests.support.errors import raises_error

STORED_RUNS_DIRECTORY = Path(__file__).with_name("stored")
PAIR_VALUE = 3 * 11.25  # of diapers and milk, which are together in 3 baskets


@pytest.fixture(params=sorted(STORED_RUNS_DIRECTORY.iterdir()), ids=lambda directory: directory.name)
def stored_run(request):
    return open_run(request.param)


def collect_itemset_rows(table, items):
    """Compute the lazy ``table``, and return its rows for the itemset ``items``."""
    return [row for batch in table.batches.collect() for row in batch.to_pylist() if row["items"] == items]


def test_select_rules_stored_run_returns_rule_without_spark(stored_run):
    filters = RowFilters(antecedent=["Diapers", "Milk"], consequent=["coke"], segment=["north"])

    (rule,) = TableSelection(stored_run, "rules", filters).select_top_rows(5, "lift").to_pylist()

    assert (stored_run.date, stored_run.manifest["baskets"]) == (datetime.date(2026, 1, 30), 5)
    assert (rule["antecedent"], rule["freq"], rule["confidence"]) == (["diapers", "milk"], 2, 2 / 3)


def test_to_frame_stored_run_returns_itemsets(stored_run, spark):
    expected = {"region": "north", "items": ["diapers", "milk"], "size": 2, "freq": 3, "support": 0.6}
    if "sums" in stored_run.manifest:
        expected |= {"customers": 2, "value": PAIR_VALUE}
    expected["item_labels"] = ["Diapers", "Milk"]

    rows = stored_run.to_frame(spark, "itemsets").collect()

    rows_by_items = {tuple(row["items"]): row.asDict() for row in rows}
    assert len(rows_by_items) == 17
    assert list(rows_by_items["diapers", "milk"].items()) == list(expected.items())


def test_load_itemsets_stored_run_restores_segments_and_labels(stored_run):
    itemsets = load_itemsets(stored_run)

    assert len(itemsets) == 17
    assert itemsets.segments.format_name(0) == "region=north"
    assert itemsets.segments.basket_counts.tolist() == [5]
    assert itemsets.vocabulary.labels.to_pylist() == ["Beer", "Bread", "Coke", "Diapers", "Milk"]


def test_load_itemsets_stored_aggregates_restore_customers_value_and_trend(engine):
    """The baskets belong to the customers a, a, b, c and c. The last three are in the second week."""
    itemsets = load_itemsets(open_run(STORED_RUNS_DIRECTORY / "0.2.0"))

    tables = derive_output_tables(engine, itemsets, "all", None, 1)

    (itemset_row,) = collect_itemset_rows(tables.itemsets, ["diapers", "milk"])
    assert (itemset_row["customers"], itemset_row["value"]) == (2, PAIR_VALUE)
    trend_rows = collect_itemset_rows(tables.trend, ["diapers", "milk"])
    assert [(str(row["period"]), row["freq"]) for row in trend_rows] == [("2026-01-05", 0), ("2026-01-12", 3)]


def test_encode_rule_sides_item_missing_from_vocabulary_raises_run_corrupt(stored_run):
    vocabulary = load_itemsets(stored_run).vocabulary
    vocabulary_without_coke = vocabulary.filter_entries(vocabulary.support_counts > 2)
    rule_batch = next(stored_run.open_table("rules").iter_batches())

    with raises_error(ErrorCode.RUN_CORRUPT, InputError, table="itemsets"):
        encode_rule_sides(vocabulary_without_coke, rule_batch)
