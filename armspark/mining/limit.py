"""The maximum number of itemsets that a job may find, from its settings and its memory."""

from dataclasses import dataclass

from armspark.engine.base import Engine
from armspark.engine.memory import get_memory_limit

MAX_ITEMSET_COUNT = 2**31 - 1  # trie nodes have int32 indices
RESERVED_MEMORY_BYTES = 1 << 29
DRIVER_BYTES_PER_ITEMSET = 70  # at the driver's peak
TASK_BYTES_PER_ITEMSET = 15  # what one task may hold before it detects that the limit is exceeded
BYTES_PER_CELL = 8
_DRIVER_CELL_COPIES = 2  # the collected blocks, and the array that they are copied into
_MIN_BUDGET_DIVISOR = 4
_BYTES_PER_GIB = 2**30


@dataclass(frozen=True)
class ItemsetLimit:
    """A maximum number of itemsets, with the text for the error when it is exceeded.

    Attributes:
        max_count: The maximum, over all segments.
        reason: A clause that completes "There are at least N itemsets, and ...".
        hint: An imperative clause that says how to raise the limit.
        alternative_hint: Complete sentences on closed and maximal itemsets, or an empty string.
    """

    max_count: int
    reason: str
    hint: str
    alternative_hint: str = ""


def compute_itemset_limit(engine: Engine, max_itemsets: int, cells_per_itemset: int = 0) -> ItemsetLimit:
    """Return the lowest of ``max_itemsets``, the number that fits in memory, and ``MAX_ITEMSET_COUNT``.

    Args:
        engine: If its tasks run on this machine, they share the driver's memory.
        max_itemsets: The value of ``limits.max_itemsets``.
        cells_per_itemset: The estimated number of aggregate cells for each itemset.
    """
    local_task_count = engine.slot_count if engine.has_local_workers else 0
    trie_bytes = max(DRIVER_BYTES_PER_ITEMSET, TASK_BYTES_PER_ITEMSET * local_task_count)
    aggregate_bytes = BYTES_PER_CELL * cells_per_itemset * (_DRIVER_CELL_COPIES + local_task_count)
    memory_capacity = get_memory_budget_bytes() // (trie_bytes + aggregate_bytes)

    if max_itemsets <= min(memory_capacity, MAX_ITEMSET_COUNT):
        return ItemsetLimit(
            max_count=max_itemsets,
            reason=f"limits.max_itemsets is {max_itemsets:,}",
            hint="raise limits.max_itemsets",
        )
    if memory_capacity > MAX_ITEMSET_COUNT:
        return ItemsetLimit(
            max_count=MAX_ITEMSET_COUNT,
            reason=f"a run can hold {MAX_ITEMSET_COUNT:,}",
            hint="mine segments in separate jobs",
        )
    return create_memory_limit(memory_capacity)


def get_memory_budget_bytes() -> int:
    """Return the bytes available for itemsets: the memory limit minus a reserve, but at least a quarter."""
    memory_bytes = get_memory_limit()
    return max(memory_bytes - RESERVED_MEMORY_BYTES, memory_bytes // _MIN_BUDGET_DIVISOR)


def create_memory_limit(max_count: int) -> ItemsetLimit:
    """Create the limit for a job whose memory can hold only ``max_count`` itemsets."""
    memory_gib = get_memory_limit() / _BYTES_PER_GIB
    return ItemsetLimit(
        max_count=max_count,
        reason=f"the {memory_gib:.1f} GiB of memory that this job has can hold {max_count:,}",
        hint="give the job more memory",
    )
