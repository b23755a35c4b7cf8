"""Write the configuration of a single-node HDFS and YARN cluster that listens on free loopback ports.

Usage: hadoop_conf.py HADOOP_DIRECTORY

The files are written to HADOOP_DIRECTORY/conf. The servers store their data in sibling directories.
"""

import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from xml.sax.saxutils import escape

HOST = "127.0.0.1"
EPHEMERAL_ADDRESS = f"{HOST}:0"  # The server picks the port. For addresses that no client has to configure.


def build_properties(
    hadoop_directory: Path, reserve_address: Callable[[], str]
) -> dict[str, dict[str, object]]:
    """Return the Hadoop properties of each configuration file, by file name without its extension.

    Args:
        hadoop_directory: The parent of the servers' data and log directories.
        reserve_address: Returns a different unused "host:port" on each call.
    """
    return {
        "core-site": {
            "fs.defaultFS": f"hdfs://{reserve_address()}",
            "hadoop.tmp.dir": hadoop_directory / "data",
        },
        "hdfs-site": {
            "dfs.replication": 1,
            "dfs.datanode.hostname": HOST,
            "dfs.namenode.safemode.extension": 0,
            "dfs.namenode.http-address": EPHEMERAL_ADDRESS,
            "dfs.datanode.address": EPHEMERAL_ADDRESS,
            "dfs.datanode.http.address": EPHEMERAL_ADDRESS,
            "dfs.datanode.ipc.address": EPHEMERAL_ADDRESS,
        },
        "yarn-site": {
            "yarn.resourcemanager.hostname": HOST,
            "yarn.resourcemanager.address": reserve_address(),
            "yarn.resourcemanager.scheduler.address": reserve_address(),
            "yarn.resourcemanager.resource-tracker.address": reserve_address(),
            "yarn.resourcemanager.webapp.address": reserve_address(),
            "yarn.resourcemanager.admin.address": EPHEMERAL_ADDRESS,
            "yarn.resourcemanager.am.max-attempts": 3,
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
            "yarn.scheduler.minimum-allocation-mb": 128,
            "yarn.scheduler.maximum-allocation-mb": 16384,
            "yarn.nodemanager.hostname": HOST,
            "yarn.nodemanager.address": EPHEMERAL_ADDRESS,
            "yarn.nodemanager.localizer.address": EPHEMERAL_ADDRESS,
            "yarn.nodemanager.webapp.address": reserve_address(),
            "yarn.nodemanager.resource.memory-mb": 16384,
            "yarn.nodemanager.log-dirs": hadoop_directory / "containers",
            "yarn.nodemanager.env-whitelist": "JAVA_HOME,HADOOP_CONF_DIR,PATH,LANG,SPARK_LOCAL_IP",
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
            # Kill a container that exceeds its physical memory limit. With memory.enforced, YARN would
            # delegate that to cgroups, which are disabled. Virtual memory is unlimited, as on most clusters.
            "yarn.nodemanager.pmem-check-enabled": "true",
            "yarn.nodemanager.resource.memory.enforced": "false",
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.nodemanager.container-monitor.interval-ms": 500,
        },
        "capacity-scheduler": {
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": 100,
            "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
        },
    }


def format_configuration_xml(properties: dict[str, object]) -> str:
    """Return the contents of a Hadoop configuration file."""
    lines = ["<configuration>"]
    for name, value in properties.items():
        lines.append(f"<property><name>{name}</name><value>{escape(str(value))}</value></property>")
    lines.append("</configuration>")
    return "\n".join(lines) + "\n"


def main(hadoop_directory: Path) -> None:
    # The sockets stay open until all ports are chosen, so that no port is chosen twice.
    with ExitStack() as open_sockets:

        def reserve_address() -> str:
            server_socket = open_sockets.enter_context(socket.create_server((HOST, 0)))
            _, port = server_socket.getsockname()
            return f"{HOST}:{port}"

        properties_by_file = build_properties(hadoop_directory, reserve_address)

    conf_directory = hadoop_directory / "conf"
    conf_directory.mkdir(parents=True, exist_ok=True)
    for file_stem, properties in properties_by_file.items():
        (conf_directory / f"{file_stem}.xml").write_text(format_configuration_xml(properties))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
