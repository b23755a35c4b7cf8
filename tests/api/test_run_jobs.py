"""``armspark.run`` with each value of ``job``."""

import csv
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import armspark
from armspark import ConfigError, ErrorCode
from armspark.jobs.registry import JOBS
from tests.support.errors import raises_error
from tests.support.mining import write_config

# Each of two households buys these baskets. Cola and juice are both drinks, and are never in one basket.
HOUSEHOLD_BASKETS = [["chips", "cola"], ["chips", "cola"], ["cola"], ["juice"], ["juice"]]
OUTPUT_DIRECTORY_NAMES = {
    "mine": "out",
    "rules": "out",
    "recommend": "recommendations",
    "evaluate": "scores",
    "substitutes": "pairs",
}


@pytest.fixture
def config_path(tmp_path, monkeypatch):
    """A configuration with a section for every job. Its directory is the working directory."""
    monkeypatch.chdir(tmp_path)
    with Path("log.csv").open("w", newline="") as log_file:
        writer = csv.writer(log_file)
        writer.writerow(["order", "household", "sku"])
        for household in ("h1", "h2"):
            for index, basket in enumerate(HOUSEHOLD_BASKETS):
                writer.writerows([f"{household}-{index}", household, sku] for sku in basket)
    Path("new_orders.csv").write_text("order,household,sku\nn1,h1,chips\nn2,h2,juice\n")
    Path("products.csv").write_text("sku,category\nchips,snacks\ncola,drinks\njuice,drinks\n")
    config = {
        "input": {"path": "log.csv", "basket": "order", "item": "sku", "customer": "household"},
        "catalogue": {"path": "products.csv", "item": "sku"},
        "itemsets": {"min_count": 2},
        "rules": {"min_confidence": 0.9},
        "output": {"path": "out"},
        "recommend": {"input": {"path": "new_orders.csv"}, "output": "recommendations"},
        "evaluate": {"output": "scores"},
        "substitutes": {"within": "category", "min_expected": 1, "min_customers": 2, "output": "pairs"},
    }
    return write_config(tmp_path, config)


def read_rows(run, table_name, *column_names):
    """Return these columns of one of the run's tables, as sorted tuples."""
    rows = pq.read_table(run.table_path(table_name)).to_pylist()
    return sorted(tuple(row[name] for name in column_names) for row in rows)


@pytest.mark.parametrize("keywords", [{}, {"job": "mine"}], ids=["default", "explicit"])
def test_run_mine_job_publishes_itemsets_and_rules(config_path, keywords):
    run = armspark.run(None, config_path, **keywords)

    assert read_rows(run, "itemsets", "items", "freq") == [
        (["chips"], 4),
        (["chips", "cola"], 4),
        (["cola"], 6),
        (["juice"], 4),
    ]
    assert read_rows(run, "rules", "antecedent", "consequent") == [(["chips"], ["cola"])]


def test_run_rules_job_derives_rules_without_reading_log(config_path):
    mining_run = armspark.run(None, config_path)
    Path("log.csv").unlink()

    run = armspark.run(None, config_path, overrides=["rules.min_confidence=0.5"], job="rules")

    assert run.manifest["itemsets_from"] == mining_run.name
    assert read_rows(run, "rules", "antecedent", "consequent") == [
        (["chips"], ["cola"]),
        (["cola"], ["chips"]),
    ]


def test_run_recommend_job_publishes_recommendations(config_path):
    armspark.run(None, config_path)

    run = armspark.run(None, config_path, job="recommend")

    assert run.manifest["job"] == "recommend"
    assert read_rows(run, "recommendations", "order", "item") == [("n1", "cola")]


def test_run_evaluate_job_publishes_scores(config_path):
    armspark.run(None, config_path)

    run = armspark.run(None, config_path, job="evaluate")

    assert run.manifest["job"] == "evaluate"
    assert run.manifest["baskets"] == 4  # those of two or more items
    assert run.manifest["trials"] == 8  # one for each of their items
    assert read_rows(run, "rules", "antecedent", "consequent") == [(["chips"], ["cola"])]


def test_run_substitutes_job_publishes_pairs(config_path):
    run = armspark.run(None, config_path, job="substitutes")

    assert run.manifest["job"] == "substitutes"
    assert read_rows(run, "substitutes", "items", "freq") == [(["cola", "juice"], 0)]


@pytest.mark.parametrize("job", JOBS)
def test_run_any_job_returns_latest_run_and_prints_nothing(config_path, tmp_path, capfd, job):
    armspark.run(None, config_path)

    run = armspark.run(None, config_path, job=job)

    assert run.path == armspark.latest(tmp_path / OUTPUT_DIRECTORY_NAMES[job])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("job", ["rules", "recommend", "evaluate"])
def test_run_dependent_job_before_mine_raises_run_not_found(config_path, job):
    with raises_error(ErrorCode.RUN_NOT_FOUND):
        armspark.run(None, config_path, job=job)


@pytest.mark.parametrize("job", ["mien", "show", ""])
def test_run_unknown_job_raises_config_error(config_path, job):
    with raises_error(ErrorCode.INVALID_ARGUMENT, ConfigError, setting="job", value=job) as exception_info:
        armspark.run(None, config_path, job=job)

    assert all(name in exception_info.value.hint for name in OUTPUT_DIRECTORY_NAMES)
    assert not Path("out").exists()
