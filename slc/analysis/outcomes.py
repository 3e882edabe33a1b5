"""A controller and its plants, set up for long episodes that are then judged good or bad."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from slc.analysis.controller import Controllable, Controller, as_controller
from slc.analysis.criteria import MIN_STEPS, Criteria
from slc.analysis.drift import Drift, cost_ahead, drift, last_fifth
from slc.analysis.evaluation import batched, opened
from slc.errors import SettingsError
from slc.plants.adapter import AdaptedPlant, layers
from slc.plants.disturbances import TRUE_OBS, ObservationNoise
from slc.training.episodes import Episode, play

NEGATIVE_COST = (
    "The cost was negative, so its dying out would show nothing. If the plant returns a cost and "
    'not a reward, pass opt_type="minimize".'
)
STARTS_AT_REST = (
    "The first steps cost nothing, so they give no measure of a small cost. Pass cost_tolerance, "
    "the mean cost of a step that you accept at the end."
)
_PROBES = 100


@dataclass(frozen=True)
class Outcomes:
    """What is kept of some episodes: one entry or row for each."""

    first_cost: np.ndarray
    """NaN if the first step failed: a penalty must not loosen the tolerance."""
    final_cost: np.ndarray
    total_cost: np.ndarray
    least_cost: np.ndarray
    length: np.ndarray
    crashed: np.ndarray
    """Terminated as a failure, or overflowed."""
    arrived: np.ndarray
    """Terminated at the goal."""
    leaving: np.ndarray
    growing: np.ndarray
    cost_ahead: np.ndarray
    first_obs: np.ndarray
    last_obs: np.ndarray
    mean_cost: np.ndarray
    """One entry for each step instead: the mean over the episodes that did not crash."""

    def faults(self, tolerance: float) -> dict[str, np.ndarray]:
        """Which episodes are bad, each under the first of its faults."""
        ran = ~(self.crashed | self.arrived)
        short = ran & (self.length < MIN_STEPS)
        costly = ran & ~short & (self.final_cost > tolerance)
        return {
            "terminated": self.crashed,
            "short": short,
            "costly": costly,
            "drifting": ran & ~short & ~costly & self.drifting(tolerance).any(axis=1),
        }

    def drifting(self, tolerance: float) -> np.ndarray:
        """Which observations grow away: unabated, or slowing but taking the cost past its limit."""
        return np.asarray(self.growing | (self.leaving & (self.cost_ahead > tolerance)[:, None]))

    def bad(self, tolerance: float) -> np.ndarray:
        return np.asarray(np.any(list(self.faults(tolerance).values()), axis=0))


@dataclass(frozen=True)
class Bench:
    controller: Controller
    plants: Sequence[AdaptedPlant]
    criteria: Criteria
    steps: int
    cost_sign: float

    @property
    def plant(self) -> AdaptedPlant:
        return self.plants[0]

    def play(
        self,
        seeds: Sequence[int],
        options: Sequence[dict[str, Any]] | None = None,
        keep: Sequence[str] = (),
    ) -> Iterator[Episode]:
        for plant in self.plants:
            plant.max_steps = self.steps
        controller = batched(self.controller)
        if any(isinstance(layer, ObservationNoise) for layer in layers(self.plant.env)):
            keep = (*keep, TRUE_OBS)
        return play(controller, self.plants, seeds, options, allow_overflow=True, keep=keep)

    def outcomes(self, episodes: Iterable[Episode]) -> Outcomes:
        rows, sums, counts = [], np.zeros(self.steps), np.zeros(self.steps)
        with np.errstate(all="ignore"):  # divergence is a result here, not an accident
            for episode in episodes:
                cost = self.cost_sign * np.array(episode.signals or [0.0])
                rows.append(row := self._summary(episode, cost))
                if not row["crashed"]:
                    sums[: len(cost)] += cost
                    counts[: None if row["arrived"] else len(cost)] += 1
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return Outcomes(**columns, mean_cost=sums[counts > 0] / counts[counts > 0])

    def cost_limit(self, outcomes: Outcomes) -> tuple[float, str | None]:
        """The cost that a good episode ends under, and why these cannot be judged, if so."""
        if outcomes.least_cost.min() < 0:
            return math.nan, NEGATIVE_COST
        if self.criteria.cost_tolerance is not None:
            return self.criteria.cost_tolerance, None
        first = outcomes.first_cost[~np.isnan(outcomes.first_cost)]
        if len(first) and not first.any():
            return math.nan, STARTS_AT_REST
        return self.criteria.cost_share * float(first.mean()) if len(first) else 0.0, None

    def usual_cost_limit(self, seed: int) -> float:
        """That limit from the plant's own starts, for judging other starts or a disturbed plant."""
        probe = dataclasses.replace(self, steps=1)
        limit, problem = self.cost_limit(probe.outcomes(probe.play(range(seed, seed + _PROBES))))
        if problem:
            raise SettingsError(problem)
        return limit

    def judged(self, episodes: Iterable[Episode], limit: float) -> tuple[Outcomes, np.ndarray]:
        """The outcomes, and which of them are bad under a limit that is already known."""
        outcomes = self.outcomes(episodes)
        if outcomes.least_cost.min() < 0:
            raise SettingsError(NEGATIVE_COST)
        return outcomes, outcomes.bad(limit)

    def ending(self, episode: Episode) -> tuple[bool, bool]:
        """Whether it arrived at the goal, and whether it crashed."""
        arrived = episode.terminated and self.criteria.ends_at_goal
        return arrived, episode.overflowed or (episode.terminated and not arrived)

    def _summary(self, episode: Episode, cost: np.ndarray) -> dict[str, Any]:
        criteria, length = self.criteria, len(episode.signals)
        arrived, crashed = self.ending(episode)
        moving, ahead = Drift(*np.zeros((2, self.plant.obs_size), bool)), 0.0
        if length >= MIN_STEPS and not (crashed or arrived):
            # Sensor noise would hide a slow divergence.
            seen = episode.infos.get(TRUE_OBS, ())
            clean = np.size(seen) == len(episode.obs) * self.plant.obs_size
            obs = np.array((seen if clean else episode.obs)[1:], float).reshape(length, -1)
            obs[:, list(criteria.may_drift)] = 0.0
            ahead = cost_ahead(cost)
            moving = drift(obs, criteria.drift_share, cost_rises=ahead > 0)
        return {
            "first_cost": math.nan if crashed and length <= 1 else cost[0],
            "final_cost": 0.0 if arrived else cost[-last_fifth(length) :].mean(),
            "total_cost": cost.sum(),
            "least_cost": cost.min(),
            "length": length,
            "crashed": crashed,
            "arrived": arrived,
            **moving._asdict(),
            "cost_ahead": ahead,
            "first_obs": episode.obs[0],
            "last_obs": episode.obs[-1],
        }


@contextmanager
def bench_for(agent: Controllable, env: Any, episodes: int, criteria: Criteria) -> Iterator[Bench]:
    controller = as_controller(agent)
    with opened(controller, env, episodes) as plants:
        plant = plants[0]
        if max(criteria.may_drift, default=0) >= plant.obs_size:
            raise SettingsError(
                f"may_drift takes indices from 0 to {plant.obs_size - 1}, "
                f"but is {list(criteria.may_drift)}."
            )
        trained_as = controller.opt_type
        steps = criteria.steps or max(2 * plant.max_steps, MIN_STEPS)
        yield Bench(
            controller, plants, criteria, steps, plant.cost_sign(criteria.opt_type or trained_as)
        )
