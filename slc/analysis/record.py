"""What is kept of many episodes, in memory that does not grow with their length."""

import copy
import math

import numpy as np

BLOCKS, FINE_BLOCKS = 256, 2048
RECENT = 64
"""How many of the last steps are also kept one by one."""


class Record:
    """Some signals, summed up in equal blocks of steps. Arrays are (block, episode, signal)."""

    def __init__(self, episodes: int, signals: int, steps: int, blocks: int = BLOCKS) -> None:
        self.stride = math.ceil(steps / blocks)
        shape = (math.ceil(steps / self.stride), episodes, signals)
        self.low, self.high, self.sample = np.full((3, *shape), np.nan)
        self.total = np.zeros(shape)
        self.first = np.full(shape[1:], np.nan)
        """At the reset."""
        self.recent = np.full((RECENT, *shape[1:]), np.nan)
        self.lengths = np.zeros(episodes, int)

    def add(self, episodes: slice, step: int, values: np.ndarray, lengths: np.ndarray) -> None:
        """The values from this step on, which are NaN once an episode has ended."""
        block = (step + np.arange(len(values))) // self.stride
        edges = np.flatnonzero(np.diff(block, prepend=-1))
        at = (slice(block[0], block[-1] + 1), episodes)
        self.low[at] = np.fmin(self.low[at], np.fmin.reduceat(values, edges))
        self.high[at] = np.fmax(self.high[at], np.fmax.reduceat(values, edges))
        self.total[at] += np.add.reduceat(np.where(np.isnan(values), 0, values), edges)
        self.sample[at] = values[edges]
        kept = np.arange(RECENT)[:, None] + np.maximum(lengths - step, 0)
        joined = np.concatenate([self.recent[:, episodes], values])
        self.recent[:, episodes] = joined[kept, np.arange(len(lengths))]
        self.lengths[episodes] = lengths

    def shift(self, by: np.ndarray) -> None:
        """Add a constant to each episode's signals."""
        for values in (self.low, self.high, self.sample, self.first, self.recent):
            values += by
        self.total += by * self.counts[..., None]

    def of(self, episodes: np.ndarray) -> "Record":
        """Some of the episodes. Its windows are shares of the longest one among them."""
        part = copy.copy(self)
        part.first, part.lengths = self.first[episodes], self.lengths[episodes]
        part.recent = self.recent[:, episodes]
        used = max(math.ceil(part.lengths.max() / self.stride), 1)
        for name in ("low", "high", "sample", "total"):
            setattr(part, name, getattr(self, name)[:used, episodes])
        return part

    def after(self, step: int) -> "Record":
        """From this step on, or from the beginning of the block after it."""
        part, skipped = copy.copy(self), min(math.ceil(step / self.stride), len(self.total) - 1)
        if not skipped:
            return self
        for name in ("low", "high", "sample", "total"):
            setattr(part, name, getattr(self, name)[skipped:])
        part.first = self.sample[skipped - (self.stride == 1)]
        part.lengths = np.maximum(self.lengths - skipped * self.stride, 0)
        return part

    @property
    def counts(self) -> np.ndarray:
        """The steps in each block of each episode."""
        before = self.stride * np.arange(len(self.total))[:, None]
        return np.asarray(np.clip(self.lengths - before, 0, self.stride))

    def window(self, begin: float, end: float) -> slice:
        """The blocks between two shares of the episode. Equal shares give equally many."""
        blocks = len(self.total)
        stop = max(blocks - round((1 - end) * blocks), 1)
        return slice(max(stop - max(int((end - begin) * blocks + 1e-6), 1), 0), stop)

    def bounds(self, begin: float = 0.8, end: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        window = self.window(begin, end)
        return self.low[window].min(axis=0), self.high[window].max(axis=0)

    def swing(self, begin: float = 0.8, end: float = 1.0) -> np.ndarray:
        """From peak to peak."""
        low, high = self.bounds(begin, end)
        return np.asarray(high - low)

    def mean(self, begin: float = 0.8, end: float = 1.0) -> np.ndarray:
        window = self.window(begin, end)
        return np.asarray(self.total[window].sum(axis=0) / self.counts[window].sum(axis=0)[:, None])

    def distance(self, centre: np.ndarray | float, begin: float, end: float) -> np.ndarray:
        """The largest, from `centre`."""
        low, high = self.bounds(begin, end)
        return np.asarray(np.maximum(high - centre, centre - low))

    def wander(self, begin: float = 0.5, end: float = 1.0) -> np.ndarray:
        """One value from each block, less the window's mean."""
        return np.asarray(self.sample[self.window(begin, end)] - self.mean(begin, end))

    def deviation(self, begin: float = 0.8, end: float = 1.0) -> np.ndarray:
        return rms(self.wander(begin, end))


def rms(values: np.ndarray, axis: int | tuple[int, ...] = 0) -> np.ndarray:
    return np.asarray(np.sqrt(np.mean(np.square(values), axis=axis)))
