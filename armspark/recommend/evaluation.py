"""The tasks of the evaluate job, in two stages.

The first has a task for each bucket of baskets. It runs the trials, and counts the itemsets of every shard's
rules. The second has a task for each shard. It adds up those counts, and writes the recounted rules.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from armspark.config.exact_numbers import ExactNumber
from armspark.engine.base import Broadcast, SideOutput
from armspark.kernels.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    UInt64Array,
    lengths_to_offsets,
    merge_list_columns,
)
from armspark.kernels.tries.level_order import LevelTrie
from armspark.kernels.tries.matching import EncodedBaskets, count_baskets_per_node
from armspark.measures import MINED_MEASURE_NAMES
from armspark.model.baskets import Baskets
from armspark.model.encoding import find_indices
from armspark.model.scan_metrics import ScanMetrics
from armspark.model.vocabulary import Vocabulary
from armspark.recommend.counters import BasketCounters, Counters
from armspark.recommend.index import RuleIndex, build_trie_from_lists
from armspark.recommend.overlap import OverlapCounters, count_sketch_overlap
from armspark.recommend.shards import RuleShard, get_rule_counts
from armspark.recommend.trials import (
    GainAggregates,
    TrialMetrics,
    compute_gain_aggregates,
    evaluate_item_lists,
    evaluate_leave_one_out,
)
from armspark.rules import scoring
from armspark.rules.batches import build_measure_columns
from armspark.rules.counts import RuleCounts
from armspark.store.schemas import RULE_SIDES

_BATCH_ROW_COUNT = 1 << 17
# The results of the trials reach the driver by way of this shard's task.
_RELAY_SHARD_INDEX = 0


@dataclass(frozen=True)
class HeldRuleCounters(Counters):
    """How many rules still hold on the new baskets.

    Attributes:
        applicable_count: Rules whose antecedent occurs in at least one basket.
        confident_count: Rules that reach the run's ``min_confidence``.
        lift_above_1_count: Rules whose lift is greater than 1.
    """

    applicable_count: int = 0
    confident_count: int = 0
    lift_above_1_count: int = 0


@dataclass(frozen=True)
class BucketEvaluation:
    """The results of the trials of one bucket.

    Attributes:
        baskets: All baskets of the bucket.
        trial_basket_count: Baskets of two or more items.
        trial_count: Lines of those baskets.
        overlap: The comparison with the mined baskets.
        scan_metrics: The metrics of the scan that produced the bucket.
        rule_metrics: The results of the rules.
        bestseller_metrics: The results of the best-sellers, or None if they were not evaluated.
        gain: The comparison of the two. All sums are 0 if the best-sellers were not evaluated.
    """

    baskets: BasketCounters
    trial_basket_count: int
    trial_count: int
    overlap: OverlapCounters
    scan_metrics: ScanMetrics
    rule_metrics: TrialMetrics
    bestseller_metrics: TrialMetrics | None
    gain: GainAggregates


@dataclass(frozen=True)
class BucketMessage:
    """What the task of one bucket sends to the task of one shard.

    Attributes:
        shard_index: The receiving shard.
        node_counts: The bucket's result of ``count_baskets_per_node`` for the shard's trie.
        evaluation: The results of the bucket's trials, in the message to the relay shard only.
        items: The bucket's distinct items, in that message only, and only with ``should_report_items``.
    """

    shard_index: int
    node_counts: Int64Array
    evaluation: BucketEvaluation | None = None
    items: pa.Array | None = None


@dataclass(frozen=True)
class EvaluateTaskMetrics:
    """The side output of each shard's task.

    Attributes:
        held_rules: How many of the shard's rules still hold.
        buckets: The results of all buckets in the relay shard, and empty in the others.
        items: The distinct items of all buckets in the relay shard, if they were reported. Otherwise None.
    """

    held_rules: HeldRuleCounters
    buckets: list[BucketEvaluation]
    items: pa.Array | None


@dataclass(frozen=True)
class EvaluationTotals:
    """The side outputs of all tasks, combined on the driver.

    The attributes are those of ``BucketEvaluation`` and ``EvaluateTaskMetrics``. Counters are summed, and
    metrics are listed by bucket. ``bestseller_metrics`` is empty if the best-sellers were not evaluated.
    """

    baskets: BasketCounters
    trial_basket_count: int
    trial_count: int
    overlap: OverlapCounters
    scan_metrics: list[ScanMetrics]
    rule_metrics: list[TrialMetrics]
    bestseller_metrics: list[TrialMetrics]
    gain: GainAggregates
    held_rules: HeldRuleCounters
    items: pa.Array | None

    @classmethod
    def from_tasks(cls, task_metrics: Sequence[EvaluateTaskMetrics]) -> Self:
        """Combine ``task_metrics``, which has one element for each shard."""
        buckets: list[BucketEvaluation] = []
        items = None
        for task in task_metrics:
            buckets += task.buckets
            if task.items is not None:
                items = task.items
        return cls(
            baskets=sum((bucket.baskets for bucket in buckets), BasketCounters()),
            trial_basket_count=sum(bucket.trial_basket_count for bucket in buckets),
            trial_count=sum(bucket.trial_count for bucket in buckets),
            overlap=sum((bucket.overlap for bucket in buckets), OverlapCounters()),
            scan_metrics=[bucket.scan_metrics for bucket in buckets],
            rule_metrics=[bucket.rule_metrics for bucket in buckets],
            bestseller_metrics=[
                bucket.bestseller_metrics for bucket in buckets if bucket.bestseller_metrics is not None
            ],
            gain=sum((bucket.gain for bucket in buckets), GainAggregates()),
            held_rules=sum((task.held_rules for task in task_metrics), HeldRuleCounters()),
            items=items,
        )


@dataclass(frozen=True)
class RecountShard:
    """One shard's rules, and a trie of the itemsets whose counts they need.

    Attributes:
        shard: The rules. Each rule is in exactly one ``RecountShard``.
        trie: The antecedents, the consequents and their unions.
        node_indices: Nodes of ``trie``, with shape (3, rule count). The rows are the antecedents, the
            consequents and the unions.
    """

    shard: RuleShard
    trie: LevelTrie
    node_indices: Int32Array


@dataclass(frozen=True)
class Evaluator:
    """The two stages of the evaluate job: ``evaluate_baskets``, a shuffle, then ``recount_rules``.

    Attributes:
        rule_indexes: The index of each shard.
        recount_shards: The rules to recount, by shard.
        vocabulary: The run's vocabulary.
        k: Maximum length of a list.
        bestseller_indexes: The index of the best-sellers alone, or None to skip their trials.
        is_per_item: Evaluate each item's list, instead of hiding one line at a time.
        catalogue_items: With ``is_per_item``, the items that have a list even if they are not frequent.
        should_report_items: Collect the distinct items of the baskets.
        min_confidence: The threshold with which the run was mined.
        basket_sketch: The lowest key hashes of the mined baskets.
        column_names: The columns of the table of recounted rules.
    """

    rule_indexes: Broadcast[RuleIndex]
    recount_shards: Broadcast[RecountShard]
    vocabulary: Vocabulary
    k: int
    bestseller_indexes: Broadcast[RuleIndex] | None
    is_per_item: bool
    catalogue_items: pa.Array | None
    should_report_items: bool
    min_confidence: ExactNumber
    basket_sketch: UInt64Array
    column_names: list[str]

    def evaluate_baskets(self, buckets: Iterator[Baskets]) -> Iterator[tuple[int, BucketMessage]]:
        """Run the trials of the task's only element of ``buckets``, and yield a message for each shard."""
        (bucket,) = buckets
        baskets = self.vocabulary.encode_baskets(bucket)
        evaluation = self._evaluate_bucket(bucket, baskets)
        items = None
        if self.should_report_items:
            items = bucket.items.take(np.flatnonzero(np.bincount(bucket.item_codes)))

        for shard_index, recount_shard in enumerate(self.recount_shards):
            node_counts = count_baskets_per_node(recount_shard.trie, baskets, len(self.vocabulary.segments))
            if shard_index == _RELAY_SHARD_INDEX:
                yield shard_index, BucketMessage(shard_index, node_counts, evaluation, items)
            else:
                yield shard_index, BucketMessage(shard_index, node_counts)

    def recount_rules(
        self, messages: Iterator[BucketMessage]
    ) -> Iterator[pa.RecordBatch | SideOutput[EvaluateTaskMetrics]]:
        """Add up one shard's ``messages``, one from each bucket. Yield its rules, then one side output."""
        node_counts: Int64Array | None = None
        bucket_evaluations = []
        items = None
        for message in messages:
            shard_index = message.shard_index
            # A message may be passed by reference, so its array is not added to in place.
            node_counts = message.node_counts if node_counts is None else node_counts + message.node_counts
            if message.evaluation is not None:
                bucket_evaluations.append(message.evaluation)
            if message.items is not None:
                item_chunks = [message.items] if items is None else [items, message.items]
                items = pa.concat_arrays(item_chunks).unique()
        assert node_counts is not None

        held_rules = HeldRuleCounters()
        for batch, batch_held_rules in self._iter_recounted_batches(
            self.recount_shards[shard_index], node_counts
        ):
            held_rules += batch_held_rules
            yield batch
        yield SideOutput(EvaluateTaskMetrics(held_rules, bucket_evaluations, items))

    def _evaluate_bucket(self, bucket: Baskets, baskets: EncodedBaskets) -> BucketEvaluation:
        """Run the trials of the rules and of the best-sellers. ``baskets`` is the encoded ``bucket``."""
        trial_baskets, is_trial_line = filter_multi_item_baskets(baskets)
        has_list = trial_baskets.entries >= 0
        if self.catalogue_items is not None:
            is_in_catalogue = find_indices(bucket.items, self.catalogue_items) >= 0
            has_list |= is_in_catalogue[bucket.item_codes[is_trial_line]]
        rule_metrics, is_rule_hit = self._run_trials(trial_baskets, self.rule_indexes, has_list)

        bestseller_metrics = None
        gain = GainAggregates()
        if self.bestseller_indexes is not None:
            bestseller_metrics, is_bestseller_hit = self._run_trials(
                trial_baskets, self.bestseller_indexes, np.ones_like(has_list)
            )
            gain = compute_gain_aggregates(trial_baskets.offsets, is_rule_hit, is_bestseller_hit)

        return BucketEvaluation(
            baskets=BasketCounters.from_baskets(baskets),
            trial_basket_count=len(trial_baskets.segment_ids),
            trial_count=len(trial_baskets.entries),
            overlap=count_sketch_overlap(bucket.key_hashes, self.basket_sketch),
            scan_metrics=bucket.metrics,
            rule_metrics=rule_metrics,
            bestseller_metrics=bestseller_metrics,
            gain=gain,
        )

    def _run_trials(
        self, baskets: EncodedBaskets, indexes: Broadcast[RuleIndex], has_list: BoolArray
    ) -> tuple[TrialMetrics, BoolArray]:
        if self.is_per_item:
            return evaluate_item_lists(baskets, indexes, self.vocabulary, self.k, has_list)
        return evaluate_leave_one_out(baskets, indexes, self.vocabulary, self.k)

    def _iter_recounted_batches(
        self, recount_shard: RecountShard, node_counts: Int64Array
    ) -> Iterator[tuple[pa.RecordBatch, HeldRuleCounters]]:
        """Yield each batch of the shard's output rows, and how many of its rules still hold."""
        shard = recount_shard.shard
        side_item_ids = [shard.get_item_ids(side) for side in RULE_SIDES]
        # The empty itemset of each segment follows the trie's nodes. Its count is the number of baskets.
        segment_basket_counts = node_counts[len(recount_shard.trie.parent) :]
        for start in range(0, len(shard.rules), _BATCH_ROW_COUNT):
            rules = shard.rules.slice(start, _BATCH_ROW_COUNT)
            row_indices = np.arange(start, start + len(rules))
            segment_ids = rules["segment"].to_numpy()
            antecedent_counts, consequent_counts, joint_counts = node_counts[
                recount_shard.node_indices[:, row_indices]
            ]
            new_counts = RuleCounts(
                segment_basket_counts[segment_ids], antecedent_counts, consequent_counts, joint_counts
            )
            held_rules = self._count_held_rules(new_counts)

            sides = [item_ids.take(row_indices) for item_ids in side_item_ids]
            columns = self.vocabulary.build_output_columns(
                segment_ids, sides, build_measure_columns(new_counts)
            )
            mined_counts = get_rule_counts(rules)
            columns += [scoring.SCORERS[name].compute_values(mined_counts) for name in MINED_MEASURE_NAMES]
            yield pa.record_batch(columns, self.column_names), held_rules

    def _count_held_rules(self, counts: RuleCounts) -> HeldRuleCounters:
        is_confident = scoring.SCORERS["confidence"].meets_bound(counts, self.min_confidence)
        has_lift_above_1 = counts.float_terms.determinant > 0
        return HeldRuleCounters(
            applicable_count=int(np.count_nonzero(counts.antecedent_count)),
            confident_count=int(is_confident.sum()),
            lift_above_1_count=int(has_lift_above_1.sum()),
        )


def build_recount_shard(shard: RuleShard) -> RecountShard:
    """Build the trie with which the rules of ``shard`` are recounted.

    A rule with several consequent items can be in several shards. Only that of its first item keeps it.
    """
    all_consequents = shard.rules["consequent"]
    first_entries = all_consequents.values.take(all_consequents.offsets[:-1]).to_numpy()
    rules = shard.rules.filter(shard.contains_entries(first_entries))

    sides = [rules[side] for side in RULE_SIDES]
    union_offsets, union_entries = merge_list_columns(
        [(side.value_lengths().to_numpy(), side.flatten().to_numpy()) for side in sides]
    )
    unions = pa.ListArray.from_arrays(union_offsets.astype(np.int32), union_entries)
    itemset_columns = [*sides, unions]
    trie, nodes = build_trie_from_lists(pa.concat_arrays(itemset_columns), len(shard.vocabulary))
    node_indices = nodes.reshape(len(itemset_columns), len(rules))
    return RecountShard(RuleShard(shard.vocabulary, rules), trie, node_indices)


def filter_multi_item_baskets(baskets: EncodedBaskets) -> tuple[EncodedBaskets, BoolArray]:
    """Return the ``baskets`` of two or more items, which have trials, and a mask of their lines among all."""
    sizes = np.diff(baskets.offsets)
    is_kept_basket = sizes > 1
    is_kept_line = np.repeat(is_kept_basket, sizes)
    kept_baskets = EncodedBaskets(
        offsets=lengths_to_offsets(sizes[is_kept_basket]),
        entries=baskets.entries[is_kept_line],
        segment_ids=baskets.segment_ids[is_kept_basket],
    )
    return kept_baskets, is_kept_line
