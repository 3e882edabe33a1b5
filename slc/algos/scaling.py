"""Between the plant's units and the networks'."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from slc.algos.core import Core
from slc.algos.ops import Arithmetic, Array

WILD = 100.0
"""A reading this many spreads from the others is taken for a glitch."""


@dataclass(frozen=True)
class Scaling:
    """The constants of the conversion: NumPy arrays, or a module's non-trainable weights."""

    obs_mean: np.ndarray
    obs_gain: np.ndarray
    action_mean: np.ndarray
    action_scale: np.ndarray
    action_low: np.ndarray
    action_high: np.ndarray
    value_sign: Any = 1.0
    value_scale: Any = 1.0
    value_shift: Any = 0.0
    prior_scale: Any = 0.0

    @classmethod
    def identity(cls, obs_size: int, low: np.ndarray, high: np.ndarray) -> Self:
        zeros, ones = np.zeros(obs_size), np.ones(obs_size)
        return cls(zeros, ones, np.zeros_like(low), np.ones_like(low), low, high)

    @classmethod
    def unfitted(cls, obs_size: int, low: np.ndarray, high: np.ndarray) -> Self:
        """Actions in [-1, 1]. The networks see no observation until its size is known."""
        zeros = np.zeros(obs_size)
        return cls(zeros, zeros, (low + high) / 2, (high - low) / 2, low, high)

    @classmethod
    def about(cls, core: Core, span: float) -> Self:
        """For a correction of up to `span` half-ranges. The core scales its features itself."""
        low, high = core.regulator.low, core.regulator.high
        return replace(cls.identity(core.size, low, high), action_scale=span * (high - low) / 2)

    def fitted(self, moments: "Moments") -> Self:
        """Observations at zero mean and unit spread. One that has never changed stays hidden."""
        std = np.sqrt(moments.squares / moments.count)
        varies = std > np.maximum(1e-12 * np.abs(moments.mean), 1e-30)
        gain = np.divide(1, std, out=np.zeros_like(std), where=varies)
        # Rounded here so that float32 exports subtract exactly what training did.
        mean, gain = (x.astype(np.float32).astype(float) for x in (moments.mean, gain))
        return replace(self, obs_mean=mean, obs_gain=gain)

    def network_obs(self, obs: Array, xp: Arithmetic) -> Array:
        return (obs - xp.asarray(self.obs_mean)) * xp.asarray(self.obs_gain)

    def plant_value(self, value: Array) -> Array:
        """A critic's output in the plant's units. Where V = scale · Φ + f, this is f."""
        return self.value_sign * (self.value_shift + self.value_scale * value)

    @property
    def prior_factor(self) -> Array:
        """The scale in V = scale · Φ + f, in the plant's units."""
        return self.value_sign * self.prior_scale


@dataclass(frozen=True)
class Moments:
    """Count, mean and summed squared deviations, merged a block at a time (Chan et al. 1979)."""

    count: Any = 0
    mean: Any = 0.0
    squares: Any = 0.0

    def including(self, rows: np.ndarray) -> "Moments":
        rows = self._tamed(rows.astype(float))
        mean, count = rows.mean(0), self.count + len(rows)
        step = mean - self.mean
        between = step**2 * (self.count * len(rows) / count)
        squares = self.squares + np.square(rows - mean).sum(0) + between
        return Moments(count, self.mean + step * (len(rows) / count), squares)

    def _tamed(self, rows: np.ndarray) -> np.ndarray:
        """With glitches pulled in. One would set the spread for good, and so hide its signal."""
        ordered, skipped = np.sort(rows, axis=0), min(len(rows) // 20 + 1, (len(rows) - 1) // 2)
        low, high = ordered[skipped], ordered[-1 - skipped]
        if self.count:  # too few rows cannot vouch for each other
            std, (a, b) = (
                np.sqrt(self.squares / self.count),
                (low, high) if skipped else [self.mean] * 2,
            )
            low, high = np.minimum(a, self.mean - std), np.maximum(b, self.mean + std)
        centre, spread = (low + high) / 2, (high - low) / 2
        # The first change in a signal may be of any sensible size.
        usual = np.where(spread > 0, spread, 1e4 * np.maximum(np.abs(centre), 1))
        pulled = centre + np.sign(rows - centre) * (WILD / 10) * spread
        return np.where(np.abs(rows - centre) > WILD * usual, pulled, rows)


def float32_bounds(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rounded inwards, so that actions keep to the true ones."""
    lower, upper = np.asarray(low, np.float32), np.asarray(high, np.float32)
    lower = np.where(lower < low, np.nextafter(lower, upper), lower)
    return lower, np.where(upper > high, np.nextafter(upper, lower), upper)
