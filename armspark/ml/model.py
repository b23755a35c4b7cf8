"""The fitted model: the interface of ``pyspark.ml.fpm.FPGrowthModel``."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.ml import Model
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NullType, StringType

from armspark.config.sections import LimitsConfig, RulesConfig
from armspark.engine.base import Broadcast
from armspark.engine.spark.engine import SparkEngine, create_spark_engine
from armspark.engine.spark.frames import apply_arrow_udf
from armspark.engine.spark.internals import to_arrow_type
from armspark.errors import ErrorCode, InputError, redact_causes
from armspark.ml.item_types import ItemType
from armspark.ml.params import FPGrowthParams, create_column_resolver
from armspark.ml.persistence import read_model_data, read_model_metadata, write_model_data
from armspark.model.vocabulary import Itemsets
from armspark.recommend.batch import compute_predictions
from armspark.recommend.index import RuleIndex, build_rule_index
from armspark.recommend.shards import broadcast_shards
from armspark.rules.output_tables import derive_output_tables


class FPGrowthModel(Model, FPGrowthParams, MLWritable, MLReadable["FPGrowthModel"]):
    """The frequent itemsets, from which rules are derived for the current value of ``minConfidence``.

    ``FPGrowth.fit`` and ``FPGrowthModel.load`` create it.

    Args:
        engine: The engine of the Spark session.
        itemsets: The frequent itemsets, with items as ``item_type`` encodes them.
        item_type: The element type of the column that was fitted.
    """

    __module__ = "armspark.ml"  # Spark stores this name in saved models

    def __init__(self, engine: SparkEngine, itemsets: Itemsets, item_type: ItemType) -> None:
        super().__init__()
        self._engine = engine
        self._itemsets = itemsets
        self._item_type = item_type
        self._rules_by_confidence: dict[float, _DerivedRules] = {}

    def __repr__(self) -> str:
        return f"FPGrowthModel: uid={self.uid}, numTrainingRecords={self._itemsets.segments.basket_counts[0]}"

    @property
    def freqItemsets(self) -> DataFrame:
        """The columns ``items`` and ``freq``."""
        itemsets = self._engine.to_frame(self._derive_rules().tables.itemsets)
        return itemsets.select(self._decode_column("items"), "freq")

    @property
    def associationRules(self) -> DataFrame:
        """The columns ``antecedent``, ``consequent`` (one item), ``confidence``, ``lift`` and ``support``."""
        rules = self._engine.to_frame(self._derive_rules().tables.rules)
        antecedent = self._decode_column("antecedent")
        consequent = self._decode_column("consequent")
        return rules.select(antecedent, consequent, "confidence", "lift", "support")

    def write(self) -> MLWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> MLReader[FPGrowthModel]:
        return _ModelReader()

    def _transform(self, dataset: DataFrame) -> DataFrame:
        input_type = self._resolve_item_type(dataset)
        baskets = dataset[self.getItemsCol()]
        if isinstance(input_type.data_type, NullType):  # the element type of the literal array()
            input_type = ItemType(StringType())
            baskets = baskets.cast("array<string>")
        else:
            self._validate_item_type(input_type)
        self._validate_prediction_column(dataset)

        vocabulary = self._itemsets.vocabulary
        predict = partial(compute_predictions, self._derive_rules().broadcast_indexes(), vocabulary)
        encoded_type = to_arrow_type(input_type.data_type) if input_type.is_native else pa.string()
        predictions = apply_arrow_udf(
            input_type.encode_items(baskets), pa.list_(encoded_type), predict, pa.list_(vocabulary.items.type)
        )
        return dataset.withColumn(self.getPredictionCol(), self._item_type.decode_items(predictions))

    def _validate_item_type(self, input_type: ItemType) -> None:
        if not input_type.is_compatible_with(self._item_type):
            column_name = self.getItemsCol()
            fitted_type_name = self._item_type.data_type.simpleString()
            raise InputError(
                ErrorCode.INVALID_COLUMN_TYPE,
                f"itemsCol: {column_name} holds {input_type.data_type.simpleString()} items, "
                f"but the model was fitted on {fitted_type_name}.",
                hint=f"Cast the column to array<{fitted_type_name}>.",
                setting="itemsCol",
                column=column_name,
                data_type=f"array<{input_type.data_type.simpleString()}>",
            )

    def _validate_prediction_column(self, dataset: DataFrame) -> None:
        column_name = self.getPredictionCol()
        if create_column_resolver(dataset).find_index(column_name) is not None:
            raise InputError(
                ErrorCode.DUPLICATE_COLUMN,
                f"predictionCol: the column {column_name} already exists.",
                hint="Drop it, or set another predictionCol.",
                setting="predictionCol",
                column=column_name,
            )

    def _decode_column(self, column_name: str) -> Column:
        return self._item_type.decode_items(F.col(column_name), should_sort=True).alias(column_name)

    def _derive_rules(self) -> _DerivedRules:
        """Return the rules for the current ``minConfidence``. They are derived once for each value."""
        min_confidence = self._require_proportion(self.minConfidence)
        if min_confidence not in self._rules_by_confidence:
            rules = _DerivedRules(self._engine, self._itemsets, min_confidence)
            self._rules_by_confidence[min_confidence] = rules
        return self._rules_by_confidence[min_confidence]


class _DerivedRules:
    """The tables and the index for one ``minConfidence``.

    Their broadcasts are never closed, because lazy DataFrames that use them may outlive the model.
    """

    def __init__(self, engine: SparkEngine, itemsets: Itemsets, min_confidence: float) -> None:
        config = RulesConfig.model_validate({"min_confidence": min_confidence, "max_consequent_length": 1})
        self.tables = derive_output_tables(engine, itemsets, "all", config, LimitsConfig().max_rules)
        self._engine = engine
        self._itemsets = itemsets
        self._indexes: Broadcast[RuleIndex] | None = None

    def broadcast_indexes(self) -> Broadcast[RuleIndex]:
        """Return the index of each shard. They are built on the first call."""
        if self._indexes is None:
            self._indexes = broadcast_shards(
                self._engine,
                self._itemsets.vocabulary,
                self.tables.rules.batches,
                self._estimate_rule_count(),
                "confidence",
                partial(build_rule_index, fill=False),
            )
        return self._indexes

    def _estimate_rule_count(self) -> int:
        """Return an upper bound if that fits in one shard, and otherwise count the rules in a pass."""
        # A consequent has one item, so an itemset gives at most as many rules as it has items.
        upper_bound = int(self._itemsets.trie.size.sum(dtype=np.int64))
        if upper_bound <= self._engine.tuning.max_shard_rules:
            return upper_bound
        task_row_counts = self.tables.rules.batches.map_partitions(lambda batches: [sum(map(len, batches))])
        return sum(task_row_counts.collect())


class _ModelWriter(MLWriter):
    def __init__(self, model: FPGrowthModel) -> None:
        super().__init__()
        self._model = model

    def save(self, path: str) -> None:
        if self.shouldOverwrite:  # MLWriter's implementation of this needs a JVM in the same process
            file_system = self._model._engine.file_system
            file_system.delete_path(file_system.qualify_path(path))
        self.saveImpl(path)

    def saveImpl(self, path: str) -> None:
        model = self._model
        DefaultParamsWriter(model).saveImpl(path)
        itemsets_table = model._derive_rules().tables.itemsets
        write_model_data(model._engine, path, itemsets_table, model._itemsets.segments, model._item_type)


class _ModelReader(MLReader[FPGrowthModel]):
    @redact_causes()
    def load(self, path: str) -> FPGrowthModel:
        engine = create_spark_engine(self.sparkSession)
        metadata = read_model_metadata(engine, path, FPGrowthModel)
        itemsets, item_type = read_model_data(engine, path)
        model = FPGrowthModel(engine, itemsets, item_type)._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(model, metadata)
        return model
