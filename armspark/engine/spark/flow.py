"""Flows on Spark. The stages between two shuffles run in one ``mapInArrow`` call.

The functions that are sent to executors must not capture a flow or its engine, which cannot be pickled.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar, cast

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from armspark.engine.base import Broadcast, Flow
from armspark.engine.spark.failures import translate_spark_errors
from armspark.engine.spark.internals import to_spark_schema
from armspark.engine.spark.settings import apply_sql_settings
from armspark.engine.spark.transport import (
    ADDRESS_COLUMN,
    PIECE_SCHEMA,
    compute_task_addresses,
    deserialize_batches,
    deserialize_rows,
    get_task_index,
    receive_shuffled_values,
    serialize_values,
)
from armspark.engine.sql_errors import SqlExpression

T = TypeVar("T")
U = TypeVar("U")


class FlowEngine(Protocol):
    """The part of ``SparkEngine`` that a flow uses. That class documents each member."""

    session: SparkSession
    required_settings: dict[str, str]

    def broadcast(self, values: Iterable[T]) -> Broadcast[T]: ...

    def prepare_task(self, task: Callable[[Any], Iterable[Any]]) -> Callable[[Any], Iterator[Any]]: ...

    def try_persist(self, dataframe: DataFrame) -> bool: ...


@dataclass(frozen=True)
class ReadContext:
    """Describes the input that Spark's own reader reads for a flow.

    Attributes:
        origin: The input's name, for error messages. It is empty if Spark reads nothing.
        sql: The user's expressions that Spark evaluates on the input, for error messages.
        settings: The SQL settings to apply while the flow is planned and run.
    """

    origin: str = ""
    sql: tuple[SqlExpression, ...] = ()
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SparkFlow(Flow[T]):
    """A flow with one task for each partition of a DataFrame.

    Attributes:
        engine: The engine that runs the flow.
        source: The DataFrame that the tasks read.
        transform_batches: Computes a task's values from the record batches of its partition of ``source``.
        read_context: Describes what Spark reads to compute ``source``.
        run_on_driver: Computes the same values on the driver, if the flow has a single task. That avoids
            the overhead of a Spark job when the values are collected or broadcast anyway.
    """

    engine: FlowEngine
    source: DataFrame
    transform_batches: Callable[[Iterator[pa.RecordBatch]], Iterable[T]]
    read_context: ReadContext = field(default_factory=ReadContext)
    run_on_driver: Callable[[], Iterable[T]] | None = None

    def map_partitions(self, stage: Callable[[Iterator[T]], Iterable[U]]) -> SparkFlow[U]:
        return cast(SparkFlow[U], super().map_partitions(stage))

    def map_partitions_with_index(self, stage: Callable[[int, Iterator[T]], Iterable[U]]) -> SparkFlow[U]:
        transform_upstream = self.transform_batches  # a local, so that the closure does not capture self

        def transform_batches(batches: Iterator[pa.RecordBatch]) -> Iterable[U]:
            return stage(get_task_index(), iter(transform_upstream(batches)))

        run_on_driver: Callable[[], Iterable[U]] | None = None
        if self.run_on_driver is not None:
            run_on_driver = partial(_run_single_task, stage, self.run_on_driver)
        return SparkFlow(
            engine=self.engine,
            source=self.source,
            transform_batches=transform_batches,
            read_context=self.read_context,
            run_on_driver=run_on_driver,
        )

    def shuffle(self: SparkFlow[tuple[int, U]], task_count: int) -> SparkFlow[U]:
        if task_count == 1 and self.run_on_driver is not None:
            return self.map_partitions(_drop_keys)  # the flow's only task already has every value

        task_addresses = compute_task_addresses(task_count)

        def assign_addresses(pairs: Iterator[tuple[int, U]]) -> Iterator[tuple[int, U]]:
            return ((task_addresses[task_index], value) for task_index, value in pairs)

        def collect_values() -> Iterator[U]:
            return _drop_keys(self.collect())

        pieces = self.map_partitions(assign_addresses)._to_pieces()
        return SparkFlow(
            engine=self.engine,
            source=pieces.repartition(task_count, ADDRESS_COLUMN),
            transform_batches=partial(receive_shuffled_values, task_addresses),
            read_context=self.read_context,
            run_on_driver=collect_values if task_count == 1 else None,
        )

    @contextmanager
    def persist(self: SparkFlow[tuple[int, Any]]) -> Iterator[Callable[[int], Flow[Any]]]:
        pieces = self._to_pieces()

        def select_tag(tag: int) -> Flow[Any]:
            tagged_pieces = pieces.where(f"{ADDRESS_COLUMN} = {tag}")
            return SparkFlow(self.engine, tagged_pieces, deserialize_batches, self.read_context)

        with self._persist_pieces(pieces):
            yield select_tag

    def collect(self) -> list[T]:
        if self.run_on_driver is not None:
            return list(self.run_on_driver())
        with self.wrap_execution():
            return list(deserialize_rows(self._to_unaddressed_pieces().collect()))

    def broadcast(self) -> Broadcast[T]:
        """Compute the values in parallel, and then stream them through the driver one at a time."""
        if self.run_on_driver is not None:
            return self.engine.broadcast(self.run_on_driver())
        pieces = self._to_unaddressed_pieces()
        with self._persist_pieces(pieces), self.wrap_execution():
            pieces.count()  # toLocalIterator alone would compute the partitions sequentially
            return self.engine.broadcast(deserialize_rows(pieces.toLocalIterator()))

    def to_frame(self, schema: pa.Schema) -> DataFrame:
        """Convert a flow of record batches to a DataFrame. Each batch is cast to ``schema``."""

        def cast_batches(batches: Iterator[Any]) -> Iterator[pa.RecordBatch]:
            return (batch.cast(schema) for batch in batches)

        task = self.engine.prepare_task(self.map_partitions(cast_batches).transform_batches)
        return self.source.mapInArrow(task, to_spark_schema(schema))

    @contextmanager
    def wrap_execution(self) -> Iterator[None]:
        """Apply the flow's SQL settings and translate Spark's errors, in a block that plans or runs it."""
        settings = {**self.engine.required_settings, **self.read_context.settings}
        session = self.engine.session
        with (
            translate_spark_errors(session, self.read_context.origin, self.read_context.sql),
            apply_sql_settings(session, settings),
        ):
            yield

    @contextmanager
    def _persist_pieces(self, pieces: DataFrame) -> Iterator[None]:
        """Persist ``pieces`` during the block. Serverless Spark cannot, and recomputes them for each use."""
        with self.wrap_execution():
            is_persisted = self.engine.try_persist(pieces)
        try:
            yield
        finally:
            if is_persisted:
                with suppress(PySparkException):  # must not mask the exception that ended the job
                    pieces.unpersist()

    def _to_pieces(self: SparkFlow[tuple[int, Any]]) -> DataFrame:
        """Serialize a flow of ``(address, value)`` pairs to a DataFrame with the schema ``PIECE_SCHEMA``."""
        return self.map_partitions(serialize_values).to_frame(PIECE_SCHEMA)

    def _to_unaddressed_pieces(self) -> DataFrame:
        """Serialize the values for the driver, which ignores their address."""
        return self.map_partitions(lambda values: ((0, value) for value in values))._to_pieces()


def _run_single_task(
    stage: Callable[[int, Iterator[T]], Iterable[U]], run_upstream: Callable[[], Iterable[T]]
) -> Iterable[U]:
    return stage(0, iter(run_upstream()))


def _drop_keys(pairs: Iterable[tuple[int, T]]) -> Iterator[T]:
    return (value for _, value in pairs)
