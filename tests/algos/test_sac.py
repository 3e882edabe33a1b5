import math

import numpy as np
import pytest

from slc.algos.networks import SquashedNetworks, Stack
from slc.algos.sac import SacUpdate
from tests.algos.steps import assert_close, eager_step, gradients

NETWORKS = SquashedNetworks(1, Stack((1, 1), ("relu",)), Stack((2, 1), ("identity",)), ("Q1", "Q2"))
LOG_PROB = -0.5 * math.log(2 * math.pi)  # of a standard normal at its mean, where tanh' = 1


def weights(first, second):
    """A standard normal actor, and the critics Q1 = first + 3a and Q2 = second - a."""
    zeros = NETWORKS.named({group: np.zeros(size) for group, size in NETWORKS.sizes.items()})
    slopes = {"Q1.Q.0.weight": [[0, 3]], "Q2.Q.0.weight": [[0, -1]]}
    return NETWORKS.flat(zeros | slopes | {"Q1.Q.0.bias": first, "Q2.Q.0.bias": second})


def test_one_update_worked_by_hand(backend):
    update = SacUpdate(NETWORKS, gamma=0.9, polyak=0.75, target_entropy=-1.0, alpha=0.5)
    before = update.initial(weights(2, 1)) | {"critic_target": weights(4, 5)["critic"]}
    batch = dict.fromkeys(("obs", "action", "next_obs"), np.zeros((2, 1))) | {
        "owed": [1, 1],
        "terminated": [0, 1],
        "noise": np.zeros((3, 2, 1)),
        "rates": [0, 0, 0],
    }
    after, metrics = eager_step(backend, update, before, batch)

    # The dearer target critic counts, and entropy lowers the cost.
    target = np.array([1 + 0.9 * (5 + 0.5 * LOG_PROB), 1])
    assert metrics["LossQ"] == pytest.approx(np.mean((2 - target) ** 2 + (1 - target) ** 2) / 2)
    assert metrics["LossPi"] == pytest.approx(2 + 0.5 * LOG_PROB)
    assert metrics["LossAlpha"] == pytest.approx(-0.5 * (LOG_PROB - 1))
    slopes = NETWORKS.named(gradients(after))
    assert_close(slopes["Q1.Q.0.bias"], 2 - target.mean())
    assert_close(slopes["Q2.Q.0.bias"], 1 - target.mean())
    assert_close(slopes["pi.mu_layer.bias"], 3)
    assert_close(slopes["pi.log_std_layer.bias"], -0.5)
    assert_close(gradients(after)["multipliers"], -0.5 * (LOG_PROB - 1))
    assert_close(after["critic_target"], weights(3.5, 4)["critic"])
