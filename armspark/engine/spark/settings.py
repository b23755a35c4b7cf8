"""Read a session's settings, change them temporarily, and estimate the cluster's size from them."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from pyspark.errors import IllegalArgumentException, PySparkException
from pyspark.sql import SparkSession

from armspark.errors import ConfigError, ErrorCode

logger = logging.getLogger(__name__)

# The cores that are assumed for a cluster that scales without a stated limit.
DEFAULT_CORE_COUNT = 200
# With dynamic allocation, a limit of more cores than this is ignored. Some platforms set maxExecutors to
# 10,000 to mean no limit.
_MAX_PLAUSIBLE_CORE_COUNT = 2000

# Whatever the cluster's defaults, an unreadable file must fail the job. Skipping it would lower the counts.
STRICT_READ_SETTINGS = {
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
}


def get_setting(session: SparkSession, key: str) -> str | None:
    """Return the value of ``key`` in ``session``, or None if it is unset or the platform hides it."""
    try:
        return session.conf.get(key, None)
    except PySparkException:
        return None


@contextmanager
def apply_sql_settings(session: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Apply ``settings`` to ``session`` during the block, and then restore the previous values.

    A setting that the session does not allow to be changed is skipped.

    Raises:
        ConfigError: If a value is invalid, or if a key of ``STRICT_READ_SETTINGS`` is true and is read-only.
    """
    with ExitStack() as restore_stack:
        for key, value in settings.items():
            previous_value = get_setting(session, key)
            if previous_value == value:
                continue
            if not _try_change_setting(session, key, value, previous_value):
                continue
            if previous_value is None:
                restore_stack.callback(session.conf.unset, key)
            else:
                restore_stack.callback(session.conf.set, key, previous_value)
        yield


def estimate_slot_count(get_value: Callable[[str], str | None], available_core_count: int) -> int:
    """Estimate how many tasks a cluster will run concurrently, once the requested executors have registered.

    Args:
        get_value: Returns the value of a Spark setting, or None if it is unset.
        available_core_count: The cores of the executors that have registered so far.

    Returns:
        ``spark.default.parallelism`` if it is set. Otherwise, the task slots of the requested cores or of the
        available cores, whichever are more.
    """

    def get_integer(key: str) -> int:
        return int(get_value(key) or 0)

    if default_parallelism := get_integer("spark.default.parallelism"):
        return default_parallelism

    is_dynamic = (get_value("spark.dynamicAllocation.enabled") or "").strip().lower() == "true"
    if is_dynamic:
        executor_count = get_integer("spark.dynamicAllocation.maxExecutors")
    else:
        executor_count = get_integer("spark.executor.instances")
    cores_per_executor = get_integer("spark.executor.cores") or 1
    core_limits = [executor_count * cores_per_executor, get_integer("spark.cores.max")]
    stated_limits = [limit for limit in core_limits if limit]
    if is_dynamic:
        plausible_limits = [limit for limit in stated_limits if limit <= _MAX_PLAUSIBLE_CORE_COUNT]
        requested_core_count = min(plausible_limits, default=DEFAULT_CORE_COUNT)
    else:
        requested_core_count = min(stated_limits, default=0)

    cores_per_task = float(get_value("spark.task.cpus") or 1)
    return max(1, int(max(available_core_count, requested_core_count) / cores_per_task))


def _try_change_setting(session: SparkSession, key: str, value: str, previous_value: str | None) -> bool:
    """Set ``key`` to ``value``. Return False if the setting is read-only and can keep ``previous_value``."""
    try:
        session.conf.set(key, value)
    except IllegalArgumentException as error:
        # The value may be a secret, so it is not among the fields.
        raise ConfigError(
            ErrorCode.SPARK_SETTING_REJECTED,
            f"spark: Spark rejects the value of {key}. {str(error).splitlines()[0]}",
            hint="Correct the setting under spark:, or remove it.",
            setting=key,
        ) from error
    except PySparkException as error:
        if key in STRICT_READ_SETTINGS and str(previous_value).lower() == "true":
            raise ConfigError(
                ErrorCode.SPARK_SETTING_REJECTED,
                f"{key} is true and cannot be changed, so an unreadable file would lower the counts.",
                hint="Set it to false for this session.",
                setting=key,
                value=previous_value,
            ) from error
        logger.debug("The session does not allow %s to be changed", key)
        return False
    return True
