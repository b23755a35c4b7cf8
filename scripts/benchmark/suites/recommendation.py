"""Measure batch and online recommendation from a mined run."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from scripts.benchmark.formatting import Row, format_duration, format_seconds, format_time_ratio
from scripts.benchmark.measurement import (
    Measurement,
    compute_median_results,
    measure_command,
    measure_program,
    summarize_measurements,
)
from scripts.benchmark.runner import ARMSPARK_EXECUTABLE, Runner, Workload
from scripts.benchmark.workloads import WorkloadFactory

MLLIB_TIMEOUT_FACTOR = 50  # The timeout of MLlib's transform, as a multiple of armspark's time.
MAX_ONLINE_BASKETS = 20_000


def benchmark_batch_recommendation(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Compare ``armspark recommend`` with MLlib's ``transform``, and with the time to mine."""
    yield _compare_with_mllib_transform(runner, workloads)
    yield _compare_with_mining(runner, workloads.build_synthetic())


def benchmark_online_recommendation(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Measure the time to load a run, and the latency of ``recommend`` for one basket."""
    yield _measure_latency(runner, _build_many_rules_workload(workloads))
    if workloads.has_public_data:
        yield _measure_latency(runner, workloads.convert_to_lines(workloads.build_fimi("retail", 0.0001)))


def _build_many_rules_workload(workloads: WorkloadFactory) -> Workload:
    return workloads.build_synthetic(1, min_support=0.0001).derive(rules={"min_confidence": 0.3})


def _measure_recommend_job(runner: Runner, training: Workload, query: Workload) -> Measurement:
    """Recommend for the baskets of ``query``. ``training`` must be the last workload that was mined."""
    output_directory = runner.work_directory / "recommended"
    workload = training.derive(recommend={"input": query.config["input"], "output": str(output_directory)})
    measurements = []
    for _ in range(runner.repeat_count):
        measurement, _stdout = measure_command(
            [ARMSPARK_EXECUTABLE, "recommend", runner.write_config(workload)]
        )
        measurements.append(measurement)
        shutil.rmtree(output_directory)
    return summarize_measurements(measurements)


def _compare_with_mllib_transform(runner: Runner, workloads: WorkloadFactory) -> Row:
    training = _build_many_rules_workload(workloads)
    query = workloads.build_synthetic(1, seed=2)
    manifest = runner.measure_once(training).results
    recommend_run = _measure_recommend_job(runner, training, query)

    mllib_results = measure_program(
        "mllib_transform",
        training.input_path,
        manifest["min_count"],
        training.config["rules"]["min_confidence"],
        query.input_path,
        MLLIB_TIMEOUT_FACTOR * recommend_run.seconds,
    ).results
    if mllib_results["rules"] != manifest["rules"]:
        raise SystemExit(
            f"MLlib found {mllib_results['rules']} rules, but armspark found {manifest['rules']}."
        )

    transform_run = Measurement(seconds=mllib_results["seconds"], timed_out=mllib_results["timed_out"])
    return {
        "Input": f"{workloads.count_baskets(1):,} baskets, {manifest['rules']:,} rules",
        "recommend": format_duration(recommend_run),
        "Beside": f"MLlib's `transform` alone, {format_duration(transform_run)}",
        "Ratio": f"{format_time_ratio(transform_run, recommend_run)} as fast",
    }


def _compare_with_mining(runner: Runner, workload: Workload) -> Row:
    mining_run = runner.measure_warm(workload)
    # measure_warm can return a memoized result, so mine again to have this run in the output directory.
    manifest = runner.measure_once(workload).results
    recommend_run = _measure_recommend_job(runner, training=workload, query=workload)
    return {
        "Input": f"{manifest['baskets']:,} baskets, {manifest['rules']:,} rules",
        "recommend": format_duration(recommend_run),
        "Beside": f"mining them, {format_duration(mining_run)}",
        "Ratio": f"{format_time_ratio(recommend_run, mining_run)} as long",
    }


def _measure_latency(runner: Runner, workload: Workload) -> Row:
    rule_count = runner.measure_once(workload).results["rules"]
    baskets_path = runner.work_directory / "baskets.json"
    _write_query_baskets(workload, baskets_path)

    # The first run is discarded, because it can include kernel compilation.
    measure_program("serve", runner.output_directory, baskets_path)
    runs = [
        measure_program("serve", runner.output_directory, baskets_path) for _ in range(runner.repeat_count)
    ]
    medians = compute_median_results(runs)
    return {
        "Input": f"{workload.name}, {rule_count:,} rules",
        "Loaded in": format_seconds(medians["load_seconds"]),
        "Of that, importing libraries": format_seconds(medians["import_seconds"]),
        "A basket": f"{1e6 * medians['mean_seconds']:.0f} µs",
        "99% within": f"{1e6 * medians['p99_seconds']:.0f} µs",
    }


def _write_query_baskets(workload: Workload, output_path: Path) -> None:
    """Write up to MAX_ONLINE_BASKETS of the workload's baskets as a JSON array of arrays of items."""
    input_path, basket_column, item_column = workload.input_arguments
    baskets = pq.read_table(input_path).group_by(basket_column).aggregate([(item_column, "list")])
    item_lists = baskets[f"{item_column}_list"][:MAX_ONLINE_BASKETS]
    output_path.write_text(json.dumps(item_lists.to_pylist()))
