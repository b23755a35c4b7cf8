"""Join the rules or itemsets of two tables of any size, by segment and items, on this machine's threads.

Each row is packed into a record whose key is its segment values and items. The records are shuffled into
buckets by the hash of their keys, and each bucket is joined in memory.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import batch_by_size
from armspark.engine.base import Tuning
from armspark.engine.embedded import EmbeddedEngine
from armspark.kernels.arrays import Int32Array, Int64Array, UInt8Array
from armspark.kernels.rules.records import (
    RecordHeaders,
    TokenLists,
    compute_token_weights,
    match_records,
    pack_records,
)
from armspark.store.tables import RowGroup

logger = logging.getLogger(__name__)

ROWS_PER_BUCKET = 400_000
MAX_BUCKET_COUNT = 1024
ROWS_PER_TASK = 1_000_000
MAX_MEMORY_BYTES = 1 << 29  # records beyond this size are spilled to a temporary file

_MAX_ITEMSETS_PER_KEY = 2  # a rule's antecedent and consequent

# Receives the result of ``match_records`` for one bucket: the left records, the right records, and for each
# left record the index of the equal right record, or -1.
MatchCallback: TypeAlias = Callable[[RecordHeaders, RecordHeaders, Int64Array], None]


class _JoinSide(IntEnum):
    LEFT = 0
    RIGHT = 1


# What is shuffled: the packed records of one bucket, and the table that they come from.
_ShuffleBlock: TypeAlias = tuple[_JoinSide, UInt8Array]


@dataclass(frozen=True)
class KeyedBatch:
    """Rows to be matched by their segment and their itemsets.

    Attributes:
        row_indices: For each row, the ``row_index`` of its record.
        batch: The rows.
        itemset_columns: For each of the key's one or two itemsets, the list columns whose union it is.
        count_columns: The two columns that the records carry as ``freq`` and ``antecedent_freq``. A column
            that ``batch`` lacks is carried as 0.
    """

    row_indices: Int64Array
    batch: pa.RecordBatch
    itemset_columns: Sequence[Sequence[str]]
    count_columns: Sequence[str] = ("freq", "antecedent_freq")


@dataclass(frozen=True)
class KeyedTable:
    """One side of a join.

    Attributes:
        row_groups: The row groups to read.
        read_row_group: Returns the rows to match from one of them. It is called from several threads.
    """

    row_groups: Sequence[RowGroup]
    read_row_group: Callable[[RowGroup], Iterable[KeyedBatch]]


@dataclass(frozen=True)
class _PackingTask:
    side: _JoinSide
    table: KeyedTable
    row_groups: Sequence[RowGroup]


class RowMatcher:
    """Joins tables. Values are compared as text, so the integer 7 in one run equals "7" in another.

    A key has several *parts*: two itemsets, and then each segment column. Each distinct value of each part
    gets its own token, so that the key as a set of tokens still tells the parts apart.

    Attributes:
        engine: The engine whose threads run the join.
    """

    def __init__(self, segment_columns: Sequence[str]) -> None:
        """Create a matcher for tables whose keys include ``segment_columns``."""
        self.engine = EmbeddedEngine(tuning=Tuning(max_memory_bytes=MAX_MEMORY_BYTES))
        self._segment_columns = segment_columns
        self._part_count = _MAX_ITEMSETS_PER_KEY + len(segment_columns)
        # The distinct values seen so far in each part. Values are only appended, so their indices are stable.
        self._dictionaries = [pa.array([], pa.binary())] * self._part_count
        self._dictionaries_lock = threading.Lock()

    def match_tables(self, left: KeyedTable, right: KeyedTable, callback: MatchCallback) -> None:
        """Find, for each row of ``left``, the row of ``right`` with an equal key.

        Args:
            left: The rows to look up.
            right: The rows to search. Their keys must be distinct.
            callback: Called once for each bucket, from several threads.
        """
        tasks = [*_plan_packing_tasks(_JoinSide.LEFT, left), *_plan_packing_tasks(_JoinSide.RIGHT, right)]
        row_count = sum(group.row_count for group in (*left.row_groups, *right.row_groups))
        bucket_count = min(row_count // ROWS_PER_BUCKET + 1, MAX_BUCKET_COUNT)
        logger.debug("Matching %d rows in %d tasks and %d buckets", row_count, len(tasks), bucket_count)

        def pack_rows(task_indices: Iterator[int]) -> Iterator[tuple[int, _ShuffleBlock]]:
            for task_index in task_indices:
                yield from self._run_packing_task(tasks[task_index], bucket_count)

        buckets = self.engine.create_tasks(len(tasks)).map_partitions(pack_rows).shuffle(bucket_count)
        buckets.map_partitions(partial(_join_bucket, callback)).collect()

    def _run_packing_task(self, task: _PackingTask, bucket_count: int) -> Iterator[tuple[int, _ShuffleBlock]]:
        """Yield each bucket's index, and the records of the task's rows that belong to it."""
        buffers_by_batch = [
            self._pack_batch(keyed_batch, bucket_count)
            for group in task.row_groups
            for keyed_batch in task.table.read_row_group(group)
        ]
        for bucket, bucket_buffers in enumerate(zip(*buffers_by_batch, strict=True)):
            yield bucket, (task.side, np.concatenate(bucket_buffers))

    def _pack_batch(self, keyed_batch: KeyedBatch, bucket_count: int) -> list[UInt8Array]:
        """Return the records of ``keyed_batch`` for each bucket."""
        batch = keyed_batch.batch
        key_columns = []
        for part, column_names in enumerate(keyed_batch.itemset_columns):
            for name in column_names:
                offsets = batch[name].offsets.to_numpy().copy()  # kernels take only writable arrays
                key_columns.append(self._tokenize_lists(offsets, batch[name].values, part))

        single_value_offsets = np.arange(len(keyed_batch.row_indices) + 1, dtype=np.int32)
        for part, name in enumerate(self._segment_columns, start=_MAX_ITEMSETS_PER_KEY):
            key_columns.append(self._tokenize_lists(single_value_offsets, batch[name], part))

        freq, antecedent_freq = (_copy_counts(batch, name) for name in keyed_batch.count_columns)
        return pack_records(key_columns, keyed_batch.row_indices, freq, antecedent_freq, bucket_count)

    def _tokenize_lists(self, offsets: Int32Array, values: pa.Array, part: int) -> TokenLists:
        """Convert the lists that ``offsets`` delimits in ``values`` to tokens of the key part ``part``."""
        if not pa.types.is_dictionary(values.type):
            values = values.dictionary_encode()
        distinct_values = values.dictionary
        if distinct_values.type != pa.binary():
            distinct_values = distinct_values.cast(pa.string()).cast(pa.binary())

        # Null gets a code too, after those of the dictionary.
        null_code = len(distinct_values)
        distinct_values = pa.concat_arrays([distinct_values, pa.nulls(1, pa.binary())])
        codes = values.indices.fill_null(null_code) if values.null_count else values.indices

        tokens = self._assign_value_ids(distinct_values, part) * self._part_count + part
        return TokenLists(
            offsets=offsets,
            codes=codes.to_numpy().astype(np.int32),
            tokens=tokens,
            weights=compute_token_weights(tokens),
        )

    def _assign_value_ids(self, values: pa.Array, part: int) -> Int64Array:
        """Return the index of each of ``values`` in the dictionary of ``part``, adding those that are new."""
        with self._dictionaries_lock:
            value_ids = pc.index_in(values, self._dictionaries[part])
            if value_ids.null_count:
                self._dictionaries[part] = pc.unique(pa.concat_arrays([self._dictionaries[part], values]))
                value_ids = pc.index_in(values, self._dictionaries[part])
        return value_ids.to_numpy().astype(np.int64)


def _plan_packing_tasks(side: _JoinSide, table: KeyedTable) -> list[_PackingTask]:
    groups_by_task = batch_by_size(table.row_groups, ROWS_PER_TASK, lambda group: group.row_count)
    return [_PackingTask(side, table, row_groups) for row_groups in groups_by_task]


def _copy_counts(batch: pa.RecordBatch, column: str) -> Int64Array:
    """Return a writable copy of ``column``, or zeros if ``batch`` has no such column."""
    if column not in batch.schema.names:
        return np.zeros(len(batch), np.int64)
    return batch[column].to_numpy().copy()


def _join_bucket(callback: MatchCallback, blocks: Iterator[_ShuffleBlock]) -> list[None]:
    """Pass the matches among ``blocks`` to ``callback``. The stage itself has no output."""
    buffers: dict[_JoinSide, list[UInt8Array]] = {side: [] for side in _JoinSide}
    for side, records in blocks:
        buffers[side].append(records)
    left, right, matches = match_records(buffers[_JoinSide.LEFT], buffers[_JoinSide.RIGHT])
    callback(left, right, matches)
    return []
