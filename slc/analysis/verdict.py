"""From the evidence to a verdict, with its reasons in words."""

import dataclasses
import math
import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slc.analysis.confidence import episodes_needed
from slc.analysis.criteria import MIN_STEPS, Criteria
from slc.analysis.equilibrium import ClosedLoop

STABLE, NOT_SHOWN, NOT_STABLE = "stable", "not shown", "not stable"
CAVEAT = "This is statistical evidence over the plant's start distribution, not a proof."
_NOTICEABLE = 0.0025
"""Under a quadratic cost, an error of 5% of the first."""


class Finding(NamedTuple):
    """One reason, and the best verdict that it allows. None is for information only."""

    allows: str | None
    text: str


@dataclass(frozen=True, repr=False)
class Stability:
    """The evidence of one check. It is true only if `stable`."""

    episodes: int
    steps: int
    criteria: Criteria
    faults: dict[str, int]
    """How many episodes terminated, were too short, stayed costly, or were still drifting."""
    bad_episodes: list[int]
    """Episode i was reset with seed + i."""
    failure_bounds: tuple[float, float]
    drifting: list[str]
    cost_tolerance: float
    first_cost: float
    final_cost: float
    decay_rate: float | None
    """The factor by which the mean cost shrinks in a step, if it falls."""
    lyapunov: str | None
    alpha3: float | None
    alpha3_bound: float | None
    closed_loop: ClosedLoop | None
    obstacle: str | None
    """Why there can be no verdict."""
    notes: list[str]

    @property
    def failure_rate(self) -> float:
        return len(self.bad_episodes) / self.episodes

    @property
    def failure_bound(self) -> float:
        return self.failure_bounds[1]

    @property
    def verdict(self) -> str:
        """ "stable", "not stable", or "not shown" if the evidence decides neither."""
        allowed = {finding.allows for finding in self.findings}
        return next(word for word in (NOT_STABLE, NOT_SHOWN, STABLE) if word in allowed)

    @property
    def stable(self) -> bool:
        return self.verdict == STABLE

    @property
    def reasons(self) -> list[str]:
        return [finding.text for finding in self.findings]

    @property
    def findings(self) -> list[Finding]:
        if self.obstacle:
            ended = self.faults["terminated"]
            found = [Finding(NOT_SHOWN, self.obstacle)]
            found += [Finding(None, f"{ended} of {self.episodes} episodes terminated.")] * bool(
                ended
            )
        else:
            found = [self._failures(), *self._faults(), *self._cost(), *self._decrease()]
        if loop := self.closed_loop:
            against = NOT_STABLE if self.criteria.use_eigenvalues else None
            found.append(Finding(against if loop.unstable else None, str(loop)))
        return found + [Finding(None, note) for note in self.notes]

    def as_dict(self) -> dict[str, Any]:
        """Everything, in values that strict JSON can hold."""
        derived = ("stable", "verdict", "reasons", "failure_rate", "failure_bound")
        return dict(plain({name: getattr(self, name) for name in derived} | vars(self)))

    def __bool__(self) -> bool:
        return self.stable

    def __repr__(self) -> str:
        return f"<Stability: {self.verdict}, {len(self.bad_episodes)} of {self.episodes} bad>"

    def __str__(self) -> str:
        marks = {STABLE: "+", NOT_SHOWN: "?", NOT_STABLE: "-", None: " "}
        lines = [
            textwrap.fill(text, 100, initial_indent=f"{marks[allows]} ", subsequent_indent="  ")
            for allows, text in self.findings
        ]
        return "\n".join([self.verdict.capitalize() + ".", *lines, CAVEAT])

    @property
    def _confidence(self) -> str:
        return f"{100 * self.criteria.confidence:.6g}% confidence"

    def _failures(self) -> Finding:
        (lower, upper), allowed = self.failure_bounds, self.criteria.max_failure_rate
        seen = (
            f"{len(self.bad_episodes)} of {self.episodes} episodes of {self.steps} steps were bad"
        )
        limit = f"at {self._confidence} ({100 * allowed:.6g}% is allowed)."
        if lower > allowed:
            only_short = self.faults["short"] == len(self.bad_episodes)
            text = f"{seen}: the failure rate is at least {lower:.2%}, {limit}"
            return Finding(NOT_SHOWN if only_short else NOT_STABLE, text)
        text = f"{seen}: the failure rate is at most {upper:.2%}, {limit}"
        if upper <= allowed:
            return Finding(STABLE, text)
        needed = episodes_needed(allowed, self.criteria.confidence)
        if self.episodes < needed:
            return Finding(
                NOT_SHOWN, f"{text} That is too few episodes: it takes at least {needed}."
            )
        return Finding(NOT_SHOWN, f"{text} More episodes could decide it.")

    def _faults(self) -> list[Finding]:
        costly = f"ended with a mean cost above {self.cost_tolerance:.3g}."
        if self.criteria.cost_tolerance is None:
            costly += " If the plant is noisy or starts near rest, pass cost_tolerance."
        texts = {
            "terminated": "terminated or overflowed.",
            "short": f"had under {MIN_STEPS} steps, too few to judge.",
            "costly": costly,
            "drifting": f"were still growing away at the end, in {', '.join(self.drifting[:6])}.",
        }
        return [Finding(None, f"{n} {texts[fault]}") for fault, n in self.faults.items() if n]

    def _cost(self) -> list[Finding]:
        if math.isnan(self.final_cost):
            return []
        among = " of the other episodes" if self.faults["terminated"] else ""
        text = (
            f"The mean cost{among} goes from {self.first_cost:.3g} in the first step to "
            f"{self.final_cost:.3g} in the last fifth ({self.cost_tolerance:.3g} is allowed)."
        )
        if self.decay_rate and self.decay_rate < 1:
            half_life = math.log(0.5) / math.log(self.decay_rate)
            text += f" While it falls, it halves every {half_life:.3g} steps."
        if _NOTICEABLE * self.first_cost < self.final_cost <= self.cost_tolerance:
            text += " It has not died out entirely: see the steady-state error for what remains."
        return [Finding(None, text)]

    def _decrease(self) -> list[Finding]:
        if self.alpha3 is None or self.alpha3_bound is None:
            return []
        subject = f"The decrease condition on {self.lyapunov}"
        if math.isnan(self.alpha3):
            return [Finding(NOT_SHOWN, f"{subject} cannot be measured on these episodes.")]
        if self.alpha3 <= 0:
            return [
                Finding(NOT_SHOWN, f"{subject} holds for no α₃ > 0 (it gives {self.alpha3:.3g}).")
            ]
        text = f"{subject} holds up to α₃ = {self.alpha3:.3g}"
        if self.alpha3_bound > 0:
            bound = f"and up to {self.alpha3_bound:.3g} at {self._confidence}"
            return [Finding(STABLE, f"{text}, {bound}.")]
        return [Finding(NOT_SHOWN, f"{text}, but for no α₃ > 0 at {self._confidence}.")]


def plain(value: Any) -> Any:
    """For JSON: a complex number becomes [real, imaginary], and one that is not finite None."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, complex):
        value = [value.real, value.imag]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
