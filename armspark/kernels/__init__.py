"""Numba functions on flat NumPy arrays. This package imports neither Spark nor the configuration.

A *kernel* is a compiled function that Python calls, and a *helper* is one that only kernels call. Both
write to arrays that the caller allocates, and neither checks bounds. In their docstrings, an argument is
read-only unless it is marked "Output", "Updated" or "Scratch". A range ``[start, stop)`` excludes ``stop``.

Terms:
    line: One item of one basket.
    code: An item's number within one batch or one projection.
    rank: A frequent item's number within its segment: 1 for the most frequent item.
    entry: A frequent item of one segment, numbered from 0 across all segments of a run.
    row: A basket as a 0 followed by its ranks in ascending order. See ``itemsets.prefixes``.
    root: The rarest item of an itemset, which is the one with the highest rank.
    freq: The number of baskets that contain an itemset, as in the output column of that name.

Idioms in compiled code, all for speed:
    ``array[np.uint64(index)]``: An unsigned index omits Numba's test for a negative one. So does uint32.
    ``count += condition``: A value is always written, and kept only if the condition is true. This
        replaces a branch that the processor cannot predict, and often needs one spare array element.
    ``to_int64(value)``: Gives a helper the same argument types at every call, so that it is compiled once.
"""
