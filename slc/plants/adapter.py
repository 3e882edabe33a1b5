"""The one wrapper through which slc touches any plant."""

import math
import os
import sys
import sysconfig
import traceback
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit

from slc.errors import PlantError
from slc.models.model import Model
from slc.plants import pendulum
from slc.plants.base import CostPlant, NoModelError
from slc.plants.description import Description
from slc.plants.equations import Plant
from slc.plants.regulation import Lqr
from slc.plants.spaces import ActionFitter, check_spaces, field_names, flatten
from slc.plants.wrappers import (
    actions_of,
    known_plant,
    layers,
    model_of,
    refuse_running_statistics,
    regulated,
)

DEFAULT_TIME_LIMIT = 1000
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_OLD_API = (
    "{name} follows the old Gym API. Under Gymnasium's, reset(seed=, options=) returns "
    "(observation, info), and step returns five values: (observation, reward, terminated, "
    "truncated, info). Update the plant, or wrap it with the shimmy package."
)
_OLD_API_SYMPTOMS = ("expected 5, got 4", "keyword argument 'seed'", "keyword argument 'options'")


class NotFiniteError(PlantError):
    """A plant's observation or signal turned NaN or infinite, or its arithmetic overflowed."""


class AdaptedPlant(gym.Env[np.ndarray, np.ndarray]):
    """A user's plant with flat, finite, freshly copied observations, and a time limit.

    It takes flat actions in the plant's units, and fits them to the plant's action space.
    `raw` is the latest observation as the plant gave it.
    """

    def __init__(self, env: Any, max_steps: int | None = None, owned: bool = True) -> None:
        if not isinstance(env, gym.Env):
            old = hasattr(env, "step") and hasattr(env, "action_space")
            raise PlantError(
                f"The plant should be a gymnasium.Env, but is a {type(env).__name__}. "
                + (_OLD_API.format(name="It probably") if old else "")
            )
        self.env, self.owned = env, owned
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        for space in ("observation_space", "action_space"):
            if not hasattr(env, space):
                raise PlantError(f"{self.name} has no {space}.")
        self.plant_observation_space: Any = env.observation_space
        self.plant_action_space: Any = actions_of(env)
        check_spaces(env.observation_space, self.plant_action_space)
        refuse_running_statistics(env)
        self.fit = ActionFitter(self.plant_action_space)
        self.obs_size = gym.spaces.flatdim(env.observation_space)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (self.obs_size,), np.float64)
        self.action_space = gym.spaces.Box(-np.inf, np.inf, self.fit.low.shape, np.float64)

        self._limits = [
            (layer, name, getattr(layer, name))
            for layer in layers(env)
            for kind, name in ((TimeLimit, "_max_episode_steps"), (Plant, "max_steps"))
            if isinstance(layer, kind)
        ]
        self._own_limit = own = min((limit for *_, limit in self._limits), default=None)
        self.has_time_limit = bool(max_steps or own)
        self.max_steps: int = max_steps or own or DEFAULT_TIME_LIMIT
        self.ends_at: int | None = None
        """The step at which the plant reports its own time limit as a termination."""
        self.raw: Any = None
        self.steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        self.steps = 0
        # An inner limit may count other steps than ours do, so it is lifted rather than changed.
        for layer, name, limit in self._limits:
            setattr(layer, name, limit if self.max_steps == self._own_limit else sys.maxsize)
        try:
            if options and "state" in options and pendulum.is_pendulum(self.env):
                result = pendulum.reset_to(self.env, options["state"], seed)
            else:
                result = self.env.reset(seed=seed, **({"options": options} if options else {}))
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                raise PlantError(_OLD_API.format(name=self.name))
            return self._flat(result[0]), result[1]
        except Exception as error:
            raise self._explained(error, "reset") from error

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        return self.step_fitted(self.fit(action))

    def step_fitted(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """`step`, for an action that has been through `fit`."""
        self.steps += 1
        if self.fit.is_index:
            action = int(action)
        try:
            obs, reward, terminated, truncated, info = self.env.step(action)
            signal = reward.item() if isinstance(reward, np.ndarray) else float(reward)
            if not math.isfinite(signal):
                raise self._not_finite("reward", signal)
            ended = bool(truncated) or self.steps >= self.max_steps
            if self.steps == self.ends_at:
                # An episode that goes on shows that it was no time limit after all.
                self.ends_at = self.ends_at if terminated else None
                terminated, ended = False, ended or bool(terminated)
            return self._flat(obs), signal, bool(terminated), ended, info
        except Exception as error:
            raise self._explained(error, "step") from error

    def end_at(self, step: int | None) -> None:
        """From now on, take a termination at this step for a time limit."""
        self.ends_at = step
        if step and not self.has_time_limit:
            self.max_steps, self.has_time_limit = step, True

    def close(self) -> None:
        """Close a plant that slc made. One that the user gave is left open, as it was."""
        for layer, name, limit in self._limits:
            setattr(layer, name, limit)
        if self.owned:
            self.env.close()

    @property
    def model(self) -> Model | None:
        """The plant's model as it stands now. None if it is unknown, or a wrapper changes it."""
        try:
            return model_of(self.env)
        except NoModelError:
            return None

    def require_model(self, purpose: str) -> Model:
        """The model, or an error that says why `purpose`, such as "A proof", cannot have it."""
        try:
            return model_of(self.env)
        except NoModelError as error:
            raise PlantError(
                f"{purpose} needs the equations of {self.name}, but {error}."
            ) from None

    def lqr(self) -> Lqr:
        """The LQR of the plant beneath any of slc's disturbances, or a `PlantError`."""
        try:
            return replace(regulated(self.env).lqr(), plant=self.env)
        except NoModelError as error:
            raise PlantError(f"{self.name} has no LQR of its own: {error}.") from None

    @property
    def description(self) -> Description:
        """That of the innermost plant, whatever its wrappers do."""
        plant = known_plant(self.env)
        return Description() if plant is None else plant.describe()

    def start_state(self, seed: int) -> np.ndarray:
        """The model's state after `reset(seed=seed)`, for a plant that has a model."""
        plant: Any = self.env.unwrapped
        return (plant if isinstance(plant, CostPlant) else pendulum).start_state(seed)

    def cost_sign(self, opt_type: str | None) -> float:
        """The factor that turns this plant's signal into a cost."""
        rewritten = any(isinstance(layer, gym.RewardWrapper) for layer in layers(self.env))
        if self.has_known_cost and not rewritten:
            return -1.0 if isinstance(self.env.unwrapped, CostPlant) else 1.0
        return 1.0 if opt_type == "minimize" else -1.0

    @property
    def has_known_cost(self) -> bool:
        """Whether it is one of our plants or of stable-gym's, whose signals are costs."""
        plant = self.env.unwrapped
        packages = {kind.__module__.partition(".")[0] for kind in type(plant).__mro__}
        return isinstance(plant, CostPlant) or "stable_gym" in packages

    def _flat(self, obs: Any) -> np.ndarray:
        self.raw = obs
        flat = flatten(self.plant_observation_space, obs)
        if len(flat) != self.obs_size:
            raise PlantError(
                f"{self.name} returned an observation of {len(flat)} numbers, "
                f"but its observation space has {self.obs_size}."
            )
        if not math.isfinite(sum(flat.tolist())):  # faster than np.isfinite on a few numbers
            index = int(np.argmin(np.isfinite(flat)))
            names = [str(signal) for signal in self.description.observations]
            names = names if len(names) == len(flat) else field_names(self.plant_observation_space)
            raise self._not_finite(names[index], flat[index])
        return flat

    def _not_finite(self, field: str, value: float) -> PlantError:
        integrated = isinstance(self.env.unwrapped, Plant)
        return NotFiniteError(
            f"{self.name} returned {value} as {field}, at step {self.steps} of an episode."
            + " If its state runs away, give it `limits`." * integrated
        )

    def _explained(self, error: Exception, method: str) -> PlantError:
        if isinstance(error, PlantError):
            return type(error)(str(error))
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        in_a_caller = frame.f_globals.get("__name__", "").startswith(("gymnasium.", __name__))
        if in_a_caller and any(symptom in str(error) for symptom in _OLD_API_SYMPTOMS):
            return PlantError(_OLD_API.format(name=self.name))
        kind = (
            NotFiniteError if isinstance(error, OverflowError | FloatingPointError) else PlantError
        )
        return kind(f"{self.name} failed in {method}: {describe(error)}")


def describe(error: Exception) -> str:
    """An exception from the user's code in one line, with the place there that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), _PACKAGE_FOLDER)
    frame = next((f for f in reversed(frames) if not f.filename.startswith(libraries)), frames[-1])
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})."
