"""The errors for invalid settings. The tests edit ``MINIMAL_CONFIG``, which is in conftest.py."""

import re
import subprocess
import sys

import pyarrow as pa
import pytest

import armspark
from armspark import ConfigError, ErrorCode
from armspark.config.loading import load_config
from tests.support.errors import parse_error_code, raises_error


@pytest.mark.parametrize(
    ("old_text", "new_text", "setting", "value"),
    [
        ("0.01", "0", "itemsets.min_support", "0"),
        ("0.01", "-0.1", "itemsets.min_support", "-0.1"),
        ("0.01", "1.5", "itemsets.min_support", "1.5"),
        ("0.01", "0,01", "itemsets.min_support", "0,01"),
        ("0.01", ".nan", "itemsets.min_support", ".nan"),
        ("min_support: 0.01", "min_count: 1.000", "itemsets.min_count", "1.000"),
        ("0.5", "0.5\n  drop_redundant: maybe", "rules.drop_redundant", "maybe"),
        ("sku", "sku\n  separator: |", "input.separator", ""),  # in YAML, | starts a block of text
        ("sku", "sku\n  encoding: zip", "input.encoding", "zip"),
        ("sku", "sku\n  window: {column: dt, to: 01/02/2026}", "input.window.to", "01/02/2026"),
    ],
)
def test_load_config_invalid_value_reports_setting_and_value(
    load_edited_config, old_text, new_text, setting, value
):
    with raises_error(ErrorCode.INVALID_SETTING, ConfigError, setting=setting, value=value) as exception_info:
        load_edited_config(old_text, new_text)

    assert exception_info.value.message.startswith(f"{setting}: {value}")


@pytest.mark.parametrize(
    ("old_text", "new_text", "setting", "suggestions"),
    [
        ("0.01", "3", "itemsets.min_support", ["min_count: 3"]),
        ("min_support: 0.01", "min_count: 0.01", "itemsets.min_count", ["min_support: 0.01"]),
        ("0.5", "50", "rules.min_confidence", ["0.5", "50%"]),
        ("0.5", "0.5\n  top: 20", "rules.top", ["k, by, per"]),
        ("out/", "out/\nspark: {executor: {memory: 8g}}", "spark.executor", ["spark.executor.memory: 8g"]),
    ],
)
def test_load_config_invalid_value_suggests_replacement(
    load_edited_config, old_text, new_text, setting, suggestions
):
    with raises_error(ErrorCode.INVALID_SETTING, ConfigError, setting=setting) as exception_info:
        load_edited_config(old_text, new_text)

    for suggestion in suggestions:
        assert suggestion in str(exception_info.value)


@pytest.mark.parametrize(
    ("setting", "value", "other_invalid_value"),
    [
        pytest.param("itemsets.min_support", "0,01", "0_x", id="decimal_comma"),
        pytest.param("itemsets.min_support", "-0.1", "1000.5", id="not_positive"),
        pytest.param("itemsets.min_count", "1.000", "1.500", id="thousands_separator"),
        pytest.param("rules.min_confidence", "1e500", "0_x", id="out_of_double_range"),
    ],
)
def test_load_config_common_mistake_has_specific_reason(config_path, setting, value, other_invalid_value):
    reasons = []
    for text in (value, other_invalid_value):
        with raises_error(ErrorCode.INVALID_SETTING, ConfigError, setting=setting) as exception_info:
            load_config(config_path, [f"{setting}={text}"])
        reasons.append(str(exception_info.value).replace(text, ""))

    assert reasons[0] != reasons[1]


@pytest.mark.parametrize(
    ("old_text", "new_text", "setting", "value", "closest_choice"),
    [
        ("0.5", "0.5\n  measures: [lfit]", "rules.measures", ["lfit"], "lift"),
        ("sku", "sku\n  format: parqet", "input.format", "parqet", "parquet"),
    ],
)
def test_load_config_misspelled_choice_suggests_closest_choice(
    load_edited_config, old_text, new_text, setting, value, closest_choice
):
    with raises_error(ErrorCode.INVALID_SETTING, ConfigError, setting=setting, value=value) as exception_info:
        load_edited_config(old_text, new_text)

    # It appears once among the valid choices, and once as the suggestion.
    assert re.findall(r"\w+", str(exception_info.value)).count(closest_choice) == 2


@pytest.mark.parametrize(
    ("old_text", "new_text", "setting", "suggestion"),
    [
        ("min_support", "min_suport", "itemsets.min_suport", "min_support"),
        ("min_confidence", "minConfidence", "rules.minConfidence", "min_confidence"),
        ("  min_confidence", "min_confidence", "min_confidence", "rules.min_confidence"),
    ],
)
def test_load_config_unknown_key_suggests_valid_key(
    load_edited_config, old_text, new_text, setting, suggestion
):
    with raises_error(
        ErrorCode.UNKNOWN_SETTING, ConfigError, setting=setting, settings=[setting], suggestion=suggestion
    ) as exception_info:
        load_edited_config(old_text, new_text)

    assert suggestion in exception_info.value.hint


def test_load_config_missing_required_key_raises_missing_setting(load_edited_config):
    with raises_error(ErrorCode.MISSING_SETTING, ConfigError, setting="rules.min_confidence"):
        load_edited_config("min_confidence: 0.5", "drop_redundant: true")


@pytest.mark.parametrize(
    ("old_text", "new_text", "section", "missing_keys"),
    [
        ("min_support: 0.01", "max_length: 3", "itemsets", ["min_support", "min_count", "top_k"]),
        ("  item: sku\n", "", "input", ["item"]),
        ("  basket: order_id\n  item: sku\n", "", "input", ["basket", "item"]),
        ("  path: logs/\n", "", "input", ["path", "table"]),
        ("out/", "out/\ncatalogue: {item: sku}", "catalogue", ["path", "table"]),
    ],
)
def test_load_config_incomplete_section_reports_missing_keys(
    load_edited_config, old_text, new_text, section, missing_keys
):
    with raises_error(
        ErrorCode.MISSING_SETTING, ConfigError, setting=section, missing_keys=missing_keys
    ) as exception_info:
        load_edited_config(old_text, new_text)

    for key in missing_keys:
        assert key in exception_info.value.message


@pytest.mark.parametrize(
    ("keywords", "missing_keys"),
    [
        ({"basket": "order_id", "item": "sku"}, ["min_support", "min_count", "top_k"]),
        ({"item": "sku", "min_count": 1}, ["basket"]),
    ],
)
def test_mine_missing_keywords_reports_missing_keys(keywords, missing_keys):
    table = pa.table({"order_id": [1], "sku": ["tea"]})

    with raises_error(ErrorCode.MISSING_SETTING, ConfigError, missing_keys=missing_keys):
        armspark.mine(table, **keywords)


@pytest.mark.parametrize(
    ("old_text", "new_text", "setting", "reported_texts"),
    [
        ("sku", "sku\n  table: sales", "input", ["path", "table"]),
        ("sku", "sku\n  window: {column: dt}", "input.window", ["days"]),
        (
            "sku",
            "sku\n  window: {column: d, from: 2026-02-01, to: 2026-01-01}",
            "input.window",
            ["2026-02-01", "2026-01-01"],
        ),
        ("sku", "order_id", "input", ["order_id", "basket", "item"]),
        ("out/", "out/\nevaluate: {output: out}", "evaluate.output", ["output.path"]),
        ("out/", "out/\nrecommend: {output: ./out}", "recommend.output", ["output.path"]),
    ],
)
def test_load_config_inconsistent_keys_raises_conflicting_settings(
    load_edited_config, old_text, new_text, setting, reported_texts
):
    with raises_error(ErrorCode.CONFLICTING_SETTINGS, ConfigError, setting=setting) as exception_info:
        load_edited_config(old_text, new_text)

    for text in reported_texts:
        assert text in exception_info.value.message


def test_load_config_multiple_problems_reports_all_without_duplicates(config_path):
    """``recommend.input`` inherits the invalid layout, which must not be reported again."""
    overrides = ["input.layout=rows", "son.chunks=0", "recommend.output=recs"]
    expected_settings = ["input.layout", "son.chunks"]

    with raises_error(ErrorCode.INVALID_SETTING, ConfigError, settings=expected_settings) as exception_info:
        load_config(config_path, overrides)

    lines = str(exception_info.value).splitlines()
    assert [line.partition(":")[0] for line in lines] == expected_settings


@pytest.mark.parametrize(
    ("arguments", "expected_code", "reported_text", "has_hint"),
    [
        (["--set", "itemsets.min_support=0"], ErrorCode.INVALID_SETTING, "itemsets.min_support: 0", False),
        (["--set", "min_support"], ErrorCode.INVALID_OVERRIDE, "section.key=value", True),
        (["--date", "2026-02-30"], ErrorCode.INVALID_ARGUMENT, "--date: 2026-02-30", False),
        (["--set", "input.window={column: dt, days: 28}"], ErrorCode.DATE_REQUIRED, "--date", True),
    ],
)
def test_mine_command_invalid_arguments_exits_with_status_2_without_java(
    config_path, tmp_path, arguments, expected_code, reported_text, has_hint
):
    command = [sys.executable, "-m", "armspark", "mine", config_path, *arguments]
    environment = {"JAVA_HOME": str(tmp_path / "missing_jdk")}

    process = subprocess.run(command, capture_output=True, text=True, env=environment)

    assert process.returncode == 2, process.stderr
    assert process.stdout == ""
    assert parse_error_code(process.stderr) == expected_code
    assert reported_text in process.stderr
    assert len(process.stderr.splitlines()) == (2 if has_hint else 1)
