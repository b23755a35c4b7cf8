"""Compare armspark's mining kernels with pyfim and rusket, on one thread."""

import math
from collections.abc import Iterator
from statistics import median_high

from scripts.benchmark.formatting import Row, format_duration_and_memory, format_seconds, format_time_ratio
from scripts.benchmark.measurement import Measurement, measure_program, summarize_measurements
from scripts.benchmark.runner import Runner, Workload
from scripts.benchmark.workloads import WorkloadFactory

# The keys are library names in programs/kernel.py.
HEADING_BY_PEER = {"pyfim": "pyfim", "rusket": "rusket", "pyfim_count_only": "pyfim, only counting"}
PEER_ALGORITHMS = ("eclat", "fpgrowth")

# At these values of min_count, each FIMI dataset has at least a million frequent itemsets.
FREQUENT_MIN_COUNTS = {"retail": 4, "T10I4D100K": 5, "chess": 1598, "mushroom": 400, "connect": 50_000}
# At these values, the closed itemsets are a small fraction of the frequent itemsets.
CLOSED_MIN_COUNTS = {"mushroom": 1, "connect": 20_000, "chess": 1_000, "retail": 2}


def benchmark_kernels(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Mine all frequent itemsets from baskets in memory."""
    synthetic = workloads.build_synthetic()
    basket_count = workloads.count_baskets()
    yield _compare_kernels(runner, synthetic, min_count=basket_count // 1000)
    yield _compare_kernels(runner, synthetic, min_count=basket_count // 10_000)

    if workloads.has_public_data:
        for dataset_name, min_count in FREQUENT_MIN_COUNTS.items():
            workload = workloads.convert_to_lines(workloads.build_fimi(dataset_name, 0.5))
            yield _compare_kernels(runner, workload, min_count)


def benchmark_closed_itemsets(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Mine closed and maximal itemsets, and measure both the complete job and the kernels."""
    if not workloads.has_public_data:
        return
    for source, min_count in _iter_closed_inputs(workloads):
        for keep in ("closed", "maximal"):
            # There is no rules section, because pyfim generates no rules in this comparison.
            config = {
                "input": source.config["input"],
                "itemsets": {"min_support": None, "min_count": min_count, "keep": keep},
            }
            yield _compare_closed_mining(runner, Workload(source.name, config), keep)


def _iter_closed_inputs(workloads: WorkloadFactory) -> Iterator[tuple[Workload, int]]:
    """Yield each input of the ``closed`` suite with its min_count."""
    for dataset_name, min_count in CLOSED_MIN_COUNTS.items():
        yield workloads.convert_to_lines(workloads.build_fimi(dataset_name, 0.5)), min_count

    window = {"column": "InvoiceDate", "from": "2011-11-12"}
    online_retail = workloads.build_online_retail()
    last_28_days = online_retail.derive("Online Retail's last 28 days", input={"window": window})
    yield workloads.convert_to_lines(last_28_days), 25


def _measure_kernel(
    miner: str, workload: Workload, min_count: int, keep: str = "all", timeout: float = math.inf
) -> Measurement:
    """Run programs/kernel.py. ``results["seconds"]`` excludes process startup and reading the input."""
    return measure_program("kernel", miner, *workload.input_arguments, min_count, keep, timeout=timeout)


def _verify_itemset_count(workload: Workload, miner: str, run: Measurement, expected_count: int) -> None:
    itemset_count = run.results["itemsets"]
    if itemset_count != expected_count:
        raise SystemExit(
            f"{workload.name}: {miner} found {itemset_count} itemsets, but armspark found {expected_count}."
        )


def _compare_kernels(runner: Runner, workload: Workload, min_count: int) -> Row:
    armspark_runs = [_measure_kernel("armspark", workload, min_count) for _ in range(runner.repeat_count)]
    armspark_seconds = median_high(run.results["seconds"] for run in armspark_runs)
    itemset_count = armspark_runs[0].results["itemsets"]
    # The timeout applies to the peer's process, so it must also cover startup and reading the input.
    timeout = 2 * armspark_runs[0].seconds + 6 * armspark_seconds + 5

    row = {
        "Input": workload.name,
        "Count": f"{min_count:,}",
        "Itemsets": f"{itemset_count:,}",
        "armspark": f"{armspark_seconds:.3f} s",
    }
    for library, heading in HEADING_BY_PEER.items():
        completed_seconds = []
        for algorithm in PEER_ALGORITHMS:
            miner = f"{library} {algorithm}"
            peer_run = _measure_kernel(miner, workload, min_count, timeout=timeout)
            if not peer_run.timed_out:
                _verify_itemset_count(workload, miner, peer_run, itemset_count)
                completed_seconds.append(peer_run.results["seconds"])

        if completed_seconds:
            peer_seconds = min(completed_seconds)
            row[heading] = f"{peer_seconds:.3f} s ({peer_seconds / armspark_seconds:.1f}x)"
        else:
            row[heading] = "stopped"
    return row


def _compare_closed_mining(runner: Runner, workload: Workload, keep: str) -> Row:
    job_run = runner.measure_warm(workload)
    min_count = job_run.results["min_count"]
    itemset_count = job_run.results["itemsets"]

    kernel_runs = [_measure_kernel("armspark", workload, min_count, keep) for _ in range(runner.repeat_count)]
    kernel_run = summarize_measurements(kernel_runs)
    pyfim_run = _measure_fastest_pyfim(workload, min_count, keep)
    _verify_itemset_count(workload, "the standalone kernel", kernel_run, itemset_count)
    _verify_itemset_count(workload, "pyfim", pyfim_run, itemset_count)

    kernel_seconds = kernel_run.results["seconds"]
    return {
        "Input": f"{workload.name}, {keep}",
        "Count": f"{min_count:,}",
        "Itemsets": f"{itemset_count:,}",
        "armspark": format_duration_and_memory(job_run),
        "Arrow + pyfim": format_duration_and_memory(pyfim_run),
        "Ahead": format_time_ratio(pyfim_run, job_run),
        "Kernels alone": format_seconds(kernel_seconds),
        "Ahead of pyfim's": f"{pyfim_run.results['seconds'] / kernel_seconds:.1f}x",
    }


def _measure_fastest_pyfim(workload: Workload, min_count: int, keep: str) -> Measurement:
    """Run pyfim's Eclat and FP-growth, and return the measurement of the faster one."""
    eclat_run = _measure_kernel("pyfim eclat", workload, min_count, keep)
    fpgrowth_run = _measure_kernel("pyfim fpgrowth", workload, min_count, keep, timeout=eclat_run.seconds)
    if fpgrowth_run.timed_out or eclat_run.seconds < fpgrowth_run.seconds:
        return eclat_run
    return fpgrowth_run
