"""Parse the command line, run the sub-command, and turn its outcome into an exit status."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import armspark
from armspark.cli import init_command, job_commands, result_commands
from armspark.cli.debug_logging import enable_debug_logging
from armspark.errors import ArmsparkError, ErrorCode
from armspark.io.errors import detect_storage_outage
from armspark.text import redact_credentials

logger = logging.getLogger(__name__)

_SIGNAL_EXIT_OFFSET = 128  # a shell reports death by signal N as 128 + N


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``armspark`` with ``arguments``, by default those of the process.

    Returns:
        The exit status: 0 on success, 2 for a wrong configuration or input, 3 past a limit, 4 for a failed
        check, 128 plus the number of a signal, and 1 for any other failure.
    """
    options = _build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a scheduler's locale may lack the characters of an item
        sys.stdout.reconfigure(errors="backslashreplace")
    with enable_debug_logging(options.verbose):
        try:
            options.run(options)
            sys.stdout.flush()
        except ArmsparkError as error:
            return _report_error(error)
        except BrokenPipeError:  # as after `| head`; Python would report it again when it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (OSError, MemoryError) as error:
            return _report_error(_translate_system_error(error))
        except KeyboardInterrupt as interrupt:
            signal_number = interrupt.args[0] if interrupt.args else signal.SIGINT
            return _SIGNAL_EXIT_OFFSET + int(signal_number)
    return 0


class _RedactingParser(argparse.ArgumentParser):
    """An argument parser whose errors do not repeat the credentials of a URL."""

    def error(self, message: str) -> NoReturn:
        super().error(redact_credentials(message))


def _build_parser() -> argparse.ArgumentParser:
    """Return the parser. Each sub-command sets ``run`` to a function of the parsed options."""
    parser = _RedactingParser(prog="armspark", description=armspark.__doc__)
    parser.add_argument("--version", action="version", version=f"armspark {armspark.__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")
    job_commands.add_commands(subparsers)
    result_commands.add_commands(subparsers)
    init_command.add_command(subparsers)

    verbose_help = "also print debug lines, and the traceback of an error"
    parser.add_argument("-v", "--verbose", action="store_true", help=verbose_help)
    for subparser in subparsers.choices.values():
        # Without SUPPRESS, the sub-command's default would overwrite a --verbose that precedes it.
        subparser.add_argument(
            "-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help=verbose_help
        )
    return parser


def _translate_system_error(error: OSError | MemoryError) -> ArmsparkError:
    return detect_storage_outage("the job's files", str(error)) or ArmsparkError(
        ErrorCode.SYSTEM_ERROR,
        f"The operating system reported a failure. {type(error).__name__}: {error}",
        hint="For the traceback, add --verbose.",
    )


def _report_error(error: ArmsparkError) -> int:
    """Print ``error``, and return its exit status. Must be called while its exception is being handled."""
    from armspark.engine.factory import report_failure

    logger.debug("The command failed", exc_info=True)
    print(f"armspark: [{error.code}] {error}", file=sys.stderr)
    report_failure(error)
    return error.exit_status
