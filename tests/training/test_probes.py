"""Plants whose values are known, each of which adds one demand. All share their compiled code."""

import gymnasium as gym
import numpy as np
import pytest

from slc.registry import REGISTRY
from slc.training.on_policy import OnPolicyLoop
from tests.short_runs import short_run
from tests.training.blocks import Tape


@pytest.fixture(autouse=True)
def _no_saved_model(monkeypatch):
    """Writing one takes longer than the training."""
    monkeypatch.setattr("slc.api.trainer.save_in_run", lambda agent, folder: None)


def trained(algo, backend, env, **keywords):
    settings = {
        "steps": 1000,
        "steps_per_epoch": 1000,
        "num_envs": 1,
        "gamma": 0.5,
        "batch_size": 32,
        "activation": "tanh",
        "lr_a": 1e-2,
        "lr_c": 2e-2,
        "lr_a_final": 0,
        "lr_c_final": 0,
        "lr_decay_type": "linear",
        "lr_decay_ref": "step",
        "normalize": True,
        "termination": "neutral",
        "num_test_episodes": 0,
    }
    if issubclass(REGISTRY[algo].loop, OnPolicyLoop):
        settings |= {"update_epochs": 8, "gae_lambda": 0.9, "clip_ratio": 0.2, "entropy_coef": 0}
    else:
        # With next to no temperature, SAC's soft value is the plain one.
        settings |= {"steps_per_update": 10, "polyak": 0.8}
        settings |= {"alpha": 1e-3, "adaptive_temperature": False}
    if REGISTRY[algo].has_prior:
        settings["phi"] = lambda obs: obs[:, 0] ** 2
    return short_run(algo, backend, env, **settings | keywords).agent


def cost_to_go(agent, steps):
    """L is a cost. Q and V are sums of the plant's reward."""
    sign = 1 if "L" in agent.config.algorithm.critics else -1
    return sign * agent.value(np.reshape(steps, (-1, 1)))


def test_values_are_discounted_sums_up_to_a_termination(algo, backend):
    agent = trained(algo, backend, lambda: Tape([100, 0, 400], terminates=True))
    assert cost_to_go(agent, [0, 1, 2]) == pytest.approx([200, 200, 400], rel=0.05)


def test_the_value_goes_on_past_a_time_limit(algo, backend):
    def one_step_at_a_time():
        plant = Tape([3], terminates=False)
        return gym.wrappers.TransformObservation(plant, np.zeros_like, plant.observation_space)

    agent = trained(algo, backend, one_step_at_a_time)
    assert cost_to_go(agent, [0]) == pytest.approx([3 / (1 - 0.5)], rel=0.05)


class Aim(gym.Env):
    """The best action is 3 + x, for an x that is drawn anew at each step."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Box(1, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw(), {}

    def step(self, action):
        cost = 1 + float(action[0] - 3 - self.x) ** 2
        return self._draw(), -cost, False, False, {}

    def _draw(self):
        self.x = self.np_random.choice([-1, 1])
        return np.float32([self.x])


def test_the_policy_finds_the_best_action_for_each_observation(algo, backend):
    agent = trained(algo, backend, Aim, steps=1500, activation="layer_norm_relu")
    assert agent.act([[-1], [1]]).ravel() == pytest.approx([2, 4], abs=0.25)


@pytest.mark.parametrize("algo", ["lac", "latc"])
def test_a_finite_horizon_critic_learns_the_plain_sum(algo):
    agent = trained(algo, "pytorch", lambda: Tape([1, 2, 4], False), horizon_length=2)
    assert cost_to_go(agent, [0, 1, 2]) == pytest.approx([3, 6, 8], rel=0.05)


def test_a_maximised_reward_may_have_either_sign(algo):
    agent = trained(algo, "pytorch", lambda: Tape([3, -2], True), opt_type="maximize")
    assert cost_to_go(agent, [0, 1]) == pytest.approx([2, -2], rel=0.05)


@pytest.mark.parametrize("algo", ["lac", "sac"])
@pytest.mark.parametrize("target", [-1.0, 0.0])
def test_the_temperature_steers_the_entropy_to_its_target(algo, target):
    rows = []
    keywords = {"adaptive_temperature": True, "alpha": 0.06, "lr_alpha": 0.03, "steps": 1500}
    keywords |= {"target_entropy": target, "steps_per_epoch": 250, "activation": "relu"}
    trained(algo, "pytorch", Aim, callback=lambda row, _: rows.append(row), **keywords)
    assert rows[-1]["AverageEntropy"] == pytest.approx(target, abs=0.2)
