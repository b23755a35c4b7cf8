"""With relays, the shuffled messages and bytes grow linearly with the size of the log."""

import pickle
from dataclasses import replace

from armspark.config.sections import ItemsetsConfig
from armspark.engine.embedded import EmbeddedEngine
from armspark.mining.miner import mine_itemsets
from tests.support.scripts import SCALED_TUNING, build_scaled_dataset

BASKETS_PER_BUCKET = 250
RELAY_TUNING = replace(
    SCALED_TUNING, min_chunk_lines=1000, max_partition_lines=1500, fan_out=16, max_direct_buckets=16, fan_in=2
)


class CountingEngine(EmbeddedEngine):
    """Counts the values that pass between stages, and their pickled bytes."""

    message_count = 0
    byte_count = 0

    def materialize_flow(self, flow):
        task_outputs = super().materialize_flow(flow)
        for stored_values in task_outputs:
            for _, load_value in stored_values:
                self.message_count += 1
                self.byte_count += len(pickle.dumps(load_value()))
        return task_outputs


def measure_shuffles(bucket_count, tuning):
    """Mine a log that fills ``bucket_count`` buckets, and return the message count and the byte count."""
    engine = CountingEngine(tuning=tuning, slot_count=2)
    dataset = build_scaled_dataset(engine, bucket_count)
    result = mine_itemsets(
        engine, dataset, ItemsetsConfig(min_support="0.3"), max_itemsets=1000, chunk_count=bucket_count // 2
    )
    assert result.statistics["baskets"] == BASKETS_PER_BUCKET * bucket_count
    return engine.message_count, engine.byte_count


def test_shuffle_with_relays_grows_linearly():
    scale_factor = 6

    small_message_count, small_byte_count = measure_shuffles(32, RELAY_TUNING)
    large_message_count, large_byte_count = measure_shuffles(32 * scale_factor, RELAY_TUNING)

    assert large_message_count / small_message_count < scale_factor * 1.1
    assert large_byte_count / small_byte_count < scale_factor * 1.1


def test_shuffle_without_relays_grows_superlinearly():
    """The control of the previous test: the measurement detects faster growth."""
    scale_factor = 3
    direct_tuning = replace(RELAY_TUNING, max_direct_buckets=1000)

    small_message_count, _ = measure_shuffles(32, direct_tuning)
    large_message_count, _ = measure_shuffles(32 * scale_factor, direct_tuning)

    assert large_message_count / small_message_count > scale_factor * 1.5
