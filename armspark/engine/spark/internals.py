"""Every use of an undocumented Spark API. Tests call each function, to detect changes in new releases."""

import inspect
import subprocess
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession
from pyspark.sql.pandas import types as pandas_types
from pyspark.sql.types import DataType, StructField, StructType

from armspark.arrow import normalize_type

# Newer releases of Spark need a time zone to convert a timestamp type. Older ones accept none, and use UTC.
_TO_ARROW_TYPE_OPTIONS: dict[str, Any] = {}
if "timezone" in inspect.signature(pandas_types.to_arrow_type).parameters:
    _TO_ARROW_TYPE_OPTIONS["timezone"] = "UTC"


def to_arrow_type(spark_type: DataType) -> pa.DataType:
    """Convert ``spark_type`` to the normalized Arrow type. Raise ``TypeError`` if Arrow has no such type."""
    return normalize_type(pandas_types.to_arrow_type(spark_type, **_TO_ARROW_TYPE_OPTIONS))


def to_spark_type(arrow_type: pa.DataType) -> DataType:
    """Convert ``arrow_type`` to Spark's type. A timestamp without a time zone becomes ``TIMESTAMP_NTZ``."""
    return pandas_types.from_arrow_type(arrow_type, prefer_timestamp_ntz=True)


def to_spark_schema(schema: pa.Schema) -> StructType:
    """Convert the Arrow ``schema`` to Spark's. Every column is nullable."""
    return StructType([StructField(field.name, to_spark_type(field.type)) for field in schema])


def is_connect_session(session: SparkSession) -> bool:
    """Return True if ``session`` is a Spark Connect client, which has no JVM."""
    return not hasattr(session, "_jsc")


def get_java_class(session: SparkSession, class_name: str) -> Any:
    """Return the class with the fully qualified ``class_name`` from the JVM of the classic ``session``."""
    # This is one call to the JVM. Chained attribute access would be one for each component of the name.
    return getattr(session._jvm, class_name)


def create_hadoop_conf(session: SparkSession) -> Any:
    """Return a Hadoop ``Configuration`` that includes the settings of the classic ``session``."""
    return session._jsparkSession.sessionState().newHadoopConf()


def get_application_attempt(session: SparkSession) -> tuple[str, int] | None:
    """Return the application id and attempt number of ``session``, or None if its driver is not retried."""
    attempt_id = session._jsc.sc().applicationAttemptId()
    if not attempt_id.isDefined():
        return None
    return session.sparkContext.applicationId, int(attempt_id.get())


def format_file_statuses(session: SparkSession, statuses: Any) -> list[str]:
    """Return ``toString()`` of each element of ``statuses``, a Java array of ``FileStatus`` in ``session``.

    This takes a few calls to the JVM in total, where the getters take four per file.
    """
    if not statuses:
        return []
    scala_sequence = get_java_class(session, "scala.Predef").genericWrapArray(statuses)
    return scala_sequence.mkString("\0").split("\0")


def get_cost_plan(dataframe: Any) -> str:
    """Return the text that ``dataframe.explain("cost")`` prints."""
    if is_connect_session(dataframe.sparkSession):
        return str(dataframe._explain_string(mode="cost"))
    return str(dataframe._jdf.queryExecution().stringWithStats())


def pop_broadcast_value(broadcast: Any) -> Any:
    """Return the value of a Spark ``broadcast``, and clear its cache, which a worker would otherwise keep."""
    value = broadcast.value
    vars(broadcast).pop("_value", None)
    return value


def get_java_stack_trace(error: Exception) -> str:
    """Return the JVM's stack trace that PySpark attached to ``error``, or an empty string."""
    # Classic sessions and Spark Connect capitalize the attribute differently.
    return str(getattr(error, "_stackTrace", None) or getattr(error, "_stacktrace", None) or "")


def connect_to_jvm(settings: Mapping[str, str], output_file: Any) -> Any:
    """Return the Py4J gateway to the JVM. A JVM is launched unless one is running, such as spark-submit's.

    Args:
        settings: The Spark settings for a new JVM. They are visible on its command line.
        output_file: The open file that receives the stdout and stderr of a new JVM.
    """
    if SparkContext._gateway is None:
        conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
        popen_options = {"stdout": output_file, "stderr": subprocess.STDOUT}
        SparkContext._ensure_initialized(gateway=launch_gateway(conf, popen_options))
    return SparkContext._gateway


def get_submit_command(gateway: Any) -> str:
    """Return the main class and the arguments of the JVM behind ``gateway``, as one string."""
    return str(gateway.jvm.System.getProperty("sun.java.command") or "")


def fail_yarn_application(gateway: Any, exit_status: int, message: str, *, can_retry: bool) -> None:
    """Finish the YARN application master with the status FAILED, if the driver runs in its JVM.

    Args:
        gateway: The Py4J gateway to the driver's JVM.
        exit_status: The application's exit code.
        message: The application's diagnostics, which spark-submit prints.
        can_retry: Whether YARN may start another attempt.
    """
    jvm = gateway.jvm
    companion_object = getattr(getattr(jvm, "org.apache.spark.deploy.yarn.ApplicationMaster$"), "MODULE$")
    application_master = _get_private_field(companion_object, "master")
    if application_master is None:
        return  # the driver is in client mode, and was started from another application's container
    if not _get_private_field(application_master, "registered"):
        # YARN accepts a final status only from a registered master, which needs a started SparkContext.
        SparkContext(conf=SparkConf().set("spark.scheduler.minRegisteredResourcesRatio", "0"))
    if not can_retry:
        _get_private_field(application_master, "sparkConf").set("spark.yarn.maxAppAttempts", "1")
    failed_status = jvm.org.apache.hadoop.yarn.api.records.FinalApplicationStatus.FAILED
    application_master.finish(failed_status, exit_status, message)


def _get_private_field(scala_object: Any, field_name: str) -> Any:
    """Read a field by reflection. Scala prefixes some field names with the class name and ``$``."""
    declared_fields = scala_object.getClass().getDeclaredFields()
    (java_field,) = (field for field in declared_fields if field.getName().rpartition("$")[2] == field_name)
    java_field.setAccessible(True)
    return java_field.get(scala_object)
