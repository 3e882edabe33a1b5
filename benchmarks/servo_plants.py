"""Plants with setpoints, uncertain parameters, and only the sensors that they would really have."""

import numpy as np

import slc
from benchmarks import plants


def _with(plant, **changes):
    """One of benchmarks/plants.py, with other keywords."""
    keywords = {
        "parameters": plant.parameters,
        "dt": plant.dt,
        "max_steps": plant.max_steps,
        "action_bounds": (plant.action_space.low, plant.action_space.high),
        "start_bounds": (plant.start_low, plant.start_high),
        "limits": plant.limits,
        "equilibrium": plant.equilibrium,
        "Q": plant.Q,
        "R": plant.R,
        "states": [str(signal) for signal in plant.states],
        "inputs": [str(signal) for signal in plant.inputs],
        "angles": plant.angles,
    }
    return slc.Plant(plant.dynamics, **keywords | changes)


def motor(x, u, J, b, K, R, L, load):
    _, speed, current = x
    return [speed, (K * current - b * speed - load) / J, (u[0] - R * current - K * speed) / L]


def dc_servo(**changes):
    """It measures only its angle, under an unknown load and with J, K and R each 20% off."""
    keywords = {
        "parameters": {"J": 1e-3, "b": 1e-3, "K": 0.1, "R": 2.0, "L": 0.02, "load": 0.0},
        "states": ["angle [rad]", "speed [rad/s]", "current [A]"],
        "inputs": ["voltage [V]"],
        "dt": 0.02,
        "action_bounds": (-24, 24),
        "start_bounds": ([-1, -5, -1], [1, 5, 1]),
        "Q": [1 / 0.1**2, 1 / 10**2, 1 / 5**2],
        "R": [1 / 12**2],
        "setpoints": {"angle": (-2, 2)},
        "uncertain": {
            "J": (8e-4, 1.2e-3),
            "K": (0.08, 0.12),
            "R": (1.6, 2.4),
            "load": (-0.15, 0.15),
        },
        "rate_limit": 200,
        "measured": ["angle"],
    }
    return slc.Plant(motor, **keywords | changes)


def reactor(**changes):
    """It measures only its temperature. Its open loop is stable below 335 K, and unstable above."""
    keywords = {
        "states": ["concentration [mol/l]", "temperature [K]"],
        "inputs": ["coolant [K]"],
        "setpoints": {"temperature": (325, 360)},
        "uncertain": {"heating": (199, 219), "cooling": (1.9, 2.3)},
        "measured": ["temperature"],
    }
    return _with(plants.reactor(), **keywords | changes)


def levitator(**changes):
    """It measures its gap and its current, and its mass is 20% off."""
    keywords = {
        "states": ["gap [m]", "velocity [m/s]", "current [A]"],
        "inputs": ["voltage [V]"],
        "setpoints": {"gap": (0.005, 0.015)},
        "uncertain": {"mass": (0.04, 0.06)},
        "measured": ["gap", "current"],
        "max_steps": 200,
    }
    return _with(plants.levitator(), **keywords | changes)


def swing_up(**changes):
    """It measures its position and its angle, with noise of 1 mm and 2 mrad."""
    keywords = {"measured": ["position", "angle"], "noise": [1e-3, 2e-3]}
    return _with(plants.swing_up(), **keywords | changes)


def balance(**changes):
    """The same, from starts near upright."""
    spread = np.array([0.5, 0.2, 0.15, 0.2])
    return swing_up(**{"start_bounds": (-spread, spread)} | changes)
