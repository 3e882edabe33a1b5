import numpy as np
import pytest

from slc.algos.adam import Adam, adam_state, clip_norm
from tests.algos.steps import array, assert_close


def position_after(slopes, rate, epsilon, xp):
    start = adam_state({"x": np.zeros(np.shape(slopes)[1], np.float32)})
    state = {name: xp.asarray(value) for name, value in start.items()}
    for slope in slopes:
        adam = Adam(state, xp, epsilon)
        adam.step("x", xp.asarray(slope), xp.asarray(rate))
        state = adam.state
    return array(state["x"])


@pytest.mark.parametrize("steps", [1, 30])
def test_a_steady_gradient_moves_by_its_share_of_itself_plus_epsilon(xp, steps):
    moved = position_after([[1e-6, -3.0, 0.0]] * steps, 0.01, 1e-7, xp)
    assert moved == pytest.approx(0.01 * steps * np.array([-1 / 1.1, 1, 0]), rel=1e-5)


def test_any_gradients_give_the_closed_form(xp):
    slopes = np.random.default_rng(0).normal(size=(20, 4)) * [1e-8, 1e-3, 1, 1e4]
    expected = 0
    for t in range(1, 21):
        # The corrected moments are weighted means of all the gradients so far.
        m = np.average(slopes[:t], axis=0, weights=0.9 ** np.arange(t)[::-1])
        v = np.average(slopes[:t] ** 2, axis=0, weights=0.999 ** np.arange(t)[::-1])
        expected -= 0.01 * m / (np.sqrt(v) + 1e-8)
    assert_close(position_after(slopes, 0.01, 1e-8, xp), expected)


@pytest.mark.parametrize(
    ("gradient", "clipped"),
    [([3.0, -4.0], [0.3, -0.4]), ([0.03, 0.04], [0.03, 0.04]), ([0.0, 0.0], [0, 0])],
)
def test_clipping_shortens_only_a_long_gradient(xp, gradient, clipped):
    assert_close(clip_norm(xp.asarray(gradient), 0.5, xp), clipped)
