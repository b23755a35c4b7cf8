"""Match the names that a user types against items, labels and segment values."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyarrow as pa

from armspark.arrow import map_distinct_values
from armspark.kernels.arrays import BoolArray
from armspark.results.formatting import format_value
from armspark.results.list_columns import get_parent_indices


def matches_any_text(value: Any, texts: Collection[str]) -> bool:
    """Return True if ``value``, formatted as a user types it, is one of ``texts``."""
    return format_value(value) in texts


def matches_label(label: str | None, name: str) -> bool:
    """Return True if ``label`` equals ``name``, ignoring case."""
    return label is not None and label.casefold() == name.casefold()


def mark_matching_values(values: pa.Array, predicate: Callable[[Any], bool]) -> BoolArray:
    """Mark the ``values`` that satisfy ``predicate``, which is called once for each distinct value."""
    return map_distinct_values(values, predicate, pa.bool_()).to_numpy(zero_copy_only=False)


def mark_matching_rows(column: pa.Array, predicate: Callable[[Any], bool]) -> BoolArray:
    """Mark the rows whose value in ``column`` satisfies ``predicate``. For a list, any element may."""
    if not pa.types.is_list(column.type):
        return mark_matching_values(column, predicate)
    is_matching_element = mark_matching_values(column.flatten(), predicate)
    matching_rows = get_parent_indices(column)[is_matching_element]
    return np.bincount(matching_rows, minlength=len(column)) > 0
