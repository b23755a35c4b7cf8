"""Find each rule's most confident simpler rule, for ``improvement`` and ``rules.drop_redundant``.

A *simpler rule* has the same consequent, and a proper subset of the antecedent, which may be empty.
"""

from dataclasses import replace

import numpy as np

from armspark.kernels.rules.simpler_rules import (
    BestConfidenceTable,
    ConfidenceFractions,
    SubsetSearchBuffers,
    fill_confidence_table,
    lookup_simpler_rules,
    search_simpler_rules,
)
from armspark.kernels.tries.level_order import MAX_ITEMSET_SIZE, allocate_ancestor_cache
from armspark.rules.counts import RuleBatch
from armspark.rules.plan import RulePlan

# A rule with fewer items than this has few enough subsets for an exhaustive search.
MIN_MEMOIZED_LENGTH = 6
# Limits the memo table of one itemset size. A cell takes 16 bytes.
MAX_MEMO_TABLE_CELLS = 1 << 24


class SimplerRuleFinder:
    """Fills in ``RuleCounts.simpler_rule_counts``. Rules must arrive in ascending order of itemset node.

    An exhaustive search takes 2^k steps for a rule of k items. If the consequent has one item, k lookups in
    the memo table of size k - 1 suffice. That table is computed from the one of size k - 2 in the same way.
    Only the latest table is kept.
    """

    def __init__(self, plan: RulePlan) -> None:
        itemsets = plan.itemsets
        self._trie = itemsets.trie
        self._node_ranges_by_size = itemsets.get_node_ranges_by_size()

        # A rule of size k reads the table of size k - 1, so k can be the first oversized table's size.
        oversized_table_sizes = [
            size
            for size, nodes in self._node_ranges_by_size.items()
            if size * len(nodes) > MAX_MEMO_TABLE_CELLS
        ]
        self._max_memoized_length = min(oversized_table_sizes, default=MAX_ITEMSET_SIZE)

        # The only rule within an itemset of size 1 has the empty antecedent.
        entries = slice(len(itemsets.vocabulary.item_ids))
        basket_counts = itemsets.segments.basket_counts[itemsets.get_segment_ids(entries)]
        self._table = BestConfidenceTable(0, ConfidenceFractions(self._trie.freq[entries], basket_counts))
        self._table_itemset_size = 1

    def attach_counts_until_redundant(self, rules: RuleBatch) -> RuleBatch:
        """Attach the counts of a simpler rule to each of ``rules``, and stop early for a redundant rule.

        A redundant rule gets the first simpler rule found that is at least as confident. Any other rule gets
        its most confident simpler rule.
        """
        return _attach_confidences(rules, self._search_subsets(rules, until_redundant=True))

    def attach_best_counts(self, rules: RuleBatch) -> RuleBatch:
        """Attach the counts of the most confident simpler rule to each of ``rules``."""
        best_confidences = _create_empty_antecedent_confidences(rules)
        itemset_sizes = self._trie.size[rules.nodes.itemset]
        is_memoized = (
            (self._trie.size[rules.nodes.consequent] == 1)
            & (itemset_sizes >= MIN_MEMOIZED_LENGTH)
            & (itemset_sizes <= self._max_memoized_length)
        )

        row_indices = np.flatnonzero(~is_memoized)
        confidences = self._search_subsets(rules.take_rows(row_indices), until_redundant=False)
        best_confidences.joint_count[row_indices] = confidences.joint_count
        best_confidences.antecedent_count[row_indices] = confidences.antecedent_count

        for size in np.unique(itemset_sizes[is_memoized]).tolist():
            row_indices = np.flatnonzero(is_memoized & (itemset_sizes == size))
            confidences = self._lookup_subsets(rules.take_rows(row_indices), size)
            best_confidences.joint_count[row_indices] = confidences.joint_count
            best_confidences.antecedent_count[row_indices] = confidences.antecedent_count
        return _attach_confidences(rules, best_confidences)

    def _search_subsets(self, rules: RuleBatch, *, until_redundant: bool) -> ConfidenceFractions:
        confidences = _create_empty_antecedent_confidences(rules)
        buffers = SubsetSearchBuffers(
            *np.zeros((len(SubsetSearchBuffers._fields), MAX_ITEMSET_SIZE), np.int64)
        )
        search_simpler_rules(self._trie, rules.nodes, until_redundant, buffers, confidences)
        return confidences

    def _lookup_subsets(self, rules: RuleBatch, itemset_size: int) -> ConfidenceFractions:
        """Use the memo table for ``rules``, which have ``itemset_size`` items and one-item consequents."""
        self._advance_table(itemset_size - 1)
        confidences = _create_empty_antecedent_confidences(rules)
        lookup_simpler_rules(self._trie, allocate_ancestor_cache(), self._table, rules.nodes, confidences)
        return confidences

    def _advance_table(self, itemset_size: int) -> None:
        """Replace the memo table with that of the next size, until it is the one of ``itemset_size``."""
        while self._table_itemset_size < itemset_size:
            self._table_itemset_size += 1
            nodes = self._node_ranges_by_size[self._table_itemset_size]
            cell_count = self._table_itemset_size * len(nodes)
            confidences = ConfidenceFractions(*np.empty((2, cell_count), np.int64))
            next_table = BestConfidenceTable(nodes.start, confidences)
            fill_confidence_table(self._trie, allocate_ancestor_cache(), self._table, next_table, nodes.stop)
            self._table = next_table


def _create_empty_antecedent_confidences(rules: RuleBatch) -> ConfidenceFractions:
    """Return the confidences with the empty antecedent, in new arrays that a kernel may modify."""
    return ConfidenceFractions(rules.counts.consequent_count.copy(), rules.counts.basket_count.copy())


def _attach_confidences(rules: RuleBatch, simpler_confidences: ConfidenceFractions) -> RuleBatch:
    return RuleBatch(rules.nodes, replace(rules.counts, simpler_rule_counts=simpler_confidences))
