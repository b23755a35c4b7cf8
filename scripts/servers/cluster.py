"""A Python interface to scripts/cluster: run HDFS, YARN and MinIO, and get their connection settings."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow.fs

from scripts.paths import CLUSTER_SCRIPT

MINIO_ACCESS_KEY = "minioadmin"
MINIO_SECRET_KEY = "minioadmin"
MINIO_REGION = "us-east-1"


@dataclass(frozen=True)
class HadoopCluster:
    """A running single-node HDFS and YARN cluster.

    Attributes:
        directory: Contains the servers' logs, PID files and data.
        conf_directory: The value for HADOOP_CONF_DIR.
    """

    directory: Path
    conf_directory: Path

    @property
    def url(self) -> str:
        """The URL of the HDFS root, such as hdfs://127.0.0.1:9000."""
        core_site = (self.conf_directory / "core-site.xml").read_text()
        return re.findall(r"hdfs://[\d.:]+", core_site)[0]


@dataclass(frozen=True)
class MinioServer:
    """A running MinIO server.

    Attributes:
        directory: Contains the server's log, PID file and data.
        url: The S3 endpoint.
    """

    directory: Path
    url: str

    @property
    def environment_variables(self) -> dict[str, str]:
        """Variables for Arrow's S3 client, which then queries no other host for a region or credentials."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": MINIO_REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": MINIO_ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": MINIO_SECRET_KEY,
        }

    @property
    def hadoop_settings(self) -> dict[str, str]:
        """Hadoop properties that connect S3A to this server."""
        return {
            "fs.s3a.endpoint": self.url,
            "fs.s3a.endpoint.region": MINIO_REGION,
            "fs.s3a.path.style.access": "true",
            "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "fs.s3a.access.key": MINIO_ACCESS_KEY,
            "fs.s3a.secret.key": MINIO_SECRET_KEY,
        }

    @property
    def spark_settings(self) -> dict[str, str]:
        """``hadoop_settings`` as Spark properties."""
        return {f"spark.hadoop.{key}": value for key, value in self.hadoop_settings.items()}

    def create_filesystem(self) -> pyarrow.fs.S3FileSystem:
        """Return an Arrow client for this server that is allowed to create buckets."""
        return pyarrow.fs.S3FileSystem(
            endpoint_override=self.url,
            access_key=MINIO_ACCESS_KEY,
            secret_key=MINIO_SECRET_KEY,
            region=MINIO_REGION,
            allow_bucket_creation=True,
        )


def run_cluster_script(*arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
    """Run scripts/cluster and return its standard output. ``env`` replaces the inherited environment."""
    return subprocess.check_output([CLUSTER_SCRIPT, *arguments], text=True, env=env).strip()


@contextmanager
def start_hadoop(directory: Path, env: Mapping[str, str] | None = None) -> Iterator[HadoopCluster]:
    """Start HDFS and YARN in ``directory``, with the environment ``env``, and stop them on exit."""
    try:
        conf_directory = run_cluster_script("start", "--yarn", directory, env=env)
        yield HadoopCluster(directory, Path(conf_directory))
    finally:
        run_cluster_script("stop", directory)


@contextmanager
def start_minio(directory: Path) -> Iterator[MinioServer]:
    """Start MinIO in ``directory``, and stop it on exit."""
    try:
        url = run_cluster_script("start", "--s3", directory)
        yield MinioServer(directory, url)
    finally:
        run_cluster_script("stop", directory)
