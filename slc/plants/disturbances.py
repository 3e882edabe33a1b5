"""Gymnasium wrappers that disturb a plant. Their randomness follows the seed given to `reset`."""

from collections import deque
from functools import partial
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike
from pydantic import AfterValidator

from slc.algos.fields import Count, valid
from slc.errors import PlantError
from slc.plants import pendulum
from slc.plants.base import CostPlant
from slc.plants.parameters import changed, get_parameter
from slc.plants.spaces import ActionFitter, is_discrete
from slc.plants.wrappers import Disturbance, actions_of, layers

Env = gym.Env[Any, Any]
_STREAM = 0xD157
TRUE_OBS = "true_observation"
"""The key of `info` under which `ObservationNoise` reports what it hid."""


def can_exceed_limits(env: Env) -> bool:
    """Whether slc knows how to push this plant harder than its actuators can."""
    rescaled = any(isinstance(layer, gym.ActionWrapper) for layer in layers(env))
    plant = env.unwrapped
    return not rescaled and (pendulum.is_pendulum(env) or hasattr(plant, "action_disturbance"))


def _idle_action(env: Env) -> np.ndarray:
    """The plant's equilibrium action if it has one, or else the action nearest to zero."""
    space: Any = actions_of(env)
    known = isinstance(env.unwrapped, CostPlant) and can_exceed_limits(env)
    idle = getattr(env.unwrapped, "equilibrium_action", 0.0) if known else 0.0
    return ActionFitter(space)(np.ravel(np.broadcast_to(idle, space.shape)))


class _Disturbance(Disturbance, RecordConstructorArgs):
    def __init__(self, env: Env, **arguments: Any) -> None:
        RecordConstructorArgs.__init__(self, **arguments)
        gym.Wrapper.__init__(self, env)
        self.rng = np.random.default_rng()
        self.depth = sum(1 for _ in layers(env))

    def stream(self, seed: int) -> np.random.Generator:
        """One of its own, so that the plant's starts stay the same."""
        return np.random.default_rng([seed, _STREAM, self.depth])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.rng = self.stream(seed)
        return self.env.reset(seed=seed, **({"options": options} if options else {}))


class _Push(_Disturbance):
    """Adds to the action after the actuator's limit."""

    def __init__(self, env: Env, **arguments: Any) -> None:
        super().__init__(env, **arguments)
        space: Any = actions_of(env)
        if is_discrete(space):
            raise PlantError(
                f"{type(self).__name__} adds to an action, and those in {space} are choices. "
                "Try a delay, sensor noise or a changed parameter."
            )
        self.low, self.high = space.low, space.high
        self.plant: Any = env.unwrapped
        self.past_limits = can_exceed_limits(env)

    def pushed(self, action: Any, push: Any) -> Any:
        plant = self.plant
        if not self.past_limits:
            return self.env.step((self.limited(action) + push).astype(self.low.dtype))
        if pendulum.is_pendulum(plant):
            return pendulum.pushed_step(self.env, action, push)
        with changed(plant, "action_disturbance", plant.action_disturbance + push):
            return self.env.step(action)

    def limited(self, action: Any) -> np.ndarray:
        return np.asarray(np.minimum(np.maximum(action, self.low), self.high))


class ActionImpulse(_Push):
    """Push by `magnitude` during the one step `at` (0 is the first), whatever the actuator does.

    With `either_way`, each episode draws the sign of the push.
    """

    def __init__(self, env: Env, magnitude: ArrayLike, at: int, either_way: bool = False) -> None:
        super().__init__(env, magnitude=magnitude, at=at, either_way=either_way)
        self.magnitude = _fitted("magnitude", magnitude, env.action_space)
        self.at, self.either_way, self.elapsed = valid("at", at, Count), either_way, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.elapsed = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self.elapsed += 1
        if self.elapsed != self.at + 1:
            return self.env.step(action)
        return self.pushed(action, self.sign(self.rng) * self.magnitude)

    def sign(self, rng: np.random.Generator) -> int:
        return int(rng.choice((-1, 1))) if self.either_way else 1


class ActionNoise(_Push):
    """Add Gaussian noise of this standard deviation to each action, after the actuator's limit."""

    def __init__(self, env: Env, std: ArrayLike) -> None:
        super().__init__(env, std=std)
        self.std = _fitted("std", std, env.action_space)

    def step(self, action: Any) -> Any:
        return self.pushed(action, self.std * self.rng.standard_normal(self.std.shape))


class ActuatorGain(_Push):
    """The actuator delivers `gain` times what it should, counted from its idle action.

    Idle is the plant's equilibrium action if it has one, or else the action nearest to zero.
    """

    def __init__(self, env: Env, gain: ArrayLike) -> None:
        super().__init__(env, gain=gain)
        self.excess = _fitted("gain", gain, env.action_space) - 1
        self.idle = _idle_action(env)

    def step(self, action: Any) -> Any:
        return self.pushed(action, self.excess * (self.limited(action) - self.idle))


class ActuatorDelay(_Disturbance):
    """Each action arrives `steps` late. Until the first does, the actuator idles."""

    def __init__(self, env: Env, steps: int) -> None:
        super().__init__(env, steps=steps)
        self.steps, self.idle = valid("steps", steps, Count), _idle_action(env)
        self.waiting: deque[np.ndarray] = deque()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.waiting.clear()
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self.waiting.append(np.array(action))
        due = len(self.waiting) > self.steps
        late = self.waiting.popleft() if due else self.idle.copy()
        return self.env.step(int(late) if isinstance(action, int) else late)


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
        with changed(self.env, self.name, self.value):
            return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        with changed(self.env, self.name, self.value):
            return self.env.step(action)


def _fitted(name: str, value: ArrayLike, space: gym.Space[Any]) -> np.ndarray:
    kind = Annotated[Any, AfterValidator(partial(_spread, space.shape or ()))]
    return np.asarray(valid(name, value, kind))


def _spread(shape: tuple[int, ...], value: Any) -> np.ndarray:
    try:
        return np.broadcast_to(np.asarray_chkfinite(value, float), shape)
    except (TypeError, ValueError):
        raise ValueError(f"should be a finite number, or an array of shape {shape}") from None
