"""Fisher's exact test on two confidences."""

import numpy as np
import pytest
from scipy.stats import hypergeom

from armspark.diff.significance import mark_significant_differences


@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-4, 1e-9])
def test_mark_significant_differences_random_counts_matches_scipy(alpha):
    case_count = 1500
    rng = np.random.default_rng(2)
    trials_a, trials_b = (10 ** rng.uniform(0, 4.5, (2, case_count))).astype(np.int64)
    success_rates = rng.uniform(0.3, 1, case_count)
    successes_a = rng.binomial(trials_a, success_rates)
    successes_b = rng.binomial(trials_b, success_rates * rng.uniform(0.7, 1, case_count))
    threshold = alpha * (1 + 1e-9)  # so that rounding does not decide a p-value that equals alpha

    actual = mark_significant_differences(successes_a, trials_a, successes_b, trials_b, threshold)

    distribution = hypergeom(trials_a + trials_b, successes_a + successes_b, trials_a)
    p_values = 2 * np.minimum(distribution.cdf(successes_a), distribution.sf(successes_a - 1))
    expected = p_values <= threshold
    assert 0 < expected.sum() < case_count
    assert actual.tolist() == expected.tolist()


def test_mark_significant_differences_ten_billion_trials_matches_normal_approximation():
    trials = np.full(2, 10**10)
    successes_b = trials // 2
    # The difference of the successes has a standard deviation of 70,711, so the z-scores are 1.9 and 2.
    successes_a = successes_b + np.array([134_350, 141_421])

    actual = mark_significant_differences(successes_a, trials, successes_b, trials, 0.05)

    assert actual.tolist() == [False, True]
