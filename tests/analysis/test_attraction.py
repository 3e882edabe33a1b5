from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import slc
from tests.analysis.loops import Halving, idle, linear


def test_a_saturated_actuator_holds_exactly_its_interval():
    plant = linear(2.0, action_bounds=(-1, 1), limits=(-3, 3))  # x' = 2x - 1 falls for x < 1
    region = slc.region_of_attraction(lambda x: -2 * x, plant, points=40)
    assert region.attracted.tolist() == (np.abs(region.states[:, 0]) < 1).tolist()
    assert region.share == 0.5
    region.plot("region.png")
    assert Path("region.png").read_bytes().startswith(b"\x89PNG")


def test_a_sample_estimates_the_share_of_the_box():
    plant = linear(np.diag([2.0, 0.5]), action_bounds=(-1, 1), limits=(-9, 9), max_steps=15)
    region = slc.region_of_attraction(
        lambda x: -2 * x[0], plant, bounds=([-4, -1], [4, 1]), samples=400
    )
    assert region.share == pytest.approx(0.25, abs=0.06)


def test_the_picture_puts_each_state_on_its_own_axis():
    plant = linear(np.diag([2.0, 0.5]), action_bounds=(-1, 1), limits=(-9, 9))
    region = slc.region_of_attraction(lambda x: -2 * x[0], plant, points=4)
    mesh = region.plot().axes[0].collections[0]
    corners = mesh.get_coordinates()
    centres = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    assert np.array_equal(mesh.get_array() == 0, np.abs(centres[..., 0]) < 1)


def test_pendulum_starts_where_it_is_told_under_any_wrapper():
    # The torque of 2 holds gravity's 5 sin θ only within 0.41 rad.
    plant = gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda o: -o, None)
    region = slc.region_of_attraction(
        lambda o: 20 * o[1] + 4 * o[2], plant, states=[[0.35, 0], [-0.35, 0], [0.5, 0], [3, 0]]
    )
    assert region.attracted.tolist() == [True, True, False, False]
    assert "reset" not in vars(plant.unwrapped)


@pytest.mark.parametrize("name", ["CartPoleCost", "Oscillator", "OscillatorComplicated"])
def test_bundled_plants_need_no_bounds(name):
    size = gym.make(f"slc/{name}-v1").action_space.shape
    region = slc.region_of_attraction(lambda o: np.zeros(size), f"slc/{name}-v1", points=2)
    assert (len(region.states), region.share) == (4, 0)


@pytest.mark.parametrize(
    ("plant", "keywords", "message"),
    [
        (Halving, {}, "bounds"),
        (Halving, {"bounds": (-1, 1)}, "ignores"),
        ("Pendulum-v1", {"states": [[1, 0, 0]]}, "θ, ω"),
        ("Pendulum-v1", {"axes": (0, 2)}, "axes"),
        ("Pendulum-v1", {"points": 10**6}, "points"),
        ("Pendulum-v1", {"bounds": ([1, 1], [0, 0])}, "low ≤ high"),
    ],
)
def test_a_region_that_cannot_be_measured_is_refused(plant, keywords, message):
    with pytest.raises(slc.SlcError, match=message):
        slc.region_of_attraction(idle, plant, **keywords)
