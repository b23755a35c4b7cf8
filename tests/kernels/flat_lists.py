"""Lists of integers in the form that kernels take."""

import numpy as np

from armspark.kernels.arrays import lengths_to_offsets


def flatten_lists(lists):
    """Return the offsets and the concatenated values of ``lists``."""
    offsets = lengths_to_offsets(np.array([len(values) for values in lists], np.int64))
    return offsets, np.array([value for values in lists for value in values], np.int32)
