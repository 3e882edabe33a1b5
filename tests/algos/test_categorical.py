"""Discrete actions: the distribution, and each loss against numbers worked by hand."""

import math

import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

from slc.algos.categorical import largest
from slc.algos.ops import numpy_ops
from slc.registry import REGISTRY
from slc.runs.keywords import settings_for
from tests.algos.steps import eager_step, gradients

LOG_3 = math.log(3)
ENTROPY = 0.25 * math.log(4) + 0.75 * math.log(4 / 3)
BATCH = {"obs": [[0.0]], "next_obs": [[0.0]], "action": [[0.0]], "noise": np.zeros((3, 1, 1))}
BATCH |= {"cost": [1.0], "owed": [1.0], "terminated": [0.0]}


def constant(algo, space, logits, critics=(), **keywords):
    """An update whose networks give these outputs for every observation."""
    algorithm = REGISTRY[algo]
    settings = settings_for(algorithm, {"hidden_sizes": [2], "gamma": 0.5, **keywords})
    networks = algorithm.networks(settings, None, 1, space)
    weights = {
        k: 0 * v for k, v in networks.named(networks.initial(np.random.default_rng())).items()
    }
    weights["pi.logits_layer.bias"][:] = logits
    for name, outputs in zip(algorithm.critics, critics, strict=False):
        weights[f"{name}.{name[0]}.2.bias"][:] = outputs
    update = algorithm.family.update(settings.resolved(1, len(logits)), networks)
    return update, update.initial(networks.flat(weights))


def logit_gradient(update, state):
    return update.networks.named(gradients(state))["pi.logits_layer.bias"]


def test_sac_takes_its_expectations_exactly(backend):
    # π = (¼, ¾), and the twins give (2, 4) and (3, 1), so the worse of them is (3, 4).
    twins = ([1, 1, 3], [0, 3, 1])
    update, state = constant("sac", Discrete(2), [0, LOG_3], twins, alpha=0.5, target_entropy=0.2)
    state, metrics = eager_step(backend, update, state, BATCH | {"rates": [0, 0, 0]})
    soft = 3.75 - 0.5 * ENTROPY
    target = 1 + 0.5 * soft
    assert metrics["LossQ"] == pytest.approx(((2 - target) ** 2 + (3 - target) ** 2) / 2, 1e-5)
    assert metrics["LossPi"] == pytest.approx(soft, 1e-5)
    assert metrics["LossAlpha"] == pytest.approx(0.5 * (ENTROPY - 0.2), 1e-5)
    slope = 0.25 * 0.75 * (4 - 3 + 0.5 * LOG_3)
    assert logit_gradient(update, state) == pytest.approx([-slope, slope], 1e-5)


@pytest.mark.parametrize(("algo", "worse"), [("lac", (2, 5)), ("latc", (4, 5))])
def test_the_lyapunov_decrease_is_exact_too(backend, algo, worse):
    # Sums of squares: L = (1 + 1, 4 + 1), and its twin is (4, 0).
    twins = ([1, 0, 0, 0, 0, 1, 0, 0, 1, 0, 1, 0], [0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0])
    keywords = {"alpha": 0.5, "labda": 0.8, "alpha3": 0.1}
    update, state = constant(algo, Discrete(2), [0, LOG_3], twins, **keywords)
    state, metrics = eager_step(backend, update, state, BATCH | {"rates": [0, 0, 0, 0]})
    expected = 0.25 * worse[0] + 0.75 * worse[1]
    errors = [(value - 1 - 0.5 * expected) ** 2 / 2 for value in (2, 4)]
    assert metrics["ErrorL"] == pytest.approx(sum(errors[: 1 + (algo == "latc")]), 1e-5)
    assert metrics["LossPi"] == pytest.approx(0.8 * (expected - 2 + 0.1) - 0.5 * ENTROPY, 1e-5)
    slope = 0.25 * 0.75 * (0.8 * (worse[1] - worse[0]) + 0.5 * LOG_3)
    assert logit_gradient(update, state) == pytest.approx([-slope, slope], 1e-5)


def test_ppo_clips_the_ratio_of_probabilities(backend):
    update, state = constant("ppo", Discrete(2, start=5), [0, LOG_3], entropy_coef=0.1)
    batch = {"obs": [[0], [0]], "action": [[5], [6]], "log_prob": np.log([0.5, 0.5])}
    batch |= {"advantage": [2, 1], "target": [0, 0], "rates": [0, 0]}
    metrics = eager_step(backend, update, state, batch)[1]
    assert metrics["LossPi"] == pytest.approx(-(0.5 * 2 + 1.2 * 1) / 2 - 0.1 * ENTROPY, 1e-5)


def test_draws_follow_the_probabilities_and_the_policy_takes_the_likeliest():
    shares = np.array([0.1, 0.05, 0.2, 0.15, 0.4, 0.1])
    update, state = constant("ppo", MultiDiscrete([2, 3], start=[0, -1]), np.log(shares))
    actor, obs = update.networks.actor(state["actor"]), np.zeros((20_000, 1))
    drawn = actor(obs, np.random.default_rng(0).standard_normal((len(obs), 2)), numpy_ops)
    actions, counts = np.unique(drawn, axis=0, return_counts=True)
    assert actions.tolist() == [[0, -1], [0, 0], [0, 1], [1, -1], [1, 0], [1, 1]]
    assert counts / len(obs) == pytest.approx(shares, abs=0.01)
    assert actor(obs[:1], None, numpy_ops).tolist() == [[1, 0]]


def test_the_largest_of_any_number_of_entries():
    for width in range(1, 20):
        rows = np.random.default_rng(width).normal(size=(50, width))
        assert (largest(rows, numpy_ops)[:, 0] == rows.max(1)).all()
