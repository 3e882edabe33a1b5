"""How one layer of settings overrides another: defaults, a preset, a file, keywords and flags."""

from collections.abc import Mapping
from typing import Any

TAKES_NONE = frozenset({"core", "max_grad_norm"})
"""None switches these off. For any other setting it stands for no choice."""
_LENGTHS = frozenset({"steps", "epochs"})
_ROLES = {
    "hidden_sizes": ("actor", "critic"),
    "activation": ("actor", "critic"),
    "output_activation": ("actor",),
}
"""The networks that one value stands for."""
BY_KEY = (*_ROLES, "env_kwargs", "criteria")
"""The settings that are overridden key by key."""


def overlay(base: Mapping[str, Any], override: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `override` on top. None leaves a value as it was; either length replaces both."""
    given = {k: v for k, v in override.items() if v is not None or k in TAKES_NONE}
    replaced = _LENGTHS if given.keys() & _LENGTHS else ()
    kept = {name: value for name, value in base.items() if name not in replaced}
    return kept | {name: merged(name, kept.get(name), value) for name, value in given.items()}


def merged(name: str, below: Any, above: Any) -> Any:
    """One setting's value. To name the actor alone, or one keyword, leaves the others."""
    if name not in BY_KEY or not isinstance(above, Mapping) or below is None:
        return above
    if name in _ROLES:
        return {**by_role(name, below), **above}
    if not isinstance(below, Mapping) or not above:
        return above
    return {**below, **{key: merged(name, below.get(key), v) for key, v in above.items()}}


def by_role(name: str, value: Any) -> Any:
    return value if isinstance(value, Mapping) else dict.fromkeys(_ROLES[name], value)
