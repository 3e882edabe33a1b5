"""Sweeping a disturbance's magnitude, to see how much a controller can take."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from gymnasium.spaces import Box
from pydantic import Field

from slc.algos.fields import Count, NonNegative, Number, valid
from slc.analysis.criteria import criteria_from
from slc.analysis.evaluation import seeds_for
from slc.analysis.figures import draw_robustness, picture
from slc.analysis.landmarks import landmarks
from slc.analysis.outcomes import Bench, Outcomes, bench_for
from slc.errors import SettingsError, unknown
from slc.plants import disturbances, get_parameter
from slc.plants.adapter import AdaptedPlant

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DISTURBANCES = ("impulse", "action_noise", "observation_noise", "parameter", "delay", "gain")


@dataclass(frozen=True, repr=False)
class Robustness:
    """One entry for each magnitude, in rising order. The undisturbed plant is among them."""

    disturbance: str
    label: str
    """What a magnitude is, and its unit."""
    nominal: float
    magnitudes: np.ndarray
    failure_rate: np.ndarray
    """The share of episodes that the stability check would call bad."""
    termination_rate: np.ndarray
    cost: np.ndarray
    """The mean total cost of the episodes that did not terminate, so read it with their rate."""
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
        rows = ["{:10.4g}{:9.0%}{:12.0%}{:11.4g}".format(*r) for r in zip(*columns, strict=True)]
        title = f"{self.label}: {self.summary()} ({self.episodes} episodes each)"
        return "\n".join([title, " magnitude   failed  terminated       cost", *rows])


@dataclass(frozen=True)
class Plan:
    disturbance: str
    label: str
    nominal: float
    magnitudes: Sequence[float]
    wrap: Callable[[Any, Any], Any]


def check_robustness(
    agent: Any,
    env: Any = None,
    disturbance: str = "impulse",
    magnitudes: Sequence[float] | None = None,
    episodes: int = 20,
    seed: int = 0,
    *,
    parameter: str | None = None,
    at: int | None = None,
    **criteria: Any,
) -> Robustness:
    """Play the same starts at each magnitude, and judge them as the stability check does.

    Args:
        agent: An agent, or a function from one observation to one action.
        env: The plant. By default, the one that the agent trained on.
        disturbance: impulse, action_noise, observation_noise, parameter, delay or gain.
        magnitudes: In the plant's units; steps for a delay, values for a parameter, and factors
            for a gain. The default suits the plant's scale, and the result's `label` says how.
        episodes: At each magnitude.
        seed: Episode i resets with seed + i.
        parameter: The attribute to change, for "parameter".
        at: The step of an impulse. By default, a quarter of the way through the episode.
        **criteria: As for `check_stability`.
    """
    seeds = seeds_for(episodes, seed)
    if disturbance not in DISTURBANCES:
        raise unknown("disturbance", disturbance, DISTURBANCES)
    for name, value, needs in (("parameter", parameter, "parameter"), ("at", at, "impulse")):
        if value is not None and disturbance != needs:
            raise SettingsError(f"{name}= goes with disturbance={needs!r}, not {disturbance!r}.")
    if magnitudes is not None:
        kind = Annotated[list[NonNegative], Field(min_length=1, max_length=1000)]
        magnitudes = valid("magnitudes", magnitudes, list[Number] if parameter else kind)
    with bench_for(agent, env, episodes, criteria_from(criteria)) as bench:
        limit = bench.usual_cost_limit(seed)
        calm = bench.judged(bench.play(seeds), limit)[0]
        sweep = plan(bench, calm, disturbance, magnitudes, parameter, at)
        return run_sweep(bench, sweep, seeds, limit, calm)


def run_sweep(bench: Bench, sweep: Plan, seeds: range, limit: float, calm: Outcomes) -> Robustness:
    """`calm` is what the same seeds gave on the undisturbed plant."""
    magnitudes, rows = np.unique([sweep.nominal, *sweep.magnitudes]).astype(float), []
    for magnitude in magnitudes.tolist():
        found = calm if magnitude == sweep.nominal else _disturbed(bench, sweep, magnitude, seeds)
        costs = found.total_cost[~found.crashed]
        cost = costs.mean() if len(costs) else np.nan
        rows.append((found.bad(limit).mean(), found.crashed.mean(), cost))
    failed, terminated, costs = np.array(rows).T
    return Robustness(
        sweep.disturbance,
        sweep.label,
        sweep.nominal,
        magnitudes,
        failed,
        terminated,
        costs,
        len(seeds),
        bench.criteria.max_failure_rate,
    )


def plan(
    bench: Bench,
    calm: Outcomes,
    disturbance: str,
    given: Sequence[float] | None = None,
    parameter: str | None = None,
    at: int | None = None,
) -> Plan:
    """How to apply a disturbance, and at which magnitudes."""
    plant = bench.plant
    if disturbance == "delay":
        delays = given or (1, 2, 4, 8)
        return Plan(disturbance, "Delay, steps", 0, delays, disturbances.ActuatorDelay)
    if disturbance == "parameter":
        return _parameter_sweep(plant, given, parameter)
    if disturbance == "observation_noise":
        spread = np.vstack([calm.first_obs, calm.last_obs[~calm.crashed]]).std(axis=0)
        space = plant.plant_observation_space
        scale = spread.reshape(space.shape) if isinstance(space, Box) and not given else 1.0
        return Plan(
            disturbance,
            "Observation noise, " + ("std" if given else "std / spread"),
            0,
            given or (0.01, 0.03, 0.1, 0.3),
            lambda env, std: disturbances.ObservationNoise(env, std * scale),
        )
    clipped = "" if disturbances.can_exceed_limits(plant.env) else " (the plant may clip it)"
    if disturbance == "gain":
        gains = given or (0.5, 0.8, 1.25, 2)
        return Plan(disturbance, f"Actuator gain{clipped}", 1, gains, disturbances.ActuatorGain)
    reach = (plant.fit.high - plant.fit.low).reshape(plant.fit.shape) / 2
    in_units = bool(given) or np.ptp(reach) == 0
    scale, size = (1.0, float(reach.max())) if in_units else (reach, 1.0)
    unit = ("" if in_units else " / reach") + clipped
    if disturbance == "action_noise":
        return Plan(
            disturbance,
            f"Action noise, std{unit}",
            0,
            given or [size * x for x in (0.05, 0.15, 0.5, 1)],
            lambda env, std: disturbances.ActionNoise(env, std * scale),
        )
    step = bench.steps // 4 if at is None else valid("at", at, Count)
    longest = int(calm.length[~calm.crashed].max(initial=0)) or bench.steps
    if at is None and longest < bench.steps:
        step = int(np.median(calm.length)) // 4
    if step >= longest:
        raise SettingsError(f"An impulse at step {step} would miss episodes of {longest} steps.")
    return Plan(
        disturbance,
        f"Impulse{unit}",
        0,
        given or [size * x for x in (0.25, 1, 4, 16)],
        lambda env, push: disturbances.ActionImpulse(env, push * scale, step, either_way=True),
    )


def _parameter_sweep(plant: AdaptedPlant, given: Sequence[float] | None, name: Any) -> Plan:
    name = name or landmarks(plant).parameter
    if name is None:
        raise SettingsError(f"Say which attribute of {plant.name} to change, as parameter=.")
    usual = valid(name, get_parameter(plant.env, name), Number)
    if not (given or usual):
        raise SettingsError(f"{name} is 0, which suggests no scale. Pass magnitudes.")
    return Plan(
        "parameter",
        f"Parameter {name}",
        usual,
        given or [usual * x for x in (0.5, 0.9, 1.1, 2)],
        lambda env, value: disturbances.ChangedParameter(env, name, value),
    )


def _disturbed(bench: Bench, sweep: Plan, magnitude: float, seeds: range) -> Outcomes:
    with ExitStack() as stack:
        plants = [
            stack.enter_context(closing(AdaptedPlant(sweep.wrap(p.env, magnitude), owned=False)))
            for p in bench.plants
        ]
        disturbed = dataclasses.replace(bench, plants=plants)
        return disturbed.outcomes(disturbed.play(seeds))
