"""slc train, resume, eval and export."""

import json
from pathlib import Path
from typing import Any

import click

import slc
from slc.api.run import DEFAULT_ENV
from slc.cli.flags import (
    PLANT_NAMES,
    env_option,
    folder_argument,
    given,
    phi_option,
    setting_flags,
    settings_given,
)
from slc.deployment.exporting import FORMATS


@click.command(help=f"Train a controller. ALGO is one of {', '.join(slc.algorithms())}.")
@click.argument("algo", default="latc")
@click.option("--backend", default="tf2", show_default=True, help="tf2 or pytorch.")
@click.option("--env", default=DEFAULT_ENV, show_default=True, help=f"As {PLANT_NAMES}.")
@click.option(
    "--out", type=click.Path(), help="The run's folder. By default, a new one under runs/."
)
@setting_flags
def train(algo: str, **flags: Any) -> None:
    slc.run(algo, **settings_given(flags, single=True))


@click.command()
@folder_argument
@click.option("--steps", help="The new total of steps.")
@click.option("--backend", help="Carry on in this backend.")
@click.option("--device", help="cpu, gpu or gpu:1.")
@click.option("--quiet/--no-quiet", default=None, help="Print nothing.")
@env_option
@phi_option
def resume(folder: Path, **flags: Any) -> None:
    """Carry a run on from its last checkpoint."""
    slc.resume(folder, **given(flags))


@click.command("eval")
@folder_argument
@env_option
@click.option("--episodes", default=10, show_default=True)
@click.option("--seed", default=0, show_default=True, help="Episode i resets with seed + i.")
@click.option("--json", "as_json", is_flag=True, help="Print every episode's result as JSON.")
def evaluate(folder: Path, env: str | None, episodes: int, seed: int, as_json: bool) -> None:
    """Score a run's controller on deterministic episodes."""
    result = slc.evaluate(slc.load(folder, env=env), episodes=episodes, seed=seed)
    click.echo(json.dumps({k: v.tolist() for k, v in vars(result).items()}) if as_json else result)


@click.command()
@folder_argument
@click.argument("path", required=False, type=click.Path())
@click.option("--out", type=click.Path(), help="The same as PATH.")
@click.option(
    "--format",
    help=f"{', '.join(FORMATS)}. By default, PATH's suffix or the run's backend decides.",
)
@env_option
@phi_option
def export(
    folder: Path,
    path: str | None,
    out: str | None,
    format: str | None,
    env: str | None,
    phi: str | None,
) -> None:
    """Write a run's controller to PATH for deployment.

    It is checked against the run first. The path that was written is printed.
    """
    if (target := path or out) is None or out not in (None, target):
        raise click.UsageError("Say where to write, once: slc export FOLDER PATH.")
    click.echo(slc.load(folder, env=env, phi=phi).export(target, format))


COMMANDS = (train, resume, evaluate, export)
