"""PySpark's worker daemon with fault injection. It uses Spark's job descriptions, and no code of armspark.

A fault is injected when a task has produced all its output, but has not yet reported that to Spark.
``faults.json``, in this file's directory, maps the name of a stage to one of:

- ``"straggle"``: block the task of partition 0 until its speculative attempt reaches the same point.
- A list with the actions for the first task that reaches that point, then those for the second, and so on.
  ``"pause"`` blocks the task until the test resumes it, and ``"kill"`` kills its executor. For example,
  ``[[], ["pause", "kill"]]`` pauses the second task, and kills its executor when it is resumed.

The workers and the test synchronize through marker files in the same directory.
"""

import json
import os
import signal
import time
from pathlib import Path

from pyspark import TaskContext
from pyspark.daemon import manager

MARKER_DIRECTORY = Path(__file__).parent
EXECUTOR_PID = os.getppid()  # the JVM that started this daemon
POLL_INTERVAL_SECONDS = 0.05

original_set_task_context = TaskContext._setTaskContext


def set_task_context(context):
    """Inject the fault when ``context`` is None: a worker clears it after the task's function returns."""
    if context is None and (task := TaskContext.get()):
        inject_fault(task)
    original_set_task_context(context)


def inject_fault(task):
    stage_name = (task.getLocalProperty("spark.job.description") or "").removeprefix("armspark: ")
    faults_by_stage = json.loads((MARKER_DIRECTORY / "faults.json").read_text())
    faults = faults_by_stage.get(stage_name, [])
    if faults == "straggle":
        wait_for_speculative_attempt(task)
        return

    arrival_index = allocate_arrival_index(stage_name)
    actions = faults[arrival_index] if arrival_index < len(faults) else []
    if "pause" in actions:
        (MARKER_DIRECTORY / "paused").touch()
        wait_for_marker(MARKER_DIRECTORY / "resumed")
    if "kill" in actions:
        os.kill(EXECUTOR_PID, signal.SIGKILL)
        os._exit(1)


def wait_for_speculative_attempt(task):
    """Block the first attempt at partition 0 until a second one has finished too, so both race to commit."""
    if task.partitionId() != 0:
        return
    marker_path = MARKER_DIRECTORY / f"speculative-attempt-{task.stageId()}"
    if task.attemptNumber() == 0:
        wait_for_marker(marker_path)
    else:
        marker_path.touch()


def allocate_arrival_index(stage_name):
    """Return the number of earlier calls for ``stage_name`` in all workers. ``mkdir`` is the atomic step."""
    index = 0
    while True:
        try:
            (MARKER_DIRECTORY / f"{stage_name}-{index}").mkdir()
            return index
        except FileExistsError:
            index += 1


def wait_for_marker(marker_path):
    while not marker_path.exists():
        os.kill(EXECUTOR_PID, 0)  # raises ProcessLookupError once the executor has exited
        time.sleep(POLL_INTERVAL_SECONDS)


if __name__ == "__main__":
    TaskContext._setTaskContext = set_task_context
    manager()
