"""Find the highest confidence among each rule's simpler rules.

A *simpler rule* has the same consequent, and a proper subset of the antecedent. There are two methods.
``search_simpler_rules`` enumerates the subsets, in 2**k steps for an antecedent of k entries. For consequents
of one entry, dynamic programming needs only k steps: ``fill_confidence_table`` computes the best rule within
each itemset from the table for one entry fewer, and ``lookup_simpler_rules`` reads that table.
"""

from typing import NamedTuple

from armspark.kernels.arrays import Int64Array, to_int64
from armspark.kernels.jit import compile_helper, compile_kernel
from armspark.kernels.rules.generation import RuleNodes, subtract_products_jit
from armspark.kernels.tries.level_order import (
    EMPTY_NODE,
    MAX_ITEMSET_SIZE,
    LevelTrie,
    find_child,
    update_ancestor_cache,
)

_FIRST_MULTI_ENTRY_MASK = 0b11  # the lowest mask that drops more than one entry


class ConfidenceFractions(NamedTuple):
    """Confidences as exact fractions, with one element of each array for each rule.

    Attributes:
        joint_count: The numerator: baskets that contain both sides.
        antecedent_count: The denominator: baskets that contain the antecedent.
    """

    joint_count: Int64Array
    antecedent_count: Int64Array


class SubsetSearchBuffers(NamedTuple):
    """The state of one rule's subset search. Each array is indexed by position in the rule's itemset.

    A subset of the antecedent is a bit mask of the entries to drop. The nodes of each prefix are stored, so
    that the next mask needs look-ups only from the first position at which it differs.

    Example:
        For {2, 0} => {1} and the mask 0b01, which drops entry 0:

        position    0   1    2       3
        entry       2   1    0
        drop_bit    2   0    1
        itemset     {}  {2}  {2, 1}  {2, 1}
        antecedent  {}  {2}  {2}     {2}

    Attributes:
        entry: The entry at each position.
        drop_bit: The entry's bit in a mask, or 0 if it is in the consequent.
        itemset: The node of the entries before each position that are not dropped.
        antecedent: The same, without the entries of the consequent.
    """

    entry: Int64Array
    drop_bit: Int64Array
    itemset: Int64Array
    antecedent: Int64Array


class BestConfidenceTable(NamedTuple):
    """The best rule within each node of one size, for each of the node's entries as the consequent.

    The antecedent may be any subset of the node's other entries, including all of them and none.

    Example:
        For size 2 in the example of ``LevelTrie``, ``first_node`` is 3. Node 5 is {2, 1}, so index 4 has the
        better of {1} => {2} and {} => {2}, and index 5 the better of {2} => {1} and {} => {1}.

    Attributes:
        first_node: The first node of this size.
        confidences: Indexed by ``(node - first_node) * size + position of the consequent``.
    """

    first_node: int
    confidences: ConfidenceFractions


@compile_helper
def _update_best_confidence(
    best: ConfidenceFractions, index: int, joint_count: int, antecedent_count: int
) -> None:
    """Replace a stored confidence if another is higher.

    Args:
        best: Updated at ``index``.
        index: The element of ``best`` to compare with.
        joint_count: The numerator of the other confidence.
        antecedent_count: Its denominator.
    """
    difference = subtract_products_jit(
        joint_count, best.antecedent_count[index], best.joint_count[index], antecedent_count
    )
    if difference > 0:
        best.joint_count[index] = joint_count
        best.antecedent_count[index] = antecedent_count


@compile_kernel
def search_simpler_rules(
    trie: LevelTrie,
    rules: RuleNodes,
    until_redundant: bool,
    buffers: SubsetSearchBuffers,
    best: ConfidenceFractions,
) -> None:
    """Try the non-empty proper subsets of each rule's antecedent.

    Args:
        trie: The frequent itemsets, with all their subsets.
        rules: The rules.
        until_redundant: Stop at the first simpler rule whose confidence is at least that of the rule. Single
            entries are then dropped first, starting with the most frequent, which is the least informative.
            That detects nearly every redundant rule within a few subsets.
        buffers: Scratch, of ``MAX_ITEMSET_SIZE`` elements each.
        best: Updated: for each rule, the confidence with an empty antecedent before the call, and the
            highest confidence found after it.
    """
    for row in range(len(rules.itemset)):
        node = to_int64(rules.itemset[row])
        antecedent = to_int64(rules.antecedent[row])
        size = to_int64(trie.size[node])
        joint_count = trie.freq[node]
        antecedent_count = trie.freq[antecedent]
        full_mask = (1 << to_int64(trie.size[antecedent])) - 1
        drop_mask = 1
        previous_mask = 0
        drops_single_entries = until_redundant
        while drop_mask < full_mask:
            if until_redundant:
                difference = subtract_products_jit(
                    best.joint_count[row], antecedent_count, joint_count, best.antecedent_count[row]
                )
                if difference >= 0:
                    break
            if previous_mask == 0:
                _initialize_subset_search(trie, buffers, node, antecedent)
            _find_subset_nodes(trie, buffers, size, drop_mask, drop_mask ^ previous_mask)
            _update_best_confidence(
                best, row, trie.freq[buffers.itemset[size]], trie.freq[buffers.antecedent[size]]
            )
            previous_mask = drop_mask
            # Doubling gives the next mask of one entry. After the last of those, count through all masks.
            drop_mask += drop_mask if drops_single_entries else 1
            if drops_single_entries and drop_mask > full_mask:
                drop_mask = _FIRST_MULTI_ENTRY_MASK
                drops_single_entries = False


@compile_helper
def _initialize_subset_search(
    trie: LevelTrie, buffers: SubsetSearchBuffers, node: int, antecedent: int
) -> None:
    """Fill the buffers for a rule from which no entry is dropped.

    Args:
        trie: The frequent itemsets.
        buffers: Output, at each position of the itemset.
        node: The node of the rule's itemset.
        antecedent: The node of its antecedent.
    """
    next_bit = 1
    for position in range(to_int64(trie.size[node]) - 1, -1, -1):
        buffers.entry[position] = trie.entry[node]
        buffers.drop_bit[position] = 0
        if antecedent != EMPTY_NODE and trie.entry[antecedent] == trie.entry[node]:
            buffers.drop_bit[position] = next_bit
            next_bit *= 2
            antecedent = trie.parent[antecedent]
        node = trie.parent[node]
        buffers.itemset[position] = node
        buffers.antecedent[position] = antecedent


@compile_helper
def _find_subset_nodes(
    trie: LevelTrie, buffers: SubsetSearchBuffers, size: int, drop_mask: int, changed_bits: int
) -> None:
    """Look up the nodes of the simpler rule that lacks some entries.

    Args:
        trie: The frequent itemsets, with all their subsets.
        buffers: Updated: ``itemset[size]`` and ``antecedent[size]`` become the nodes of the simpler rule.
        size: The number of entries in the rule's itemset.
        drop_mask: The ``drop_bit`` of each entry to drop.
        changed_bits: The bits in which ``drop_mask`` differs from the mask that ``buffers`` describes.
    """
    first_changed_position = size
    while changed_bits:
        first_changed_position -= 1
        changed_bits &= ~buffers.drop_bit[first_changed_position]
    for position in range(first_changed_position, size):
        itemset = buffers.itemset[position]
        antecedent = buffers.antecedent[position]
        if not buffers.drop_bit[position] & drop_mask:
            itemset = find_child(trie.first_child, trie.entry, itemset, buffers.entry[position])
            if buffers.drop_bit[position]:
                antecedent = find_child(trie.first_child, trie.entry, antecedent, buffers.entry[position])
        buffers.itemset[position + 1] = itemset
        buffers.antecedent[position + 1] = antecedent


@compile_kernel
def fill_confidence_table(
    trie: LevelTrie,
    ancestor_cache: Int64Array,
    subset_table: BestConfidenceTable,
    table: BestConfidenceTable,
    stop_node: int,
) -> None:
    """Compute the table for one itemset size from the table for the previous size.

    Args:
        trie: The frequent itemsets, with all their subsets.
        ancestor_cache: Updated. See ``update_ancestor_cache``.
        subset_table: The table for the nodes with one entry fewer.
        table: Output: its ``confidences``, with one element for each entry of each node of this size.
        stop_node: The node after the last one of this size.
    """
    table_index = 0
    for node in range(table.first_node, stop_node):
        update_ancestor_cache(trie, ancestor_cache, node)
        size = to_int64(trie.size[node])
        for consequent_position in range(size):
            table.confidences.joint_count[table_index] = trie.freq[node]
            antecedent = ancestor_cache[size * MAX_ITEMSET_SIZE + consequent_position]
            table.confidences.antecedent_count[table_index] = trie.freq[antecedent]
            _update_best_from_subsets(
                subset_table, ancestor_cache, size, consequent_position, table.confidences, table_index
            )
            table_index += 1


@compile_kernel
def lookup_simpler_rules(
    trie: LevelTrie,
    ancestor_cache: Int64Array,
    subset_table: BestConfidenceTable,
    rules: RuleNodes,
    best: ConfidenceFractions,
) -> None:
    """Read the best simpler rule of each rule from a table.

    Args:
        trie: The frequent itemsets, with all their subsets.
        ancestor_cache: Updated. See ``update_ancestor_cache``.
        subset_table: The table for the nodes with one entry fewer than the rules' itemsets.
        rules: Rules whose consequents have one entry, in ascending order of itemset.
        best: Updated: each rule's confidence is replaced if a simpler rule has a higher one.
    """
    for row in range(len(rules.itemset)):
        node = to_int64(rules.itemset[row])
        update_ancestor_cache(trie, ancestor_cache, node)
        # The node of a single entry has the number of that entry.
        consequent_position = 0
        while trie.entry[ancestor_cache[consequent_position]] != rules.consequent[row]:
            consequent_position += 1
        size = to_int64(trie.size[node])
        _update_best_from_subsets(subset_table, ancestor_cache, size, consequent_position, best, row)


@compile_helper
def _update_best_from_subsets(
    subset_table: BestConfidenceTable,
    ancestor_cache: Int64Array,
    size: int,
    consequent_position: int,
    best: ConfidenceFractions,
    index: int,
) -> None:
    """Compare a stored confidence with those of a rule's simpler rules.

    Each simpler rule is within a subset of the rule's itemset that lacks one entry of the antecedent.

    Args:
        subset_table: The table for the nodes of ``size - 1`` entries.
        ancestor_cache: It must describe the rule's itemset.
        size: The number of entries in that itemset.
        consequent_position: The position in it of the consequent's only entry.
        best: Updated at ``index``.
        index: The element of ``best`` that belongs to the rule.
    """
    for dropped_position in range(size):
        if dropped_position != consequent_position:
            subset = ancestor_cache[size * MAX_ITEMSET_SIZE + dropped_position]
            # Dropping an earlier entry moves the consequent down by one position.
            position_in_subset = consequent_position - (dropped_position < consequent_position)
            table_index = (subset - subset_table.first_node) * (size - 1) + position_in_subset
            _update_best_confidence(
                best,
                index,
                subset_table.confidences.joint_count[table_index],
                subset_table.confidences.antecedent_count[table_index],
            )
