"""The stability check: from the judged episodes to a verdict, with its reasons."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slc.analysis import band
from slc.analysis.bench import Bench, bench_for
from slc.analysis.confidence import episodes_needed, rate_bounds
from slc.analysis.controller import Controllable
from slc.analysis.criteria import Criteria, criteria_from
from slc.analysis.equilibrium import ClosedLoop
from slc.analysis.evaluation import seeds_for
from slc.analysis.lyapunov import decrease
from slc.analysis.margins import required_margins
from slc.analysis.motion import DOUBTS, FAILURES
from slc.analysis.outcomes import HIDDEN_MEMORY, Outcomes, equilibrium_of, judge
from slc.analysis.reasons import duration, named, story
from slc.analysis.setpoints import worst_case
from slc.analysis.verdict import NOT_SHOWN, NOT_STABLE, STABLE, Finding, Stability
from slc.models.signals import listed
from slc.plants.habits import about_its_end
from slc.training.episodes import PlainController, Start


def check_stability(
    agent: Controllable,
    env: Any = None,
    episodes: int = 100,
    seed: int = 0,
    *,
    lyapunov: Any = None,
    **criteria: Any,
) -> Stability:
    """Evidence that from the plant's starts, the loop goes to its goal and stays there, quietly.

    Args:
        agent: An agent, an LQR, or a function from one observation to one action.
        env: The plant. By default, the one that the controller was made for.
        episodes: How many random starts to try. Episode i resets with seed + i.
        seed: The first episode's seed.
        lyapunov: A function of one flat observation or of a batch, which must then decrease.
        **criteria: The specification and tolerances, which `slc.analysis.criteria.Criteria` lists.
    """
    seeds = seeds_for(episodes, seed)
    with bench_for(agent, env, len(seeds), criteria_from(criteria)) as bench:
        bench.controller.refuse_used_seeds(seeds)
        return weigh(bench, judge(bench, bench.starts(seeds)), lyapunov)


def closed_loop(agent: Controllable, env: Any = None, near: ArrayLike | None = None) -> ClosedLoop:
    """Find the loop's equilibrium, starting from `near` or the plant's goal, and linearise there.

    It takes in slc's delays and gains, and the controller's memory. Noise is left out.
    """
    with bench_for(agent, env, 1, Criteria()) as bench:
        return equilibrium_of(bench, near).closed


@np.errstate(all="ignore")
def weigh(bench: Bench, outcomes: Outcomes, lyapunov: Any = None) -> Stability:
    criteria, target, endings = bench.criteria, bench.target, outcomes.endings
    drawn = outcomes.drawn
    failed, bad, count = endings.among(*FAILURES), ~outcomes.good, int(drawn.sum())
    lower = rate_bounds(int(failed[drawn].sum()), count, criteria.confidence)[0]
    upper = rate_bounds(int(bad[drawn].sum()), count, criteria.confidence)[1]
    fall = decrease(bench, outcomes, drawn, lyapunov)
    if outcomes.obstacle:
        ended = outcomes.terminated[drawn].sum()
        findings = [Finding(NOT_SHOWN, outcomes.obstacle)]
        findings += [Finding(None, f"{ended} of {count} episodes terminated.")] * bool(ended)
    else:
        findings = [_starts(bench, outcomes, drawn, lower, upper), *_faults(bench, outcomes)]
    findings += [finding for condition in CONDITIONS for finding in condition(bench, outcomes)]
    ran, rate = drawn & ~outcomes.crashed, decay_rate(outcomes.mean_cost)
    return Stability(
        findings=findings + fall.findings + _notes(bench, outcomes),
        episodes=count,
        corners=len(drawn) - count,
        steps=int(endings.steps.max(where=~outcomes.terminated, initial=0)) or bench.steps,
        criteria=criteria,
        faults={kind: int(endings.among(kind)[drawn].sum()) for kind in FAILURES + DOUBTS},
        bad_episodes=np.flatnonzero(bad & drawn).tolist(),
        failed_starts=[outcomes.starts[i] for i in np.flatnonzero(failed).tolist()],
        failure_bounds=(lower, upper),
        offset=offsets(bench, outcomes),
        cost_tolerance=target.cost_tolerance if target.aimed[-1] else None,
        first_cost=float(outcomes.first_cost[ran].mean()) if ran.any() else math.nan,
        final_cost=float(outcomes.final_cost[ran].mean()) if ran.any() else math.nan,
        decay_rate=rate and rate ** (1 / outcomes.stride),
        lyapunov=fall.name,
        alpha3=fall.alpha3,
        alpha3_bound=fall.bound,
        closed_loop=outcomes.equilibrium.closed if outcomes.equilibrium else None,
        obstacle=outcomes.obstacle,
    )


def with_suspects(bench: Bench, stability: Stability, states: Sequence[np.ndarray]) -> Stability:
    """A proof or a grid may find failing starts that the check missed. Those count too."""
    about, simulation = bench.plant.description, bench.simulation
    if stability.verdict == NOT_STABLE or simulation is None or simulation.has_its_own_reset:
        return stability
    inside = [x for x in states if ((about.start_low <= x) & (x <= about.start_high)).all()]
    if not inside:
        return stability
    outcomes = judge(bench, [Start(0, {"state": state}) for state in inside])
    if not (rows := np.flatnonzero(outcomes.endings.among(*FAILURES)).tolist()):
        return stability
    text = (
        "The proof or the region of attraction found a start within the start box that fails. "
        f"From {listed(about.states, inside[rows[-1]])}: {story(bench, outcomes, rows[-1])[0]}."
    )
    found = Finding(NOT_STABLE if bench.criteria.max_failure_rate is None else None, text)
    return dataclasses.replace(
        stability,
        findings=[found, *stability.findings],
        failed_starts=[*stability.failed_starts, *(outcomes.starts[row] for row in rows)],
    )


def offsets(bench: Bench, outcomes: Outcomes) -> dict[str, float]:
    target, endings = bench.target, outcomes.endings
    rest = endings.rest[outcomes.good | endings.among("offset", "late", "overshooting", "rippling")]
    rest = rest[~np.isnan(rest[:, 0])]
    return {
        str(target.columns[i].signal): float(rest[np.abs(rest[:, i]).argmax(), i])
        for i in np.flatnonzero(target.aimed[:-1]).tolist()
        if len(rest)
    }


def decay_rate(cost: np.ndarray) -> float | None:
    """The factor by which a cost shrinks at each entry, from its peak to twice its final level."""
    if len(cost) < 2 or not np.isfinite(cost).all() or cost.min() < 0:
        return None
    floor = max(2 * cost[-max(len(cost) // 5, 1) :].mean(), 1e-20 * cost.max())
    fall = cost[cost.argmax() :]
    if fall[0] <= floor or fall.min() > floor:
        return None
    fall = fall[: max(int(np.argmax(fall <= floor)), 2)]
    if fall[-1] == 0:
        return 0.0
    return float(np.exp(np.polyfit(np.arange(len(fall)), np.log(fall), 1)[0]))


def _starts(
    bench: Bench, outcomes: Outcomes, drawn: np.ndarray, lower: float, upper: float
) -> Finding:
    criteria, good, count = bench.criteria, outcomes.good, int(drawn.sum())
    seen = f"{good[drawn].sum()} of {count} random starts"
    if not drawn.all():
        seen += f" and {good[~drawn].sum()} of {len(drawn) - count} corners"
        seen += " and declared cases" if bench.plant.description.servo else " of the start box"
    seen += " end well"
    allowed, sure = criteria.failure_bound, f"at {100 * criteria.confidence:.6g}% confidence"
    if criteria.max_failure_rate is not None:
        sure += f" ({100 * allowed:.6g}% is allowed)"
        if lower > allowed:
            return Finding(NOT_STABLE, f"{seen}: the failure rate is at least {lower:.2%}, {sure}.")
    elif not good.all():
        return Finding(
            NOT_STABLE if outcomes.endings.among(*FAILURES).any() else NOT_SHOWN, seen + "."
        )
    text = f"{seen}: the failure rate is at most {upper:.2%}, {sure}."
    if upper <= allowed:
        return Finding(STABLE, text)
    needed = episodes_needed(allowed, criteria.confidence)
    if count < needed:
        return Finding(NOT_SHOWN, f"{text} That is too few episodes: it takes at least {needed}.")
    return Finding(NOT_SHOWN, f"{text} More episodes could decide it.")


def _faults(bench: Bench, outcomes: Outcomes) -> list[Finding]:
    """For each kind, its worst episode. The commonest kind comes first."""
    endings, findings = outcomes.endings, []
    for kind in sorted(FAILURES + DOUBTS, key=lambda kind: -endings.among(kind).sum()):
        if len(rows := np.flatnonzero(endings.among(kind))):
            worst = endings.worst(kind)
            clause, advice = story(bench, outcomes, worst)
            text = f"From {named(bench, outcomes.starts[worst])}: {clause}."
            text += f" {len(rows)} of all the starts tried end in this way." * (len(rows) > 1)
            findings.append(Finding(None, f"{text} {advice}".strip()))
    return findings


def _local_stability(bench: Bench, outcomes: Outcomes) -> list[Finding]:
    if outcomes.equilibrium is not None:
        closed = outcomes.equilibrium.closed
        text, holds = str(closed), closed.time_constant < math.inf
        if holds and closed.time_constant > 1:
            text += f" Its slowest time constant is {duration(bench, closed.time_constant)}."
        return [Finding(STABLE if holds and outcomes.good.any() else None, text)]
    if bench.criteria.band:
        return [Finding(None, band.meaning(bench.target))]
    if bench.simulation is None or bench.target.may_rest_anywhere or bench.criteria.ends_at_goal:
        return []
    cause = "no equilibrium was found near the goal or the ends of the episodes"
    if bench.plant.description.is_timed:
        cause = "the dynamics depend on the time"
    elif bench.loop is None:
        cause = HIDDEN_MEMORY if isinstance(bench.acts, PlainController) else "the plant is noisy"
    return [Finding(None, f"Eigenvalues were not checked, as {cause}.")]


def _what_remains(bench: Bench, outcomes: Outcomes) -> list[Finding]:
    """Of the good episodes."""
    target, endings, good = bench.target, outcomes.endings, outcomes.good
    good = good & ~np.isnan(endings.rest[:, 0])
    if outcomes.obstacle or not good.any():
        return []

    def largest(values: np.ndarray, among: np.ndarray) -> str:
        most = np.abs(values[good]).max(axis=0)
        i = int(np.where(among, np.nan_to_num(most / endings.size[good].max(0)), -1).argmax())
        return f"{target.columns[i].signal.amount(most[i])}, in {target.columns[i].signal.name}"

    errors, texts = target.aimed & ~target.of_kind("cost"), []
    if endings.follows[good].any() and errors.any():
        texts.append(
            f"The reference moves. The largest mean error is {largest(endings.rest, errors)}."
        )
    elif errors.any():
        texts.append(
            f"The largest final error of those that end well is {largest(endings.rest, errors)}."
        )
    if target.aimed[-1]:
        final, allowed = endings.rest[good, -1].mean(), target.cost_tolerance
        rest = ", and noise or a moving reference explains the rest" * bool(final > allowed)
        texts.append(f"The mean cost ends at {final:.3g}: {allowed:.3g} is allowed{rest}.")
    if outcomes.jitter[good].any():
        moved = largest(outcomes.jitter, ~target.of_kind("cost", "reference"))
        texts.append(f"Noise adds a root mean square of up to {moved}.")
    return [Finding(None, " ".join(texts))] if texts else []


CONDITIONS: tuple[Callable[[Bench, Outcomes], Iterable[Finding]], ...] = (
    _local_stability,
    worst_case,
    required_margins,
    _what_remains,
)
"""Findings on the loop as a whole. One that allows only NOT_STABLE fails the check."""


def _notes(bench: Bench, outcomes: Outcomes) -> list[Finding]:
    notes, lengths = list(bench.target.notes), outcomes.lengths
    cut = ~outcomes.crashed & (lengths < bench.steps) & (not bench.criteria.ends_at_goal)
    if bench.plant.ends_at:
        notes.append(about_its_end(bench.plant))
    elif cut.any():
        notes.append(f"The plant cut {cut.sum()} episodes short of {bench.steps} steps.")
    if len(lengths) > 1 and (outcomes.first_obs == outcomes.first_obs[0]).all():
        notes.append("All episodes began with the same observation, so no other start was tried.")
    return [Finding(None, note) for note in notes]
