"""Select the best rows of a stream of rules or itemsets, in memory that does not grow with the stream."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from armspark.arrow import concat_batches, decode_batch
from armspark.kernels.arrays import BoolArray, Float64Array, Int64Array
from armspark.measures import get_measure
from armspark.results.list_columns import compute_dense_ranks, get_list_lengths, get_parent_indices
from armspark.rules.streaming_top_k import TopKCollector
from armspark.store.schemas import get_item_columns, get_segment_columns

# A rule with fewer customers than this gets a note, if they have at least _MIN_REPEAT_RATE baskets each.
LOW_CUSTOMER_THRESHOLD = 10
_MIN_REPEAT_RATE = 2

# A table is ranked by the first of these measures that it has, unless the user names one.
_DEFAULT_RANKING_MEASURES = ("excess_value", "leverage", "ratio", "freq")
# Those of these measures that a table has break the ties of the ranking measure, in this order.
_TIE_BREAKING_MEASURES = ("confidence", "expected", "freq")
# The first chunk of a batch whose items are compared has this multiple of the limit as its size.
_FIRST_CHUNK_FACTOR = 4


def get_default_measure(column_names: Sequence[str]) -> str:
    """Return the measure that ranks a table with ``column_names``, unless the user names another."""
    non_segment_names = _drop_segment_columns(column_names)
    return next(name for name in _DEFAULT_RANKING_MEASURES if name in non_segment_names)


def describe_low_customer_rules(batches: Collection[pa.RecordBatch], limit: int) -> list[str]:
    """Warn of top rules that come from the repeated purchases of a few customers.

    Args:
        batches: Rows of a rules table that include its best, by the default measure and by lift.
        limit: Number of top rules to check in each of those two rankings.

    Returns:
        One note, or none.
    """
    if not batches:
        return []
    column_names = next(iter(batches)).schema.names
    if "antecedent_customers" not in column_names:
        return []

    for measure_name in (get_default_measure(column_names), "lift"):
        rules = collect_top_rules(batches, limit, measure_name)
        customer_counts = rules["customers"].to_numpy()
        is_repeated = _MIN_REPEAT_RATE * customer_counts <= rules["freq"].to_numpy()
        rule_count = np.count_nonzero((customer_counts < LOW_CUSTOMER_THRESHOLD) & is_repeated)
        if rule_count > 0:
            return [
                f"The repeated purchases of fewer than {LOW_CUSTOMER_THRESHOLD} customers account for "
                f"{rule_count} of the top {len(rules)} rules by {measure_name}. "
                f"itemsets.min_customers: {LOW_CUSTOMER_THRESHOLD} excludes such rules."
            ]
    return []


def collect_top_rules(batches: Collection[pa.RecordBatch], limit: int, by: str | None = None) -> pa.Table:
    """Return the best rule of each of the best ``limit`` itemsets, best first.

    Args:
        batches: Rows of a rules table. Without any batch, the result has no columns.
        limit: Maximum number of rows in the result.
        by: The measure to rank by. None means the table's default measure.
    """
    if not batches:
        return pa.table({})
    measure_name = by or get_default_measure(next(iter(batches)).schema.names)
    collector = TopRowCollector(limit, measure_name)
    for batch in batches:
        collector.add_batch(batch)
    return collector.to_table()


def compute_costs(values: pa.Array, measure_name: str) -> Float64Array:
    """Convert ``values`` of the measure ``measure_name`` to doubles that ascend from best to worst.

    A null value has an infinite cost.
    """
    costs = values.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    if not get_measure(measure_name).is_lower_better:
        costs = -costs
    if values.null_count:
        costs = np.where(np.isnan(costs), np.inf, costs)
    return costs


class TopRowCollector(TopKCollector[pa.RecordBatch]):
    """Collects the best rows of a rules, itemsets or substitutes table.

    Rows are ordered by the ranking measure, then by higher confidence or expected count, higher ``freq``,
    fewer items, segment values and items. The order is total, so the result does not depend on the order in
    which the rows arrive.
    """

    def __init__(self, limit: int, by: str, *, one_per_itemset: bool = True) -> None:
        """Create an empty collector.

        Args:
            limit: Maximum number of rows to keep.
            by: The ranking measure.
            one_per_itemset: Among the rules with the same segment and the same items, keep only the best.
        """
        super().__init__()
        self._limit = limit
        self._measure_name = by
        self._one_per_itemset = one_per_itemset
        self._empty_batch: pa.RecordBatch | None = None
        # The numeric keys of the last row, once there are ``limit`` rows.
        self._cutoff_keys: list[float] | None = None

    @property
    def max_cost(self) -> float:
        """A row with a higher cost, as ``compute_costs`` defines it, cannot enter the result."""
        return float(self.max_costs[0])

    def add_batch(self, batch: pa.RecordBatch) -> None:
        """Add the rows of ``batch``, whose columns may be dictionary-encoded."""
        if self._empty_batch is None:
            self._empty_batch = decode_batch(batch.slice(0, 0))
        costs = compute_costs(batch[self._measure_name], self._measure_name)
        pending_rows = np.flatnonzero(self.mark_candidates(costs))
        if len(pending_rows) == 0:
            return

        # Comparing items is slow. So the rows are added in chunks, in the order of their numeric keys, until
        # those keys show that no pending row can enter.
        keys = self._compute_numeric_keys(batch)
        chunk_size = _FIRST_CHUNK_FACTOR * self._limit
        while len(pending_rows) > 0:
            is_in_chunk = _mark_first_rows([key[pending_rows] for key in keys], chunk_size)
            self.add_candidates(decode_batch(batch.take(pending_rows[is_in_chunk])))
            pending_rows = pending_rows[~is_in_chunk]
            if self._cutoff_keys is not None:
                pending_rows = pending_rows[_mark_rows_within_cutoff(keys, pending_rows, self._cutoff_keys)]
            chunk_size *= 2

    def to_table(self) -> pa.Table:
        """Return the best rows so far, best first. If no batch was added, the table has no columns."""
        best_rows = self.get_best_rows()
        if best_rows is not None:
            return pa.Table.from_batches([best_rows])
        if self._empty_batch is not None:
            return pa.Table.from_batches([self._empty_batch])
        return pa.table({})

    def concatenate_batches(self, batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
        return concat_batches(batches)

    def select_best_rows(self, candidates: pa.RecordBatch) -> pa.RecordBatch:
        numeric_keys = self._compute_numeric_keys(candidates)
        segment_columns = get_segment_columns(candidates.schema.names)
        segment_ranks = [compute_dense_ranks(candidates[name]) for name in segment_columns]
        item_ranks = _compute_item_ranks(candidates)
        sort_keys = [*numeric_keys, *segment_ranks, *item_ranks.T]
        order = np.lexsort(sort_keys[::-1])  # lexsort takes the primary key last

        if self._one_per_itemset:
            itemset_keys = np.column_stack([*segment_ranks, np.sort(item_ranks, axis=1)])[order]
            _, first_positions = np.unique(itemset_keys, axis=0, return_index=True)
            order = order[np.sort(first_positions)]

        if len(order) >= self._limit:
            last_row = order[self._limit - 1]
            self._cutoff_keys = [key[last_row] for key in numeric_keys]
            self.max_costs[0] = self._cutoff_keys[0]
        return candidates.take(order[: self._limit])

    def _compute_numeric_keys(self, batch: pa.RecordBatch) -> list[np.ndarray]:
        """Return the sort keys that precede the segment and the items, primary key first. Lower is better."""
        column_names = batch.schema.names
        non_segment_names = _drop_segment_columns(column_names)
        keys = [
            compute_costs(batch[name], name)
            for name in (self._measure_name, *_TIE_BREAKING_MEASURES)
            if name in non_segment_names
        ]
        item_counts = sum(get_list_lengths(batch[name]) for name in get_item_columns(column_names))
        return [*keys, np.asarray(item_counts)]


def _drop_segment_columns(column_names: Sequence[str]) -> Sequence[str]:
    """Return the columns after the segment columns, which can have the name of a measure."""
    return column_names[len(get_segment_columns(column_names)) :]


def _mark_first_rows(keys: list[np.ndarray], row_count: int) -> BoolArray:
    """Mark the first ``row_count`` rows in the order of ``keys``, and any that tie with the last one."""
    primary_key, *other_keys = keys
    if len(primary_key) <= row_count:
        return np.ones(len(primary_key), bool)
    cutoff = np.partition(primary_key, row_count - 1)[row_count - 1]
    is_marked = primary_key < cutoff
    is_tied = primary_key == cutoff
    if other_keys:
        remaining_count = row_count - int(is_marked.sum())
        is_marked[is_tied] = _mark_first_rows([key[is_tied] for key in other_keys], remaining_count)
    else:
        is_marked |= is_tied
    return is_marked


def _mark_rows_within_cutoff(
    keys: list[np.ndarray], row_indices: Int64Array, cutoff_keys: list[float]
) -> BoolArray:
    """Mark those of ``row_indices`` whose ``keys`` are lexicographically at most ``cutoff_keys``."""
    is_within_cutoff = np.ones(len(row_indices), bool)
    for key, cutoff in zip(reversed(keys), reversed(cutoff_keys), strict=True):
        values = key[row_indices]
        is_within_cutoff = (values < cutoff) | ((values == cutoff) & is_within_cutoff)
    return is_within_cutoff


def _compute_item_ranks(batch: pa.RecordBatch) -> Int64Array:
    """Return a matrix with the ranks of each row's items, from 1.

    Each item column of ``batch`` has a block of matrix columns, in which shorter lists are padded with 0.
    """
    item_columns = [batch[name] for name in get_item_columns(batch.schema.names)]
    ranks = compute_dense_ranks(pa.concat_arrays([lists.flatten() for lists in item_columns]))
    blocks = []
    start = 0
    for lists in item_columns:
        row_indices = get_parent_indices(lists)
        item_count = len(row_indices)
        offsets = lists.offsets.to_numpy()
        positions_in_list = np.arange(item_count) - (offsets - offsets[0])[row_indices]
        block = np.zeros((len(lists), get_list_lengths(lists).max()), np.int64)
        block[row_indices, positions_in_list] = ranks[start : start + item_count]
        blocks.append(block)
        start += item_count
    return np.hstack(blocks)
