"""Divide a search into partitions, one per chunk and slice of each segment, and assign them to tasks."""

import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np

from armspark.engine.base import Engine, balance_loads
from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, lengths_to_offsets
from armspark.model.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

# With a lower local threshold, pass 1 generates many candidates that are frequent in a chunk only by chance.
MIN_LOCAL_THRESHOLD = 100
MAX_CHUNK_COUNT = 2**14
# Caps a basket's size in the estimate of prefix lengths, because most items of a larger one are infrequent.
_MAX_ESTIMATED_ROW_LENGTH = 200
# The estimated length of a full row relative to its prefix.
_FULL_ROW_FACTOR = 2


@dataclass(frozen=True)
class SearchPlan:
    """The partitions of a search, and the task of each.

    Chunk ``c`` and slice ``i`` of segment ``s`` form partition
    ``partition_offsets[s] + c * slice_counts[s] + i``.

    Attributes:
        chunk_counts: The number of chunks of each segment.
        slice_counts: The number of slices of each segment. It is 0 if the segment is not searched.
        entry_slice_indices: The slice of each entry, or -1 if the entry is not a root in this search.
        partition_offsets: The first partition of each segment, then the number of partitions.
        partition_task_indices: The task of each partition.
        task_count: The number of tasks, at least 1.
        needs_full_rows: Whether a partition receives the full rows that contain its roots, not the prefixes.
    """

    chunk_counts: Int64Array
    slice_counts: Int64Array
    entry_slice_indices: Int32Array
    partition_offsets: Int64Array
    partition_task_indices: Int64Array
    task_count: int
    needs_full_rows: bool


def compute_chunk_counts(
    engine: Engine, vocabulary: Vocabulary, forced_chunk_count: int | None
) -> Int64Array:
    """Return the number of chunks of each segment.

    There are enough to use the cores and to bound memory, as far as ``MIN_LOCAL_THRESHOLD`` allows.

    Args:
        engine: Supplies the number of cores and the tuning.
        vocabulary: The frequent items, and the min_count of each segment.
        forced_chunk_count: The value of ``son.chunks``. If set, it is capped only by the segment's number
            of baskets and by ``MAX_CHUNK_COUNT``.
    """
    if forced_chunk_count:
        return np.minimum(vocabulary.segments.basket_counts, min(forced_chunk_count, MAX_CHUNK_COUNT))

    tuning = engine.tuning
    line_counts = vocabulary.sum_by_segment(vocabulary.support_counts)
    core_counts = _allocate_cores(line_counts, engine.slot_count)
    concurrent_chunk_counts = np.clip(line_counts // tuning.min_chunk_lines, 1, core_counts)
    round_counts = _divide_rounding_up(line_counts, concurrent_chunk_counts * tuning.max_partition_lines)
    max_chunk_counts = vocabulary.segments.min_counts // MIN_LOCAL_THRESHOLD
    return np.clip(np.minimum(concurrent_chunk_counts * round_counts, max_chunk_counts), 1, MAX_CHUNK_COUNT)


def plan_search(
    engine: Engine,
    vocabulary: Vocabulary,
    is_root: BoolArray,
    chunk_counts: Int64Array,
    basket_size_counts: Counter[int],
    needs_full_rows: bool = False,
) -> SearchPlan:
    """Choose the slices and tasks of a search. Slices use the cores that chunks leave idle, and bound memory.

    Args:
        engine: Supplies the number of cores and the tuning.
        vocabulary: The frequent items.
        is_root: For each entry, whether to search the itemsets that have it as their root.
        chunk_counts: The number of chunks of each segment.
        basket_size_counts: The number of baskets of each size.
        needs_full_rows: Whether the search needs full rows, as that for closed or maximal itemsets does.
    """
    tuning = engine.tuning

    # Estimates per segment. prefix_line_counts is the total length of the prefixes that end in a root.
    root_line_counts = vocabulary.sum_by_segment(vocabulary.support_counts * is_root)
    prefix_line_counts = (root_line_counts * _estimate_prefix_length(basket_size_counts)).astype(np.int64)
    line_counts = np.minimum(vocabulary.sum_by_segment(vocabulary.support_counts), prefix_line_counts)
    chunk_line_counts = line_counts // chunk_counts
    if needs_full_rows:
        # Full rows are searched where itemsets are very numerous, so the cost far exceeds the line count.
        prefix_line_counts *= _FULL_ROW_FACTOR
        chunk_costs = prefix_line_counts
    else:
        chunk_costs = chunk_line_counts

    cores_per_chunk = _divide_rounding_up(_allocate_cores(line_counts, engine.slot_count), chunk_counts)
    slices_for_cores = np.minimum(cores_per_chunk, chunk_costs // tuning.min_task_lines)
    max_slice_line_count = 2 * tuning.max_partition_lines
    slices_for_memory = np.where(
        chunk_line_counts > max_slice_line_count,
        _divide_rounding_up(prefix_line_counts // chunk_counts, max_slice_line_count),
        1,
    )
    root_counts = vocabulary.sum_by_segment(is_root.astype(np.int64))
    slice_counts = np.minimum(np.maximum(slices_for_cores, slices_for_memory), root_counts)

    partition_counts = chunk_counts * slice_counts
    partition_costs = np.minimum(chunk_costs, prefix_line_counts // np.maximum(partition_counts, 1))
    partition_loads = np.repeat(partition_costs + 1, partition_counts)
    task_count = _choose_task_count(engine, partition_loads)
    logger.debug(
        "Search plan: %d roots, %d partitions, %d tasks, up to %d chunks and %d slices per segment, "
        "full rows: %s",
        root_counts.sum(),
        len(partition_loads),
        task_count,
        chunk_counts.max(initial=0),
        slice_counts.max(initial=0),
        needs_full_rows,
    )
    return SearchPlan(
        chunk_counts=chunk_counts,
        slice_counts=slice_counts,
        entry_slice_indices=_assign_roots_to_slices(vocabulary, is_root, slice_counts),
        partition_offsets=lengths_to_offsets(partition_counts),
        partition_task_indices=np.array(balance_loads(partition_loads.tolist(), task_count), np.int64),
        task_count=task_count,
        needs_full_rows=needs_full_rows,
    )


def _estimate_prefix_length(basket_size_counts: Counter[int]) -> float:
    """Return the mean, over all lines, of the number of items in the basket up to and including the line."""
    sizes, basket_counts = np.array(list(basket_size_counts.items()), np.float64).T
    row_lengths = np.minimum(sizes, _MAX_ESTIMATED_ROW_LENGTH)
    total_prefix_length = (sizes * basket_counts) @ (row_lengths + 1) / 2
    return float(total_prefix_length / max(1, sizes @ basket_counts))


def _assign_roots_to_slices(
    vocabulary: Vocabulary, is_root: BoolArray, slice_counts: Int64Array
) -> Int32Array:
    """Return the slice of each entry, or -1 if it is not a root.

    Roots of adjacent ranks cost about the same, so a round-robin assignment balances the slices.
    """
    slice_indices = np.cumsum(is_root) % np.maximum(slice_counts, 1)[vocabulary.segment_ids]
    return np.where(is_root, slice_indices, -1).astype(np.int32)


def _choose_task_count(engine: Engine, partition_loads: Int64Array) -> int:
    """Return enough tasks for the cores and for memory, but no more than there are partitions."""
    total_load = int(partition_loads.sum())
    tasks_for_cores = min(engine.slot_count, total_load // engine.tuning.min_task_lines)
    tasks_for_memory = total_load // (engine.tuning.max_partition_lines // 2)
    return max(1, min(len(partition_loads), max(tasks_for_cores, tasks_for_memory)))


def _allocate_cores(line_counts: Int64Array, core_count: int) -> Int64Array:
    """Divide ``core_count`` among the segments in proportion to ``line_counts``, rounded up to at least 1."""
    line_fractions = line_counts / max(1, int(line_counts.sum()))
    return np.maximum(1, np.ceil(core_count * line_fractions)).astype(np.int64)


def _divide_rounding_up(dividends: Int64Array, divisors: Int64Array | int) -> Int64Array:
    return -(-dividends // divisors)
