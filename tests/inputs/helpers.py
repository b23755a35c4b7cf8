"""Helpers that several test files of the input layer share."""

import json
import re

import pytest


def to_json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def extract_numbers(note):
    """Return the integers and ISO dates in ``note``, as strings, so that a test can ignore its wording."""
    return re.findall(r"\d{4}-\d\d-\d\d|\d+(?:,\d{3})*", note)


def mark_misread(reason):
    """Return the mark of a case in which the reader is known to return wrong baskets."""
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)
