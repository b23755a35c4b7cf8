"""Time loading a run in a new process, and recommending for one basket at a time.

Arguments: RUN_PATH BASKETS_JSON_PATH
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import mean, quantiles

# Their import time is reported separately. pandas is included because Arrow imports it implicitly.
DEPENDENCY_MODULES = ("numba", "pyarrow.parquet", "pandas")


def main(run_path: str, baskets_path: str) -> None:
    baskets = json.loads(Path(baskets_path).read_text())

    # The load time covers the imports, opening the run, and the first recommendation.
    load_start_time = time.perf_counter()
    for module_name in DEPENDENCY_MODULES:
        import_module(module_name)
    import_seconds = time.perf_counter() - load_start_time
    import armspark

    run = armspark.load(run_path)
    run.recommend(baskets[0])
    load_seconds = time.perf_counter() - load_start_time

    latencies = []
    for basket in baskets:
        start_time = time.perf_counter()
        run.recommend(basket, fill="bestsellers")
        latencies.append(time.perf_counter() - start_time)

    results = {
        "load_seconds": load_seconds,
        "import_seconds": import_seconds,
        "mean_seconds": mean(latencies),
        "p99_seconds": quantiles(latencies, n=100)[-1],
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
