"""The aggregation pass: sum customers, values, size bands and periods over the baskets of each itemset."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armspark.baskets.customers import (
    BasketAttributeFunction,
    BasketBatch,
    CustomerBatch,
    build_basket_batch,
    partition_by_customer,
)
from armspark.baskets.item_counts import ItemCounts
from armspark.baskets.item_statistics import DatasetStatistics
from armspark.config.aggregate_spec import AggregateSpec
from armspark.engine.base import Broadcast, Engine, Flow
from armspark.errors import ErrorCode, LimitError
from armspark.kernels.arrays import Int32Array, lengths_to_offsets, try_cast_to_int32
from armspark.kernels.itemsets.aggregation import (
    BAND_OF_SIZE,
    BASKET_SIZE_CAP,
    BasketAttributes,
    aggregate_baskets,
)
from armspark.kernels.tries.matching import allocate_match_buffers
from armspark.mining.limit import ItemsetLimit
from armspark.mining.reduction import KeyedArray, sum_arrays_by_key
from armspark.model.aggregates import ItemsetAggregates
from armspark.model.baskets import NO_PERIOD, Baskets
from armspark.model.vocabulary import Itemsets, Segments, Vocabulary

logger = logging.getLogger(__name__)

CELLS_PER_BLOCK = 1 << 20  # the unit in which the tasks' cells are shuffled and summed


@dataclass(frozen=True)
class _AggregationBatch:
    """Baskets, and the order in which to aggregate them.

    Attributes:
        basket_batch: The baskets.
        basket_order: The indices of the baskets. Those of one customer are adjacent.
        customer_ids: The customer of each basket, or an empty array if customers are not counted.
        skewed_key: As in ``CustomerBatch``.
    """

    basket_batch: BasketBatch
    basket_order: Int32Array
    customer_ids: Int32Array
    skewed_key: int | None


def count_size_bands(dataset_statistics: DatasetStatistics) -> int:
    """Return the number of size bands up to that of the largest basket in ``dataset_statistics``."""
    largest_size = min(max(dataset_statistics.basket_size_counts), BASKET_SIZE_CAP)
    return int(BAND_OF_SIZE[largest_size]) + 1


def aggregate_itemsets(
    engine: Engine,
    dataset_statistics: DatasetStatistics,
    itemsets: Itemsets,
    aggregate_spec: AggregateSpec,
    min_customers: int | None,
    trend_limit: ItemsetLimit,
) -> Itemsets:
    """Compute the aggregates of the itemsets, and drop those with too few customers.

    Args:
        engine: Runs the tasks.
        dataset_statistics: Supplies the persisted baskets and their periods.
        itemsets: All frequent itemsets.
        aggregate_spec: The aggregates to compute.
        min_customers: The value of ``itemsets.min_customers``, or None.
        trend_limit: The maximum number of rows of the trend, which has one per itemset and period.

    Returns:
        The remaining itemsets, with ``aggregates`` set.

    Raises:
        LimitError: If the trend would exceed ``trend_limit``.
    """
    period_counts = dataset_statistics.period_counts if aggregate_spec.period else None
    periods = _list_segment_periods(period_counts, itemsets.segments)
    if min_customers and _count_trend_rows(itemsets, periods) > trend_limit.max_count:
        logger.debug("The trend exceeds its limit, so min_customers is applied first, in a separate pass")
        itemsets = aggregate_itemsets(
            engine, dataset_statistics, itemsets, AggregateSpec(customer=True), min_customers, trend_limit
        )
    _check_trend_limit(itemsets, periods, trend_limit)

    aggregates = _compute_aggregates(engine, dataset_statistics, itemsets, aggregate_spec, periods)
    itemsets = replace(itemsets, aggregates=aggregates)
    if not min_customers:
        return itemsets
    has_enough_customers = aggregates.get_customer_counts(slice(len(itemsets))) >= min_customers
    return itemsets.filter_nodes(has_enough_customers)


def _list_segment_periods(period_counts: ItemCounts | None, segments: Segments) -> pa.ListArray:
    """Return one list per segment: the first day of each period that has baskets, ascending."""
    if period_counts is None:
        segment_ids = np.empty(0, np.int32)
        first_days = np.empty(0, np.int32)
    else:
        segment_count = len(period_counts.basket_counts)
        mined_segment_ids = segments.find_segment_ids(period_counts.segment_columns, segment_count)
        segment_ids = mined_segment_ids[period_counts.segment_ids]
        is_mined = segment_ids >= 0
        segment_ids = segment_ids[is_mined]
        first_days = period_counts.items.to_numpy()[period_counts.item_ids[is_mined]]
    offsets = lengths_to_offsets(np.bincount(segment_ids, minlength=len(segments))).astype(np.int32)
    sorted_days = first_days[np.lexsort((first_days, segment_ids))]
    return pa.ListArray.from_arrays(offsets, pa.array(sorted_days).view(pa.date32()))


def _count_trend_rows(itemsets: Itemsets, periods: pa.ListArray) -> int:
    return int(itemsets.count_per_segment() @ np.diff(periods.offsets.to_numpy()))


def _check_trend_limit(itemsets: Itemsets, periods: pa.ListArray, limit: ItemsetLimit) -> None:
    row_count = _count_trend_rows(itemsets, periods)
    if row_count <= limit.max_count:
        return
    max_period_count = np.diff(periods.offsets.to_numpy()).max()
    raise LimitError(
        ErrorCode.TREND_TOO_LARGE,
        f"The trend would have {row_count:,} rows, for {len(itemsets):,} itemsets in up to "
        f"{max_period_count:,} periods, and {limit.reason}.",
        hint="Choose a longer input.period.by, raise itemsets.min_support, set itemsets.max_length, "
        f"or {limit.hint}.",
        count=row_count,
        limit=limit.max_count,
    )


def _compute_aggregates(
    engine: Engine,
    dataset_statistics: DatasetStatistics,
    itemsets: Itemsets,
    aggregate_spec: AggregateSpec,
    periods: pa.ListArray,
) -> ItemsetAggregates:
    """Run the pass. Each task fills its own copy of all cells, and reducers sum the copies by block."""
    vocabulary = replace(itemsets.vocabulary, labels=None)
    layout = ItemsetAggregates.create_layout(
        aggregate_spec, periods, itemsets.trie, itemsets.get_segment_ids(slice(None))
    )
    cell_count = layout.cell_offsets[-1]
    with (
        engine.enter_stage("Sum by itemset"),
        closing(engine.broadcast([Itemsets(vocabulary, itemsets.trie, layout)])) as broadcast_itemsets,
    ):
        batches, task_count = _build_batches(engine, dataset_statistics, vocabulary, aggregate_spec, periods)
        reducer_count = engine.choose_reducer_count(task_count)
        logger.debug("Aggregation of %s: %d cells, %d reducers", aggregate_spec, cell_count, reducer_count)
        task_blocks = batches.map_partitions(partial(_aggregate_batches, broadcast_itemsets, reducer_count))
        blocks = task_blocks.shuffle(reducer_count).map_partitions(sum_arrays_by_key).collect()

    cells = np.zeros(cell_count, np.int64)
    while blocks:  # each block is freed as soon as it is copied
        block_index, block = blocks.pop()
        start = block_index * CELLS_PER_BLOCK
        cells[start : start + len(block)] = block
    return replace(layout, cells=cells)


def _build_batches(
    engine: Engine,
    dataset_statistics: DatasetStatistics,
    vocabulary: Vocabulary,
    aggregate_spec: AggregateSpec,
    periods: pa.ListArray,
) -> tuple[Flow[_AggregationBatch], int]:
    """Return the flow of batches to aggregate, and an estimate of its number of tasks.

    If customers are counted, the baskets are shuffled by customer, so that the tasks' distinct counts add up.
    """
    baskets = dataset_statistics.baskets
    compute_attributes = partial(_compute_basket_attributes, aggregate_spec, periods)
    if aggregate_spec.customer:
        customer_batches, task_count = partition_by_customer(engine, baskets, vocabulary, compute_attributes)
        return customer_batches.map_partitions(partial(map, _convert_customer_batch)), task_count

    line_count = dataset_statistics.scan_metrics.line_count
    task_count = engine.choose_task_count(line_count, engine.tuning.max_bucket_lines)
    convert_bucket = partial(_convert_bucket, vocabulary, compute_attributes)
    return baskets.map_partitions(partial(map, convert_bucket)), task_count


def _convert_customer_batch(customer_batch: CustomerBatch) -> _AggregationBatch:
    return _AggregationBatch(
        basket_batch=customer_batch.basket_batch,
        basket_order=customer_batch.basket_indices,
        customer_ids=customer_batch.customer_ids,
        skewed_key=customer_batch.skewed_key,
    )


def _convert_bucket(
    vocabulary: Vocabulary, compute_attributes: BasketAttributeFunction, baskets: Baskets
) -> _AggregationBatch:
    return _AggregationBatch(
        basket_batch=build_basket_batch(vocabulary, compute_attributes, baskets),
        basket_order=np.arange(len(baskets.sizes), dtype=np.int32),
        customer_ids=np.empty(0, np.int32),
        skewed_key=None,
    )


def _compute_basket_attributes(
    aggregate_spec: AggregateSpec, periods: pa.ListArray, baskets: Baskets, segment_ids: Int32Array
) -> dict[str, NDArray[np.integer]]:
    """Return the ``size`` and ``period`` of each basket, as far as ``aggregate_spec`` needs them."""
    attributes: dict[str, NDArray[np.integer]] = {}
    if aggregate_spec.bands:
        attributes["size"] = np.minimum(baskets.original_sizes, np.uint8(BASKET_SIZE_CAP)).astype(np.uint8)
    if aggregate_spec.period and baskets.periods is not None:
        attributes["period"] = _find_period_indices(periods, baskets, segment_ids)
    return attributes


def _find_period_indices(periods: pa.ListArray, baskets: Baskets, segment_ids: Int32Array) -> Int32Array:
    """Return the index of each basket's period in its segment's list in ``periods``.

    The index is -1 if the basket has no date, or if its segment is not mined.
    """
    assert baskets.periods is not None
    period_offsets = periods.offsets.to_numpy()
    first_days = periods.values.view(pa.int32()).to_numpy()
    period_indices = np.full(len(segment_ids), -1, np.int32)
    for start, stop in zip(baskets.segment_offsets[:-1], baskets.segment_offsets[1:], strict=True):
        segment_id = segment_ids[start]
        if segment_id >= 0:
            segment_days = first_days[period_offsets[segment_id] : period_offsets[segment_id + 1]]
            period_indices[start:stop] = np.searchsorted(segment_days, baskets.periods[start:stop])
    period_indices[baskets.periods == NO_PERIOD] = -1
    return period_indices


def _aggregate_batches(
    broadcast_itemsets: Broadcast[Itemsets], reducer_count: int, batches: Iterable[_AggregationBatch]
) -> Iterator[tuple[int, KeyedArray]]:
    """Aggregate a task's ``batches``, and address each block of its cells, with its index, to a reducer."""
    itemsets = broadcast_itemsets[0]
    trie = itemsets.trie
    layout = itemsets.aggregates
    assert layout is not None
    buffer = replace(layout, cells=np.zeros(layout.cell_offsets[-1], np.int64)).kernel_buffer
    entry_values = np.empty(len(itemsets.vocabulary), np.int64)  # the kernel's scratch buffer

    # The kernel counts distinct customers by remembering the last customer of each node. A skewed customer
    # spans several batches, so each has a separate array. The arrays are empty if customers are not counted.
    last_customers_by_key: dict[int | None, Int32Array] = {}
    last_customers_length = len(buffer.offsets) * buffer.customer_cell_count

    for batch in batches:
        if batch.skewed_key not in last_customers_by_key:
            last_customers_by_key[batch.skewed_key] = np.full(last_customers_length, -1, np.int32)
        attributes = _build_kernel_attributes(batch)
        encoded_baskets = batch.basket_batch.to_encoded_baskets()
        aggregate_baskets(
            trie,
            encoded_baskets,
            attributes,
            batch.basket_order,
            BAND_OF_SIZE,
            allocate_match_buffers(trie, encoded_baskets, len(layout.periods)),
            entry_values,
            last_customers_by_key[batch.skewed_key],
            buffer,
        )

    for block_index, start in enumerate(range(0, len(buffer.cells), CELLS_PER_BLOCK)):
        block = try_cast_to_int32(buffer.cells[start : start + CELLS_PER_BLOCK])
        yield block_index % reducer_count, (block_index, block)


def _build_kernel_attributes(batch: _AggregationBatch) -> BasketAttributes:
    """Convert the attributes of ``batch`` to the kernel's types. An absent one becomes an empty array."""
    basket_batch = batch.basket_batch
    if basket_batch.line_values is None:
        line_values = np.empty(0, np.int64)
    else:
        line_values = np.require(basket_batch.line_values, np.int64, "W")
    sizes = basket_batch.get_attribute("size")
    period_indices = basket_batch.get_attribute("period")
    return BasketAttributes(line_values, sizes, period_indices, batch.customer_ids)
