"""Compare reading from HDFS, MinIO and Iceberg with reading from the local disk.

The servers run on this machine, so they compete with the job for CPU time.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow.fs

from scripts.benchmark.comparison import Job, compare_interleaved
from scripts.benchmark.formatting import Row
from scripts.benchmark.runner import (
    MINE_SCRIPT,
    SPARK_SUBMIT_COMMAND,
    SPARK_SUBMIT_EXECUTABLE,
    VENV_BIN_DIRECTORY,
    Runner,
    Workload,
)
from scripts.benchmark.workloads import WorkloadFactory
from scripts.paths import REPOSITORY_ROOT, SETUP_SCRIPT
from scripts.servers.cluster import HadoopCluster, MinioServer, start_hadoop, start_minio
from scripts.servers.spark_settings import (
    TABLE_FORMATS_CLASSPATH,
    build_iceberg_catalog_settings,
    prepare_connector_settings,
)

# Iceberg has no build for the latest Spark. Activating .venv35 selects the Python and Java for Spark 3.5.
SPARK_35_ACTIVATE_SCRIPT = REPOSITORY_ROOT / ".venv35" / "bin" / "activate"
SPARK_35_SUBMIT = ("bash", "-c", 'source "$0" && exec spark-submit "$@"', SPARK_35_ACTIVATE_SCRIPT)
CREATE_ICEBERG_TABLE_SCRIPT = REPOSITORY_ROOT / "scripts/benchmark/programs/create_iceberg_table.py"


def benchmark_storage(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Read Parquet and CSV from HDFS and MinIO, and Parquet from an Iceberg table."""
    workload_by_format = {
        "Parquet": workloads.build_synthetic(),
        "CSV": workloads.build_csv(),
        "one CSV": workloads.build_single_csv(),
    }
    with tempfile.TemporaryDirectory(dir=runner.work_directory) as temporary_directory:
        server_directory = Path(temporary_directory)
        with start_hadoop(server_directory) as hadoop, start_minio(server_directory) as minio:
            yield from _compare_remote_storage(runner, workload_by_format, hadoop, minio)
        yield from _compare_iceberg(runner, workload_by_format["Parquet"], server_directory)


def _compare_remote_storage(
    runner: Runner, workload_by_format: dict[str, Workload], hadoop: HadoopCluster, minio: MinioServer
) -> Iterator[Row]:
    s3a_flags = _format_conf_flags(prepare_connector_settings() | minio.spark_settings)
    s3a_submit_command = [SPARK_SUBMIT_EXECUTABLE, *s3a_flags, MINE_SCRIPT]

    for index, (format_name, local) in enumerate(workload_by_format.items()):
        hdfs_url = f"{hadoop.url}/{index}"
        bucket_name = f"log{index}"
        _upload_to_hdfs(hadoop, local.input_path, hdfs_url)
        _upload_to_minio(minio, local.input_path, bucket_name)

        on_hdfs = local.derive(f"HDFS, {format_name}", input={"path": hdfs_url})
        on_s3a = local.derive(f"MinIO, {format_name}", input={"path": f"s3a://{bucket_name}/"})
        spark_jobs = [Job(on_hdfs, SPARK_SUBMIT_COMMAND), Job(on_s3a, s3a_submit_command)]
        yield from compare_interleaved(runner, Job(local, SPARK_SUBMIT_COMMAND), spark_jobs)

        on_s3 = local.derive(f"MinIO, {format_name}, embedded", input={"path": f"s3://{bucket_name}/"})
        yield from compare_interleaved(runner, Job(local), [Job(on_s3)], minio.environment_variables)


def _compare_iceberg(runner: Runner, local: Workload, warehouse_directory: Path) -> Iterator[Row]:
    _run_command([SETUP_SCRIPT, "--spark35"])
    settings = {"spark.driver.extraClassPath": TABLE_FORMATS_CLASSPATH}
    settings |= build_iceberg_catalog_settings("ice", warehouse_directory)
    iceberg_submit = [*SPARK_35_SUBMIT, *_format_conf_flags(settings)]
    _run_command([*iceberg_submit, CREATE_ICEBERG_TABLE_SCRIPT, local.input_path])

    on_iceberg = local.derive("Iceberg, on Spark 3.5", input={"path": None, "table": "ice.shop.sales"})
    baseline_job = Job(local, [*SPARK_35_SUBMIT, MINE_SCRIPT])
    iceberg_job = Job(on_iceberg, [*iceberg_submit, MINE_SCRIPT])
    yield from compare_interleaved(runner, baseline_job, [iceberg_job])


def _upload_to_hdfs(hadoop: HadoopCluster, local_path: str, hdfs_url: str) -> None:
    hdfs_shell = [VENV_BIN_DIRECTORY / "spark-class", "org.apache.hadoop.fs.FsShell"]
    env = os.environ | {"HADOOP_CONF_DIR": str(hadoop.conf_directory)}
    _run_command([*hdfs_shell, "-put", local_path, hdfs_url], env)


def _upload_to_minio(minio: MinioServer, local_path: str, bucket_name: str) -> None:
    filesystem = minio.create_filesystem()
    filesystem.create_dir(bucket_name)
    pyarrow.fs.copy_files(local_path, bucket_name, destination_filesystem=filesystem)


def _format_conf_flags(spark_settings: dict[str, str]) -> list[str]:
    return [f"--conf={key}={value}" for key, value in spark_settings.items()]


def _run_command(command: Sequence[object], env: Mapping[str, str] | None = None) -> None:
    subprocess.run([str(argument) for argument in command], check=True, capture_output=True, env=env)
