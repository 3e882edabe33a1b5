"""From the keys of a file and the flags on top of it to the values that each setting takes."""

import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from slc.algos.overriding import BY_KEY, TAKES_NONE, merged, overlay
from slc.errors import SettingsError, unknown
from slc.experiments.values import Key, dotted, listed
from slc.experiments.yaml_file import Text, plain_key
from slc.registry import REGISTRY
from slc.runs.keywords import LOGGER_KEYS, NETWORK_KEYS, TRACKER_KEYS, setting_names

MAX_RUNS = 10_000

Grid = dict[Key, list[Any]]

_SYNONYMS = {
    "alg_name": "algo",
    "algorithm": "algo",
    "env_name": "env",
    "seeds": "seed",
    "data_dir": "out",
    **LOGGER_KEYS,
}
UNUSED_KEYS = tuple(key for key in TRACKER_KEYS if key != "backend")
_NEVER_VARIED = ("exp_name", "out", "datestamp", "criteria", *UNUSED_KEYS)
_KNOWN = {"algo", "backend", "env", "preset", "epochs", "actor_critic", *_NEVER_VARIED}.union(
    *map(setting_names, REGISTRY.values())
)
_GROUPS = ("ac_kwargs", "logger_kwargs")


def grid_of(entries: Mapping[Any, Any], from_file: bool) -> Grid:
    """Each key under our name for it, with its values. A blank one is left out."""
    grid: Grid = {}
    for key, value in _leaves(entries):
        if key in grid:
            raise SettingsError(f"Duplicate key {dotted(key)}: two spellings or places give it.")
        if from_file and key == ("out",) and isinstance(value, str) and not Path(value).exists():
            value = unicodedata.normalize("NFC", value)  # as the file's editor chose to save it
        values = [value] if key[0] in _NEVER_VARIED else _values(key, value, from_file)
        if values and (
            len(values) > 1 or values[0] is not None or _takes_none(key, value, from_file)
        ):
            grid[key] = values
    return grid


def overridden(base: Grid, override: Grid) -> Grid:
    """`base` with `override` on top."""
    settings = overlay(nested(base), nested(override))
    return dict(leaf for name, value in settings.items() for leaf in _inside((name,), value))


def nested(choice: Mapping[Key, Any]) -> dict[str, Any]:
    """What each key has, in the shape of a run's keywords."""
    keywords: dict[str, Any] = dict.fromkeys(name for name, *_ in choice)
    for (name, *path), value in sorted(choice.items(), key=lambda item: len(item[0])):
        for key in reversed(path):
            value = {key: value}
        keywords[name] = merged(name, keywords[name], value)
    return keywords


def _leaves(entries: Mapping[Any, Any]) -> Iterator[tuple[Key, Any]]:
    for given, value in entries.items():
        name = plain_key(given)
        if name in _GROUPS:
            if not isinstance(value, Mapping | None):
                raise SettingsError(f"Bad {given}={value!r:.200}: should be a mapping.")
            if name == "ac_kwargs":
                for inner in {*map(plain_key, value or ())} - {*NETWORK_KEYS}:
                    raise unknown("key in ac_kwargs", inner, NETWORK_KEYS)
            yield from _leaves(value or {})
        elif (name := _SYNONYMS.get(name, name)) in _KNOWN:
            yield from _inside((name,), value)
        else:
            raise unknown("key", given, {*_KNOWN, *_SYNONYMS, *_GROUPS})


def _inside(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, Mapping) and value and key[0] in BY_KEY:
        for name, inner in value.items():
            is_users = key[0] == "env_kwargs" or len(key) > 1
            yield from _inside((*key, name if is_users else plain_key(name)), inner)
    else:
        yield key, value


def _takes_none(key: Key, value: Any, from_file: bool) -> bool:
    """`max_grad_norm: none` switches clipping off, where a blank in a file means the default."""
    if isinstance(value, str):
        return key[0] in (*TAKES_NONE, "env_kwargs")
    return key[0] in TAKES_NONE and not from_file


def _values(key: Key, value: Any, from_file: bool) -> list[Any]:
    if isinstance(value, Text):
        return [str(value)]
    if isinstance(value, str):
        return listed(key, value.strip(), from_file)
    if not isinstance(value, list | tuple | range | np.ndarray):
        return [value]
    if len(value) > MAX_RUNS:
        raise SettingsError(f"{dotted(key)} has {len(value):,} values; the limit is {MAX_RUNS:,}.")
    items = value.tolist() if isinstance(value, np.ndarray) else list(value)
    if key[0] == "env_kwargs" and len(key) > 1:
        return [value]
    if key[0] in ("hidden_sizes", "goal", "goal_action") and (
        from_file or not any(isinstance(v, list | tuple | Mapping) for v in items)
    ):
        return [items]
    if from_file:
        raise SettingsError(
            f"Bad {dotted(key)}={value!r:.200}: a YAML list is one value. "
            f"To try each, write `{key[-1]}: {' '.join(map(str, items)):.200}`."
        )
    if not items:
        raise SettingsError(f"{dotted(key)} is an empty list, which leaves no run.")
    return items
