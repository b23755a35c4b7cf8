"""Build the data that a page's script reads: columns of plain values, as compressed JSON.

page_data.js documents each key.
"""

from __future__ import annotations

import base64
import gzip
import json
from dataclasses import asdict, dataclass
from typing import TypeAlias

import numpy as np

from armspark.kernels.arrays import BoolArray, Float64Array
from armspark.measures import FormulaTerms, NumberFormat, get_measure
from armspark.model.vocabulary import Vocabulary
from armspark.report.columns import choose_lift_measure
from armspark.report.content import PageRules, ReportContent
from armspark.report.descriptions import describe_omissions, describe_rule_constraints
from armspark.results.formatting import format_value
from armspark.results.list_columns import get_list_lengths
from armspark.results.selection import TableSelection
from armspark.store.schemas import ITEMSETS_TABLE
from armspark.text import escape_unprintable, pluralize

JsonObject: TypeAlias = dict[str, object]

_GZIP_LEVEL = 6
# The page stores these counts for every rule. The basket count is stored once for each segment.
_RULE_COUNT_COLUMNS = ("freq", "antecedent_freq", "consequent_freq")
# The script computes these from the counts, which keeps them precise and the page small.
_COMPUTED_MEASURES = ("confidence", "lift")
# The aggregates of a single item that a product's card shows.
_ENTRY_AGGREGATE_MEASURES = ("customers", "value")

# Doubles are rounded to the digits that the page can show.
_FORMAT_SPECS = {NumberFormat.COUNT: ".0f", NumberFormat.MONEY: ".2f"}
_DEFAULT_FORMAT_SPEC = ".5g"
# JSON has no non-finite numbers. JavaScript's Number() parses the two strings.
_NON_FINITE_VALUES = {"nan": None, "inf": "Infinity", "-inf": "-Infinity"}


def encode_page_data(content: ReportContent, page_rules: PageRules, max_extra_entry_count: int) -> str:
    """Return the page's data as gzipped JSON, in Base64.

    Args:
        content: What was read from the run.
        page_rules: The rules on the page.
        max_extra_entry_count: The most entries to include besides those of ``page_rules``.
    """
    is_included = _mark_included_entries(content, page_rules, max_extra_entry_count)
    included_vocabulary = content.vocabulary.filter_entries(is_included)
    formatted_measures = [*(column.measure for column in content.columns), *_ENTRY_AGGREGATE_MEASURES]
    page_data = {
        "products": _build_product_data(included_vocabulary),
        "segments": _build_segment_data(content, included_vocabulary),
        "entries": _build_entry_data(content, included_vocabulary, is_included),
        "rules": _build_rule_data(content, page_rules, is_included),
        "trend": _build_trend_data(content, page_rules),
        "columns": [asdict(column) for column in content.columns],
        "numberFormats": {measure: get_measure(measure).number_format for measure in formatted_measures},
        "liftMeasure": choose_lift_measure(content.selection),
        "coverage": _build_coverage_data(content, page_rules, is_included),
    }
    json_text = json.dumps(page_data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(json_text.encode(), _GZIP_LEVEL, mtime=0)).decode()


def _mark_included_entries(content: ReportContent, page_rules: PageRules, max_extra_count: int) -> BoolArray:
    """Mark the entries of ``page_rules``, and up to ``max_extra_count`` others of the selected segments.

    Among the others, those that have rules come first, and then the most frequent.
    """
    vocabulary = content.vocabulary
    is_included = np.bincount(page_rules.occurrences.entries, minlength=len(vocabulary)) > 0
    other_entries = np.flatnonzero(content.is_entry_selected & ~is_included)
    has_no_rules = content.rule_counts[other_entries] == 0
    priority_order = np.lexsort((-vocabulary.support_counts[other_entries], has_no_rules))
    is_included[other_entries[priority_order[:max_extra_count]]] = True
    return is_included


def _build_product_data(included_vocabulary: Vocabulary) -> JsonObject:
    codes = [escape_unprintable(format_value(item)) for item in included_vocabulary.items.to_pylist()]
    names: list[str | None] = [None] * len(codes)
    if included_vocabulary.labels is not None:
        labels = included_vocabulary.labels.to_pylist()
        names = [escape_unprintable(label) if label else None for label in labels]
    return {"codes": codes, "names": names}


def _build_segment_data(content: ReportContent, included_vocabulary: Vocabulary) -> JsonObject:
    return {
        "names": content.segment_titles,
        "basketCounts": content.vocabulary.segments.basket_counts.tolist(),
        "includedIds": np.unique(included_vocabulary.segment_ids).tolist(),
        "label": ", ".join(content.selection.segment_columns),
    }


def _build_entry_data(
    content: ReportContent, included_vocabulary: Vocabulary, is_included: BoolArray
) -> JsonObject:
    values_by_measure: JsonObject = {}
    # The maximal itemsets do not determine the count of a single item.
    if content.selection.run.keep_mode != "maximal":
        values_by_measure["freq"] = included_vocabulary.support_counts.tolist()
    for measure, values in _read_entry_aggregates(content.selection, content.vocabulary).items():
        values_by_measure[measure] = _to_json_numbers(measure, values[is_included])
    return {
        "productIds": included_vocabulary.item_ids.tolist(),
        "segmentIds": included_vocabulary.segment_ids.tolist(),
        "ruleCounts": content.rule_counts[is_included].tolist(),
        "values": values_by_measure,
    }


def _read_entry_aggregates(selection: TableSelection, vocabulary: Vocabulary) -> dict[str, Float64Array]:
    """Return, for each aggregate that the run has, its value by entry. It is NaN where it is not stored."""
    itemsets = selection.run.open_table(ITEMSETS_TABLE)
    segment_columns = selection.segment_columns
    non_segment_columns = itemsets.schema.names[len(segment_columns) :]
    measures = [measure for measure in _ENTRY_AGGREGATE_MEASURES if measure in non_segment_columns]
    if not measures:
        return {}

    values_by_measure = {measure: np.full(len(vocabulary), np.nan) for measure in measures}
    for batch in itemsets.iter_batches([*segment_columns, "items", "size", *measures], itemset_size=1):
        entries = vocabulary.encode_item_lists(batch["items"], batch.columns).entries
        for measure in measures:
            values_by_measure[measure][entries] = batch[measure]
    return values_by_measure


def _build_rule_data(content: ReportContent, page_rules: PageRules, is_included: BoolArray) -> JsonObject:
    rules = page_rules.batch
    occurrences = page_rules.occurrences
    # The occurrences of all antecedents precede those of the consequents, and a stable sort keeps that order
    # within each rule.
    entries_in_rule_order = occurrences.entries[np.argsort(occurrences.rule_indices, kind="stable")]
    page_ids_by_entry = np.cumsum(is_included) - 1
    antecedent_sizes = get_list_lengths(rules["antecedent"])
    rule_sizes = antecedent_sizes + get_list_lengths(rules["consequent"])

    values_by_measure = {}
    for measure in (*_RULE_COUNT_COLUMNS, *(column.measure for column in content.columns)):
        if measure not in _COMPUTED_MEASURES and measure not in values_by_measure:
            values = rules[measure].to_numpy(zero_copy_only=False)
            values_by_measure[measure] = _to_json_numbers(measure, values)

    return {
        "entryIds": page_ids_by_entry[entries_in_rule_order].tolist(),
        "sizes": rule_sizes.tolist(),
        "antecedentSizes": antecedent_sizes.tolist(),
        "values": values_by_measure,
        "formulas": {measure: _serialize_formula(measure) for measure in _COMPUTED_MEASURES},
    }


@dataclass(frozen=True)
class _CountProduct:
    """A symbolic product of count columns. Evaluating a formula on these records its factors."""

    column_names: tuple[str, ...]

    def __mul__(self, other: _CountProduct) -> _CountProduct:
        return _CountProduct(self.column_names + other.column_names)


def _serialize_formula(measure: str) -> JsonObject:
    """Return the factors of the numerator and denominator of ``measure``. Its formula may only multiply."""
    formula = get_measure(measure).formula
    assert formula is not None
    terms = FormulaTerms(
        n=_CountProduct(("baskets",)),
        x=_CountProduct(("antecedent_freq",)),
        y=_CountProduct(("consequent_freq",)),
        a=_CountProduct(("freq",)),
    )
    numerator, denominator = formula(terms)
    return {"numerator": numerator.column_names, "denominator": denominator.column_names}


def _build_trend_data(content: ReportContent, page_rules: PageRules) -> JsonObject | None:
    trend = content.trend
    if trend is None:
        return None
    span_name = str(content.period_unit)
    if trend.periods_per_span > 1:
        span_name = pluralize(trend.periods_per_span, span_name)
    used_itemsets, itemset_indices = np.unique(
        trend.itemset_indices[page_rules.candidate_indices], return_inverse=True
    )
    return {
        "spanStarts": [day.isoformat() for day in trend.periods[:: trend.periods_per_span]],
        "spanName": span_name,
        "basketCounts": trend.basket_counts.tolist(),
        "itemsetCounts": trend.itemset_counts[used_itemsets].ravel().tolist(),
        "itemsetIndices": itemset_indices.tolist(),
    }


def _build_coverage_data(content: ReportContent, page_rules: PageRules, is_included: BoolArray) -> JsonObject:
    run = content.selection.run
    filters = content.selection.filters
    return {
        "hasEveryProduct": bool(is_included.sum() == content.is_entry_selected.sum()),
        "hasEveryRule": len(page_rules.batch) == content.selected_rule_count,
        "hasRuleFilters": bool(filters.min_values) or any(filters.items_by_option.values()),
        "hasRuleConstraints": bool(describe_rule_constraints(run)),
        "hasOmissions": bool(describe_omissions(run)),
    }


def _to_json_numbers(measure: str, values: np.ndarray) -> list[float | str | None]:
    """Convert ``values`` to a list for JSON. Doubles are rounded to suit the format of ``measure``."""
    if not np.issubdtype(values.dtype, np.floating):
        return values.tolist()
    format_spec = _FORMAT_SPECS.get(get_measure(measure).number_format, _DEFAULT_FORMAT_SPEC)
    texts = (format(value, format_spec) for value in values.tolist())
    return [_NON_FINITE_VALUES.get(text, float(text)) for text in texts]
