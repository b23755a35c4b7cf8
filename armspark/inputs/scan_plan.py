"""Choose the steps that turn the selected columns of a source into lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from armspark.config.sections import BasketsConfig
from armspark.engine.base import Engine
from armspark.inputs import days, ids, layouts
from armspark.inputs.amounts import Amounts
from armspark.inputs.list_cells import SplitCells, refuse_split_lists
from armspark.inputs.names import ROW
from armspark.inputs.periods import Periods
from armspark.inputs.roles import ColumnBinding
from armspark.inputs.selection import select_columns
from armspark.inputs.source import Source
from armspark.inputs.steps import Step
from armspark.inputs.window import Window, distinct_date_parts

SAMPLE_ROW_COUNT = 1000  # rows at the start of the source that show how its dates are written

# A computed decimal with a larger scale, as arithmetic on text gives, is mined as an integer.
_MAX_ITEM_DECIMAL_SCALE = 6


@dataclass(frozen=True)
class ScanPlanner:
    """Creates the steps of one scan, on the driver.

    Attributes:
        engine: Runs an extra scan of a date column whose order of day, month and year is unknown.
        source: The opened input.
        config: The settings that describe its baskets.
        bindings: The columns that are selected from it.
        schema: The type of each selected column, under its binding's ``name``.
    """

    engine: Engine
    source: Source
    config: BasketsConfig
    bindings: Sequence[ColumnBinding]
    schema: pa.Schema

    def resolve_window(self, window: Window) -> Window:
        """Return ``window`` with its date order known, and with day numbers if keys must be checked."""
        date_order = window.order or self._infer_date_order("day", section="window")
        return replace(window, order=date_order, numbers_days=self._should_check_key_reuse(window))

    def create_row_steps(self, window: Window | None) -> list[Step]:
        """Return the steps that run before rows are flattened into lines.

        They drop rows of totals and rows outside the window, and normalize keys, periods and values.

        Args:
            window: The result of ``resolve_window``, or None if the input has no window.
        """
        steps: list[Step] = []
        totals_columns = self._list_totals_columns()
        if self.source.is_text and totals_columns:
            steps.append(layouts.Totals(totals_columns))

        keys = [key for key in self._get_bindings("key") if key.value != ROW]
        if keys:
            steps.append(ids.KeyNormalizer([key.name for key in keys], [str(key.value) for key in keys]))
        if window:
            steps.append(window)
        if self.config.period:
            steps.append(self._create_period_step(window))
        if self.config.value:
            steps.append(Amounts(self.config.value, self.config.decimal, self.source.origin))
        return steps

    def create_item_steps(self) -> tuple[list[Step], pa.DataType]:
        """Return the steps that produce one line for each item, and the type of the items."""
        if not self.config.has_item_columns:
            return self._create_item_column_steps()

        item_columns = [binding.title for binding in self._get_bindings("flag", "attribute")]
        identifier_columns = self._list_identifier_columns()
        if self.config.layout == "attributes":
            return [layouts.FlattenAttributes(item_columns, identifier_columns)], pa.string()
        flatten_flags = layouts.FlattenFlags(
            items=item_columns,
            witnesses=identifier_columns,
            keyless=not self.config.basket,
            origin=self.source.origin,
        )
        return [flatten_flags], pa.string()

    def _create_item_column_steps(self) -> tuple[list[Step], pa.DataType]:
        """Implement ``create_item_steps`` for the layouts in which ``input.item`` holds the items."""
        (binding,) = self._get_bindings("item")
        item_source = binding.value  # a column name, or parsed SQL
        item_type = self._get_type("item")
        layout = self.config.layout
        steps: list[Step] = []

        if layout == "baskets":
            if item_type == pa.string():
                steps.append(SplitCells(self.config.item_separator, str(item_source), self.source.origin))
            steps.append(layouts.flatten_baskets)
            if pa.types.is_list(item_type):
                item_type = item_type.value_type

        is_computed_decimal = (
            not isinstance(item_source, str)
            and pa.types.is_decimal(item_type)
            and item_type.scale > _MAX_ITEM_DECIMAL_SCALE
        )
        if pa.types.is_floating(item_type) or is_computed_decimal:
            steps.append(ids.WholeItems(str(item_source)))
            return steps, pa.int64()
        if item_type != pa.string():
            return steps, item_type

        if not isinstance(item_source, str):
            uses_split = layout == "baskets" and "split" in item_source.calls
            if self.source.is_text or uses_split:
                steps.append(layouts.trim_items)
            if uses_split:
                steps.append(refuse_split_lists)
        if layout == "lines" and not self.source.is_text:  # a text reader has already made blanks null
            steps.append(ids.without_blank_items)
        return steps, item_type

    def _create_period_step(self, window: Window | None) -> Periods:
        period = self.config.period
        assert period is not None
        if period.format:
            date_order = days.order_of_format(period.format)
        elif window and window.order and window.column == period.column:
            date_order = window.order
        else:
            date_order = self._infer_date_order("period", section="period")
        return Periods(period.by, date_order)

    def _should_check_key_reuse(self, window: Window) -> bool:
        """Return True if a key could be reused on several days of ``window``, and so merge baskets."""
        if not self.config.basket or window.column in self.config.basket:
            return False
        if self.config.window and self.config.window.baskets_span_days:
            return False
        is_single_day = window.first_day is not None and window.first_day == window.last_day
        return not is_single_day

    def _infer_date_order(self, role: str, section: str) -> str:
        """Return the order of day, month and year in a date column, such as ``dmy``.

        If every sampled date starts with its year, the sample decides. Otherwise, as with 01/02/2026, the
        whole column is scanned.

        Args:
            role: The column's role: ``day`` or ``period``.
            section: The section of ``input`` that names the column, for the error.

        Raises:
            InputError: If the dates are valid in two orders that give different days.
        """
        if pa.types.is_date(self._get_type(role)):
            return "ymd"
        (binding,) = self._get_bindings(role)
        dates = self._sample_dates(binding)
        if not dates or not all(map(days.needs_no_order, dates)):
            dates = self._scan_dates(binding)
        return days.order_of(set(dates) - set(ids.NO_VALUE), section)

    def _sample_dates(self, binding: ColumnBinding) -> list[str]:
        """Return the distinct non-empty dates of the first rows. An expression has no sample."""
        if not isinstance(binding.value, str):
            return []
        sample = pa.record_batch([self.source.sample(binding.value)[:SAMPLE_ROW_COUNT]], ["day"])
        (dates,) = distinct_date_parts(iter([sample]))
        return [date for date in dates if date]

    def _scan_dates(self, binding: ColumnBinding) -> list[str]:
        """Return the dates of all rows. A date occurs once for each task that read it."""
        batches = select_columns(self.engine, self.source, [binding]).batches
        dates: list[str] = []
        for task_dates in batches.map_partitions(distinct_date_parts).collect():
            dates.extend(task_dates)
        return dates

    def _list_identifier_columns(self) -> list[str]:
        """Return the selected columns that identify a row: its keys, and any index columns."""
        return [binding.name for binding in self._get_bindings("key", "index") if binding.value != ROW]

    def _list_totals_columns(self) -> list[str]:
        """Return the selected columns in which a spreadsheet's row of totals would have its title."""
        text_columns = [
            name for name in self._list_identifier_columns() if self._get_type(name) == pa.string()
        ]
        if not text_columns and "attribute_0" in self.schema.names:
            return ["attribute_0"]
        return text_columns

    def _get_bindings(self, *roles: str) -> list[ColumnBinding]:
        return [binding for binding in self.bindings if binding.kind in roles]

    def _get_type(self, binding_name: str) -> pa.DataType:
        return self.schema.field(binding_name).type
