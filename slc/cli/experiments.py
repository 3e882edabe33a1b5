"""slc sweep and plot."""

from pathlib import Path
from typing import Any

import click

from slc import experiments
from slc.cli.flags import PLANT_NAMES, setting_flags, settings_given
from slc.reporting import curves


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(), help="The sweep's folder. By default, runs/EXP_NAME.")
@click.option("--dry-run", is_flag=True, help="Check the file and list the runs, one line each.")
@click.option("--workers", type=int, help="Runs to train at once. By default, one for each core.")
@click.option("--ray", metavar="ADDRESS", help="Train on Ray: a cluster's address, auto or local.")
@click.option("--algo", "--alg-name", help="The algorithms.")
@click.option("--backend", help="The backends.")
@click.option("--env", "--env-name", help=f"The plants, each as {PLANT_NAMES}.")
@setting_flags
@click.pass_context
def sweep(ctx: click.Context, file: Path | None, **flags: Any) -> None:
    """Train every combination in an experiment FILE, and summarise the results.

    Flags override the file. Like the file, they list values with commas or spaces: --seed 0,1,2.
    Running a sweep again skips what is finished and resumes what is not.
    """
    if file is None and flags["algo"] is None:
        raise click.UsageError("Give an experiment file, or at least --algo.")
    if flags["dry_run"]:
        flags["quiet"] = False  # the list is all that a dry run gives
    if experiments.sweep(file, **settings_given(flags, single=False)).failures:
        ctx.exit(1)


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--column",
    "-y",
    "columns",
    multiple=True,
    help="A column of progress.csv; repeat it for more panels. By default, the test return.",
)
@click.option("--x", "-x", default=curves.STEPS, show_default=True, help="The horizontal axis.")
@click.option("--smooth", default=1, help="Average each run over this many epochs.")
@click.option("--out", default="curves.png", show_default=True, help="A .png, .svg or .pdf file.")
def plot(folders: tuple[Path, ...], **flags: Any) -> None:
    """Draw the learning curves of the runs in FOLDERS, with bands over seeds."""
    curves.plot(folders, **flags)
    click.echo(flags["out"])


COMMANDS = (sweep, plot)
