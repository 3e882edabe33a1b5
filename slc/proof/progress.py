"""What a proof shows as it works: a bar on a terminal, and a line now and then anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from slc.proof.partition import FAILED, PROVED, Partition

Progress = Callable[[Partition], None]
_SECONDS_A_LINE = 5


@contextmanager
def shown(quiet: bool) -> Iterator[Progress]:
    from rich import progress  # slow to import
    from rich.console import Console

    console = Console(stderr=True, quiet=quiet, highlight=False)
    live = not quiet and (
        (console.is_terminal and not console.is_dumb_terminal) or console.is_jupyter
    )
    columns = progress.BarColumn(24), progress.TimeElapsedColumn(), "{task.description}"
    bar = progress.Progress(*columns, console=console, transient=True, refresh_per_second=5)
    task = bar.add_task(
        "Preparing. The first proof after installing compiles its code.", total=None
    )
    started = said = time.monotonic()

    def show(partition: Partition) -> None:
        nonlocal said
        proved, failed = partition.share(PROVED), partition.share(FAILED)
        text = f"{int(1e4 * proved) / 1e4:.2%} proved, {int(1e4 * failed) / 1e4:.2%} shown to fail"
        bar.update(task, total=1, completed=proved + failed, description=text)
        if not live and time.monotonic() > said + _SECONDS_A_LINE:
            said = time.monotonic()
            console.print(f"{said - started:.0f} s  {text}")

    with bar if live else nullcontext():
        yield show
