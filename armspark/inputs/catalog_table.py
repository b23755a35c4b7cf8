"""A table in Spark's catalog: the partitions that a window needs, and their size."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

import pyarrow as pa

from armspark.engine.spark.engine import SparkEngine
from armspark.engine.spark.frames import SparkFrame
from armspark.errors import ConfigError
from armspark.inputs.by_spark import FrameSource, lines_in
from armspark.inputs.folders import Folders, parent_of
from armspark.inputs.log_files import partition_values
from armspark.inputs.window import Window
from armspark.text import quote_identifier


class CatalogTable(FrameSource):
    def __init__(self, engine: SparkEngine, table: str, section: str) -> None:
        super().__init__(
            SparkFrame.from_catalog_table(engine, table, f"{section}.table"), f"The table {table}"
        )
        self._table, self._in_window = table, self.frame
        self._skipped: Collection[tuple[str, str]] = ()  # partitions, by column and value

    def partition_columns(self) -> Collection[str]:
        return self._partition_columns

    def limit_to(self, window: Window) -> Window:
        """Leave out the partitions that lie outside the window. It comes back knowing their dates' order."""
        column = self.names.spelt(window.column, "input.window.column")
        kind = self.frame.get_schema([column]).types[0]
        if pa.types.is_temporal(kind):  # the rows are chosen later, so this is for their size alone
            self._in_window = self.frame.filter_rows(
                window.coarse_condition(quote_identifier(column), kind) or "true"
            )
        elif kind in (pa.string(), pa.int32(), pa.int64()) and any(values := self._partition_values(column)):
            # Where a table's partitioning has changed, some files have no value and may hold any day.
            window, inside = window.choose_partitions(values, are_all=None not in values)
            outside = sorted(set(filter(None, values)) - inside)
            self._skipped = {(column.lower(), value) for value in outside}
            typed = pa.array(outside, pa.string()).cast(kind).to_pylist()
            self.frame = self._in_window = self.frame.exclude_values(column, typed)
        return window

    def estimated_lines(self, *, one_to_a_row: bool) -> float:
        sizes, rows = zip(*self._in_window.estimate_source_sizes(), strict=True)
        if one_to_a_row and None not in rows:
            return sum(rows)
        if None not in sizes:
            return lines_in(sum(sizes), one_to_a_row=one_to_a_row)
        guess = super().estimated_lines(one_to_a_row=one_to_a_row)
        return lines_in(self._bytes_of_files(), one_to_a_row=one_to_a_row) or guess

    @cached_property
    def _partition_columns(self) -> Collection[str]:
        return self.frame.get_partition_columns(self._table)

    def _partition_values(self, column: str) -> set[str | None]:
        """Hive lists paths, Delta and Iceberg list columns, and Hudi paths that may name no column."""
        listed = self.frame.list_partitions(self._table, column)
        if not listed and column in self._partition_columns:  # Delta before 4.1 lists nothing
            listed = [{"partition": folder} for folder in set(map(parent_of, self.frame.list_input_files()))]
        values = set[str | None]()
        for row in listed:
            own = row if column in row else partition_values(str(row.get("partition")))
            value = next((own[name] for name in own if name.lower() == column.lower()), None)
            values.add(None if value is None else str(value))
        return values

    def _bytes_of_files(self) -> int:
        """Spark knows the size of a partitioned table only if somebody has had it analysed."""
        files, size = self.frame.engine.file_system, 0
        folders = Folders(files)
        with suppress(OSError, ConfigError):  # only the cluster may be allowed to see them
            for path in map(files.qualify_path, self._in_window.list_input_files()):
                root = folders.inside(parent_of(path)).get(path.rpartition("/")[2])
                for entry in folders.files_under(root) if root else ():
                    values = partition_values(parent_of(entry.path)).items()
                    size += 0 if any((n.lower(), v) in self._skipped for n, v in values) else entry.size
        return size


def open_table(
    engine: SparkEngine, table: str, section: str, window: Window | None
) -> tuple[CatalogTable, Window | None]:
    source = CatalogTable(engine, table, section)
    return source, window and source.limit_to(window)
