"""Gathering all the evidence about one controller, for its report."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from slc.analysis.attraction import Region, region_of_attraction
from slc.analysis.bench import Bench, bench_for
from slc.analysis.controller import Controllable, Controller, as_controller
from slc.analysis.criteria import Criteria
from slc.analysis.magnitudes import DISTURBANCES, plan
from slc.analysis.margins import Margins, margins_on
from slc.analysis.outcomes import Outcomes, judge
from slc.analysis.response import Response, measure, responses, steps_to_rest
from slc.analysis.robustness import Robustness, run_sweep
from slc.analysis.stability import weigh, with_suspects
from slc.analysis.verdict import Stability
from slc.deployment.c_export import controller_hash
from slc.errors import SlcError
from slc.plants.regulation import Lqr
from slc.proof.proving import search, stored_proof
from slc.proof.result import Proof
from slc.proof.subject import subject_of
from slc.reporting import scope
from slc.reporting.traces import Peak, Traces, peaks, traces
from slc.runs.progress import as_columns, read_progress

T = TypeVar("T")
_RESPONSE_EPISODES, _GOOD_TRACES, _BAD_TRACES = 20, 4, 2


@dataclass(frozen=True)
class Request:
    """How closely to look. It is the same for every controller of a report."""

    seeds: range
    sweep_seeds: range
    grid: dict[str, Any]
    lyapunov: Any
    proof_seconds: float


@dataclass(frozen=True)
class Headline:
    """Here and in a dossier, a text in place of a result says why that is missing."""

    stability: Stability
    proof: Proof | str
    margins: Margins | str
    cost: float
    """The mean over the random starts. NaN if any of them terminated."""
    hash: str | None


@dataclass(frozen=True)
class Dossier:
    controller: Controller
    headline: Headline
    lqr: Headline | None
    examined: scope.Examined
    left_out: list[str]
    history: dict[str, np.ndarray]
    response: Response
    peaks: list[Peak]
    traces: Traces
    dt: float | None
    region: Region | str
    robustness: dict[str, Robustness | str]


@np.errstate(all="ignore")
def gather(
    given: Controllable, env: Any, folder: Path | None, criteria: Criteria, request: Request
) -> Dossier:
    seeds, lyapunov = request.seeds, request.lyapunov
    history = {} if folder is None else as_columns(read_progress(folder))
    with bench_for(given, env, len(seeds), criteria) as bench:
        bench.controller.refuse_used_seeds(seeds)
        outcomes = judge(bench, bench.starts(seeds))
        proof = _or_why_not(_proof, given, env, request.proof_seconds)
        keywords = request.grid | vars(criteria)
        region = _or_why_not(region_of_attraction, given, env, seed=seeds[0], **keywords)
        headline = _headline(bench, outcomes, proof, lyapunov, region)
        first = outcomes.starts[: min(_RESPONSE_EPISODES, len(seeds))]
        steps = steps_to_rest(bench, first)
        good = np.flatnonzero(outcomes.good)[:_GOOD_TRACES]
        shown = [*good, *np.flatnonzero(~outcomes.good)[: _BAD_TRACES + _GOOD_TRACES - len(good)]]
        starts, bad = [outcomes.starts[i] for i in shown], (~outcomes.good[shown]).tolist()
        sweeps = _sweeps(bench, request.sweep_seeds)
        return Dossier(
            bench.controller,
            headline,
            None if isinstance(given, Lqr) else _of_the_lqr(bench, outcomes, headline),
            scope.examined(bench),
            [*_gaps(headline, sweeps), *scope.left_out(bench), *scope.ALWAYS_LEFT_OUT],
            history,
            responses(bench, seeds[: len(first)])
            if bench.plant.description.servo
            else measure(bench, first, steps),
            peaks(bench, outcomes.starts, steps),
            traces(bench, starts, bad, steps, lyapunov),
            bench.plant.description.dt,
            region,
            sweeps,
        )


def _or_why_not(function: Callable[..., T], *args: Any, **keywords: Any) -> T | str:
    try:
        return function(*args, **keywords)
    except SlcError as error:
        return str(error)


def _proof(given: Controllable, env: Any, seconds: float) -> Proof | str:
    """The run's certificate, or else a search that leaves none."""
    if (stored := stored_proof(given, env)) is not None:
        return stored
    if not seconds:
        return "There is no certificate for this controller and plant, and no search was asked for."
    subject = subject_of(given, env)
    return search(subject, subject.box(None), seconds)


def _headline(
    bench: Bench, outcomes: Outcomes, proof: Proof | str, lyapunov: Any, region: Region | str = ""
) -> Headline:
    law, drawn, stability = bench.controller.law, outcomes.drawn, weigh(bench, outcomes, lyapunov)
    suspects = [] if isinstance(region, str) else list(region.states[~region.attracted])
    if not isinstance(proof, str) and proof.counterexample is not None:
        suspects.append(proof.counterexample)
    return Headline(
        with_suspects(bench, stability, suspects),
        proof,
        _or_why_not(margins_on, bench),
        np.nan if outcomes.crashed[drawn].any() else float(outcomes.total_cost[drawn].mean()),
        None if law is None else controller_hash(law, bench.plant.obs_size),
    )


def _of_the_lqr(bench: Bench, outcomes: Outcomes, own: Headline) -> Headline | None:
    """On the same plant, from the same starts."""
    lqr = _or_why_not(bench.plant.lqr)
    if isinstance(lqr, str):
        return None
    if controller_hash(lqr.law, bench.plant.obs_size) == own.hash:
        return own
    controller = as_controller(lqr)
    baseline = dataclasses.replace(bench, controller=controller, acts=controller.acts)
    proof = "" if isinstance(own.proof, str) else own.proof.lqr or ""
    return _headline(baseline, judge(baseline, outcomes.starts), proof, None)


def _sweeps(bench: Bench, seeds: range) -> dict[str, Robustness | str]:
    about, starts = bench.plant.description, bench.starts(seeds)
    ranges: dict[str, np.ndarray] = {}
    if about.servo:
        # The verdict has tried the declared cases, which are too many to repeat at each magnitude.
        starts, declared = starts[: len(seeds)], about.servo.declared
        ranges = dict(zip(declared.uncertain, declared.parameter_range.T, strict=True))
    calm = judge(bench, starts)
    if calm.obstacle:
        return {"Disturbances": calm.obstacle}
    if calm.good.mean() < 0.5:
        return {"Disturbances": "Most starts end badly even without a disturbance."}

    def sweep(disturbance: str, parameter: str | None = None) -> Robustness:
        given = None
        if parameter in ranges:  # its declared ends, and twice as far out
            usual = about.parameters[parameter]
            given = [*ranges[parameter], *(2 * ranges[parameter] - usual)]
            given = [x for x in given if x * usual > 0 or ranges[parameter].prod() <= 0]
        return run_sweep(bench, plan(bench, calm, disturbance, given, parameter), calm)

    kinds = [kind for kind in DISTURBANCES if not kind.startswith("parameter")]
    found = {kind.replace("_", " ").capitalize(): _or_why_not(sweep, kind) for kind in kinds}
    for name in about.parameters:
        found[f"Parameter {name}"] = _or_why_not(sweep, "parameter", name)
    if len(about.parameters) > 1 and not ranges:
        found["All parameters"] = _or_why_not(sweep, "parameters")
    return found


def _gaps(headline: Headline, sweeps: dict[str, Robustness | str]) -> Iterator[str]:
    proof = headline.proof
    if isinstance(proof, str) or not proof.proved:
        yield "The starts that were neither simulated nor proved."
    if isinstance(headline.margins, str):
        yield "Margins."
    else:
        yield "Margins at the sensors, and margins away from the equilibrium or in saturation."
    if missing := [name for name, sweep in sweeps.items() if isinstance(sweep, str)]:
        yield f"These sweeps, which could not be run: {'; '.join(missing)}."
