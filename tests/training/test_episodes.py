"""Episodes through a model are those that the environments would play."""

import gymnasium as gym
import numpy as np
import pytest

import slc
from benchmarks.plants import reactor
from slc.plants import disturbances as upsets
from slc.plants.adapter import AdaptedPlant
from slc.training.episodes import Memoryless, score, simulation_for


def shaken(plant):
    plant = upsets.ActuatorDelay(upsets.ActuatorGain(plant, 1.2), 2)
    plant = upsets.ActionImpulse(upsets.ActionNoise(plant, 0.3), 30, at=140, either_way=True)
    return upsets.ObservationNoise(upsets.ChangedParameter(plant, "length", 1.3), 1e-3)


class Filtered:
    """A law with a memory: the last action."""

    first_memory = np.zeros(1)

    def __call__(self, memory, obs, xp):
        action = 0.1 * memory - 0.9 * obs @ GENTLE.gain.T
        return action, action


def cart_pole():
    return gym.make("slc/CartPoleCost-v1")


GENTLE = slc.plants.CartPoleCost().lqr(R=0.05).law
DAMPER = Memoryless(lambda obs: -0.5 * obs[:, 2:])


@pytest.mark.parametrize(
    ("law", "make"),
    [
        (GENTLE, cart_pole),
        (GENTLE, lambda: shaken(cart_pole())),
        (Filtered(), cart_pole),
        (reactor().lqr().law, lambda: upsets.ActionImpulse(reactor(), 400, 9, either_way=True)),
        (DAMPER, lambda: upsets.ActionNoise(gym.make("Pendulum-v1"), 0.5)),
        (Memoryless(lambda obs: 0.05 + 0 * obs[:, :3]), lambda: gym.make("slc/Oscillator-v1")),
    ],
)
def test_the_model_gives_the_environments_own_episodes(law, make):
    plant, seeds = AdaptedPlant(make()), range(3, 9)
    watched = [AdaptedPlant(gym.wrappers.RecordEpisodeStatistics(make())) for _ in range(4)]
    assert simulation_for(law, plant)
    assert not simulation_for(law, watched[0])
    found, expected = score(law, [plant], seeds), score(law, watched, seeds)
    assert found.lengths.tolist() == expected.lengths.tolist()
    assert found.terminated.tolist() == expected.terminated.tolist()
    np.testing.assert_allclose(found.returns, expected.returns, rtol=1e-5)
    np.testing.assert_allclose(found.last_obs, expected.last_obs, rtol=1e-4, atol=1e-5)


def test_a_function_with_a_memory_that_it_does_not_declare_is_never_interleaved():
    last = [0.0]

    def derivative(obs):
        change, last[0] = obs[0] - last[0], obs[0]
        return 0.0 if obs[0] == 1 else change

    def plant():
        bounds = {"action_bounds": (-9, 9), "start_bounds": (1, 1), "max_steps": 3}
        return slc.Plant(lambda x, u: x / 2 + u, dt=1, discrete=True, Q=1, R=0, **bounds)

    # x is 1, then 1/2, -1/4 and -7/8.
    assert slc.evaluate(derivative, plant, 3).returns == pytest.approx([-69 / 64] * 3)
