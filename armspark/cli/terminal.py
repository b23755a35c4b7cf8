"""Build and print tables of results with Rich.

Every cell and line is wrapped in a ``Text``, so that Rich never interprets an item's name as markup.
"""

from collections.abc import Container, Iterable, Sequence

import pyarrow as pa
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from armspark.measures import get_measure
from armspark.results.formatting import (
    ColumnFormatters,
    Row,
    create_measure_formatters,
    format_item_name,
    format_item_names,
    format_table_cells,
    format_value,
    get_display_measures,
)
from armspark.results.recommendations import RecommendationSelection
from armspark.store.schemas import LABEL_COLUMNS
from armspark.text import escape_unprintable

# The width, in characters, of output to a pipe or a file. A row stays on one line there, for grep.
NON_TERMINAL_WIDTH = 10_000

_SUBSTITUTE_MEASURES = ("freq", "expected", "ratio", "customers")


def print_results(*parts: RenderableType) -> None:
    """Print each of ``parts``, a string or a table, to stdout. Rich does not wrap the strings."""
    console = Console()
    if not console.is_terminal:
        console.width = NON_TERMINAL_WIDTH
    for part in parts:
        if isinstance(part, str):
            console.print(Text(part), soft_wrap=True)
        else:
            console.print(part)


def build_rules_table(rules: pa.Table, measures: Sequence[str] = ()) -> Table:
    """Return a table of ``rules``, in their order, with the standard measures followed by ``measures``."""
    formatters = create_measure_formatters([*get_display_measures(rules.column_names), *measures])
    return build_measure_table(rules, formatters)


def build_substitutes_table(pairs: pa.Table) -> Table:
    """Return a table of ``pairs``, which are rows of a run's substitutes."""
    formatters: ColumnFormatters = {
        "Group": lambda row: format_value(row["group"]),
        **create_measure_formatters(_SUBSTITUTE_MEASURES),
    }
    return build_measure_table(pairs, formatters)


def build_recommendations_table(selection: RecommendationSelection, rows: pa.Table) -> Table:
    """Return a table of ``rows``, which are recommendations from ``selection``."""
    key_headings = list(selection.segment_columns)
    if "given" in selection.item_columns:
        key_headings.append("Given")
    (score_heading,) = create_measure_formatters([selection.ranking_measure])
    headings = [*key_headings, "Rank", "Recommended", score_heading, "Because of"]

    rank_index = len(key_headings)
    score_index = headings.index(score_heading, rank_index)
    cells_by_row = (_format_recommendation(selection, row) for row in rows.to_pylist())
    return build_text_table(headings, cells_by_row, [rank_index, score_index])


def build_measure_table(rows: pa.Table, formatters: ColumnFormatters) -> Table:
    """Return a table with the segment and items of each of ``rows``, then a column for each formatter."""
    headings, cells_by_row = format_table_cells(rows, formatters)
    first_numeric_index = len(headings) - len(formatters)
    return build_text_table(headings, cells_by_row, range(first_numeric_index, len(headings)))


def build_text_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], numeric_column_indices: Container[int]
) -> Table:
    """Return a table of text, with unprintable characters escaped.

    Args:
        headings: One heading for each column.
        rows: The cells of each row.
        numeric_column_indices: The columns that are right-aligned and never wrapped.
    """
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column_index, heading in enumerate(headings):
        is_numeric = column_index in numeric_column_indices
        table.add_column(
            Text(escape_unprintable(heading)),
            justify="right" if is_numeric else "left",
            overflow="fold",
            no_wrap=is_numeric,
        )
    for row in rows:
        table.add_row(*(Text(escape_unprintable(cell)) for cell in row))
    return table


def _format_recommendation(selection: RecommendationSelection, row: Row) -> list[str]:
    cells = [format_value(row[column]) for column in selection.segment_columns]
    if "given" in selection.item_columns:
        cells.append(_format_item_cell(row, "given"))
    cells.append(str(row["rank"]))
    cells.append(_format_item_cell(row, "item"))
    cells.append(get_measure(selection.ranking_measure).format_value(row["score"]))
    if row["antecedent"]:
        cells.append(" + ".join(format_item_names(row, "antecedent")))
    else:
        cells.append("(best-seller)")
    return cells


def _format_item_cell(row: Row, column: str) -> str:
    return format_item_name(row[column], row.get(LABEL_COLUMNS[column]))
