"""Batches of rules, with the counts from which their measures are computed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armspark.kernels.arrays import BoolArray, Float64Array, Int64Array
from armspark.kernels.rules.generation import RuleNodes, subtract_products
from armspark.measures import FormulaTerms, Operand

# Row indices, or a mask with one element per row.
RowSelector = NDArray[np.integer] | BoolArray


@dataclass(frozen=True)
class RuleCounts:
    """The counts of a batch of rules. Every array has one element per rule.

    Attributes:
        basket_count: Baskets in the rule's segment.
        antecedent_count: Baskets that contain the antecedent.
        consequent_count: Baskets that contain the consequent.
        joint_count: Baskets that contain both sides.
        simpler_rule_counts: The joint count and the antecedent count of the most confident simpler rule.
            Empty unless ``improvement`` is needed.
        aggregate_measures: The measures from the aggregation pass that have been attached, by name.
    """

    basket_count: Int64Array
    antecedent_count: Int64Array
    consequent_count: Int64Array
    joint_count: Int64Array
    simpler_rule_counts: tuple[Int64Array, ...] = ()
    aggregate_measures: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @cached_property
    def float_terms(self) -> FormulaTerms:
        """The terms of the formulas, as doubles."""
        return _FloatTerms(self)

    @property
    def exact_terms(self) -> FormulaTerms:
        """The terms of the formulas, as Python integers."""
        return _ExactTerms(self)

    @property
    def columns(self) -> tuple[NDArray[Any], ...]:
        """All arrays, in the order of the attributes."""
        return (
            self.basket_count,
            self.antecedent_count,
            self.consequent_count,
            self.joint_count,
            *self.simpler_rule_counts,
            *self.aggregate_measures.values(),
        )

    def replace_columns(self, columns: Sequence[NDArray[Any]]) -> RuleCounts:
        """Return a copy whose arrays are ``columns``, which correspond to ``self.columns``."""
        basket_count, antecedent_count, consequent_count, joint_count, *optional_columns = columns
        aggregates_start = len(self.simpler_rule_counts)
        aggregate_columns = optional_columns[aggregates_start:]
        return RuleCounts(
            basket_count=basket_count,
            antecedent_count=antecedent_count,
            consequent_count=consequent_count,
            joint_count=joint_count,
            simpler_rule_counts=tuple(optional_columns[:aggregates_start]),
            aggregate_measures=dict(zip(self.aggregate_measures, aggregate_columns, strict=True)),
        )

    def take_rows(self, rows: RowSelector) -> RuleCounts:
        """Return the counts of the rules that ``rows`` selects."""
        return self.replace_columns([column[rows] for column in self.columns])

    def evaluate_distinct_rows(
        self, rows: RowSelector, evaluate: Callable[[RuleCounts], Sequence[Any]]
    ) -> NDArray[Any]:
        """Apply a slow function, such as one in exact arithmetic, once to each distinct row of counts.

        Args:
            rows: The rules to evaluate.
            evaluate: Returns one result for each row of its argument.

        Returns:
            One result for each rule that ``rows`` selects.
        """
        selected = self.take_rows(rows)
        order = np.lexsort(selected.columns)
        is_first_occurrence = np.arange(len(order)) == 0
        for column in selected.columns:
            is_first_occurrence[1:] |= column[order[1:]] != column[order[:-1]]
        distinct_indices = np.empty(len(order), np.int64)
        distinct_indices[order] = np.cumsum(is_first_occurrence) - 1
        distinct_results = evaluate(selected.take_rows(order[is_first_occurrence]))
        return np.array(distinct_results)[distinct_indices]


class _FloatTerms(FormulaTerms):
    """The terms as arrays of doubles.

    Differences of products are computed from the integer counts, so they lose no digits. A measure therefore
    has the exact sign, and an error of at most a few units in the last place.
    """

    def __init__(self, counts: RuleCounts) -> None:
        super().__init__(
            n=counts.basket_count.astype(np.float64),
            x=counts.antecedent_count.astype(np.float64),
            y=counts.consequent_count.astype(np.float64),
            a=counts.joint_count.astype(np.float64),
        )
        self._counts = counts

    @cached_property
    def determinant(self) -> Operand:
        counts = self._counts
        return subtract_products(
            counts.basket_count, counts.joint_count, counts.antecedent_count, counts.consequent_count
        )

    @property
    def confidence_gain(self) -> tuple[Float64Array, Float64Array]:
        counts = self._counts
        simpler_joint_count, simpler_antecedent_count = counts.simpler_rule_counts
        numerator = subtract_products(
            counts.joint_count, simpler_antecedent_count, simpler_joint_count, counts.antecedent_count
        )
        return numerator, self.x * simpler_antecedent_count.astype(np.float64)


class _ExactTerms(FormulaTerms):
    """The terms as object arrays of Python integers, which neither round nor overflow."""

    def __init__(self, counts: RuleCounts) -> None:
        super().__init__(
            n=counts.basket_count.astype(object),
            x=counts.antecedent_count.astype(object),
            y=counts.consequent_count.astype(object),
            a=counts.joint_count.astype(object),
        )
        self._simpler_rule_counts = counts.simpler_rule_counts

    @property
    def confidence_gain(self) -> tuple[Operand, Operand]:
        simpler_joint_count, simpler_antecedent_count = (
            column.astype(object) for column in self._simpler_rule_counts
        )
        numerator = self.a * simpler_antecedent_count - simpler_joint_count * self.x
        return numerator, self.x * simpler_antecedent_count


@dataclass(frozen=True)
class RuleBatch:
    """A batch of rules.

    Attributes:
        nodes: The trie nodes of each rule's itemset, antecedent and consequent.
        counts: The counts of each rule.
    """

    nodes: RuleNodes
    counts: RuleCounts

    def __len__(self) -> int:
        return len(self.nodes.itemset)

    def take_rows(self, row_indices: NDArray[np.integer]) -> RuleBatch:
        """Return the rules at ``row_indices``, in that order."""
        nodes = RuleNodes(*(column[row_indices] for column in self.nodes))
        return RuleBatch(nodes, self.counts.take_rows(row_indices))

    def filter_rows(self, mask: BoolArray) -> RuleBatch:
        """Return the rules for which ``mask`` is True."""
        return self.take_rows(np.flatnonzero(mask))

    @staticmethod
    def concatenate(batches: Sequence[RuleBatch]) -> RuleBatch:
        """Join one or more ``batches`` that have the same optional columns."""
        node_columns = zip(*(batch.nodes for batch in batches), strict=True)
        count_columns = zip(*(batch.counts.columns for batch in batches), strict=True)
        nodes = RuleNodes(*(np.concatenate(chunks) for chunks in node_columns))
        counts = batches[0].counts.replace_columns([np.concatenate(chunks) for chunks in count_columns])
        return RuleBatch(nodes, counts)
