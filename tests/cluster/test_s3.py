"""MinIO as S3: through Arrow for the embedded engine, and through S3A for Spark, with both its committers."""

import datetime
import math
import os
import shutil
import signal
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from pyspark.sql import SparkSession

import armspark
from armspark import ErrorCode
from armspark.engine.embedded import EmbeddedEngine
from armspark.engine.spark.engine import create_spark_engine
from armspark.engine.spark.settings import apply_sql_settings
from armspark.io.errors import get_storage_hint
from armspark.store.writer import RunWriter
from tests.cluster.processes import TIMEOUT_SECONDS, assert_loopback_only, list_servers
from tests.cluster.workload import build_config, mine_with_pyfim, to_itemset_counts
from tests.support.errors import raises_error
from tests.support.manual import REPOSITORY_ROOT
from tests.support.mining import write_config
from tests.support.polling import wait_until
from tests.support.publishing import create_writer
from tests.support.scripts import (
    MAGIC_COMMITTER_SETTINGS,
    build_numbered_catalog,
    generate_daily_tables,
    measure_command,
    prepare_connector_settings,
    run_cluster_script,
    start_minio,
)

pytestmark = [pytest.mark.slow, pytest.mark.servers]

MIN_RETRY_SETTINGS = {"fs.s3a.retry.limit": "1", "fs.s3a.attempts.maximum": "1"}
MIN_COUNT = 20
GIB = 2**30

every_writer = pytest.mark.parametrize(
    "bucket", ["embedded", "default_committer", "magic_committer"], indirect=True
)
both_engines = pytest.mark.parametrize("bucket", ["embedded", "default_committer"], indirect=True)


@dataclass(frozen=True)
class Bucket:
    """A bucket in which jobs read ``log`` and write ``out``.

    Attributes:
        name: The bucket's name.
        client: The test's own connection to the server.
        session: The Spark session that runs the jobs, or None for the embedded engine.
        config_directory: A local directory for the jobs' configurations.
    """

    name: str
    client: pa.fs.S3FileSystem
    session: SparkSession | None
    config_directory: Path

    @property
    def url(self):
        scheme = "s3a" if self.session else "s3"
        return f"{scheme}://{self.name}"

    def write_parquet(self, key, table):
        pq.write_table(table, f"{self.name}/{key}", filesystem=self.client)

    def list_objects(self, prefix):
        """Return Arrow's ``FileInfo`` for each object under ``prefix``, by its key relative to that."""
        directory = f"{self.name}/{prefix}"
        entries = self.client.get_file_info(pa.fs.FileSelector(directory, recursive=True))
        return {entry.path.removeprefix(f"{directory}/"): entry for entry in entries if entry.is_file}

    def list_run_names(self):
        return {key.partition("/")[0] for key in self.list_objects("out/runs")}

    def write_job_config(self, input_key="log", min_count=MIN_COUNT):
        """Write a configuration, and return its path. That is unique, because jobs may run concurrently."""
        config = build_config(f"{self.url}/{input_key}", f"{self.url}/out", min_count=min_count)
        return write_config(self.config_directory, config, f"{uuid.uuid4().hex}.yaml")

    def run_job(self, *overrides, input_key="log", date=None):
        engine_name = "spark" if self.session else "embedded"
        config_path = self.write_job_config(input_key)
        return armspark.run(self.session, config_path, date, [f"engine={engine_name}", *overrides])

    def load_latest_run(self):
        """Load the latest run through Arrow, whichever engine wrote it."""
        return armspark.load(f"s3://{self.name}/out")

    def read_itemsets(self):
        return to_itemset_counts(self.load_latest_run().itemsets.to_pylist())


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    directory = tmp_path_factory.mktemp("minio")
    with start_minio(directory) as server, pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in server.environment_variables.items():
            monkeypatch.setenv(name, value)
        yield server
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def lines():
    catalog = build_numbered_catalog(300, seed=0)
    _, table = next(generate_daily_tables(catalog, basket_count=3000, day_count=1))
    return table


@pytest.fixture(scope="module")
def expected_itemsets(lines):
    return mine_with_pyfim(lines, MIN_COUNT)


@pytest.fixture
def bucket(request, minio, lines, tmp_path):
    """A new bucket with ``lines`` in one file. The parameter selects the engine and Spark's committer."""
    writer_name = getattr(request, "param", "embedded")
    session = None if writer_name == "embedded" else request.getfixturevalue("spark")
    bucket = Bucket(uuid.uuid4().hex, minio.create_filesystem(), session, tmp_path)
    bucket.client.create_dir(bucket.name)
    bucket.write_parquet("log/a.parquet", lines)
    if session is None:
        yield bucket
        return

    settings = minio.hadoop_settings | MIN_RETRY_SETTINGS
    if writer_name == "magic_committer":
        settings |= MAGIC_COMMITTER_SETTINGS
    with apply_sql_settings(session, settings):
        yield bucket


def write_padded_csv(bucket, key, lines, copy_count, min_size):
    """Write ``copy_count`` copies of ``lines`` with distinct basket keys, padded to ``min_size`` bytes."""
    padding = "n" * (min_size // copy_count // len(lines))
    padded_lines = lines.append_column("note", pa.repeat(padding, len(lines)))
    with bucket.client.open_output_stream(f"{bucket.name}/{key}") as stream:
        for copy_index in range(copy_count):
            basket_keys = pc.binary_join_element_wise(lines["order_id"], str(copy_index), "-")
            options = pa.csv.WriteOptions(include_header=copy_index == 0)
            pa.csv.write_csv(padded_lines.set_column(0, "order_id", basket_keys), stream, options)


def test_minio_listens_on_loopback_only(minio):
    assert_loopback_only(list_servers(minio.directory))


@every_writer
def test_mine_single_object_publishes_run_readable_without_jvm(bucket, expected_itemsets, run_command):
    run = bucket.run_job(input_key="log/a.parquet")
    show_result = run_command("show", f"s3://{bucket.name}/out", "-n", 1000)

    assert bucket.read_itemsets() == expected_itemsets
    assert show_result.out.count("%") > 20
    assert armspark.load(run.path).rules.num_rows == run.manifest["rules"] > 0
    temporary_keys = [
        key for key in bucket.list_objects("out") if "/_" in key and not key.endswith("_SUCCESS")
    ]
    assert temporary_keys == []


@pytest.mark.parametrize("bucket", ["magic_committer"], indirect=True)
def test_mine_magic_committer_is_named_in_success_file(bucket):
    run = bucket.run_job()

    assert b'"magic"' in run.file_system.read_bytes(f"{run.path}/rules/_SUCCESS")


@both_engines
def test_window_over_1000_files_reads_only_selected_days(bucket, lines, expected_itemsets):
    file_count = 1050
    day_count = 3
    last_day = datetime.date(2026, 1, 30)
    rows_per_file = math.ceil(len(lines) / file_count)  # so few that baskets span several files

    def write_file(file_index):
        day = last_day - datetime.timedelta(days=file_index * day_count // file_count)
        rows = lines[file_index * rows_per_file :][:rows_per_file]
        bucket.write_parquet(f"days/dt={day}/{file_index}.parquet", rows)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_file, range(file_count)))
    with bucket.client.open_output_stream(f"{bucket.name}/days/dt=2026-01-27/old.parquet") as stream:
        stream.write(b"reading this would fail the job")

    bucket.run_job(f"input.window={{column: dt, days: {day_count}}}", input_key="days", date=last_day)

    assert bucket.read_itemsets() == expected_itemsets


@both_engines
def test_keep_runs_deletes_old_runs_and_expired_incomplete_runs(bucket, lines, monkeypatch):
    incomplete_run_name = "2026-01-01_20260102T000000Z-00000001"
    bucket.write_parquet(f"out/runs/{incomplete_run_name}/rules/_temporary/0/part-0.parquet", lines[:1])
    timeout = datetime.timedelta(seconds=1)

    def are_objects_expired():
        modified_time = max(entry.mtime.timestamp() for entry in bucket.list_objects("out/runs").values())
        return time.time() - modified_time > timeout.total_seconds()

    first_run = bucket.run_job("output.keep_runs=1", date="2026-01-02")

    assert bucket.list_run_names() == {incomplete_run_name, first_run.name}

    monkeypatch.setattr("armspark.store.retention.ABANDONED_RUN_TIMEOUT", timeout)
    wait_until(are_objects_expired, TIMEOUT_SECONDS)
    second_run = bucket.run_job("output.keep_runs=1", date="2026-01-03")

    assert bucket.list_run_names() == {second_run.name}


@both_engines
def test_heartbeat_marker_exists_during_renewal(bucket, monkeypatch):
    monkeypatch.setattr("armspark.store.writer.HEARTBEAT_INTERVAL_SECONDS", 0.001)
    engine = create_spark_engine(bucket.session) if bucket.session else EmbeddedEngine()

    with create_writer(engine, f"{bucket.url}/out", day=1) as writer:
        marker_path = f"{writer.path}/_in_progress".partition("//")[2]
        samples = [bucket.client.get_file_info(marker_path) for _ in range(300)]

    assert all(sample.is_file for sample in samples)


@every_writer
def test_mine_concurrent_jobs_keep_later_run_intact(bucket, expected_itemsets):
    def run_job(date):
        return bucket.run_job("output.keep_runs=1", date=date)

    with ThreadPoolExecutor(2) as pool:
        earlier_run, later_run = pool.map(run_job, ["2026-01-01", "2026-01-02"])

    assert bucket.load_latest_run().manifest["date"] == "2026-01-02"
    assert bucket.read_itemsets() == expected_itemsets
    assert {later_run.name} <= bucket.list_run_names() <= {earlier_run.name, later_run.name}


@every_writer
def test_mine_server_killed_during_write_keeps_previous_run(bucket, minio, expected_itemsets, monkeypatch):
    previous_run = bucket.run_job(date="2026-01-01")
    server_pid = int((minio.directory / "minio.pid").read_text())
    original_write_table = RunWriter.write_table

    def kill_server_after_batches(batches):  # a local function, so that Spark pickles it by value
        yield from batches
        os.kill(server_pid, signal.SIGKILL)

    def write_table(writer, name, table):
        if name == "rules":
            table = replace(table, batches=table.batches.map_partitions(kill_server_after_batches))
        return original_write_table(writer, name, table)

    try:
        with monkeypatch.context() as patch, raises_error(ErrorCode.STORAGE_UNAVAILABLE) as exception_info:
            patch.setattr(RunWriter, "write_table", write_table)
            bucket.run_job(date="2026-01-02")
    finally:
        run_cluster_script("stop", minio.directory)
        run_cluster_script("start", "--s3", minio.directory)

    assert exception_info.value.exit_status == 1
    assert exception_info.value.fields["path"].startswith("s3")
    assert bucket.load_latest_run().manifest == armspark.load(previous_run.path).manifest

    next_run = bucket.run_job(date="2026-01-02")

    assert next_run.is_latest
    assert bucket.read_itemsets() == expected_itemsets


def test_command_wrong_secret_key_prints_credentials_hint(bucket, run_command, monkeypatch):
    """The default hint of the same error code is about a corrupt file."""
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    credentials_hint = get_storage_hint("ACCESS_DENIED", default_hint="")
    assert credentials_hint

    mine_result = run_command("mine", bucket.write_job_config(), expected_status=2)
    show_result = run_command("show", f"{bucket.url}/out", expected_status=2)

    for result in (mine_result, show_result):
        assert result.error_code == ErrorCode.FILE_UNREADABLE
        assert credentials_hint in result.err


def test_mine_csv_over_2_gib_uses_bounded_memory(bucket, minio, lines, expected_itemsets):
    """Both engines are in one test, so that the file is uploaded only once."""
    copy_count = 75
    write_padded_csv(bucket, "log.csv", lines, copy_count, min_size=2 * GIB)
    assert bucket.client.get_file_info(f"{bucket.name}/log.csv").size > 2 * GIB
    config_path = bucket.write_job_config(min_count=MIN_COUNT * copy_count)
    expected = [(items, count * copy_count) for items, count in expected_itemsets]

    spark_settings = {
        "spark.driver.host": "127.0.0.1",
        **prepare_connector_settings(),
        **minio.spark_settings,
    }
    spark_command = ["spark-submit", "--master=local[2]", "--driver-memory=1g"]
    spark_command += [f"--conf={key}={value}" for key, value in spark_settings.items()]
    spark_command.append(str(REPOSITORY_ROOT / "jobs/mine.py"))
    embedded_command = [sys.executable, "-m", "armspark", "mine"]

    for scheme, command, max_bytes in [("s3", embedded_command, GIB), ("s3a", spark_command, 3 * GIB)]:
        url = f"{scheme}://{bucket.name}"
        overrides = [f"input.path={url}/log.csv", f"output.path={url}/out"]

        measurement, _ = measure_command([*command, config_path, "--set", *overrides])

        assert measurement.peak_bytes < max_bytes
        assert bucket.read_itemsets() == expected
