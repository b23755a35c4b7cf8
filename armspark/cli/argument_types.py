"""Functions for argparse's ``type=``. Each raises ``ArgumentTypeError`` for an invalid value."""

import math
from argparse import ArgumentTypeError
from pathlib import Path


def parse_local_path(text: str) -> Path:
    """Parse ``text`` as a path on this machine. A URL is invalid."""
    if "://" in text:
        raise ArgumentTypeError(f"{text} is not a local file. Write a local file, and copy it there")
    return Path(text)


def parse_positive_integer(text: str) -> int:
    """Parse ``text`` as a decimal integer of at least 1."""
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def parse_probability(text: str) -> float:
    """Parse ``text``, such as ``0.05`` or ``5%``, as a number strictly between 0 and 1."""
    probability = _parse_number(text)
    if probability is None or not 0 < probability < 1:
        raise ArgumentTypeError(f"{text!r} is not a number between 0 and 1")
    return probability


def parse_measure_minimum(text: str) -> tuple[str, float]:
    """Parse ``text`` of the form ``MEASURE=VALUE`` into the measure's name and its minimum."""
    measure_name, _, value_text = text.partition("=")
    minimum = _parse_number(value_text)
    if minimum is None:
        raise ArgumentTypeError(f"{text!r} is not MEASURE=VALUE, as in lift=2 or confidence=60%")
    return measure_name, minimum


def _parse_number(text: str) -> float | None:
    """Return the value of a number or a percentage, or None if ``text`` is neither, or is NaN."""
    if text.endswith("%"):
        text = f"{text[:-1]}e-2"  # An exponent avoids the rounding error of a division by 100.
    try:
        number = float(text)
    except ValueError:
        return None
    return None if math.isnan(number) else number
