"""Describe which sales a page covers, and which of their rules it holds.

The returned text is for a category manager, so it avoids technical terms.
"""

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import Any

from armspark.config.redaction import remove_unset_settings
from armspark.config.sections import WindowConfig
from armspark.measures import NumberFormat, get_measure
from armspark.model.vocabulary import Vocabulary
from armspark.report.columns import PageColumn, quote_heading
from armspark.results.formatting import Row, format_item_name, format_value
from armspark.results.segment_filters import format_segment_filters
from armspark.results.selection import TableSelection, matches_item_name
from armspark.store.runs import Run
from armspark.text import escape_unprintable, format_list, pluralize

# YYYY-MM or YYYY-MM-DD. Adjacent hexadecimal digits would make it a part of a UUID.
_DATE_IN_FILE_NAME = re.compile(r"(?<![\da-f])(?:19|20)\d\d-[01]\d(?:-[0-3]\d)?(?![\da-f])")
_MONTHS_PER_QUARTER = 3
_MAX_LISTED_PATH_COUNT = 3
_MAX_LISTED_ITEM_COUNT = 10
_VISIBLE_PATH_COMPONENT_COUNT = 2

# The page's words for the keys of the ``rules`` section.
_SIDE_PHRASES = {"antecedent": "start from", "consequent": "lead to"}
_SIDE_CONSTRAINT_PHRASES = {
    "any_of": "any of",
    "only": "nothing but",
    "none_of": "none of",
    "level": "the level",
}
_BOUND_PHRASES = {"min": "at least", "max": "at most"}
_PRUNING_PHRASES = {
    "drop_redundant": "that beat every shorter one",
    "significance": "that chance is unlikely to make",
}
_TOP_GROUP_PHRASES = {"antecedent": " from the same products", "consequent": " to the same products"}

# The page's words for the options --item, --antecedent and --consequent.
_ITEM_FILTER_PHRASES = {"item": "with", "antecedent": "that start from", "consequent": "that lead to"}
_PERCENTAGE_FORMATS = (NumberFormat.PROBABILITY, NumberFormat.PROPORTION)


def format_segment_title(values_by_column: Row) -> str:
    """Name a segment by its ``values_by_column``, as in ``north, store 12``.

    A value follows its column's name, unless it is a string that starts with a letter.
    """
    parts = []
    for column, value in values_by_column.items():
        if isinstance(value, str) and value[:1].isalpha():
            parts.append(value)
        else:
            parts.append(f"{column} {format_value(value)}")
    return escape_unprintable(", ".join(parts))


def get_period_unit(run: Run) -> str | None:
    """Return the ``input.period.by`` of ``run``, such as ``month``, or None if it has no periods."""
    return _get_input_settings(run).get("period", {}).get("by")


def describe_date_range(run: Run, periods: Sequence[datetime.date]) -> str:
    """Say when the sales were made, from the most exact source that the run has.

    Args:
        run: A run of mine or rules.
        periods: The first day of each period of its trend, ascending. Empty if it has no trend.
    """
    days = [datetime.date.fromisoformat(day) for day in run.manifest.get("rows_by_day", ())]
    if days:
        return f"Sales {_format_range(_format_day(min(days)), _format_day(max(days)))}"

    if periods:
        period_unit = get_period_unit(run)
        first_period = _format_period(periods[0], period_unit)
        last_period = _format_period(periods[-1], period_unit)
        return f"Sales {_format_range(first_period, last_period)}"

    if window_settings := _get_input_settings(run).get("window"):
        first_day, last_day = WindowConfig(**window_settings).resolve_date_range(run.date)
        upper_bound = f"up to {_format_day(last_day or run.date)}"
        if first_day:
            return f"Sales from {_format_day(first_day)} {upper_bound}"
        return f"Sales {upper_bound}"

    if file_summary := run.manifest.get("files"):
        first_match = _DATE_IN_FILE_NAME.search(file_summary["first"])
        last_match = _DATE_IN_FILE_NAME.search(file_summary["last"])
        if first_match and last_match:
            return f"Sales in files {_format_range(first_match[0], last_match[0])}"

    return "Sales of all dates in the data, which the run did not record"


def describe_source(run: Run) -> str:
    """Name the input of ``run``. A page gets forwarded, so it shows only the last components of a path."""
    input_settings = _get_input_settings(run)
    if "table" in input_settings:
        source_names = [input_settings["table"]]
    else:
        source_names = [_truncate_path(path) for path in input_settings.get("path", ())]
    return format_list(source_names, max_count=_MAX_LISTED_PATH_COUNT, max_length=None)


def describe_input_conditions(run: Run) -> list[str]:
    """Return the conditions on the input of ``run``, as phrases that follow "It counts only"."""
    input_settings = _get_input_settings(run)
    phrases = []
    if line_condition := input_settings.get("where"):
        phrases.append(escape_unprintable(f"lines where {line_condition}"))
    if basket_condition := input_settings.get("basket_where"):
        phrases.append(escape_unprintable(f"baskets with a line where {basket_condition}"))
    if max_basket_size := input_settings.get("max_basket_size"):
        phrases.append(f"baskets of up to {pluralize(max_basket_size, 'product')}")
    return phrases


def describe_omissions(run: Run) -> list[str]:
    """Return a sentence for each other setting of ``run`` that can explain a missing product or rule."""
    settings = run.manifest["settings"]
    sentences = []
    if level := settings.get("catalogue", {}).get("level"):
        sentences.append(f"Its products are groups: one for each {escape_unprintable(level)}.")

    if excluded_items := settings["itemsets"].get("exclude"):
        sentences.append(f"It leaves out {format_list(excluded_items, _MAX_LISTED_ITEM_COUNT)}.")

    segments = run.manifest["segments"]
    skipped_count = sum(1 for segment in segments if segment["skipped"])
    if skipped_count:
        column_names = escape_unprintable(" and ".join(segments[0]["values"]))
        sentences.append(
            f"Of {len(segments):,} values of {column_names}, it skips {skipped_count:,} as too small."
        )

    if constraints := describe_rule_constraints(run):
        sentences.append(escape_unprintable(f"It keeps only rules {'; '.join(constraints)}."))
    return sentences


def describe_rule_constraints(run: Run) -> list[str]:
    """Return what ``run`` requires beyond support and confidence, as phrases that follow "rules"."""
    rule_settings = remove_unset_settings(run.manifest["settings"].get("rules", {}))
    phrases = []
    for side, side_phrase in _SIDE_PHRASES.items():
        for key, value in rule_settings.get(side, {}).items():
            value_text = value if key == "level" else format_list(value, _MAX_LISTED_ITEM_COUNT)
            phrases.append(f"that {side_phrase} {_SIDE_CONSTRAINT_PHRASES[key]} {value_text}")

    for key, bound_phrase in _BOUND_PHRASES.items():
        for measure, bound in rule_settings.get(key, {}).items():
            phrases.append(f"with {measure.replace('_', ' ')} {bound_phrase} {bound}")

    for key, pruning_phrase in _PRUNING_PHRASES.items():
        if key in rule_settings:
            phrases.append(pruning_phrase)

    if top_settings := rule_settings.get("top"):
        group_phrase = _TOP_GROUP_PHRASES.get(top_settings.get("per"), "")
        phrases.append(f"that are among the best {top_settings['k']:,}{group_phrase}")
    return phrases


def describe_filters(
    selection: TableSelection, vocabulary: Vocabulary, columns: Sequence[PageColumn]
) -> list[str]:
    """Return the filter options of the command, as phrases that follow "the rules".

    Args:
        selection: The filtered rules.
        vocabulary: The run's items, for the labels of those that the filters name.
        columns: The page's columns, which include each filtered measure.
    """
    phrases = []
    for option, item_names in selection.filters.items_by_option.items():
        for item_name in item_names:
            product_names = _find_product_names(item_name, vocabulary)
            phrases.append(f"{_ITEM_FILTER_PHRASES[option]} {' or '.join(product_names)}")

    for measure, minimum in selection.filters.min_values.items():
        phrases.append(f"with {quote_heading(columns, measure)} at least {_format_minimum(measure, minimum)}")

    if selection.segment_filters:
        phrases.append(f"of {format_segment_filters(selection.segment_filters)}")
    return phrases


def _get_input_settings(run: Run) -> Mapping[str, Any]:
    return run.manifest["settings"].get("input", {})


def _find_product_names(item_name: str, vocabulary: Vocabulary) -> list[str]:
    """Return the display name of each item whose code or label is ``item_name``, or else ``item_name``."""
    items = vocabulary.items.to_pylist()
    labels = [None] * len(items) if vocabulary.labels is None else vocabulary.labels.to_pylist()
    product_names = [
        format_item_name(item, label)
        for item, label in zip(items, labels, strict=True)
        if matches_item_name(item, label, item_name)
    ]
    return product_names or [escape_unprintable(item_name)]


def _format_minimum(measure_name: str, minimum: float) -> str:
    """Format a value of ``--min``: as a percentage if the measure is one, and otherwise unrounded."""
    measure = get_measure(measure_name)
    if measure.number_format in _PERCENTAGE_FORMATS:
        return measure.format_value(minimum)
    return f"{minimum:,.12g}"


def _truncate_path(path: str) -> str:
    """Return the last components of ``path``, ignoring any that has only dots and asterisks."""
    components = [component for component in path.split("/") if component.strip(".*")]
    return "/".join(components[-_VISIBLE_PATH_COMPONENT_COUNT:])


def _format_range(first: str, last: str) -> str:
    return f"of {first}" if first == last else f"from {first} to {last}"


def _format_day(day: datetime.date) -> str:
    return f"{day.day} {day:%B %Y}"


def _format_period(first_day: datetime.date, period_unit: str | None) -> str:
    match period_unit:
        case "week":
            return f"the week of {_format_day(first_day)}"
        case "month":
            return f"{first_day:%B %Y}"
        case "quarter":
            return f"Q{first_day.month // _MONTHS_PER_QUARTER + 1} {first_day.year}"
        case "year":
            return str(first_day.year)
        case _:
            return _format_day(first_day)
