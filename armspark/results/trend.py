"""Read the counts of selected rules or itemsets in each period, from a run's trend table."""

import datetime
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.kernels.arrays import Int32Array, Int64Array, merge_list_columns
from armspark.measures import get_measure
from armspark.model.encoding import encode_column
from armspark.model.vocabulary import Vocabulary
from armspark.results.formatting import Row
from armspark.store.itemset_reader import load_vocabulary
from armspark.store.runs import Run
from armspark.store.schemas import TREND_TABLE, get_item_columns
from armspark.store.tables import StoredTable

_TREND_MEASURES = ("support", "confidence", "lift")


@dataclass(frozen=True)
class TrendCounts:
    """Counts over time. A *span* is a group of consecutive periods whose counts are summed.

    Attributes:
        periods: The first day of each period, in ascending order.
        periods_per_span: The number of periods in each span. The last span may have fewer.
        basket_counts: The number of baskets, with the shape (segments, spans).
        itemset_counts: The number of baskets with each itemset, with the shape (distinct itemsets, spans).
        itemset_indices: For each key that was passed to ``read_trend``, its row in ``itemset_counts``.
    """

    periods: list[datetime.date]
    periods_per_span: int
    basket_counts: Int64Array
    itemset_counts: Int64Array
    itemset_indices: Int32Array


def encode_itemset_keys(
    vocabulary: Vocabulary, rows: pa.RecordBatch, item_columns: Sequence[str]
) -> pa.Array:
    """Return a binary key for each row, which identifies its segment and its set of items.

    Args:
        vocabulary: The run's vocabulary. A key consists of the bytes of its entries, in sorted order.
        rows: Rows of one of the run's tables, with the segment columns first.
        item_columns: The list columns whose union is the set.
    """
    encoded_columns = [vocabulary.encode_item_lists(rows[column], rows.columns) for column in item_columns]
    offsets, entries = merge_list_columns(
        [(np.diff(column.offsets), column.entries) for column in encoded_columns]
    )
    byte_offsets = offsets * entries.itemsize
    buffers = [None, pa.py_buffer(byte_offsets), pa.py_buffer(entries)]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)


def read_trend(
    run: Run, vocabulary: Vocabulary, keys: pa.Array, max_span_count: int | None = None
) -> TrendCounts:
    """Read the counts of some itemsets over time.

    Args:
        run: A run that has a trend table.
        vocabulary: The run's vocabulary.
        keys: The itemsets, from ``encode_itemset_keys``. A key may be repeated.
        max_span_count: Group the periods into at most this many spans. None gives each period a span.
    """
    table = run.open_table(TREND_TABLE)
    itemset_indices, distinct_keys = encode_column(keys)
    periods = _read_periods(table)
    periods_per_span = 1
    if max_span_count and periods:
        periods_per_span = math.ceil(len(periods) / max_span_count)
    span_starts = np.arange(0, len(periods), periods_per_span)

    itemset_counts = np.zeros((len(distinct_keys), len(span_starts)), np.int64)
    basket_counts_by_period = np.zeros((len(vocabulary.segments), len(periods)), np.int64)
    period_array = pa.array(periods, pa.date32())
    for batch in table.iter_batches():
        period_indices = pc.index_in(batch["period"], period_array).to_numpy()
        segment_ids = vocabulary.segments.find_segment_ids(batch.columns, len(batch))
        basket_counts_by_period[segment_ids, period_indices] = batch["baskets"]

        batch_keys = encode_itemset_keys(vocabulary, batch, ["items"])
        key_indices = pc.index_in(batch_keys, distinct_keys).fill_null(-1).to_numpy()
        is_requested = key_indices >= 0
        span_indices = period_indices[is_requested] // periods_per_span
        requested_counts = batch["freq"].to_numpy()[is_requested]
        np.add.at(itemset_counts, (key_indices[is_requested], span_indices), requested_counts)

    return TrendCounts(
        periods=periods,
        periods_per_span=periods_per_span,
        basket_counts=np.add.reduceat(basket_counts_by_period, span_starts, axis=1),
        itemset_counts=itemset_counts,
        itemset_indices=itemset_indices,
    )


def iter_trend_rows(run: Run, rows: pa.Table) -> Iterator[list[Row]]:
    """Yield the trend of each of ``rows``, which are rules or itemsets of ``run``.

    A trend has one row for each period in which the segment has baskets, with the keys ``period``,
    ``baskets``, ``freq``, ``support``, ``confidence`` and ``lift``. A measure that divides by 0 is None.
    """
    vocabulary = load_vocabulary(run)
    item_columns = get_item_columns(rows.column_names)
    for batch in rows.combine_chunks().to_batches():
        # An itemset has only one item column, so its three keys are the same.
        joint_keys = encode_itemset_keys(vocabulary, batch, item_columns)
        antecedent_keys = encode_itemset_keys(vocabulary, batch, item_columns[:1])
        consequent_keys = encode_itemset_keys(vocabulary, batch, item_columns[-1:])
        trend = read_trend(run, vocabulary, pa.concat_arrays([joint_keys, antecedent_keys, consequent_keys]))

        segment_ids = vocabulary.segments.find_segment_ids(batch.columns, len(batch))
        basket_counts = trend.basket_counts[segment_ids]
        counts_by_key = trend.itemset_counts[trend.itemset_indices]
        joint_counts, antecedent_counts, consequent_counts = np.split(counts_by_key, 3)
        # The shape is (rows, periods, 4), with the last axis in the order of _build_trend_row's parameters.
        counts = np.stack([basket_counts, joint_counts, antecedent_counts, consequent_counts], axis=2)
        for counts_by_period in counts.tolist():
            trend_rows = []
            for period, (basket_count, *rule_counts) in zip(trend.periods, counts_by_period, strict=True):
                if basket_count:
                    trend_rows.append(_build_trend_row(period, basket_count, *rule_counts))
            yield trend_rows


def _read_periods(table: StoredTable) -> list[datetime.date]:
    periods: set[datetime.date] = set()
    for batch in table.iter_batches(["period"]):
        periods.update(batch["period"].unique().to_pylist())
    return sorted(periods)


def _build_trend_row(
    period: datetime.date, basket_count: int, joint_count: int, antecedent_count: int, consequent_count: int
) -> Row:
    row: dict[str, object] = {"period": period, "baskets": basket_count, "freq": joint_count}
    for name in _TREND_MEASURES:
        row[name] = get_measure(name).compute(
            basket_count=basket_count,
            antecedent_count=antecedent_count,
            consequent_count=consequent_count,
            joint_count=joint_count,
        )
    return row
