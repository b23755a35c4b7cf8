"""``armspark.mine`` on pandas, Polars, Arrow and paths."""

import datetime
import html
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import armspark
from armspark import ConfigError, ErrorCode, InputError
from tests.support import oracle
from tests.support.engines import on_spark
from tests.support.errors import raises_error
from tests.support.mining import parse_baskets, to_lines

BASKETS = parse_baskets("abc x2, ab x2, ac, b, d")
COLUMNS = {
    "order": [key for key, _ in to_lines(BASKETS)],
    "sku": [item for _, item in to_lines(BASKETS)],
}
THRESHOLDS = {"min_count": 2, "min_confidence": 0.6}
SETTINGS = {"basket": "order", "item": "sku", **THRESHOLDS}
SPARK_ONLY_SETTINGS = SETTINGS | {"item": {"expr": "lower(initcap(sku))"}}


def collect_rule_counts(result):
    """Return the count of each (antecedent, consequent), whichever library holds the rules."""
    rules = result.rules
    table = pa.Table.from_pandas(rules) if isinstance(rules, pd.DataFrame) else pa.table(rules)
    return {(tuple(row["antecedent"]), tuple(row["consequent"])): row["freq"] for row in table.to_pylist()}


def compute_expected_rule_counts(**overrides):
    expected = oracle.mine_baskets(BASKETS, **THRESHOLDS | overrides)
    return {sides: rule.freq for sides, rule in expected.rules.items()}


@pytest.fixture
def result_with_markup():
    """A result of two baskets, with an item that contains HTML and a note on a row without a key."""
    frame = pd.DataFrame({"order": [1, 1, 2, 2, None], "sku": ["<b>&", "tea", "<b>&", "tea", "x"]})
    return armspark.mine(frame, **SETTINGS)


@pytest.mark.parametrize(
    ("frame", "expected_type"),
    [
        pytest.param(pd.DataFrame(COLUMNS), pd.DataFrame, id="pandas"),
        pytest.param(pd.DataFrame(COLUMNS).astype("category"), pd.DataFrame, id="pandas_categorical"),
        pytest.param(
            pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"), pd.DataFrame, id="pandas_arrow"
        ),
        pytest.param(
            pd.DataFrame(COLUMNS).astype({"order": "UInt64", "sku": "string"}).set_index("order"),
            pd.DataFrame,
            id="pandas_key_in_index",
        ),
        pytest.param(
            pd.DataFrame(COLUMNS).sample(frac=1, random_state=1).assign(other=object()),
            pd.DataFrame,
            id="pandas_shuffled_with_object_column",
        ),
        pytest.param(pl.DataFrame(COLUMNS), pl.DataFrame, id="polars"),
        pytest.param(
            pl.DataFrame(COLUMNS).cast({"sku": pl.Categorical, "order": pl.UInt32}).lazy(),
            pl.DataFrame,
            id="polars_lazy_categorical",
        ),
        pytest.param(pa.table(COLUMNS), pa.Table, id="arrow"),
        pytest.param(
            pa.concat_tables([pa.table(COLUMNS)[:5], pa.table(COLUMNS)[5:]]), pa.Table, id="arrow_chunked"
        ),
        pytest.param(pa.record_batch(COLUMNS), pa.Table, id="arrow_record_batch"),
    ],
)
def test_mine_frame_returns_tables_of_same_library(frame, expected_type):
    result = armspark.mine(frame, **SETTINGS, where="`order` >= 0")

    assert isinstance(result.rules, expected_type)
    assert isinstance(result.itemsets, expected_type)
    assert collect_rule_counts(result) == compute_expected_rule_counts()
    assert len(result.itemsets) == 7
    assert result.baskets == 7


@pytest.mark.parametrize("path_type", ["directory", "glob", "list"])
def test_mine_path_returns_arrow_tables(tmp_path, path_type):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "log.txt", sep="|", index=False)
    paths = {"directory": tmp_path, "glob": str(tmp_path / "*.txt"), "list": [tmp_path / "log.txt"]}

    result = armspark.mine(paths[path_type], **SETTINGS, format="csv")

    assert isinstance(result.rules, pa.Table)
    assert collect_rule_counts(result) == compute_expected_rule_counts()


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_mine_list_column_reads_one_basket_per_row(library):
    frame = library.DataFrame({"skus": BASKETS})

    result = armspark.mine(frame, layout="baskets", item="skus", **THRESHOLDS)

    assert collect_rule_counts(result) == compute_expected_rule_counts()


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        pytest.param("int64", {}, id="dense"),
        pytest.param(pd.SparseDtype(bool, False), {"basket": "order"}, id="sparse_with_key"),
    ],
)
def test_mine_one_hot_crosstab_reads_one_basket_per_row(dtype, settings):
    keys = pd.Series(COLUMNS["order"], name="order") + 1
    frame = pd.crosstab(keys, pd.Series(COLUMNS["sku"])).astype(dtype)

    result = armspark.mine(frame, layout="one_hot", **settings, **THRESHOLDS)

    assert collect_rule_counts(result) == compute_expected_rule_counts()


def test_mine_mixed_integers_and_strings_reads_strings_and_nan_as_null():
    frame = pd.DataFrame({"order": [1, 1, "C2", "C2", np.nan], "sku": [85123, "85123A", 85123, np.nan, 7]})

    result = armspark.mine(frame, **SETTINGS)

    assert [(list(row.items), row.freq) for row in result.itemsets.itertuples()] == [(["85123"], 2)]
    (skipped_rows_note,) = result.notes
    assert "order" in skipped_rows_note
    assert re.findall(r"\d+", skipped_rows_note) == ["1"]


@pytest.mark.parametrize(
    ("settings", "expected_items"),
    [
        pytest.param({}, ["b"], id="default_utc"),
        pytest.param({"spark": {"spark.sql.session.timeZone": "Asia/Tokyo"}}, ["a"], id="tokyo"),
    ],
)
def test_mine_window_on_timestamps_uses_configured_time_zone(settings, expected_items):
    timestamps = [pd.Timestamp("2026-01-29 23:00", tz="UTC"), pd.Timestamp("2026-01-30 23:00", tz="UTC")]
    frame = pd.DataFrame({"order": [1, 2], "sku": ["a", "b"], "sold": timestamps})

    result = armspark.mine(
        frame,
        date=datetime.date(2026, 1, 30),
        window={"column": "sold", "days": 1},
        **SETTINGS | {"min_count": 1},
        **settings,
    )

    assert [list(items) for items in result.itemsets["items"]] == [expected_items]


def test_with_rules_overrides_only_given_keys_without_reading_input():
    frame = pd.DataFrame(COLUMNS)
    filters = {"max_consequent_length": 1, "consequent": {"none_of": ["a"]}}
    result = armspark.mine(frame, **SETTINGS, **filters)
    frame["sku"] = "overwritten"

    relaxed_result = result.with_rules(min_confidence=0.2)
    unfiltered_result = relaxed_result.with_rules(consequent=None, max_consequent_length=None)

    assert collect_rule_counts(relaxed_result) == compute_expected_rule_counts(**filters, min_confidence=0.2)
    assert collect_rule_counts(unfiltered_result) == compute_expected_rule_counts(min_confidence=0.2)
    assert collect_rule_counts(result) == compute_expected_rule_counts(**filters)


def test_with_rules_itemsets_key_raises_config_error():
    result = armspark.mine(pd.DataFrame(COLUMNS), **SETTINGS)

    with raises_error(ErrorCode.UNKNOWN_SETTING, ConfigError, setting="min_support"):
        result.with_rules(min_support=0.1)


def test_result_repr_shows_counts(result_with_markup):
    assert repr(result_with_markup) == "<armspark.Result: 2 baskets, 3 frequent itemsets at min_count 2>"


def test_result_html_shows_counts_notes_and_rules(result_with_markup):
    page = result_with_markup._repr_html_()

    (note,) = result_with_markup.notes
    assert "2 baskets" in page
    assert f"Note: {html.escape(note)}" in page
    assert re.search(r"<th[^>]*>Baskets with", page)
    assert "100.0%" in page


def test_result_html_escapes_items(result_with_markup):
    page = result_with_markup._repr_html_()

    assert "&lt;b&gt;&amp;" in page
    assert "<b>" not in page


def test_result_html_no_rules_names_thresholds(result_with_markup):
    page = result_with_markup.with_rules(min={"lift": 2})._repr_html_()

    assert "<table" not in page
    assert "min_support" in page
    assert "min_confidence" in page


@on_spark
def test_mine_pandas_frame_with_spark_only_sql_uses_active_session(engine):
    result = armspark.mine(pd.DataFrame(COLUMNS), **SPARK_ONLY_SETTINGS)

    assert collect_rule_counts(result) == compute_expected_rule_counts()


def test_mine_embedded_engine_with_spark_only_sql_raises_config_error():
    with raises_error(ErrorCode.SPARK_REQUIRED, ConfigError) as exception_info:
        armspark.mine(pd.DataFrame(COLUMNS), **SPARK_ONLY_SETTINGS, engine="embedded")

    assert "initcap()" in exception_info.value.fields["reason"]


@pytest.mark.parametrize(
    ("data", "code", "fields"),
    [
        pytest.param(BASKETS, ErrorCode.UNSUPPORTED_FORMAT, {"data_type": "list"}, id="list"),
        pytest.param(
            pd.Series(COLUMNS["sku"]), ErrorCode.UNSUPPORTED_FORMAT, {"data_type": "Series"}, id="series"
        ),
        pytest.param(pd.DataFrame(COLUMNS)[:0], ErrorCode.NO_BASKETS, {}, id="no_rows"),
        pytest.param(
            pd.DataFrame({"order": [1, 1], "sku": ["a", 1.5]}),
            ErrorCode.INCONSISTENT_COLUMN_TYPE,
            {"column": "sku"},
            id="mixed_types",
        ),
        pytest.param(
            pd.DataFrame({"order": [1, 1], "sku": [7, 7.5]}),
            ErrorCode.INVALID_ITEM,
            {"column": "sku", "value": 7.5},
            id="fractional_item",
        ),
        pytest.param(
            pd.DataFrame([[1, "a", "b"]], columns=["order", "sku", "sku"]),
            ErrorCode.DUPLICATE_COLUMN,
            {"column": "sku", "count": 2},
            id="duplicate_column",
        ),
        pytest.param(
            pl.DataFrame({"order": [1]}), ErrorCode.COLUMN_NOT_FOUND, {"column": "sku"}, id="missing_column"
        ),
    ],
)
def test_mine_invalid_data_raises_input_error(data, code, fields):
    with raises_error(code, InputError, **fields):
        armspark.mine(data, **SETTINGS)
