"""The estimator: the interface of ``pyspark.ml.fpm.FPGrowth``, implemented with armspark's miner."""

from __future__ import annotations

from typing import Any

from pyspark import keyword_only
from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from armspark.config.sections import BasketsConfig, ItemsetsConfig
from armspark.engine.spark.engine import create_spark_engine
from armspark.inputs.log import open_dataset
from armspark.jobs.mining_steps import MiningParameters, mine_dataset
from armspark.ml.model import FPGrowthModel
from armspark.ml.params import FPGrowthParams
from armspark.model.vocabulary import Itemsets


class FPGrowth(Estimator[FPGrowthModel], FPGrowthParams, DefaultParamsWritable, DefaultParamsReadable):
    """Finds the frequent itemsets of a column of baskets.

    Args:
        minSupport: The fraction of baskets that makes an itemset frequent. With 0, one basket is enough.
        minConfidence: The confidence that a rule must reach. It can be changed on the fitted model.
        itemsCol: The array column that holds each basket. Its items may have any type.
        predictionCol: The column that the model's ``transform`` adds.
        numPartitions: Accepted for compatibility, and unused.
    """

    __module__ = "armspark.ml"  # Spark stores this name in saved pipelines

    _input_kwargs: dict[str, Any]  # set by keyword_only

    @keyword_only
    def __init__(
        self,
        *,
        minSupport: float = 0.3,
        minConfidence: float = 0.8,
        itemsCol: str = "items",
        predictionCol: str = "prediction",
        numPartitions: int | None = None,
    ) -> None:
        super().__init__()
        self.setParams(**self._input_kwargs)

    def setParams(self, **params: Any) -> FPGrowth:
        """Set any of the constructor's ``params``. A value of None is ignored."""
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def setMinSupport(self, value: float) -> FPGrowth:
        return self._set(minSupport=value)

    def setNumPartitions(self, value: int) -> FPGrowth:
        return self._set(numPartitions=value)

    def _fit(self, dataset: DataFrame) -> FPGrowthModel:
        min_support = self._require_proportion(self.minSupport)
        self._require_proportion(self.minConfidence)
        threshold = {"min_support": min_support} if min_support else {"min_count": 1}
        parameters = MiningParameters(ItemsetsConfig.model_validate(threshold))

        engine = create_spark_engine(dataset.sparkSession)
        item_type = self._resolve_item_type(dataset)
        baskets = dataset.select(item_type.encode_items(dataset[self.getItemsCol()]).alias("items"))
        transactions = open_dataset(engine, BasketsConfig(layout="baskets", item="items"), frame=baskets)
        itemsets = mine_dataset(engine, transactions, parameters).itemsets
        assert isinstance(itemsets, Itemsets)

        model = FPGrowthModel(engine, itemsets, item_type)._resetUid(self.uid)
        return self._copyValues(model)
