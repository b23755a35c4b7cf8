"""For ``itemsets.top_k``, find each segment's highest min_count that leaves k itemsets of 2 or more items."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from armspark.baskets.item_statistics import DatasetStatistics
from armspark.engine.base import Engine
from armspark.kernels.arrays import BoolArray, Int64Array, lengths_to_offsets
from armspark.mining.partitions import SearchPartition, build_search_partitions
from armspark.model.vocabulary import Itemsets, Vocabulary

logger = logging.getLogger(__name__)

THRESHOLD_REDUCTION_FACTOR = 8
_EXTRA_SAMPLE_NODES = 100_000  # a sample has 2 * k trie nodes plus this many


def find_top_k_thresholds(
    engine: Engine,
    dataset_statistics: DatasetStatistics,
    vocabulary: Vocabulary,
    top_k: int,
    max_length: int | None,
) -> Int64Array:
    """Probe the persisted baskets, starting at an estimated threshold and lowering it as needed.

    Args:
        engine: Runs the tasks.
        dataset_statistics: Supplies the persisted baskets.
        vocabulary: The frequent items. No threshold goes below its min_count for the segment.
        top_k: The number of itemsets of two or more items that each segment needs.
        max_length: The maximum number of items in an itemset, or None.

    Returns:
        For each segment, the count of the itemset at position ``top_k``, or min_count if it has fewer.
    """
    min_counts = vocabulary.segments.min_counts
    estimates = [_estimate_threshold(vocabulary, index, top_k) for index in range(len(min_counts))]
    thresholds = np.maximum(min_counts, np.array(estimates, np.int64))
    is_pending = thresholds > 0
    while is_pending.any():
        logger.debug(
            "top_k probe of %d segments, with thresholds from %d",
            is_pending.sum(),
            thresholds[is_pending].min(),
        )
        probed_vocabulary = vocabulary.filter_by_min_count(thresholds)
        counts_by_segment = _probe_segments(
            engine, dataset_statistics, probed_vocabulary, is_pending, top_k, max_length
        )
        for segment_index in np.flatnonzero(is_pending).tolist():
            count_arrays = [np.empty(0, np.int64), *counts_by_segment[segment_index]]
            highest_counts = _select_highest_counts(np.concatenate(count_arrays), top_k)
            threshold = thresholds[segment_index]
            min_count = min_counts[segment_index]
            if len(highest_counts) == top_k:
                thresholds[segment_index] = highest_counts[0]
                is_pending[segment_index] = False
            elif threshold > min_count:
                thresholds[segment_index] = max(min_count, threshold // THRESHOLD_REDUCTION_FACTOR)
            else:
                is_pending[segment_index] = False
    return thresholds


def get_kth_highest_counts(itemsets: Itemsets, k: int) -> Int64Array:
    """Return each segment's ``k``-th highest count among ``itemsets`` of 2 or more items, or 0 if none."""
    multi_item_nodes = slice(len(itemsets.vocabulary), None)
    counts = itemsets.trie.freq[multi_item_nodes]
    segment_sizes = itemsets.count_per_segment(multi_item_nodes)
    # Sorted by segment, then descending. The appended 0 is at index -1.
    sorted_counts = np.append(counts[np.lexsort((-counts, itemsets.get_segment_ids(multi_item_nodes)))], 0)
    # k is capped because it may not fit in int64.
    kth_indices = lengths_to_offsets(segment_sizes)[:-1] + min(k, len(counts)) - 1
    return sorted_counts[np.where(segment_sizes >= k, kth_indices, -1)]


def find_highest_counts(partition: SearchPartition, top_k: int, max_length: int | None) -> Int64Array:
    """Find a partition's highest counts of itemsets of two or more items, in memory bounded by ``top_k``.

    Each round samples a bounded number of itemsets, and raises the threshold above the count at position
    ``top_k``, until the sample contains every itemset that reaches the threshold.

    Args:
        partition: The rows and roots to search, in one chunk.
        top_k: The maximum number of counts to return.
        max_length: The maximum number of items in an itemset, or None.

    Returns:
        The counts, ascending. Each reaches ``partition.min_count``.
    """
    search = partition.create_search(max_length)
    sample_node_count = 2 * top_k + _EXTRA_SAMPLE_NODES
    threshold = partition.min_count
    highest_counts = np.empty(0, np.int64)
    while True:
        counts, is_complete = search.sample_counts(partition.roots, threshold, sample_node_count)
        # The previous round found top_k counts of at least threshold - 1, so any missing count equals that.
        padding = np.full(len(highest_counts), threshold - 1)
        highest_counts = _select_highest_counts(np.concatenate([counts, padding]), top_k)
        if is_complete:
            return highest_counts
        threshold = int(highest_counts[0]) + 1


def _probe_segments(
    engine: Engine,
    dataset_statistics: DatasetStatistics,
    vocabulary: Vocabulary,
    is_pending: BoolArray,
    top_k: int,
    max_length: int | None,
) -> defaultdict[int, list[Int64Array]]:
    """Return, by segment index, the highest counts of each partition of the segments in ``is_pending``."""
    is_root = is_pending[vocabulary.segment_ids]
    partitions, _ = build_search_partitions(engine, dataset_statistics, vocabulary, is_root)
    results = partitions.map_partitions(partial(_probe_partitions, top_k, max_length)).collect()
    counts_by_segment = defaultdict(list)
    for segment_index, counts in results:
        counts_by_segment[segment_index].append(counts)
    return counts_by_segment


def _probe_partitions(
    top_k: int, max_length: int | None, partitions: Iterator[SearchPartition]
) -> Iterator[tuple[int, Int64Array]]:
    """Yield the segment index and the highest counts of each partition."""
    for partition in partitions:
        yield partition.segment_index, find_highest_counts(partition, top_k, max_length)


def _estimate_threshold(vocabulary: Vocabulary, segment_index: int, top_k: int) -> int:
    """Estimate the count that ``top_k`` pairs of a segment's most frequent items reach.

    The main estimate assumes independent items. The counts in real baskets are usually higher.
    """
    support_counts = vocabulary.support_counts[vocabulary.get_entry_slice(segment_index)]
    if not len(support_counts):
        return 0
    # The sqrt(2 * top_k) most frequent items form about top_k pairs.
    last_item_index = min(math.isqrt(2 * top_k), len(support_counts) - 1)
    basket_count = int(vocabulary.segments.basket_counts[segment_index])
    independent_pair_count = int(support_counts[last_item_index]) ** 2 // basket_count
    if top_k < len(support_counts):
        return max(independent_pair_count, int(support_counts[top_k]) // 2)
    return independent_pair_count


def _select_highest_counts(counts: Int64Array, top_k: int) -> Int64Array:
    """Return the ``top_k`` highest ``counts``, ascending."""
    return np.sort(counts)[-top_k:]
