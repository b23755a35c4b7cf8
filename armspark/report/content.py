"""Read from a run what its report can show.

An *entry* is one item in one segment, as in ``Vocabulary``. The page calls an item a product.
"""

import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from armspark.kernels.arrays import BoolArray, Int64Array
from armspark.model.vocabulary import Vocabulary
from armspark.report.columns import PageColumn, build_page_columns
from armspark.report.descriptions import format_segment_title, get_period_unit
from armspark.report.rule_selection import (
    EntryOccurrences,
    count_rules_by_entry,
    select_rules_round_robin,
    select_top_rules_per_entry,
    to_record_batch,
)
from armspark.results.selection import TableSelection
from armspark.results.trend import TrendCounts, encode_itemset_keys, read_trend
from armspark.store.itemset_reader import load_vocabulary
from armspark.store.runs import Run
from armspark.store.schemas import RULE_SIDES, TREND_TABLE

logger = logging.getLogger(__name__)

# Adjacent periods are summed into spans. The limit on spans is lower if there are many itemsets, so that the
# trend has about MAX_TREND_CELL_COUNT counts at most, but it stays within the first two bounds.
MAX_SPAN_COUNT = 60
MIN_SPAN_LIMIT = 12
MAX_TREND_CELL_COUNT = 2_000_000


@dataclass(frozen=True)
class ReportContent:
    """Everything that a page could hold. It is read once, and rendered until the page is small enough.

    Attributes:
        selection: The run's rules table, with the command's filters.
        selected_rule_count: The number of rules that pass those filters.
        ranking_measure: The measure that orders the rules.
        columns: The numeric columns of the page's table.
        vocabulary: The run's entries.
        candidates: The rules that the page may hold, best first.
        is_global_top: ``--limit`` chose the candidates as the best overall, rather than of each entry.
        rule_counts: By entry: the number of selected rules that contain it.
        segment_titles: By segment id: the name on the page.
        is_entry_selected: By entry: whether its segment passes the filters.
        trend: The counts of each candidate's itemset by span, or None if the run has no periods.
        period_unit: The value of ``input.period.by``, or None if it is not set.
    """

    selection: TableSelection
    selected_rule_count: int
    ranking_measure: str
    columns: list[PageColumn]
    vocabulary: Vocabulary
    candidates: pa.RecordBatch
    is_global_top: bool
    rule_counts: Int64Array
    segment_titles: list[str]
    is_entry_selected: BoolArray
    trend: TrendCounts | None
    period_unit: str | None


@dataclass(frozen=True)
class PageRules:
    """The rules on one rendering of the page.

    Attributes:
        batch: The rules, best first.
        candidate_indices: By rule: its row in ``ReportContent.candidates``.
        occurrences: Each entry of each rule.
    """

    batch: pa.RecordBatch
    candidate_indices: Int64Array
    occurrences: EntryOccurrences


def load_report_content(
    selection: TableSelection, ranking_measure: str, limit: int | None, max_rule_count: int
) -> ReportContent:
    """Read the candidate rules of a page, and what the page says about them.

    Args:
        selection: The rules to report.
        ranking_measure: The measure that orders them.
        limit: If not None, only this many of the best rules are candidates.
        max_rule_count: The most rules that a page may hold. If ``selection`` and ``limit`` both exceed it,
            the candidates are the best rules of each entry.

    Raises:
        ConfigError: If the table has no column ``ranking_measure``.
    """
    selection.validate_measure(ranking_measure)
    selected_rule_count = selection.count_rows()
    vocabulary = load_vocabulary(selection.run)

    is_global_top = limit is not None and limit < selected_rule_count and limit <= max_rule_count
    if is_global_top or selected_rule_count <= max_rule_count:
        candidate_count = min(limit or max_rule_count, max_rule_count)
        candidates = to_record_batch(selection.select_top_rows(candidate_count, ranking_measure))
        rule_counts = count_rules_by_entry(selection, vocabulary)
    else:
        logger.debug("More than %d rules are selected, so each entry keeps its best", max_rule_count)
        candidates, rule_counts = select_top_rules_per_entry(
            selection, vocabulary, ranking_measure, max_rule_count
        )
    logger.debug("%d of %d selected rules are candidates", len(candidates), selected_rule_count)

    segments = vocabulary.segments
    segment_values = [segments.get_column_values(segment_id) for segment_id in range(len(segments))]
    is_segment_selected = np.array([selection.matches_segment(values) for values in segment_values], np.bool_)
    return ReportContent(
        selection=selection,
        selected_rule_count=selected_rule_count,
        ranking_measure=ranking_measure,
        columns=build_page_columns(selection, ranking_measure),
        vocabulary=vocabulary,
        candidates=candidates,
        is_global_top=is_global_top,
        rule_counts=rule_counts,
        segment_titles=[format_segment_title(values) for values in segment_values],
        is_entry_selected=is_segment_selected[vocabulary.segment_ids],
        trend=_read_rule_trend(selection.run, vocabulary, candidates),
        period_unit=get_period_unit(selection.run),
    )


def select_page_rules(content: ReportContent, max_rule_count: int) -> PageRules:
    """Choose up to ``max_rule_count`` of the candidates of ``content``, evenly among the entries."""
    candidate_indices = select_rules_round_robin(content.candidates, content.vocabulary, max_rule_count)
    batch = content.candidates.take(candidate_indices)
    return PageRules(batch, candidate_indices, EntryOccurrences.from_rules(content.vocabulary, batch))


def _read_rule_trend(run: Run, vocabulary: Vocabulary, rules: pa.RecordBatch) -> TrendCounts | None:
    if TREND_TABLE not in run.manifest:
        return None
    itemset_keys = encode_itemset_keys(vocabulary, rules, RULE_SIDES)
    itemset_count = max(1, len(itemset_keys.unique()))
    span_limit = min(MAX_SPAN_COUNT, max(MIN_SPAN_LIMIT, MAX_TREND_CELL_COUNT // itemset_count))
    trend = read_trend(run, vocabulary, itemset_keys, span_limit)
    return trend if trend.periods else None
