"""Settling time, overshoot, steady-state error and saturation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slc.algos.fields import valid
from slc.analysis.bench import Bench, bench_for
from slc.analysis.controller import Controllable
from slc.analysis.criteria import Share, criteria_from
from slc.analysis.evaluation import seeds_for
from slc.analysis.outcomes import judge
from slc.analysis.record import FINE_BLOCKS
from slc.analysis.setpoints import step_starts
from slc.analysis.transients import BAND, transients
from slc.training.episodes import Start
from slc.training.simulation import without_noise

_AT_ONCE = 50


@dataclass(frozen=True, repr=False)
class Response:
    """One row for each episode, and one column for each tracked quantity."""

    names: list[str]
    settling_time: np.ndarray
    """In the unit of `dt`, or in steps if that is None. Infinite if it never settles."""
    overshoot: np.ndarray
    """As a share of the way from the start to the final value. NaN unless that is a step."""
    steady_state_error: np.ndarray
    saturation: np.ndarray
    """One column for each actuator instead: the share of steps at a limit."""
    terminated: np.ndarray
    """Such an episode never settles, and has NaN for its overshoot and error."""
    dt: float | None
    peak_error: np.ndarray | None = None
    """The largest error after a step of the setpoint or of a load."""
    load_step: "Response | None" = None
    """For a plant with uncertain parameters, the response to a step in each that acts as a load."""

    def table(self) -> list[list[str]]:
        """A header, then each quantity's median and worst figures."""
        unit = "steps" if self.dt is None else "s"
        header = ["Median (worst)", f"Settling time, {unit}", "Overshoot", "Steady-state error"]
        rows = [header] + [
            [
                name,
                _median_and_worst(self.settling_time[:, i], ".3g"),
                _median_and_worst(self.overshoot[:, i], ".1%"),
                _median_and_worst(self.steady_state_error[:, i], ".3g"),
            ]
            for i, name in enumerate(self.names)
        ]
        if self.load_step is not None and (peaks := self.load_step.peak_error) is not None:
            for i, (name, settling, _, error) in enumerate(self.load_step.table()[1:]):
                peak = f"peak {_median_and_worst(peaks[:, i], '.3g')}"
                rows.append([f"{name}, load step", settling, peak, error])
        return rows

    def summary(self) -> str:
        shares = ", ".join(f"{share:.1%}" for share in self.saturation.mean(axis=0))
        text = f"Time in saturation, for each actuator: {shares}."
        text += f" These figures are of {len(self.terminated)} episodes."
        if self.terminated.any():
            text += f" {self.terminated.sum()} of {len(self.terminated)} episodes terminated."
        if not self.names:
            text += " The plant's info has no state_of_interest and reference to measure."
        return text

    def __repr__(self) -> str:
        rows = self.table() if self.names else []
        width = max([22, *(len(row[0]) + 2 for row in rows)])
        lines = [
            f"{row[0]:{width}}" + "".join(f"{c:20}  " for c in row[1:]).rstrip() for row in rows
        ]
        return "\n".join([*lines, self.summary()])


def step_response(
    agent: Controllable,
    env: Any = None,
    episodes: int = 20,
    seed: int = 0,
    *,
    band: float = BAND,
    **criteria: Any,
) -> Response:
    """How the tracking errors respond from the plant's own starts, or to steps of its setpoints.

    An error has settled once it stays near its final value, within `band` times its largest
    distance from that. A slow loop is followed until it rests, unless `steps` is given.
    """
    seeds, band = seeds_for(episodes, seed), valid("band", band, Share)
    with bench_for(agent, env, len(seeds), criteria_from(criteria)) as bench:
        return responses(bench, seeds, band)


def responses(bench: Bench, seeds: range, band: float = BAND) -> Response:
    """A plant that declares setpoints or loads meets real steps, from rest and without noise."""
    servo, starts = bench.plant.description.servo, [Start(seed) for seed in seeds]

    def to(starts: list[Start], after: int) -> Response:
        return measure(bench, starts, after + steps_to_rest(bench, starts), band, after)

    if servo is None:
        return to(starts, 0)
    steps, loads = step_starts(servo, seeds)
    with without_noise(bench.plants):
        response = to(steps, servo.max_steps) if steps else to(starts, 0)
        return replace(response, load_step=to(loads, servo.max_steps) if loads else None)


def steps_to_rest(bench: Bench, starts: Sequence[Start]) -> int:
    if bench.criteria.steps or not len(bench.target.outputs):
        return bench.steps
    endings = judge(bench, starts, to_the_end=True).endings
    return int(
        endings.steps.max(
            where=~endings.among("terminated", "drifting", "oscillating"), initial=bench.steps
        )
    )


@np.errstate(all="ignore")
def measure(
    bench: Bench, starts: Sequence[Start], steps: int, band: float = BAND, after: int = 0
) -> Response:
    target, dt, outputs = bench.target, bench.plant.description.dt, bench.target.outputs
    figures, saturation, failed = [], [], []
    for first in range(0, len(starts), _AT_ONCE):
        played = bench.play(starts[first : first + _AT_ONCE], steps, FINE_BLOCKS)
        lengths, arrived = played.record.lengths, played.terminated & bench.criteria.ends_at_goal
        failed += list(crashed := played.overflowed | (played.terminated & ~arrived))
        saturation += list(played.saturated / np.clip(lengths, 1, bench.steps)[:, None])
        for i in range(len(lengths)):
            record = played.record.of(np.array([i])).after(after)
            found = *transients(record, target.scale, band, arrived[i]), record.distance(0, 0, 1)
            lost = np.outer([np.inf, np.nan, np.nan, np.nan], np.ones(len(outputs)))
            figures.append(lost if crashed[i] else np.array(found)[:, 0, outputs])
    settling, overshoot, error, peak = np.moveaxis(np.array(figures), 1, 0)
    return Response(
        [str(target.columns[i].signal) for i in outputs],
        settling * (dt or 1),
        np.where(overshoot <= 1, overshoot, np.nan),  # beyond that, another state drove it
        error,
        np.array(saturation),
        np.array(failed),
        dt,
        peak if after else None,
    )


def _median_and_worst(values: np.ndarray, style: str) -> str:
    values = values[~np.isnan(values)]
    if not len(values):
        return "none"
    return f"{np.median(values):{style}} ({values.max():{style}})".replace("inf", "never")
