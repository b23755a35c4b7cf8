"""Build one table of all the rules that differ between two runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from armspark.diff.rule_diff import RuleDiff
from armspark.diff.side import BASKET_COUNT_COLUMNS, ChangeType, DiffSide
from armspark.kernels.arrays import Int64Array
from armspark.measures import get_measure
from armspark.store.schemas import LABEL_COLUMNS, RULE_SIDES
from armspark.store.tables import RowGroup


@dataclass(frozen=True)
class _ReadTask:
    """Reads the rules of one type of change from one row group. ``change_name`` is their ``change``."""

    change_name: str
    side: DiffSide
    change_type: ChangeType
    row_group: RowGroup


def build_diff_table(diff: RuleDiff) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Return the schema of the table, and a lazy iterator over its rows.

    The columns are ``change``, the segment columns, the sides, the counts and the confidence of each run with
    the suffixes ``_a`` and ``_b``, the customer counts if they were tested, and any labels.

    Args:
        diff: A comparison that was made with ``fetch_all_counts=True``.
    """
    builder = _DiffTableBuilder(diff)
    return builder.schema, builder.iter_batches()


class _DiffTableBuilder:
    def __init__(self, diff: RuleDiff) -> None:
        self._diff = diff
        schema_a = diff.side_a.rules.schema
        schema_b = diff.side_b.rules.schema
        self._key_types = {
            name: _get_common_type(schema_a.field(name).type, schema_b.field(name).type)
            for name in (*diff.segment_columns, *RULE_SIDES)
        }
        self._customer_columns: Sequence[str] = ()
        if diff.test_columns != BASKET_COUNT_COLUMNS:
            self._customer_columns = diff.test_columns
        label_columns = [LABEL_COLUMNS[side] for side in RULE_SIDES]
        self._label_columns = [name for name in label_columns if name in (*schema_a.names, *schema_b.names)]
        self.schema = self._build_schema()

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield all rows. To bound the memory, one row group for each thread is read at a time."""
        engine = self._diff.engine
        tasks = self._plan_tasks()
        for start in range(0, len(tasks), engine.slot_count):
            concurrent_tasks = tasks[start : start + engine.slot_count]
            task_indices = engine.create_tasks(len(concurrent_tasks))
            yield from task_indices.map_partitions(partial(self._run_tasks, concurrent_tasks)).collect()

    def _build_schema(self) -> pa.Schema:
        measure_types = _get_types_for_both_runs([*BASKET_COUNT_COLUMNS, "confidence"])
        measure_types |= _get_types_for_both_runs(self._customer_columns)

        column_types = {"change": pa.string()}
        for name, data_type in self._key_types.items():
            is_reserved = name == "change" or name in measure_types
            column_types[f"segment_{name}" if is_reserved else name] = data_type
        column_types |= measure_types
        column_types |= dict.fromkeys(self._label_columns, pa.list_(pa.string()))
        return pa.schema(column_types)

    def _plan_tasks(self) -> list[_ReadTask]:
        changes = (
            ("only_in_a", self._diff.side_a, ChangeType.UNMATCHED),
            ("only_in_b", self._diff.side_b, ChangeType.UNMATCHED),
            ("moved", self._diff.side_a, ChangeType.MOVED),
        )
        tasks = []
        for change_name, side, change_type in changes:
            for row_group in side.find_row_groups(change_type):
                tasks.append(_ReadTask(change_name, side, change_type, row_group))
        return tasks

    def _run_tasks(self, tasks: Sequence[_ReadTask], task_indices: Iterator[int]) -> Iterator[pa.RecordBatch]:
        for task_index in task_indices:
            task = tasks[task_index]
            stored_labels = [name for name in self._label_columns if name in task.side.rules.schema.names]
            columns = [*self._key_types, *BASKET_COUNT_COLUMNS, *self._customer_columns, *stored_labels]
            for row_indices, rules in task.side.read_changed_rules(task.change_type, task.row_group, columns):
                yield self._build_batch(task, row_indices, rules)

    def _build_batch(self, task: _ReadTask, row_indices: Int64Array, rules: pa.RecordBatch) -> pa.RecordBatch:
        """Convert ``rules``, the rows of ``task.side`` at ``row_indices``, to the diff's columns."""
        stored_schema = task.side.rules.schema
        columns = [pa.repeat(task.change_name, len(rules))]
        for name, data_type in self._key_types.items():
            if stored_schema.field(name).type == data_type:
                columns.append(rules[name])  # not cast, so that strings stay dictionary-encoded
            else:
                columns.append(rules[name].cast(data_type))

        for freq, antecedent_freq in self._get_counts_by_run(
            task.side, row_indices, rules, BASKET_COUNT_COLUMNS
        ):
            confidence = get_measure("confidence").compute_array(
                antecedent_count=antecedent_freq, joint_count=freq
            )
            columns += [freq, antecedent_freq, confidence]
        if self._customer_columns:
            for customer_counts in self._get_counts_by_run(
                task.side, row_indices, rules, self._customer_columns
            ):
                columns += customer_counts

        for name in self._label_columns:
            if name in stored_schema.names:
                columns.append(rules[name])
            else:
                columns.append(pa.nulls(len(rules), pa.string()))
        return pa.record_batch(columns, self.schema.names)

    def _get_counts_by_run(
        self, side: DiffSide, row_indices: Int64Array, rules: pa.RecordBatch, count_columns: Sequence[str]
    ) -> tuple[list[pa.Array], list[pa.Array]]:
        """Return the arrays of ``count_columns`` in run A, and those in run B, for some rules of ``side``."""
        counts = rules.select(count_columns).columns
        other_counts = side.get_other_counts(row_indices, count_columns)
        if side is self._diff.side_a:
            return counts, other_counts
        return other_counts, counts


def _get_types_for_both_runs(measure_names: Sequence[str]) -> dict[str, pa.DataType]:
    """Return the type of each measure under the name ``<measure>_a``, and then under ``<measure>_b``."""
    column_types = {}
    for suffix in ("a", "b"):
        for name in measure_names:
            column_types[f"{name}_{suffix}"] = pa.int64() if get_measure(name).is_integer else pa.float64()
    return column_types


def _get_common_type(type_a: pa.DataType, type_b: pa.DataType) -> pa.DataType:
    """Return the type of a key column: its type in both runs if that is the same, and otherwise text."""
    if type_a == type_b:
        return type_a
    if pa.types.is_list(type_a):
        return pa.list_(pa.string())
    return pa.string()
