"""Find substitutes: pairs of items of one group that the same customers buy, but seldom in one basket.

The baskets are shuffled by customer and converted to rows (see ``substitute_rows``). The rows are then
shuffled by item, and each task counts the pairs of one item at a time, so no table of all pairs is built.
"""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armspark.baskets.customers import CustomerBatch, partition_by_customer
from armspark.baskets.frequent_items import (
    build_dataset_summary,
    build_segment_statistics,
    scan_frequent_items,
)
from armspark.config.sections import PairsConfig
from armspark.engine.base import Engine, LazyTable
from armspark.inputs.levels import create_unmapped_items_error
from armspark.inputs.log import TransactionDataset
from armspark.kernels.arrays import (
    Int32Array,
    Int64Array,
    downcast_integers,
    lengths_to_offsets,
    round_significant_digits,
)
from armspark.kernels.itemsets.prefixes import partition_prefixes
from armspark.kernels.itemsets.projection import build_prefix_index, count_rows_per_rank
from armspark.kernels.itemsets.substitutes import (
    CELLS_PER_RANK,
    PairBuffer,
    PairThresholds,
    RankMapping,
    find_substitute_pairs,
)
from armspark.mining import diagnostics
from armspark.mining.substitute_rows import generate_rank_rows
from armspark.model.encoding import encode_column
from armspark.model.vocabulary import Vocabulary
from armspark.store.manifest import DatasetSummary
from armspark.store.schemas import build_substitutes_schema

logger = logging.getLogger(__name__)

_PAIRS_PER_BATCH = 1 << 16
# The assumed length of a row, for a group that is too large for one task: each of its tasks gets full rows.
_ESTIMATED_ROW_LENGTH = 32
# The kernel's thresholds are wider by this fraction, because the settings apply to the rounded measures.
_THRESHOLD_TOLERANCE = 1e-9
_MAX_MIN_COUNT = 2**62  # fits in int64
_MAX_THRESHOLD = 10**100  # is finite as a float
_MAX_ITEM_EXAMPLES = 3


@dataclass(frozen=True)
class SubstitutesResult:
    """The result of ``find_substitutes``.

    Attributes:
        table: The pairs. It is lazy, and must be computed inside the context of ``find_substitutes``.
        statistics: The manifest keys that describe the input.
        notes: Notes for the run's summary.
    """

    table: LazyTable[pa.RecordBatch]
    statistics: DatasetSummary
    notes: list[str]


@dataclass(frozen=True)
class _PairSearchPlan:
    """The ranks of the entries, and the task that counts the pairs of each rank.

    Attributes:
        vocabulary: The frequent items that have a group.
        item_groups: The group of each of ``vocabulary.items``.
        rank_mapping: Ranks from 1 across all segments. Those of one group in one segment are consecutive.
        tasks_by_rank: The task that pairs each rank with the lower ranks of its group. Index 0 is -1.
        task_count: The number of tasks.
    """

    vocabulary: Vocabulary
    item_groups: pa.Array
    rank_mapping: RankMapping
    tasks_by_rank: Int32Array
    task_count: int


class _RowMessage(NamedTuple):
    """The prefixes of rows that one task needs, as the two parallel arrays of ``RankRows``."""

    ranks: NDArray[np.integer]
    counts: NDArray[np.integer]


@contextmanager
def find_substitutes(
    engine: Engine, dataset: TransactionDataset, pairs_config: PairsConfig, excluded_items: tuple[str, ...]
) -> Iterator[SubstitutesResult]:
    """Scan the input, and build the lazy table of its substitute pairs.

    Args:
        engine: Runs the tasks.
        dataset: An input with customers, whose catalogue has the groups of ``pairs_config.within``.
        pairs_config: The thresholds that a pair must pass.
        excluded_items: The names of the items to ignore.

    Yields:
        The result. The baskets that its table needs stay persisted until the context exits.

    Raises:
        InputError: If the input has no baskets or cannot be read, or if no frequent item has a group.
    """
    group_table = dataset.catalogue.substitute_groups
    assert group_table is not None
    schema = build_substitutes_schema(
        dataset.catalogue.item_type,
        group_table["level"].type,
        dataset.segment_schema,
        is_labelled=dataset.has_labels,
    )
    # Neither the customers nor the expected count of a pair can exceed the support count of either item.
    min_count = min(max(pairs_config.min_customers, math.ceil(pairs_config.min_expected)), _MAX_MIN_COUNT)
    compute_min_counts = partial(np.full_like, fill_value=min_count)

    with scan_frequent_items(engine, dataset, compute_min_counts, excluded_items) as scan:
        dataset_statistics = scan.dataset_statistics
        notes = [*dataset_statistics.notes, *diagnostics.describe_skipped_segments(scan.skipped_segments)]
        vocabulary, ungrouped_count = _drop_ungrouped_items(scan.vocabulary, group_table, pairs_config.within)
        if ungrouped_count:
            notes.append(
                f"Items excluded because the catalogue has no {pairs_config.within} for them: "
                f"{ungrouped_count:,}."
            )

        plan = _plan_pair_search(engine, vocabulary, group_table)
        logger.debug("Pair search plan: %d entries, %d tasks", len(vocabulary), plan.task_count)
        customer_batches, _ = partition_by_customer(engine, dataset_statistics.baskets, vocabulary)
        messages = customer_batches.map_partitions(partial(_send_rows, plan)).shuffle(plan.task_count)
        batches = messages.map_partitions_with_index(partial(_find_pairs, plan, pairs_config, schema.names))

        mined_segments = [
            build_segment_statistics(vocabulary.segments, segment_index, itemset_count=0)
            for segment_index in range(len(vocabulary.segments))
        ]
        segments = mined_segments + scan.skipped_segments
        yield SubstitutesResult(
            table=LazyTable(batches, schema),
            statistics=build_dataset_summary(engine, dataset, dataset_statistics, segments),
            notes=notes,
        )


def _drop_ungrouped_items(
    vocabulary: Vocabulary, group_table: pa.Table, group_column: str
) -> tuple[Vocabulary, int]:
    """Return ``vocabulary`` without the items that ``group_table`` lacks, and the number of those items.

    Raises:
        InputError: If there are items, and none has a value in the catalogue's ``group_column``.
    """
    has_group = np.asarray(pc.is_in(vocabulary.items, group_table["item"].combine_chunks()))
    if len(vocabulary) and not has_group.any():
        example_items = vocabulary.items[:_MAX_ITEM_EXAMPLES].to_pylist()
        raise create_unmapped_items_error(group_column, example_items, group_table["item"])
    ungrouped_count = len(has_group) - int(has_group.sum())
    return vocabulary.filter_entries(has_group[vocabulary.item_ids]), ungrouped_count


def _plan_pair_search(engine: Engine, vocabulary: Vocabulary, group_table: pa.Table) -> _PairSearchPlan:
    """Rank the entries group by group, and assign each task a range of ranks of about equal load."""
    table_indices = pc.index_in(vocabulary.items, group_table["item"].combine_chunks())
    item_groups = group_table["level"].combine_chunks().take(table_indices)

    # A group gets a separate id in each segment.
    group_codes, group_names = encode_column(item_groups)
    group_keys = vocabulary.segment_ids * np.int64(len(group_names)) + group_codes[vocabulary.item_ids]
    _, entry_group_ids = np.unique(group_keys, return_inverse=True)
    ranked_entries = np.argsort(entry_group_ids, kind="stable")
    ranks_by_entry = np.argsort(ranked_entries).astype(np.int32) + 1
    groups_by_rank = np.append(-1, entry_group_ids[ranked_entries]).astype(np.int32)

    max_line_count = engine.tuning.max_partition_lines
    group_line_counts = np.bincount(entry_group_ids, vocabulary.support_counts)
    is_in_large_group = group_line_counts[entry_group_ids] > max_line_count
    entry_loads = vocabulary.support_counts * np.where(is_in_large_group, _ESTIMATED_ROW_LENGTH, 1)
    cumulative_loads = lengths_to_offsets(entry_loads[ranked_entries])
    total_load = cumulative_loads[-1]
    task_count = max(1, min(engine.choose_task_count(total_load, max_line_count // 2), len(vocabulary)))
    tasks_by_rank = np.append(-1, cumulative_loads[:-1] / max(1, total_load) * task_count).astype(np.int32)

    return _PairSearchPlan(
        vocabulary=vocabulary,
        item_groups=item_groups,
        rank_mapping=RankMapping(ranks_by_entry, groups_by_rank),
        tasks_by_rank=tasks_by_rank,
        task_count=task_count,
    )


def _send_rows(
    plan: _PairSearchPlan, customer_batches: Iterator[CustomerBatch]
) -> Iterator[tuple[int, _RowMessage]]:
    """Convert baskets to rows, and address to each task the prefix of each row up to its last rank there."""
    for rows in generate_rank_rows(plan.vocabulary, plan.rank_mapping, customer_batches):
        # There is one chunk, and each task is a slice.
        row_chunks = np.zeros(len(rows.offsets) - 1, np.int32)
        ranks_by_task, counts_by_task = partition_prefixes(
            rows.offsets, [rows.ranks, rows.counts], row_chunks, plan.tasks_by_rank, (1, plan.task_count)
        )
        for task_index, (ranks, counts) in enumerate(zip(ranks_by_task, counts_by_task, strict=True)):
            if len(ranks):
                yield task_index, _RowMessage(downcast_integers(ranks), downcast_integers(counts))


def _find_pairs(
    plan: _PairSearchPlan,
    pairs_config: PairsConfig,
    column_names: list[str],
    task_index: int,
    messages: Iterator[_RowMessage],
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of the substitutes table for the pairs whose higher rank belongs to ``task_index``."""
    rank_count = len(plan.vocabulary)
    ranks, counts = _concatenate_messages(list(messages))
    pending_roots = np.flatnonzero(plan.tasks_by_rank == task_index).astype(np.int32)
    prefix_index = build_prefix_index(ranks, pending_roots, count_rows_per_rank(ranks, rank_count))
    entries_by_rank = np.argsort(np.append(0, plan.rank_mapping.rank_of_entry)) - 1

    min_expected = float(min(pairs_config.min_expected, _MAX_THRESHOLD))
    max_ratio = float(min(pairs_config.max_ratio, _MAX_THRESHOLD))
    kernel_thresholds = PairThresholds(
        pairs_config.min_customers,
        min_expected * (1 - _THRESHOLD_TOLERANCE),
        max_ratio * (1 + _THRESHOLD_TOLERANCE),
    )
    # The kernel's scratch buffers: the sums for each partner of the current root, and the list of partners.
    partner_cells = np.zeros(CELLS_PER_RANK * (rank_count + 1), np.int64)
    partner_ranks = np.empty(rank_count + 1, np.int32)
    # One root has fewer than rank_count pairs, so each call finishes at least one root.
    pair_buffer = _allocate_pair_buffer(rank_count + _PAIRS_PER_BATCH)

    while len(pending_roots):
        finished_count, pair_count = find_substitute_pairs(
            prefix_index, counts, pending_roots, kernel_thresholds, partner_cells, partner_ranks, pair_buffer
        )
        pending_roots = pending_roots[finished_count:]
        pairs = PairBuffer._make(column[:pair_count] for column in pair_buffer)
        columns = _build_pair_columns(plan, entries_by_rank, pairs, min_expected, max_ratio)
        yield pa.record_batch(columns, column_names)


def _concatenate_messages(messages: list[_RowMessage]) -> tuple[Int32Array, Int32Array]:
    """Return the ranks and the counts of all ``messages``, of which there may be none."""
    empty_array = np.empty(0, np.int32)
    ranks = np.concatenate([empty_array, *(message.ranks for message in messages)], dtype=np.int32)
    counts = np.concatenate([empty_array, *(message.counts for message in messages)], dtype=np.int32)
    return ranks, counts


def _allocate_pair_buffer(capacity: int) -> PairBuffer:
    return PairBuffer(
        higher_rank=np.empty(capacity, np.int32),
        lower_rank=np.empty(capacity, np.int32),
        freq=np.empty(capacity, np.int64),
        customer_counts=np.empty(capacity, np.int64),
        expected_counts=np.empty(capacity, np.float64),
    )


def _build_pair_columns(
    plan: _PairSearchPlan,
    entries_by_rank: Int64Array,
    pairs: PairBuffer,
    min_expected: float,
    max_ratio: float,
) -> list[pa.Array]:
    """Return the table's columns for the ``pairs`` whose rounded measures pass both thresholds."""
    expected_counts = round_significant_digits(pairs.expected_counts)
    ratios = round_significant_digits(pairs.freq / pairs.expected_counts)
    kept_indices = np.flatnonzero((expected_counts >= min_expected) & (ratios <= max_ratio))

    # These arrays have the shape (number of kept pairs, 2).
    pair_ranks = np.column_stack([pairs.higher_rank[kept_indices], pairs.lower_rank[kept_indices]])
    pair_entries = entries_by_rank[pair_ranks]
    pair_item_ids = np.sort(plan.vocabulary.item_ids[pair_entries], axis=1)

    list_offsets = np.arange(0, pair_item_ids.size + 1, 2, dtype=np.int32)
    item_id_lists = pa.ListArray.from_arrays(list_offsets, pair_item_ids.reshape(-1))
    value_columns = [
        plan.item_groups.take(pair_item_ids[:, 0]),
        pairs.freq[kept_indices],
        expected_counts[kept_indices],
        ratios[kept_indices],
        pairs.customer_counts[kept_indices],
    ]
    segment_ids = plan.vocabulary.segment_ids[pair_entries[:, 0]]
    return plan.vocabulary.build_output_columns(segment_ids, [item_id_lists], value_columns)
