"""The code that runs around every Spark task: the executor's version check, and error serialization.

Spark reports a failed task only as the text of a stack trace. An ``ArmsparkError`` therefore travels to the
driver as JSON inside that text.
"""

import functools
import gc
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from typing import TypeVar

from armspark.errors import ArmsparkError, ConfigError, ErrorCode
from armspark.version import VERSION, compute_source_digest

T = TypeVar("T")
U = TypeVar("U")

_ERROR_MARKER = "armspark-error="
_SERIALIZED_ERROR_PATTERN = re.compile(_ERROR_MARKER + r"(\{.*\})")
# Objects of these libraries are pickled between the driver and the executors.
_PICKLED_LIBRARIES = ("numpy", "pyarrow")
_DIGEST_LENGTH = 8


def wrap_task(task: Callable[[T], Iterable[U]], *, should_check_versions: bool) -> Callable[[T], Iterator[U]]:
    """Wrap a task so that ``parse_task_error`` can rebuild an ``ArmsparkError`` that it raises.

    Args:
        task: The function that Spark calls with the record batches of one partition.
        should_check_versions: Whether an executor compares its package versions with the driver's before it
            unpickles the task. The check is sent with every task, so it covers executors that join later.
    """
    version_check = _VersionCheck() if should_check_versions else None
    check_and_task = (version_check, task)  # a tuple's elements are unpickled in order

    def run_task(batches: T) -> Iterator[U]:
        _, unpickled_task = check_and_task
        try:
            yield from unpickled_task(batches)
        except ArmsparkError as error:
            raise RuntimeError(_serialize_error(error)) from error
        _freeze_imported_modules()

    return run_task


def parse_task_error(trace: str) -> ArmsparkError | None:
    """Return the error that a wrapped task or its version check raised, if Spark's ``trace`` has one."""
    match = _SERIALIZED_ERROR_PATTERN.search(trace)
    if match is None:
        return None
    return ArmsparkError.from_json(match[1])


def create_environment_mismatch_error(message: str, **fields: object) -> ConfigError:
    """Create the error for an executor whose environment differs from the driver's, as ``message`` says."""
    return ConfigError(
        ErrorCode.EXECUTOR_ENVIRONMENT_MISMATCH,
        message,
        hint="Use the same Python environment on the driver and the executors. Either install the same wheel "
        "on every node, or build the environment with scripts/package and submit with "
        "--archives environment.tar.gz#environment and --conf spark.pyspark.python=environment/bin/python.",
        **fields,
    )


def require_matching_versions(driver_versions: Mapping[str, str]) -> None:
    """Fail the task unless this executor's ``get_package_versions()`` agrees with ``driver_versions``.

    An executor with another release looks this function up by its module and name, so both must stay stable.
    """
    for package, executor_version in get_package_versions().items():
        driver_version = driver_versions.get(package, executor_version)
        if executor_version != driver_version:
            error = create_environment_mismatch_error(
                f"An executor has {package} {executor_version}, but the driver has {driver_version}.",
                package=package,
                executor_version=executor_version,
                driver_version=driver_version,
            )
            raise RuntimeError(_serialize_error(error))


@functools.cache
def get_package_versions() -> dict[str, str]:
    """Return, by package name, the versions that must be equal on the driver and the executors.

    armspark's includes a digest of its source, because two checkouts can have the same release number. Of
    the other packages, only the major version is compared.
    """
    digest = compute_source_digest("armspark")[:_DIGEST_LENGTH]
    versions = {"armspark": f"{VERSION} (source {digest})"}
    for package in _PICKLED_LIBRARIES:
        major_version = import_module(package).__version__.partition(".")[0]
        versions[package] = f"{major_version}.x"
    return versions


class _VersionCheck:
    """Calls ``require_matching_versions`` with the driver's versions when an executor unpickles it."""

    def __reduce__(self) -> tuple[Callable[..., None], tuple[dict[str, str]]]:
        return require_matching_versions, (get_package_versions(),)


def _serialize_error(error: ArmsparkError) -> str:
    return _ERROR_MARKER + error.to_json()


@functools.cache
def _freeze_imported_modules() -> None:
    """Exempt the existing objects from garbage collection, once in each worker process.

    A worker collects garbage after every task, and would traverse Numba's modules each time.
    """
    gc.freeze()
