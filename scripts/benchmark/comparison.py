"""Compare jobs with a baseline job."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from scripts.benchmark.formatting import Row, format_duration, format_gigabytes
from scripts.benchmark.measurement import Measurement, summarize_measurements
from scripts.benchmark.runner import MINE_COMMAND, Runner, Workload


@dataclass(frozen=True)
class Job:
    """A workload, and the command that runs it."""

    workload: Workload
    command: Sequence[object] = MINE_COMMAND


def compare_workloads(runner: Runner, workload: Workload, baseline: Workload) -> Row:
    """Measure ``armspark mine`` on both workloads, and return the row for ``workload``."""
    return _build_row(workload.name, runner.measure_warm(workload), runner.measure_warm(baseline))


def compare_interleaved(
    runner: Runner, baseline: Job, jobs: Sequence[Job], extra_env: Mapping[str, str] | None = None
) -> Iterator[Row]:
    """Yield a row for each of ``jobs`` that compares it with ``baseline``.

    Each round runs the baseline and every job once, so that drift in the machine's speed affects all alike.
    """
    all_jobs = [baseline, *jobs]
    measurements_by_job: list[list[Measurement]] = [[] for _ in all_jobs]
    for _ in range(runner.repeat_count):
        for job, measurements in zip(all_jobs, measurements_by_job, strict=True):
            measurements.append(runner.measure_once(job.workload, job.command, extra_env=extra_env))

    baseline_median, *job_medians = map(summarize_measurements, measurements_by_job)
    for job, job_median in zip(jobs, job_medians, strict=True):
        yield _build_row(job.workload.name, job_median, baseline_median)


def build_top_k_workloads(runner: Runner, workload: Workload, top_k: int) -> tuple[Workload, Workload]:
    """Derive two workloads that both produce about ``top_k`` itemsets.

    Returns:
        A workload that sets ``itemsets.top_k``, and one that sets ``itemsets.min_count`` to the threshold
        that the first one finds. The first one is run to get that threshold.
    """
    top_k_workload = workload.derive(
        f"{workload.name}, top_k {top_k:,}", itemsets={"min_support": None, "top_k": top_k}
    )
    min_count = runner.measure_warm(top_k_workload).results["min_count"]
    min_count_workload = workload.derive(
        f"min_count {min_count}", itemsets={"min_support": None, "min_count": min_count}
    )
    return top_k_workload, min_count_workload


def _build_row(name: str, measurement: Measurement, baseline: Measurement) -> Row:
    return {
        "Input": name,
        "Whole": format_duration(measurement),
        "Plain job": format_duration(baseline),
        "Ratio": f"{measurement.seconds / baseline.seconds:.2f}x",
        "Memory": format_gigabytes(measurement.peak_bytes),
    }
