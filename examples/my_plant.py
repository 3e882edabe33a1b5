"""A ball on a beam, in SI units. Train on it with `slc train latc --env my_plant:Plant-v0`."""

import gymnasium as gym
import numpy as np

import slc


def dynamics(x, u, gravity, friction):
    """dx/dt of a solid ball that rolls on a beam. A servo sets how fast the beam tilts."""
    position, velocity, tilt = x
    (tilt_rate,) = u
    acceleration = 5 / 7 * (position * tilt_rate**2 - gravity * np.sin(tilt)) - friction * velocity
    return [velocity, acceleration, tilt_rate]


def ball_on_beam(gravity=9.81, friction=0.05):
    return slc.Plant(
        dynamics,
        parameters={"gravity": gravity, "friction": friction},
        states=["position [m]", "velocity [m/s]", "tilt [rad]"],
        inputs=["tilt rate [rad/s]"],
        dt=0.05,  # s
        max_steps=100,
        action_bounds=(-1.0, 1.0),
        start_bounds=([-0.3, -0.1, -0.05], [0.3, 0.1, 0.05]),
        limits=([-0.5, -np.inf, -0.5], [0.5, np.inf, 0.5]),  # the ball falls off at ±0.5 m
        Q=[1 / 0.1**2, 1 / 0.5**2, 1 / 0.3**2],  # one over each tolerable error, squared
        R=[1 / 1.0**2],
    )


gym.register("Plant-v0", ball_on_beam)
