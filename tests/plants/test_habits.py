"""Other people's environments."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers import ClipAction, RecordEpisodeStatistics

import slc
from slc.plants.adapter import AdaptedPlant
from slc.plants.habits import Habits, probe_habits
from slc.training.exploration import Noise
from tests.plants.probes import Probe, at_step
from tests.short_runs import short_run


class Batch(gym.Env):
    """x' = 0.5 x + u. It reports step 30 as a termination, and also x above `limit`."""

    action_space = Box(-1, 1, (1,))

    def __init__(self, limit=np.inf, shows_clock=False):
        self.limit, self.size = limit, 1 + shows_clock
        self.observation_space = Box(-np.inf, np.inf, (self.size,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 1), 0
        return np.array([self.x, 0])[: self.size], {}

    def step(self, action):
        self.x, self.t = 0.5 * self.x + float(action[0]), self.t + 1
        done = self.t == 30 or self.x > self.limit
        return np.array([self.x, self.t])[: self.size], -(self.x**2), done, False, {}


@pytest.mark.parametrize(
    ("make", "habits"),
    [
        (Batch, Habits(30)),
        (lambda: Batch(limit=1.9), Habits(30)),
        (lambda: Batch(shows_clock=True), Habits(30, clock=True)),
        (lambda: gym.make("CartPole-v1"), Habits()),
        (lambda: gym.make("MountainCarContinuous-v0"), Habits(gives_no_hint=True)),
        (lambda: gym.make("MountainCar-v0"), Habits(gives_no_hint=True)),
        (Probe, Habits()),
    ],
)
def test_a_few_episodes_show_a_plants_habits(make, habits):
    assert probe_habits(AdaptedPlant(make())) == habits


def test_a_time_limit_that_is_reported_as_a_termination_is_no_failure(capsys):
    run = short_run(env=lambda: Batch(limit=1.9), quiet=False, num_envs=2)
    assert "reports `terminated` at step 30" in capsys.readouterr().out
    rows = run.replay_buffer.since(0)
    assert rows["truncated"].any()
    assert (rows["terminated"] == (rows["next_obs"][..., 0] > 1.9)).all()


def test_the_check_sees_through_it_too():
    check = slc.check_stability(lambda x: -0.3 * x, Batch)
    assert check.stable
    assert "reports `terminated` at step 30" in " ".join(check.reasons)
    assert slc.check_stability(lambda x: 0 * x + 1, lambda: Batch(limit=1.9)).faults["terminated"]


def test_a_task_that_shows_its_clock_keeps_its_end_if_nothing_is_charged():
    assert short_run("sac", env=lambda: Batch(shows_clock=True)).agent.config.ends_at is None


def test_clip_action_leaves_the_actuators_own_bounds():
    plant = AdaptedPlant(RecordEpisodeStatistics(ClipAction(gym.make("Pendulum-v1"))))
    assert (plant.fit.low, plant.fit.high) == (-2, 2)
    assert plant.model is not None


@pytest.mark.parametrize("algo", ["latc", "ppo"])
@pytest.mark.parametrize("step", [20, 120])
def test_one_wild_reading_blinds_nothing(algo, step):
    spoil = at_step(step, 0, np.float32([1e30, 0]))
    gains = short_run(algo, env=lambda: Probe(spoil=spoil)).agent.scaling.obs_gain
    assert gains == pytest.approx([3**0.5] * 2, rel=0.4)


def test_persistent_noise_keeps_its_distribution():
    draw = Noise().source(np.random.default_rng(0), (4000, 1), persistence=10)
    draws = np.array([draw()[:, 0] for _ in range(21)])
    assert draws.std(1) == pytest.approx(1, abs=0.05)
    assert (draws[0] * draws[[10, 20]]).mean(1) == pytest.approx(np.exp([-1, -2]), abs=0.05)
