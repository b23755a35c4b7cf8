"""Spark Connect against a real server, also with the limits of serverless compute."""

import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.errors import AnalysisException

import armspark
from armspark import ConfigError, ErrorCode
from armspark.engine.base import measure_serialized_size
from armspark.engine.spark.settings import apply_sql_settings
from tests.support.engines import parametrize_engines
from tests.support.errors import raises_error
from tests.support.manual import REPOSITORY_ROOT
from tests.support.mining import build_frame, mine_counts, parse_baskets, to_lines

CONFIG_PATH = REPOSITORY_ROOT / "conf/textbook.yaml"
INPUT_OVERRIDE = f"input.path={REPOSITORY_ROOT}/conf/textbook.csv"
TEXTBOOK_RULE_COUNT = 40
MAX_MESSAGE_BYTES = 128 << 20


@parametrize_engines("connect", slow=["serverless"])
def test_mine_connect_dataframe_returns_dataframes(engine, session):
    frame = build_frame(engine, to_lines(parse_baskets("ab x3, a, c")))
    expected = session.createDataFrame(
        [(["b"], ["a"], 3)], "antecedent array<string>, consequent array<string>, freq long"
    )

    with armspark.mine(
        frame, basket="basket", item="item", where="basket >= 0", min_count=2, min_confidence=1
    ) as result:
        assert_df_equality(result.rules.select(*expected.columns), expected)


@parametrize_engines("connect", slow=["serverless"])
def test_run_connect_session_publishes_run(session, tmp_path):
    run = armspark.run(session, CONFIG_PATH, overrides=[INPUT_OVERRIDE, f"output.path={tmp_path}"])

    assert run.manifest["engine"] == "connect"
    assert run.to_frame(session, "rules").count() == TEXTBOOK_RULE_COUNT
    assert armspark.latest(tmp_path) == run.path


@pytest.mark.slow
@parametrize_engines("connect", "serverless")
def test_run_table_input_publishes_catalog_views(session, tmp_path):
    session.sql("CREATE OR REPLACE TEMP VIEW sold AS VALUES (1, 'a'), (1, 'b'), (2, 'a') t(basket, item)")
    overrides = [
        "input.path=",
        "input.table=sold",
        "itemsets.min_count=1",
        f"output.path={tmp_path}",
        "output.table=remote.basket",
    ]

    armspark.run(session, CONFIG_PATH, overrides=overrides)

    assert session.table("remote.basket_rules").count() == 2
    session.sql("DROP DATABASE remote CASCADE")


@pytest.mark.slow
@pytest.mark.parametrize("url_source", ["SPARK_REMOTE", "spark.remote"])
def test_command_remote_url_runs_on_server_without_java(connect_url, tmp_path, url_source):
    overrides = [INPUT_OVERRIDE, f"output.path={tmp_path}"]
    environment = os.environ | {"PATH": ""}
    environment.pop("JAVA_HOME", None)
    if url_source == "SPARK_REMOTE":
        environment[url_source] = connect_url
    else:
        overrides.append(f"{url_source}={connect_url}")

    process = subprocess.run(
        [sys.executable, "-m", "armspark", "mine", CONFIG_PATH, "--set", *overrides],
        env=environment,
        capture_output=True,
        text=True,
    )

    assert process.returncode == 0, process.stderr
    engine_line = process.stderr.splitlines()[0]
    assert "connect" in engine_line
    assert url_source in engine_line
    assert pq.read_table(tmp_path / "latest/rules").num_rows == TEXTBOOK_RULE_COUNT
    assert json.loads((tmp_path / "latest/manifest.json").read_text())["engine"] == "connect"


@pytest.mark.slow
@parametrize_engines("serverless")
def test_mine_trie_over_message_limit_reaches_tasks(engine):
    items = [f"part {index:02}" for index in range(23)]
    frame = build_frame(engine, to_lines([items, items]))
    sides = {"antecedent": {"only": items[:2]}, "consequent": {"only": items[22]}}

    with armspark.mine(frame, basket="basket", item="item", min_count=2, min_confidence=1, **sides) as result:
        assert measure_serialized_size(result._mining_result.itemsets) > MAX_MESSAGE_BYTES
        assert result.itemsets.where("freq = 2").count() == 2**23 - 1
        assert result.rules.count() == 3


@pytest.mark.slow
@parametrize_engines("connect")
def test_map_partitions_closure_over_message_limit_runs(engine):
    payload = bytes(130 << 20)

    def add_payload_length(task_indices):
        return [len(payload) + task_index for task_index in task_indices]

    values = engine.create_tasks(2).map_partitions(add_payload_length).collect()

    assert values == [len(payload), len(payload) + 1]


@parametrize_engines("connect")
def test_mine_read_only_ignore_corrupt_files_raises_config_error(engine, session):
    key = "spark.sql.files.ignoreCorruptFiles"

    def reject_setting(*args):
        raise AnalysisException("cannot be set")

    # The patch must end before apply_sql_settings restores the setting.
    with apply_sql_settings(session, {key: "true"}), pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(session.conf), "set", reject_setting)

        with raises_error(ErrorCode.SPARK_SETTING_REJECTED, ConfigError, setting=key, value="true"):
            mine_counts(engine, ["ab"], min_count=1, min_confidence=1)
