"""Count how often two items of one group are in the same basket, and how often that is expected.

A customer with ``n`` baskets, of which ``a`` contain one item and ``b`` the other, is expected to have both
in ``a * b / n`` baskets. A pair's expected count is the sum of these terms over all customers. The terms are
summed in fixed point, so that the result does not depend on their order.

Items are ranks here, numbered so that the ranks of a group are consecutive. Baskets and customers are both
encoded as ``RankRows``. The pairs are summed for one root at a time, so there is no table of all pairs.
"""

from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import Float64Array, Int32Array, Int64Array, UInt64Array, to_int64
from armspark.kernels.itemsets.projection import PREFETCH_DISTANCE, PrefixIndex
from armspark.kernels.jit import compile_helper, compile_kernel, prefetch
from armspark.kernels.sorting import sort_distinct_span
from armspark.kernels.tries.matching import EncodedBaskets

_FIXED_POINT_SCALE = float(1 << 30)

# The cells in which the pair of the current root and one lower rank is summed.
_FREQ_CELL = 0  # baskets that contain both
_CUSTOMER_CELL = 1  # customers who bought both
_EXPECTED_HIGH_CELL = 2  # the expected count, in units of 1 / _FIXED_POINT_SCALE
_EXPECTED_LOW_CELL = 3  # its remainder, in units of 1 / _FIXED_POINT_SCALE**2
CELLS_PER_RANK = 4


class RankRows(NamedTuple):
    """Rows that each have two or more ranks of one group, from one basket or from one customer.

    Example:
        A customer has 5 baskets, of which 3 contain rank 1 and 2 contain rank 4. One contains both. The
        customer's row and the row of that basket are:

        ranks     0  1  4    0  1  4
        counts    5  3  2    0  1  1

    Attributes:
        offsets: The bounds of each row in ``ranks`` and ``counts``.
        ranks: For each row, a 0 followed by its ranks in ascending order.
        counts: Parallel to ``ranks``. At the 0, the customer's number of baskets, or 0 in a basket's row. At
            a rank, the number of those baskets that contain it.
    """

    offsets: Int64Array
    ranks: Int32Array
    counts: Int32Array


class RankMapping(NamedTuple):
    """A numbering of the entries in which each group has consecutive ranks.

    Example:
        If the entries 0 and 2 are in group 0 and entry 1 is in group 1, ``rank_of_entry`` is ``[1, 3, 2]``
        and ``group_of_rank`` is ``[-1, 0, 0, 1]``.

    Attributes:
        rank_of_entry: The rank of each entry, from 1.
        group_of_rank: The group of each rank. Element 0 is not used.
    """

    rank_of_entry: Int32Array
    group_of_rank: Int32Array


class PairBuffer(NamedTuple):
    """The output of ``find_substitute_pairs``, with one element of each array for each pair.

    Attributes:
        higher_rank: The root of the pair.
        lower_rank: Its other item.
        freq: The number of baskets that contain both.
        customer_counts: The number of customers who bought both, in any baskets.
        expected_counts: The expected number of baskets that contain both.
    """

    higher_rank: Int32Array
    lower_rank: Int32Array
    freq: Int64Array
    customer_counts: Int64Array
    expected_counts: Float64Array


class PairThresholds(NamedTuple):
    """A prefilter that is slightly less strict than the settings, which apply to the rounded values.

    Attributes:
        min_customers: The minimum number of customers who bought both items.
        min_expected: The minimum expected count.
        max_ratio: The maximum ratio of the observed count to the expected count.
    """

    min_customers: int
    min_expected: float
    max_ratio: float


@compile_kernel
def write_basket_rows(
    baskets: EncodedBaskets,
    basket_order: Int32Array,
    owner_offsets: Int64Array,
    is_per_basket: bool,
    rank_mapping: RankMapping,
    count_of_rank: Int32Array,
    distinct_ranks: Int32Array,
    value_bits: UInt64Array,
    summary_bits: UInt64Array,
    output: RankRows,
) -> int:
    """Write the rows of each *owner*, which is either one basket or one customer within one segment.

    Args:
        baskets: Baskets in which no entry is -1.
        basket_order: Indices of baskets, with those of each owner adjacent.
        owner_offsets: The bounds of each owner in ``basket_order``.
        is_per_basket: True if each owner is a basket, and False if it is a customer.
        rank_mapping: The ranks and their groups.
        count_of_rank: Scratch, all 0 before and after, as long as ``rank_mapping.group_of_rank``.
        distinct_ranks: Scratch of the same length.
        value_bits: Scratch, from ``allocate_sort_buffers`` for the highest rank.
        summary_bits: Scratch, from the same call.
        output: Output, with capacity for one row for every two lines. Its first offset must already be 0.

    Returns:
        The number of rows written.
    """
    row_count = 0
    for owner in range(len(owner_offsets) - 1):
        distinct_count = 0
        for order_index in range(owner_offsets[owner], owner_offsets[owner + 1]):
            # Prefetch a later basket's offset, and the entries of a basket whose offset has been loaded.
            if order_index + PREFETCH_DISTANCE < len(basket_order):
                prefetch(baskets.offsets, to_int64(basket_order[order_index + PREFETCH_DISTANCE]))
                later_line = baskets.offsets[basket_order[order_index + PREFETCH_DISTANCE // 2]]
                if later_line < len(baskets.entries):
                    prefetch(baskets.entries, later_line)
            basket = basket_order[order_index]
            for line in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
                rank = np.uint32(rank_mapping.rank_of_entry[np.uint32(baskets.entries[np.uint64(line)])])
                distinct_ranks[distinct_count] = rank
                distinct_count += count_of_rank[rank] == 0
                count_of_rank[rank] += 1
        sort_distinct_span(distinct_ranks, to_int64(0), distinct_count, value_bits, summary_bits)
        basket_count = 0 if is_per_basket else owner_offsets[owner + 1] - owner_offsets[owner]
        row_count = append_group_rows(
            distinct_ranks,
            distinct_count,
            count_of_rank,
            basket_count,
            rank_mapping.group_of_rank,
            row_count,
            output,
        )
    return row_count


@compile_kernel
def write_rows_from_counts(
    ranks: Int32Array,
    count_of_rank: Int32Array,
    basket_count: int,
    group_of_rank: Int32Array,
    output: RankRows,
) -> int:
    """Write the rows of one customer whose baskets have already been counted.

    Args:
        ranks: The distinct ranks that the customer bought in one segment, in ascending order.
        count_of_rank: Updated: the number of the customer's baskets with each rank. Reset to 0 for ``ranks``.
        basket_count: The number of the customer's baskets in that segment.
        group_of_rank: The group of each rank.
        output: Output, with capacity for one row for every two ranks. Its first offset must already be 0.

    Returns:
        The number of rows written.
    """
    return append_group_rows(
        ranks, len(ranks), count_of_rank, basket_count, group_of_rank, to_int64(0), output
    )


@compile_helper
def append_group_rows(
    ranks: Int32Array,
    rank_count: int,
    count_of_rank: Int32Array,
    basket_count: int,
    group_of_rank: Int32Array,
    row_count: int,
    output: RankRows,
) -> int:
    """Append one row for each group in which a basket or a customer has two or more ranks.

    Args:
        ranks: Distinct ranks in ascending order.
        rank_count: The number of elements in use in ``ranks``.
        count_of_rank: Updated: the number of baskets with each rank. Reset to 0 for ``ranks``.
        basket_count: The customer's number of baskets, or 0 for a basket.
        group_of_rank: The group of each rank.
        row_count: The number of rows in use in ``output``.
        output: Updated.

    Returns:
        The new number of rows in use.
    """
    group_start = 0
    for group_stop in range(1, rank_count + 1):
        if group_stop == rank_count or group_of_rank[ranks[group_stop]] != group_of_rank[ranks[group_start]]:
            if group_stop - group_start > 1:
                write_index = output.offsets[row_count]
                output.ranks[write_index] = 0
                output.counts[write_index] = basket_count
                for index in range(group_start, group_stop):
                    write_index += 1
                    rank = ranks[index]
                    output.ranks[write_index] = rank
                    output.counts[write_index] = count_of_rank[rank]
                row_count += 1
                output.offsets[row_count] = write_index + 1
            group_start = group_stop
    for index in range(rank_count):
        count_of_rank[ranks[index]] = 0
    return row_count


@compile_kernel
def find_substitute_pairs(
    prefixes: PrefixIndex,
    counts: Int32Array,
    roots: Int32Array,
    thresholds: PairThresholds,
    cells: Int64Array,
    paired_ranks: Int32Array,
    output: PairBuffer,
) -> tuple[int, int]:
    """Pair each root with lower ranks, until the pairs of the next root might not fit in the output.

    Args:
        prefixes: The index of ``RankRows.ranks`` for ``roots``.
        counts: ``RankRows.counts``, parallel to ``prefixes.rows``.
        roots: The ranks to process, in order.
        thresholds: The pairs to keep.
        cells: Scratch, all 0 before and after: ``CELLS_PER_RANK`` elements for each rank from 0.
        paired_ranks: Scratch: one element for each rank from 0.
        output: Output, from index 0. Its length must be at least the highest root.

    Returns:
        The number of completed roots, and the number of pairs written.
    """
    pair_count = 0
    for root_index in range(len(roots)):
        root = to_int64(roots[root_index])
        if pair_count + root > len(output.higher_rank):
            return root_index, pair_count
        paired_count = _accumulate_root_pairs(prefixes, counts, root, cells, paired_ranks)
        for index in range(paired_count):
            first_cell = CELLS_PER_RANK * to_int64(paired_ranks[index])
            freq = cells[first_cell + _FREQ_CELL]
            customer_count = cells[first_cell + _CUSTOMER_CELL]
            expected_high = cells[first_cell + _EXPECTED_HIGH_CELL]
            expected_low = cells[first_cell + _EXPECTED_LOW_CELL]
            expected_count = (expected_high + expected_low / _FIXED_POINT_SCALE) / _FIXED_POINT_SCALE
            if (
                customer_count >= thresholds.min_customers
                and expected_count >= thresholds.min_expected
                and freq <= thresholds.max_ratio * expected_count
            ):
                output.higher_rank[pair_count] = root
                output.lower_rank[pair_count] = paired_ranks[index]
                output.freq[pair_count] = freq
                output.customer_counts[pair_count] = customer_count
                output.expected_counts[pair_count] = expected_count
                pair_count += 1
            for cell in range(first_cell, first_cell + CELLS_PER_RANK):
                cells[cell] = 0
    return len(roots), pair_count


@compile_helper
def _accumulate_root_pairs(
    prefixes: PrefixIndex, counts: Int32Array, root: int, cells: Int64Array, paired_ranks: Int32Array
) -> int:
    """Sum the cells of each pair of a root and a lower rank, over the rows that contain the root.

    Args:
        prefixes: The index of ``RankRows.ranks``.
        counts: ``RankRows.counts``, parallel to ``prefixes.rows``.
        root: The higher rank of each pair.
        cells: Updated: ``CELLS_PER_RANK`` elements for each lower rank, all 0 before.
        paired_ranks: Output: the distinct lower ranks that some customer of the root also bought.

    Returns:
        The number of ranks written to ``paired_ranks``.
    """
    rows, spans, root_start, root_stop = prefixes
    paired_count = 0
    for prefix in range(root_start[root], root_stop[root]):
        if prefix + PREFETCH_DISTANCE < root_stop[root]:
            prefetch(rows, spans[2 * (prefix + PREFETCH_DISTANCE)])
            prefetch(counts, spans[2 * (prefix + PREFETCH_DISTANCE)])
        row_start = spans[2 * prefix]
        root_position = spans[2 * prefix + 1]
        if counts[row_start] == 0:  # the row of a basket
            for index in range(row_start + 1, root_position):
                cells[CELLS_PER_RANK * np.uint32(rows[np.uint64(index)]) + _FREQ_CELL] += 1
            continue
        scaled_root_rate = counts[root_position] / counts[row_start] * _FIXED_POINT_SCALE
        for index in range(row_start + 1, root_position):
            rank = rows[np.uint64(index)]
            term = scaled_root_rate * counts[np.uint64(index)]
            first_cell = CELLS_PER_RANK * to_int64(np.uint32(rank))
            paired_ranks[paired_count] = rank
            paired_count += cells[first_cell + _CUSTOMER_CELL] == 0
            cells[first_cell + _CUSTOMER_CELL] += 1
            cells[first_cell + _EXPECTED_HIGH_CELL] += to_int64(term)
            remainder = term - to_int64(term)
            cells[first_cell + _EXPECTED_LOW_CELL] += to_int64(remainder * _FIXED_POINT_SCALE + 0.5)
    return paired_count
