"""The ``report`` command."""

import argparse

from armspark.cli.output_file import open_output_file, print_write_summary
from armspark.cli.row_selection import resolve_ranking_measure, select_rows
from armspark.report.page import render_report
from armspark.store.runs import open_run
from armspark.store.schemas import RULES_TABLE
from armspark.text import pluralize


def write_report(arguments: argparse.Namespace) -> None:
    """Write the rules that the parsed ``arguments`` select as one HTML page."""
    run = open_run(arguments.run_path).require_mining_run()
    selection = select_rows(run, RULES_TABLE, arguments)
    ranking_measure = resolve_ranking_measure(selection, arguments.by)
    with open_output_file(arguments.output_path) as file:
        report = render_report(selection, arguments.limit, ranking_measure, arguments.title)
        file.write(report.html)
    stored_rules = pluralize(selection.table.row_count, "rule")
    print_write_summary(f"{report.rule_count:,} of {stored_rules}", arguments.output_path)
