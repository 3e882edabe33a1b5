"""Writes docs/settings.md from the settings' own definitions, and the presets."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from slc.algos.ops import ACTIVATIONS
from slc.registry import REGISTRY

PAGE = Path(__file__).resolve().parents[1] / "docs" / "settings.md"

INTRODUCTION = """\
<!-- Written by scripts/settings_page.py. Edit that or slc/algos/settings.py, and run it. -->
# Settings

Each setting is a keyword of `slc.run`, a key of an [experiment file](experiments.md), and a flag:
`lr_a=1e-3` is `--lr-a 1e-3`. A [preset](#presets) overrides the defaults, and what you give
overrides both. A run's `config.json` lists the values that it used.

Giving None leaves a setting as it was, except that `max_grad_norm=None` removes the limit. What the
settings do is explained under [LAC and LATC](lac.md), [SAC](sac.md) and [PPO](ppo.md)."""

PURPOSES = {
    "slc": "The defaults of [stable-learning-control](migrating.md) 6.0.",
    "cartpole": "For [CartPoleCost](plants.md#cartpolecost).",
    "oscillator": "For [both oscillators](plants.md#oscillator-and-oscillatorcomplicated).",
    "paper": "The conditions of [the Φ-critic paper](paper-study.md).",
}
_SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_KINDS = {int: "integer", float: "number", bool: "switch", str: "text", Path: "path"}


def page() -> str:
    return "\n\n".join([INTRODUCTION, *_settings(), *_activations(), *_presets()]) + "\n"


def _settings() -> Iterable[str]:
    """One table for each set of algorithms that have settings in common."""
    fields: dict[str, dict[str, dataclasses.Field[Any]]] = defaultdict(dict)
    for algorithm in REGISTRY.values():
        for field in dataclasses.fields(algorithm.family.settings):
            fields[field.name][algorithm.name] = field
    tables = defaultdict(list)
    for name, owners in fields.items():
        field = next(iter(owners.values()))
        defaults = {a: getattr(REGISTRY[a].family.settings(), name) for a in owners}
        row = f"`{name}`", _defaults(defaults), _takes(field.type), field.metadata["meaning"]
        tables[tuple(owners)].append(row)
    for algorithms, rows in tables.items():
        yield "## " + ("All algorithms" if len(algorithms) == len(REGISTRY) else _and(algorithms))
        yield _table(("Setting", "Default", "Takes", "Meaning"), rows)


def _activations() -> Iterable[str]:
    yield "## Activations"
    yield (
        f"{_and([f'`{name}`' for name in ACTIVATIONS])}.\n"
        "A framework's class or function of the same name, such as `torch.nn.ReLU`, works too."
    )


def _presets() -> Iterable[str]:
    yield "## Presets"
    yield 'Pass one as `preset="NAME"` or `--preset NAME`. What it does not list keeps its default.'
    presets: dict[str, dict[str, Mapping[str, Any]]] = defaultdict(dict)
    for algorithm in REGISTRY.values():
        for name, values in algorithm.family.presets.items():
            presets[name][algorithm.name] = values
    for name, owners in presets.items():
        columns = _grouped(owners)
        keys = dict.fromkeys(key for values in owners.values() for key in values)
        rows = [
            (f"`{key}`", *(_shown(v[key]) if key in v else "" for _, v in columns)) for key in keys
        ]
        yield f"### `{name}`"
        yield PURPOSES[name]
        yield _table(("Setting", *(", ".join(names) for names, _ in columns)), rows)


def _grouped(values: Mapping[str, Any]) -> list[tuple[list[str], Any]]:
    """Each distinct value, with the algorithms that have it."""
    names = defaultdict(list)
    for name, value in values.items():
        names[repr(value)].append(name)
    return [(group, values[group[0]]) for group in names.values()]


def _defaults(values: Mapping[str, Any]) -> str:
    (_, usual), *others = _grouped(values)
    exceptions = [f"{', '.join(names)}: {_shown(value)}" for names, value in others]
    return "<br>".join([_shown(usual), *exceptions])


def _shown(value: Any) -> str:
    """As a user would write it."""
    if isinstance(value, dict) and value.keys() == {"actor", "critic"}:
        value = value["actor"] if value["actor"] == value["critic"] else value
    if isinstance(value, str | tuple | dict):
        return f"`{json.dumps(value)}`"
    if type(value) is int and value >= 10_000:
        return f"`{value:_}`"
    return f"`{value}`"


def _takes(kind: Any) -> str:
    """The choices or the range of a type. Empty where only the meaning can tell."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(_takes(option) for option in arguments if option is not NoneType)
    if origin is Literal:
        return ", ".join(map(_shown, arguments))
    if origin is Annotated:
        limits = [
            f"{sign} {getattr(limit, name):,}"
            for note in arguments[1:]
            for limit in getattr(note, "metadata", ())
            for name, sign in _SIGNS.items()
            if hasattr(limit, name)
        ]
        return f"{_takes(arguments[0])} {', '.join(limits)}".strip()
    return _KINDS.get(kind, "")


def _and(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
        for row in (header, *rows)
    )
    return "\n".join([first, "|" + "---|" * len(header), *rest])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
