"""The sub-commands that read a configuration: one for each job, and ``check``.

Each imports what it needs only when it runs, so that the other sub-commands start quickly.
"""

import argparse
import datetime
import sys
import time
from typing import Any

from armspark.cli.imports import block_pandas_import, suspend_garbage_collection
from armspark.jobs.registry import JOBS, load_job_class


def add_commands(subparsers: Any) -> None:
    """Add the sub-commands to what ``ArgumentParser.add_subparsers`` returned."""
    for name, entry in JOBS.items():
        parser = _add_config_parser(subparsers, name, entry.description)
        parser.set_defaults(run=_run_job_command, force=False)
        if entry.has_quality_checks:
            parser.add_argument("--force", action="store_true", help="publish even if a check fails")
    parser = _add_config_parser(
        subparsers, "check", "validate a configuration and print its effective settings"
    )
    parser.set_defaults(run=_run_check_command)


def _add_config_parser(subparsers: Any, name: str, description: str) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(name, help=description, description=description)
    parser.add_argument("config_path", metavar="CONF", help="the YAML configuration")
    parser.add_argument("--date", metavar="YYYY-MM-DD", help="the last day of the data")
    parser.add_argument(
        "--set",
        dest="overrides",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="override a setting, as in rules.min_confidence=0.8",
    )
    return parser


def _run_job_command(options: argparse.Namespace) -> None:
    start_time = time.perf_counter()
    with suspend_garbage_collection(), block_pandas_import():
        from armspark.cli.job_listener import TerminalJobListener
        from armspark.jobs.runner import run_job

        job_class = load_job_class(options.command)

    config = job_class.load_config(options.config_path, options.overrides)
    listener = TerminalJobListener(config.spark, start_time, is_verbose=options.verbose)
    run_job(job_class, config, _parse_date_option(options), force=options.force, listener=listener)


def _run_check_command(options: argparse.Namespace) -> None:
    with suspend_garbage_collection():
        import yaml

        from armspark.config.loading import load_job_config
        from armspark.config.redaction import dump_redacted_settings

    config = load_job_config(options.config_path, options.overrides)
    config.input.resolve_run_date(_parse_date_option(options))  # raises if the date is in the future
    yaml.safe_dump(dump_redacted_settings(config), sys.stdout, sort_keys=False, allow_unicode=True)
    print(f"{options.config_path} is valid.", file=sys.stderr)


def _parse_date_option(options: argparse.Namespace) -> datetime.date | None:
    from armspark.config.values import parse_date

    return None if options.date is None else parse_date(options.date)
