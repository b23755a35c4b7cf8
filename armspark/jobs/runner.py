"""Choose an engine and run a job on it. The command, spark-submit and Python all come through here."""

from __future__ import annotations

import datetime
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING

from armspark.config.sections import JobConfig, MiningConfig
from armspark.engine.base import Engine
from armspark.engine.factory import create_embedded_engine, get_spark_requirement, open_spark_engine
from armspark.jobs.base import Job, JobResult

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

logger = logging.getLogger(__name__)


class JobListener:
    """Hooks around the phases of a job. These do nothing; the command overrides them to show progress."""

    def wrap_engine_selection(self, embedded_engine: Engine) -> AbstractContextManager[object]:
        """Return the context in which the input is opened to learn whether it needs Spark."""
        return nullcontext()

    def wrap_spark_start(self, reason: str) -> AbstractContextManager[object]:
        """Return the context in which Spark starts. ``reason`` says why the job needs it."""
        return nullcontext()

    def wrap_execution(self, engine: Engine) -> AbstractContextManager[object]:
        """Return the context in which the job runs."""
        return nullcontext()

    def handle_result(self, engine: Engine, result: JobResult) -> None:
        """Receive the result while the engine is still open, so that the run's files can be read."""


def run_job(
    job_class: type[Job],
    config: JobConfig,
    date: datetime.date | None = None,
    *,
    force: bool = False,
    session: SparkSession | None = None,
    listener: JobListener | None = None,
) -> JobResult:
    """Run a job on the engine that suits it, and return its published run.

    Args:
        job_class: The job, from ``registry.load_job_class``.
        config: What ``job_class.load_config`` returned.
        date: The last day of the data.
        force: Publish even if a quality check fails.
        session: The caller's Spark session, which is left running. Without one, a session is started if the
            job needs it, and stopped afterwards.
        listener: Hooks around the phases.
    """
    listener = listener or JobListener()

    @cache  # the job that checked the embedded engine has already opened the input
    def get_job(engine: Engine) -> Job:
        return job_class(engine, config, date, force=force)

    embedded_engine = create_embedded_engine(config.spark)
    embedded_job = get_job(embedded_engine)
    with open_engine(
        config,
        embedded_engine,
        embedded_job.check_engine_support,
        session=session,
        enable_hive=embedded_job.uses_catalog,
        listener=listener,
    ) as engine:
        with listener.wrap_execution(engine):
            result = get_job(engine).execute()
        listener.handle_result(engine, result)
    return result


@contextmanager
def open_engine(
    config: JobConfig | MiningConfig,
    embedded_engine: Engine,
    check_embedded_support: Callable[[], object],
    *,
    session: SparkSession | None,
    enable_hive: bool,
    is_in_memory: bool = False,
    listener: JobListener | None = None,
) -> Iterator[Engine]:
    """Yield ``embedded_engine``, or a Spark engine if the settings, the environment or the input need one.

    Args:
        config: Provides ``engine`` and ``spark``.
        embedded_engine: The engine to use unless Spark is needed.
        check_embedded_support: Raises ``NeedsSparkError`` if the work cannot run on ``embedded_engine``.
        session: The Spark session to use, if the caller has one.
        enable_hive: Give a new session a Hive metastore.
        is_in_memory: The input is a data frame, which goes to Spark only if it must.
        listener: Hooks around the selection and around the start of Spark.
    """
    listener = listener or JobListener()
    with listener.wrap_engine_selection(embedded_engine):
        spark_reason = get_spark_requirement(
            config.engine, config.spark, session, check_embedded_support, is_in_memory=is_in_memory
        )
    if spark_reason is None:
        logger.debug("Using the embedded engine with %d threads", embedded_engine.slot_count)
        yield embedded_engine
        return

    logger.debug("Using Spark, because %s", spark_reason)
    with ExitStack() as stack:
        with listener.wrap_spark_start(spark_reason):
            engine = stack.enter_context(open_spark_engine(config.spark, session, enable_hive=enable_hive))
        yield engine
