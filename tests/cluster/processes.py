"""Prepare the environment of the servers and drivers that these tests start, and inspect them."""

import ipaddress
import os
from pathlib import Path

import psutil
import pyspark

from tests.support.jvm import get_fast_startup_options
from tests.support.manual import REPOSITORY_ROOT

CLUSTER_SCRIPT = REPOSITORY_ROOT / "scripts/cluster"
SPARK_HOME = Path(pyspark.__file__).parent
LIGHTWEIGHT_JVM_OPTIONS = f"{get_fast_startup_options()} -XX:+UseSerialGC"
TIMEOUT_SECONDS = 600  # only ends a hang; no test is expected to come near it


def build_minimal_environment(*, without=()):
    """Return variables that locate Java and Spark but no Python package, except those in ``without``."""
    inherited_names = ("PATH", "JAVA_HOME", "HOME", "SPARK_SUBMIT_OPTS")
    variables = {name: os.environ[name] for name in inherited_names if name in os.environ}
    variables |= {"SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": "127.0.0.1", "LANG": "C.UTF-8"}
    return {name: value for name, value in variables.items() if name not in without}


def enforce_file_permissions(command):
    """Return ``command`` so that it cannot write to a read-only directory, even if the user is root."""
    if os.getuid() != 0:
        return command
    return ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all", *command]


def list_servers(directory):
    """Return the processes that scripts/cluster started in ``directory``."""
    return [psutil.Process(int(path.read_text())) for path in sorted(directory.glob("*.pid"))]


def assert_loopback_only(servers):
    """Assert that the processes ``servers`` listen on some address, and only on loopback addresses."""
    addresses = {
        ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:"))
        for server in servers
        for connection in server.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert addresses
    assert all(address.is_loopback for address in addresses), addresses
