"""Spilling and cancellation in the embedded engine."""

import errno
import gc
import os
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from armspark import ErrorCode, LimitError
from armspark.engine.base import Tuning
from armspark.engine.embedded import EmbeddedEngine
from tests.support.errors import raises_error

TIMEOUT_SECONDS = 30
POLL_INTERVAL_SECONDS = 0.01


@pytest.fixture
def spill_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_shuffle_over_memory_budget_spills_and_leaves_no_file(spill_directory):
    engine = EmbeddedEngine(tuning=Tuning(max_memory_bytes=1_000_000), slot_count=2)
    arrays = [np.full(50_000, index) for index in range(6)]  # 400 kB each, so two fit in the budget
    original_ids = {id(array) for array in arrays}

    def address_arrays(task_indices):
        return [(task_index, array) for task_index in task_indices for array in arrays[task_index::2]]

    for _ in range(2):  # the second shuffle shows that the first one released its budget
        received_arrays = engine.create_tasks(2).map_partitions(address_arrays).shuffle(2).collect()

        assert sorted(int(array.sum()) for array in received_arrays) == [50_000 * index for index in range(6)]
        assert sum(id(array) in original_ids for array in received_arrays) == 2
        gc.collect()

    assert list(spill_directory.iterdir()) == []


def test_shuffle_full_spill_disk_raises_disk_full(spill_directory, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("r+b"))  # noqa: SIM115
    engine = EmbeddedEngine(tuning=Tuning(max_memory_bytes=0))
    addressed = engine.create_tasks(2).map_partitions(lambda indices: [(0, index) for index in indices])

    with raises_error(ErrorCode.DISK_FULL, path=str(spill_directory)) as exception_info:
        addressed.shuffle(1).collect()

    assert os.strerror(errno.ENOSPC) in exception_info.value.message
    assert "TMPDIR" in exception_info.value.hint


def test_collect_failed_task_cancels_running_and_pending_tasks():
    engine = EmbeddedEngine(slot_count=2)
    started_tasks = []
    second_task_started = threading.Event()
    deadline_reached = threading.Event()

    def fail_or_run_until_cancelled(task_index, values):
        started_tasks.append(task_index)
        if task_index == 0:
            second_task_started.wait(TIMEOUT_SECONDS)
            raise LimitError(ErrorCode.TOO_MANY_RULES, "first")
        second_task_started.set()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            yield task_index  # the engine checks for cancellation between two stages
            time.sleep(POLL_INTERVAL_SECONDS)
        deadline_reached.set()

    flow = engine.create_tasks(5).map_partitions_with_index(fail_or_run_until_cancelled).map_partitions(list)
    threads_before = set(threading.enumerate())

    with raises_error(ErrorCode.TOO_MANY_RULES, LimitError):
        flow.collect()

    for worker_thread in set(threading.enumerate()) - threads_before:
        worker_thread.join(TIMEOUT_SECONDS)
    assert sorted(started_tasks) == [0, 1]
    assert not deadline_reached.is_set()
