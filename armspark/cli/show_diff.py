"""Print how the rules of two runs differ.

A row of ``RuleChanges.rules`` has the counts of the run that holds the rule under their usual names, and the
other run's counts under the same names with the prefix ``other_``.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import RenderableType

from armspark.cli.terminal import build_measure_table, print_results
from armspark.config.redaction import remove_unset_settings
from armspark.diff.rule_diff import BASKET_COUNT_COLUMNS, RuleChanges, RuleDiff
from armspark.measures import get_measure
from armspark.results.formatting import ColumnFormatters, Row
from armspark.results.selection import TableSelection, format_selection_title
from armspark.text import pluralize

_CONFIDENCE = get_measure("confidence")
# The sections of the configuration that decide whether a run holds a rule.
_COMPARED_SECTIONS = ("itemsets", "rules")


@dataclass(frozen=True)
class _ConfidenceColumns:
    """The two columns that give a rule's confidence in one run. They count baskets or customers."""

    joint_column: str
    antecedent_column: str

    def compute_confidence(self, row: Row) -> float:
        """Return the confidence in ``row``, where both counts must be known."""
        confidence = _CONFIDENCE.compute(
            joint_count=row[self.joint_column], antecedent_count=row[self.antecedent_column]
        )
        assert confidence is not None, "A stored count is positive."
        return confidence

    def format_confidence(self, row: Row) -> str:
        """Return the confidence in ``row`` with its counts, as in ``80.0% (800/1,000)``. Null is ``?``."""
        joint_count = row[self.joint_column]
        antecedent_count = row[self.antecedent_column]
        if joint_count is None and antecedent_count is None:
            return "unknown"
        if joint_count is None:
            return f"unknown (?/{antecedent_count:,})"
        if antecedent_count is None:
            return f"unknown ({joint_count:,}/?)"
        confidence_text = _CONFIDENCE.format_value(self.compute_confidence(row))
        return f"{confidence_text} ({joint_count:,}/{antecedent_count:,})"


def show_diff(diff: RuleDiff) -> None:
    """Print the two runs of ``diff``, the rules that only one has, and those whose confidence moved."""
    rules_a = diff.side_a.rules
    rules_b = diff.side_b.rules
    this_run, other_run = _create_confidence_columns(BASKET_COUNT_COLUMNS)
    only_in_a_formatters = {"A": this_run.format_confidence, "B": other_run.format_confidence}
    only_in_b_formatters = {"A": other_run.format_confidence, "B": this_run.format_confidence}
    print_results(
        _describe_run("A", rules_a, diff.common_rule_count + diff.only_in_a.rule_count),
        _describe_run("B", rules_b, diff.common_rule_count + diff.only_in_b.rule_count),
        *_build_warnings(rules_a, rules_b),
        f"{pluralize(diff.common_rule_count, 'rule')} in both.",
        *_build_section(
            "Strong in B, below the threshold in A", diff.only_in_b, rules_b, only_in_b_formatters
        ),
        *_build_section(
            "Strong in A, below the threshold in B", diff.only_in_a, rules_a, only_in_a_formatters
        ),
        *_build_moved_section(diff),
    )


def _create_confidence_columns(count_columns: Sequence[str]) -> tuple[_ConfidenceColumns, _ConfidenceColumns]:
    """Return the columns of the run that holds a rule, and those of the other run."""
    joint_column, antecedent_column = count_columns
    return (
        _ConfidenceColumns(joint_column, antecedent_column),
        _ConfidenceColumns(f"other_{joint_column}", f"other_{antecedent_column}"),
    )


def _describe_run(side_name: str, selection: TableSelection, rule_count: int) -> str:
    basket_count = sum(segment["baskets"] for segment in selection.get_segments())
    return (
        f"{side_name}: {format_selection_title(selection)}\n"
        f"   {selection.run.date}, {pluralize(basket_count, 'basket')}, {pluralize(rule_count, 'rule')}"
    )


def _build_warnings(rules_a: TableSelection, rules_b: TableSelection) -> list[str]:
    """Return a line for each difference between the runs' settings that affects the comparison."""
    warnings = []
    if _has_customer_counts(rules_a) != _has_customer_counts(rules_b):
        warnings.append("Only one of the runs has customers, so moves are tested by basket.")

    settings_a = remove_unset_settings(rules_a.run.manifest.get("settings", {}))
    settings_b = remove_unset_settings(rules_b.run.manifest.get("settings", {}))
    for section in _COMPARED_SECTIONS:
        section_a = settings_a.get(section) or {}
        section_b = settings_b.get(section) or {}
        changed_settings = [
            f"{section}.{key}" for key in section_a | section_b if section_a.get(key) != section_b.get(key)
        ]
        if changed_settings:
            warnings.append(
                f"The runs differ in {', '.join(changed_settings)}, which by itself can add or remove rules."
            )
    return warnings


def _has_customer_counts(selection: TableSelection) -> bool:
    return "antecedent_customers" in selection.measures


def _build_moved_section(diff: RuleDiff) -> list[RenderableType]:
    """Return the section of the rules whose confidence changed significantly. Their rows are from A."""
    columns_a, columns_b = _create_confidence_columns(diff.test_columns)

    def format_percentage_points(row: Row) -> str:
        change = columns_b.compute_confidence(row) - columns_a.compute_confidence(row)
        return f"{100 * change:+.1f}"

    formatters = {
        "A": columns_a.format_confidence,
        "B": columns_b.format_confidence,
        "Points": format_percentage_points,
    }
    subject = "Confidence" if diff.test_columns == BASKET_COUNT_COLUMNS else "Confidence by customer"
    heading = (
        f"{subject} moved by more than chance (alpha {diff.alpha:g} over {diff.common_rule_count:,} compared)"
    )
    return _build_section(heading, diff.moved, diff.side_a.rules, formatters)


def _build_section(
    heading: str, changes: RuleChanges, selection: TableSelection, formatters: ColumnFormatters
) -> list[RenderableType]:
    """Return a heading with the number of changed rules, and a table of the first ones.

    Args:
        heading: Names the type of change.
        changes: The rules that changed in that way.
        selection: The rules that they come from. A segment column that it fixes to one value is omitted.
        formatters: The table's numeric columns.
    """
    listed_count = changes.rules.num_rows
    heading_line = f"\n{heading}: {changes.rule_count:,}"
    if listed_count < changes.rule_count:
        if changes.is_truncated:
            heading_line += f", the first {listed_count:,} shown"
        else:
            heading_line += ", a rule and its mirror shown once"
    if listed_count == 0:
        return [heading_line]
    rules = changes.rules.drop_columns(list(selection.fixed_segment_values))
    return [heading_line, build_measure_table(rules, formatters)]
