"""Split frequent itemsets into the rules that reach the minimum confidence.

For each itemset, a depth-first search moves entries from the antecedent to the consequent, in ascending
order of position. Moving an entry never raises the confidence, so only confident rules are extended.
Confidence is compared in integers, so the test is exact. The search pauses when its output is full.
"""

from typing import Any, NamedTuple

from armspark.kernels.arrays import Int32Array, Int64Array, UInt8Array, to_int64
from armspark.kernels.jit import compile_helper, compile_kernel
from armspark.kernels.tries.level_order import (
    EMPTY_NODE,
    MAX_ITEMSET_SIZE,
    LevelTrie,
    find_child,
    update_ancestor_cache,
)

# Constraint flags. A node has a flag if at least one of its entries has it.
ANTECEDENT_EXCLUDED = 1  # may not be in an antecedent
CONSEQUENT_EXCLUDED = 2  # may not be in a consequent
ANTECEDENT_REQUIRED = 4  # an antecedent needs at least one entry with this flag
CONSEQUENT_REQUIRED = 8  # a consequent needs at least one entry with this flag
BOTH_SIDES_EXCLUDED = 16  # one entry has both EXCLUDED flags
UNCONSTRAINED = ANTECEDENT_REQUIRED | CONSEQUENT_REQUIRED  # the flags of every entry without constraints

MAX_EXACT_COUNT = 1 << 41  # the largest operand of subtract_products
_LOW_PART_BITS = 20
_LOW_PART_MASK = (1 << _LOW_PART_BITS) - 1

# Indices into RuleSearchState.cursor.
_CURSOR_NODE = 0
_CURSOR_DEPTH = 1


def subtract_products(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Compute ``a * b - c * d`` where the products may overflow 64 bits.

    ``b`` and ``d`` are split into a high and a low part, so that each partial product fits an int64.

    Args:
        a: A count of at most ``MAX_EXACT_COUNT``, or an int64 array of such counts.
        b: The factor of ``a``, with the same limit.
        c: The first factor of the product to subtract, with the same limit.
        d: The factor of ``c``, with the same limit.

    Returns:
        The difference as a float64, or an array of them. It may be rounded, but its sign is exact.
    """
    low = a * (b & _LOW_PART_MASK) - c * (d & _LOW_PART_MASK)
    high = a * (b >> _LOW_PART_BITS) - c * (d >> _LOW_PART_BITS) + (low >> _LOW_PART_BITS)
    return high * float(1 << _LOW_PART_BITS) + (low & _LOW_PART_MASK)


subtract_products_jit = compile_helper(subtract_products)


class RuleThresholds(NamedTuple):
    """A rule is confident if ``joint_count * denominator - numerator * antecedent_count >= margin``.

    Attributes:
        numerator: Of the minimum confidence; at most ``MAX_EXACT_COUNT``.
        denominator: Of the minimum confidence; at most ``MAX_EXACT_COUNT``.
        margin: 0 if the confidence must reach that fraction, and 1 if it must exceed it.
        max_consequent_size: The maximum number of entries in a consequent.
    """

    numerator: int
    denominator: int
    margin: int
    max_consequent_size: int


class RuleSearchState(NamedTuple):
    """The stack of a depth-first search that can pause. At depth ``d``, the consequent has ``d`` entries.

    Example:
        In the itemset {2, 1, 0}, after the rule {1, 0} => {2} was written, the depth is 1. ``antecedent[1]``
        is the node of {1, 0}, ``consequent[1]`` that of {2}, and ``next_position[:2]`` is ``[1, 1]``. The
        next rule to try is {0} => {2, 1}.

    Attributes:
        cursor: Two elements: the current node, and the depth, which is -1 between nodes.
        ancestor_cache: See ``allocate_ancestor_cache``.
        antecedent: For each depth from 1, the node of the antecedent.
        consequent: For each depth, the node of the consequent.
        next_position: For each depth, the position in the itemset of the next entry to move.
    """

    cursor: Int64Array
    ancestor_cache: Int64Array
    antecedent: Int64Array
    consequent: Int64Array
    next_position: Int64Array


class RuleNodes(NamedTuple):
    """Rules as nodes of a ``LevelTrie``, with one element of each array for each rule.

    Example:
        In the example of ``LevelTrie``, {1, 0} => {2} has the itemset 6, antecedent 3 and consequent 2.

    Attributes:
        itemset: The node of the union of both sides.
        antecedent: The node of the antecedent.
        consequent: The node of the consequent.
    """

    itemset: Int32Array
    antecedent: Int32Array
    consequent: Int32Array


@compile_kernel
def grow_rules(
    trie: LevelTrie,
    flags: UInt8Array,
    thresholds: RuleThresholds,
    state: RuleSearchState,
    stop_node: int,
    rules: RuleNodes,
) -> int:
    """Write the confident rules that satisfy the constraints, until ``stop_node`` or until ``rules`` is full.

    Args:
        trie: The frequent itemsets, with all their subsets.
        flags: The constraint flags of each node.
        thresholds: The minimum confidence and the maximum size of a consequent.
        state: Updated: the search starts at its cursor, and the next call resumes there.
        stop_node: The node after the last one to split.
        rules: Output, from index 0.

    Returns:
        The number of rules written.
    """
    node = state.cursor[_CURSOR_NODE]
    depth = state.cursor[_CURSOR_DEPTH]
    ancestor_cache = state.ancestor_cache
    rule_count = 0
    while node < stop_node and rule_count < len(rules.itemset):
        size = to_int64(trie.size[node])
        if depth < 0:
            # A rule needs a required entry for each side, and no entry that both sides exclude.
            if flags[node] & (UNCONSTRAINED | BOTH_SIDES_EXCLUDED) != UNCONSTRAINED:
                node += 1
                continue
            update_ancestor_cache(trie, ancestor_cache, node)
            depth = 0
            state.next_position[0] = 0
            state.consequent[0] = EMPTY_NODE

        position = state.next_position[depth]
        if position == size:
            depth -= 1
            node += depth < 0
            continue
        moved_entry = to_int64(trie.entry[ancestor_cache[position]])
        # A later position would leave this entry in the antecedent, so none is tried if that is not allowed.
        state.next_position[depth] = size if flags[moved_entry] & ANTECEDENT_EXCLUDED else position + 1

        # First test the rule that moves only this entry. It is cached, and its confidence is an upper bound.
        antecedent = ancestor_cache[size * MAX_ITEMSET_SIZE + position]
        if flags[moved_entry] & CONSEQUENT_EXCLUDED:
            continue
        if not _is_confident(trie.freq, thresholds, node, antecedent):
            continue
        if depth > 0:
            # Remove the entries from this position on, then add back all but the moved one.
            antecedent = state.antecedent[depth]
            for _ in range(position, size):
                antecedent = trie.parent[antecedent]
            for later_position in range(position + 1, size):
                later_entry = to_int64(trie.entry[ancestor_cache[later_position]])
                antecedent = find_child(trie.first_child, trie.entry, antecedent, later_entry)
            if not _is_confident(trie.freq, thresholds, node, antecedent):
                continue

        consequent = find_child(trie.first_child, trie.entry, state.consequent[depth], moved_entry)
        if (
            flags[antecedent] & (ANTECEDENT_REQUIRED | ANTECEDENT_EXCLUDED) == ANTECEDENT_REQUIRED
            and flags[consequent] & CONSEQUENT_REQUIRED
        ):
            rules.itemset[rule_count] = node
            rules.antecedent[rule_count] = antecedent
            rules.consequent[rule_count] = consequent
            rule_count += 1
        if depth + 1 < thresholds.max_consequent_size and flags[antecedent] & ANTECEDENT_REQUIRED:
            depth += 1
            state.antecedent[depth] = antecedent
            state.consequent[depth] = consequent
            state.next_position[depth] = position + 1

    state.cursor[_CURSOR_NODE] = node
    state.cursor[_CURSOR_DEPTH] = depth
    return rule_count


@compile_helper
def _is_confident(freq: Int64Array, thresholds: RuleThresholds, itemset: int, antecedent: int) -> bool:
    """Test the confidence of one rule.

    Args:
        freq: The count of each node.
        thresholds: The minimum confidence.
        itemset: The node of the union of both sides.
        antecedent: The node of the antecedent, or ``EMPTY_NODE``.

    Returns:
        True if the antecedent is not empty and the rule reaches the minimum confidence.
    """
    return antecedent != EMPTY_NODE and (
        subtract_products_jit(freq[itemset], thresholds.denominator, thresholds.numerator, freq[antecedent])
        >= thresholds.margin
    )
