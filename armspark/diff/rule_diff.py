"""Compare the rules of two runs, or of two segments."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from armspark.diff.matching import KeyedBatch, KeyedTable, MatchCallback, RowMatcher
from armspark.diff.side import BASKET_COUNT_COLUMNS, CUSTOMER_COUNT_COLUMNS, ChangeType, DiffSide
from armspark.diff.significance import mark_possible_differences, mark_significant_differences
from armspark.errors import ConfigError, ErrorCode
from armspark.kernels.arrays import Float64Array, Int64Array
from armspark.kernels.rules.records import RecordHeaders
from armspark.measures import get_measure
from armspark.results.selection import RowFilters, TableSelection
from armspark.store.schemas import ITEMSETS_TABLE, RULE_SIDES, get_segment_columns
from armspark.store.tables import RowGroup

logger = logging.getLogger(__name__)

# Takes some rules' row indices and their batch, and returns a score for each. The highest is listed first.
_RuleScorer: TypeAlias = Callable[[Int64Array, pa.RecordBatch], Float64Array]
# Returns (row indices, batch) for some rules of a row group.
_RuleReader: TypeAlias = Callable[[RowGroup], Iterable[tuple[Int64Array, pa.RecordBatch]]]


@dataclass(frozen=True)
class RuleChanges:
    """The rules that changed in one way.

    Attributes:
        rule_count: The number of all such rules.
        rules: The top rules. Of a rule and its mirror, which has the sides swapped, only one is listed.
            The columns are those of the run that has the rules, followed by the other run's counts as
            ``other_freq`` and ``other_antecedent_freq``. A count is null if it is not among the other run's
            itemsets. A moved rule has the counts that were tested, which may be ``other_customers`` and
            ``other_antecedent_customers`` instead.
        is_truncated: Whether ``rules`` omits more than mirrors.
    """

    rule_count: int
    rules: pa.Table
    is_truncated: bool


class _TopRules(NamedTuple):
    """The best of ``rule_count`` rules, in order. A rule's cost is its negated score."""

    rule_count: int
    costs: Float64Array
    row_indices: Int64Array


class RuleDiff:
    """The differences between the rules of A and B, which are matched by segment and items.

    Attributes:
        side_a: The state of A's rules. Moved rules are marked only here.
        side_b: The state of B's rules.
        alpha: The maximum probability that any rule is reported as moved by chance.
        test_columns: The counts that the test for a move uses: by customer if both runs have them, and
            otherwise by basket.
        segment_columns: The segment columns that rules are matched by.
        engine: The engine whose threads run the comparison.
        common_rule_count: The number of rules that both have.
        only_in_a: The rules that only A has, by descending leverage.
        only_in_b: The same for B.
        moved: The rules whose confidence differs significantly, by descending absolute difference.
    """

    def __init__(
        self,
        selection_a: TableSelection,
        selection_b: TableSelection,
        *,
        limit: int,
        alpha: float,
        fetch_all_counts: bool = False,
    ) -> None:
        """Run the comparison.

        Args:
            selection_a: The rules of A.
            selection_b: The rules of B.
            limit: The maximum number of rules to list for each type of change.
            alpha: The family-wise significance level, which is divided among the common rules.
            fetch_all_counts: Look up the other run's counts for every changed rule, not only for the listed
                ones. ``build_diff_table`` needs this.

        Raises:
            ConfigError: If only one of the two is split by a segment column.
        """
        self.alpha = alpha
        self.test_columns = _choose_test_columns(selection_a, selection_b)
        self.side_a = DiffSide(selection_a, selection_b, self.test_columns)
        self.side_b = DiffSide(selection_b, selection_a, self.test_columns)
        self.segment_columns = _get_shared_segment_columns(selection_a, selection_b)
        self._matcher = RowMatcher(self.segment_columns)
        self.engine = self._matcher.engine
        self._limit = limit
        self._fetch_all_counts = fetch_all_counts

        self._match_counts_by_bucket: list[int] = []  # a list, because appending to it is thread-safe
        self._match_rules(self.test_columns, self._mark_changes)
        self.common_rule_count = sum(self._match_counts_by_bucket)
        logger.debug("%d rules are in both runs; testing %s", self.common_rule_count, self.test_columns)

        self.only_in_a = self._collect_changes(self.side_a, ChangeType.UNMATCHED, ["leverage"], _get_leverage)
        self.only_in_b = self._collect_changes(self.side_b, ChangeType.UNMATCHED, ["leverage"], _get_leverage)
        self.moved = self._collect_changes(self.side_a, ChangeType.MOVED, self.test_columns, self._test_moves)
        if fetch_all_counts and self.moved.rule_count and self.test_columns != BASKET_COUNT_COLUMNS:
            # The first join carried the customer counts, so the basket counts need a second one.
            self._match_rules(BASKET_COUNT_COLUMNS, self._store_basket_counts)

    def _match_rules(self, count_columns: Sequence[str], callback: MatchCallback) -> None:
        """Join A's rules, on the left, with B's. The records carry ``count_columns``."""
        self._matcher.match_tables(
            self._create_keyed_rules(self.side_a.rules, count_columns),
            self._create_keyed_rules(self.side_b.rules, count_columns),
            callback,
        )

    def _create_keyed_rules(self, rules: TableSelection, count_columns: Sequence[str]) -> KeyedTable:
        columns = [*self.segment_columns, *RULE_SIDES, *count_columns]
        itemset_columns = [[side] for side in RULE_SIDES]

        def read_row_group(group: RowGroup) -> Iterator[KeyedBatch]:
            for row_indices, batch in rules.iter_indexed_batches(group, columns):
                yield KeyedBatch(row_indices, batch, itemset_columns, count_columns)

        return KeyedTable(rules.table.row_groups, read_row_group)

    def _mark_changes(self, records_a: RecordHeaders, records_b: RecordHeaders, matches: Int64Array) -> None:
        """Mark one bucket's unmatched rules, and mark as moved those that may have moved.

        The exact test needs the number of all common rules, so ``_test_moves`` does it later.
        """
        matched_a = np.flatnonzero(matches >= 0)
        matched_b = matches[matched_a]
        is_unmatched_b = np.ones(len(records_b.row_index), np.bool_)
        is_unmatched_b[matched_b] = False
        self.side_a.change_types[records_a.row_index[matches < 0]] = ChangeType.UNMATCHED.value
        self.side_b.change_types[records_b.row_index[is_unmatched_b]] = ChangeType.UNMATCHED.value
        self._match_counts_by_bucket.append(len(matched_a))

        # The matches so far are at most all matches, so this level is at least the final one.
        provisional_alpha = self.alpha / max(1, sum(self._match_counts_by_bucket))
        successes_b = records_b.freq[matched_b]
        trials_b = records_b.antecedent_freq[matched_b]
        is_candidate = mark_possible_differences(
            records_a.freq[matched_a],
            records_a.antecedent_freq[matched_a],
            successes_b,
            trials_b,
            provisional_alpha,
        )
        candidates = np.flatnonzero(is_candidate)
        candidate_rows = records_a.row_index[matched_a[candidates]]
        self.side_a.change_types[candidate_rows] = ChangeType.MOVED.value
        self.side_a.other_test_counts[candidate_rows] = np.column_stack(
            [successes_b[candidates], trials_b[candidates]]
        )

    def _store_basket_counts(
        self, records_a: RecordHeaders, records_b: RecordHeaders, matches: Int64Array
    ) -> None:
        """Store B's counts for each of A's matched rules in one bucket."""
        is_matched = matches >= 0
        matched_b = matches[is_matched]
        counts_b = np.column_stack([records_b.freq[matched_b], records_b.antecedent_freq[matched_b]])
        self.side_a.other_counts[records_a.row_index[is_matched]] = counts_b

    def _test_moves(self, row_indices: Int64Array, batch: pa.RecordBatch) -> Float64Array:
        """Unmark the rules of A whose move is not significant. Return the size of each move."""
        successes_a, trials_a = (batch[column].to_numpy().copy() for column in self.test_columns)
        successes_b, trials_b = np.ascontiguousarray(self.side_a.other_test_counts[row_indices].T, np.int64)
        bonferroni_alpha = self.alpha / self.common_rule_count
        is_significant = mark_significant_differences(
            successes_a, trials_a, successes_b, trials_b, bonferroni_alpha
        )
        self.side_a.change_types[row_indices[~is_significant]] = ChangeType.UNCHANGED.value
        return np.abs(_compute_confidence(successes_b, trials_b) - _compute_confidence(successes_a, trials_a))

    def _collect_changes(
        self, side: DiffSide, change_type: ChangeType, score_columns: Sequence[str], score_rules: _RuleScorer
    ) -> RuleChanges:
        """Count the rules of ``change_type`` in ``side``, and fetch those with the highest scores.

        Args:
            side: The run that has the rules.
            change_type: The type of change.
            score_columns: The columns that ``score_rules`` reads.
            score_rules: Scores a batch of rules. It may also unmark some, which are then left out.
        """
        row_groups = side.find_row_groups(change_type)
        max_candidate_count = 2 * self._limit  # up to half may be mirrors

        def rank_rules(task_indices: Iterator[int]) -> Iterator[_TopRules]:
            for task_index in task_indices:
                group = row_groups[task_index]
                for row_indices, batch in side.read_changed_rules(change_type, group, score_columns):
                    costs = -score_rules(row_indices, batch)
                    is_still_marked = side.change_types[row_indices] == change_type.value
                    yield _select_top_rules(
                        costs[is_still_marked], row_indices[is_still_marked], max_candidate_count
                    )

        batch_results = self.engine.create_tasks(len(row_groups)).map_partitions(rank_rules).collect()
        candidates = _merge_top_rules(batch_results, max_candidate_count)
        rules = side.rules.take_rows(candidates.row_indices)
        distinct_positions = _find_rules_without_mirrors(rules, candidates.costs)
        listed_positions = distinct_positions[: self._limit]
        listed_rows = candidates.row_indices[listed_positions]
        rules = rules.take(listed_positions)

        if change_type is ChangeType.UNMATCHED and candidates.rule_count:
            self._fetch_unmatched_counts(side, row_groups, listed_rows, rules)
        count_columns = self.test_columns if change_type is ChangeType.MOVED else BASKET_COUNT_COLUMNS
        other_counts = side.get_other_counts(listed_rows, count_columns)
        for column, counts in zip(count_columns, other_counts, strict=True):
            rules = rules.append_column(f"other_{column}", counts)

        is_truncated = candidates.rule_count > max_candidate_count or len(distinct_positions) > self._limit
        return RuleChanges(candidates.rule_count, rules, is_truncated)

    def _fetch_unmatched_counts(
        self, side: DiffSide, row_groups: Sequence[RowGroup], listed_rows: Int64Array, listed_rules: pa.Table
    ) -> None:
        """Fill ``side.other_counts`` for the listed rules or, with ``fetch_all_counts``, for all."""
        if self._fetch_all_counts:
            columns = [*self.segment_columns, *RULE_SIDES]
            read_rules = partial(side.read_changed_rules, ChangeType.UNMATCHED, columns=columns)
            self._lookup_itemset_counts(side, row_groups, read_rules)
        else:
            # The listed rules are in memory already. One row group is passed so that there is one task.
            self._lookup_itemset_counts(
                side, row_groups[:1], lambda _: [(listed_rows, listed_rules.to_batches()[0])]
            )

    def _lookup_itemset_counts(
        self, side: DiffSide, row_groups: Sequence[RowGroup], read_rules: _RuleReader
    ) -> None:
        """Fill ``side.other_counts`` from the other run's itemsets: each rule's items and its antecedent."""
        other_rules = side.other_rules
        segment = [f"{column}={value}" for column, value in other_rules.fixed_segment_values.items()]
        itemsets = TableSelection(other_rules.run, ITEMSETS_TABLE, RowFilters(segment=segment))
        # Each rule gives two records, whose row_index is the index of their count in this flat view.
        flat_counts = side.other_counts.reshape(-1)

        def read_rule_itemsets(group: RowGroup) -> Iterator[KeyedBatch]:
            for row_indices, batch in read_rules(group):
                yield KeyedBatch(2 * row_indices, batch, [RULE_SIDES])
                yield KeyedBatch(2 * row_indices + 1, batch, [["antecedent"]])

        def read_stored_itemsets(group: RowGroup) -> Iterator[KeyedBatch]:
            columns = [*self.segment_columns, "items", "freq"]
            for row_indices, batch in itemsets.iter_indexed_batches(group, columns):
                yield KeyedBatch(row_indices, batch, [["items"]])

        def store_counts(
            rule_records: RecordHeaders, itemset_records: RecordHeaders, matches: Int64Array
        ) -> None:
            is_matched = matches >= 0
            flat_counts[rule_records.row_index[is_matched]] = itemset_records.freq[matches[is_matched]]

        self._matcher.match_tables(
            KeyedTable(row_groups, read_rule_itemsets),
            KeyedTable(itemsets.table.row_groups, read_stored_itemsets),
            store_counts,
        )


def _choose_test_columns(selection_a: TableSelection, selection_b: TableSelection) -> tuple[str, str]:
    """Return the customer counts if both runs have them, and otherwise the basket counts.

    One customer's baskets are not independent, so a test by basket would report a repeat buyer as a change.
    """
    if "antecedent_customers" in selection_a.measures and "antecedent_customers" in selection_b.measures:
        return CUSTOMER_COUNT_COLUMNS
    return BASKET_COUNT_COLUMNS


def _get_shared_segment_columns(selection_a: TableSelection, selection_b: TableSelection) -> list[str]:
    """Return the segment columns that are not filtered to one value. Both selections must have the same."""
    columns_a = _get_varying_segment_columns(selection_a)
    columns_b = _get_varying_segment_columns(selection_b)
    for side_name, columns, other_columns in (("a", columns_a, columns_b), ("b", columns_b, columns_a)):
        if unshared_columns := set(columns) - set(other_columns):
            column = min(unshared_columns)
            raise ConfigError(
                ErrorCode.SEGMENT_REQUIRED,
                f"Only {side_name.upper()} is split by {column}, so its rules have no counterparts.",
                hint=f"Choose one of its segments with --segment-{side_name} {column}=VALUE.",
                column=column,
            )
    return columns_a


def _get_varying_segment_columns(selection: TableSelection) -> list[str]:
    return [column for column in selection.segment_columns if column not in selection.fixed_segment_values]


def _get_leverage(_row_indices: Int64Array, batch: pa.RecordBatch) -> Float64Array:
    return batch["leverage"].to_numpy()


def _compute_confidence(successes: Int64Array, trials: Int64Array) -> Float64Array:
    confidence = get_measure("confidence")
    return confidence.compute_array(
        antecedent_count=pa.array(trials), joint_count=pa.array(successes)
    ).to_numpy()


def _select_top_rules(costs: Float64Array, row_indices: Int64Array, limit: int) -> _TopRules:
    """Return the first ``limit`` rules by ascending cost, and then by row index."""
    rule_count = len(costs)
    if rule_count > limit:
        max_cost = np.partition(costs, limit - 1)[limit - 1]
        is_candidate = costs <= max_cost
        costs = costs[is_candidate]
        row_indices = row_indices[is_candidate]
    order = np.lexsort((row_indices, costs))[:limit]
    return _TopRules(rule_count, costs[order], row_indices[order])


def _merge_top_rules(results: Sequence[_TopRules], limit: int) -> _TopRules:
    """Return the first ``limit`` rules of all ``results``, with the sum of their counts."""
    costs = np.concatenate([np.empty(0, np.float64), *(result.costs for result in results)])
    row_indices = np.concatenate([np.empty(0, np.int64), *(result.row_indices for result in results)])
    total_rule_count = sum(result.rule_count for result in results)
    return _select_top_rules(costs, row_indices, limit)._replace(rule_count=total_rule_count)


def _find_rules_without_mirrors(rules: pa.Table, costs: Float64Array) -> Int64Array:
    """Return the positions in ``rules`` to list, by ascending cost.

    Of a → b and b → a, the one with the lower cost is kept or, at equal cost, the more confident one.
    """
    rows = rules.to_pylist()
    segment_columns = get_segment_columns(rules.column_names)
    first_position_by_key: dict[object, int] = {}
    for position in np.lexsort((-rules["confidence"].to_numpy(), costs)).tolist():
        row = rows[position]
        segment = tuple(str(row[column]) for column in segment_columns)
        unordered_sides = frozenset(tuple(row[side]) for side in RULE_SIDES)
        first_position_by_key.setdefault((segment, unordered_sides), position)
    return np.array(list(first_position_by_key.values()), np.int64)
