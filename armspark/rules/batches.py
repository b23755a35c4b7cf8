"""Convert trie nodes and rules into the record batches of a run's tables.

Each ``iter_*_batches`` function runs in a task. Its ``column_names`` are those of the table's schema, which
``store.schemas`` defines.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armspark.kernels.arrays import Int32Array, Int64Array, UInt8Array, lengths_to_offsets
from armspark.kernels.rules.generation import RuleNodes
from armspark.measures import DEFAULT_MEASURE_NAMES
from armspark.model.condensed_itemsets import ItemsetBlock
from armspark.model.vocabulary import ItemIdLists, Vocabulary
from armspark.rules.aggregate_measures import AggregateMeasureColumns, attach_aggregate_measures
from armspark.rules.counts import RuleBatch, RuleCounts
from armspark.rules.generation import MAX_RULE_BATCH_ROWS
from armspark.rules.plan import RulePlan
from armspark.rules.scoring import SCORERS
from armspark.rules.tasks import NodeRanges, iter_node_batches


def iter_itemset_batches(
    plan: RulePlan, node_ranges: NodeRanges, *, column_names: list[str], node_bitmap: UInt8Array | None
) -> Iterator[pa.RecordBatch]:
    """Yield rows of the itemsets table.

    Args:
        plan: Holds the itemsets.
        node_ranges: The task's nodes.
        column_names: The table's columns.
        node_bitmap: One bit per node, as ``numpy.packbits`` writes it. Only the nodes whose bit is set are
            written. None writes all nodes.
    """
    itemsets = plan.itemsets
    for nodes in iter_node_batches(node_ranges, MAX_RULE_BATCH_ROWS):
        if node_bitmap is not None:
            is_set = (node_bitmap[nodes >> 3] & (0b1000_0000 >> (nodes & 7))) != 0
            nodes = nodes[is_set]
        aggregate_columns = [
            AggregateMeasureColumns(itemsets, RuleNodes(nodes, nodes, nodes)).compute_column(name)
            for name in itemsets.aggregate_spec.itemset_columns
        ]
        columns = _build_itemset_columns(
            itemsets.vocabulary,
            segment_ids=itemsets.get_segment_ids(nodes),
            item_lists=itemsets.get_item_ids(nodes),
            support_counts=itemsets.trie.freq[nodes],
            aggregate_columns=aggregate_columns,
        )
        yield pa.record_batch(columns, column_names)


def iter_condensed_batches(
    vocabulary: Vocabulary, blocks: Iterable[ItemsetBlock], column_names: list[str]
) -> Iterator[pa.RecordBatch]:
    """Yield one batch of the itemsets table for each of ``blocks``, which hold closed or maximal itemsets."""
    for segment_ids, sizes, item_ids, support_counts in blocks:
        columns = _build_itemset_columns(
            vocabulary,
            segment_ids=segment_ids.astype(np.int32),
            item_lists=(lengths_to_offsets(sizes).astype(np.int32), item_ids.astype(np.int32)),
            support_counts=support_counts.astype(np.int64),
        )
        yield pa.record_batch(columns, column_names)


def _build_itemset_columns(
    vocabulary: Vocabulary,
    *,
    segment_ids: Int32Array,
    item_lists: ItemIdLists,
    support_counts: Int64Array,
    aggregate_columns: Sequence[NDArray[Any]] = (),
) -> list[pa.Array]:
    offsets, _ = item_lists
    sizes = np.diff(offsets)
    supports = support_counts / vocabulary.segments.basket_counts[segment_ids]
    return vocabulary.build_output_columns(
        segment_ids, [_to_list_array(item_lists)], [sizes, support_counts, supports, *aggregate_columns]
    )


def iter_trend_batches(
    plan: RulePlan, node_ranges: NodeRanges, *, column_names: list[str]
) -> Iterator[pa.RecordBatch]:
    """Yield rows of the trend table: one for each node of ``node_ranges`` and each period of its segment."""
    itemsets = plan.itemsets
    aggregates = itemsets.aggregates
    assert aggregates
    vocabulary = replace(itemsets.vocabulary, labels=None)
    period_counts = aggregates.periods.value_lengths().to_numpy()
    nodes_per_batch = 1 + MAX_RULE_BATCH_ROWS // int(period_counts.max(initial=1))

    for nodes in iter_node_batches(node_ranges, nodes_per_batch):
        segment_ids = itemsets.get_segment_ids(nodes)
        periods = aggregates.periods.take(segment_ids).flatten()
        support_counts = aggregates.get_period_counts(nodes, segment_ids)
        # Every basket contains the empty itemset.
        empty_itemset_nodes = aggregates.get_empty_itemset_node(segment_ids)
        basket_counts = aggregates.get_period_counts(empty_itemset_nodes, segment_ids)

        rows_per_node = period_counts[segment_ids]
        item_lists = _to_list_array(itemsets.get_item_ids(nodes.repeat(rows_per_node)))
        columns = vocabulary.build_output_columns(
            segment_ids.repeat(rows_per_node), [item_lists], [periods, support_counts, basket_counts]
        )
        yield pa.record_batch(columns, column_names)


def iter_aggregate_batches(
    plan: RulePlan, node_ranges: NodeRanges, *, column_names: list[str]
) -> Iterator[pa.RecordBatch]:
    """Yield rows of the aggregates table: one for each node of ``node_ranges``.

    The task that has node 0 also writes the empty itemset of each segment. Only those rows have periods.
    """
    itemsets = plan.itemsets
    aggregates = itemsets.aggregates
    assert aggregates
    vocabulary = replace(itemsets.vocabulary, labels=None)

    def build_batch(
        *,
        nodes: Int32Array,
        segment_ids: Int32Array,
        item_lists: ItemIdLists,
        support_counts: Int64Array,
        periods: pa.Array,
    ) -> pa.RecordBatch:
        cells = aggregates.cells_by_node.take(nodes).cast(pa.list_(pa.int64()))
        columns = vocabulary.build_output_columns(
            segment_ids, [_to_list_array(item_lists)], [support_counts, cells, periods]
        )
        return pa.record_batch(columns, column_names)

    for nodes in iter_node_batches(node_ranges, MAX_RULE_BATCH_ROWS):
        if nodes[0] == 0:
            segment_count = len(aggregates.periods)
            all_segment_ids = np.arange(segment_count, dtype=np.int32)
            yield build_batch(
                nodes=aggregates.get_empty_itemset_node(all_segment_ids),
                segment_ids=all_segment_ids,
                item_lists=(np.zeros(segment_count + 1, np.int32), np.empty(0, np.int32)),
                support_counts=itemsets.segments.basket_counts,
                periods=aggregates.periods,
            )
        yield build_batch(
            nodes=nodes,
            segment_ids=itemsets.get_segment_ids(nodes),
            item_lists=itemsets.get_item_ids(nodes),
            support_counts=itemsets.trie.freq[nodes],
            periods=pa.nulls(len(nodes), aggregates.periods.type),
        )


def iter_rule_batches(
    plan: RulePlan, batches: Iterable[RuleBatch], *, column_names: list[str]
) -> Iterator[pa.RecordBatch]:
    """Yield one batch of the rules table for each of ``batches``."""
    itemsets = plan.itemsets
    extra_measures = plan.extra_measures
    for rules in batches:
        consequents = itemsets.get_item_ids(rules.nodes.consequent)
        # The antecedent is the itemset without the consequent's items.
        antecedents = itemsets.get_item_ids(rules.nodes.itemset, consequents)
        counts = attach_aggregate_measures(itemsets, rules, extra_measures).counts
        columns = itemsets.vocabulary.build_output_columns(
            itemsets.get_segment_ids(rules.nodes.itemset),
            [_to_list_array(antecedents), _to_list_array(consequents)],
            build_measure_columns(counts, extra_measures),
        )
        yield pa.record_batch(columns, column_names)


def build_measure_columns(counts: RuleCounts, extra_measures: Iterable[str] = ()) -> list[pa.Array]:
    """Return the numeric columns of the rules table: ``counts``, the default measures and ``extra_measures``.

    A measure that is named twice has one column. An undefined value is null.
    """
    columns = [counts.joint_count, counts.antecedent_count, counts.consequent_count, counts.basket_count]
    for name in dict.fromkeys([*DEFAULT_MEASURE_NAMES, *extra_measures]):
        values = SCORERS[name].compute_values(counts)
        is_null = np.isnan(values)
        columns.append(pa.array(values, mask=is_null if is_null.any() else None))
    return columns


def _to_list_array(item_lists: ItemIdLists) -> pa.ListArray:
    offsets, item_ids = item_lists
    return pa.ListArray.from_arrays(offsets, item_ids)
