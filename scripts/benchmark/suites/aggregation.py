"""Measure the cost of customers, values, periods, catalogue levels and substitutes.

The baseline of each job mines the same files without the feature.
"""

from collections.abc import Iterator

from scripts.benchmark.comparison import Job, build_top_k_workloads, compare_interleaved
from scripts.benchmark.formatting import Row
from scripts.benchmark.runner import ARMSPARK_EXECUTABLE, SPARK_SUBMIT_COMMAND, Runner, Workload
from scripts.benchmark.workloads import WorkloadFactory

# Keys of the input section.
CUSTOMER_CONFIG = {"customer": "household"}
VALUE_CONFIG = {"value": "price"}
PERIOD_CONFIG = {"period": {"column": "dt", "by": "week"}}
ALL_AGGREGATES_CONFIG = {**CUSTOMER_CONFIG, **VALUE_CONFIG, **PERIOD_CONFIG}


def benchmark_aggregation(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Measure each feature on 30 million lines, and the most expensive ones on 150 million."""
    # These ratios are close to their targets, so they are measured with more repetitions.
    precise_runner = Runner(runner.work_directory, repeat_count=2 * runner.repeat_count + 1)
    baseline = workloads.build_with_households(300_000)
    jobs = [
        Job(baseline.derive("Customer", input=CUSTOMER_CONFIG)),
        Job(baseline.derive("Value", input=VALUE_CONFIG)),
        Job(baseline.derive("Period", input=PERIOD_CONFIG)),
        Job(baseline.derive("All three", input=ALL_AGGREGATES_CONFIG)),
        _build_substitutes_job(runner, workloads, baseline.derive("Substitutes in 500 types"), "type"),
        _build_substitutes_job(runner, workloads, baseline.derive("Substitutes in 20 aisles"), "aisle"),
    ]
    yield from compare_interleaved(precise_runner, Job(baseline), jobs)

    submitted = baseline.derive("All three, both through spark-submit", input=ALL_AGGREGATES_CONFIG)
    yield from compare_interleaved(
        runner, Job(baseline, SPARK_SUBMIT_COMMAND), [Job(submitted, SPARK_SUBMIT_COMMAND)]
    )

    # A level adds itemsets, so its baseline has a lower threshold that produces as many itemsets.
    catalogue_config = workloads.build_catalogue_config() | {"levels": "type"}
    with_level = baseline.derive("One added level", catalogue=catalogue_config)
    itemset_count = runner.measure_once(with_level).results["itemsets"]
    _, level_baseline = build_top_k_workloads(runner, baseline, top_k=itemset_count)
    level_job = Job(with_level.derive(f"One added level, {itemset_count:,} itemsets"))
    yield from compare_interleaved(precise_runner, Job(level_baseline), [level_job])

    yield from _benchmark_large_logs(Runner(runner.work_directory, repeat_count=1), workloads)


def _benchmark_large_logs(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    baseline_by_name = {
        "150 million lines": workloads.build_with_households(1_500_000, million_lines=150),
        "150 million lines, 10 million customers": workloads.build_with_households(
            25_000_000, million_lines=150
        ),
        "150 million lines, a tenth of them one customer's": workloads.build_with_households(
            1_500_000, million_lines=150, skew_fraction=0.1
        ),
    }
    for name, baseline in baseline_by_name.items():
        jobs = [
            Job(baseline.derive(f"All three, {name}", input=ALL_AGGREGATES_CONFIG)),
            _build_substitutes_job(runner, workloads, baseline.derive(f"Substitutes, {name}"), "type"),
        ]
        yield from compare_interleaved(runner, Job(baseline), jobs)


def _build_substitutes_job(
    runner: Runner, workloads: WorkloadFactory, source: Workload, group_column: str
) -> Job:
    """Build a job that finds substitutes among the items with the same ``group_column`` in the catalogue."""
    workload = source.derive(
        input=CUSTOMER_CONFIG,
        catalogue=workloads.build_catalogue_config(),
        substitutes={"within": group_column, "output": str(runner.output_directory / "substitutes")},
    )
    return Job(workload, [ARMSPARK_EXECUTABLE, "substitutes"])
