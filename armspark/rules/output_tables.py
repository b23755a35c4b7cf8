"""Derive the tables of a run from its frequent itemsets."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from armspark.config.sections import RulesConfig
from armspark.engine.base import Engine, LazyTable
from armspark.errors import ConfigError, ErrorCode
from armspark.kernels.arrays import UInt8Array
from armspark.kernels.tries.level_order import mark_subsumed
from armspark.model.condensed_itemsets import CondensedItemsets
from armspark.model.vocabulary import Itemsets
from armspark.rules.batches import (
    iter_aggregate_batches,
    iter_condensed_batches,
    iter_itemset_batches,
    iter_rule_batches,
    iter_trend_batches,
)
from armspark.rules.constraints import describe_unknown_items
from armspark.rules.generation import generate_filtered_rules
from armspark.rules.limit import compute_max_rule_count, enforce_rule_limit
from armspark.rules.plan import RulePlan, build_rule_plan
from armspark.rules.tasks import NodeRanges, RuleTaskRunner
from armspark.rules.top_rules import generate_top_rules
from armspark.store.schemas import (
    build_aggregates_schema,
    build_itemsets_schema,
    build_rules_schema,
    build_trend_schema,
)

logger = logging.getLogger(__name__)

# Building one output row takes about as long as this many lookups of a subset in the trie.
_SUBSET_LOOKUPS_PER_ROW = 30
# Limits the total number of items in the condensed itemsets that one task writes.
_MAX_ITEMS_PER_TASK = 100_000_000


@dataclass(frozen=True)
class OutputTables:
    """The lazy tables of a run. Each can be computed any number of times until ``close`` is called.

    Attributes:
        itemsets: The itemsets that ``itemsets.keep`` selects.
        rules: The rules. Without a ``rules`` section, the table has no rows.
        trend: The count of each itemset in each period, or None without ``input.period``.
        aggregates: The results of the aggregation pass that a later ``rules`` job needs. None if there was
            no such pass, or if not all itemsets are kept.
        notes: Notes on the settings, for the user.
        close: Releases the broadcast itemsets.
    """

    itemsets: LazyTable[pa.RecordBatch]
    rules: LazyTable[pa.RecordBatch]
    trend: LazyTable[pa.RecordBatch] | None
    aggregates: LazyTable[pa.RecordBatch] | None
    notes: list[str]
    close: Callable[[], None]


def derive_output_tables(
    engine: Engine,
    itemsets: Itemsets | CondensedItemsets,
    keep: str,
    rules: RulesConfig | None,
    max_rules: int,
) -> OutputTables:
    """Define the tables of a run. Only the check of ``max_rules`` and the selection by ``keep`` run now.

    Args:
        engine: Runs the tasks.
        itemsets: All frequent itemsets, or only the closed or maximal ones.
        keep: The value of ``itemsets.keep``: ``all``, ``closed`` or ``maximal``.
        rules: The ``rules`` settings, or None for a run without rules.
        max_rules: The value of ``limits.max_rules``.

    Raises:
        ConfigError: If ``rules`` needs itemsets, levels or measures that ``itemsets`` does not have, or if a
            segment column has the name of an output column.
        LimitError: If the rules table would have more than ``max_rules`` rows.
    """
    if isinstance(itemsets, CondensedItemsets):
        if rules:
            raise ConfigError(
                ErrorCode.ALL_ITEMSETS_REQUIRED,
                f"Only the {keep} itemsets were mined, and rules need all frequent itemsets.",
                hint="Mine again with min_confidence.",
                setting="itemsets.keep",
                value=keep,
            )
        return _derive_condensed_tables(engine, itemsets)

    # The tasks read the itemsets from the plan, so a run without rules also has one. It generates no rules.
    plan = build_rule_plan(itemsets, rules or RulesConfig(min_confidence=Decimal(1)))
    item_type = itemsets.vocabulary.items.type
    segment_schema = itemsets.segments.schema
    is_labelled = itemsets.vocabulary.labels is not None
    rules_schema = build_rules_schema(
        item_type, segment_schema, is_labelled=is_labelled, measures=plan.extra_measures
    )
    itemsets_schema = build_itemsets_schema(
        item_type,
        segment_schema,
        is_labelled=is_labelled,
        aggregate_columns=itemsets.aggregate_spec.itemset_columns,
    )

    runner = RuleTaskRunner(engine, plan)
    with ExitStack() as cleanup_on_failure:
        cleanup_on_failure.callback(runner.close)
        if rules:
            _check_rule_count(runner, max_rules)
        node_bitmap = None if keep == "all" else _find_condensed_nodes(runner, keep)
        cleanup_on_failure.pop_all()

    return OutputTables(
        itemsets=_define_itemsets_table(runner, itemsets_schema, node_bitmap),
        rules=_define_rules_table(runner, rules_schema, rules),
        trend=_define_trend_table(runner),
        aggregates=_define_aggregates_table(runner) if keep == "all" else None,
        notes=list(describe_unknown_items(itemsets.vocabulary, rules)) if rules else [],
        close=runner.close,
    )


def _check_rule_count(runner: RuleTaskRunner, max_rules: int) -> None:
    """Count the rules against ``max_rules``, unless their upper bound is within it."""
    max_rule_count = compute_max_rule_count(runner.plan)
    logger.debug("There are at most %d rules, and limits.max_rules is %d", max_rule_count, max_rules)
    if max_rule_count > max_rules:
        with runner.engine.enter_stage("Count rules"):
            enforce_rule_limit(runner, max_rules)


def _find_condensed_nodes(runner: RuleTaskRunner, keep: str) -> UInt8Array:
    """Return a bitmap of the nodes that are closed or maximal, as ``keep`` says."""

    def mark_subsumed_nodes(plan: RulePlan, node_ranges: NodeRanges) -> UInt8Array:
        return np.packbits(mark_subsumed(plan.itemsets.trie, node_ranges, is_closed=keep == "closed"))

    # An itemset of k items looks up its k subsets of k - 1 items.
    node_ranges_by_size = runner.plan.itemsets.get_node_ranges_by_size()
    lookup_counts = [size * len(nodes) for size, nodes in node_ranges_by_size.items()]
    with runner.engine.enter_stage(f"Find {keep} itemsets"):
        partitions = runner.partition_nodes(lookup_counts, sum(lookup_counts) / _SUBSET_LOOKUPS_PER_ROW)
        subsumed_bitmaps = runner.collect_results(partitions, mark_subsumed_nodes)
        return ~reduce(np.bitwise_or, subsumed_bitmaps)


def _define_rules_table(
    runner: RuleTaskRunner, schema: pa.Schema, config: RulesConfig | None
) -> LazyTable[pa.RecordBatch]:
    if config is None:
        rules = runner.map_node_ranges([[]], generate_filtered_rules)  # one task without nodes
    elif config.top:
        rules = generate_top_rules(runner, config.top)
    else:
        partitions = runner.partition_nodes(runner.plan.max_rule_counts)
        rules = runner.map_node_ranges(partitions, generate_filtered_rules)
    batches = runner.map_partitions(rules, partial(iter_rule_batches, column_names=schema.names))
    return LazyTable(batches, schema)


def _define_itemsets_table(
    runner: RuleTaskRunner, schema: pa.Schema, node_bitmap: UInt8Array | None
) -> LazyTable[pa.RecordBatch]:
    row_count = len(runner.plan.itemsets)
    if node_bitmap is not None:
        row_count = int(np.count_nonzero(np.unpackbits(node_bitmap, count=row_count)))
    return _define_node_table(
        runner, partial(iter_itemset_batches, node_bitmap=node_bitmap), schema, row_count
    )


def _define_trend_table(runner: RuleTaskRunner) -> LazyTable[pa.RecordBatch] | None:
    itemsets = runner.plan.itemsets
    if not (itemsets.aggregates and itemsets.aggregate_spec.period):
        return None
    schema = build_trend_schema(itemsets.vocabulary.items.type, itemsets.segments.schema)
    mean_period_count = len(itemsets.aggregates.periods.values) // max(1, len(itemsets.segments))
    return _define_node_table(runner, iter_trend_batches, schema, len(itemsets) * mean_period_count)


def _define_aggregates_table(runner: RuleTaskRunner) -> LazyTable[pa.RecordBatch] | None:
    itemsets = runner.plan.itemsets
    if not itemsets.aggregates:
        return None
    schema = build_aggregates_schema(itemsets.vocabulary.items.type, itemsets.segments.schema)
    return _define_node_table(runner, iter_aggregate_batches, schema, len(itemsets))


def _define_node_table(
    runner: RuleTaskRunner,
    iter_batches: Callable[..., Iterator[pa.RecordBatch]],
    schema: pa.Schema,
    row_count: int,
) -> LazyTable[pa.RecordBatch]:
    """Define a table of about ``row_count`` rows, which ``iter_batches`` builds from ranges of nodes."""
    node_counts = [len(nodes) for nodes in runner.plan.itemsets.get_node_ranges_by_size().values()]
    partitions = runner.partition_nodes(node_counts, row_count)
    batches = runner.map_node_ranges(partitions, partial(iter_batches, column_names=schema.names))
    return LazyTable(batches, schema)


def _derive_condensed_tables(engine: Engine, itemsets: CondensedItemsets) -> OutputTables:
    """Define the tables of a run that has mined only closed or maximal itemsets, and so has no rules."""
    vocabulary = itemsets.vocabulary
    blocks = itemsets.blocks
    item_type = vocabulary.items.type
    segment_schema = vocabulary.segments.schema
    is_labelled = vocabulary.labels is not None
    itemsets_schema = build_itemsets_schema(item_type, segment_schema, is_labelled=is_labelled)

    item_count = sum(len(block.item_ids) for block in blocks)
    task_count = max(1, min(len(blocks), engine.choose_task_count(item_count, _MAX_ITEMS_PER_TASK)))
    blocks_by_task = engine.broadcast(blocks[task_index::task_count] for task_index in range(task_count))

    def iter_task_batches(task_indices: Iterator[int]) -> Iterator[pa.RecordBatch]:
        return iter_condensed_batches(vocabulary, blocks_by_task[next(task_indices)], itemsets_schema.names)

    rules_schema = build_rules_schema(item_type, segment_schema, is_labelled=is_labelled)
    return OutputTables(
        itemsets=LazyTable(
            engine.create_tasks(task_count).map_partitions(iter_task_batches), itemsets_schema
        ),
        rules=LazyTable(engine.create_tasks(1).map_partitions(lambda _: ()), rules_schema),
        trend=None,
        aggregates=None,
        notes=[],
        close=blocks_by_task.close,
    )
