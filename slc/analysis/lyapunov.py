"""Han's decrease condition, E[L(s') - L(s) + α₃c] ≤ 0, on whole episodes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from slc.analysis.bench import Bench
from slc.analysis.confidence import ratio_lower_bound
from slc.analysis.controller import Candidate
from slc.analysis.outcomes import Outcomes
from slc.analysis.verdict import NOT_SHOWN, STABLE, Finding
from slc.errors import NetworkError
from slc.plants.adapter import AdaptedPlant
from slc.plants.phi import choose_phi, prior_from


class Decrease(NamedTuple):
    name: str | None
    alpha3: float | None
    bound: float | None
    findings: list[Finding]


def candidate_for(bench: Bench, given: Any) -> Candidate | None:
    """The user's function, or else the controller's own."""
    if given is None:
        return bench.controller.candidate
    return Candidate("the given function", _batched(given, bench.plant))


def decrease(bench: Bench, outcomes: Outcomes, drawn: np.ndarray, given: Any) -> Decrease:
    """Only a function that the user gave must decrease. A poor critic says nothing of the loop."""
    candidate, confidence = candidate_for(bench, given), bench.criteria.confidence
    if candidate is None:
        why = bench.controller.why_no_candidate
        return Decrease(None, None, None, [Finding(None, f"{why}.")] if why else [])
    if outcomes.obstacle:
        return Decrease(candidate.name, None, None, [])
    alpha3, bound = _largest_alpha3(candidate, outcomes, drawn, confidence)
    sure = f"at {100 * confidence:.6g}% confidence"
    text = f"The decrease condition on {candidate.name} "
    if math.isnan(alpha3):
        text += "cannot be measured: it needs finite values and costs, and none below zero."
    elif alpha3 <= 0:
        text += f"holds for no α₃ > 0 (it gives {alpha3:.3g})."
    elif bound > 0:
        text += f"holds up to α₃ = {alpha3:.3g}, and up to {bound:.3g} {sure}."
    else:
        text += f"holds up to α₃ = {alpha3:.3g}, but for no α₃ > 0 {sure}."
    if given is None:
        finding = Finding(None, text + " The verdict does not rest on it." * (not bound > 0))
    else:
        finding = Finding(STABLE if bound > 0 else NOT_SHOWN, text)
    return Decrease(candidate.name, alpha3, bound, [finding])


def _largest_alpha3(
    candidate: Candidate, outcomes: Outcomes, drawn: np.ndarray, confidence: float
) -> tuple[float, float]:
    """The largest α₃ that meets the condition, and its lower confidence bound.

    Over an episode the terms in L telescope, so α₃ = E[L(start) - L(end)] / E[sum of costs].
    """
    start = candidate.function(outcomes.first_obs[drawn])
    try:
        end = candidate.function(outcomes.last_obs[drawn])
    except NetworkError:  # it worked on the starts, so these have run out of its range
        return math.nan, math.nan
    # A critic knows nothing about the states past a failure, so a crash never counts as a fall.
    fall = np.where(outcomes.crashed[drawn], np.minimum(start - end, 0), start - end)
    cost, is_negative = outcomes.total_cost[drawn], min(*start, *end) < -1e-9 * np.abs(start).max()
    if is_negative or not (np.isfinite(fall).all() and 0 < cost.sum() < math.inf):
        return math.nan, math.nan
    return float(fall.sum() / cost.sum()), ratio_lower_bound(fall, cost, confidence)


def _batched(given: Any, plant: AdaptedPlant) -> Callable[[np.ndarray], np.ndarray]:
    """It may be anything that `phi` may be, or a function of a single observation."""
    try:
        return prior_from(choose_phi(given, plant))
    except NetworkError as error:
        if not callable(given):
            raise
        try:
            return prior_from(choose_phi(lambda rows: [given(row) for row in rows], plant))
        except NetworkError:
            raise NetworkError(
                f"lyapunov works on neither one observation nor a batch. {error}"
            ) from error
