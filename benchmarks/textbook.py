"""Textbook plants in SI units that are hard to integrate, and SciPy's Radau to hold them to."""

import math

import numpy as np
from scipy.integrate import solve_ivp

import slc
from benchmarks.plants import levitator, reactor, swing_up


def _plant(dynamics, dt, action_bounds, spread, goal=0.0, **keywords):
    spread, reach = np.array(spread, float), np.ptp(action_bounds)
    return slc.Plant(
        dynamics,
        dt=dt,
        action_bounds=action_bounds,
        start_bounds=(goal - spread, goal + spread),
        equilibrium=goal,
        Q=spread**-2,
        R=reach**-2.0,
        **keywords,
    )


def buck_converter():
    """24 V to 12 V, averaged, sampled about once per radian of its LC resonance."""

    def dynamics(x, duty):
        current, voltage = x
        return [(24 * duty[0] - voltage - 0.05 * current) / 1e-4, (current - voltage / 5) / 1e-4]

    return _plant(dynamics, 1e-4, (0, 1), [1, 3], goal=np.array([2.4, 12]))


def boost_converter():
    """12 V to 24 V. The duty multiplies the state."""

    def dynamics(x, duty):
        (current, voltage), off = x, 1 - duty[0]
        return [(12 - off * voltage) / 1e-4, (off * current - voltage / 10) / 1e-4]

    return _plant(dynamics, 1e-4, (0.1, 0.9), [2, 4], goal=np.array([4.8, 24]))


def fast_motor():
    """L/R is 5 ms, and the sample time 20 ms."""

    def dynamics(x, u):
        _, speed, current = x
        return [
            speed,
            (0.1 * current - 1e-3 * speed) / 1e-3,
            (u[0] - 2 * current - 0.1 * speed) / 0.01,
        ]

    return _plant(dynamics, 0.02, (-24, 24), [1, 5, 1])


def flexible_mode():
    """A rigid body, and a mode at 80 Hz with 0.5% damping. The Nyquist rate is 25 Hz."""

    def dynamics(x, u):
        return [x[1], u[0], x[3], -(500**2) * x[2] - 5 * x[3] + 1000 * u[0]]

    return _plant(dynamics, 0.02, (-1, 1), [1, 1, 0.01, 5])


def heater_and_sensor():
    """Time constants of 100 s and 1 ms."""

    def dynamics(x, u):
        return [(20 - x[0] + 0.4 * u[0]) / 100, (x[0] - x[1]) / 1e-3]

    return _plant(dynamics, 1.0, (0, 1000), [10, 10], goal=200.0)


def driven_pendulum():
    """Nonlinear, with time constants of 0.3 s and 3 µs: a saturating amplifier drives it."""

    def dynamics(x, u):
        angle, speed, torque = x
        return [speed, 10 * math.sin(angle) + torque, (u[0] - torque - 0.01 * torque**3) / 3e-6]

    return _plant(dynamics, 0.05, (-15, 15), [1, 1, 3])


def two_link_arm():
    """Hanging under gravity, driven at its shoulder, and written with its mass matrix."""

    def dynamics(x, u):
        (q1, q2), (w1, w2) = x[:2], x[2:]
        coupling, bend = 0.25 * np.cos(q2), 0.25 * np.sin(q2)
        mass = np.array(
            [[0.75 + 2 * coupling, 0.25 + coupling], [0.25 + coupling, 0.25]]
        ) + 0.05 * np.eye(2)
        outer = 4.9 * np.sin(q1 + q2)
        torques = [
            u[0] + bend * w2 * (2 * w1 + w2) - 9.8 * np.sin(q1) - outer,
            -bend * w1**2 - outer,
        ]
        return np.concatenate([x[2:], np.linalg.solve(mass, torques)])

    return _plant(dynamics, 0.05, (-5, 5), [1, 1, 2, 2])


def runaway_reactor():
    """The reactor with no limits, from starts that are hot enough to ignite."""
    usual = reactor()
    spread = [0.3, 30]
    keywords = {"goal": usual.equilibrium, "parameters": usual.parameters}
    return _plant(usual.dynamics, usual.dt, (270, 330), spread, **keywords)


LINEAR = (buck_converter, fast_motor, flexible_mode, heater_and_sensor)
NONLINEAR = (boost_converter, driven_pendulum, two_link_arm, runaway_reactor, levitator, swing_up)


def radau(plant, state, action):
    """Where SciPy takes the plant in one sample."""
    return solve_ivp(
        lambda _, x: plant.dynamics(x, action, **plant.parameters),
        (0, plant.dt),
        state,
        "Radau",
        rtol=1e-8,
        atol=1e-8 * (plant.start_high - plant.start_low),
    ).y[:, -1]


def worst_error(plant, episodes, steps):
    """The largest error of a step under random actions, as a share of the start box's size."""
    rng, errors = np.random.default_rng(0), []
    for seed in range(episodes):
        state, _ = plant.reset(seed=seed)
        for _ in range(steps):
            action = rng.uniform(plant.action_space.low, plant.action_space.high)
            before, (state, _, failed, *_) = state, plant.step(action)
            if failed:
                break
            errors.append(state - radau(plant, before, action))
    return np.max(np.abs(errors) / (plant.start_high - plant.start_low))
