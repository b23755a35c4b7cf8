"""The kernels that select each basket's best candidates. A candidate is ``(antecedent, entry)``."""

from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armspark.kernels.recommend.top_k import (
    index_candidates,
    merge_top_k,
    select_top_k,
    select_top_k_leave_one_out,
)
from tests.kernels.recommend.builders import BASKET_LISTS, ENTRIES, ITEMSETS, build_trie, encode_baskets


def is_valid_candidate(candidate):
    antecedent, entry = candidate
    return entry not in antecedent


# Each list is ordered from the best candidate to the worst, and a candidate's id is its index.
CANDIDATE_LISTS = st.lists(st.tuples(ITEMSETS, ENTRIES).filter(is_valid_candidate), unique=True, max_size=40)


def build_index(candidates):
    """Return the trie of the antecedents, and the ``Candidates`` of its nodes, for one segment."""
    trie, nodes = build_trie([antecedent for antecedent, _ in candidates])
    entries = np.array([entry for _, entry in candidates], np.int32)
    return trie, index_candidates(trie, 1, entries, nodes)


def to_id_lists(top_candidates):
    candidate_ids = top_candidates.candidate_ids
    return [candidate_ids[start:stop].tolist() for start, stop in pairwise(top_candidates.offsets)]


def compute_expected_ids(candidates, basket, k):
    """Return the ids of the ``k`` best candidates that apply to ``basket``, with one for each entry."""
    best_ids_by_entry = {}
    for candidate_id, (antecedent, entry) in enumerate(candidates):
        if set(antecedent) <= set(basket) and entry not in basket:
            best_ids_by_entry.setdefault(entry, candidate_id)
    return list(best_ids_by_entry.values())[:k]


@settings(max_examples=200)
@given(candidates=CANDIDATE_LISTS, baskets=BASKET_LISTS, k=st.integers(1, 4))
def test_select_top_k_random_candidates_matches_brute_force(candidates, baskets, k):
    actual = select_top_k(*build_index(candidates), encode_baskets(baskets), k)

    assert to_id_lists(actual) == [compute_expected_ids(candidates, basket, k) for basket in baskets]


def test_select_top_k_unknown_segment_returns_empty_list():
    candidates = [((), 3)]
    baskets = encode_baskets([[-1], [-1]], segment_ids=[-1, 0])

    actual = select_top_k(*build_index(candidates), baskets, 2)

    assert to_id_lists(actual) == [[], [0]]


@settings(max_examples=300)
@given(candidates=CANDIDATE_LISTS, baskets=BASKET_LISTS, k=st.integers(1, 4))
def test_select_top_k_leave_one_out_random_candidates_matches_brute_force(candidates, baskets, k):
    actual = select_top_k_leave_one_out(*build_index(candidates), encode_baskets(baskets), k)

    queries = [set(basket) - {hidden_entry} for basket in baskets for hidden_entry in basket]
    assert to_id_lists(actual) == [compute_expected_ids(candidates, query, k) for query in queries]


def test_merge_top_k_equal_priorities_prefers_lower_tie_breaker():
    left_offsets = np.array([0, 2, 2, 3])
    right_offsets = np.array([0, 2, 3, 3])
    priorities = np.array([0.9, 0.5, 0.1, 0.5, 0.4, 0.2])
    tie_breakers = np.array([0, 8, 0, 7, 1, 1], np.int32)

    actual = merge_top_k(left_offsets, right_offsets, priorities, tie_breakers, 3)

    assert to_id_lists(actual) == [[0, 3, 1], [5], [2]]
