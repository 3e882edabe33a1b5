"""slc check and report."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import click

import slc
from slc.analysis.bench import bench_for
from slc.analysis.criteria import Criteria
from slc.analysis.ledger import criteria_of
from slc.analysis.stability import with_suspects
from slc.analysis.verdict import plain
from slc.cli.flags import F, env_option, folder_argument, given, phi_option
from slc.proof.proving import stored_proof

NOT_STABLE_EXIT = 3
"""Apart from 1 and 2, which stand for an error and for wrong usage."""


def check_flags(command: F) -> F:
    """What both commands take. There is one flag for each criterion."""
    for field in reversed(dataclasses.fields(Criteria)):
        flag, meaning = field.name.replace("_", "-"), field.metadata["meaning"]
        if field.type is bool:
            option = click.option(f"--{flag}/--no-{flag}", default=None, help=meaning)
        else:
            default = f" [default: {field.default}]" if field.default else ""
            option = click.option(f"--{flag}", metavar="VALUE", help=meaning + default)
        command = option(command)
    for option in (
        click.option("--lyapunov", help="In place of the run's L or Φ: module:function, or lqr."),
        phi_option,
        click.option(
            "--seed", default=0, show_default=True, help="Episode i resets with seed + i."
        ),
        click.option("--episodes", default=100, show_default=True),
        env_option,
    ):
        command = option(command)
    return command


@click.command()
@folder_argument
@check_flags
@click.option("--json", "as_json", is_flag=True, help="Print the evidence as JSON.")
def check(folder: Path, env: str | None, phi: str | None, as_json: bool, **flags: Any) -> None:
    """Check that a run's controller is stable. Exits with 3 unless the evidence shows it."""
    agent, keywords = slc.load(folder, env=env, phi=phi), criteria_of(folder) | given(flags)
    stability = slc.check_stability(agent, **keywords)
    if (proof := stored_proof(agent)) is not None and proof.counterexample is not None:
        with bench_for(agent, None, 1, stability.criteria) as bench:
            stability = with_suspects(bench, stability, [proof.counterexample])
    for name in ("lyapunov", "band"):  # step_response has a band of its own, for settling
        keywords.pop(name, None)
    response = slc.step_response(agent, **keywords | {"episodes": min(stability.episodes, 20)})
    try:
        margins = slc.margins(agent)
        figures, words = margins.as_dict(), str(margins)
    except slc.SlcError as error:
        figures, words = None, f"Margins were not measured. {error}"
    if as_json:
        click.echo(
            json.dumps(stability.as_dict() | plain({"response": response, "margins": figures}))
        )
    else:
        click.echo(f"{stability}\n\n{words}\n\n{response}")
    if not stability.stable:
        click.get_current_context().exit(NOT_STABLE_EXIT)


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="By default report.html, in the run's folder if there is only one.",
)
@click.option("--points", type=int, help="Along each axis of the region of attraction.")
@click.option("--sweep-episodes", type=int, help="At each magnitude of each disturbance.")
@click.option("--proof-seconds", help="To search for a proof, if the run has none. [default: 5]")
@check_flags
def report(folders: tuple[Path, ...], **flags: Any) -> None:
    """Write one HTML page with the evidence about these runs, and print its path."""
    click.echo(slc.report(folders, **given(flags)))


COMMANDS = (check, report)
