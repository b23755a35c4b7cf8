"""Logs on which a naive SON generates too many candidates, and logs whose result is too large.

The workloads are those of the benchmark. The expected counts are pyfim's.
"""

import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

import armspark
from armspark import ErrorCode, LimitError
from tests.support.errors import raises_error
from tests.support.scripts import (
    Runner,
    WorkloadFactory,
    iter_candidate_explosion_workloads,
    iter_over_limit_workloads,
)

pytestmark = pytest.mark.slow

ITEMSET_COUNTS_BY_WORKLOAD = {
    "A 40-item kit, one basket short": 101,
    "That and a frequent 12-item kit": 4_196,
    "Nine orders of 1,000 items": 14_492,
    "A basket of a million rows": 16_188,
    "Groceries, its longest basket in a file of its own": 333,
    "Online Retail by country": 3_464,
}
TOO_MANY_ITEMSETS_WORKLOAD = "Online Retail's last 28 days at 0.005"
TOO_MANY_RULES_WORKLOAD = "The same at 0.01, any consequent"
SEGMENTED_WORKLOAD = "Online Retail by country at 0.02"


@pytest.fixture(scope="module")
def mine_workload(tmp_path_factory, public_data):
    """A function that runs the workload with a given name and overrides, and returns the published run."""
    runner = Runner(tmp_path_factory.mktemp("workloads"), repeat_count=1)
    factory = WorkloadFactory(runner, public_data, scale=1)
    workloads = [*iter_candidate_explosion_workloads(factory), *iter_over_limit_workloads(factory)]
    workloads_by_name = {workload.name: workload for workload in workloads}

    def run_workload(name, *overrides):
        return armspark.run(None, runner.write_config(workloads_by_name[name]), overrides=overrides)

    return run_workload


@pytest.fixture
def capture_limit_error(mine_workload, tmp_path):
    """A function that returns the ``LimitError`` of a workload, and asserts that no table was written."""

    def run_failing_workload(name, code):
        with raises_error(code, LimitError) as exception_info:
            mine_workload(name, f"output.path={tmp_path}")
        assert not list(tmp_path.rglob("*.parquet"))
        return exception_info.value

    return run_failing_workload


@pytest.mark.parametrize("chunk_count", [1, 2, 4, 16])
@pytest.mark.parametrize("name", ITEMSET_COUNTS_BY_WORKLOAD)
def test_mine_candidate_explosion_finds_all_itemsets(mine_workload, name, chunk_count):
    run = mine_workload(name, f"son.chunks={chunk_count}")

    assert run.manifest["itemsets"] == ITEMSET_COUNTS_BY_WORKLOAD[name]
    assert run.manifest["chunks"] == chunk_count


def test_mine_too_many_itemsets_fails_before_writing(capture_limit_error):
    error = capture_limit_error(TOO_MANY_ITEMSETS_WORKLOAD, ErrorCode.TOO_MANY_ITEMSETS)

    assert error.fields["count"] > error.fields["limit"] == 50_000_000
    assert "limits.max_itemsets" in error.message
    assert "input.max_basket_size" in error.hint
    assert "itemsets.max_length" in error.hint


def test_mine_too_many_rules_fails_before_writing(capture_limit_error):
    error = capture_limit_error(TOO_MANY_RULES_WORKLOAD, ErrorCode.TOO_MANY_RULES)

    assert error.fields["count"] >= 10_000_000
    assert "5,169,051" in error.message  # the number of itemsets
    assert "rules.max_consequent_length: 1" in error.hint
    assert "input.max_basket_size" in error.hint


def test_mine_too_many_itemsets_in_segment_names_segment(capture_limit_error):
    error = capture_limit_error(SEGMENTED_WORKLOAD, ErrorCode.TOO_MANY_ITEMSETS)

    assert error.fields["count"] >= 10_000_000
    assert f"Country={error.fields['segment']['Country']}" in error.message
    assert "min_count" in error.message
    assert "itemsets.min_count" in error.hint
    assert "input.min_segment_baskets" in error.hint


@pytest.mark.parametrize(
    ("name", "table_name", "row_count"),
    [(TOO_MANY_ITEMSETS_WORKLOAD, "itemsets", 12_342), (TOO_MANY_RULES_WORKLOAD, "rules", 504)],
)
def test_max_basket_size_over_limit_workload_succeeds(mine_workload, name, table_name, row_count):
    run = mine_workload(name, "input.max_basket_size=100")

    assert pq.read_table(run.table_path(table_name)).num_rows == row_count


def test_mine_ten_million_rows_with_same_key_form_one_basket(spark):
    # Rows 0 to 5 form three baskets of items 0 and 1. The others have a million items, ten times each.
    row_number = F.col("id")
    lines = spark.range(10_000_006).select(
        F.when(row_number < 6, row_number % 3).otherwise(-1).alias("basket"),
        F.when(row_number < 6, row_number % 2).otherwise(row_number % 1_000_000).alias("item"),
    )

    with armspark.mine(
        lines, basket="basket", item="item", min_count=2, min_confidence=1, chunks=2
    ) as result:
        rows = result.itemsets.select("items", "freq").collect()

    assert result.baskets == 4
    assert sorted(map(tuple, rows)) == [([0], 4), ([0, 1], 4), ([1], 4)]
