"""Assert errors by their code and fields. No test depends on the wording of a message."""

import re
from contextlib import contextmanager

import pytest

from armspark import ArmsparkError, ErrorCode


@contextmanager
def raises_error(code, error_class=ArmsparkError, **expected_fields):
    """Assert that the block raises ``error_class`` with ``code`` and at least these fields.

    Yields pytest's ``ExceptionInfo``, as ``pytest.raises`` does.
    """
    with pytest.raises(error_class) as exception_info:
        yield exception_info
    error = exception_info.value
    assert error.code == code, f"[{error.code}] {error}"
    assert {name: error.fields.get(name) for name in expected_fields} == expected_fields


def parse_error_code(output):
    """Return the ``ErrorCode`` that the command printed in ``output``, or None."""
    match = re.search(r"armspark[^\[\n]*: \[([A-Z_]+)\] ", output)
    return ErrorCode(match[1]) if match else None
