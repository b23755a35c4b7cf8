"""The reducer that pass 2 and the aggregation pass share."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

KeyedArray = tuple[int, NDArray[np.integer]]


def sum_arrays_by_key(keyed_arrays: Iterator[KeyedArray]) -> Iterator[KeyedArray]:
    """Yield each key of ``keyed_arrays`` once, with the elementwise sum of its arrays.

    Sums are computed in 64 bits. The input arrays are not modified.
    """
    totals: dict[int, NDArray[np.integer]] = {}
    for key, array in keyed_arrays:
        if key in totals:
            totals[key] = np.add(totals[key], array, dtype=np.int64)
        else:
            totals[key] = array
    yield from totals.items()
