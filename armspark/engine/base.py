"""The interface that every engine implements, and the types that its methods exchange.

A *stage function* maps an iterator of values to an iterable of values, and runs unchanged on every engine.
It must not modify a value that it has received or yielded, because an engine may pass values by reference.
"""

from __future__ import annotations

import heapq
import logging
import math
import pickle
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import pyarrow as pa

from armspark.io.file_system import FileSystem

logger = logging.getLogger(__name__)

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S")

PICKLE_PROTOCOL = 5  # the first protocol that serializes an array's buffer without an extra copy

# Returns the number of finished tasks and the total number of tasks.
ProgressGetter = Callable[[], tuple[int, int]]
# Takes a stage's name and its progress getter. The context that it returns is open while the stage runs.
ProgressListener = Callable[[str, ProgressGetter], AbstractContextManager[object]]


@dataclass(frozen=True)
class Tuning:
    """Sizes that control how work is partitioned. None of them changes a result.

    A *line* is one item of one basket.

    Attributes:
        min_task_lines: Less work than reading this many lines does not justify the overhead of a task.
        max_split_bytes: A larger text file is read in several splits.
        max_fetch_bytes_per_line: Remote Parquet or ORC with more bytes per line is read by Spark's reader.
        max_bucket_lines: The lines in one shuffle bucket, whose baskets one task assembles.
        max_buffered_lines: The lines that a reading task buffers before it sends them to their buckets.
        fan_out: The number of tasks that one task sends to, however large the input is.
        max_direct_buckets: With more buckets than this, lines are shuffled through relay tasks.
        min_chunk_lines: A smaller SON chunk does not justify a second pass.
        max_partition_lines: The lines in one search. This bounds its memory, at about 20 bytes per line.
        candidate_budget_range: The minimum and maximum of a partition's candidate budget in pass 1.
        fan_in: The number of buckets or chunks per task that merges their counts.
        max_shard_rules: The rules in one shard of the recommendation index.
        max_memory_bytes: The memory for values between the embedded engine's stages. The rest spill to disk.
    """

    min_task_lines: int = 300_000
    max_split_bytes: int = 32 << 20
    max_fetch_bytes_per_line: int = 40
    max_bucket_lines: int = 8_000_000
    max_buffered_lines: int = 12_000_000
    fan_out: int = 128
    max_direct_buckets: int = 1024
    min_chunk_lines: int = 4_000_000
    max_partition_lines: int = 16_000_000
    candidate_budget_range: tuple[int, int] = (50_000, 4_000_000)
    fan_in: int = 8
    max_shard_rules: int = 2_000_000
    max_memory_bytes: int = 1 << 30


class Flow(ABC, Generic[T]):
    """A lazy collection of values, with one partition per task.

    Nothing runs until the values are collected, broadcast or written.

    Example:
        Send the numbers 0 to 3 to two tasks by their parity, and sum them there.

        >>> from armspark.engine.embedded import EmbeddedEngine
        >>> numbers = EmbeddedEngine().create_tasks(4)
        >>> addressed = numbers.map_partitions(lambda values: [(value % 2, value) for value in values])
        >>> addressed.shuffle(2).map_partitions(lambda values: [sum(values)]).collect()
        [2, 4]
    """

    def map_partitions(self, stage: Callable[[Iterator[T]], Iterable[U]]) -> Flow[U]:
        """Call ``stage`` once per task, with an iterator over that task's values, which may be empty."""
        return self.map_partitions_with_index(lambda _, values: stage(values))

    @abstractmethod
    def map_partitions_with_index(self, stage: Callable[[int, Iterator[T]], Iterable[U]]) -> Flow[U]:
        """Call ``stage`` once per task, with the task's index and values. A retried task keeps its index."""

    @abstractmethod
    def shuffle(self: Flow[tuple[int, U]], task_count: int) -> Flow[U]:
        """Send the value of each ``(task_index, value)`` pair to that one of ``task_count`` new tasks.

        A task receives its values in no particular order.
        """

    @abstractmethod
    def persist(self: Flow[tuple[int, Any]]) -> AbstractContextManager[Callable[[int], Flow[Any]]]:
        """Store each ``(tag, value)`` pair when it is first computed, until the context exits.

        Returns:
            A context manager for a function that takes a tag and returns the flow of the values with that
            tag. Each value stays in the task that computed it.
        """

    @abstractmethod
    def collect(self) -> list[T]:
        """Compute the values and return them on the driver, in task order."""

    @abstractmethod
    def broadcast(self) -> Broadcast[T]:
        """Compute the values and make them readable by every later task.

        The values need not all fit in the memory of one process.
        """


@dataclass(eq=False)
class Broadcast(Sequence[T]):
    """A sequence of large values that any task can read by index. Only the last value read is cached.

    Attributes:
        loaders: For each value, a function that loads it in a task or on the driver.
        close: Releases the stored values. It is not pickled, so it has an effect only on the driver.

    Example:
        >>> from armspark.engine.embedded import EmbeddedEngine
        >>> engine = EmbeddedEngine()
        >>> shards = engine.broadcast([["tea", "milk"], ["gin"]])
        >>> flow = engine.create_tasks(2)
        >>> flow.map_partitions(lambda indices: [len(shards[index]) for index in indices]).collect()
        [2, 1]
        >>> shards.close()
    """

    loaders: Sequence[Callable[[], T]]
    close: Callable[[], None] = lambda: None
    _cached_entry: tuple[int, T] | None = field(default=None, repr=False)  # (index, value)

    def __len__(self) -> int:
        return len(self.loaders)

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        entry = self._cached_entry  # read once, because another thread may replace it
        if entry is None or entry[0] != index:
            entry = (index, self.loaders[index]())
            self._cached_entry = entry
        return entry[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Broadcast, (self.loaders,)


@dataclass(frozen=True)
class SideOutput(Generic[S]):
    """A value, such as metrics, that a task emits among its record batches. It is not a row."""

    value: S


@dataclass(frozen=True)
class LazyTable(Generic[T]):
    """A table that has not been computed yet. ``T`` is ``RecordBatch``, or a union with a ``SideOutput``.

    Attributes:
        batches: Record batches with the columns of ``schema``, and any side outputs. A string column may be
            dictionary-encoded.
        schema: The table's columns, without dictionary encoding.
    """

    batches: Flow[T]
    schema: pa.Schema


@dataclass(frozen=True)
class WriteResult(Generic[S]):
    """The number of rows that were written, and the values of the table's side outputs."""

    row_count: int
    side_outputs: list[S]


def extract_side_outputs(
    stream: Iterable[pa.RecordBatch | SideOutput[S]], consume: Callable[[S], object]
) -> Iterator[pa.RecordBatch]:
    """Yield the record batches of ``stream``, and pass the value of each side output to ``consume``."""
    for element in stream:
        if isinstance(element, SideOutput):
            consume(element.value)
        else:
            yield element


class Engine(ABC):
    """Runs tasks, broadcasts values to them, and writes tables.

    Attributes:
        name: ``embedded``, ``spark`` or ``connect``.
        slot_count: The number of tasks that can run concurrently.
        file_system: The driver's access to files.
        time_zone: The time zone in which timestamps are interpreted.
        is_case_sensitive: Whether column names are case-sensitive.
        application_attempt: The application's id and attempt number, if the cluster manager restarts a
            failed driver.
        has_local_workers: Whether the tasks share the driver's code, disk and memory.
        tuning: The sizes that control how work is partitioned.
        stage_seconds: The elapsed time of each stage, by name.
        progress_listener: Is notified of each stage. The command replaces it to show progress.
    """

    name: str
    slot_count: int
    file_system: FileSystem
    time_zone: str
    is_case_sensitive = False
    application_attempt: tuple[str, int] | None = None
    has_local_workers = True

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.stage_seconds: dict[str, float] = {}
        self.progress_listener: ProgressListener = lambda stage_name, get_progress: nullcontext()

    @abstractmethod
    def create_tasks(self, task_count: int) -> Flow[int]:
        """Return a flow of ``task_count`` tasks, in which each task's only value is its own index."""

    @abstractmethod
    def broadcast(self, values: Iterable[T]) -> Broadcast[T]:
        """Make the driver's ``values`` readable by every task, until the returned broadcast is closed."""

    @abstractmethod
    def write_table(
        self, table: LazyTable[pa.RecordBatch | SideOutput[S]], directory: str, marker_path: str
    ) -> WriteResult[S]:
        """Compute a table and write it as Parquet files.

        Args:
            table: The record batches to write, and any side outputs.
            directory: The qualified path of the directory to create.
            marker_path: A file that the driver wrote beside ``directory``. A worker that cannot see it does
                not share the driver's disk.

        Returns:
            The number of rows written, and the side outputs of all tasks.
        """

    @abstractmethod
    def can_tasks_open(self, path: str) -> bool:
        """Return True if a task can open the file at ``path`` itself, without Spark's reader."""

    @abstractmethod
    def get_task_progress(self) -> tuple[int, int]:
        """Return the finished and the total task count of the running stage, or zeros if they are unknown."""

    def require_path_access(self, path: str, setting: str) -> None:  # noqa: B027
        """Check that this engine supports the scheme of a path.

        Args:
            path: A path or URI.
            setting: The name of the setting that holds ``path``, for the message.

        Raises:
            NeedsSparkError: If the path is accessible only through Hadoop, and the engine is embedded.
        """

    def check_workers(self, marker_path: str) -> None:  # noqa: B027
        """Fail before any work if a worker lacks the driver's code or cannot write beside ``marker_path``."""

    def cancel_tasks(self) -> None:  # noqa: B027
        """Cancel the tasks that would keep running after an interrupted call."""

    def get_effective_settings(self, settings: Mapping[str, str]) -> Mapping[str, str]:
        """Return the value in effect for each key of the Spark ``settings``. Unset keys are omitted."""
        return settings

    def get_versions(self) -> Mapping[str, str]:
        """Return the versions of the software that the engine runs on, by name, for the manifest."""
        return {}

    def choose_task_count(self, line_count: float, max_task_lines: int) -> int:
        """Return the number of tasks for a stage.

        Small work gets one task. Larger work gets a multiple of the slots that it can keep busy, so that no
        slot is idle during the last wave of tasks.

        Args:
            line_count: The stage's total work, in lines.
            max_task_lines: The maximum work of one task, in lines.
        """
        justified_task_count = int(line_count // self.tuning.min_task_lines)
        busy_slot_count = max(1, min(self.slot_count, justified_task_count))
        wave_count = max(1, math.ceil(line_count / (max_task_lines * busy_slot_count)))
        return busy_slot_count * wave_count

    def choose_reducer_count(self, sender_count: int) -> int:
        """Return the number of tasks that merge the counts of ``sender_count`` tasks."""
        return min(self.slot_count, self.tuning.fan_out, math.ceil(sender_count / self.tuning.fan_in))

    @contextmanager
    def enter_stage(self, name: str) -> Iterator[None]:
        """Run the block as the stage ``name``: report its progress, and add its time to ``stage_seconds``."""
        logger.debug("Stage %r started", name)
        start_time = time.perf_counter()
        with self.progress_listener(name, self.get_task_progress):
            yield
        elapsed_seconds = time.perf_counter() - start_time
        self.stage_seconds[name] = round(self.stage_seconds.get(name, 0) + elapsed_seconds, 3)
        logger.debug("Stage %r finished in %.3f s", name, elapsed_seconds)


def balance_loads(loads: Sequence[float], task_count: int) -> list[int]:
    """Assign work to tasks greedily: each unit, largest first, goes to the task with the smallest total.

    Args:
        loads: The size of each unit of work.
        task_count: The number of tasks.

    Returns:
        The task index of each unit.
    """
    task_indices = [0] * len(loads)
    task_heap = [(0.0, task_index) for task_index in range(task_count)]
    for load_index in sorted(range(len(loads)), key=lambda index: -loads[index]):
        total_load, task_index = task_heap[0]
        heapq.heapreplace(task_heap, (total_load + loads[load_index], task_index))
        task_indices[load_index] = task_index
    return task_indices


def create_memory_loader(value: T) -> Callable[[], T]:
    """Return a loader that keeps ``value`` in memory and returns it."""
    return lambda: value


def measure_serialized_size(value: object) -> int:
    """Return the size of ``value``'s pickle in bytes, without copying its arrays."""
    buffers: list[pickle.PickleBuffer] = []
    in_band_size = len(pickle.dumps(value, PICKLE_PROTOCOL, buffer_callback=buffers.append))
    return in_band_size + sum(memoryview(buffer).nbytes for buffer in buffers)
