import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import slc
from slc.plants import get_parameter, set_parameter

# Recorded from stable-gym 0.20.7: reset(seed), then the listed actions.
RECORDED = json.loads((Path(__file__).parent / "stable_gym_trajectories.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_trajectories_match_stable_gym(name):
    for path in RECORDED[name]:
        plant = gym.make(f"slc/{name}")
        np.testing.assert_allclose(plant.reset(seed=path["seed"])[0], path["first_observation"])
        steps = [plant.step(np.array(action)) for action in path["actions"]]
        obs, rewards, terminated, *_ = zip(*steps, strict=True)
        np.testing.assert_allclose(obs, path["observations"], rtol=1e-6, atol=1e-6)
        np.testing.assert_allclose(np.negative(rewards), path["costs"], rtol=1e-6, atol=1e-6)
        assert list(terminated) == path["terminated"]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("name", RECORDED)
def test_they_pass_gymnasiums_check_and_report_their_error(name):
    plant = gym.make(f"slc/{name}").unwrapped
    check_env(plant)
    info = plant.step(plant.action_space.high)[4]
    error = info["state_of_interest"] - info["reference"]
    np.testing.assert_array_equal(info["reference_error"], error)


def test_the_cart_poles_lqr_has_its_known_cost():
    lqr = slc.plants.CartPoleCost().lqr()
    result = slc.evaluate(lqr, "slc/CartPoleCost-v1", episodes=100)
    assert -result.returns.mean() == pytest.approx(23.4, abs=0.1)
    assert (result.lengths == 250).all()


def test_a_fallen_pole_ends_the_episode_at_a_cost_of_100():
    plant = gym.make("slc/CartPoleCost-v1")
    plant.reset(options={"state": [0, 0, np.pi / 9 - 1e-3, 1]})
    assert plant.step(np.zeros(1))[1:3] == (-100, True)


def test_process_noise_is_bounded_and_seeded():
    def after_one_step(noise):
        plant = slc.plants.Oscillator(process_noise=noise)
        plant.reset(seed=1)
        return plant.step(np.ones(3))[0][:6]

    assert 0 < np.abs(after_one_step(0.1) - after_one_step(0)).max() <= 0.1
    np.testing.assert_array_equal(after_one_step(0.1), after_one_step(0.1))


def test_a_parameter_changes_through_wrappers_and_a_misspelling_is_an_error():
    plant = gym.wrappers.RecordEpisodeStatistics(gym.make("slc/CartPoleCost-v1"))
    set_parameter(plant, "mass_cart", 2.0)
    assert get_parameter(plant, "mass_cart") == 2.0
    heavy = slc.plants.CartPoleCost(mass_cart=2.0)
    plant.reset(seed=0), heavy.reset(seed=0)
    np.testing.assert_array_equal(plant.step(np.ones(1))[0], heavy.step(np.ones(1))[0])
    with pytest.raises(slc.SlcError, match="Did you mean 'mass_cart'"):
        set_parameter(plant, "mas_cart", 3.0)
