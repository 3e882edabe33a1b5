"""Gathering all the evidence about one run, for its report."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from slc.agents.agent import Agent
from slc.analysis.attraction import Region, region_of_attraction
from slc.analysis.bench import Bench, bench_for
from slc.analysis.criteria import Criteria
from slc.analysis.lyapunov import candidate_for
from slc.analysis.outcomes import judge
from slc.analysis.record import Record
from slc.analysis.response import Response, measure, steps_to_rest
from slc.analysis.robustness import DISTURBANCES, Robustness, plan, run_sweep
from slc.analysis.stability import weigh
from slc.analysis.verdict import Stability
from slc.errors import SlcError
from slc.runs.progress import as_columns, read_progress
from slc.training.episodes import Start, Stretch

_POINTS = 1000
_RESPONSE_EPISODES, _GOOD_TRACES, _BAD_TRACES = 20, 4, 2
MAX_PANELS = 8
"""Of each kind, so that a plant with hundreds of observations still gives a page."""


@dataclass(frozen=True)
class Trace:
    """One quantity along a few episodes."""

    label: str
    lines: list[np.ndarray]
    """For each episode, a row of steps and a row of values."""
    references: list[np.ndarray] | None = None
    limits: tuple[float, ...] = ()
    logarithmic: bool = False


@dataclass(frozen=True)
class Dossier:
    """Where a part could not be measured, a text says why."""

    agent: Agent
    plant: str
    history: dict[str, np.ndarray]
    stability: Stability
    response: Response
    traces: dict[str, list[Trace]]
    bad_traces: list[bool]
    dt: float | None
    region: Region | str
    robustness: list[Robustness | str]


@np.errstate(all="ignore")
def gather(
    folder: Path,
    agent: Agent,
    seeds: range,
    criteria: Criteria,
    lyapunov: Any,
    grid: dict[str, Any],
    sweep_seeds: range,
) -> Dossier:
    history = as_columns(read_progress(folder))
    with bench_for(agent, None, len(seeds), criteria) as bench:
        bench.controller.refuse_used_seeds(seeds)
        outcomes = judge(bench, bench.starts(seeds))
        first = outcomes.starts[: min(_RESPONSE_EPISODES, len(seeds))]
        steps = steps_to_rest(bench, first)
        bad = np.flatnonzero(~outcomes.good)
        good = np.flatnonzero(outcomes.good)[:_GOOD_TRACES]
        shown = [*good, *bad[: _BAD_TRACES + _GOOD_TRACES - len(good)]]
        return Dossier(
            agent,
            bench.plant.name,
            history,
            weigh(bench, outcomes, lyapunov),
            measure(bench, first, steps),
            _traces(bench, [outcomes.starts[i] for i in shown], steps, lyapunov),
            (~outcomes.good[shown]).tolist(),
            bench.plant.description.dt,
            _or_why_not(region_of_attraction, agent, seed=seeds[0], **grid, **vars(criteria)),
            _sweeps(bench, sweep_seeds),
        )


def _or_why_not(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    try:
        return function(*args, **keywords)
    except SlcError as error:
        return str(error)


def _sweeps(bench: Bench, seeds: range) -> list[Robustness | str]:
    calm = judge(bench, bench.starts(seeds))
    if calm.obstacle:
        return [calm.obstacle]

    def sweep(disturbance: str) -> Robustness:
        return run_sweep(bench, plan(bench, calm, disturbance), calm)

    known = len(bench.plant.description.parameters)
    needs = {"parameter": 1, "parameters": 2}
    return [_or_why_not(sweep, name) for name in DISTURBANCES if known >= needs.get(name, 0)]


def _traces(bench: Bench, starts: list[Start], steps: int, lyapunov: Any) -> dict[str, list[Trace]]:
    target, fit, candidate = bench.target, bench.plant.fit, candidate_for(bench, lyapunov)

    def values(stretch: Stretch) -> np.ndarray:
        obs, found = stretch.obs[1:], np.full((*stretch.signals.shape, 1), np.nan)
        played = ~np.isnan(stretch.signals)
        if candidate is not None and played.any():
            with suppress(SlcError):
                found[played, 0] = candidate.function(obs[played])
        return found

    record = bench.play(starts, steps, _POINTS, values).record
    references = np.flatnonzero(target.references)

    def trace(i: int, has_goal: bool = False) -> Trace:
        """In the plant's own values, though the record holds errors."""
        column, lines = target.columns[i], _lines(record, i)
        goals = [np.array([line[0], np.zeros(line.shape[1])]) for line in lines]
        if column.kind == "error":
            goals = _lines(record, references[list(target.outputs).index(i)])
        elif column.kind == "state" and not target.constant:
            goals = [goal + np.array([[0], [column.level]]) for goal in goals]
        lines = [line + goal * [[0], [1]] for line, goal in zip(lines, goals, strict=True)]
        return Trace(str(column.signal), lines, goals if has_goal else None)

    limits = (target.cost_tolerance,) if target.aimed[-1] else ()
    decay = [Trace("Cost", _lines(record, -2), limits=limits, logarithmic=True)]
    if candidate is not None and np.isfinite(record.sample[..., -1]).any():
        name = candidate.name.removeprefix("the ")
        decay.append(Trace(name, _lines(record, -1), logarithmic=True))
    actions = zip(range(len(target.columns))[target.actions], fit.low, fit.high, strict=True)
    return {
        "control": [trace(i, has_goal=True) for i in target.outputs[:MAX_PANELS]]
        + [
            Trace(str(target.columns[i].signal), _lines(record, i), limits=(low, high))
            for i, low, high in list(actions)[:MAX_PANELS]
        ],
        "observations": [trace(i) for i in np.flatnonzero(target.readings)[:MAX_PANELS]],
        "decay": decay,
    }


def _lines(record: Record, signal: int) -> list[np.ndarray]:
    """Each block gives its lowest and its highest value, so that chatter shows as a band."""
    blocks = np.stack([record.low, record.high][: min(record.stride, 2)], axis=1)[..., signal]
    values = blocks.reshape(-1, blocks.shape[-1])
    steps = 1 + record.stride * np.repeat(np.arange(len(blocks)), blocks.shape[1])
    return [
        np.array([steps, line])[:, steps <= n]
        for line, n in zip(values.T, record.lengths, strict=True)
    ]
