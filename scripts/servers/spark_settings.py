"""Spark and Hadoop settings that enable the S3A, Iceberg and Delta connectors."""

import subprocess
from pathlib import Path

from scripts.paths import REPOSITORY_ROOT, SETUP_SCRIPT

# scripts/setup --servers downloads the jars that jars.txt lists into these directories.
S3A_CLASSPATH = f"{REPOSITORY_ROOT}/.servers/s3a/*"
TABLE_FORMATS_CLASSPATH = f"{REPOSITORY_ROOT}/.servers/tables/*"

DELTA_CATALOG_SETTINGS = {
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}

_CLOUD_PACKAGE = "org.apache.spark.internal.io.cloud"
MAGIC_COMMITTER_SETTINGS = {
    "fs.s3a.committer.name": "magic",
    "spark.sql.sources.commitProtocolClass": f"{_CLOUD_PACKAGE}.PathOutputCommitProtocol",
    "spark.sql.parquet.output.committer.class": f"{_CLOUD_PACKAGE}.BindingParquetOutputCommitter",
}


def prepare_connector_settings() -> dict[str, str]:
    """Download any missing connector jars, and return the settings that load them when a local Spark starts.

    The connectors are S3A on Spark 4, and Iceberg and Delta on Spark 3.5.
    """
    import pyspark  # Imported lazily, because most tests do not start Spark.

    subprocess.run([SETUP_SCRIPT, "--servers"], check=True)
    if pyspark.__version__ >= "4":
        return {"spark.driver.extraClassPath": S3A_CLASSPATH}
    return {
        "spark.driver.extraClassPath": TABLE_FORMATS_CLASSPATH,
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    }


def build_iceberg_catalog_settings(catalog_name: str, warehouse_directory: Path) -> dict[str, str]:
    """Return the Spark settings that define an Iceberg catalog with its tables in ``warehouse_directory``."""
    prefix = f"spark.sql.catalog.{catalog_name}"
    return {
        prefix: "org.apache.iceberg.spark.SparkCatalog",
        f"{prefix}.type": "hadoop",
        f"{prefix}.warehouse": str(warehouse_directory),
    }
