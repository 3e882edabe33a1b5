"""Comparing controllers on common starts: what each costs, and which starts it brings home."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slc.algos.core import Core
from slc.algos.ops import numpy_ops
from slc.errors import PlantError
from slc.models.model import Model
from slc.plants.adapter import AdaptedPlant
from slc.training.episodes import BatchPolicy, Memoryless, Start, play

HOME = 0.003
"""A start is home once ‖z‖ is below this, which is deep inside the core's dead zone."""
STARTS = 256
_WINDOWS = 12
"""For how many more windows a start is followed, while it gets nearer in each."""
_LOSS = 10.0
"""A lost start counts as this many that come home."""


class Trial(NamedTuple):
    """One entry for each start."""

    cost: np.ndarray
    """Over one episode."""
    failed: np.ndarray
    home: np.ndarray

    def charged(self, other: "Trial") -> np.ndarray:
        """The costs, with a charge for each lost start that is the same in both trials."""
        cost, failed, home = (np.append(*pair) for pair in zip(self, other, strict=True))
        usual = next(cost[which].mean() for which in (home, ~failed, failed) if which.any())
        loss = _LOSS * (abs(usual) or 1.0)
        lost = loss + np.where(self.failed, loss, np.fmin(self.cost, loss))
        return np.where(self.home, self.cost, lost)

    def gain_over(self, other: "Trial") -> tuple[float, float]:
        """The share of the other's charged cost that this one saves, and its standard error."""
        theirs = other.charged(self)
        gains = (theirs - self.charged(other)) / (abs(theirs.mean()) or 1.0)
        return float(gains.mean()), float(gains.std() / np.sqrt(len(gains)))

    def loses_more_than(self, other: "Trial") -> bool:
        return bool(self.home.sum() < other.home.sum() or self.failed.sum() > other.failed.sum())


class Course:
    """The starts that all of a run's candidates are tried on."""

    def __init__(
        self,
        core: Core,
        plants: Sequence[AdaptedPlant],
        first_seed: int,
        episodes: int,
        cost_sign: float = -1.0,
    ) -> None:
        """`episodes` is how many starts a plant with no model can afford."""
        self.core, self.plants, self.model = core, plants, plants[0].model
        self.steps, self.cost_sign = plants[0].max_steps, cost_sign
        self.seeds = range(first_seed, first_seed + (STARTS if self.model else episodes))
        if self.model:
            self.starts = np.array([plants[0].start_state(seed) for seed in self.seeds])

    @np.errstate(all="ignore")
    def trial(self, policy: BatchPolicy) -> Trial:
        return self._through(self.model, policy) if self.model else self._played(policy)

    @cached_property
    def _window(self) -> int:
        """Steps in which a loop that converges gets clearly nearer, however slow its LQR is."""
        slowest = 0.0
        if self.core.kind == "lqr":
            with suppress(PlantError):  # a run may be resumed on a plant that has none
                lqr = self.plants[0].lqr()
                slowest = np.abs(np.linalg.eigvals(lqr.A - lqr.B @ lqr.K)).max()
        return int(max(self.steps / 2, 10, min(2 / (1 - slowest), 5 * self.steps)))

    def _through(self, model: Model, policy: BatchPolicy) -> Trial:
        count, window = len(self.starts), self._window
        trial = Trial(np.zeros(count), np.zeros(count, bool), np.zeros(count, bool))
        rows, state = np.arange(count), self.starts
        peak, earlier_peak = np.zeros(count), np.full(count, np.inf)
        obs = model.observe(state, numpy_ops)
        for step in range(1, self.steps + _WINDOWS * window + 1):
            state, cost, excess = model.step(state, policy(obs), None, numpy_ops)
            obs = model.observe(state, numpy_ops)
            distance, failed = self.core.distance(obs), ~(excess <= 0)
            home = ~failed & (distance < HOME)
            if step <= self.steps:
                trial.cost[rows] += np.nan_to_num(cost)
            peak[rows] = np.maximum(peak[rows], distance)
            over = failed | home
            if step % window == 0:
                if step >= self.steps:
                    over |= ~(peak[rows] < 0.9 * earlier_peak[rows])
                peak, earlier_peak = np.zeros(count), peak
            if over.any():
                trial.failed[rows], trial.home[rows] = failed, home
                rows, state, obs = rows[~over], state[~over], obs[~over]
            if not len(rows):
                break
        return trial

    def _played(self, policy: BatchPolicy) -> Trial:
        for plant in self.plants:
            plant.max_steps = 3 * self.steps
        trial = Trial(np.zeros(len(self.seeds)), *np.zeros((2, len(self.seeds)), bool))
        starts = [Start(seed) for seed in self.seeds]
        try:
            for part in play(Memoryless(policy), self.plants, starts, allow_overflow=True):
                at, wave = part.episodes, part.wave
                trial.cost[at] += self.cost_sign * np.nansum(
                    part.signals[: max(self.steps - part.step, 0)], axis=0
                )
                trial.failed[at] = wave.terminated | wave.overflowed
                trial.home[at] = ~trial.failed[at] & (self.core.distance(wave.obs) < HOME)
        finally:
            for plant in self.plants:
                plant.max_steps = self.steps
        return trial
