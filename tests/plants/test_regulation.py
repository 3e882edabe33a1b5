import math

import control
import numpy as np
import pytest
from scipy import signal

import slc
from slc.algos.ops import numpy_ops
from slc.plants import get_parameter, set_parameter
from slc.plants.adapter import AdaptedPlant
from slc.plants.phi import prior_from, stored_phi
from tests.models.cases import plant_of, step_from
from tests.models.test_motion import both_ways, compiled

A, B = np.array([[0, 1], [10, -0.2]]), np.array([[0], [1.0]])
SAMPLED = control.c2d(control.ss(A, B, np.eye(2), 0), 0.1)
GAIN = control.dlqr(SAMPLED, np.eye(2), 1)[0]


def upright(x, u):
    return [x[1], 10 * np.sin(x[0]) - 0.2 * x[1] + u[0]]


def test_dry_friction_has_the_gain_beside_it_or_is_named():
    def dynamics(x, u):
        return [x[1], u[0] - 0.2 * x[1] - 0.05 * np.sign(x[1])]

    settings = {"dt": 0.02, "Q": [100, 1], "R": 0.1, "states": ["x [m]", "speed [m/s]"]}
    np.testing.assert_allclose(plant_of(dynamics, **settings).lqr().K, [[29.1, 7.97]], 2e-3)
    with pytest.raises(slc.SlcError, match=r"discontinuity .* in speed at 0 m/s"):
        plant_of(compiled(dynamics), **settings).lqr()


@both_ways
def test_an_infinite_slope_is_named_and_a_seeming_one_is_not(hide):
    with pytest.raises(slc.SlcError, match=r"infinite slope in x\[0\]"):
        plant_of(hide(lambda x, u: u - np.sign(x) * np.sqrt(abs(x) + x**2) - np.cbrt(x)), 1).lqr()
    with_drag = plant_of(hide(lambda x, u: upright(x, u) - x * np.linalg.norm(x)))
    np.testing.assert_allclose(with_drag.lqr().K, GAIN, 1e-5)


@both_ways
def test_modes_that_cannot_be_moved_are_named(hide):
    robot = plant_of(
        hide(lambda x, u: [u[0] * np.cos(x[2]), u[0] * np.sin(x[2]), u[1]]),
        3,
        action_bounds=(-1, 1),
        states=["ahead [m]", "aside [m]", "heading [rad]"],
        inputs=["speed", "turn"],
    )
    with pytest.raises(slc.SlcError, match=r"cannot move the mode at z = 1 \(in aside \[m\]\) of"):
        robot.lqr()
    twins = plant_of(hide(lambda x, u: [*upright(x[:2], u), *upright(x[2:], u)]), 4)
    with pytest.raises(
        slc.SlcError, match=r"cannot move the mode at z = 1.359 \(in x\[0\], x\[1\]"
    ):
        twins.lqr()


def test_a_mode_that_the_cost_ignores_is_named():
    with pytest.raises(slc.SlcError, match=r"leave alone the mode at z = 1 \(in x\[0\]\)"):
        plant_of(lambda x, u: [x[1], u[0]], Q=[0, 1]).lqr()


@both_ways
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_gain_is_the_same_in_any_unit_of_force(hide, unit):
    dynamics = hide(lambda x, u: upright(x, u * unit))
    plant = plant_of(dynamics, action_bounds=(-4 / unit, 4 / unit), R=unit**2)
    np.testing.assert_allclose(plant.lqr().K * unit, GAIN, 1e-6)


@both_ways
def test_an_angle_that_the_equations_wrap_has_the_unwrapped_gain(hide):
    def dynamics(x, u):
        angle, speed = SAMPLED.A @ [-np.sin(x[0]), x[1]] + SAMPLED.B @ u
        return [angle % (2 * np.pi) - np.pi, speed]

    for goal in (-np.pi, np.pi):
        lqr = plant_of(hide(dynamics), discrete=True, equilibrium=[goal, 0]).lqr()
        np.testing.assert_allclose(lqr.K, GAIN, 1e-6)
        assert lqr([np.pi - 0.01, 0]) == pytest.approx([0.01 * GAIN[0, 0]])


@pytest.mark.parametrize("cost", [None, lambda x, u: x @ x + u @ u])
def test_a_whole_turn_is_no_error(cost):
    plant = plant_of(upright, states=["angle [rad]", "speed"], angles=["angle"], cost=cost)
    turned, lqr = np.array([[2 * math.pi, 0]]), plant.lqr()
    _, reward, _, _, info = step_from(plant, turned[0], 0)
    model = AdaptedPlant(plant).model
    zeros = [reward, *info["reference_error"], *lqr(turned[0]), *model.error(turned, numpy_ops)[0]]
    zeros += [
        *model.simulate(turned, np.zeros((1, 1))).cost,
        *prior_from(stored_phi(lqr.phi))(turned),
    ]
    np.testing.assert_allclose(zeros, 0, atol=1e-12)


@both_ways
def test_a_cost_function_gives_its_curvature(hide):
    cost = hide(lambda x, u: 2 * (1 - np.cos(x[0])) + x[1] ** 2 + u[0] ** 2)
    lqr = plant_of(upright, cost=cost, Q=None, R=None).lqr()
    np.testing.assert_allclose(lqr.K, GAIN, 1e-5)


@pytest.mark.parametrize(
    ("cost", "message", "has_goal"),
    [
        (lambda x, u: abs(x).sum(), "not a smooth bowl", True),
        (lambda x, u: (x[0] - 1) ** 2, "not least at", False),
    ],
)
def test_a_cost_that_suits_no_lqr_says_so(cost, message, has_goal):
    plant = AdaptedPlant(plant_of(upright, cost=cost, Q=None, R=None))
    with pytest.raises(slc.SlcError, match=message):
        plant.lqr()
    assert (plant.description.goal is not None) == has_goal


@both_ways
def test_the_linearisation_away_from_an_equilibrium_follows_the_path(hide):
    A, B = plant_of(hide(lambda x, u: -u * x**2), 1, dt=1).linearize([2], [1])
    assert (A[0, 0], B[0, 0]) == pytest.approx((1 / 9, -4 / 9), 1e-6)  # x' = x / (1 + u x)


@pytest.mark.parametrize(
    "system",
    [
        control.ss(A, B, [[1, 0]], 0),
        SAMPLED,
        control.ss(SAMPLED.A, SAMPLED.B, [[1, 0]], 0, True),
        signal.StateSpace(A, B, [[1, 0]], 0),
        signal.StateSpace(SAMPLED.A, SAMPLED.B, [[1, 0]], 0, dt=0.1),
        control.nlsys(
            lambda t, x, u, p: [x[1], p["g"] * np.sin(x[0]) - 0.2 * x[1] + u[0]],
            states=2,
            inputs=1,
            params={"g": 10.0},
        ),
        lambda t, x, u: upright(x, u),
        lambda x, u: np.matrix(upright(x, u)).T,
    ],
)
def test_other_libraries_systems_are_plants_with_models(system):
    plant = AdaptedPlant(plant_of(system))
    np.testing.assert_allclose(plant.lqr().K, GAIN, 1e-9)
    assert plant.require_model("This test").dt == 0.1


@pytest.mark.parametrize(
    "system",
    [control.tf(1, [1, 3, 2]), signal.lti(1, [1, 3, 2]), signal.lti([], [-1, -2], 1)],
)
def test_a_transfer_function_keeps_its_poles(system):
    poles = np.linalg.eigvals(plant_of(system, start_bounds=(-1, 1)).linearize()[0])
    np.testing.assert_allclose(sorted(poles), np.exp([-0.2, -0.1]))


@pytest.mark.parametrize(
    ("system", "keywords", "message"),
    [
        (SAMPLED, {"dt": 0.2}, "sampled every 0.1"),
        (control.ss(A, B, A, 0), {"discrete": True}, "is continuous"),
        (control.ss(A, B, A, 0), {"dt": None}, "needs its sample time"),
        (control.ss(A, B, A, 0), {"n": 3}, "start_bounds should have 2"),
        (control.tf([1, 0], 1), {}, "no state-space form"),
        (A, {}, "should be a function"),
        (upright, {"states": ["a"]}, "states has 1 names"),
        (upright, {"states": ["a", "a [m]"]}, "a name of their own"),
        (upright, {"states": ["angle", "speed"], "angles": ["angel"]}, "Did you mean 'angle'"),
    ],
)
def test_a_system_that_does_not_fit_is_named(system, keywords, message):
    with pytest.raises(slc.SlcError, match=message):
        plant_of(system, **keywords)


def test_a_parameter_may_have_a_name_that_the_plant_uses():
    plant = plant_of(lambda x, u, R, dt: R * dt * x, 1, discrete=True, parameters={"R": 2, "dt": 1})
    set_parameter(plant, "R", 3)
    assert (get_parameter(plant, "R"), plant.R, plant.dt) == (3, [[1]], 0.1)
    assert step_from(plant, 1, 0)[:2] == ([3], -9)
