"""The ring of transitions that serves as a replay buffer and as a rollout."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from slc.algos.ops import Arrays
from slc.training.memory import require_memory


class Experience:
    """Transitions, by tick (one step of every plant) and plant. A row never changes once written.

    Observations and costs are raw, so that the scaling may move; actions are in network units.
    `episode` numbers each episode of the run. Pages are taken from the system only when written.
    """

    def __init__(
        self, capacity: int, plants: int, obs_size: int, action_size: int, obs_dtype: type
    ) -> None:
        self.length, self.plants = math.ceil(capacity / plants), plants
        kinds: dict[str, tuple[tuple[int, ...], type]] = {
            "obs": ((obs_size,), obs_dtype),
            "action": ((action_size,), np.float32),
            "cost": ((), np.float64),
            "next_obs": ((obs_size,), obs_dtype),
            "terminated": ((), np.bool_),
            "truncated": ((), np.bool_),
            "episode": ((), np.int64),
        }
        row = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in kinds.values())
        require_memory(
            row * capacity, f"A buffer of {capacity:,} steps", "Lower replay_size or rollout_steps."
        )
        self.columns: Arrays = {
            name: np.zeros((self.length, plants, *shape), dtype)
            for name, (shape, dtype) in kinds.items()
        }
        self.ticks = 0

    def __len__(self) -> int:
        return (self.ticks - self.oldest) * self.plants

    @property
    def oldest(self) -> int:
        """The first tick that is still held."""
        return max(self.ticks - self.length, 0)

    def add(self, *row: object) -> None:
        """Append one tick, with its columns in the order above."""
        slot = self.ticks % self.length
        for column, value in zip(self.columns.values(), row, strict=True):
            column[slot] = value
        self.ticks += 1

    def since(self, tick: int) -> Arrays:
        """Copies of what is still held from `tick` on, as (ticks, plants, ...)."""
        slots = np.arange(max(tick, self.oldest), self.ticks) % self.length
        return {name: column[slots] for name, column in self.columns.items()}

    def write(self, tick: int, rows: Mapping[str, np.ndarray]) -> None:
        """Put back what `since(tick)` gave."""
        self.ticks = tick + len(rows["cost"])
        slots = np.arange(tick, self.ticks) % self.length
        for name, column in self.columns.items():
            column[slots] = rows[name]

    def draw(
        self, rng: np.random.Generator, shape: tuple[int, ...], horizon: int = 1
    ) -> np.ndarray:
        """Random positions (tick × plants + plant) that have `horizon` steps on record."""
        return rng.integers(
            self.oldest * self.plants, (self.ticks - horizon + 1) * self.plants, shape
        )

    def take(self, positions: np.ndarray, names: Iterable[str]) -> Arrays:
        slots = positions % (self.length * self.plants)
        columns = {name: self.columns[name] for name in names}
        return {n: c.reshape(-1, *c.shape[2:]).take(slots, axis=0) for n, c in columns.items()}

    def horizon_cost(self, positions: np.ndarray, horizon: int, failure_cost: float) -> np.ndarray:
        """The sum of `horizon` costs from each position.

        Past its end, an episode repeats its last cost, or `failure_cost` if it terminated and
        that is more.
        """
        episode = self.take(positions, ["episode"])["episode"]
        total, beyond = np.zeros(positions.shape), np.zeros(positions.shape)
        for ahead in range(horizon):
            step = self.take(positions + ahead * self.plants, ["cost", "terminated", "episode"])
            cost, inside = step["cost"], step["episode"] == episode
            total += np.where(inside, cost, beyond)
            repeated = np.where(step["terminated"], np.maximum(cost, failure_cost), cost)
            beyond = np.where(inside, repeated, beyond)
        return total
