"""From the keys of a file and the flags on top of it to the values that each setting takes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from slc.errors import SettingsError, unknown
from slc.experiments.yaml_file import Text, parse
from slc.registry import REGISTRY
from slc.runs.keywords import LOGGER_KEYS, NETWORK_KEYS, TRACKER_KEYS, setting_names

MAX_RUNS = 10_000

Key = tuple[Any, ...]
"""A setting's name, then the keys that lead to a value inside it."""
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
_NEVER_VARIED = ("exp_name", "out", "datestamp", *UNUSED_KEYS)
_KNOWN = {"algo", "backend", "env", "preset", "epochs", "actor_critic", *_NEVER_VARIED}.union(
    *map(setting_names, REGISTRY.values())
)
_GROUPS = ("ac_kwargs", "logger_kwargs")
_ROLES = ("actor", "critic")
# Brackets hold their commas and spaces, so "[64, 64] [256, 256]" is two values.
_TOKEN = re.compile(r"(?:\[[^\[\]]*\]|\([^()]*\)|[^\s,])+")


def grid_of(entries: Mapping[Any, Any], from_file: bool) -> Grid:
    """Each key under our name for it, with its values. A blank one is left out."""
    grid: Grid = {}
    for key, value in _leaves(entries):
        if key in grid:
            raise SettingsError(f"Duplicate key {dotted(key)}: two spellings or places give it.")
        values = [value] if key[0] in _NEVER_VARIED else _values(key, value, from_file)
        if values and (len(values) > 1 or values[0] is not None or _takes_none(key, value)):
            grid[key] = values
    return grid


def overridden(base: Grid, override: Grid) -> Grid:
    """`base` with `override` on top. Either length replaces both."""
    replaced = {("steps",), ("epochs",)} if override.keys() & {("steps",), ("epochs",)} else set()
    replaced |= {key for key in base for other in override if key[: len(other)] == other}
    return {key: values for key, values in base.items() if key not in replaced} | override


def nested(choice: Mapping[Key, Any]) -> dict[str, Any]:
    """One value for each key, as the keywords of a run."""
    keywords: dict[str, Any] = {}
    for (*path, last), value in sorted(choice.items(), key=lambda item: len(item[0])):
        place = keywords
        for name in path:
            below = place.get(name)
            if not isinstance(below, dict):
                # One value for both networks, of which a flag overrides one.
                shared = below is not None and name in ("hidden_sizes", "activation")
                below = dict.fromkeys(_ROLES, below) if shared else {}
            place[name] = place = dict(below)
        place[last] = value
    return keywords


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


def _leaves(entries: Mapping[Any, Any]) -> Iterator[tuple[Key, Any]]:
    for given, value in entries.items():
        name = _plain(given)
        if name in _GROUPS:
            if not isinstance(value, Mapping | None):
                raise SettingsError(f"Bad {given}={value!r:.200}: should be a mapping.")
            if name == "ac_kwargs":
                for inner in {*map(_plain, value or ())} - {*NETWORK_KEYS}:
                    raise unknown("key in ac_kwargs", inner, NETWORK_KEYS)
            yield from _leaves(value or {})
        elif (name := _SYNONYMS.get(name, name)) in _KNOWN:
            yield from _inside((name,), value)
        else:
            raise unknown("key", given, {*_KNOWN, *_SYNONYMS, *_GROUPS})


def _inside(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, Mapping) and value and key[0] in (*NETWORK_KEYS, "env_kwargs"):
        for name, inner in value.items():
            yield from _inside((*key, name if key[0] == "env_kwargs" else _plain(name)), inner)
    else:
        yield key, value


def _plain(name: Any) -> str:
    return str(name).strip().lower().replace("-", "_")


def _takes_none(key: Key, value: Any) -> bool:
    """`max_grad_norm: none` switches clipping off, where a blank means the default."""
    return isinstance(value, str) and (key[0] == "max_grad_norm" or key[0] == "env_kwargs")


def _values(key: Key, value: Any, from_file: bool) -> list[Any]:
    if isinstance(value, Text):
        return [str(value)]
    if isinstance(value, str):
        return _listed(key, value.strip(), from_file)
    if not isinstance(value, list | tuple | range | np.ndarray):
        return [value]
    if len(value) > MAX_RUNS:
        raise SettingsError(f"{dotted(key)} has {len(value):,} values; the limit is {MAX_RUNS:,}.")
    items = value.tolist() if isinstance(value, np.ndarray) else list(value)
    if key[0] == "env_kwargs" and len(key) > 1:
        return [value]
    if key[0] == "hidden_sizes" and (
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


def _listed(key: Key, text: str, from_file: bool) -> list[Any]:
    """The values in text with commas or spaces."""
    if key == ("start_policy",) and text and Path(text).expanduser().is_dir():
        return [text]
    tokens = _TOKEN.findall(text)
    if key[0] == "hidden_sizes" and len(tokens) > 1 and all(map(str.isdigit, tokens)):
        if not from_file:
            return [text]  # as `slc train` reads it
        raise SettingsError(
            f"Bad {dotted(key)}={text!r:.200}: write [{', '.join(tokens):.200}] for one network, "
            'or "[64] [64, 64]" to try several.'
        )
    if re.search(r"\d,0\d", text) or (key != ("seed",) and re.fullmatch(r"-?0,\d+(e-?\d+)?", text)):
        raise SettingsError(
            f"Bad {dotted(key)}={text!r:.200}: a comma separates values. Write a number as 0.001 "
            "or 10000, and put a space after a comma between two."
        )
    return [_typed(key, token) for token in tokens]


def _typed(key: Key, token: str) -> Any:
    """The settings read their own text. The plant's keywords have no types to read it by."""
    if token.lower() in ("none", "null"):
        return None
    if key[0] != "env_kwargs":
        return token
    cast = re.fullmatch(r"(int|float)\((.*)\)", token)
    try:
        if cast:
            return int(float(cast[2])) if cast[1] == "int" else float(cast[2])
        value = parse(token)
    except (ValueError, OverflowError):
        return token
    return value if isinstance(value, int | float | list) else token
