"""A wrapper around DataFrames, for input that Spark reads and SQL that Spark evaluates.

Callers pass SQL as text and types as Arrow types, so they need not import PySpark.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException, PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType

from armspark.arrow import cast_to_type
from armspark.engine.base import LazyTable
from armspark.engine.spark import internals
from armspark.engine.spark.engine import SparkEngine
from armspark.engine.spark.flow import ReadContext, SparkFlow
from armspark.engine.spark.settings import apply_sql_settings
from armspark.engine.sql_errors import SqlExpression, create_invalid_sql_error
from armspark.errors import ErrorCode, InputError
from armspark.io.file_system import escape_glob
from armspark.text import quote_identifier, redact_credentials

logger = logging.getLogger(__name__)

# A value that cannot be cast fails the query instead of becoming null. This is the default from Spark 4.
_ANSI_SETTINGS = {"spark.sql.ansi.enabled": "true"}
# By default Spark adds 4 MB to each file's size, and so creates a task for every 30 small files.
_SMALL_FILE_SETTINGS = {"spark.sql.files.openCostInBytes": str(128 << 10)}
# By default Spark evaluates a common subexpression first, even on rows that an AND or an OR short-circuits.
_SHORT_CIRCUIT_SETTINGS = {"spark.sql.subexpressionElimination.skipForShortcutExpr": "true"}
_CHECKSUM_OPTIONS = {"parquet.page.verify-checksum.enabled": "true"}
_BINARY_COLLATION = "UTF8_BINARY"
_UNLIMITED_BATCH_BYTES = 2**31 - 1  # at this value Spark does not measure its batches

_SIZE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_PLAN_NODE_PATTERN = re.compile(
    r"^(?P<indent>[ :+|-]*).*Statistics\(sizeInBytes=(?P<size>[\d.E+]+) (?P<unit>\w+)"
    r"(?:, rowCount=(?P<row_count>[\d.E+]+))?",
    re.MULTILINE,
)
# What follows the cause in an analyzer's or parser's message: the position, the plan, or suggestions.
_ANALYSIS_DETAILS_PATTERN = re.compile(r" SQLSTATE|; line \d|;?\n| Did you mean")


class SizeEstimate(NamedTuple):
    """Spark's estimate for one leaf of a query plan. A value that Spark does not know is None."""

    byte_count: float | None
    row_count: float | None


@dataclass(frozen=True)
class SparkFrame:
    """A DataFrame, with what is needed to run it and to explain its failures.

    Attributes:
        engine: The engine whose session owns the DataFrame.
        dataframe: The rows.
        read_context: The name of the input and the user's expressions, for errors, and the SQL settings that
            apply while the DataFrame runs. The ``origin`` parameter of each constructor is that name.
    """

    engine: SparkEngine
    dataframe: DataFrame
    read_context: ReadContext

    @staticmethod
    def from_dataframe(engine: SparkEngine, dataframe: DataFrame, origin: str) -> SparkFrame:
        """Wrap ``dataframe``, which belongs to the session of ``engine``. Errors call it ``origin``."""
        return SparkFrame(engine, dataframe, ReadContext(origin, settings=_SMALL_FILE_SETTINGS))

    @staticmethod
    def from_lazy_table(table: LazyTable[pa.RecordBatch], origin: str) -> SparkFrame:
        """Convert ``table``, whose batches Spark tasks produce, to a frame. Errors call it ``origin``."""
        flow = cast(SparkFlow[pa.RecordBatch], table.batches)
        read_context = ReadContext(origin, settings=flow.read_context.settings)
        return SparkFrame(cast(SparkEngine, flow.engine), flow.to_frame(table.schema), read_context)

    @staticmethod
    def from_catalog_table(engine: SparkEngine, table_name: str, setting: str) -> SparkFrame:
        """Open a table in Spark's catalog.

        Args:
            engine: The engine whose session has the catalog.
            table_name: The table's name, optionally qualified.
            setting: The key that holds the name, for the error.

        Raises:
            InputError: If Spark cannot resolve the name.
        """
        spark = engine.session
        try:
            with suppress(PySparkException):  # serverless Spark has no cache to refresh
                if not spark.catalog.isCached(table_name):
                    spark.catalog.refreshTable(table_name)  # a long-lived session has a stale file listing
            dataframe = spark.table(table_name)
            _analyze_plan(dataframe)
        except AnalysisException as error:
            cause = str(error).splitlines()[0].partition(" Verify")[0]
            raise InputError(
                ErrorCode.TABLE_NOT_FOUND,
                f"{setting}: {table_name} cannot be read: {cause}",
                hint="For a Hive metastore, set spark.sql.catalogImplementation: hive under spark.",
                setting=setting,
                table=table_name,
            ) from error
        return SparkFrame.from_dataframe(engine, dataframe, table_name)

    @staticmethod
    def from_files(
        engine: SparkEngine,
        paths: Sequence[str],
        file_format: str,
        schema: pa.Schema | None,
        base_path: str,
        origin: str,
    ) -> SparkFrame:
        """Read exactly the listed files with one of Spark's readers.

        Args:
            engine: The engine whose session reads them.
            paths: The files. They are not interpreted as globs.
            file_format: Spark's name of the format, such as ``parquet`` or ``binaryFile``.
            schema: The columns to read, or None for the format's own.
            base_path: The directories below this one are partition columns. If it is empty, none are.
            origin: The name of the input, for errors.
        """
        partition_options = {"basePath": base_path} if base_path else {"recursiveFileLookup": "true"}
        spark_schema = None if schema is None else internals.to_spark_schema(schema)
        logger.debug("Spark reads %d %s files of %s", len(paths), file_format, redact_credentials(origin))
        dataframe = engine.session.read.load(
            list(map(escape_glob, paths)), file_format, spark_schema, **_CHECKSUM_OPTIONS, **partition_options
        )
        return SparkFrame.from_dataframe(engine, dataframe, origin)

    @staticmethod
    def from_text_files(
        engine: SparkEngine, paths: Sequence[str], line_separator: str, unsplit_extension: str, origin: str
    ) -> SparkFrame:
        """Read exactly the listed files as lines, without validating their encoding.

        Args:
            engine: The engine whose session reads them.
            paths: The files. They are not interpreted as globs.
            line_separator: The character that ends a line.
            unsplit_extension: Files with this extension, such as ``.gz``, are neither split nor
                decompressed. An empty string matches no file.
            origin: The name of the input, for errors.
        """
        options = {"recursiveFileLookup": "true", "lineSep": line_separator}
        if unsplit_extension:
            options["io.compression.codecs"] = "org.apache.hadoop.io.compress.PassthroughCodec"
            options["io.compress.passthrough.extension"] = unsplit_extension
            # Hadoop's shaded client jar relocates this key by mistake.
            options["org.apache.hadoop.shaded.io.compress.passthrough.extension"] = unsplit_extension
        logger.debug("Spark reads %d files of %s as lines", len(paths), redact_credentials(origin))
        dataframe = engine.session.read.load(list(map(escape_glob, paths)), "text", None, **options)
        return SparkFrame.from_dataframe(engine, dataframe, origin)

    @staticmethod
    def concat_frames(frames: Sequence[SparkFrame]) -> SparkFrame:
        """Return the rows of all ``frames``, with columns matched by position and the first one's context."""
        dataframe = frames[0].dataframe
        for frame in frames[1:]:
            dataframe = dataframe.union(frame.dataframe)
        return replace(frames[0], dataframe=dataframe)

    def get_schema(self, column_names: Sequence[str] | None = None) -> pa.Schema:
        """Return the schema of ``column_names``, or of all columns, in the frame's order.

        A column whose type has no Arrow equivalent has the null type.
        """
        return pa.schema(
            (field.name, _to_arrow_type_or_null(field.dataType))
            for field in self.dataframe.schema
            if column_names is None or field.name in column_names
        )

    def infer_expression_type(self, sql: str) -> pa.DataType | None:
        """Return the type of the expression ``sql``, or None if Spark cannot compute it from a row."""
        with suppress(AnalysisException, ParseException):
            return self.select_columns({"value": sql}).get_schema().types[0]
        return None

    def apply_collations(self, collations: Mapping[str, str]) -> SparkFrame:
        """Set the collation of string and string-array columns, if this version of Spark has collations.

        Args:
            collations: The name of the collation, by column name.
        """
        if not collations or not hasattr(F, "collate"):
            return self
        sql_by_column = {name: quote_identifier(name) for name in self.dataframe.columns}
        for column_name, collation in collations.items():
            type_sql = f"STRING COLLATE {quote_identifier(collation)}"
            if self.get_schema([column_name]).types[0] != pa.string():
                type_sql = f"ARRAY<{type_sql}>"
            sql_by_column[column_name] = f"CAST({quote_identifier(column_name)} AS {type_sql})"
        return self.select_columns(sql_by_column)

    def get_collated_columns(self) -> dict[str, bool]:
        """Map each column whose strings Spark does not compare by their bytes to whether it holds arrays."""
        is_array_by_column = {}
        for field in self.dataframe.schema:
            data_type = field.dataType
            element_type = data_type.elementType if isinstance(data_type, ArrayType) else data_type
            if getattr(element_type, "collation", _BINARY_COLLATION) != _BINARY_COLLATION:
                is_array_by_column[field.name] = isinstance(data_type, ArrayType)
        return is_array_by_column

    def normalize_collated_values(self, column_name: str) -> SparkFrame:
        """Replace the values that are equal under the collation of ``column_name`` by their bytewise minimum.

        The frame's column names must be valid in SQL without quotes.
        """
        sql_by_column = {name: name for name in self.dataframe.columns}
        sql_by_column[column_name] = (
            f"min(collate({column_name}, '{_BINARY_COLLATION}')) OVER (PARTITION BY {column_name})"
        )
        return self.select_columns(sql_by_column)

    def add_row_numbers(
        self, column_name: str, get_first_row_number: Callable[[str], int], *, is_parquet: bool
    ) -> SparkFrame:
        """Number the rows of each input file consecutively, in the order in which they are stored.

        Args:
            column_name: The new column. Temporary columns with this prefix are added too.
            get_first_row_number: Returns the number of a file's first row, given the file's URI.
            is_parquet: Whether the files are Parquet. Only that reader reports a row's index in its file.
                For the others it is derived from the order of the rows, which every reader preserves.
        """
        file_column = f"{column_name}_file"
        first_number_column = f"{column_name}_first"
        index_column = f"{column_name}_index"

        uris = self.dataframe.inputFiles()
        first_numbers = pa.table({"uri": uris, "first": list(map(get_first_row_number, uris))})
        files = self.engine.session.createDataFrame(first_numbers.to_pandas()).selectExpr(
            f"{_generate_strip_scheme_sql('uri')} AS {file_column}", f"first AS {first_number_column}"
        )

        index_sql = "_metadata.row_index" if is_parquet else "monotonically_increasing_id()"
        rows = self.dataframe.selectExpr(
            "*",
            "_metadata",
            f"{_generate_strip_scheme_sql('_metadata.file_path')} AS {file_column}",
            f"{index_sql} AS {index_column}",
        )
        if not is_parquet:
            window_sql = f"PARTITION BY {file_column} ORDER BY _metadata.file_block_start, {index_column}"
            rows = rows.withColumn(index_column, F.expr(f"row_number() OVER ({window_sql}) - 1"))

        rows = rows.join(F.broadcast(files), file_column, how="left")
        first_number_sql = f"coalesce({first_number_column}, raise_error('a file was not listed'))"
        row_number = F.expr(f"{first_number_sql} + {index_column}")
        return replace(self, dataframe=rows.withColumn(column_name, row_number))

    def select_columns(self, sql_by_column: Mapping[str, str], schema: pa.Schema | None = None) -> SparkFrame:
        """Project the frame, with ANSI casts.

        Args:
            sql_by_column: The expression of each output column, by the column's name.
            schema: An output column that has a field here is cast to the field's type.
        """
        spark_types = {field.name: internals.to_spark_type(field.type) for field in schema or ()}
        with apply_sql_settings(self.engine.session, _ANSI_SETTINGS):
            columns = []
            for name, sql in sql_by_column.items():
                column = F.expr(sql)
                if name in spark_types:
                    column = column.cast(spark_types[name])
                columns.append(column.alias(name))
            return replace(self, dataframe=self.dataframe.select(columns))

    def filter_rows(self, condition: str) -> SparkFrame:
        """Keep the rows for which the SQL ``condition`` is true, with ANSI casts."""
        with apply_sql_settings(self.engine.session, _ANSI_SETTINGS):
            return replace(self, dataframe=self.dataframe.where(condition))

    def exclude_values(self, column_name: str, values: Sequence[str | int]) -> SparkFrame:
        """Drop the rows whose ``column_name`` is in ``values``, in a form that allows partition pruning."""
        if not values:
            return self
        column = F.col(quote_identifier(column_name))
        return replace(self, dataframe=self.dataframe.where(~column.isin(list(values)) | column.isNull()))

    def set_split_size(self, split_bytes: int) -> SparkFrame:
        """Make Spark split the files at the multiples of ``split_bytes``."""
        return self._add_settings(
            {"spark.sql.files.maxPartitionBytes": str(split_bytes), "spark.sql.files.minPartitionNum": "1"}
        )

    def merge_partitions(self) -> SparkFrame:
        """Make a single task read all rows."""
        return replace(self, dataframe=self.dataframe.coalesce(1))

    def limit_rows(self, max_row_count: int) -> SparkFrame:
        """Keep at most ``max_row_count`` rows."""
        return replace(self, dataframe=self.dataframe.limit(max_row_count))

    def validate_sql(
        self, sql: str, expression: SqlExpression, column_names: Sequence[str], *, is_condition: bool
    ) -> SparkFrame:
        """Check that Spark can compute one value of an expression for each row.

        Args:
            sql: The SQL that Spark will evaluate.
            expression: The user's expression from which ``sql`` was generated.
            column_names: The columns that the error lists as available.
            is_condition: Whether the expression must be boolean.

        Returns:
            The same rows. If they fail later on a value, the error names ``expression``.

        Raises:
            InputError: If Spark cannot parse or resolve ``sql``.
        """
        # A filter rejects aggregates and generators. The line break ends any trailing comment.
        condition = sql if is_condition else f"({sql}\n) IS NULL"
        try:
            with apply_sql_settings(self.engine.session, _ANSI_SETTINGS):
                _analyze_plan(self.filter_rows(condition).dataframe)
        except (AnalysisException, ParseException) as error:
            cause = _ANALYSIS_DETAILS_PATTERN.split(str(error).strip())[0]
            raise create_invalid_sql_error(expression, cause, column_names) from error

        expressions = (*self.read_context.sql, expression)
        frame = replace(self, read_context=replace(self.read_context, sql=expressions))
        frame = frame._add_settings(_SHORT_CIRCUIT_SETTINGS)
        if self.engine.name == "connect":  # Spark Connect parses SQL only when the query runs
            frame = frame._add_settings(_ANSI_SETTINGS)
        return frame

    def to_lazy_table(self, batch_row_count: int | None = None) -> LazyTable[pa.RecordBatch]:
        """Return the rows as Arrow record batches.

        Args:
            batch_row_count: The rows in a batch, or None for Spark's own limits. Pass it only if the rows are
                narrow, because it disables the limit on a batch's bytes. To enforce that limit, Spark adds up
                the batch's size after every row, which is a third of its work here.
        """
        frame = self
        if batch_row_count:
            frame = self._add_settings(
                {
                    "spark.sql.execution.arrow.maxRecordsPerBatch": str(batch_row_count),
                    "spark.sql.execution.arrow.maxBytesPerBatch": str(_UNLIMITED_BATCH_BYTES),
                }
            )
        schema = self.get_schema()
        # mapInArrow does not accept a column with a dot in its name.
        dataframe = self.dataframe.toDF(*(f"c{index}" for index in range(len(schema))))
        flow = SparkFlow(self.engine, dataframe, partial(_cast_batches, schema), frame.read_context)
        return LazyTable(flow, schema)

    def estimate_source_sizes(self) -> list[SizeEstimate]:
        """Return the optimizer's estimate for each leaf of the logical plan."""
        logical_plan = internals.get_cost_plan(self.dataframe).partition("== Physical Plan ==")[0]
        nodes = list(_PLAN_NODE_PATTERN.finditer(logical_plan))
        estimates = []
        for index, node in enumerate(nodes):
            # A node's first child is on the next line, and is indented further.
            has_child = index + 1 < len(nodes) and len(nodes[index + 1]["indent"]) > len(node["indent"])
            if not has_child:
                estimates.append(_parse_size_estimate(node))
        return estimates

    def list_input_files(self) -> list[str]:
        """Return the files that the frame reads, or the table's directory for Hive's own formats.

        The list is empty if Spark does not provide them.
        """
        with suppress(PySparkException):
            return list(map(unquote, self.dataframe.inputFiles()))
        return []

    def get_partition_columns(self, table_name: str) -> list[str]:
        """Return the partition columns of ``table_name``, or none if the catalog does not report them."""
        with suppress(PySparkException):
            columns = self.engine.session.catalog.listColumns(table_name)
            return [column.name for column in columns if column.isPartition]
        return []

    def list_partitions(self, table_name: str, column_name: str) -> list[dict[str, Any]]:
        """Return the partitions that the catalog lists, or none if it cannot list them.

        Args:
            table_name: The partitioned table.
            column_name: The partition column to list if the table is Iceberg's.

        Returns:
            A row for each partition. Depending on the table format, it has either a path such as
            ``dt=2026-01-30`` under the key ``partition``, or a key for each partition column.
        """
        standard_query = f"SHOW PARTITIONS {table_name}"
        iceberg_query = (
            f"SELECT DISTINCT partition.{quote_identifier(column_name)} FROM {table_name}.partitions"
        )
        for query in (standard_query, iceberg_query):
            with suppress(PySparkException):
                return [row.asDict() for row in self.engine.session.sql(query).collect()]
        return []

    def _add_settings(self, settings: Mapping[str, str]) -> SparkFrame:
        """Return the same rows, with further SQL settings that apply while they are computed."""
        merged_settings = {**self.read_context.settings, **settings}
        return replace(self, read_context=replace(self.read_context, settings=merged_settings))


def apply_arrow_udf(
    column: Column,
    input_type: pa.DataType,
    function: Callable[[pa.Array], pa.Array],
    result_type: pa.DataType,
) -> Column:
    """Apply a vectorized function to an array column. The other columns stay in the JVM.

    Args:
        column: The arrays. Before Spark 4.1, their null elements are removed first.
        input_type: The Arrow list type of ``column``.
        function: Maps an Arrow array of lists to an Arrow array of the same length.
        result_type: The type of the array that ``function`` returns.
    """
    spark_type = internals.to_spark_type(result_type)
    if hasattr(F, "arrow_udf"):  # from Spark 4.1
        # Spark infers the kind of UDF from the type hints, so it gets a lambda, which has none.
        arrow_udf = F.arrow_udf(lambda lists: function(lists), spark_type)  # type: ignore[call-overload]
        return arrow_udf(column)

    pandas_udf = F.pandas_udf(  # type: ignore[call-overload]
        lambda lists: function(pa.array(lists, input_type)).to_pandas(), spark_type
    )
    # A null among integers would make pandas convert them all to doubles, which rounds large ones.
    return pandas_udf(F.array_compact(column))


def _analyze_plan(dataframe: DataFrame) -> None:
    """Resolve the DataFrame's names now. Spark Connect defers that until the schema is requested."""
    _ = dataframe.schema


def _to_arrow_type_or_null(spark_type: DataType) -> pa.DataType:
    with suppress(TypeError):
        return internals.to_arrow_type(spark_type)
    return pa.null()


def _generate_strip_scheme_sql(uri_sql: str) -> str:
    """Return SQL for a URI without its scheme and leading slashes, which Spark writes in several forms."""
    return f"regexp_replace({uri_sql}, '^[^/]*:/+', '')"


def _parse_size_estimate(node: re.Match[str]) -> SizeEstimate:
    """Convert a match of ``_PLAN_NODE_PATTERN``. Spark reports an unknown size as 8 EiB."""
    byte_count = None
    if node["unit"] in _SIZE_UNITS:
        byte_count = float(node["size"]) * 1024 ** _SIZE_UNITS.index(node["unit"])
    row_count = float(node["row_count"]) if node["row_count"] else None
    return SizeEstimate(byte_count, row_count)


def _cast_batches(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Give ``batches`` the names and types of ``schema``.

    Spark labels timestamps with the session's time zone, and may send strings as ``large_string``.
    """
    for batch in batches:
        yield pa.record_batch(list(map(cast_to_type, batch.columns, schema.types)), schema.names)
