"""config.json: what a run is, apart from what it has learned."""

import dataclasses
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from pydantic import (
    GetPydanticSchema,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
)

from slc.algos.core import Core
from slc.algos.networks import Perceptrons
from slc.algos.policy import Frame
from slc.algos.scaling import Scaling
from slc.algos.settings import Settings, checked
from slc.atomic import atomic_file
from slc.backends import backend_name
from slc.errors import RunFolderError, SettingsError
from slc.models.estimator import Estimator
from slc.plants import spaces
from slc.plants.labels import Labels
from slc.plants.lookup import find_plant, is_safe_to_call
from slc.plants.phi import stored_phi
from slc.plants.source import PlantSource, keywords_for
from slc.registry import Algorithm, find_algorithm

FORMAT = 1
CONFIG = "config.json"
ADDED_SETTINGS: dict[str, Any] = {
    "core": None,
    "entropy_share": 0.6,
    "goal": None,
    "goal_action": None,
    "persistence": 0.0,
}
"""For each setting that older runs do not list, the value that they trained with in effect.

Not its default, which may be tuned: an old run must act and resume as it did.
"""
_PACKAGES = ("slc-rl", "numpy", "gymnasium", "tensorflow", "keras", "torch")


def stored_settings(settings: Settings) -> dict[str, Any]:
    """As JSON holds them."""
    values = {f.name: getattr(settings, f.name) for f in dataclasses.fields(settings)}
    if "phi" in values:
        values["phi"] = stored_phi(values["phi"])
    return values | {"start_policy": settings.start_policy and str(settings.start_policy)}


def _read_settings(stored: Any, info: ValidationInfo) -> Settings:
    if "algorithm" not in info.data or not isinstance(stored, dict):
        raise ValueError("should be the settings of an algorithm")
    kind = info.data["algorithm"].family.settings
    names = {field.name for field in dataclasses.fields(kind)}
    values = {name: value for name, value in ADDED_SETTINGS.items() if name in names} | stored
    if strange := sorted(values.keys() - names):
        raise RunFolderError(
            f"{info.context} has the setting {strange[0]!r}, which this release does not know. "
            "If a later release wrote it, upgrade slc."
        )
    if missing := sorted(names - values.keys()):
        raise ValueError(f"it has no {missing[0]!r}")
    return checked(kind, values)


def _stored_core(core: Core) -> dict[str, Any]:
    return {name: array.tolist() for name, array in core.arrays().items()}


def _as_json(read: Callable[[Any], Any], write: Callable[[Any], Any]) -> GetPydanticSchema:
    """Marks a field whose type JSON holds in another form."""

    def validate(stored: Any) -> Any:
        try:
            return read(stored)
        except (KeyError, TypeError) as error:
            raise ValueError(f"{type(error).__name__}: {error}") from error

    plain = Annotated[Any, PlainValidator(validate), PlainSerializer(write, Any, "unless-none")]
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(plain))


_SPACE = _as_json(spaces.from_json, spaces.to_json)


@dataclass(frozen=True)
class Config:
    """Each field is a key of config.json. One that is added needs a default, for older runs."""

    algorithm: Annotated[Algorithm, _as_json(find_algorithm, lambda algorithm: algorithm.name)]
    backend: Annotated[str, PlainValidator(backend_name)]
    settings: Annotated[Settings, PlainValidator(_read_settings), PlainSerializer(stored_settings)]
    """The algorithm's settings, with every automatic choice made."""
    env: str | None
    """The plant's id or "module:function", if it was given as one."""
    plant_name: str
    observation_space: Annotated[gym.Space[Any], _SPACE]
    action_space: Annotated[gym.Space[Any], _SPACE]
    cost_sign: float
    """The factor that turns the plant's signal into a cost."""
    actor_critic: str | None = None
    """The name of a custom network's class."""
    ac_kwargs: dict[str, Any] | None = None
    """Its keywords, or None if JSON cannot hold them."""
    phi_sample: dict[str, Any] | None = None
    """Some observations, and a custom Φ's values at them."""
    replaced_kwargs: dict[str, str] = dataclasses.field(default_factory=dict)
    """The plant's own values of the keywords that `env_kwargs` overrode."""
    core: Annotated[Core, _as_json(Core.from_arrays, _stored_core)] | None = None
    estimator: Annotated[Estimator, _as_json(Estimator.from_json, Estimator.to_json)] | None = None
    """For a servo, what stands between the plant and the policy."""
    labels: Labels = dataclasses.field(default_factory=Labels)
    ends_at: int | None = None
    """The step at which the plant reports its time limit as a termination."""
    notes: tuple[str, ...] = ()
    """What slc found out about the plant before training."""

    @property
    def policy_spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        """What the policy sees and chooses: the plant's spaces, unless there is an estimator."""
        if self.estimator is None:
            return self.observation_space, self.action_space
        views = gym.spaces.Box(-np.inf, np.inf, (self.estimator.view_size,), np.float64)
        return views, gym.spaces.Box(*self.estimator.choices, dtype=np.float64)

    @property
    def obs_size(self) -> int:
        return gym.spaces.flatdim(self.policy_spaces[0])

    @property
    def action_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return spaces.action_bounds(self.policy_spaces[1])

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

    def plant_source(self, env: Any, to_train: bool = False) -> PlantSource:
        """This plant, or else the run's. However the run's is named, it gets its `env_kwargs`."""
        if env is None and self.env is None:
            raise SettingsError(
                f"{self.plant_name} was given as a function or an instance. Pass it again as env."
            )
        if env is None and not is_safe_to_call(find_plant(env := str(self.env))):
            raise SettingsError(
                f"{CONFIG} names {env}, a function of an installed package, and a run's folder "
                "alone does not get slc to call one. If you trust it, pass it again as env."
            )
        replaced = None if to_train else self.replaced_kwargs
        keywords = keywords_for(env, self.env, self.settings.env_kwargs, replaced)
        source = PlantSource(env, keywords, self.settings.max_ep_len)
        source.ends_at = self.ends_at if to_train or env == self.env else None
        return source

    def built_in_networks(self) -> Perceptrons:
        return self.algorithm.networks(
            self.settings, self.core, self.obs_size, self.policy_spaces[1]
        )


_adapter: Callable[[], TypeAdapter[Config]] = cache(lambda: TypeAdapter(Config))


def write_config(folder: Path, config: Config) -> None:
    fields = _adapter().dump_python(config)
    data = {"format": FORMAT, "seed": config.settings.seed, **fields, "versions": _versions()}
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
        return _adapter().validate_python(data, context=path)
    except ValidationError as error:
        first = error.errors()[0]
        key, reason = first["loc"][0], first["msg"].removeprefix("Value error, ").rstrip(".")
        problem = f"it has no {key!r}" if first["type"] == "missing" else f"in {key!r}, {reason}"
        raise RunFolderError(f"{path} is damaged: {problem}.") from error


@cache
def _versions() -> dict[str, str]:
    found = (d for name in _PACKAGES for d in metadata.distributions(name=name))
    return {distribution.name: distribution.version for distribution in found}
