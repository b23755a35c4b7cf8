"""Counters that tasks collect while they scan the input."""

from __future__ import annotations

import datetime
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

import pyarrow as pa

_CHECKSUM_MODULUS = 2**64


@dataclass
class ScanMetrics:
    """What the tasks of one scan counted. The driver validates the sum and reports it in the run's notes.

    Attributes:
        checksum: An order-independent checksum of the lines. Every bucket receives the checksum of every
            reading task, so a bucket that was recomputed from different input has a different value.
        line_count: Lines that reached basket assembly, including those without a key.
        keyless_line_count: Lines that were skipped because they have an item but no basket key.
        null_condition_row_count: Rows for which ``input.where`` is null.
        totals_row_count: Rows that were skipped because they are a spreadsheet's totals.
        undated_row_count: Rows that were skipped because the window's column is null.
        row_counts_by_day: Usable rows for each day of the window that has any.
        negative_value_count: Lines whose ``input.value`` is negative.
        absolute_value_sum: The sum of the absolute values, in units of 1 / ``VALUE_SCALE``.
        mapped_item_count: Greater than 0 if the catalogue has a level for any item of the input.
        unmapped_line_count: Lines whose item has no level in the catalogue.
        unmapped_items: A bounded sample of the items that have no level.
        truncated_sample_count: Batches that had more unmapped items than the sample takes.
        key_count: Basket keys that were checked for rows on several days.
        multi_day_key_count: Those among them that have rows on several days.
        oversized_basket_count: Baskets that ``input.max_basket_size`` excluded.
        undated_basket_count: Baskets that belong to no period because they have no date.
        label_votes: Tables of ``item``, ``label`` and ``rows``, as ``model.labels`` defines them.
    """

    checksum: int = 0
    line_count: int = 0
    keyless_line_count: int = 0
    null_condition_row_count: int = 0
    totals_row_count: int = 0
    undated_row_count: int = 0
    row_counts_by_day: Counter[datetime.date] = field(default_factory=Counter)
    negative_value_count: int = 0
    absolute_value_sum: int = 0
    mapped_item_count: int = 0
    unmapped_line_count: int = 0
    unmapped_items: set[Any] = field(default_factory=set)
    truncated_sample_count: int = 0
    key_count: int = 0
    multi_day_key_count: int = 0
    oversized_basket_count: int = 0
    undated_basket_count: int = 0
    label_votes: list[pa.Table] = field(default_factory=list)

    def add(self, other: ScanMetrics) -> None:
        """Add the metrics of another task to these, in place. ``other`` is not modified."""
        for name in _INTEGER_FIELDS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.checksum %= _CHECKSUM_MODULUS
        self.row_counts_by_day.update(other.row_counts_by_day)
        self.unmapped_items |= other.unmapped_items
        self.label_votes += other.label_votes

    def to_manifest_rows(self) -> dict[str, int]:
        """Return the manifest's ``rows``. A count of skipped lines or baskets is omitted if it is 0."""
        counts = {"read": self.line_count}
        if self.keyless_line_count:
            counts["without_key"] = self.keyless_line_count
        if self.oversized_basket_count:
            counts["oversized_baskets"] = self.oversized_basket_count
        return counts


_INTEGER_FIELDS = tuple(metric.name for metric in fields(ScanMetrics) if metric.type == "int")
