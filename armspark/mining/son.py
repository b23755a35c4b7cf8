"""The two passes of the algorithm of Savasere, Omiecinski and Navathe (SON).

Pass 1 mines each chunk at a local threshold. The union of the results, the candidates, contains every
frequent itemset. Pass 2 counts in all chunks the candidates whose count is still incomplete.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from armspark.arrow import batch_by_size
from armspark.engine.base import Broadcast, Engine, Flow
from armspark.kernels.arrays import Int32Array
from armspark.kernels.itemsets.recount import recount_itemsets
from armspark.kernels.tries.preorder import (
    PreorderTrie,
    concatenate_tries,
    get_node_roots,
    mark_ancestors,
    merge_tries,
    select_nodes,
)
from armspark.mining.partitions import SearchPartition
from armspark.mining.reduction import KeyedArray, sum_arrays_by_key

logger = logging.getLogger(__name__)

# A root overflows if its candidates alone exceed the partition's budget divided by this.
_ROOT_BUDGET_DIVISOR = 4
# After this many roots have overflowed, a partition marks all its remaining roots as overflowed.
_MAX_OVERFLOW_COUNT = 16


class SliceKey(NamedTuple):
    """Identifies a slice. The partitions of all its chunks have the same key."""

    segment_index: int
    slice_index: int


class SegmentTrie(NamedTuple):
    """The itemsets of a subset of one segment's roots. The trie's items are ranks in that segment."""

    segment_index: int
    trie: PreorderTrie


class SegmentRoots(NamedTuple):
    """A subset of one segment's roots, as ranks."""

    segment_index: int
    roots: Int32Array


@dataclass(frozen=True)
class SliceCandidates:
    """The candidates that one or more chunks reported for a subset of the roots of one slice.

    Attributes:
        slice_key: The slice.
        chunk_count: The number of chunks of the segment.
        min_count: The min_count of the segment.
        trie: The candidates. A node's ``freq`` is summed over only the chunks that reported it.
        reporting_chunk_counts: For each node, the number of chunks that reported it.
        overflowed_roots: The roots whose candidates exceeded the budget in at least one chunk.
    """

    slice_key: SliceKey
    chunk_count: int
    min_count: int
    trie: PreorderTrie
    reporting_chunk_counts: Int32Array
    overflowed_roots: Int32Array


@dataclass(frozen=True)
class SonResult:
    """The result of both passes.

    Attributes:
        tries: The frequent itemsets of the roots that did not overflow. The counts of single items are not
            valid, because the passes do not count them; the vocabulary has those counts.
        overflowed_roots: The roots that the caller must search in one chunk.
        candidate_count: The number of distinct candidates from pass 1, without those of overflowed roots.
    """

    tries: list[SegmentTrie]
    overflowed_roots: list[SegmentRoots]
    candidate_count: int


class _PersistTag(IntEnum):
    PARTITIONS = 0
    CANDIDATES = 1


class _MergeResult(NamedTuple):
    """A slice's candidates that can still reach min_count, and the number of candidates before pruning."""

    viable_candidates: SliceCandidates
    candidate_count: int


class _RecountRequest(NamedTuple):
    """The nodes to count in pass 2, and the index of their ``SliceCandidates`` in the driver's list."""

    candidates_index: int
    trie: PreorderTrie


_RequestsBySlice = dict[SliceKey, list[_RecountRequest]]


def compute_local_threshold(min_count: int, chunk_count: int) -> int:
    """Return the highest threshold t for which ``chunk_count * (t - 1) < min_count``.

    An itemset whose count is below t in every chunk therefore cannot be frequent.
    """
    return (min_count - 1) // chunk_count + 1


def run_son_passes(
    engine: Engine,
    partitions: Flow[SearchPartition],
    max_chunk_count: int,
    max_length: int | None,
    check_limit: Callable[[Counter[int]], None],
) -> SonResult:
    """Run both passes.

    Args:
        engine: Runs the tasks.
        partitions: The partitions to search. They are persisted between the passes.
        max_chunk_count: The highest number of chunks of any segment. It determines the number of reducers.
        max_length: The maximum number of items in an itemset, or None.
        check_limit: Called before pass 2 with the number of itemsets, by segment index, that are already
            known to be frequent. It may raise to stop the job.
    """
    reducer_count = engine.choose_reducer_count(max_chunk_count)
    run_pass_1 = partial(_run_pass_1, max_length, reducer_count, engine.tuning.candidate_budget_range)
    with partitions.map_partitions(run_pass_1).persist() as get_persisted:
        with engine.enter_stage("Pass 1"):
            chunk_candidates = get_persisted(_PersistTag.CANDIDATES).shuffle(reducer_count)
            merge_results = chunk_candidates.map_partitions(_merge_and_prune_candidates).collect()
        merged_candidates = [result.viable_candidates for result in merge_results]
        candidate_count = sum(result.candidate_count for result in merge_results)
        logger.debug(
            "Pass 1: %d candidates, %d after pruning, %d overflowed roots",
            candidate_count,
            sum(len(candidates.trie.item) for candidates in merged_candidates),
            sum(len(candidates.overflowed_roots) for candidates in merged_candidates),
        )

        check_limit(_count_confirmed_itemsets(merged_candidates))
        with engine.enter_stage("Pass 2"):
            tries = _run_pass_2(
                engine, get_persisted(_PersistTag.PARTITIONS), merged_candidates, reducer_count
            )

    overflowed_roots = [
        SegmentRoots(candidates.slice_key.segment_index, candidates.overflowed_roots)
        for candidates in merged_candidates
    ]
    return SonResult(tries=tries, overflowed_roots=overflowed_roots, candidate_count=candidate_count)


def generate_candidates(
    partition: SearchPartition, max_length: int | None, node_budget: int
) -> tuple[PreorderTrie, Int32Array]:
    """Mine one partition at its local threshold.

    Args:
        partition: The rows and roots to search.
        max_length: The maximum number of items in an itemset, or None.
        node_budget: The approximate maximum number of candidates, not counting the roots themselves.

    Returns:
        The locally frequent itemsets, and the overflowed roots, which were skipped to stay in the budget.
    """
    search = partition.create_search(max_length)
    local_threshold = compute_local_threshold(partition.min_count, partition.chunk_count)
    step_budget = node_budget // _ROOT_BUDGET_DIVISOR + 1
    remaining_capacity = node_budget + len(partition.roots)

    tries: list[PreorderTrie] = []
    overflowed_roots: list[Int32Array] = []
    pending_roots = partition.roots
    while len(pending_roots) and remaining_capacity > 0 and len(overflowed_roots) < _MAX_OVERFLOW_COUNT:
        subtries, finished_count = search.mine_roots(pending_roots, local_threshold, step_budget)
        if finished_count:
            tries.append(concatenate_tries(subtries))
            remaining_capacity -= len(tries[-1].item)
            pending_roots = pending_roots[finished_count:]
        else:  # the first root alone exceeds step_budget
            overflowed_roots.append(pending_roots[:1])
            pending_roots = pending_roots[1:]
    return concatenate_tries(tries), np.concatenate([*overflowed_roots, pending_roots])


def _run_pass_1(
    max_length: int | None,
    reducer_count: int,
    budget_range: tuple[int, int],
    partitions: Iterator[SearchPartition],
) -> Iterator[tuple[int, SearchPartition | tuple[int, SliceCandidates]]]:
    """Yield each partition for pass 2, and then its candidates, addressed to the reducers by root."""
    min_budget, max_budget = budget_range
    for partition in partitions:
        yield _PersistTag.PARTITIONS, partition

        # Above one candidate per line, it is cheaper to shuffle the lines to one chunk than to count twice.
        line_count = sum(map(len, partition.row_arrays))
        node_budget = int(np.clip(line_count, min_budget, max_budget))
        trie, overflowed_roots = generate_candidates(partition, max_length, node_budget)

        node_reducers = get_node_roots(trie) % reducer_count
        for reducer in range(reducer_count):
            reducer_trie = select_nodes(trie, node_reducers == reducer)
            candidates = SliceCandidates(
                slice_key=SliceKey(partition.segment_index, partition.slice_index),
                chunk_count=partition.chunk_count,
                min_count=partition.min_count,
                trie=reducer_trie,
                reporting_chunk_counts=np.ones(len(reducer_trie.item), np.int32),
                overflowed_roots=overflowed_roots[overflowed_roots % reducer_count == reducer],
            )
            yield _PersistTag.CANDIDATES, (reducer, candidates)


def _merge_and_prune_candidates(chunk_candidates: Iterator[SliceCandidates]) -> Iterator[_MergeResult]:
    """Run a reducer of pass 1: merge the candidates of all chunks, and yield one result per slice."""
    merged_by_slice: dict[SliceKey, SliceCandidates] = {}
    for candidates in chunk_candidates:
        slice_key = candidates.slice_key
        if slice_key in merged_by_slice:
            merged_by_slice[slice_key] = _merge_candidates(merged_by_slice[slice_key], candidates)
        else:
            merged_by_slice[slice_key] = candidates
    for candidates in merged_by_slice.values():
        yield _prune_candidates(candidates)


def _merge_candidates(left: SliceCandidates, right: SliceCandidates) -> SliceCandidates:
    """Return the union of the candidates of disjoint sets of chunks, with their counts summed."""
    trie, left_indices, right_indices = merge_tries(left.trie, right.trie)
    reporting_chunk_counts = np.zeros(len(trie.item), np.int32)
    reporting_chunk_counts[left_indices] = left.reporting_chunk_counts
    reporting_chunk_counts[right_indices] += right.reporting_chunk_counts
    return replace(
        left,
        trie=trie,
        reporting_chunk_counts=reporting_chunk_counts,
        overflowed_roots=np.union1d(left.overflowed_roots, right.overflowed_roots),
    )


def _prune_candidates(candidates: SliceCandidates) -> _MergeResult:
    """Drop the candidates of overflowed roots, and those whose upper bound is below min_count."""
    has_complete_root = ~np.isin(get_node_roots(candidates.trie), candidates.overflowed_roots)
    # In a chunk that did not report a candidate, its count is at most the local threshold minus 1.
    local_threshold = compute_local_threshold(candidates.min_count, candidates.chunk_count)
    missing_chunk_counts = candidates.chunk_count - candidates.reporting_chunk_counts
    upper_bounds = candidates.trie.freq + missing_chunk_counts * np.int64(local_threshold - 1)
    is_viable = has_complete_root & (upper_bounds >= candidates.min_count)
    viable_candidates = replace(
        candidates,
        trie=select_nodes(candidates.trie, is_viable),
        reporting_chunk_counts=candidates.reporting_chunk_counts[is_viable],
    )
    return _MergeResult(viable_candidates, candidate_count=int(has_complete_root.sum()))


def _count_confirmed_itemsets(merged_candidates: list[SliceCandidates]) -> Counter[int]:
    """Count, by segment index, the candidates whose partial count already reaches min_count."""
    itemset_counts = Counter[int]()
    for candidates in merged_candidates:
        is_frequent = candidates.trie.freq >= candidates.min_count
        itemset_counts[candidates.slice_key.segment_index] += int(np.count_nonzero(is_frequent))
    return itemset_counts


def _run_pass_2(
    engine: Engine,
    partitions: Flow[SearchPartition],
    merged_candidates: list[SliceCandidates],
    reducer_count: int,
) -> list[SegmentTrie]:
    """Complete the counts of ``merged_candidates`` in place, and return the frequent ones.

    A candidate that every chunk reported already has its final count. The others are counted in all chunks,
    together with their ancestors, so that the requested nodes form a trie.
    """
    recount_masks = []
    requests_by_slice: _RequestsBySlice = defaultdict(list)
    for candidates_index, candidates in enumerate(merged_candidates):
        trie = candidates.trie
        needs_recount = mark_ancestors(trie, candidates.reporting_chunk_counts < candidates.chunk_count)
        recount_masks.append(needs_recount)
        if needs_recount.any():
            request = _RecountRequest(candidates_index, select_nodes(trie, needs_recount))
            requests_by_slice[candidates.slice_key].append(request)

    for candidates_index, counts in _collect_recounts(engine, partitions, requests_by_slice, reducer_count):
        merged_candidates[candidates_index].trie.freq[recount_masks[candidates_index]] = counts
    return [_select_frequent_itemsets(candidates) for candidates in merged_candidates]


def _collect_recounts(
    engine: Engine, partitions: Flow[SearchPartition], requests_by_slice: _RequestsBySlice, reducer_count: int
) -> list[KeyedArray]:
    """Return the ``candidates_index`` of each request, with its node counts summed over all chunks."""

    def count_requested_nodes(slice_key: SliceKey) -> int:
        return sum(len(request.trie.item) for request in requests_by_slice[slice_key])

    # The requests are broadcast in groups, so that a task loads only the groups that contain its slices.
    _, group_node_count = engine.tuning.candidate_budget_range
    key_groups = list(batch_by_size(sorted(requests_by_slice), group_node_count, count_requested_nodes))
    group_indices = {}
    request_groups = []
    for group_index, slice_keys in enumerate(key_groups):
        group_indices.update(dict.fromkeys(slice_keys, group_index))
        request_groups.append({slice_key: requests_by_slice[slice_key] for slice_key in slice_keys})
    logger.debug(
        "Pass 2: %d candidates to recount, in %d broadcast groups",
        sum(map(count_requested_nodes, requests_by_slice)),
        len(request_groups),
    )
    if not request_groups:
        return []

    with closing(engine.broadcast(request_groups)) as broadcast_groups:
        recount_partitions = partial(_recount_partitions, broadcast_groups, group_indices, reducer_count)
        chunk_recounts = partitions.map_partitions(recount_partitions).shuffle(reducer_count)
        return chunk_recounts.map_partitions(sum_arrays_by_key).collect()


def _recount_partitions(
    request_groups: Broadcast[_RequestsBySlice],
    group_indices: dict[SliceKey, int],
    reducer_count: int,
    partitions: Iterator[SearchPartition],
) -> Iterator[tuple[int, KeyedArray]]:
    """Count the requested nodes in each partition, and address the counts of each request to a reducer."""
    for partition in partitions:
        slice_key = SliceKey(partition.segment_index, partition.slice_index)
        if slice_key not in group_indices:
            continue
        requests = request_groups[group_indices[slice_key]][slice_key]
        tries = [request.trie for request in requests]
        counts = recount_itemsets(
            partition.concatenate_rows(), partition.rank_count, concatenate_tries(tries)
        )
        request_ends = np.cumsum([len(trie.item) for trie in tries])
        for request, request_counts in zip(requests, np.split(counts, request_ends[:-1]), strict=True):
            yield request.candidates_index % reducer_count, (request.candidates_index, request_counts)


def _select_frequent_itemsets(candidates: SliceCandidates) -> SegmentTrie:
    """Keep the ``candidates`` that reach min_count, and all single items, which are known to be frequent."""
    trie = candidates.trie
    is_frequent = (trie.freq >= candidates.min_count) | (trie.depth == 1)
    return SegmentTrie(candidates.slice_key.segment_index, select_nodes(trie, is_frequent))
