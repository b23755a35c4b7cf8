"""Choose the engine for a job, and start it.

The modules of ``engine.spark`` are imported inside functions, so that an embedded job never loads PySpark.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from armspark.engine.base import Engine
from armspark.engine.embedded import EmbeddedEngine
from armspark.engine.spark_environment import (
    TIME_ZONE_KEY,
    detect_spark_configuration,
    get_remote_url,
    is_spark_submit,
    is_yarn_container,
)
from armspark.errors import ArmsparkError, NeedsSparkError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from armspark.engine.spark.engine import SparkEngine

logger = logging.getLogger(__name__)


def create_embedded_engine(settings: Mapping[str, str]) -> EmbeddedEngine:
    """Create the embedded engine. Of the Spark ``settings``, it uses only the time zone."""
    return EmbeddedEngine(settings.get(TIME_ZONE_KEY, "UTC"))


@contextmanager
def open_spark_engine(
    settings: Mapping[str, str], session: SparkSession | None, *, enable_hive: bool
) -> Iterator[Engine]:
    """Yield a Spark engine. A session that this function starts is stopped when the context exits.

    Args:
        settings: The configuration's ``spark`` section.
        session: The session to use. If None, the active session is used, or else a new one is started.
        enable_hive: Whether a new classic session uses the Hive catalog by default.
    """
    from armspark.engine.spark.engine import create_spark_engine
    from armspark.engine.spark.session import open_job_session

    logger.debug(
        "Opening the Spark engine: session passed: %s, Connect URL set: %s, Hive catalog: %s",
        session is not None,
        bool(get_remote_url(settings)),
        enable_hive,
    )
    with open_job_session(settings, session, enable_hive=enable_hive) as job_session:
        yield create_spark_engine(job_session)


def require_spark_engine(engine: Engine, reason: str) -> SparkEngine:
    """Return ``engine`` as a Spark engine, for an operation that only Spark supports.

    Args:
        engine: The job's engine.
        reason: Why the operation needs Spark, as a clause that can follow "because".

    Raises:
        NeedsSparkError: If ``engine`` is the embedded engine.
    """
    if engine.name == "embedded":
        raise NeedsSparkError.from_reason(reason)
    return cast("SparkEngine", engine)


def get_spark_requirement(
    engine_setting: str,
    settings: Mapping[str, str],
    session: SparkSession | None,
    check_embedded_support: Callable[[], object],
    *,
    is_in_memory: bool = False,
) -> str | None:
    """Decide whether a job runs on Spark.

    Args:
        engine_setting: The configuration's ``engine``: ``auto``, ``embedded`` or ``spark``.
        settings: The configuration's ``spark`` section.
        session: The session that the caller passed, if any.
        check_embedded_support: Tries what the job needs on the embedded engine, and raises
            ``NeedsSparkError`` if that engine does not support it.
        is_in_memory: Whether the input is in this process's memory. Then spark-submit, ``session`` and the
            site's Spark configuration are not reasons to use Spark.

    Returns:
        The reason to run on Spark, as a clause that can follow "because", or None to run embedded.

    Raises:
        NeedsSparkError: If the job needs Spark, and ``engine_setting`` is ``embedded``.
    """
    if is_spark_submit() and not is_in_memory:
        return "spark-submit started the job"
    if engine_setting == "spark":
        return "engine: spark is set"
    if engine_setting == "auto" and not is_in_memory:
        if session is not None:
            return "a session was given"
        if reason := detect_spark_configuration(settings):
            return reason
    try:
        check_embedded_support()
    except NeedsSparkError as error:
        if engine_setting == "embedded":
            raise
        return error.reason
    return None


def report_failure(error: ArmsparkError) -> None:
    """Pass ``error`` to YARN if the driver runs in a container, whose output the user does not see."""
    if is_spark_submit() and is_yarn_container():
        from armspark.engine.spark import yarn

        yarn.report_failure(error)
