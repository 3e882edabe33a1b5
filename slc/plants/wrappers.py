"""Which wrappers leave a plant as it is, and what is known of the plant beneath them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from slc.errors import PlantError
from slc.models.model import Model
from slc.models.tracing import trace
from slc.plants import pendulum
from slc.plants.base import CostPlant, NoModelError, overrides
from slc.plants.labels import Labels
from slc.plants.regulation import RegulatedPlant
from slc.plants.watching import passes_on

Env = gym.Env[Any, Any]
_SILENT = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.ClipAction,
    wrappers.FlattenObservation,
    gym.Wrapper,
)
_ONLY_WATCH = (
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
    *_SILENT,
)
_MAPPINGS: tuple[tuple[type, str, str], ...] = (
    (gym.ObservationWrapper, "observation", "observation_space"),
    (gym.ActionWrapper, "action", "action_space"),
    (gym.RewardWrapper, "reward", ""),
)


class Disturbance(gym.Wrapper[Any, Any, Any, Any]):
    """A wrapper that upsets a plant, and leaves its states, units and goal as they are."""


def layers(env: Env) -> Iterator[Env]:
    """An environment's wrappers from the outside in, then the plant itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def actions_of(env: Env) -> gym.Space[Any]:
    """The action space. `ClipAction` hides the actuator's bounds, so this looks beneath it."""
    for layer in layers(env):
        if isinstance(layer, wrappers.ClipAction):
            return actions_of(layer.env)
        if not isinstance(layer, gym.Wrapper) or isinstance(layer, gym.ActionWrapper):
            break
        if layer.action_space is not layer.env.action_space:
            break
    return env.action_space


def refuse_running_statistics(env: Env) -> None:
    for layer in layers(env):
        keeps = any(type(value).__name__ == "RunningMeanStd" for value in vars(layer).values())
        if keeps and getattr(layer, "update_running_mean", True):
            raise PlantError(
                f"{type(layer).__name__} scales by running statistics, which differ in each copy "
                "of the plant and would be missing from an export. Remove it: slc scales "
                "observations and rewards by itself, and keeps that scaling with the controller."
            )


def changes_nothing(wrapper: Env) -> bool:
    """Whether a plant with a model behaves under this wrapper as it does without."""
    kind = next(kind for kind in _ONLY_WATCH if isinstance(wrapper, kind))
    for base, method, space in _MAPPINGS:
        if kind is gym.Wrapper and isinstance(wrapper, base):
            size = np.prod(getattr(wrapper, space).shape or 1, dtype=int) if space else 1
            own = set(overrides(wrapper, base)) - {method}
            return not own and _same_actions(wrapper) and _is_identity(wrapper, method, int(size))
    added = [vars(own) for own in type(wrapper).__mro__ if own not in kind.__mro__]
    return (kind is not gym.Wrapper or _same_actions(wrapper)) and all(
        name in ("step", "reset")
        and name not in vars(wrapper)
        and all(passes_on(methods[name]) for methods in added if name in methods)
        for name in overrides(wrapper, kind)
    )


def _same_actions(wrapper: Any) -> bool:
    return bool(wrapper.action_space == wrapper.env.action_space)


def _is_identity(wrapper: Env, method: str, size: int) -> bool:
    def call(seen: Callable[[Any], Any], values: Any) -> Any:
        return seen(getattr(wrapper, method))(values[0] if method == "reward" else values)

    program = trace(call, [np.random.default_rng(0).normal(size=(4, size))], size).program
    return program is not None and program.outputs == tuple(f"v{i}" for i in range(size))


def is_watched(env: Env) -> bool:
    """Whether a wrapper records or shows episodes, so that they must be played on the plant."""
    *outer, plant = layers(env)
    return plant.render_mode == "human" or any(
        type(wrapper) not in _SILENT and not isinstance(wrapper, Disturbance) for wrapper in outer
    )


def known_plant(env: Env) -> CostPlant | None:
    """The innermost plant if it is one of slc's, or slc's own version of it."""
    plant = env.unwrapped
    if pendulum.is_pendulum(plant):
        return pendulum.Pendulum(plant)
    return plant if isinstance(plant, CostPlant) else None


def _beneath(env: Env, *passed: type) -> CostPlant:
    *outer, inner = layers(env)
    plant = known_plant(inner)
    if plant is None:
        raise NoModelError("it is neither an slc.Plant nor a plant that slc knows")
    for wrapper in outer:
        if not (isinstance(wrapper, passed) or changes_nothing(wrapper)):
            raise NoModelError(f"its wrapper {type(wrapper).__name__} may change what it does")
    return plant


def model_of(env: Env) -> Model:
    """The model of a plant and its wrappers together, or a `NoModelError`."""
    return _beneath(env).find_model()


def regulated(env: Env) -> RegulatedPlant:
    """The plant that an LQR for this environment is designed on, or a `NoModelError`."""
    plant = _beneath(env, Disturbance)
    if not isinstance(plant, RegulatedPlant):
        raise NoModelError("it has no equilibrium to be held at")
    if own := {"step", "observe"}.intersection(plant.overridden()):
        raise NoModelError(f"{type(env.unwrapped).__name__} has its own {min(own)}")
    return plant


def labels_of(env: Env) -> Labels:
    """The plant's names and units, but for the signals that a wrapper changes."""
    *outer, inner = layers(env)
    plant = known_plant(inner)
    labels = Labels() if plant is None else Labels.of(plant.describe())
    others = [w for w in outer if not (isinstance(w, Disturbance) or changes_nothing(w))]
    if any(isinstance(w, gym.ObservationWrapper) for w in others):
        labels = replace(labels, observations=(), limits=())
    if any(isinstance(w, gym.ActionWrapper) for w in others):
        labels = replace(labels, inputs=(), goal_action=None)
    return labels
