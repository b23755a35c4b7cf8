"""Select the rules of a report. If the run has too many for one page, each entry keeps its best rules.

An *entry* is one item in one segment, as ``model.vocabulary`` defines it. The page calls it a product.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armspark.engine.embedded import EmbeddedEngine
from armspark.kernels.arrays import Float64Array, Int32Array, Int64Array, UInt8Array
from armspark.kernels.lists import count_occurrences
from armspark.kernels.tries.level_order import MAX_ITEMSET_SIZE
from armspark.kernels.tries.matching import EncodedBaskets
from armspark.model.vocabulary import Vocabulary
from armspark.results.list_columns import get_list_lengths, get_parent_indices
from armspark.results.ranking import TopRowCollector, compute_costs
from armspark.results.selection import TableSelection
from armspark.rules.streaming_top_k import TopKCollector
from armspark.store.itemset_reader import encode_rule_sides
from armspark.store.schemas import RULE_SIDES

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Record batches, each preceded by the indices of its rows in the table.
IndexedBatches = Iterator[tuple[Int64Array, pa.RecordBatch]]

# This many of the best rules overall are selected, whatever other rules their entries have.
GLOBAL_TOP_RULE_COUNT = 200
# On a small page, they take at most 1 / _GLOBAL_TOP_DIVISOR of the rules.
_GLOBAL_TOP_DIVISOR = 10
_MIN_ENTRIES_PER_RULE = 2
_BUFFER_GROWTH_FACTOR = 2


@dataclass(frozen=True)
class EntryOccurrences:
    """The items of a batch of rules. Every array has one element for each item of each rule.

    Attributes:
        entries: The item's entry.
        rule_indices: The index of the rule in the batch.
        rule_sizes: Number of items in the rule.
    """

    entries: Int32Array
    rule_indices: Int64Array
    rule_sizes: Int64Array

    @staticmethod
    def from_rules(vocabulary: Vocabulary, rules: pa.RecordBatch) -> EntryOccurrences:
        """List the items of the antecedents of ``rules``, and then those of the consequents."""
        entries = np.concatenate([side.entries for side in encode_rule_sides(vocabulary, rules)])
        rule_indices = np.concatenate([get_parent_indices(rules[side]) for side in RULE_SIDES])
        sizes = get_list_lengths(rules["antecedent"]) + get_list_lengths(rules["consequent"])
        return EntryOccurrences(entries, rule_indices, sizes[rule_indices])

    @cached_property
    def ranks_within_entry(self) -> Int64Array:
        """The rule's rank among the rules of the same entry, from 0: by size, then by index in the batch."""
        order = np.lexsort((self.rule_indices, self.rule_sizes, self.entries))
        ranks = np.empty(len(order), np.int64)
        ranks[order] = _rank_within_groups(self.entries[order])
        return ranks


def count_rules_by_entry(rules: TableSelection, vocabulary: Vocabulary) -> Int64Array:
    """Count, for each entry of ``vocabulary``, the selected ``rules`` that contain it."""

    def count_rules(batches: IndexedBatches) -> Int64Array:
        rule_counts = np.zeros(len(vocabulary), np.int64)
        for _, batch in batches:
            for side in encode_rule_sides(vocabulary, batch):
                rule_counts += count_occurrences(side.entries, len(vocabulary))
        return rule_counts

    return np.sum(_scan_in_parallel(rules, count_rules), axis=0)


def select_top_rules_per_entry(
    rules: TableSelection, vocabulary: Vocabulary, measure_name: str, target_count: int
) -> tuple[pa.RecordBatch, Int64Array]:
    """Select each entry's best rules and the best rules overall, in bounded memory.

    Args:
        rules: The rules to select from. There must be at least one.
        vocabulary: The run's entries.
        measure_name: The ranking measure. Within an entry, a shorter rule precedes a longer one.
        target_count: The approximate number of rules to select.

    Returns:
        The selected rules, best first, and the result of ``count_rules_by_entry``.
    """

    def collect_rules(batches: IndexedBatches) -> _EntryRuleCollector:
        collector = _EntryRuleCollector(len(vocabulary), target_count)
        for row_indices, batch in batches:
            costs = compute_costs(batch[measure_name], measure_name)
            collector.add_batch(row_indices, costs, encode_rule_sides(vocabulary, batch))
        return collector

    collector, *other_collectors = _scan_in_parallel(rules, collect_rules, [measure_name])
    for other_collector in other_collectors:
        collector.merge_collector(other_collector)
    best_candidates = collector.get_best_rows()
    assert best_candidates is not None
    selected_rules = to_record_batch(rules.take_rows(np.unique(best_candidates.row_indices)))
    logger.debug("Selected %d rules for %d entries", len(selected_rules), len(vocabulary))

    ranking = TopRowCollector(len(selected_rules), measure_name, one_per_itemset=False)
    ranking.add_batch(selected_rules)
    return to_record_batch(ranking.to_table()), collector.rule_counts


def to_record_batch(table: pa.Table) -> pa.RecordBatch:
    """Combine the chunks of ``table`` into one record batch, even if it has no rows."""
    return pa.record_batch([column.combine_chunks() for column in table.columns], table.column_names)


def select_rules_round_robin(rules: pa.RecordBatch, vocabulary: Vocabulary, max_count: int) -> Int64Array:
    """Select every entry's best rule, then every entry's second best, and so on.

    The best rules overall are selected in the first round.

    Args:
        rules: The rules to select from, best first.
        vocabulary: The run's entries.
        max_count: Maximum number of rules to select.

    Returns:
        Indices in ``rules``, in ascending order.
    """
    occurrences = EntryOccurrences.from_rules(vocabulary, rules)
    first_rounds = np.full(len(rules), len(rules))
    np.minimum.at(first_rounds, occurrences.rule_indices, occurrences.ranks_within_entry)
    global_top_count = min(GLOBAL_TOP_RULE_COUNT, max_count // _GLOBAL_TOP_DIVISOR)
    first_rounds[:global_top_count] = 0
    return np.sort(np.argsort(first_rounds, kind="stable")[:max_count])


@dataclass(frozen=True)
class _Candidates:
    """Pairs of a group and a rule. They are ordered by the attributes in turn, and lower is better.

    Attributes:
        group_ids: An entry that the rule contains, or the id of the global group.
        rule_sizes: Number of items in the rule. It is 0 in the global group, where the size does not matter.
        costs: The rule's cost by the ranking measure.
        row_indices: The rule's index in the table.
    """

    group_ids: Int32Array
    rule_sizes: UInt8Array
    costs: Float64Array
    row_indices: Int64Array

    def __len__(self) -> int:
        return len(self.group_ids)


class _EntryRuleCollector(TopKCollector[_Candidates]):
    """Collects the best rules of each entry, and the best rules overall.

    Each entry is a group. One more group, the global group, contains every rule. An entry's cutoff has two
    parts, because its rules are ordered by size first: ``_max_sizes`` and, at that size, ``max_costs``.

    Attributes:
        rule_counts: For each entry, the number of added rules that contain it.
    """

    def __init__(self, entry_count: int, target_count: int) -> None:
        super().__init__(group_count=entry_count + 1, growth_factor=_BUFFER_GROWTH_FACTOR)
        self.rule_counts = np.zeros(entry_count, np.int64)
        self._target_count = target_count
        self._global_group_id = entry_count
        self._max_sizes = np.full(entry_count + 1, MAX_ITEMSET_SIZE, np.uint8)

    def add_batch(self, row_indices: Int64Array, costs: Float64Array, sides: list[EncodedBaskets]) -> None:
        """Add rules, given as their indices in the table, their costs, and their two encoded sides."""
        rule_indices = np.flatnonzero(self.mark_candidates(costs, self._global_group_id))
        global_candidates = _Candidates(
            group_ids=np.full(len(rule_indices), self._global_group_id, np.int32),
            rule_sizes=np.zeros(len(rule_indices), np.uint8),
            costs=costs[rule_indices],
            row_indices=row_indices[rule_indices],
        )

        entry_candidates = []
        side_lengths = [np.diff(side.offsets) for side in sides]
        sizes = np.add(*side_lengths).astype(np.uint8)
        for side, lengths in zip(sides, side_lengths, strict=True):
            self.rule_counts += count_occurrences(side.entries, len(self.rule_counts))
            item_indices = np.flatnonzero(sizes.repeat(lengths) <= self._max_sizes.take(side.entries))
            entries = side.entries[item_indices]
            rule_indices = np.searchsorted(side.offsets, item_indices, "right") - 1
            is_shorter = sizes[rule_indices] < self._max_sizes[entries]
            is_candidate = is_shorter | self.mark_candidates(costs[rule_indices], entries)
            rule_indices = rule_indices[is_candidate]
            entry_candidates.append(
                _Candidates(
                    group_ids=entries[is_candidate],
                    rule_sizes=sizes[rule_indices],
                    costs=costs[rule_indices],
                    row_indices=row_indices[rule_indices],
                )
            )
        self.add_candidates(global_candidates, *entry_candidates)

    def merge_collector(self, other: Self) -> None:
        super().merge_collector(other)
        self.rule_counts += other.rule_counts

    def concatenate_batches(self, batches: Sequence[_Candidates]) -> _Candidates:
        return _Candidates(
            group_ids=np.concatenate([batch.group_ids for batch in batches]),
            rule_sizes=np.concatenate([batch.rule_sizes for batch in batches]),
            costs=np.concatenate([batch.costs for batch in batches]),
            row_indices=np.concatenate([batch.row_indices for batch in batches]),
        )

    def select_best_rows(self, candidates: _Candidates) -> _Candidates:
        """Keep the candidates within their group's quota. Later rules can only lower the quota."""
        quotas = np.full(len(self.max_costs), _compute_entry_quota(self.rule_counts, self._target_count))
        quotas[self._global_group_id] = GLOBAL_TOP_RULE_COUNT

        order = np.lexsort(
            (candidates.row_indices, candidates.costs, candidates.rule_sizes, candidates.group_ids)
        )
        sorted_group_ids = candidates.group_ids[order]
        remaining_capacities = quotas[sorted_group_ids] - 1 - _rank_within_groups(sorted_group_ids)

        cutoff_indices = order[remaining_capacities == 0]
        full_group_ids = candidates.group_ids[cutoff_indices]
        self._max_sizes[full_group_ids] = candidates.rule_sizes[cutoff_indices]
        self.max_costs[full_group_ids] = candidates.costs[cutoff_indices]

        best_indices = order[remaining_capacities >= 0]
        return _Candidates(
            group_ids=candidates.group_ids[best_indices],
            rule_sizes=candidates.rule_sizes[best_indices],
            costs=candidates.costs[best_indices],
            row_indices=candidates.row_indices[best_indices],
        )


def _compute_entry_quota(rule_counts: Int64Array, target_count: int) -> int:
    """Return the largest number of rules per entry that gives about ``target_count`` rules, but at least 1.

    ``rule_counts`` has the number of rules of each entry, and so counts every rule at least twice.
    """
    max_occurrence_count = _MIN_ENTRIES_PER_RULE * target_count
    low = 1
    high = target_count
    while low < high:
        middle = (low + high + 1) // 2
        if np.minimum(rule_counts, middle).sum() <= max_occurrence_count:
            low = middle
        else:
            high = middle - 1
    return low


def _scan_in_parallel(
    rules: TableSelection, scan: Callable[[IndexedBatches], T], measure_names: Sequence[str] = ()
) -> list[T]:
    """Divide the selected ``rules`` among this machine's cores, and return each one's result of ``scan``.

    The batches have the segment columns, the two sides and ``measure_names``.
    """
    engine = EmbeddedEngine()
    column_names = [*rules.segment_columns, *RULE_SIDES, *measure_names]

    def iter_task_batches(task_index: int) -> IndexedBatches:
        for row_group in rules.table.row_groups[task_index :: engine.slot_count]:
            yield from rules.iter_indexed_batches(row_group, column_names)

    def run_task(task_indices: Iterator[int]) -> Iterator[T]:
        yield scan(iter_task_batches(next(task_indices)))

    return engine.create_tasks(engine.slot_count).map_partitions(run_task).collect()


def _rank_within_groups(sorted_group_ids: NDArray[np.integer]) -> Int64Array:
    """Number the elements of each run of equal ids, from 0."""
    return np.arange(len(sorted_group_ids)) - np.searchsorted(sorted_group_ids, sorted_group_ids)
