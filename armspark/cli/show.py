"""The ``show`` command: print the best rows of a run's table, or their trend."""

import argparse
from collections.abc import Sequence

import pyarrow as pa
from rich.console import RenderableType

from armspark.cli.row_selection import choose_table, open_requested_run, resolve_ranking_measure, select_rows
from armspark.cli.terminal import (
    build_measure_table,
    build_recommendations_table,
    build_rules_table,
    build_substitutes_table,
    build_text_table,
    print_results,
)
from armspark.results.formatting import (
    Row,
    create_measure_formatters,
    format_item_names,
    format_segment_name,
    format_totals,
)
from armspark.results.recommendations import RecommendationSelection
from armspark.results.selection import TableSelection, format_selection_title
from armspark.store.schemas import ITEMSETS_TABLE, SUBSTITUTES_TABLE

_RULE_TREND_MEASURES = ("baskets", "freq", "confidence", "lift")
_ITEMSET_TREND_MEASURES = ("baskets", "freq", "support")


def show_run(arguments: argparse.Namespace, limit: int) -> None:
    """Print the best ``limit`` of the rows that the parsed ``arguments`` select."""
    run = open_requested_run(arguments)
    table_name = choose_table(run, prefer_itemsets=arguments.itemsets)
    selection = select_rows(run, table_name, arguments)
    ranking_measure = resolve_ranking_measure(selection, arguments.by)

    if isinstance(selection, RecommendationSelection):
        _show_recommendations(selection, limit, ranking_measure)
    elif table_name == SUBSTITUTES_TABLE:
        _show_substitutes(selection, limit, ranking_measure)
    elif table_name == ITEMSETS_TABLE:
        _show_itemsets(selection, limit, ranking_measure, as_trend=arguments.trend)
    else:
        one_per_itemset = not arguments.every_rule
        _show_rules(
            selection, limit, ranking_measure, one_per_itemset=one_per_itemset, as_trend=arguments.trend
        )


def _show_rules(
    selection: TableSelection, limit: int, ranking_measure: str, *, one_per_itemset: bool, as_trend: bool
) -> None:
    rules = selection.select_top_rows(limit, ranking_measure, one_per_itemset=one_per_itemset)
    if rules.num_rows == 0:
        _print_empty_result(selection, "rule")
        return

    if as_trend:
        tables = _build_trend_tables(selection, rules, _RULE_TREND_MEASURES)
    else:
        tables = [build_rules_table(rules, [ranking_measure, *selection.filters.min_values])]
    caption = f"The best {rules.num_rows:,} by {ranking_measure}"
    if one_per_itemset:
        caption += ", one for each itemset"
    _print_tables(selection, tables, caption)


def _show_itemsets(selection: TableSelection, limit: int, ranking_measure: str, *, as_trend: bool) -> None:
    itemsets = selection.select_top_rows(limit, ranking_measure)
    if itemsets.num_rows == 0:
        _print_empty_result(selection, "itemset")
        return

    if as_trend:
        tables = _build_trend_tables(selection, itemsets, _ITEMSET_TREND_MEASURES)
    else:
        measures = [measure for measure in selection.measures if measure != "size"]
        tables = [build_measure_table(itemsets, create_measure_formatters(measures))]
    _print_tables(selection, tables, f"The first {itemsets.num_rows:,} by {ranking_measure}")


def _show_substitutes(selection: TableSelection, limit: int, ranking_measure: str) -> None:
    pairs = selection.select_top_rows(limit, ranking_measure)
    if pairs.num_rows == 0:
        _print_empty_result(selection, "pair")
        return

    caption = f"The first {pairs.num_rows:,} by {ranking_measure}"
    _print_tables(selection, [build_substitutes_table(pairs)], caption)


def _show_recommendations(selection: RecommendationSelection, limit: int, ranking_measure: str) -> None:
    recommendations = selection.select_top_rows(limit, ranking_measure)
    if recommendations.num_rows == 0:
        _print_empty_result(selection, "recommendation")
        return

    if ranking_measure:
        caption = f"The best {recommendations.num_rows:,} by {ranking_measure}"
    else:
        caption = f"The first {recommendations.num_rows:,}"
    _print_tables(selection, [build_recommendations_table(selection, recommendations)], caption)


def _build_trend_tables(
    selection: TableSelection, rows: pa.Table, measures: Sequence[str]
) -> list[RenderableType]:
    """Return, for each rule or itemset in ``rows``, a title and a table of ``measures`` by period."""
    from armspark.results.trend import iter_trend_rows  # It imports Numba, which is slow.

    formatters = create_measure_formatters(measures)
    headings = ["Period from", *formatters]
    parts: list[RenderableType] = []
    for row, period_rows in zip(rows.to_pylist(), iter_trend_rows(selection.run, rows), strict=True):
        cells_by_period = []
        for period_row in period_rows:
            values = [format_cell(period_row) for format_cell in formatters.values()]
            cells_by_period.append([str(period_row["period"]), *values])
        if parts:
            parts.append("")
        parts.append(_format_trend_title(selection, row))
        parts.append(build_text_table(headings, cells_by_period, range(1, len(headings))))
    return parts


def _format_trend_title(selection: TableSelection, row: Row) -> str:
    sides = [" + ".join(format_item_names(row, column)) for column in selection.item_columns]
    title = " → ".join(sides)
    segment_name = format_segment_name({column: row[column] for column in selection.segment_columns})
    return f"{title} ({segment_name})" if segment_name else title


def _print_tables(selection: TableSelection, tables: Sequence[RenderableType], caption: str) -> None:
    if selection.is_filtered:
        caption += ", of those that match"
    print_results(*_format_header(selection), *tables, "", f"{caption}.")


def _print_empty_result(selection: TableSelection, row_noun: str) -> None:
    if selection.is_filtered:
        message = (
            f"No {row_noun} matches the filters. "
            "Name an item exactly, or by its full label in any letter case."
        )
    else:
        message = f"The run has no {row_noun}s. Lower its thresholds and mine again."
    print_results(*_format_header(selection), message)


def _format_header(selection: TableSelection) -> list[str]:
    manifest = selection.run.manifest
    return [format_selection_title(selection), f"Run of {manifest['date']}: {format_totals(manifest)}", ""]
