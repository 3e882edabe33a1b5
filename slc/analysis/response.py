"""Settling time, overshoot, steady-state error and saturation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from slc.algos.fields import valid
from slc.analysis.criteria import Share, criteria_from
from slc.analysis.drift import last_fifth
from slc.analysis.evaluation import seeds_for
from slc.analysis.landmarks import TRACKING, landmarks, tracked
from slc.analysis.outcomes import Bench, bench_for
from slc.training.episodes import Episode

BAND = 0.02
_AT_LIMIT = 0.01
"""A squashed action never quite reaches its bound, so this share of the range counts as there."""


@dataclass(frozen=True, repr=False)
class Response:
    """One row for each episode, and one column for each tracked quantity."""

    names: list[str]
    settling_time: np.ndarray
    """In the unit of `dt`, or in steps if that is None. Infinite if it never settles."""
    overshoot: np.ndarray
    """As a share of the way from the start to the final value. NaN if there was no way to go."""
    steady_state_error: np.ndarray
    saturation: np.ndarray
    """One column for each actuator instead: the share of steps at a limit."""
    terminated: np.ndarray
    """Such an episode never settles, and has NaN for its overshoot and error."""
    dt: float | None

    def table(self) -> list[list[str]]:
        """A header, then each quantity's median and worst figures."""
        unit = "steps" if self.dt is None else "s"
        header = ["Median (worst)", f"Settling time, {unit}", "Overshoot", "Steady-state error"]
        return [header] + [
            [
                name,
                _median_and_worst(self.settling_time[:, i], ".3g"),
                _median_and_worst(self.overshoot[:, i], ".1%"),
                _median_and_worst(self.steady_state_error[:, i], ".3g"),
            ]
            for i, name in enumerate(self.names)
        ]

    def summary(self) -> str:
        shares = ", ".join(f"{share:.1%}" for share in self.saturation.mean(axis=0))
        text = f"Time in saturation, for each actuator: {shares}."
        if self.terminated.any():
            text += f" {self.terminated.sum()} of {len(self.terminated)} episodes terminated."
        if not self.names:
            text += " The plant's info has no state_of_interest and reference to measure."
        return text

    def __repr__(self) -> str:
        rows = self.table() if self.names else []
        lines = ["".join(f"{cell:22}" for cell in row).rstrip() for row in rows]
        return "\n".join([*lines, self.summary()])


def step_response(
    agent: Any,
    env: Any = None,
    episodes: int = 20,
    seed: int = 0,
    *,
    band: float = BAND,
    **criteria: Any,
) -> Response:
    """How the tracking errors respond from the plant's own starts.

    An error has settled once it stays near its final value, within `band` times its largest
    distance from that. Of the criteria, `steps` and `ends_at_goal` matter here.
    """
    seeds, band = seeds_for(episodes, seed), valid("band", band, Share)
    with bench_for(agent, env, episodes, criteria_from(criteria)) as bench:
        return measure(bench, bench.play(seeds, keep=TRACKING), band)


@np.errstate(all="ignore")
def measure(bench: Bench, episodes: Iterable[Episode], band: float = BAND) -> Response:
    known, low, high = landmarks(bench.plant), bench.plant.fit.low, bench.plant.fit.high
    margin = _AT_LIMIT * (high - low)
    figures, saturation, failed = [], [], []
    for episode in episodes:
        arrived, crashed = bench.ending(episode)
        failed.append(crashed)
        actions = np.array(episode.actions or [low])
        saturation.append(((actions <= low + margin) | (actions >= high - margin)).mean(axis=0))
        if pair := tracked(bench.plant, episode):
            errors, tail = (pair[0] - pair[1]).T, 1 if arrived else last_fifth(len(actions))
            lost = (math.inf, math.nan, math.nan)
            figures.append([lost if crashed else _figures(e, tail, band) for e in errors])
    table = np.array(figures) if figures else np.empty((len(failed), 0, 3))
    settling, overshoot, error = np.moveaxis(table, 2, 0)
    return Response(
        known.output_names(table.shape[1]),
        settling * (known.dt or 1),
        overshoot,
        error,
        np.array(saturation),
        np.array(failed),
        known.dt,
    )


def _figures(error: np.ndarray, tail: int, band: float) -> tuple[float, float, float]:
    gap = error - error[-tail:].mean()
    width = band * np.abs(gap).max()
    settled = int(np.flatnonzero(np.abs(gap) > width).max(initial=-1)) + 1
    overshoot = max(0.0, (-gap / gap[0]).max()) if abs(gap[0]) > width else math.nan
    return (
        settled if settled <= len(error) - tail else math.inf,
        overshoot,
        np.abs(error[-tail:]).mean(),
    )


def _median_and_worst(values: np.ndarray, style: str) -> str:
    values = values[~np.isnan(values)]
    if not len(values):
        return "none"
    return f"{np.median(values):{style}} ({values.max():{style}})".replace("inf", "never")
