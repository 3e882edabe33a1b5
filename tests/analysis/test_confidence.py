import numpy as np
import pytest
from scipy import stats

from slc.analysis.confidence import episodes_needed, rate_bounds, ratio_lower_bound


@pytest.mark.parametrize("bad", [0, 1, 7, 40])
def test_rate_bounds_are_those_of_the_exact_binomial_test(bad):
    lower = stats.binomtest(bad, 40, alternative="greater").proportion_ci(0.9).low
    upper = stats.binomtest(bad, 40, alternative="less").proportion_ci(0.9).high
    assert rate_bounds(bad, 40, 0.9) == pytest.approx((lower, upper))


def test_fifty_nine_clean_episodes_show_five_percent():
    assert episodes_needed(0.05, 0.95) == 59
    assert rate_bounds(0, 59, 0.95)[1] < 0.05 < rate_bounds(0, 58, 0.95)[1]


@pytest.mark.parametrize("seed", range(5))
def test_ratio_bound_is_where_the_t_test_stops_rejecting(seed):
    rng = np.random.default_rng(seed)
    bottom = rng.exponential(1, 30)
    top = 2 * bottom**1.5 + rng.normal(0, 1, 30)
    bound = ratio_lower_bound(top, bottom, 0.95)
    test = stats.ttest_1samp(top - bound * bottom, 0, alternative="greater")
    assert test.pvalue == pytest.approx(0.05)


def test_one_episode_bounds_nothing():
    assert ratio_lower_bound(np.ones(1), np.ones(1), 0.95) == -np.inf
