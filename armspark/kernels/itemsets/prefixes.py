"""Encode baskets as the *rows* that the search reads, and partition them by chunk and slice.

Frequent items are ranked from 1, the most frequent first. A row is a 0 followed by a basket's ranks in
ascending order, and rows are concatenated in one array. For example, the baskets {3, 1} and {2, 3, 1} are
``[0, 1, 3, 0, 1, 2, 3]``.

An itemset belongs to the slice of its *root*, which is its rarest item. All its other items precede the root
in a row, so a slice needs only the prefix of each row that ends at the last of the slice's roots. The rows
are partitioned in two passes: the first measures each partition, and the second copies the prefixes.
"""

import numpy as np

from armspark.kernels.arrays import Int32Array, Int64Array, UInt64Array, lengths_to_offsets
from armspark.kernels.jit import compile_kernel
from armspark.kernels.sorting import allocate_sort_buffers, sort_distinct_span


def partition_rows(
    offsets: Int64Array,
    codes: Int32Array,
    rank_of_code: Int32Array,
    chunk_of_basket: Int32Array,
    slice_of_rank: Int32Array,
    shape: tuple[int, int],
    needs_full_rows: bool = False,
) -> list[Int32Array]:
    """Encode baskets as rows, and partition the rows.

    Args:
        offsets: The bounds of each basket in ``codes``. They need not start at 0.
        codes: The item codes of the baskets, with no duplicates in a basket.
        rank_of_code: The rank of each code, or 0 for an infrequent item.
        chunk_of_basket: The chunk of each basket.
        slice_of_rank: The slice that has each rank as a root, or -1 if none has.
        shape: The number of chunks and the number of slices.
        needs_full_rows: Give a slice every row that contains one of its roots, in full. Otherwise it gets
            only prefixes, and only those of two or more items.

    Returns:
        The rows of each partition, at the index ``chunk * slice_count + slice``.

    Example:
        The baskets {3, 1} and {2, 3, 1}, where slice 0 has the roots 1 and 2, and slice 1 has the root 3:

        >>> codes = np.array([3, 1, 2, 3, 1], np.int32)
        >>> rank_of_code = np.arange(4, dtype=np.int32)
        >>> chunks = np.zeros(2, np.int32)
        >>> slices = np.array([-1, 0, 0, 1], np.int32)
        >>> partitions = partition_rows(np.array([0, 2, 5]), codes, rank_of_code, chunks, slices, (1, 2))
        >>> [rows.tolist() for rows in partitions]
        [[0, 1, 2], [0, 1, 3, 0, 1, 2, 3]]
    """
    row_offsets = np.zeros(len(offsets), np.int64)
    line_count = offsets[-1] - offsets[0]
    # One element for each line, one for each row's 0, and a spare one.
    rows = np.empty(line_count + len(offsets), np.int32)
    value_bits, summary_bits = allocate_sort_buffers(len(slice_of_rank))
    write_rank_rows(offsets, codes, rank_of_code, row_offsets, rows, value_bits, summary_bits)
    return partition_prefixes(row_offsets, [rows], chunk_of_basket, slice_of_rank, shape, needs_full_rows)[0]


def partition_prefixes(
    row_offsets: Int64Array,
    columns: list[Int32Array],
    chunk_of_row: Int32Array,
    slice_of_rank: Int32Array,
    shape: tuple[int, int],
    needs_full_rows: bool = False,
) -> list[list[Int32Array]]:
    """Partition rows, and any arrays that are parallel to them.

    Args:
        row_offsets: The bounds of each row in each column.
        columns: The rows, followed by any arrays that have one value for each element of the rows.
        chunk_of_row: The chunk of each row.
        slice_of_rank: The slice that has each rank as a root, or -1 if none has.
        shape: The number of chunks and the number of slices.
        needs_full_rows: See ``partition_rows``.

    Returns:
        For each column, its values in each partition, at the index ``chunk * slice_count + slice``.
    """
    chunk_count, slice_count = shape
    rows = columns[0]

    def copy_column(column: Int32Array, partition_cursors: Int64Array, output_length: int) -> Int32Array:
        last_row_of_slice = np.full(slice_count, -1, np.int64)
        output = np.empty(output_length, np.int32)
        copy_prefixes(
            row_offsets,
            rows,
            column,
            chunk_of_row,
            slice_of_rank,
            needs_full_rows,
            last_row_of_slice,
            partition_cursors,
            output,
        )
        return output

    # With an empty output, the kernel only advances the cursors, which gives the lengths.
    partition_lengths = np.zeros(chunk_count * slice_count, np.int64)
    copy_column(rows, partition_lengths, output_length=0)
    partition_offsets = lengths_to_offsets(partition_lengths)

    partitioned_columns = []
    for column in columns:
        values = copy_column(column, partition_offsets[:-1].copy(), output_length=partition_offsets[-1])
        partitioned_columns.append(np.split(values, partition_offsets[1:-1]))
    return partitioned_columns


@compile_kernel
def write_rank_rows(
    offsets: Int64Array,
    codes: Int32Array,
    rank_of_code: Int32Array,
    row_offsets: Int64Array,
    rows: Int32Array,
    value_bits: UInt64Array,
    summary_bits: UInt64Array,
) -> None:
    """Write each basket as a row, without its infrequent items.

    Args:
        offsets: The bounds of each basket in ``codes``.
        codes: The item codes of the baskets, with no duplicates in a basket.
        rank_of_code: The rank of each code, or 0 for an infrequent item.
        row_offsets: Output, as long as ``offsets``: the bounds of each row. The first must already be 0.
        rows: Output, with capacity for one element for each line and each basket.
        value_bits: Scratch, from ``allocate_sort_buffers`` for the highest rank.
        summary_bits: Scratch, from the same call.
    """
    write_index = 0
    for basket in range(len(offsets) - 1):
        rows[write_index] = 0
        write_index += 1
        for line in range(offsets[basket], offsets[basket + 1]):
            rank = rank_of_code[np.uint32(codes[np.uint64(line)])]
            rows[np.uint64(write_index)] = rank
            write_index += rank > 0
        sort_distinct_span(rows, row_offsets[basket] + 1, write_index, value_bits, summary_bits)
        row_offsets[basket + 1] = write_index


@compile_kernel
def copy_prefixes(
    row_offsets: Int64Array,
    rows: Int32Array,
    column: Int32Array,
    chunk_of_row: Int32Array,
    slice_of_rank: Int32Array,
    needs_full_rows: bool,
    last_row_of_slice: Int64Array,
    partition_cursors: Int64Array,
    output: Int32Array,
) -> None:
    """Give each slice the longest prefix of each row that ends at one of its roots and has two or more items.

    Args:
        row_offsets: The bounds of each row in ``rows`` and in ``column``.
        rows: The rows, which determine where each prefix ends.
        column: The values to copy: ``rows`` itself, or an array that is parallel to it.
        chunk_of_row: The chunk of each row.
        slice_of_rank: The slice that has each rank as a root, or -1 if none has.
        needs_full_rows: Copy all of each row that contains a root of the slice, even as its only item.
        last_row_of_slice: Scratch, all -1 before: for each slice, the last row that it received.
        partition_cursors: Updated: for each partition, the index in ``output`` of its next value.
        output: Output: the copied values. If it is empty, only ``partition_cursors`` is advanced.
    """
    slice_count = len(last_row_of_slice)
    for row in range(len(chunk_of_row)):
        row_start = row_offsets[row]
        prefix_stop = row_offsets[row + 1]
        remaining_slice_count = slice_count
        min_item_count = 1 if needs_full_rows else 2
        # Scan backwards, so that the first root found for a slice gives its longest prefix.
        while remaining_slice_count and prefix_stop > row_start + min_item_count:
            slice_index = slice_of_rank[rows[prefix_stop - 1]]
            if slice_index >= 0 and last_row_of_slice[slice_index] != row:
                last_row_of_slice[slice_index] = row
                remaining_slice_count -= 1
                partition = chunk_of_row[row] * slice_count + slice_index
                write_start = partition_cursors[partition]
                copy_stop = row_offsets[row + 1] if needs_full_rows else prefix_stop
                length = copy_stop - row_start
                partition_cursors[partition] = write_start + length
                if len(output):
                    for index in range(length):
                        output[np.uint64(write_start + index)] = column[np.uint64(row_start + index)]
            prefix_stop -= 1
