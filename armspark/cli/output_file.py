"""The file that ``--to`` names, and its format."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from armspark.errors import ConfigError, ErrorCode
from armspark.export.base import ExportFormat
from armspark.export.registry import find_format_by_extension, find_format_by_name, list_formats
from armspark.io.file_system import write_atomically

logger = logging.getLogger(__name__)

STDOUT_PATH = Path("/dev/stdout")
_STDOUT_DESCRIPTOR = 1
_DESCRIPTOR_DIRECTORIES = ("/dev", "/dev/fd", "/proc/self/fd")


@contextmanager
def open_output_file(path: Path) -> Iterator[BinaryIO]:
    """Open ``path`` for writing, and create its directory.

    A regular file is replaced atomically when the block ends without an error. A pipe, a device or a file
    descriptor is appended to.

    Raises:
        ConfigError: If the file cannot be opened or written.
    """
    try:
        if _is_stream(path):
            logger.debug("Appending to the stream %s", path)
            with _open_stream(path) as file:
                yield file
        else:
            resolved_path = path.resolve()
            logger.debug("Writing %s atomically", resolved_path)
            resolved_path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(resolved_path) as temporary_path, temporary_path.open("ab") as file:
                yield file
    except BrokenPipeError:
        raise  # The reader has stopped, as after `| head`. The command treats that as success.
    except OSError as error:
        raise ConfigError(
            ErrorCode.OUTPUT_UNWRITABLE,
            f"--to: {path} cannot be written: {error.strerror or error}.",
            setting="--to",
            path=path,
        ) from error


def resolve_export_format(path: Path, format_name: str | None, table_name: str | None = None) -> ExportFormat:
    """Return the format that ``--format`` names, or else the format of the file's extension.

    Args:
        path: The value of ``--to``.
        format_name: The value of ``--format``, or None.
        table_name: If not None, only the formats that support this table are considered.

    Raises:
        ConfigError: If neither selects one of the formats.
    """
    export_format = find_format_by_name(format_name) if format_name else find_format_by_extension(path.suffix)
    if export_format is None or export_format not in list_formats(table_name):
        raise ConfigError(
            ErrorCode.UNKNOWN_FORMAT,
            f"--to: the extension of {path} names no format that this command writes.",
            hint=f"Use the extension {format_extensions(table_name)}, or add --format.",
            setting="--to",
            path=path,
        )
    logger.debug("The format of %s is %s", path, export_format.name)
    return export_format


def format_extensions(table_name: str | None) -> str:
    """List one extension of each format that supports ``table_name``, as in ``.csv or .jsonl``."""
    return " or ".join(export_format.extensions[0] for export_format in list_formats(table_name))


def print_write_summary(row_description: str, path: Path) -> None:
    """Print that ``row_description``, such as ``3 rules``, was written to ``path``.

    The line goes to stderr, because ``path`` may be stdout.
    """
    print(f"Wrote {row_description} to {path}", file=sys.stderr)


def _is_stream(path: Path) -> bool:
    """Return True if ``path`` must not be replaced.

    A pipe or a device cannot be, and a descriptor may refer to a file that other processes also write.
    """
    is_descriptor = str(path.parent) in _DESCRIPTOR_DIRECTORIES
    return is_descriptor or (path.exists() and not path.is_file())


def _open_stream(path: Path) -> BinaryIO:
    if path == STDOUT_PATH:
        # A duplicate shares the shell's file offset, which opening the path again would not.
        return os.fdopen(os.dup(_STDOUT_DESCRIPTOR), "wb")
    return path.open("ab")
