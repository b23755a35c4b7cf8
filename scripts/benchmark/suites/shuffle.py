"""Count the messages of the first shuffle of a very large log.

The log is simulated by a small one that has the same number of buckets, and fewer lines in each.
"""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from armspark.baskets.assembly import plan_shuffle
from armspark.baskets.shuffle import relay_fragments, scan_fragments
from armspark.config.sections import BasketsConfig
from armspark.engine.base import Tuning
from armspark.engine.embedded import EMBEDDED_TUNING, EmbeddedEngine
from armspark.inputs.log import TransactionDataset, open_dataset
from scripts.benchmark.formatting import Row

LINES_PER_BUCKET = 1000
LINES_PER_BATCH = 500
LINES_PER_BASKET = 4
BUCKETS_PER_SCAN_TASK = 4  # A scan task reads about as many lines as this many buckets contain.
ITEM_COUNT = 10

# The default tuning, with its line counts scaled down to buckets of LINES_PER_BUCKET lines.
SCALE_DOWN_FACTOR = EMBEDDED_TUNING.max_bucket_lines // LINES_PER_BUCKET
SCALED_TUNING = replace(
    EMBEDDED_TUNING,
    min_task_lines=LINES_PER_BUCKET,
    max_bucket_lines=LINES_PER_BUCKET,
    max_buffered_lines=EMBEDDED_TUNING.max_buffered_lines // SCALE_DOWN_FACTOR,
)

AddressedMessage = tuple[int, Any]  # The index of the receiving task, and the message.


def benchmark_shuffle(_runner: object, _workloads: object) -> Iterator[Row]:
    """Compare a direct shuffle with one through relays, and the latter with one of ten times the size."""
    tuning_without_relays = replace(SCALED_TUNING, max_direct_buckets=2000)
    yield _build_row(1280, tuning_without_relays)
    yield _build_row(1280, SCALED_TUNING)
    yield _build_row(12_800, SCALED_TUNING)


def build_scaled_dataset(engine: EmbeddedEngine, bucket_count: int) -> TransactionDataset:
    """Build a dataset of random lines, which SCALED_TUNING divides into ``bucket_count`` buckets."""
    config = BasketsConfig(basket="basket", item="item")
    placeholder = open_dataset(engine, config, frame=pa.table({"basket": [1], "item": [1]}))
    scan_tasks = engine.create_tasks(bucket_count // BUCKETS_PER_SCAN_TASK)
    return replace(
        placeholder,
        lines=scan_tasks.map_partitions(_generate_lines),
        estimated_line_count=LINES_PER_BUCKET * bucket_count,
    )


def _generate_lines(task_indices: Iterator[int]) -> Iterator[pa.RecordBatch]:
    lines_per_task = BUCKETS_PER_SCAN_TASK * LINES_PER_BUCKET
    for task_index in task_indices:
        task_start = task_index * lines_per_task
        for batch_start in range(task_start, task_start + lines_per_task, LINES_PER_BATCH):
            line_numbers = np.arange(batch_start, batch_start + LINES_PER_BATCH)
            items = np.random.default_rng(batch_start).integers(0, ITEM_COUNT, LINES_PER_BATCH)
            yield pa.record_batch({"key_0": line_numbers // LINES_PER_BASKET, "item": items})


def _build_row(bucket_count: int, tuning: Tuning) -> Row:
    message_sizes = _measure_message_sizes(bucket_count, tuning)
    simulated_line_count = bucket_count * EMBEDDED_TUNING.max_bucket_lines
    routing = "through relays" if bucket_count > tuning.max_direct_buckets else "if sent directly"
    return {
        "Lines": f"{simulated_line_count / 1e9:.0f} billion, {routing}",
        "Buckets": f"{bucket_count:,}",
        "Blobs": f"{len(message_sizes):,}",
        "Their bytes in the short log": f"{sum(message_sizes) / 1e6:,.0f} MB",
    }


def _measure_message_sizes(bucket_count: int, tuning: Tuning) -> list[int]:
    """Run the scan stage and any relay stage, and return the pickled size of each message that they send."""
    engine = EmbeddedEngine(tuning=tuning, slot_count=2)
    dataset = build_scaled_dataset(engine, bucket_count)
    plan = plan_shuffle(engine, dataset)
    message_sizes: list[int] = []

    def record_sizes(messages: Iterator[AddressedMessage]) -> Iterator[AddressedMessage]:
        for receiver_index, message in messages:
            message_sizes.append(len(pickle.dumps(message)))
            yield receiver_index, message

    flow = dataset.lines.map_partitions_with_index(partial(scan_fragments, plan))
    flow = flow.map_partitions(record_sizes)
    uses_relays = plan.buckets_per_group > 1
    if uses_relays:
        flow = flow.shuffle(plan.bucket_count).map_partitions_with_index(partial(relay_fragments, plan))
        flow = flow.map_partitions(record_sizes)

    # The flow is lazy. Counting the messages evaluates it without keeping them in memory.
    flow.map_partitions(lambda messages: [sum(1 for _ in messages)]).collect()
    return message_sizes
