"""From what a user passes as `env` to as many plants as are needed."""

import importlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from slc.errors import PlantError, SlcError
from slc.plants.adapter import AdaptedPlant, describe

_STAND_INS = (
    " slc bundles three of stable-gym's plants: slc/CartPoleCost-v1, slc/Oscillator-v1 and "
    "slc/OscillatorComplicated-v1."
)


class PlantSource:
    """Makes adapted plants from an id, a function, an instance, or a vector environment."""

    def __init__(
        self, env: Any, env_kwargs: Mapping[str, Any] | None = None, max_steps: int | None = None
    ) -> None:
        self.id = env.strip() if isinstance(env, str) else None
        self.max_steps = max_steps
        self.is_instance = isinstance(env, gym.Env)
        self.vectorization_mode = "async" if isinstance(env, AsyncVectorEnv) else "sync"
        kwargs = dict(env_kwargs or {})
        self.makers: list[Callable[[], Any]]
        self._in_use = [e.unwrapped for e in env.envs] if isinstance(env, SyncVectorEnv) else []
        if self.id is not None:
            self.makers = [partial(gym.make, _find(self.id), disable_env_checker=True, **kwargs)]
        elif kwargs and not callable(env):
            raise PlantError("env_kwargs cannot change a plant that is already made.")
        elif isinstance(env, SyncVectorEnv | AsyncVectorEnv):
            # Fresh copies, reset by us, so that the autoreset mode cannot matter.
            self.makers = list(env.env_fns)
        elif isinstance(env, VectorEnv):
            raise PlantError(
                f"slc cannot step the plants of a {type(env).__name__} one episode at a time. "
                "Pass a function that makes one plant, with num_envs=N."
            )
        else:
            self.makers = [partial(env, **kwargs) if callable(env) else lambda: env]

    def make(self, index: int = 0) -> AdaptedPlant:
        try:
            env = self.makers[index % len(self.makers)]()
        except SlcError:
            raise
        except Exception as error:
            hint = _STAND_INS if "No module named 'stable_gym'" in str(error) else ""
            raise PlantError(
                f"Could not make {self.id or 'the plant'}: {describe(error)}{hint}"
            ) from error
        if any(getattr(env, "unwrapped", None) is plant for plant in self._in_use):
            raise PlantError(
                "Each function of the vector environment should make a new plant at each call."
            )
        try:
            return AdaptedPlant(env, self.max_steps, owned=not self.is_instance)
        except PlantError:
            if isinstance(env, gym.Env) and not self.is_instance:
                env.close()
            raise

    def copies(self, count: int, first: AdaptedPlant | None = None) -> list[AdaptedPlant]:
        """This many separate plants, or just one if the source always gives the same plant."""
        with ExitStack() as on_error:
            plants = [first or on_error.enter_context(self.make())]
            while len(plants) < count and not self.is_instance:
                plant = on_error.enter_context(self.make(len(plants)))
                if plant.env.unwrapped is plants[0].env.unwrapped:
                    break
                plants.append(plant)
            on_error.pop_all()
        return plants


def _find(name: str) -> EnvSpec:
    """The registry's entry, which unlike an id also works in a worker process."""
    module, _, env_id = name.rpartition(":")
    if module == "stable_gym" and importlib.util.find_spec(module) is None:
        module, env_id = "", f"slc/{env_id}"
    if module:
        import_from_working_folder(module)
    known = {key.lower(): key for key in gym.registry}
    env_id = env_id if env_id in gym.registry else known.get(env_id.lower(), env_id)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an error that says the same follows
            return gym.spec(env_id)
    except gym.error.Error as error:
        ours = known.get(f"slc/{env_id.lower()}")
        own = "" if module else f" If your own module registers it, give env as 'module:{env_id}'."
        advice = f"Did you mean {ours!r}?" if ours else f"{error}{own}"
        raise PlantError(f"Unknown plant {name!r}. {advice}") from None


def import_from_working_folder(module: str) -> ModuleType:
    """Import a user's module. An installed command would not look in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        importlib.invalidate_caches()
        return importlib.import_module(module)
    except Exception as error:
        problem = f"{error}." if isinstance(error, ModuleNotFoundError) else describe(error)
        raise PlantError(f"Could not import {module!r}: {problem}") from error
