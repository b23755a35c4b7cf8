"""``armspark.ml`` accepts items of any Spark type. The items in this file are SQL expressions."""

import pyspark
import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import Vectors

from armspark.engine.spark.settings import apply_sql_settings
from armspark.ml import FPGrowth, FPGrowthModel
from tests.ml.frames import (
    build_basket_frame,
    collect_itemsets,
    collect_predictions,
    fit_both_models,
    sort_arrays_and_rows,
)
from tests.support.engines import parametrize_engines

# Each value differs from that of the session that saves the model.
LOADING_SESSION_SETTINGS = {
    "spark.sql.session.timeZone": "America/New_York",
    "spark.sql.ansi.enabled": str(pyspark.__version__ < "4").lower(),
    "spark.sql.jsonGenerator.ignoreNullFields": "false",
}
ALL_TYPES_STRUCT = """struct(
    true AS flag, 1Y AS tiny, 9007199254740993L AS `a.b`, 0.1F AS same, double('nan') AS same,
    4.9E-324D AS least, 0.00000001BD AS price, '"\\\\é' AS text, '' AS empty, NULL AS nothing,
    X'007F' AS bytes, date'1500-01-01' AS day, timestamp_micros({micros}) AS instant,
    timestamp_ntz'2026-03-08 02:30:00.000001' AS clock,
    INTERVAL '1 02:03:04.000005' DAY TO SECOND AS span, array(array(1.5D, NULL), NULL, array()) AS lists,
    map(date'2026-01-01', struct(1 AS n), date'2026-01-02', NULL) AS by_day
)"""


def build_three_item_frame(session, a, b, c):
    """Return the baskets ab, ba, cba, a and c, with ids from 0."""
    baskets = [[a, b], [b, a], [c, b, a], [a], [c]]
    queries = [
        f"SELECT {index} AS id, array({', '.join(basket)}) AS items" for index, basket in enumerate(baskets)
    ]
    return session.sql(" UNION ALL ".join(queries)).coalesce(1)


def format_array(session, *items):
    """Return the array of ``items``, cast to a string by Spark."""
    return session.sql(f"SELECT string(array({', '.join(items)}))").first()[0]


def assert_equal_frames(actual, expected):
    """Assert equal types and exactly equal rows, in any order of rows and of array elements."""
    assert actual.dtypes == expected.dtypes
    assert_df_equality(sort_arrays_and_rows(actual), sort_arrays_and_rows(expected), ignore_nullable=True)


@parametrize_engines("spark", slow=["connect"])
def test_saved_model_empty_and_blank_strings_are_distinct_items(session, tmp_path):
    baskets = build_basket_frame(session, [["", " ", "a"], ["", " ", "a"], [" a"]])
    FPGrowth(minSupport=0.3).fit(baskets).save(str(tmp_path / "model"))

    model = FPGrowthModel.load(str(tmp_path / "model"))

    single_items = collect_itemsets(model.freqItemsets.where("size(items) = 1"))
    assert single_items == [([""], 2), ([" "], 2), ([" a"], 1), (["a"], 2)]
    assert collect_predictions(model, build_basket_frame(session, [[""], ["a"]])) == [[" ", "a"], ["", " "]]


@pytest.mark.parametrize(
    ("items", "is_comparable_in_python"),
    [
        pytest.param(("10D", "0.1D + 0.2D", "0.3D"), True, id="double"),
        pytest.param(
            (
                "named_struct('a', 1, 'b', '')",
                "named_struct('a', 1, 'b', NULL)",
                "named_struct('a', 2, 'b', '')",
            ),
            False,
            id="struct",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            ("date'2026-01-30'", "date'1500-01-01'", "date'9999-12-31'"),
            True,
            id="date",
            marks=pytest.mark.slow,
        ),
        pytest.param(("array(1, 2)", "array(2, 1)", "array()"), True, id="array", marks=pytest.mark.slow),
        pytest.param(("0.1F", "float('inf')", "-1F"), True, id="float", marks=pytest.mark.slow),
    ],
)
def test_fit_encoded_item_type_matches_mllib(spark, items, is_comparable_in_python):
    baskets = build_three_item_frame(spark, *items)

    model, mllib_model = fit_both_models(baskets, minSupport=0.2, minConfidence=0.5)

    assert_equal_frames(model.freqItemsets, mllib_model.freqItemsets)
    # This comparison is exact, and lift can differ by rounding.
    assert_equal_frames(model.associationRules.drop("lift"), mllib_model.associationRules.drop("lift"))
    assert_equal_frames(model.transform(baskets), mllib_model.transform(baskets))
    if is_comparable_in_python:
        for row in model.freqItemsets.collect():
            assert row.items == sorted(row.items)


@parametrize_engines("spark", slow=["connect", "serverless"])
def test_saved_model_other_session_settings_preserves_item_types_and_values(session, tmp_path):
    a, b, c = (ALL_TYPES_STRUCT.format(micros=micros) for micros in (1, 2, 3))
    baskets = build_three_item_frame(session, a, b, c)
    FPGrowth(minSupport=0.6, minConfidence=0.7).fit(baskets).save(str(tmp_path / "model"))

    with apply_sql_settings(session, LOADING_SESSION_SETTINGS):
        model = FPGrowthModel.load(str(tmp_path / "model"))
        predictions = model.transform(baskets)
        pairs = model.freqItemsets.where("size(items) = 2")

        expected_type = dict(baskets.dtypes)["items"]
        assert dict(predictions.dtypes)["prediction"] == expected_type
        assert dict(model.associationRules.dtypes)["antecedent"] == expected_type
        assert pairs.selectExpr("string(items)").first()[0] == format_array(session, a, b)
        texts_by_id = dict(predictions.selectExpr("id", "string(prediction)").collect())
        assert texts_by_id == {0: "[]", 1: "[]", 2: "[]", 3: format_array(session, b), 4: "[]"}


@pytest.mark.parametrize(
    ("item", "equal_item", "other_item"),
    [
        pytest.param("0D", "-0D", "double('nan')", id="double"),
        pytest.param("true", "true", "false", id="boolean", marks=pytest.mark.slow),
        pytest.param(
            "map(1, 2, 3, 4)", "map(3, 4, 1, 2)", "map(1, 4, 3, 2)", id="map", marks=pytest.mark.slow
        ),
        pytest.param(
            "struct(int(NULL) AS n)",
            "struct(int(NULL) AS n)",
            "struct(0 AS n)",
            id="struct",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_fit_equal_values_count_as_one_item_and_nulls_are_ignored(spark, item, equal_item, other_item):
    basket_arrays = f"array({item}, NULL), array({equal_item}), array({other_item}), NULL"
    baskets = spark.sql(f"SELECT explode(array({basket_arrays})) AS items")

    model = FPGrowth(minSupport=0.1).fit(baskets)

    assert sorted(row.freq for row in model.freqItemsets.collect()) == [1, 2]
    assert repr(model) == f"FPGrowthModel: uid={model.uid}, numTrainingRecords=3"


@pytest.mark.slow
def test_saved_model_vector_items_predicts_vector(spark, tmp_path):
    dense_vector = Vectors.dense(0.1, 2)
    sparse_vector = Vectors.sparse(2, {1: 3})
    training_baskets = spark.createDataFrame([([dense_vector, sparse_vector],)], ["items"])
    FPGrowth().fit(training_baskets).save(str(tmp_path / "model"))
    model = FPGrowthModel.load(str(tmp_path / "model"))

    predictions = model.transform(spark.createDataFrame([([dense_vector],)], ["items"]))

    assert predictions.first().prediction == [sparse_vector]


@pytest.fixture(scope="module")
def struct_model(spark):
    return FPGrowth().fit(spark.sql("SELECT array(struct(1 AS sku), struct(2 AS sku)) AS items"))


def test_transform_struct_with_other_field_name_and_width_matches_by_position(spark, struct_model):
    baskets = spark.sql("SELECT array(struct(1L AS other)) AS items")

    prediction = struct_model.transform(baskets).first().prediction

    assert [item.sku for item in prediction] == [2]


def test_transform_untyped_empty_array_predicts_nothing(spark, struct_model):
    baskets = spark.sql("SELECT array() AS items")

    prediction = struct_model.transform(baskets).first().prediction

    assert prediction == []
