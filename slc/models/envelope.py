"""Where a plant starts, where it may go, and how hard it can be driven."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from slc.models.graph import apply

ACCURACY = 1e-4
"""The error allowed in one step, as a share of each state's scale."""
_FAR = 1000
"""Beyond this many times the way from a start to the goal, the error allowed grows in step."""


@dataclass(frozen=True, eq=False)
class Envelope:
    start_low: np.ndarray
    start_high: np.ndarray
    limit_low: np.ndarray
    limit_high: np.ndarray
    action_low: np.ndarray
    action_high: np.ndarray
    center: np.ndarray
    """The state to hold, or else the middle of the starts."""

    def as_lists(self) -> dict[str, list[float]]:
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Envelope) and self.as_lists() == other.as_lists()

    @cached_property
    def scale(self) -> np.ndarray:
        """Half the start box. For a state with one start, the next best size that is known."""
        scale = np.ones(len(self.center))
        for size in (
            np.abs(self.center),
            (self.limit_high - self.limit_low) / 2,
            np.abs(self.center - self.start_low),
            (self.start_high - self.start_low) / 2,
        ):
            scale = np.where((size > 0) & np.isfinite(size), size, scale)
        return scale

    @cached_property
    def reach(self) -> np.ndarray:
        """Half of each action's range, or 1 if it is pinned."""
        half = (self.action_high - self.action_low) / 2
        return np.where(half > 0, half, 1.0)

    @cached_property
    def limited(self) -> list[int]:
        finite = np.isfinite(self.limit_low) | np.isfinite(self.limit_high)
        return list(np.flatnonzero(finite).tolist())

    @cached_property
    def _span(self) -> np.ndarray:
        return self.scale + np.abs(self.center - (self.start_low + self.start_high) / 2)

    def distance(self, states: np.ndarray) -> np.ndarray:
        """From the center, in ways from a start to it. Here and below, each column is a state."""
        return np.max(np.abs(states - self.center[:, None]) / self._span[:, None], axis=0)

    def mismatch(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Their difference, as a multiple of the error allowed. It is infinite in place of NaN."""
        ratio = np.max(np.abs(one - other) / self.scale[:, None], axis=0) / ACCURACY
        if (ratio <= 1e-3).all():
            return ratio
        ratio = ratio / np.maximum(1, self.distance(other) / _FAR)
        return np.where(ratio == ratio, ratio, np.inf)

    def excess(self, states: np.ndarray) -> np.ndarray:
        """The worst distance past a limit, over that state's scale."""
        if not self.limited:
            return np.full(states.shape[1], -1.0)
        past = np.maximum(states - self.limit_high[:, None], self.limit_low[:, None] - states)
        return np.max(past / self.scale[:, None], axis=0)

    def excess_of_symbols(self, points: Sequence[Iterable[Any]]) -> Any:
        """The same over several points, each a value for every limited state."""
        larger, smaller = partial(apply, "maximum"), partial(apply, "minimum")
        past = []
        for i, values in zip(self.limited, zip(*points, strict=True), strict=False):
            low, high, unit = (float(v[i]) for v in (self.limit_low, self.limit_high, self.scale))
            past += [(reduce(larger, values) - high) * (1 / unit)] if high < np.inf else []
            past += [(low - reduce(smaller, values)) * (1 / unit)] if low > -np.inf else []
        return reduce(larger, past) if past else -1.0

    def samples(self, count: int, widen: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """Rows of states between the starts and the center, and of actions. Some are corners."""
        rng, n = np.random.default_rng([count, int(widen)]), len(self.center)
        shares = np.clip(rng.uniform(-1.3, 1.3, (count, n + len(self.reach))), -1, 1)
        middle = (self.start_low + self.start_high) / 2
        along = np.clip(rng.uniform(-1, 1.5, (count, 1)), 0, 1)
        states = middle + along * (self.center - middle) + widen * self.scale * shares[:, :n]
        actions = self.action_low + (self.action_high - self.action_low) * (shares[:, n:] + 1) / 2
        return np.clip(states, self.limit_low, self.limit_high), actions

    def trial_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of states and actions to try a function on: the center, starts, and far beyond."""
        x, u = (np.vstack(rows) for rows in zip(self.samples(24), self.samples(24, 6), strict=True))
        x[0], u[0] = self.center, np.clip(0.0, self.action_low, self.action_high)
        return x, u
