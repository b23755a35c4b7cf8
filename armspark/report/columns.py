"""The numeric columns of a page's rule table, with headings for a reader who knows no statistics."""

from collections.abc import Sequence
from dataclasses import dataclass

from armspark.results.selection import TableSelection


@dataclass(frozen=True)
class PageColumn:
    """One numeric column of the rule table.

    Attributes:
        measure: The name of the column in the run's rules table.
        heading: The column's heading on the page.
        description: Its explanation in the page's glossary and in the heading's tooltip.
    """

    measure: str
    heading: str
    description: str


# A page has those of these columns that the run has, in this order, but only one of the two lifts.
_STANDARD_COLUMNS = (
    PageColumn(
        "confidence",
        "How often",
        "Of the baskets with the first products, the share that also hold the others.",
    ),
    PageColumn(
        "lift",
        "Times the usual",
        "That share, against the share among all baskets. At 1 there is no link.",
    ),
    PageColumn(
        "adjusted_lift",
        "Times the usual",
        "That share, against the share among other baskets of the same size. At 1 there is no link.",
    ),
    PageColumn("freq", "Baskets", "How many baskets hold all of the rule's products."),
    PageColumn(
        "customers",
        "Customers",
        "How many different customers bought them together. A basket without a known customer counts as one.",
    ),
    PageColumn("value", "Sales", "What those products sold for, in those baskets."),
    PageColumn(
        "excess_value",
        "Extra sales",
        "The part of those sales that chance does not explain. Rules share baskets, so do not add these up.",
    ),
)
_LIFT_MEASURES = ("lift", "adjusted_lift")
_EXTRA_COLUMN_DESCRIPTION = "A further measure that chose this page's rules."
# The page explains a ranking by these measures in words, so they need no column.
_RANKING_DESCRIPTIONS = {"leverage": "how far their share of baskets lies above chance"}


def choose_lift_measure(selection: TableSelection) -> str:
    """Return the lift that the page of ``selection`` shows: the adjusted lift if the run has values."""
    return "adjusted_lift" if "excess_value" in selection.measures else "lift"


def build_page_columns(selection: TableSelection, ranking_measure: str) -> list[PageColumn]:
    """Return the standard columns, then any other that filters ``selection`` or is ``ranking_measure``."""
    lift_measure = choose_lift_measure(selection)
    columns_by_measure = {}
    for column in _STANDARD_COLUMNS:
        is_unused_lift = column.measure in _LIFT_MEASURES and column.measure != lift_measure
        if column.measure in selection.measures and not is_unused_lift:
            columns_by_measure[column.measure] = column

    extra_measures = list(selection.filters.min_values)
    if ranking_measure not in _RANKING_DESCRIPTIONS:
        extra_measures.append(ranking_measure)
    for measure in extra_measures:
        if measure not in columns_by_measure:
            heading = measure.replace("_", " ").capitalize()
            columns_by_measure[measure] = PageColumn(measure, heading, _EXTRA_COLUMN_DESCRIPTION)
    return list(columns_by_measure.values())


def describe_ranking(columns: Sequence[PageColumn], ranking_measure: str) -> str:
    """Return the words for ``ranking_measure`` after "the best by". It may be one of ``columns``."""
    if ranking_measure in _RANKING_DESCRIPTIONS:
        return _RANKING_DESCRIPTIONS[ranking_measure]
    return quote_heading(columns, ranking_measure)


def quote_heading(columns: Sequence[PageColumn], measure: str) -> str:
    """Return the heading that ``measure`` has in ``columns``, in quotation marks."""
    headings_by_measure = {column.measure: column.heading for column in columns}
    return f"“{headings_by_measure[measure]}”"
