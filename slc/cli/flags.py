"""Flags derived from the settings, and those that several commands share."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import yaml

from slc.registry import REGISTRY

F = TypeVar("F", bound=Callable[..., Any])
_STRUCTURED = ("hidden_sizes", "activation", "output_activation", "env_kwargs", "phi")

folder_argument = click.argument("folder", type=click.Path(path_type=Path))
env_option = click.option("--env", help="The plant, as an id or module:Id, if not the run's own.")
phi_option = click.option("--phi", help="The run's custom Φ, as module:function.")


def _structured(ctx: click.Context, flag: click.Parameter, text: str | None) -> Any:
    """Text in braces is a mapping, in JSON or YAML."""
    if text is None or not text.lstrip().startswith("{"):
        return text
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise click.BadParameter(
            f"{text!r} is no mapping such as '{{actor: [64, 64]}}'."
        ) from error


def setting_flags(command: F) -> F:
    """One flag for each setting of any algorithm. A flag that is not given is None."""
    fields: dict[str, dataclasses.Field[Any]] = {}
    owners: dict[str, list[str]] = {}
    for algorithm in REGISTRY.values():
        for field in dataclasses.fields(algorithm.family.settings):
            fields.setdefault(field.name, field)
            owners.setdefault(field.name, []).append(algorithm.name)
    for name, field in reversed(fields.items()):
        only = "" if len(owners[name]) == len(REGISTRY) else f" [{', '.join(owners[name])}]"
        is_switch = field.type is bool
        bare: dict[str, Any] = {"is_flag": False, "flag_value": "true"} if is_switch else {}
        command = click.option(
            f"--{name.replace('_', '-')}",
            help=field.metadata["meaning"] + only,
            metavar="[true|false]" if is_switch else "VALUE",
            callback=_structured if name in _STRUCTURED else None,
            **bare,
        )(command)
    command = click.option("--epochs", metavar="VALUE", help="Train for this many epochs.")(command)
    return click.option("--preset", help="A named set of settings, which flags override.")(command)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
