"""From what a user passes as `env` to as many plants as are needed."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from slc.errors import PlantError, SlcError
from slc.plants.adapter import AdaptedPlant, describe
from slc.plants.lookup import find_plant

_STAND_INS = (
    " slc bundles three of stable-gym's plants: slc/CartPoleCost-v1, slc/Oscillator-v1 and "
    "slc/OscillatorComplicated-v1."
)


class PlantSource:
    """Makes adapted plants from a name, a function, an instance, or a vector environment."""

    def __init__(
        self, env: Any, env_kwargs: Mapping[str, Any] | None = None, max_steps: int | None = None
    ) -> None:
        self.id = env.strip() if isinstance(env, str) else None
        env = env if self.id is None else find_plant(self.id)
        self.max_steps = max_steps
        self.ends_at: int | None = None
        """For each plant that is made from now on: see `AdaptedPlant.end_at`."""
        self.is_instance = isinstance(env, gym.Env)
        self.vectorization_mode = "async" if isinstance(env, AsyncVectorEnv) else "sync"
        self.keywords = kwargs = dict(env_kwargs or {})
        self.replaced = {k: repr(v) for k, v in _fixed(env).items() if k in kwargs}
        """The plant's own values of the keywords that `env_kwargs` overrides."""
        self.makers: list[Callable[[], Any]]
        self._in_use = [e.unwrapped for e in env.envs] if isinstance(env, SyncVectorEnv) else []
        if isinstance(env, EnvSpec):
            self.makers = [partial(gym.make, env, disable_env_checker=True, **kwargs)]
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
            plant = AdaptedPlant(env, self.max_steps, owned=not self.is_instance)
        except PlantError:
            if isinstance(env, gym.Env) and not self.is_instance:
                env.close()
            raise
        plant.end_at(self.ends_at)
        return plant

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


def keywords_for(
    env: Any, own: str | None, keywords: Mapping[str, Any], replaced: Mapping[str, str] | None
) -> dict[str, Any]:
    """The part of a run's `env_kwargs` that applies to `env`, however that names the run's plant.

    Args:
        own: The name that the run was given, if any.
        replaced: Its source's `replaced`. A plant that fixes a keyword at another value than that
            is meant to differ from the run's, and keeps it. None overrides whatever is fixed.
    """
    if not keywords or (isinstance(env, str) and env.strip() == own):
        return dict(keywords)
    given = find_plant(env) if isinstance(env, str) else env
    maker = given
    if isinstance(given, EnvSpec):
        maker, trained = _creator(given), None
        with suppress(PlantError):  # its module may have been renamed since
            trained = own and find_plant(own)
        if isinstance(trained, EnvSpec) and trained.id == given.id:
            return dict(keywords)
        if isinstance(trained, EnvSpec) and _creator(trained) != maker:
            return {}
    meant = {
        k for k, v in _fixed(given).items() if replaced is not None and replaced.get(k) != repr(v)
    }
    applied = {name: value for name, value in keywords.items() if name not in meant}
    try:
        # Partly, since a decorator may fill arguments that the signature still shows.
        inspect.signature(maker).bind_partial(**applied)
    except TypeError:
        return {}
    return applied


def _fixed(env: Any) -> Mapping[str, Any]:
    if isinstance(env, EnvSpec):
        return env.kwargs
    return env.keywords if isinstance(env, partial) else {}


def _creator(spec: EnvSpec) -> Any:
    entry = spec.entry_point
    return load_env_creator(entry) if isinstance(entry, str) else entry
