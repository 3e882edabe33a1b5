"""Gathering all the evidence about one run, for its report."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from slc.agents.agent import Agent
from slc.analysis.attraction import Region, region_of_attraction
from slc.analysis.criteria import Criteria
from slc.analysis.landmarks import TRACKING, landmarks, tracked
from slc.analysis.lyapunov import Candidate, candidate_for
from slc.analysis.outcomes import Bench, bench_for
from slc.analysis.response import Response, measure
from slc.analysis.robustness import DISTURBANCES, Robustness, plan, run_sweep
from slc.analysis.stability import weigh
from slc.analysis.verdict import Stability
from slc.errors import SlcError
from slc.plants.spaces import field_names
from slc.runs.progress import as_columns, read_progress
from slc.training.episodes import Episode

_RESPONSE_EPISODES, _GOOD_TRACES, _BAD_TRACES = 20, 4, 2
MAX_PANELS = 8
"""Of each kind, so that a plant with hundreds of observations still gives a page."""


@dataclass(frozen=True)
class Trace:
    """One quantity along a few episodes."""

    label: str
    lines: list[np.ndarray]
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
        candidate = candidate_for(bench.controller, lyapunov, bench.plant)
        first = list(bench.play(seeds[:_RESPONSE_EPISODES], keep=TRACKING))
        rest = bench.play(seeds[_RESPONSE_EPISODES:])
        stability = weigh(bench, itertools.chain(first, rest), candidate)
        good = [e for i, e in enumerate(first) if i not in stability.bad_episodes][:_GOOD_TRACES]
        failed = stability.bad_episodes[: _BAD_TRACES + _GOOD_TRACES - len(good)]
        shown = good + list(bench.play([seeds[i] for i in failed], keep=TRACKING))
        return Dossier(
            agent,
            bench.plant.name,
            history,
            stability,
            measure(bench, first),
            _traces(bench, shown, candidate, stability.cost_tolerance),
            [False] * len(good) + [True] * len(failed),
            landmarks(bench.plant).dt,
            _or_why_not(region_of_attraction, agent, seed=seeds[0], **grid, **vars(criteria)),
            _sweeps(bench, sweep_seeds),
        )


def _or_why_not(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    try:
        return function(*args, **keywords)
    except SlcError as error:
        return str(error)


def _sweeps(bench: Bench, seeds: range) -> list[Robustness | str]:
    limit = _or_why_not(bench.usual_cost_limit, seeds[0])
    judged = (
        limit if isinstance(limit, str) else _or_why_not(bench.judged, bench.play(seeds), limit)
    )
    if isinstance(judged, str):
        return [judged]
    calm = judged[0]

    def sweep(disturbance: str) -> Robustness:
        return run_sweep(bench, plan(bench, calm, disturbance), seeds, limit, calm)

    has_parameter = landmarks(bench.plant).parameter is not None
    return [_or_why_not(sweep, d) for d in DISTURBANCES if has_parameter or d != "parameter"]


def _traces(
    bench: Bench, episodes: list[Episode], candidate: Candidate | None, tolerance: float
) -> dict[str, list[Trace]]:
    plant, known = bench.plant, landmarks(bench.plant)
    obs = [np.array(episode.obs) for episode in episodes]
    low, high = plant.fit.low, plant.fit.high
    actions = [np.clip(np.reshape(e.actions, (-1, len(low))), low, high) for e in episodes]
    pairs = [pair for episode in episodes if (pair := tracked(plant, episode))]
    outputs = known.output_names(pairs[0][0].shape[1]) if len(pairs) == len(episodes) else []
    names = field_names(plant.plant_observation_space)
    if len(known.observations) == len(names):
        names = list(known.observations)
    costs = [bench.cost_sign * np.array(episode.signals) for episode in episodes]
    decay = [Trace("Cost", costs, limits=(tolerance,), logarithmic=True)]
    if candidate is not None:
        values = _or_why_not(lambda: [candidate.function(rows) for rows in obs])
        if not isinstance(values, str):
            decay.append(Trace(candidate.name.removeprefix("the "), values, logarithmic=True))
    return {
        "control": [
            Trace(name, [v[:, i] for v, _ in pairs], [r[:, i] for _, r in pairs])
            for i, name in enumerate(outputs[:MAX_PANELS])
        ]
        + [
            Trace(f"action[{i}]", [a[:, i] for a in actions], limits=(low[i], high[i]))
            for i in range(min(len(low), MAX_PANELS))
        ],
        "observations": [
            Trace(name, [rows[:, i] for rows in obs]) for i, name in enumerate(names[:MAX_PANELS])
        ],
        "decay": decay,
    }
