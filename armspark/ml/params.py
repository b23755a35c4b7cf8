"""The parameters that ``FPGrowth`` and ``FPGrowthModel`` share. The camelCase names are MLlib's."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

from pyspark.errors import AnalysisException
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasPredictionCol
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType

from armspark.config.values import parse_exact_number
from armspark.engine.spark.engine import create_spark_engine
from armspark.errors import ConfigError, ErrorCode, InputError
from armspark.inputs.names import ColumnResolver
from armspark.ml.item_types import ItemType


def create_column_resolver(dataset: DataFrame) -> ColumnResolver:
    """Return a resolver for the column names of ``dataset``, with its session's case sensitivity."""
    engine = create_spark_engine(dataset.sparkSession)
    return ColumnResolver(dataset.columns, "The DataFrame", engine.is_case_sensitive)


def _define_param(name: str, description: str, converter: Callable[[Any], Any]) -> Param[Any]:
    return Param(Params._dummy(), name, description, converter)


def _convert_proportion(value: Any) -> float:
    """Convert a float32 or a fraction to the double with the same meaning. Spark saves parameters as JSON."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(parse_exact_number(value))
    return TypeConverters.toFloat(value)


class FPGrowthParams(HasPredictionCol):
    """The parameters of MLlib's ``FPGrowth``, with the same defaults."""

    itemsCol = _define_param("itemsCol", "the array column that holds each basket", TypeConverters.toString)
    minSupport = _define_param(
        "minSupport", "the fraction of baskets that makes an itemset frequent", _convert_proportion
    )
    minConfidence = _define_param(
        "minConfidence", "the confidence that a rule must reach", _convert_proportion
    )
    numPartitions = _define_param(
        "numPartitions", "unused: armspark partitions the work itself", TypeConverters.toInt
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(minSupport=0.3, minConfidence=0.8, itemsCol="items", predictionCol="prediction")

    def getItemsCol(self) -> str:
        return self.getOrDefault(self.itemsCol)

    def getMinSupport(self) -> float:
        return self.getOrDefault(self.minSupport)

    def getMinConfidence(self) -> float:
        return self.getOrDefault(self.minConfidence)

    def getNumPartitions(self) -> int:
        return self.getOrDefault(self.numPartitions)

    def setItemsCol(self, value: str) -> Self:
        return self._set(itemsCol=value)

    def setMinConfidence(self, value: float) -> Self:
        return self._set(minConfidence=value)

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def _resolve_item_type(self, dataset: DataFrame) -> ItemType:
        """Return the element type of ``itemsCol``. Raises ``InputError`` unless that is an array column."""
        column_name = self.getItemsCol()
        try:
            data_type = dataset.select(dataset[column_name].alias("items")).schema[0].dataType
        except AnalysisException:
            # The resolver's error lists the available columns. If it finds this one, Spark's error applies.
            create_column_resolver(dataset).require_index(column_name, "itemsCol")
            raise
        if not isinstance(data_type, ArrayType):
            raise InputError(
                ErrorCode.INVALID_COLUMN_TYPE,
                f"itemsCol must be an array, and {column_name} is {data_type.simpleString()}.",
                setting="itemsCol",
                column=column_name,
                data_type=data_type.simpleString(),
            )
        return ItemType(data_type.elementType)

    def _require_proportion(self, param: Param[float]) -> float:
        """Return the value of ``param``. Raises ``ConfigError`` if it is outside [0, 1]."""
        value = self.getOrDefault(param)
        if not 0 <= value <= 1:
            raise ConfigError(
                ErrorCode.INVALID_ARGUMENT,
                f"{param.name} must be between 0 and 1, not {value}.",
                setting=param.name,
                value=value,
            )
        return value
