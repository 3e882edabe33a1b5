"""The stability check: playing fresh episodes, and gathering the evidence from them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from slc.analysis.confidence import rate_bounds
from slc.analysis.criteria import criteria_from
from slc.analysis.drift import last_fifth
from slc.analysis.equilibrium import ClosedLoop, equilibrium_near, why_not_linearisable
from slc.analysis.evaluation import seeds_for
from slc.analysis.lyapunov import Candidate, candidate_for, largest_alpha3
from slc.analysis.outcomes import Bench, Outcomes, bench_for
from slc.analysis.verdict import Stability
from slc.errors import NetworkError
from slc.plants.regulation import RegulatedPlant
from slc.plants.spaces import field_names
from slc.training.episodes import Episode


def check_stability(
    agent: Any,
    env: Any = None,
    episodes: int = 100,
    seed: int = 0,
    *,
    lyapunov: Any = None,
    **criteria: Any,
) -> Stability:
    """Statistical evidence, over the plant's start distribution, that a controller is stable.

    Args:
        agent: An agent, or a function from one observation to one action.
        env: The plant. By default, the one that the agent trained on.
        episodes: How many to play. Episode i resets with seed + i.
        seed: The first episode's seed.
        lyapunov: A function of one flat observation or of a batch, in place of the agent's L or Φ.
        **criteria: The tolerances, which `slc.analysis.criteria.Criteria` lists.
    """
    seeds = seeds_for(episodes, seed)
    with bench_for(agent, env, episodes, criteria_from(criteria)) as bench:
        bench.controller.refuse_used_seeds(seeds)
        candidate = candidate_for(bench.controller, lyapunov, bench.plant)
        return weigh(bench, bench.play(seeds), candidate)


def weigh(bench: Bench, episodes: Iterable[Episode], candidate: Candidate | None) -> Stability:
    outcomes, criteria = bench.outcomes(episodes), bench.criteria
    tolerance, obstacle = bench.cost_limit(outcomes)
    faults = outcomes.faults(tolerance)
    bad, count = outcomes.bad(tolerance), len(outcomes.length)
    names = np.array(field_names(bench.plant.plant_observation_space))
    alpha3 = alpha3_bound = None
    if candidate is not None and obstacle is None:
        alpha3, alpha3_bound, obstacle = _decrease(candidate, outcomes, criteria.confidence)
    ran, loop = ~outcomes.crashed, None
    notes = [
        f"{bench.controller.why_no_candidate}, so the verdict rests on the other evidence."
    ] * (candidate is None) + _notes(bench, outcomes)
    if not (bad.all() or criteria.ends_at_goal):
        loop, problem = _equilibrium(bench, _typical(outcomes.last_obs[~bad]))
        notes += [f"Eigenvalues were not checked. {problem}"] * bool(problem)
    return Stability(
        episodes=count,
        steps=int(outcomes.length[ran].max(initial=0)) or bench.steps,
        criteria=criteria,
        faults={name: int(which.sum()) for name, which in faults.items()},
        bad_episodes=np.flatnonzero(bad).tolist(),
        failure_bounds=rate_bounds(int(bad.sum()), count, criteria.confidence),
        drifting=names[outcomes.drifting(tolerance)[faults["drifting"]].any(axis=0)].tolist(),
        cost_tolerance=tolerance,
        first_cost=float(outcomes.mean_cost[0]) if ran.any() else math.nan,
        final_cost=float(outcomes.final_cost[ran].mean()) if ran.any() else math.nan,
        decay_rate=decay_rate(outcomes.mean_cost),
        lyapunov=None if candidate is None else candidate.name,
        alpha3=alpha3,
        alpha3_bound=alpha3_bound,
        closed_loop=loop,
        obstacle=obstacle,
        notes=notes,
    )


def decay_rate(cost: np.ndarray) -> float | None:
    """The factor by which a cost shrinks in a step, from its peak to twice its final level."""
    if len(cost) < 2 or not np.isfinite(cost).all() or cost.min() < 0:
        return None
    floor = max(2 * cost[-last_fifth(len(cost)) :].mean(), 1e-20 * cost.max())
    fall = cost[cost.argmax() :]
    if fall[0] <= floor or fall.min() > floor:
        return None
    fall = fall[: max(int(np.argmax(fall <= floor)), 2)]
    if fall[-1] == 0:
        return 0.0
    return float(np.exp(np.polyfit(np.arange(len(fall)), np.log(fall), 1)[0]))


def _decrease(
    candidate: Candidate, outcomes: Outcomes, confidence: float
) -> tuple[float, float, str | None]:
    with np.errstate(all="ignore"):
        start = candidate.function(outcomes.first_obs)
        try:
            end = candidate.function(outcomes.last_obs)
        except NetworkError:  # it worked on the starts, so these have run out of its range
            return math.nan, math.nan, None
        if min(start.min(), end.min()) < -1e-9 * np.abs(start).max():
            problem = f"A Lyapunov function is never negative, but {candidate.name} was."
            return math.nan, math.nan, problem
        return *largest_alpha3(start, end, outcomes, confidence), None


def _equilibrium(bench: Bench, end: np.ndarray) -> tuple[ClosedLoop | None, str | None]:
    """The one that the episodes end by. For a plant that has equations, else why there is none."""
    inner = bench.plant.env.unwrapped
    if not isinstance(inner, RegulatedPlant):
        return None, None
    if problem := why_not_linearisable(bench.controller, bench.plant):
        return None, problem
    # A search from where the actuator saturates has no slope to follow.
    for start in (end, inner.equilibrium):
        if loop := equilibrium_near(bench.controller, bench.plant, start):
            return loop, None
    return None, "No equilibrium was found near the goal or the ends of the episodes."


def _typical(rows: np.ndarray) -> np.ndarray:
    """The row nearest the median, which itself may lie between two equilibria."""
    return np.asarray(rows[np.abs(rows - np.median(rows, axis=0)).sum(axis=1).argmin()])


def _notes(bench: Bench, outcomes: Outcomes) -> list[str]:
    notes = []
    cut = ~(outcomes.crashed | outcomes.arrived) & (outcomes.length < bench.steps)
    if cut.any():
        notes.append(f"The plant cut {cut.sum()} episodes short of {bench.steps} steps.")
    if len(outcomes.length) > 1 and (outcomes.first_obs == outcomes.first_obs[0]).all():
        notes.append("All episodes began with the same observation, so no other start was tried.")
    return notes
