import math
import warnings
import zlib

import control
import numpy as np
import pytest
from scipy.linalg import expm

import slc
from benchmarks.plants import reactor
from benchmarks.textbook import LINEAR, NONLINEAR, driven_pendulum, radau, worst_error
from slc.algos.ops import numpy_ops
from slc.models import integrators
from slc.plants.adapter import AdaptedPlant
from tests.models.cases import model_of, plant_of, step_from


def compiled(function):
    """As if it called into a simulator."""
    return lambda x, u, **parameters: zlib.crc32(b"") or function(x, u, **parameters)


both_ways = pytest.mark.parametrize("hide", [lambda function: function, compiled])


@both_ways
@pytest.mark.parametrize("make", LINEAR + NONLINEAR)
def test_textbook_plants_follow_radau(make, hide):
    plant = make()
    plant.dynamics = hide(plant.dynamics)
    assert (AdaptedPlant(plant).model is None) == (hide is compiled)
    assert worst_error(plant, episodes=2, steps=3) < 1e-4


@pytest.mark.parametrize("make", NONLINEAR)
def test_the_fixed_step_is_as_accurate_as_the_checked_one(make):
    plant = AdaptedPlant(make())
    model, rng = plant.model, np.random.default_rng(0)
    x = np.array([plant.start_state(seed) for seed in range(50)])
    u = rng.uniform(model.action_low, model.action_high, (50, 1))
    fixed, checked = model.step(x, u, None, numpy_ops), model.simulate(x, u)
    assert (np.abs(fixed.state - checked.state) < 2e-4 * model.scale)[checked.excess < 0].all()


@both_ways
@pytest.mark.parametrize("make", LINEAR)
def test_linear_plants_match_python_control(make, hide):
    plant = make()
    x, u, n = plant.equilibrium, plant.equilibrium_action, len(plant.equilibrium)
    rates = np.array([plant.dynamics(x + d[:n], u + d[n:]) for d in np.eye(n + 1)]).T
    sampled = control.c2d(control.ss(rates[:, :n], rates[:, n:], np.eye(n), 0), plant.dt)
    plant.dynamics = hide(plant.dynamics)
    lqr = plant.lqr()
    np.testing.assert_allclose(lqr.A, sampled.A, 1e-7, 1e-10)
    np.testing.assert_allclose(lqr.B, sampled.B, 1e-7, 1e-10)
    K, P, _ = control.dlqr(sampled, plant.Q, plant.R)
    np.testing.assert_allclose(lqr.K, K, 1e-5, 1e-9)
    np.testing.assert_allclose(lqr.P, P, 1e-5, 1e-9)
    if hide is not compiled:
        np.testing.assert_allclose(step_from(plant, x + 0.1, u)[0] - x, sampled.A.sum(1) / 10, 1e-8)


def test_a_stiff_plant_takes_few_substeps():
    scheme = AdaptedPlant(driven_pendulum()).model.motion.scheme
    assert scheme.stiff
    assert len(scheme.shares) < 30


def test_the_stiff_method_has_order_four():
    def error(count):
        x, h = np.ones(1), 1 / count
        for _ in range(count):
            shifted = 1 / (integrators.GAMMA * h) + 3 * x**2
            x = integrators.rosenbrock(lambda y: -(y**3), x, h, lambda b, s=shifted: b / s)[0]
        return x[0] - 3**-0.5

    assert math.log2(error(128) / error(256)) == pytest.approx(4, abs=0.25)


@both_ways
@pytest.mark.parametrize("size", [1, 1e-9])
def test_a_fast_unstable_mode_grows_however_small_it_is(hide, size):
    plant = plant_of(hide(lambda x, u: [x[1], -2500 * x[0] + 4 * x[1]]), dt=0.05)
    expected = expm(0.05 * np.array([[0, 1], [-2500, 4]]))[:, 0]
    np.testing.assert_allclose(step_from(plant, [size, 0], 0)[0] / size, expected, 1e-2)


@both_ways
def test_a_fast_lag_does_not_overshoot(hide):
    plant = plant_of(hide(lambda x, u: 150 * (0.1 * u - x)), 1, dt=0.02, action_bounds=(-12, 12))
    assert step_from(plant, 0, 12)[0] == pytest.approx([1.2 * (1 - math.exp(-3))], abs=1e-4)


@both_ways
def test_a_reactor_runs_away_as_radau_has_it(hide):
    plant = reactor()
    plant.dynamics, plant.substeps = hide(plant.dynamics), 30
    for start in ([0.5, 370], [0.9, 375], [1, 379]):
        state, _, failed, *_ = step_from(plant, start, 330)
        assert failed
        assert (np.abs(state - radau(plant, start, [330])) < 1e-4 * np.array([0.1, 10])).all()


@both_ways
def test_too_few_substeps_are_said_at_once_and_not_used(hide):
    dynamics = hide(lambda x, u: -30 * x - x**3)
    with pytest.warns(UserWarning, match="substeps=1 is too coarse"):
        plant = plant_of(dynamics, 1, substeps=1)
    assert step_from(plant, 1, 0)[0] == pytest.approx(radau(plant, [1], [0]), abs=1e-4)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        plant_of(dynamics, 1, substeps=30)


@both_ways
@pytest.mark.parametrize("drag", [0, 1e-6])
@pytest.mark.parametrize(("ceiling", "fails"), [(1.249, True), (1.251, False)])
def test_a_limit_holds_between_samples(hide, drag, ceiling, fails):
    """Thrown up at 5 m/s, a ball peaks at 1.25 m after 0.5 s."""
    dynamics = hide(lambda x, u: [x[1], u[0] - 10 - drag * x[1] ** 3])
    plant = plant_of(dynamics, dt=0.93, limits=(-np.inf, [ceiling, np.inf]))
    state, _, failed, *_ = step_from(plant, [0, 5], 0)
    assert (state[0], failed) == (pytest.approx(0.3255, abs=1e-4), fails)
    if fails and (model := AdaptedPlant(plant).model):
        assert model.step(np.array([[0.0, 5]]), np.zeros((1, 1)), None, numpy_ops).excess > 0


@both_ways
@pytest.mark.parametrize("root", [math.sqrt, np.sqrt, lambda level: float(level) ** 0.5])
def test_a_tank_that_runs_dry_fails_its_episode(hide, root):
    box = {"limits": (0, 0.5), "start_bounds": (0.1, 0.4), "action_bounds": (0, 1)}
    plant = plant_of(hide(lambda x, u: u - root(x[0])), 1, dt=0.3, equilibrium=0.25, **box)
    assert step_from(plant, 0.16, 0)[0] == pytest.approx([0.25**2], abs=3e-5)
    level, reward, failed, *_ = step_from(plant, 0.01, 0)
    assert (failed, level[0]) == (True, pytest.approx(0, abs=1e-4))
    assert math.isfinite(reward)


@both_ways
def test_an_escape_to_infinity_fails_at_a_sane_cost(hide):
    _, reward, failed, *_ = step_from(plant_of(hide(lambda x, u: x**2), 1, dt=1), 2, 0)
    assert (failed, reward) == (True, -4)


@both_ways
def test_dry_friction_stops_a_mass_and_holds_it(hide):
    plant = plant_of(hide(lambda x, u: [x[1], u[0] - 2 * np.sign(x[1])]), dt=0.02)
    step_from(plant, [0, 0.1], 1)
    for _ in range(8):
        state = plant.step(np.ones(1))[0]
    np.testing.assert_allclose(state, [0.005, 0], atol=2e-4)


def test_dynamics_that_are_nowhere_defined_are_an_error_and_no_failure():
    with pytest.raises(slc.SlcError, match="at every start that was tried"):
        plant_of(lambda x, u, mass: u / mass, 1, parameters={"mass": 0.0}).reset()


@both_ways
@pytest.mark.parametrize("turns", [2, 4, 8])
def test_whole_turns_in_a_sample_do_not_pass_for_standing_still(hide, turns):
    plant = plant_of(hide(lambda x, u: [np.cos(x[1]), x[2], u[0]]), 3)
    assert step_from(plant, [0, 0, 20 * math.pi * turns], 0)[0][0] == pytest.approx(0, abs=2e-4)


def test_dynamics_that_depend_on_time_are_given_it():
    plant = plant_of(lambda t, x, u: np.cos(t), 1, dt=0.5)
    step_from(plant, 0, 0)
    assert plant.step(np.zeros(1))[0] == pytest.approx([math.sin(1)], abs=1e-5)
    with pytest.raises(slc.SlcError, match="depend on the time t, so it has no equilibrium"):
        plant.lqr()


def test_a_hundred_dense_states_are_one_exact_product():
    rng = np.random.default_rng(0)
    A, x = 30 * rng.normal(size=(100, 100)) - 400 * np.eye(100), rng.normal(size=(2, 100))
    model = model_of(lambda x, u: A @ x + u, 100, dt=0.01)
    found = model.step(x, np.zeros((2, 1)), None, numpy_ops).state
    np.testing.assert_allclose(found, x @ expm(0.01 * A).T, atol=1e-12)
