"""The formulas and display formats of the measure records."""

import math
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from armspark.measures import AGGREGATE_MEASURE_NAMES, MEASURES, get_measure
from tests.support import oracle

COUNT_NAMES = ("basket_count", "antecedent_count", "consequent_count", "joint_count")
# In the order of COUNT_NAMES. Empty cells give the divisions by zero.
CONTINGENCY_COUNTS = [
    (
        joint + antecedent_only + consequent_only + neither,
        joint + antecedent_only,
        joint + consequent_only,
        joint,
    )
    for joint, antecedent_only, consequent_only, neither in product(
        [1, 5], [0, 1, 7], [0, 2, 30], [0, 3, 400]
    )
]
CLOSED_FORM_MEASURES = list(oracle.compute_measures(4, 2, 2, 1))


def compute_expected_value(measure, counts):
    """Return a float, which is infinite for a nonzero number over 0, or None for 0 / 0."""
    basket_count, antecedent_count, consequent_count, joint_count = counts
    exact_values = oracle.compute_measures(*counts)
    rule = oracle.Rule(joint_count, antecedent_count, consequent_count, basket_count, exact_values)
    return rule.get_value(measure)


def test_oracle_covers_all_closed_form_measures():
    assert set(MEASURES) == {*CLOSED_FORM_MEASURES, "fisher_p", "improvement", *AGGREGATE_MEASURE_NAMES}


@pytest.mark.parametrize("measure", CLOSED_FORM_MEASURES)
def test_compute_contingency_tables_matches_oracle(measure):
    for counts in CONTINGENCY_COUNTS:
        actual = MEASURES[measure].compute(**dict(zip(COUNT_NAMES, counts, strict=True)))

        expected = compute_expected_value(measure, counts)
        if expected in (None, math.inf):
            assert actual is None, counts
        else:
            assert actual == pytest.approx(expected, rel=1e-14, abs=0), counts


@pytest.mark.parametrize("measure", CLOSED_FORM_MEASURES)
def test_compute_array_contingency_tables_matches_oracle(measure):
    count_arrays = [pa.array(column) for column in zip(*CONTINGENCY_COUNTS, strict=True)]

    actual = MEASURES[measure].compute_array(**dict(zip(COUNT_NAMES, count_arrays, strict=True)))

    expected_values = [compute_expected_value(measure, counts) for counts in CONTINGENCY_COUNTS]
    assert actual.type == pa.float64()
    assert actual.null_count == 0
    # NumPy converts None to NaN, which is the result of 0 / 0.
    np.testing.assert_allclose(actual.to_numpy(), np.array(expected_values, np.float64), rtol=1e-14)


def test_compute_unused_counts_omitted_returns_value():
    assert MEASURES["confidence"].compute(antecedent_count=4, joint_count=3) == 0.75


def test_compute_array_null_count_returns_null():
    confidences = MEASURES["confidence"].compute_array(
        antecedent_count=pa.array([4, None, 4]), joint_count=pa.array([3, 3, None])
    )

    assert confidences.to_pylist() == [0.75, None, None]


@pytest.mark.parametrize("measure", ["fisher_p", "improvement", "customers"])
def test_compute_measure_without_closed_form_raises_value_error(measure):
    with pytest.raises(ValueError, match=measure):
        MEASURES[measure].compute(basket_count=4, antecedent_count=2, consequent_count=2, joint_count=1)


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("freq", 12345, "12,345"),
        ("value", 1234.5, "1,234.50"),
        ("confidence", 0.875, "87.5%"),
        ("confidence", 0.99999, "99.9%"),
        ("confidence", 1.0, "100.0%"),
        ("mined_confidence", 0.875, "87.5%"),
        ("support", 0.000123456, "0.0123%"),
        ("lift", 2.5, "2.50"),
        ("lift", 99.94, "99.9"),
        ("lift", 99.96, "100"),
        ("lift", 1234.4, "1,234"),
        ("leverage", -0.01234, "-0.0123"),
        ("fisher_p", 1e-30, "1.00e-30"),
        ("conviction", math.inf, "inf"),
        ("conviction", None, "-"),
    ],
)
def test_format_value_applies_number_format_of_column(column, value, expected):
    assert get_measure(column).format_value(value) == expected


def test_get_measure_unknown_name_raises_key_error():
    with pytest.raises(KeyError):
        get_measure("lfit")
