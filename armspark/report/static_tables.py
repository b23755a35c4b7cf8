"""Build the tables that a page shows when its script cannot run, as in an email's preview."""

from dataclasses import dataclass

import numpy as np

from armspark.kernels.arrays import Int32Array
from armspark.measures import get_measure
from armspark.model.vocabulary import Vocabulary
from armspark.report.content import PageRules, ReportContent
from armspark.results.formatting import Row, format_item_name, format_item_names
from armspark.results.ranking import collect_top_rules
from armspark.text import pluralize

MAX_SEGMENT_COUNT = 20
MAX_RULES_PER_PRODUCT = 3
_TOP_RULE_COUNT = 10
_TOP_RULE_COUNT_PER_SEGMENT = 5
# A segment's top rules, one for each itemset, are chosen among this many of its best rules.
_TOP_RULE_CANDIDATE_COUNT = 1000


@dataclass(frozen=True)
class FormattedRule:
    """The cells of one table row. ``values`` has one text for each ``PageColumn``."""

    antecedent: str
    consequent: str
    values: list[str]


@dataclass(frozen=True)
class SegmentGroup:
    """The best ``rules`` of one segment. ``segment_heading`` is empty if the run has no segments."""

    segment_heading: str
    rules: list[FormattedRule]


@dataclass(frozen=True)
class ProductGroup:
    """The best rules of one product in one segment.

    Attributes:
        product_name: The item's label and code.
        segment_heading: The segment's title and size. It is empty if the run has no segments.
        selected_rule_count: The number of selected rules that contain the product.
        rules: The best few of them.
    """

    product_name: str
    segment_heading: str
    selected_rule_count: int
    rules: list[FormattedRule]


def build_segment_groups(content: ReportContent, page_rules: PageRules) -> list[SegmentGroup]:
    """Return the best of ``page_rules`` for the largest segments of ``content``, largest first."""
    segments = content.vocabulary.segments
    rules = page_rules.batch
    rule_segment_ids = segments.find_segment_ids(rules.columns, len(rules))
    segment_ids_by_size = sorted(
        np.unique(rule_segment_ids).tolist(), key=lambda segment_id: -segments.basket_counts[segment_id]
    )
    top_rule_count = _TOP_RULE_COUNT_PER_SEGMENT if segments.columns else _TOP_RULE_COUNT

    groups = []
    for segment_id in segment_ids_by_size[:MAX_SEGMENT_COUNT]:
        rule_indices = np.flatnonzero(rule_segment_ids == segment_id)[:_TOP_RULE_CANDIDATE_COUNT]
        top_rules = collect_top_rules([rules.take(rule_indices)], top_rule_count, content.ranking_measure)
        formatted_rules = [_format_rule(content, rule) for rule in top_rules.to_pylist()]
        groups.append(SegmentGroup(_format_segment_heading(content, segment_id), formatted_rules))
    return groups


def build_product_groups(
    content: ReportContent, page_rules: PageRules, max_row_count: int
) -> list[ProductGroup]:
    """Return the most frequent products that have rules on the page, sorted by name.

    Args:
        content: What was read from the run.
        page_rules: The rules on the page.
        max_row_count: The most rules in all groups together. Each product gets at least one.
    """
    vocabulary = content.vocabulary
    entries = np.unique(page_rules.occurrences.entries)
    frequency_order = np.argsort(-vocabulary.support_counts[entries], kind="stable")
    entries = entries[frequency_order[:max_row_count]]
    max_rules_per_entry = min(MAX_RULES_PER_PRODUCT, max_row_count // max(1, len(entries)))
    rules_by_entry = _group_top_rules_by_entry(page_rules, entries, max_rules_per_entry)

    product_names = _format_product_names(vocabulary, entries)
    groups = []
    for product_name, entry in sorted(zip(product_names, entries.tolist(), strict=True)):
        group = ProductGroup(
            product_name=product_name,
            segment_heading=_format_segment_heading(content, vocabulary.segment_ids[entry]),
            selected_rule_count=int(content.rule_counts[entry]),
            rules=[_format_rule(content, rule) for rule in rules_by_entry[entry]],
        )
        groups.append(group)
    return groups


def _group_top_rules_by_entry(
    page_rules: PageRules, entries: Int32Array, max_rules_per_entry: int
) -> dict[int, list[Row]]:
    """Return the first ``max_rules_per_entry`` rules of each of ``entries``: shortest, then best."""
    occurrences = page_rules.occurrences
    ranks = occurrences.ranks_within_entry
    occurrence_indices = np.flatnonzero((ranks < max_rules_per_entry) & np.isin(occurrences.entries, entries))
    occurrence_indices = occurrence_indices[np.argsort(ranks[occurrence_indices], kind="stable")]
    rules = page_rules.batch.take(occurrences.rule_indices[occurrence_indices]).to_pylist()

    rules_by_entry: dict[int, list[Row]] = {entry: [] for entry in entries.tolist()}
    for entry, rule in zip(occurrences.entries[occurrence_indices].tolist(), rules, strict=True):
        rules_by_entry[entry].append(rule)
    return rules_by_entry


def _format_product_names(vocabulary: Vocabulary, entries: Int32Array) -> list[str]:
    item_ids = vocabulary.item_ids[entries]
    items = vocabulary.items.take(item_ids).to_pylist()
    if vocabulary.labels is None:
        return [format_item_name(item) for item in items]
    labels = vocabulary.labels.take(item_ids).to_pylist()
    return [format_item_name(item, label) for item, label in zip(items, labels, strict=True)]


def _format_segment_heading(content: ReportContent, segment_id: int) -> str:
    title = content.segment_titles[segment_id]
    if not title:
        return ""
    basket_count = int(content.vocabulary.segments.basket_counts[segment_id])
    return f"{title} ({pluralize(basket_count, 'basket')})"


def _format_rule(content: ReportContent, rule: Row) -> FormattedRule:
    return FormattedRule(
        antecedent=" + ".join(format_item_names(rule, "antecedent")),
        consequent=" + ".join(format_item_names(rule, "consequent")),
        values=[get_measure(column.measure).format_value(rule[column.measure]) for column in content.columns],
    )
