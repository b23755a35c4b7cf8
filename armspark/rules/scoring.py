"""Evaluate and compare the measures of ``armspark.measures`` exactly, on batches of rules.

A measure's *value* is what its column holds. Its *score* is a double that is higher for a better rule. Two
scores whose relative difference exceeds the scorer's ``tolerance`` are in the true order. Closer ones are
compared again in exact arithmetic.
"""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import MIN_EMIN, Context, Decimal
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from armspark import measures
from armspark.config.exact_numbers import ExactNumber
from armspark.kernels.arrays import BoolArray, Float64Array, Int32Array
from armspark.kernels.rules.fisher import compute_log_upper_tails
from armspark.rules.counts import RuleCounts

# operator.ge or operator.le, applied to numbers or arrays.
Comparison = Callable[[Any, Any], Any]
ExactScore = Fraction | Decimal | float

# The magnitude of a score is 0, infinite or between these limits.
_MIN_SCORE_MAGNITUDE = Fraction(1, 10**100)
_MAX_SCORE_MAGNITUDE = Fraction(10**100)
# Decimal digits of a p-value that is not summed exactly.
_P_VALUE_PRECISION = 40


class Scorer(ABC):
    """Computes one measure. Every method returns one element for each rule of ``counts``.

    Attributes:
        tolerance: An upper bound on the relative error of a score.
    """

    tolerance: ClassVar[float]

    @abstractmethod
    def compute_scores(self, counts: RuleCounts) -> Float64Array:
        """Return the scores. NaN stands for a null measure."""

    @abstractmethod
    def compute_exact_scores(self, counts: RuleCounts) -> list[ExactScore]:
        """Return numbers that are ordered as the true scores are. No rule's measure may be null."""

    @abstractmethod
    def compute_values(self, counts: RuleCounts) -> Float64Array:
        """Return the measure's column. NaN stands for null."""

    @abstractmethod
    def meets_bound(
        self, counts: RuleCounts, bound: ExactNumber, compare: Comparison = operator.ge
    ) -> BoolArray:
        """Return ``compare(value, bound)`` for each rule's exact value. A null value gives False."""


@dataclass(frozen=True)
class RatioScorer(Scorer):
    """Scores a quotient of integers. A positive number divided by 0 is infinite, and 0 / 0 is null.

    Attributes:
        formula: As in ``Measure``. The quotient is the score.
        is_squared: As in ``Measure``. The value is the signed square root of the score.
    """

    formula: measures.Formula
    is_squared: bool
    tolerance = 1e-14

    def compute_scores(self, counts: RuleCounts) -> Float64Array:
        numerators, denominators = self.formula(counts.float_terms)
        with np.errstate(divide="ignore", invalid="ignore"):
            return numerators / denominators

    def compute_exact_scores(self, counts: RuleCounts) -> list[ExactScore]:
        numerators, denominators = self.formula(counts.exact_terms)
        return [
            Fraction(numerator, denominator) if denominator else math.inf
            for numerator, denominator in zip(numerators, denominators, strict=True)
        ]

    def compute_values(self, counts: RuleCounts) -> Float64Array:
        scores = self.compute_scores(counts)
        if self.is_squared:
            return np.copysign(np.sqrt(np.abs(scores)), scores)
        return scores

    def meets_bound(
        self, counts: RuleCounts, bound: ExactNumber, compare: Comparison = operator.ge
    ) -> BoolArray:
        exact_threshold = _clamp_bound(bound)
        if self.is_squared:
            exact_threshold *= abs(exact_threshold)
        threshold = float(exact_threshold)

        def compare_exactly(distinct_counts: RuleCounts) -> list[bool]:
            return [compare(score, exact_threshold) for score in self.compute_exact_scores(distinct_counts)]

        scores = self.compute_scores(counts)
        is_met = compare(scores, threshold)
        is_close = np.abs(scores - threshold) < self.tolerance * abs(threshold)
        is_met[is_close] = counts.evaluate_distinct_rows(is_close, compare_exactly)
        return is_met


class FisherScorer(Scorer):
    """Scores the one-sided p-value of Fisher's exact test. A lower p is better, so the score is -log(p).

    Attributes:
        max_exact_term_count: An exact p-value is a sum with as many terms as the smallest marginal total of
            the contingency table. With more terms than this, the double decides.
    """

    tolerance = 1e-9
    max_exact_term_count = 2000

    def compute_scores(self, counts: RuleCounts) -> Float64Array:
        log_p_values = np.empty(len(counts.joint_count))
        compute_log_upper_tails(
            counts.joint_count,
            counts.antecedent_count,
            counts.consequent_count,
            counts.basket_count,
            counts.float_terms.determinant,
            log_p_values,
        )
        return -log_p_values

    def compute_exact_scores(self, counts: RuleCounts) -> list[ExactScore]:
        """Return -p for each rule, which is ordered as -log(p) is."""
        terms = counts.exact_terms
        rows = zip(terms.n, terms.x, terms.y, terms.a, self.compute_scores(counts), strict=True)
        return [self._compute_negated_p_value(*row) for row in rows]

    def compute_values(self, counts: RuleCounts) -> Float64Array:
        return np.exp(-self.compute_scores(counts))

    def meets_bound(
        self, counts: RuleCounts, bound: ExactNumber, compare: Comparison = operator.ge
    ) -> BoolArray:
        rule_count = len(counts.joint_count)
        if bound <= 0:  # every p-value is positive
            return np.full(rule_count, compare(1, 0))
        signs = self.compare_p_values(counts, bound, [1], np.zeros(rule_count, np.int32))
        return compare(signs, 0)

    def compare_p_values(
        self,
        counts: RuleCounts,
        alpha: ExactNumber,
        hypothesis_counts: Sequence[int],
        segment_ids: Int32Array,
    ) -> Float64Array:
        """Return the sign of ``p - alpha / hypothesis_count`` for each rule.

        Args:
            counts: The rules' counts.
            alpha: The significance level, above 0.
            hypothesis_counts: The divisor of ``alpha`` in each segment.
            segment_ids: The segment of each rule.
        """
        segment_thresholds = np.log(np.array(hypothesis_counts, np.float64)) - _compute_log(Fraction(alpha))
        thresholds = segment_thresholds[segment_ids]
        scores = self.compute_scores(counts)
        signs = np.sign(thresholds - scores)
        is_close = np.abs(thresholds - scores) <= self.tolerance * np.abs(thresholds)
        for segment_id in np.unique(segment_ids[is_close]):
            mask = is_close & (segment_ids == segment_id)
            exact_threshold = -Fraction(alpha) / hypothesis_counts[segment_id]
            exact_scores = counts.evaluate_distinct_rows(mask, self.compute_exact_scores)
            signs[mask] = (exact_scores < exact_threshold).astype(np.int8) - (exact_scores > exact_threshold)
        return signs

    def _compute_negated_p_value(self, n: int, x: int, y: int, a: int, score: float) -> Fraction | Decimal:
        """Return -p for one rule. ``n``, ``x``, ``y`` and ``a`` are the counts of ``FormulaTerms``."""
        # p does not change if the sides are swapped, or if both are negated. Use the form with the lowest x.
        neither_count = n - x - y + a
        x, y, a = min((x, y, a), (y, x, a), (n - x, n - y, neither_count), (n - y, n - x, neither_count))
        if x > self.max_exact_term_count:
            return Context(prec=_P_VALUE_PRECISION, Emin=MIN_EMIN).exp(Decimal(-score)).copy_negate()

        # The upper tail of the hypergeometric distribution. Each term follows from the previous one.
        term = math.comb(y, a) * math.comb(n - y, x - a)
        tail_sum = 0
        for k in range(a, x + 1):
            tail_sum += term
            term = term * (y - k) * (x - k) // ((k + 1) * (n - x - y + k + 1))
        return -Fraction(tail_sum, math.comb(n, x))


@dataclass(frozen=True)
class AggregateScorer(Scorer):
    """Scores a measure from the aggregation pass. The values in its column are exact by definition.

    Attributes:
        name: The measure, which must have been attached to ``RuleCounts.aggregate_measures``.
    """

    name: str
    tolerance = 0.0

    def compute_scores(self, counts: RuleCounts) -> Float64Array:
        return counts.aggregate_measures[self.name].astype(np.float64, copy=False)

    def compute_exact_scores(self, counts: RuleCounts) -> list[ExactScore]:
        return list(self.compute_scores(counts))

    def compute_values(self, counts: RuleCounts) -> Float64Array:
        return counts.aggregate_measures[self.name]

    def meets_bound(
        self, counts: RuleCounts, bound: ExactNumber, compare: Comparison = operator.ge
    ) -> BoolArray:
        return compare(self.compute_scores(counts), float(_clamp_bound(bound)))


def _clamp_bound(bound: ExactNumber) -> Fraction:
    """Clamp the magnitude of a nonzero bound to the range of the scores. That changes no comparison."""
    if bound == 0:
        return Fraction(0)
    magnitude = min(max(abs(Fraction(bound)), _MIN_SCORE_MAGNITUDE), _MAX_SCORE_MAGNITUDE)
    return magnitude if bound > 0 else -magnitude


def _compute_log(number: Fraction) -> float:
    """Return the natural logarithm. It is also precise near 1, and outside the range of a double."""
    if 0.5 < number < 2:
        return math.log1p(number - 1)
    return math.log(number.numerator) - math.log(number.denominator)


FISHER_SCORER = FisherScorer()


def _create_scorer(measure: measures.Measure) -> Scorer:
    if measure.name == "fisher_p":
        return FISHER_SCORER
    if measure.is_aggregated:
        return AggregateScorer(measure.name)
    if measure.formula is None or measure.is_lower_better:
        raise NotImplementedError(f"The measure {measure.name!r} needs its own Scorer subclass.")
    return RatioScorer(measure.formula, measure.is_squared)


# The scorer of each rule measure, by the measure's name.
SCORERS: Mapping[str, Scorer] = {name: _create_scorer(measure) for name, measure in measures.MEASURES.items()}
