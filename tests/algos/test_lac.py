"""slc6_losses.json was recorded from stable-learning-control 6.0.0, with all rates at zero."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from slc.algos.lac import lyapunov_decrease
from slc.algos.ops import numpy_ops
from slc.algos.settings import checked
from slc.registry import REGISTRY
from tests.algos.steps import assert_close, compiled_step, eager_step, gradients

REFERENCE = json.loads(Path(__file__).with_name("slc6_losses.json").read_text())
ROWS, NOISE = REFERENCE["batch"], REFERENCE["noise"]
BATCH = {
    "obs": ROWS["obs"],
    "action": ROWS["act"],
    "cost": ROWS["cost"],
    "owed": ROWS["cost"],
    "next_obs": ROWS["obs_next"],
    "terminated": ROWS["terminated"],
    "noise": [NOISE["target_action"], NOISE["entropy_action"], NOISE["next_action"]],
    "rates": [0, 0, 0, 0],
}


@pytest.fixture(params=["lac", "latc"])
def algo(request):
    return request.param


def under(prefix, weights):
    return {k.removeprefix(prefix): np.array(v) for k, v in weights.items() if k.startswith(prefix)}


def as_recorded(algo, **changes):
    """The update and the state that the reference was recorded with."""
    family, weights = REGISTRY[algo].family, REFERENCE[algo]["weights"]
    shape = {"hidden_sizes": REFERENCE["hidden_sizes"], "activation": "relu", "normalize": False}
    values = REFERENCE["settings"] | shape | {"horizon_length": 0, "relative_error": False}
    values |= changes
    settings = checked(family.settings, values)
    bounds = np.array(REFERENCE["action_low"]), np.array(REFERENCE["action_high"])
    networks = family.networks(settings, REGISTRY[algo].critics, 3, *bounds)
    update = family.update(settings, networks)
    targets = {f"{k}_target": v for k, v in networks.flat(under("ac_targ.", weights)).items()}
    return update, update.initial(networks.flat(under("ac.", weights))) | targets


@pytest.mark.parametrize("step", [eager_step, compiled_step])
def test_losses_and_gradients_are_stable_learning_controls(algo, backend, step):
    (update, state), expected = as_recorded(algo), REFERENCE[algo]
    state, metrics = step(backend, update, state, BATCH)
    assert metrics == pytest.approx(
        {
            "ErrorL": expected["critic_loss"],
            "LossPi": expected["actor_loss"],
            "LossAlpha": expected["alpha_loss"],
            "LossLambda": expected["labda_loss"],
            "Alpha": 0.3,
            "Lambda": 0.7,
            "LVals": np.mean(expected["L"]),
            "LogPi": np.mean(expected["log_prob"]),
            "Entropy": -np.mean(expected["log_prob"]),
        },
        rel=1e-5,
    )
    ours, theirs = gradients(state), expected["gradients"]
    assert_close(ours["multipliers"], [theirs["log_alpha"], theirs["log_labda"]])
    named = update.networks.named(ours)
    assert named.keys() == under("ac.", theirs).keys()
    for name, gradient in named.items():
        assert_close(gradient, theirs[f"ac.{name}"], name=name)


def test_only_the_next_value_carries_the_decreases_gradient(xp):
    def objective(next_value, value):
        decrease = lyapunov_decrease(next_value, value, xp.asarray([2.0, 4.0]), 0.5, xp)
        return decrease + 0 * xp.sum(value), decrease

    slopes, decrease = xp.gradient(objective, [xp.asarray([1.0, 3.0]), xp.asarray([5.0, 7.0])])
    assert_close(decrease, 2 - 6 + 0.5 * 3)
    assert_close(xp.stack(slopes), [[0.5, 0.5], [0, 0]])


def test_a_finite_horizon_target_does_not_bootstrap(backend):
    update, state = as_recorded("lac", horizon_length=3)
    owed = np.array(REFERENCE["lac"]["L"]) + 2
    _, metrics = eager_step(backend, update, state, BATCH | {"owed": owed})
    assert metrics["ErrorL"] == pytest.approx(0.5 * 2**2, rel=1e-5)


def test_each_group_has_its_own_rate_and_the_targets_follow(algo, backend):
    update, before = as_recorded(algo, polyak=0.75)
    after, _ = eager_step(backend, update, before, BATCH | {"rates": [0.01, 0.02, 0.03, 0.04]})
    # Adam's first step has the size of its rate.
    for group, rate in (("actor", 0.01), ("critic", 0.02)):
        assert np.abs(after[group] - before[group]).max() == pytest.approx(rate, rel=1e-3)
        assert_close(after[f"{group}_target"], 0.75 * before[f"{group}_target"] + after[group] / 4)
    # The entropy is above its target, and the decrease condition is broken.
    assert_close(after["multipliers"] - before["multipliers"], [-0.03, 0.04], 1e-4)


def test_lambda_stays_within_zero_and_one_and_does_not_wind_up(backend):
    update, state = as_recorded("lac")

    def labda_after(cost, rate):
        nonlocal state
        batch = BATCH | {"cost": np.full(8, cost), "rates": [0, 0, 0, rate]}
        state, _ = eager_step(backend, update, state, batch)
        return np.exp(state["multipliers"][1])

    assert [labda_after(1.0, 5.0) for _ in range(3)] == [1, 1, 1]
    assert labda_after(-1e3, 0.1) < math.exp(-0.01)  # it leaves the limit at once
    assert 0 < labda_after(-1e3, 1e4) < 1e-6


@pytest.mark.parametrize("activation", ["relu", "tanh", "layer_norm_relu"])
def test_the_critic_is_never_negative_unless_it_maximises(algo, activation):
    def values(**changes):
        rng = np.random.default_rng(0)
        family = REGISTRY[algo].family
        settings = checked(family.settings, {"activation": activation, "hidden_sizes": 8} | changes)
        networks = family.networks(settings, REGISTRY[algo].critics, 3, -np.ones(2), np.ones(2))
        obs, action = 10 * rng.normal(size=(200, 3)), rng.uniform(-1, 1, (200, 2))
        weights = [rng.normal(size=networks.sizes["critic"]) for _ in range(5)]
        return np.array([networks.values(w, obs, action, numpy_ops) for w in weights])

    assert values().min() >= 0
    assert values(opt_type="maximize").min() < 0
