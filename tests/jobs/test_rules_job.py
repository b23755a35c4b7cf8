"""The ``rules`` job, which derives rules from the itemsets of a published run."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from armspark import ErrorCode, InputError, LimitError
from armspark.arrow import UTC_TIMESTAMP
from armspark.store.runs import open_run
from tests.support.engines import every_engine
from tests.support.errors import raises_error
from tests.support.mining import LINE_COLUMNS, parse_baskets, run_job, to_lines, write_config


@pytest.fixture
def config_path(tmp_path):
    config = {
        "input": {"path": str(tmp_path / "lines.parquet"), "basket": "basket", "item": "item"},
        "itemsets": {"min_count": 2},
        "rules": {"min_confidence": 0.6},
        "output": {"path": str(tmp_path / "out")},
    }
    return write_config(tmp_path, config)


@pytest.fixture
def mine_lines(engine, config_path, tmp_path):
    """A function that writes rows as the input of ``config_path``, mines them, and returns the run."""

    def write_and_mine(rows, *overrides, columns=LINE_COLUMNS):
        column_values = list(zip(*rows, strict=True))
        pq.write_table(pa.table(column_values, pa.schema(columns)), tmp_path / "lines.parquet")
        return run_job(engine, config_path, *overrides)

    return write_and_mine


def parse_lines(basket_text):
    return to_lines(parse_baskets(basket_text))


def test_rules_job_lower_min_confidence_derives_new_rules(engine, config_path, mine_lines):
    mine_lines(parse_lines("ab x2, ac x3, a, c x2"), "rules.min_confidence=1")

    run = run_job(engine, config_path, job="rules")

    rules = {
        (*row["antecedent"], *row["consequent"], row["freq"], row["antecedent_freq"])
        for row in pq.read_table(run.table_path("rules")).to_pylist()
    }
    assert rules == {("b", "a", 2, 2), ("c", "a", 3, 5)}


@every_engine
def test_rules_job_same_settings_preserves_segments_labels_and_types(engine, config_path, mine_lines):
    timestamp = datetime.datetime(2026, 1, 30, 12, tzinfo=datetime.UTC)
    baskets_by_segment = {
        (timestamp, None): "abcd x2, bcd, a",
        (None, Decimal("1.5")): "cde x3, ae x2, b",
        (timestamp, Decimal(2)): "a, b",
    }
    labels = {"a": "A", "b": "B", "c": None, "d": "D", "e": "E"}
    rows = [
        (*segment, basket_key, 1000 - ord(item), labels[item])
        for segment, basket_text in baskets_by_segment.items()
        for basket_key, item in parse_lines(basket_text)
    ]
    columns = {
        "sale_time": UTC_TIMESTAMP,
        "a.b": pa.decimal128(3, 1),
        "basket": pa.int64(),
        "item": pa.int64(),
        "name": pa.string(),
    }
    mining_run = mine_lines(rows, "input.segment_by=[sale_time, a.b]", "input.label=name", columns=columns)

    rules_run = run_job(engine, config_path, job="rules")

    assert rules_run.path != mining_run.path
    assert rules_run.manifest["rules"] > 20
    for table_name in ("itemsets", "rules"):
        actual = pq.read_table(rules_run.table_path(table_name))
        expected = pq.read_table(mining_run.table_path(table_name))
        assert actual.schema == expected.schema
        assert sorted(actual.to_pylist(), key=str) == sorted(expected.to_pylist(), key=str)


def test_rules_job_no_itemsets_publishes_no_rules(engine, config_path, mine_lines):
    mine_lines(parse_lines("ab, cd"))

    run = run_job(engine, config_path, job="rules")

    assert run.manifest["rules"] == 0


def test_rules_job_condensed_run_raises_input_error(engine, config_path, mine_lines):
    mine_lines(parse_lines("ab x2"), "itemsets.keep=closed")

    with raises_error(
        ErrorCode.ALL_ITEMSETS_REQUIRED, InputError, setting="itemsets.keep", value="closed"
    ) as exception_info:
        run_job(engine, config_path, job="rules")

    assert "itemsets.keep: all" in exception_info.value.hint


@pytest.mark.parametrize("preserves_row_count", [False, True], ids=["deleted", "replaced_by_duplicate"])
@pytest.mark.parametrize("missing_itemset", ["a", "ab", "abc"])
def test_rules_job_missing_itemset_row_raises_input_error(
    engine, config_path, mine_lines, missing_itemset, preserves_row_count
):
    run = mine_lines(parse_lines("abc x2"))
    (file_path,) = run.open_table("itemsets").paths
    table = pq.read_table(file_path)
    itemsets = table["items"].to_pylist()
    row_indices = [index for index, items in enumerate(itemsets) if items != list(missing_itemset)]
    if preserves_row_count:
        row_indices.append(row_indices[-1])
    pq.write_table(table.take(row_indices), file_path)

    with raises_error(ErrorCode.RUN_CORRUPT, InputError, path=run.table_path("itemsets")):
        run_job(engine, config_path, job="rules")


def test_mine_job_rule_limit_exceeded_publishes_nothing(mine_lines, tmp_path):
    with raises_error(ErrorCode.TOO_MANY_RULES, LimitError, setting="limits.max_rules", limit=100):
        mine_lines(parse_lines("abcdefgh x2"), "limits.max_rules=100")

    with raises_error(ErrorCode.RUN_NOT_FOUND, InputError):
        open_run(tmp_path / "out")
    assert list((tmp_path / "out").rglob("*.parquet")) == []
