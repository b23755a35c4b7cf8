"""The engine for one machine: one thread per core, which scales because the kernels release the GIL."""

from __future__ import annotations

import functools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import pyarrow as pa

from armspark.engine.base import (
    Broadcast,
    Engine,
    Flow,
    LazyTable,
    SideOutput,
    Tuning,
    WriteResult,
    create_memory_loader,
)
from armspark.engine.spill import MemoryBudget, SpillFile
from armspark.engine.table_writer import write_part_files
from armspark.errors import NeedsSparkError
from armspark.io.file_system import FileSystem, needs_hadoop

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S")

EMBEDDED_TUNING = Tuning(min_task_lines=50_000)  # a thread has less start-up overhead than a Spark task
STOP_TIMEOUT_SECONDS = 10  # how long to wait for the running tasks after a failure or an interrupt

Task = Callable[[], Iterable[T]]

# In a worker thread, the attribute ``stop_event`` is set when the thread's task is cancelled.
_thread_state = threading.local()


class StoredValue(NamedTuple):
    """A value that is stored between two stages.

    Attributes:
        key: The index of the destination task in a shuffle, or the tag in a persisted flow.
        load: Returns the value, from memory or from the spill file.
    """

    key: int
    load: Callable[[], Any]


class EmbeddedEngine(Engine):
    """Runs tasks on threads of the current process.

    Args:
        time_zone: The time zone in which timestamps are interpreted.
        tuning: The sizes that control how work is partitioned.
        slot_count: The number of threads. The default is Arrow's CPU count.
    """

    name = "embedded"

    def __init__(
        self, time_zone: str = "UTC", tuning: Tuning = EMBEDDED_TUNING, slot_count: int | None = None
    ) -> None:
        super().__init__(tuning)
        self.time_zone = time_zone
        self.slot_count = slot_count or pa.cpu_count()
        self.file_system = FileSystem()
        self._memory_budget = MemoryBudget(tuning.max_memory_bytes)
        self._finished_task_count = 0
        self._total_task_count = 0

    def create_tasks(self, task_count: int) -> Flow[int]:
        return _EmbeddedFlow(self, lambda: [partial(iter, [task_index]) for task_index in range(task_count)])

    def broadcast(self, values: Iterable[T]) -> Broadcast[T]:
        return Broadcast([create_memory_loader(value) for value in values])

    def write_table(
        self, table: LazyTable[pa.RecordBatch | SideOutput[S]], directory: str, marker_path: str
    ) -> WriteResult[S]:
        return write_part_files(table, directory)

    def can_tasks_open(self, path: str) -> bool:
        return True

    def get_task_progress(self) -> tuple[int, int]:
        return self._finished_task_count, self._total_task_count

    def require_path_access(self, path: str, setting: str) -> None:
        if needs_hadoop(path):
            scheme = path.partition(":")[0]
            raise NeedsSparkError.from_reason(f"only Hadoop reaches the {scheme}: path of {setting}")

    def run_tasks(self, tasks: list[Task[T]]) -> list[list[T]]:
        """Run ``tasks`` and return the values of each. A failure or an interrupt cancels the other tasks."""
        if len(tasks) == 1:
            return [list(tasks[0]())]

        values_by_task: list[list[T]] = [[] for _ in tasks]
        pending_tasks = deque(enumerate(tasks))
        errors: list[BaseException] = []
        stop_event = threading.Event()
        self._finished_task_count = 0
        self._total_task_count = len(tasks)

        def run_pending_tasks() -> None:
            while not stop_event.is_set():
                try:
                    task_index, task = pending_tasks.popleft()
                except IndexError:
                    return
                values_by_task[task_index] = list(task())
                self._finished_task_count += 1

        def run_worker(exit_event: threading.Event) -> None:
            _thread_state.stop_event = stop_event
            try:
                run_pending_tasks()
            except BaseException as error:
                errors.append(error)
                stop_event.set()
            exit_event.set()

        exit_events = [threading.Event() for _ in range(min(self.slot_count, len(tasks)))]
        try:
            for exit_event in exit_events:
                # A kernel cannot be interrupted. On a daemon thread it does not block the process's exit.
                threading.Thread(target=run_worker, args=(exit_event,), daemon=True).start()
            for exit_event in exit_events:
                exit_event.wait()
        finally:
            stop_event.set()
            deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
            for exit_event in exit_events:
                exit_event.wait(deadline - time.monotonic())
        if errors:
            raise errors[0]
        return values_by_task

    def materialize_flow(self, flow: Flow[tuple[int, Any]]) -> list[list[StoredValue]]:
        """Compute the ``(key, value)`` pairs of ``flow``, and return the stored values of each task.

        A value is kept in memory if it fits in ``tuning.max_memory_bytes``, and otherwise spills to disk.
        """
        spill_file = SpillFile()

        def store_values(pairs: Iterator[tuple[int, Any]]) -> Iterator[StoredValue]:
            for key, value in pairs:
                load = self._memory_budget.try_store(value)
                if load is None:
                    load = spill_file.store(value)
                yield StoredValue(key, load)

        stored_flow = cast(_EmbeddedFlow[StoredValue], flow.map_partitions(store_values))
        return self.run_tasks(stored_flow.prepare_tasks())


@dataclass(frozen=True)
class _EmbeddedFlow(Flow[T]):
    """A flow of the embedded engine.

    Attributes:
        engine: The engine that runs the flow.
        prepare_tasks: Runs the stages before the last shuffle, and returns the tasks that follow it.
    """

    engine: EmbeddedEngine
    prepare_tasks: Callable[[], list[Task[T]]]

    def map_partitions_with_index(self, stage: Callable[[int, Iterator[T]], Iterable[U]]) -> Flow[U]:
        def run_stage(task_index: int, task: Task[T]) -> Iterable[U]:
            return stage(task_index, _iter_until_cancelled(task()))

        def prepare_tasks() -> list[Task[U]]:
            return [partial(run_stage, index, task) for index, task in enumerate(self.prepare_tasks())]

        return _EmbeddedFlow(self.engine, prepare_tasks)

    def shuffle(self: _EmbeddedFlow[tuple[int, U]], task_count: int) -> Flow[U]:
        def prepare_tasks() -> list[Task[U]]:
            loader_queues: list[deque[Callable[[], U]]] = [deque() for _ in range(task_count)]
            for stored_values in self.engine.materialize_flow(self):
                for task_index, load in stored_values:
                    loader_queues[task_index].append(load)
            return [partial(_consume_queue, loader_queue) for loader_queue in loader_queues]

        return _EmbeddedFlow(self.engine, prepare_tasks)

    @contextmanager
    def persist(self: _EmbeddedFlow[tuple[int, Any]]) -> Iterator[Callable[[int], Flow[Any]]]:
        materialize_once = functools.cache(partial(self.engine.materialize_flow, self))

        def prepare_tasks(tag: int) -> list[Task[Any]]:
            return [partial(_load_tagged_values, tag, stored_values) for stored_values in materialize_once()]

        def select_tag(tag: int) -> Flow[Any]:
            return _EmbeddedFlow(self.engine, partial(prepare_tasks, tag))

        try:
            yield select_tag
        finally:
            materialize_once.cache_clear()

    def collect(self) -> list[T]:
        values: list[T] = []
        for task_values in self.engine.run_tasks(self.prepare_tasks()):
            values.extend(task_values)
        return values

    def broadcast(self) -> Broadcast[T]:
        keyed_flow = self.map_partitions(lambda values: ((0, value) for value in values))  # the key is unused
        loaders: list[Callable[[], T]] = []
        for stored_values in self.engine.materialize_flow(keyed_flow):
            loaders.extend(stored_value.load for stored_value in stored_values)
        return Broadcast(loaders)


def _load_tagged_values(tag: int, stored_values: list[StoredValue]) -> Iterator[Any]:
    return (stored_value.load() for stored_value in stored_values if stored_value.key == tag)


def _consume_queue(loader_queue: deque[Callable[[], T]]) -> Iterator[T]:
    """Yield the value of each loader. No reference to the loader is kept, so its memory is released early."""
    while loader_queue:
        yield loader_queue.popleft()()


def _iter_until_cancelled(values: Iterable[T]) -> Iterator[T]:
    """Yield ``values``, and raise ``InterruptedError`` once the current thread's task is cancelled."""
    stop_event = getattr(_thread_state, "stop_event", None)
    for value in values:
        if stop_event is not None and stop_event.is_set():
            raise InterruptedError
        yield value
