"""From a user's keywords, stable-learning-control's among them, to an algorithm's settings."""

import dataclasses
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from inspect import isclass
from typing import Any

from slc.algos.overriding import overlay
from slc.algos.settings import Settings, checked
from slc.errors import SettingsError, unknown
from slc.registry import REGISTRY, Algorithm, algorithm_of_module

NETWORK_KEYS = ("hidden_sizes", "activation", "output_activation")
LOGGER_KEYS = {
    "output_dir": "out",
    "exp_name": "exp_name",
    "quiet": "quiet",
    "use_tensorboard": "use_tensorboard",
}
"""The logger's keys that we act on, and our names for them."""
TRACKER_KEYS = (
    "tb_log_freq",
    "use_wandb",
    "wandb_job_type",
    "wandb_project",
    "wandb_group",
    "wandb_run_name",
    "save_checkpoints",
    "output_fname",
    "verbose_fmt",
    "verbose_vars",
    "backend",
)
"""The logger's keys that we accept and do not act on."""
_OTHER_KEYWORDS = {
    "epochs",
    "preset",
    "out",
    "callback",
    "actor_critic",
    "ac_kwargs",
    "logger_kwargs",
}


@dataclass(frozen=True)
class CustomClass:
    """A user's `actor_critic`, and the keywords that it is called with."""

    constructor: Any
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        return str(getattr(self.constructor, "__name__", type(self.constructor).__name__))


def without_logger(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords with `logger_kwargs` replaced by our own names. Direct keywords win."""
    rest = dict(keywords)
    logger = _take_mapping(rest, "logger_kwargs")
    for key in logger.keys() - {*LOGGER_KEYS, *TRACKER_KEYS}:
        raise unknown("key in logger_kwargs", key, [*LOGGER_KEYS, *TRACKER_KEYS])
    if unused := [key for key in TRACKER_KEYS if logger.get(key) and key != "backend"]:
        warnings.warn(f"slc does not act on {', '.join(unused)}.", stacklevel=3)
    return {LOGGER_KEYS[k]: v for k, v in logger.items() if k in LOGGER_KEYS} | rest


def choose_networks(
    algorithm: Algorithm, actor_critic: Any, keywords: Mapping[str, Any]
) -> tuple[Algorithm, CustomClass | None, dict[str, Any]]:
    """The algorithm, any custom class, and the keywords that remain.

    One of our own classes picks its algorithm: `lac` with the twin critic is `latc`.
    """
    rest = dict(keywords)
    if actor_critic is None:
        return algorithm, None, rest
    if not callable(actor_critic) or (hasattr(actor_critic, "pi") and not isclass(actor_critic)):
        raise SettingsError(f"actor_critic should be a class, but is {actor_critic!r:.60}.")
    if getattr(actor_critic, "__module__", "") in ("slc.tf2.modules", "slc.pytorch.modules"):
        if other := algorithm_of_module(actor_critic.__name__, algorithm.family):
            return other, None, rest
        raise SettingsError(f"{actor_critic.__name__} is no network for {algorithm.name}.")
    if not algorithm.family.values_actions:
        raise SettingsError(
            f"actor_critic works with lac, latc and sac, not with {algorithm.name}."
        )
    kwargs = _take_mapping(rest, "ac_kwargs")
    kwargs |= {key: rest.pop(key) for key in NETWORK_KEYS if key in rest}
    return algorithm, CustomClass(actor_critic, kwargs), rest


def settings_for(algorithm: Algorithm, keywords: Mapping[str, Any]) -> Settings:
    """The checked settings: defaults, then any `preset`, then the keywords."""
    given = dict(keywords)
    network = _take_mapping(given, "ac_kwargs")
    for key in network.keys() - set(NETWORK_KEYS):
        raise unknown("key in ac_kwargs", key, NETWORK_KEYS)
    kind, preset = algorithm.family.settings, given.pop("preset", None)
    _refuse_foreign(algorithm, given)
    values = overlay(overlay(_preset(algorithm, preset), network), given)
    if values.get("start_policy") and hasattr(kind, "start_steps"):
        values.setdefault("start_steps", 0)
    epochs = values.pop("epochs", None)
    settings = checked(kind, values)
    if epochs is None:
        return settings
    try:
        steps = checked(kind, {"steps": epochs}).steps * settings.steps_per_epoch
    except SettingsError as error:
        raise SettingsError(str(error).replace("steps=", "epochs=", 1)) from None
    if "steps" in values and settings.steps != steps:
        raise SettingsError(
            f"epochs={epochs} means {steps:,} steps, but steps={settings.steps:,}. Give one."
        )
    return dataclasses.replace(settings, steps=steps)


def setting_names(algorithm: Algorithm) -> set[str]:
    return {field.name for field in dataclasses.fields(algorithm.family.settings)}


def _take_mapping(keywords: dict[str, Any], name: str) -> dict[str, Any]:
    value = keywords.pop(name, None) or {}
    if not isinstance(value, Mapping):
        raise SettingsError(f"Bad {name}={value!r}: should be a mapping.")
    return dict(value)


def _preset(algorithm: Algorithm, name: Any) -> Mapping[str, Any]:
    if name is None:
        return {}
    try:
        return algorithm.family.presets[str(name).strip().lower()]
    except KeyError:
        raise unknown(f"preset for {algorithm.name}", name, algorithm.family.presets) from None


def _refuse_foreign(algorithm: Algorithm, given: Mapping[str, Any]) -> None:
    """Name the owner of a setting that belongs to other algorithms."""
    for name in given.keys() - setting_names(algorithm) - {"epochs"}:
        owners = [other.name for other in REGISTRY.values() if name in setting_names(other)]
        if not owners:
            raise unknown("setting", name, setting_names(algorithm) | _OTHER_KEYWORDS)
        if given[name] is not None:
            raise SettingsError(
                f"{name} is a setting of {', '.join(owners)}, not of {algorithm.name}."
            )
