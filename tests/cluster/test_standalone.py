"""Jobs on a standalone cluster whose executors have only the packaged environment."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import armspark
from armspark import ErrorCode
from tests.cluster.processes import CLUSTER_SCRIPT, assert_loopback_only, list_servers
from tests.cluster.standalone_job import TWO_EXECUTOR_SETTINGS
from tests.cluster.workload import sort_rows, to_itemset_counts
from tests.support.manual import REPOSITORY_ROOT

pytestmark = pytest.mark.slow


def create_environment_without(package, cluster, directory):
    """Create a virtual environment with the cluster's packages but ``package``. Return its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    (site_packages,) = directory.glob("lib/*/site-packages")
    for installed_path in cluster.environment_directory.glob("lib/*/site-packages/*"):
        if installed_path.name != package:
            (site_packages / installed_path.name).symlink_to(installed_path)
    return site_packages


def run_with_mismatched_python(job, executor_python):
    """Assert that the job prints one environment error and no stack trace. Return the error's message."""
    settings = TWO_EXECUTOR_SETTINGS | {"spark.pyspark.python": executor_python}
    job.run_driver(settings=settings, expected_status=2)

    output = job.console_output
    assert job.error_code == ErrorCode.EXECUTOR_ENVIRONMENT_MISMATCH
    assert "Traceback" not in output
    assert "\tat " not in output
    assert "--archives" in output
    (error_line,) = [line for line in output.splitlines() if line.startswith("armspark: ")]
    return error_line.partition("] ")[2]


def test_cluster_script_servers_listen_on_loopback_only(cluster):
    servers = list_servers(cluster.directory)

    assert len(servers) == 3
    assert_loopback_only(servers)


def test_cluster_script_java_home_unset_finds_java(cluster):
    """The ``cluster`` fixture runs the script without JAVA_HOME, so the script must have exported it."""
    (java_home,) = {server.environ()["JAVA_HOME"] for server in list_servers(cluster.directory)}

    assert Path(java_home, "bin/java").is_file()


def test_cluster_script_second_start_fails_and_keeps_servers(cluster):
    servers = list_servers(cluster.directory)

    process = subprocess.run([CLUSTER_SCRIPT, "start", cluster.directory], capture_output=True, text=True)

    assert process.returncode == 1
    assert str(cluster.directory) in process.stderr
    assert list_servers(cluster.directory) == servers


def test_mine_two_executors_matches_pyfim(baseline_job, expected_itemsets):
    results = baseline_job.read_results()
    attempts = baseline_job.read_task_attempts()

    assert to_itemset_counts(results["itemsets"]) == expected_itemsets
    assert len(results["rules"]) > 1000
    assert len({attempt.executor_id for attempt in attempts if attempt.stage_name == "Pass 1"}) == 2


@pytest.mark.usefixtures("baseline_job")
def test_kernel_cache_read_only_home_uses_temporary_directory(cluster):
    assert list(cluster.directory.glob("tmp/armspark-*/kernels-*/**/*.nbc"))
    assert not list(cluster.directory.glob("home/*"))
    assert not list(cluster.environment_directory.glob("lib/*/site-packages/armspark/**/*.nbc"))


def test_spark_submit_flags_override_configuration(baseline_job, cluster):
    properties = baseline_job.read_events("EnvironmentUpdate")[-1]["Spark Properties"]

    assert properties["spark.master"] == cluster.url
    assert properties["spark.executor.memory"] == "900m"
    assert properties["spark.driver.memory"] == "800m"
    assert properties["spark.network.timeout"] == "234s"  # no flag sets this one


def test_mine_every_stage_has_description(baseline_job):
    expected_names = [
        "Check the executors",
        "Pack baskets",
        "Pass 1",
        "Pass 2",
        "Write itemsets",
        "Write rules",
    ]

    distinct_descriptions = list(dict.fromkeys(baseline_job.read_stage_descriptions().values()))

    assert distinct_descriptions == [f"armspark: {name}" for name in expected_names]


def test_mine_archived_environment_with_dynamic_allocation_matches_baseline(
    job, dist_directory, baseline_job
):
    settings = {
        "spark.pyspark.python": "environment/bin/python",
        "spark.executor.cores": 1,
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.shuffleTracking.enabled": "true",
        "spark.dynamicAllocation.maxExecutors": 5,  # the workers have cores for only two
    }

    job.run_driver("--archives", f"{dist_directory}/environment.tar.gz#environment", settings=settings)

    first_job_time = job.read_events("JobStart")[0]["Submission Time"]
    first_executor_time = job.read_events("ExecutorAdded")[0]["Timestamp"]
    assert first_job_time < first_executor_time
    task_counts = [event["Stage Info"]["Number of Tasks"] for event in job.read_events("StageSubmitted")]
    assert task_counts[0] == 5  # maxExecutors
    assert max(task_counts[1:]) == 4  # son.chunks
    assert job.read_results() == baseline_job.read_results()


@pytest.mark.parametrize(
    ("job_name", "table_name"), [("recommend", "recommendations"), ("evaluate", "rules")]
)
def test_downstream_job_on_cluster_matches_embedded_engine(
    job, baseline_job, run_command, job_name, table_name
):
    shutil.copytree(baseline_job.output_directory, job.output_directory, symlinks=True)
    input_override = f"{job_name}.input.path={job.log_directory}/dt=2026-01-01"
    cluster_output = job.directory / "cluster_output"
    embedded_output = job.directory / "embedded_output"

    job.run_driver(job_name=job_name, overrides=[input_override, f"{job_name}.output={cluster_output}"])
    run_command(job_name, job.config_path, "--set", input_override, f"{job_name}.output={embedded_output}")

    actual = sort_rows(pq.read_table(cluster_output / "latest" / table_name))
    expected = sort_rows(pq.read_table(embedded_output / "latest" / table_name))
    assert actual
    assert actual == expected


@pytest.mark.parametrize("package", ["armspark", "pyarrow", "numba"])
def test_mine_package_missing_on_executors_reports_package(job, cluster, package):
    environment_directory = job.directory / "executor_environment"
    create_environment_without(package, cluster, environment_directory)

    message = run_with_mismatched_python(job, environment_directory / "bin/python")

    assert package in message.lower()
    assert armspark.__version__ not in message


def test_mine_modified_source_on_executors_reports_both_digests(job, cluster):
    environment_directory = job.directory / "executor_environment"
    site_packages = create_environment_without("armspark", cluster, environment_directory)
    shutil.copytree(REPOSITORY_ROOT / "armspark", site_packages / "armspark")
    module_path = site_packages / "armspark/mining/son.py"
    module_path.write_text(module_path.read_text() + "compute_local_threshold = max\n")

    message = run_with_mismatched_python(job, environment_directory / "bin/python")

    assert message.count(armspark.__version__) == 2
    source_digests = set(re.findall(r"\b[0-9a-f]{8}\b", message))
    assert len(source_digests) == 2


def test_mine_python_missing_on_executors_reports_path(job):
    message = run_with_mismatched_python(job, "environment/bin/python")

    assert "environment/bin/python" in message
