"""The examples and tables of docs/configuration.md, docs/inputs.md and docs/troubleshooting.md."""

import re

import pyarrow.parquet as pq
import pytest
import yaml

from armspark import ErrorCode
from armspark.config.sections import Config
from armspark.config.validation import iter_dotted_keys
from tests.support.manual import REPOSITORY_ROOT, read_code_blocks, run_shell
from tests.support.mining import run_job, write_config


def read_page(name):
    return (REPOSITORY_ROOT / "docs" / name).read_text()


def list_first_column_names(markdown):
    """Return the names in backticks from the first column of every table."""
    first_cells = re.findall(r"^\| (.*?) \|", markdown, re.MULTILINE)
    return re.findall(r"`(.*?)`", "".join(first_cells))


def mine_files(engine, directory, config, **thresholds):
    """Mine files of ``directory``, and return the count of each itemset and the run."""
    for section in config.keys() & {"input", "catalogue"}:
        config[section]["path"] = str(directory / config[section]["path"])
    config["itemsets"] = config.get("itemsets", {}) | thresholds
    config["rules"] = {"min_confidence": 1}
    config["output"] = {"path": str(directory / "out")}
    run = run_job(engine, write_config(directory, config), date="2026-01-30")
    rows = pq.read_table(run.table_path("itemsets")).to_pylist()
    return {" ".join(row["items"]): row["freq"] for row in rows}, run


@pytest.mark.parametrize(
    "example", read_code_blocks("inputs.md", "yaml"), ids=lambda example: re.search(r"\w+\.\w+", example)[0]
)
def test_inputs_page_examples_give_same_two_baskets(engine, tmp_path, example):
    file_pattern = re.compile(r"^`(\S+)`\n```\w+\n(.*?)```", re.DOTALL | re.MULTILINE)
    for file_name, content in file_pattern.findall(read_page("inputs.md")):
        (tmp_path / file_name).write_text(content)

    counts, run = mine_files(engine, tmp_path, yaml.safe_load(example), min_count=1)

    assert run.manifest["baskets"] == 2
    assert counts == {"tea": 2, "milk": 1, "milk tea": 1}


def test_text_ids_keep_leading_zeros_and_drop_zero_fraction(engine, tmp_path):
    (tmp_path / "ids.csv").write_text("007,7\n007,7\n7.0,8\n8.0\n")
    config = {"input": {"path": "ids.csv", "layout": "baskets"}}

    counts, run = mine_files(engine, tmp_path, config, min_support=0.5)

    assert counts == {"007": 2, "7": 3, "8": 2, "007 7": 2}
    rules = pq.read_table(run.table_path("rules"), columns=["antecedent", "consequent", "freq"])
    assert rules.to_pylist() == [{"antecedent": ["007"], "consequent": ["7"], "freq": 2}]


@pytest.mark.slow
def test_configuration_page_examples_run(tmp_path):
    (tmp_path / "basket.yaml").write_text("".join(read_code_blocks("configuration.md", "yaml")))
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a.csv").write_text("order_id,sku,quantity\n1,tea,1\n1,milk,1\n2,tea,1\n3,jam,-1\n")

    output = run_shell("".join(read_code_blocks("configuration.md", "sh")), tmp_path)

    assert "timeZone: Europe/London" in output
    assert "2026-01-30: 2 baskets, 3 itemsets, 2 rules" in output


def test_configuration_page_lists_exactly_valid_keys():
    documented_keys = set()
    for section in read_page("configuration.md").split("\n## "):
        heading, _, text = section.partition("\n")
        if heading == "Options":
            continue
        prefix = f"{heading}." if heading in Config.get_valid_keys() else ""
        documented_keys.update(prefix + key for key in list_first_column_names(text))

    keys = {key for key in iter_dotted_keys(Config) if "." in key and ".input." not in key}
    leaf_keys = {key for key in keys if not any(other.startswith(f"{key}.") for other in keys)}
    assert documented_keys == leaf_keys


def test_troubleshooting_page_lists_each_error_code_once():
    error_sections, _, _ = read_page("troubleshooting.md").partition("\n## Notes in the summary")

    assert sorted(list_first_column_names(error_sections)) == sorted(ErrorCode)
