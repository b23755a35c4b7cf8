"""What all file formats have in common: a listing gives splits, and tasks read splits as Arrow batches."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from armspark.engine.base import LazyTable, balance_loads
from armspark.inputs.file_scan import Folder, Parse, Split
from armspark.inputs.log_files import (
    changed_while_read,
    check_unchanged,
    reading,
    refuse_packed_twins,
)
from armspark.inputs.names import ColumnResolver, united
from armspark.inputs.source import MOST_TASK_LINES, Source, Wanted
from armspark.io.file_system import FileSystem

if TYPE_CHECKING:
    from armspark.engine.spark.frames import SparkFrame

logger = logging.getLogger(__name__)


class FileSource(Source):
    """A format says what ``types`` its columns have, what its ``splits`` are, and how to parse one."""

    folder: Folder
    own_outer: Collection[str] = ()  # the listing's outer partitions that the files have as columns too
    splits_count_bytes = False
    _skipped: Collection[str] = ()

    @abstractmethod
    def types(self, wanted: Wanted) -> dict[str, pa.DataType]: ...

    @abstractmethod
    def splits(self, wanted: Wanted) -> Iterable[Split]: ...

    @abstractmethod
    def parser(self, wanted: Wanted) -> Parse:
        """Return what a task calls. It must not refer to the source, which stays on the driver."""

    @property
    def origin(self) -> str:  # type: ignore[override]
        return self.folder.origin

    @property
    def not_items(self) -> Collection[str]:  # type: ignore[override]
        return self.folder.partitions

    def name_columns(self, headers: Iterable[Iterable[str]], origin: str) -> None:
        """Take the files' columns and then the partition columns, which hide any of the same name."""
        folder, case_sensitive = self.folder, self.folder.engine.is_case_sensitive
        own, hidden = united(headers, case_sensitive), set(map(folder.fold, folder.partitions))
        self.own_outer = [name for name in folder.listing.outer if folder.fold(name) in map(folder.fold, own)]
        shown = [column for column in own if folder.fold(column) not in hidden]
        self.names = ColumnResolver([*shown, *folder.partitions], origin, case_sensitive)

    def read(self, wanted: Wanted) -> LazyTable | SparkFrame:
        if wanted.numbered or wanted.summed:
            refuse_packed_twins(self.folder.files)
        engine, columns = self.folder.engine, self.folder.columns(wanted, self.types(wanted))
        read = partial(columns.read, self.parser(wanted))
        splits = [split for split in self.splits(wanted) if split.file.path not in self._skipped]
        if splits and not all(engine.can_tasks_open(split.file.path) for split in splits):
            logger.debug("Reader: Arrow, on %d splits whose bytes Spark fetches through Hadoop", len(splits))
            from armspark.inputs.fetching import fetched

            return LazyTable(
                fetched(self.folder, splits, read, count_bytes=self.splits_count_bytes), columns.schema
            )
        lines = [split.lines for split in splits]
        tasks = max(1, min(len(splits), engine.choose_task_count(sum(lines), MOST_TASK_LINES)))
        logger.debug("Reader: Arrow, on %d splits in %d tasks", len(splits), tasks)
        assigned: list[list[Split]] = [[] for _ in range(tasks)]
        for split, task in zip(splits, balance_loads(lines, tasks), strict=True):
            assigned[task].append(split)

        def read_assigned(numbers: Iterator[int]) -> Iterator[pa.RecordBatch]:
            for split in (split for task in numbers for split in assigned[task]):
                with reading(split.file.path), FileSystem().open_file(split.file.path) as raw:
                    if raw.seek(0, 2) != split.file.size:
                        raise changed_while_read([split.file.path])
                    raw.seek(0)
                    yield from read(split, raw)

        return LazyTable(engine.create_tasks(tasks).map_partitions(read_assigned), columns.schema)

    def sample(self, column: str) -> pa.Array:
        wanted = Wanted([column], numbered=True)  # so that the first split is the top of a file
        columns = self.folder.columns(wanted, self.types(wanted))
        for split in self.splits(wanted):
            with reading(split.file.path), self.folder.engine.file_system.open_file(split.file.path) as raw:
                for batch in columns.read(self.parser(wanted), split, raw):
                    return batch[column]
        return pa.array([], pa.string())

    def skip_partitions(self, passing: Callable[[pa.RecordBatch], pa.Array]) -> None:
        files = self.folder.files
        values = {
            name: pa.array([file.partitions.get(name) for file in files], pa.string()).cast(kind)
            for name, kind in self.folder.partitions.items()
        }
        verdicts = zip(files, passing(pa.record_batch(values)).to_pylist(), strict=True)
        # A file whose condition is null is read, so that its rows are counted.
        self._skipped = {
            f.path for f, passes in verdicts if passes is False and len(f.partitions) == len(values)
        }

    def get_file_paths(self) -> Sequence[str]:
        return [file.path for file in self.folder.files if file.path not in self._skipped]

    def check_unchanged(self) -> None:
        check_unchanged(self.folder.engine.file_system, self.folder.files)
