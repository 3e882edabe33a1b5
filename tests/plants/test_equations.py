import math

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.linalg import expm

import slc
from benchmarks.plants import SEEN, UNSEEN
from slc.plants import set_parameter


def scalar(dynamics=lambda x, u: u - x, **keywords):
    usual = {"dt": 0.5, "action_bounds": (-4, 4), "start_bounds": (-1, 1), "Q": 1, "R": 1}
    return slc.Plant(dynamics, **usual | keywords)


def step_from(plant, state, action):
    plant.reset(options={"state": state})
    return plant.step(np.array(action, float, ndmin=1))


def test_a_linear_step_is_exact():
    assert step_from(scalar(), 1, 0)[0] == pytest.approx([math.exp(-0.5)], abs=1e-15)


def test_the_cost_is_on_the_new_state_and_the_clipped_action():
    plant = scalar(lambda x, u: x + u, discrete=True, Q=2, R=3)
    assert step_from(plant, 1, 9)[1] == -(2 * 5**2 + 3 * 4**2)
    plant = scalar(lambda x, u: x + u, discrete=True, cost=lambda x, u: x + 10 * u)
    assert step_from(plant, 1, 9)[1] == -45


def test_limits_terminate_and_max_steps_truncates():
    plant = scalar(lambda x, u: x + u, discrete=True, limits=(-2, 2), max_steps=2)
    assert step_from(plant, 1, 1.5)[2:4] == (True, False)
    assert step_from(plant, 1, 1)[2:4] == (False, False)
    assert plant.step(np.zeros(1))[2:4] == (False, True)


@pytest.mark.parametrize("seed", range(5))
def test_linearisation_and_lqr_are_those_of_the_zero_order_hold_in_any_units(seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-4, 5, 5)
    rates = np.vstack([rng.normal(size=(3, 5)), np.zeros((2, 5))])
    physical = (units[:, None] * rates / units)[:3]
    plant = slc.Plant(
        lambda x, u: physical @ [*x, *u],
        dt=0.1,
        substeps=10,
        action_bounds=(-units[3:], units[3:]),
        start_bounds=(-units[:3], units[:3]),
        Q=units[:3] ** -2,
        R=units[3:] ** -2,
    )
    found = np.hstack(plant.linearize()) * units / units[:3, None]
    np.testing.assert_allclose(found, expm(0.1 * rates)[:3], atol=1e-7)
    A, B = np.hsplit(expm(0.1 * rates)[:3], [3])
    P = np.eye(3)
    for _ in range(3000):
        K = np.linalg.solve(np.eye(2) + B.T @ P @ B, B.T @ P @ A)
        P = np.eye(3) + K.T @ K + (A - B @ K).T @ P @ (A - B @ K)
    np.testing.assert_allclose(plant.lqr().K * units[:3] / units[3:, None], K, atol=1e-4)


def test_the_lqr_of_an_integrator_has_the_golden_ratio():
    golden = (1 + 5**0.5) / 2
    lqr = scalar(lambda x, u: x + u - 1, discrete=True, equilibrium=3).lqr()
    assert lqr([4.0]) == pytest.approx([1 - 1 / golden])
    assert lqr.phi(np.array([[5.0]])) == pytest.approx([4 * golden])
    assert lqr([100.0]) == [-4]


def test_the_holding_action_is_solved_for_once():
    plant = scalar(lambda x, u, k: u**3 - k * x, equilibrium=2, parameters={"k": 4})
    set_parameter(plant, "k", 0)
    assert plant.equilibrium_action == pytest.approx([2])
    assert step_from(plant, 2, 2)[0] == pytest.approx([6])
    with pytest.raises(slc.SlcError, match="no equilibrium"):
        plant.lqr()


def test_a_plant_with_its_own_cost_need_not_be_defined_at_zero():
    plant = scalar(lambda x, u: math.log(x[0]), discrete=True, cost=lambda x, u: 1)
    assert step_from(plant, math.e, 0)[0] == pytest.approx([1])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dt": 0}, "dt should be positive"),
        ({"R": None}, "needs a cost"),
        ({"Q": -1}, "positive semidefinite"),
        ({"Q": [1, 1]}, "1×1"),
        ({"action_bounds": (1, -1)}, "low ≤ high"),
        ({"action_bounds": (0, np.inf)}, "finite"),
        ({"start_bounds": 1}, "a pair"),
        ({"limits": (0, 5)}, "outside the limits"),
        ({"equilibrium": [1, 2]}, "equilibrium should have 1"),
        ({"tracked": [1]}, "tracked"),
        ({"dynamics": lambda x, u: [1, 2]}, "should return 1 number,"),
    ],
)
def test_a_faulty_description_is_named(keywords, message):
    with pytest.raises(slc.SlcError, match=message):
        scalar(**keywords)


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("make", SEEN + UNSEEN)
def test_each_example_is_a_gymnasium_plant_that_its_lqr_settles(make):
    plant = make()
    check_env(plant, skip_render_check=True)
    assert not slc.evaluate(plant.lqr(), plant, episodes=10).terminated.any()
    lqr, (obs, _) = plant.lqr(), plant.reset(seed=9)
    for _ in range(plant.max_steps):
        obs = plant.step(lqr(obs))[0]
    spread = plant.start_high - plant.start_low
    assert (np.abs(plant.state - plant.equilibrium) < 1e-3 * spread).all()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dynamics": lambda x, u, k: u}, r"called as dynamics\(x, u\)"),
        ({"dynamics": lambda x, u: [x[0], u]}, r"a single input is u\[0\]"),
        ({"cost": lambda x: 1}, r"called as cost\(x, u\)"),
        ({"cost": lambda x, u: [1, 2]}, "cost should return 1 number,"),
    ],
)
def test_a_function_of_the_wrong_form_is_named(keywords, message):
    with pytest.raises(slc.SlcError, match=message):
        slc.evaluate(lambda x: [0.0], scalar(**keywords), episodes=1)
