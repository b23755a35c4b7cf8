import re

from armspark import ErrorCode
from armspark.config.loading import load_config
from tests.support.manual import REPOSITORY_ROOT


def read_job_files(directory):
    return {path.name: path.read_text() for path in directory.glob("*.py")}


def test_init_job_files_match_repository(run_command, tmp_path):
    run_command("init", tmp_path)

    expected = read_job_files(REPOSITORY_ROOT / "jobs")
    assert read_job_files(tmp_path / "jobs") == expected, "regenerate jobs/ with `armspark init`"


def test_init_starter_config_is_valid(run_command, tmp_path):
    run_command("init", tmp_path)

    assert load_config(tmp_path / "armspark.yaml").input.window is None


def test_init_starter_config_with_all_settings_uncommented_is_valid(run_command, tmp_path):
    run_command("init", tmp_path)
    config_path = tmp_path / "armspark.yaml"
    config_path.write_text(re.sub(r"(?m)^( *)# (?=[a-z_]+: )", r"\1", config_path.read_text()))

    config = load_config(config_path)

    assert config.input.window.days == 28
    assert config.output.keep_runs == 30
    assert config.evaluate.k == 10


def test_init_existing_config_is_kept(run_command, tmp_path):
    config_path = tmp_path / "armspark.yaml"
    first_output = run_command("init", tmp_path).out
    config_path.write_text("user content")

    second_output = run_command("init", tmp_path).out

    assert config_path.read_text() == "user content"
    # The file has a status line, which differs from the one for a file that was written.
    assert any(str(config_path) in line and line not in first_output for line in second_output.splitlines())


def test_init_directory_is_file_reports_output_unwritable(run_command, tmp_path):
    path = tmp_path / "file"
    path.touch()

    result = run_command("init", path, expected_status=2)

    assert result.error_code == ErrorCode.OUTPUT_UNWRITABLE
    assert str(path) in result.err
