"""Which engine ``engine: auto`` selects, and which jobs ``engine: embedded`` rejects."""

import datetime
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.orc
import pytest

import armspark
from armspark import ConfigError, ErrorCode, InputError
from armspark.engine.factory import create_embedded_engine, get_spark_requirement
from armspark.jobs.registry import load_job_class
from tests.support.errors import raises_error
from tests.support.manual import REPOSITORY_ROOT

CONFIG_PATH = REPOSITORY_ROOT / "conf/textbook.yaml"
INPUT_OVERRIDE = f"input.path={REPOSITORY_ROOT}/conf/textbook.csv"


def get_spark_reason(*overrides, job_name="mine"):
    """Return why the textbook job would run on Spark, or None. Unlike ``armspark.run``, it starts nothing."""
    job_class = load_job_class(job_name)
    config = job_class.load_config(CONFIG_PATH, [INPUT_OVERRIDE, *overrides])
    job = job_class(create_embedded_engine(config.spark), config)
    return get_spark_requirement(config.engine, config.spark, None, job.check_engine_support)


def test_auto_engine_filter_and_time_zone_select_embedded():
    overrides = ["input.where=basket > 1 and item not like 'b%'", "spark.sql.session.timeZone=Asia/Tokyo"]

    assert get_spark_reason(*overrides) is None


@pytest.mark.parametrize(
    ("overrides", "expected_names"),
    [
        (["input.path=", "input.table=sales"], ["input.table"]),
        (["catalogue={table: products, item: sku}"], ["catalogue.table"]),
        (["output.table=analytics.basket"], ["output.table"]),
        (["input.path=hdfs:///sales"], ["input.path", "hdfs:"]),
        (["output.path=s3a://bucket/out"], ["output.path", "s3a:"]),
        (["input.where=pmod(hash(basket), 2) = 0"], ["input.where", "pmod()"]),
        (["input.item={expr: 'initcap(item)'}"], ["input.item", "initcap()"]),
    ],
)
def test_spark_only_setting_selects_spark_or_fails_on_embedded(overrides, expected_names):
    reason = get_spark_reason(*overrides)

    for name in expected_names:
        assert name in reason

    with raises_error(ErrorCode.SPARK_REQUIRED, ConfigError, reason=reason) as exception_info:
        armspark.run(None, CONFIG_PATH, overrides=[INPUT_OVERRIDE, *overrides, "engine=embedded"])

    assert reason in exception_info.value.message
    assert "engine: auto" in exception_info.value.hint


def test_auto_engine_rules_job_ignores_input_path():
    assert get_spark_reason("input.path=hdfs:///sales", job_name="rules") is None


def test_auto_engine_orc_timestamp_selects_spark_only_if_read(tmp_path):
    columns = {"basket": [1], "item": ["a"], "at": [datetime.datetime(2026, 1, 30)]}
    pyarrow.orc.write_table(pa.table(columns), tmp_path / "a.orc")

    assert get_spark_reason(f"input.path={tmp_path}") is None
    assert "ORC" in get_spark_reason(f"input.path={tmp_path}", "input.window={column: at, to: 2026-01-30}")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SPARK_REMOTE", "sc://127.0.0.1"),
        ("MASTER", "yarn"),
        ("PYSPARK_SUBMIT_ARGS", "--master yarn pyspark-shell"),
    ],
)
def test_cluster_environment_variable_selects_spark_unless_embedded(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)

    assert variable in get_spark_reason()
    assert get_spark_reason("engine=embedded") is None


@pytest.mark.parametrize(
    ("variable", "file_name", "text"),
    [
        ("SPARK_CONF_DIR", "spark-defaults.conf", "# spark.remote no\nspark.master yarn\n"),
        ("SPARK_CONF_DIR", "spark-defaults.conf", "spark.sql.session.timeZone=Asia/Tokyo\n"),
        ("HADOOP_CONF_DIR", "core-site.xml", "<name>fs.defaultFS</name>\n<value>hdfs://nn</value>"),
    ],
)
def test_site_configuration_selects_spark_unless_embedded(monkeypatch, tmp_path, variable, file_name, text):
    monkeypatch.setenv(variable, str(tmp_path))
    assert get_spark_reason() is None

    (tmp_path / file_name).write_text(text)

    assert file_name in get_spark_reason()
    assert get_spark_reason("engine=embedded") is None


@pytest.mark.parametrize(
    ("override", "expected_setting"),
    [("spark.executor.memory=2g", "spark.executor.memory"), ("engine=Spark", "engine: spark")],
)
def test_explicit_spark_setting_selects_spark(override, expected_setting):
    assert expected_setting in get_spark_reason(override)


def test_spark_submit_selects_spark_despite_embedded_setting(monkeypatch):
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "1")

    assert "spark-submit" in get_spark_reason("engine=embedded")


@pytest.mark.parametrize(
    ("condition", "expected_code"),
    [
        ("basket >", ErrorCode.INVALID_SQL),
        ("quantity > 0", ErrorCode.INVALID_SQL),
        ("rand() < 1", ErrorCode.NONDETERMINISTIC_SQL),
    ],
)
def test_auto_engine_invalid_sql_fails_without_selecting_spark(condition, expected_code):
    with raises_error(expected_code, InputError, setting="input.where"):
        get_spark_reason(f"input.where={condition}")


def test_embedded_job_needs_no_java_and_skips_unused_imports(tmp_path):
    program = (
        "import sys; from armspark.cli import main; "
        "status = main(sys.argv[1:]); print(*sys.modules); sys.exit(status)"
    )
    arguments = ["mine", "conf/textbook.yaml", "--set", f"output.path={tmp_path}"]
    environment = os.environ | {"PATH": ""}
    environment.pop("JAVA_HOME", None)
    # Compiling the kernels imports more of Numba, so a first run fills their cache.
    subprocess.run([sys.executable, "-m", "armspark", *arguments], cwd=REPOSITORY_ROOT, check=True)

    process = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        cwd=REPOSITORY_ROOT,
        env=environment,
        capture_output=True,
        text=True,
    )

    assert process.returncode == 0, process.stderr
    assert "embedded" in process.stderr.splitlines()[0]
    assert "17 itemsets" in process.stdout
    imported_modules = set(process.stdout.splitlines()[-1].split())
    assert "armspark.cli" in imported_modules
    assert not imported_modules & {"pyspark", "py4j", "pandas", "sqlglot", "numba.np.linalg"}
