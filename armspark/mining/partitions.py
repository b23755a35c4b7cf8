"""Convert the persisted baskets to rows of ranks, and shuffle them to the partitions of a search plan."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armspark.baskets.item_statistics import DatasetStatistics
from armspark.engine.base import Engine, Flow
from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, downcast_integers
from armspark.kernels.itemsets.prefixes import partition_rows
from armspark.kernels.itemsets.related_pairs import NO_RELATED_PAIRS, RelatedPairs, build_related_pairs
from armspark.kernels.itemsets.search import FrequentItemsetSearch
from armspark.mining.planner import SearchPlan, plan_search
from armspark.model.baskets import Baskets
from armspark.model.vocabulary import Vocabulary

_COMPACT_HASH_BITS = 16  # Baskets.to_compact keeps this many of the high bits of each key hash

# The message from one bucket to one task: an array of rows for each partition index.
RowsByPartition = dict[int, NDArray[np.integer]]


@dataclass(frozen=True)
class SearchPartition:
    """The rows of one slice in one chunk. Items are identified by their rank in the segment.

    Attributes:
        segment_index: The segment.
        slice_index: The slice within the segment.
        chunk_count: The number of chunks of the segment.
        min_count: The min_count of the segment, not the local threshold of the chunk.
        support_counts: The support count of each rank in the entire segment. Index 0 is unused.
        roots: The ranks of the slice's roots, ascending.
        row_arrays: One array per sending bucket. In each, a row is a 0 followed by ascending ranks.
        related_ranks: The pairs that ``catalogue.levels`` relates, which no itemset may contain.
    """

    segment_index: int
    slice_index: int
    chunk_count: int
    min_count: int
    support_counts: Int64Array
    roots: Int32Array
    row_arrays: list[NDArray[np.integer]]
    related_ranks: RelatedPairs

    @property
    def rank_count(self) -> int:
        """The number of frequent items in the segment."""
        return len(self.support_counts) - 1

    def concatenate_rows(self) -> Int32Array:
        """Copy ``row_arrays`` into one new array."""
        return np.concatenate(self.row_arrays, dtype=np.int32)

    def create_search(self, max_length: int | None) -> FrequentItemsetSearch:
        """Prepare a search of these rows for itemsets of at most ``max_length`` items."""
        return FrequentItemsetSearch(
            self.concatenate_rows(), self.support_counts, self.roots, max_length, self.related_ranks
        )


def build_search_partitions(
    engine: Engine,
    dataset_statistics: DatasetStatistics,
    vocabulary: Vocabulary,
    is_root: BoolArray,
    chunk_counts: Int64Array | None = None,
    *,
    needs_full_rows: bool = False,
) -> tuple[Flow[SearchPartition], int]:
    """Plan a search, and build the lazy flow of its partitions.

    Args:
        engine: Runs the tasks.
        dataset_statistics: Supplies the persisted baskets.
        vocabulary: The frequent items.
        is_root: For each entry, whether to search the itemsets that have it as their root.
        chunk_counts: The number of chunks of each segment. None means one chunk each.
        needs_full_rows: Whether a partition receives the full rows that contain its roots, not the prefixes.

    Returns:
        The flow and its number of tasks.
    """
    if chunk_counts is None:
        chunk_counts = np.ones_like(vocabulary.segments.basket_counts)
    plan = plan_search(
        engine, vocabulary, is_root, chunk_counts, dataset_statistics.grouped_size_counts, needs_full_rows
    )
    vocabulary = replace(vocabulary, labels=None)  # the tasks do not need the labels
    related_item_ids = None
    if dataset_statistics.related_pairs is not None:
        related_item_ids = _encode_related_pairs(dataset_statistics.related_pairs, vocabulary)

    addressed_messages = dataset_statistics.baskets.map_partitions(partial(_send_rows, vocabulary, plan))
    messages = addressed_messages.shuffle(plan.task_count)
    partitions = messages.map_partitions(partial(_receive_rows, vocabulary, plan, related_item_ids))
    return partitions, plan.task_count


def _encode_related_pairs(related_pairs: pa.Table, vocabulary: Vocabulary) -> Int32Array:
    """Return the pairs of two frequent items, as indices into ``vocabulary.items`` of shape (2, n)."""
    id_columns = [pc.index_in(column, vocabulary.items) for column in related_pairs.columns]
    frequent_pairs = pa.table(id_columns, related_pairs.column_names).drop_null()
    return np.stack([column.to_numpy() for column in frequent_pairs.columns])


def _send_rows(
    vocabulary: Vocabulary, plan: SearchPlan, buckets: Iterator[Baskets]
) -> Iterator[tuple[int, RowsByPartition]]:
    """For each bucket, yield one message to each task that has a partition in the bucket's chunks."""
    for baskets in buckets:
        messages_by_task: dict[int, RowsByPartition] = defaultdict(dict)
        for partition_index, rows in _split_by_partition(vocabulary, plan, baskets):
            task_index = int(plan.partition_task_indices[partition_index])
            messages_by_task[task_index][partition_index] = downcast_integers(rows)
        yield from messages_by_task.items()


def _split_by_partition(
    vocabulary: Vocabulary, plan: SearchPlan, baskets: Baskets
) -> Iterator[tuple[int, Int32Array]]:
    """Yield the index of each partition that the bucket ``baskets`` contributes to, with those rows."""
    basket_offsets = baskets.offsets
    item_codes = baskets.item_codes.astype(np.int32)
    # Frequent items that do not occur in this bucket share one extra code, which no line has.
    absent_code = len(baskets.items)
    codes_by_item_id = pc.index_in(vocabulary.items, baskets.items).fill_null(absent_code).to_numpy()
    ranks_by_code = np.zeros(absent_code + 1, np.int32)  # 0 means infrequent; reset after each segment

    local_segment_count = len(baskets.segment_offsets) - 1
    segment_indices = vocabulary.segments.find_segment_ids(baskets.segment_columns, local_segment_count)
    for local_index, segment_index in enumerate(segment_indices.tolist()):
        if segment_index < 0 or not plan.slice_counts[segment_index]:
            continue
        slice_count = int(plan.slice_counts[segment_index])
        entry_slice = vocabulary.get_entry_slice(segment_index)
        frequent_codes = codes_by_item_id[vocabulary.item_ids[entry_slice]]
        ranks_by_code[frequent_codes] = np.arange(1, len(frequent_codes) + 1)
        slices_by_rank = np.append(np.int32(-1), plan.entry_slice_indices[entry_slice])

        start, stop = baskets.segment_offsets[local_index : local_index + 2]
        first_chunk, relative_chunks = _assign_chunks(
            baskets.key_hashes[start:stop], int(plan.chunk_counts[segment_index])
        )
        row_arrays = partition_rows(
            basket_offsets[start : stop + 1],
            item_codes,
            ranks_by_code,
            relative_chunks,
            slices_by_rank,
            (int(relative_chunks.max()) + 1, slice_count),
            plan.needs_full_rows,
        )
        first_partition = int(plan.partition_offsets[segment_index]) + first_chunk * slice_count
        yield from enumerate(row_arrays, first_partition)
        ranks_by_code[frequent_codes] = 0


def _assign_chunks(key_hashes: NDArray[np.unsignedinteger], chunk_count: int) -> tuple[int, Int32Array]:
    """Map compact ``key_hashes`` to ``chunk_count`` equal ranges.

    Returns:
        The lowest chunk that occurs, and each basket's chunk relative to it. The keys of a bucket lie in only
        a few adjacent chunks.
    """
    chunk_indices = key_hashes.astype(np.int32) * np.int32(chunk_count) >> _COMPACT_HASH_BITS
    first_chunk = chunk_indices.min()
    chunk_indices -= first_chunk
    return int(first_chunk), chunk_indices


def _receive_rows(
    vocabulary: Vocabulary,
    plan: SearchPlan,
    related_item_ids: Int32Array | None,
    messages: Iterator[RowsByPartition],
) -> Iterator[SearchPartition]:
    """Collect a task's ``messages``, and yield its partitions in order of their index."""
    row_arrays_by_partition: dict[int, list[NDArray[np.integer]]] = defaultdict(list)
    for message in messages:
        for partition_index, rows in message.items():
            row_arrays_by_partition[partition_index].append(rows)

    for partition_index in sorted(row_arrays_by_partition):
        segment_index = int(np.searchsorted(plan.partition_offsets, partition_index, side="right")) - 1
        index_in_segment = partition_index - plan.partition_offsets[segment_index]
        slice_index = int(index_in_segment % plan.slice_counts[segment_index])
        entry_slice = vocabulary.get_entry_slice(segment_index)
        is_in_slice = plan.entry_slice_indices[entry_slice] == slice_index
        yield SearchPartition(
            segment_index=segment_index,
            slice_index=slice_index,
            chunk_count=int(plan.chunk_counts[segment_index]),
            min_count=int(vocabulary.segments.min_counts[segment_index]),
            support_counts=np.append(0, vocabulary.support_counts[entry_slice]),
            roots=np.flatnonzero(is_in_slice).astype(np.int32) + np.int32(1),
            row_arrays=row_arrays_by_partition.pop(partition_index),
            related_ranks=_build_related_ranks(vocabulary, related_item_ids, entry_slice),
        )


def _build_related_ranks(
    vocabulary: Vocabulary, related_item_ids: Int32Array | None, entry_slice: slice
) -> RelatedPairs:
    """Convert ``related_item_ids`` to ranks in the segment whose entries are ``entry_slice``."""
    if related_item_ids is None:
        return NO_RELATED_PAIRS
    item_ids = vocabulary.item_ids[entry_slice]
    ranks_by_item_id = np.zeros(len(vocabulary.items), np.int32)
    ranks_by_item_id[item_ids] = np.arange(1, len(item_ids) + 1)
    left_ids, right_ids = related_item_ids
    return build_related_pairs(ranks_by_item_id[left_ids], ranks_by_item_id[right_ids], len(item_ids))
