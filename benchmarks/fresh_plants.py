"""Nonlinear plants that were written after the defaults were fixed.

The crane then led to a softer charge near a limit, so the satellite took its place.
"""

import numpy as np

import slc

GRAVITY = 9.81


def drone():
    """Twelve states: a quadrotor in space, from a tumble."""

    def dynamics(x, thrusts, mass, inertia, arm, drag):
        roll, pitch, yaw, (p, q, r) = x[3], x[4], x[5], x[9:]
        sr, cr, sp, cp = np.sin(roll), np.cos(roll), np.sin(pitch), np.cos(pitch)
        lift, (front, left, back, right) = thrusts.sum() / mass, thrusts
        return [
            *x[6:9],
            p + (q * sr + r * cr) * sp / cp,
            q * cr - r * sr,
            (q * sr + r * cr) / cp,
            lift * (np.cos(yaw) * sp * cr + np.sin(yaw) * sr),
            lift * (np.sin(yaw) * sp * cr - np.cos(yaw) * sr),
            lift * cp * cr - GRAVITY,
            arm * (left - right) / inertia - q * r,
            arm * (back - front) / inertia + p * r,
            drag * (front + back - left - right) / (2 * inertia),
        ]

    spread = np.array([1, 1, 1, 0.6, 0.6, 1, 1, 1, 1, 1, 1, 1])
    reach = np.where(np.arange(12) == 4, 1.3, np.inf)
    return slc.Plant(
        dynamics,
        parameters={"mass": 1.0, "inertia": 0.02, "arm": 0.2, "drag": 0.05},
        dt=0.05,
        max_steps=80,
        action_bounds=([0] * 4, [5] * 4),  # N
        start_bounds=(-spread, spread),
        limits=(-reach, reach),
        Q=[4, 4, 4, 2, 2, 1, 0.5, 0.5, 0.5, 0.1, 0.1, 0.1],
        R=[0.2] * 4,
    )


def two_links():
    """An arm with two driven joints stands up from as low as the horizontal."""

    def dynamics(x, torques, mass, length, friction):
        shoulder, elbow, speed, bend = x
        unit, weight = mass * length**2, mass * GRAVITY * length
        cos, sin = np.cos(elbow), np.sin(elbow)
        inertia = unit * np.array([[3 + 2 * cos, 1 + cos], [1 + cos, 1]])
        tip = weight * np.sin(shoulder + elbow)
        forces = [
            unit * sin * bend * (2 * speed + bend) + 2 * weight * np.sin(shoulder) + tip,
            tip - unit * sin * speed**2,
        ]
        return [speed, bend, *np.linalg.solve(inertia, forces + torques - friction * x[2:])]

    spread = np.array([1.5, 1.5, 1, 1])
    return slc.Plant(
        dynamics,
        parameters={"mass": 1.0, "length": 0.5, "friction": 0.2},
        angles=[0, 1],
        dt=0.02,
        max_steps=150,
        action_bounds=([-16, -8], [16, 8]),  # N m
        start_bounds=(-spread, spread),
        Q=[10, 10, 0.5, 0.5],
        R=[0.02, 0.02],
    )


def crane():
    """Active limits: a trolley moves its load by up to 4 m, within a top speed and a sway."""

    def dynamics(x, u, rope, trolley, load):
        _, speed, sway, rate = x
        sin, cos = np.sin(sway), np.cos(sway)
        push = (u[0] + load * sin * (rope * rate**2 + GRAVITY * cos)) / (trolley + load * sin**2)
        return [speed, push, rate, -(push * cos + GRAVITY * sin) / rope]

    spread, reach = np.array([4, 0.2, 0.03, 0.03]), np.array([6, 1, 0.15, np.inf])
    return slc.Plant(
        dynamics,
        parameters={"rope": 3.0, "trolley": 200.0, "load": 300.0},
        dt=0.1,
        max_steps=120,
        action_bounds=(-1000, 1000),  # N
        start_bounds=(-spread, spread),
        limits=(-reach, reach),
        Q=[1, 0.1, 10, 1],
        R=[1e-6],
    )


def geared_pendulum():
    """Stiff: a weak motor, whose current settles in 50 µs, swings a pendulum up."""

    def dynamics(x, u, inertia, weight, constant, resistance, inductance):
        angle, speed, current = x
        return [
            speed,
            (weight * np.sin(angle) + constant * current) / inertia,
            (u[0] - resistance * current - constant * speed) / inductance,
        ]

    spread = np.array([np.pi, 2, 0.5])
    return slc.Plant(
        dynamics,
        parameters={
            "inertia": 0.02,
            "weight": 0.5,
            "constant": 0.1,
            "resistance": 4.0,
            "inductance": 2e-4,
        },
        angles=[0],
        dt=0.04,
        max_steps=100,
        action_bounds=(-12, 12),  # V
        start_bounds=(-spread, spread),
        Q=[1, 0.02, 0.01],
        R=[0.002],
    )


def satellite():
    """Active limits: a slew with a top rate, and a stiffening panel that must not bend far."""

    def dynamics(x, u, inertia, panel, stiffness):
        _, rate, bend, bending = x
        spring = stiffness * (bend + 20 * bend**3) + 0.2 * bending
        turning = (u[0] + spring) / inertia
        return [rate, turning, bending, -turning - spring / panel]

    spread, reach = np.array([0.8, 0.02, 0.01, 0.01]), np.array([np.inf, 0.15, 0.08, np.inf])
    return slc.Plant(
        dynamics,
        parameters={"inertia": 20.0, "panel": 4.0, "stiffness": 12.0},
        dt=0.2,
        max_steps=80,
        action_bounds=(-4, 4),  # N m
        start_bounds=(-spread, spread),
        limits=(-reach, reach),
        Q=[10, 10, 10, 1],
        R=[0.05],
    )


FRESH = (drone, two_links, satellite, geared_pendulum)
