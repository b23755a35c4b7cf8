"""Provide a job's Spark session: the caller's, spark-submit's, a Connect server's, or a new one."""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors import IllegalArgumentException, PySparkException
from pyspark.sql import SparkSession

from armspark.engine.spark import daemon
from armspark.engine.spark.failures import translate_all_spark_errors
from armspark.engine.spark.launch import (
    create_spark_conf,
    create_startup_error,
    is_cluster_mode,
    move_secrets_to_file,
)
from armspark.engine.spark.settings import apply_sql_settings
from armspark.engine.spark_environment import REMOTE_KEY, TIME_ZONE_KEY, get_remote_url, is_local_master_url
from armspark.errors import ArmsparkError, ConfigError, ErrorCode

logger = logging.getLogger(__name__)

# The cluster's defaults, the configuration and spark-submit's flags all override these two sets of defaults.
JOB_DEFAULTS = {
    "spark.log.level": "FATAL",  # a failure reaches the user as an exception
    "spark.ui.showConsoleProgress": "false",
    TIME_ZONE_KEY: "UTC",
}
LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.adaptive.enabled": "false",  # armspark chooses the size of its shuffles itself
    "spark.shuffle.compress": "false",  # shuffled data is dense integers, and only goes to the local disk
    "spark.python.daemon.module": daemon.__name__,
}
CONNECT_TIMEOUT_SECONDS = 60

# By default, a Connect server listens on every network interface.
_LOCAL_CONNECT_DEFAULTS = {"spark.connect.grpc.binding.address": "127.0.0.1"}
# These log a failed query with its stack trace, before PySpark raises the exception that armspark translates.
_QUERY_LOGGER_NAMES = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")


@contextmanager
def open_job_session(
    settings: Mapping[str, str], session: SparkSession | None, *, enable_hive: bool
) -> Iterator[SparkSession]:
    """Yield the session for a job, and translate Spark's exceptions in the block to armspark's errors.

    On exit, a session that was already running gets its previous settings back, and a new one is stopped.

    Args:
        settings: The configuration's ``spark`` section.
        session: The session to use. If None, the active session is used, or else a new one is started.
        enable_hive: Whether a new classic session uses the Hive catalog by default.

    Raises:
        ArmsparkError: If Spark does not start. It is a ``ConfigError`` if a setting or a missing package is
            the cause.
    """
    if session is None:
        session = _get_active_session()
    if session is not None:
        logger.debug("Using a Spark session that is already running")
        with translate_all_spark_errors(session), apply_sql_settings(session, settings):
            yield session
        return

    remote_url = get_remote_url(settings)
    session = _start_session(settings, remote_url, enable_hive=enable_hive)
    runtime_settings = {}
    if remote_url:
        # A classic session gets its settings at launch, but a Connect server may have been running already.
        runtime_settings = {TIME_ZONE_KEY: "UTC", **settings}
    try:
        with translate_all_spark_errors(session), apply_sql_settings(session, runtime_settings):
            yield session
    finally:
        with suppress(ConnectionError, Py4JError):  # if the JVM has died, this must not mask the cause
            session.stop()


def _get_active_session() -> SparkSession | None:
    try:
        return SparkSession.active()
    except PySparkException:
        return None


def _start_session(settings: Mapping[str, str], remote_url: str | None, *, enable_hive: bool) -> SparkSession:
    """Start a Connect session if ``remote_url`` is set, or else a classic one."""
    for logger_name in _QUERY_LOGGER_NAMES:
        logging.getLogger(logger_name).disabled = True
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        if remote_url:
            session = _start_connect_session(remote_url, settings)
        else:
            session = _start_classic_session(settings, enable_hive=enable_hive)
        session.conf.get(TIME_ZONE_KEY)  # Spark validates all its SQL settings when one is first read
    except (Py4JJavaError, PySparkException) as error:
        root_cause = str(error).rpartition("Caused by: ")[2].partition("JVM stacktrace:")[0]
        raise create_startup_error(
            root_cause,
            "Check the settings under spark:, and spark-submit's flags.",
            is_invalid_setting=isinstance(error, IllegalArgumentException),
        ) from error
    except ConnectionError as error:
        hint = "Look for the cause in Spark's log or in the cluster manager."
        raise create_startup_error("Its JVM has exited.", hint) from error
    return session


def _start_classic_session(settings: Mapping[str, str], *, enable_hive: bool) -> SparkSession:
    conf = create_spark_conf(settings)
    defaults = dict(JOB_DEFAULTS)
    if is_local_master_url(conf.get("spark.master", "")):
        defaults |= LOCAL_DEFAULTS
    if enable_hive:
        defaults["spark.sql.catalogImplementation"] = "hive"
    if is_cluster_mode(dict(conf.getAll())):
        # Spark's log then clutters no terminal, and is an operator's only diagnostic.
        del defaults["spark.log.level"]
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    if conf.get("spark.app.name") == "pyspark-shell":
        conf.setAppName("armspark")
    conf.set("spark.api.mode", "classic")
    logger.debug("Starting a classic Spark session")
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _start_connect_session(remote_url: str, settings: Mapping[str, str]) -> SparkSession:
    try:
        if remote_url.startswith("sc://"):
            logger.debug("Connecting to a Spark Connect server")
            session = SparkSession.builder.remote(remote_url).getOrCreate()
        else:
            logger.debug("Starting a local Spark Connect server")
            session = _launch_local_connect_server(remote_url, settings)
    except ImportError as error:
        raise ConfigError(
            ErrorCode.MISSING_DEPENDENCY,
            f"Spark Connect needs more packages: {error}",
            hint="Install 'pyspark[connect]'.",
        ) from error
    _wait_for_connect_server(session)
    return session


def _launch_local_connect_server(master_url: str, settings: Mapping[str, str]) -> SparkSession:
    """Start a server on this machine for a ``master_url`` such as ``local[2]``, and connect to it."""
    defaults = JOB_DEFAULTS | LOCAL_DEFAULTS | _LOCAL_CONNECT_DEFAULTS
    unset_defaults = {key: value for key, value in defaults.items() if key not in settings}
    server_settings = {key: value for key, value in settings.items() if key != REMOTE_KEY}
    with move_secrets_to_file(server_settings) as public_settings:
        builder_settings: dict[str, Any] = unset_defaults | public_settings
        return SparkSession.builder.config(map=builder_settings).remote(master_url).getOrCreate()


def _wait_for_connect_server(session: SparkSession) -> None:
    """Fail if the server does not respond in time. The client alone retries silently for over ten minutes."""
    request_thread = threading.Thread(target=lambda: session.version, daemon=True)
    request_thread.start()
    request_thread.join(CONNECT_TIMEOUT_SECONDS)
    if request_thread.is_alive():
        raise ArmsparkError(
            ErrorCode.CONNECT_TIMEOUT,
            f"The Spark Connect server did not answer in {CONNECT_TIMEOUT_SECONDS} seconds.",
            hint="Start the server, or correct spark.remote or SPARK_REMOTE.",
            limit=CONNECT_TIMEOUT_SECONDS,
        )
