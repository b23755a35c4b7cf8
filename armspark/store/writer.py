"""Write a run in a directory that readers ignore, then publish it in one step.

A directory under ``runs/`` becomes a run when its manifest is written. Until then it holds a marker file,
which a heartbeat renews so that the retention of other jobs does not take it for abandoned.
"""

from __future__ import annotations

import datetime
import json
import logging
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import pyarrow as pa

from armspark.config.sections import OutputConfig
from armspark.engine.base import Engine, LazyTable, SideOutput, WriteResult
from armspark.errors import ArmsparkError, ConfigError, ErrorCode
from armspark.io.errors import get_storage_hint, raise_for_storage_failure, warn_on_failure
from armspark.store.manifest import FORMAT_VERSION, Manifest
from armspark.store.publishers.base import PublishContext, Publisher
from armspark.store.publishers.registry import create_publishers
from armspark.store.retention import delete_old_runs, delete_run_directory
from armspark.store.runs import (
    IN_PROGRESS_MARKER,
    MANIFEST_FILE,
    MINING_JOB_NAME,
    Run,
    find_latest_run,
    is_dated_by_start_time,
    list_run_directories,
    read_run,
)

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=Manifest)
S = TypeVar("S")

HEARTBEAT_INTERVAL_SECONDS = 600.0


class RunWriter:
    """A context manager for the directory of one run. Leaving it without publishing deletes the directory.

    Creating a writer changes nothing in the output directory; entering it does.

    Args:
        engine: Writes the tables, and provides the file system.
        config: The output directory, its retention, and the settings of the publishers.
        date: The date of the run's data.
        job_name: The job that owns the output directory. ``rules`` writes as ``mine``.
        table_names: The tables that publishers expose.

    Attributes:
        path: The run's directory.

    Raises:
        NeedsSparkError: If a publisher needs Spark, and ``engine`` is the embedded one.
    """

    def __init__(
        self,
        engine: Engine,
        config: OutputConfig,
        date: datetime.date,
        job_name: str = MINING_JOB_NAME,
        table_names: tuple[str, ...] = (),
    ) -> None:
        self._engine = engine
        self._file_system = engine.file_system
        self._keep_runs = config.keep_runs
        self._date = date
        self._job_name = job_name
        with _translate_write_errors(config.path):
            self._output_directory = self._file_system.qualify_path(config.path)
        run_name = f"{date}_{_get_utc_now():%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
        self.path = f"{self._output_directory}/runs/{run_name}"
        self._marker_path = f"{self.path}/{IN_PROGRESS_MARKER}"
        # A restarted driver recognizes the directories of its earlier attempts by this content.
        application_attempt = engine.application_attempt
        self._marker_content = json.dumps(application_attempt).encode() if application_attempt else b""
        self._publishers: list[Publisher] = create_publishers(
            PublishContext(engine, config, self._output_directory, table_names)
        )
        self._is_committed = False
        self._stop_event = threading.Event()
        self._heartbeat_thread = threading.Thread(target=self._send_heartbeats, daemon=True)

    def __enter__(self) -> RunWriter:
        with _translate_write_errors(self._output_directory):
            self._validate_output_directory()
        # Not translated: Py4J raises an OSError when the JVM exits, which says nothing of the output path.
        for publisher in self._publishers:
            publisher.prepare_target()
        with _translate_write_errors(self._output_directory):
            if self._is_restarted:
                self._delete_earlier_attempts()
            self._file_system.write_bytes(self._marker_path, self._marker_content)
        self._heartbeat_thread.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._stop_heartbeats()
        with warn_on_failure(f"Cannot clean up {self.path}"):
            # A write that reported a failure may still have succeeded, and other jobs may use the run by now.
            if self._is_committed or read_run(self._file_system, self.path):
                self._file_system.delete_path(self._marker_path)
            else:
                delete_run_directory(self._file_system, self.path)

    def check_workers(self) -> None:
        """Raise if a worker lacks this release of armspark, or cannot write to the run's directory."""
        self._engine.check_workers(self._marker_path)

    def write_table(self, name: str, table: LazyTable[pa.RecordBatch | SideOutput[S]]) -> WriteResult[S]:
        """Compute ``table``, and write it as Parquet files to the subdirectory ``name``."""
        result = self._engine.write_table(table, f"{self.path}/{name}", self._marker_path)
        logger.debug("Wrote %d rows to the table %s", result.row_count, name)
        return result

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        """Write ``content`` to the file ``name``. Dates and decimals become strings."""
        text = json.dumps(content, indent=2, ensure_ascii=False, default=str)
        with _translate_write_errors(self._output_directory):
            self._file_system.write_bytes(f"{self.path}/{name}", f"{text}\n".encode())

    def find_previous_run(self, mined_time: str | None = None) -> tuple[Run | None, bool]:
        """Return the run that will precede this one in the order of runs, and whether it is the latest now.

        Args:
            mined_time: For a run of ``rules``, when the run that counted its itemsets finished.
        """
        sort_key = (self._date.isoformat(), mined_time or datetime.datetime.max.isoformat())

        def is_earlier(run: Run) -> bool:
            return not run.is_damaged and run.sort_key[:2] <= sort_key

        latest_run = self._find_latest_intact_run()
        if latest_run is None or is_earlier(latest_run):
            return latest_run, True
        return find_latest_run(self._file_system, self._output_directory, is_earlier), False

    def publish_run(self, job_manifest: M) -> Run[M]:
        """Commit the run by writing its manifest, then call the publishers and delete old runs.

        Args:
            job_manifest: The job's own keys. The format version, date, job and finish time are added.

        Returns:
            This run or, after a restart of the driver, the equal run that an earlier attempt committed.
        """
        for publisher in self._publishers:
            publisher.validate_target()
        self._stop_heartbeats()
        if self._file_system.get_file_info(self._marker_path) is None:
            raise ArmsparkError(
                ErrorCode.RUN_DELETED,
                f"{self.path} was deleted while the job ran.",
                hint="Run the job again.",
                path=self.path,
            )
        manifest = self._complete_manifest(job_manifest)
        run = self._find_run_of_earlier_attempt(manifest) if self._is_restarted else None
        if run is None:
            self.write_json(MANIFEST_FILE, manifest)
            self._is_committed = True
            run = Run(self.path, manifest, self._file_system)
        logger.debug("Committed %s", run.redacted_path)
        self._publish_latest_run()
        if self._keep_runs is not None:
            with warn_on_failure("Cannot delete old runs"):
                delete_old_runs(self._file_system, run.path, self._keep_runs)
        return run

    def _complete_manifest(self, job_manifest: Manifest) -> Manifest:
        manifest = Manifest(format_version=FORMAT_VERSION, date=self._date.isoformat())
        if self._job_name != MINING_JOB_NAME:
            manifest["job"] = self._job_name
        manifest.update(job_manifest)
        if self._engine.application_attempt:
            manifest["application"] = list(self._engine.application_attempt)
        manifest["finished"] = _get_utc_now().isoformat(timespec="microseconds")
        return manifest

    def _validate_output_directory(self) -> None:
        """Raise if it is a run, or belongs to another job, whose runs ``keep_runs`` would then delete."""
        if read_run(self._file_system, self._output_directory):
            raise ConfigError(
                ErrorCode.OUTPUT_PATH_CONFLICT,
                f"The output path {self._output_directory} is a published run, which is never modified.",
                hint="Name the directory that contains runs/.",
                path=self._output_directory,
            )
        latest_run = self._find_latest_intact_run()
        if latest_run and latest_run.job_name != self._job_name:
            raise ConfigError(
                ErrorCode.OUTPUT_PATH_CONFLICT,
                f"The output path {self._output_directory} holds the runs of another job: "
                f"{latest_run.job_name}.",
                hint="Give each job its own output directory.",
                path=self._output_directory,
                job=latest_run.job_name,
            )

    def _find_latest_intact_run(self) -> Run | None:
        return find_latest_run(self._file_system, self._output_directory, lambda run: not run.is_damaged)

    def _publish_latest_run(self) -> None:
        """Give the latest run to each publisher, until it is still the latest afterwards.

        No store offers a lock. With this loop, the last of several concurrent jobs leaves the right run.
        """
        published_path = None
        while True:
            run = find_latest_run(self._file_system, self._output_directory)
            if run is None or run.is_damaged or run.path == published_path:
                return
            for publisher in self._publishers:
                publisher.publish_run(run)
            published_path = run.path

    @property
    def _is_restarted(self) -> bool:
        """Whether the cluster manager has started this application's driver before."""
        application_attempt = self._engine.application_attempt
        return application_attempt is not None and application_attempt[1] > 1

    def _is_earlier_attempt(self, other_attempt: list[Any] | None) -> bool:
        """Return whether ``[application id, attempt number]`` is an earlier attempt of this application."""
        if not other_attempt or self._engine.application_attempt is None:
            return False
        application_id, attempt_number = self._engine.application_attempt
        return other_attempt[0] == application_id and other_attempt[1] < attempt_number

    def _delete_earlier_attempts(self) -> None:
        """Delete what earlier attempts left uncommitted. Without its marker, none can commit later."""
        for directory in list_run_directories(self._file_system, self._output_directory):
            marker_path = f"{directory.path}/{IN_PROGRESS_MARKER}"
            with suppress(FileNotFoundError, ValueError):
                if self._is_earlier_attempt(json.loads(self._file_system.read_bytes(marker_path))):
                    self._file_system.delete_path(marker_path)
                    if not read_run(self._file_system, directory.path):
                        delete_run_directory(self._file_system, directory.path)

    def _find_run_of_earlier_attempt(self, manifest: Manifest) -> Run | None:
        """Return the same run, if a driver committed it and then died before it reported that to YARN."""
        stored_manifest = json.loads(json.dumps(manifest, default=str))

        def is_same_run(run: Run) -> bool:
            # Without --date a run is dated by its start, and the restart may come after midnight.
            is_same_date = run.manifest.get("date") == stored_manifest["date"] or (
                is_dated_by_start_time(run.path) and is_dated_by_start_time(self.path)
            )
            return (
                is_same_date
                and run.manifest.get("settings") == stored_manifest.get("settings")
                and self._is_earlier_attempt(run.manifest.get("application"))
            )

        return find_latest_run(self._file_system, self._output_directory, is_same_run)

    def _send_heartbeats(self) -> None:
        while not self._stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            with warn_on_failure(f"Cannot renew {self._marker_path}"):
                if self._file_system.get_file_info(self._marker_path):
                    self._file_system.write_bytes(self._marker_path, self._marker_content)

    def _stop_heartbeats(self) -> None:
        self._stop_event.set()
        self._heartbeat_thread.join()


def _get_utc_now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


@contextmanager
def _translate_write_errors(output_path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise_for_storage_failure(error, output_path)
        raise ConfigError(
            ErrorCode.OUTPUT_UNWRITABLE,
            f"Cannot write to the output path {output_path}: {error}",
            hint=get_storage_hint(str(error), "Name a directory that this job may write to."),
            path=output_path,
        ) from error
