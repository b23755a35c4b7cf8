"""Partition the nodes of the trie among tasks, which all read one broadcast ``RulePlan``."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from armspark.engine.base import Engine, Flow
from armspark.kernels.arrays import Int32Array
from armspark.rules.plan import RulePlan

logger = logging.getLogger(__name__)

T = TypeVar("T")
U = TypeVar("U")

# The nodes of one task, in ascending order.
NodeRanges = list[range]

_MAX_ROWS_PER_TASK = 25_000_000
# This limit takes precedence over _MAX_ROWS_PER_TASK.
_MAX_TASKS_PER_SLOT = 16
# The nodes of each itemset size are cut into at most this many ranges per task.
_MAX_RANGES_PER_TASK = 16


class RuleTaskRunner:
    """Runs functions of a plan in an engine's tasks.

    Attributes:
        engine: Runs the tasks.
        plan: The driver's copy of the plan. A function that runs in a task must use the plan that it
            receives as an argument, so that its closure does not contain the trie.
        close: Releases the broadcast plan.
    """

    def __init__(self, engine: Engine, plan: RulePlan) -> None:
        self.engine = engine
        self.plan = plan
        self._plan_broadcast = engine.broadcast([plan])
        self.close = self._plan_broadcast.close

    def compute_task_count(self, row_count: float) -> int:
        """Return the number of tasks for work that produces about ``row_count`` rows."""
        task_count = self.engine.choose_task_count(row_count, _MAX_ROWS_PER_TASK)
        return min(task_count, _MAX_TASKS_PER_SLOT * self.engine.slot_count)

    def partition_nodes(
        self, row_counts_by_size: Sequence[int], row_count: float | None = None
    ) -> list[NodeRanges]:
        """Assign ranges of the nodes of every size to the tasks in turn, so that their loads are similar.

        Args:
            row_counts_by_size: For each itemset size from 1, an estimate of the rows that its nodes produce.
                The nodes of a size whose estimate is 0 are assigned to no task.
            row_count: A better estimate of the total than the sum of ``row_counts_by_size``, if there is one.

        Returns:
            The nodes of each task.
        """
        if row_count is None:
            row_count = sum(row_counts_by_size)
        task_count = self.compute_task_count(row_count)
        min_task_rows = self.engine.tuning.min_task_lines

        node_ranges: NodeRanges = []
        levels = self.plan.itemsets.get_node_ranges_by_size().values()
        for level, level_row_count in zip(levels, row_counts_by_size, strict=True):
            range_count = -(-level_row_count * _MAX_RANGES_PER_TASK // min_task_rows)  # rounded up
            range_count = min(range_count, _MAX_RANGES_PER_TASK * task_count)
            bounds = np.linspace(level.start, level.stop, range_count + 1).round().astype(np.int64)
            for start, stop in itertools.pairwise(np.unique(bounds).tolist()):
                node_ranges.append(range(start, stop))
        logger.debug(
            "Assigned %d node ranges to %d tasks, for %d rows", len(node_ranges), task_count, row_count
        )
        return [node_ranges[task_index::task_count] for task_index in range(task_count)]

    def map_node_ranges(
        self, partitions: Sequence[NodeRanges], function: Callable[[RulePlan, NodeRanges], Iterable[T]]
    ) -> Flow[T]:
        """Return the values that ``function`` yields, with one task for each of ``partitions``."""

        def run_task(plan: RulePlan, task_indices: Iterator[int]) -> Iterator[T]:
            for task_index in task_indices:
                yield from function(plan, partitions[task_index])

        return self.map_partitions(self.engine.create_tasks(len(partitions)), run_task)

    def map_partitions(self, flow: Flow[T], stage: Callable[[RulePlan, Iterator[T]], Iterable[U]]) -> Flow[U]:
        """Pass the plan and each task's values of ``flow`` to ``stage``."""
        plan_broadcast = self._plan_broadcast  # so that the closure does not capture self
        return flow.map_partitions(lambda values: stage(plan_broadcast[0], values))

    def collect_results(
        self, partitions: Sequence[NodeRanges], function: Callable[[RulePlan, NodeRanges], T]
    ) -> list[T]:
        """Call ``function`` in one task for each of ``partitions``, and return the results in that order."""
        results = self.map_node_ranges(partitions, lambda plan, node_ranges: [function(plan, node_ranges)])
        return results.collect()


def iter_node_batches(node_ranges: NodeRanges, max_batch_size: int) -> Iterator[Int32Array]:
    """Yield the nodes of ``node_ranges`` as non-empty arrays of at most ``max_batch_size`` nodes."""
    for node_range in node_ranges:
        for start in range(node_range.start, node_range.stop, max_batch_size):
            stop = min(start + max_batch_size, node_range.stop)
            yield np.arange(start, stop, dtype=np.int32)
