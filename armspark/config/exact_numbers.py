"""Represent thresholds as exact numbers, and find the fraction that a float stands for."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

ExactNumber: TypeAlias = Decimal | Fraction


def find_simplest_fraction(value: Any) -> Fraction:
    """Return the fraction with the smallest denominator that rounds to ``value``.

    Args:
        value: A finite Python float, or a finite NumPy float of any width.

    Example:
        >>> find_simplest_fraction(1 / 3)
        Fraction(1, 3)
    """
    exact_value = _to_fraction(value)
    if exact_value.denominator == 1:
        return exact_value
    # The numbers that round to value lie between the midpoints to its adjacent floats. value has a smaller
    # denominator than either midpoint, so it does not matter which way a midpoint rounds.
    previous_float, next_float = _get_adjacent_floats(value)
    lower_bound = (exact_value + _to_fraction(previous_float)) / 2
    upper_bound = (exact_value + _to_fraction(next_float)) / 2
    return _find_simplest_fraction_between(lower_bound, upper_bound)


def _find_simplest_fraction_between(lower_bound: Fraction, upper_bound: Fraction) -> Fraction:
    """Follow the continued fraction that the bounds share, and end it with the least integer in range."""
    terms = []
    while math.ceil(lower_bound) > upper_bound:
        term = math.floor(lower_bound)
        terms.append(term)
        lower_remainder = lower_bound - term
        upper_remainder = upper_bound - term
        lower_bound = 1 / upper_remainder
        upper_bound = 1 / lower_remainder

    fraction = Fraction(math.ceil(lower_bound))
    for term in reversed(terms):
        fraction = term + 1 / fraction
    return fraction


def _to_fraction(value: Any) -> Fraction:
    return Fraction(*value.as_integer_ratio())


def _get_adjacent_floats(value: Any) -> tuple[Any, Any]:
    """Return the floats directly below and above ``value``, in its own width."""
    if isinstance(value, float):
        return math.nextafter(value, -math.inf), math.nextafter(value, math.inf)
    import numpy as np  # imported lazily, so that a command that only reads its settings starts without it

    infinity = type(value)("inf")
    return np.nextafter(value, -infinity), np.nextafter(value, infinity)
