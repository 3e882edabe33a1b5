import numpy as np
import pytest

from slc.algos.soft import critic_loss, critic_target
from tests.algos.steps import assert_close


def test_a_time_limit_bootstraps_but_termination_does_not(xp):
    cost, next_value, terminated = map(xp.asarray, ([1.0, 1.0], [5.0, 5.0], [0.0, 1.0]))
    assert_close(critic_target(cost, next_value, terminated, gamma=0.9), [5.5, 1])


def test_the_critic_loss_sums_over_critics_and_averages_over_the_batch(xp):
    loss = critic_loss(xp.asarray([[1.0, 2.0], [3.0, 6.0]]), xp.asarray([1.0, 4.0]), xp)
    assert_close(loss, (0 + 4) / 4 + (4 + 4) / 4)


@pytest.mark.parametrize(
    ("values", "target"), [((2, 4, 1), (4,)), ((2, 4), (4, 1)), ((4, 1), (4,))]
)
def test_a_column_never_broadcasts_against_the_batch(xp, values, target):
    with pytest.raises(ValueError, match="do not fit"):
        critic_loss(xp.asarray(np.ones(values)), xp.asarray(np.ones(target)), xp)


def test_relative_errors_weigh_small_values_more(xp):
    # The mean value is 1, so the weights go as 1 / 0.25² and 1 / 1.85².
    values, target = xp.asarray([[0.2, 1.8]]), xp.asarray([1.2, 1.8])
    first = 2 * 1.85**2 / (1.85**2 + 0.25**2)
    assert_close(critic_loss(values, target, xp, relative=True), first / 4)


def test_relative_errors_are_finite_for_a_critic_that_is_zero(xp):
    loss = critic_loss(xp.asarray([[0.0, 0.0]]), xp.asarray([1.0, 3.0]), xp, relative=True)
    assert_close(loss, (1 + 9) / 4)
