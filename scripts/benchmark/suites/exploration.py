"""Measure the commands that read a mined run, and the HTML report in a browser."""

import shutil
from collections.abc import Iterator

from scripts.benchmark.formatting import Row, format_duration, format_duration_and_memory, format_seconds
from scripts.benchmark.measurement import (
    compute_median_results,
    measure_command,
    measure_program,
    summarize_measurements,
)
from scripts.benchmark.runner import ARMSPARK_EXECUTABLE, Runner, Workload
from scripts.benchmark.workloads import WorkloadFactory


def benchmark_exploration_commands(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Measure ``show``, ``report``, ``export`` and ``diff`` on a small run and on a large run."""
    yield _measure_commands(
        runner, previous=workloads.build_synthetic(3), current=workloads.build_synthetic(3, seed=2)
    )
    if workloads.has_public_data:
        yield _measure_commands(
            runner, previous=workloads.build_fimi("chess", 0.412), current=workloads.build_fimi("chess", 0.41)
        )


def benchmark_report(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Measure the time to write the report, to open it in Chromium, and to search in it."""
    if workloads.has_public_data:
        yield _measure_report(runner, workloads.build_online_retail().derive(input={"label": "Description"}))
        yield _measure_report(runner, workloads.build_fimi("retail", 0.0001))

    input_config = {
        "customer": "household",
        "value": "price",
        "period": {"column": "dt", "by": "day"},
        "segment_by": "store",
    }
    segmented = workloads.build_with_households(30_000, million_lines=3).derive(
        "200 segments, with all sums", input=input_config, itemsets={"min_count": 5}
    )
    yield _measure_report(runner, segmented)


def _measure_commands(runner: Runner, previous: Workload, current: Workload) -> Row:
    """Mine both workloads, and measure each command on ``current``. Only ``diff`` reads ``previous``."""
    work_directory = runner.work_directory
    previous_output = work_directory / "before"
    current_output = runner.output_directory

    runner.measure_once(previous)
    shutil.rmtree(previous_output, ignore_errors=True)
    runner.output_directory.rename(previous_output)
    rule_count = runner.measure_once(current).results["rules"]

    arguments_by_heading: dict[str, list[object]] = {
        "show": ["show", current_output],
        "report": ["report", current_output, "--to", work_directory / "report.html"],
        "export": ["export", current_output, "--to", work_directory / "rules.csv", "--limit", 100_000],
        "diff": ["diff", current_output, previous_output],
        "diff --to": ["diff", current_output, previous_output, "--to", work_directory / "changes.csv"],
    }
    row = {"Input": f"{rule_count:,} rules"}
    for heading, arguments in arguments_by_heading.items():
        measurements = []
        for _ in range(runner.repeat_count):
            measurement, _stdout = measure_command([ARMSPARK_EXECUTABLE, *arguments])
            measurements.append(measurement)
        row[heading] = format_duration_and_memory(summarize_measurements(measurements))
    return row


def _measure_report(runner: Runner, workload: Workload) -> Row:
    rule_count = runner.measure_once(workload).results["rules"]
    report_path = runner.work_directory / "report.html"
    write_run, _stdout = measure_command(
        [ARMSPARK_EXECUTABLE, "report", runner.output_directory, "--to", report_path]
    )
    browser_runs = [measure_program("open_report", report_path) for _ in range(runner.repeat_count)]
    medians = compute_median_results(browser_runs)
    return {
        "Input": f"{workload.name}, {rule_count:,} rules",
        "Written in": format_duration(write_run),
        "Size": f"{report_path.stat().st_size / 1e6:.1f} MB",
        "Opens in": format_seconds(medians["open_seconds"]),
        "Slowest keystroke": format_seconds(medians["max_keystroke_seconds"]),
    }
