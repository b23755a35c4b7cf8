"""Inspect how Spark is configured on this machine, without importing PySpark."""

import importlib.util
import os
import re
from collections.abc import Mapping
from pathlib import Path

TIME_ZONE_KEY = "spark.sql.session.timeZone"
REMOTE_KEY = "spark.remote"
SUBMIT_ARGS_VARIABLE = "PYSPARK_SUBMIT_ARGS"
SPARK_DEFAULTS_FILE_NAME = "spark-defaults.conf"

# These match the settings that select a cluster, or that change the meaning of paths, timestamps or column
# names in a way that only Spark would apply.
_SUBMIT_ARGS_PATTERN = r"--(master|remote)|spark\.(master|remote)"
_SPARK_DEFAULTS_PATTERN = (
    r"(?m)^\s*spark\.(master|remote|hadoop\.fs\.defaultFS|sql\.(session\.timeZone|caseSensitive))\b"
)
_CORE_SITE_PATTERN = r"<name>\s*fs\.default(FS|\.name)\s*</name>\s*<value>(?!\s*file:)"


def is_spark_submit() -> bool:
    """Return True if spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_yarn_container() -> bool:
    """Return True if this process runs in a YARN container."""
    return "CONTAINER_ID" in os.environ


def is_local_master_url(master_url: str) -> bool:
    """Return True if ``master_url`` is ``local`` or ``local[...]``, which runs Spark in a single JVM."""
    return master_url.partition("[")[0] == "local"


def get_remote_url(settings: Mapping[str, str]) -> str | None:
    """Return the Spark Connect URL from the Spark ``settings`` or else from ``SPARK_REMOTE``, if any."""
    return settings.get(REMOTE_KEY) or os.environ.get("SPARK_REMOTE")


def get_spark_conf_directory() -> Path:
    """Return the directory in which Spark looks for ``spark-defaults.conf``. It need not exist."""
    if conf_directory := os.environ.get("SPARK_CONF_DIR"):
        return Path(conf_directory)
    if spark_home := os.environ.get("SPARK_HOME"):
        return Path(spark_home, "conf")
    pyspark_spec = importlib.util.find_spec("pyspark")
    if pyspark_spec is None or not pyspark_spec.origin:
        return Path("conf")
    return Path(pyspark_spec.origin).parent / "conf"


def detect_spark_configuration(settings: Mapping[str, str]) -> str | None:
    """Find a setting, an environment variable or a site file that shows that the user intends to use Spark.

    Args:
        settings: The configuration's ``spark`` section. The time zone does not count, because the embedded
            engine applies it too.

    Returns:
        A clause that names the first one found, such as ``MASTER is set``, or None.
    """
    for key in settings:
        if key != TIME_ZONE_KEY:
            return f"{key} is set"
    for variable in ("SPARK_REMOTE", "MASTER"):
        if os.environ.get(variable):
            return f"{variable} is set"
    if re.search(_SUBMIT_ARGS_PATTERN, os.environ.get(SUBMIT_ARGS_VARIABLE, "")):
        return f"{SUBMIT_ARGS_VARIABLE} names a cluster"

    spark_conf_directory = get_spark_conf_directory()
    hadoop_conf_directory = Path(os.environ.get("HADOOP_CONF_DIR", spark_conf_directory))
    patterns_by_path = {
        spark_conf_directory / SPARK_DEFAULTS_FILE_NAME: _SPARK_DEFAULTS_PATTERN,
        hadoop_conf_directory / "core-site.xml": _CORE_SITE_PATTERN,
    }
    for path, pattern in patterns_by_path.items():
        if path.is_file() and re.search(pattern, path.read_text(errors="replace")):
            return f"{path} configures Spark"
    return None
