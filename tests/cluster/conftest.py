"""The packaged environment, the standalone cluster, and the logs that the cluster tests mine."""

import os
import shutil
import subprocess

import pyarrow.parquet as pq
import pytest

from tests.cluster.processes import CLUSTER_SCRIPT, build_minimal_environment, enforce_file_permissions
from tests.cluster.standalone_job import StandaloneCluster, StandaloneJob
from tests.cluster.workload import mine_with_pyfim
from tests.support.manual import REPOSITORY_ROOT
from tests.support.scripts import build_numbered_catalog, generate_daily_tables, run_cluster_script, write_log

BASKET_COUNT = 130_000  # enough lines for two tasks in each counting stage


def generate_log(directory, seed):
    catalog = build_numbered_catalog(2000, seed)
    write_log(directory, generate_daily_tables(catalog, basket_count=BASKET_COUNT, day_count=4, seed=seed))
    return directory


@pytest.fixture(scope="session")
def dist_directory(tmp_path_factory):
    """The output of scripts/package, with a read-only environment."""
    directory = tmp_path_factory.mktemp("dist")
    subprocess.run([REPOSITORY_ROOT / "scripts/package", directory], check=True)
    subprocess.run(["chmod", "-R", "a-w", directory / "environment"], check=True)
    yield directory
    subprocess.run(["chmod", "-R", "u+w", directory], check=True)
    shutil.rmtree(directory)


@pytest.fixture(scope="package")
def cluster(dist_directory, tmp_path_factory):
    """A master and two workers, started without JAVA_HOME.

    Their executors can neither import the repository's source nor write to HOME.
    """
    directory = tmp_path_factory.mktemp("cluster")
    (directory / "home").mkdir(mode=0o555)
    (directory / "tmp").mkdir()
    variables = build_minimal_environment(without=["JAVA_HOME"]) | {
        "HOME": str(directory / "home"),
        "TMPDIR": str(directory / "tmp"),
        "SPARK_MASTER_PORT": "0",
        "SPARK_MASTER_WEBUI_PORT": "0",
    }
    command = enforce_file_permissions([CLUSTER_SCRIPT, "start", directory])
    master_url = subprocess.check_output(command, env=variables, text=True).strip()
    yield StandaloneCluster(master_url, directory, dist_directory / "environment")
    run_cluster_script("stop", directory)
    shutil.rmtree(directory)


@pytest.fixture(scope="package")
def log_directory(tmp_path_factory):
    """A log of four days, with one file for each."""
    return generate_log(tmp_path_factory.mktemp("log"), seed=0)


@pytest.fixture(scope="package")
def replacement_log_directory(tmp_path_factory):
    """A log with the same file names and baskets as ``log_directory``, but other items."""
    return generate_log(tmp_path_factory.mktemp("log"), seed=1)


@pytest.fixture(scope="package")
def expected_itemsets(log_directory):
    return mine_with_pyfim(pq.read_table(log_directory))


@pytest.fixture(scope="package")
def baseline_job(cluster, log_directory, tmp_path_factory):
    """A job that succeeded without faults. Its master and memory settings conflict with its flags."""
    job = StandaloneJob(cluster, tmp_path_factory.mktemp("baseline"), log_directory)
    flags = ["--executor-memory", "900m", "--driver-memory", "800m"]
    overrides = [
        "spark.spark.master=local[1]",
        "spark.spark.executor.memory=3g",
        "spark.spark.driver.memory=3g",
        "spark.spark.network.timeout=234s",
    ]
    job.run_driver(*flags, overrides=overrides)
    return job


@pytest.fixture
def job(cluster, log_directory, tmp_path):
    """A job that has not started. Its log consists of hard links: a test may replace them, not edit them."""
    linked_log_directory = shutil.copytree(log_directory, tmp_path / "log", copy_function=os.link)
    with StandaloneJob(cluster, tmp_path, linked_log_directory) as job:
        yield job
