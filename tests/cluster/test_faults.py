"""Faults on the standalone cluster. Each is injected at a fixed point, which Spark's event log confirms."""

import shutil

import pyarrow.parquet as pq
import pytest

from armspark import ErrorCode
from armspark.engine.spark.task_wrapper import parse_task_error

pytestmark = pytest.mark.slow

STAGE_NAMES = {"Pack baskets", "Pass 1", "Pass 2", "Write itemsets", "Write rules"}
REPLACED_PARTITION = "dt=2026-01-02"


def replace_partition_file(job, replacement_log_directory):
    """Atomically replace the file of ``REPLACED_PARTITION`` in the job's log."""
    (path,) = job.log_directory.glob(f"{REPLACED_PARTITION}/*")
    temporary_path = job.directory / "replacement"
    shutil.copy(replacement_log_directory / path.relative_to(job.log_directory), temporary_path)
    temporary_path.replace(path)


def reverse_item_column(log_directory):
    """Rewrite each file with its items in reverse order. A second call does not change a file's size."""
    for path in log_directory.glob("*/*"):
        lines = pq.ParquetFile(path).read()
        lines = lines.set_column(lines.column_names.index("sku"), "sku", lines["sku"][::-1])
        path.unlink()
        pq.write_table(lines, path, compression="none", use_dictionary=False, write_statistics=False)


def read_task_errors(job):
    """Return the ``ArmsparkError`` of each task that raised one."""
    errors = []
    for attempt in job.read_task_attempts():
        failure_text = "\n".join(str(value) for value in attempt.end_reason.values())
        if error := parse_task_error(failure_text):
            errors.append(error)
    return errors


def test_mine_executor_killed_in_each_stage_matches_baseline(job, baseline_job):
    kill_first_task = [["kill"]]
    # The third task follows a shuffle, so the executor's shuffle files and persisted blocks are lost too.
    kill_third_task = [[], [], ["kill"]]
    faults = dict.fromkeys(STAGE_NAMES, kill_first_task)
    faults |= {"Pack baskets": kill_third_task, "Pass 1": kill_third_task}

    job.run_driver(faults=faults)

    failed_attempts = [attempt for attempt in job.read_task_attempts() if not attempt.is_successful]
    assert {attempt.stage_name for attempt in failed_attempts} == STAGE_NAMES
    assert len(job.read_events("ExecutorRemoved")) >= len(STAGE_NAMES)
    assert job.read_results() == baseline_job.read_results()


def test_mine_speculative_attempt_in_each_stage_matches_baseline(job, baseline_job):
    flags = [
        "--conf=spark.speculation=true",
        "--conf=spark.speculation.quantile=0.1",
        "--conf=spark.speculation.multiplier=1",
        "--conf=spark.speculation.task.duration.threshold=1s",
        "--conf=spark.speculation.efficiency.enabled=false",
        "--conf=spark.locality.wait=0",
    ]

    job.run_driver(*flags, faults=dict.fromkeys(STAGE_NAMES, "straggle"))

    # The job may end before the last speculative attempt does, so only the start events are complete.
    descriptions = job.read_stage_descriptions()
    speculative_starts = [
        event for event in job.read_events("TaskStart") if event["Task Info"]["Speculative"]
    ]
    speculated_stages = {descriptions[event["Stage ID"]] for event in speculative_starts}
    assert speculated_stages >= {f"armspark: {name}" for name in STAGE_NAMES}
    assert job.read_results() == baseline_job.read_results()


def test_mine_driver_killed_during_write_keeps_previous_run_and_rerun_succeeds(job, baseline_job):
    shutil.copytree(baseline_job.output_directory, job.output_directory, symlinks=True)
    (previous_directory,) = job.list_run_directories()
    latest_link = job.output_directory / "latest"

    job.start_driver(faults={"Write rules": [["pause"]]})
    job.wait_for_paused_task()
    job.kill_driver()

    (incomplete_directory,) = set(job.list_run_directories()) - {previous_directory}
    assert list(incomplete_directory.glob("itemsets/*.parquet"))
    assert not (incomplete_directory / "manifest.json").exists()
    assert latest_link.resolve() == previous_directory

    job.run_driver()

    assert latest_link.resolve() not in (previous_directory, incomplete_directory)
    assert job.read_results() == baseline_job.read_results()


def test_mine_file_replaced_during_scan_reports_input_changed(job, replacement_log_directory):
    job.start_driver(faults={"Pack baskets": [["pause"]]})
    job.wait_for_paused_task()

    replace_partition_file(job, replacement_log_directory)
    job.resume_task()
    job.wait_for_exit(expected_status=2)

    assert job.error_code == ErrorCode.INPUT_CHANGED
    assert REPLACED_PARTITION in job.console_output
    assert job.list_run_directories() == []


def test_mine_file_replaced_after_scan_matches_baseline(job, replacement_log_directory, baseline_job):
    job.start_driver(faults={"Pass 1": [["pause"]]})
    job.wait_for_paused_task()

    replace_partition_file(job, replacement_log_directory)
    job.resume_task()
    job.wait_for_exit()

    assert job.read_results() == baseline_job.read_results()


def test_mine_baskets_recomputed_from_changed_log_fail_checksum(job):
    """The files keep their sizes, so a task can detect the change only through the checksum."""
    reverse_item_column(job.log_directory)
    job.start_driver(faults={"Pass 1": [["pause", "kill"]]})
    job.wait_for_paused_task()

    reverse_item_column(job.log_directory)
    job.resume_task()
    job.wait_for_exit(expected_status=2)

    assert job.error_code == ErrorCode.INPUT_CHANGED
    assert "Traceback" not in job.console_output
    # The error for a changed file has its path. The error for a checksum mismatch has none.
    task_errors = read_task_errors(job)
    assert any(error.code == ErrorCode.INPUT_CHANGED and "path" not in error.fields for error in task_errors)
    assert job.list_run_directories() == []


def test_mine_read_only_output_fails_before_any_task(job):
    job.output_directory.mkdir(mode=0o555)

    job.run_driver(expected_status=2)

    assert job.error_code == ErrorCode.OUTPUT_UNWRITABLE
    assert str(job.output_directory) in job.console_output
    assert job.read_task_attempts() == []


def test_mine_output_not_shared_with_executors_fails_before_mining(job):
    per_process_path = "/proc/self/cwd/out"

    job.run_driver(overrides=[f"output.path={per_process_path}"], expected_status=2)

    assert job.error_code == ErrorCode.OUTPUT_NOT_SHARED
    assert set(job.read_stage_descriptions().values()) == {"armspark: Check the executors"}
    assert job.list_run_directories() == []
