"""Reading YAML and overrides. The tests edit ``MINIMAL_CONFIG``, which is in conftest.py."""

import datetime
from decimal import Decimal

import pytest
import yaml

from armspark import ConfigError, ErrorCode
from armspark.config.loading import load_config
from armspark.config.redaction import dump_redacted_settings
from armspark.config.values import Expr
from tests.support.errors import raises_error


@pytest.mark.parametrize("text", ["1e-4", "1.0E-4", "0.01%", "0.01 %", ".0001", "'0.0001'"])
def test_load_config_proportion_notations_give_exact_decimal(load_edited_config, text):
    config = load_edited_config("0.01", text)

    assert config.itemsets.min_support == Decimal("0.0001")


def test_load_config_items_resembling_yaml_literals_stay_strings(load_edited_config):
    items = ("NO", "00123", "00189", "12:30", "1e3", "null", "2024-01-05", "on")

    config = load_edited_config("0.01", f"0.01\n  exclude: [{', '.join(items)}]")

    assert config.itemsets.exclude == items


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_config_bom_and_crlf_gives_same_config(config_path, encoding):
    expected = load_config(config_path)
    config_path.write_text(config_path.read_text(), encoding, newline="\r\n")

    assert load_config(config_path) == expected


def test_load_config_overrides_parse_scalars_literally_and_collections_as_yaml(config_path):
    overrides = [
        "input.where=note != 'a: #1' AND qty >= 1",
        "input.basket=[store, {expr: upper(id)}]",
        "input.window={column: dt, to: 2026-01-30}",
        "itemsets.min_support=",
        "itemsets.min_count=1e3",
        "spark.executor.memory=8g",
    ]

    config = load_config(config_path, overrides)

    assert config.input.where == "note != 'a: #1' AND qty >= 1"
    assert config.input.basket == ("store", Expr("upper(id)"))
    assert config.input.window.to == datetime.date(2026, 1, 30)
    assert config.itemsets.min_support is None
    assert config.itemsets.min_count == 1000
    assert config.spark == {"spark.executor.memory": "8g"}


def test_load_config_job_input_overrides_source_and_inherits_columns(load_edited_config):
    config = load_edited_config("out/", "out/\nrecommend: {input: {table: carts}, output: recs}")

    assert config.recommend.input.path == ()
    assert config.recommend.input.table == "carts"
    assert config.recommend.input.item == "sku"


def test_load_config_missing_file_raises_config_unreadable(tmp_path):
    path = tmp_path / "missing.yaml"

    with raises_error(ErrorCode.CONFIG_UNREADABLE, ConfigError, path=str(path)) as exception_info:
        load_config(path)

    cause = exception_info.value.__cause__
    assert isinstance(cause, FileNotFoundError)
    assert cause.strerror in exception_info.value.message


def test_load_config_empty_file_raises_config_syntax(config_path):
    config_path.write_text("")

    with raises_error(ErrorCode.CONFIG_SYNTAX, ConfigError, path=str(config_path)):
        load_config(config_path)


def test_load_config_repeated_key_reports_both_lines(load_edited_config, config_path):
    with raises_error(
        ErrorCode.DUPLICATE_SETTING, ConfigError, setting="input.item", line=5
    ) as exception_info:
        load_edited_config("sku", "sku\n  item: name")

    message = exception_info.value.message.replace(str(config_path), "")
    assert [character for character in message if character.isdigit()] == ["4", "5"]


SYNTAX_ERRORS = {
    "tab": ("  item", "\titem", 4),
    "no_break_space": ("item: sku", "item:\xa0sku", 4),
    "unquoted_glob": ("logs/", "*.csv", 2),
    "unrendered_template": ("logs/", "{{ ds }}", 2),
    "empty_tag": ("sku", "sku\n  where: ! returned", 5),
    "named_tag": ("sku", "sku\n  where: !returned", 5),
}


@pytest.mark.parametrize(("old_text", "new_text", "line_number"), SYNTAX_ERRORS.values(), ids=SYNTAX_ERRORS)
def test_load_config_invalid_yaml_reports_line(load_edited_config, old_text, new_text, line_number):
    with raises_error(ErrorCode.CONFIG_SYNTAX, ConfigError, line=line_number):
        load_edited_config(old_text, new_text)


def test_load_config_invalid_yaml_has_distinct_hint_per_cause(load_edited_config):
    hints = {}
    for cause, (old_text, new_text, _) in SYNTAX_ERRORS.items():
        with raises_error(ErrorCode.CONFIG_SYNTAX, ConfigError) as exception_info:
            load_edited_config(old_text, new_text)
        hints[cause] = exception_info.value.hint

    assert hints.pop("empty_tag") == hints["named_tag"]
    assert all(hints.values())
    assert len(set(hints.values())) == len(hints)
    assert "*" in hints["unquoted_glob"]
    assert "{{" in hints["unrendered_template"]


def test_dump_redacted_settings_secrets_are_removed(load_edited_config):
    overrides = [
        "spark.hadoop.fs.s3a.secret.key=hunter2",
        "spark.my.pin=4711",
        "spark.my.url=hunter2",
        "spark.executor.memory=8g",
    ]
    config = load_edited_config("logs/", "s3a://me:hunter2@bucket/logs", overrides)

    dumped_text = str(dump_redacted_settings(config))

    assert "hunter2" not in dumped_text
    assert "4711" not in dumped_text
    assert "8g" in dumped_text
    assert "bucket/logs" in dumped_text


def test_check_command_output_loads_as_same_config(config_path, run_command):
    overrides = [
        "input.item={expr: upper(sku)}",
        "itemsets.exclude=[NO, 007]",
        "rules.min.lift=1.2",
        "input.window={column: dt, from: 2026-01-01}",
        "itemsets.min_support=1e-7",
    ]
    expected = load_config(config_path, overrides)

    result = run_command("check", config_path, "--set", *overrides)

    config_path.write_text(result.out)
    assert yaml.safe_load(result.out)["limits"]["max_itemsets"] == 50_000_000
    assert load_config(config_path) == expected
