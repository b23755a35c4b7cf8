"""``TopKCollector``, against a sort of the whole stream."""

from collections import Counter
from random import Random
from typing import NamedTuple

import numpy as np
import pytest

from armspark.rules.streaming_top_k import TopKCollector

BUFFER_SETTINGS = [
    pytest.param({}, id="reduce_every_batch"),
    pytest.param({"initial_capacity": 10, "growth_factor": 2}, id="growing_buffer"),
    pytest.param({"initial_capacity": 10**6}, id="reduce_once"),
]


class Row(NamedTuple):
    cost: float
    tie_breaker: float
    group_id: int


class RowCollector(TopKCollector):
    """Collects lists of ``Row``."""

    def __init__(self, k, **collector_settings):
        super().__init__(**collector_settings)
        self.k = k
        self.reduction_input_sizes = []

    def add_rows(self, rows):
        costs = np.array([row.cost for row in rows], np.float64)
        group_ids = np.array([row.group_id for row in rows], np.int64)
        candidate_indices = np.flatnonzero(self.mark_candidates(costs, group_ids))
        self.add_candidates([rows[index] for index in candidate_indices])

    def concatenate_batches(self, batches):
        return [row for batch in batches for row in batch]

    def select_best_rows(self, candidates):
        self.reduction_input_sizes.append(len(candidates))
        best_rows = select_by_sorting(candidates, self.k)
        group_sizes = Counter()
        for row in best_rows:
            group_sizes[row.group_id] += 1
            if group_sizes[row.group_id] == self.k:
                self.max_costs[row.group_id] = row.cost
        return best_rows


def select_by_sorting(rows, k):
    """Return the ``k`` lowest rows of each group, sorted."""
    best_rows = []
    for group_id in {row.group_id for row in rows}:
        best_rows += sorted(row for row in rows if row.group_id == group_id)[:k]
    return sorted(best_rows)


def generate_batches(rng, group_count):
    """Return 30 batches of up to 12 rows. There are few distinct costs, so many rows tie at a cutoff."""

    def generate_row():
        return Row(rng.choice([-np.inf, *range(8), np.inf]), rng.random(), rng.randrange(group_count))

    return [[generate_row() for _ in range(rng.randint(0, 12))] for _ in range(30)]


@pytest.mark.parametrize("buffer_settings", BUFFER_SETTINGS)
@pytest.mark.parametrize("group_count", [1, 5])
@pytest.mark.parametrize("k", [1, 7, 1000])
def test_get_best_rows_random_stream_matches_sort(k, group_count, buffer_settings):
    for seed in range(5):
        batches = generate_batches(Random(seed), group_count)
        collector = RowCollector(k, group_count=group_count, **buffer_settings)

        for batch in batches:
            collector.add_rows(batch)

        expected = select_by_sorting([row for batch in batches for row in batch], k)
        assert collector.get_best_rows() == expected, seed
        assert collector.retained_row_count == len(expected)


@pytest.mark.parametrize("buffer_settings", BUFFER_SETTINGS)
def test_merge_collector_split_stream_matches_sort(buffer_settings):
    for seed in range(5):
        batches = generate_batches(Random(seed), group_count=3)
        collectors = [RowCollector(k=4, group_count=3, **buffer_settings) for _ in range(2)]
        for index, batch in enumerate(batches):
            collectors[index % 2].add_rows(batch)

        collectors[0].merge_collector(collectors[1])

        expected = select_by_sorting([row for batch in batches for row in batch], k=4)
        assert collectors[0].get_best_rows() == expected, seed


def test_add_candidates_improving_stream_keeps_buffer_bounded():
    """Every row is better than all earlier ones, so the cutoff rejects none."""
    collector = RowCollector(k=3, initial_capacity=4, growth_factor=2)

    for cost in reversed(range(100)):
        collector.add_rows([Row(cost, 0, 0)])

    assert [row.cost for row in collector.get_best_rows()] == [0, 1, 2]
    # The capacity grows to 2 * 3 rows, and one more row triggers a reduction.
    assert max(collector.reduction_input_sizes) == 7


def test_flush_buffer_full_group_empties_buffer_and_keeps_cutoff():
    collector = RowCollector(k=2, initial_capacity=10)
    collector.add_rows([Row(3, 0, 0), Row(1, 0, 0), Row(2, 0, 0)])

    flushed_batches = collector.flush_buffer()

    assert flushed_batches == [[Row(1, 0, 0), Row(2, 0, 0)]]
    assert collector.get_best_rows() is None
    assert collector.flush_buffer() == []
    assert collector.mark_candidates(np.array([1.5, 2.0, 2.5])).tolist() == [True, True, False]
