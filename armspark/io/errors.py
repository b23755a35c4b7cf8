"""Translate the failures of disks, object stores and HDFS into armspark's errors.

Arrow, S3A and HDFS report their failures only as text, so the patterns here match their messages.
"""

import errno
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from armspark.errors import ArmsparkError, ErrorCode, InputError
from armspark.text import format_list, redact_credentials

logger = logging.getLogger(__name__)

_OUTAGE_PATTERN = re.compile(
    r"(?:AWS Error (?:NETWORK_CONNECTION|SERVICE_UNAVAILABLE|SLOW_DOWN|INTERNAL_FAILURE)|Status Code: 50[03]"
    r"|Unable to execute HTTP request|Call From .* failed on |Could not obtain block|Name node is in safe).*"
)
_HINTS_BY_PATTERN = {
    r"ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|Status Code: 403|NoAuthWithAWS|denied: user=": (
        "Check the job's credentials for that store, and their permissions."
    ),
    r'S3AFileSystem not found|for scheme "s3"': (
        "Spark reads S3 through s3a://, which needs hadoop-aws. See docs/cluster.md."
    ),
}
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAX_CAUSE_LENGTH = 300


def create_read_error(
    path: str,
    cause: str,
    hint: str = "If the file is truncated or corrupt, restore it or exclude it from the path.",
) -> ArmsparkError:
    """Create the error for a file that cannot be read.

    Args:
        path: The file or directory.
        cause: The library's message.
        hint: The hint, unless ``cause`` shows an outage, a missing permission or a missing connector.
    """
    if outage_error := detect_storage_outage(path, cause):
        return outage_error
    return InputError(
        ErrorCode.FILE_UNREADABLE,
        f"Cannot read {path}: {_format_cause(cause)}.",
        hint=get_storage_hint(cause, hint),
        path=path,
    )


def detect_storage_outage(path: str, cause: str) -> ArmsparkError | None:
    """Return an error if ``cause``, a library's message, shows that the store is temporarily unavailable."""
    match = _OUTAGE_PATTERN.search(cause)
    if match is None:
        return None
    return ArmsparkError(
        ErrorCode.STORAGE_UNAVAILABLE,
        f"The store of {path} is unavailable: {_format_cause(match[0])}.",
        hint="Check its address, and run the job again when it is available.",
        path=path,
    )


def get_storage_hint(cause: str, default_hint: str) -> str:
    """Return the hint for a store's known message in ``cause``, or else ``default_hint``."""
    for pattern, hint in _HINTS_BY_PATTERN.items():
        if re.search(pattern, cause):
            return hint
    return default_hint


def create_disk_full_error(path: str, cause: str, hint: str = "Free disk space there.") -> ArmsparkError:
    """Create the error for a write to ``path`` that exceeded the disk's capacity or a quota."""
    return ArmsparkError(ErrorCode.DISK_FULL, f"Cannot write to {path}: {cause}.", hint=hint, path=path)


def raise_for_storage_failure(error: OSError, path: str) -> None:
    """Raise an ``ArmsparkError`` if a write to ``path`` failed because of an outage or a full disk."""
    if outage_error := detect_storage_outage(path, str(error)):
        raise outage_error from error
    for error_number in _DISK_FULL_ERRNOS:
        description = os.strerror(error_number)
        if error.errno == error_number or description in str(error):  # Hadoop passes on only the description
            raise create_disk_full_error(path, description) from error


@contextmanager
def warn_on_failure(description: str) -> Iterator[None]:
    """Log any exception as a warning that starts with ``description``, and continue.

    This is for cleanup, which must neither fail a published run nor hide the error that ended a job.
    """
    try:
        yield
    except Exception as error:
        logger.warning(redact_credentials(f"{description}: {error}"))


def _format_cause(cause: str) -> str:
    first_line = cause.strip().partition("\n")[0].rstrip(".")
    return format_list([first_line], max_length=_MAX_CAUSE_LENGTH)
