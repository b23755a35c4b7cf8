"""Resolve the ``rules`` settings against one set of itemsets, into the plan that every task reads."""

import logging
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from armspark.config.aggregate_spec import get_required_setting
from armspark.config.exact_numbers import ExactNumber
from armspark.config.sections import RulesConfig
from armspark.errors import ConfigError, ErrorCode
from armspark.kernels.arrays import UInt8Array
from armspark.kernels.rules.generation import MAX_EXACT_COUNT, RuleThresholds
from armspark.kernels.tries.level_order import MAX_ITEMSET_SIZE
from armspark.measures import AGGREGATE_MEASURE_NAMES
from armspark.model.vocabulary import Itemsets
from armspark.rules.constraints import build_constraint_flags, can_form_rule, count_consequent_candidates

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RulePlan:
    """Everything that a task needs to generate and filter rules.

    Attributes:
        itemsets: All frequent itemsets.
        config: The ``rules`` settings.
        constraint_flags: The flags of each node, as ``rules.constraints`` defines them.
        thresholds: ``min_confidence`` and ``max_consequent_length``, in the form that the kernel takes.
        max_rule_counts: For each itemset size from 1, an upper bound on the rules before any filter.
        hypothesis_counts: The divisor of the significance level in each segment.
    """

    itemsets: Itemsets
    config: RulesConfig
    constraint_flags: UInt8Array
    thresholds: RuleThresholds
    max_rule_counts: list[int]
    hypothesis_counts: list[int]

    @property
    def needs_improvement(self) -> bool:
        """Whether each rule must be compared with its simpler rules."""
        return self.config.drop_redundant or "improvement" in self.config.referenced_measures

    @property
    def extra_measures(self) -> list[str]:
        """The columns of the rules table that follow the default measures."""
        return [*self.itemsets.aggregate_spec.rule_columns, *self.config.measures]

    @property
    def max_itemset_size(self) -> int:
        """Number of items in the largest frequent itemset."""
        return len(self.max_rule_counts)


def build_rule_plan(itemsets: Itemsets, config: RulesConfig) -> RulePlan:
    """Resolve ``config`` against ``itemsets``.

    Raises:
        ConfigError: If ``config`` names a level or an aggregated measure that the itemsets do not have.
    """
    config.validate_levels(itemsets.level_names)
    _validate_aggregate_measures(itemsets, config)

    max_consequent_size = min(config.max_consequent_length or MAX_ITEMSET_SIZE, MAX_ITEMSET_SIZE)
    entry_flags = build_constraint_flags(itemsets.vocabulary, config, itemsets.level_names)
    candidate_count = count_consequent_candidates(itemsets.vocabulary, entry_flags)
    node_flags = _propagate_flags(itemsets, entry_flags)

    max_rule_counts = []
    for size, nodes in itemsets.get_node_ranges_by_size().items():
        itemset_count = int(np.count_nonzero(can_form_rule(node_flags[nodes.start : nodes.stop])))
        max_rule_counts.append(
            itemset_count * count_rules_per_itemset(size, max_consequent_size, candidate_count)
        )
    logger.debug("Upper bounds on the rules, by itemset size: %s", max_rule_counts)

    numerator, denominator, margin = _convert_min_confidence(config.min_confidence)
    return RulePlan(
        itemsets=itemsets,
        config=config,
        constraint_flags=node_flags,
        thresholds=RuleThresholds(numerator, denominator, margin, max_consequent_size),
        max_rule_counts=max_rule_counts,
        hypothesis_counts=_count_hypotheses(itemsets, config, max_consequent_size),
    )


def count_rules_per_itemset(
    itemset_size: int, max_consequent_size: int, candidate_count: int = MAX_ITEMSET_SIZE
) -> int:
    """Count the ways to split one itemset into a non-empty antecedent and a non-empty consequent.

    Args:
        itemset_size: Number of items in the itemset.
        max_consequent_size: Maximum number of items in a consequent.
        candidate_count: Maximum number of the itemset's items that are allowed in a consequent.
    """
    candidate_count = min(itemset_size, candidate_count)
    consequent_sizes = range(1, min(itemset_size - 1, max_consequent_size) + 1)
    return sum(math.comb(candidate_count, size) for size in consequent_sizes)


def _validate_aggregate_measures(itemsets: Itemsets, config: RulesConfig) -> None:
    for name in config.referenced_measures:
        if name in AGGREGATE_MEASURE_NAMES and name not in itemsets.aggregate_spec.measures:
            raise ConfigError(
                ErrorCode.MEASURE_UNAVAILABLE,
                f"The measure {name} is aggregated from the input during mining, "
                "and these itemsets were mined without it.",
                hint=f"Mine again with {get_required_setting(name)}.",
                measure=name,
            )


def _propagate_flags(itemsets: Itemsets, entry_flags: UInt8Array) -> UInt8Array:
    """Return, for each node, the union of its entries' flags. The nodes of size 1 are the entries."""
    trie = itemsets.trie
    node_flags = np.resize(entry_flags, len(itemsets))
    for size, nodes in itemsets.get_node_ranges_by_size().items():
        if size > 1:
            level = slice(nodes.start, nodes.stop)
            node_flags[level] = node_flags[trie.parent[level]] | node_flags[trie.entry[level]]
    return node_flags


def _count_hypotheses(itemsets: Itemsets, config: RulesConfig, max_consequent_size: int) -> list[int]:
    """Count each segment's possible rules for the Bonferroni correction. Without it, each count is 1."""
    hypothesis_counts = np.zeros(len(itemsets.segments), np.int64)
    if config.significance and config.significance.adjust == "bonferroni":
        for size, nodes in itemsets.get_node_ranges_by_size().items():
            itemset_counts = itemsets.count_per_segment(slice(nodes.start, nodes.stop))
            hypothesis_counts += itemset_counts * count_rules_per_itemset(size, max_consequent_size)
    return np.maximum(hypothesis_counts, 1).tolist()


def _convert_min_confidence(min_confidence: ExactNumber) -> tuple[int, int, int]:
    """Return the numerator, denominator and margin of ``RuleThresholds``.

    The fraction is the nearest one whose terms fit the kernel's integers. No quotient of counts lies strictly
    between it and ``min_confidence``. If it is the lower of the two, the margin is 1, so that a confidence
    must exceed it and not only equal it.
    """
    nearest = Fraction(min_confidence).limit_denominator(MAX_EXACT_COUNT)
    margin = 1 if nearest < min_confidence else 0
    return nearest.numerator, nearest.denominator, margin
