"""The contract of every reader: the names of its columns, and the rows of those that a job wants."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from armspark.engine.base import LazyTable
from armspark.inputs.names import ColumnResolver, Path

if TYPE_CHECKING:
    from armspark.engine.spark.frames import SparkFrame

MOST_TASK_LINES = 50_000_000


@dataclass(frozen=True)
class Wanted:
    """The columns that a job reads, as the source spells them."""

    columns: Sequence[str]
    optional: Collection[str] = ()  # null in a file that lacks them; any other must be in each file
    needed: Collection[Path] = ()  # in each file, even in JSON and inside a struct
    ids: Collection[str] = ()  # of baskets, items and segments: never rounded
    keys: Collection[str] = ()  # those that are a key as they stand
    key_parts: Collection[str] = ()  # those that a key is computed from
    item: Path = ()  # where each file must have a value
    may_pass: Callable[[pa.RecordBatch], pa.Array] | None = None  # unless this rules out the file's rows
    repetitive: Collection[str] = ()  # best read dictionary-encoded
    summed: bool = False  # a row that is read twice changes the answer, even if it has a key
    numbered: bool = False  # add the column ROW
    located: bool = False  # add the column FILE


class Source(ABC):
    names: ColumnResolver
    origin: str  # the whole input, for messages
    is_text = False  # every column is text, whatever it means
    not_items: Collection[str] = ()  # partition columns, or a data frame's index
    notes: Sequence[str] = ()  # for the summary

    @abstractmethod
    def read(self, wanted: Wanted) -> LazyTable | SparkFrame:
        """Return the rows as tasks read them with Arrow or, where they cannot, as Spark does. Lazy."""

    @abstractmethod
    def estimated_lines(self, *, one_to_a_row: bool) -> float:
        """Guess high at the number of purchases."""

    @abstractmethod
    def sample(self, column: str) -> pa.Array:
        """Return some of the first values of a column."""

    def get_file_paths(self) -> Sequence[str]:
        """Return the files that are read, if the source is files."""
        return ()

    def partition_columns(self) -> Collection[str]:
        return self.not_items

    def skip_partitions(self, passing: Callable[[pa.RecordBatch], pa.Array]) -> None:  # noqa: B027
        """Leave unread the files whose row of partition values is not ``passing``."""

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise if the rows may have changed since the source was opened."""
