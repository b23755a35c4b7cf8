"""The directory of a saved model.

``metadata`` holds the class name and the parameters, in Spark's format. ``data`` is an armspark output
directory, whose one run holds the itemsets.
"""

import datetime
import json
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from armspark.config.sections import OutputConfig
from armspark.engine.base import LazyTable
from armspark.engine.spark.engine import SparkEngine
from armspark.engine.spark.internals import to_spark_type
from armspark.errors import ErrorCode, InputError
from armspark.ml.item_types import ItemType
from armspark.model.vocabulary import Itemsets, Segments
from armspark.store.itemset_reader import load_itemsets
from armspark.store.manifest import ModelManifest
from armspark.store.runs import open_run
from armspark.store.schemas import ITEMSETS_TABLE
from armspark.store.writer import RunWriter

_METADATA_DIRECTORY = "metadata"
_DATA_DIRECTORY = "data"
_OWNER_NAME = "FPGrowthModel.save"  # the manifest's job


def write_model_data(
    engine: SparkEngine,
    model_path: str,
    itemsets_table: LazyTable[pa.RecordBatch],
    segments: Segments,
    item_type: ItemType,
) -> None:
    """Publish a model's itemsets as a run.

    Args:
        engine: Writes the table.
        model_path: The model's directory.
        itemsets_table: All frequent itemsets.
        segments: The model's only segment, which has the basket count and the minimum count.
        item_type: The element type of the column that was fitted.
    """
    today = datetime.datetime.now(datetime.UTC).date()
    output_config = OutputConfig(path=f"{model_path}/{_DATA_DIRECTORY}")
    with RunWriter(engine, output_config, today, _OWNER_NAME) as writer:
        itemset_count = writer.write_table(ITEMSETS_TABLE, itemsets_table).row_count
        manifest = ModelManifest(
            baskets=int(segments.basket_counts[0]),
            min_count=int(segments.min_counts[0]),
            itemsets=itemset_count,
            settings={"itemsets": {"keep": "all"}, "item_type": item_type.to_json()},
        )
        writer.publish_run(manifest)


def read_model_data(engine: SparkEngine, model_path: str) -> tuple[Itemsets, ItemType]:
    """Return the itemsets and the item type of the model at ``model_path``, read through ``engine``."""
    run = open_run(f"{model_path}/{_DATA_DIRECTORY}", engine.file_system)
    itemsets = load_itemsets(run)
    saved_type = run.manifest["settings"].get("item_type")
    if saved_type:
        return itemsets, ItemType.from_json(saved_type)
    # A model of release 0.1.0 has no saved type. Its items are always native, so the table has their type.
    return itemsets, ItemType(to_spark_type(itemsets.vocabulary.items.type))


def read_model_metadata(engine: SparkEngine, model_path: str, model_class: type) -> dict[str, Any]:
    """Return the metadata that Spark's ``DefaultParamsWriter`` saved.

    Args:
        engine: Its session reads the file.
        model_path: The model's directory.
        model_class: The class that must have saved the model.

    Raises:
        InputError: If the metadata is corrupt, or names another class.
    """
    metadata_path = f"{model_path}/{_METADATA_DIRECTORY}"
    lines = engine.session.read.text(metadata_path)
    try:
        metadata: dict[str, Any] = json.loads(lines.collect()[0][0])
    except (ValueError, IndexError, Py4JJavaError, PySparkException) as error:
        raise InputError(
            ErrorCode.INVALID_MODEL,
            f"{metadata_path} is damaged.",
            hint="Restore it, or fit the model again.",
            path=metadata_path,
        ) from error

    class_name = metadata["class"]
    if class_name != f"{model_class.__module__}.{model_class.__name__}":
        raise InputError(
            ErrorCode.INVALID_MODEL,
            f"{model_path} holds a {class_name}, not a model that armspark saved.",
            hint="Load it with its own class, or fit it again with armspark.ml.FPGrowth.",
            path=model_path,
            value=class_name,
        )
    return metadata
