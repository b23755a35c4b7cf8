"""Regroup, deduplicate, renumber and count lists of item codes, each in linear time.

List ``n`` is ``codes[offsets[n]:offsets[n + 1]]``, and the code -1 is a null item. For example, the lists
``[2, 0]``, ``[]`` and ``[null, 1, 1]`` have ``offsets = [0, 2, 2, 5]`` and ``codes = [2, 0, -1, 1, 1]``.

Regrouping is a counting sort. Deduplication records where each code last occurred, and so needs no sort.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from armspark.kernels.arrays import Int32Array, Int64Array, UInt8Array, UInt64Array, lengths_to_offsets
from armspark.kernels.jit import compile_kernel

_INT32_BYTES = 4
_FNV_OFFSET_BASIS = 0xCBF29CE484222325
_FNV_PRIME = 0x100000001B3


def regroup_codes(
    offsets: Int64Array, codes: Int32Array, group_of_list: Int32Array, group_count: int
) -> tuple[Int64Array, Int32Array]:
    """Concatenate the lists of each group, in their original order.

    Args:
        offsets: The bounds of each list in ``codes``.
        codes: The concatenated lists.
        group_of_list: The group of each list, in ``[0, group_count)``.
        group_count: The number of groups.

    Returns:
        The offsets and the codes of one list for each group.

    Example:
        >>> codes = np.array([7, 8, 9, 5], np.int32)
        >>> offsets, codes = regroup_codes(np.array([0, 2, 3, 4]), codes, np.array([1, 0, 1], np.int32), 2)
        >>> offsets.tolist(), codes.tolist()
        ([0, 1, 4], [9, 7, 8, 5])
    """
    lengths = np.bincount(group_of_list, weights=np.diff(offsets), minlength=group_count).astype(np.int64)
    group_offsets = lengths_to_offsets(lengths)
    grouped_codes = np.empty_like(codes)
    scatter_lists(offsets, codes, group_of_list, group_offsets[:-1].copy(), grouped_codes)
    return group_offsets, grouped_codes


def regroup_values(
    offsets: Int64Array, values: NDArray[np.integer], group_of_list: Int32Array, group_count: int
) -> NDArray[np.integer]:
    """Reorder one value for each code, in the same way as ``regroup_codes`` reorders the codes.

    Args:
        offsets: The bounds of each list in ``values``.
        values: Integers of 32 or 64 bits.
        group_of_list: The group of each list, in ``[0, group_count)``.
        group_count: The number of groups.

    Returns:
        The reordered values, of the same type.
    """
    words_per_value = values.itemsize // _INT32_BYTES
    _, words = regroup_codes(offsets * words_per_value, values.view(np.int32), group_of_list, group_count)
    return words.view(values.dtype)


def deduplicate_lists(
    offsets: Int64Array, codes: Int32Array, values: NDArray[np.integer] | None, code_count: int
) -> tuple[Int64Array, Int32Array, NDArray[np.integer] | None]:
    """Remove duplicates and nulls from each list, and sum the values of duplicates.

    The arrays are overwritten, so the caller must use only the returned ones afterwards.

    Args:
        offsets: The bounds of each list in ``codes``, starting at 0.
        codes: The concatenated lists, with codes in ``[-1, code_count)``.
        values: One value for each element of ``codes``, or None.
        code_count: The number of possible codes.

    Returns:
        The new offsets, codes and values. The values are int32 if no sum can overflow, and otherwise int64.
    """
    if values is None:
        deduplicate_codes(offsets, codes, np.full(code_count, -1, np.int32))
        return offsets, codes[: offsets[-1]], None

    max_list_length = int(np.diff(offsets).max(initial=0))
    max_magnitude = max(-int(values.min(initial=0)), int(values.max(initial=0)))
    index_of_code = np.full(code_count, -1, np.int64)
    sums: NDArray[Any]
    # Prices nearly always fit 32 bits, even when summed, and widening them takes longer than summing them.
    if max_magnitude * max_list_length < 2**31:
        sums = values.astype(np.int32, copy=False)
        deduplicate_and_sum_codes(offsets, codes, sums, np.empty(0, np.int64), index_of_code)
    else:
        sums = values.astype(np.int64, copy=False)
        deduplicate_and_sum_codes(offsets, codes, np.empty(0, np.int32), sums, index_of_code)
    return offsets, codes[: offsets[-1]], sums[: offsets[-1]]


def count_occurrences(codes: Int32Array, code_count: int) -> Int64Array:
    """Return the number of times that each code in ``[0, code_count)`` occurs in ``codes``."""
    counts = np.zeros(code_count, np.int64)
    accumulate_code_counts(codes, counts)
    return counts


@compile_kernel
def hash_texts(offsets: Int64Array, text_bytes: UInt8Array, hashes: UInt64Array) -> None:
    """Compute the 64-bit FNV-1a hash of each string, which is the same on every machine and in every run.

    Args:
        offsets: The bounds of each string in ``text_bytes``.
        text_bytes: The concatenated strings.
        hashes: Output: one hash for each string.
    """
    for text_index in range(len(hashes)):
        state = np.uint64(_FNV_OFFSET_BASIS)
        for index in range(offsets[text_index], offsets[text_index + 1]):
            state = (state ^ np.uint64(text_bytes[np.uint64(index)])) * np.uint64(_FNV_PRIME)
        hashes[text_index] = state


@compile_kernel
def sum_list_values(
    offsets: Int64Array, codes: Int32Array, value_of_code: UInt64Array, sums: UInt64Array
) -> None:
    """Sum the values of the codes in each list, modulo 2**64.

    Args:
        offsets: The bounds of each list in ``codes``.
        codes: The concatenated lists.
        value_of_code: One value for each code. The code -1 takes the last one.
        sums: Output: one sum for each list.
    """
    for list_index in range(len(sums)):
        total = np.uint64(0)
        for index in range(offsets[list_index], offsets[list_index + 1]):
            total += value_of_code[codes[np.uint64(index)]]
        sums[list_index] = total


@compile_kernel
def scatter_lists(
    offsets: Int64Array,
    codes: Int32Array,
    group_of_list: Int32Array,
    group_cursors: Int64Array,
    grouped_codes: Int32Array,
) -> None:
    """Append each list to its group. This is the scatter phase of a counting sort.

    Args:
        offsets: The bounds of each list in ``codes``.
        codes: The concatenated lists.
        group_of_list: The group of each list.
        group_cursors: Updated: for each group, the index in ``grouped_codes`` of its next code.
        grouped_codes: Output, as long as ``codes``.
    """
    for list_index in range(len(group_of_list)):
        write_index = group_cursors[group_of_list[list_index]]
        for index in range(offsets[list_index], offsets[list_index + 1]):
            grouped_codes[np.uint64(write_index)] = codes[np.uint64(index)]
            write_index += 1
        group_cursors[group_of_list[list_index]] = write_index


@compile_kernel
def scatter_non_null_codes(
    offsets: Int64Array,
    codes: Int32Array,
    value_words: Int32Array,
    group_of_list: Int32Array,
    group_cursors: Int64Array,
    new_lengths: Int32Array,
    grouped_codes: Int32Array,
    grouped_value_words: Int32Array,
) -> None:
    """Like ``scatter_lists``, but drop the code -1, and move a value with each code if there are values.

    Args:
        offsets: The bounds of each list in ``codes``.
        codes: The concatenated lists.
        value_words: The values viewed as int32: 0, 1 or 2 words for each element of ``codes``.
        group_of_list: The group of each list.
        group_cursors: Updated: for each group, the index in ``grouped_codes`` of its next code.
        new_lengths: Output: the length of each list without its nulls.
        grouped_codes: Output. Each group needs capacity for all its codes, nulls included.
        grouped_value_words: Output, as long as ``value_words``.
    """
    words_per_value = len(value_words) // max(1, len(codes))
    for list_index in range(len(group_of_list)):
        write_start = group_cursors[group_of_list[list_index]]
        write_index = write_start
        for index in range(offsets[list_index], offsets[list_index + 1]):
            grouped_codes[np.uint64(write_index)] = codes[np.uint64(index)]
            if words_per_value:
                first_word = value_words[np.uint64(words_per_value * index)]
                grouped_value_words[np.uint64(words_per_value * write_index)] = first_word
            if words_per_value == 2:
                grouped_value_words[np.uint64(2 * write_index + 1)] = value_words[np.uint64(2 * index + 1)]
            write_index += codes[np.uint64(index)] >= 0
        group_cursors[group_of_list[list_index]] = write_index
        new_lengths[list_index] = write_index - write_start


@compile_kernel
def renumber_codes(codes: Int32Array, new_code_of_old: Int32Array, old_code_of_new: Int32Array) -> int:
    """Renumber the codes from 0, in the order of their first occurrence.

    Args:
        codes: Updated: each code but -1 is replaced by its new code.
        new_code_of_old: Scratch, all -1 before and after: one element for each old code.
        old_code_of_new: Output: the old code of each new code.

    Returns:
        The number of distinct codes, not counting -1.
    """
    distinct_count = 0
    for index in range(len(codes)):
        old_code = codes[index]
        if old_code >= 0:
            if new_code_of_old[old_code] < 0:
                new_code_of_old[old_code] = distinct_count
                old_code_of_new[distinct_count] = old_code
                distinct_count += 1
            codes[index] = new_code_of_old[old_code]
    for new_code in range(distinct_count):
        new_code_of_old[old_code_of_new[new_code]] = -1
    return distinct_count


@compile_kernel
def deduplicate_codes(offsets: Int64Array, codes: Int32Array, last_list_of_code: Int32Array) -> None:
    """Remove duplicates and the code -1 from each list. The first occurrence of a code is kept.

    Args:
        offsets: Updated: the bounds of each list in ``codes``, starting at 0.
        codes: Updated: the remaining codes are moved to ``codes[:offsets[-1]]``.
        last_list_of_code: Scratch, all -1 before: for each code, the last list that contained it.
    """
    write_index = 0
    list_start = 0
    for list_index in range(len(offsets) - 1):
        for index in range(list_start, offsets[list_index + 1]):
            code = codes[np.uint64(index)]
            if code >= 0 and last_list_of_code[code] != list_index:
                last_list_of_code[code] = list_index
                codes[np.uint64(write_index)] = code
                write_index += 1
        list_start = offsets[list_index + 1]
        offsets[list_index + 1] = write_index


@compile_kernel
def deduplicate_and_sum_codes(
    offsets: Int64Array,
    codes: Int32Array,
    int32_values: Int32Array,
    int64_values: Int64Array,
    index_of_code: Int64Array,
) -> None:
    """Like ``deduplicate_codes``, but also sum the values of duplicates.

    A kernel has one signature, so there is a parameter for each type of values. One of the two is empty.

    Args:
        offsets: Updated: the bounds of each list in ``codes``, starting at 0.
        codes: Updated: the remaining codes are moved to ``codes[:offsets[-1]]``.
        int32_values: Updated: one value for each element of ``codes``, replaced by the sums.
        int64_values: Updated in the same way.
        index_of_code: Scratch, all -1 before: for each code, the index at which it was last written.
    """
    write_index = 0
    list_start = 0
    for list_index in range(len(offsets) - 1):
        write_start = write_index
        for index in range(list_start, offsets[list_index + 1]):
            code = codes[np.uint64(index)]
            if code < 0:
                continue
            is_duplicate = index_of_code[code] >= write_start
            if not is_duplicate:
                index_of_code[code] = write_index
                codes[np.uint64(write_index)] = code
                write_index += 1
            # Without a branch: add to the sum for a duplicate, and overwrite it otherwise.
            target = np.uint64(index_of_code[code])
            if len(int64_values):
                int64_values[target] = int64_values[np.uint64(index)] + int64_values[target] * is_duplicate
            else:
                int32_values[target] = int32_values[np.uint64(index)] + int32_values[target] * is_duplicate
        list_start = offsets[list_index + 1]
        offsets[list_index + 1] = write_index


@compile_kernel
def accumulate_code_counts(codes: Int32Array, counts: Int64Array) -> None:
    """Count the occurrences of each code.

    Args:
        codes: Indices into ``counts``.
        counts: Updated: incremented once for each occurrence.
    """
    for index in range(len(codes)):
        counts[codes[index]] += 1
