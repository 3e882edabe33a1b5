"""A sweep's results for each variant, as a table and as summary.csv."""

import csv
import hashlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np

from slc.analysis.verdict import NOT_SHOWN
from slc.atomic import atomic_file, keep_edited
from slc.experiments.plan import PlannedRun, name_of
from slc.experiments.task import SCORE_EPISODES, Result

SUMMARY = "summary.csv"
_RESAMPLES = 2000


@dataclass(frozen=True)
class VariantSummary:
    """A row of summary.csv. All but `seeds` describes the finished runs; None means no data."""

    variant: str
    backend: str
    env: str
    seeds: int
    finished: int
    score_iqm: float | None = None
    score_low: float | None = None
    score_high: float | None = None
    terminated: float | None = None
    """The share of the scored episodes that ended early, which a sum of costs would hide."""
    steps: float | None = None
    seconds: float | None = None
    stable: int = 0
    not_shown: int = 0


def interquartile_mean(scores: np.ndarray) -> tuple[float, float | None, float | None]:
    """With the ends of its 95% percentile bootstrap interval, which one seed does not have."""
    from scipy import stats  # slow to import

    statistic = partial(stats.trim_mean, proportiontocut=0.25)
    if len(scores) < 2:
        return float(statistic(scores)), None, None
    low, high = stats.bootstrap(
        [np.sort(scores)], statistic, n_resamples=_RESAMPLES, method="percentile", rng=0
    ).confidence_interval
    return float(statistic(scores)), float(low), float(high)


def summarise(runs: Sequence[PlannedRun], results: Mapping[Path, Result]) -> list[VariantSummary]:
    groups: dict[Path, list[PlannedRun]] = {}
    for run in runs:
        groups.setdefault(run.dir.parent, []).append(run)
    return [
        _row(group, [results[run.dir] for run in group if run.dir in results])
        for group in groups.values()
    ]


def _row(runs: Sequence[PlannedRun], results: Sequence[Result]) -> VariantSummary:
    variant = runs[0].variant
    head = variant.label, variant.backend, name_of(variant.env), len(runs), len(results)
    if not results:
        return VariantSummary(*head)
    scores = np.array([result.score for result in results])
    return VariantSummary(
        *head,
        *interquartile_mean(scores),
        terminated=float(np.mean([result.terminated for result in results])) / SCORE_EPISODES,
        steps=float(np.mean([result.steps for result in results])),
        seconds=float(np.mean([result.seconds for result in results])),
        stable=sum(result.stable for result in results),
        not_shown=sum(result.verdict == NOT_SHOWN for result in results),
    )


def write_summary(folder: Path, rows: Sequence[VariantSummary], last: str | None) -> str:
    """Returns the file's SHA-256. `last` is that of the one written before."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(VariantSummary))
    for row in rows:
        # A spreadsheet would run text that begins like a formula.
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell
            for cell in astuple(row)
        )
    path, content = folder / SUMMARY, text.getvalue().encode()
    digest = hashlib.sha256(content).hexdigest()
    if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() not in (last, digest):
        keep_edited(path)
    with atomic_file(path) as file:
        file.write(content)
    return digest


def as_table(rows: Sequence[VariantSummary]) -> str:
    header = "variant", "seeds", "score (IQM)", "95% interval", "ended early", "steps", "seconds"
    lines = [(*header, "stable"), *map(_cells, rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines
    )


def _cells(row: VariantSummary) -> tuple[str, ...]:
    seeds = str(row.seeds) if row.finished == row.seeds else f"{row.finished} of {row.seeds}"
    if not row.finished:
        return row.variant, seeds, *"-" * 6
    stable = f"{row.stable}/{row.finished}"
    return (
        row.variant,
        seeds,
        f"{row.score_iqm:.5g}",
        "-" if row.score_low is None else f"{row.score_low:.5g} to {row.score_high:.5g}",
        f"{row.terminated:.0%}",
        f"{row.steps:,.0f}",
        f"{row.seconds:.1f}",
        f"{stable} ({row.not_shown} not shown)" if row.not_shown else stable,
    )
