import math

import numpy as np
import pytest

import slc
from tests.models.cases import model_of, plant_of, step_from


def by_ifs(v):
    if v > 0:
        return 1
    return -1 if v < 0 else 0


SIGNS = [
    np.sign,
    by_ifs,
    lambda v: -np.sign(-3 * v),
    lambda v: np.where(v >= 0, 1, -1),
    lambda v: math.copysign(1, v),
    lambda v: 0 if v == 0 else np.copysign(1, v),
]


def after(model, states, actions, steps, parameters=None):
    states, actions = np.array(states, float), np.array(actions, float)
    for _ in range(steps):
        states = model.simulate(states, actions, parameters).state
    return states


def sliding(friction=0.5, **keywords):
    def dynamics(x, u):
        return [x[1], u[0] - 0.2 * x[1] - friction * np.sign(x[1])]

    return plant_of(dynamics, dt=0.02, action_bounds=(-10, 10), **keywords)


@pytest.mark.parametrize("sign", SIGNS)
def test_a_mass_stops_stays_turns_back_or_breaks_away(sign):
    model = model_of(lambda x, u: [x[1], u[0] - 2 * sign(x[1])])
    starts, forces = [[0, 0.37], [0, 0], [0, 0.35], [0, 0]], [[1], [-1.999], [-3], [2.001]]
    ends = after(model, starts, forces, 10)
    expected = [[0.37**2 / 2, 0], [0, 0], [0.35**2 / 10 - 0.93**2 / 2, -0.93], [0.0005, 0.001]]
    np.testing.assert_allclose(ends, expected, atol=1e-6)
    assert not ends[:2, 1].any()
    np.testing.assert_array_equal(after(model, ends[:2], forces[:2], 5), ends[:2])


def test_each_swing_of_a_spring_loses_twice_the_friction():
    plant = plant_of(lambda x, u: [x[1], u[0] - 25 * (x[0] + 0.11 * np.sign(x[1]))])
    step_from(plant, [1, 0], 0)
    for _ in range(35):
        state = plant.step(np.zeros(1))[0]
    assert state.tolist() == [pytest.approx(-1 + 5 * 0.22, abs=2e-4), 0]


@pytest.mark.parametrize(
    ("friction", "static"),
    [
        (lambda v, force: 0.43 * np.sign(v), 0.43),
        (lambda v, force: np.clip(force, -0.77, 0.77) if v == 0 else 0.43 * np.sign(v), 0.77),
    ],
)
def test_a_rising_force_breaks_it_away_within_a_sample(friction, static):
    model = model_of(lambda x, u: [u[0], x[0] - friction(x[1], x[0])])
    speed = ((1 - 0.43) ** 2 - (static - 0.43) ** 2) / 2
    np.testing.assert_allclose(after(model, [[0, 0]], [[1]], 10), [[1, speed]], atol=1e-5)


def test_a_clutch_locks_keeps_the_momentum_and_slips_again():
    def dynamics(x, u):
        torque = 0.6 * np.sign(x[0] - x[1])
        return [u[0] - torque, torque / 3]

    ends = after(model_of(dynamics), [[1, 0], [0, 0]], [[0.2], [1]], 20)
    np.testing.assert_allclose(ends, [[0.35, 0.35], [0.8, 0.4]], atol=1e-6)
    assert ends[0, 0] == ends[0, 1]


def test_coupled_joints_stick_together_or_one_at_a_time():
    """The acceleration minimises a convex function, whose corners are the stuck joints."""
    from scipy.optimize import lsq_linear

    mass = np.array([[2, 1.2, 0.3], [1.2, 1, 0.4], [0.3, 0.4, 1]])
    box = {"action_bounds": (-4 * np.ones(3), 4 * np.ones(3))}
    model = model_of(lambda x, u: np.linalg.solve(mass, u - np.sign(x)), 3, **box)
    forces = np.random.default_rng(0).uniform(-2.5, 2.5, (60, 3))
    root = np.linalg.inv(np.linalg.cholesky(mass))
    frictions = [lsq_linear(root, root @ force, (-1, 1), "bvls").x for force in forces]
    expected = 0.2 * np.linalg.solve(mass, (forces - frictions).T).T
    ends = after(model, 0 * forces, forces, 2)
    np.testing.assert_allclose(ends, expected, atol=1e-9)
    np.testing.assert_array_equal(ends == 0, np.abs(expected) < 1e-12)


def test_a_stiff_motor_stalls_below_each_row_s_own_friction():
    def dynamics(x, u, friction):
        return [(u[0] - x[0] - x[1]) * 1e5, x[0] - friction * np.sign(x[1])]

    model = model_of(dynamics, parameters={"friction": 0.5})
    ends = after(model, np.zeros((3, 2)), np.ones((3, 1)), 10, {"friction": np.array([0, 0.5, 2])})
    np.testing.assert_allclose(ends[:, 1], np.array([1, 0.5, 0]) * (1 - 1 / math.e), atol=1e-4)
    assert ends[2, 1] == 0


def test_a_limit_that_the_mass_stops_short_of_is_not_passed():
    model = model_of(lambda x, u: [x[1], u[0] - 20 * np.sign(x[1])], limits=([-1, -9], [1, 9]))
    excess = model.simulate(np.array([[0.974, 1], [0.976, 1]]), np.zeros((2, 1))).excess
    np.testing.assert_allclose(excess, [-0.001, 0.001], atol=1e-4)


@pytest.mark.parametrize(("friction", "gain"), [(0.5, [4, 3]), (0.05, [29, 8])])
def test_a_loop_that_sticks_beside_its_goal_is_not_called_stable(friction, gain):
    report = slc.check_stability(lambda x: [-x @ gain], sliding(friction), episodes=20)
    assert not report.stable
    assert "x[0] settles" in " ".join(str(report).split())


def test_a_proof_is_refused_unless_the_limits_keep_the_speed_from_zero():
    def drive(lowest):
        box = {"start_bounds": (0.5, 1.5), "limits": (lowest, 3), "equilibrium": 1}
        return plant_of(lambda x, u: u - x - 0.5 * np.sign(x), 1, **box)

    for plant in (sliding(), drive(-3)):
        with pytest.raises(slc.SlcError, match="can stick"):
            slc.prove(plant.lqr(), plant, quiet=True)
    assert slc.prove(drive(0.1).lqr(), drive(0.1), quiet=True).proved
