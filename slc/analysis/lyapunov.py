"""Han's decrease condition, E[L(s') - L(s) + α₃c] ≤ 0, on whole episodes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from slc.analysis.confidence import ratio_lower_bound
from slc.analysis.controller import Candidate, Controller
from slc.analysis.outcomes import Outcomes
from slc.errors import NetworkError
from slc.plants.adapter import AdaptedPlant
from slc.plants.phi import choose_phi, prior_from


def candidate_for(controller: Controller, given: Any, plant: AdaptedPlant) -> Candidate | None:
    """The user's function, or else the controller's own."""
    if given is None:
        return controller.candidate
    return Candidate("the given function", _batched(given, plant))


def largest_alpha3(
    start: np.ndarray, end: np.ndarray, outcomes: Outcomes, confidence: float
) -> tuple[float, float]:
    """The largest α₃ that meets the condition, and its lower confidence bound.

    Over an episode the terms in L telescope, so α₃ = E[L(start) - L(end)] / E[sum of costs].
    """
    # A critic knows nothing about the states past a failure, so a crash never counts as a fall.
    fall = np.where(outcomes.crashed, np.minimum(start - end, 0), start - end)
    cost = outcomes.total_cost
    if not (np.isfinite(fall).all() and 0 < cost.sum() < math.inf):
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
