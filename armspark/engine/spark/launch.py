"""Launch a JVM with a job's Spark settings, or determine which of them spark-submit has already fixed."""

import json
import logging
import os
import re
import shlex
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark import SparkConf

from armspark.config.redaction import is_sensitive_setting
from armspark.engine.spark import internals
from armspark.engine.spark_environment import (
    SPARK_DEFAULTS_FILE_NAME,
    SUBMIT_ARGS_VARIABLE,
    get_spark_conf_directory,
    is_spark_submit,
)
from armspark.errors import ArmsparkError, ConfigError, ErrorCode

logger = logging.getLogger(__name__)

DEFAULT_DRIVER_MEMORY = "2g"

_PROPERTIES_FILE_FLAG = "--properties-file"
_JAVA_OPTIONS_KEY = "spark.driver.extraJavaOptions"
_MAX_CAUSE_LENGTH = 2000

# Lines of the JVM's output that do not explain a failure: stack frames, warnings and log records.
_IRRELEVANT_LINE_PATTERN = re.compile(
    r"An error occurred while calling|\s+(at |\.\.\. \d+ more)|"
    r"WARNING: |Using Spark's default|\S+ \S+ (WARN|INFO) "
)
_EXCEPTION_CLASS_PREFIX_PATTERN = re.compile(r'\A(?:Exception in thread "main" |: )(?:\w+\.)+\w+: ')
_INVALID_SETTING_PATTERN = re.compile(
    r"(?i)master (must|url)|master 'yarn'|IllegalArgument|NumberFormat|"
    r"Invalid \w+ heap size|Unrecognized .*option"
)

# These settings cannot change once the driver's JVM is running.
_KEYS_FIXED_AT_LAUNCH = {
    "spark.master",
    "spark.submit.deployMode",
    "spark.driver.memory",
    _JAVA_OPTIONS_KEY,
    "spark.driver.defaultJavaOptions",
    "spark.driver.extraClassPath",
    "spark.driver.extraLibraryPath",
}
# The setting that each flag of spark-submit stands for. It rewrites its other flags as --conf.
_KEYS_BY_FLAG = {
    "name": "spark.app.name",
    "jars": "spark.jars",
    "packages": "spark.jars.packages",
    "exclude-packages": "spark.jars.excludes",
    "repositories": "spark.jars.repositories",
    "files": "spark.files",
    "py-files": "spark.submit.pyFiles",
    "archives": "spark.archives",
    "driver-cores": "spark.driver.cores",
    "executor-memory": "spark.executor.memory",
    "executor-cores": "spark.executor.cores",
    "total-executor-cores": "spark.cores.max",
    "num-executors": "spark.executor.instances",
    "queue": "spark.yarn.queue",
    "principal": "spark.kerberos.principal",
    "keytab": "spark.kerberos.keytab",
}


def create_spark_conf(settings: Mapping[str, str]) -> SparkConf:
    """Connect to spark-submit's JVM or launch one, and return the configuration for a session in it.

    Args:
        settings: The configuration's ``spark`` section. It overrides the site's defaults, but not the flags
            of spark-submit.

    Raises:
        ArmsparkError: If the JVM does not start. It is a ``ConfigError`` if a setting is the cause.
    """
    gateway = _get_or_launch_gateway(settings)
    conf = SparkConf()  # loads its defaults from the JVM, so that must be running
    fixed_keys: set[str] = set()
    if is_spark_submit():
        fixed_keys = get_fixed_keys(internals.get_submit_command(gateway), dict(conf.getAll()))
        logger.debug("Configured keys that spark-submit has fixed: %s", sorted(fixed_keys & settings.keys()))
    return conf.setAll([(key, value) for key, value in settings.items() if key not in fixed_keys])


def is_cluster_mode(submitted_settings: Mapping[str, str]) -> bool:
    """Return True if ``submitted_settings``, those of the JVM, show that the driver runs in the cluster."""
    return (
        submitted_settings.get("spark.submit.deployMode") == "cluster"
        or "spark.kubernetes.submitInDriver" in submitted_settings
    )


def get_fixed_keys(command: str, submitted_settings: Mapping[str, str]) -> set[str]:
    """Return the keys of the Spark settings that the configuration cannot override under spark-submit.

    Args:
        command: The JVM's command line.
        submitted_settings: The settings that the JVM started with, from both flags and defaults.
    """
    fixed_keys = set(_KEYS_FIXED_AT_LAUNCH)
    if is_cluster_mode(submitted_settings):
        # Such a driver receives flags and defaults in one file, and cannot tell them apart. Only SQL settings
        # can change a result, so the configuration overrides those and no others.
        fixed_keys.update(key for key in submitted_settings if not key.startswith("spark.sql."))
        return fixed_keys
    for flag, key in _KEYS_BY_FLAG.items():
        if re.search(rf" --{flag}[ =]", command):
            fixed_keys.add(key)
    fixed_keys.update(re.findall(r" (?:--conf|-c)[ =]([^\s=]+)=", command))
    return fixed_keys


@contextmanager
def move_secrets_to_file(settings: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Keep the sensitive ``settings`` off the command line of a JVM that the block launches.

    Every user of the machine can read a command line. The sensitive settings are written to a temporary
    properties file instead, which ``PYSPARK_SUBMIT_ARGS`` names until the block ends.

    Yields:
        The other settings, which the caller passes to the JVM.

    Raises:
        ConfigError: If ``spark.driver.extraJavaOptions`` is sensitive and cannot be split into arguments.
    """
    secret_settings = {key: value for key, value in settings.items() if is_sensitive_setting(key, value)}
    public_settings = {key: value for key, value in settings.items() if key not in secret_settings}
    *flags, primary_resource = shlex.split(os.environ.get(SUBMIT_ARGS_VARIABLE) or "pyspark-shell")

    with tempfile.TemporaryDirectory(prefix="armspark-") as directory:
        if _JAVA_OPTIONS_KEY in secret_settings:
            # Spark copies these options to the command line, so they are replaced by a Java @argfile.
            argument_file_path = Path(directory, "options")
            argument_file_path.write_text(_format_argument_file(secret_settings[_JAVA_OPTIONS_KEY]))
            secret_settings[_JAVA_OPTIONS_KEY] = json.dumps(f"@{argument_file_path}")

        # Spark reads this file instead of its default properties, so the file must include them.
        properties_path = Path(directory, "properties")
        properties_path.write_bytes(_read_default_properties(flags) + _format_properties(secret_settings))

        submit_args = shlex.join([*flags, _PROPERTIES_FILE_FLAG, str(properties_path), primary_resource])
        with _set_environment_variable(SUBMIT_ARGS_VARIABLE, submit_args):
            yield public_settings


def create_startup_error(output: str, hint: str, *, is_invalid_setting: bool = False) -> ArmsparkError:
    """Create the error for a Spark that did not start. It is a ``ConfigError`` if a setting is the cause.

    Args:
        output: The JVM's output, or the text of the exception.
        hint: The hint, unless a setting is the cause.
        is_invalid_setting: Whether the caller knows that a setting is the cause. If not, ``output`` decides.
    """
    relevant_lines = [line for line in output.splitlines() if not _IRRELEVANT_LINE_PATTERN.match(line)]
    cause = "\n".join(relevant_lines).strip()[:_MAX_CAUSE_LENGTH]
    cause = _EXCEPTION_CLASS_PREFIX_PATTERN.sub("", cause)
    message = f"Spark did not start. {cause}"
    if is_invalid_setting or _INVALID_SETTING_PATTERN.search(output):
        return ConfigError(
            ErrorCode.SPARK_SETTING_REJECTED,
            message,
            hint="Correct the setting under spark:, or the flag of spark-submit.",
        )
    return ArmsparkError(ErrorCode.SPARK_START_FAILED, message, hint=hint)


def _read_default_properties(submit_flags: list[str]) -> bytes:
    """Read the properties file that Spark would use with ``submit_flags``. It is empty if missing."""
    if _PROPERTIES_FILE_FLAG in submit_flags:
        path = Path(submit_flags[submit_flags.index(_PROPERTIES_FILE_FLAG) + 1])
    else:
        path = get_spark_conf_directory() / SPARK_DEFAULTS_FILE_NAME
    return path.read_bytes() if path.is_file() else b""


def _format_properties(settings: Mapping[str, str]) -> bytes:
    """Format ``settings`` as lines to append to a Java properties file."""
    lines = []
    for key, value in settings.items():
        escaped_value = json.dumps(value)[
            1:-1
        ]  # a properties file accepts JSON's escapes, without the quotes
        lines.append(f"\n{key}={escaped_value}")
    return "".join(lines).encode()


def _format_argument_file(java_options: str) -> str:
    """Format ``java_options`` as a Java argument file, with one quoted argument per line."""
    try:
        arguments = shlex.split(java_options)
    except ValueError as error:
        # The value is sensitive, so it is neither in the message nor in the fields.
        raise ConfigError(
            ErrorCode.SPARK_SETTING_REJECTED,
            f"spark: the value of {_JAVA_OPTIONS_KEY} cannot be split into arguments: {error}.",
            hint="Check its quotes and backslashes.",
            setting=_JAVA_OPTIONS_KEY,
        ) from error
    return "\n".join(json.dumps(argument, ensure_ascii=False) for argument in arguments)


def _get_or_launch_gateway(settings: Mapping[str, str]) -> Any:
    """Return the Py4J gateway to spark-submit's JVM, or else to one that is launched with ``settings``."""
    os.environ.setdefault("PYSPARK_DRIVER_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_DRIVER_MEMORY", DEFAULT_DRIVER_MEMORY)
    if is_spark_submit():
        return internals.connect_to_jvm({}, sys.stderr)
    with tempfile.TemporaryFile("w+") as captured_output:
        # The JVM's output is shown only if the user asks for Spark's log, or if the launch fails.
        output_file = sys.stderr if "spark.log.level" in settings else captured_output
        try:
            with _delay_keyboard_interrupt(), move_secrets_to_file(settings) as public_settings:
                return internals.connect_to_jvm(public_settings, output_file)
        except RuntimeError as error:
            captured_output.seek(0)
            hint = "Spark needs Java 25 (17 before Spark 4.2), on PATH or in JAVA_HOME, and valid settings."
            raise create_startup_error(captured_output.read(), hint) from error


@contextmanager
def _set_environment_variable(name: str, value: str) -> Iterator[None]:
    """Set an environment variable during the block, and then restore its previous state."""
    previous_value = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if previous_value is None:
            del os.environ[name]
        else:
            os.environ[name] = previous_value


@contextmanager
def _delay_keyboard_interrupt() -> Iterator[None]:
    """Defer SIGINT until the block ends.

    A JVM whose launch is interrupted cannot report its port, and then never exits.
    """
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread handles signals
        return
    interrupt_event = threading.Event()
    previous_handler = signal.signal(signal.SIGINT, lambda *_: interrupt_event.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if interrupt_event.is_set():
        raise KeyboardInterrupt
