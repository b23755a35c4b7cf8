"""Run armspark and its peers on a workload, and measure them."""

import math
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import armspark
from scripts.benchmark.measurement import (
    Measurement,
    measure_command,
    measure_program,
    summarize_measurements,
)
from scripts.paths import REPOSITORY_ROOT

VENV_BIN_DIRECTORY = Path(sys.executable).parent
ARMSPARK_EXECUTABLE = VENV_BIN_DIRECTORY / "armspark"
SPARK_SUBMIT_EXECUTABLE = VENV_BIN_DIRECTORY / "spark-submit"
MINE_SCRIPT = REPOSITORY_ROOT / "jobs" / "mine.py"

# The runner appends the path of a configuration file to these commands.
MINE_COMMAND = (ARMSPARK_EXECUTABLE, "mine")
SPARK_SUBMIT_COMMAND = (SPARK_SUBMIT_EXECUTABLE, MINE_SCRIPT)

SLOW_PEER_SECONDS = 20  # A peer that takes at least this long is measured only once.


@dataclass(frozen=True)
class Workload:
    """A named armspark configuration.

    Attributes:
        name: The label of the workload's table row.
        config: The configuration's sections, except ``output``, which the runner adds.
    """

    name: str
    config: dict[str, Any]

    @property
    def input_path(self) -> str:
        return self.config["input"]["path"]

    @property
    def input_arguments(self) -> tuple[str, str, str]:
        """The path, basket column and item column, which are the first arguments of a peer program."""
        input_config = self.config["input"]
        return input_config["path"], input_config["basket"], input_config["item"]

    def derive(self, name: str | None = None, **sections: Mapping[str, Any]) -> "Workload":
        """Return a copy with each of ``sections`` merged into the section of that name, and a new name."""
        config = dict(self.config)
        for section_name, overrides in sections.items():
            config[section_name] = {**config.get(section_name, {}), **overrides}
        return Workload(name or self.name, config)


class Runner:
    """Measures jobs in subprocesses.

    Attributes:
        work_directory: Contains the generated inputs, the configuration file and the output.
        repeat_count: Number of runs from which a median is taken.
        output_directory: The ``output.path`` of every job. It is deleted before each run.
    """

    def __init__(self, work_directory: Path, repeat_count: int) -> None:
        self.work_directory = work_directory
        self.repeat_count = repeat_count
        self.output_directory = work_directory / "out"
        self._warm_measurements: dict[str, Measurement] = {}

    def write_config(self, workload: Workload) -> Path:
        """Write the workload's configuration file, replacing the previous one, and return its path."""
        config = workload.config | {"output": {"path": str(self.output_directory)}}
        config_path = self.work_directory / "conf.yaml"
        config_path.write_text(yaml.safe_dump(config))
        return config_path

    def measure_once(
        self,
        workload: Workload,
        command: Sequence[object] = MINE_COMMAND,
        *,
        expected_status: int = 0,
        extra_env: Mapping[str, str] | None = None,
    ) -> Measurement:
        """Run one armspark job, and leave its output in ``output_directory``.

        Args:
            workload: The job's configuration.
            command: The command line, without the path of the configuration file.
            expected_status: The required exit status. If it is 0, ``results`` is the run's manifest.
            extra_env: Environment variables to add.
        """
        shutil.rmtree(self.output_directory, ignore_errors=True)
        measurement, _ = measure_command(
            [*command, self.write_config(workload)],
            expected_status=expected_status,
            env={**os.environ, **(extra_env or {})},
        )
        if expected_status == 0:
            substitutes_config = workload.config.get("substitutes", {})
            measurement.results = read_manifest(substitutes_config.get("output", self.output_directory))
        print(f"  {workload.name}: {measurement.seconds:.1f} s", file=sys.stderr)
        return measurement

    def measure_median(self, workload: Workload, command: Sequence[object]) -> Measurement:
        """Run a job ``repeat_count`` times, and return the median."""
        measurements = [self.measure_once(workload, command) for _ in range(self.repeat_count)]
        return summarize_measurements(measurements)

    def measure_warm(self, workload: Workload) -> Measurement:
        """Return the median for ``armspark mine`` with the compiled kernels in the cache.

        The result is memoized by configuration, so a baseline that several rows share is measured once.
        """
        cache_key = repr(workload.config)
        if cache_key not in self._warm_measurements:
            self._warm_measurements[cache_key] = self.measure_median(workload, MINE_COMMAND)
        return self._warm_measurements[cache_key]

    def measure_cold(self, workload: Workload) -> Measurement:
        """Run ``armspark mine`` once with an empty kernel cache, so that the time includes compilation."""
        with tempfile.TemporaryDirectory() as cache_directory:
            return self.measure_once(workload, extra_env={"ARMSPARK_CACHE": cache_directory})

    def measure_peer(
        self,
        module_name: str,
        workload: Workload,
        armspark_run: Measurement,
        *extra_arguments: object,
        timeout: float = math.inf,
    ) -> Measurement:
        """Measure a peer, and verify that it finds as many itemsets and rules as armspark.

        Args:
            module_name: The peer's module in ``programs``.
            workload: Its input must be Parquet, with one basket column and one item column.
            armspark_run: armspark's measurement on ``workload``, for ``min_count`` and the expected counts.
            extra_arguments: Appended to the peer's command line.
            timeout: Seconds after which the peer's first run is killed.

        Raises:
            SystemExit: If a row count differs from armspark's.
        """
        arguments = [
            *workload.input_arguments,
            armspark_run.results["min_count"],
            workload.config["rules"]["min_confidence"],
            *extra_arguments,
        ]
        first_run = measure_program(module_name, *arguments, timeout=timeout)
        measurements = [first_run]
        if first_run.seconds < SLOW_PEER_SECONDS and not first_run.timed_out:
            for _ in range(self.repeat_count - 1):
                measurements.append(measure_program(module_name, *arguments))

        for table_name, row_count in first_run.results.items():
            expected_count = armspark_run.results[table_name]
            if row_count != expected_count:
                raise SystemExit(
                    f"{workload.name}: {module_name} found {row_count} {table_name}, "
                    f"but armspark found {expected_count}."
                )
        print(f"  {workload.name}, {module_name}: {first_run.seconds:.1f} s", file=sys.stderr)
        return summarize_measurements(measurements)


def read_manifest(output_directory: str | Path) -> dict[str, Any]:
    """Return the manifest of the latest run in ``output_directory``."""
    return dict(armspark.load(output_directory).manifest)
