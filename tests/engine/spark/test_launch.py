"""How settings reach a JVM that armspark or spark-submit launches."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from armspark.engine.spark.launch import get_fixed_keys
from tests.support.manual import REPOSITORY_ROOT
from tests.support.mining import write_config

TIME_ZONE_KEY = "spark.sql.session.timeZone"
SPARK_SUBMIT_PATH = Path(sys.executable).parent / "spark-submit"

# Takes Spark settings and property names as JSON. It prints the JVM's system properties of those names as
# JSON, and keeps the JVM running until it reads a line.
PRINT_PROPERTIES_PROGRAM = """
import json, sys
from armspark.engine.spark.session import open_job_session

settings, names = json.loads(sys.argv[1])
with open_job_session(settings, None, enable_hive=False) as spark:
    columns = [f"reflect('java.lang.System', 'getProperty', '{name}')" for name in names]
    values = spark.sql("SELECT " + ", ".join(columns)).first()
    print(json.dumps(dict(zip(names, values))), flush=True)
    input()
"""


@pytest.fixture
def spark_defaults_path(tmp_path, monkeypatch):
    """The path for a site's spark-defaults.conf. The working directory becomes ``tmp_path``."""
    monkeypatch.chdir(tmp_path)
    Path("site").mkdir()
    return Path("site/spark-defaults.conf")


def list_descendant_command_lines(process_id):
    command_lines = []
    for child in psutil.Process(process_id).children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # the JVM runs short-lived commands
            command_lines.append(" ".join(child.cmdline()))
    return command_lines


@pytest.mark.slow
@pytest.mark.parametrize("master_key", ["spark.master", "spark.remote"])
def test_launch_secret_settings_reach_jvm_but_not_command_line(spark_defaults_path, connect_port, master_key):
    if master_key == "spark.remote" and not connect_port:
        pytest.skip("Spark 3.5 has no Connect server")
    spark_defaults_path.write_text("spark.site default")
    settings = {
        master_key: "local[2]",
        "spark.driver.extraJavaOptions": "-XX:+UseG1GC -Dpassword='SECRET 1'",
        "spark.my.key": "SECRET=é",
    }
    expected_properties = {"password": "SECRET 1", "spark.my.key": "SECRET=é", "spark.site": "default"}

    process = subprocess.Popen(
        [sys.executable, "-c", PRINT_PROPERTIES_PROGRAM, json.dumps([settings, list(expected_properties)])],
        env=os.environ | {"SPARK_CONF_DIR": "site"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    properties_json = process.stdout.readline()
    command_lines = list_descendant_command_lines(process.pid)
    process.communicate("\n")

    assert process.returncode == 0
    assert json.loads(properties_json) == expected_properties
    assert any("java" in command_line for command_line in command_lines)
    assert not any("SECRET" in command_line for command_line in command_lines)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "expected_time_zone", "expected_day"),
    [
        (["--properties-file", "site/spark-defaults.conf"], "Asia/Tokyo", "2026-01-31"),
        (["--name", "rules for UTC"], "Asia/Tokyo", "2026-01-31"),
        (["--conf", f"{TIME_ZONE_KEY}=UTC"], "UTC", "2026-01-30"),
    ],
    ids=["properties_file", "site_defaults", "conf_flag"],
)
def test_spark_submit_configured_time_zone_overrides_defaults_but_not_flag(
    spark_defaults_path, tmp_path, flags, expected_time_zone, expected_day
):
    spark_defaults_path.write_text(f"{TIME_ZONE_KEY} UTC")
    Path("log.csv").write_text("order,sku,at\n1,tea,2026-01-30 23:30\n1,jam,2026-01-30 23:30\n")
    config = {
        "input": {"path": "log.csv", "basket": "order", "item": "sku"},
        "itemsets": {"min_count": 1},
        "rules": {"min_confidence": 0.5},
        "output": {"path": "out"},
    }
    config_path = write_config(tmp_path, config)
    overrides = [
        f"{TIME_ZONE_KEY}=Asia/Tokyo",
        "input.segment_by={expr: to_date(timestamp(at || ':00Z')) AS day}",
    ]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
    if "--properties-file" not in flags:
        environment["SPARK_CONF_DIR"] = "site"

    command = [SPARK_SUBMIT_PATH, *flags, REPOSITORY_ROOT / "jobs/mine.py", config_path, "--set", *overrides]
    subprocess.run(command, env=environment, check=True)

    manifest = json.loads(Path("out/latest/manifest.json").read_text())
    assert manifest["segments"][0]["values"] == {"day": expected_day}
    assert manifest["time_zone"] == expected_time_zone
    assert manifest["settings"]["spark"][TIME_ZONE_KEY] == expected_time_zone
    has_override_note = any(TIME_ZONE_KEY in note and "Asia/Tokyo" in note for note in manifest["notes"])
    assert has_override_note == (expected_time_zone == "UTC")


@pytest.mark.parametrize(
    "mode_settings", [{"spark.submit.deployMode": "cluster"}, {"spark.kubernetes.submitInDriver": "true"}]
)
def test_get_fixed_keys_cluster_mode_excludes_sql_settings(mode_settings):
    submitted_settings = {TIME_ZONE_KEY: "UTC", "spark.executor.memory": "4g", **mode_settings}

    fixed_keys = get_fixed_keys("ApplicationMaster --properties-file f", submitted_settings)

    assert TIME_ZONE_KEY not in fixed_keys
    assert "spark.executor.memory" in fixed_keys
