"""The ``diff`` command. ``show_diff`` prints its result."""

import argparse
import logging
import sys

from armspark.cli.output_file import STDOUT_PATH, open_output_file, print_write_summary, resolve_export_format
from armspark.cli.show_diff import show_diff
from armspark.diff.rule_diff import RuleDiff
from armspark.diff.table import build_diff_table
from armspark.errors import ConfigError, ErrorCode
from armspark.export.base import DIFF_TABLE, ExportTable
from armspark.results.selection import RowFilters, TableSelection, find_items_by_label
from armspark.store.runs import Run, open_previous_run, open_run
from armspark.store.schemas import RULES_TABLE
from armspark.text import pluralize

logger = logging.getLogger(__name__)


def compare_runs(arguments: argparse.Namespace) -> None:
    """Print how the rules that the parsed ``arguments`` select differ. With ``--to``, also export them.

    Raises:
        ConfigError: If ``--format`` is given without ``--to``, or if ``--to`` has no supported format.
    """
    if arguments.output_path is not None:
        _export_and_print_diff(arguments)
        return
    if arguments.format_name:
        raise ConfigError(
            ErrorCode.INVALID_ARGUMENT,
            f"--format {arguments.format_name} is the format of the output file, so it requires --to.",
            hint="Add --to FILE, or --to /dev/stdout.",
            setting="--format",
            value=arguments.format_name,
        )
    rules_a, rules_b = _select_rules(arguments)
    diff = RuleDiff(rules_a, rules_b, limit=arguments.limit, alpha=arguments.alpha)
    show_diff(diff)
    _warn_if_items_unmatched(diff, arguments.item)


def _export_and_print_diff(arguments: argparse.Namespace) -> None:
    output_path = arguments.output_path
    exporter = resolve_export_format(output_path, arguments.format_name, DIFF_TABLE).load_exporter()
    rules_a, rules_b = _select_rules(arguments)
    # The file is opened first, so that an unwritable path fails before the comparison runs.
    with open_output_file(output_path) as file:
        diff = RuleDiff(rules_a, rules_b, limit=arguments.limit, alpha=arguments.alpha, fetch_all_counts=True)
        schema, batches = build_diff_table(diff)
        row_count = exporter.write_table(ExportTable(schema, batches), file)
    if output_path != STDOUT_PATH:
        show_diff(diff)
    _warn_if_items_unmatched(diff, arguments.item)
    print_write_summary(pluralize(row_count, "rule"), output_path)


def _open_runs(arguments: argparse.Namespace) -> tuple[Run, Run]:
    """Return runs A and B."""
    first_run = open_run(arguments.run_path_a).require_mining_run()
    if arguments.run_path_b:
        return first_run, open_run(arguments.run_path_b).require_mining_run()
    if arguments.segment_a or arguments.segment_b:
        return first_run, first_run
    return open_previous_run(first_run), first_run


def _select_rules(arguments: argparse.Namespace) -> tuple[TableSelection, TableSelection]:
    """Return the rules of A and of B that pass the filter options."""
    run_a, run_b = _open_runs(arguments)
    logger.debug("Comparing A = %s with B = %s", run_a.redacted_path, run_b.redacted_path)
    # An item's label may have changed between the runs, so a label is looked up in both.
    items_by_label = {name: find_items_by_label(name, [run_a, run_b]) for name in arguments.item}

    def select_run_rules(run: Run, run_segments: list[str]) -> TableSelection:
        filters = RowFilters(
            items=arguments.item, segment=[*arguments.segment, *run_segments], items_by_label=items_by_label
        )
        return TableSelection(run, RULES_TABLE, filters)

    return select_run_rules(run_a, arguments.segment_a), select_run_rules(run_b, arguments.segment_b)


def _warn_if_items_unmatched(diff: RuleDiff, item_names: list[str]) -> None:
    rule_count = diff.common_rule_count + diff.only_in_a.rule_count + diff.only_in_b.rule_count
    if item_names and rule_count == 0:
        print(f"No rule of either run holds {' and '.join(item_names)}. Check the spelling.", file=sys.stderr)
