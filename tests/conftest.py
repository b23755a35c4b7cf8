"""The fixtures that every test directory shares: Spark sessions, engines, public data and the command."""

import os
import socket
import sys
import uuid
from dataclasses import dataclass, replace

import pytest
from hypothesis import HealthCheck, settings

from armspark.cli import main
from armspark.engine.embedded import EmbeddedEngine
from armspark.jobs.registry import JOBS
from tests.support.engines import get_session
from tests.support.errors import parse_error_code
from tests.support.jvm import get_fast_startup_options
from tests.support.manual import REPOSITORY_ROOT

settings.register_profile(
    "armspark", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("armspark")

SPARK_FIXTURES = {"spark", "connect", "serverless", "viewfs"}
SLOW_TEST_TIMEOUT_SECONDS = 900  # pyproject.toml sets the timeout of the other tests
# The only settings that Databricks' serverless compute lets a session read or change.
SERVERLESS_SETTINGS = {
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
}


def pytest_configure():
    """Give every Spark driver that a test starts, in any process, the options for a fast start."""
    os.environ["SPARK_SUBMIT_OPTS"] = get_fast_startup_options()


def pytest_itemcollected(item):
    """Mark the tests that use the shared Spark session or public data, and set the slow tests' timeout."""
    requested_names = set(item.fixturenames)
    if hasattr(item, "callspec"):  # a parameter may name a fixture that the test requests later
        requested_names.update(str(value) for value in item.callspec.params.values())
    if requested_names & SPARK_FIXTURES:
        item.add_marker("shared_session")
    if "public_data" in requested_names:
        item.add_marker("slow")
    if item.get_closest_marker("slow"):
        item.add_marker(pytest.mark.timeout(SLOW_TEST_TIMEOUT_SECONDS))


@pytest.fixture(scope="session")
def connect_port():
    """A free port for the Spark Connect server, or None on Spark 3.5, which does not ship that server."""
    import pyspark

    if pyspark.__version__ < "4":
        return None
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory, connect_port):
    """A classic session. Its JVM also serves Spark Connect, on loopback."""
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    spark_settings = {
        "spark.driver.memory": "3g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -Xms1g",
        "spark.python.daemon.module": "armspark.engine.spark.daemon",  # new workers start faster
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    if connect_port:
        spark_settings["spark.plugins"] = "org.apache.spark.sql.connect.SparkConnectPlugin"
        spark_settings["spark.connect.grpc.binding.address"] = "127.0.0.1"
        spark_settings["spark.connect.grpc.binding.port"] = str(connect_port)
    if any(item.get_closest_marker("servers") for item in request.session.items):
        from tests.support.scripts import prepare_connector_settings

        spark_settings |= prepare_connector_settings()
    session = SparkSession.builder.master("local[2]").config(map=spark_settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def connect_url(spark, connect_port):
    if connect_port is None:
        pytest.skip("Spark 3.5 has no Connect server")
    return f"sc://127.0.0.1:{connect_port}"


@pytest.fixture(scope="session")
def connect_client(connect_url):
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession.builder.remote(connect_url).create()
    yield session
    session.stop()


@pytest.fixture
def connect(connect_client, monkeypatch):
    """A Spark Connect session. The variable tells PySpark which type of session is in use."""
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    return connect_client


@pytest.fixture
def serverless(connect, monkeypatch):
    """The same real server, behind a client that rejects what serverless compute rejects."""
    from pyspark.errors import AnalysisException

    def reject_call(*args, **kwargs):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] not supported on serverless compute")

    def limit_to_allowed_settings(method):
        def call_if_allowed(conf, key, *args):
            return method(conf, key, *args) if key in SERVERLESS_SETTINGS else reject_call()

        return call_if_allowed

    for name in ("persist", "cache", "unpersist", "localCheckpoint"):
        monkeypatch.setattr(type(connect.range(1)), name, reject_call)
    for name in ("isCached", "refreshTable"):
        monkeypatch.setattr(type(connect.catalog), name, reject_call)
    conf_class = type(connect.conf)
    for name in ("set", "unset"):
        monkeypatch.setattr(conf_class, name, limit_to_allowed_settings(getattr(conf_class, name)))

    get_any_setting = conf_class.get
    get_allowed_setting = limit_to_allowed_settings(get_any_setting)

    def get_setting(conf, key, *default):
        # PySpark's client reads other settings itself, so only armspark's calls are limited.
        is_called_by_armspark = "armspark" in sys._getframe(1).f_globals["__name__"]
        method = get_allowed_setting if is_called_by_armspark else get_any_setting
        return method(conf, key, *default)

    monkeypatch.setattr(conf_class, "get", get_setting)
    return connect


@pytest.fixture
def engine(request):
    """The embedded engine, or each one that a mark of ``tests.support.engines`` names."""
    name = getattr(request, "param", "embedded")
    if name == "embedded":
        return EmbeddedEngine(slot_count=2)

    from armspark.engine.spark.engine import create_spark_engine

    return create_spark_engine(request.getfixturevalue(name))


@pytest.fixture
def session(engine):
    """The engine's Spark session, or None."""
    return get_session(engine)


@pytest.fixture
def tune_engine(engine):
    """A function that changes the engine's ``Tuning``, so that a tiny job is split like a huge one."""

    def set_tuning(slot_count=None, **sizes):
        engine.tuning = replace(engine.tuning, **sizes)
        if slot_count:
            engine.slot_count = slot_count

    return set_tuning


@pytest.fixture
def viewfs(spark, tmp_path):
    """``tmp_path`` under a scheme that only Hadoop can access."""
    from armspark.engine.spark.settings import apply_sql_settings

    mount_table = uuid.uuid4().hex
    with apply_sql_settings(spark, {f"fs.viewfs.mounttable.{mount_table}.link./data": tmp_path.as_uri()}):
        yield f"viewfs://{mount_table}/data"


@pytest.fixture(params=["local", "viewfs"])
def store(request, tmp_path):
    """An engine and its path for ``tmp_path``: embedded on the local disk, then Spark through Hadoop."""
    if request.param == "local":
        return EmbeddedEngine(), str(tmp_path)

    from armspark.engine.spark.engine import create_spark_engine

    path = request.getfixturevalue("viewfs")
    return create_spark_engine(request.getfixturevalue("spark")), path


@pytest.fixture(scope="session")
def public_data():
    """The directory of the public data sets, which is beside the checkout."""
    directory = REPOSITORY_ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        reason = f"the public data sets are not in {directory}"
        if os.environ.get("CI") and not os.environ.get("ARMSPARK_NO_PUBLIC_DATA"):
            pytest.fail(reason)
        pytest.skip(reason)
    return directory


@dataclass(frozen=True)
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def error_code(self):
        return parse_error_code(self.err)


@pytest.fixture
def run_command(session, capsys):
    """A function that runs ``armspark`` in this process, and returns a ``CommandResult``.

    It asserts the exit status ``expected_status``, which is 0 by default. With a Spark engine, a job runs on
    the active session.
    """

    def run_armspark(*arguments, expected_status=0):
        command_line = [str(argument) for argument in arguments]
        if session and command_line[0] in JOBS:
            command_line += ["--set", "engine=spark"]
        status = main(command_line)
        output = capsys.readouterr()
        assert status == expected_status, output.err
        return CommandResult(status, output.out, output.err)

    return run_armspark
