"""The ``show`` command."""

import re

import pytest

from armspark import ErrorCode
from tests.cli.output import parse_table_rows
from tests.support.runs import write_run


def parse_rule_sides(output):
    return [tuple(row[:2]) for row in parse_table_rows(output)]


def test_show_default_ranks_by_leverage_with_one_rule_per_itemset(run_command, textbook_run):
    result = run_command("show", textbook_run, "-n", 2)

    assert parse_table_rows(result.out) == [
        ["coke", "diapers + milk", "2", "100.0%", "1.67", "0.160"],
        ["beer", "diapers", "3", "100.0%", "1.25", "0.120"],
    ]


def test_show_every_rule_includes_mirror_rules(run_command, textbook_run):
    result = run_command("show", textbook_run, "-n", 2, "--every-rule")

    assert parse_rule_sides(result.out) == [("coke", "diapers + milk"), ("diapers + milk", "coke")]


def test_show_filters_apply_before_best_rule_per_itemset(run_command, textbook_run):
    filters = ["--consequent", "coke", "--antecedent", "milk", "--min", "confidence=60%"]

    result = run_command("show", textbook_run, *filters)

    assert parse_rule_sides(result.out) == [("diapers + milk", "coke")]


def test_show_itemsets_ranks_by_count(run_command, textbook_run):
    result = run_command("show", textbook_run, "--itemsets", "--min", "size=2", "--item", "beer", "-n", 1)

    assert parse_table_rows(result.out) == [["beer + diapers", "3", "60%"]]


@pytest.mark.parametrize("item_name", ["7", "green tea"])
def test_show_item_by_value_or_label_prints_both(run_command, tmp_path, item_name):
    write_run(tmp_path, [[7, 8], [7, 8], [17, 9], [17, 9]], labels={7: "Green Tea", 17: "Green Tea XL"})

    result = run_command("show", tmp_path, "--item", item_name)

    assert parse_rule_sides(result.out) == [("Green Tea [7]", "8")]


@pytest.mark.parametrize(
    ("segment", "expected_cells"), [("north", ["north", "a", "b"]), ("Region=null", ["null", "c", "d"])]
)
def test_show_segment_filter_selects_by_value(run_command, tmp_path, segment, expected_cells):
    write_run(tmp_path, {"north": ["ab", "ab"], None: ["cd", "cd"]})

    result = run_command("show", tmp_path, "--segment", segment)

    assert [row[:3] for row in parse_table_rows(result.out)] == [expected_cells]


def test_show_repeated_segment_filter_keeps_all_values(run_command, tmp_path):
    write_run(tmp_path, {"north": ["ab"] * 2, "south": ["cd"] * 2, "west": ["ef"] * 2})

    result = run_command("show", tmp_path, "--segment", "north", "--segment", "west")

    assert [row[0] for row in parse_table_rows(result.out)] == ["north", "west"]


def test_show_unknown_segment_among_known_ones_fails(run_command, tmp_path):
    write_run(tmp_path, {"north": ["ab"] * 2, "south": ["cd"] * 2, "west": ["ef"] * 2})
    filters = ["--segment", "east", "--segment", "north", "--segment", "west"]

    result = run_command("show", tmp_path, *filters, expected_status=2)

    assert result.error_code == ErrorCode.SEGMENT_NOT_FOUND
    assert "region=east" in result.err


def test_show_misspelled_segment_suggests_nearest(run_command, tmp_path):
    write_run(tmp_path, {"north": ["ab", "ab"]})

    result = run_command("show", tmp_path, "--segment", "nrth", expected_status=2)

    assert result.error_code == ErrorCode.SEGMENT_NOT_FOUND
    assert re.findall(r"region=(\w+)", result.err) == ["nrth", "north"]


def test_show_markup_and_control_characters_print_literally(run_command, tmp_path):
    write_run(tmp_path, [["[/bold] :smile:", "x\x1b[2J\ny"]] * 2)

    result = run_command("show", tmp_path)

    assert parse_rule_sides(result.out) == [("[/bold] :smile:", r"x\x1b[2J\ny")]


def test_show_empty_result_distinguishes_empty_run_from_unmatched_filter(run_command, tmp_path, textbook_run):
    empty_run = write_run(tmp_path / "empty", ["ab", "cd"])

    empty_output = run_command("show", empty_run).out
    unmatched_output = run_command("show", textbook_run, "--item", "tea").out

    assert parse_table_rows(empty_output) == parse_table_rows(unmatched_output) == []
    _, empty_note = empty_output.split("\n\n")
    _, unmatched_note = unmatched_output.split("\n\n")
    assert "threshold" in empty_note
    assert "filter" not in empty_note
    assert "filter" in unmatched_note


@pytest.mark.parametrize(
    ("options", "expected_code", "expected_values"),
    [
        (["--by", "phi"], ErrorCode.MEASURE_UNAVAILABLE, ["'phi'", "freq, antecedent_freq"]),
        (["--min", "lft=1"], ErrorCode.MEASURE_UNAVAILABLE, ["'lft'"]),
        (["--segment", "north"], ErrorCode.SEGMENT_NOT_FOUND, ["input.segment_by"]),
        (["--itemsets", "--consequent", "beer"], ErrorCode.INVALID_ARGUMENT, ["--consequent", "--item"]),
    ],
    ids=["by", "min", "segment", "consequent"],
)
def test_show_inapplicable_option_fails(run_command, textbook_run, options, expected_code, expected_values):
    result = run_command("show", textbook_run, *options, expected_status=2)

    assert result.error_code == expected_code
    for value in expected_values:
        assert value in result.err


def test_show_truncated_file_reports_path(run_command, textbook_run):
    (path,) = textbook_run.glob("runs/*/rules/part-1.parquet")
    path.write_bytes(path.read_bytes()[:-20])

    result = run_command("show", textbook_run, expected_status=2)

    assert result.error_code == ErrorCode.FILE_UNREADABLE
    assert str(path) in result.err
