"""Generate the rules of node ranges in bounded batches, and apply every filter except ``rules.top``."""

import operator
from collections.abc import Container, Iterator

import numpy as np

from armspark.kernels.rules.generation import RuleNodes, RuleSearchState, grow_rules
from armspark.kernels.tries.level_order import MAX_ITEMSET_SIZE, allocate_ancestor_cache
from armspark.measures import AGGREGATE_MEASURE_NAMES, COUNT_BASED_MEASURE_NAMES
from armspark.rules.aggregate_measures import attach_aggregate_measures
from armspark.rules.counts import RuleBatch, RuleCounts
from armspark.rules.improvement import SimplerRuleFinder
from armspark.rules.plan import RulePlan
from armspark.rules.scoring import FISHER_SCORER, SCORERS
from armspark.rules.tasks import NodeRanges

# The columns of a batch of this size fit the CPU cache.
MAX_RULE_BATCH_ROWS = 1 << 15

# The search's cursor is (node, depth). This depth means that the search has not entered the node yet.
_DEPTH_BETWEEN_NODES = -1


def generate_filtered_rules(plan: RulePlan, node_ranges: NodeRanges) -> Iterator[RuleBatch]:
    """Yield non-empty batches of the rules of ``node_ranges`` that pass the filters of ``plan``.

    Each filter tests one rule independently of the others, so their order does not affect the result.
    """
    simpler_rule_finder = SimplerRuleFinder(plan)
    for rule_nodes in generate_confident_rules(plan, node_ranges):
        rules = apply_count_filters(plan, attach_counts(plan, rule_nodes))
        rules = attach_aggregate_measures(plan.itemsets, rules, plan.config.selection_measures)
        rules = _apply_bounds(plan, rules, AGGREGATE_MEASURE_NAMES)
        if plan.needs_improvement:
            rules = _apply_improvement_filters(plan, simpler_rule_finder, rules)
        if len(rules) > 0:
            yield rules


def generate_confident_rules(plan: RulePlan, node_ranges: NodeRanges) -> Iterator[RuleNodes]:
    """Yield the rules of ``node_ranges`` that pass ``min_confidence`` and the constraints on their sides.

    The rules are in ascending order of their itemset's node. One itemset's rules can span several batches.
    """
    cursor = np.array([0, _DEPTH_BETWEEN_NODES], np.int64)
    antecedents, consequents, next_positions = np.zeros((3, MAX_ITEMSET_SIZE), np.int64)
    search_state = RuleSearchState(
        cursor, allocate_ancestor_cache(), antecedents, consequents, next_positions
    )
    buffer = np.empty((len(RuleNodes._fields), MAX_RULE_BATCH_ROWS), np.int32)
    row_count = 0
    for node_range in node_ranges:
        cursor[0] = node_range.start
        while cursor[0] < node_range.stop:
            row_count += grow_rules(
                plan.itemsets.trie,
                plan.constraint_flags,
                plan.thresholds,
                search_state,
                node_range.stop,
                RuleNodes(*buffer[:, row_count:]),
            )
            if row_count == MAX_RULE_BATCH_ROWS:
                yield RuleNodes(*buffer)
                buffer = np.empty_like(buffer)  # the consumer may keep the previous one
                row_count = 0
    if row_count > 0:
        yield RuleNodes(*buffer[:, :row_count])


def attach_counts(plan: RulePlan, rule_nodes: RuleNodes) -> RuleBatch:
    """Look up the four counts of each of ``rule_nodes`` in the itemsets of ``plan``."""
    itemsets = plan.itemsets
    segment_ids = itemsets.get_segment_ids(rule_nodes.itemset)
    counts = RuleCounts(
        basket_count=itemsets.segments.basket_counts.take(segment_ids),
        antecedent_count=itemsets.trie.freq.take(rule_nodes.antecedent),
        consequent_count=itemsets.trie.freq.take(rule_nodes.consequent),
        joint_count=itemsets.trie.freq.take(rule_nodes.itemset),
    )
    return RuleBatch(rule_nodes, counts)


def apply_count_filters(plan: RulePlan, rules: RuleBatch) -> RuleBatch:
    """Return the ``rules`` that pass those filters of ``plan`` which need only a rule's four counts."""
    rules = _apply_bounds(plan, rules, COUNT_BASED_MEASURE_NAMES)
    significance = plan.config.significance
    if not significance:
        return rules
    if significance.alpha < 0.5:
        # A rule whose joint count is at most the count that independence predicts has p >= 1/2.
        rules = rules.filter_rows(rules.counts.float_terms.determinant > 0)
    segment_ids = plan.itemsets.get_segment_ids(rules.nodes.itemset)
    signs = FISHER_SCORER.compare_p_values(
        rules.counts, significance.alpha, plan.hypothesis_counts, segment_ids
    )
    return rules.filter_rows(signs <= 0)


def _apply_improvement_filters(plan: RulePlan, finder: SimplerRuleFinder, rules: RuleBatch) -> RuleBatch:
    """Attach the simpler rules' counts, and apply ``drop_redundant`` and the bounds on ``improvement``."""
    min_improvement = plan.config.min.get("improvement", 0)
    if plan.config.drop_redundant or min_improvement > 0:
        rules = finder.attach_counts_until_redundant(rules)
        rules = rules.filter_rows(SCORERS["improvement"].compute_scores(rules.counts) > 0)
    else:
        rules = finder.attach_best_counts(rules)
    return _apply_bounds(plan, rules, ["improvement"])


def _apply_bounds(plan: RulePlan, rules: RuleBatch, measure_names: Container[str]) -> RuleBatch:
    """Apply the bounds that ``rules.min`` and ``rules.max`` set for any of ``measure_names``."""
    for bounds, compare in ((plan.config.min, operator.ge), (plan.config.max, operator.le)):
        for name, bound in bounds.items():
            if name in measure_names:
                rules = rules.filter_rows(SCORERS[name].meets_bound(rules.counts, bound, compare))
    return rules
