"""Three plants in SI units that no default was tuned on. Each one's `.lqr()` is its baseline."""

import numpy as np

import slc
from examples.my_plant import ball_on_beam

GRAVITY = 9.81


def coupled_tanks():
    """Slow and stable, with two inputs: two pumps hold two joined, draining tanks at set levels."""

    def dynamics(levels, inflows, area, drain, pipe):
        drop = levels[0] - levels[1]
        across = pipe * np.sign(drop) * np.sqrt(2 * GRAVITY * abs(drop))
        out = drain * np.sqrt(2 * GRAVITY * np.maximum(levels, 0))
        return (inflows - out + [-across, across]) / area

    return slc.Plant(
        dynamics,
        parameters={"area": 0.015, "drain": 4e-5, "pipe": 2e-5},  # m²
        dt=2.0,
        max_steps=100,
        action_bounds=([0, 0], [2.5e-4, 2.5e-4]),  # m³/s
        start_bounds=([0.1, 0.1], [0.5, 0.5]),  # m
        limits=(-np.inf, 0.6),  # overflow
        equilibrium=[0.35, 0.25],
        Q=[1 / 0.05**2] * 2,
        R=[1 / 2e-4**2] * 2,
    )


def levitator():
    """Fast and unstable: a coil's voltage holds a steel ball 10 mm below it."""

    def dynamics(x, u, mass, pull, resistance, inductance):
        gap, velocity, current = x
        return [
            velocity,
            GRAVITY - pull / mass * (current / gap) ** 2,
            (u[0] - resistance * current) / inductance,
        ]

    mass, pull, gap = 0.05, 5e-5, 0.01
    rest = np.array([gap, 0, gap * np.sqrt(mass * GRAVITY / pull)])
    spread = np.array([1.5e-3, 0.02, 0.1])  # m, m/s, A
    return slc.Plant(
        dynamics,
        parameters={"mass": mass, "pull": pull, "resistance": 10.0, "inductance": 0.1},
        dt=0.004,
        max_steps=100,
        action_bounds=(0, 24),  # V
        start_bounds=(rest - spread, rest + spread),
        limits=([0.004, -np.inf, -np.inf], [0.018, np.inf, np.inf]),  # it sticks, or it drops
        equilibrium=rest,
        Q=[1 / 1e-3**2, 1 / 0.1**2, 0],
        R=[1 / 10**2],
    )


PLANTS = {"ball_on_beam": ball_on_beam, "coupled_tanks": coupled_tanks, "levitator": levitator}
