"""Time Spark's reader on the columns order_id and sku, discarding the rows. Session startup is excluded.

Arguments: PATH FILE_FORMAT
"""

import json
import sys
import time

from pyspark.sql import SparkSession


def main(path: str, file_format: str) -> None:
    spark = SparkSession.builder.master("local[*]").getOrCreate()
    start_time = time.perf_counter()
    lines = spark.read.schema("order_id string, sku string").load(path, format=file_format, header=True)
    lines.select("order_id", "sku").write.format("noop").mode("append").save()
    print(json.dumps({"seconds": time.perf_counter() - start_time}))


if __name__ == "__main__":
    main(*sys.argv[1:])
