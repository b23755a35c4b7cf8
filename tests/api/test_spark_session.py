"""``armspark.mine`` and ``armspark.run`` on a Spark session that the caller owns."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality

import armspark
from armspark import ConfigError, ErrorCode, LimitError
from tests.support.engines import parametrize_engines
from tests.support.errors import raises_error
from tests.support.mining import parse_baskets, to_lines, write_config

COLUMN_SETTINGS = {"basket": "basket", "item": "item"}
ITEMSETS_SCHEMA = "items array<int>, size int, freq long, support double"
RULES_SCHEMA = (
    "antecedent array<int>, consequent array<int>, freq long, antecedent_freq long, consequent_freq long, "
    "baskets long, support double, confidence double, lift double, leverage double, conviction double"
)


def create_lines_frame(spark, baskets_text):
    return spark.createDataFrame(to_lines(parse_baskets(baskets_text)), "basket long, item string")


def get_session_state(spark):
    context = spark.sparkContext
    return {
        "settings": dict(spark.sql("SET").collect()),
        "persisted_rdd_count": context._jsc.getPersistentRDDs().size(),
        "job_description": context.getLocalProperty("spark.job.description"),
    }


def test_mine_integer_items_returns_documented_columns_with_input_type(spark):
    lines = [(1, 7), (1, 10), (2, 7), (2, 10), (3, 7), (4, 3)]
    frame = spark.createDataFrame(lines, "basket long, item int")
    expected_itemsets = spark.createDataFrame(
        [([7], 1, 3, 0.75), ([10], 1, 2, 0.5), ([7, 10], 2, 2, 0.5)], ITEMSETS_SCHEMA
    )
    expected_rules = spark.createDataFrame(
        [([10], [7], 2, 2, 3, 4, 0.5, 1.0, 4 / 3, 0.125, float("inf"))], RULES_SCHEMA
    )

    with armspark.mine(frame, **COLUMN_SETTINGS, min_count=2, min_confidence=0.9) as result:
        assert_df_equality(result.itemsets, expected_itemsets, ignore_row_order=True, ignore_nullable=True)
        assert_df_equality(result.rules, expected_rules, ignore_row_order=True, ignore_nullable=True)


def test_mine_success_and_failure_restore_session_state(spark):
    frame = create_lines_frame(spark, "abc x3, a")
    initial_state = get_session_state(spark)

    with armspark.mine(frame, **COLUMN_SETTINGS, min_count=2, min_confidence=1, chunks=2) as result:
        assert result.rules.count() == 9
    with raises_error(ErrorCode.TOO_MANY_ITEMSETS, LimitError, limit=3):
        armspark.mine(frame, **COLUMN_SETTINGS, min_count=2, min_confidence=1, max_itemsets=3)

    assert get_session_state(spark) == initial_state


def test_run_basket_in_several_files_is_joined_and_session_state_restored(spark, tmp_path):
    columns_by_date = {
        "2026-01-01": {"receipt": [1, 2], "sku": ["tea", "tea"]},
        "2026-01-02": {"receipt": [2, 1, 1], "sku": ["jam", "jam", "tea"]},
    }
    for date, columns in columns_by_date.items():
        directory = tmp_path / "log" / f"dt={date}"
        directory.mkdir(parents=True)
        pq.write_table(pa.table(columns), directory / "part.parquet")
    config = {
        "input": {"path": str(tmp_path / "log"), "basket": "receipt", "item": "sku"},
        "itemsets": {"min_support": 1},
        "rules": {"min_confidence": 1},
        "output": {"path": str(tmp_path / "out")},
        "spark": {"spark.sql.shuffle.partitions": 7},
    }
    initial_state = get_session_state(spark)

    run = armspark.run(spark, write_config(tmp_path, config), date="2026-01-02")

    assert get_session_state(spark) == initial_state
    assert armspark.latest(tmp_path / "out") == run.path
    rows = run.to_frame(spark, "itemsets").select("items", "freq").collect()
    assert sorted(map(tuple, rows)) == [(["jam"], 2), (["jam", "tea"], 2), (["tea"], 2)]


def test_mine_misspelled_keyword_suggests_nearest_keyword(spark):
    frame = create_lines_frame(spark, "a")

    with raises_error(
        ErrorCode.UNKNOWN_SETTING, ConfigError, setting="min_suport", suggestion="min_support"
    ) as exception_info:
        armspark.mine(frame, **COLUMN_SETTINGS, min_suport=0.5, min_confidence=1)

    assert "min_support" in exception_info.value.hint


def test_mine_spark_frame_on_embedded_engine_raises_config_error(spark):
    frame = create_lines_frame(spark, "ab x3, a x2")

    with raises_error(ErrorCode.SPARK_REQUIRED, ConfigError) as exception_info:
        armspark.mine(frame, **COLUMN_SETTINGS, min_count=2, min_confidence=1, engine="embedded")

    assert "DataFrame" in exception_info.value.fields["reason"]


def test_with_rules_returns_dataframes_until_parent_is_closed(spark):
    frame = create_lines_frame(spark, "ab x3, a x2")

    with armspark.mine(frame, **COLUMN_SETTINGS, min_count=2, min_confidence=1) as result:
        relaxed_result = result.with_rules(min_confidence=0.5)

        assert result.rules.count() == 1
        assert relaxed_result.rules.count() == 2
        assert "60.0%" in relaxed_result.with_rules(consequent={"only": "b"})._repr_html_()

    with raises_error(ErrorCode.RESULT_CLOSED):
        _ = relaxed_result.itemsets


@parametrize_engines("spark", slow=["connect"])
@pytest.mark.parametrize("top", [None, {"k": 2}], ids=["all", "top"])
def test_result_close_keeps_returned_dataframes_usable(session, monkeypatch, top):
    # The itemsets are then broadcast, like those of a large result, and close() releases the broadcast.
    monkeypatch.setattr("armspark.engine.spark.engine.MAX_INLINE_BYTES", 0)
    frame = create_lines_frame(session, "ab x3, a x2")

    with armspark.mine(frame, **COLUMN_SETTINGS, min_count=2, min_confidence=0.5, top=top) as result:
        rules = result.rules
        stricter_antecedents = result.with_rules(min_confidence=1).rules.select("antecedent")
        assert rules.count() == 2

    assert len(rules.collect()) == 2
    assert stricter_antecedents.count() == 1
    with raises_error(ErrorCode.RESULT_CLOSED):
        _ = result.rules  # accessed before close()
    with raises_error(ErrorCode.RESULT_CLOSED):
        _ = result.itemsets  # never accessed
