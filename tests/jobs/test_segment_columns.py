"""The names and types of segment columns in the output tables."""

import re

import pyarrow as pa
import pytest

from armspark import ConfigError, ErrorCode
from armspark.store.schemas import build_itemsets_schema
from tests.support.engines import every_engine_in_ci
from tests.support.errors import raises_error
from tests.support.mining import write_config

SCAN_STAGE_NAME = "Pack baskets"


@pytest.fixture
def config_path(tmp_path):
    log_path = tmp_path / "log.csv"
    log_path.write_text("order,sku,size,at\n1,tea,s,2026-01-30 23:30\n1,jam,s,2026-01-30 23:30\n")
    config = {
        "input": {"path": str(log_path), "basket": "order", "item": "sku"},
        "itemsets": {"min_count": 1},
        "rules": {"min_confidence": 0.5},
        "output": {"path": str(tmp_path / "out")},
    }
    return write_config(tmp_path, config)


def test_build_itemsets_schema_reserved_segment_name_raises_config_error():
    with raises_error(ErrorCode.RESERVED_COLUMN_NAME, ConfigError, setting="input.segment_by", column="Size"):
        build_itemsets_schema(pa.string(), pa.schema({"Size": pa.string()}), is_labelled=False)


def test_mine_reserved_segment_name_fails_before_scan_with_working_hint(run_command, config_path):
    failure = run_command("mine", config_path, "--set", "input.segment_by=size", expected_status=2)

    assert failure.error_code == ErrorCode.RESERVED_COLUMN_NAME
    assert SCAN_STAGE_NAME not in failure.err

    suggested_value = re.search(r"segment_by: (\{.*\})", failure.err)[1]
    success = run_command("mine", config_path, "--set", f"input.segment_by={suggested_value}")

    assert SCAN_STAGE_NAME in success.err


@pytest.mark.slow
@every_engine_in_ci
def test_rules_empty_run_with_timestamp_segment_succeeds(run_command, config_path):
    """Only Spark evaluates timestamp(), so even in the embedded case ``mine`` runs on Spark."""
    overrides = ["input.segment_by={expr: timestamp(at) AS moment}", "itemsets.min_count=9"]
    run_command("mine", config_path, "--set", *overrides)

    run_command("rules", config_path, "--set", *overrides, expected_status=0)
