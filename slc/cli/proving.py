"""slc prove."""

import ast
import json
import signal
from pathlib import Path
from typing import Any

import click

import slc
from slc.cli.evidence import NOT_STABLE_EXIT
from slc.cli.flags import env_option, folder_argument
from slc.errors import SettingsError
from slc.proof.proving import require_share


@click.command()
@folder_argument
@env_option
@click.option("--seconds", default=60.0, show_default=True, help="The time limit of the search.")
@click.option("--share", default=1.0, show_default=True, help="The share of the box that suffices.")
@click.option("--bounds", help="The box, if not the start box: '[[low, ...], [high, ...]]'.")
@click.option("--setpoint", type=float, multiple=True, help="A servo's setpoint. Repeat for each.")
@click.option("--parameter", type=(str, float), multiple=True, help="An uncertain one: NAME VALUE.")
@click.option("--verify", is_flag=True, help="Recheck the certificate, without searching.")
@click.option(
    "--certificate", type=click.Path(path_type=Path), help="If not proof.npz in the run's folder."
)
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the proved set in this file.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def prove(
    folder: Path,
    env: str | None,
    seconds: float,
    share: float,
    bounds: str | None,
    setpoint: tuple[float, ...],
    parameter: tuple[tuple[str, float], ...],
    verify: bool,
    certificate: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Prove that a run's controller reaches its goal. Exits with 3 unless the box is proved."""
    require_share(share)
    if verify and bounds:
        raise SettingsError("A certificate holds its own box. Name its file with --certificate.")
    case: dict[str, Any] = {"setpoint": setpoint or None, "parameters": dict(parameter) or None}
    if verify:
        proof = slc.verify(folder, env, certificate=certificate, **case)
    else:
        try:
            box = None if bounds is None else ast.literal_eval(bounds.strip())
        except (ValueError, SyntaxError):
            box = bounds  # which is refused with the form that it should have
        proof = slc.prove(folder, env, box, seconds, share=share, certificate=certificate, **case)
    click.echo(json.dumps(proof.as_dict()) if as_json else str(proof))
    if plot:
        proof.plot(plot)
    if proof.share < share:
        click.get_current_context().exit(
            128 + signal.SIGINT if proof.interrupted else NOT_STABLE_EXIT
        )


COMMANDS = (prove,)
