"""``armspark init``: write a starter configuration, and the job files for spark-submit."""

import argparse
import shlex
from importlib import resources
from pathlib import Path
from typing import Any

from armspark.cli.argument_types import parse_local_path
from armspark.errors import ConfigError, ErrorCode
from armspark.jobs.registry import JOBS

CONFIG_FILE_NAME = "armspark.yaml"

# The files in the repository's jobs/ directory equal this template too.
_JOB_FILE_TEMPLATE = '''\
"""spark-submit [spark flags] jobs/{job}.py CONF [options]: the same as `armspark {job}`."""

import sys

from armspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["{job}", *sys.argv[1:]]))
'''


def add_command(subparsers: Any) -> None:
    """Add the sub-command to what ``ArgumentParser.add_subparsers`` returned."""
    description = "write a starter configuration, and the job files for spark-submit"
    parser = subparsers.add_parser("init", help=description, description=description)
    parser.add_argument(
        "directory",
        metavar="DIRECTORY",
        nargs="?",
        type=parse_local_path,
        default=Path(),
        help="default: the current one",
    )
    parser.set_defaults(run=_run_init_command)


def _run_init_command(options: argparse.Namespace) -> None:
    config_path = options.directory / CONFIG_FILE_NAME
    _write_new_file(config_path, resources.files(__package__).joinpath("starter.yaml").read_text("utf-8"))
    for job_name in JOBS:
        _write_new_file(
            options.directory / "jobs" / f"{job_name}.py", _JOB_FILE_TEMPLATE.format(job=job_name)
        )

    config_argument = shlex.quote(str(config_path))
    job_argument = shlex.quote(str(options.directory / "jobs" / "mine.py"))
    print(f"\nName your log and its columns in {config_argument}, then run one of:")
    print(f"  armspark mine {config_argument}")
    print(f"  spark-submit {job_argument} {config_argument}")


def _write_new_file(path: Path, text: str) -> None:
    """Write ``text`` to ``path``, unless that exists and so may hold the user's work."""
    try:
        if path.exists():
            print(f"Kept {path}, which exists")
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise ConfigError(
            ErrorCode.OUTPUT_UNWRITABLE,
            f"Cannot write to {path}: {error.strerror}.",
            hint="Name a directory that you may write to.",
            path=path,
        ) from error
    print(f"Wrote {path}")
