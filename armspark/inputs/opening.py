"""Open the path or the table of a configuration's section, or a caller's data frame."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from armspark.config.sections import InputConfig, SourceConfig
from armspark.engine.base import Engine
from armspark.engine.factory import require_spark_engine
from armspark.errors import InputError
from armspark.inputs.columnar_files import ColumnarFiles
from armspark.inputs.file_scan import Folder
from armspark.inputs.file_source import FileSource
from armspark.inputs.in_memory import InMemory, detect_frame_library
from armspark.inputs.listing import Listing, list_files
from armspark.inputs.log_files import format_of, partition_of
from armspark.inputs.names import ColumnResolver
from armspark.inputs.source import Source
from armspark.inputs.window import Window

logger = logging.getLogger(__name__)


def open_source(
    engine: Engine, config: SourceConfig, section: str, named: Sequence[str], window: Window | None = None
) -> tuple[Source, Window | None]:
    """Open rows that have the ``named`` columns.

    Partitions outside the window are left out, and the window comes back knowing the order of their dates.
    """
    if config.table:
        spark = require_spark_engine(engine, f"{section}.table is in Spark's catalog")
        logger.debug("Reader: Spark, for the catalog table %s", config.table)
        from armspark.inputs.catalog_table import open_table

        return open_table(spark, config.table, section, window)
    for path in config.path:
        engine.require_path_access(path, f"{section}.path")

    def opened(listing: Listing) -> FileSource:
        return _of_format(Folder(engine, origin_of(config), listing), config, section, named)

    listing = list_files(engine, config.path, section)
    try:
        inside, ordered = _in_window(engine, listing, window)
    except InputError:
        # The folder may be a load's date, beside the files' own column of that name.
        if not (listing.outer and (hidden := opened(replace(listing, files=listing.files[-1:])).own_outer)):
            raise
    else:
        if not (hidden := (source := opened(inside)).own_outer):
            return source, ordered
    inside, ordered = _in_window(engine, listing.without(hidden), window)
    return opened(inside), ordered


def open_frame(engine: Engine, data: Any) -> Source:
    if detect_frame_library(data) != "pyspark":
        logger.debug("Reader: Arrow, for a %s in memory", type(data).__name__)
        return InMemory(engine, data)
    spark = require_spark_engine(engine, "it reads a Spark DataFrame")
    logger.debug("Reader: Spark, for a DataFrame")
    from armspark.inputs.by_spark import FrameSource, SparkFrame

    return FrameSource(SparkFrame.from_dataframe(spark, data, "the DataFrame"), "The DataFrame")


def origin_of(config: SourceConfig) -> str:
    return config.table or ", ".join(config.path) or "The DataFrame"


def _in_window(engine: Engine, listing: Listing, window: Window | None) -> tuple[Listing, Window | None]:
    # A timestamp's day depends on the time zone, so its rows are chosen one by one.
    dated = [name for name, kind in listing.partitions.items() if not pa.types.is_timestamp(kind)]
    if (
        not window
        or ColumnResolver(dated, "The path", engine.is_case_sensitive).find_index(window.column) is None
    ):
        return listing, window
    days = [partition_of(file, window.column) for file in listing.files]
    window, inside = window.choose_partitions(set(days))
    # Files of no day stay too, so that their rows are reported.
    files = [file for file, day in zip(listing.files, days, strict=True) if day is None or day in inside]
    return replace(listing, files=files), window


def _of_format(folder: Folder, config: SourceConfig, section: str, named: Sequence[str]) -> FileSource:
    kind = "parquet" if folder.listing.is_delta else config.format or format_of(folder.files, section)
    logger.debug(
        "%s.path: %d files to read, of format %s, with the partition columns %s",
        section,
        len(folder.files),
        kind,
        list(folder.partitions),
    )
    if kind in ("parquet", "orc"):
        return ColumnarFiles(folder, kind)
    from armspark.inputs.basket_files import BasketFiles
    from armspark.inputs.csv_files import CsvFiles
    from armspark.inputs.json_files import JsonFiles
    from armspark.inputs.text import Decoding

    decimal = config.decimal if isinstance(config, InputConfig) else None
    decoding = Decoding(config.encoding, kind == "xlsx", config.separator or ",", decimal or ".")
    every_column = isinstance(config, InputConfig) and config.has_item_columns
    if kind == "json":
        return JsonFiles(folder, decoding, every_column)
    if isinstance(config, InputConfig) and config.is_basket_per_line:
        return BasketFiles(folder, decoding, config)
    in_paths = ColumnResolver(list(folder.partitions), folder.origin, folder.engine.is_case_sensitive)
    in_header = [name for name in named if in_paths.find_index(name) is None]
    return CsvFiles(folder, decoding, config.separator, in_header, every_column)
