"""Build the input of the rule stage from plain counts, run that stage, and compare its rows."""

from collections import Counter

import numpy as np
import pyarrow as pa

from armspark.config.sections import RulesConfig
from armspark.engine.base import Tuning
from armspark.engine.embedded import EmbeddedEngine
from armspark.kernels.tries.level_order import LevelTrie
from armspark.model.vocabulary import Itemsets, Segments, Vocabulary
from armspark.rules.output_tables import derive_output_tables
from tests.support import oracle


def count_segment(baskets, **thresholds):
    """Return the ``(counts, basket count)`` that ``build_itemsets`` takes for one segment."""
    counts, _ = oracle.count_frequent_itemsets(baskets, **thresholds)
    return counts, len(baskets)


def build_itemsets(*segments, labels=None):
    """Build ``Itemsets`` from ``(counts, basket count)`` for each segment. Several get a column ``shop``.

    This allows counts that are too large to mine in a test.
    """
    items = sorted({item for counts, _ in segments for itemset in counts for item in itemset})
    entries = sorted(
        (segment_id, -count, itemset[0])
        for segment_id, (counts, _) in enumerate(segments)
        for itemset, count in counts.items()
        if len(itemset) == 1
    )
    is_segmented = len(segments) > 1
    vocabulary = Vocabulary(
        Segments(
            pa.schema({"shop": pa.int32()} if is_segmented else {}),
            [pa.array(range(len(segments)), pa.int32())] if is_segmented else [],
            np.array([basket_count for _, basket_count in segments], np.int64),
            np.array([min(counts.values(), default=1) for counts, _ in segments], np.int64),
        ),
        pa.array(items, pa.string()),
        labels and pa.array([labels.get(item) for item in items], pa.string()),
        np.array([items.index(item) for _, _, item in entries], np.int32),
        np.array([segment_id for segment_id, _, _ in entries], np.int32),
        np.array([-negated_count for _, negated_count, _ in entries], np.int64),
    )

    entry_ids = {(segment_id, item): entry_id for entry_id, (segment_id, _, item) in enumerate(entries)}
    counts_by_path = {}
    for segment_id, (counts, _) in enumerate(segments):
        for itemset, count in counts.items():
            path = sorted((entry_ids[segment_id, item] for item in itemset), reverse=True)
            counts_by_path[tuple(path)] = count
    return Itemsets(vocabulary, _build_trie(counts_by_path))


def derive_rule_rows(itemsets, task_count=1, **settings):
    """Return the rules table of ``itemsets`` as dictionaries."""
    engine = EmbeddedEngine(tuning=Tuning(min_task_lines=1), slot_count=task_count)
    tables = derive_output_tables(engine, itemsets, "all", RulesConfig(**settings), 10**9)
    return [row for batch in tables.rules.batches.collect() for row in batch.to_pylist()]


def index_by_sides(rule_rows):
    """Return the rows by ``(antecedent, consequent)``, and assert that no rule is repeated."""
    rows_by_sides = {(tuple(row["antecedent"]), tuple(row["consequent"])): row for row in rule_rows}
    assert len(rows_by_sides) == len(rule_rows), "a rule is repeated"
    return rows_by_sides


def assert_same_rules(rule_rows, expected_rules):
    """Assert that the rows of a rules table equal the oracle's rules, in every column."""
    rows_by_sides = index_by_sides(rule_rows)
    assert rows_by_sides.keys() == expected_rules.keys()
    for sides, rule in expected_rules.items():
        row = rows_by_sides[sides]
        for column in ("freq", "antecedent_freq", "consequent_freq", "baskets"):
            assert row[column] == getattr(rule, column), (sides, column)
        for measure in row.keys() & rule.exact.keys():
            actual = row[measure]
            expected = rule.get_value(measure)
            is_close = actual == expected or abs(actual - expected) <= 1e-11 * abs(expected)
            assert is_close, (sides, measure, actual, expected)


def _build_trie(counts_by_path):
    paths = sorted(counts_by_path, key=lambda path: (len(path), path))
    node_ids = {path: node_id for node_id, path in enumerate(paths)}
    parents = [node_ids.get(path[:-1], -1) for path in paths]
    child_counts = Counter(parents)
    return LevelTrie(
        np.array(parents, np.int32),
        np.array([path[-1] for path in paths], np.int32),
        np.array([len(path) for path in paths], np.uint8),
        np.array([counts_by_path[path] for path in paths], np.int64),
        np.cumsum([child_counts[node_id] for node_id in range(-1, len(paths))]).astype(np.int32),
    )
