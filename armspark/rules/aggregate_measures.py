"""Compute a rule's customer counts, values and adjusted lift from the aggregates of its itemsets."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armspark.kernels.arrays import Float64Array, Int32Array, Int64Array, round_significant_digits
from armspark.kernels.itemsets.aggregation import VALUE_SCALE, compute_expected_counts, sum_subset_values
from armspark.kernels.rules.generation import RuleNodes
from armspark.measures import AGGREGATE_MEASURE_NAMES
from armspark.model.vocabulary import Itemsets
from armspark.rules.counts import RuleBatch


def attach_aggregate_measures(
    itemsets: Itemsets, rules: RuleBatch, measure_names: Iterable[str]
) -> RuleBatch:
    """Return ``rules`` with more columns in ``counts.aggregate_measures``.

    Args:
        itemsets: The itemsets that the rules' nodes refer to.
        rules: The batch to extend. It is not modified.
        measure_names: The measures to attach. One that is not aggregated, or is attached already, is skipped.
    """
    columns = dict(rules.counts.aggregate_measures)
    missing_names = [
        name for name in measure_names if name in AGGREGATE_MEASURE_NAMES and name not in columns
    ]
    if not missing_names:
        return rules
    aggregate_columns = AggregateMeasureColumns(itemsets, rules.nodes)
    for name in missing_names:
        columns[name] = aggregate_columns.compute_column(name)
    return RuleBatch(rules.nodes, replace(rules.counts, aggregate_measures=columns))


class AggregateMeasureColumns:
    """The aggregated measures of a batch of rules. Each public property is the column of the same name.

    For the measures of an itemset, pass a rule whose three nodes are all that itemset.
    """

    def __init__(self, itemsets: Itemsets, rule_nodes: RuleNodes) -> None:
        assert itemsets.aggregates
        self._itemsets = itemsets
        self._aggregates = itemsets.aggregates
        self._rule_nodes = rule_nodes

    def compute_column(self, measure_name: str) -> NDArray[Any]:
        """Return the value of the measure ``measure_name`` for each rule."""
        return getattr(self, measure_name)

    @property
    def customers(self) -> Int64Array:
        """Distinct customers of the baskets that contain both sides."""
        return self._aggregates.get_customer_counts(self._rule_nodes.itemset)

    @property
    def antecedent_customers(self) -> Int64Array:
        """Distinct customers of the baskets that contain the antecedent."""
        return self._aggregates.get_customer_counts(self._rule_nodes.antecedent)

    @property
    def value(self) -> Float64Array:
        """Sum of ``input.value`` over all the rule's items, in the baskets that contain both sides."""
        return self._scaled_itemset_values / VALUE_SCALE

    @property
    def antecedent_value(self) -> Float64Array:
        """The part of ``value`` that comes from the antecedent's items."""
        return (self._scaled_itemset_values - self._scaled_consequent_values) / VALUE_SCALE

    @property
    def consequent_value(self) -> Float64Array:
        """The part of ``value`` that comes from the consequent's items."""
        return self._scaled_consequent_values / VALUE_SCALE

    @cached_property
    def adjusted_lift(self) -> Float64Array:
        """The joint count divided by the count that is expected, given the sizes of the baskets."""
        with np.errstate(divide="ignore"):
            return round_significant_digits(self._joint_counts / self._expected_counts)

    @property
    def excess_value(self) -> Float64Array:
        """The part of ``value`` that comes from the baskets in excess of the expected count."""
        excess_counts = self._joint_counts - self._expected_counts
        excess_proportions = np.where(self.adjusted_lift == 1, 0, excess_counts / self._joint_counts)
        return round_significant_digits(self.value * excess_proportions)

    @cached_property
    def _joint_counts(self) -> Int64Array:
        return self._itemsets.trie.freq[self._rule_nodes.itemset]

    @cached_property
    def _expected_counts(self) -> Float64Array:
        segment_ids = self._itemsets.get_segment_ids(self._rule_nodes.itemset)
        empty_itemset_nodes = self._aggregates.get_empty_itemset_node(segment_ids)
        expected_counts = np.empty(len(empty_itemset_nodes))
        compute_expected_counts(
            self._aggregates.kernel_buffer, self._rule_nodes, empty_itemset_nodes, expected_counts
        )
        return expected_counts

    @cached_property
    def _scaled_itemset_values(self) -> Int64Array:
        return self._sum_scaled_values(self._rule_nodes.itemset)

    @cached_property
    def _scaled_consequent_values(self) -> Int64Array:
        return self._sum_scaled_values(self._rule_nodes.consequent)

    def _sum_scaled_values(self, subset_nodes: Int32Array) -> Int64Array:
        """Sum the values of one subset of each rule's itemset, in units of 1 / ``VALUE_SCALE``."""
        scaled_values = np.empty(len(subset_nodes), np.int64)
        sum_subset_values(
            self._itemsets.trie,
            self._aggregates.kernel_buffer,
            self._rule_nodes.itemset,
            subset_nodes,
            scaled_values,
        )
        return scaled_values
