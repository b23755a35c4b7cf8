"""Enforce ``limits.max_rules`` before any rule is written."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from armspark.errors import ErrorCode, LimitError
from armspark.kernels.arrays import Int32Array, Int64Array
from armspark.kernels.rules.generation import UNCONSTRAINED, RuleNodes, subtract_products
from armspark.kernels.tries.level_order import MAX_ITEMSET_SIZE
from armspark.measures import MEASURES
from armspark.rules.counts import RuleBatch
from armspark.rules.generation import (
    apply_count_filters,
    attach_counts,
    generate_confident_rules,
    generate_filtered_rules,
)
from armspark.rules.plan import RulePlan, count_rules_per_itemset
from armspark.rules.tasks import NodeRanges, RuleTaskRunner, iter_node_batches
from armspark.rules.top_rules import compute_max_top_rule_count, generate_top_rules

logger = logging.getLogger(__name__)

_NODE_BATCH_SIZE = 1 << 16
# Counting stops near the limit, so its tasks are planned for at most this multiple of the limit.
_MAX_PLANNED_LIMIT_MULTIPLE = 8
# If an itemset has more items than this, the error suggests limits on the basket size and the itemset length.
_MAX_USUAL_ITEMSET_SIZE = 4


class _PartialCount(NamedTuple):
    """One task's result of one round of counting.

    Attributes:
        rule_counts: The rules that the task counted, by segment.
        remaining_ranges: The nodes that it has not counted yet.
    """

    rule_counts: Int64Array
    remaining_ranges: NodeRanges


def compute_max_rule_count(plan: RulePlan) -> int:
    """Return an upper bound on the rules that ``plan`` writes, without generating any."""
    if plan.config.top:
        return compute_max_top_rule_count(plan, plan.config.top)
    return sum(plan.max_rule_counts)


def enforce_rule_limit(runner: RuleTaskRunner, limit: int) -> None:
    """Count the rules that ``runner.plan`` writes.

    Raises:
        LimitError: As soon as it is certain that there are more than ``limit``.
    """
    plan = runner.plan
    if plan.config.top:
        task_counts = runner.map_partitions(generate_top_rules(runner, plan.config.top), _count_rule_batches)
        _validate_rule_counts(plan, sum(task_counts.collect(), _create_segment_counters(plan)), limit)
        return

    if _supports_lower_bound(plan):
        min_rule_counts = _compute_min_rule_counts(plan, limit)
        logger.debug("Lower bound on the rules: %d", min_rule_counts.sum())
        _validate_rule_counts(plan, min_rule_counts, limit)
    _count_rules_in_rounds(runner, limit)


def _count_rule_batches(plan: RulePlan, batches: Iterable[RuleBatch]) -> Iterator[Int64Array]:
    """Yield one array, with the number of rules of ``batches`` in each segment."""
    rule_counts = _create_segment_counters(plan)
    for rules in batches:
        rule_counts += plan.itemsets.count_per_segment(rules.nodes.itemset)
    yield rule_counts


def _count_rules_in_rounds(runner: RuleTaskRunner, limit: int) -> None:
    """Generate and count the rules until all are counted, or raise LimitError when they exceed ``limit``.

    Each round divides the rest of the limit among the unfinished tasks. If all of them exceed their quota,
    the limit is exceeded. Otherwise at least one finishes, so the number of rounds is bounded.
    """
    plan = runner.plan
    rule_counts = _create_segment_counters(plan)
    planned_row_count = min(sum(plan.max_rule_counts), _MAX_PLANNED_LIMIT_MULTIPLE * limit)
    partitions = runner.partition_nodes(plan.max_rule_counts, row_count=planned_row_count)
    while partitions:
        quota = (limit - int(rule_counts.sum())) // len(partitions)
        partial_counts = runner.collect_results(partitions, partial(_count_rules_up_to_quota, quota=quota))
        partitions = []
        for partial_count in partial_counts:
            rule_counts += partial_count.rule_counts
            if partial_count.remaining_ranges:
                partitions.append(partial_count.remaining_ranges)
        logger.debug("Counted %d rules, and %d tasks are unfinished", rule_counts.sum(), len(partitions))
        _validate_rule_counts(plan, rule_counts, limit)


def _count_rules_up_to_quota(plan: RulePlan, node_ranges: NodeRanges, *, quota: int) -> _PartialCount:
    """Count the rules of ``node_ranges``. Once they exceed ``quota``, stop at the end of an itemset."""
    if _has_filters(plan):
        batches: Iterator[RuleNodes] = (rules.nodes for rules in generate_filtered_rules(plan, node_ranges))
    else:
        batches = generate_confident_rules(plan, node_ranges)

    rule_counts = _create_segment_counters(plan)
    for rule_nodes in batches:
        rule_counts += plan.itemsets.count_per_segment(rule_nodes.itemset)
        if rule_counts.sum() > quota:
            last_node = int(rule_nodes.itemset[-1])
            break
    else:
        return _PartialCount(rule_counts, [])

    # The rules of the last itemset can continue in the following batches.
    for rule_nodes in batches:
        is_last_node = rule_nodes.itemset == last_node
        rule_counts += plan.itemsets.count_per_segment(rule_nodes.itemset[is_last_node])
        if not is_last_node.all():
            return _PartialCount(rule_counts, _drop_nodes_before(node_ranges, last_node + 1))
    return _PartialCount(rule_counts, [])


def _drop_nodes_before(node_ranges: NodeRanges, first_node: int) -> NodeRanges:
    return [
        range(max(nodes.start, first_node), nodes.stop) for nodes in node_ranges if nodes.stop > first_node
    ]


def _supports_lower_bound(plan: RulePlan) -> bool:
    """Return True if no filter of ``plan`` can remove a rule that ``_compute_min_rule_counts`` counts."""
    if plan.config.drop_redundant or plan.config.max:
        return False
    return all(MEASURES[name].is_antitone for name in plan.config.min)


def _compute_min_rule_counts(plan: RulePlan, limit: int) -> Int64Array:
    """Return a lower bound on each segment's rules, without generating any. Stops once it exceeds ``limit``.

    For each itemset, one worst-case rule is tested. Its antecedent is the smallest set of the itemset's
    rarest items that is confident. Its consequent count is that of the itemset's most frequent item. If that
    rule passes the filters, so does every rule whose consequent consists of items outside that antecedent.
    """
    itemsets = plan.itemsets
    max_consequent_size = plan.thresholds.max_consequent_size
    # Indexed by the number of items outside the antecedent.
    consequent_choice_counts = np.array(
        [
            count_rules_per_itemset(item_count + 1, max_consequent_size, item_count)
            for item_count in range(MAX_ITEMSET_SIZE)
        ]
    )

    min_rule_counts = _create_segment_counters(plan)
    for size, node_range in reversed(itemsets.get_node_ranges_by_size().items()):
        for nodes in iter_node_batches([node_range], _NODE_BATCH_SIZE):
            rules = attach_counts(plan, _build_worst_case_rules(plan, nodes, size))
            if _has_filters(plan):
                # The measures are defined only for counts that a set of baskets can have.
                rules = rules.filter_rows(rules.counts.float_terms.neither_count > 0)
                rules = apply_count_filters(plan, rules)
            remaining_item_counts = size - itemsets.trie.size[rules.nodes.antecedent]
            min_rule_counts += itemsets.count_per_segment(
                rules.nodes.itemset, consequent_choice_counts[remaining_item_counts]
            )
        if min_rule_counts.sum() > limit:
            break
    return min_rule_counts


def _build_worst_case_rules(plan: RulePlan, nodes: Int32Array, itemset_size: int) -> RuleNodes:
    """Give each node its shortest confident ancestor as antecedent, and its last entry as consequent.

    A node is omitted if no ancestor is confident, or if a constraint applies to any of its items.
    """
    trie = plan.itemsets.trie
    thresholds = plan.thresholds
    joint_counts = trie.freq[nodes]
    is_unconstrained = plan.constraint_flags[trie.entry[nodes]] == UNCONSTRAINED
    ancestors = nodes
    antecedents = nodes
    for _ in range(1, itemset_size):
        ancestors = trie.parent[ancestors]
        is_unconstrained &= plan.constraint_flags[trie.entry[ancestors]] == UNCONSTRAINED
        differences = subtract_products(
            joint_counts, thresholds.denominator, thresholds.numerator, trie.freq[ancestors]
        )
        antecedents = np.where(differences >= thresholds.margin, ancestors, antecedents)
    has_rule = is_unconstrained & (antecedents != nodes)
    return RuleNodes(nodes[has_rule], antecedents[has_rule], trie.entry[nodes[has_rule]])


def _has_filters(plan: RulePlan) -> bool:
    config = plan.config
    return bool(config.min or config.max or config.significance or config.drop_redundant)


def _create_segment_counters(plan: RulePlan) -> Int64Array:
    return np.zeros(len(plan.itemsets.segments), np.int64)


def _validate_rule_counts(plan: RulePlan, rule_counts: Int64Array, limit: int) -> None:
    """Raise LimitError if ``rule_counts``, a lower bound for each segment, sums to more than ``limit``."""
    rule_count = int(rule_counts.sum())
    if rule_count <= limit:
        return

    lines = [f"There are at least {rule_count:,} rules, and limits.max_rules is {limit:,}."]
    segment_fields = {}
    segments = plan.itemsets.segments
    if segments.columns:
        segment_id = int(rule_counts.argmax())
        segment_fields["segment"] = segments.get_column_values(segment_id)
        lines.append(
            f"The segment {segments.format_name(segment_id)} has {rule_counts[segment_id]:,} of them, from "
            f"{segments.basket_counts[segment_id]:,} baskets at a min_count of "
            f"{segments.min_counts[segment_id]:,}."
        )

    rules_per_itemset = count_rules_per_itemset(plan.max_itemset_size, plan.thresholds.max_consequent_size)
    lines.append(
        f"The {len(plan.itemsets):,} itemsets have up to {plan.max_itemset_size} items, "
        f"and an itemset of that size gives up to {rules_per_itemset:,} rules."
    )
    if plan.max_itemset_size > _MAX_USUAL_ITEMSET_SIZE:
        lines.append("Long itemsets usually come from a few very large baskets, or from items sold as a kit.")
    raise LimitError(
        ErrorCode.TOO_MANY_RULES,
        "\n".join(lines),
        hint=f"Set {', '.join(_suggest_settings(plan))}, or a higher limits.max_rules.",
        setting="limits.max_rules",
        limit=limit,
        count=rule_count,
        **segment_fields,
    )


def _suggest_settings(plan: RulePlan) -> list[str]:
    """Return the changes to the settings that would reduce the number of rules."""
    suggestions = []
    if plan.max_itemset_size > 2 and plan.thresholds.max_consequent_size > 1:
        max_rule_count = sum(
            len(nodes) * count_rules_per_itemset(size, max_consequent_size=1)
            for size, nodes in plan.itemsets.get_node_ranges_by_size().items()
        )
        suggestions.append(f"rules.max_consequent_length: 1 (which leaves at most {max_rule_count:,})")
    if plan.max_itemset_size > _MAX_USUAL_ITEMSET_SIZE:
        suggestions += ["input.max_basket_size", "itemsets.max_length"]
    if plan.itemsets.segments.columns:
        suggestions.append("a higher itemsets.min_count or input.min_segment_baskets")
    else:
        suggestions.append("a higher itemsets.min_support")
    suggestions.append("a higher rules.min_confidence")
    suggestions.append("a lower rules.top.k" if plan.config.top else "rules.top")
    return suggestions
