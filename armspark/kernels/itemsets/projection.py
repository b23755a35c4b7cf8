"""Project rows on a root: from each row that contains the root, keep the items that precede it.

One pass over the rows indexes the prefixes of all roots. To project on one root, its prefixes are copied
together, their items are counted, and the items that are frequent with the root get new codes from 1. The
result has the format of the input, so it can be projected again. An *item* here is a number in the input
rows: a rank at the top level, and a code of the enclosing projection below it.

Copying a very large basket once for each of its items would take quadratic time. So a limited number of
oversized prefixes are not copied, but probed by binary search for the items that can still be frequent.
"""

from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import Int32Array, Int64Array, lengths_to_offsets, to_int64
from armspark.kernels.itemsets.related_pairs import RelatedPairs, are_related
from armspark.kernels.jit import compile_helper, compile_kernel, prefetch
from armspark.kernels.lists import count_occurrences
from armspark.kernels.sorting import is_in_sorted_span, sort_span

OVERSIZED_PREFIX_LENGTH = 2048  # a longer prefix is probed instead of copied
MAX_OVERSIZED_PREFIXES = 64  # for one root; further ones are copied
PREFETCH_DISTANCE = 12  # loop iterations between the prefetch of a prefix and its use
_MIN_PROJECTED_ROW_LENGTH = 3  # the leading 0 and two items


class PrefixIndex(NamedTuple):
    """For each root, the prefixes that precede it in the rows. A prefix without items is not indexed.

    A prefix starts with its row's 0, and the element after its end is the root.

    Example:
        Root 3 has the prefixes ``rows[0:2] = [0, 1]`` and ``rows[3:6] = [0, 1, 2]``:

        >>> rows = np.array([0, 1, 3, 0, 1, 2, 3], np.int32)
        >>> prefixes = build_prefix_index(rows, np.array([3], np.int32), count_rows_per_rank(rows, 3))
        >>> prefixes.spans.tolist(), int(prefixes.root_start[3]), int(prefixes.root_stop[3])
        ([0, 2, 3, 6], 0, 2)

    Attributes:
        rows: The concatenated rows.
        spans: Prefix ``p`` is ``rows[spans[2 * p]:spans[2 * p + 1]]``.
        root_start: For each item, the number of its first prefix. A last element is the total capacity.
        root_stop: For each item, the number after that of its last prefix.
    """

    rows: Int32Array
    spans: Int32Array
    root_start: Int64Array
    root_stop: Int64Array


class ProjectionBuffers(NamedTuple):
    """The projection on one root, and the working memory to compute it.

    Example:
        Root 5 has the prefixes ``[0, 2, 4]``, ``[0, 1, 2, 4]`` and ``[0, 2]``, and ``min_count`` is 2. Item 1
        is infrequent, so ``item_of_code[1:3]`` is ``[2, 4]`` and ``freq_of_code[1:3]`` is ``[3, 2]``.
        ``rows`` starts with ``[0, 1, 2, 0, 1, 2]``; the third prefix is dropped because it contains no pair.

    Attributes:
        rows: The projected rows, in codes.
        freq: For each item, the number of prefixes that contain it. All 0 between roots.
        code_of_item: For each item, its code or -1. Between roots all are -1, except that 0 maps to 0.
        item_of_code: For each code from 1, an item that is frequent with the root, in ascending order.
        freq_of_code: For each code from 1, the number of rows that contain both its item and the root.
        oversized_prefixes: The numbers of the prefixes that are probed instead of copied.
    """

    rows: Int32Array
    freq: Int32Array
    code_of_item: Int32Array
    item_of_code: Int32Array
    freq_of_code: Int64Array
    oversized_prefixes: Int64Array


def validate_rows(rows: Int32Array, max_rank: int) -> None:
    """Check rows before they reach compiled code, which has no bounds checks.

    Raises:
        ValueError: If ``rows`` has 2**31 elements or more, or a rank above ``max_rank``.
    """
    highest_rank = rows.max(initial=0)
    if len(rows) >= 2**31 or highest_rank > max_rank:
        raise ValueError(
            f"rows must contain fewer than 2**31 ranks and none above {max_rank}, "
            f"but contains {len(rows):,} ranks, of which the highest is {highest_rank}."
        )


def count_rows_per_rank(rows: Int32Array, max_rank: int) -> Int64Array:
    """Validate ``rows``, and count those with each rank up to ``max_rank``. Rank 0 counts all rows."""
    validate_rows(rows, max_rank)
    return count_occurrences(rows, max_rank + 1)


def build_prefix_index(rows: Int32Array, roots: Int32Array, row_counts: Int64Array) -> PrefixIndex:
    """Index the prefixes of some roots.

    Args:
        rows: The concatenated rows.
        roots: The items to index. All others get no prefixes.
        row_counts: The result of ``count_rows_per_rank`` for ``rows``.
    """
    capacities = np.zeros_like(row_counts)
    capacities[roots] = row_counts[roots]
    root_start = lengths_to_offsets(capacities)
    prefixes = PrefixIndex(
        rows=rows,
        spans=np.empty(2 * root_start[-1], np.int32),
        root_start=root_start,
        root_stop=root_start[:-1].copy(),
    )
    fill_prefix_spans(prefixes)
    return prefixes


def allocate_projection(rows_length: int, item_count: int) -> ProjectionBuffers:
    """Allocate buffers to project rows of ``rows_length`` elements in all, with items 1 to ``item_count``."""
    code_of_item = np.full(item_count + 1, -1, np.int32)
    code_of_item[0] = 0
    return ProjectionBuffers(
        rows=np.empty(rows_length + 1, np.int32),
        freq=np.zeros(item_count + 1, np.int32),
        code_of_item=code_of_item,
        item_of_code=np.zeros(item_count + 1, np.int32),
        freq_of_code=np.zeros(item_count + 1, np.int64),
        oversized_prefixes=np.empty(MAX_OVERSIZED_PREFIXES, np.int64),
    )


@compile_kernel
def fill_prefix_spans(prefixes: PrefixIndex) -> None:
    """Record, in one pass over the rows, each prefix of each item that has capacity in the index.

    Args:
        prefixes: Updated: ``spans`` is written, and ``root_stop``, which must start equal to ``root_start``,
            is advanced.
    """
    rows, spans, root_start, root_stop = prefixes
    row_start = 0
    for index in range(len(rows)):
        item = np.uint32(rows[index])
        row_start = index if item == 0 else row_start
        if index > row_start + 1 and root_stop[item] < root_start[item + 1]:
            spans[np.uint64(2 * root_stop[item])] = row_start
            spans[np.uint64(2 * root_stop[item] + 1)] = index
            root_stop[item] += 1


@compile_helper
def project_on_root(
    prefixes: PrefixIndex,
    root: int,
    min_count: int,
    rank_of_item: Int32Array,
    related_pairs: RelatedPairs,
    projection: ProjectionBuffers,
) -> tuple[int, int]:
    """Write the prefixes of a root in new codes, with only the items that are frequent with the root.

    Args:
        prefixes: The index of the rows.
        root: The item to project on.
        min_count: The minimum number of prefixes that must contain an item.
        rank_of_item: The rank of each item.
        related_pairs: Items that are related to the root are removed.
        projection: Output: ``rows``, ``item_of_code`` and ``freq_of_code``. The other fields are scratch.

    Returns:
        The number of elements written to ``projection.rows``, and the number of codes.
    """
    # With fewer than min_count prefixes deferred, each frequent item occurs in a prefix that was copied.
    max_oversized_count = min(min_count - 1, MAX_OVERSIZED_PREFIXES)
    rows_length, oversized_count = _gather_prefixes(prefixes, root, max_oversized_count, projection)
    candidate_count = _find_candidate_items(rows_length, min_count - oversized_count, projection)
    for index in range(oversized_count):
        prefix = projection.oversized_prefixes[index]
        rows_length = _probe_oversized_prefix(prefixes, prefix, candidate_count, rows_length, projection)

    code_count = 0
    for index in range(1, candidate_count + 1):
        item = projection.item_of_code[index]
        if projection.freq[item] >= min_count and not are_related(
            related_pairs, rank_of_item[root], rank_of_item[item]
        ):
            code_count += 1
            projection.item_of_code[code_count] = item
            projection.freq_of_code[code_count] = projection.freq[item]
            projection.code_of_item[item] = code_count

    rows_length = _encode_projected_rows(rows_length, projection)
    for code in range(1, code_count + 1):
        projection.code_of_item[projection.item_of_code[code]] = -1
    return rows_length, code_count


@compile_helper
def _gather_prefixes(
    prefixes: PrefixIndex, root: int, max_oversized_count: int, projection: ProjectionBuffers
) -> tuple[int, int]:
    """Concatenate the prefixes of a root, and defer the oversized ones.

    Args:
        prefixes: The index of the rows.
        root: The item whose prefixes are copied.
        max_oversized_count: The maximum number of prefixes to defer.
        projection: Output: ``rows`` and ``oversized_prefixes``.

    Returns:
        The number of elements written to ``projection.rows``, and the number of deferred prefixes.
    """
    rows, spans, root_start, root_stop = prefixes
    rows_length = 0
    oversized_count = 0
    for prefix in range(root_start[root], root_stop[root]):
        if prefix + PREFETCH_DISTANCE < root_stop[root]:
            prefetch(rows, spans[2 * (prefix + PREFETCH_DISTANCE)])
        start = spans[2 * prefix]
        stop = spans[2 * prefix + 1]
        if stop - start > OVERSIZED_PREFIX_LENGTH and oversized_count < max_oversized_count:
            projection.oversized_prefixes[oversized_count] = prefix
            oversized_count += 1
        else:
            for index in range(start, stop):
                projection.rows[np.uint64(rows_length)] = rows[np.uint64(index)]
                rows_length += 1
    return rows_length, oversized_count


@compile_helper
def _find_candidate_items(rows_length: int, min_count: int, projection: ProjectionBuffers) -> int:
    """Count the items of the gathered prefixes, and list those that occur often enough.

    Args:
        rows_length: The number of elements in use in ``projection.rows``.
        min_count: The number of occurrences that makes an item a candidate, at least 1.
        projection: Updated: ``freq`` gets the counts, and ``item_of_code[1:]`` the ascending candidates.

    Returns:
        The number of candidates.
    """
    candidate_count = 0
    for index in range(rows_length):
        item = np.uint32(projection.rows[index])
        projection.freq[item] += 1
        if projection.freq[item] == min_count and item:
            candidate_count += 1
            projection.item_of_code[candidate_count] = item
    sort_span(projection.item_of_code, to_int64(1), candidate_count + 1)
    return candidate_count


@compile_helper
def _probe_oversized_prefix(
    prefixes: PrefixIndex, prefix: int, candidate_count: int, rows_length: int, projection: ProjectionBuffers
) -> int:
    """Append a row with the candidates that an oversized prefix contains. No other item can be frequent.

    Args:
        prefixes: The index of the rows.
        prefix: The number of the oversized prefix.
        candidate_count: The number of candidates in ``projection.item_of_code[1:]``.
        rows_length: The number of elements in use in ``projection.rows``.
        projection: Updated: ``rows`` and ``freq``.

    Returns:
        The new number of elements in use.
    """
    projection.rows[rows_length] = 0
    rows_length += 1
    for index in range(1, candidate_count + 1):
        item = projection.item_of_code[index]
        if is_in_sorted_span(prefixes.rows, prefixes.spans[2 * prefix], prefixes.spans[2 * prefix + 1], item):
            projection.freq[item] += 1
            projection.rows[rows_length] = item
            rows_length += 1
    return rows_length


@compile_helper
def _encode_projected_rows(rows_length: int, projection: ProjectionBuffers) -> int:
    """Replace each item by its code, remove the items without one, then remove the rows without a pair.

    The count of each single item is already known, so a row of one item is of no further use.

    Args:
        rows_length: The number of elements in use in ``projection.rows``.
        projection: Updated: ``rows`` is rewritten, and ``freq`` is reset to 0.

    Returns:
        The new number of elements in use.
    """
    rows = projection.rows
    encoded_length = 0
    for index in range(rows_length):
        item = np.uint32(rows[index])
        projection.freq[item] = 0
        rows[np.uint64(encoded_length)] = projection.code_of_item[item]
        encoded_length += projection.code_of_item[item] >= 0

    # Without branches: at the start of each row, rewind over the previous row if it is too short.
    write_index = 0
    row_start = 0
    for index in range(encoded_length):
        is_row_start = rows[index] == 0
        is_too_short = write_index - row_start < _MIN_PROJECTED_ROW_LENGTH
        write_index = row_start if is_row_start & is_too_short else write_index
        row_start = write_index if is_row_start else row_start
        rows[np.uint64(write_index)] = rows[index]
        write_index += 1
    return row_start if write_index - row_start < _MIN_PROJECTED_ROW_LENGTH else write_index
