"""Filter and rank the rows of a run's table, reading one row group at a time."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from armspark.arrow import decode_batch, is_integer_or_float
from armspark.config.aggregate_spec import get_required_setting
from armspark.errors import ConfigError, ErrorCode, InputError
from armspark.kernels.arrays import BoolArray, Int64Array
from armspark.measures import AGGREGATE_MEASURE_NAMES
from armspark.results.formatting import Row, format_value
from armspark.results.ranking import TopRowCollector, compute_costs
from armspark.results.segment_filters import (
    format_segment_filters,
    get_manifest_segments,
    matches_segment_filters,
    parse_segment_filters,
    validate_segment_filters,
)
from armspark.results.value_matching import (
    mark_matching_rows,
    mark_matching_values,
    matches_any_text,
    matches_label,
)
from armspark.store.runs import MINING_JOB_NAME, Run
from armspark.store.schemas import (
    ITEMSETS_TABLE,
    LABEL_COLUMNS,
    RULES_TABLE,
    get_item_columns,
    get_segment_columns,
)
from armspark.store.tables import RowGroup
from armspark.text import escape_unprintable

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RowFilters:
    """The conditions that a row must all meet, as the user typed them.

    An item is named by its value, or by its label in any letter case.

    Attributes:
        items: Items that the row must contain, on either side.
        antecedent: Items that its antecedent must contain.
        consequent: Items that its consequent must contain.
        segment: Each is ``COLUMN=VALUE``, or ``VALUE`` if there is one segment column. Several values of one
            column are alternatives.
        min_values: Lower bounds by measure.
        items_by_label: For a name, further items that match it, because it is their label in another run or
            table. See ``find_items_by_label``.
    """

    items: Sequence[str] = ()
    antecedent: Sequence[str] = ()
    consequent: Sequence[str] = ()
    segment: Sequence[str] = ()
    min_values: Mapping[str, float] = field(default_factory=dict)
    items_by_label: Mapping[str, Collection[str]] = field(default_factory=dict)

    @property
    def items_by_option(self) -> dict[str, Sequence[str]]:
        """The item names, by the command-line option that gives them."""
        return {"item": self.items, "antecedent": self.antecedent, "consequent": self.consequent}


@dataclass(frozen=True)
class ColumnRoles:
    """The columns of a table that filters apply to.

    Attributes:
        segment_columns: The leading columns, which ``--segment`` filters.
        item_columns: The columns that hold a row's items.
        columns_by_option: The columns that each option of ``RowFilters.items_by_option`` searches.
    """

    segment_columns: list[str]
    item_columns: tuple[str, ...]
    columns_by_option: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class _ItemFilter:
    """Requires that one of ``columns`` contains the item whose value or label is ``name``."""

    name: str
    columns: Sequence[str]


class TableSelection:
    """The rows of one table of a run that pass some filters.

    Attributes:
        run: The run.
        table_name: The name of the table.
        table: The unfiltered table.
        schema: Its columns.
        filters: The filters, as they were passed.
        segment_columns: The leading columns, which identify a row's segment.
        item_columns: The columns that hold the row's items.
        segment_filters: For each filtered segment column, the values of which a row must have one.
        fixed_segment_values: The value of each segment column that is filtered to a single value.
    """

    def __init__(self, run: Run, table_name: str, filters: RowFilters | None = None) -> None:
        """Open the table ``table_name`` of ``run``, and validate ``filters`` against it.

        Raises:
            ConfigError: If a filter names a segment, a side or a measure that the table does not have.
            InputError: If the table is missing or unreadable.
        """
        self.run = run
        self.table_name = table_name
        self.filters = filters or RowFilters()
        self.table = run.open_table(table_name)
        self.schema = self.table.schema
        roles = self._assign_column_roles(self.schema.names)
        self.segment_columns = roles.segment_columns
        self.item_columns = roles.item_columns

        self.segment_filters = parse_segment_filters(run, self.segment_columns, self.filters.segment)
        validate_segment_filters(run, self.table, self.segment_filters)
        self.fixed_segment_values = {
            column: values[0] for column, values in self.segment_filters.items() if len(values) == 1
        }
        self._item_filters = _create_item_filters(self.filters, roles.columns_by_option)
        for measure in self.filters.min_values:
            self.validate_measure(measure)

    @property
    def is_filtered(self) -> bool:
        """Whether there is any filter."""
        return bool(self._item_filters or self.segment_filters or self.filters.min_values)

    @property
    def measures(self) -> list[str]:
        """The numeric columns that rows can be filtered and ranked by."""
        non_segment_fields = list(self.schema)[len(self.segment_columns) :]
        # The substitutes table's group is a value of the catalogue, which may be numeric.
        return [
            column.name
            for column in non_segment_fields
            if column.name != "group" and is_integer_or_float(column.type)
        ]

    def validate_measure(self, name: str) -> None:
        """Raise a ``ConfigError`` if ``name`` is not in ``measures``."""
        if name in self.measures:
            return
        hint = ""
        if self.run.job_name == MINING_JOB_NAME:
            if name in AGGREGATE_MEASURE_NAMES:
                hint = f"Mine again with {get_required_setting(name)}."
            elif self.table_name == RULES_TABLE:
                hint = "`armspark rules` with rules.measures adds others."
        raise ConfigError(
            ErrorCode.MEASURE_UNAVAILABLE,
            f"The {self.table_name} table has no measure {name!r}. It has {', '.join(self.measures)}.",
            hint=hint,
            table=self.table_name,
            measure=name,
        )

    def get_segments(self) -> list[Any]:
        """Return the manifest's ``SegmentStatistics`` of each selected segment.

        For a run without segments, the one element is the manifest itself, which has the run's ``baskets``
        and ``min_count``.
        """
        if not self.segment_columns:
            return [self.run.manifest]
        segments = get_manifest_segments(self.run) or []
        return [segment for segment in segments if self.matches_segment(segment["values"])]

    def matches_segment(self, segment_values: Row) -> bool:
        """Return True if the segment with ``segment_values``, by column, passes the segment filters."""
        return matches_segment_filters(segment_values, self.segment_filters)

    def iter_batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the selected rows in order. ``columns``, if given, must include those that are filtered."""
        return self._filter_batches(self.table.iter_batches(columns))

    def iter_indexed_batches(
        self, group: RowGroup, columns: Sequence[str]
    ) -> Iterator[tuple[Int64Array, pa.RecordBatch]]:
        """Yield ``(row indices in the table, batch)`` for the selected rows of ``group``.

        A batch has ``columns``, followed by any other columns that are filtered on.
        """
        columns_to_read = list(dict.fromkeys([*columns, *self._filter_columns]))
        for row_indices, batch in self.table.iter_indexed_batches(group, columns_to_read):
            if not self.is_filtered:
                yield row_indices, batch
                continue
            is_selected = self._mark_selected_rows(batch)
            if is_selected.any():
                yield row_indices[is_selected], batch.filter(is_selected)

    def take_rows(self, row_indices: Int64Array) -> pa.Table:
        """Return the rows of the unfiltered table at ``row_indices``, in that order."""
        sorted_indices = np.sort(row_indices)
        chunks = [self.schema.empty_table()]
        for group in self.table.row_groups:
            is_in_group = (group.row_slice.start <= row_indices) & (row_indices < group.row_slice.stop)
            if not is_in_group.any():
                continue
            for batch_indices, batch in self.table.iter_indexed_batches(group):
                first_index = batch_indices[0]
                is_in_batch = (first_index <= sorted_indices) & (sorted_indices <= batch_indices[-1])
                requested_rows = batch.take(sorted_indices[is_in_batch] - first_index)
                chunks.append(pa.table(decode_batch(requested_rows)).cast(self.schema))
        requested_order = np.searchsorted(sorted_indices, row_indices)
        return pa.concat_tables(chunks).take(requested_order).combine_chunks()

    def count_rows(self) -> int:
        """Return the number of selected rows."""
        if not self.is_filtered:
            return self.table.row_count
        return sum(len(batch) for batch in self.iter_batches(self._filter_columns))

    def select_top_rows(self, limit: int, by: str, *, one_per_itemset: bool = False) -> pa.Table:
        """Return the best of the selected rows, best first.

        The column ``by`` is read first. A row group that cannot contain a top row is not read further.

        Args:
            limit: The maximum number of rows.
            by: The measure that ranks the rows.
            one_per_itemset: Of the rules that split one itemset, return only the best.

        Raises:
            ConfigError: If the table has no measure ``by``.
        """
        self.validate_measure(by)
        min_costs = {group: self._read_min_cost(group, by) for group in self.table.row_groups}
        collector = TopRowCollector(limit, by, one_per_itemset=one_per_itemset)
        read_group_count = 0
        for group in sorted(min_costs, key=lambda group: min_costs[group]):
            if min_costs[group] > collector.max_cost:
                break
            for batch in self._filter_batches(self.table.read_row_group(group)):
                collector.add_batch(batch)
            read_group_count += 1
        logger.debug(
            "Top %d rows by %s: read %d of %d row groups", limit, by, read_group_count, len(min_costs)
        )

        top_rows = collector.to_table()
        if not top_rows.num_rows:
            return self.schema.empty_table()
        return top_rows

    def _assign_column_roles(self, names: Sequence[str]) -> ColumnRoles:
        """Assign roles to the column ``names``. A subclass overrides this for a table of another shape."""
        item_columns = get_item_columns(names)
        if item_columns[0] not in names:
            table_path = self.run.table_path(self.table_name)
            raise InputError(
                ErrorCode.RUN_CORRUPT,
                f"{table_path} is not a table of {self.table_name}: it has no column {item_columns[0]!r}.",
                path=table_path,
                table=self.table_name,
                column=item_columns[0],
            )
        columns_by_option = {"item": item_columns}
        for column in item_columns:
            columns_by_option[column] = (column,)
        return ColumnRoles(get_segment_columns(names), item_columns, columns_by_option)

    @property
    def _filter_columns(self) -> list[str]:
        """The columns that the filters read, in the table's order."""
        names = {*self.segment_filters, *self.filters.min_values}
        for item_filter in self._item_filters:
            for column in item_filter.columns:
                names.update((column, LABEL_COLUMNS[column]))
        return [name for name in self.schema.names if name in names]

    def _read_min_cost(self, group: RowGroup, by: str) -> float:
        """Return the cost of the best value of the measure ``by`` in ``group``, ignoring the filters."""
        batches = self.table.read_row_group(group, [by])
        return min((compute_costs(batch[0], by).min() for batch in batches), default=np.inf)

    def _filter_batches(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self.is_filtered:
                batch = batch.filter(self._mark_selected_rows(batch))
            if batch.num_rows:
                yield batch

    def _mark_selected_rows(self, batch: pa.RecordBatch) -> BoolArray:
        is_selected = np.ones(batch.num_rows, np.bool_)
        for column, texts in self.segment_filters.items():
            is_selected &= mark_matching_values(batch[column], partial(matches_any_text, texts=texts))
        for measure, min_value in self.filters.min_values.items():
            is_selected &= batch[measure].to_numpy(zero_copy_only=False) >= min_value
        for item_filter in self._item_filters:
            is_selected &= self._mark_rows_with_item(batch, item_filter)
        return is_selected

    def _mark_rows_with_item(self, batch: pa.RecordBatch, item_filter: _ItemFilter) -> BoolArray:
        name = item_filter.name
        item_texts = {name, *self.filters.items_by_label.get(name, ())}
        has_item = np.zeros(batch.num_rows, np.bool_)
        for column in item_filter.columns:
            has_item |= mark_matching_rows(batch[column], partial(matches_any_text, texts=item_texts))
            label_column = LABEL_COLUMNS[column]
            if label_column in batch.schema.names:
                has_item |= mark_matching_rows(batch[label_column], partial(matches_label, name=name))
        return has_item


def format_selection_title(selection: TableSelection) -> str:
    """Return the path of the run of ``selection``, followed by its segment filters if it has any."""
    title = escape_unprintable(selection.run.redacted_path)
    if selection.segment_filters:
        title += f" ({format_segment_filters(selection.segment_filters)})"
    return title


def find_items_by_label(name: str, runs: Iterable[Run]) -> set[str]:
    """Return, as text, the items whose label is ``name`` in any of ``runs``.

    An item may have different labels in different runs.
    """
    label_column = LABEL_COLUMNS["items"]
    item_texts: set[str] = set()
    for run in runs:
        table = run.open_table(ITEMSETS_TABLE)
        if label_column not in table.schema.names:
            continue
        # Closed or maximal itemsets need not include every single item, so all sizes are read.
        itemset_size = 1 if run.keep_mode == "all" else None
        for batch in table.iter_batches(["size", "items", label_column], itemset_size):
            has_label = mark_matching_values(batch[label_column].flatten(), partial(matches_label, name=name))
            items = batch["items"].flatten().filter(has_label)
            item_texts.update(format_value(item) for item in items.unique().to_pylist())
    return item_texts


def matches_item_name(item: Any, label: str | None, name: str) -> bool:
    """Return True if ``name`` is the text of ``item``, or is its ``label`` in any letter case."""
    return matches_any_text(item, [name]) or matches_label(label, name)


def _create_item_filters(
    filters: RowFilters, columns_by_option: Mapping[str, Sequence[str]]
) -> list[_ItemFilter]:
    item_filters = []
    for option, names in filters.items_by_option.items():
        if names and option not in columns_by_option:
            raise ConfigError(
                ErrorCode.INVALID_ARGUMENT,
                f"--{option}: an itemset has no antecedent or consequent.",
                hint="Use --item.",
                setting=f"--{option}",
            )
        for name in names:
            item_filters.append(_ItemFilter(name, columns_by_option[option]))
    return item_filters
