"""HDFS and YARN in cluster mode: the driver runs in a container, and memory limits are enforced."""

import math
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from armspark import ErrorCode
from armspark.engine.spark.hadoop import HadoopFileSystem
from armspark.store.runs import open_run
from tests.cluster.processes import (
    LIGHTWEIGHT_JVM_OPTIONS,
    SPARK_HOME,
    TIMEOUT_SECONDS,
    assert_loopback_only,
    build_minimal_environment,
    list_servers,
)
from tests.cluster.workload import build_config, mine_with_pyfim, to_itemset_counts
from tests.support.errors import parse_error_code
from tests.support.manual import REPOSITORY_ROOT
from tests.support.mining import write_config
from tests.support.scripts import (
    HadoopCluster,
    build_numbered_catalog,
    generate_daily_tables,
    start_hadoop,
    write_log,
)

pytestmark = [pytest.mark.slow, pytest.mark.servers]

# The sizes that the manual recommends, scaled to one core.
SINGLE_CORE_FLAGS = [
    "--num-executors=1",
    "--executor-cores=1",
    "--executor-memory=1g",
    "--conf=spark.executor.memoryOverhead=1g",
    "--conf=spark.driver.memoryOverhead=1g",
]
SITE_DEFAULTS = {
    "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",
    "spark.yarn.report.interval": "200ms",
    "spark.ui.enabled": "false",
    "spark.driver.extraJavaOptions": LIGHTWEIGHT_JVM_OPTIONS,
    "spark.executor.extraJavaOptions": LIGHTWEIGHT_JVM_OPTIONS,
    "spark.sql.session.timeZone": "Asia/Tokyo",
}
MAX_PRINTED_LENGTH = 6000

# The driver of attempt 1 is killed just before it commits the run, and that of attempt 2 just after.
CRASHING_JOB_SOURCE = """
import os
import signal
import sys
from unittest import mock

from armspark.cli import main
from armspark.store.writer import RunWriter


def kill_driver(*arguments):
    os.killpg(0, signal.SIGKILL)


attempt_number = int(os.environ["CONTAINER_ID"].split("_")[-2])
method_name = {1: "publish_run", 2: "_publish_latest_run"}.get(attempt_number)
if method_name:
    mock.patch.object(RunWriter, method_name, kill_driver).start()
sys.exit(main(["mine", *sys.argv[1:]]))
"""


@dataclass(frozen=True)
class YarnClient:
    """Runs spark-submit against ``hadoop``. ``python_path`` is the interpreter for the containers."""

    hadoop: HadoopCluster
    python_path: Path

    def run_command(self, command, directory, expected_status=0):
        """Run ``command`` in ``directory``, assert its exit status, and return its stdout and stderr."""
        variables = dict.fromkeys(("HADOOP_CONF_DIR", "SPARK_CONF_DIR"), str(self.hadoop.conf_directory))
        process = subprocess.run(
            command,
            cwd=directory,
            env=build_minimal_environment() | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        print(process.stdout[-MAX_PRINTED_LENGTH:])  # pytest shows it if the test fails
        assert process.returncode == expected_status
        return process.stdout

    def submit_job(
        self, directory, config, *flags, job_path=REPOSITORY_ROOT / "jobs/mine.py", expected_status=0
    ):
        """Submit a job with the dictionary ``config``, and return what ``run_command`` does."""
        config_name = write_config(directory, config).name
        command = ["spark-submit", "--master=yarn", "--deploy-mode=cluster", f"--files={config_name}"]
        command += [*SINGLE_CORE_FLAGS, f"--conf=spark.pyspark.python={self.python_path}", *flags]
        return self.run_command([*command, job_path, config_name], directory, expected_status)

    def read_driver_outputs(self, submit_output):
        """Return the stdout of each driver attempt of the application that ``submit_output`` names."""
        application_id = re.findall(r"application_\d+_\d+", submit_output)[0]
        log_directory = self.hadoop.directory / "hadoop/containers" / application_id
        driver_directories = sorted(log_directory.glob("container_*_000001"))
        return [(directory / "stdout").read_text() for directory in driver_directories]


@pytest.fixture(scope="module")
def yarn(dist_directory, tmp_path_factory):
    """A client of a cluster that was started without JAVA_HOME."""
    directory = tmp_path_factory.mktemp("hadoop")
    cache_directory = directory / "kernels"
    cache_directory.mkdir()
    defaults = {
        **SITE_DEFAULTS,
        "spark.yarn.appMasterEnv.ARMSPARK_CACHE": cache_directory,
        "spark.executorEnv.ARMSPARK_CACHE": cache_directory,
    }
    with start_hadoop(directory, env=build_minimal_environment(without=["JAVA_HOME"])) as hadoop:
        defaults_text = "".join(f"{key} {value}\n" for key, value in defaults.items())
        (hadoop.conf_directory / "spark-defaults.conf").write_text(defaults_text)
        yield YarnClient(hadoop, dist_directory / "environment/bin/python")
    shutil.rmtree(directory)


@pytest.fixture
def upload_directory(yarn, spark):
    """A function that copies a local directory to an absolute path on HDFS, and returns its URL."""

    def upload(local_directory, hdfs_path):
        file_system = HadoopFileSystem(spark)
        url = f"{yarn.hadoop.url}{hdfs_path}"
        for path in local_directory.rglob("*"):
            if path.is_file():
                file_system.write_bytes(f"{url}/{path.relative_to(local_directory)}", path.read_bytes())
        return url

    return upload


@pytest.fixture
def log_url(upload_directory, log_directory):
    return upload_directory(log_directory, "/log")


def read_documented_command():
    """Return the words of the manual's spark-submit command for YARN."""
    page = (REPOSITORY_ROOT / "docs/cluster.md").read_text()
    command = re.findall(r"spark-submit --master yarn.*?(?=```)", page, re.DOTALL)[0]
    return shlex.split(command.replace("\\\n", ""))


def read_itemsets(spark, run):
    return to_itemset_counts(spark.read.parquet(f"{run.path}/itemsets").collect())


def parse_diagnostics(submit_output):
    """Return the exit status and the error code that the driver reported to YARN, and the text from there."""
    match = re.search(r"armspark ended with status (\d+): .*", submit_output, re.DOTALL)
    assert match, "spark-submit printed no diagnostics of armspark"
    return int(match[1]), parse_error_code(match[0]), match[0]


def test_hadoop_servers_listen_on_loopback_only(yarn):
    servers = list_servers(yarn.hadoop.directory)

    assert len(servers) == 4
    assert_loopback_only(servers)


def test_documented_command_mines_from_hdfs_to_hdfs(yarn, upload_directory, dist_directory, spark, tmp_path):
    (tmp_path / "dist").symlink_to(dist_directory)
    (tmp_path / "conf").symlink_to(REPOSITORY_ROOT / "conf")
    (tmp_path / "jobs").symlink_to(REPOSITORY_ROOT / "jobs")
    catalog = build_numbered_catalog(500, seed=0)
    write_log(tmp_path / "log", generate_daily_tables(catalog, basket_count=60_000, day_count=30, seed=0))
    upload_directory(tmp_path / "log", "/sales/order_lines")
    command = read_documented_command()
    job_index = command.index("jobs/mine.py")
    time_zone_override = "--set=spark.spark.sql.session.timeZone=Europe/Paris"
    command = [*command[:job_index], *SINGLE_CORE_FLAGS, *command[job_index:], time_zone_override]

    submit_output = yarn.run_command(command, tmp_path)

    # conf/nightly.yaml has a window of 28 days, a min_support of 0.1% and a max_length of 5.
    window_lines = pq.read_table(tmp_path / "log", filters=[("dt", ">=", "2026-01-03")])
    min_count = math.ceil(len(window_lines["order_id"].unique()) / 1000)
    expected = [
        (items, count) for items, count in mine_with_pyfim(window_lines, min_count) if len(items) <= 5
    ]
    run = open_run(f"{yarn.hadoop.url}/analytics/basket", HadoopFileSystem(spark))
    assert read_itemsets(spark, run) == expected
    assert run.manifest["date"] == "2026-01-30"
    assert run.manifest["settings"]["spark"]["spark.sql.session.timeZone"] == "Europe/Paris"
    (driver_output,) = yarn.read_driver_outputs(submit_output)
    assert run.path in driver_output


@pytest.mark.parametrize(
    ("sections", "expected_status", "expected_code", "setting"),
    [
        pytest.param(
            {"itemsets": {"min_suport": 0.1}},
            2,
            ErrorCode.UNKNOWN_SETTING,
            "min_suport",
            id="before_spark_starts",
        ),
        pytest.param(
            {"limits": {"max_itemsets": 10}},
            3,
            ErrorCode.TOO_MANY_ITEMSETS,
            "max_itemsets",
            id="during_mining",
        ),
    ],
)
def test_spark_submit_permanent_error_prints_diagnostics_without_retry(
    yarn, log_url, tmp_path, sections, expected_status, expected_code, setting
):
    config = build_config(log_url, "/rejected", **sections)

    submit_output = yarn.submit_job(tmp_path, config, expected_status=1)

    status, error_code, diagnostics = parse_diagnostics(submit_output)
    assert status == expected_status
    assert error_code == expected_code
    assert setting in diagnostics
    assert len(yarn.read_driver_outputs(submit_output)) == 1


def test_mine_driver_restarted_twice_publishes_one_run(yarn, log_url, spark, expected_itemsets, tmp_path):
    (tmp_path / "job.py").write_text(CRASHING_JOB_SOURCE)

    submit_output = yarn.submit_job(tmp_path, build_config(log_url, "/restarted"), job_path="job.py")

    assert len(yarn.read_driver_outputs(submit_output)) == 3
    file_system = HadoopFileSystem(spark)
    output_url = f"{yarn.hadoop.url}/restarted"
    run = open_run(output_url, file_system)
    assert [entry.path for entry in file_system.list_directory(f"{output_url}/runs")] == [run.path]
    _, attempt_number = run.manifest["application"]
    assert attempt_number == 2
    assert file_system.get_file_info(f"{run.path}/_in_progress") is None
    assert read_itemsets(spark, run) == expected_itemsets


def test_mine_container_over_memory_limit_suggests_memory_overhead(yarn, log_url, tmp_path):
    flags = [
        "--executor-memory=480m",
        "--conf=spark.executor.memoryOverhead=16m",
        "--conf=spark.task.maxFailures=1",
        "--conf=spark.yarn.maxAppAttempts=1",
    ]

    submit_output = yarn.submit_job(tmp_path, build_config(log_url, "/killed"), *flags, expected_status=1)

    status, error_code, diagnostics = parse_diagnostics(submit_output)
    assert status == 1
    assert error_code == ErrorCode.SPARK_FAILED
    assert "spark.executor.memoryOverhead" in diagnostics
