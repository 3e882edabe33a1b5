"""Whether a simulator's own noise explains the motion and the cost that remain.

One episode holds too little to tell, so each test pools episodes that move alike.
"""

from typing import NamedTuple

import numpy as np

from slc.analysis.record import Record, rms

_ALIKE = 4.0
"""An episode that moves this many times more than the quiet ones is doing something else."""
_FEWEST_SAMPLES = 16
_FORGOTTEN, _REMEMBERED = 0.5, 0.8
"""Correlations an eighth of an episode apart. Noise is forgotten by then, a limit cycle is not."""
_LEVEL, _RAMP = 1.0, 2.8
"""A quarter's change of mean, over its deviation. A random walk gives 2, and a ramp 3.5."""
_LEAST_SURPRISE = 0.03
_PAST_READINGS, _PAST_ACTIONS, _MOST_TERMS = 3, 10, 200
_CHANCE = 1e-4


class Noise(NamedTuple):
    """For each episode and signal."""

    explains: np.ndarray
    may_explain: np.ndarray
    """A longer episode could tell."""


def noise_in(record: Record, moving: np.ndarray, readings: np.ndarray, actions: slice) -> Noise:
    """`moving` says which signals of which episodes are in question."""
    noise = Noise(*np.zeros((2, *moving.shape), bool))
    asked = np.asarray(moving.any(axis=1))
    if not asked.any() or len(record.sample) < 2 * _FEWEST_SAMPLES:
        return noise
    size, signals = record.deviation(0.5, 1), moving.mean(axis=0, where=asked[:, None]) > 0.25
    quiet = np.quantile(size[asked], 0.25, axis=0)
    alike = asked & (size <= _ALIKE * quiet)[:, signals].all(axis=1)
    alike &= np.isfinite(size).all(axis=1)
    if not alike.any():
        return noise
    pool = record.of(alike)
    if _is_chatter(pool, signals & readings, actions):
        return noise
    means = [pool.mean(end - 0.25, end) for end in (0.5, 0.75, 1)]
    earlier, change = rms(np.diff(means, axis=0), axis=1)
    trend, memory = change / rms(pool.deviation(0.75, 1)), _memory(pool.wander())
    is_slowing = change < 0.98 * earlier
    noise.explains[alike] = (trend <= _LEVEL) & (memory <= _FORGOTTEN)
    noise.may_explain[alike] = np.where(
        trend <= _LEVEL, memory <= _REMEMBERED, (trend <= _RAMP) | is_slowing
    )
    steps = np.diff(pool.wander(), axis=0)
    noise.may_explain[alike] &= (steps > 0).any(axis=0) & (steps < 0).any(axis=0)
    return noise


def _memory(wander: np.ndarray) -> np.ndarray:
    """Each signal's largest correlation with itself, a quarter to a half of this window later."""
    count = len(wander)
    power = np.square(np.abs(np.fft.rfft(wander, 2 * count, axis=0))).sum(axis=1)
    products = np.fft.irfft(power, axis=0)[:count] / np.arange(count, 0, -1)[:, None]
    return np.asarray(np.abs(products[count // 4 : count // 2]).max(axis=0) / products[0])


def _is_chatter(pool: Record, readings: np.ndarray, actions: slice) -> bool:
    """Whether the actions jump about, and they alone account for what the readings do.

    A saturating loop can be chaotic, and then forgets its past just as noise does.
    """
    recent = pool.recent[-min(int(pool.lengths.min()) // 2, len(pool.recent)) :]
    recent = recent - recent.mean(axis=0)
    size = rms(recent, (0, 1))
    recent = recent / np.where(size > 0, size, 1)
    seen, done = recent[..., readings], recent[..., actions]
    if not readings.any() or rms(np.diff(done, axis=0), (0, 1)).max() < 0.5:
        return False
    end = len(recent)
    past = [done[_PAST_ACTIONS - lag : end - lag] for lag in range(_PAST_ACTIONS)]
    past += [seen[_PAST_ACTIONS - lag : end - lag] for lag in range(1, _PAST_READINGS + 1)]
    causes, effects = (
        (rows - rows.mean(axis=0)).reshape(-1, rows.shape[-1])
        for rows in (np.concatenate(past, axis=-1), seen[_PAST_ACTIONS:])
    )
    if causes.shape[1] > min(len(causes) / 2, _MOST_TERMS):
        return False
    surprise = effects - causes @ np.linalg.lstsq(causes, effects)[0]
    return bool(rms(surprise).max() < _LEAST_SURPRISE)


def cost_of_offset(pool: Record) -> tuple[np.ndarray, np.ndarray]:
    """The part of each final cost, the last signal, that noise does not explain; and may not.

    About its minimum a cost is even: it does not rise when a reading rises and fall when that
    falls. So the share of the cost's motion that is linear in the others' comes from an offset.
    """
    from scipy.special import stdtrit  # slow to import

    level, wander = pool.mean(0.5, 1)[:, -1], pool.wander()
    steady = level - 3 * rms(wander[..., -1])
    size = rms(wander, (0, 1))
    wander = wander[len(wander) % 4 :] / np.where(size > 0, size, 1)
    others, cost = wander[..., :-1], wander[..., -1:]
    # The mean of the products in each quarter of each window, as nearly independent samples.
    products = np.concatenate([part.mean(axis=0) for part in np.split(others * cost, 4)])
    found, chance = np.abs(products.mean(axis=0)), products.std(axis=0) / (len(products) - 1) ** 0.5
    at_most = level * min(np.max(found + 3 * chance) ** 2, 1)
    if not (found > chance * stdtrit(len(products) - 1, 1 - _CHANCE / len(found))).any():
        return steady, at_most
    others, cost = others.reshape(cost.size, -1), cost.ravel()
    linear = np.mean(np.square(others @ np.linalg.lstsq(others, cost)[0]))
    return np.maximum(steady, level * linear * (linear > 0.1)), at_most
