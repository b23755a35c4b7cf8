"""Measure the wall-clock time of a command, and the peak memory of its process tree."""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import median_low
from typing import Any

import psutil

SAMPLE_INTERVAL_SECONDS = 0.2


@dataclass
class Measurement:
    """The cost and the results of one execution of a command.

    Attributes:
        seconds: Wall-clock time.
        peak_bytes: Peak resident memory, summed over the process tree.
        peak_worker_bytes: Peak resident memory of the largest PySpark worker process.
        timed_out: Whether the command was killed at its timeout. ``seconds`` is then a lower bound.
        results: The run's manifest for an armspark job, or the JSON output of a module in ``programs``.
    """

    seconds: float = 0
    peak_bytes: int = 0
    peak_worker_bytes: int = 0
    timed_out: bool = False
    results: dict[str, Any] = field(default_factory=dict)


def measure_command(
    command: Sequence[object],
    *,
    expected_status: int = 0,
    timeout: float = math.inf,
    env: Mapping[str, str] | None = None,
) -> tuple[Measurement, str]:
    """Run a command, and measure its time and memory.

    Args:
        command: The program and its arguments. Each is converted with ``str``.
        expected_status: The required exit status.
        timeout: Seconds after which the command is killed. That is not an error; it sets ``timed_out``.
        env: The command's environment. By default it is inherited.

    Returns:
        The measurement and the command's standard output.

    Raises:
        RuntimeError: If the command exits with another status than ``expected_status``.
    """
    arguments = [str(argument) for argument in command]
    with tempfile.TemporaryFile("w+") as stdout_file, tempfile.TemporaryFile("w+") as stderr_file:
        start_time = time.perf_counter()
        process = psutil.Popen(arguments, stdout=stdout_file, stderr=stderr_file, env=env)
        measurement = _wait_and_measure(process, start_time, timeout)
        stdout_file.seek(0)
        stdout = stdout_file.read()
        if not measurement.timed_out and process.returncode != expected_status:
            stderr_file.seek(0)
            raise RuntimeError(
                f"{arguments} exited with status {process.returncode}, expected {expected_status}:\n"
                f"{stderr_file.read()[-3000:]}{stdout[-1000:]}"
            )
    return measurement, stdout


def measure_program(module_name: str, *arguments: object, timeout: float = math.inf) -> Measurement:
    """Run a module of ``programs`` in a subprocess, and parse its last line of output as ``results``."""
    command = [sys.executable, "-m", f"scripts.benchmark.programs.{module_name}", *arguments]
    measurement, stdout = measure_command(command, timeout=timeout)
    if not measurement.timed_out:
        measurement.results = json.loads(stdout.splitlines()[-1])
    return measurement


def summarize_measurements(measurements: Sequence[Measurement]) -> Measurement:
    """Return the measurement with the median time, with the maximum memory use of all the measurements."""
    sorted_by_time = sorted(measurements, key=lambda measurement: measurement.seconds)
    return replace(
        sorted_by_time[len(measurements) // 2],
        peak_bytes=max(measurement.peak_bytes for measurement in measurements),
        peak_worker_bytes=max(measurement.peak_worker_bytes for measurement in measurements),
    )


def compute_median_results(measurements: Sequence[Measurement]) -> dict[str, float]:
    """Return the median of each key of ``results``, whose values must be numbers."""
    medians = {}
    for key in measurements[0].results:
        medians[key] = median_low(measurement.results[key] for measurement in measurements)
    return medians


def _wait_and_measure(process: psutil.Popen, start_time: float, timeout: float) -> Measurement:
    """Sample the memory of ``process`` and its descendants until it exits or times out, then kill them."""
    measurement = Measurement()
    process_tree: set[psutil.Process] = {process}
    while process.poll() is None and not measurement.timed_out:
        with suppress(psutil.Error):
            process_tree.update(process.children(recursive=True))
        _update_peak_memory(measurement, process_tree)
        with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            process.wait(SAMPLE_INTERVAL_SECONDS)
        measurement.seconds = time.perf_counter() - start_time
        measurement.timed_out = process.poll() is None and measurement.seconds > timeout

    # A surviving descendant would distort the next measurement.
    for member in process_tree:
        with suppress(psutil.Error):
            member.kill()
    return measurement


def _update_peak_memory(measurement: Measurement, processes: Iterable[psutil.Process]) -> None:
    total_bytes = 0
    for process in processes:
        with suppress(psutil.Error):
            resident_bytes = process.memory_info().rss
            total_bytes += resident_bytes
            if resident_bytes > measurement.peak_worker_bytes and _is_pyspark_worker(process):
                measurement.peak_worker_bytes = resident_bytes
    measurement.peak_bytes = max(measurement.peak_bytes, total_bytes)


def _is_pyspark_worker(process: psutil.Process) -> bool:
    """Return True if ``process`` was forked from a worker daemon, such as ``python -m pyspark.daemon``."""
    return any(argument.endswith(".daemon") for argument in process.cmdline())
