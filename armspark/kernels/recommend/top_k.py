"""Select the k best items to recommend for each basket.

A *candidate* is one item that one antecedent recommends. Candidate ids are assigned from best to worst, so
an item's score is that of its lowest candidate id among the antecedents that the basket contains, and the top
k are the k lowest of those ids. A *query* is one request for a list: a basket, or a basket without one line.

An *entry* is one item in one segment, as in ``Vocabulary``. The trie has ``trie.first_child[0]`` entries.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array, lengths_to_offsets
from armspark.kernels.jit import compile_helper, compile_kernel
from armspark.kernels.tries.level_order import LevelTrie
from armspark.kernels.tries.matching import (
    EncodedBaskets,
    MatchBuffers,
    allocate_match_buffers,
    clear_basket_flags,
    contains_entry,
    match_basket,
)

_NO_CANDIDATE = 2**31 - 1  # greater, and so worse, than every candidate id
_NO_ENTRY = -1


class Candidates(NamedTuple):
    """The candidates of a set of rules, indexed by the trie node of their antecedent.

    Attributes:
        segment_count: Number of segments. The empty antecedent of segment ``s`` is node
            ``len(trie.parent) + s``.
        entries: The recommended entry, by candidate id.
        nodes: The antecedent's node, by candidate id.
        node_offsets: Where each node's candidates start in ``ids_by_node``, followed by the end.
        ids_by_node: Candidate ids, grouped by node and ascending within one. A node has at most one candidate
            for each entry.
    """

    segment_count: int
    entries: Int32Array
    nodes: Int32Array
    node_offsets: Int64Array
    ids_by_node: Int32Array


class TopCandidates(NamedTuple):
    """One list for each query, best first: ``candidate_ids[offsets[query]:offsets[query + 1]]``."""

    offsets: Int64Array
    candidate_ids: Int32Array


class _SelectionBuffers(NamedTuple):
    """Scratch arrays for one query. Each has one element for each entry.

    Attributes:
        best_ids: The lowest candidate id so far, by entry. All are ``_NO_CANDIDATE`` between queries.
        seen_entries: Its first elements are the entries that have a candidate in ``best_ids``.
    """

    best_ids: Int32Array
    seen_entries: Int32Array


def index_candidates(
    trie: LevelTrie, segment_count: int, entries: Int32Array, nodes: Int32Array
) -> Candidates:
    """Index candidates by their antecedents.

    Args:
        trie: The antecedents.
        segment_count: Number of segments.
        entries: The recommended entry of each candidate, from the best candidate to the worst.
        nodes: The antecedent's node of each candidate, in the same order.
    """
    candidate_counts = np.bincount(nodes, minlength=len(trie.parent) + segment_count)
    return Candidates(
        segment_count=segment_count,
        entries=entries,
        nodes=nodes,
        node_offsets=lengths_to_offsets(candidate_counts),
        ids_by_node=np.argsort(nodes, kind="stable").astype(np.int32),
    )


def select_top_k(trie: LevelTrie, candidates: Candidates, baskets: EncodedBaskets, k: int) -> TopCandidates:
    """Return, for each basket, the k best candidates of distinct items that are not in the basket.

    Args:
        trie: The antecedents.
        candidates: The result of ``index_candidates`` for ``trie``.
        baskets: The baskets, encoded with the trie's vocabulary.
        k: Maximum length of a list.

    Raises:
        ValueError: If ``k`` is less than 1, or an entry or segment id of ``baskets`` is out of range.
    """
    output = _allocate_top_candidates(len(baskets.segment_ids), k)
    matches = allocate_match_buffers(trie, baskets, candidates.segment_count)
    write_top_k(trie, candidates, baskets, k, matches, _allocate_selection_buffers(trie), output)
    return _trim_unused_capacity(output)


def select_top_k_leave_one_out(
    trie: LevelTrie, candidates: Candidates, baskets: EncodedBaskets, k: int
) -> TopCandidates:
    """Return, for each line of each basket, what ``select_top_k`` gives for the basket without that line.

    The arguments and errors are those of ``select_top_k``.
    """
    output = _allocate_top_candidates(len(baskets.entries), k)
    entry_count = trie.first_child[0]
    matches = allocate_match_buffers(trie, baskets, candidates.segment_count)
    buffers = _allocate_selection_buffers(trie)
    baseline_ids = np.empty(k, np.int32)
    in_basket_ids = np.full(entry_count, _NO_CANDIDATE, np.int32)
    needs_reselection = np.zeros(entry_count, np.bool_)
    write_top_k_leave_one_out(
        trie, candidates, baskets, matches, buffers, baseline_ids, in_basket_ids, needs_reselection, output
    )
    return _trim_unused_capacity(output)


class SingleBasketSelector:
    """``select_top_k`` for one basket at a time, with buffers that are allocated once. It is not thread-safe.

    Args:
        trie: The antecedents.
        candidates: The result of ``index_candidates`` for ``trie``.
    """

    def __init__(self, trie: LevelTrie, candidates: Candidates) -> None:
        self._trie = trie
        self._candidates = candidates
        # Neither a basket nor a list repeats an entry, so the number of entries bounds both.
        self._max_length = max(1, int(trie.first_child[0]))
        self._basket = EncodedBaskets(
            offsets=np.zeros(2, np.int64),
            entries=np.full(self._max_length, _NO_ENTRY, np.int32),
            segment_ids=np.full(1, -1, np.int32),
        )
        self._output = _allocate_top_candidates(1, self._max_length)
        self._matches = allocate_match_buffers(trie, self._basket, candidates.segment_count)
        self._buffers = _allocate_selection_buffers(trie)

    def select_top_k(self, entries: Collection[int], segment_id: int, k: int) -> list[int]:
        """Return the ids of one basket's k best candidates, best first. The arguments are not validated.

        Args:
            entries: The basket's distinct entries. Each must be an entry of the trie.
            segment_id: The basket's segment, in the range [0, segment_count).
            k: Maximum length of the list, at least 1.
        """
        basket = self._basket
        output = self._output
        basket.entries[: len(entries)] = list(entries)
        basket.offsets[1] = len(entries)
        basket.segment_ids[0] = segment_id
        k = min(k, self._max_length)
        write_top_k(self._trie, self._candidates, basket, k, self._matches, self._buffers, output)
        return output.candidate_ids[: output.offsets[1]].tolist()


def find_first_hit_ranks(
    basket_offsets: Int64Array,
    item_ids: Int32Array,
    list_indices: Int32Array,
    list_offsets: Int64Array,
    list_item_ids: Int32Array,
) -> Int32Array:
    """Look up each line's basket in that line's list of recommended items.

    Args:
        basket_offsets: Where each basket's lines start, followed by the end.
        item_ids: The item of each line, or -1 for an unknown item, which is in no list.
        list_indices: The list of each line.
        list_offsets: Where each list starts in ``list_item_ids``, followed by the end.
        list_item_ids: The items of all lists, each list best first.

    Returns:
        For each line, the rank, from 1, of the first item in its list that its basket contains, or 0.
    """
    ranks = np.zeros(len(item_ids), np.int32)
    max_item_id = max(item_ids.max(initial=0), list_item_ids.max(initial=0))
    is_in_basket = np.zeros(max_item_id + 2, np.bool_)
    _write_first_hit_ranks(
        basket_offsets, item_ids, list_indices, list_offsets, list_item_ids, is_in_basket, ranks
    )
    return ranks


def merge_top_k(
    left_offsets: Int64Array,
    right_offsets: Int64Array,
    priorities: Float64Array,
    tie_breakers: Int32Array,
    k: int,
) -> TopCandidates:
    """Merge two sorted lists for each query, and keep the k best rows.

    Args:
        left_offsets: Where each query's left list starts, followed by the end.
        right_offsets: The same for the right lists, counted from the first right row.
        priorities: The rows of all left lists, followed by those of all right lists. Higher is better.
        tie_breakers: For the same rows. Of two rows with equal priority, the lower value is better.
        k: Maximum length of a merged list.

    Returns:
        The merged lists. Their ``candidate_ids`` are indices into ``priorities``.
    """
    output = TopCandidates(np.zeros(len(left_offsets), np.int64), np.empty(len(priorities), np.int32))
    _write_merged_lists(left_offsets, right_offsets + left_offsets[-1], priorities, tie_breakers, k, output)
    return _trim_unused_capacity(output)


def _allocate_top_candidates(query_count: int, k: int) -> TopCandidates:
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    return TopCandidates(np.zeros(query_count + 1, np.int64), np.empty(query_count * k, np.int32))


def _allocate_selection_buffers(trie: LevelTrie) -> _SelectionBuffers:
    entry_count = trie.first_child[0]
    return _SelectionBuffers(np.full(entry_count, _NO_CANDIDATE, np.int32), np.empty(entry_count, np.int32))


def _trim_unused_capacity(output: TopCandidates) -> TopCandidates:
    return TopCandidates(output.offsets, output.candidate_ids[: output.offsets[-1]])


@compile_kernel
def write_top_k(
    trie: LevelTrie,
    candidates: Candidates,
    baskets: EncodedBaskets,
    k: int,
    matches: MatchBuffers,
    buffers: _SelectionBuffers,
    output: TopCandidates,
) -> None:
    """Write each basket's k best candidates to ``output``.

    Args:
        trie: The antecedents.
        candidates: The candidates of each node of ``trie``.
        baskets: The baskets, with entries and segment ids in range.
        k: Maximum length of a list, at least 1.
        matches: Scratch arrays for ``match_basket``.
        buffers: Scratch arrays for the selection.
        output: Receives one list for each basket. ``offsets[0]`` is 0, and it has capacity for k ids a list.
    """
    for basket in range(len(baskets.segment_ids)):
        match_count = match_basket(trie, baskets, basket, matches)
        start = output.offsets[basket]
        top_ids = output.candidate_ids[start:]
        length = _select_from_matches(
            trie, candidates, matches, match_count, np.int32(_NO_ENTRY), k, buffers, top_ids
        )
        output.offsets[basket + 1] = start + length
        clear_basket_flags(baskets, basket, matches)


@compile_kernel
def write_top_k_leave_one_out(
    trie: LevelTrie,
    candidates: Candidates,
    baskets: EncodedBaskets,
    matches: MatchBuffers,
    buffers: _SelectionBuffers,
    baseline_ids: Int32Array,
    in_basket_ids: Int32Array,
    needs_reselection: BoolArray,
    output: TopCandidates,
) -> None:
    """Write, for each line, the k best candidates of its basket with that line hidden.

    Each basket is matched once, and its *baseline* list, with no line hidden, is selected once. A line's list
    is selected again only if the hidden item is in an antecedent of the baseline. Otherwise the baseline
    remains valid, and the hidden item itself is the only one that can enter it.

    Args:
        trie: The antecedents.
        candidates: The candidates of each node of ``trie``.
        baskets: The baskets, with entries and segment ids in range.
        matches: Scratch arrays for ``match_basket``.
        buffers: Scratch arrays for the selection.
        baseline_ids: Scratch array for the baseline list. Its length is k.
        in_basket_ids: Scratch array by entry, filled with ``_NO_CANDIDATE``. It holds the best candidate of
            each item that is in the basket.
        needs_reselection: Scratch array by entry, filled with False. It marks the entries of the baseline's
            antecedents.
        output: Receives one list for each line. ``offsets[0]`` is 0, and it has capacity for k ids a list.
    """
    k = len(baseline_ids)
    for basket in range(len(baskets.segment_ids)):
        match_count = match_basket(trie, baskets, basket, matches)
        baseline_length = _select_from_matches(
            trie, candidates, matches, match_count, np.int32(_NO_ENTRY), k, buffers, baseline_ids
        )
        _record_in_basket_candidates(candidates, matches, match_count, k, in_basket_ids)
        for rank in range(baseline_length):
            node = candidates.nodes[baseline_ids[rank]]
            while 0 <= node < len(trie.parent):
                needs_reselection[trie.entry[node]] = True
                node = trie.parent[node]

        for line in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            hidden_entry = baskets.entries[line]
            top_ids = output.candidate_ids[output.offsets[line] :]
            if hidden_entry >= 0 and needs_reselection[hidden_entry]:
                needs_reselection[hidden_entry] = False
                length = _select_from_matches(
                    trie, candidates, matches, match_count, hidden_entry, k, buffers, top_ids
                )
            else:
                length = baseline_length
                for rank in range(length):
                    top_ids[rank] = baseline_ids[rank]
            if hidden_entry >= 0 and in_basket_ids[hidden_entry] != _NO_CANDIDATE:
                length = _insert_candidate(top_ids, length, k, in_basket_ids[hidden_entry])
                in_basket_ids[hidden_entry] = _NO_CANDIDATE
            output.offsets[line + 1] = output.offsets[line] + length
        clear_basket_flags(baskets, basket, matches)


@compile_helper
def _select_from_matches(
    trie: LevelTrie,
    candidates: Candidates,
    matches: MatchBuffers,
    match_count: int,
    hidden_entry: np.int32,
    k: int,
    buffers: _SelectionBuffers,
    top_ids: Int32Array,
) -> int:
    """Select the k best candidates of distinct items that are not in the matched basket.

    Args:
        trie: The antecedents.
        candidates: The candidates of each node of ``trie``.
        matches: The nodes and the entries that the basket contains, from ``match_basket``.
        match_count: Number of matched nodes.
        hidden_entry: Antecedents that contain this entry are skipped. ``_NO_ENTRY`` skips none.
        k: Maximum length of the list.
        buffers: Scratch arrays, which are reset before the function returns.
        top_ids: Receives the candidate ids in ascending order.

    Returns:
        The length of the list.
    """
    seen_count = 0
    max_useful_id = _NO_CANDIDATE  # k distinct items have a candidate that is at least this good
    for match_index in range(match_count):
        node = matches.nodes[match_index]
        start = candidates.node_offsets[node]
        stop = candidates.node_offsets[node + 1]
        if (
            start == stop
            or candidates.ids_by_node[start] > max_useful_id
            or (hidden_entry >= 0 and contains_entry(trie, node, hidden_entry))  # type: ignore[arg-type]
        ):
            continue
        accepted_count = 0
        for index in range(start, stop):
            candidate_id = candidates.ids_by_node[index]
            if candidate_id > max_useful_id:
                break
            entry = candidates.entries[candidate_id]
            if not matches.is_in_basket[entry]:
                if buffers.best_ids[entry] == _NO_CANDIDATE:
                    buffers.seen_entries[seen_count] = entry
                    seen_count += 1
                buffers.best_ids[entry] = min(buffers.best_ids[entry], candidate_id)
                accepted_count += 1
                if accepted_count == k:
                    max_useful_id = candidate_id

    length = 0
    for seen_index in range(seen_count):
        seen_entry = buffers.seen_entries[seen_index]
        length = _insert_candidate(top_ids, length, k, buffers.best_ids[seen_entry])
        buffers.best_ids[seen_entry] = _NO_CANDIDATE
    return length


@compile_helper
def _record_in_basket_candidates(
    candidates: Candidates, matches: MatchBuffers, match_count: int, k: int, in_basket_ids: Int32Array
) -> None:
    """Record the best candidate of each item that is in the matched basket.

    A candidate is skipped if its antecedent has k better ones outside the basket: it cannot enter a list.

    Args:
        candidates: The candidates of each node.
        matches: The nodes and the entries that the basket contains, from ``match_basket``.
        match_count: Number of matched nodes.
        k: Maximum length of a list.
        in_basket_ids: The lowest candidate id by entry, updated in place.
    """
    for match_index in range(match_count):
        node = matches.nodes[match_index]
        better_count = 0
        for index in range(candidates.node_offsets[node], candidates.node_offsets[node + 1]):
            candidate_id = candidates.ids_by_node[index]
            entry = candidates.entries[candidate_id]
            if matches.is_in_basket[entry]:
                in_basket_ids[entry] = min(in_basket_ids[entry], candidate_id)
            else:
                better_count += 1
                if better_count == k:
                    break


@compile_helper
def _insert_candidate(top_ids: Int32Array, length: int, k: int, candidate_id: int) -> int:
    """Insert into a bounded, sorted list, and return its new length.

    Args:
        top_ids: Its first ``length`` elements are the list, in ascending order.
        length: Current length of the list.
        k: Maximum length. A full list drops its highest id.
        candidate_id: The id to insert.
    """
    if length == k and top_ids[k - 1] < candidate_id:
        return length
    index = min(length, k - 1)
    while index > 0 and top_ids[index - 1] > candidate_id:
        top_ids[index] = top_ids[index - 1]
        index -= 1
    top_ids[index] = candidate_id
    return min(length + 1, k)


@compile_kernel
def _write_first_hit_ranks(
    basket_offsets: Int64Array,
    item_ids: Int32Array,
    list_indices: Int32Array,
    list_offsets: Int64Array,
    list_item_ids: Int32Array,
    is_in_basket: BoolArray,
    ranks: Int32Array,
) -> None:
    """Compute the result of ``find_first_hit_ranks``.

    Args:
        basket_offsets: Where each basket's lines start, followed by the end.
        item_ids: The item of each line, or -1.
        list_indices: The list of each line.
        list_offsets: Where each list starts in ``list_item_ids``, followed by the end.
        list_item_ids: The items of all lists.
        is_in_basket: Scratch array, filled with False. It is indexed by item id + 1, so that -1 is in range.
        ranks: One zero for each line. A line with a hit receives its rank, from 1.
    """
    for basket in range(len(basket_offsets) - 1):
        for line in range(basket_offsets[basket], basket_offsets[basket + 1]):
            is_in_basket[item_ids[line] + 1] = True
        for line in range(basket_offsets[basket], basket_offsets[basket + 1]):
            start = list_offsets[list_indices[line]]
            for index in range(start, list_offsets[list_indices[line] + 1]):
                if is_in_basket[list_item_ids[index] + 1]:
                    ranks[line] = index - start + 1
                    break
        for line in range(basket_offsets[basket], basket_offsets[basket + 1]):
            is_in_basket[item_ids[line] + 1] = False


@compile_kernel
def _write_merged_lists(
    left_offsets: Int64Array,
    right_offsets: Int64Array,
    priorities: Float64Array,
    tie_breakers: Int32Array,
    k: int,
    output: TopCandidates,
) -> None:
    """Compute the result of ``merge_top_k``.

    Args:
        left_offsets: Where each query's left list starts in ``priorities``, followed by the end.
        right_offsets: The same for the right lists.
        priorities: By row. Higher is better.
        tie_breakers: By row. Of two rows with equal priority, the lower value is better.
        k: Maximum length of a merged list.
        output: Receives the row indices of each merged list. ``offsets[0]`` is 0.
    """
    for query in range(len(left_offsets) - 1):
        left = left_offsets[query]
        left_stop = left_offsets[query + 1]
        right = right_offsets[query]
        right_stop = right_offsets[query + 1]
        start = output.offsets[query]
        stop = start + min(k, left_stop - left + right_stop - right)
        for index in range(start, stop):
            if right == right_stop or (
                left < left_stop
                and (
                    priorities[left] > priorities[right]
                    or (priorities[left] == priorities[right] and tie_breakers[left] < tie_breakers[right])
                )
            ):
                output.candidate_ids[index] = left
                left += 1
            else:
                output.candidate_ids[index] = right
                right += 1
        output.offsets[query + 1] = stop
