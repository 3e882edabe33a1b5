"""Stepping the training plants into the experience."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from slc.errors import PlantError
from slc.plants.vector import Fleet
from slc.training.experience import Experience


class NegativeCostError(PlantError):
    """A Lyapunov critic met a negative cost."""


@dataclass
class Tally:
    """The episodes under way, one for each plant, and those ended since the last log."""

    numbers: list[int]
    returns: list[float]
    lengths: list[int]
    ended: list[tuple[float, int]] = field(default_factory=list)


class Collector:
    """Episode n starts from the seed `first_seed + n`, so resuming needs no plant's state."""

    def __init__(
        self,
        fleet: Fleet,
        experience: Experience,
        first_seed: int,
        cost_sign: float,
        on_negative_cost: Callable[[float, int], None] | None,
    ) -> None:
        self.fleet, self.experience, self.first_seed = fleet, experience, first_seed
        self.cost_sign, self.on_negative_cost = cost_sign, on_negative_cost
        count = experience.plants
        self.tally = Tally(list(range(count)), [0.0] * count, [0] * count)
        self._obs: np.ndarray | None = None

    def restart(self) -> None:
        """Give up the episodes under way, because their plants' states are gone."""
        self._obs = None

    def collect(
        self,
        decide: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
        ticks: int,
        stop: threading.Event,
    ) -> None:
        """Step every plant up to `ticks` times. `decide` gives actions and the actor's choices."""
        tally, experience, sign = self.tally, self.experience, self.cost_sign
        plants = range(experience.plants)
        obs = self._obs if self._obs is not None else self._reset([True] * len(plants))
        for _ in range(ticks):
            if stop.is_set():
                break
            action, choice = decide(obs)
            next_obs, signals, terminated, truncated = self.fleet.step(action)
            costs = [sign * signal for signal in signals]
            if self.on_negative_cost is not None and min(costs) < 0:
                self.on_negative_cost(sign * min(costs), experience.ticks * len(plants) + 1)
            experience.add(obs, choice, costs, next_obs, terminated, truncated, tally.numbers)
            for i in plants:
                tally.returns[i] += signals[i]
                tally.lengths[i] += 1
            obs = next_obs
            if True in terminated or True in truncated:
                ended = [a or b for a, b in zip(terminated, truncated, strict=True)]
                tally.ended += [(tally.returns[i], tally.lengths[i]) for i in plants if ended[i]]
                obs = self._reset(ended)
        self._obs = obs

    def _reset(self, which: list[bool]) -> np.ndarray:
        tally = self.tally
        for i, chosen in enumerate(which):
            if chosen and tally.lengths[i]:
                tally.numbers[i] = max(tally.numbers) + 1
                tally.returns[i], tally.lengths[i] = 0.0, 0
        seeds = zip(tally.numbers, which, strict=True)
        return self.fleet.reset([self.first_seed + n if chosen else None for n, chosen in seeds])
