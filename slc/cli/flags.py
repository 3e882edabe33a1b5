"""Flags derived from the settings, and those that several commands share."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from pydantic import TypeAdapter, ValidationError

from slc.experiments.values import read_flag
from slc.registry import REGISTRY

F = TypeVar("F", bound=Callable[..., Any])

_SWITCH = "[true|false]"

folder_argument = click.argument("folder", type=click.Path(path_type=Path))
PLANT_NAMES = "a Gymnasium id, module:Id or module:function"
env_option = click.option("--env", help=f"The plant, if not the run's own: {PLANT_NAMES}.")
phi_option = click.option("--phi", help="The run's custom Φ, as module:function.")


class WithSwitches(click.Command):
    """A switch takes the next word only if that is a truth value, so `--quiet sac` trains SAC."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        switches = {name for p in self.params if p.metavar == _SWITCH for name in p.opts}
        explicit = [
            f"{word}=true" if word.replace("_", "-") in switches and not _are_truths(then) else word
            for word, then in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, explicit)


def _are_truths(text: str) -> bool:
    try:
        return bool(TypeAdapter(list[bool]).validate_python(text.replace(",", " ").split()))
    except ValidationError:
        return False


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
        command = click.option(
            f"--{name.replace('_', '-')}",
            help=field.metadata["meaning"] + only,
            metavar=_SWITCH if field.type is bool else "VALUE",
        )(command)
    criteria = "Keywords of the stability check, such as '{max_failure_rate: 0.1}'."
    command = click.option("--criteria", metavar="VALUE", help=criteria)(command)
    command = click.option("--epochs", metavar="VALUE", help="Train for this many epochs.")(command)
    return click.option("--preset", help="A named set of settings, which flags override.")(command)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def settings_given(flags: dict[str, Any], single: bool) -> dict[str, Any]:
    """The flags that were given, read as an experiment file is. A sweep's may list values."""
    return {name: read_flag(name, value, single) for name, value in given(flags).items()}
