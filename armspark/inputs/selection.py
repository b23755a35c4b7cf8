"""Compute each role's column for the rows that pass ``where``: on Arrow if we can, and else by Spark."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import batch_by_size, concat_batches, decode_dictionary
from armspark.engine.base import Engine, LazyTable, SideOutput
from armspark.engine.factory import require_spark_engine
from armspark.errors import ErrorCode, InputError, NeedsSparkError
from armspark.inputs.names import FILE, ROW
from armspark.inputs.roles import ColumnBinding, parsed
from armspark.inputs.source import Source, Wanted
from armspark.inputs.window import Window
from armspark.model.scan_metrics import ScanMetrics
from armspark.text import quote_identifier

if TYPE_CHECKING:
    from armspark.engine.spark.frames import SparkFrame
    from armspark.inputs.sql.parsing import Sql

logger = logging.getLogger(__name__)

Compute = Callable[[pa.RecordBatch], pa.Array]


_DATES = ("day", "period")
_IDS = ("segment", "key", "item", "customer")
_SMALL_BATCH = 1 << 16  # values; smaller batches are joined, so that many small files cost little


def select_columns(
    engine: Engine,
    source: Source,
    roles: Sequence[ColumnBinding],
    where: Sql | None = None,
    window: Window | None = None,
    batch_rows: int = 250_000,
) -> LazyTable:
    """Return a column for each role. Rows far outside the ``window`` are gone before any SQL sees them.

    With ``where``, each task ends with a ScanMetrics of the rows for which that is null.
    """
    may_pass = partial(where.may_pass, engine.time_zone) if where else None
    if may_pass and where and set(where.columns) & set(source.not_items):
        source.skip_partitions(may_pass)
    wanted = replace(_wanted(roles, where), may_pass=may_pass)
    rows = source.read(wanted)
    schema = rows.schema if isinstance(rows, LazyTable) else rows.get_schema(wanted.columns)
    roles = [_as_date(role, schema, engine, source) if role.kind in _DATES else role for role in roles]
    has_sql = where or any(not isinstance(role.value, str) for role in roles)
    is_coarse = window and (has_sql or not isinstance(rows, LazyTable))
    days = _coarse_condition(window, roles, schema, source) if window and is_coarse else None
    if isinstance(rows, LazyTable):
        try:
            return _on_arrow(rows, roles, days, where, engine.time_zone, source.origin)
        except NeedsSparkError as need:
            require_spark_engine(engine, need.reason)
            logger.debug("Spark evaluates the SQL, because %s", need.reason)
        except InputError as error:
            # No JVM is started to confirm it, but a running Spark has the last word.
            if engine.name == "embedded":
                raise
            logger.debug("Spark evaluates the SQL, because the Arrow evaluator rejects it: %s", error.message)
        from armspark.engine.spark.frames import SparkFrame

        rows = SparkFrame.from_lazy_table(
            replace(rows, batches=rows.batches.map_partitions(_joined)), source.origin
        )
    if days:
        rows, sql = days.for_spark(rows, schema, engine.time_zone, is_condition=True)
        rows = rows.filter_rows(sql)
    return _by_spark(rows, schema, roles, where, source, engine.time_zone, batch_rows)


def _wanted(roles: Sequence[ColumnBinding], where: Sql | None) -> Wanted:
    roles = [*roles, *([ColumnBinding("where", where, "input.where", "")] if where else [])]

    def columns(*kinds: str) -> list[str]:
        return [column for role in roles if role.kind in kinds for column in role.columns]

    required = (*_IDS, *_DATES, "value", "column", "passes", "where")
    needed, optional = columns(*required), columns("label", "flag", "attribute", "index")
    repetitive = columns("item", "label", *_DATES, "value", "flag", "attribute", "passes", "where")
    items = {path for role in roles if role.kind == "item" for path in role.paths(needed=True)}
    keys = [role.value for role in roles if role.kind == "key" and isinstance(role.value, str)]
    return Wanted(
        list(dict.fromkeys([*needed, *optional])),
        optional=set(optional) - set(needed),
        needed={path for role in roles if role.kind in required for path in role.paths(needed=True)},
        ids=columns(*_IDS),
        keys=keys,
        key_parts=set(columns("key")) - {*keys, *columns("item", "segment")},
        item=min(items) if len(items) == 1 else (),
        repetitive=set(repetitive) - set(columns("segment", "key", "customer")),
        summed=bool(columns("value")),
        numbered=any(role.value == ROW for role in roles),
        located=any(role.value == FILE for role in roles),
    )


def _as_date(day: ColumnBinding, schema: pa.Schema, engine: Engine, source: Source) -> ColumnBinding:
    """A timestamp falls on its day in the session's zone, as a cast has it."""
    if isinstance(day.value, str):
        sql, kind = quote_identifier(day.value), schema.field(day.value).type
    else:
        sql, kind = day.value.text, day.value.type_in(schema, engine.time_zone)
    is_timestamp = kind is not None and pa.types.is_timestamp(kind)
    return (
        replace(day, value=parsed(f"CAST({sql} AS DATE)", day.setting, source.names)) if is_timestamp else day
    )


def _coarse_condition(
    window: Window, roles: Sequence[ColumnBinding], schema: pa.Schema, source: Source
) -> Sql | None:
    ((column,),) = (role.columns for role in roles if role.kind == "day")
    condition = window.coarse_condition(quote_identifier(column), schema.field(column).type)
    return parsed(condition, "input.window", source.names, is_ours=True) if condition else None


def _on_arrow(
    rows: LazyTable,
    roles: Sequence[ColumnBinding],
    days: Sql | None,
    where: Sql | None,
    zone: str,
    origin: str,
) -> LazyTable:
    in_days, passes = (
        sql and sql.on_arrow(rows.schema, zone, origin, is_condition=True)[0] for sql in (days, where)
    )
    values: dict[str, tuple[Compute, pa.DataType]] = {
        role.name: (itemgetter(role.value), rows.schema.field(role.value).type)
        if isinstance(role.value, str)
        else role.value.on_arrow(rows.schema, zone, origin, is_condition=role.kind == "passes")
        for role in roles
    }
    read = {name for role in roles for name in (role.value, *role.columns)}
    used = [name for name in rows.schema.names if name in read]

    def compute(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch | SideOutput[ScanMetrics]]:
        metrics = ScanMetrics()
        for batch in _joined(batches):
            batch = _filtered(batch, decode_dictionary(in_days(batch))) if in_days else batch
            if passes:
                verdicts = decode_dictionary(passes(batch))
                metrics.null_condition_row_count += verdicts.null_count
                batch = _filtered(batch.select(used), verdicts)
            yield pa.record_batch({name: value(batch) for name, (value, _) in values.items()})
        yield from [SideOutput(metrics)] if passes else []

    return LazyTable(
        rows.batches.map_partitions(compute), pa.schema((name, kind) for name, (_, kind) in values.items())
    )


def _by_spark(
    rows: SparkFrame,
    schema: pa.Schema,
    roles: Sequence[ColumnBinding],
    where: Sql | None,
    source: Source,
    zone: str,
    batch_rows: int,
) -> LazyTable:
    """Spark also evaluates the SQL on rows that it reads, as it can then skip partitions and row groups."""
    present, values, is_null = set(rows.dataframe.columns), {}, ""
    stand_ins = {ROW: "monotonically_increasing_id() + 1", FILE: "''"}
    if where:
        rows, is_null = where.without_false_rows(rows, schema, zone, source.partition_columns())
        values["is_null"] = is_null
    for role in roles:
        if isinstance(role.value, str):
            values[role.name] = (
                quote_identifier(role.value) if role.value in present else stand_ins[role.value]
            )
        else:
            rows, sql = role.value.for_spark(rows, schema, zone, is_condition=role.kind == "passes")
            values[role.name] = f"CASE WHEN NOT ({is_null}) THEN ({sql}\n) END" if where else sql
    rows = rows.select_columns(values)
    collations = rows.get_collated_columns()
    for role in (role for role in roles if role.name in collations and role.kind in _IDS):
        if not collations[role.name]:
            rows = rows.normalize_collated_values(role.name)
        elif isinstance(role.value, str):
            raise InputError(
                ErrorCode.INVALID_COLUMN_TYPE,
                f"{role.setting}: {role.value} holds arrays of text with a collation, which is not applied.",
                hint=f'Normalize the items, as in item: {{expr: "transform({role.value}, x -> lower(x))"}}.',
                setting=role.setting,
                column=role.value,
            )
    table = rows.to_lazy_table(batch_rows)
    return (
        LazyTable(table.batches.map_partitions(_without_null_rows), table.schema.remove(0))
        if where
        else table
    )


def _without_null_rows(
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch | SideOutput[ScanMetrics]]:
    metrics = ScanMetrics()
    for batch in batches:
        metrics.null_condition_row_count += batch[0].true_count
        yield _filtered(batch.remove_column(0), pc.invert(batch[0]))
    yield SideOutput(metrics)


def _filtered(batch: pa.RecordBatch, passes: pa.Array) -> pa.RecordBatch:
    return batch if passes.true_count == len(batch) else batch.filter(passes)


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    def size(batch: pa.RecordBatch) -> float:
        values = len(batch) * batch.num_columns
        return values if values < _SMALL_BATCH else float("inf")

    for *small, last in batch_by_size(filter(len, batches), 16 * _SMALL_BATCH, size):
        yield from map(
            concat_batches, filter(None, [small, [last]] if size(last) > _SMALL_BATCH else [[*small, last]])
        )
