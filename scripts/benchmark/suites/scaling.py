"""Measure how the time of each stage grows with the size of the log."""

from collections.abc import Iterator

from scripts.benchmark.formatting import Row, format_duration, format_gigabytes
from scripts.benchmark.measurement import Measurement
from scripts.benchmark.runner import Runner, Workload
from scripts.benchmark.workloads import WorkloadFactory


def benchmark_scaling(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Mine logs of 3 to 300 million lines."""
    default_workload = workloads.build_synthetic()
    scaled_workloads = [
        workloads.build_synthetic(3),
        default_workload,
        default_workload.derive(f"{default_workload.name}, 8 chunks", son={"chunks": 8}),
        workloads.build_synthetic(100, min_support=0.0001),
        workloads.build_synthetic(300),
    ]
    for workload in scaled_workloads:
        yield build_stage_row(workload, runner.measure_warm(workload))


def build_stage_row(workload: Workload, measurement: Measurement) -> Row:
    """Return a row with the total time, and the time of each stage in the run's manifest."""
    seconds_by_stage = measurement.results["stages"]
    overhead_seconds = measurement.seconds - sum(seconds_by_stage.values())
    row = {
        "Input": workload.name,
        "Chunks": str(measurement.results["chunks"]),
        "Whole": format_duration(measurement),
        "Start and stop": f"{overhead_seconds:.1f} s",
    }
    for stage_name, seconds in seconds_by_stage.items():
        row[stage_name] = f"{seconds:.1f} s"
    row["Memory"] = format_gigabytes(measurement.peak_bytes)
    return row
