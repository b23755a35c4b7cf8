"""The p-value of the one-sided Fisher's exact test, as a logarithm, for counts of any size.

The p-value is the upper tail of the hypergeometric distribution of a rule's contingency table:

                       consequent     no consequent
    antecedent         joint_count    left_only
    no antecedent      right_only     neither_count

The probability of the observed table is computed in Loader's saddle-point form, which, unlike a sum of
log-factorials, has no large terms that cancel. Each further term of the tail is the previous one times a
ratio, and the sum stops when the terms are too small to change a float64.
"""

import math

from armspark.kernels.arrays import Float64Array, Int64Array
from armspark.kernels.jit import compile_helper, compile_kernel

_LOG_TWO_PI = math.log(2 * math.pi)
_MIN_RELATIVE_TERM = 1e-17  # a smaller term does not change a float64 sum
_MIN_STIRLING_SERIES_COUNT = 32
_MAX_DEVIANCE_SERIES_RATIO = 0.01


@compile_kernel
def compute_log_upper_tails(
    joint_counts: Int64Array,
    antecedent_counts: Int64Array,
    consequent_counts: Int64Array,
    basket_counts: Int64Array,
    determinants: Float64Array,
    log_p_values: Float64Array,
) -> None:
    """Compute the natural logarithm of ``fisher_p``. Each array has one element for each rule.

    Args:
        joint_counts: Baskets that contain both sides, at least 1.
        antecedent_counts: Baskets that contain the antecedent.
        consequent_counts: Baskets that contain the consequent.
        basket_counts: Baskets in the rule's segment.
        determinants: ``basket_count * joint_count - antecedent_count * consequent_count``.
        log_p_values: Output.
    """
    for row in range(len(joint_counts)):
        # The sides are ordered by count, so that a rule and its reverse get the identical float.
        left_count = float(min(antecedent_counts[row], consequent_counts[row]))
        right_count = float(max(antecedent_counts[row], consequent_counts[row]))
        basket_count = float(basket_counts[row])
        joint_count = float(joint_counts[row])
        deviation = determinants[row] / basket_count
        left_only = left_count - joint_count
        right_only = right_count - joint_count
        neither_count = basket_count - left_count - right_count + joint_count
        if neither_count == 0:
            log_p_values[row] = 0.0
        elif deviation > 0:
            log_p_values[row] = _compute_log_tail(
                joint_count, left_only, right_only, neither_count, deviation
            )
        else:
            # The lower tail is shorter, so sum that and take the complement. Fewer baskets with both sides
            # means more with only the rarer side, so it is an upper tail with the columns swapped.
            log_lower_tail = _compute_log_tail(
                left_only + 1, joint_count - 1, neither_count - 1, right_only + 1, 1 - deviation
            )
            log_p_values[row] = math.log1p(-math.exp(log_lower_tail))


@compile_helper
def _compute_log_tail(
    joint_count: float, left_only: float, right_only: float, neither_count: float, deviation: float
) -> float:
    """Sum the upper tail of a contingency table.

    Args:
        joint_count: Baskets that contain both sides.
        left_only: Baskets that contain only the left side.
        right_only: Baskets that contain only the right side.
        neither_count: Baskets that contain neither side.
        deviation: ``joint_count`` minus its expected value under independence.

    Returns:
        The logarithm of the probability of this table, or one with its margins and a higher ``joint_count``.
    """
    left_count = joint_count + left_only
    right_count = joint_count + right_only
    total = joint_count + left_only + right_only + neither_count

    log_first_term = -_compute_stirling_remainder(total)
    for margin in (left_count, right_count, total - left_count, total - right_count):
        log_first_term += _compute_stirling_remainder(margin)
    for cell_count, margin_product, cell_deviation in (
        (joint_count, left_count * right_count, deviation),
        (left_only, left_count * (total - right_count), -deviation),
        (right_only, (total - left_count) * right_count, -deviation),
        (neither_count, (total - left_count) * (total - right_count), deviation),
    ):
        remainder = _compute_stirling_remainder(cell_count)
        log_first_term -= remainder + _compute_deviance(cell_count, margin_product / total, cell_deviation)

    # The terms and their sum are relative to the first term.
    term = 1.0
    tail_sum = 1.0
    while term > _MIN_RELATIVE_TERM * tail_sum:
        joint_count += 1
        neither_count += 1
        term *= left_only * right_only / (joint_count * neither_count)
        left_only -= 1
        right_only -= 1
        tail_sum += term
    return log_first_term + math.log(tail_sum)


@compile_helper
def _compute_stirling_remainder(count: float) -> float:
    """Compute the part of ``log(count!)`` that remains without its two large terms.

    Args:
        count: A non-negative integer.

    Returns:
        ``log(count!) - count * log(count) + count``.
    """
    if count < _MIN_STIRLING_SERIES_COUNT:
        return math.lgamma(count + 1) - count * math.log(max(count, 1.0)) + count
    inverse_square = 1 / (count * count)
    # Stirling's series: 1/(12 n) - 1/(360 n^3) + 1/(1260 n^5) - 1/(1680 n^7), where n is count.
    series = 1 / 12 - inverse_square * (1 / 360 - inverse_square * (1 / 1260 - inverse_square / 1680))
    correction = series / count
    return (_LOG_TWO_PI + math.log(count)) / 2 + correction


@compile_helper
def _compute_deviance(observed: float, expected: float, deviation: float) -> float:
    """Compute the deviance of one cell, by a series if the direct formula would lose digits.

    Args:
        observed: The cell's count.
        expected: Its expected count under independence.
        deviation: ``observed - expected``, computed without cancellation.

    Returns:
        ``observed * log(observed / expected) - deviation``.
    """
    if observed == 0:
        return -deviation
    ratio = deviation / (observed + expected)
    if abs(ratio) > _MAX_DEVIANCE_SERIES_RATIO:
        return observed * math.log(observed / expected) - deviation
    square = ratio * ratio
    series = 1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9))
    return ratio * (deviation + 2 * observed * square * series)
