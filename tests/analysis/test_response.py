"""Step-response figures, and the closed loop's eigenvalues."""

import gymnasium as gym
import numpy as np
import pytest

import slc
from slc.plants.disturbances import ActuatorDelay
from tests.analysis.loops import Halving, idle, linear, rotation


def mass():
    return slc.Plant(
        lambda x, u: [x[1], u[0]],
        dt=0.002,
        action_bounds=(-50, 50),
        start_bounds=([1, 0], [1, 0]),
        Q=1,
        R=0,
        tracked=[0],
        max_steps=2000,
    )


def pd(x):
    """Natural frequency 4, damping ratio 0.5, and at rest at 0.1."""
    return -16 * (x[0] - 0.1) - 4 * x[1]


def test_second_order_figures_match_the_textbook():
    response = slc.step_response(pd, mass, episodes=1)
    assert response.overshoot.item() == pytest.approx(np.exp(-np.pi / 3**0.5), rel=0.02)
    assert response.settling_time.item() == pytest.approx(8.08 / 4, rel=0.01)
    assert response.steady_state_error.item() == pytest.approx(0.1, rel=1e-3)
    assert response.saturation.item() == 0


def test_equilibrium_and_eigenvalues_match_the_textbook():
    loop = slc.closed_loop(pd, mass)
    assert loop.state == pytest.approx([0.1, 0], abs=1e-6)
    poles = np.sort_complex(np.log(loop.eigenvalues) / 0.002)
    assert poles == pytest.approx([-2 - 12**0.5 * 1j, -2 + 12**0.5 * 1j], rel=0.01)
    assert not loop.unstable


def test_a_delay_adds_its_own_eigenvalues():
    loop = slc.closed_loop(lambda x: -x / 2, lambda: ActuatorDelay(linear(1.0)(), 2))
    expected = np.roots([1, -1, 0, 0.5])
    assert np.sort_complex(loop.eigenvalues) == pytest.approx(np.sort_complex(expected))


def test_a_cart_that_starts_near_its_goal_has_no_overshoot():
    response = slc.step_response(slc.plants.CartPoleCost().lqr(), "slc/CartPoleCost-v1")
    assert np.isnan(response.overshoot[:, 0]).any()
    assert np.nanmax(response.overshoot) <= 1
    assert np.isfinite(response.settling_time).all()  # which takes longer than the usual episode
    assert "x [m]" in str(response)


def test_an_unstable_equilibrium_is_found_too():
    assert slc.closed_loop(idle, "slc/CartPoleCost-v1").unstable


def test_saturation_counts_the_steps_at_a_limit():
    plant = linear(1.0, start_bounds=(1, 1), action_bounds=(-0.1, 0.1))
    assert slc.step_response(lambda x: -x, plant, 1).saturation.item() == pytest.approx(10 / 50)


def test_an_oscillation_or_a_crash_never_settles():
    for plant in (linear(rotation(1, 7)), linear(2.0, limits=(-3, 3))):
        response = slc.step_response(idle, plant, 3)
        assert np.isinf(response.settling_time).all()
        assert "never" in str(response)


def test_a_hanging_pendulum_is_off_by_pi():
    response = slc.step_response(lambda obs: -obs[2], "Pendulum-v1", 3)
    assert response.steady_state_error == pytest.approx(np.pi, abs=0.01)


def test_a_plant_that_tracks_nothing_says_so():
    assert "state_of_interest" in str(slc.step_response(idle, Halving, 1, steps=10))


@pytest.mark.parametrize(
    ("controller", "plant", "message"),
    [
        (idle, Halving, "equations"),
        (idle, lambda: gym.wrappers.TransformAction(mass(), abs, None), "TransformAction"),
        (lambda x: 1.0, mass, "no equilibrium"),
    ],
)
def test_eigenvalues_that_would_mislead_are_refused(controller, plant, message):
    with pytest.raises(slc.SlcError, match=message):
        slc.closed_loop(controller, plant)


def test_a_users_plant_may_reuse_its_info_and_report_nothing_at_reset():
    class Tracking(gym.Wrapper):
        def __init__(self):
            super().__init__(Halving())
            self.info = {"state_of_interest": np.zeros(1), "reference": 0.0}

        def step(self, action):
            obs, *rest, _ = self.env.step(action)
            self.info["state_of_interest"][:] = obs
            return obs, *rest, self.info

    response = slc.step_response(idle, Tracking, 1, steps=50)
    assert response.settling_time.item() == 1 + 6  # ½ to the sixth is under 2%
