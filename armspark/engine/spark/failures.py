"""Translate Spark's failures into armspark's errors.

Spark reports a failed task only as the text of a stack trace, so the patterns here match the messages of
Spark, Hadoop, Java and Python.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from urllib.parse import unquote

from py4j.protocol import Py4JError, Py4JNetworkError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from armspark.engine.spark.internals import get_java_stack_trace
from armspark.engine.spark.settings import get_setting
from armspark.engine.spark.task_wrapper import create_environment_mismatch_error, parse_task_error
from armspark.engine.sql_errors import (
    SqlExpression,
    SqlFailure,
    SqlFailureReason,
    create_sql_evaluation_error,
    parse_failure_marker,
)
from armspark.errors import ArmsparkError, ConfigError, ErrorCode
from armspark.io.errors import create_disk_full_error, create_read_error, detect_storage_outage
from armspark.text import format_list

_MAX_CAUSE_LENGTH = 400
_OUT_OF_MEMORY_HINT = (
    "Most likely memory ran out. Increase spark.driver.memory or, on a cluster, spark.executor.memory and "
    "spark.executor.memoryOverhead."
)
_RETRY_HINT = "Fix the cause and run the job again. For the full trace, add --set spark.log.level=WARN."

# A pattern's named groups fill its message, and become the error's fields. The first match wins.
_ENVIRONMENT_MESSAGES_BY_PATTERN = {
    r"Python in worker has different version\D+(?P<executor_major>\d+)\D+(?P<executor_minor>\d+)"
    r"\D+than that in driver\D+(?P<driver_version>\d+\.\d+)": (
        "An executor runs Python {executor_major}.{executor_minor}, but the driver runs {driver_version}."
    ),
    r"No module named '(?P<package>armspark)\.": (
        "An executor has a different release of {package} than the driver."
    ),
    r"No module named '(?P<package>armspark|numba|numpy|pandas|pyarrow|python_calamine|sqlglot)'": (
        "An executor's Python has no {package}."
    ),
    r"(?i)(?P<package>pandas|pyarrow) >= (?P<min_version>[\d.]+) must be installed": (
        "An executor's Python has no {package} {min_version} or later."
    ),
    r'Cannot run program "(?P<path>[^"]*python[^"]*)"': (
        "An executor cannot start {path}, or the Python that it links to."
    ),
}

# The error classes with which Spark rejects a value of a row. A * matches any characters.
_SQL_FAILURE_REASONS_BY_ERROR_CLASS = {
    "CAST_INVALID_INPUT*": SqlFailureReason.INVALID_CAST,
    "CAST_OVERFLOW*": SqlFailureReason.INTEGER_OVERFLOW,
    "*ARITHMETIC_OVERFLOW*": SqlFailureReason.INTEGER_OVERFLOW,
    "NUMERIC_VALUE_OUT_OF_RANGE*": SqlFailureReason.DECIMAL_OVERFLOW,
    "*_BY_ZERO*": SqlFailureReason.DIVISION_BY_ZERO,
    "CANNOT_PARSE_TIMESTAMP*": SqlFailureReason.NOT_A_DATE,
    "CANNOT_PARSE_*": SqlFailureReason.OTHER,
    "INVALID_ARRAY_INDEX*": SqlFailureReason.OTHER,
    "INVALID_PARAMETER_VALUE*": SqlFailureReason.OTHER,
    "INCONSISTENT_BEHAVIOR_CROSS_VERSION*": SqlFailureReason.OTHER,
}
_ERROR_CLASS_PATTERN = re.compile(r"\[(?P<error_class>\w+)[\w.]*\] ")
# The message ends before Spark's own advice.
_ERROR_MESSAGE_PATTERN = re.compile(r"(.*?)(?: Correct the value| Use `| If necessary| SQLSTATE|$)", re.M)
_CAST_VALUE_PATTERN = re.compile(r"The value '(.*?)' of the type")

_UNREADABLE_FILE_PATTERN = re.compile(
    r"(?:error while reading file|cannot be converted in file|Could not read footer for file:?|"
    r"FileNotFoundException: File) (?:\w*FileStatus\{path=)?(?P<path>\S+?)[.;]?\s"
)
_CORRUPT_ARCHIVE_PATTERN = re.compile(
    r"(?:EOF|IO|Zip)Exception: (?P<cause>.*)\n\s+at org.apache.hadoop.io.compress"
)
_DISK_FULL_PATTERN = re.compile(
    r"No space left on device|Disk quota exceeded|File too large|DiskSpace quota of \S+ is exceeded"
)
_OUTPUT_PATH_PATTERN = re.compile(r"while writing rows to (?P<path>\S+?)\.?\s")
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"OutOfMemoryError|MemoryError|exited unexpectedly|exit code 137|memory limits"
)
_LOST_TASK_PATTERN = re.compile(
    r"Lost task [^(]*\(TID \d+\) \((?P<executor>.*?)\): (?:(?:[\w$]+\.)+)?(?P<cause>.*)"
)
_PY4J_PREFIX_PATTERN = re.compile(r"\AAn error occurred while calling .*\n: (?:[\w$]+\.)+")
# Captures a Java exception's class, without its package, and its message.
_JAVA_CAUSE_PATTERN = re.compile(r"(?:Caused by|executor \w+\)): (?:[\w$]+\.)+(\w+(?:: .*)?)")
# Captures the file name and line number of a Python traceback's last frame, and the exception below it.
_PYTHON_CAUSE_PATTERN = re.compile(
    r'File "[^"]*?([^"/]+)", line (\d+).*\n(?:    .*\n)*(?:[\w.]+\.)?([A-Z]\w+(?:: .*)?)$', re.M
)


@contextmanager
def translate_spark_errors(
    spark: SparkSession, origin: str = "", expressions: Sequence[SqlExpression] = ()
) -> Iterator[None]:
    """Translate the recognized failures of one Spark action. Any other failure propagates unchanged.

    Args:
        spark: The session that runs the action.
        origin: The name of the input that Spark itself reads, or an empty string if there is none.
        expressions: The user's expressions that Spark evaluates on that input.
    """
    try:
        yield
    except (ArmsparkError, ImportError):
        raise
    except Exception as failure:
        trace = _fetch_trace(failure)
        if trace is None:
            raise
        error = _detect_task_error(trace, spark, origin)
        if error is None and origin:
            error = _detect_input_error(trace, origin, expressions)
        if error is None:
            raise
        raise error from failure


@contextmanager
def translate_all_spark_errors(spark: SparkSession) -> Iterator[None]:
    """Translate every Spark failure of a whole job into an error of a few lines.

    This must exit before ``spark`` stops, because a Java exception's text is fetched from the JVM.
    """
    try:
        yield
    except (ConnectionRefusedError, ConnectionResetError, Py4JNetworkError) as failure:
        raise _create_jvm_exited_error() from failure
    except (Py4JError, PySparkException) as failure:
        trace = _fetch_trace(failure)
        if trace is None:
            raise _create_jvm_exited_error() from failure
        error = _detect_task_error(trace, spark, origin="") or _create_unrecognized_error(trace)
        raise error from failure


def _fetch_trace(failure: Exception) -> str | None:
    """Return the exception's message and Java stack trace, or None if the JVM no longer responds."""
    with suppress(Exception):
        return f"{failure}\n{get_java_stack_trace(failure)}"
    return None


def _detect_task_error(trace: str, spark: SparkSession, origin: str) -> ArmsparkError | None:
    """Detect the failures that any task can have, whether or not Spark reads the input."""
    return (
        parse_task_error(trace)
        or _detect_environment_mismatch(trace)
        or _detect_full_disk(trace, spark)
        or detect_storage_outage(_find_output_path(trace) or origin or "the job's files", trace)
    )


def _detect_input_error(
    trace: str, origin: str, expressions: Sequence[SqlExpression]
) -> ArmsparkError | None:
    """Detect a value on which the user's SQL failed, or a file that Spark's reader could not read."""
    if "OutOfMemoryError" in trace:  # Spark can report it as a failure to read the current file
        return None
    if expressions:
        sql_failure = parse_failure_marker(trace) or _parse_sql_error_class(trace)
        if sql_failure is not None:
            return create_sql_evaluation_error(sql_failure, expressions, origin)
    if file_match := _UNREADABLE_FILE_PATTERN.search(trace):
        cause = _find_java_root_cause(trace) or "Spark's reader failed"
        return create_read_error(unquote(file_match["path"]), cause)
    if archive_match := _CORRUPT_ARCHIVE_PATTERN.search(trace):
        return create_read_error(origin, f"a compressed file is corrupt ({archive_match['cause']})")
    return None


def _parse_sql_error_class(trace: str) -> SqlFailure | None:
    """Return the failure for the first error class in ``trace`` that rejects a value, if there is one."""
    for class_match in _ERROR_CLASS_PATTERN.finditer(trace):
        for class_glob, reason in _SQL_FAILURE_REASONS_BY_ERROR_CLASS.items():
            if fnmatchcase(class_match["error_class"], class_glob):
                message_match = _ERROR_MESSAGE_PATTERN.match(trace, class_match.end())
                assert message_match is not None  # at the latest, it matches up to the end of the line
                message = message_match[1].strip()
                return SqlFailure(reason, _CAST_VALUE_PATTERN.findall(message), message)
    return None


def _detect_environment_mismatch(trace: str) -> ConfigError | None:
    for pattern, message_template in _ENVIRONMENT_MESSAGES_BY_PATTERN.items():
        if match := re.search(pattern, trace):
            fields = match.groupdict()
            return create_environment_mismatch_error(message_template.format(**fields), **fields)
    return None


def _detect_full_disk(trace: str, spark: SparkSession) -> ArmsparkError | None:
    """Java does not name the file that it was writing. Spark names a table's, so any other is scratch."""
    match = _DISK_FULL_PATTERN.search(trace)
    if match is None:
        return None
    cause = match[0]
    if output_path := _find_output_path(trace):
        return create_disk_full_error(output_path, cause)
    return create_disk_full_error(
        _get_scratch_directory(spark),
        cause + _format_failed_executor(trace),
        "This is Spark's scratch directory. Free disk space there, or set spark.local.dir to another one.",
    )


def _get_scratch_directory(spark: SparkSession) -> str:
    directory = os.environ.get("SPARK_LOCAL_DIRS")
    if not directory:
        with suppress(Exception):  # the full disk may have stopped the session
            directory = get_setting(spark, "spark.local.dir")
    return directory or "/tmp"  # Spark's default


def _format_failed_executor(trace: str) -> str:
    """Return `` on <executor>``, or an empty string if ``trace`` names no executor but the driver."""
    lost_task = _LOST_TASK_PATTERN.search(trace)
    if lost_task is None or "executor driver" in lost_task["executor"]:
        return ""
    return f" on {lost_task['executor']}"


def _find_output_path(trace: str) -> str | None:
    """Return the path of the table that the failed task was writing, if it was writing one."""
    match = _OUTPUT_PATH_PATTERN.search(trace)
    return unquote(match["path"]) if match else None


def _find_java_root_cause(trace: str) -> str | None:
    causes = _JAVA_CAUSE_PATTERN.findall(trace)
    return causes[-1] if causes else None


def _find_python_root_cause(trace: str) -> str | None:
    causes = _PYTHON_CAUSE_PATTERN.findall(trace)
    if not causes:
        return None
    file_name, line_number, exception = causes[-1]
    return f"{exception} (in {file_name}, line {line_number})"


def _list_java_causes(trace: str) -> list[str]:
    """Return the failure that Spark reports, followed by its root cause if that is a different one."""
    if lost_task := _LOST_TASK_PATTERN.search(trace):
        reported_cause = lost_task["cause"]
    else:
        reported_cause = _PY4J_PREFIX_PATTERN.sub("", trace).strip().partition("\n")[0]
    root_cause = _find_java_root_cause(trace)
    if root_cause is None or root_cause == reported_cause:
        return [reported_cause]
    return [reported_cause, root_cause]


def _create_unrecognized_error(trace: str) -> ArmsparkError:
    """Summarize a failure that no pattern recognizes by its executor and its root cause."""
    python_cause = _find_python_root_cause(trace)
    causes = [python_cause] if python_cause else _list_java_causes(trace)
    causes = [format_list([cause], max_length=_MAX_CAUSE_LENGTH) for cause in causes]

    lost_task = _LOST_TASK_PATTERN.search(trace)
    executor = lost_task["executor"] if lost_task else None
    if executor is not None:
        summary = f"A task failed on {executor}"
    elif python_cause:
        summary = "A task failed"
    else:
        summary = "Spark failed"

    is_out_of_memory = _OUT_OF_MEMORY_PATTERN.search(trace) is not None
    return ArmsparkError(
        ErrorCode.SPARK_FAILED,
        f"{summary}: " + "\nCaused by: ".join(causes),
        hint=_OUT_OF_MEMORY_HINT if is_out_of_memory else _RETRY_HINT,
        executor=executor,
        causes=causes,
        is_out_of_memory=is_out_of_memory,
    )


def _create_jvm_exited_error() -> ArmsparkError:
    return ArmsparkError(
        ErrorCode.SPARK_JVM_EXITED, "Spark's JVM has exited unexpectedly.", hint=_OUT_OF_MEMORY_HINT
    )
