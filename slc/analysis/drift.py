"""Whether an episode's observations are still growing away when it ends."""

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


def drifting(obs: np.ndarray, share: float) -> np.ndarray:
    """For each column of one episode's observations: is it still growing away?

    It is if, in the last fifth, it leaves the range that it kept to for half the episode before,
    by more than `share` of its whole range and more than noise explains, while neither its own
    motion nor the slowest mode of all is dying out. The goal and the units need not be known, and
    following a periodic reference does not count.
    """
    fifth, series = last_fifth(len(obs)), np.ascontiguousarray(obs.T)
    tail, before = series[:, -fifth:], series[:, -fifth - len(obs) // 2 : -fifth]
    beyond = np.maximum(tail.max(1) - before.max(1), before.min(1) - tail.min(1))
    found = beyond > share * np.ptp(series, axis=1) + _ROUNDING * np.abs(tail[:, -1])
    if found.any():
        found &= np.ptp(tail, axis=1) >= _UNABATED * np.ptp(before[:, -fifth:], axis=1)
    if found.any():
        growth, noise = _linear_fit(obs[-3 * fifth - 1 :], fifth)
        # Growth beyond all earlier motion is too sudden for the fit, and too large for noise.
        sudden = beyond > _SUDDEN * np.ptp(before, axis=1)
        found &= sudden | ((growth >= _UNABATED) & (beyond > _NOISE_SIGMAS * noise))
    return np.asarray(found)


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
