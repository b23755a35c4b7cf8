"""The arguments of the commands that read a run: show, report, export and diff.

The parser is built on every start, so a command's module is imported only when that command runs.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from armspark.cli.argument_types import (
    parse_local_path,
    parse_measure_minimum,
    parse_positive_integer,
    parse_probability,
)
from armspark.cli.imports import block_pandas_import
from armspark.export.base import DIFF_TABLE
from armspark.export.registry import list_formats

if TYPE_CHECKING:
    Subparsers: TypeAlias = argparse._SubParsersAction

_RUN_PATH_HELP = "a run's directory, or an output directory for its latest run"
_DEFAULT_SHOW_LIMIT = 20
_DEFAULT_TREND_LIMIT = 3
_DEFAULT_DIFF_LIMIT = 10
_DEFAULT_ALPHA = 0.05


def add_commands(subparsers: Subparsers) -> None:
    """Add the commands to ``subparsers``. Each sets ``run`` to a function of the parsed arguments."""
    _add_show_command(subparsers)
    _add_report_command(subparsers)
    _add_export_command(subparsers)
    _add_diff_command(subparsers)


def _add_show_command(subparsers: Subparsers) -> None:
    parser = _add_parser(subparsers, "show", "print a run's best rules, substitutes or recommendations")
    _add_selection_arguments(parser, default_limit_text=str(_DEFAULT_SHOW_LIMIT))
    parser.add_argument("--itemsets", action="store_true", help="show itemsets, by count, instead of rules")
    parser.add_argument(
        "--every-rule", action="store_true", help="show every rule of an itemset, not only its best"
    )
    parser.add_argument(
        "--trend", action="store_true", help=f"show the best {_DEFAULT_TREND_LIMIT} rows, period by period"
    )
    parser.set_defaults(run=_run_show)


def _add_report_command(subparsers: Subparsers) -> None:
    parser = _add_parser(subparsers, "report", "write a run as one HTML page that works offline")
    _add_selection_arguments(parser, default_limit_text="all")
    parser.add_argument("--title", default="What sells together", help="the heading of the page")
    _add_output_argument(parser, "the page to write", is_required=True)
    parser.set_defaults(run=_run_report)


def _add_export_command(subparsers: Subparsers) -> None:
    format_names = [export_format.name for export_format in list_formats()]
    parser = _add_parser(subparsers, "export", f"write a run's table to a file ({', '.join(format_names)})")
    _add_selection_arguments(parser, default_limit_text="all")
    _add_output_argument(parser, "the file to write", is_required=True)
    _add_format_argument(parser, format_names)
    parser.add_argument("--itemsets", action="store_true", help="write itemsets instead of rules")
    parser.add_argument("--trend", action="store_true", help="write each itemset's count in each period")
    parser.set_defaults(run=_run_export)


def _add_diff_command(subparsers: Subparsers) -> None:
    parser = _add_parser(subparsers, "diff", "compare the rules of two runs or segments")
    parser.add_argument("run_path_a", metavar="A", help=_RUN_PATH_HELP)
    parser.add_argument(
        "run_path_b",
        metavar="B",
        nargs="?",
        help="the second run, which may be A again. Without it, A is compared with the run before it",
    )
    _add_repeatable_option(parser, "--item", "ITEM", "only rules with this item or label")
    _add_repeatable_option(parser, "--segment", "COLUMN=VALUE", "only this segment of both runs")
    _add_repeatable_option(parser, "--segment-a", "COLUMN=VALUE", "only this segment of A")
    _add_repeatable_option(parser, "--segment-b", "COLUMN=VALUE", "only this segment of B")
    parser.add_argument(
        "-n",
        "--limit",
        type=parse_positive_integer,
        default=_DEFAULT_DIFF_LIMIT,
        metavar="N",
        help="the number of rules to list for each type of change (default: %(default)s)",
    )
    parser.add_argument(
        "--alpha",
        type=parse_probability,
        default=_DEFAULT_ALPHA,
        help="the probability of any false positive among the changes in confidence (default: %(default)s)",
    )
    _add_output_argument(parser, "also write every rule that differs", is_required=False)
    _add_format_argument(parser, [export_format.name for export_format in list_formats(DIFF_TABLE)])
    parser.set_defaults(run=_run_diff)


def _add_parser(subparsers: Subparsers, name: str, description: str) -> argparse.ArgumentParser:
    return subparsers.add_parser(name, help=description, description=description)


def _add_selection_arguments(parser: argparse.ArgumentParser, default_limit_text: str) -> None:
    """Add the run, its row filters and its ranking. ``default_limit_text`` is only for the help."""
    parser.add_argument("run_path", metavar="OUT", help=_RUN_PATH_HELP)
    _add_repeatable_option(parser, "--item", "ITEM", "only rows with this item or label")
    _add_repeatable_option(parser, "--antecedent", "ITEM", "only rules with this item in the antecedent")
    _add_repeatable_option(parser, "--consequent", "ITEM", "only rules with this item in the consequent")
    _add_repeatable_option(parser, "--segment", "COLUMN=VALUE", "only these segments")
    _add_repeatable_option(
        parser, "--min", "MEASURE=VALUE", "a minimum, such as lift=2", parse_value=parse_measure_minimum
    )
    parser.add_argument(
        "--by", metavar="MEASURE", help="the measure to rank by (default: excess_value, or else leverage)"
    )
    parser.add_argument(
        "-n",
        "--limit",
        type=parse_positive_integer,
        metavar="N",
        help=f"only the best N rows (default: {default_limit_text})",
    )


def _add_repeatable_option(
    parser: argparse.ArgumentParser,
    option: str,
    metavar: str,
    help_text: str,
    parse_value: Callable[[str], object] = str,
) -> None:
    parser.add_argument(
        option,
        action="append",
        type=parse_value,
        default=[],
        metavar=metavar,
        help=f"{help_text}; repeatable",
    )


def _add_output_argument(parser: argparse.ArgumentParser, help_text: str, *, is_required: bool) -> None:
    parser.add_argument(
        "--to",
        dest="output_path",
        type=parse_local_path,
        required=is_required,
        metavar="FILE",
        help=help_text,
    )


def _add_format_argument(parser: argparse.ArgumentParser, format_names: list[str]) -> None:
    parser.add_argument(
        "--format", dest="format_name", choices=format_names, help="default: from the extension of FILE"
    )


@block_pandas_import()
def _run_show(arguments: argparse.Namespace) -> None:
    from armspark.cli.show import show_run

    default_limit = _DEFAULT_TREND_LIMIT if arguments.trend else _DEFAULT_SHOW_LIMIT
    show_run(arguments, limit=arguments.limit or default_limit)


@block_pandas_import()
def _run_report(arguments: argparse.Namespace) -> None:
    from armspark.cli.report import write_report

    write_report(arguments)


@block_pandas_import()
def _run_export(arguments: argparse.Namespace) -> None:
    from armspark.cli.export import export_table

    export_table(arguments)


@block_pandas_import()
def _run_diff(arguments: argparse.Namespace) -> None:
    from armspark.cli.diff import compare_runs

    compare_runs(arguments)
