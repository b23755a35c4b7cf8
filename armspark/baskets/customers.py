"""Shuffle the baskets by customer, with only their frequent items.

A customer's baskets normally reach the next stage in one batch. A skewed customer has too many lines to
buffer, so that customer's baskets are passed on in several batches as they arrive.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armspark.engine.base import Engine, Flow
from armspark.kernels.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    downcast_integers,
    iter_group_rows,
    lengths_to_offsets,
    map_hashes_to_buckets,
)
from armspark.kernels.lists import regroup_codes, scatter_non_null_codes
from armspark.kernels.tries.matching import EncodedBaskets
from armspark.model.baskets import Baskets
from armspark.model.encoding import encode_column, hash_rows
from armspark.model.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

# A customer is skewed if the customer's buffered baskets exceed Tuning.max_partition_lines divided by this.
_SKEW_DIVISOR = 8

# Takes a bucket's baskets and the segment id of each. Returns extra columns for ``basket_attributes``.
BasketAttributeFunction = Callable[[Baskets, Int32Array], dict[str, NDArray[np.integer]]]


@dataclass(frozen=True)
class BasketBatch:
    """Baskets whose items are encoded as entries of a vocabulary.

    Attributes:
        lengths: The number of lines in each basket.
        entries: The entry of each line, basket after basket, or -1 for an item that is not frequent.
        line_values: The ``input.value`` of each line, or None without that setting.
        basket_attributes: One row per basket, with the column ``segment`` (-1 for a segment that is not
            mined) and any of ``size``, ``period`` and ``customer``.
    """

    lengths: NDArray[np.integer]
    entries: NDArray[np.integer]
    line_values: NDArray[np.integer] | None
    basket_attributes: pa.Table

    @property
    def element_count(self) -> int:
        """The number of lines plus the number of baskets, because both take memory."""
        return len(self.entries) + len(self.lengths)

    def to_encoded_baskets(self) -> EncodedBaskets:
        """Convert the batch to the types that kernels take."""
        offsets = lengths_to_offsets(self.lengths)
        return EncodedBaskets(
            offsets, self.entries.astype(np.int32, copy=False), self.get_attribute("segment")
        )

    def get_attribute(self, name: str) -> Int32Array:
        """Return the integer column ``name`` of ``basket_attributes``, or an empty array if it is absent."""
        if name not in self.basket_attributes.column_names:
            return np.empty(0, np.int32)
        return np.array(self.basket_attributes[name].to_numpy(), np.int32)

    def filter_baskets(self, is_kept: BoolArray) -> BasketBatch:
        """Return the baskets for which ``is_kept`` is True."""
        is_line_kept = is_kept.repeat(self.lengths)
        return BasketBatch(
            lengths=self.lengths[is_kept],
            entries=self.entries[is_line_kept],
            line_values=None if self.line_values is None else self.line_values[is_line_kept],
            basket_attributes=self.basket_attributes.filter(is_kept),
        )

    @staticmethod
    def concatenate(batches: list[BasketBatch]) -> BasketBatch:
        """Concatenate ``batches``, and clear that list to free them early."""
        value_arrays = [batch.line_values for batch in batches if batch.line_values is not None]
        concatenated = BasketBatch(
            lengths=np.concatenate([batch.lengths for batch in batches], dtype=np.int32),
            entries=np.concatenate([batch.entries for batch in batches], dtype=np.int32),
            line_values=np.concatenate(value_arrays, dtype=np.int64) if value_arrays else None,
            basket_attributes=pa.concat_tables(batch.basket_attributes for batch in batches),
        )
        batches.clear()
        return concatenated


@dataclass(frozen=True)
class CustomerBatch:
    """Baskets with an index by customer.

    Attributes:
        basket_batch: The baskets, in any order.
        customer_ids: The customer of each basket, numbered from 0 within this batch.
        basket_indices: The indices of the baskets, sorted by customer.
        customer_offsets: Customer ``i`` has ``basket_indices[customer_offsets[i]:customer_offsets[i + 1]]``.
        skewed_key: None if the batch has all baskets of its customers. Otherwise it has part of the baskets
            of one skewed customer, and this number identifies that customer within the task.
    """

    basket_batch: BasketBatch
    customer_ids: Int32Array
    basket_indices: Int32Array
    customer_offsets: Int64Array
    skewed_key: int | None

    @staticmethod
    def from_basket_batch(basket_batch: BasketBatch, skewed_key: int | None = None) -> CustomerBatch:
        """Index ``basket_batch`` by customer. Each basket with a null customer is a separate customer."""
        customer_ids, customers = encode_column(basket_batch.basket_attributes["customer"])
        anonymous_baskets = np.flatnonzero(customer_ids < 0)
        customer_count = len(customers) + len(anonymous_baskets)
        customer_ids[anonymous_baskets] = np.arange(len(customers), customer_count)

        # A counting sort by customer: list i contains only the basket index i.
        list_offsets = np.arange(len(customer_ids) + 1)
        customer_offsets, basket_indices = regroup_codes(
            list_offsets, list_offsets[:-1].astype(np.int32), customer_ids, customer_count
        )
        return CustomerBatch(
            basket_batch=basket_batch,
            customer_ids=customer_ids,
            basket_indices=basket_indices,
            customer_offsets=customer_offsets,
            skewed_key=skewed_key,
        )


def build_basket_batch(
    vocabulary: Vocabulary, compute_attributes: BasketAttributeFunction | None, baskets: Baskets
) -> BasketBatch:
    """Encode one bucket's baskets.

    Args:
        vocabulary: Defines the entries and the segment ids.
        compute_attributes: Gives the attributes other than ``segment`` and ``customer``, or None.
        baskets: The bucket.
    """
    encoded_baskets = vocabulary.encode_baskets(baskets)
    attributes: dict[str, NDArray[np.integer] | pa.Array] = {"segment": encoded_baskets.segment_ids}
    if compute_attributes is not None:
        attributes |= compute_attributes(baskets, encoded_baskets.segment_ids)
    if baskets.customers is not None:
        attributes["customer"] = baskets.customers
    return BasketBatch(
        lengths=baskets.sizes,
        entries=encoded_baskets.entries,
        line_values=baskets.line_values,
        basket_attributes=pa.table(attributes),
    )


def partition_by_customer(
    engine: Engine,
    baskets: Flow[Baskets],
    vocabulary: Vocabulary,
    compute_attributes: BasketAttributeFunction | None = None,
) -> tuple[Flow[CustomerBatch], int]:
    """Build the flow in which all baskets of a customer are in one task.

    Args:
        engine: Runs the tasks.
        baskets: Baskets that were packed with ``input.customer``.
        vocabulary: Lines whose item is not in it are dropped.
        compute_attributes: Gives the attributes other than ``segment`` and ``customer``, or None.

    Returns:
        The flow and its number of tasks.
    """
    element_count = int(vocabulary.support_counts.sum() + vocabulary.segments.basket_counts.sum())
    task_count = engine.choose_task_count(element_count, engine.tuning.max_bucket_lines)
    logger.debug("Shuffle by customer: %d lines and baskets, %d tasks", element_count, task_count)

    send_baskets = partial(_send_baskets, replace(vocabulary, labels=None), compute_attributes, task_count)
    basket_batches = baskets.map_partitions(send_baskets).shuffle(task_count)
    receive_baskets = partial(_receive_baskets, engine.tuning.max_partition_lines)
    return basket_batches.map_partitions(receive_baskets), task_count


def _send_baskets(
    vocabulary: Vocabulary,
    compute_attributes: BasketAttributeFunction | None,
    task_count: int,
    buckets: Iterator[Baskets],
) -> Iterator[tuple[int, BasketBatch]]:
    """Address each basket by the hash of its customer. Those without a customer are spread round-robin."""
    for baskets in buckets:
        assert baskets.customers is not None
        basket_batch = build_basket_batch(vocabulary, compute_attributes, baskets)
        basket_tasks = map_hashes_to_buckets(hash_rows([baskets.customers], len(baskets.sizes)), task_count)
        anonymous_baskets = np.flatnonzero(baskets.customers.is_null())
        basket_tasks[anonymous_baskets] = np.arange(len(anonymous_baskets)) % task_count
        yield from _split_by_task(basket_batch, basket_tasks, task_count)


def _split_by_task(
    basket_batch: BasketBatch, basket_tasks: Int32Array, task_count: int
) -> Iterator[tuple[int, BasketBatch]]:
    """Yield each task in ``basket_tasks`` with its baskets, without the lines whose entry is -1."""
    # Each task's region of the output has capacity for all its lines. The kernel advances task_ends.
    task_capacities = np.bincount(basket_tasks, basket_batch.lengths, task_count).astype(np.int64)
    task_starts = lengths_to_offsets(task_capacities)
    task_ends = task_starts[:-1].copy()

    has_values = basket_batch.line_values is not None
    if has_values:
        input_values = np.require(basket_batch.line_values, requirements="W")
    else:
        input_values = np.empty(0, np.int32)
    lengths = np.empty(len(basket_tasks), np.int32)
    entries = np.empty(task_starts[-1], np.int32)
    line_values = np.empty_like(input_values)
    encoded_baskets = basket_batch.to_encoded_baskets()
    scatter_non_null_codes(
        encoded_baskets.offsets,
        encoded_baskets.entries,
        input_values.view(np.int32),
        basket_tasks,
        task_ends,
        lengths,
        entries,
        line_values.view(np.int32),
    )

    for task_index, basket_indices in iter_group_rows(basket_tasks):
        line_slice = slice(task_starts[task_index], task_ends[task_index])
        task_batch = BasketBatch(
            lengths=downcast_integers(lengths[basket_indices]),
            entries=downcast_integers(entries[line_slice]),
            line_values=line_values[line_slice].copy() if has_values else None,
            basket_attributes=basket_batch.basket_attributes.take(basket_indices),
        )
        yield task_index, task_batch


def _receive_baskets(max_element_count: int, batches: Iterator[BasketBatch]) -> Iterator[CustomerBatch]:
    """Buffer ``batches`` until all have arrived, and yield them as one batch.

    Whenever the buffer exceeds its capacity, initially ``max_element_count``, its skewed customers are
    identified. From then on their baskets are yielded at once, and not buffered.
    """
    buffer: list[BasketBatch] = []
    buffered_count = 0
    capacity = max_element_count
    skewed_customers: list[pa.Scalar] = []
    # ``batch`` is rebound at each step, so that the previous value is freed.
    for batch in batches:
        batch = yield from _extract_skewed_customers(batch, skewed_customers, first_key=0)
        buffer.append(batch)
        buffered_count += batch.element_count
        if buffered_count > capacity:
            batch = BasketBatch.concatenate(buffer)
            first_new_key = len(skewed_customers)
            skewed_customers.extend(_find_skewed_customers(batch, max_element_count // _SKEW_DIVISOR))
            batch = yield from _extract_skewed_customers(batch, skewed_customers, first_new_key)
            buffer = [batch]
            buffered_count = batch.element_count
            # Doubling keeps the total cost of the concatenations linear if the buffer stays large.
            capacity = max(max_element_count, 2 * buffered_count)
    if buffer:
        batch = BasketBatch.concatenate(buffer)
        yield CustomerBatch.from_basket_batch(batch)


def _find_skewed_customers(batch: BasketBatch, max_element_count: int) -> pa.Array:
    """Return the customers who have more than ``max_element_count`` lines and baskets in ``batch``."""
    customer_ids, customers = encode_column(batch.basket_attributes["customer"])
    # A null customer has id -1, so it is counted in bin 0, which is dropped.
    element_counts = np.bincount(customer_ids + 1, batch.lengths + 1, len(customers) + 1)[1:]
    return customers.filter(element_counts > max_element_count)


def _extract_skewed_customers(
    batch: BasketBatch, skewed_customers: Sequence[pa.Scalar], first_key: int
) -> Generator[CustomerBatch, None, BasketBatch]:
    """Yield the baskets of each of ``skewed_customers[first_key:]``, and return the rest of ``batch``."""
    for skewed_key in range(first_key, len(skewed_customers)):
        comparison = pc.equal(batch.basket_attributes["customer"], skewed_customers[skewed_key])
        is_match = np.asarray(comparison.fill_null(False))
        if is_match.any():
            yield CustomerBatch.from_basket_batch(batch.filter_baskets(is_match), skewed_key)
            batch = batch.filter_baskets(~is_match)
    return batch
