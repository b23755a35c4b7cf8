"""Sort and search a span ``[start, stop)`` of an array. Numba's own functions take seconds to compile.

``sort_span`` is a Shell sort. ``sort_distinct_span`` makes no comparisons: it sets one bit for each value
and reads the bits back in order. A second bitmap marks the words of the first that are in use, so that
empty words are skipped.
"""

import numpy as np

from armspark.kernels.arrays import WORD_BITS, WORD_MASK, WORD_SHIFT, Int32Array, UInt64Array
from armspark.kernels.jit import compile_helper, compile_kernel, popcount

_MAX_INSERTION_SORT_LENGTH = 16
# A Shell sort is faster than the bitmaps for fewer values than this, plus one for each so many summary words.
_MIN_BITMAP_SORT_LENGTH = 5
_SUMMARY_WORDS_PER_VALUE = 8
_SUMMARY_SHIFT = 2 * WORD_SHIFT  # one word of the summary bitmap covers 64 * 64 values


@compile_helper
def sort_span(values: Int32Array, start: int, stop: int) -> None:
    """Shell sort: an insertion sort for a typical basket, and well below quadratic for a very large one.

    Args:
        values: Updated: the span is sorted in ascending order. An int64 array is also accepted.
        start: Index of the span's first value.
        stop: Index after its last value.
    """
    gap = 1
    while gap * _MAX_INSERTION_SORT_LENGTH < stop - start:
        gap = 3 * gap + 1
    while gap:
        for source in range(start + gap, stop):
            value = values[np.uint64(source)]
            target = source
            while target - gap >= start and values[np.uint64(target - gap)] > value:
                values[np.uint64(target)] = values[np.uint64(target - gap)]
                target -= gap
            values[np.uint64(target)] = value
        gap //= 3


@compile_kernel
def sort_lists(lengths: Int32Array, values: Int32Array) -> None:
    """Sort each of several consecutive lists.

    Args:
        lengths: The number of values in each list.
        values: Updated: the concatenated lists, each sorted in ascending order.
    """
    start = 0
    for length in lengths:
        sort_span(values, start, start + length)
        start += length


def allocate_sort_buffers(max_value: int) -> tuple[UInt64Array, UInt64Array]:
    """Return the ``value_bits`` and ``summary_bits`` of ``sort_distinct_span``, for up to ``max_value``."""
    value_bits = np.zeros((max_value >> WORD_SHIFT) + 1, np.uint64)
    summary_bits = np.zeros((max_value >> _SUMMARY_SHIFT) + 1, np.uint64)
    return value_bits, summary_bits


@compile_helper
def sort_distinct_span(
    values: Int32Array, start: int, stop: int, value_bits: UInt64Array, summary_bits: UInt64Array
) -> None:
    """Sort a span of distinct, non-negative values.

    For example, 3 and 130 set bit 3 of ``value_bits[0]`` and bit 2 of ``value_bits[2]``, and so bits 0 and 2
    of ``summary_bits[0]``.

    Args:
        values: Updated: the span is sorted in ascending order.
        start: Index of the span's first value.
        stop: Index after its last value.
        value_bits: Scratch, all 0 before and after: one bit for each possible value.
        summary_bits: Scratch, all 0 before and after: one bit for each word of ``value_bits``.
    """
    if stop - start < _MIN_BITMAP_SORT_LENGTH + len(summary_bits) // _SUMMARY_WORDS_PER_VALUE:
        sort_span(values, start, stop)
        return

    one = np.uint64(1)
    for index in range(start, stop):
        value = np.uint64(values[np.uint64(index)])
        value_word_index = value >> np.uint64(WORD_SHIFT)
        value_bits[value_word_index] |= one << (value & np.uint64(WORD_MASK))
        summary_bits[value >> np.uint64(_SUMMARY_SHIFT)] |= one << (value_word_index & np.uint64(WORD_MASK))

    # popcount(~x & (x - 1)) is the index of the lowest 1 bit of x, and x & (x - 1) clears that bit.
    write_index = start
    for summary_index in range(len(summary_bits)):
        summary_word = summary_bits[summary_index]
        summary_bits[summary_index] = 0
        while summary_word:
            word_index = WORD_BITS * summary_index + popcount(~summary_word & (summary_word - one))
            word = value_bits[word_index]
            value_bits[word_index] = 0
            while word:
                values[np.uint64(write_index)] = WORD_BITS * word_index + popcount(~word & (word - one))
                word &= word - one
                write_index += 1
            summary_word &= summary_word - one


@compile_helper
def is_in_sorted_span(values: Int32Array, start: int, stop: int, target: int) -> bool:
    """Search a span by bisection.

    Args:
        values: Ascending within the span.
        start: Index of the span's first value.
        stop: Index after its last value. It must be greater than ``start``.
        target: The value to find.

    Returns:
        True if the span contains ``target``.
    """
    while stop - start > 1:
        middle = (start + stop) >> 1
        if values[middle] <= target:
            start = middle
        else:
            stop = middle
    return values[start] == target
