"""Find condensed (closed or maximal) itemsets: by a direct search, or by filtering all frequent itemsets."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from armspark.arrow import batch_by_size
from armspark.baskets.item_statistics import DatasetStatistics
from armspark.config.sections import ItemsetsConfig
from armspark.engine.base import Engine, measure_serialized_size
from armspark.kernels.itemsets.closed_search import MAX_BLOCK_ITEMS, mine_condensed_itemsets
from armspark.kernels.sorting import sort_lists
from armspark.kernels.tries.level_order import mark_subsumed
from armspark.mining import diagnostics
from armspark.mining.limit import ItemsetLimit, create_memory_limit, get_memory_budget_bytes
from armspark.mining.partitions import SearchPartition, build_search_partitions
from armspark.model.condensed_itemsets import CondensedItemsets, ItemsetBlock
from armspark.model.vocabulary import Itemsets, Vocabulary

logger = logging.getLogger(__name__)

# Small blocks, such as those of small segments, are concatenated until they have this many items.
_MIN_BLOCK_ITEMS = MAX_BLOCK_ITEMS // 8


class _PersistTag(IntEnum):
    BLOCKS = 0
    TASK_TOTALS = 1


class _TaskTotals(NamedTuple):
    """How much one task found. The values are lower bounds if it stopped at a limit.

    Attributes:
        itemset_counts: The number of itemsets by segment index.
        byte_count: The serialized size of its blocks.
    """

    itemset_counts: Counter[int]
    byte_count: int


def run_condensed_search(
    engine: Engine,
    dataset_statistics: DatasetStatistics,
    vocabulary: Vocabulary,
    itemsets_config: ItemsetsConfig,
    limit: ItemsetLimit,
) -> CondensedItemsets:
    """Find closed or maximal itemsets without enumerating their subsets. Each task searches its own roots.

    Args:
        engine: Runs the tasks.
        dataset_statistics: Supplies the persisted baskets.
        vocabulary: The frequent items, and the min_count of each segment.
        itemsets_config: Supplies ``keep``, which is closed or maximal, and ``max_length``.
        limit: The maximum number of condensed itemsets.

    Raises:
        LimitError: If the itemsets exceed ``limit`` or the memory. None has reached the driver by then.
    """
    if not len(vocabulary):
        return CondensedItemsets(vocabulary, [])
    is_root = np.ones(len(vocabulary), np.bool_)
    partitions, _ = build_search_partitions(
        engine, dataset_statistics, vocabulary, is_root, needs_full_rows=True
    )
    # The blocks are copied once, when they are sent to the tasks that write them.
    max_byte_count = get_memory_budget_bytes() // 2
    search_partitions = partial(
        _search_partitions, replace(vocabulary, labels=None), itemsets_config, limit.max_count, max_byte_count
    )
    keep = itemsets_config.keep
    with (
        engine.enter_stage(f"Find {keep} itemsets"),
        partitions.map_partitions(search_partitions).persist() as get_persisted,
    ):
        task_totals: list[_TaskTotals] = get_persisted(_PersistTag.TASK_TOTALS).collect()
        itemset_counts = sum((totals.itemset_counts for totals in task_totals), Counter[int]())
        byte_count = sum(totals.byte_count for totals in task_totals)
        logger.debug("Found %d %s itemsets, in %d bytes", itemset_counts.total(), keep, byte_count)

        if byte_count > max_byte_count:
            limit = create_memory_limit(itemset_counts.total() * max_byte_count // byte_count)
        if itemset_counts.total() > limit.max_count:
            raise diagnostics.build_itemset_limit_error(
                itemset_counts, limit, vocabulary.segments, dataset_statistics.basket_size_counts, keep
            )
        return CondensedItemsets(vocabulary, get_persisted(_PersistTag.BLOCKS).collect())


def filter_condensed(itemsets: Itemsets, keep: str) -> CondensedItemsets:
    """Select the condensed itemsets from all frequent ``itemsets``. ``keep`` is closed or maximal."""
    is_subsumed = mark_subsumed(itemsets.trie, [range(len(itemsets))], is_closed=keep == "closed")
    nodes = np.flatnonzero(~is_subsumed).astype(np.int32)
    offsets, item_ids = itemsets.get_item_ids(nodes)
    block = ItemsetBlock(
        itemsets.get_segment_ids(nodes), np.diff(offsets), item_ids, itemsets.trie.freq[nodes]
    )
    return CondensedItemsets(itemsets.vocabulary, [ItemsetBlock.from_parts([block])])


def _search_partitions(
    vocabulary: Vocabulary,
    itemsets_config: ItemsetsConfig,
    max_itemset_count: int,
    max_byte_count: int,
    partitions: Iterator[SearchPartition],
) -> Iterator[tuple[int, ItemsetBlock | _TaskTotals]]:
    """Yield blocks until they exceed ``max_itemset_count`` or ``max_byte_count``, then the task's totals."""
    itemset_counts = Counter[int]()
    byte_count = 0

    def generate_blocks() -> Iterator[ItemsetBlock]:
        for partition in partitions:
            for block in _search_partition(vocabulary, itemsets_config, partition):
                itemset_counts[partition.segment_index] += len(block.freq)
                yield block

    block_groups = batch_by_size(generate_blocks(), _MIN_BLOCK_ITEMS, lambda block: len(block.item_ids))
    for block in map(ItemsetBlock.from_parts, block_groups):
        byte_count += measure_serialized_size(block)
        if itemset_counts.total() > max_itemset_count or byte_count > max_byte_count:
            break
        yield _PersistTag.BLOCKS, block
    yield _PersistTag.TASK_TOTALS, _TaskTotals(itemset_counts, byte_count)


def _search_partition(
    vocabulary: Vocabulary, itemsets_config: ItemsetsConfig, partition: SearchPartition
) -> Iterator[ItemsetBlock]:
    """Yield the condensed itemsets of one partition, with ranks converted to ascending item ids."""
    entry_slice = vocabulary.get_entry_slice(partition.segment_index)
    item_ids_by_rank = np.append(np.int32(-1), vocabulary.item_ids[entry_slice])
    itemset_arrays = mine_condensed_itemsets(
        partition.concatenate_rows(),
        partition.rank_count,
        partition.roots,
        partition.min_count,
        itemsets_config.max_length,
        is_maximal=itemsets_config.keep == "maximal",
    )
    for sizes, ranks, support_counts in itemset_arrays:
        item_ids = item_ids_by_rank.take(ranks)
        sort_lists(sizes, item_ids)
        segment_ids = np.full(len(support_counts), partition.segment_index)
        yield ItemsetBlock(segment_ids, sizes, item_ids, support_counts)
