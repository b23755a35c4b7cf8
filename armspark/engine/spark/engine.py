"""The Spark engine. Classic and Connect sessions differ only in broadcasts, progress and file access."""

from __future__ import annotations

import logging
import os
import pickle
import re
import tempfile
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import pyarrow as pa
from pyspark import SparkFiles, StorageLevel, TaskContext, cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from armspark.engine.base import (
    PICKLE_PROTOCOL,
    Broadcast,
    Engine,
    Flow,
    LazyTable,
    SideOutput,
    Tuning,
    WriteResult,
    create_memory_loader,
    measure_serialized_size,
)
from armspark.engine.spark import internals
from armspark.engine.spark.flow import SparkFlow
from armspark.engine.spark.hadoop import HadoopFileSystem
from armspark.engine.spark.settings import (
    DEFAULT_CORE_COUNT,
    STRICT_READ_SETTINGS,
    estimate_slot_count,
    get_setting,
)
from armspark.engine.spark.table_writer import write_with_spark
from armspark.engine.spark.task_wrapper import wrap_task
from armspark.engine.spark_environment import REMOTE_KEY, TIME_ZONE_KEY, is_local_master_url
from armspark.engine.table_writer import write_part_files
from armspark.errors import ConfigError, ErrorCode
from armspark.io.file_system import FileSystem
from armspark.text import redact_credentials

logger = logging.getLogger(__name__)

T = TypeVar("T")
S = TypeVar("S")

# The values of a broadcast are pickled with each stage's code, up to this total size.
MAX_INLINE_BYTES = 1 << 20
# More tasks in check_workers would make dynamic allocation request executors that a small job does not need.
MAX_WORKER_CHECKS = 16

# On Spark Connect, a stage's pickled code is sent as a session file if it is larger than this.
_MAX_INLINE_TASK_BYTES = 4 * MAX_INLINE_BYTES
_JOB_DESCRIPTION_PROPERTY = "spark.job.description"
# Tasks produce string and binary arrays with 32-bit offsets, so Spark must expect those.
_ARROW_TYPE_SETTINGS = {"spark.sql.execution.arrow.useLargeVarTypes": "false"}
# A task whose input arrives in another order serializes the same values to different bytes. From 4.1, Spark
# treats that as different data, and fails the job when an executor is lost. ScanMetrics.checksum detects
# input that has really changed.
_DISABLED_CHECKSUM_SETTINGS = {
    "spark.sql.shuffle.orderIndependentChecksum.enabled": "false",
    "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "false",
}


def create_spark_engine(session: SparkSession, tuning: Tuning | None = None) -> SparkEngine:
    """Create the classic or the Connect engine, whichever fits ``session``. ``tuning`` has defaults."""
    if tuning is None:
        tuning = Tuning()
    if internals.is_connect_session(session):
        return SparkConnectEngine(session, tuning)
    return SparkClassicEngine(session, tuning)


class SparkEngine(Engine):
    """Runs tasks on Spark. This class holds what classic sessions and Spark Connect have in common.

    Attributes:
        session: The session that runs the tasks.
        is_local_master: Whether ``spark.master`` is local, so that all tasks run on one machine.
        required_settings: The SQL settings that are applied while any flow is planned or run.
    """

    def __init__(self, session: SparkSession, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.session = session
        self.time_zone = str(session.conf.get(TIME_ZONE_KEY))
        self.is_case_sensitive = str(get_setting(session, "spark.sql.caseSensitive")).lower() == "true"
        self.is_local_master = is_local_master_url(get_setting(session, "spark.master") or "")
        # A Connect server can be on another machine, even if its master is local.
        self.has_local_workers = self.is_local_master and self.name == "spark"
        self.required_settings = STRICT_READ_SETTINGS | _ARROW_TYPE_SETTINGS
        if not self.is_local_master:
            self.required_settings |= _DISABLED_CHECKSUM_SETTINGS
        self._has_returned_frames = False

    @cached_property
    def slot_count(self) -> int:  # type: ignore[override]
        """The number of concurrent tasks. It is computed lazily, so that executors can register first."""
        core_count = self._count_available_cores()
        if self.is_local_master:
            return core_count
        slot_count = estimate_slot_count(partial(get_setting, self.session), core_count)
        logger.debug("Planning for %d task slots; %d cores are available now", slot_count, core_count)
        return slot_count

    def create_tasks(self, task_count: int) -> SparkFlow[int]:
        task_indices = self.session.range(0, task_count, step=1, numPartitions=task_count)
        flow = SparkFlow(self, task_indices, _iter_task_indices)
        if task_count == 1:
            return replace(flow, run_on_driver=lambda: [0])
        return flow

    def broadcast(self, values: Iterable[T]) -> Broadcast[T]:
        cleanup_stack = ExitStack()
        loaders = []
        total_bytes = 0
        for value in values:
            total_bytes += measure_serialized_size(value)
            if total_bytes <= MAX_INLINE_BYTES:
                loaders.append(create_memory_loader(value))
            else:
                loaders.append(self._send_to_executors(value, cleanup_stack))
        logger.debug("Broadcast %d values, %d bytes in total", len(loaders), total_bytes)
        return Broadcast(loaders, cleanup_stack.close)

    def write_table(
        self, table: LazyTable[pa.RecordBatch | SideOutput[S]], directory: str, marker_path: str
    ) -> WriteResult[S]:
        flow = self._add_shared_disk_check(table.batches, marker_path)
        if self.is_local_master and self.file_system.get_local_path(directory):
            # Arrow's writer is several times faster than Spark's.
            logger.debug("Writing %s with Arrow's writer", redact_credentials(directory))
            return write_part_files(LazyTable(flow, table.schema), directory)
        logger.debug("Writing %s with Spark's writer", redact_credentials(directory))
        return write_with_spark(cast(SparkFlow[Any], flow), table.schema, directory)

    def to_frame(self, table: LazyTable[pa.RecordBatch]) -> DataFrame:
        """Convert ``table`` to a DataFrame that stays usable after its broadcasts are closed."""
        self._has_returned_frames = True
        return cast(SparkFlow[pa.RecordBatch], table.batches).to_frame(table.schema)

    def can_tasks_open(self, path: str) -> bool:
        return self.file_system.get_local_path(path) is not None

    def check_workers(self, marker_path: str) -> None:
        if self.has_local_workers:
            return
        with self.enter_stage("Check the executors"):
            task_count = min(self.slot_count, MAX_WORKER_CHECKS)
            del self.slot_count  # clear the cached value, because more executors may register meanwhile
            # Even a single task must run on an executor. prepare_task adds the check of its code.
            flow = replace(self.create_tasks(task_count), run_on_driver=None)
            self._add_shared_disk_check(flow, marker_path).collect()

    def get_effective_settings(self, settings: Mapping[str, str]) -> Mapping[str, str]:
        effective_settings = {}
        for key, configured_value in settings.items():
            # The Connect URL is a setting of the client, so the server cannot report it.
            value = configured_value if key == REMOTE_KEY else get_setting(self.session, key)
            if value is not None:
                effective_settings[key] = value
        return effective_settings

    def get_versions(self) -> Mapping[str, str]:
        return {"spark": self.session.version}

    def prepare_task(self, task: Callable[[Any], Iterable[Any]]) -> Callable[[Any], Iterator[Any]]:
        """Wrap ``task``, a function over a partition's record batches, to be sent to the executors.

        The wrapper passes armspark's errors to the driver. It also checks a remote worker's versions.
        """
        return wrap_task(task, should_check_versions=not self.has_local_workers)

    def try_persist(self, dataframe: DataFrame) -> bool:
        """Persist ``dataframe`` on the executors' disks. Return False if the platform does not allow that."""
        dataframe.persist(StorageLevel.DISK_ONLY)
        return True

    def _add_shared_disk_check(self, flow: Flow[T], marker_path: str) -> Flow[T]:
        """If ``marker_path`` is a local path, make each task of ``flow`` check that it shares that disk."""
        local_marker_path = self.file_system.get_local_path(marker_path)
        if local_marker_path is None:
            return flow
        return flow.map_partitions(partial(_validate_shared_disk, local_marker_path))

    @abstractmethod
    def _count_available_cores(self) -> int:
        """Return the number of cores of the executors that have registered so far."""

    @abstractmethod
    def _send_to_executors(self, value: T, cleanup_stack: ExitStack) -> Callable[[], T]:
        """Send a large value to the executors.

        Args:
            value: The value, which must be picklable.
            cleanup_stack: Receives the callback that releases the value.

        Returns:
            A picklable function that loads the value, on an executor or on the driver.
        """


class SparkClassicEngine(SparkEngine):
    """The engine for a session that has a JVM and a ``SparkContext``."""

    name = "spark"

    def __init__(self, session: SparkSession, tuning: Tuning) -> None:
        super().__init__(session, tuning)
        self.file_system = HadoopFileSystem(session)
        self.application_attempt = internals.get_application_attempt(session)
        self._spark_context = session.sparkContext

    @contextmanager
    def enter_stage(self, name: str) -> Iterator[None]:
        """Also show ``name`` as the job description in Spark's UI, and restore the caller's afterwards."""
        previous_description: Any = self._spark_context.getLocalProperty(_JOB_DESCRIPTION_PROPERTY)
        self._spark_context.setLocalProperty(_JOB_DESCRIPTION_PROPERTY, f"armspark: {name}")
        try:
            with super().enter_stage(name):
                yield
        finally:
            self._spark_context.setLocalProperty(_JOB_DESCRIPTION_PROPERTY, previous_description)

    def get_task_progress(self) -> tuple[int, int]:
        tracker = self._spark_context.statusTracker()
        finished_task_count = 0
        total_task_count = 0
        for job_id in tracker.getActiveJobsIds():
            job_info = tracker.getJobInfo(job_id)
            if job_info is None:
                continue
            for stage_id in job_info.stageIds:
                stage_info = tracker.getStageInfo(stage_id)
                if stage_info is not None:
                    finished_task_count += stage_info.numCompletedTasks
                    total_task_count += stage_info.numTasks
        return finished_task_count, total_task_count

    def cancel_tasks(self) -> None:
        self._spark_context.cancelAllJobs()

    def _count_available_cores(self) -> int:
        return self._spark_context.defaultParallelism

    def _send_to_executors(self, value: T, cleanup_stack: ExitStack) -> Callable[[], T]:
        spark_broadcast = self._spark_context.broadcast(value)

        def release_broadcast() -> None:
            if self._has_returned_frames:
                # The caller's DataFrame would fail on a destroyed broadcast. Spark frees the driver's copy
                # once nothing refers to it.
                spark_broadcast.unpersist()
            else:
                spark_broadcast.destroy()

        cleanup_stack.callback(release_broadcast)
        return partial(internals.pop_broadcast_value, spark_broadcast)


class SparkConnectEngine(SparkEngine):
    """The engine for a Spark Connect session.

    Connect has no broadcasts and rejects messages over 128 MB, so large values are sent as session files.
    """

    name = "connect"
    file_system = FileSystem()

    def get_task_progress(self) -> tuple[int, int]:
        return 0, 0

    def cancel_tasks(self) -> None:
        self.session.interruptAll()

    def prepare_task(self, task: Callable[[Any], Iterable[Any]]) -> Callable[[Any], Iterator[Any]]:
        pickled_task = cloudpickle.dumps(task)
        if len(pickled_task) <= _MAX_INLINE_TASK_BYTES:
            return super().prepare_task(task)
        # Only executors load the task, so the driver's file is deleted at once.
        with ExitStack() as cleanup_stack:
            load_pickled_task = self._send_to_executors(pickled_task, cleanup_stack)

        def run_task(batches: Any) -> Iterable[Any]:
            loaded_task = pickle.loads(load_pickled_task())
            return loaded_task(batches)

        return super().prepare_task(run_task)

    def try_persist(self, dataframe: DataFrame) -> bool:
        try:
            return super().try_persist(dataframe)
        except PySparkException:
            logger.debug("The server does not allow persist, so the values are recomputed for each use")
            return False

    def _count_available_cores(self) -> int:
        # Connect does not expose the default parallelism, but it is the split count in the plan of a range.
        physical_plan = internals.get_cost_plan(self.session.range(1)).split("Physical")[-1]
        match = re.search(r"splits=(\d+)", physical_plan)
        return int(match[1]) if match else DEFAULT_CORE_COUNT

    def _send_to_executors(self, value: T, cleanup_stack: ExitStack) -> Callable[[], T]:
        temporary_directory = cleanup_stack.enter_context(tempfile.TemporaryDirectory())
        path = Path(temporary_directory, f"armspark-{uuid.uuid4().hex}")
        with path.open("wb") as file:
            pickle.dump(value, file, PICKLE_PROTOCOL)
        self.session.addArtifact(str(path), file=True)
        return partial(_load_session_file, path)


def _load_session_file(driver_path: Path) -> Any:
    """Unpickle the file at ``driver_path`` or, in a task, the executor's copy of it."""
    path = Path(SparkFiles.get(driver_path.name)) if TaskContext.get() else driver_path
    with path.open("rb") as file:
        return pickle.load(file)


def _iter_task_indices(batches: Iterator[pa.RecordBatch]) -> Iterator[int]:
    for batch in batches:
        yield from batch.column(0).to_pylist()


def _validate_shared_disk(marker_path: Path, values: Iterator[T]) -> Iterator[T]:
    """Yield ``values`` if this worker sees the driver's ``marker_path`` and can write beside it.

    A local path refers to a different disk on each node, unless it is a shared mount. Without this check,
    Spark would write each task's file to the executor's own disk, and then commit an empty table.
    """
    if not (os.access(marker_path, os.F_OK) and os.access(marker_path.parent, os.W_OK)):
        output_path = marker_path.parents[2]  # the marker is in <output_path>/runs/<run>/
        raise ConfigError(
            ErrorCode.OUTPUT_NOT_SHARED,
            f"The output path {output_path} cannot be written by an executor: on its node, the path is on "
            "another disk or belongs to another user.",
            hint="Use a store that every node shares, such as hdfs:// or s3a://.",
            path=output_path,
        )
    yield from values
