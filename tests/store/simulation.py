"""Run real jobs on one output directory, one file operation at a time, with injected faults."""

import contextlib
import enum
import io
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.fs

from armspark.io import file_system
from armspark.io.file_system import FileSystem
from armspark.store.publishers import latest_link

REMOTE_PREFIX = "s3://bucket"  # served by NonAtomicStore from the local disk
STEP_TIMEOUT_SECONDS = 120


class Fault(enum.Enum):
    """What happens to a file operation."""

    KILL = enum.auto()  # the process dies before it
    FAIL_BEFORE = enum.auto()  # it raises, and has no effect
    FAIL_AFTER = enum.auto()  # it takes effect, and then raises


class JobKilled(BaseException):
    """Raised by every operation of a killed job, so that the job cannot clean up."""


@dataclass(frozen=True)
class Operation:
    """A file operation. ``path`` is on the local disk, without ``REMOTE_PREFIX``."""

    name: str
    path: Path


class JobThread:
    """A job that ``Scheduler`` runs in steps. Each step ends just before a file operation.

    Attributes:
        pending_operation: The operation that the next step starts with, or None before the first step.
        fault: The ``Fault`` to inject in the current step, or None.
        error: The exception that ended the job, or None.
    """

    def __init__(self):
        self.resume_signal = threading.Semaphore(0)
        self.pending_operation = None
        self.fault = None
        self.is_killed = False
        self.is_finished = False
        self.error = None

    def record_operation(self, operation):
        self.pending_operation = operation


class Scheduler:
    """Runs one ``JobThread`` at a time, so that the caller controls the order of all file operations."""

    def __init__(self):
        self._current_job = None
        self._pause_signal = threading.Semaphore(0)

    def start_job(self, job, function):
        """Start a thread that calls ``function``. It stays paused until the first ``run_step(job)``."""

        def run_thread():
            job.resume_signal.acquire()
            try:
                function()
            except BaseException as error:
                job.error = error
            job.is_finished = True
            self._pause_signal.release()

        threading.Thread(target=run_thread, daemon=True).start()

    def run_step(self, job, fault=None):
        """Run the pending operation of ``job`` with ``fault``, and wait until it pauses or finishes."""
        self._current_job = job
        job.fault = fault
        job.resume_signal.release()
        assert self._pause_signal.acquire(timeout=STEP_TIMEOUT_SECONDS)
        self._current_job = None

    @contextlib.contextmanager
    def schedule_operation(self, name, path):
        """Pause the current job before the block, then apply the fault of the step that resumes it."""
        job = self._current_job
        if job is None:  # the test's own reads, between steps
            yield
            return
        if not job.is_killed:
            job.record_operation(Operation(name, Path(str(path).removeprefix(REMOTE_PREFIX))))
            self._pause_signal.release()
            job.resume_signal.acquire()

        fault = job.fault  # a nested operation may replace it
        if fault is Fault.KILL:
            job.is_killed = True
        if job.is_killed:
            raise JobKilled
        if fault is Fault.FAIL_BEFORE:
            raise OSError(f"{name} failed")
        yield
        if fault is Fault.FAIL_AFTER:
            raise OSError(f"{name} timed out")


class NonAtomicStore:
    """The methods of an Arrow file system that ``FileSystem`` calls, without links or atomic renames.

    A file is written in two halves, and a directory is deleted one file at a time.
    """

    def __init__(self, scheduler):
        self._scheduler = scheduler
        local_file_system = pa.fs.LocalFileSystem()
        self.get_file_info = local_file_system.get_file_info
        self.open_input_file = local_file_system.open_input_file

    @contextlib.contextmanager
    def open_output_stream(self, path):
        buffer = io.BytesIO()
        yield buffer
        content = buffer.getvalue()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content[: len(content) // 2])
        with self._scheduler.schedule_operation("write_second_half", path):
            Path(path).write_bytes(content)

    def delete_file(self, path):
        Path(path).unlink()

    def delete_dir(self, path):
        descendants = sorted(Path(path).rglob("*"), reverse=True)
        for entry in [*descendants, Path(path)]:
            with self._scheduler.schedule_operation("remove", entry), contextlib.suppress(FileNotFoundError):
                if entry.is_dir():
                    entry.rmdir()
                else:
                    entry.unlink()


def patch_file_system(monkeypatch, scheduler, output_directory):
    """Make each operation in ``output_directory`` a step of ``scheduler``, and serve ``REMOTE_PREFIX``."""
    store = NonAtomicStore(scheduler)
    original_create_file = FileSystem.create_file

    def wrap_method(name):
        original_method = getattr(FileSystem, name)

        def call_in_step(self, path, *args, **kwargs):
            if str(output_directory) not in path:
                return original_method(self, path, *args, **kwargs)
            with scheduler.schedule_operation(name, path):
                return original_method(self, path, *args, **kwargs)

        return call_in_step

    @contextlib.contextmanager
    def create_file_in_step(self, path):
        with scheduler.schedule_operation("create_file", path), original_create_file(self, path) as file:
            yield file

    @contextlib.contextmanager
    def link_in_step(path):
        with scheduler.schedule_operation("link", path), file_system.write_atomically(path) as temporary_path:
            yield temporary_path

    for name in ("get_file_info", "list_directory", "open_file", "delete_path"):
        monkeypatch.setattr(FileSystem, name, wrap_method(name))
    monkeypatch.setattr(FileSystem, "create_file", create_file_in_step)
    monkeypatch.setattr(latest_link, "write_atomically", link_in_step)
    monkeypatch.setattr(shutil, "rmtree", store.delete_dir)
    monkeypatch.setattr(file_system, "_open_arrow_file_system", lambda store_uri: (store, ""))
