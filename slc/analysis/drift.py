"""Whether an episode's observations are still growing away when it ends."""

from typing import NamedTuple

import numpy as np

_UNABATED = 0.9
"""Motion that keeps this share of its size from one fifth to the next is not dying out."""
_ROUNDING = 1e-6
_FAINT = 1e-3
"""Directions with less than this share of the motion are left out of the fit."""
_NOISE_SIGMAS = 3.0
_SUDDEN = 2.0


def last_fifth(steps: int) -> int:
    return max(steps // 5, 1)


class Drift(NamedTuple):
    """Which observations, in the last fifth, leave the range of the half episode before it.

    They must leave it by more than noise explains.
    """

    leaving: np.ndarray
    """Those that do so while the cost rises."""
    growing: np.ndarray
    """Those that do so with a motion that is not dying out."""


def drift(obs: np.ndarray, share: float, cost_rises: bool = False) -> Drift:
    """Of one episode. Leaving by less than `share` of an observation's whole range does not count.

    The goal and the units need not be known, and following a periodic reference is no drift.
    """
    fifth, series = last_fifth(len(obs)), np.ascontiguousarray(obs.T)
    tail, before = series[:, -fifth:], series[:, -fifth - len(obs) // 2 : -fifth]
    beyond = np.maximum(tail.max(1) - before.max(1), before.min(1) - tail.min(1))
    leaving = beyond > share * np.ptp(series, axis=1) + _ROUNDING * np.abs(tail[:, -1])
    if not leaving.any():
        return Drift(leaving, leaving)
    growing = leaving & (np.ptp(tail, axis=1) >= _UNABATED * np.ptp(before[:, -fifth:], axis=1))
    if not (growing.any() or cost_rises):
        return Drift(growing, growing)
    slowest, noise = _linear_fit(obs[-3 * fifth - 1 :], fifth)
    # Growth beyond all earlier motion is too sudden for the fit, and too large for noise.
    sudden = beyond > _SUDDEN * np.ptp(before, axis=1)
    leaving &= sudden | (beyond > _NOISE_SIGMAS * noise)
    # One observation can speed up while a slow mode decays, so the slowest mode must not.
    return Drift(leaving & cost_rises, leaving & growing & (sudden | (slowest >= _UNABATED)))


def cost_ahead(cost: np.ndarray) -> float:
    """Where a cost that rose over the last three fifths would be, an episode later. Else 0."""
    fifth = last_fifth(len(cost))
    third, fourth, last = cost[-3 * fifth :].reshape(3, fifth).mean(axis=1).tolist()
    return float(last + 5 * (last - fourth)) if third < fourth < last else 0.0


def _linear_fit(obs: np.ndarray, lag: int) -> tuple[float, np.ndarray]:
    """Fit z(t + lag) = A z(t) + b. Returns A's spectral radius, and what it leaves unexplained.

    z is two observations in a row, so that an oscillation shows even if no rate is observed.
    """
    size = np.ptp(obs, axis=0)
    scaled = (obs - obs[0]) / np.where(size > 0, size, 1.0)
    z = np.hstack([scaled[1:], scaled[:-1]])
    now, later = (part - part.mean(0) for part in (z[:-lag], z[lag:]))
    transition = np.linalg.lstsq(now, later, rcond=_FAINT)[0]
    noise = (later - now @ transition)[:, : len(size)].std(axis=0) * size
    return float(np.abs(np.linalg.eigvals(transition)).max()), noise
