"""The state that a comparison keeps for the rules of each of its two runs."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa

from armspark.kernels.arrays import Int64Array
from armspark.results.selection import TableSelection
from armspark.store.tables import RowGroup

# The numerator and the denominator of a rule's confidence, by basket and by customer.
BASKET_COUNT_COLUMNS = ("freq", "antecedent_freq")
CUSTOMER_COUNT_COLUMNS = ("customers", "antecedent_customers")


class ChangeType(IntEnum):
    """How a rule differs in the other run.

    Compare an array with a member's ``value``. NumPy would widen the array to compare it with the member.
    """

    UNCHANGED = 0
    UNMATCHED = 1  # the other run does not have the rule
    MOVED = 2  # its confidence differs significantly


class DiffSide:
    """One run's rules, and what the comparison has found for each.

    The arrays are indexed by row of the rules table.

    Attributes:
        rules: This run's rules.
        other_rules: The other run's rules.
        change_types: The ``ChangeType`` of each rule.
        other_counts: Each rule's ``BASKET_COUNT_COLUMNS`` in the other run, or 0 where they are not known.
        other_test_counts: The same for the columns that the significance test uses. If those are the basket
            counts, this is the same array as ``other_counts``.
    """

    def __init__(
        self, rules: TableSelection, other_rules: TableSelection, test_columns: Sequence[str]
    ) -> None:
        self.rules = rules
        self.other_rules = other_rules
        row_count = rules.table.row_count
        self.change_types = np.zeros(row_count, np.uint8)

        other_basket_count = other_rules.run.require_mining_run().manifest["baskets"]
        count_type = np.min_scalar_type(other_basket_count)
        self.other_counts = np.zeros((row_count, len(BASKET_COUNT_COLUMNS)), count_type)
        if test_columns == BASKET_COUNT_COLUMNS:
            self.other_test_counts = self.other_counts
        else:
            self.other_test_counts = np.zeros_like(self.other_counts)

    def find_row_groups(self, change_type: ChangeType) -> list[RowGroup]:
        """Return the row groups that contain a rule of ``change_type``."""
        return [
            group
            for group in self.rules.table.row_groups
            if (self.change_types[group.row_slice] == change_type.value).any()
        ]

    def read_changed_rules(
        self, change_type: ChangeType, group: RowGroup, columns: Sequence[str]
    ) -> Iterator[tuple[Int64Array, pa.RecordBatch]]:
        """Yield ``(row indices, batch of columns)`` for the rules of ``change_type`` in ``group``."""
        for row_indices, batch in self.rules.table.iter_indexed_batches(group, columns):
            is_changed = self.change_types[row_indices] == change_type.value
            if is_changed.any():
                yield row_indices[is_changed], batch.filter(is_changed)

    def get_other_counts(self, row_indices: Int64Array, count_columns: Sequence[str]) -> list[pa.Array]:
        """Return the other run's two counts for some rules, with null where a count is not known.

        Args:
            row_indices: The rules' rows in this run's table.
            count_columns: ``BASKET_COUNT_COLUMNS``, or the columns of the significance test.
        """
        all_counts = self.other_counts if count_columns == BASKET_COUNT_COLUMNS else self.other_test_counts
        return [pa.array(counts, pa.int64(), mask=counts == 0) for counts in all_counts[row_indices].T]
