"""Call ``armspark.mine`` repeatedly in one process, and print the seconds of each call.

Arguments: LIBRARY PATH BASKET_COLUMN ITEM_COLUMN MIN_SUPPORT CALL_COUNT

LIBRARY is "pandas" or "Spark". With Spark, the seconds of plain scans of the input are also printed.
"""

import json
import sys
import time
from collections.abc import Callable
from operator import methodcaller
from typing import Any

import armspark

SCAN_COUNT = 3


def time_calls(function: Callable[[], object], call_count: int) -> list[float]:
    """Call ``function`` repeatedly, and return the seconds of each call."""
    durations = []
    for _ in range(call_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return durations


def main(
    library: str, path: str, basket_column: str, item_column: str, min_support: str, call_count: str
) -> None:
    def mine_and_count(lines: Any, count_rows: Callable[[Any], int]) -> None:
        """Mine ``lines``, and count the rows of both tables to force their evaluation."""
        with armspark.mine(
            lines, basket=basket_column, item=item_column, min_support=min_support, min_confidence=0.5
        ) as result:
            count_rows(result.itemsets)
            count_rows(result.rules)

    results = {}
    if library == "pandas":
        import pandas as pd

        pandas_lines = pd.read_parquet(path, columns=[basket_column, item_column])
        results["calls"] = time_calls(lambda: mine_and_count(pandas_lines, len), int(call_count))
    else:
        from pyspark.sql import SparkSession

        spark = SparkSession.builder.master("local[*]").getOrCreate()
        spark_lines = spark.read.parquet(path)
        count_rows = methodcaller("count")
        results["calls"] = time_calls(lambda: mine_and_count(spark_lines, count_rows), int(call_count))
        noop_writer = spark_lines.select(basket_column, item_column).write.format("noop").mode("append")
        results["scans"] = time_calls(noop_writer.save, SCAN_COUNT)
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
