"""Proved regions on six published benchmarks."""

import numpy as np

import slc

DT = 0.05


def euler(rates, box, action_bounds, Q, R, **more):
    """As published: explicit Euler, with the box as both the starts and the limits."""
    box = np.array(box, float)
    return slc.Plant(
        lambda x, u: x + DT * np.array(rates(x, u)),
        discrete=True,
        dt=DT,
        action_bounds=action_bounds,
        start_bounds=(-box, box),
        limits=(-box, box),
        Q=Q,
        R=R,
        **more,
    )


def pendulum(torque=6.0):
    def rates(x, u):
        return [x[1], 19.62 * np.sin(x[0]) + (u[0] - 0.1 * x[1]) / 0.0375]

    return euler(rates, [12, 12], (-torque, torque), Q=[1, 1], R=[4])


def path(steering=0.84):
    def rates(x, u):
        return [2 * np.sin(x[1]), 2 * u[0] - np.cos(x[1]) / (5 - np.sin(x[1]))]

    return euler(rates, [3, 3], (-steering, steering), Q=[1, 0.2], R=[1])


def cartpole():
    def rates(x, u):
        sin, cos, spin = np.sin(x[2]), np.cos(x[2]), x[3] ** 2
        mass = 1 + 0.1 * sin**2
        return [
            x[1],
            (u[0] + 0.1 * sin * (spin - 9.8 * cos)) / mass,
            x[3],
            (-u[0] * cos - 0.1 * spin * sin * cos + 1.1 * 9.8 * sin) / mass,
        ]

    return euler(rates, [1, 1, 1, 1], (-30, 30), Q=[0.1, 0.1, 1, 0.3], R=[0.003])


def pvtol():
    def rates(x, u):
        sin, cos, (v, w, spin) = np.sin(x[2]), np.cos(x[2]), x[3:]
        return [
            v * cos - w * sin,
            v * sin + w * cos,
            spin,
            w * spin - 9.8 * sin,
            -v * spin - 9.8 * cos + (u[0] + u[1]) / 4,
            0.25 * (u[0] - u[1]) / 0.0475,
        ]

    box = np.array([0.75, 0.75, np.pi, 4, 4, 3])
    return euler(
        rates, box, ([0, 0], [39.2, 39.2]), Q=[1, 1, 1e-3, 0.015, 0.01, 0.5], R=[3e-3, 3e-3]
    )
