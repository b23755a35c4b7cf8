"""Render a report as one HTML page, with as many rules as its size limit allows."""

import logging
from dataclasses import dataclass
from importlib import resources

import jinja2
import numpy as np

from armspark.report import descriptions
from armspark.report.columns import describe_ranking
from armspark.report.content import ReportContent, load_report_content, select_page_rules
from armspark.report.page_data import encode_page_data
from armspark.report.static_tables import build_product_groups, build_segment_groups
from armspark.results.formatting import format_measure
from armspark.results.selection import TableSelection
from armspark.text import pluralize
from armspark.version import VERSION

logger = logging.getLogger(__name__)

MAX_PAGE_BYTES = 9_500_000
MAX_RULE_COUNT = 100_000  # A browser can filter this many between two keystrokes.
MAX_STATIC_ROW_COUNT = 3_000

# An oversized page is rendered again, with the capacity that should give this share of MAX_PAGE_BYTES.
_TARGET_SIZE_RATIO = 0.95

# These are concatenated into one module. A script's top-level statements may use only the scripts before it.
_SCRIPT_FILES = (
    "page_data.js",
    "product_search.js",
    "rule_queries.js",
    "state.js",
    "dom.js",
    "formatting.js",
    "descriptions.js",
    "trend_charts.js",
    "rule_table.js",
    "scatter_plot.js",
    "product_graph.js",
    "summary_panel.js",
    "suggestions.js",
    "csv_download.js",
    "main.js",
)


@dataclass(frozen=True)
class RenderedReport:
    """A finished page.

    Attributes:
        html: The page, in UTF-8.
        rule_count: The number of rules that it holds.
    """

    html: bytes
    rule_count: int


def render_report(
    selection: TableSelection, limit: int | None, ranking_measure: str, title: str
) -> RenderedReport:
    """Render the page of a run's rules. It omits rules and products as needed to fit ``MAX_PAGE_BYTES``.

    Args:
        selection: The rules to report.
        limit: If not None, only this many of the best rules are reported.
        ranking_measure: The measure that orders the rules.
        title: The page's heading.

    Raises:
        ConfigError: If the table has no column ``ranking_measure``.
    """
    content = load_report_content(selection, ranking_measure, limit, MAX_RULE_COUNT)
    # Above this capacity there are no further rules or entries to add, so reductions start from here.
    max_useful_capacity = max(len(content.candidates), len(content.vocabulary))

    capacity = MAX_RULE_COUNT
    report = _render_page(content, title, capacity)
    while len(report.html) > MAX_PAGE_BYTES and capacity > 0:
        page_bytes = len(report.html)
        capacity = int(min(capacity, max_useful_capacity) * _TARGET_SIZE_RATIO * MAX_PAGE_BYTES / page_bytes)
        logger.debug("The page has %d bytes. Rendering it with a capacity of %d", page_bytes, capacity)
        report = _render_page(content, title, capacity)
    return report


def _render_page(content: ReportContent, title: str, capacity: int) -> RenderedReport:
    """Render the page with at most ``capacity`` rules.

    The other parts that grow with the run shrink in proportion: the page has at most half as many entries
    without a rule on it, and a quarter as many rows in its static table of products.
    """
    max_extra_entry_count = capacity // 2
    max_static_row_count = min(MAX_STATIC_ROW_COUNT, capacity // 4)

    selection = content.selection
    run = selection.run
    page_rules = select_page_rules(content, capacity)
    rule_count = len(page_rules.batch)
    covered_entry_count = len(np.unique(page_rules.occurrences.entries))
    periods = content.trend.periods if content.trend else []

    template = jinja2.Template(_read_asset("report.html"), autoescape=True, undefined=jinja2.StrictUndefined)
    html = template.render(
        title=title,
        version=VERSION,
        run=run,
        content=content,
        rule_count=rule_count,
        omitted_entry_count=int(np.count_nonzero(content.rule_counts)) - covered_entry_count,
        mined_segments=[segment for segment in selection.get_segments() if not segment.get("skipped")],
        date_range=descriptions.describe_date_range(run, periods),
        source=descriptions.describe_source(run),
        input_conditions=descriptions.describe_input_conditions(run),
        omissions=descriptions.describe_omissions(run),
        filters=descriptions.describe_filters(selection, content.vocabulary, content.columns),
        ranking=describe_ranking(content.columns, content.ranking_measure),
        segment_groups=build_segment_groups(content, page_rules),
        product_groups=build_product_groups(content, page_rules, max_static_row_count),
        page_data=encode_page_data(content, page_rules, max_extra_entry_count),
        stylesheet=_read_asset("report.css"),
        script="\n".join(_read_asset(file_name) for file_name in _SCRIPT_FILES),
        pluralize=pluralize,
        format_measure=format_measure,
    )
    return RenderedReport(html.encode(), rule_count)


def _read_asset(file_name: str) -> str:
    return (resources.files(__package__) / file_name).read_text("utf-8")
