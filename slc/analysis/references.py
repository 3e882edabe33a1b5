"""Finding the moving reference of a simulator that shows one, but does not say so."""

import dataclasses
from collections.abc import Callable

import numpy as np

from slc.algos.controller import ControlLaw
from slc.analysis.criteria import MIN_STEPS
from slc.analysis.record import Record
from slc.analysis.target import Column, Target
from slc.training.episodes import PlainController, Stretch


@np.errstate(all="ignore")
def with_references(
    target: Target,
    acts: ControlLaw | PlainController,
    trial: Callable[[ControlLaw | PlainController], Record],
) -> Target:
    """A reference is an observation that keeps moving, and moves alike under any action.

    So does an undamped mode that is out of reach. But a reference makes other observations move
    with it, and it costs far more to hold the action still than to follow it.
    """
    own = trial(acts)
    if own.lengths[0] < 2 * MIN_STEPS:
        return target
    early, late, whole = (own.swing(*window)[0] for window in ((0, 0.5), (0.5, 1), (0, 1)))
    keeps_on = own.swing(0.75, 1)[0] > 0.25 * own.swing(0.5, 0.75)[0]
    moving = target.readings & ~target.free & keeps_on & (late > 0.25 * whole)
    cost = own.mean(0.5, 1)[0, -1]
    if moving.sum() < 2 or not cost < target.scale[-1]:
        return target
    held = trial(PlainController(lambda _: own.mean(0.5, 1)[0, target.actions]))
    shared = min(len(own.sample), len(held.sample))
    alike = (own.sample[:shared, 0] == held.sample[:shared, 0]).all(axis=0)
    outside = np.flatnonzero(moving & alike & (late > 0.8 * early) & (late < 1.02 * early)).tolist()
    helps = held.lengths[0] < own.lengths[0] or not held.mean(0.5, 1)[0, -1] < 10 * cost
    if not (outside and helps and (moving & ~alike & (late > 0.1 * target.scale)).any()):
        return target

    def read(stretch: Stretch) -> np.ndarray:
        seen = target.read(stretch)
        return np.concatenate([seen, seen[..., outside]], axis=-1)

    first, names = target.actions.start, [target.columns[i].signal for i in outside]
    added = [Column(name, "reference") for name in names]
    note = f"No action moves {', '.join(s.name for s in names)}, so it is taken as a reference."
    return dataclasses.replace(
        target,
        columns=[*target.columns[:first], *added, *target.columns[first:]],
        read=read,
        notes=[*target.notes, note],
    )
