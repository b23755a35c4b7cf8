"""Measure repeated calls of ``armspark.mine`` in one process."""

from collections.abc import Iterator
from statistics import median_low

from scripts.benchmark.formatting import Row, format_seconds
from scripts.benchmark.measurement import measure_program
from scripts.benchmark.runner import Runner, Workload
from scripts.benchmark.workloads import DEFAULT_MIN_SUPPORT, WorkloadFactory


def benchmark_python_api(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Measure the first call and the later calls, on a pandas DataFrame and on a Spark DataFrame."""
    if workloads.has_public_data:
        groceries = workloads.build_groceries("Groceries", [], min_count=10)
        yield _measure_calls(runner, workloads.convert_to_lines(groceries, "groceries-lines"))
    yield _measure_calls(runner, workloads.build_synthetic(3))
    yield _measure_calls(runner, workloads.build_synthetic(30))


def _measure_calls(runner: Runner, workload: Workload) -> Row:
    call_count = 1 + runner.repeat_count
    row = {"Input": workload.name}
    for library in ("pandas", "Spark"):
        arguments = [library, *workload.input_arguments, DEFAULT_MIN_SUPPORT, call_count]
        results = measure_program("python_api", *arguments).results
        first_call_seconds, *later_call_seconds = results["calls"]
        row[f"{library}, first call"] = format_seconds(first_call_seconds)
        row[f"{library}, later"] = format_seconds(median_low(later_call_seconds))
        if library == "Spark":
            row["Spark's scan alone"] = format_seconds(median_low(results["scans"]))
    return row
