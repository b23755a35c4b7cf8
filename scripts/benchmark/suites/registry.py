"""The suites by name. To add a suite, write its function and add an entry here."""

from collections.abc import Callable, Iterator

from scripts.benchmark.formatting import Row
from scripts.benchmark.runner import Runner
from scripts.benchmark.suites import (
    aggregation,
    exploration,
    features,
    inputs,
    kernels,
    peers,
    python_api,
    recommendation,
    scaling,
    shuffle,
    storage,
    stress,
)
from scripts.benchmark.workloads import WorkloadFactory

Suite = Callable[[Runner, WorkloadFactory], Iterator[Row]]

# A key is the suite's name on the command line, and in its marker in docs/performance.md if it has one.
SUITES: dict[str, Suite] = {
    "peers": peers.benchmark_pyfim,
    "pairs": peers.benchmark_duckdb_pairs,
    "spark": peers.benchmark_spark_engines,
    "mllib": peers.benchmark_mllib,
    "scale": scaling.benchmark_scaling,
    "kernels": kernels.benchmark_kernels,
    "closed": kernels.benchmark_closed_itemsets,
    "shapes": inputs.benchmark_data_shapes,
    "formats": inputs.benchmark_formats,
    "features": features.benchmark_features,
    "hard": stress.benchmark_candidate_explosion,
    "refusals": stress.benchmark_limit_errors,
    "session": python_api.benchmark_python_api,
    "recommend": recommendation.benchmark_batch_recommendation,
    "serve": recommendation.benchmark_online_recommendation,
    "explore": exploration.benchmark_exploration_commands,
    "report": exploration.benchmark_report,
    "sums": aggregation.benchmark_aggregation,
    "stores": storage.benchmark_storage,
    "shuffle": shuffle.benchmark_shuffle,
}
