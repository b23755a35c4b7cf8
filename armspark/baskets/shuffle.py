"""Send each fragment to the bucket of its basket key, directly or through a relay.

A bucket is a range of key hashes, so all fragments of a basket arrive in the same task.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from armspark.arrow import batch_by_size
from armspark.baskets.fragments import (
    FragmentBatch,
    ItemLists,
    concatenate_fragments,
    fold_lines,
    select_key_columns,
)
from armspark.engine.base import SideOutput, Tuning
from armspark.kernels.arrays import UInt64Array, iter_group_rows, map_hashes_to_buckets
from armspark.kernels.lists import renumber_codes, sum_list_values
from armspark.model.encoding import build_dictionary_array, hash_rows
from armspark.model.scan_metrics import ScanMetrics

# With fewer buckets than this, a scan task buffers a proportional part of Tuning.max_buffered_lines.
_FULL_BUFFER_BUCKET_COUNT = 16
_CHECKSUM_ATTRIBUTES = ("customer", "period")
_NULL_ITEM_HASH = np.uint64(1)

# Splits a buffer of fragments into (receiving task, its fragments), and clears the buffer.
_BufferSplitter = Callable[[list[FragmentBatch]], Iterator[tuple[int, FragmentBatch]]]


@dataclass(frozen=True)
class ShufflePlan:
    """How fragments reach their buckets.

    If every scan task sent to every bucket, the number of messages would grow with the square of the input.
    So a large number of buckets is divided into groups, and each group has one relay task per bucket. A scan
    task sends to one relay of each group, and a relay sends to the buckets of its group.

    Attributes:
        bucket_count: The number of buckets, a multiple of ``buckets_per_group``.
        buckets_per_group: The size of a group. If it is 1, there are no relays.
        scan_buffer_line_count: The number of lines that a scan task buffers before it sends them.
        relay_buffer_line_count: The same for a relay, or 0 without relays.
    """

    bucket_count: int
    buckets_per_group: int
    scan_buffer_line_count: int
    relay_buffer_line_count: int

    @staticmethod
    def from_bucket_count(bucket_count: int, tuning: Tuning) -> ShufflePlan:
        """Plan for at least ``bucket_count`` buckets, with relays above ``tuning.max_direct_buckets``."""
        # Each message carries its own item dictionary, so it needs many lines to amortize those bytes.
        if bucket_count <= tuning.max_direct_buckets:
            proportional_line_count = bucket_count * tuning.max_buffered_lines // _FULL_BUFFER_BUCKET_COUNT
            return ShufflePlan(
                bucket_count=bucket_count,
                buckets_per_group=1,
                scan_buffer_line_count=min(tuning.max_buffered_lines, proportional_line_count),
                relay_buffer_line_count=0,
            )
        group_count = tuning.fan_out
        buckets_per_group = math.ceil(bucket_count / group_count)
        return ShufflePlan(
            bucket_count=buckets_per_group * group_count,
            buckets_per_group=buckets_per_group,
            scan_buffer_line_count=tuning.max_buffered_lines,
            relay_buffer_line_count=buckets_per_group * tuning.max_buffered_lines // group_count,
        )

    @property
    def has_relays(self) -> bool:
        return self.buckets_per_group > 1


class ShuffleMessage(NamedTuple):
    """What a task sends to a bucket or a relay.

    Attributes:
        fragments: Fragments in the receiver's range of key hashes, or None.
        metrics: The sender's metrics, with its checksum. Set in its last message to exactly one receiver.
        checksum: The sender's checksum, set in its last message to each other receiver. A ``ScanMetrics``
            in each of these messages would add hundreds of bytes when serialized.
    """

    fragments: FragmentBatch | None
    metrics: ScanMetrics | None = None
    checksum: int | None = None


def scan_fragments(
    plan: ShufflePlan, task_index: int, lines: Iterable[pa.RecordBatch | SideOutput[ScanMetrics]]
) -> Iterator[tuple[int, ShuffleMessage]]:
    """Run a scan task: fold its lines into fragments, and address them to buckets or relays.

    Args:
        plan: The layout of the shuffle.
        task_index: The index of this task. It selects one relay in each group.
        lines: This task's stream of ``TransactionDataset.lines``.

    Returns:
        Pairs of a receiving task and a message.
    """
    metrics = ScanMetrics()
    receivers = range(task_index % plan.buckets_per_group, plan.bucket_count, plan.buckets_per_group)

    def split_by_group(buffer: list[FragmentBatch]) -> Iterator[tuple[int, FragmentBatch]]:
        for group_index, fragments in _split_by_key_hash(buffer, len(receivers), metrics):
            yield receivers[group_index], fragments

    batches = fold_lines(lines, metrics)
    return _send_buffered(batches, plan.scan_buffer_line_count, split_by_group, metrics, receivers)


def relay_fragments(
    plan: ShufflePlan, task_index: int, messages: Iterable[ShuffleMessage]
) -> Iterator[tuple[int, ShuffleMessage]]:
    """Run a relay task: forward the fragments of one group to the buckets of that group.

    Args:
        plan: The layout of the shuffle.
        task_index: The index of this task. It determines the group.
        messages: What the scan tasks sent to this relay.

    Returns:
        Pairs of a bucket and a message.
    """
    metrics = ScanMetrics()
    first_bucket = task_index - task_index % plan.buckets_per_group
    receivers = range(first_bucket, first_bucket + plan.buckets_per_group)
    split_by_bucket = partial(_split_by_key_hash, range_count=plan.bucket_count)
    batches = extract_fragments(messages, metrics)
    return _send_buffered(batches, plan.relay_buffer_line_count, split_by_bucket, metrics, receivers)


def extract_fragments(messages: Iterable[ShuffleMessage], metrics: ScanMetrics) -> Iterator[FragmentBatch]:
    """Yield the fragments of ``messages``, and add their metrics to ``metrics``."""
    for message in messages:
        if message.fragments is not None:
            yield message.fragments
        if message.metrics is not None:
            metrics.add(message.metrics)
        if message.checksum is not None:
            metrics.add(ScanMetrics(checksum=message.checksum))


def _send_buffered(
    batches: Iterable[FragmentBatch],
    buffer_line_count: int,
    split_buffer: _BufferSplitter,
    metrics: ScanMetrics,
    receivers: range,
) -> Iterator[tuple[int, ShuffleMessage]]:
    """Yield messages whenever ``buffer_line_count`` lines are buffered, then a last one for each receiver.

    ``metrics`` is complete only after the last buffer has been split, so it goes in the last messages.
    """
    final_fragments: dict[int, FragmentBatch] = {}
    for buffer in batch_by_size(batches, buffer_line_count):
        is_full = sum(map(len, buffer)) >= buffer_line_count
        if is_full:
            # A loop variable in this scope would keep the sent arrays alive while the next buffer fills.
            yield from ((receiver, ShuffleMessage(fragments)) for receiver, fragments in split_buffer(buffer))
        else:
            final_fragments = dict(split_buffer(buffer))

    # Every receiver needs the checksum. The counters go to only one, so that they are summed once.
    metrics_receiver = receivers[metrics.checksum % len(receivers)]
    for receiver in receivers:
        fragments = final_fragments.pop(receiver, None)
        if receiver == metrics_receiver:
            yield receiver, ShuffleMessage(fragments, metrics=metrics)
        else:
            yield receiver, ShuffleMessage(fragments, checksum=metrics.checksum)


def _split_by_key_hash(
    buffer: list[FragmentBatch], range_count: int, metrics: ScanMetrics | None = None
) -> Iterator[tuple[int, FragmentBatch]]:
    """Split fragments into equal ranges of key hashes.

    SON's chunks are also ranges of key hashes, so a bucket later sends to only a few chunks.

    Args:
        buffer: The fragments. The list is cleared.
        range_count: The number of ranges.
        metrics: If given, the checksum of the fragments is added to it.

    Yields:
        The index of each range that has fragments, and those fragments with a dictionary of only their items.
    """
    basket_columns, item_lists = concatenate_fragments(buffer)
    key_hashes = hash_rows(select_key_columns(basket_columns).columns, basket_columns.num_rows)
    if metrics is not None:
        metrics.add(ScanMetrics(checksum=_compute_checksum(basket_columns, key_hashes, item_lists)))

    range_indices = map_hashes_to_buckets(key_hashes, range_count)
    fragment_lengths = np.diff(item_lists.offsets).astype(np.int32)
    item_lists.regroup(range_indices, range_count)

    # Scratch buffers of renumber_codes, reused for every range.
    new_codes = np.full(len(item_lists.items), -1, np.int32)
    used_codes = np.empty(len(item_lists.items), np.int32)
    for range_index, fragment_indices in iter_group_rows(range_indices):
        line_slice = slice(item_lists.offsets[range_index], item_lists.offsets[range_index + 1])
        item_codes = item_lists.item_codes[line_slice]
        used_count = renumber_codes(item_codes, new_codes, used_codes)
        dictionary = item_lists.items.take(used_codes[:used_count])
        fragments = FragmentBatch(
            basket_columns=basket_columns.take(fragment_indices),
            lengths=fragment_lengths[fragment_indices],
            items=build_dictionary_array(item_codes, dictionary),
            line_values=None if item_lists.line_values is None else item_lists.line_values[line_slice],
        )
        yield range_index, fragments


def _compute_checksum(basket_columns: pa.Table, key_hashes: UInt64Array, item_lists: ItemLists) -> int:
    """Return a checksum of each line's key, item, value, customer and period.

    It is a sum over the lines modulo 2**64, so it depends neither on their order nor on how they were folded.
    """
    offsets = item_lists.offsets
    item_hashes = np.append(hash_rows([item_lists.items], len(item_lists.items)), _NULL_ITEM_HASH)
    fragment_sums = np.empty_like(key_hashes)
    sum_list_values(offsets, item_lists.item_codes, item_hashes, fragment_sums)
    if item_lists.line_values is not None:
        fragment_sums += np.add.reduceat(item_lists.line_values, offsets[:-1], dtype=np.int64).view(np.uint64)

    column_names = basket_columns.column_names
    attribute_columns = [basket_columns[name] for name in _CHECKSUM_ATTRIBUTES if name in column_names]
    if attribute_columns:
        fragment_sums += hash_rows(attribute_columns, len(fragment_sums)) * np.diff(offsets).view(np.uint64)

    # An odd multiplier is invertible modulo 2**64, so it loses no bits of a fragment's sum.
    return int((fragment_sums * (key_hashes | np.uint64(1))).sum())
