"""``--verbose``: debug lines, tracebacks, and the redaction of both."""

import re

import pytest

from armspark import ErrorCode

DEBUG_LINE = re.compile(r"^\S+ \S+ DEBUG armspark\.", re.MULTILINE)
TRACEBACK_HEADING = "Traceback (most recent call last):"
# No file system has this scheme, so the URL is rejected before any network access.
URL_WITH_PASSWORD = "madeup://ann:hunter2@127.0.0.1/data"

parametrize_flag_position = pytest.mark.parametrize(
    ("leading_flags", "trailing_flags"),
    [(["--verbose"], []), ([], ["--verbose"]), (["-v"], []), ([], ["-v"])],
    ids=["before_command", "after_command", "short_before_command", "short_after_command"],
)


@parametrize_flag_position
def test_verbose_show_adds_only_debug_lines_on_stderr(
    run_command, textbook_run, leading_flags, trailing_flags
):
    quiet_result = run_command("show", textbook_run)

    result = run_command(*leading_flags, "show", textbook_run, *trailing_flags)

    assert DEBUG_LINE.search(result.err)
    assert TRACEBACK_HEADING not in result.err
    assert result.out == quiet_result.out


@parametrize_flag_position
def test_verbose_error_prints_traceback_with_cause(run_command, tmp_path, leading_flags, trailing_flags):
    result = run_command(
        *leading_flags, "mine", tmp_path / "missing.yaml", *trailing_flags, expected_status=2
    )

    assert result.error_code == ErrorCode.CONFIG_UNREADABLE
    assert DEBUG_LINE.search(result.err)
    _, cause_traceback, error_traceback = result.err.split(TRACEBACK_HEADING)
    assert "\nFileNotFoundError: " in cause_traceback
    assert "direct cause" in cause_traceback  # Python's text for `raise ... from`
    assert "\narmspark.errors.ConfigError: " in error_traceback


@pytest.mark.parametrize(("flags", "expects_debug_lines"), [(["--verbose"], True), ([], False)])
def test_mine_prints_debug_lines_only_if_verbose(run_command, textbook_config, flags, expects_debug_lines):
    result = run_command("mine", textbook_config, *flags)

    assert bool(DEBUG_LINE.search(result.err)) == expects_debug_lines


def test_error_without_verbose_prints_no_debug_line_or_traceback(run_command, tmp_path):
    result = run_command("mine", tmp_path / "missing.yaml", expected_status=2)

    assert result.error_code == ErrorCode.CONFIG_UNREADABLE
    assert not DEBUG_LINE.search(result.err)
    assert TRACEBACK_HEADING not in result.err
    assert "FileNotFoundError" not in result.err


@pytest.mark.parametrize("flags", [["--verbose"], []], ids=["verbose", "quiet"])
@pytest.mark.parametrize(
    ("arguments", "expected_code"),
    [
        (["show", URL_WITH_PASSWORD], ErrorCode.UNSUPPORTED_FILE_SYSTEM),
        (
            ["mine", "conf/textbook.yaml", "--set", "engine=embedded", f"input.path={URL_WITH_PASSWORD}"],
            ErrorCode.SPARK_REQUIRED,
        ),
    ],
    ids=["run_path", "input_path"],
)
@pytest.mark.usefixtures("textbook_config")
def test_error_url_with_password_omits_password(run_command, arguments, expected_code, flags):
    result = run_command(*arguments, *flags, expected_status=2)

    assert result.error_code == expected_code
    assert "hunter2" not in result.out + result.err


@pytest.mark.parametrize("flags", [[], ["--verbose"]], ids=["quiet", "verbose"])
def test_check_config_url_with_password_omits_password(run_command, flags):
    result = run_command("check", URL_WITH_PASSWORD, *flags, expected_status=2)

    assert result.error_code == ErrorCode.CONFIG_UNREADABLE
    assert "hunter2" not in result.out + result.err


@pytest.mark.parametrize("arguments", [["init"], ["export", ".", "--to"]], ids=["init", "export"])
def test_local_path_argument_url_is_rejected_without_password(
    run_command, capsys, tmp_path, monkeypatch, arguments
):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(SystemExit) as exit_info:
        run_command("--verbose", *arguments, URL_WITH_PASSWORD)

    output = capsys.readouterr()
    assert exit_info.value.code == 2
    assert "@127.0.0.1" in output.err
    assert "hunter2" not in output.out + output.err
    assert list(tmp_path.iterdir()) == []


def test_verbose_cause_quoting_url_is_printed_redacted(run_command):
    result = run_command("show", URL_WITH_PASSWORD, "--verbose", expected_status=2)

    (cause_line,) = [line for line in result.err.splitlines() if line.startswith("pyarrow.lib.ArrowInvalid")]
    assert "@127.0.0.1" in cause_line
    assert "hunter2" not in cause_line


@pytest.mark.parametrize(("run_name", "first_status"), [(".", 0), ("missing", 2)], ids=["success", "error"])
def test_main_after_verbose_call_is_quiet(run_command, textbook_run, caplog, run_name, first_status):
    first_result = run_command("--verbose", "show", textbook_run / run_name, expected_status=first_status)
    caplog.clear()

    second_result = run_command("show", textbook_run)

    assert DEBUG_LINE.search(first_result.err)
    assert second_result.err == ""
    assert caplog.records == []  # the logger's level is restored too


def test_main_second_verbose_call_prints_no_duplicate_lines(run_command, textbook_run):
    first_result = run_command("--verbose", "show", textbook_run)

    second_result = run_command("--verbose", "show", textbook_run)

    assert len(DEBUG_LINE.findall(second_result.err)) == len(DEBUG_LINE.findall(first_result.err)) > 0
