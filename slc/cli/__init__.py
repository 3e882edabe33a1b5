"""The `slc` command."""

import atexit
import gc
import io
import sys
import warnings
from typing import Any

import click

from slc import __version__
from slc.cli import evidence, experiments, proving, running
from slc.cli.flags import with_repeats_merged, with_switches
from slc.errors import Interrupted, SlcError
from slc.runs.printing import SPELL_OUT


class _Commands(click.Group):
    """Shows a user's mistake, or a warning, as one message with no traceback."""

    def main(self, *args: Any, **keywords: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper) and not stream.encoding.startswith("utf"):
                stream.reconfigure(errors=SPELL_OUT)
        return super().main(*args, **keywords)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            rest = with_repeats_merged(command, with_switches(command, rest), ctx)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(
                f"Note: {message}", err=True
            )
            try:
                return super().invoke(ctx)
            except Interrupted as stop:
                click.echo(str(stop), err=True)
                ctx.exit(stop.exit_code)
            except BrokenPipeError:
                raise
            except (SlcError, OSError) as error:
                raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": lambda token: token.replace("_", "-"),
        "max_content_width": 110,
    },
)
@click.version_option(__version__, prog_name="slc")
def main() -> None:
    """Learn controllers that stabilise a plant."""
    atexit.register(gc.freeze)  # or Python searches a whole framework for garbage as it exits


for _command in (*running.COMMANDS, *evidence.COMMANDS, *proving.COMMANDS, *experiments.COMMANDS):
    main.add_command(_command)
