"""Flags derived from the settings, and those that several commands share."""

import copy
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from pydantic import TypeAdapter, ValidationError

from slc.analysis.criteria import BY_NAME, EACH_OUTPUT
from slc.experiments.values import MAPPINGS, read_flag
from slc.registry import REGISTRY

F = TypeVar("F", bound=Callable[..., Any])

_SWITCH = "[true|false]"

folder_argument = click.argument("folder", type=click.Path(path_type=Path))
PLANT_NAMES = "a Gymnasium id, module:Id or module:function"
env_option = click.option("--env", help=f"The plant, if not the run's own: {PLANT_NAMES}.")
phi_option = click.option("--phi", help="The run's custom Φ, as module:function.")


def with_switches(command: click.Command, args: list[str]) -> list[str]:
    """A switch takes the next word only if that is a truth value, so `--quiet sac` trains SAC."""
    switches = {name for p in command.params if p.metavar == _SWITCH for name in p.opts}
    return [
        f"{word}=true" if word.replace("_", "-") in switches and not _are_truths(then) else word
        for word, then in zip(args, [*args[1:], ""], strict=False)
    ]


def with_repeats_merged(
    command: click.Command, args: list[str], parent: click.Context
) -> list[str]:
    """Click keeps the last of a repeated flag. Mappings are joined instead, and others refused."""
    flags = [copy.copy(p) for p in command.params if isinstance(p, click.Option)]
    single = [flag for flag in flags if not flag.multiple]
    for flag in single:
        flag.multiple = True
    counting = click.Command(command.name, params=[*flags])
    context = click.Context(counting, parent, resilient_parsing=True)
    found, merged = counting.make_parser(context).parse_args([*args])[0], []
    for flag in single:
        values = found.get(str(flag.name))
        if isinstance(values, list) and len(values := list(dict.fromkeys(values))) > 1:
            merged.append(f"{flag.opts[0]}={_joined(flag, [str(v).strip() for v in values])}")
    end = args.index("--") if "--" in args else len(args)
    return [*args[:end], *merged, *args[end:]]


def _joined(flag: click.Option, texts: list[str]) -> str:
    """Their readers refuse a key that then comes twice."""
    inner = [text.removeprefix("{").removesuffix("}").strip(" ,") for text in texts]
    bare = [text for text in inner if not re.search("[=:]", text)]
    if flag.name in BY_NAME and len(bare) <= 1:
        return ", ".join(f"{EACH_OUTPUT}={text}" if text in bare else text for text in inner)
    if flag.name in MAPPINGS and all(text[:1] + text[-1:] == "{}" for text in texts):
        return "{" + ", ".join(filter(None, inner)) + "}"
    raise click.UsageError(
        f"{flag.opts[0]} is given more than once, as {' and '.join(texts):.200}. Give it once."
    )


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
