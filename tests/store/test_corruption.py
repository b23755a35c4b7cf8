"""A file that was corrupted after armspark wrote it is reported or regenerated, and never used."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import armspark
from armspark import ErrorCode, InputError
from armspark.cli import main
from armspark.store.runs import open_run
from tests.support.errors import parse_error_code, raises_error
from tests.support.manual import REPOSITORY_ROOT

CONFIG_ARGUMENTS = [
    REPOSITORY_ROOT / "conf/textbook.yaml",
    "--set",
    f"input.path={REPOSITORY_ROOT}/conf/textbook.csv",
    "output.path=out",
]
RULE_COUNT = 40
EXPORT_COMMAND = ["export", "out", "--to", "actual.csv"]
RULES_TABLE_COMMANDS = [["show", "out"], EXPORT_COMMAND, ["diff", "out", "out"]]
MANIFEST_COMMANDS = [*RULES_TABLE_COMMANDS, ["rules", *CONFIG_ARGUMENTS]]


@pytest.fixture
def mine_textbook(tmp_path, monkeypatch, run_command):
    """A function that publishes a run of the given date in ``out``, with further overrides."""
    monkeypatch.chdir(tmp_path)
    return lambda date, *overrides: run_command("mine", *CONFIG_ARGUMENTS, *overrides, "--date", date)


@pytest.fixture
def run_directory(mine_textbook):
    """The directory of the later of two runs."""
    mine_textbook("2026-01-29")
    mine_textbook("2026-01-30")
    return Path(armspark.latest("out"))


def assert_commands_report_corrupt_run(run_command, commands):
    for arguments in commands:
        assert run_command(*arguments, expected_status=2).error_code == ErrorCode.RUN_CORRUPT


@pytest.mark.parametrize(
    "content",
    [b'{"format_version": 1, "da', b"", b"\0" * 50, b"\xff\xfe\xfd", b"{}", b"[]"],
    ids=["truncated", "empty", "zeros", "invalid_utf8", "empty_object", "array"],
)
def test_read_run_corrupt_manifest_raises_until_superseded(
    run_directory, run_command, mine_textbook, content
):
    manifest_path = run_directory / "manifest.json"
    manifest_path.write_bytes(content)

    for path in ("out", "out/latest", run_directory):
        with raises_error(ErrorCode.RUN_CORRUPT, InputError, path=str(manifest_path)):
            armspark.latest(path)
    assert_commands_report_corrupt_run(run_command, MANIFEST_COMMANDS)

    mine_textbook("2026-01-28", "output.keep_runs=1")  # a backfill does not supersede it

    assert Path("out/latest").resolve() == run_directory

    mine_textbook("2026-01-30", "output.keep_runs=1")

    new_run_directory = Path(armspark.latest("out"))
    assert new_run_directory != run_directory
    assert Path("out/latest").resolve() == new_run_directory
    assert (run_directory / "rules").exists()


@pytest.mark.parametrize("key", ["date", "baskets", "settings", "rules", "finished"])
def test_read_run_missing_manifest_key_reports_corrupt_run(run_directory, run_command, mine_textbook, key):
    manifest_path = run_directory / "manifest.json"
    manifest_path.write_text(manifest_path.read_text().replace(f'"{key}"', '"garbled"'))

    assert_commands_report_corrupt_run(run_command, MANIFEST_COMMANDS)
    mine_textbook("2026-01-30")  # must still succeed


def test_latest_corrupt_earlier_run_of_same_date_returns_later_run(run_directory, mine_textbook):
    mine_textbook("2026-01-30")
    later_run_path = armspark.latest("out")

    (run_directory / "manifest.json").write_text("{")

    assert armspark.latest("out") == later_run_path


@pytest.mark.usefixtures("run_directory")
def test_latest_corrupt_later_run_of_same_date_raises(mine_textbook):
    mine_textbook("2026-01-30")
    manifest_path = Path(armspark.latest("out"), "manifest.json")

    manifest_path.write_text("{")

    with raises_error(ErrorCode.RUN_CORRUPT, InputError, path=str(manifest_path)):
        armspark.latest("out")


def test_latest_foreign_manifest_in_output_directory_is_ignored(run_directory):
    Path("out/manifest.json").write_text("{")

    assert Path(armspark.latest("out")) == run_directory


def test_read_table_extra_file_reports_corrupt_run(run_directory, run_command):
    table_directory = run_directory / "rules"
    (part_path,) = table_directory.iterdir()

    part_path.with_name("part-00001.parquet").write_bytes(part_path.read_bytes())

    assert_commands_report_corrupt_run(run_command, RULES_TABLE_COMMANDS)
    with raises_error(
        ErrorCode.RUN_CORRUPT, path=str(table_directory), count=2 * RULE_COUNT, expected_count=RULE_COUNT
    ):
        open_run("out").open_table("rules")


def test_export_flipped_or_deleted_data_byte_never_yields_other_rules(run_directory, run_command, capsys):
    (part_path,) = (run_directory / "rules").iterdir()
    content = part_path.read_bytes()
    footer_size = int.from_bytes(content[-8:-4], "little")
    data_size = len(content) - 8 - footer_size  # the footer has no checksum
    run_command("export", "out", "--to", "expected.csv")
    failure_count = 0

    for offset in random.Random(1).sample(range(data_size), 200):
        replacement = b"" if offset % 5 == 0 else bytes([content[offset] ^ 16])
        part_path.write_bytes(content[:offset] + replacement + content[offset + 1 :])

        status = main(EXPORT_COMMAND)  # some bytes are never read, so either outcome is valid

        error_output = capsys.readouterr().err
        if status == 0:
            assert Path("actual.csv").read_bytes() == Path("expected.csv").read_bytes(), offset
        else:
            failure_count += 1
            assert (status, parse_error_code(error_output)) == (2, ErrorCode.FILE_UNREADABLE)
            assert str(part_path) in error_output

    assert failure_count > 0


@pytest.mark.slow
def test_mine_corrupt_kernel_cache_recompiles_once(tmp_path):
    cache_directory = tmp_path / "cache"

    def mine_and_list_cache():
        """Mine in a new process, and return the modification time of each cache file."""
        environment = os.environ | {"ARMSPARK_CACHE": str(cache_directory)}
        command = [sys.executable, "-m", "armspark", "mine", *CONFIG_ARGUMENTS]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        return {path: path.stat().st_mtime_ns for path in cache_directory.rglob("*.nb?")}

    original_times = mine_and_list_cache()
    for index, path in enumerate(sorted(original_times)):
        content = bytearray(path.read_bytes())
        offset = len(content) // 3
        content[offset : offset + 200] = bytes(200)
        corrupt_contents = [content, content[: len(content) // 2], b""]
        path.write_bytes(corrupt_contents[index % 3])

    recompiled_times = mine_and_list_cache()

    assert recompiled_times.keys() == original_times.keys()
    assert mine_and_list_cache() == recompiled_times
    assert open_run(tmp_path / "out").manifest["rules"] == RULE_COUNT
