"""The interface that each export format implements.

The command line imports this module on every start, so it must not import Arrow, NumPy or Numba.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    import pyarrow as pa

    from armspark.results.selection import TableSelection

# The table name of the rules that differ between two runs. Every other exported table is stored in a run.
DIFF_TABLE = "diff"


@dataclass(frozen=True)
class ExportFormat:
    """What is known about a format without importing its exporter.

    Attributes:
        name: The value of ``--format``.
        extensions: The file extensions that select the format, in lower case and with the dot. Messages
            suggest the first.
        load_exporter: Imports the format's module and returns its exporter.
        table_names: The tables that the format can represent, or None for every table.
    """

    name: str
    extensions: tuple[str, ...]
    load_exporter: Callable[[], Exporter]
    table_names: tuple[str, ...] | None = None

    def supports_table(self, table_name: str) -> bool:
        """Return True if the format can represent ``table_name``: a table of a run, or ``DIFF_TABLE``."""
        return self.table_names is None or table_name in self.table_names


@dataclass(frozen=True)
class ExportTable:
    """The rows to export.

    Attributes:
        schema: The columns. In ``batches``, a column or a list's values may be dictionary-encoded.
        batches: The rows, which can be iterated once. Together they may exceed the memory.
        selection: The run, table and filters that the rows come from. None for ``DIFF_TABLE``.
    """

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    selection: TableSelection | None = None


class Exporter(ABC):
    """Writes tables in one format. Its ``ExportFormat`` in the registry says which tables it receives."""

    def validate_selection(self, selection: TableSelection) -> None:  # noqa: B027 (overriding is optional)
        """Raise an ``ArmsparkError`` if the format cannot represent ``selection``.

        This is called before the rows are read and the output file is opened.
        """

    @abstractmethod
    def write_table(self, table: ExportTable, file: BinaryIO) -> int:
        """Write a table, one batch at a time.

        Args:
            table: The rows to write.
            file: The destination. It may be a pipe, so the exporter must not seek in it or close it.

        Returns:
            The number of rows written.
        """
