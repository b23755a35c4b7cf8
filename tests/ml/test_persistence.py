"""Saving and loading the estimator and the model of ``armspark.ml``."""

import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline, PipelineModel, fpm
from pyspark.ml.feature import CountVectorizer, Tokenizer

from armspark import ErrorCode, InputError
from armspark.ml import FPGrowth, FPGrowthModel
from tests.ml.frames import (
    assert_equivalent_frames,
    build_basket_frame,
    collect_itemsets,
    collect_predictions,
)
from tests.recommend.brute_force import generate_baskets
from tests.support.engines import parametrize_engines
from tests.support.errors import raises_error
from tests.support.manual import REPOSITORY_ROOT

# A directory for each release. iterdir raises if they move, where a glob would silently skip their test.
STORED_MODEL_PATHS = sorted((REPOSITORY_ROOT / "tests/store/stored_models").iterdir())


def build_pipeline(estimator_class):
    tokenizer = Tokenizer(inputCol="text", outputCol="words")
    vectorizer = CountVectorizer(inputCol="words", outputCol="vector")
    estimator = estimator_class(itemsCol="words", predictionCol="next", minSupport=0.125)
    return Pipeline(stages=[tokenizer, vectorizer, estimator.setMinConfidence(0.5)])


def test_pipeline_saved_before_and_after_fit_matches_mllib(spark, tmp_path):
    baskets = generate_baskets(seed=7, basket_count=32)
    rows = [(index, " ".join(basket)) for index, basket in enumerate(baskets)]
    texts = spark.createDataFrame(rows, "id int, text string")

    build_pipeline(FPGrowth).save(str(tmp_path / "pipeline"))
    Pipeline.load(str(tmp_path / "pipeline")).fit(texts).save(str(tmp_path / "model"))
    model = PipelineModel.load(str(tmp_path / "model"))

    actual = model.transform(texts)
    expected = build_pipeline(fpm.FPGrowth).fit(texts).transform(texts)
    assert isinstance(model.stages[-1], FPGrowthModel)
    assert actual.columns == ["id", "text", "words", "vector", "next"]
    assert_equivalent_frames(actual.drop("vector"), expected.drop("vector"))


@parametrize_engines("spark", slow=["connect", "serverless"])
@pytest.mark.parametrize(("min_support", "expected_predictions"), [(0.0, [[2, 3], [1]]), (1.0, [[], []])])
def test_load_overwritten_and_moved_directory_restores_model(
    session, tmp_path, min_support, expected_predictions
):
    baskets = build_basket_frame(session, [[1, 2], [1, 2], [1, 3], [4]], "int")
    model = FPGrowth(minSupport=min_support).fit(baskets)
    model_directory = tmp_path / "model"
    model_directory.mkdir()
    model.write().overwrite().save(str(model_directory))
    moved_directory = model_directory.rename(tmp_path / "moved")

    loaded_model = FPGrowthModel.load(str(moved_directory))

    assert loaded_model.uid == model.uid
    assert loaded_model.getMinSupport() == min_support
    assert_df_equality(loaded_model.freqItemsets, model.freqItemsets, ignore_row_order=True)
    bigint_baskets = build_basket_frame(session, [[1], [3, 2**40]], "bigint")
    assert collect_predictions(loaded_model.setMinConfidence(0.1), bigint_baskets) == expected_predictions


@pytest.mark.parametrize("model_path", STORED_MODEL_PATHS, ids=lambda path: path.name)
def test_load_model_of_earlier_release_restores_itemsets_and_predicts(spark, model_path):
    model = FPGrowthModel.load(str(model_path))

    assert collect_itemsets(model.freqItemsets) == [(["bread"], 3), (["bread", "milk"], 2), (["milk"], 2)]
    assert collect_predictions(model, build_basket_frame(spark, [["bread"], ["jam"]])) == [["milk"], []]


@pytest.mark.usefixtures("spark")
def test_load_saved_estimator_raises_invalid_model(tmp_path):
    path = str(tmp_path / "estimator")
    FPGrowth().save(path)

    with raises_error(ErrorCode.INVALID_MODEL, InputError, path=path, value="armspark.ml.FPGrowth"):
        FPGrowthModel.load(path)


def test_load_truncated_metadata_raises_invalid_model(spark, tmp_path):
    model_directory = tmp_path / "model"
    metadata_directory = model_directory / "metadata"
    FPGrowth().fit(build_basket_frame(spark, [[1, 2]], "int")).save(str(model_directory))
    (metadata_file,) = metadata_directory.glob("part-*")
    metadata_file.write_bytes(metadata_file.read_bytes()[:20])

    with raises_error(ErrorCode.INVALID_MODEL, InputError, path=str(metadata_directory)):
        FPGrowthModel.load(str(model_directory))
