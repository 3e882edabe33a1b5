import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control.pendulum import PendulumEnv

import slc
from benchmarks.plants import reactor, swing_up
from slc.algos.ops import numpy_ops
from slc.plants import disturbances, set_parameter
from slc.plants.adapter import AdaptedPlant
from slc.plants.wrappers import is_watched


def heavy_pendulum():
    plant = gym.make("Pendulum-v1", g=3.7)
    set_parameter(plant, "m", 2.0)
    set_parameter(plant, "max_speed", 2.5)
    return plant


@pytest.mark.parametrize(
    "name",
    [
        "slc/CartPoleCost-v1",
        "slc/Oscillator-v1",
        "slc/OscillatorComplicated-v1",
        heavy_pendulum,
        swing_up,
    ],
)
def test_a_model_replays_its_plants_episodes(name):
    plant, rng = (
        AdaptedPlant(name() if callable(name) else gym.make(name)),
        np.random.default_rng(0),
    )
    model = plant.model
    for seed in range(3):
        obs, failed, state = plant.reset(seed=seed)[0], False, plant.start_state(seed)[None]
        while not failed and plant.steps < 60:
            np.testing.assert_allclose(model.observe(state, numpy_ops)[0], obs, atol=1e-5)
            action = rng.uniform(model.action_low, model.action_high)
            obs, reward, failed, *_ = plant.step(action)
            state, cost, excess = model.simulate(state, action[None])
            assert (cost[0], excess[0] > 0) == (pytest.approx(-reward, 1e-5), failed)


class Logs(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.seen, self.count = [], 0

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return super().reset(seed=seed, options=options)

    def step(self, action):
        """Only looks."""
        self.count += 1
        obs, reward, failed, ended, info = self.env.step(action)
        self.seen.append(obs.copy())
        return obs, reward, failed, ended, info


class Tires(Logs):
    def step(self, action):
        if self.count > 1e6:
            action = action / 2
        return super().step(action)


class Blinds(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        result[0][0] = 0
        return result


class Meddles(gym.Wrapper):
    def step(self, action):
        self.unwrapped.m = 3
        return self.env.step(action)


class FixesTheStart(gym.Wrapper):
    def reset(self, seed=0, options=None):
        return self.env.reset(seed=seed, options=options)


@pytest.mark.parametrize(
    "wrap",
    [
        gym.Wrapper,
        Logs,
        wrappers.RecordEpisodeStatistics,
        wrappers.FlattenObservation,
        lambda env: wrappers.TimeLimit(env, 10),
        lambda env: wrappers.TransformReward(env, lambda reward: 1.0 * reward),
        lambda env: wrappers.TransformObservation(env, lambda obs: obs, None),
    ],
)
def test_a_wrapper_that_changes_nothing_hides_nothing(wrap):
    bare = AdaptedPlant(PendulumEnv()).require_model("This test")
    assert AdaptedPlant(wrap(gym.make("Pendulum-v1"))).require_model("This test") == bare


def test_a_wrapper_that_records_wants_real_episodes():
    assert is_watched(Logs(swing_up()))
    assert not is_watched(gym.make("Pendulum-v1"))


@pytest.mark.parametrize(
    "wrap",
    [
        Tires,
        Blinds,
        Meddles,
        FixesTheStart,
        lambda env: wrappers.RescaleAction(env, np.float32(-1), np.float32(1)),
        lambda env: wrappers.ClipReward(env, -1e9, 1e9),
        lambda env: wrappers.TransformObservation(env, lambda obs: 2 * obs, None),
        lambda env: disturbances.ActuatorDelay(env, 1),
    ],
)
def test_any_other_makes_the_model_unknown(wrap):
    env = wrap(PendulumEnv())
    with pytest.raises(slc.SlcError, match=f"its wrapper {type(env).__name__} may change"):
        AdaptedPlant(env).require_model("A proof")


class Windy(PendulumEnv):
    def step(self, u):
        return super().step(u + 0.1)


class Slower(slc.Plant):
    def advance(self, state, action):
        return super().advance(state, action / 2)


def test_a_subclass_with_its_own_behaviour_has_no_model():
    patched = PendulumEnv()
    patched.step = Windy().step
    box = {"action_bounds": (-1, 1), "start_bounds": (-1, 1)}
    slower = Slower(lambda x, u: u, dt=1, Q=1, R=1, **box)
    for env in (Windy(), patched, slower, slc.plants.Oscillator(process_noise=1)):
        assert AdaptedPlant(env).model is None
    with pytest.raises(slc.SlcError, match="Windy has its own step"):
        AdaptedPlant(Windy()).lqr()
    assert slower.linearize()[1] == pytest.approx(0.5)


def test_pendulums_lqr_is_that_of_its_own_steps():
    plant = AdaptedPlant(heavy_pendulum())
    lqr, start = plant.lqr(), np.array([0.01, -0.02])
    first = obs = plant.reset(options={"state": start})[0]
    total = 0
    for _ in range(200):
        obs, reward, *_ = plant.step(lqr(obs))
        total -= reward
    assert total == pytest.approx(lqr.phi(first[None])[0], 1e-3)


def test_pendulum_starts_from_a_given_state_under_any_wrappers():
    env = wrappers.FrameStackObservation(gym.make("Pendulum-v1"), 2)
    plant = AdaptedPlant(env)
    np.testing.assert_allclose(plant.reset(seed=1, options={"state": [0, 3]})[0], [1, 0, 3] * 2)
    assert "reset" not in vars(env.unwrapped)
    plant.reset()
    assert (env.unwrapped.state != [0, 3]).all()


def test_an_actuators_gain_counts_from_the_equilibrium_action():
    bare, scaled = reactor(), disturbances.ActuatorGain(reactor(), 2)
    for plant, distance in ((bare, 2), (scaled, 1)):
        plant.reset(seed=0)
        plant.step(bare.equilibrium_action + distance)
    np.testing.assert_allclose(scaled.unwrapped.state, bare.state)
