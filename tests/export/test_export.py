"""The export formats, through the ``export`` command."""

import csv
import errno
import json
import math
import os
from xml.etree import ElementTree

import pytest

from armspark import ErrorCode
from tests.support.runs import TEXTBOOK_BASKETS, read_stored_rows, write_run

PMML_NAMESPACE = "{http://www.dmg.org/PMML-4_4}"


@pytest.fixture
def special_character_run(tmp_path):
    """A run whose items, label, segment and segment column need escaping in some format."""
    items = ["=1+1", "007", 'a "b", c\\', "<&>\né"]
    baskets_by_segment = {"@north": [items, items, items[:2], items[1:]], None: [items, items]}
    return write_run(tmp_path / "out", baskets_by_segment, labels={"007": "-Bond"}, column="=region")


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_pmml_model(path):
    return ElementTree.parse(path).find(f"{PMML_NAMESPACE}AssociationModel")


def test_export_json_lines_writes_all_values_as_strict_json(run_command, special_character_run, tmp_path):
    expected = read_stored_rows(special_character_run)
    assert {math.inf, None} < {rule["conviction"] for rule in expected}
    for rule in expected:
        if rule["conviction"] == math.inf:
            rule["conviction"] = "Infinity"

    run_command("export", special_character_run, "--to", tmp_path / "rules.jsonl")

    lines = (tmp_path / "rules.jsonl").read_text("utf-8").splitlines()
    assert [json.loads(line, parse_constant=pytest.fail) for line in lines] == expected


def test_export_csv_escapes_formulas_and_round_trips_items(run_command, special_character_run, tmp_path):
    run_command("export", special_character_run, "--to", tmp_path / "rules.csv")

    rows = read_csv_rows(tmp_path / "rules.csv")
    assert {row["'=region"] for row in rows} == {"'@north", ""}
    # Leverage is a number that can be negative.
    cells = [cell for row in rows for column, cell in row.items() if column != "leverage"]
    assert [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))] == []
    for row, rule in zip(rows, read_stored_rows(special_character_run), strict=True):
        assert json.loads(row["antecedent"]) == rule["antecedent"]
        assert json.loads(row["consequent_labels"]) == rule["consequent_labels"]
        assert float(row["lift"]) == rule["lift"]


def test_export_pmml_writes_segment_rules_and_element_counts(run_command, special_character_run, tmp_path):
    run_command("export", special_character_run, "--to", tmp_path / "rules.pmml", "--segment", "@north")

    model = read_pmml_model(tmp_path / "rules.pmml")
    items = {item.get("id"): item.get("value") for item in model.iter(f"{PMML_NAMESPACE}Item")}
    itemsets = {
        itemset.get("id"): [items[reference.get("itemRef")] for reference in itemset]
        for itemset in model.iter(f"{PMML_NAMESPACE}Itemset")
    }
    actual = [
        (itemsets[rule.get("antecedent")], itemsets[rule.get("consequent")], float(rule.get("confidence")))
        for rule in model.iter(f"{PMML_NAMESPACE}AssociationRule")
    ]
    expected = [
        (rule["antecedent"], rule["consequent"], rule["confidence"])
        for rule in read_stored_rows(special_character_run)
        if rule["=region"] == "@north"
    ]
    assert actual == expected
    assert int(model.get("numberOfTransactions")) == 4
    assert int(model.get("numberOfItems")) == 4
    assert int(model.get("numberOfItemsets")) == len(itemsets)
    assert int(model.get("numberOfRules")) == len(expected)
    assert model.find(f"{PMML_NAMESPACE}Item[@value='007']").get("mappedValue") == "-Bond"


def test_export_limit_writes_top_rules(run_command, tmp_path):
    run = write_run(tmp_path / "out", TEXTBOOK_BASKETS)

    run_command("export", run, "--to", tmp_path / "top.csv", "--by", "lift", "-n", 1)

    assert [row["consequent"] for row in read_csv_rows(tmp_path / "top.csv")] == ['["diapers", "milk"]']


def test_export_itemsets_with_explicit_format_writes_all_rows(run_command, tmp_path):
    run = write_run(tmp_path / "out", TEXTBOOK_BASKETS)

    run_command("export", run, "--to", tmp_path / "itemsets.txt", "--format", "csv", "--itemsets")

    assert len(read_csv_rows(tmp_path / "itemsets.txt")) == 17


@pytest.mark.parametrize("options", [[], ["-n", 5]], ids=["all", "limit"])
def test_export_run_without_rules_writes_valid_empty_files(run_command, tmp_path, options):
    run = write_run(tmp_path / "out", ["ab", "cd"])

    for file_name in ("rules.csv", "rules.jsonl", "rules.pmml"):
        run_command("export", run, "--to", tmp_path / file_name, *options)

    assert (tmp_path / "rules.csv").read_text("utf-8-sig").startswith('"antecedent","consequent"')
    assert (tmp_path / "rules.jsonl").read_text() == ""
    assert read_pmml_model(tmp_path / "rules.pmml").get("numberOfRules") == "0"


@pytest.mark.parametrize(
    ("file_name", "expected_code"),
    [("old.pmml", ErrorCode.SEGMENT_REQUIRED), ("old.xlsx", ErrorCode.UNKNOWN_FORMAT)],
)
def test_export_failure_keeps_existing_file(
    run_command, special_character_run, tmp_path, file_name, expected_code
):
    output_path = tmp_path / file_name
    output_path.write_text("old")

    result = run_command("export", special_character_run, "--to", output_path, expected_status=2)

    assert result.error_code == expected_code
    assert output_path.read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"out", file_name}


def test_export_to_directory_fails(run_command, special_character_run, tmp_path):
    options = ["--to", tmp_path / "out", "--format", "csv"]

    result = run_command("export", special_character_run, *options, expected_status=2)

    assert result.error_code == ErrorCode.OUTPUT_UNWRITABLE
    assert os.strerror(errno.EISDIR) in result.err
