"""Submit a job to the standalone cluster, and read its console output, its event log and its run."""

import json
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from tests.cluster.processes import (
    LIGHTWEIGHT_JVM_OPTIONS,
    SPARK_HOME,
    TIMEOUT_SECONDS,
    build_minimal_environment,
    enforce_file_permissions,
)
from tests.cluster.workload import build_config, sort_rows
from tests.support.errors import parse_error_code
from tests.support.manual import REPOSITORY_ROOT
from tests.support.mining import write_config
from tests.support.polling import wait_until

# The job starts only when both executors have registered.
TWO_EXECUTOR_SETTINGS = {
    "spark.cores.max": 2,
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.scheduler.maxRegisteredResourcesWaitingTime": f"{TIMEOUT_SECONDS}s",
}

_COMMON_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.driver.extraJavaOptions": LIGHTWEIGHT_JVM_OPTIONS,
    "spark.executor.extraJavaOptions": LIGHTWEIGHT_JVM_OPTIONS,
    "spark.eventLog.enabled": "true",
    "spark.eventLog.compress": "false",
    "spark.eventLog.rolling.enabled": "false",
}
_DAEMON_PATH = Path(__file__).with_name("fault_injection_daemon.py")
_MAX_PRINTED_LENGTH = 6000


@dataclass(frozen=True)
class StandaloneCluster:
    """A running master with its workers.

    Attributes:
        url: The master's URL.
        directory: Contains the servers' logs and PID files, and their HOME and TMPDIR.
        environment_directory: The virtual environment of the drivers and executors.
    """

    url: str
    directory: Path
    environment_directory: Path


@dataclass(frozen=True)
class TaskAttempt:
    """A finished attempt at a task. ``end_reason`` is the event log's record, with any stack trace."""

    stage_name: str
    executor_id: str
    end_reason: dict

    @property
    def is_successful(self):
        return self.end_reason["Reason"] == "Success"


class StandaloneJob:
    """One configuration and output directory. Console output and events are those of the last submission.

    As a context manager, it kills a driver that is still running on exit.
    """

    def __init__(self, cluster, directory, log_directory):
        self.directory = directory
        self.log_directory = log_directory
        self.output_directory = directory / "out"
        config = build_config(log_directory, self.output_directory, son={"chunks": 4})
        self.config_path = write_config(directory, config)
        self._cluster = cluster
        self._console_path = directory / "console.log"
        self._marker_directory = directory / "markers"
        self._submission_count = 0
        self._driver = None

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        if self._driver and self._driver.poll() is None:
            self.kill_driver()

    @property
    def console_output(self):
        """The driver's stdout and stderr."""
        return self._console_path.read_text()

    @property
    def error_code(self):
        return parse_error_code(self.console_output)

    @property
    def _event_directory(self):
        return self.directory / f"events-{self._submission_count}"

    def start_driver(
        self, *flags, job_name="mine", settings=TWO_EXECUTOR_SETTINGS, overrides=(), faults=None
    ):
        """Start spark-submit without waiting for it.

        Args:
            *flags: Flags of spark-submit.
            job_name: A file of the repository's jobs/ directory, without its extension.
            settings: Spark properties.
            overrides: Values for armspark's ``--set``.
            faults: The content of ``faults.json``, which fault_injection_daemon.py describes.
        """
        self._submission_count += 1
        self._event_directory.mkdir()
        python_path = self._cluster.environment_directory / "bin/python"
        properties = {
            **_COMMON_SETTINGS,
            "spark.eventLog.dir": self._event_directory,
            "spark.pyspark.python": python_path,
            "spark.pyspark.driver.python": python_path,
            **settings,
        }
        if faults:
            properties |= self._install_fault_daemon(faults)

        command = [SPARK_HOME / "bin/spark-submit", "--master", self._cluster.url, *flags]
        command += [f"--conf={key}={value}" for key, value in properties.items()]
        command += [REPOSITORY_ROOT / f"jobs/{job_name}.py", self.config_path.name]
        command += [f"--set={override}" for override in overrides]
        with self._console_path.open("w") as console_file:
            self._driver = subprocess.Popen(
                enforce_file_permissions(command),
                cwd=self.directory,
                env=build_minimal_environment(),
                stdout=console_file,
                stderr=console_file,
                start_new_session=True,
            )

    def wait_for_exit(self, expected_status=0):
        """Wait for the driver, and assert its exit status."""
        status = self._driver.wait(TIMEOUT_SECONDS)
        print(self.console_output[:_MAX_PRINTED_LENGTH])  # pytest shows it if the test fails
        assert status == expected_status, f"spark-submit exited with {status}, expected {expected_status}"

    def run_driver(self, *flags, expected_status=0, **options):
        """Call ``start_driver`` and ``wait_for_exit``."""
        with self:
            self.start_driver(*flags, **options)
            self.wait_for_exit(expected_status)

    def kill_driver(self):
        os.killpg(self._driver.pid, signal.SIGKILL)
        self._driver.wait()

    def wait_for_paused_task(self):
        """Return when a task is blocked in the fault ``pause``."""

        def is_task_paused():
            assert self._driver.poll() is None, self.console_output
            return (self._marker_directory / "paused").exists()

        wait_until(is_task_paused, TIMEOUT_SECONDS)

    def resume_task(self):
        (self._marker_directory / "resumed").touch()

    def read_events(self, event_type):
        """Return the records of Spark's event log whose name is ``SparkListener`` plus ``event_type``."""
        (path,) = self._event_directory.glob("app-*")
        events = [json.loads(line) for line in path.read_text().splitlines()]
        return [event for event in events if event["Event"] == f"SparkListener{event_type}"]

    def read_stage_descriptions(self):
        """Return, by stage id, the description that Spark's UI shows."""
        return {
            event["Stage Info"]["Stage ID"]: event["Properties"].get("spark.job.description")
            for event in self.read_events("StageSubmitted")
        }

    def read_task_attempts(self):
        descriptions = self.read_stage_descriptions()
        return [
            TaskAttempt(
                stage_name=descriptions[event["Stage ID"]].removeprefix("armspark: "),
                executor_id=event["Task Info"]["Executor ID"],
                end_reason=event["Task End Reason"],
            )
            for event in self.read_events("TaskEnd")
        ]

    def read_results(self):
        """Return the sorted rows of the latest run's ``itemsets`` and ``rules``, and its ``counts``."""
        run_directory = self.output_directory / "latest"
        manifest = json.loads((run_directory / "manifest.json").read_text())
        return {
            "itemsets": sort_rows(pq.read_table(run_directory / "itemsets")),
            "rules": sort_rows(pq.read_table(run_directory / "rules")),
            "counts": [manifest[key] for key in ("baskets", "itemsets", "rules", "rows")],
        }

    def list_run_directories(self):
        return list(self.output_directory.glob("runs/*"))

    def _install_fault_daemon(self, faults):
        """Write the daemon and ``faults`` to the marker directory, and return the properties that use it."""
        self._marker_directory.mkdir()
        (self._marker_directory / "faults.json").write_text(json.dumps(faults))
        shutil.copy(_DAEMON_PATH, self._marker_directory)
        return {
            "spark.python.daemon.module": _DAEMON_PATH.stem,
            "spark.executorEnv.PYTHONPATH": self._marker_directory,
        }
