"""Settling time and overshoot, from a record."""

from typing import NamedTuple

import numpy as np

from slc.analysis.record import Record

BAND = 0.02
_A_STEP = 0.25
"""A start that is nearer its final value than this share of a typical one is no step."""


class Transients(NamedTuple):
    """For each episode and signal."""

    settling_steps: np.ndarray
    """Infinite if it still leaves the band in the last fifth."""
    overshoot: np.ndarray
    """As a share of the way from the start to the final value. NaN if there was no way to go."""
    error: np.ndarray


@np.errstate(all="ignore")
def transients(record: Record, scale: np.ndarray, band: float, arrived: bool = False) -> Transients:
    """Of episodes of one length. If they `arrived` at a goal, their last values are final."""
    tail = record.window(0.8, 1)
    final = record.recent[-1] if arrived else record.mean()
    above, below, start = record.high - final, final - record.low, record.first - final
    gap = np.maximum(above, below)
    width = band * np.maximum(gap.max(axis=0), np.abs(start))
    outside = np.arange(1, len(gap) + 1)[:, None, None] * (gap > width)
    last = outside.max(axis=0)
    settling = np.where((last > 0) | (np.abs(start) > width), last * record.stride + 1.0, 0)
    beyond = np.where(start > 0, below.max(axis=0), above.max(axis=0))
    is_step = np.abs(start) > np.maximum(width, _A_STEP * scale)
    return Transients(
        np.where((last > tail.start) & (not arrived), np.inf, settling),
        np.where(is_step, np.maximum(beyond, 0) / np.abs(start), np.nan),
        np.abs(final if arrived else record.sample[tail]).reshape(-1, *final.shape).mean(axis=0),
    )
