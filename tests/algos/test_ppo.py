import math

import numpy as np
import pytest
from scipy import stats

from slc.algos.networks import GaussianNetworks, Stack
from slc.algos.ppo import PpoUpdate, accumulate, clipped_objective, td_residuals
from tests.algos.steps import assert_close, eager_step, gradients

NETWORKS = GaussianNetworks(1, Stack((1, 1), ("tanh",)), Stack((1, 1), ("identity",)), ("V",))


def test_advantages_worked_by_hand():
    # One episode that terminates on its second step, and one that runs out of time.
    reward, value, next_value = np.array([[1, 2, 1, 1], [1, 4, 2, 3], [4, 9, 3, 5]])
    residuals = td_residuals(reward, value, next_value, np.array([0, 1, 0, 0]), gamma=0.9)
    assert residuals == pytest.approx([3.6, -2, 1.7, 2.5])
    advantages = accumulate(residuals, np.array([0, 0, 1, 1]), 0.9 * 0.5)
    assert advantages == pytest.approx([2.7, -2, 2.825, 2.5])


@pytest.mark.parametrize("length", [1, 2, 7, 64, 65])
@pytest.mark.parametrize("decay", [0, 0.8, 1])
def test_sums_are_those_of_the_definition_and_never_cross_an_episodes_end(length, decay):
    rng = np.random.default_rng(length)
    terms, episode = rng.normal(size=(length, 3)), np.cumsum(rng.random((length, 3)) < 0.1, axis=0)
    expected = [
        sum(decay ** (u - t) * terms[u] * (episode[u] == episode[t]) for u in range(t, length))
        for t in range(length)
    ]
    assert_close(accumulate(terms, episode, decay), expected, 1e-12)


def test_clipping_removes_only_the_incentive_to_move_further(xp):
    def objective(ratio):
        loss = clipped_objective(ratio, xp.asarray([2.0, 2.0, -1.0, -1.0, 3.0]), 0.2, xp)
        return loss, loss

    (slope,), loss = xp.gradient(objective, [xp.asarray([1.5, 0.5, 1.5, 0.5, 1.1])])
    assert_close(loss, -(2.4 + 1 - 1.5 - 0.8 + 3.3) / 5)
    assert_close(slope, np.array([0, -2, 1, 0, -3]) / 5)


def stepped(backend, max_grad_norm):
    """A standard normal actor and V = 1, on two steps whose ratios are 1.1 and 2."""
    update = PpoUpdate(NETWORKS, clip_ratio=0.2, entropy_coef=0.1, max_grad_norm=max_grad_norm)
    zeros = NETWORKS.named({group: np.zeros(size) for group, size in NETWORKS.sizes.items()})
    batch = {
        "obs": [[0], [0]],
        "action": [[2], [-1]],
        "log_prob": stats.norm.logpdf([2, -1]) - np.log([1.1, 2]),
        "advantage": [1, 3],
        "target": [0, 4],
        "rates": [0.01, 0.02],
    }
    state = update.initial(NETWORKS.flat(zeros | {"V.V.0.bias": 1}))
    return eager_step(backend, update, state, batch)


def test_one_update_worked_by_hand(backend):
    state, metrics = stepped(backend, None)
    entropy = stats.norm.entropy()
    assert metrics == pytest.approx(
        {
            "LossV": (1 + 9) / 2,
            "LossPi": -(1.1 * 1 + 1.2 * 3) / 2 - 0.1 * entropy,
            "Entropy": entropy,
            "KL": (math.log(1.1) ** 2 + math.log(2) ** 2) / 4,
        },
        rel=1e-5,
    )
    slopes, weights = NETWORKS.named(gradients(state)), NETWORKS.named(state)
    assert_close(slopes["pi.mu_layer.bias"], -1.1 * 2 / 2)
    assert_close(slopes["pi.log_std"], -1.1 * (2**2 - 1) / 2 - 0.1)
    assert_close(slopes["V.V.0.bias"], 1 - 3)
    assert_close(weights["pi.mu_layer.bias"], 0.01, 1e-4)
    assert_close(weights["V.V.0.bias"], 1.02)


def test_each_networks_gradient_is_clipped_by_itself(backend):
    state, _ = stepped(backend, 0.5)
    assert [np.linalg.norm(g) for g in gradients(state).values()] == pytest.approx([0.5, 0.5])
