"""The commands that read a configuration, and the job files for spark-submit."""

import csv
import gzip
import json
import os
import pty
import re
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pyarrow.parquet as pq
import pytest

from armspark import ErrorCode
from tests.cli.output import parse_numbers
from tests.support.engines import every_engine_in_ci, on_spark
from tests.support.errors import parse_error_code
from tests.support.manual import REPOSITORY_ROOT, run_shell
from tests.support.mining import write_config

TEXTBOOK_OUTPUT = Path("out/textbook")
# The end of a stage, in the progress that is printed when stderr is not a terminal.
STAGE_DURATION_PATTERN = r": .*\d\.\d s\b"


def read_latest_rows(table_name, output_directory=TEXTBOOK_OUTPUT):
    return pq.read_table(output_directory / "latest" / table_name).to_pylist()


def read_until_closed(terminal_descriptor):
    output = b""
    with suppress(OSError):  # Linux raises EIO once the last writer has closed the pseudo-terminal
        while chunk := os.read(terminal_descriptor, 65536):
            output += chunk
    os.close(terminal_descriptor)
    return output.decode()


def count_invoices_with_items(log_directory, items):
    invoices_by_item = {item: set() for item in items}
    for path in log_directory.iterdir():
        with gzip.open(path, "rt") as file:
            for row in csv.DictReader(file):
                if row["StockCode"] in invoices_by_item and int(row["Quantity"]) > 0:
                    invoices_by_item[row["StockCode"]].add(row["InvoiceNo"])
    return len(set.intersection(*invoices_by_item.values()))


def test_mine_subprocess_publishes_tables_and_prints_summary(start_command, textbook_config):
    process = start_command("mine", textbook_config, stdout=PIPE, stderr=PIPE, text=True)
    stdout, stderr = process.communicate()

    assert process.returncode == 0, stderr
    expected_itemset = {"items": ["diapers", "milk"], "size": 2, "freq": 3, "support": 0.6}
    assert expected_itemset in read_latest_rows("itemsets")
    confidences = {
        (*rule["antecedent"], *rule["consequent"]): rule["confidence"] for rule in read_latest_rows("rules")
    }
    assert confidences["diapers", "milk", "coke"] == 2 / 3
    assert re.search(r"\b5 baskets, 17 itemsets, 40 rules\D+min_count 2\b", stdout)
    assert "diapers + milk" in stdout

    progress_lines = stderr.splitlines()
    assert "embedded" in progress_lines[0]
    assert re.search(f"Pass 1{STAGE_DURATION_PATTERN}", stderr)
    assert all(re.match(r"\d{4}-\d\d-\d\d ", line) for line in progress_lines), stderr


def test_mine_on_terminal_shows_progress_bars(start_command, textbook_config):
    reader_descriptor, writer_descriptor = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}

    process = start_command(
        "mine", textbook_config, stdout=DEVNULL, stderr=writer_descriptor, env=environment
    )
    os.close(writer_descriptor)
    output = read_until_closed(reader_descriptor)

    assert process.wait() == 0
    for expected_text in ("embedded", "Pack baskets", "Write rules", "━"):
        assert expected_text in output
    assert not re.search(STAGE_DURATION_PATTERN, output)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "expected_name"),
    [("spark.master=locl", "master"), ("spark.sql.shuffle.partitions=many", "partitions")],
)
def test_mine_invalid_spark_setting_fails_without_traceback(
    start_command, textbook_config, setting, expected_name
):
    process = start_command("mine", textbook_config, "--set", f"spark.{setting}", stderr=PIPE, text=True)
    _, stderr = process.communicate()

    assert process.returncode == 2
    assert parse_error_code(stderr) == ErrorCode.SPARK_SETTING_REJECTED
    assert expected_name in stderr.lower().partition("armspark: ")[2]
    assert len(stderr.splitlines()) <= 5, stderr


@pytest.mark.slow
def test_mine_small_driver_heap_succeeds(start_command, textbook_config):
    process = start_command("mine", textbook_config, "--set", "spark.spark.driver.memory=512m")

    assert process.wait() == 0
    assert len(read_latest_rows("itemsets")) == 17


def test_mine_min_count_override_drops_infrequent_itemsets(run_command, textbook_config):
    run_command("mine", textbook_config, "--set", "itemsets.min_count=3")

    itemsets = [row["items"] for row in read_latest_rows("itemsets")]
    assert ["diapers", "milk"] in itemsets
    assert ["coke", "diapers"] not in itemsets


@on_spark
def test_mine_manifest_has_statistics_and_no_secret(run_command, textbook_config):
    secret_setting = "spark.spark.hadoop.fs.s3a.secret.key=hunter2"

    run_command("mine", textbook_config, "--date", "2026-01-30", "--set", secret_setting)

    manifest_text = (TEXTBOOK_OUTPUT / "latest" / "manifest.json").read_text()
    expected = {
        "format_version": 1,
        "date": "2026-01-30",
        "baskets": 5,
        "min_count": 2,
        "itemsets": 17,
        "rules": 40,
        "chunks": 1,
        "candidates": 17,
    }
    assert expected.items() <= json.loads(manifest_text).items()
    assert "hunter2" not in manifest_text


@every_engine_in_ci
def test_rules_missing_input_uses_stored_itemsets(run_command, textbook_config):
    run_command("mine", textbook_config, "--date", "2026-01-30")

    result = run_command("rules", textbook_config, "--set", "input.path=missing", "rules.min_confidence=1")

    assert "2026-01-30: 5 baskets, 17 itemsets, 8 rules" in result.out
    assert {rule["confidence"] for rule in read_latest_rows("rules")} == {1}


def test_mine_no_frequent_itemset_suggests_thresholds(run_command, textbook_config):
    result = run_command("mine", textbook_config, "--set", "itemsets.min_support=0.9")

    assert read_latest_rows("itemsets") == []
    assert read_latest_rows("rules") == []
    assert re.search(r"min_support: 0\.8\D+min_count: 4\b", result.out)


@pytest.mark.parametrize(
    ("override", "expected_status", "expected_code", "expected_patterns"),
    [
        ("rules.min_confidense=0.5", 2, ErrorCode.UNKNOWN_SETTING, ["min_confidense", "min_confidence"]),
        ("input.item=sku", 2, ErrorCode.COLUMN_NOT_FOUND, ["sku", "basket, item"]),
        ("input.where=basket > 9", 2, ErrorCode.NO_BASKETS, [r"\bwhere\b"]),
        (
            "limits.max_itemsets=10",
            3,
            ErrorCode.TOO_MANY_ITEMSETS,
            [r"limits\.max_itemsets\D+10\b", "min_support"],
        ),
        (
            "limits.max_rules=10",
            3,
            ErrorCode.TOO_MANY_RULES,
            [r"limits\.max_rules\D+10\b", "max_consequent_length"],
        ),
    ],
    ids=["unknown_setting", "missing_column", "no_baskets", "max_itemsets", "max_rules"],
)
@every_engine_in_ci
def test_mine_failure_reports_cause_and_publishes_nothing(
    run_command, textbook_config, override, expected_status, expected_code, expected_patterns
):
    result = run_command("mine", textbook_config, "--set", override, expected_status=expected_status)

    assert result.error_code == expected_code
    _, _, message = result.err.partition(expected_code)
    for pattern in expected_patterns:
        assert re.search(pattern, message)
    assert result.out == ""
    assert not list(Path().glob("out/**/*.parquet"))
    assert not (TEXTBOOK_OUTPUT / "latest").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "launcher",
    [
        pytest.param("armspark mine", id="armspark"),
        pytest.param(f"spark-submit {REPOSITORY_ROOT}/jobs/mine.py", id="spark-submit"),
    ],
)
def test_mine_online_retail_daily_files_matches_known_counts(public_data, tmp_path, launcher):
    log_directory = public_data / "online-retail" / "by-day"
    config = {
        "input": {
            "path": str(log_directory),
            "basket": "InvoiceNo",
            "item": "StockCode",
            "label": "Description",
            "where": "Quantity > 0 and InvoiceNo not like 'C%'",
        },
        "itemsets": {"min_support": 0.005},
        "rules": {"min_confidence": 0.5},
        "output": {"path": "out"},
    }
    write_config(tmp_path, config, "retail.yaml")

    output = run_shell(f"{launcher} retail.yaml", tmp_path)

    assert "20,728 baskets, 16,352 itemsets, 23,772 rules" in output
    # The 628 baskets of over 100 items are 3% of all baskets, and have 76% of all pairs.
    (large_basket_note,) = [line for line in output.splitlines() if "input.max_basket_size" in line]
    assert parse_numbers(large_basket_note) == [100, 628, 20_728, 3, 76, 100]
    top_rule = max(read_latest_rows("rules", tmp_path / "out"), key=lambda rule: rule["freq"])
    top_items = top_rule["antecedent"] + top_rule["consequent"]
    assert top_rule["freq"] == count_invoices_with_items(log_directory, top_items)


def test_check_ascii_stdout_escapes_other_characters(tmp_path):
    (tmp_path / "conf.yaml").write_text(
        "input: {path: a, basket: o, item: s}\nitemsets: {min_count: 2, exclude: Zoë}\noutput: {path: b}",
        "utf-8",
    )

    output = run_shell("PYTHONIOENCODING=ascii armspark check conf.yaml", tmp_path)

    assert r"Zo\xeb" in output
