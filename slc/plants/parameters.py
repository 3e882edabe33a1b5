"""Reading and changing a physical parameter, through any wrappers."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from slc.errors import unknown


def get_parameter(env: gym.Env[Any, Any], name: str) -> Any:
    """The attribute `name` of the innermost plant."""
    plant = env.unwrapped
    if name in _shadowed(plant):
        return _shadowed(plant)[name]
    if not hasattr(plant, name):
        numeric = (numbers.Real, np.ndarray)
        known = [k for k, v in vars(plant).items() if isinstance(v, numeric) and k[0] != "_"]
        raise unknown(f"parameter of {type(plant).__name__}", name, known)
    return getattr(plant, name)


def set_parameter(env: gym.Env[Any, Any], name: str, value: Any) -> None:
    """Change it. A plain `env.mass = 2` would only mark the outermost wrapper."""
    get_parameter(env, name)
    if name in _shadowed(env.unwrapped):
        _shadowed(env.unwrapped)[name] = value
    else:
        setattr(env.unwrapped, name, value)


@contextmanager
def changed(env: gym.Env[Any, Any], name: str, value: Any) -> Iterator[None]:
    """Change it for a while."""
    usual = get_parameter(env, name)
    set_parameter(env, name, value)
    try:
        yield
    finally:
        set_parameter(env, name, usual)


def _shadowed(plant: gym.Env[Any, Any]) -> dict[str, Any]:
    """The parameters of a `Plant` whose names, such as R, it also uses for itself."""
    found: dict[str, Any] = vars(plant).get("shadowed_parameters", {})
    return found
