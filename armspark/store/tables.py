"""Read a published table one row group at a time, and detect if it has changed since it was written."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from armspark.arrow import UTC_TIMESTAMP, convert_parquet_schema
from armspark.errors import ErrorCode, InputError
from armspark.io.errors import create_read_error
from armspark.io.file_system import FileSystem
from armspark.kernels.arrays import Int64Array

MAX_BATCH_ROWS = 1 << 18

# As in Hadoop, a file whose name starts with . or _ is hidden.
_DATA_FILE_PATTERN = re.compile(r"[^._].*\.parquet")


@dataclass(frozen=True)
class RowGroup:
    """One Parquet row group of a table.

    Attributes:
        path: The file that contains it.
        index_in_file: Its index among the row groups of that file.
        row_offset: The index of its first row in the table.
        row_count: Its number of rows.
    """

    path: str
    index_in_file: int
    row_offset: int
    row_count: int

    @property
    def row_slice(self) -> slice:
        """The indices of its rows in the table."""
        return slice(self.row_offset, self.row_offset + self.row_count)


class StoredTable:
    """A directory of Parquet files. Rows are always read in the same order, and strings dictionary-encoded.

    Every method that reads raises an ``InputError`` if a file is unreadable or corrupt.

    Attributes:
        paths: The data files, sorted by name.
        row_groups: The row groups of all files, in the order of the table's rows.
        row_count: The number of rows.
        schema: The columns, with plain types in place of dictionaries.
    """

    def __init__(self, file_system: FileSystem, directory: str, expected_row_count: int | None) -> None:
        """List the table's files and read their footers.

        Args:
            file_system: The file system that reaches ``directory``.
            directory: The qualified path of the table.
            expected_row_count: The row count in the run's manifest, or None if it has none.

        Raises:
            InputError: If the table is missing or unreadable, or does not have ``expected_row_count`` rows.
        """
        self._file_system = file_system
        self.paths = _list_data_files(file_system, directory)
        self._footers = {path: _read_footer(file_system, path) for path in self.paths}

        self.row_groups: list[RowGroup] = []
        self.row_count = 0
        for path, footer in self._footers.items():
            for index in range(footer.num_row_groups):
                group_row_count = footer.row_group(index).num_rows
                self.row_groups.append(
                    RowGroup(path, index_in_file=index, row_offset=self.row_count, row_count=group_row_count)
                )
                self.row_count += group_row_count
        if expected_row_count is not None and self.row_count != expected_row_count:
            raise InputError(
                ErrorCode.RUN_CORRUPT,
                f"{directory} has changed since it was published: it has {self.row_count:,} rows, "
                f"not {expected_row_count:,}.",
                hint="Restore its files, or run its job again.",
                path=directory,
                count=self.row_count,
                expected_count=expected_row_count,
            )

        first_path = self.paths[0]
        with _translate_read_errors(first_path):
            self.schema = convert_parquet_schema(self._footers[first_path].schema)

    def iter_batches(
        self, columns: Sequence[str] | None = None, itemset_size: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield the table's rows.

        Args:
            columns: The columns to read. None reads all.
            itemset_size: Yield only the rows with this ``size``, which must be the smallest in the table.
                ``columns`` must then include ``size``. Row groups without such rows are skipped.
        """
        for group in self.row_groups:
            if not itemset_size:
                yield from self.read_row_group(group, columns)
            elif self._has_min_itemset_size(group, itemset_size):
                for batch in self.read_row_group(group, columns):
                    yield batch.filter(pc.equal(batch["size"], itemset_size))

    def iter_indexed_batches(
        self, group: RowGroup, columns: Sequence[str] | None = None
    ) -> Iterator[tuple[Int64Array, pa.RecordBatch]]:
        """Yield ``(row indices in the table, batch)`` for ``read_row_group(group, columns)``."""
        row_offset = group.row_offset
        for batch in self.read_row_group(group, columns):
            yield np.arange(row_offset, row_offset + len(batch)), batch
            row_offset += len(batch)

    def read_row_group(
        self, group: RowGroup, columns: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield ``columns`` (by default all) of ``group``, in batches of 1 to ``MAX_BATCH_ROWS`` rows."""
        footer = self._footers[group.path]
        with _translate_read_errors(group.path), self._file_system.open_file(group.path) as source:
            parquet_file = pq.ParquetFile(
                source,
                metadata=footer,
                read_dictionary=_get_string_column_paths(footer),
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
            )
            row_count = 0
            for batch in parquet_file.iter_batches(MAX_BATCH_ROWS, [group.index_in_file], columns):
                if not len(batch):
                    continue
                batch.validate(full=True)  # a page's checksum does not cover its header
                row_count += len(batch)
                yield self._restore_time_zones(batch)
            # Arrow silently skips a page whose header it does not recognize.
            if row_count != group.row_count:
                raise OSError(f"Only {row_count:,} of a row group's {group.row_count:,} rows were read.")

    def _has_min_itemset_size(self, group: RowGroup, itemset_size: int) -> bool:
        """Return True if ``itemset_size`` is the smallest ``size`` in any batch of ``group``."""
        batches = self.read_row_group(group, ["size"])
        return any(pc.min(batch["size"]).as_py() == itemset_size for batch in batches)

    def _restore_time_zones(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Mark timestamps as UTC. A Spark session with fixed settings writes them without a time zone."""
        utc_columns = {field.name for field in self.schema if field.type == UTC_TIMESTAMP}
        if not utc_columns:
            return batch
        fields = [
            field.with_type(UTC_TIMESTAMP) if field.name in utc_columns else field for field in batch.schema
        ]
        return batch.cast(pa.schema(fields))


def _list_data_files(file_system: FileSystem, directory: str) -> list[str]:
    with _translate_read_errors(directory):
        entries = file_system.list_directory(directory)
    paths = [entry.path for entry in entries if _DATA_FILE_PATTERN.fullmatch(entry.name)]
    if not paths:  # even an empty table has one file
        run_path, _, table_name = directory.rpartition("/")
        raise InputError(
            ErrorCode.RUN_TABLE_MISSING,
            f"{run_path} has no {table_name} table.",
            hint="Specify the output directory of a job that writes one.",
            path=run_path,
            table=table_name,
        )
    return paths


def _read_footer(file_system: FileSystem, path: str) -> pq.FileMetaData:
    with _translate_read_errors(path), file_system.open_file(path) as source:
        return pq.read_metadata(source)


def _get_string_column_paths(footer: pq.FileMetaData) -> list[str]:
    """Return the Parquet paths of the leaf columns that hold strings, also inside lists."""
    leaf_columns = [footer.schema.column(index) for index in range(footer.num_columns)]
    return [column.path for column in leaf_columns if column.logical_type.type == "STRING"]


@contextmanager
def _translate_read_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowInvalid, pa.ArrowIndexError, pa.ArrowNotImplementedError) as error:
        raise create_read_error(path, str(error), "Restore it, or run its job again.") from error
