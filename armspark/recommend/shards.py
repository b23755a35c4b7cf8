"""Encode rules as vocabulary entries, and partition them into shards when they are too many for one task.

A shard holds the rules that recommend its subset of the entries. An item's score therefore comes from one
shard, and the shards' top-k lists only need to be merged.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armspark.arrow import batch_by_size, concat_batches
from armspark.engine.base import Broadcast, Engine, Flow
from armspark.kernels.arrays import BoolArray
from armspark.measures import COUNT_BASED_MEASURE_NAMES
from armspark.model.vocabulary import Vocabulary
from armspark.rules import scoring
from armspark.rules.counts import RuleCounts
from armspark.store.itemset_reader import encode_rule_sides
from armspark.store.schemas import RULE_COUNT_COLUMNS, RULE_SIDES

logger = logging.getLogger(__name__)

T = TypeVar("T")

ENCODED_RULE_SCHEMA = pa.schema(
    {
        "segment": pa.int32(),
        **dict.fromkeys(RULE_SIDES, pa.list_(pa.int32())),  # entries, in the order of their items
        **dict.fromkeys(RULE_COUNT_COLUMNS, pa.int64()),
        "priority": pa.float64(),  # ranks the rules: higher is better, and NaN where the measure is null
        "score": pa.float64(),  # the measure's value, as it is published
    }
)
EMPTY_RULE_BATCH = pa.RecordBatch.from_pylist([], ENCODED_RULE_SCHEMA)

# A routing key is an int64 with the shard's index in its high bits and the rule's row in its low bits.
_ROW_BITS = 32
_ROW_MASK = (1 << _ROW_BITS) - 1


@dataclass(frozen=True)
class RuleShard:
    """The rules that recommend one subset of a vocabulary's entries.

    Attributes:
        vocabulary: The vocabulary that encodes the rules.
        rules: A batch with ``ENCODED_RULE_SCHEMA``.
        shard_index: This shard has the entries that equal ``shard_index`` modulo ``shard_count``.
        shard_count: Number of shards.
    """

    vocabulary: Vocabulary
    rules: pa.RecordBatch
    shard_index: int = 0
    shard_count: int = 1

    def contains_entries(self, entries: NDArray[np.integer]) -> BoolArray:
        """Return a mask of the ``entries`` that belong to this shard."""
        return entries % self.shard_count == self.shard_index

    def get_item_ids(self, side: str) -> pa.ListArray:
        """Return ``side`` (antecedent or consequent) of each rule as indices into ``vocabulary.items``."""
        entries = self.rules[side]
        return pa.ListArray.from_arrays(entries.offsets, self.vocabulary.item_ids[entries.values.to_numpy()])


class _ShardMessage(NamedTuple):
    """Encoded rules that a task sends to one shard."""

    shard_index: int
    rules: pa.RecordBatch


def broadcast_shards(
    engine: Engine,
    vocabulary: Vocabulary,
    rule_batches: Flow[pa.RecordBatch],
    rule_count: int,
    measure_name: str,
    build: Callable[[RuleShard], T],
) -> Broadcast[T]:
    """Partition a rules table into shards, and broadcast what ``build`` returns for each.

    Args:
        engine: Provides the maximum number of rules in a shard.
        vocabulary: The run's vocabulary.
        rule_batches: The rules table, with the columns that ``encode_rules`` needs.
        rule_count: The approximate number of rules, which decides the number of shards.
        measure_name: The measure that ranks the rules.
        build: Runs in a task, once for each shard.
    """
    max_shard_rules = engine.tuning.max_shard_rules
    required_shard_count = (rule_count + max_shard_rules - 1) // max_shard_rules
    shard_count = max(1, min(required_shard_count, len(vocabulary)))
    logger.debug("Partitioning %d rules, ranked by %s, into %d shards", rule_count, measure_name, shard_count)
    route = partial(_route_rules, vocabulary, measure_name, shard_count, max_shard_rules // 2)
    assemble = partial(_assemble_shard, vocabulary, shard_count, build)
    return rule_batches.map_partitions(route).shuffle(shard_count).map_partitions(assemble).broadcast()


def get_rule_counts(rules: pa.RecordBatch) -> RuleCounts:
    """Return writable copies of the count columns of ``rules``."""
    joint_count, antecedent_count, consequent_count, basket_count = (
        rules[name].to_numpy().copy() for name in RULE_COUNT_COLUMNS
    )
    return RuleCounts(basket_count, antecedent_count, consequent_count, joint_count)


def encode_rules(vocabulary: Vocabulary, measure_name: str, rules: pa.RecordBatch) -> pa.RecordBatch:
    """Convert rows of a rules table to ``ENCODED_RULE_SCHEMA``.

    Args:
        vocabulary: The run's vocabulary.
        measure_name: The measure that ranks the rules.
        rules: The segment columns first, then both sides and the counts. It needs the column
            ``measure_name`` only if the counts do not determine that measure.
    """
    sides = encode_rule_sides(vocabulary, rules)
    if measure_name in COUNT_BASED_MEASURE_NAMES:
        counts = get_rule_counts(rules)
        measure = scoring.SCORERS[measure_name]
        priorities = measure.compute_scores(counts)
        scores = measure.compute_values(counts)
    else:
        scores = rules[measure_name].to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
        priorities = scores
    side_columns = [pa.ListArray.from_arrays(side.offsets.astype(np.int32), side.entries) for side in sides]
    count_columns = rules.select(RULE_COUNT_COLUMNS).columns
    return pa.record_batch(
        [sides[0].segment_ids, *side_columns, *count_columns, priorities, scores], ENCODED_RULE_SCHEMA
    )


def encode_rule_batches(
    vocabulary: Vocabulary, measure_name: str, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Apply ``encode_rules``, with ``vocabulary`` and ``measure_name``, to the non-empty ``batches``."""
    return map(partial(encode_rules, vocabulary, measure_name), filter(len, batches))


def _route_rules(
    vocabulary: Vocabulary,
    measure_name: str,
    shard_count: int,
    batch_row_count: int,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[tuple[int, _ShardMessage]]:
    """Send each rule to the shard of every item in its consequent."""
    # A shard learns its index from its messages, so it must receive one even if it has no rules.
    for shard_index in range(shard_count):
        yield shard_index, _ShardMessage(shard_index, EMPTY_RULE_BATCH)

    encoded_batches = encode_rule_batches(vocabulary, measure_name, batches)
    for rules in map(concat_batches, batch_by_size(encoded_batches, batch_row_count)):
        consequents = rules["consequent"]
        shard_indices = consequents.flatten().to_numpy().astype(np.int64) % shard_count
        routing_keys = np.unique((shard_indices << _ROW_BITS) | consequents.value_parent_indices().to_numpy())
        shard_starts = np.searchsorted(routing_keys, np.arange(1, shard_count) << _ROW_BITS)
        for shard_index, shard_keys in enumerate(np.split(routing_keys, shard_starts)):
            yield shard_index, _ShardMessage(shard_index, rules.take(shard_keys & _ROW_MASK))


def _assemble_shard(
    vocabulary: Vocabulary,
    shard_count: int,
    build: Callable[[RuleShard], T],
    messages: Iterator[_ShardMessage],
) -> Iterator[T]:
    shard_indices, batches = zip(*messages, strict=True)
    yield build(RuleShard(vocabulary, concat_batches(batches), shard_indices[0], shard_count))
