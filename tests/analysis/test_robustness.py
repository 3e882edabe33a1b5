"""The disturbance wrappers, and the sweeps over them."""

import gymnasium as gym
import numpy as np
import pytest

import slc
from slc.plants import disturbances
from tests.analysis.loops import Halving, idle, linear


def echo():
    """Shows the action that it received."""
    return linear(0.0, action_bounds=(-1, 1), max_steps=10_000)()


def received(plant, actions, seed=0):
    plant.reset(seed=seed)
    return [plant.step(np.array([action], float))[0].item() for action in actions]


def test_an_impulse_lasts_one_step_and_exceeds_the_limit():
    plant = disturbances.ActionImpulse(echo(), 100, at=2)
    for _ in range(2):
        assert received(plant, [5, 5, 5, 5]) == [1, 1, 101, 1]


def test_an_impulse_exceeds_the_pendulums_torque():
    calm = gym.make("Pendulum-v1")
    pushed = disturbances.ActionImpulse(gym.make("Pendulum-v1"), 10, at=0)
    speeds = []
    for plant in (calm, pushed):
        plant.reset(seed=0)
        speeds.append(plant.step(np.array([7.0], np.float32))[0][2])
    assert speeds[1] - speeds[0] == pytest.approx(3 * 10 * 0.05)
    assert pushed.unwrapped.max_torque == 2


def test_any_other_plant_is_handed_the_sum():
    plant = disturbances.ActionImpulse(Halving(start=0), 5, at=1)
    assert received(plant, [0, 0, 0]) == [0, 5, 2.5]


def test_delay_and_gain():
    plant = disturbances.ActuatorDelay(echo(), 2)
    for _ in range(2):
        assert received(plant, [0.1, 0.2, 0.3, 0.4]) == [0, 0, 0.1, 0.2]
    assert received(disturbances.ActuatorGain(echo(), 3), [0.5, -9]) == [1.5, -3]


@pytest.mark.parametrize("wrapper", [disturbances.ActionNoise, disturbances.ObservationNoise])
def test_noise_has_its_size_and_follows_the_seed(wrapper):
    plant = wrapper(echo(), 2.0)
    assert np.std(received(plant, [0] * 2000)) == pytest.approx(2, rel=0.05)
    assert received(plant, [0] * 3) == received(plant, [0] * 3) != received(plant, [0] * 3, seed=1)


def test_a_parameter_changes_only_under_its_wrapper():
    inner, heavy = gym.make("Pendulum-v1"), gym.make("Pendulum-v1", g=3.0)
    changed = disturbances.ChangedParameter(inner, "g", 3.0)
    assert slc.evaluate(idle, changed, 1).returns == slc.evaluate(idle, heavy, 1).returns
    assert inner.unwrapped.g == 10


def integrator():
    settings = {"dt": 1, "action_bounds": (-9, 9), "start_bounds": (-1, 1), "limits": (-20, 20)}
    return slc.Plant(
        lambda x, u, a: a * x + u, discrete=True, Q=1, R=0, parameters={"a": 1.0}, **settings
    )


@pytest.mark.parametrize(
    ("disturbance", "magnitudes", "survived"),
    [
        ("gain", [0, 0.1, 3.9, 4.1], (0.1, 3.9)),  # |1 - g / 2| < 1
        ("parameter", [-0.6, -0.4, 1.4, 1.6], (-0.4, 1.4)),  # |a - 1 / 2| < 1
        ("delay", [1, 2, 3, 4], (0, 2)),  # 1 / 2 < 2 cos(dπ / (2d + 1))
        ("impulse", [19, 21], (0, 19)),  # the limits are ±20
        ("action_noise", [0.01, 1], (0, 0.01)),
        ("observation_noise", [0.01, 1], (0, 0.01)),
    ],
)
def test_margins_match_the_closed_form(disturbance, magnitudes, survived):
    parameter = "a" if disturbance == "parameter" else None
    result = slc.check_robustness(
        lambda x: -x / 2, integrator, disturbance, magnitudes, 3, parameter=parameter
    )
    assert result.survived == survived
    assert result.largest_survived == survived[1]


def test_an_impulse_adds_its_own_geometric_cost():
    result = slc.check_robustness(lambda x: -x / 2, integrator, "impulse", [3, 30], 2)
    assert result.cost[1] - result.cost[0] == pytest.approx(9 * 4 / 3)
    assert np.isnan(result.cost[2])
    assert result.termination_rate.tolist() == [0, 0, 1]


def test_a_loop_that_fails_undisturbed_survives_nothing():
    result = slc.check_robustness(lambda x: -2.2 * x, integrator, "gain", [0.5], 2)
    assert result.failure_rate.tolist() == [0, 1]
    assert result.largest_survived is None


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"disturbance": "impuls"}, "Did you mean 'impulse'"),
        ({"at": 400}, "would miss"),
        ({"magnitudes": [-1]}, "magnitudes"),
        ({"magnitudes": []}, "magnitudes"),
        ({"disturbance": "delay", "magnitudes": [0.5]}, "valid integer"),
        ({"disturbance": "parameter", "parameter": "aa"}, "Did you mean 'a'"),
        ({"parameter": "a"}, "goes with"),
    ],
)
def test_bad_sweeps_are_named(keywords, message):
    with pytest.raises(slc.SlcError, match=message):
        slc.check_robustness(idle, integrator, episodes=1, **keywords)
