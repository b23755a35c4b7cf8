"""Find all frequent itemsets: with SON in segments that have several chunks, and otherwise in one pass."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from armspark.baskets.item_statistics import DatasetStatistics
from armspark.engine.base import Engine, Flow
from armspark.kernels.arrays import BoolArray, Int64Array, lengths_to_offsets
from armspark.kernels.tries.level_order import link_trie_nodes
from armspark.kernels.tries.preorder import concatenate_tries, get_node_roots, select_nodes
from armspark.mining import diagnostics
from armspark.mining.limit import ItemsetLimit
from armspark.mining.partitions import SearchPartition, build_search_partitions
from armspark.mining.son import SegmentTrie, run_son_passes
from armspark.model.vocabulary import Itemsets, Vocabulary

logger = logging.getLogger(__name__)


class _TaskResult(NamedTuple):
    """The result of one task of a single-pass search.

    Attributes:
        itemset_counts: The number of itemsets by segment index. A lower bound if the limit was exceeded.
        tries: The itemsets, or None if there are more than the task's quota.
    """

    itemset_counts: Counter[int]
    tries: list[SegmentTrie] | None


def mine_frequent_itemsets(
    engine: Engine,
    dataset_statistics: DatasetStatistics,
    vocabulary: Vocabulary,
    chunk_counts: Int64Array,
    max_length: int | None,
    limit: ItemsetLimit,
) -> tuple[Itemsets, int]:
    """Find every itemset that reaches the min_count of its segment.

    Args:
        engine: Runs the tasks.
        dataset_statistics: Supplies the persisted baskets.
        vocabulary: The frequent items, and the min_count of each segment.
        chunk_counts: The number of chunks of each segment.
        max_length: The maximum number of items in an itemset, or None.
        limit: The maximum number of itemsets.

    Returns:
        The itemsets with their exact counts, and the number of candidates.

    Raises:
        LimitError: If there are more than ``limit.max_count`` itemsets.
    """

    def check_limit(itemset_counts: Counter[int]) -> None:
        if itemset_counts.total() > limit.max_count:
            raise diagnostics.build_itemset_limit_error(
                itemset_counts, limit, vocabulary.segments, dataset_statistics.basket_size_counts
            )

    tries: list[SegmentTrie] = []
    candidate_count = 0
    stage_name = "Pass 1"
    is_single_pass_root: BoolArray = (chunk_counts == 1)[vocabulary.segment_ids]
    if not is_single_pass_root.all():
        partitions, _ = build_search_partitions(
            engine, dataset_statistics, vocabulary, ~is_single_pass_root, chunk_counts
        )
        son_result = run_son_passes(engine, partitions, int(chunk_counts.max()), max_length, check_limit)
        tries += son_result.tries
        candidate_count += son_result.candidate_count
        for segment_index, roots in son_result.overflowed_roots:
            first_entry = vocabulary.segment_offsets[segment_index]
            is_single_pass_root[first_entry + roots - 1] = True
        stage_name = "Count the rest in one chunk"

    son_itemset_counts = _count_itemsets_by_segment(tries)
    check_limit(son_itemset_counts)
    if is_single_pass_root.any():
        # All prefixes of a root are in one chunk, so the counts of the first pass are final.
        with engine.enter_stage(stage_name):
            partitions, task_count = build_search_partitions(
                engine, dataset_statistics, vocabulary, is_single_pass_root
            )
            single_pass_tries = _run_single_pass(
                partitions,
                task_count,
                max_length,
                remaining_capacity=limit.max_count - son_itemset_counts.total(),
                check_limit=lambda itemset_counts: check_limit(son_itemset_counts + itemset_counts),
            )
        tries += single_pass_tries
        candidate_count += _count_itemsets_by_segment(single_pass_tries).total()

    itemsets = _build_itemsets(vocabulary, tries)
    logger.debug("Found %d frequent itemsets among %d candidates", len(itemsets), candidate_count)
    return itemsets, candidate_count


def _run_single_pass(
    partitions: Flow[SearchPartition],
    task_count: int,
    max_length: int | None,
    remaining_capacity: int,
    check_limit: Callable[[Counter[int]], None],
) -> list[SegmentTrie]:
    """Search partitions of one chunk, without ever collecting more than ``remaining_capacity`` itemsets.

    At first, each task may return only an equal share of that capacity. If a task exceeds its quota but the
    total passes ``check_limit``, the search is repeated with the full capacity as the quota.
    """
    for task_quota in (remaining_capacity // task_count, remaining_capacity):
        search_partitions = partial(_search_partitions, max_length, remaining_capacity, task_quota)
        results = partitions.map_partitions(search_partitions).collect()
        check_limit(sum((result.itemset_counts for result in results), Counter[int]()))
        if all(result.tries is not None for result in results):
            break
        logger.debug("A task exceeded its quota of %d itemsets, so the search is repeated", task_quota)

    tries = []
    for result in results:
        assert result.tries is not None
        tries += result.tries
    return tries


def _search_partitions(
    max_length: int | None, max_itemset_count: int, task_quota: int, partitions: Iterator[SearchPartition]
) -> Iterator[_TaskResult]:
    """Search a task's partitions, and yield one result.

    The task keeps at most ``task_quota`` itemsets, and stops counting above ``max_itemset_count``.
    """
    tries: list[SegmentTrie] = []
    itemset_counts = Counter[int]()
    total_count = 0
    for partition in partitions:
        node_budget = max_itemset_count - total_count
        # The search is not bound to a name, so that its buffers are freed before the tries are copied.
        subtries, finished_count = partition.create_search(max_length).mine_roots(
            partition.roots, partition.min_count, node_budget
        )
        if finished_count == len(partition.roots):
            itemset_count = sum(len(trie.item) for trie in subtries)
        else:
            itemset_count = node_budget + 1  # a lower bound
        itemset_counts[partition.segment_index] += itemset_count
        total_count += itemset_count
        if total_count > max_itemset_count:
            break
        if total_count <= task_quota:
            tries.append(SegmentTrie(partition.segment_index, concatenate_tries(subtries)))
    yield _TaskResult(itemset_counts, tries if total_count <= task_quota else None)


def _build_itemsets(vocabulary: Vocabulary, segment_tries: list[SegmentTrie]) -> Itemsets:
    """Join the preorder tries of all slices and segments into one trie in level order, which is by size."""
    # Adding a segment's offset converts its ranks, which start at 1, to entries.
    rank_offsets = vocabulary.segment_offsets.astype(np.int32) - 1
    joined_trie = concatenate_tries(
        [trie._replace(item=trie.item + rank_offsets[segment_index]) for segment_index, trie in segment_tries]
    )
    joined_trie = select_nodes(joined_trie, np.argsort(get_node_roots(joined_trie), kind="stable"))

    preorder_indices = np.argsort(joined_trie.depth, kind="stable")  # of the nodes in level order
    level_offsets = lengths_to_offsets(np.bincount(joined_trie.depth))
    parents = np.full(len(preorder_indices), -1, np.int32)
    for depth in range(2, len(level_offsets) - 1):
        # In preorder, a node's parent is the last preceding node whose depth is one less.
        parent_start, start, stop = level_offsets[depth - 1 : depth + 2]
        parent_level = preorder_indices[parent_start:start]
        parents[start:stop] = parent_start + np.searchsorted(parent_level, preorder_indices[start:stop]) - 1

    entries, sizes, support_counts = select_nodes(joined_trie, preorder_indices)
    # SON's passes do not count single items, so their counts come from the vocabulary.
    support_counts[: len(vocabulary)] = vocabulary.support_counts
    return Itemsets(vocabulary, link_trie_nodes(parents, entries, sizes, support_counts))


def _count_itemsets_by_segment(segment_tries: list[SegmentTrie]) -> Counter[int]:
    itemset_counts = Counter[int]()
    for segment_index, trie in segment_tries:
        itemset_counts[segment_index] += len(trie.item)
    return itemset_counts
