"""Mine with MLlib's FPGrowth, write the itemsets and the rules as Parquet, and print their row counts.

Arguments: PATH BASKET_COLUMN ITEM_COLUMN MIN_COUNT MIN_CONFIDENCE PARTITION_COUNT
"""

import json
import sys
import tempfile

import pyarrow.dataset
from pyspark.ml.fpm import FPGrowth, FPGrowthModel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F


def create_session(partition_count: int) -> SparkSession:
    """Start a local Spark session with enough heap and stack for FPGrowth."""
    return (
        SparkSession.builder.master("local[*]")
        .config("spark.driver.memory", "12g")
        .config("spark.driver.extraJavaOptions", "-Xss256m")  # The default stack overflows on long baskets.
        .config("spark.sql.shuffle.partitions", str(partition_count))
        .config("spark.ui.enabled", "false")
        .getOrCreate()
    )


def read_baskets(spark: SparkSession, path: str, basket_column: str, item_column: str) -> DataFrame:
    """Read Parquet lines, and return one row per basket with its distinct items in the column ``items``."""
    return spark.read.parquet(path).groupBy(basket_column).agg(F.collect_set(item_column).alias("items"))


def fit_model(
    baskets: DataFrame, min_count: int, min_confidence: float, partition_count: int
) -> FPGrowthModel:
    """Fit FPGrowth with an absolute support threshold."""
    # MLlib computes ceil(minSupport * basket count). Subtracting 0.5 makes that exactly min_count.
    min_support = (min_count - 0.5) / baskets.count()
    estimator = FPGrowth(minSupport=min_support, minConfidence=min_confidence, numPartitions=partition_count)
    return estimator.fit(baskets)


def main(
    path: str, basket_column: str, item_column: str, min_count: str, min_confidence: str, partition_count: str
) -> None:
    spark = create_session(int(partition_count))
    baskets = read_baskets(spark, path, basket_column, item_column).select("items").cache()
    model = fit_model(baskets, int(min_count), float(min_confidence), int(partition_count))
    tables = {"itemsets": model.freqItemsets.cache(), "rules": model.associationRules}

    row_counts = {}
    with tempfile.TemporaryDirectory() as output_directory:
        for table_name, table in tables.items():
            table_path = f"{output_directory}/{table_name}"
            table.write.parquet(table_path)
            row_counts[table_name] = pyarrow.dataset.dataset(table_path).count_rows()
    print(json.dumps(row_counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
