"""Measure the cost of optional itemset and rule settings."""

from collections.abc import Iterator
from typing import Any

from scripts.benchmark.comparison import build_top_k_workloads, compare_workloads
from scripts.benchmark.formatting import Row
from scripts.benchmark.runner import Runner, Workload
from scripts.benchmark.workloads import WorkloadFactory

CONFIG_BY_FEATURE: dict[str, dict[str, Any]] = {
    "closed": {"itemsets": {"keep": "closed"}},
    "maximal": {"itemsets": {"keep": "maximal"}},
    "drop_redundant": {"rules": {"drop_redundant": True}},
    "significance": {"rules": {"significance": {"alpha": 0.01}}},
}


def benchmark_features(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Compare jobs that enable one feature with jobs that do not."""
    synthetic = workloads.build_synthetic()
    yield from _compare_features(runner, synthetic)

    if workloads.has_public_data:
        chess = workloads.convert_to_lines(workloads.build_fimi("chess", 0.5))
        yield from _compare_features(runner, chess)
        one_consequent = chess.derive(f"{chess.name}, one consequent", rules={"consequent": {"only": ["7"]}})
        yield compare_workloads(runner, one_consequent, chess)

    top_k_workload, baseline = build_top_k_workloads(runner, synthetic, top_k=10_000)
    yield compare_workloads(runner, top_k_workload, baseline)

    # The baseline of the segmented job has no segments, and produces as many itemsets.
    segmented = synthetic.derive(f"{synthetic.name}, 200 segments", input={"segment_by": "store"})
    itemset_count = runner.measure_warm(segmented).results["itemsets"]
    top_k_workload, baseline = build_top_k_workloads(runner, synthetic, top_k=itemset_count)
    yield compare_workloads(runner, top_k_workload, baseline)
    yield compare_workloads(runner, segmented, baseline)


def _compare_features(runner: Runner, baseline: Workload) -> Iterator[Row]:
    for feature_name, sections in CONFIG_BY_FEATURE.items():
        workload = baseline.derive(f"{baseline.name}, {feature_name}", **sections)
        yield compare_workloads(runner, workload, baseline)
