"""Reading and changing a physical parameter, through any wrappers."""

import numbers
from typing import Any

import gymnasium as gym
import numpy as np

from slc.errors import unknown


def get_parameter(env: gym.Env[Any, Any], name: str) -> Any:
    """The attribute `name` of the innermost plant."""
    plant = env.unwrapped
    if not hasattr(plant, name):
        numeric = (numbers.Real, np.ndarray)
        known = [k for k, v in vars(plant).items() if isinstance(v, numeric) and k[0] != "_"]
        raise unknown(f"parameter of {type(plant).__name__}", name, known)
    return getattr(plant, name)


def set_parameter(env: gym.Env[Any, Any], name: str, value: Any) -> None:
    """Change it. A plain `env.mass = 2` would only mark the outermost wrapper."""
    get_parameter(env, name)
    setattr(env.unwrapped, name, value)
