"""From the text that a person typed for a setting, in a file or a flag, to the values meant."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from slc.algos.overriding import TAKES_NONE
from slc.errors import SettingsError
from slc.experiments.yaml_file import Text, parse
from slc.registry import REGISTRY

Key = tuple[Any, ...]
"""A setting's name, then the keys that lead to a value inside it."""
MAPPINGS = ("hidden_sizes", "activation", "output_activation", "env_kwargs", "phi", "criteria")
_WHOLE = {"epochs", "max_ep_len"} | {
    name
    for algorithm in REGISTRY.values()
    for name, default in vars(algorithm.family.settings()).items()
    if type(default) is int
}
# Brackets hold their commas and spaces, so "[64, 64] [256, 256]" is two values.
_TOKEN = re.compile(r"(?:\[[^\[\]]*\]|\([^()]*\)|[^\s,])+")
_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_PADDED = re.compile(r"\d,0\d|\d\s0\d\d\b(?!\.)|\d[^\S \t\n]\d")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL = re.compile(r"[-+−]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?")


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


def read_flag(name: str, text: Any, single: bool) -> Any:
    """A flag's value, read as it is in a file. Unless `single`, it may still list several."""
    if name in MAPPINGS and text.lstrip().startswith("{"):
        try:
            value = parse(text, name, quotes_hold=single)
        except SettingsError as error:
            named = "" if str(error).startswith("Bad") else f"Bad {name}={text!r:.200}. "
            raise SettingsError(f"{named}{error}") from None
        return _one_each((name,), value) if single else value
    return None if single and name in TAKES_NONE and is_none(text) else text


def is_none(text: str) -> bool:
    return text.strip().lower() in ("none", "null")


def listed(key: Key, text: str, from_file: bool) -> list[Any]:
    """The values in text with commas or spaces."""
    if key == ("start_policy",) and text and Path(text).expanduser().is_dir():
        return [text]
    tokens = _TOKEN.findall(text)
    if key[0] in ("goal", "goal_action") and not re.search(r"[\[(]", text):
        return [text]  # one vector, unless each is in brackets
    if key[0] == "hidden_sizes" and len(tokens) > 1 and all(map(str.isdigit, tokens)):
        if not from_file:
            return [text]  # as `slc train` reads it
        raise SettingsError(
            f"Bad {dotted(key)}={text!r:.200}: write [{', '.join(tokens):.200}] for one network, "
            'or "[64] [64, 64]" to try several.'
        )
    _refuse_separators(key, text)
    if len(tokens) == 1 and re.fullmatch(r"0\d+", text):
        return [text]  # it was in quotes, or the reader would have made it a number
    return [_typed(key, token) for token in tokens]


def _refuse_separators(key: Key, text: str) -> None:
    """Refuse text that is one number to some people, and several to others."""
    forms = [] if key == ("seed",) else [_THOUSANDS, *[_DECIMAL] * (key[0] not in _WHOLE)]
    bare = _BRACKETS.sub("[]", text)
    words = [word.strip(",") for word in bare.split()]
    if _PADDED.search(bare) or any(form.fullmatch(word) for form in forms for word in words):
        raise SettingsError(
            f"Bad {dotted(key)}={text!r:.200}: that is ambiguous, since a comma separates values, "
            "as a space does. Write a number as 0.001 or 12500, and put a space after a comma "
            "between two."
        )


def _one_each(key: Key, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_bare(name): _one_each((*key, name), item) for name, item in value.items()}
    return _typed(key, value) if type(value) is str else _bare(value)


def _bare(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_bare, value)]
    if isinstance(value, dict):
        return {_bare(name): _bare(item) for name, item in value.items()}
    return str(value) if isinstance(value, Text) else value


def _typed(key: Key, token: str) -> Any:
    """The settings read their own text. The plant's keywords have no types to read it by."""
    if is_none(token):
        return None
    if key[0] != "env_kwargs":
        return token
    text = token.replace("−", "-")
    if cast := re.fullmatch(r"(int|float)\((.*)\)", text):
        with suppress(ValueError, OverflowError):
            return int(float(cast[2])) if cast[1] == "int" else float(cast[2])
    try:
        value = parse(text, key[0])
    except SettingsError:
        if text.startswith("["):
            raise
        return token
    return value if isinstance(value, int | float | list) else token
