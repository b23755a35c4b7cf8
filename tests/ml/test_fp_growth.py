"""``armspark.ml.FPGrowth``: parity with MLlib, parameters and errors."""

import doctest
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyspark
import pytest
from pyspark.ml import fpm

from armspark import ConfigError, ErrorCode, InputError
from armspark.ml import FPGrowth, FPGrowthModel
from tests.ml.frames import (
    assert_equivalent_frames,
    build_basket_frame,
    collect_itemsets,
    collect_predictions,
    fit_both_models,
)
from tests.recommend.brute_force import generate_baskets
from tests.support.engines import parametrize_engines
from tests.support.errors import raises_error

pytestmark = pytest.mark.slow


def get_param_values(estimator):
    """Return each parameter's value by its name. The value is None if the parameter is undefined."""
    return {
        param.name: estimator.getOrDefault(param) if estimator.isDefined(param) else None
        for param in estimator.params
    }


def list_accessors(ml_class):
    return {name for name in dir(ml_class) if name.startswith(("get", "set"))}


@pytest.fixture(scope="module")
def string_baskets(spark):
    return build_basket_frame(spark, ["ab"])


@pytest.fixture(scope="module")
def string_model(string_baskets):
    return FPGrowth().fit(string_baskets)


def test_model_changed_min_confidence_matches_mllib(spark):
    random_baskets = generate_baskets(seed=6, basket_count=62, items=range(2**60, 2**60 + 8))
    baskets = build_basket_frame(spark, [*random_baskets, [], [1], None], "bigint")

    model, mllib_model = fit_both_models(baskets, minSupport=0.0625, minConfidence=0.5)

    assert_equivalent_frames(model.freqItemsets, mllib_model.freqItemsets)
    for min_confidence in (0.5, 0.25):
        model.setMinConfidence(min_confidence)
        mllib_model.setMinConfidence(min_confidence)
        # MLlib's associationRules follow a new minConfidence only after a transform.
        assert_equivalent_frames(model.transform(baskets), mllib_model.transform(baskets))
        assert_equivalent_frames(model.associationRules, mllib_model.associationRules)


@parametrize_engines("spark", "connect", "serverless")
@pytest.mark.parametrize("max_shard_rules", [2_000_000, 3])
def test_transform_any_shard_count_returns_distinct_ranked_items_for_each_row(
    engine, session, tune_engine, monkeypatch, max_shard_rules
):
    tune_engine(max_shard_rules=max_shard_rules)
    monkeypatch.setattr("armspark.ml.fp_growth.create_spark_engine", lambda _session: engine)
    training_baskets = build_basket_frame(session, ["abc", "abc", "abc", "ac", "bc", "d"])
    new_baskets = build_basket_frame(session, ["ab", "a", "abc", "z", ["a", None, "a"], "", None])
    model = FPGrowth(minSupport=0.5, minConfidence=0.75).fit(training_baskets)

    predictions = collect_predictions(model, new_baskets)

    assert predictions == [["c"], ["c", "b"], [], [], ["c", "b"], [], []]


def test_fit_support_at_threshold_keeps_itemsets_without_repeats_or_nulls(spark):
    baskets = build_basket_frame(spark, [["b", "a", "b", None]] * 7 + ["c"] * 93)

    model = FPGrowth(minSupport=0.07).fit(baskets)  # in floating point, 0.07 * 100 > 7

    assert collect_itemsets(model.freqItemsets) == [(["a"], 7), (["a", "b"], 7), (["b"], 7), (["c"], 93)]


def test_fit_quotient_thresholds_matches_mllib(spark):
    baskets = build_basket_frame(spark, ["ab"] * 5 + ["a"])

    model, mllib_model = fit_both_models(baskets, minSupport=5 / 6, minConfidence=5 / 6)

    assert_equivalent_frames(model.freqItemsets, mllib_model.freqItemsets)
    assert_equivalent_frames(model.associationRules, mllib_model.associationRules)
    assert model.associationRules.count() == 2


@pytest.mark.parametrize("threshold", [Fraction(5, 6), np.float32(5 / 6), np.float64(5 / 6)], ids=repr)
def test_params_other_numeric_type_converts_to_equivalent_double(threshold):
    estimator = FPGrowth(minSupport=threshold).setMinConfidence(threshold)

    assert estimator.getMinSupport() == 5 / 6
    assert estimator.getMinConfidence() == 5 / 6


@pytest.mark.usefixtures("spark")  # MLlib's constructor needs a JVM
def test_params_defaults_and_accessors_match_mllib():
    estimator = FPGrowth().setParams(numPartitions=3)

    assert get_param_values(FPGrowth()) == get_param_values(fpm.FPGrowth())
    assert get_param_values(estimator) == get_param_values(fpm.FPGrowth(numPartitions=3))
    assert list_accessors(FPGrowth) == list_accessors(fpm.FPGrowth)
    assert list_accessors(FPGrowthModel) == list_accessors(fpm.FPGrowthModel)


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
def test_mllib_docstring_example_with_armspark_classes_passes(spark, tmp_path):
    docstring = fpm.FPGrowth.__doc__.replace('"data/', f'"{Path(pyspark.__file__).parent}/data/')
    namespace = {
        "spark": spark,
        "temp_path": str(tmp_path),
        "FPGrowth": FPGrowth,
        "FPGrowthModel": FPGrowthModel,
    }
    example = doctest.DocTestParser().get_doctest(docstring, namespace, "FPGrowth", None, 0)

    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)

    assert result.attempted > 10
    assert result.failed == 0


def test_model_repr_empty_and_null_baskets_matches_mllib(spark):
    baskets = build_basket_frame(spark, ["ab", "", None])

    model, mllib_model = fit_both_models(baskets)

    assert repr(model) == repr(mllib_model).replace(mllib_model.uid, model.uid)


def test_fit_min_support_above_one_raises_invalid_argument(string_baskets):
    with raises_error(ErrorCode.INVALID_ARGUMENT, ConfigError, setting="minSupport", value=3):
        FPGrowth(minSupport=3).fit(string_baskets)


def test_fit_scalar_items_column_raises_invalid_column_type(string_baskets):
    fields = {"setting": "itemsCol", "column": "id", "data_type": "int"}

    with raises_error(ErrorCode.INVALID_COLUMN_TYPE, InputError, **fields):
        FPGrowth(itemsCol="id").fit(string_baskets)


def test_fit_missing_items_column_raises_column_not_found(string_baskets):
    with raises_error(ErrorCode.COLUMN_NOT_FOUND, InputError, setting="itemsCol", column="skus"):
        FPGrowth(itemsCol="skus").fit(string_baskets)


def test_transform_incompatible_item_type_raises_invalid_column_type(string_model, string_baskets):
    struct_baskets = string_baskets.selectExpr("array(struct(id)) AS items")
    fields = {"setting": "itemsCol", "column": "items", "data_type": "array<struct<id:int>>"}

    with raises_error(ErrorCode.INVALID_COLUMN_TYPE, InputError, **fields) as error_info:
        string_model.transform(struct_baskets)

    assert "array<string>" in error_info.value.hint


@pytest.mark.parametrize("column", ["id", "ID"])
def test_transform_existing_prediction_column_raises_duplicate_column(string_model, string_baskets, column):
    with raises_error(ErrorCode.DUPLICATE_COLUMN, InputError, setting="predictionCol", column=column):
        string_model.transform(string_baskets, {string_model.predictionCol: column})
