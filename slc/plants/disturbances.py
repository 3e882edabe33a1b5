"""Gymnasium wrappers that disturb a plant. Their randomness follows the seed given to `reset`."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.pendulum import PendulumEnv
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from slc.errors import PlantError, SettingsError
from slc.plants.adapter import layers
from slc.plants.base import CostPlant
from slc.plants.parameters import get_parameter, set_parameter

Env = gym.Env[Any, Any]
_STREAM = 0xD157
TRUE_OBS = "true_observation"
"""The key of `info` under which `ObservationNoise` reports what it hid."""


def can_exceed_limits(env: Env) -> bool:
    """Whether slc knows how to push this plant harder than its actuators can."""
    rescaled = any(isinstance(layer, gym.ActionWrapper) for layer in layers(env))
    plant = env.unwrapped
    return not rescaled and (isinstance(plant, PendulumEnv) or hasattr(plant, "action_disturbance"))


class _Disturbance(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    def __init__(self, env: Env, **arguments: Any) -> None:
        RecordConstructorArgs.__init__(self, **arguments)
        gym.Wrapper.__init__(self, env)
        self.rng = np.random.default_rng()
        self.depth = sum(1 for _ in layers(env))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:  # a stream of its own, so that the plant's starts stay the same
            self.rng = np.random.default_rng([seed, _STREAM, self.depth])
        return self.env.reset(seed=seed, **({"options": options} if options else {}))


class _Push(_Disturbance):
    """Adds to the action after the actuator's limit."""

    def __init__(self, env: Env, **arguments: Any) -> None:
        super().__init__(env, **arguments)
        space: Any = env.action_space
        self.low, self.high = space.low, space.high
        self.plant: Any = env.unwrapped
        self.past_limits = can_exceed_limits(env)

    def pushed(self, action: Any, push: Any) -> Any:
        plant = self.plant
        if not self.past_limits:
            return self.env.step((self.limited(action) + push).astype(self.low.dtype))
        if isinstance(plant, PendulumEnv):
            torque = np.minimum(np.maximum(action, -plant.max_torque), plant.max_torque) + push
            name, value, action = "max_torque", math.inf, torque
        else:
            name, value = "action_disturbance", plant.action_disturbance + push
        usual = getattr(plant, name)
        setattr(plant, name, value)
        try:
            return self.env.step(action)
        finally:
            setattr(plant, name, usual)

    def limited(self, action: Any) -> np.ndarray:
        return np.asarray(np.minimum(np.maximum(action, self.low), self.high))


class ActionImpulse(_Push):
    """Push by `magnitude` during the one step `at` (0 is the first), whatever the actuator does.

    With `either_way`, each episode draws the sign of the push.
    """

    def __init__(self, env: Env, magnitude: ArrayLike, at: int, either_way: bool = False) -> None:
        super().__init__(env, magnitude=magnitude, at=at, either_way=either_way)
        self.magnitude = _fitted("magnitude", magnitude, env.action_space)
        self.at, self.either_way, self.elapsed = _whole("at", at), either_way, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.elapsed = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self.elapsed += 1
        if self.elapsed != self.at + 1:
            return self.env.step(action)
        sign = self.rng.choice((-1, 1)) if self.either_way else 1
        return self.pushed(action, sign * self.magnitude)


class ActionNoise(_Push):
    """Add Gaussian noise of this standard deviation to each action, after the actuator's limit."""

    def __init__(self, env: Env, std: ArrayLike) -> None:
        super().__init__(env, std=std)
        self.std = _fitted("std", std, env.action_space)

    def step(self, action: Any) -> Any:
        return self.pushed(action, self.std * self.rng.standard_normal(self.std.shape))


class ActuatorGain(_Push):
    """The actuator delivers `gain` times what it should."""

    def __init__(self, env: Env, gain: ArrayLike) -> None:
        super().__init__(env, gain=gain)
        self.excess = _fitted("gain", gain, env.action_space) - 1

    def step(self, action: Any) -> Any:
        return self.pushed(action, self.excess * self.limited(action))


class ActuatorDelay(_Disturbance):
    """Each action arrives `steps` late. Until the first does, the actuator idles.

    Idle is the plant's equilibrium action if it has one, or else the action nearest to zero.
    """

    def __init__(self, env: Env, steps: int) -> None:
        super().__init__(env, steps=steps)
        space: Any = env.action_space
        self.steps = _whole("steps", steps)
        known = isinstance(env.unwrapped, CostPlant) and can_exceed_limits(env)
        idle = getattr(env.unwrapped, "equilibrium_action", 0.0) if known else 0.0
        self.idle = np.clip(idle, space.low, space.high).astype(space.dtype)
        self.waiting: deque[np.ndarray] = deque()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.waiting.clear()
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self.waiting.append(np.array(action))
        due = len(self.waiting) > self.steps
        return self.env.step(self.waiting.popleft() if due else self.idle.copy())


class ObservationNoise(_Disturbance):
    """Add Gaussian noise of this standard deviation to what the controller sees."""

    def __init__(self, env: Env, std: ArrayLike) -> None:
        super().__init__(env, std=std)
        space = env.observation_space
        if not isinstance(space, gym.spaces.Box):
            raise PlantError(
                f"Observation noise needs observations in a Box, but they are in {space}."
            )
        self.std = _fitted("std", std, space)
        self.dtype: Any = np.result_type(space.low, np.float32)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, space.shape, self.dtype)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = super().reset(seed=seed, options=options)
        return self._noisy(obs), {TRUE_OBS: obs} | info

    def step(self, action: Any) -> Any:
        obs, *rest, info = self.env.step(action)
        return self._noisy(obs), *rest, {TRUE_OBS: obs} | info

    def _noisy(self, obs: Any) -> np.ndarray:
        return np.asarray(obs + self.std * self.rng.standard_normal(self.std.shape), self.dtype)


class ChangedParameter(_Disturbance):
    """The plant's attribute `name` has this value, only while this wrapper resets or steps it."""

    def __init__(self, env: Env, name: str, value: Any) -> None:
        super().__init__(env, name=name, value=value)
        get_parameter(env, name)
        self.name, self.value = name, value

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        with self._changed():
            return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        with self._changed():
            return self.env.step(action)

    @contextmanager
    def _changed(self) -> Iterator[None]:
        usual = get_parameter(self.env, self.name)
        set_parameter(self.env, self.name, self.value)
        try:
            yield
        finally:
            set_parameter(self.env, self.name, usual)


def _fitted(name: str, value: ArrayLike, space: gym.Space[Any]) -> np.ndarray:
    shape = space.shape or ()
    try:
        return np.broadcast_to(np.asarray_chkfinite(value, float), shape)
    except (TypeError, ValueError):
        raise SettingsError(
            f"{name} should be a finite number, or an array of shape {shape}, not {value!r}."
        ) from None


def _whole(name: str, value: Any) -> int:
    if not (isinstance(value, int | float | np.integer) and value >= 0 and value % 1 == 0):
        raise SettingsError(f"{name} should be a whole number of steps from 0, not {value!r}.")
    return int(value)
