"""The arguments and the output of the ``diff`` command. tests/diff covers the comparison itself."""

import json

import pytest

from armspark import ErrorCode
from tests.cli.output import parse_diff_output, parse_numbers
from tests.support.manual import run_shell
from tests.support.runs import TEXTBOOK_BASKETS, read_stored_rows, write_run


@pytest.fixture
def run_diff(run_command):
    """A function that runs ``armspark diff``, and returns its parsed output."""

    def run_and_parse(*arguments):
        return parse_diff_output(run_command("diff", *arguments).out)

    return run_and_parse


def test_diff_to_redirected_stdout_appends(tmp_path):
    write_run(tmp_path / "a", ["ab", "ab"])
    write_run(tmp_path / "b", ["cd", "cd"])
    command = "armspark diff a b --to /dev/stdout --format jsonl"

    run_shell(f"({command}; echo 0; {command}) >all; {command} >>all", tmp_path)

    records = [json.loads(line) for line in (tmp_path / "all").read_text().splitlines()]
    assert len(records) == 13  # four rules from each command, and the 0


@pytest.mark.parametrize("item_name", ["a", "tea", "TEA BAGS"])
def test_diff_item_with_changed_label_matches_in_both_runs(run_diff, tmp_path, item_name):
    run_a = write_run(tmp_path / "a", ["ab", "ab", "cd", "cd"], labels={"a": "Tea"})
    run_b = write_run(tmp_path / "b", ["ab", "ab", "ef", "ef"], labels={"a": "Tea bags"})

    output = run_diff(run_a, run_b, "--item", item_name)

    assert output.common_rule_count == 2
    assert output.only_in_a.rule_count == 0
    assert output.only_in_b.rule_count == 0


def test_diff_one_directory_with_one_run_fails(run_command, tmp_path):
    write_run(tmp_path, ["ab", "ab"])

    result = run_command("diff", tmp_path, expected_status=2)

    assert result.error_code == ErrorCode.NO_PREVIOUS_RUN


def test_diff_one_directory_compares_previous_run_with_latest(run_diff, tmp_path):
    write_run(tmp_path, ["ab", "ab"])
    (previous_run,) = tmp_path.glob("runs/*")
    previous_run.rename(previous_run.with_name(previous_run.name.replace("01-30", "01-29")))
    write_run(tmp_path, ["ab", "ab", "cd", "cd"])

    output = run_diff(tmp_path)

    assert output.only_in_b.rule_count == 2


def test_diff_confidence_changes_lists_only_significant_one(run_diff, tmp_path):
    run_a = write_run(tmp_path / "a", ["ab"] * 600 + ["a"] * 400 + ["cd"] * 60 + ["c"] * 40)
    run_b = write_run(tmp_path / "b", ["ab"] * 800 + ["a"] * 200 + ["cd"] * 70 + ["c"] * 30)

    moved = run_diff(run_a, run_b).moved

    assert parse_numbers(moved.heading) == [0.05, 4, 1]  # alpha, compared rules, moved rules
    assert moved.rows == [["a", "b", "60.0% (600/1,000)", "80.0% (800/1,000)", "+20.0"]]


def test_diff_unmatched_rule_shows_known_counts_of_other_segment(run_diff, tmp_path):
    write_run(tmp_path, {"north": ["ab", "ab", "cd", "cd"], "south": ["ab"] * 2 + ["a"] * 3 + ["c", "cd"]})

    only_in_a = run_diff(tmp_path, tmp_path, "--segment-a", "north", "--segment-b", "south").only_in_a

    assert only_in_a.rule_count == 3
    assert "mirror" in only_in_a.heading  # d -> c is counted, but not listed
    assert sorted(only_in_a.rows) == [
        ["a", "b", "100.0% (2/2)", "40.0% (2/5)"],
        ["c", "d", "100.0% (2/2)", "unknown (?/2)"],
    ]


def test_diff_run_without_rules_is_compared_and_changed_setting_is_named(run_diff, tmp_path):
    run_a = write_run(tmp_path / "a", ["ab", "cd"], min_confidence=0.9)
    run_b = write_run(tmp_path / "b", ["ab", "ab"])

    output = run_diff(run_a, run_b)

    assert output.only_in_b.rule_count == 2
    assert "rules.min_confidence" in output.header


def test_diff_repeated_segment_filter_keeps_all_values(run_diff, tmp_path):
    write_run(tmp_path, {"north": ["ab"] * 2, "south": ["cd"] * 2, "west": ["ef"] * 2})

    output = run_diff(tmp_path, tmp_path, "--segment", "north", "--segment", "west")

    assert output.common_rule_count == 4


def test_diff_segmented_and_unsegmented_runs_require_segment(run_command, run_diff, tmp_path):
    run_a = write_run(tmp_path / "a", TEXTBOOK_BASKETS)
    run_b = write_run(tmp_path / "b", {"north": TEXTBOOK_BASKETS})

    failure = run_command("diff", run_a, run_b, expected_status=2)
    output = run_diff(run_a, run_b, "--segment-b", "north")

    assert failure.error_code == ErrorCode.SEGMENT_REQUIRED
    assert "--segment-b region=VALUE" in failure.err
    assert output.common_rule_count == len(read_stored_rows(run_a))
