"""The exact value of a threshold that is given as a float, a fraction or text."""

import itertools
import json
import math
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armspark
from armspark import ConfigError, ErrorCode
from armspark.config.exact_numbers import find_simplest_fraction
from armspark.config.redaction import dump_redacted_settings
from armspark.config.sections import RulesConfig
from armspark.config.validation import validate_section
from armspark.config.values import parse_exact_number
from armspark.kernels.rules.generation import MAX_EXACT_COUNT, subtract_products
from armspark.rules.plan import _convert_min_confidence
from armspark.store.runs import Run
from tests.support import oracle
from tests.support.errors import raises_error
from tests.support.itemsets import index_by_sides
from tests.support.mining import parse_baskets


def mine_baskets(baskets, **settings):
    return armspark.mine(pa.table({"items": baskets}), layout="baskets", item="items", **settings)


def collect_rule_sides(result):
    return set(index_by_sides(result.rules.to_pylist()))


def compute_expected_rule_sides(baskets, **settings):
    return set(oracle.mine_baskets(baskets, **settings).rules)


def search_simplest_fraction(value):
    """Try each denominator in turn, until a fraction rounds to the float16 ``value``."""
    fractions = (
        Fraction(round(float(value) * denominator), denominator) for denominator in itertools.count(1)
    )
    return next(fraction for fraction in fractions if np.float16(float(fraction)) == value)


@pytest.mark.parametrize("number_type", [float, np.float64, np.float32, np.longdouble, Fraction])
def test_parse_exact_number_small_quotient_returns_fraction(number_type):
    for denominator in [*range(1, 40), 100, 1000]:
        for numerator in range(-denominator, 2 * denominator):
            quotient = number_type(numerator) / number_type(denominator)

            assert parse_exact_number(quotient) == Fraction(numerator, denominator)


def test_find_simplest_fraction_float16_matches_exhaustive_search():
    for value in np.linspace(0.01, 3, 300).astype(np.float16):
        assert find_simplest_fraction(value) == search_simplest_fraction(value)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_parse_exact_number_finite_float_round_trips(value):
    assert float(parse_exact_number(value)) == value


def test_parse_exact_number_decimal_text_keeps_digits():
    number = parse_exact_number(repr(5 / 6))

    assert number == Decimal("0.8333333333333334")
    assert number > Fraction(5, 6)


def test_parse_exact_number_fraction_text_returns_fraction():
    assert parse_exact_number("5/6") == Fraction(5, 6)


def test_parse_exact_number_short_float_formats_as_decimal():
    assert str(parse_exact_number(0.07)) == "0.07"


@pytest.mark.parametrize(
    "value",
    [math.nan, np.float32("inf"), Fraction(1, 10**500), "1/0", True, Fraction(7, 6), 7.5],
    ids=["nan", "infinity", "underflow", "zero_denominator", "boolean", "fraction_above_1", "percentage"],
)
def test_validate_section_invalid_proportion_raises_config_error(value):
    with raises_error(ErrorCode.INVALID_SETTING, ConfigError, setting="min_confidence"):
        validate_section(RulesConfig, {"min_confidence": value})


def test_validate_section_decimal_above_1_suggests_percentage():
    with raises_error(ErrorCode.INVALID_SETTING, ConfigError, value=7.5) as exception_info:
        validate_section(RulesConfig, {"min_confidence": 7.5})

    assert "0.075" in str(exception_info.value)
    assert "7.5%" in str(exception_info.value)


def test_validate_section_fraction_above_1_suggests_no_percentage():
    with raises_error(ErrorCode.INVALID_SETTING, ConfigError, value="7/6") as exception_info:
        validate_section(RulesConfig, {"min_confidence": Fraction(7, 6)})

    assert "%" not in str(exception_info.value)


@pytest.mark.parametrize("basket_count", range(1, 13))
def test_mine_float_thresholds_at_every_count_matches_oracle(basket_count):
    # The items have every count from 1 to basket_count.
    baskets = [["all", *(f"item {index}" for index in range(size))] for size in range(basket_count)]
    unfiltered_result = mine_baskets(baskets, min_count=1, max_length=2, min_confidence=0)

    for count in range(1, basket_count + 1):
        threshold = count / basket_count
        exact_threshold = Fraction(count, basket_count)

        result = mine_baskets(
            baskets, min_support=threshold, max_length=2, min_confidence=np.float32(threshold)
        )
        refiltered_result = unfiltered_result.with_rules(min_confidence=threshold)

        expected = oracle.mine_baskets(
            baskets, min_support=exact_threshold, max_length=2, min_confidence=exact_threshold
        )
        assert {tuple(row["items"]): row["freq"] for row in result.itemsets.to_pylist()} == expected.itemsets
        assert collect_rule_sides(result) == set(expected.rules)
        assert collect_rule_sides(refiltered_result) == compute_expected_rule_sides(
            baskets, min_count=1, max_length=2, min_confidence=exact_threshold
        )


@pytest.mark.parametrize("filter_key", ["lift", "leverage", "jaccard", "improvement", "fisher_p", "alpha"])
def test_with_rules_float_bound_equal_to_measure_keeps_rule(filter_key):
    baskets = parse_baskets("ab x3, abc, a, bc, c x2, ac")
    measure = "fisher_p" if filter_key == "alpha" else filter_key
    result = mine_baskets(baskets, min_count=1, min_confidence=0)

    def build_filter(bound):
        if filter_key == "alpha":
            return {"significance": {"alpha": bound, "adjust": "none"}}
        return {"min": {measure: bound}}

    for rule in oracle.mine_baskets(baskets, min_count=1).rules.values():
        exact_bound = rule.exact[measure]

        filtered_result = result.with_rules(**build_filter(float(exact_bound)))

        expected = compute_expected_rule_sides(baskets, min_count=1, **build_filter(exact_bound))
        assert collect_rule_sides(filtered_result) == expected


@pytest.mark.parametrize(
    "threshold", [5e-324, 1e-30, math.pi / 4, 1 - 2**-53, 1 - Fraction(1, 3**90)], ids=float
)
def test_mine_threshold_with_large_denominator_matches_oracle(threshold):
    baskets = parse_baskets("ab x5, a, c, bc")
    min_leverage = -sys.float_info.max

    def build_filters(proportion, leverage):
        return [
            {"min_confidence": proportion},
            {"min_confidence": 0, "min": {"cosine": proportion, "leverage": leverage}},
            {"min_confidence": 0, "significance": {"alpha": proportion}},
        ]

    filters = build_filters(threshold, min_leverage)
    exact_filters = build_filters(parse_exact_number(threshold), parse_exact_number(min_leverage))

    for settings, exact_settings in zip(filters, exact_filters, strict=True):
        result = mine_baskets(baskets, min_count=1, **settings)

        expected = compute_expected_rule_sides(baskets, min_count=1, **exact_settings)
        assert collect_rule_sides(result) == expected, settings


@given(st.floats(0, 1), st.integers(1, MAX_EXACT_COUNT) | st.just(MAX_EXACT_COUNT))
def test_convert_min_confidence_large_counts_compares_exactly_in_64_bits(min_confidence, antecedent_count):
    threshold = parse_exact_number(min_confidence)
    min_joint_count = math.ceil(Fraction(threshold) * antecedent_count)
    joint_counts = np.array([min_joint_count - 1, min_joint_count])
    antecedent_counts = np.array([antecedent_count, antecedent_count])

    numerator, denominator, margin = _convert_min_confidence(threshold)

    differences = subtract_products(joint_counts, denominator, numerator, antecedent_counts)
    assert list(differences >= margin) == [False, True]


@pytest.mark.parametrize(
    "threshold", [5 / 6, 0.07, 1e-30, Fraction(1, 3**90), "0.8333333333333334", "1e-400"], ids=str
)
def test_dump_redacted_settings_threshold_round_trips_through_json(threshold):
    config = RulesConfig(
        min_confidence=threshold, min={"lift": threshold, "phi": "1e400"}, significance={"alpha": threshold}
    )

    json_text = json.dumps(dump_redacted_settings(config))

    run = Run(path="", manifest={"settings": {"rules": json.loads(json_text)}}, file_system=None)
    assert RulesConfig(**json.loads(json_text)) == config
    assert RulesConfig(**json.loads(json_text, parse_float=str)) == config
    assert run.min_confidence == config.min_confidence
