"""The ``export`` command."""

import argparse
from collections.abc import Iterable

import pyarrow as pa

from armspark.cli.output_file import (
    format_extensions,
    open_output_file,
    print_write_summary,
    resolve_export_format,
)
from armspark.cli.row_selection import choose_table, open_requested_run, resolve_ranking_measure, select_rows
from armspark.errors import ConfigError, ErrorCode
from armspark.export.base import ExportFormat, ExportTable
from armspark.results.selection import TableSelection
from armspark.store.schemas import ITEMSETS_TABLE, RULES_TABLE, SUBSTITUTES_TABLE, TREND_TABLE
from armspark.text import pluralize

_MAX_BATCH_ROW_COUNT = 1 << 16
_ROW_NOUNS_BY_TABLE = {RULES_TABLE: "rule", ITEMSETS_TABLE: "itemset", SUBSTITUTES_TABLE: "pair"}


def export_table(arguments: argparse.Namespace) -> None:
    """Write the rows that the parsed ``arguments`` select to the file of ``--to``.

    Raises:
        ConfigError: If the options conflict, or if the format cannot represent the rows.
    """
    export_format = resolve_export_format(arguments.output_path, arguments.format_name)
    if arguments.by and not arguments.limit:
        raise ConfigError(
            ErrorCode.INVALID_ARGUMENT,
            f"--by {arguments.by} selects the best rows, so it requires --limit.",
            hint="Add --limit with the number of rows.",
            setting="--by",
            value=arguments.by,
        )

    run = open_requested_run(arguments)
    table_name = TREND_TABLE if arguments.trend else choose_table(run, prefer_itemsets=arguments.itemsets)
    selection = select_rows(run, table_name, arguments)
    _validate_table_supported(export_format, table_name)
    exporter = export_format.load_exporter()
    exporter.validate_selection(selection)

    batches = _read_batches(selection, arguments.limit, arguments.by)
    with open_output_file(arguments.output_path) as file:
        row_count = exporter.write_table(ExportTable(selection.schema, batches, selection), file)
    row_noun = _ROW_NOUNS_BY_TABLE.get(table_name, "row")
    print_write_summary(pluralize(row_count, row_noun), arguments.output_path)


def _validate_table_supported(export_format: ExportFormat, table_name: str) -> None:
    if export_format.supports_table(table_name):
        return
    supported_tables = " or ".join(export_format.table_names or ())
    raise ConfigError(
        ErrorCode.UNSUPPORTED_FORMAT,
        f"The format {export_format.name} holds {supported_tables}, not {table_name}.",
        hint=f"Write {format_extensions(table_name)}.",
        value=export_format.name,
        table=table_name,
    )


def _read_batches(
    selection: TableSelection, limit: int | None, requested_measure: str | None
) -> Iterable[pa.RecordBatch]:
    """Return the best ``limit`` rows in rank order or, without a limit, a stream of all rows."""
    if limit is None:
        return selection.iter_batches()
    top_rows = selection.select_top_rows(limit, resolve_ranking_measure(selection, requested_measure))
    return top_rows.to_batches(_MAX_BATCH_ROW_COUNT)
