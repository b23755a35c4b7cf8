"""Copy a Parquet log into the Iceberg table ice.shop.sales, partitioned by day. Run it with spark-submit.

Arguments: PATH
"""

import sys

from pyspark.sql import SparkSession


def main(path: str) -> None:
    spark = SparkSession.builder.getOrCreate()
    writer = spark.read.parquet(path).writeTo("ice.shop.sales").partitionedBy("dt")
    writer.option("distribution-mode", "none").option("fanout-enabled", "true").create()


if __name__ == "__main__":
    main(*sys.argv[1:])
