import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from slc import priors
from slc.algos.networks import Perceptrons
from slc.algos.ops import numpy_ops
from tests.short_runs import short_run
from tests.training.blocks import Tape, by_step, watched_run

STATES = np.random.default_rng(0).uniform(-1, 1, (50, 3))


@pytest.fixture
def critic_at(monkeypatch):
    """Call it with a number, and a new critic gives that number everywhere."""
    initial = Perceptrons.initial

    def start_at(value):
        def constant(self, rng):
            parameters = initial(self, rng)
            parameters["critic"][:-1], parameters["critic"][-1] = 0, value
            return parameters

        monkeypatch.setattr(Perceptrons, "initial", constant)

    return start_at


@pytest.mark.parametrize(
    ("terminates", "keywords", "last"),
    [
        (False, {}, 5.5),
        (True, {}, 1),
        (False, {"bootstrap_time_limit": False}, 1),
    ],
)
def test_targets_at_an_episodes_end(critic_at, terminates, keywords, last):
    critic_at(5)
    settings = {"gamma": 0.9, "gae_lambda": 0.5, "normalize": False, "termination": "neutral"}
    settings |= {"bootstrap_time_limit": True} | keywords
    _, (block, *_) = watched_run("ppo", lambda: Tape([-1, -1], terminates), **settings)
    assert by_step(block, block.batches["target"]) == pytest.approx([5.5 + 0.45 * (last - 5), last])


def test_a_failure_is_charged_for(critic_at):
    critic_at(0)
    settings = {"gamma": 0.9, "gae_lambda": 1, "normalize": False, "termination": "failure"}
    _, (block, *_) = watched_run("ppo", lambda: Tape([2, 1], True), **settings)
    assert by_step(block, block.batches["target"]) == pytest.approx([-2 - 0.9 * 20, -20])


@pytest.mark.parametrize("algo", ["ppo", "ppo_phi"])
def test_a_rollout_of_65_in_minibatches_of_64_uses_every_step(algo):
    run, blocks = watched_run(algo, steps=130, steps_per_epoch=65, rollout_steps=65, batch_size=64)
    assert np.isfinite([run.history["AverageLossV"], run.history["AverageLossPi"]]).all()
    for one_pass in blocks[0].batches["advantage"].reshape(2, -1):
        advantages = np.unique(one_pass)
        assert len(advantages) == 65
        assert (advantages.mean(), advantages.std()) == pytest.approx((0, 1), abs=1e-5)


def test_the_old_log_probabilities_are_those_of_the_policy_that_acted():
    for block in watched_run("ppo", normalize=False)[1]:
        obs, action = block.batches["obs"][0], block.batches["action"][0]
        weights = block.update.networks.weights("actor", block.state["actor"], numpy_ops)
        mean, log_std = block.update.networks.gaussian(weights, obs, numpy_ops)
        expected = stats.norm(mean, np.exp(log_std)).logpdf(action).sum(1)
        assert block.batches["log_prob"][0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("steps", "rollouts"), [(10, 0), (30, 1), (110, 2), (140, 3)])
def test_the_last_steps_make_a_rollout_if_they_are_enough(steps, rollouts):
    assert len(watched_run("ppo", steps=steps)[1]) == rollouts


def test_phi_plus_f_on_the_decrease_learns_as_plain_f_on_the_discounted_phi():
    class Shaped(gym.Wrapper):
        def step(self, action):
            obs, _, *rest = self.env.step(action)
            return obs, -(1 - 0.9) * priors.paper(obs[None].astype(float))[0], *rest

    same = {"gamma": 0.9, "normalize": False, "bootstrap_time_limit": True, "core": None}
    structured = short_run("ppo_phi", phi="paper", reward="decrease", phi_scale=1, **same)
    plain = short_run("ppo", env=lambda: Shaped(gym.make("Pendulum-v1")), reward="env", **same)
    assert structured.history["AverageLossV"] == pytest.approx(plain.history["AverageLossV"], 1e-4)
    residual = structured.agent.value_parts(STATES).residual
    assert residual == pytest.approx(plain.agent.value(STATES), abs=1e-5)
    assert structured.agent.act(STATES) == pytest.approx(plain.agent.act(STATES), abs=1e-5)


def test_an_episodes_decrease_is_its_first_phi_less_its_last_even_across_rollouts():
    def phi(obs):
        return 100 - obs[:, 0] ** 2

    run = short_run("ppo", env=lambda: Tape([1] * 7, False), reward="decrease", phi=phi)
    assert run.history["AverageEpDecrease"] == pytest.approx([49, 49])


def test_training_changes_f_but_neither_phi_nor_a_given_scale(backend):
    seen = []
    keywords = {"phi": "paper", "phi_scale": -3, "reward": "env"}
    short_run("ppo_phi", backend, callback=lambda _, agent: seen.append(agent), **keywords)
    first, last = (agent.value_parts(STATES) for agent in seen)
    assert first.phi.tolist() == last.phi.tolist()
    assert last.phi == pytest.approx(1 - STATES[:, 0] + STATES[:, 2] ** 2 / 2)
    assert first.scale == last.scale == -3
    assert np.abs(first.residual - last.residual).max() > 1e-3


class Decay(gym.Env):
    """x halves at a cost of x² + 1, beside a reading that is only noise."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, sign):
        self.sign = sign

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-2, 2)
        return np.array([self.x, self.np_random.normal()]), {}

    def step(self, action):
        cost, self.x = self.x**2 + 1, self.x / 2
        return np.array([self.x, self.np_random.normal()]), self.sign * cost, False, False, {}


def first_fit(phi, sign=-1):
    """The agent after one rollout, with f held where it began."""
    settings = {"steps": 500, "rollout_steps": 500, "max_ep_len": 5, "gamma": 0.8, "lr_c": 0}
    settings |= {"gae_lambda": 0.9, "keep_best": False, "phi_scale": None, "reward": "env"}
    opt_type = "minimize" if sign > 0 else None
    return short_run(
        "ppo_phi", env=lambda: Decay(sign), phi=phi, opt_type=opt_type, **settings
    ).agent


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("factor", [1, -1, 1e4, 1e-4])
def test_the_fitted_scale_finds_the_true_value_from_any_multiple_of_it(critic_at, sign, factor):
    critic_at(0)
    parts = first_fit(lambda obs: factor * obs[:, 0] ** 2, sign).value_parts(STATES[:, :2])
    # The discounted cost is x² / (1 - γ / 4) + 1 / (1 - γ).
    assert parts.scale * factor == pytest.approx(sign * 1.25)
    assert parts.value == pytest.approx(sign * (1.25 * STATES[:, 0] ** 2 + 5))


@pytest.mark.parametrize(
    "phi",
    [lambda obs: 1e3 * obs[:, 1], lambda obs: 0 * obs[:, 0], lambda obs: 0 * obs[:, 0] + 1e3],
    ids=["noise", "zero", "constant"],
)
def test_a_useless_phi_leaves_the_value_flat(critic_at, phi):
    critic_at(0)
    values = first_fit(phi).value(STATES[:, :2])
    assert np.ptp(values) < 0.3  # the true value ranges over 5
    assert -10 < values.mean() < -5
