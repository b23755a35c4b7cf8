"""Publish the latest run's tables in Spark's catalog, under the prefix ``output.table``.

In a metastore they are views over the run's directories. ALTER VIEW changes the directory and the columns in
one call, whereas a table would have to be dropped and created again whenever its columns change. Iceberg and
Delta replace a table in one commit, and other engines can read their tables, so there the rows are copied.
"""

import hashlib
import logging
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from armspark.engine.spark.settings import get_setting
from armspark.errors import ConfigError, ErrorCode
from armspark.io.errors import detect_storage_outage
from armspark.io.file_system import escape_glob
from armspark.store.publishers.base import Publisher
from armspark.store.runs import Run
from armspark.text import quote_identifier

logger = logging.getLogger(__name__)

_OWNER_PROPERTY = "armspark.output"  # the SHA-256 of the output directory's URI
_RUN_PROPERTY = "armspark.run"  # the name of the run that a table holds; views do not have it
_SESSION_CATALOG = "spark_catalog"
_CATALOG_DEFAULT_FORMAT = ""
_TRIAL_QUERY = "SELECT array('item') AS items, 1L AS freq WHERE false"
_DELTA_RESERVED_CHARACTERS = re.compile(r"[\s,;{}()=]")  # rejected in column names without column mapping


class CatalogPublisher(Publisher):
    """Maintains a view or a table ``<prefix>_<table>`` for each table of a run.

    Each one carries a property that names its output directory, and nothing without it is ever replaced.

    Args:
        spark: The job's session.
        prefix: The value of ``output.table``, such as ``analytics.basket``.
        table_names: The run's tables to publish.
        output_uri: The output directory, with its scheme.
    """

    def __init__(self, spark: SparkSession, prefix: str, table_names: Sequence[str], output_uri: str) -> None:
        self._spark = spark
        self._prefix = prefix
        self._table_names = table_names
        *self._namespace, self._base_name = (part.strip("`") for part in prefix.split("."))
        self._owner = hashlib.sha256(output_uri.encode()).hexdigest()

    def prepare_target(self) -> None:
        """Create the database if it is missing, and verify that this job can create the missing names."""
        with self._translate_errors():
            if self._find_missing_names():
                self._run_trial()

    def validate_target(self) -> None:
        with self._translate_errors():
            self._find_missing_names()

    def publish_run(self, run: Run) -> None:
        run_uri = run.file_system.to_uri(run.path)
        with self._translate_errors():
            for table_name in self._table_names:
                directory = quote_identifier(escape_glob(f"{run_uri}/{table_name}"))
                query = f"SELECT * FROM parquet.{directory}"
                self._define_relation(self._qualify_name(table_name), query, run.name)

    def _find_missing_names(self) -> list[str]:
        """Create the database if it is missing, and return the names that do not exist yet.

        Raises:
            ConfigError: If a name belongs to something else, or has a format that this session cannot write.
        """
        database = ".".join(map(quote_identifier, self._namespace))
        if database and not self._spark.catalog.databaseExists(database):
            self._spark.sql(f"CREATE DATABASE IF NOT EXISTS {database}")
        names = map(self._qualify_name, self._table_names)
        properties_by_name = {name: self._read_owned_properties(name) for name in names}
        has_tables = any(_RUN_PROPERTY in properties for properties in properties_by_name.values())
        if has_tables and self._detect_table_format() is None:
            raise self._create_rejection_error(
                "its names are Iceberg or Delta tables, which this session is not configured for."
            )
        return [name for name, properties in properties_by_name.items() if not properties]

    def _run_trial(self) -> None:
        """Publish an empty result under a temporary name, so that a rejection comes before the mining."""
        name = self._qualify_name(f"trial_{uuid.uuid4().hex[:8]}")
        try:
            self._define_relation(name, _TRIAL_QUERY, "trial")
        finally:
            if self._spark.catalog.tableExists(name):
                is_view = self._detect_table_format() is None
                self._spark.sql(f"DROP VIEW {name}" if is_view else f"DROP TABLE {name} PURGE")

    def _define_relation(self, name: str, query: str, run_name: str) -> None:
        """Make ``name`` show the rows of ``query``. An existing view stays a view in any catalog."""
        properties = self._read_owned_properties(name)
        table_format = self._detect_table_format()
        is_existing_view = bool(properties) and _RUN_PROPERTY not in properties
        logger.debug("Publishing run %s as %s", run_name, name)
        if table_format is None or is_existing_view:
            self._replace_view(name, query, exists=bool(properties))
        elif properties.get(_RUN_PROPERTY) != run_name:
            self._replace_table(name, query, run_name, table_format)

    def _replace_view(self, name: str, query: str, *, exists: bool) -> None:
        if not exists:
            owner_clause = f"TBLPROPERTIES ('{_OWNER_PROPERTY}' = '{self._owner}')"
            self._spark.sql(f"CREATE VIEW IF NOT EXISTS {name} {owner_clause} AS {query}")
            self._read_owned_properties(name)  # raises if a job with another output created it first
        self._spark.sql(f"ALTER VIEW {name} AS {query}")

    def _replace_table(self, name: str, query: str, run_name: str, table_format: str) -> None:
        dataframe = self._spark.sql(query)
        properties = {_OWNER_PROPERTY: self._owner, _RUN_PROPERTY: run_name}
        if table_format == "delta" and _DELTA_RESERVED_CHARACTERS.search("".join(dataframe.columns)):
            properties["delta.columnMapping.mode"] = "name"
        writer = dataframe.writeTo(name)
        if table_format != _CATALOG_DEFAULT_FORMAT:
            writer = writer.using(table_format)
        for key, value in properties.items():
            writer = writer.tableProperty(key, value)
        try:
            writer.createOrReplace()
        except (PySparkException, Py4JJavaError):  # most likely a conflict with another job's commit
            self._read_owned_properties(name)
            writer.createOrReplace()

    def _detect_table_format(self) -> str | None:
        """Return ``delta``, ``iceberg`` or ``_CATALOG_DEFAULT_FORMAT``, or None if views are used."""
        starts_with_catalog = len(self._namespace) > 1 or bool(
            self._namespace and get_setting(self._spark, f"spark.sql.catalog.{self._namespace[0]}")
        )
        catalog = self._namespace[0] if starts_with_catalog else self._spark.catalog.currentCatalog()
        plugin_class = (get_setting(self._spark, f"spark.sql.catalog.{catalog}") or "").lower()
        for table_format in ("delta", "iceberg"):
            if table_format in plugin_class:
                return table_format
        if plugin_class and catalog != _SESSION_CATALOG:
            return _CATALOG_DEFAULT_FORMAT
        return None

    def _qualify_name(self, table_name: str) -> str:
        return ".".join(map(quote_identifier, [*self._namespace, f"{self._base_name}_{table_name}"]))

    def _read_owned_properties(self, name: str) -> dict[str, str]:
        """Return the properties of ``name``, which are empty if it does not exist.

        Raises:
            ConfigError: If ``name`` exists and was not published from this output directory.
        """
        if not self._spark.catalog.tableExists(name):
            return {}
        if self._detect_table_format():
            self._spark.catalog.refreshTable(name)  # another job may have replaced it
        properties = {row[0]: row[1] for row in self._spark.sql(f"SHOW TBLPROPERTIES {name}").collect()}
        if properties.get(_OWNER_PROPERTY) == self._owner:
            return properties
        has_other_output = _OWNER_PROPERTY in properties
        origin = "publishes another output.path" if has_other_output else "was not created by armspark"
        unquoted_name = name.replace("`", "")
        raise ConfigError(
            ErrorCode.OUTPUT_TABLE_CONFLICT,
            f"output.table: {unquoted_name} already exists, and {origin}.",
            hint="Choose another output.table, or drop the existing one.",
            setting="output.table",
            table=unquoted_name,
            is_foreign=not has_other_output,
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (PySparkException, Py4JJavaError) as error:
            cause = str(getattr(error, "java_exception", error)).strip().partition("\n")[0]
            raise detect_storage_outage(self._prefix, cause) or self._create_rejection_error(cause) from error

    def _create_rejection_error(self, cause: str) -> ConfigError:
        return ConfigError(
            ErrorCode.CATALOG_REJECTED,
            f"output.table: the catalog rejected {self._prefix}: {cause}",
            hint="Name a database that this job may write to, in a metastore, in Iceberg or in Delta.",
            setting="output.table",
            table=self._prefix,
        )
