"""Running a sweep: plan it, carry out what is not finished, and summarise."""

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from slc.errors import Interrupted, SettingsError
from slc.experiments.defaults import SweepNotes, read_notes, write_notes
from slc.experiments.plan import PlannedRun, plan
from slc.experiments.pool import Outcomes, on_pool
from slc.experiments.ray_cluster import on_ray
from slc.experiments.summary import SUMMARY, VariantSummary, as_table, summarise, write_summary
from slc.experiments.task import Result, stored_result
from slc.runs.folder import held, refuse_existing_run
from slc.runs.printing import printable

_HOW_TO_RESUME = "Stopped. Run the same sweep again to skip what is finished and resume the rest."


@dataclass(frozen=True)
class Sweep:
    """`results` and `failures` are keyed by a run's folder. Printing it gives the summary."""

    dir: Path
    runs: list[PlannedRun] = field(repr=False)
    results: dict[Path, Result] = field(repr=False)
    failures: dict[Path, str] = field(default_factory=dict)

    @property
    def summary(self) -> list[VariantSummary]:
        return summarise(self.runs, self.results)

    def __str__(self) -> str:
        return as_table(self.summary)


def sweep(
    experiment: str | Path | Mapping[str, Any] | None = None,
    *,
    workers: int | None = None,
    ray: str | None = None,
    dry_run: bool = False,
    **overrides: Any,
) -> Sweep:
    """Train the product of algorithms, backends, plants, settings and seeds.

    Finished runs are skipped and unfinished ones resumed. A run that fails does not stop the
    rest: it is listed in `failures`, with a warning.

    Args:
        experiment: An experiment file, or its keys as a mapping.
        workers: How many runs train at once. By default, one for each core.
        ray: Train on Ray: a cluster's address, "auto", or "local" for a private instance.
        dry_run: Check and list the runs, and write nothing.
        **overrides: `out`, and any key of a file, which this replaces. A list or a range gives
            the values to try.
    """
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise SettingsError(f"workers should be a whole number from 1, not {workers!r}.")
    folder, runs = plan(experiment, overrides)
    quiet = all(run.variant.settings.quiet for run in runs)

    def say(text: str) -> None:
        if not quiet:
            print(printable(text, getattr(sys.stdout, "encoding", None)), flush=True)

    if dry_run:
        say("\n".join(map(str, runs)))
        return Sweep(folder, runs, _finished(runs))
    refuse_existing_run(folder)
    with held(folder):
        notes = read_notes(folder).including(run.variant.algo for run in runs)
        write_notes(folder, notes)
        state = Sweep(folder, runs, _finished(runs))
        left = [run for run in runs if run.dir not in state.results]
        say(f"{len(runs):,} runs in {folder}: {len(state.results):,} finished, {len(left):,} to do")
        try:
            if left:
                _record(on_ray(left, ray, workers) if ray else on_pool(left, workers), state, say)
        finally:
            rows = state.summary
            _save_summary(folder, rows, notes)
    say(f"\n{as_table(rows)}\n\nSummary: {folder / SUMMARY}")
    if state.failures:
        place, problem = next(iter(state.failures.items()))
        warnings.warn(
            f"{len(state.failures):,} of {len(runs):,} runs failed. In {place}: {problem}",
            stacklevel=2,
        )
    return state


def _save_summary(folder: Path, rows: list[VariantSummary], notes: SweepNotes) -> None:
    try:
        notes.summary_sha256 = write_summary(folder, rows, notes.summary_sha256)
    except PermissionError:
        message = f"{folder / SUMMARY} is open in another program. Close it, and sweep again."
        warnings.warn(message, stacklevel=3)
    write_notes(folder, notes)


def _finished(runs: list[PlannedRun]) -> dict[Path, Result]:
    return {run.dir: result for run in runs if (result := stored_result(run))}


def _record(outcomes: Outcomes, state: Sweep, say: Callable[[str], None]) -> None:
    with _stopping_on_signals(), closing(outcomes):
        for run, problem in outcomes:
            if problem is None and (result := stored_result(run)):
                state.results[run.dir] = result
                news = f"score {result.score:.5g}, {result.seconds:.1f} s"
            else:
                state.failures[run.dir] = problem = problem or "It left no result."
                news = f"failed. {problem}"
            count = f"{len(state.results) + len(state.failures)}/{len(state.runs)}"
            say(f"[{count}] {run.variant.label} seed={run.seed}: {news}")


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """Ctrl-C and SIGTERM both unwind the sweep, which stops its workers."""

    def stop(number: int, _: Any) -> NoReturn:
        raise Interrupted(_HOW_TO_RESUME, number)

    in_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, stop) if in_main else None
    try:
        yield
    except Interrupted:
        raise
    except KeyboardInterrupt:
        raise Interrupted(_HOW_TO_RESUME) from None
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
