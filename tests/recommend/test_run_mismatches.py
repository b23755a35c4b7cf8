"""A job or a command is given another job's directory, or an input that does not match the mined run."""

import pytest

from armspark import ConfigError, ErrorCode, InputError
from tests.recommend.outputs import extract_integers
from tests.support.errors import raises_error


@pytest.fixture
def mined_run(shop):
    """The run of mine in a shop where evaluate has also run."""
    shop.write_training_log(["ab", "ab"])
    shop.write_new_log(["ab"], first_receipt=2)
    run = shop.run_job("mine")
    shop.run_job("evaluate")
    return run


@pytest.mark.parametrize("command", ["show", "report", "export", "diff", "rules", "recommend"])
def test_command_given_scores_directory_fails_with_wrong_run_type(shop, mined_run, run_command, command):
    scores_directory = shop.output_directories["evaluate"]
    unused_path = shop.directory / "file"
    overrides = [f"output.path={scores_directory}", f"evaluate.output={unused_path}"]
    arguments_by_command = {
        "show": [scores_directory, "--itemsets"],
        "report": [scores_directory, "--to", unused_path],
        "export": [scores_directory, "--to", unused_path, "--format", "pmml"],
        "diff": [mined_run.path, scores_directory],
        "rules": [shop.write_config(), "--set", *overrides],
        "recommend": [shop.write_config(), "--set", *overrides],
    }

    result = run_command(command, *arguments_by_command[command], expected_status=2)

    assert result.error_code == ErrorCode.WRONG_RUN_TYPE
    assert "evaluate" in result.err
    assert mined_run.path in result.err


@pytest.mark.usefixtures("mined_run")
def test_export_csv_scores_directory_writes_recounted_rules(shop, run_command):
    path = shop.directory / "file"

    result = run_command("export", shop.output_directories["evaluate"], "--to", path, "--format", "csv")

    assert extract_integers(result.err.replace(str(path), "")) == [2]
    _header, *rows = path.read_text("utf-8-sig").splitlines()
    assert len(rows) == 2


@pytest.mark.usefixtures("mined_run")
def test_mine_output_directory_of_evaluate_raises_output_path_conflict(shop):
    scores_directory = shop.output_directories["evaluate"]

    with raises_error(ErrorCode.OUTPUT_PATH_CONFLICT, ConfigError, job="evaluate"):
        shop.run_job("mine", f"output.path={scores_directory}", f"evaluate.output={shop.directory / 'file'}")


def test_recommend_output_directory_of_mine_raises_output_path_conflict(shop, mined_run):
    mine_directory = shop.output_directories["mine"]

    with raises_error(ErrorCode.OUTPUT_PATH_CONFLICT, ConfigError, job="mine"):
        shop.run_job("recommend", f"output.path={mined_run.path}", f"recommend.output={mine_directory}")


@pytest.mark.usefixtures("mined_run")
def test_mine_output_path_is_published_run_raises_output_path_conflict(shop):
    run_path = shop.output_directories["mine"] / "latest"

    with raises_error(ErrorCode.OUTPUT_PATH_CONFLICT, ConfigError, path=str(run_path), job=None):
        shop.run_job("mine", f"output.path={run_path}")


@pytest.fixture
def segmented_shop(shop):
    """A shop without a new log, whose closed itemsets were mined by store and till."""
    shop.write_training_log(["ab", "ab"], store=lambda *_: 1, till=lambda *_: 2)
    shop.run_job("mine", "input.segment_by=[store, till]", "itemsets.keep=closed")
    return shop


def test_recommend_missing_input_file_hint_names_job_input(segmented_shop):
    with raises_error(ErrorCode.PATH_NOT_FOUND, InputError) as error_info:
        segmented_shop.run_job("recommend")

    assert "recommend.input" in error_info.value.hint


def test_recommend_reordered_segment_columns_raises_run_settings_mismatch(segmented_shop):
    fields = {"setting": "recommend.input.segment_by", "value": ["till", "store"]}

    with raises_error(ErrorCode.RUN_SETTINGS_MISMATCH, ConfigError, **fields) as error_info:
        segmented_shop.run_job("recommend", "recommend.input={segment_by: [till, store]}")

    assert "recommend.input.segment_by: [store, till]" in error_info.value.hint


def test_recommend_improvement_from_closed_itemsets_raises_measure_unavailable(segmented_shop):
    with raises_error(ErrorCode.MEASURE_UNAVAILABLE, InputError, measure="improvement") as error_info:
        segmented_shop.run_job("recommend", "recommend.per=item", "recommend.by=improvement")

    assert "rules.measures: [improvement]" in error_info.value.hint
