"""Persist the baskets in their tasks, and collect only the counts of the frequent items on the driver.

Each bucket counts its items and shuffles the counts by item. A reducer therefore has the complete counts of
its items, and can drop the infrequent ones.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armspark.arrow import find_matching_names, mark_named_values
from armspark.baskets.assembly import create_input_changed_error, pack_baskets, plan_shuffle, validate_scan
from armspark.baskets.item_counts import (
    ItemCounts,
    accumulate_item_counts,
    assign_merge_tasks,
    count_items,
    count_periods,
    find_case_collisions,
    merge_item_counts,
)
from armspark.engine.base import Engine, Flow
from armspark.inputs.log import TransactionDataset
from armspark.kernels.arrays import Int64Array
from armspark.model.baskets import Baskets
from armspark.model.labels import select_top_labels
from armspark.model.scan_metrics import ScanMetrics

logger = logging.getLogger(__name__)

SKETCH_SIZE = 64
# Buckets per reducer with segment_by. Segments multiply the entries, so even a few buckets fill a reducer.
_SEGMENTED_FAN_IN = 2

# Maps the basket count of each segment to the support count that an item needs there.
MinCountFunction = Callable[[Int64Array], Int64Array]


@dataclass(frozen=True)
class ItemFilter:
    """Selects the entries that the reducers send to the driver.

    Attributes:
        compute_min_counts: Gives the min_count of each segment. It runs in tasks, so it must be picklable.
        min_segment_baskets: A segment with fewer baskets keeps no entries.
        excluded_items: The names of the items to drop.
    """

    compute_min_counts: MinCountFunction
    min_segment_baskets: int
    excluded_items: tuple[str, ...]


@dataclass(frozen=True)
class DatasetStatistics:
    """The persisted baskets of one scan, and the statistics that were computed from them.

    Attributes:
        baskets: One compact ``Baskets`` per task.
        item_counts: The entries that pass the ``ItemFilter``, and each reducer's entry with the highest
            support even if it is not frequent. None if there are no baskets.
        label_tables: At most one table of ``item`` and ``label``, with the most frequent label of each item.
        scan_metrics: The sum over all buckets.
        notes: Notes for the run's summary.
        basket_size_counts: The number of baskets of each size.
        grouped_size_counts: The same, with sizes that include the groups added by ``catalogue.levels``.
        period_counts: The number of baskets in each period. None without ``input.period`` or baskets.
        related_pairs: The catalogue's ``hierarchy_pairs``.
        case_collisions: Groups of items that differ only in letter case or Unicode form.
        basket_sketch: The ``SKETCH_SIZE`` smallest key hashes, which show whether two inputs share baskets.
    """

    baskets: Flow[Baskets]
    item_counts: ItemCounts | None
    label_tables: list[pa.Table]
    scan_metrics: ScanMetrics
    notes: list[str]
    basket_size_counts: Counter[int]
    grouped_size_counts: Counter[int]
    period_counts: ItemCounts | None
    related_pairs: pa.Table | None
    case_collisions: list[list[str]]
    basket_sketch: list[int]


class _PersistTag(IntEnum):
    BASKETS = 0
    COUNT_MESSAGES = 1


@dataclass(frozen=True)
class _BucketStatistics:
    """One bucket's part of the ``DatasetStatistics`` attributes with the same names."""

    scan_metrics: ScanMetrics
    basket_size_counts: Counter[int]
    grouped_size_counts: Counter[int]
    basket_sketch: list[int]


@dataclass(frozen=True)
class _CountMessage:
    """What one bucket sends to one reducer.

    Attributes:
        item_counts: The entries of the reducer's items, and the basket counts of the entire bucket.
        label_votes: The votes for the reducer's items.
        period_counts: The bucket's baskets per period. Set in at most one of the bucket's messages.
        bucket_statistics: Set only in the message to reducer 0, which forwards it to the driver.
    """

    item_counts: ItemCounts
    label_votes: list[pa.Table]
    period_counts: ItemCounts | None
    bucket_statistics: _BucketStatistics | None


@dataclass(frozen=True)
class _ReducerResult:
    """What one reducer sends to the driver.

    Attributes:
        item_counts: The filtered entries of the reducer's items, and the basket counts of the entire input.
        labels: The most frequent label of each of those items, or None if there were no votes.
        case_collisions: The collisions among all of the reducer's items, frequent or not.
        matched_exclusions: The names in ``ItemFilter.excluded_items`` that match one of its items.
        period_counts: The sum of the period counts that it received, or None.
        bucket_statistics: The statistics that it received, unchanged.
    """

    item_counts: ItemCounts
    labels: pa.Table | None
    case_collisions: list[list[str]]
    matched_exclusions: set[str]
    period_counts: ItemCounts | None
    bucket_statistics: list[_BucketStatistics]


@contextmanager
def compute_dataset_statistics(
    engine: Engine, dataset: TransactionDataset, item_filter: ItemFilter
) -> Iterator[DatasetStatistics]:
    """Scan the input, persist its baskets, and count their items.

    Args:
        engine: Runs the tasks.
        dataset: The input.
        item_filter: Selects the item counts to collect.

    Yields:
        The statistics. Their ``baskets`` stay persisted until the context exits.

    Raises:
        InputError: If the input cannot be read, or ``validate_scan`` rejects the scan.
    """
    reducer_count = _choose_reducer_count(engine, dataset)
    logger.debug("Reducers for the item counts: %d", reducer_count)
    tagged_values = pack_baskets(engine, dataset).map_partitions_with_index(
        partial(_count_buckets, reducer_count)
    )
    with tagged_values.persist() as get_persisted:
        with engine.enter_stage("Pack baskets"):
            messages = get_persisted(_PersistTag.COUNT_MESSAGES).shuffle(reducer_count)
            results = messages.map_partitions(partial(_reduce_counts, item_filter)).collect()
        baskets = get_persisted(_PersistTag.BASKETS)
        yield _combine_results(dataset, baskets, results, item_filter.excluded_items)


def _choose_reducer_count(engine: Engine, dataset: TransactionDataset) -> int:
    fan_in = _SEGMENTED_FAN_IN if len(dataset.segment_schema) else engine.tuning.fan_in
    bucket_count = plan_shuffle(engine, dataset).bucket_count
    return min(engine.tuning.fan_out, math.ceil(bucket_count / fan_in))


def _count_buckets(
    reducer_count: int, task_index: int, buckets: Iterator[Baskets]
) -> Iterator[tuple[int, Baskets | tuple[int, _CountMessage]]]:
    """Yield each bucket in compact form, and then its message to each reducer."""
    for baskets in buckets:
        yield _PersistTag.BASKETS, baskets.to_compact()

        bucket_statistics = _summarize_bucket(baskets)
        period_counts = None if baskets.periods is None else count_periods(baskets)
        period_reducer = task_index % reducer_count
        item_counts = count_items(baskets)
        entry_reducers = assign_merge_tasks(item_counts.items, reducer_count)[item_counts.item_ids]
        votes_with_reducers = [
            (votes, assign_merge_tasks(votes["item"].combine_chunks(), reducer_count))
            for votes in baskets.metrics.label_votes
        ]
        for reducer in range(reducer_count):
            message = _CountMessage(
                item_counts=item_counts.filter_entries(entry_reducers == reducer),
                label_votes=[votes.filter(reducers == reducer) for votes, reducers in votes_with_reducers],
                period_counts=period_counts if reducer == period_reducer else None,
                bucket_statistics=bucket_statistics if reducer == 0 else None,
            )
            yield _PersistTag.COUNT_MESSAGES, (reducer, message)


def _summarize_bucket(baskets: Baskets) -> _BucketStatistics:
    basket_size_counts = _count_baskets_by_size(baskets.original_sizes)
    if baskets.ungrouped_sizes is None:
        grouped_size_counts = basket_size_counts
    else:
        grouped_size_counts = _count_baskets_by_size(baskets.sizes)
    return _BucketStatistics(
        scan_metrics=replace(baskets.metrics, label_votes=[]),  # the votes are shuffled by item instead
        basket_size_counts=basket_size_counts,
        grouped_size_counts=grouped_size_counts,
        basket_sketch=np.sort(baskets.key_hashes)[:SKETCH_SIZE].tolist(),
    )


def _count_baskets_by_size(sizes: NDArray[np.integer]) -> Counter[int]:
    histogram = np.bincount(sizes)
    return Counter({size: int(histogram[size]) for size in np.flatnonzero(histogram).tolist()})


def _reduce_counts(item_filter: ItemFilter, messages: Iterator[_CountMessage]) -> Iterator[_ReducerResult]:
    """Run a reducer: merge one message from every bucket into one result."""
    partial_item_counts: list[ItemCounts] = []
    partial_period_counts: list[ItemCounts] = []
    label_votes: list[pa.Table] = []
    bucket_statistics: list[_BucketStatistics] = []
    for message in messages:
        partial_item_counts = accumulate_item_counts(partial_item_counts, message.item_counts)
        label_votes += message.label_votes
        if message.period_counts is not None:
            partial_period_counts = accumulate_item_counts(partial_period_counts, message.period_counts)
        if message.bucket_statistics is not None:
            bucket_statistics.append(message.bucket_statistics)

    item_counts = merge_item_counts(partial_item_counts)
    case_collisions = find_case_collisions(item_counts)
    matched_exclusions = find_matching_names(item_filter.excluded_items, item_counts.items)
    item_counts = item_counts.filter_entries(_mark_eligible_entries(item_counts, item_filter))
    item_counts = item_counts.filter_entries(_mark_frequent_entries(item_counts, item_filter))

    labels = None
    if label_votes:
        labels = select_top_labels(label_votes)
        labels = labels.filter(pc.is_in(labels["item"], item_counts.items))
    yield _ReducerResult(
        item_counts=item_counts,
        labels=labels,
        case_collisions=case_collisions,
        matched_exclusions=matched_exclusions,
        period_counts=merge_item_counts(partial_period_counts) if partial_period_counts else None,
        bucket_statistics=bucket_statistics,
    )


def _mark_eligible_entries(item_counts: ItemCounts, item_filter: ItemFilter) -> NDArray[np.bool_]:
    """Mark the entries whose item is not excluded, and whose segment has enough baskets."""
    is_item_excluded = mark_named_values(item_filter.excluded_items, item_counts.items)
    is_segment_mined = item_counts.basket_counts >= item_filter.min_segment_baskets
    return ~is_item_excluded[item_counts.item_ids] & is_segment_mined[item_counts.segment_ids]


def _mark_frequent_entries(item_counts: ItemCounts, item_filter: ItemFilter) -> NDArray[np.bool_]:
    """Mark the entries that reach their segment's min_count, and the entry with the highest support.

    If nothing is frequent, the run's summary reports the support of that entry.
    """
    min_counts = item_filter.compute_min_counts(item_counts.basket_counts)
    is_marked = item_counts.support_counts >= min_counts[item_counts.segment_ids]
    if len(is_marked):
        is_marked[item_counts.find_highest_support_entry()] = True
    return is_marked


def _combine_results(
    dataset: TransactionDataset,
    baskets: Flow[Baskets],
    results: list[_ReducerResult],
    excluded_items: tuple[str, ...],
) -> DatasetStatistics:
    """On the driver, validate the scan and combine the reducers' ``results``."""
    buckets = [bucket for result in results for bucket in result.bucket_statistics]
    scan_metrics, notes = validate_scan(dataset, [bucket.scan_metrics for bucket in buckets])
    if not dataset.can_drop_excluded_items:
        notes += _describe_unmatched_exclusions(excluded_items, results)

    basket_size_counts = sum((bucket.basket_size_counts for bucket in buckets), Counter[int]())
    has_baskets = bool(basket_size_counts)
    label_tables = [result.labels for result in results if result.labels is not None]
    key_hashes = [key_hash for bucket in buckets for key_hash in bucket.basket_sketch]
    return DatasetStatistics(
        baskets=baskets.map_partitions(partial(_verify_checksums, scan_metrics.checksum)),
        item_counts=_combine_item_counts(results) if has_baskets else None,
        label_tables=[pa.concat_tables(label_tables)] if label_tables else [],
        scan_metrics=scan_metrics,
        notes=notes,
        basket_size_counts=basket_size_counts,
        grouped_size_counts=sum((bucket.grouped_size_counts for bucket in buckets), Counter[int]()),
        period_counts=_combine_period_counts(results) if has_baskets else None,
        related_pairs=dataset.catalogue.hierarchy_pairs,
        case_collisions=sorted(group for result in results for group in result.case_collisions),
        basket_sketch=sorted(key_hashes)[:SKETCH_SIZE],
    )


def _combine_item_counts(results: list[_ReducerResult]) -> ItemCounts:
    item_counts = merge_item_counts([result.item_counts for result in results])
    # Every reducer has counted all baskets, so the merge has counted each basket once per reducer.
    return replace(item_counts, basket_counts=item_counts.basket_counts // len(results))


def _combine_period_counts(results: list[_ReducerResult]) -> ItemCounts | None:
    partial_counts = [result.period_counts for result in results if result.period_counts is not None]
    return merge_item_counts(partial_counts) if partial_counts else None


def _describe_unmatched_exclusions(
    excluded_items: tuple[str, ...], results: list[_ReducerResult]
) -> list[str]:
    """Return a note on the ``excluded_items`` that match no item of the input, if there are any."""
    matched_names = {name for result in results for name in result.matched_exclusions}
    unmatched_names = [name for name in excluded_items if name not in matched_names]
    if not unmatched_names:
        return []
    return [f"itemsets.exclude: no item of the input matches {', '.join(map(repr, unmatched_names))}."]


def _verify_checksums(expected_checksum: int, buckets: Iterator[Baskets]) -> Iterator[Baskets]:
    """Yield ``buckets`` if they have ``expected_checksum``.

    Spark recomputes a lost bucket from the input, which may have changed since the first scan.
    """
    for baskets in buckets:
        if baskets.metrics.checksum != expected_checksum:
            raise create_input_changed_error()
        yield baskets
