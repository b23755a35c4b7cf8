"""Convert baskets to the rows from which substitute pairs are counted.

A row has the ascending ranks of two or more items of one group. A *basket row* lists the items of one basket,
and gives the observed count of each pair. A *customer row* lists the items that one customer bought in one
segment, with the number of baskets for each, and gives the expected count.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armspark.baskets.customers import CustomerBatch
from armspark.kernels.arrays import Int32Array, Int64Array
from armspark.kernels.itemsets.substitutes import (
    RankMapping,
    RankRows,
    write_basket_rows,
    write_rows_from_counts,
)
from armspark.kernels.lists import count_occurrences
from armspark.kernels.sorting import allocate_sort_buffers
from armspark.kernels.tries.matching import EncodedBaskets
from armspark.model.vocabulary import Vocabulary

_SEGMENT_ID_BITS = 32


@dataclass
class _SkewedCustomerTotals:
    """Counts over the batches of one skewed customer.

    Attributes:
        entry_counts: For each entry, the number of the customer's baskets that contain it.
        basket_counts: For each segment, the number of the customer's baskets.
    """

    entry_counts: Int64Array
    basket_counts: Int64Array

    def add_baskets(self, baskets: EncodedBaskets) -> None:
        """Add ``baskets`` to the counts. Those in segments that are not mined are ignored."""
        self.entry_counts += count_occurrences(baskets.entries, len(self.entry_counts))
        mined_segment_ids = baskets.segment_ids[baskets.segment_ids >= 0]
        self.basket_counts += count_occurrences(mined_segment_ids, len(self.basket_counts))


def generate_rank_rows(
    vocabulary: Vocabulary, rank_mapping: RankMapping, customer_batches: Iterator[CustomerBatch]
) -> Iterator[RankRows]:
    """Yield the basket rows and the customer rows of one task.

    Args:
        vocabulary: The entries with which the batches are encoded.
        rank_mapping: The rank of each entry, and the group of each rank.
        customer_batches: The task's baskets, partitioned by customer.
    """
    totals_by_skewed_key: dict[int, _SkewedCustomerTotals] = {}
    for batch in customer_batches:
        baskets = batch.basket_batch.to_encoded_baskets()
        yield _build_basket_rows(baskets, rank_mapping)

        if batch.skewed_key is None:
            yield _build_customer_rows(vocabulary, rank_mapping, batch, baskets)
            continue
        if batch.skewed_key not in totals_by_skewed_key:
            totals_by_skewed_key[batch.skewed_key] = _SkewedCustomerTotals(
                entry_counts=np.zeros(len(vocabulary), np.int64),
                basket_counts=np.zeros(len(vocabulary.segments), np.int64),
            )
        totals_by_skewed_key[batch.skewed_key].add_baskets(baskets)

    for totals in totals_by_skewed_key.values():
        yield from _build_skewed_customer_rows(vocabulary, rank_mapping, totals)


def _build_basket_rows(baskets: EncodedBaskets, rank_mapping: RankMapping) -> RankRows:
    run_offsets = np.arange(len(baskets.segment_ids) + 1)  # each basket is a separate run
    basket_order = run_offsets[:-1].astype(np.int32)
    return _build_rows(baskets, basket_order, run_offsets, rank_mapping, are_basket_rows=True)


def _build_customer_rows(
    vocabulary: Vocabulary, rank_mapping: RankMapping, batch: CustomerBatch, baskets: EncodedBaskets
) -> RankRows:
    """Build the rows of each customer in each segment. ``baskets`` are the encoded baskets of ``batch``."""
    if vocabulary.segments.columns:
        # One run per customer and segment. The segment id -1 is shifted to 0, so that no key is negative.
        run_keys = (batch.customer_ids.astype(np.int64) << _SEGMENT_ID_BITS) | (baskets.segment_ids + 1)
        basket_order = np.argsort(run_keys).astype(np.int32)
        run_offsets = np.flatnonzero(np.diff(run_keys[basket_order], prepend=-1, append=-1))
    else:
        basket_order = batch.basket_indices
        run_offsets = batch.customer_offsets
    return _build_rows(baskets, basket_order, run_offsets, rank_mapping, are_basket_rows=False)


def _build_skewed_customer_rows(
    vocabulary: Vocabulary, rank_mapping: RankMapping, totals: _SkewedCustomerTotals
) -> Iterator[RankRows]:
    """Yield the customer rows of one skewed customer, segment by segment."""
    counts_by_rank = np.zeros(len(rank_mapping.group_of_rank), np.int32)
    counts_by_rank[rank_mapping.rank_of_entry] = totals.entry_counts
    for segment_index, basket_count in enumerate(totals.basket_counts.tolist()):
        segment_ranks = np.sort(rank_mapping.rank_of_entry[vocabulary.get_entry_slice(segment_index)])
        bought_ranks = segment_ranks[counts_by_rank[segment_ranks] > 0]
        rows = _allocate_rows(len(segment_ranks))
        row_count = write_rows_from_counts(
            bought_ranks, counts_by_rank, basket_count, rank_mapping.group_of_rank, rows
        )
        yield _truncate_rows(rows, row_count)


def _build_rows(
    baskets: EncodedBaskets,
    basket_order: Int32Array,
    run_offsets: Int64Array,
    rank_mapping: RankMapping,
    *,
    are_basket_rows: bool,
) -> RankRows:
    """Build the rows of runs of baskets.

    Args:
        baskets: The baskets.
        basket_order: The indices of the baskets, run after run. The baskets of a run are in one segment.
        run_offsets: The start of each run in ``basket_order``, then the end of the last one.
        rank_mapping: The rank of each entry, and the group of each rank.
        are_basket_rows: True if each run is one basket, and False if it is the baskets of one customer.
    """
    rows = _allocate_rows(len(baskets.entries))
    scratch_length = len(rank_mapping.group_of_rank)
    counts_by_rank = np.zeros(scratch_length, np.int32)
    distinct_ranks = np.zeros(scratch_length, np.int32)
    row_count = write_basket_rows(
        baskets,
        basket_order,
        run_offsets,
        are_basket_rows,
        rank_mapping,
        counts_by_rank,
        distinct_ranks,
        *allocate_sort_buffers(scratch_length),
        rows,
    )
    return _truncate_rows(rows, row_count)


def _allocate_rows(line_count: int) -> RankRows:
    """Allocate for the rows of ``line_count`` lines. A row has a header and at least two of the lines."""
    max_row_count = line_count // 2
    offsets = np.zeros(max_row_count + 1, np.int64)
    ranks = np.empty(line_count + max_row_count, np.int32)
    counts = np.empty(line_count + max_row_count, np.int32)
    return RankRows(offsets, ranks, counts)


def _truncate_rows(rows: RankRows, row_count: int) -> RankRows:
    return rows._replace(offsets=rows.offsets[: row_count + 1])
