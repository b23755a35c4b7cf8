"""Test whether a rule's confidence differs between two runs, A and B, by more than chance.

In each run, the *trials* are the baskets or customers with the antecedent, and the *successes* are those
among them that also have the consequent. Every array has one element for each rule.
"""

import math

import numpy as np

from armspark.kernels.arrays import BoolArray, Int64Array
from armspark.kernels.rules.generation import subtract_products
from armspark.rules.counts import RuleCounts
from armspark.rules.scoring import FISHER_SCORER


def mark_significant_differences(
    successes_a: Int64Array, trials_a: Int64Array, successes_b: Int64Array, trials_b: Int64Array, alpha: float
) -> BoolArray:
    """Mark the rules for which Fisher's exact test rejects equal confidence.

    Args:
        successes_a: The successes in run A.
        trials_a: The trials in run A.
        successes_b: The successes in run B.
        trials_b: The trials in run B.
        alpha: The significance level. The test is two-sided: twice the smaller tail must be at most this.
    """
    # Positive where A has the higher confidence.
    cross_difference = subtract_products(successes_a, trials_b, successes_b, trials_a)
    is_candidate = mark_possible_differences(successes_a, trials_a, successes_b, trials_b, alpha)
    candidates = np.flatnonzero(is_candidate & (cross_difference != 0))

    # The smaller tail is the one-sided p-value of the rule "in the more confident run => success".
    is_a_higher = cross_difference > 0
    contingency_counts = RuleCounts(
        basket_count=(trials_a + trials_b)[candidates],
        antecedent_count=np.where(is_a_higher, trials_a, trials_b)[candidates],
        consequent_count=(successes_a + successes_b)[candidates],
        joint_count=np.where(is_a_higher, successes_a, successes_b)[candidates],
    )
    negative_log_p_values = FISHER_SCORER.compute_scores(contingency_counts)
    is_significant = np.zeros(len(cross_difference), np.bool_)
    is_significant[candidates] = negative_log_p_values >= -math.log(alpha / 2)
    return is_significant


def mark_possible_differences(
    successes_a: Int64Array, trials_a: Int64Array, successes_b: Int64Array, trials_b: Int64Array, alpha: float
) -> BoolArray:
    """Cheaply mark a superset of the rules that ``mark_significant_differences`` marks.

    The arguments are the same.

    By Stirling's bounds, the probability of a contingency table, and so its tail, is at least
    ``exp(-chi_squared) / (trials_a + trials_b)``. A significant rule therefore needs a minimum chi-squared.
    """
    float_trials_a = trials_a.astype(np.float64)
    float_trials_b = trials_b.astype(np.float64)
    trials = float_trials_a + float_trials_b
    successes = successes_a + successes_b
    min_chi_squared = math.log(2 / alpha) - math.log(trials.max(initial=1))
    # chi_squared >= min_chi_squared, multiplied by the denominator of chi_squared, which can be 0.
    numerator = trials * (successes_a * float_trials_b - successes_b * float_trials_a) ** 2
    return numerator >= min_chi_squared * float_trials_a * float_trials_b * successes * (trials - successes)
