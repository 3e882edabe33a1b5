"""config.json: what a run is, apart from what it has learned."""

import dataclasses
import inspect
import json
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from slc.algos.core import Core
from slc.algos.networks import Perceptrons
from slc.algos.policy import Frame
from slc.algos.scaling import Scaling
from slc.algos.settings import Settings, checked
from slc.atomic import atomic_file
from slc.backends import backend_name
from slc.errors import RunFolderError, SettingsError
from slc.plants import spaces
from slc.plants.phi import stored_phi
from slc.plants.source import PlantSource
from slc.registry import Algorithm, find_algorithm

FORMAT = 1
CONFIG = "config.json"
ADDED_SETTINGS: dict[str, Any] = {"core": None}
"""For each setting that older runs do not list, the value that they trained with in effect.

Not its default, which may be tuned: an old run must act and resume as it did.
"""
_PACKAGES = ("slc-rl", "numpy", "gymnasium", "tensorflow", "keras", "torch")


@dataclass(frozen=True)
class Config:
    algorithm: Algorithm
    backend: str
    settings: Settings
    """The algorithm's settings, with every automatic choice made."""
    env: str | None
    """The plant's id, if it was given as one."""
    plant_name: str
    observation_space: gym.Space[Any]
    action_space: gym.spaces.Box
    cost_sign: float
    """The factor that turns the plant's signal into a cost."""
    actor_critic: str | None = None
    """The name of a custom network's class."""
    ac_kwargs: dict[str, Any] | None = None
    """Its keywords, or None if JSON cannot hold them."""
    phi_sample: dict[str, Any] | None = None
    """Some observations, and a custom Φ's values at them."""
    core: Core | None = None

    @property
    def obs_size(self) -> int:
        return gym.spaces.flatdim(self.observation_space)

    @property
    def action_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return spaces.action_bounds(self.action_space)

    @property
    def seed(self) -> int:
        assert self.settings.seed is not None
        return self.settings.seed

    def frame(self, scaling: Scaling) -> Frame:
        return Frame(scaling, spaces.is_whole(self.action_space), self.core)

    def first_seed(self, purpose: str) -> int:
        """Where the reset seeds of "training", "test" or "check" episodes begin.

        The blocks lie apart from each other, and from the small seeds that users evaluate on.
        """
        block = ("training", "test", "check").index(purpose)
        offset = np.random.default_rng([self.seed, block]).integers(2**27)
        return int((block + 1) * 2**29 + offset)

    def plant_source(self, env: Any) -> PlantSource:
        """This plant, or else the run's. The run's id, or its function, gets its `env_kwargs`."""
        env, keywords = self.env if env is None else env, self.settings.env_kwargs
        if env is None:
            raise SettingsError(
                f"{self.plant_name} was given as a function or an instance. Pass it again as env."
            )
        if self.env is None and callable(env):
            fixed = env.keywords if isinstance(env, partial) else {}
            keywords = {name: value for name, value in keywords.items() if name not in fixed}
            try:
                # Partly, since a decorator may fill arguments that the signature still shows.
                inspect.signature(env).bind_partial(**keywords)
            except TypeError:
                keywords = {}
        elif env != self.env:
            keywords = {}
        return PlantSource(env, keywords, self.settings.max_ep_len)

    def built_in_networks(self) -> Perceptrons:
        return self.algorithm.networks(self.settings, self.core, self.obs_size, *self.action_bounds)


def write_config(folder: Path, config: Config) -> None:
    settings = {
        f.name: getattr(config.settings, f.name) for f in dataclasses.fields(config.settings)
    }
    if "phi" in settings:
        settings["phi"] = stored_phi(settings["phi"])
    if settings["start_policy"] is not None:
        settings["start_policy"] = str(settings["start_policy"])
    data = {
        "format": FORMAT,
        "algorithm": config.algorithm.name,
        "backend": config.backend,
        "seed": settings["seed"],
        "env": config.env,
        "plant_name": config.plant_name,
        "cost_sign": config.cost_sign,
        "actor_critic": config.actor_critic,
        "ac_kwargs": config.ac_kwargs,
        "phi_sample": config.phi_sample,
        "core": config.core and {k: v.tolist() for k, v in config.core.arrays().items()},
        "settings": settings,
        "observation_space": spaces.to_json(config.observation_space),
        "action_space": spaces.to_json(config.action_space),
        "versions": _versions(),
    }
    with atomic_file(folder / CONFIG) as file:
        file.write(json.dumps(data, indent=2, ensure_ascii=False).encode() + b"\n")


def read_json(folder: Path) -> dict[str, Any]:
    """The contents of a folder's config.json, whoever wrote it."""
    path = folder / CONFIG
    if not path.is_file():
        reason = f"it has no {CONFIG}" if folder.is_dir() else "there is no such folder"
        raise RunFolderError(f"{folder} is not a run: {reason}.")
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise RunFolderError(f"{path} is damaged: {error}.") from error
    if not isinstance(data, dict):
        raise RunFolderError(f"{path} is not the config of a run.")
    return data


def read_config(folder: Path) -> Config:
    data, path = read_json(folder), folder / CONFIG
    if not isinstance(data.get("format"), int):
        raise RunFolderError(
            f"{path} has no format version, so slc did not write it. A PyTorch run of "
            "stable-learning-control can be loaded, or given to a new run as start_policy."
        )
    if data["format"] > FORMAT:
        raise RunFolderError(
            f"{path} has format {data['format']}, but this release reads up to {FORMAT}. "
            "Upgrade slc."
        )
    try:
        algorithm = find_algorithm(data["algorithm"])
        return Config(
            algorithm,
            backend_name(data["backend"]),
            _settings(algorithm, data["settings"], path),
            data["env"],
            data["plant_name"],
            spaces.from_json(data["observation_space"]),
            spaces.from_json(data["action_space"]),
            float(data["cost_sign"]),
            data["actor_critic"],
            data["ac_kwargs"],
            data.get("phi_sample"),
            Core.from_arrays(data["core"]) if data.get("core") else None,
        )
    except (KeyError, TypeError, ValueError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise RunFolderError(f"{path} is damaged: {problem}.") from error


def _settings(algorithm: Algorithm, stored: dict[str, Any], path: Path) -> Settings:
    names = {field.name for field in dataclasses.fields(algorithm.family.settings)}
    values = {name: value for name, value in ADDED_SETTINGS.items() if name in names} | stored
    if strange := sorted(values.keys() - names):
        raise RunFolderError(
            f"{path} has the setting {strange[0]!r}, which this release does not know. "
            "If a later release wrote it, upgrade slc."
        )
    if missing := sorted(names - values.keys()):
        raise KeyError(missing[0])
    return checked(algorithm.family.settings, values)


@cache
def _versions() -> dict[str, str]:
    found = (d for name in _PACKAGES for d in metadata.distributions(name=name))
    return {distribution.name: distribution.version for distribution in found}
