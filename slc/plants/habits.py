"""What a few trial episodes show of a simulator that someone else wrote."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from slc.errors import PlantError
from slc.plants.adapter import AdaptedPlant
from slc.plants.wrappers import known_plant

_LEVELS = (0.6, 0.0, 1.0, 0.4, None, None, None, None)
"""Each episode's action, as a share of the range. None draws one anew at each step."""
_SHORTEST = 10
"""Episodes of fewer steps are too coarse to tell a time limit from failures that coincide."""


class Trace(NamedTuple):
    """One episode. `obs` begins at the reset, so it has one row more."""

    obs: np.ndarray
    actions: np.ndarray
    signals: np.ndarray
    terminated: bool


def trace(
    plant: AdaptedPlant, seed: int, act: Callable[[np.ndarray], np.ndarray | None], steps: int
) -> Trace:
    """Play for at most `steps`, or until `act` gives None. The actions are those applied."""
    obs, actions, signals = [plant.reset(seed=seed)[0]], [], list[float]()
    terminated = False
    while len(signals) < steps and (wanted := act(obs[-1])) is not None:
        actions.append(plant.fit(wanted).astype(float).ravel())
        seen, signal, terminated, truncated, _ = plant.step(wanted)
        obs.append(seen)
        signals.append(signal)
        if terminated or truncated:
            break
    return Trace(np.array(obs), np.array(actions), np.array(signals), terminated)


class Habits(NamedTuple):
    ends_at: int | None = None
    """The step at which it terminates whatever is done, if it has not failed before."""
    clock: bool = False
    """Whether one of its observations counts those steps."""
    gives_no_hint: bool = False
    """Whether it moved for a whole episode under one action, and its signal never changed."""


def about_its_end(plant: AdaptedPlant) -> str:
    return (
        f"{plant.name} reports `terminated` at step {plant.ends_at} whatever the actions, so slc "
        "takes that for a time limit, and not for a failure."
    )


def probe_habits(plant: AdaptedPlant) -> Habits:
    """It takes one episode, or up to eight if they terminate. Errors are left to the run."""
    if known_plant(plant.env) is not None:
        return Habits()
    rng, low, high = np.random.default_rng(0), plant.fit.low, plant.fit.high

    def driver(level: float | None) -> Callable[[np.ndarray], np.ndarray]:
        return lambda _: low + (high - low) * (rng.random(len(low)) if level is None else level)

    traces: list[Trace] = []
    with suppress(PlantError):
        for seed, level in enumerate(_LEVELS):
            traces.append(trace(plant, seed, driver(level), plant.max_steps))
            if not traces[-1].terminated:
                return Habits(gives_no_hint=not traces[0].terminated and _is_flat(traces[0]))
        longest = max(len(one.signals) for one in traces)
        whole = [one for one in traces if len(one.signals) == longest]
        if longest >= _SHORTEST and 2 * len(whole) >= len(traces):
            obs = np.array([one.obs for one in whole])
            counts = (obs == obs[0]).all((0, 1)) & (
                np.abs(np.sign(np.diff(obs[0].T)).sum(1)) == longest
            )
            return Habits(longest, bool(counts.any()), _is_flat(traces[0]))
    return Habits()


def _is_flat(one: Trace) -> bool:
    return len(one.signals) >= _SHORTEST and not np.ptp(one.signals) and np.ptp(one.obs, 0).any()
