"""The bundled plants, plants from equations, and the one place where any plant is adapted."""

import gymnasium as gym

from slc.plants.cartpole import CartPoleCost
from slc.plants.equations import Plant
from slc.plants.oscillator import Oscillator, OscillatorComplicated
from slc.plants.parameters import get_parameter, set_parameter

__all__ = [
    "CartPoleCost",
    "Oscillator",
    "OscillatorComplicated",
    "Plant",
    "get_parameter",
    "set_parameter",
]

for _name, _limit in (("CartPoleCost", 250), ("Oscillator", 400), ("OscillatorComplicated", 400)):
    gym.register(f"slc/{_name}-v1", f"slc.plants:{_name}", max_episode_steps=_limit)
