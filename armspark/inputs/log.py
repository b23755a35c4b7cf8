"""The transaction dataset: the one form in which the rest of armspark reads any input.

A dataset consists of lines. A line is one item of one basket, with the basket's segment and key. Tasks read
the lines as Arrow record batches.
"""

from __future__ import annotations

import datetime
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from armspark.arrow import decode_dictionary
from armspark.config.sections import BasketsConfig, CatalogueConfig, InputConfig
from armspark.config.values import Expr
from armspark.engine.base import Engine, Flow, SideOutput, extract_side_outputs
from armspark.errors import ErrorCode, InputError, LimitError
from armspark.inputs import days, layouts
from armspark.inputs.catalogue import Catalogue, read_catalogue
from armspark.inputs.opening import open_frame, open_source
from armspark.inputs.roles import ColumnBinding, check_type, parsed, roles_of
from armspark.inputs.scan_plan import SAMPLE_ROW_COUNT, ScanPlanner
from armspark.inputs.selection import select_columns
from armspark.inputs.source import Source
from armspark.inputs.steps import Step, ValidatingStep
from armspark.inputs.window import Window
from armspark.model.scan_metrics import ScanMetrics
from armspark.text import quote_identifier, redact_credentials

logger = logging.getLogger(__name__)

# The keys of ``input`` that only aggregates need.
AGGREGATE_SETTINGS = ("customer", "value", "period")
# The columns that describe a line. Every other column describes the line's basket.
LINE_COLUMNS = ("item", "label", "value")

# Source rows in a batch that Spark sends to a task.
_BATCH_ROW_COUNTS_BY_LAYOUT = {"lines": 250_000, "baskets": 25_000, "one_hot": 10_000, "attributes": 10_000}


@dataclass(frozen=True)
class TransactionDataset:
    """An input that has been listed and validated, but not yet read.

    Attributes:
        lines: Each task yields record batches, followed by its ``ScanMetrics``. The columns, in order, are:

            * ``segment_0``, ``segment_1`` and so on.
            * ``key_0``, ``key_1`` and so on. A line with a null in any of them has no key.
            * The columns of ``basket_attributes``. ``day_number`` and ``period`` are dictionary-encoded,
              without nulls.
            * ``item``, which is null on a line that has no item.
            * ``label``, if ``has_label_column``. A blank label is null.
            * ``value``, if ``input.value`` is set: an integer, in units of 1 / ``VALUE_SCALE``.

            ``item`` and ``label`` may be dictionary-encoded, with duplicate, unused or null entries.
        config: The settings of the baskets, without those of aggregates that the job does not need.
        source: The files, table or DataFrame.
        steps: The transformations that each task applies to the selected columns, in order.
        segment_schema: The segment columns, under the user's names.
        key_schema: The key columns, under the user's names.
        basket_attributes: What each line states about its basket. These are any of ``day_number``,
            ``customer``, ``period`` and ``passes``, which is the result of ``input.basket_where``.
        has_label_column: Whether the lines have ``label``.
        catalogue: The item type, and the labels and levels of any product catalogue.
        estimated_line_count: Sizes the shuffle. An overestimate is safer than an underestimate.
    """

    lines: Flow[pa.RecordBatch | SideOutput[ScanMetrics]]
    config: BasketsConfig
    source: Source
    steps: Sequence[Step]
    segment_schema: pa.Schema
    key_schema: pa.Schema
    basket_attributes: pa.Schema
    has_label_column: bool
    catalogue: Catalogue
    estimated_line_count: float

    @property
    def can_drop_excluded_items(self) -> bool:
        """Whether the scan itself may drop the items of ``itemsets.exclude``, before they are counted."""
        return self.config.has_item_columns or self.catalogue.level_mapper is not None

    @property
    def has_labels(self) -> bool:
        """Whether the lines or the catalogue provide labels."""
        return self.has_label_column or self.catalogue.labels is not None

    def get_label_tables(self, scanned_label_tables: list[pa.Table]) -> list[pa.Table]:
        """Return the tables of ``item`` and ``label`` in order of precedence, the catalogue's first.

        Args:
            scanned_label_tables: The labels that were selected from the lines' votes. If the lines have a
                label column but no votes, an empty table replaces them, so the result still has labels.
        """
        tables = []
        if self.catalogue.labels is not None:
            tables.append(self.catalogue.labels)
        if scanned_label_tables:
            tables.extend(scanned_label_tables)
        elif self.has_label_column:
            no_items = pa.array([], self.catalogue.item_type)
            tables.append(pa.table({"item": no_items, "label": pa.array([], pa.string())}))
        return tables

    def validate_scan(self, metrics: ScanMetrics) -> list[str]:
        """Return the run's notes on a finished scan, given the sum of all tasks' ``metrics``.

        Raises:
            InputError: If a file changed during the scan, or if a step rejects the metrics, as when a
                required day has no rows.
        """
        self.source.check_unchanged()
        notes = []
        for step in self.steps:
            if isinstance(step, ValidatingStep):
                notes.extend(step.validate_scan(metrics))
        if metrics.null_condition_row_count:
            notes.append(self._describe_null_conditions(metrics.null_condition_row_count))
        notes.extend(self.source.notes)
        return notes

    def create_key_reuse_error(self, multi_day_key_count: int, key_count: int) -> InputError:
        """Create the error for ``multi_day_key_count`` of ``key_count`` keys having rows on several days."""
        assert self.config.window is not None
        date_column = self.config.window.column
        day_sql = self._generate_day_sql(date_column)
        day_key = date_column if day_sql is None else Expr(day_sql)
        suggested_keys = ", ".join(_format_key_as_yaml(key) for key in (*self.config.basket, day_key))
        suggested_value = f"[{suggested_keys}]"
        return InputError(
            ErrorCode.BASKET_KEY_REUSED,
            f"input.basket: {multi_day_key_count:,} of {key_count:,} basket keys have rows on several days, "
            "as when receipt numbers restart.",
            hint=f"If they do, set input.basket: {suggested_value}\n"
            "If a basket can span several days, set input.window.baskets_span_days: true.",
            setting="input.basket",
            column=date_column,
            count=multi_day_key_count,
            key_count=key_count,
            suggested_value=suggested_value,
        )

    @contextmanager
    def check_unchanged_on_error(self) -> Iterator[None]:
        """Wrap code that reads the dataset. If it fails and a file has changed, report the change instead.

        A file that was replaced during the scan can cause any failure. A ``LimitError`` is never replaced.
        """
        try:
            yield
        except LimitError:
            raise
        except Exception:
            self.source.check_unchanged()
            raise

    def _describe_null_conditions(self, row_count: int) -> str:
        note = f"Rows skipped because input.where is null for them, as with a blank cell: {row_count:,}."
        if self.config.basket:
            note += " If only an order's first row has that cell, use basket_where instead."
        return note

    def _generate_day_sql(self, date_column: str) -> str | None:
        """Return SQL that removes the time of day from ``date_column``, or None if its values have none."""
        column_index = self.source.names.find_index(date_column)
        if column_index is None:  # a field of a struct, which cannot be sampled
            return f"to_date({date_column})"

        column_sql = date_column if date_column.isidentifier() else quote_identifier(date_column)
        sample = self.source.sample(self.source.names.columns[column_index])
        if pa.types.is_timestamp(sample.type):
            return f"to_date({column_sql})"

        values = decode_dictionary(sample[:SAMPLE_ROW_COUNT]).drop_null()
        longest_text = max(map(str, values), key=len, default="")
        day_sql = days.day_as_sql(column_sql, longest_text)
        return None if day_sql == column_sql else day_sql


def open_dataset(
    engine: Engine,
    config: BasketsConfig,
    catalogue: CatalogueConfig | None = None,
    date: datetime.date | None = None,
    exclude: Sequence[str] = (),
    frame: object = None,
    within: str | None = None,
    aggregates: Collection[str] = AGGREGATE_SETTINGS,
) -> TransactionDataset:
    """List an input's files, bind and validate its columns, and read the product catalogue.

    Args:
        engine: The engine whose tasks will read the lines.
        config: The settings of the baskets. An ``InputConfig`` also names the path or table to read.
        catalogue: The settings of the product catalogue, if there is one.
        date: The run's date, from which a relative ``input.window`` is resolved.
        exclude: The items of ``itemsets.exclude``. They get no catalogue level, and a column with such a name
            is not an item column.
        frame: The DataFrame or Arrow table to read, unless ``config`` is an ``InputConfig``.
        within: The catalogue column within whose groups substitutes are searched.
        aggregates: Those of ``AGGREGATE_SETTINGS`` that the job needs. The input need not have the columns of
            the others.

    Raises:
        InputError: If the input or the catalogue cannot be read as configured.
        NeedsSparkError: If only Spark can read it, and ``engine`` is the embedded one.
    """
    unread_columns = _list_unread_columns(config, aggregates)
    config = config.model_copy(update={name: None for name in AGGREGATE_SETTINGS if name not in aggregates})
    window = Window.from_config(config.window, date) if config.window else None
    if isinstance(config, InputConfig):
        header_columns = [column for column in (*config.basket, config.item) if isinstance(column, str)]
        source, window = open_source(engine, config, "input", header_columns, window)
    else:
        source = open_frame(engine, frame)

    # With catalogue.level, a line's label would describe its product and not the level that is mined.
    is_mining_levels = bool(catalogue and catalogue.level)
    bindings = roles_of(source, config, exclude, unread_columns, labelled=not is_mining_levels)
    condition = parsed(config.where, "input.where", source.names, config.decimal) if config.where else None
    batch_row_count = _BATCH_ROW_COUNTS_BY_LAYOUT[config.layout]
    table = select_columns(engine, source, bindings, condition, window, batch_row_count)
    for binding in bindings:
        check_type(binding, table.schema.field(binding.name).type, config.layout)

    planner = ScanPlanner(engine, source, config, bindings, table.schema)
    if window:
        window = planner.resolve_window(window)
        logger.debug("The window is %s, with dates in the order %s", window, window.order)
    row_steps = planner.create_row_steps(window)
    item_steps, item_type = planner.create_item_steps()

    product_catalogue = Catalogue(item_type)
    if catalogue:
        has_typed_string_items = item_type == pa.string() and not source.is_text
        product_catalogue = read_catalogue(
            engine, catalogue, item_type, exclude, has_typed_string_items, within
        )

    has_label_column = "label" in table.schema.names
    steps = [*row_steps, *item_steps]
    if has_label_column:
        steps.append(layouts.trim_labels)
    if product_catalogue.level_mapper is not None:
        steps.append(product_catalogue.level_mapper)
    if product_catalogue.group_mapper is not None:
        steps.append(product_catalogue.group_mapper)

    estimated_line_count = source.estimated_lines(one_to_a_row=config.layout == "lines")
    logger.debug(
        "Opened %s with layout %s: an estimated %.0f lines, with items of type %s",
        redact_credentials(source.origin),
        config.layout,
        estimated_line_count,
        product_catalogue.item_type,
    )
    return TransactionDataset(
        lines=table.batches.map_partitions(partial(_produce_lines, steps)),
        config=config,
        source=source,
        steps=steps,
        segment_schema=_create_user_schema(bindings, table.schema, role="segment"),
        key_schema=_create_user_schema(bindings, table.schema, role="key"),
        basket_attributes=_create_attribute_schema(config, window, table.schema),
        has_label_column=has_label_column,
        catalogue=product_catalogue,
        estimated_line_count=estimated_line_count,
    )


def _list_unread_columns(config: BasketsConfig, aggregates: Collection[str]) -> list[str | Expr]:
    """Return the columns of the aggregates that the job does not need. They must not become item columns."""
    columns: list[str | Expr] = []
    if config.customer and "customer" not in aggregates:
        columns.append(config.customer)
    if config.period and "period" not in aggregates:
        columns.append(config.period.column)
    return columns


def _create_user_schema(bindings: Sequence[ColumnBinding], schema: pa.Schema, role: str) -> pa.Schema:
    """Return the fields of ``schema`` that have ``role``, under their names in the output tables."""
    return pa.schema(
        (binding.title, schema.field(binding.name).type) for binding in bindings if binding.kind == role
    )


def _create_attribute_schema(config: BasketsConfig, window: Window | None, schema: pa.Schema) -> pa.Schema:
    """Return ``TransactionDataset.basket_attributes``. ``schema`` has the selected columns."""
    fields = []
    if window and window.numbers_days:
        fields.append(("day_number", pa.int32()))
    if config.customer:
        fields.append(("customer", schema.field("customer").type))
    if config.period:
        fields.append(("period", pa.int32()))
    if config.basket_where:
        fields.append(("passes", pa.bool_()))
    return pa.schema(fields)


def _format_key_as_yaml(key: str | Expr) -> str:
    return key if isinstance(key, str) else f'{{expr: "{key}"}}'


def _produce_lines(
    steps: Sequence[Step], stream: Iterator[pa.RecordBatch | SideOutput[ScanMetrics]]
) -> Iterator[pa.RecordBatch | SideOutput[ScanMetrics]]:
    """Apply ``steps`` to one task's ``stream``. Yield the non-empty batches, and then the task's metrics."""
    metrics = ScanMetrics()
    for batch in extract_side_outputs(stream, metrics.add):
        if not len(batch):
            continue
        for step in steps:
            batch = step(batch, metrics)
        if len(batch):
            yield _select_line_columns(batch)
    yield SideOutput(metrics)


def _select_line_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the columns of ``batch`` in the order and encoding that ``TransactionDataset.lines`` defines."""
    column_names = batch.schema.names
    columns = {}
    for name in column_names:
        if name.startswith(("segment", "key")):
            columns[name] = decode_dictionary(batch[name])
    if "day_number" in column_names:
        columns["day_number"] = batch["day_number"]
    if "customer" in column_names:
        columns["customer"] = decode_dictionary(batch["customer"])
    if "period" in column_names:
        columns["period"] = batch["period"]
    if "passes" in column_names:
        columns["passes"] = decode_dictionary(batch["passes"]).fill_null(False)
    for name in LINE_COLUMNS:
        if name in column_names:
            columns[name] = batch[name]
    return pa.record_batch(columns)
