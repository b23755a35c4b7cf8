"""Apply ``rules.top``: keep the best k rules of each segment, antecedent or consequent.

Each task selects its best rules. A shuffle by group then brings each group's candidates to one task, for the
final selection. Rules are ordered by the exact measure, then by higher joint count, then by the items of the
antecedent and of the consequent. The order is total, so the result does not depend on the partitioning.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armspark.config.sections import TopConfig
from armspark.engine.base import Flow
from armspark.kernels.arrays import (
    BoolArray,
    Float64Array,
    Int32Array,
    Int64Array,
    iter_group_rows,
    lengths_to_offsets,
)
from armspark.rules.counts import RuleBatch, RuleCounts
from armspark.rules.generation import MAX_RULE_BATCH_ROWS, generate_filtered_rules
from armspark.rules.plan import RulePlan
from armspark.rules.scoring import SCORERS
from armspark.rules.streaming_top_k import TopKCollector
from armspark.rules.tasks import NodeRanges, RuleTaskRunner

logger = logging.getLogger(__name__)

# A task sends its candidates to the shuffle when a reduction retains more than this many.
MAX_BUFFERED_ROWS = 1 << 20

# The buffer's initial capacity is MAX_BUFFERED_ROWS divided by this.
_INITIAL_CAPACITY_DIVISOR = 16
_BUFFER_GROWTH_FACTOR = 3
# Reducers are added until each has about this many times MAX_BUFFERED_ROWS rules to write,
_BUFFERS_PER_REDUCER = 4
# or until there are this many for each task that generates rules.
_MAX_REDUCERS_PER_TASK = 16

# A sort key packs a group id into the high bits of an int64, and a position into the low bits.
_POSITION_BITS = 32
_POSITION_MASK = (1 << _POSITION_BITS) - 1


def compute_max_top_rule_count(plan: RulePlan, top: TopConfig) -> int:
    """Return an upper bound on the number of rules of ``plan`` that ``top`` keeps."""
    if top.per:
        if top.per == "consequent":
            max_side_size = plan.thresholds.max_consequent_size
        else:
            max_side_size = plan.max_itemset_size - 1
        group_count = int(np.count_nonzero(plan.itemsets.trie.size <= max_side_size))
    else:
        group_count = len(plan.itemsets.segments)
    return min(group_count * top.k, sum(plan.max_rule_counts))


def generate_top_rules(runner: RuleTaskRunner, top: TopConfig) -> Flow[RuleBatch]:
    """Return the rules of ``runner.plan`` that pass every filter, including ``top``."""
    partitions = runner.partition_nodes(runner.plan.max_rule_counts)
    if len(partitions) == 1:
        return runner.map_node_ranges(
            partitions,
            lambda plan, node_ranges: select_top_rules(plan, top, generate_filtered_rules(plan, node_ranges)),
        )

    max_rule_count = compute_max_top_rule_count(runner.plan, top)
    reducer_count_for_memory = min(
        max_rule_count // (_BUFFERS_PER_REDUCER * MAX_BUFFERED_ROWS), _MAX_REDUCERS_PER_TASK * len(partitions)
    )
    reducer_count = max(runner.compute_task_count(max_rule_count), reducer_count_for_memory)
    logger.debug("rules.top keeps at most %d rules, in %d reducers", max_rule_count, reducer_count)

    routed_candidates = runner.map_node_ranges(
        partitions, partial(_route_candidates, top=top, reducer_count=reducer_count)
    )
    return runner.map_partitions(
        routed_candidates.shuffle(reducer_count), lambda plan, batches: select_top_rules(plan, top, batches)
    )


def select_top_rules(plan: RulePlan, top: TopConfig, batches: Iterable[RuleBatch]) -> Iterator[RuleBatch]:
    """Yield the rules of ``batches`` that ``top`` keeps, ordered by group and then by descending score."""
    for rules in _iter_best_rules(plan, top, batches, max_retained_rows=None):
        order = _sort_by_group(_get_group_ids(plan, top, rules), _compute_scores(top, rules.counts))
        for start in range(0, len(order), MAX_RULE_BATCH_ROWS):
            yield rules.take_rows(order[start : start + MAX_RULE_BATCH_ROWS])


def _route_candidates(
    plan: RulePlan, node_ranges: NodeRanges, *, top: TopConfig, reducer_count: int
) -> Iterator[tuple[int, RuleBatch]]:
    """Yield the best rules of one task, as (reducer index, rules). A group has one reducer."""
    batches = generate_filtered_rules(plan, node_ranges)
    for candidates in _iter_best_rules(plan, top, batches, max_retained_rows=MAX_BUFFERED_ROWS):
        reducer_indices = _get_group_ids(plan, top, candidates) % reducer_count
        for reducer_index, row_indices in iter_group_rows(reducer_indices):
            yield reducer_index, candidates.take_rows(row_indices)


def _iter_best_rules(
    plan: RulePlan, top: TopConfig, batches: Iterable[RuleBatch], *, max_retained_rows: int | None
) -> Iterator[RuleBatch]:
    """Yield the best rules of ``batches``: at the end, and whenever more than ``max_retained_rows`` remain.

    Together the batches contain the best k rules of each group. Several batches can also contain others.
    """
    collector = _TopRuleCollector(plan, top)
    for rules in batches:
        collector.add_batch(rules)
        if max_retained_rows is not None and collector.retained_row_count > max_retained_rows:
            yield from collector.flush_buffer()
    yield from collector.flush_buffer()


class _TopRuleCollector(TopKCollector[RuleBatch]):
    """Collects the best ``top.k`` rules of each group. A rule's cost is its negated score."""

    def __init__(self, plan: RulePlan, top: TopConfig) -> None:
        super().__init__(
            group_count=len(plan.itemsets) if top.per else len(plan.itemsets.segments),
            initial_capacity=MAX_BUFFERED_ROWS // _INITIAL_CAPACITY_DIVISOR,
            growth_factor=_BUFFER_GROWTH_FACTOR,
        )
        self._plan = plan
        self._top = top
        self._scorer = SCORERS[top.by]

    def add_batch(self, rules: RuleBatch) -> None:
        costs = -_compute_scores(self._top, rules.counts)
        group_ids = _get_group_ids(self._plan, self._top, rules)
        self.add_candidates(rules.filter_rows(self.mark_candidates(costs, group_ids)))

    def concatenate_batches(self, batches: Sequence[RuleBatch]) -> RuleBatch:
        return RuleBatch.concatenate(batches)

    def select_best_rows(self, candidates: RuleBatch) -> RuleBatch:
        scores = _compute_scores(self._top, candidates.counts)
        group_ids, group_indices = np.unique(
            _get_group_ids(self._plan, self._top, candidates), return_inverse=True
        )
        selection = _GroupSelection(group_indices, min(self._top.k, len(candidates)))

        full_groups, min_scores = selection.apply_key(scores[selection.tied_rows], self._scorer.tolerance)
        self.max_costs[group_ids[full_groups]] = -min_scores

        # An infinite score ties only with an equal one, so it needs no exact rank.
        exact_ranks = np.zeros(len(selection.tied_rows))
        is_finite = np.isfinite(scores[selection.tied_rows])
        exact_ranks[is_finite] = candidates.counts.evaluate_distinct_rows(
            selection.tied_rows[is_finite], self._rank_exact_scores
        )
        selection.apply_key(exact_ranks)

        selection.apply_key(candidates.counts.joint_count[selection.tied_rows])
        self._break_ties_by_items(selection, candidates.nodes.antecedent)
        self._break_ties_by_items(selection, candidates.nodes.consequent)
        return candidates.filter_rows(selection.is_selected)

    def _rank_exact_scores(self, counts: RuleCounts) -> list[int]:
        """Return dense ranks that ascend with the exact score."""
        exact_scores = self._scorer.compute_exact_scores(counts)
        ranks_by_score = {score: rank for rank, score in enumerate(sorted(set(exact_scores)))}
        return [ranks_by_score[score] for score in exact_scores]

    def _break_ties_by_items(self, selection: "_GroupSelection", side_nodes: Int32Array) -> None:
        """Prefer the lexicographically lower item list. ``side_nodes`` has one side of each candidate."""
        initial_rows = selection.tied_rows
        offsets, item_ids = self._plan.itemsets.get_item_ids(side_nodes[initial_rows])
        max_length = int(np.diff(offsets).max(initial=0))
        for position in range(max_length):
            list_indices = np.searchsorted(initial_rows, selection.tied_rows)
            item_indices = offsets[list_indices] + position
            has_item = item_indices < offsets[list_indices + 1]
            # An item's key is at most 0, so a list that has ended precedes every longer list.
            selection.apply_key(np.where(has_item, -item_ids.take(item_indices, mode="clip"), 1))


class _GroupSelection:
    """Selects k rows of each group by one key after another. Only the rows tied at the cutoff need the next.

    Attributes:
        is_selected: For each row, whether it is certain to be among its group's best k.
        tied_rows: The ascending indices of the rows that are neither selected nor rejected yet.
    """

    def __init__(self, group_indices: Int64Array, k: int) -> None:
        self._group_indices = group_indices
        self._remaining_capacities = np.full(int(group_indices.max()) + 1, k)
        self.is_selected: BoolArray = np.zeros(len(group_indices), np.bool_)
        self.tied_rows: Int64Array = np.arange(len(group_indices))
        self._select_groups_within_capacity()

    def apply_key(self, keys: NDArray[Any], tolerance: float = 0) -> tuple[Int64Array, Float64Array]:
        """Select the tied rows whose key is above their group's cutoff, and reject those below it.

        Args:
            keys: One key for each of ``tied_rows``. A higher key is better.
            tolerance: A key within this relative distance of the cutoff stays tied.

        Returns:
            The indices of the groups that had tied rows, and the lowest key that each did not reject.
        """
        group_indices = self._group_indices[self.tied_rows]
        tied_groups, group_sizes = np.unique(group_indices, return_counts=True)
        group_starts = lengths_to_offsets(group_sizes)[:-1]
        cutoff_positions = group_starts + self._remaining_capacities[tied_groups] - 1
        cutoffs = keys[_sort_by_group(group_indices, keys)[cutoff_positions]]
        margins = tolerance * np.abs(np.nan_to_num(cutoffs, posinf=0, neginf=0))
        min_keys = cutoffs - margins

        tied_group_indices = np.searchsorted(tied_groups, group_indices)
        is_above_cutoff = keys > (cutoffs + margins)[tied_group_indices]
        self.is_selected[self.tied_rows[is_above_cutoff]] = True
        self._remaining_capacities[tied_groups] -= np.bincount(
            tied_group_indices[is_above_cutoff], minlength=len(tied_groups)
        )
        self.tied_rows = self.tied_rows[~is_above_cutoff & (keys >= min_keys[tied_group_indices])]
        self._select_groups_within_capacity()
        return tied_groups, min_keys

    def _select_groups_within_capacity(self) -> None:
        """Select all tied rows of each group whose remaining capacity suffices for them."""
        group_indices = self._group_indices[self.tied_rows]
        is_within_capacity = (
            np.bincount(group_indices)[group_indices] <= self._remaining_capacities[group_indices]
        )
        self.is_selected[self.tied_rows[is_within_capacity]] = True
        self.tied_rows = self.tied_rows[~is_within_capacity]


def _sort_by_group(group_ids: Int32Array | Int64Array, keys: NDArray[Any]) -> Int64Array:
    """Return the order by group, then by descending key. Two sorts are faster than one ``lexsort``."""
    key_order = np.argsort(-keys)
    packed = np.sort((group_ids[key_order].astype(np.int64) << _POSITION_BITS) | np.arange(len(keys)))
    packed &= _POSITION_MASK
    return key_order[packed]


def _get_group_ids(plan: RulePlan, top: TopConfig, rules: RuleBatch) -> Int32Array:
    """Return each rule's node of the side ``top.per`` or, if that is not set, its segment id."""
    if top.per:
        return getattr(rules.nodes, top.per)
    return plan.itemsets.get_segment_ids(rules.nodes.itemset)


def _compute_scores(top: TopConfig, counts: RuleCounts) -> Float64Array:
    """Return the scores of the measure ``top.by``. A null measure gets -inf, so that it ranks last."""
    return np.fmax(SCORERS[top.by].compute_scores(counts), -np.inf)
