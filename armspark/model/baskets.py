"""The assembled baskets of one shuffle bucket."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armspark.kernels.arrays import (
    Int32Array,
    Int64Array,
    downcast_integers,
    lengths_to_offsets,
    try_cast_to_int32,
)
from armspark.model.scan_metrics import ScanMetrics

NO_PERIOD = 2**31 - 1  # the period of a basket without a date; it is greater than any day number

_COMPACT_HASH_SHIFT = np.uint64(64 - 16)  # keeps the top 16 bits of a hash


@dataclass(frozen=True)
class Baskets:
    """Baskets in columnar form, grouped by segment.

    A *line* is one item of one basket. The lines of basket ``n`` are those from ``offsets[n]`` up to
    ``offsets[n + 1]``.

    Attributes:
        keys: One row per basket, with the columns ``segment_0``, ``segment_1``, ... and then ``key_0``, ...
        key_hashes: Per basket, the 64-bit hash of its row in ``keys``.
        sizes: Per basket, its number of lines.
        item_codes: Per line, an index into ``items``. A basket's codes are distinct and unordered.
        items: The distinct items that ``item_codes`` refer to.
        segment_columns: One array per segment column, with one value for each segment in this bucket.
        segment_offsets: The index of each segment's first basket, followed by the number of baskets.
        metrics: What the scan and the assembly counted for this bucket.
        line_values: Per line, its value in units of 1 / ``VALUE_SCALE``. None without ``input.value``.
        customers: Per basket, its customer or null. None without ``input.customer``.
        periods: Per basket, the first day of its period in days since 1970-01-01, or ``NO_PERIOD``. None
            without ``input.period``.
        ungrouped_sizes: Per basket, its size before ``catalogue.levels`` added groups. None without it.

    Example:
        Receipt 7 has tea and milk, and receipt 8 has milk.

        >>> baskets = Baskets(
        ...     keys=pa.table({"key_0": [7, 8]}),
        ...     key_hashes=np.zeros(2, np.uint64),
        ...     sizes=np.array([2, 1]),
        ...     item_codes=np.array([0, 1, 1]),
        ...     items=pa.array(["tea", "milk"]),
        ...     segment_columns=[],
        ...     segment_offsets=np.array([0, 2]),
        ...     metrics=ScanMetrics(),
        ... )
        >>> pa.ListArray.from_arrays(baskets.offsets, baskets.items.take(baskets.item_codes)).to_pylist()
        [['tea', 'milk'], ['milk']]
    """

    keys: pa.Table
    key_hashes: NDArray[np.unsignedinteger]
    sizes: NDArray[np.integer]
    item_codes: NDArray[np.integer]
    items: pa.Array
    segment_columns: list[pa.Array]
    segment_offsets: Int64Array
    metrics: ScanMetrics
    line_values: NDArray[np.integer] | None = None
    customers: pa.Array | None = None
    periods: Int32Array | None = None
    ungrouped_sizes: NDArray[np.integer] | None = None

    @property
    def original_sizes(self) -> NDArray[np.integer]:
        """The number of items in each basket, without the groups that ``catalogue.levels`` added."""
        return self.sizes if self.ungrouped_sizes is None else self.ungrouped_sizes

    @property
    def offsets(self) -> Int64Array:
        """The index of each basket's first line, followed by the number of lines. It is not cached."""
        return lengths_to_offsets(self.sizes)

    def to_compact(self) -> Baskets:
        """Return only what counting needs, in the narrowest integer types.

        The result has no keys, only the top 16 bits of their hashes, and no metrics but the checksum.
        """
        return replace(
            self,
            keys=pa.table({}),
            key_hashes=(self.key_hashes >> _COMPACT_HASH_SHIFT).astype(np.uint16),
            sizes=downcast_integers(self.sizes),
            item_codes=downcast_integers(self.item_codes),
            line_values=None if self.line_values is None else try_cast_to_int32(self.line_values),
            metrics=ScanMetrics(checksum=self.metrics.checksum),
        )
