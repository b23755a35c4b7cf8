"""The faults of docs/cluster.md, injected at fixed points into an embedded job's process."""

import os
import signal
import subprocess
import sys

import pytest

from armspark import ErrorCode
from tests.engine import fault_injection
from tests.support.errors import parse_error_code
from tests.support.mining import write_config
from tests.support.scripts import build_numbered_catalog, generate_daily_tables, write_log

pytestmark = pytest.mark.slow

SCAN_FUNCTION = "armspark.baskets.fragments._normalize_keys"
WRITE_FUNCTION = "armspark.rules.batches.build_measure_columns"


@pytest.fixture
def job_directory(tmp_path):
    """A directory with one published run. No fault may replace that run or leave a temporary file."""
    write_generated_log(tmp_path, seed=1)
    (tmp_path / "tmp").mkdir()
    config = {
        "input": {"path": "log", "basket": "order_id", "item": "sku"},
        "itemsets": {"min_count": 20},
        "rules": {"min_confidence": 0.5},
        "output": {"path": "out"},
    }
    write_config(tmp_path, config)
    process = start_job(tmp_path)
    _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    (published_run,) = (tmp_path / "out/runs").iterdir()

    yield tmp_path

    assert (tmp_path / "out/latest").resolve() == published_run
    assert list((tmp_path / "tmp").iterdir()) == []


def write_generated_log(directory, seed):
    catalog = build_numbered_catalog(500, seed)
    write_log(directory / "log", generate_daily_tables(catalog, basket_count=8000, day_count=4, seed=seed))


def start_job(directory, *options):
    return subprocess.Popen(
        [sys.executable, fault_injection.__file__, *options],
        cwd=directory,
        env=os.environ | {"TMPDIR": str(directory / "tmp")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def start_paused_job(directory, function_name):
    """Return a job's process once it has paused in ``function_name``. A line on its stdin resumes it."""
    process = start_job(directory, "--pause-in", function_name)
    assert process.stdout.readline().strip() == fault_injection.PAUSED_MESSAGE
    return process


def count_run_directories(directory):
    return len(list((directory / "out/runs").iterdir()))


@pytest.mark.parametrize(
    ("signal_number", "function_name"), [(signal.SIGINT, SCAN_FUNCTION), (signal.SIGTERM, WRITE_FUNCTION)]
)
def test_job_signal_exits_without_traceback_or_partial_run(job_directory, signal_number, function_name):
    process = start_paused_job(job_directory, function_name)

    process.send_signal(signal_number)
    _, stderr = process.communicate("\n")

    assert process.returncode == 128 + signal_number
    assert "Traceback" not in stderr
    assert count_run_directories(job_directory) == 1


def test_job_killed_during_write_keeps_previous_run(job_directory):
    process = start_paused_job(job_directory, WRITE_FUNCTION)

    process.kill()
    process.communicate()

    assert process.returncode == -signal.SIGKILL
    assert count_run_directories(job_directory) == 2


def test_job_input_replaced_during_scan_reports_input_changed(job_directory):
    process = start_paused_job(job_directory, SCAN_FUNCTION)

    write_generated_log(job_directory, seed=2)
    _, stderr = process.communicate("\n")

    assert process.returncode == 2
    assert parse_error_code(stderr) == ErrorCode.INPUT_CHANGED
    assert count_run_directories(job_directory) == 1


def test_job_full_temporary_directory_reports_disk_full(job_directory):
    process = start_job(job_directory, "--max-file-bytes", "20000")

    _, stderr = process.communicate()

    assert process.returncode == 1
    assert parse_error_code(stderr) == ErrorCode.DISK_FULL
    assert str(job_directory / "tmp") in stderr
    assert "Traceback" not in stderr
    assert count_run_directories(job_directory) == 1
