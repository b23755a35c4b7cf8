"""Compare complete armspark jobs with pyfim, DuckDB and MLlib."""

from collections.abc import Iterator

from scripts.benchmark.formatting import Row, format_duration, format_gigabytes, format_time_ratio
from scripts.benchmark.runner import SPARK_SUBMIT_COMMAND, Runner, Workload
from scripts.benchmark.workloads import WorkloadFactory

MLLIB_TIMEOUT_FACTOR = 31  # MLlib's timeout, as a multiple of armspark's time.


def benchmark_pyfim(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Compare the embedded engine with Arrow and pyfim."""
    for workload in _list_public_workloads(workloads) + _list_synthetic_workloads(workloads):
        yield compare_with_pyfim(runner, workload)


def benchmark_duckdb_pairs(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Compare mining rules of two items with a self-join in DuckDB."""
    for million_lines in (3, 30):
        workload = workloads.build_synthetic(million_lines).derive(itemsets={"max_length": 2})
        armspark_run = runner.measure_warm(workload)
        duckdb_run = runner.measure_peer("duckdb_pairs", workload, armspark_run)
        yield {
            "Input": workload.name,
            "Rules": f"{armspark_run.results['rules']:,}",
            "armspark": format_duration(armspark_run),
            "DuckDB": format_duration(duckdb_run),
            "Ahead of DuckDB": format_time_ratio(duckdb_run, armspark_run),
            "Memory": format_gigabytes(armspark_run.peak_bytes),
            "DuckDB's": format_gigabytes(duckdb_run.peak_bytes),
        }


def benchmark_spark_engines(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Compare spark-submit with Spark Connect, and with Arrow and pyfim."""
    for workload in _list_synthetic_workloads(workloads):
        submit_run = runner.measure_median(workload, SPARK_SUBMIT_COMMAND)
        connect_run = runner.measure_warm(workload.derive(spark={"spark.remote": "local[*]"}))
        pyfim_run = runner.measure_peer("arrow_pyfim", workload, submit_run)
        yield {
            "Input": workload.name,
            "spark-submit": format_duration(submit_run),
            "Connect": format_duration(connect_run),
            "Connect's ratio": format_time_ratio(connect_run, submit_run),
            "Arrow + pyfim": format_duration(pyfim_run),
            "Ahead of pyfim": format_time_ratio(pyfim_run, submit_run),
            "Memory": format_gigabytes(submit_run.peak_bytes),
            "Largest task": format_gigabytes(submit_run.peak_worker_bytes),
        }


def benchmark_mllib(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Compare spark-submit with MLlib's FPGrowth."""
    for workload in [*_list_public_workloads(workloads), workloads.build_synthetic(3)]:
        yield compare_with_mllib(runner, workload, partition_count=8)
    yield compare_with_mllib(runner, workloads.build_synthetic(30), partition_count=64)


def compare_with_pyfim(runner: Runner, workload: Workload) -> Row:
    """Measure armspark, with a warm and a cold kernel cache, and pyfim on one workload."""
    warm_run = runner.measure_warm(workload)
    pyfim_run = runner.measure_peer("arrow_pyfim", workload, warm_run)
    cold_run = runner.measure_cold(workload)
    return {
        "Input": workload.name,
        "Count": f"{warm_run.results['min_count']:,}",
        "Rules": f"{warm_run.results['rules']:,}",
        "armspark": format_duration(warm_run),
        "Arrow + pyfim": format_duration(pyfim_run),
        "Ahead of pyfim": format_time_ratio(pyfim_run, warm_run),
        "Cold": format_duration(cold_run),
        "Memory": format_gigabytes(warm_run.peak_bytes),
        "pyfim's": format_gigabytes(pyfim_run.peak_bytes),
    }


def compare_with_mllib(runner: Runner, workload: Workload, partition_count: int) -> Row:
    """Measure spark-submit, and MLlib with ``partition_count`` partitions, on one workload."""
    armspark_run = runner.measure_once(workload, SPARK_SUBMIT_COMMAND)
    timeout = MLLIB_TIMEOUT_FACTOR * armspark_run.seconds
    mllib_run = runner.measure_peer("mllib", workload, armspark_run, partition_count, timeout=timeout)
    return {
        "Input": workload.name,
        "spark-submit": format_duration(armspark_run),
        "MLlib": format_duration(mllib_run),
        "Ahead of MLlib": format_time_ratio(mllib_run, armspark_run),
        "MLlib's memory": format_gigabytes(mllib_run.peak_bytes),
    }


def _list_public_workloads(workloads: WorkloadFactory) -> list[Workload]:
    return [workloads.convert_to_lines(workload) for workload in workloads.list_public()]


def _list_synthetic_workloads(workloads: WorkloadFactory) -> list[Workload]:
    return [
        workloads.build_synthetic(3),
        workloads.build_synthetic(30),
        workloads.build_synthetic(100, min_support=0.0001),
    ]
