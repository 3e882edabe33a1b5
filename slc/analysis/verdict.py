"""The result of a stability check."""

import dataclasses
import math
import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slc.analysis.criteria import Criteria
from slc.analysis.equilibrium import ClosedLoop
from slc.training.episodes import Start

STABLE, NOT_SHOWN, NOT_STABLE = "stable", "not shown", "not stable"
CAVEAT = "This is evidence from the starts that were tried, not a proof."


class Finding(NamedTuple):
    """One reason, and the best verdict that it allows. None is for information only."""

    allows: str | None
    text: str


@dataclass(frozen=True, repr=False)
class Stability:
    """The evidence of one check. It is true only if `stable`."""

    findings: list[Finding]
    episodes: int
    corners: int
    """How many corners of the start box were tried, besides those episodes."""
    steps: int
    """The length of the longest episode."""
    criteria: Criteria
    faults: dict[str, int]
    """How many of the episodes had each kind of fault."""
    bad_episodes: list[int]
    """Those that were not shown to be good. Episode i was reset with seed + i."""
    failed_starts: list[Start]
    """The starts that are known to fail, corners among them."""
    failure_bounds: tuple[float, float]
    offset: dict[str, float]
    """For each signal with a goal, the farthest from it that an episode came to rest."""
    cost_tolerance: float | None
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
        within = " within its band" * bool(self.criteria.band)
        return "\n".join([f"{self.verdict.capitalize()}{within}.", *lines, CAVEAT])


def plain(value: Any) -> Any:
    """For JSON: a complex number becomes [real, imaginary], and one that is not finite None."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Start | Finding):
        value = value._asdict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, complex):
        value = [value.real, value.imag]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
