"""plant_sample.npz: how the plant behaved when a verdict was given, so that a change is noticed.

The behaviour is compared, and not the code: that works for any plant, whichever file or data
changes it, and takes no notice of a new comment.
"""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from slc.errors import PlantError
from slc.plants.adapter import AdaptedPlant
from slc.plants.source import PlantSource
from slc.runs.archive import read_tree, write_tree

SAMPLE = "plant_sample.npz"
Sample = Mapping[str, np.ndarray]
_REPEATS, _STEPS = 3, 25
"""Episodes are short, so that an unstable plant cannot magnify rounding into a difference."""
_EFFORTS = (1.0, 0.3, 0.03)
"""Each episode's share of the action range. The gentle ones last in a plant that fails early."""
_OF_RANGE, _OF_SIZE, _OF_NOISE = 1e-4, 1e-6, 4.0


def take_sample(source: PlantSource, plant: AdaptedPlant) -> Sample:
    """A few seeded episodes under fixed actions, repeated on copies to measure unseeded noise."""
    copies = source.copies(_REPEATS, plant)
    with ExitStack() as stack:
        for copy in copies[1:]:
            stack.callback(copy.close)
        repeats = (copies * _REPEATS)[:_REPEATS]
        episodes = [[_episode(copy, seed) for seed in range(len(_EFFORTS))] for copy in repeats]
    facts = np.array([plant.max_steps, *plant.fit.low, *plant.fit.high], float)
    return {"transitions": np.array(episodes), "limits": facts}


def write_sample(folder: Path, sample: Sample) -> None:
    write_tree(folder / SAMPLE, sample)


def read_sample(folder: Path) -> Sample | None:
    return read_tree(folder / SAMPLE) if (folder / SAMPLE).exists() else None


@np.errstate(invalid="ignore", over="ignore")
def same_behaviour(first: Sample, second: Sample) -> bool:
    """Whether the two differ by no more than rounding, and the noise between repeats, explain."""
    then, now = first["transitions"], second["transitions"]
    if then.shape != now.shape or not np.array_equal(first["limits"], second["limits"]):
        return False
    noise = _largest(np.abs(np.concatenate([np.diff(then, axis=0), np.diff(now, axis=0)])))
    spread = _largest(then) + _largest(-then)
    allowed = _OF_RANGE * spread + _OF_SIZE * _largest(np.abs(then)) + _OF_NOISE * noise
    # The nearest pair of repeats counts, so that a rare random event in one of them does not.
    distance = np.fmin.reduce(np.abs(then[:, None] - now[None]), axis=(0, 1))
    ends_elsewhere = (np.isnan(then[:, None]) != np.isnan(now[None])).all(axis=(0, 1))
    return not (distance > allowed).any() and not (ends_elsewhere.any() and not (noise > 0).any())


def _largest(values: np.ndarray) -> np.ndarray:
    """For each observation, and for the signal. NaN counts as no value."""
    return np.asarray(np.fmax.reduce(values, axis=(0, 1, 2)))


def _episode(plant: AdaptedPlant, seed: int) -> np.ndarray:
    """Rows of the observation and the signal, which are NaN once the episode has ended."""
    rows = np.full((_STEPS + 1, plant.obs_size + 1), np.nan)
    low, high = plant.fit.low, plant.fit.high
    rates = 0.4 * np.sqrt(2 + np.arange(len(low)))
    with suppress(PlantError):
        rows[0, :-1] = plant.reset(seed=seed)[0]
        for step in range(1, _STEPS + 1):
            wave = _EFFORTS[seed] * np.sin(rates * step + 2 * seed)
            obs, signal, terminated, truncated, _ = plant.step(low + (high - low) * (1 + wave) / 2)
            rows[step] = *obs, signal
            if terminated or truncated:
                break
    return rows
