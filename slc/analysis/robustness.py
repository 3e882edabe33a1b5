"""Sweeping a disturbance's magnitude, to see how much a controller can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from slc.algos.fields import NonNegative, Number, valid
from slc.analysis.bench import Bench, bench_for
from slc.analysis.controller import Controllable
from slc.analysis.criteria import criteria_from
from slc.analysis.evaluation import seeds_for
from slc.analysis.figures import draw_robustness, picture
from slc.analysis.magnitudes import DISTURBANCES, Plan, plan
from slc.analysis.motion import DOUBTS, FAILURES
from slc.analysis.outcomes import Outcomes, judge
from slc.analysis.reasons import story
from slc.analysis.stability import offsets
from slc.errors import SettingsError, unknown

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Robustness:
    """One entry for each magnitude, in rising order. The undisturbed plant is among them."""

    disturbance: str
    label: str
    """What a magnitude is, and its unit."""
    nominal: float
    magnitudes: np.ndarray
    failure_rate: np.ndarray
    """The share of episodes that the stability check would not call good."""
    termination_rate: np.ndarray
    cost: np.ndarray
    """The mean total cost of the episodes that did not terminate, so read it with their rate."""
    offset: list[dict[str, float]]
    """For each signal with a goal, the farthest from it that an episode came to rest."""
    reasons: list[str]
    """What went wrong most often, or nothing."""
    episodes: int
    max_failure_rate: float

    @property
    def survived(self) -> tuple[float, float] | None:
        """The unbroken range of magnitudes about the nominal with few enough failures, if any."""
        good = self.failure_rate <= self.max_failure_rate
        stretch = np.cumsum(~good)
        middle = int(np.searchsorted(self.magnitudes, self.nominal))
        kept = self.magnitudes[good & (stretch == stretch[middle])]
        return (float(kept[0]), float(kept[-1])) if good[middle] else None

    @property
    def largest_survived(self) -> float | None:
        return None if self.survived is None else self.survived[1]

    def summary(self) -> str:
        if self.survived is None:
            return "fails even undisturbed"
        low, high = self.survived
        text = f"up to {high:.3g}" if low == 0 else f"from {low:.3g} to {high:.3g}"
        if low == high:
            return "survives none of those tried"
        return f"survives {text}" + (", the most tried" if high == self.magnitudes[-1] else "")

    def plot(self, path: Any = None) -> "Figure":
        """Failures and cost against magnitude. It is also saved if a path is given."""
        return picture(lambda axes: draw_robustness(axes, self), path, rows=2)

    def __repr__(self) -> str:
        columns = (self.magnitudes, self.failure_rate, self.termination_rate, self.cost)
        rows = [
            "{:10.4g}{:9.0%}{:12.0%}{:11.4g}   {}".format(*row).rstrip()
            for row in zip(*columns, self.reasons, strict=True)
        ]
        title = f"{self.label}: {self.summary()} ({self.episodes} episodes each)"
        return "\n".join([title, " magnitude   failed  terminated       cost", *rows])


class _Row(NamedTuple):
    failure_rate: float
    termination_rate: float
    cost: float
    offset: dict[str, float]
    reason: str


def check_robustness(
    agent: Controllable,
    env: Any = None,
    disturbance: str = "impulse",
    magnitudes: Sequence[float] | None = None,
    episodes: int = 20,
    seed: int = 0,
    *,
    parameter: str | Sequence[str] | None = None,
    at: int | None = None,
    **criteria: Any,
) -> Robustness:
    """Play the same starts at each magnitude, and judge them as the stability check does.

    Args:
        agent: An agent, an LQR, or a function from one observation to one action.
        env: The plant. By default, the one that the controller was made for.
        disturbance: impulse, action_noise, observation_noise, parameter, delay or gain; or
            parameters, for several at once.
        magnitudes: In the plant's units; steps for a delay, values for a parameter, factors for
            a gain, and shares such as 0.2 for parameters. The default suits the plant's scale, and
            the result's `label` says how.
        episodes: At each magnitude.
        seed: Episode i resets with seed + i.
        parameter: The attribute to change, or for "parameters" a list of them.
        at: The step of an impulse. By default, a quarter of the way through the episode.
        **criteria: As for `check_stability`.
    """
    seeds = seeds_for(episodes, seed)
    if disturbance not in DISTURBANCES:
        raise unknown("disturbance", disturbance, DISTURBANCES)
    if disturbance == "parameter" and not isinstance(parameter, str | None):
        disturbance = "parameters"
    for name, value, needs in (("parameter", parameter, "parameter"), ("at", at, "impulse")):
        if value is not None and disturbance.removesuffix("s") != needs:
            raise SettingsError(f"{name}= goes with disturbance={needs!r}, not {disturbance!r}.")
    if magnitudes is not None:
        kind = Annotated[list[NonNegative], Field(min_length=1, max_length=1000)]
        is_value = disturbance == "parameter"
        magnitudes = valid("magnitudes", magnitudes, list[Number] if is_value else kind)
    with bench_for(agent, env, len(seeds), criteria_from(criteria)) as bench:
        calm = judge(bench, bench.starts(seeds)).required()
        return run_sweep(bench, plan(bench, calm, disturbance, magnitudes, parameter, at), calm)


def run_sweep(bench: Bench, sweep: Plan, calm: Outcomes) -> Robustness:
    """`calm` is what the undisturbed plant gave, from the starts that are to be used."""

    def worst(magnitude: float) -> _Row:
        rows = []
        for name, wrap in sweep.cases(magnitude).items():
            with bench.disturbed(wrap) as disturbed:
                rows.append(_row(disturbed, judge(disturbed, calm.starts).required(), name))
            if rows[-1].failure_rate == 1:
                break
        return max(rows, key=lambda row: (row.failure_rate, np.nan_to_num(row.cost)))

    magnitudes = np.unique([sweep.nominal, *sweep.magnitudes]).astype(float)
    rows = [_row(bench, calm) if m == sweep.nominal else worst(m) for m in magnitudes.tolist()]
    failed, terminated, costs = np.array([row[:3] for row in rows]).T
    return Robustness(
        sweep.disturbance,
        sweep.label,
        sweep.nominal,
        magnitudes,
        failed,
        terminated,
        costs,
        [row.offset for row in rows],
        [row.reason for row in rows],
        int(calm.drawn.sum()),
        bench.criteria.max_failure_rate or 0.0,
    )


def _row(bench: Bench, outcomes: Outcomes, case: str = "") -> _Row:
    """As in the check, the corners of the start box count unless some failures are allowed."""
    counted, reason = outcomes.drawn | (bench.criteria.max_failure_rate is None), ""
    costs = outcomes.total_cost[outcomes.drawn & ~outcomes.crashed]
    if not outcomes.good[counted].all():
        kind = max(FAILURES + DOUBTS, key=lambda kind: outcomes.endings.among(kind)[counted].sum())
        reason = case + story(bench, outcomes, outcomes.endings.worst(kind))[0]
    return _Row(
        1 - outcomes.good[counted].mean(),
        outcomes.terminated[counted].mean(),
        costs.mean() if len(costs) else np.nan,
        offsets(bench, outcomes),
        reason,
    )
