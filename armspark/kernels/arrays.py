"""The array types that kernels take, all one-dimensional and contiguous, and plain NumPy utilities.

A sequence of variable-length lists is stored as in Arrow: one array of all values, and an array of offsets
such that list ``n`` is ``values[offsets[n]:offsets[n + 1]]``.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
UInt8Array = NDArray[np.uint8]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
UInt64Array = NDArray[np.uint64]
Float64Array = NDArray[np.float64]

# Numba compiles a helper again for each combination of integer types, literals included, that it is called
# with. Callers convert to 64 bits to avoid that.
to_int64: Any = np.int64

# A bitmap is an array of uint64 words. Bit ``b`` is bit ``b & WORD_MASK`` of word ``b >> WORD_SHIFT``, and
# ``n`` bits need ``(n + WORD_MASK) >> WORD_SHIFT`` words.
WORD_BITS = 64
WORD_SHIFT = 6
WORD_MASK = WORD_BITS - 1

# ``high << 32 | low`` packs two integers into one int64 sort key, and ``key & LOW_32_BITS`` is ``low``.
LOW_32_BITS = 0xFFFFFFFF

_SIGNIFICANT_DIGITS = 14
_MAX_EXACT_POWER_OF_TEN = 22  # 10.0 ** 23 is not exact in a float64
_SPLITMIX64_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))  # (shift, multiplier)
_SPLITMIX64_FINAL_SHIFT = 31


def lengths_to_offsets(lengths: NDArray[np.integer]) -> Int64Array:
    """Return the start of each of the consecutive lists with these ``lengths``, then the end of the last.

    Example:
        >>> lengths_to_offsets(np.array([2, 0, 3])).tolist()
        [0, 2, 2, 5]
    """
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def try_cast_to_int32(values: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return the signed integers ``values`` as int32 if all of them fit, and otherwise unchanged."""
    if values.itemsize == 4 or (values.min(initial=0) >= -(2**31) and values.max(initial=0) < 2**31):
        return values.astype(np.int32, copy=False)
    return values


def round_significant_digits(values: Float64Array) -> Float64Array:
    """Round ``values`` to 14 significant digits, so that a sum of fractions that equals 1.2 gives 1.2."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = 10.0 ** np.clip(
            _SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.abs(values))), 0, _MAX_EXACT_POWER_OF_TEN
        )
        # Adding 0.0 converts -0.0 to 0.0.
        return np.where(scale > 1, np.rint(values * scale) / scale, values) + 0.0


def downcast_integers(values: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return the non-negative ``values`` in the smallest type that holds them, to send fewer bytes."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def iter_group_rows(group_of_row: NDArray[np.integer]) -> Iterator[tuple[int, Int64Array]]:
    """Group row indices by a key.

    Args:
        group_of_row: The non-negative group of each row.

    Yields:
        Each group that has rows, in ascending order, with the ascending indices of its rows.
    """
    # For types of up to 16 bits, NumPy's stable sort is a radix sort.
    sorted_rows = np.argsort(downcast_integers(group_of_row), kind="stable")
    group_offsets = lengths_to_offsets(np.bincount(group_of_row))
    for group in np.flatnonzero(np.diff(group_offsets)).tolist():
        yield group, sorted_rows[group_offsets[group] : group_offsets[group + 1]]


def merge_list_columns(
    columns: Sequence[tuple[NDArray[np.integer], NDArray[np.integer]]],
) -> tuple[Int64Array, Int32Array]:
    """Merge several columns of lists, row by row, into one column of sorted lists.

    Args:
        columns: For each column, the length of each row's list and the concatenated values, which are in
            ``[0, 2**31)``. All columns have the same number of rows.

    Returns:
        The offsets and the values of the merged lists. Duplicates are kept.
    """
    sort_keys = [np.arange(len(lengths)).repeat(lengths) << 32 | values for lengths, values in columns]
    # The cast keeps the low 32 bits of each key, which are the value.
    merged_values = np.sort(np.concatenate(sort_keys), kind="stable").astype(np.int32)
    merged_lengths = np.sum([lengths for lengths, _ in columns], axis=0)
    return lengths_to_offsets(merged_lengths), merged_values


def mix_hashes(hashes: UInt64Array) -> None:
    """Apply SplitMix64's finalizer to ``hashes`` in place, so that each bit depends on all input bits.

    Stored runs contain these hashes, so the result must not change.
    """
    for shift, multiplier in _SPLITMIX64_ROUNDS:
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(multiplier)
    hashes ^= hashes >> np.uint64(_SPLITMIX64_FINAL_SHIFT)


def map_hashes_to_buckets(hashes: UInt64Array, bucket_count: int) -> Int32Array:
    """Divide the uint64 range into ``bucket_count`` equal ranges, and return that of each of ``hashes``."""
    return ((hashes >> np.uint64(32)) * np.uint64(bucket_count) >> np.uint64(32)).astype(np.int32)
