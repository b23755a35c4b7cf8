"""Print the package's debug log on stderr, for ``--verbose``."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from armspark.text import redact_credentials


class _RedactingFormatter(logging.Formatter):
    """Redacts the credentials of URLs, also in the messages of libraries that a traceback quotes."""

    def format(self, record: logging.LogRecord) -> str:
        return redact_credentials(super().format(record))


@contextmanager
def enable_debug_logging(is_enabled: bool) -> Iterator[None]:
    """If ``is_enabled``, print every record of the logger ``armspark`` until the block ends."""
    if not is_enabled:
        yield
        return
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    package_logger = logging.getLogger("armspark")
    previous_level = package_logger.level
    package_logger.addHandler(handler)
    package_logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        package_logger.setLevel(previous_level)
        package_logger.removeHandler(handler)
