"""What the tests use of scripts/: the log generator, the servers, the browsers and the benchmark's inputs.

Only this module, and the tests of the scripts themselves, import that directory.
"""

from scripts.benchmark.measurement import measure_command
from scripts.benchmark.runner import Runner
from scripts.benchmark.suites.shuffle import SCALED_TUNING, build_scaled_dataset
from scripts.benchmark.suites.stress import iter_candidate_explosion_workloads, iter_over_limit_workloads
from scripts.benchmark.workloads import WorkloadFactory
from scripts.make_log import build_numbered_catalog, generate_daily_tables, write_log
from scripts.servers.browsers import start_browser
from scripts.servers.cluster import HadoopCluster, run_cluster_script, start_hadoop, start_minio
from scripts.servers.spark_settings import (
    DELTA_CATALOG_SETTINGS,
    MAGIC_COMMITTER_SETTINGS,
    build_iceberg_catalog_settings,
    prepare_connector_settings,
)

__all__ = [
    "DELTA_CATALOG_SETTINGS",
    "MAGIC_COMMITTER_SETTINGS",
    "SCALED_TUNING",
    "HadoopCluster",
    "Runner",
    "WorkloadFactory",
    "build_iceberg_catalog_settings",
    "build_numbered_catalog",
    "build_scaled_dataset",
    "generate_daily_tables",
    "iter_candidate_explosion_workloads",
    "iter_over_limit_workloads",
    "measure_command",
    "prepare_connector_settings",
    "run_cluster_script",
    "start_browser",
    "start_hadoop",
    "start_minio",
    "write_log",
]
