"""Keep the best rows of a stream, overall or per group, in memory that does not grow with the stream."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence, Sized
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Batch = TypeVar("Batch", bound=Sized)


class TopKCollector(ABC, Generic[Batch]):
    """Buffers batches of candidate rows, and reduces a full buffer to the best k rows of each group.

    Each row has a *cost*: a double that is lower for a better row. A reduction lowers the cutoff of each
    group that has k rows, so that ``mark_candidates`` rejects later rows with one comparison. A row at the
    cutoff is a candidate, because a tie-breaking key can still put it ahead.

    A subclass defines the groups and the order of the rows. It passes the rows that ``mark_candidates``
    accepts to ``add_candidates``, and implements ``concatenate_batches`` and ``select_best_rows``.

    Attributes:
        max_costs: The cutoff of each group. A row with a higher cost is not among its group's best k.
    """

    def __init__(self, *, group_count: int = 1, initial_capacity: int = 0, growth_factor: int = 0) -> None:
        """Create an empty collector. With the defaults, it has one group and reduces after every batch.

        Args:
            group_count: Group ids are in the range [0, group_count).
            initial_capacity: The buffer is reduced when it has more rows than its capacity.
            growth_factor: The capacity grows to this multiple of the rows that a reduction retains. That
                amortizes the cost of sorting the retained rows again.
        """
        self.max_costs = np.full(group_count, np.inf)
        self._capacity = initial_capacity
        self._growth_factor = growth_factor
        self._batches: list[Batch] = []
        self._buffered_row_count = 0
        self._retained_row_count = 0
        self._needs_reduction = False

    @abstractmethod
    def concatenate_batches(self, batches: Sequence[Batch]) -> Batch:
        """Return the rows of one or more batches as one batch, in the same order."""

    @abstractmethod
    def select_best_rows(self, candidates: Batch) -> Batch:
        """Return the best k candidates of each group, and lower ``max_costs`` for each full group."""

    @property
    def retained_row_count(self) -> int:
        """Number of rows in the buffer that the last reduction selected."""
        return self._retained_row_count

    def mark_candidates(
        self, costs: NDArray[np.float64], group_ids: NDArray[np.integer] | int = 0
    ) -> NDArray[np.bool_]:
        """Mark the rows whose cost is within the cutoff of their group.

        Args:
            costs: One cost per row.
            group_ids: One group id per row, or one for all rows.
        """
        is_candidate: NDArray[np.bool_] = costs <= self.max_costs[group_ids]
        return is_candidate

    def add_candidates(self, *batches: Batch) -> None:
        """Append ``batches`` to the buffer, and reduce it if it then exceeds its capacity."""
        self._capacity = max(self._capacity, self._growth_factor * self._retained_row_count)
        for batch in batches:
            self._batches.append(batch)
            self._buffered_row_count += len(batch)
        self._needs_reduction = True
        if self._buffered_row_count > self._capacity:
            self._reduce_buffer()

    def merge_collector(self, other: Self) -> None:
        """Append the buffer of ``other``, which has read another part of the stream, without reducing it."""
        self._batches += other._batches
        self._buffered_row_count += other._buffered_row_count
        self._needs_reduction = True

    def get_best_rows(self) -> Batch | None:
        """Return the best k rows of each group so far, or None if no rows were added."""
        if self._buffered_row_count == 0:
            return None
        if self._needs_reduction:
            self._reduce_buffer()
        return self._batches[0]

    def flush_buffer(self) -> list[Batch]:
        """Empty the buffer, and return its best rows as one batch or none. The cutoffs stay in effect."""
        best_rows = self.get_best_rows()
        self._batches = []
        self._buffered_row_count = 0
        self._retained_row_count = 0
        return [] if best_rows is None else [best_rows]

    def _reduce_buffer(self) -> None:
        candidates = self.concatenate_batches(self._batches)
        self._batches = []  # frees the batches before the selection allocates its arrays
        best_rows = self.select_best_rows(candidates)
        self._batches = [best_rows]
        self._buffered_row_count = len(best_rows)
        self._retained_row_count = len(best_rows)
        self._needs_reduction = False
