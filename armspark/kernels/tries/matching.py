"""Find the itemsets of a trie that a basket contains.

The search is breadth-first. It starts with the basket's single entries, and adds each child of a matched
node whose entry is in the basket. If a node has few children, it tests each of them against a flag array.
Otherwise it looks up each of the basket's entries among the children.

The trie has no node for the empty itemset, so here that of segment ``s`` is node ``len(trie.parent) + s``.
"""

from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, to_int64
from armspark.kernels.jit import compile_helper, compile_kernel
from armspark.kernels.tries.level_order import LevelTrie, find_child

# A binary search among the children of a node costs about as much as testing this many children.
_CHILD_TESTS_PER_SEARCH = 8


class EncodedBaskets(NamedTuple):
    """Baskets as lists of entries. No entry occurs twice in a basket.

    Example:
        ``offsets = [0, 2, 4]``, ``entries = [0, 2, 1, -1]`` and ``segment_ids = [0, 0]`` are two baskets of
        segment 0: one with the entries 0 and 2, and one with entry 1 and an item that is not frequent.

    Attributes:
        offsets: Basket ``b`` is ``entries[offsets[b]:offsets[b + 1]]``.
        entries: The entry of each line, or -1 if the run has no entry for its item.
        segment_ids: The segment of each basket, or -1 if the run does not have that segment.
    """

    offsets: Int64Array
    entries: Int32Array
    segment_ids: Int32Array

    def slice_baskets(self, start: int, stop: int) -> "EncodedBaskets":
        """Return the baskets ``[start, stop)``. Only the offsets are copied."""
        offsets = self.offsets[start : stop + 1]
        return EncodedBaskets(
            offsets=offsets - offsets[0],
            entries=self.entries[offsets[0] : offsets[-1]],
            segment_ids=self.segment_ids[start:stop],
        )


class MatchBuffers(NamedTuple):
    """The working memory and the result of ``match_basket``, for one basket at a time.

    Example:
        For the basket {0, 2} of segment 0 and the 7 nodes in the example of ``LevelTrie``, ``is_in_basket``
        is ``[True, False, True]``, and ``nodes`` starts with ``[7, 0, 2, 4]``: {}, {0}, {2} and {2, 0}.

    Attributes:
        is_in_basket: One flag for each entry. All are False between baskets.
        nodes: The matched nodes. It is also the queue of the search.
    """

    is_in_basket: BoolArray
    nodes: Int32Array


def allocate_match_buffers(trie: LevelTrie, baskets: EncodedBaskets, segment_count: int) -> MatchBuffers:
    """Validate some baskets against a trie, and allocate the buffers to match them.

    Args:
        trie: The itemsets.
        baskets: The baskets that will be matched.
        segment_count: The number of segments in the run.

    Raises:
        ValueError: If an entry or a segment id is too high. Compiled code has no bounds checks, so it would
            corrupt memory.
    """
    entry_count = trie.first_child[0]
    max_entry = baskets.entries.max(initial=-1)
    max_segment_id = baskets.segment_ids.max(initial=-1)
    if max_entry >= entry_count or max_segment_id >= segment_count:
        raise ValueError(
            f"The baskets were not encoded for this trie: their highest entry is {max_entry} and their "
            f"highest segment id is {max_segment_id}, but entry_count is {entry_count} and segment_count is "
            f"{segment_count}."
        )
    return MatchBuffers(
        is_in_basket=np.zeros(entry_count, np.bool_),
        # Every node, the empty itemset, and a spare element for the write without a branch.
        nodes=np.empty(len(trie.parent) + 2, np.int32),
    )


def count_baskets_per_node(trie: LevelTrie, baskets: EncodedBaskets, segment_count: int) -> Int64Array:
    """Count the baskets that contain each itemset.

    Args:
        trie: The itemsets.
        baskets: The baskets, encoded for ``trie``.
        segment_count: The number of segments in the run.

    Returns:
        One count for each node, followed by one for the empty itemset of each segment.
    """
    counts = np.zeros(len(trie.parent) + segment_count, np.int64)
    accumulate_node_counts(trie, baskets, allocate_match_buffers(trie, baskets, segment_count), counts)
    return counts


@compile_kernel
def accumulate_node_counts(
    trie: LevelTrie, baskets: EncodedBaskets, matches: MatchBuffers, counts: Int64Array
) -> None:
    """Increment the count of each node once for each basket that contains its itemset.

    Args:
        trie: The itemsets.
        baskets: The baskets, encoded for ``trie``.
        matches: Scratch, from ``allocate_match_buffers``.
        counts: Updated: one count for each node, followed by one for each segment.
    """
    for basket in range(len(baskets.segment_ids)):
        match_count = match_basket(trie, baskets, basket, matches)
        for match_index in range(match_count):
            counts[matches.nodes[match_index]] += 1
        clear_basket_flags(baskets, basket, matches)


@compile_helper
def match_basket(trie: LevelTrie, baskets: EncodedBaskets, basket: int, matches: MatchBuffers) -> int:
    """List the nodes whose itemsets a basket contains. Call ``clear_basket_flags`` before the next basket.

    Args:
        trie: The itemsets.
        baskets: The baskets, encoded for ``trie``.
        basket: Index of the basket to match.
        matches: Output: the basket's flags are set, and ``nodes`` starts with the matched nodes in ascending
            order of size, the empty itemset first.

    Returns:
        The number of matched nodes, which is 0 if the basket's segment is -1.
    """
    if baskets.segment_ids[basket] < 0:
        return 0
    nodes = matches.nodes
    is_in_basket = matches.is_in_basket
    nodes[0] = len(trie.parent) + baskets.segment_ids[basket]
    match_count = 1
    for line in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
        entry = baskets.entries[line]
        if entry >= 0 and not is_in_basket[entry]:
            is_in_basket[entry] = True
            nodes[match_count] = entry
            match_count += 1

    # Node e is entry e alone, so nodes[1:entries_stop] are also the basket's entries.
    entries_stop = match_count
    queue_index = 1
    while queue_index < match_count:
        node = to_int64(nodes[queue_index])
        child_start = trie.first_child[node]
        child_stop = trie.first_child[node + 1]
        queue_index += 1
        if child_stop - child_start <= _CHILD_TESTS_PER_SEARCH * entries_stop:
            for child in range(child_start, child_stop):
                nodes[np.uint64(match_count)] = child
                match_count += is_in_basket[np.uint32(trie.entry[np.uint32(child)])]
        else:
            min_entry = trie.entry[child_start]
            max_entry = trie.entry[child_stop - 1]
            for index in range(1, entries_stop):
                if not min_entry <= nodes[index] <= max_entry:
                    continue
                child = find_child(trie.first_child, trie.entry, node, to_int64(nodes[index]))
                if trie.entry[child] == nodes[index]:
                    nodes[match_count] = child
                    match_count += 1
    return match_count


@compile_helper
def clear_basket_flags(baskets: EncodedBaskets, basket: int, matches: MatchBuffers) -> None:
    """Clear the flags that ``match_basket`` set.

    Args:
        baskets: The baskets.
        basket: Index of the basket that was matched.
        matches: Updated: ``is_in_basket`` becomes False for the basket's entries.
    """
    for line in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
        if baskets.entries[line] >= 0:
            matches.is_in_basket[baskets.entries[line]] = False


@compile_helper
def contains_entry(trie: LevelTrie, node: int, entry: int) -> bool:
    """Search the path from a node to its root for an entry.

    Args:
        trie: The itemsets.
        node: A node of ``trie``, or the empty itemset of a segment.
        entry: The entry to find.

    Returns:
        True if the itemset of ``node`` contains ``entry``.
    """
    while 0 <= node < len(trie.parent) and trie.entry[node] != entry:
        node = trie.parent[node]
    return 0 <= node < len(trie.parent)
