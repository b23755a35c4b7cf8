"""Format items, measures, rows and the totals of a run for display."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

import pyarrow as pa

from armspark.measures import get_measure
from armspark.store.manifest import (
    EvaluateManifest,
    Manifest,
    MiningManifest,
    MiningStatistics,
    RecommendManifest,
    SubstitutesManifest,
)
from armspark.store.runs import MINING_JOB_NAME, get_job_name
from armspark.store.schemas import LABEL_COLUMNS, get_item_columns, get_segment_columns
from armspark.text import escape_unprintable, pluralize

# One row of a table, as Python values by column name.
Row: TypeAlias = Mapping[str, Any]
# For each column heading, the function that formats that column's cell of a row.
ColumnFormatters: TypeAlias = Mapping[str, Callable[[Row], str]]

_HEADINGS = {"antecedent": "Baskets with", "consequent": "also hold", "items": "Items", "freq": "Count"}


def format_value(value: Any) -> str:
    """Format ``value``, an item or a segment value, as a user types it in an option."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def format_item_name(item: Any, label: str | None = None) -> str:
    """Return ``label [item]``, because items can share a label. Without a distinct label, return the item."""
    item_text = format_value(item)
    if label and label != item_text:
        return escape_unprintable(f"{label} [{item_text}]")
    return escape_unprintable(item_text)


def format_item_names(row: Row, column: str) -> list[str]:
    """Format each item in the list ``row[column]``, with its label if ``row`` has labels."""
    items = row[column]
    labels = row.get(LABEL_COLUMNS[column]) or [None] * len(items)
    return [format_item_name(item, label) for item, label in zip(items, labels, strict=False)]


def format_segment_name(values: Row) -> str:
    """Format a segment's ``values`` by column, as in ``store=S1, weekend=true``."""
    assignments = [f"{column}={format_value(value)}" for column, value in values.items()]
    return escape_unprintable(", ".join(assignments))


def format_measure(measure: str, value: float | None) -> str:
    """Format ``value`` in the display format of the measure or count column named ``measure``."""
    return get_measure(measure).format_value(value)


def get_totals(manifest: MiningManifest) -> dict[str, int]:
    """Return the counts ``baskets``, ``itemsets`` and ``rules`` of ``manifest``."""
    return {"baskets": manifest["baskets"], "itemsets": manifest["itemsets"], "rules": manifest["rules"]}


def format_totals(manifest: Manifest) -> str:
    """Summarize the counts of any job's ``manifest`` in one phrase. For an unknown job, only name the job."""
    job_name = get_job_name(manifest)
    if job_name == MINING_JOB_NAME:
        return _format_mining_totals(cast(MiningManifest, manifest))
    if job_name == "recommend":
        return _format_recommend_totals(cast(RecommendManifest, manifest))
    if job_name == "evaluate":
        return _format_evaluate_totals(cast(EvaluateManifest, manifest))
    if job_name == "substitutes":
        return _format_substitutes_totals(cast(SubstitutesManifest, manifest))
    return f"results of the {escape_unprintable(job_name)} job"


def describe_mining_scope(statistics: MiningStatistics) -> str:
    """Return ``in N segments`` if ``statistics`` has segments, and otherwise ``at min_count N``."""
    segments = statistics["segments"]
    if not segments:
        return f"at min_count {statistics['min_count']:,}"
    mined_segment_count = sum(not segment["skipped"] for segment in segments)
    return f"in {pluralize(mined_segment_count, 'segment')}"


def get_display_measures(column_names: Sequence[str]) -> list[str]:
    """Return the measures that are always displayed for a rules table with ``column_names``."""
    # A segment column may have the name of a measure that the table does not have.
    non_segment_columns = column_names[len(get_segment_columns(column_names)) :]
    lift = "adjusted_lift" if "excess_value" in non_segment_columns else "lift"
    candidates = ("freq", "customers", "confidence", lift, "excess_value", "mined_confidence", "mined_lift")
    return [name for name in candidates if name in non_segment_columns]


def format_table_cells(rows: pa.Table, formatters: ColumnFormatters) -> tuple[list[str], list[list[str]]]:
    """Format rules or itemsets as a table of strings.

    Args:
        rows: Rows of a rules, itemsets or substitutes table.
        formatters: The columns that follow the segment columns and the items.

    Returns:
        The headings, and the cells of each row.
    """
    segment_columns = get_segment_columns(rows.column_names)
    item_columns = get_item_columns(rows.column_names)
    item_headings = [_HEADINGS[column] for column in item_columns]
    headings = [*segment_columns, *item_headings, *formatters]

    cells_by_row = []
    for row in rows.to_pylist():
        segment_cells = [format_value(row[column]) for column in segment_columns]
        item_cells = [" + ".join(format_item_names(row, column)) for column in item_columns]
        measure_cells = [format_cell(row) for format_cell in formatters.values()]
        cells_by_row.append([*segment_cells, *item_cells, *measure_cells])
    return headings, cells_by_row


def create_measure_formatters(measures: Sequence[str]) -> ColumnFormatters:
    """Return a heading and a cell formatter for each of ``measures``."""
    formatters = {}
    for measure in measures:
        heading = _HEADINGS.get(measure, measure.replace("_", " ").capitalize())
        formatters[heading] = partial(_format_measure_cell, measure)
    return formatters


def _format_measure_cell(measure: str, row: Row) -> str:
    return format_measure(measure, row[measure])


def _format_mining_totals(manifest: MiningManifest) -> str:
    baskets = pluralize(manifest["baskets"], "basket")
    itemsets = pluralize(manifest["itemsets"], "itemset")
    rules = pluralize(manifest["rules"], "rule")
    return f"{baskets}, {itemsets}, {rules}"


def _format_recommend_totals(manifest: RecommendManifest) -> str:
    recommendations = pluralize(manifest["recommendations"], "recommendation")
    if manifest["filled"]:
        recommendations += f", {manifest['filled']:,} of them best-sellers"
    baskets_or_items = pluralize(manifest["baskets"], manifest["settings"]["recommend"]["per"])
    rules = pluralize(manifest["rules"], "rule")
    return f"{recommendations}, for {manifest['answered']:,} of {baskets_or_items}, from {rules}"


def _format_evaluate_totals(manifest: EvaluateManifest) -> str:
    return f"{pluralize(manifest['rules'], 'rule')}, counted again on the baskets of evaluate.input"


def _format_substitutes_totals(manifest: SubstitutesManifest) -> str:
    baskets = pluralize(manifest["baskets"], "basket")
    pairs = pluralize(manifest["substitutes"], "pair")
    return f"{baskets}, {pairs} of substitutes"
