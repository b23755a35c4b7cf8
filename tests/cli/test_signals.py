"""SIGINT and SIGTERM, sent to a command that runs on Spark."""

import json
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from tests.support.polling import wait_until

pytestmark = pytest.mark.slow

TIMEOUT_SECONDS = 300


def wait_for_stage(process, stage_name):
    """Consume the stderr of ``process`` up to the line that starts the stage."""
    assert any(stage_name in line for line in process.stderr), f"The stage {stage_name!r} did not start"


def has_running_spark_job(event_log_directory):
    (event_log_path,) = event_log_directory.glob("*.inprogress")
    *complete_lines, _ = event_log_path.read_text().split("\n")
    event_names = [json.loads(line)["Event"] for line in complete_lines]
    return event_names.count("SparkListenerJobStart") > event_names.count("SparkListenerJobEnd")


def has_java_descendant(process):
    for descendant in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # Spark's launch scripts start short-lived processes
            if descendant.name() == "java":
                return True
    return False


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_mine_signal_during_spark_job_leaves_no_traceback_or_run(
    start_command, textbook_config, tmp_path, signal_number
):
    event_log_directory = tmp_path / "events"
    event_log_directory.mkdir()
    overrides = [
        "input.where=size(array_distinct(sequence(1, 3000000 + length(item)))) > 0",  # slow to evaluate
        "spark.spark.eventLog.enabled=true",
        f"spark.spark.eventLog.dir={event_log_directory.as_uri()}",
        "spark.spark.eventLog.compress=false",
        "spark.spark.eventLog.rolling.enabled=false",
    ]
    process = start_command("mine", textbook_config, "--set", *overrides, stderr=PIPE, text=True)
    wait_for_stage(process, "Pack baskets")
    # The driver is then in a call to the JVM.
    wait_until(lambda: has_running_spark_job(event_log_directory), TIMEOUT_SECONDS)

    process.send_signal(signal_number)

    assert process.stderr.read() == ""
    assert process.wait() == 128 + signal_number
    assert not list(Path("out/textbook/runs").iterdir())


def test_mine_sigint_during_spark_start_leaves_no_jvm(start_command, textbook_config):
    # With a log level, the JVM inherits stderr, so that pipe stays open until the JVM exits.
    log_level = "spark.spark.log.level=ERROR"
    process = start_command("mine", textbook_config, "--set", log_level, stderr=PIPE, text=True)
    wait_for_stage(process, "Start Spark")
    wait_until(lambda: has_java_descendant(process), TIMEOUT_SECONDS)

    process.send_signal(signal.SIGINT)

    _, stderr = process.communicate(timeout=120)
    assert "Traceback" not in stderr
    assert process.returncode == 130
