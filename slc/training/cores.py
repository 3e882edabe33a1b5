"""Choosing a run's core, and measuring the usual size of each state for it."""

import numpy as np

from slc.algos.core import Core
from slc.algos.ops import numpy_ops
from slc.algos.regulator import Regulator
from slc.errors import PlantError
from slc.plants.adapter import AdaptedPlant
from slc.plants.base import NoModelError
from slc.plants.wrappers import regulated
from slc.training.episodes import Start, play

_SEEDS = range(2**31 - 32, 2**31)
"""The same for every run, so that a plant has one core, and apart from all other episodes."""


def core_for(plant: AdaptedPlant, wanted: str | None) -> Core | None:
    """The core that the setting `core` asks for. "auto" takes the best that the plant allows."""
    if wanted in ("auto", "lqr"):
        try:
            lqr = plant.lqr()
        except PlantError as error:
            if wanted == "lqr":
                raise PlantError(f"core='lqr' needs the plant's LQR. {error}") from error
        else:
            return Core(lqr.law, _usual_sizes(plant, lqr.law), lqr.P)
    holding = wanted and _holding_law(plant)
    if not holding:
        if wanted == "goal":
            raise PlantError(f"core='goal' needs an equilibrium, and {plant.name} has none.")
        return None
    return Core(holding, _usual_sizes(plant, holding), np.zeros((len(holding.goal),) * 2))


def _holding_law(plant: AdaptedPlant) -> Regulator | None:
    """The goal's own action, whatever the state."""
    try:
        inner = regulated(plant.env)
    except NoModelError:
        return None
    known = plant.model or plant.description
    if known.goal is None or known.goal_action is None:
        return None
    gain = np.zeros((len(known.goal_action), len(known.goal)))
    bounds = plant.fit.low, plant.fit.high
    return Regulator(gain, known.goal, known.goal_action, *bounds, inner.angles, inner.on_circle)


@np.errstate(all="ignore")
def _usual_sizes(plant: AdaptedPlant, regulator: Regulator) -> np.ndarray:
    """For each state, the median over some starts of its largest error early in an episode."""
    limit, plant.max_steps = plant.max_steps, min(max(plant.max_steps // 4, 1), 50)
    try:
        starts = [Start(seed) for seed in _SEEDS]
        parts = list(play(regulator, [plant], starts, allow_overflow=True))
    finally:
        plant.max_steps = limit
    # The step that fails may end anywhere.
    paths = [
        part.obs[: length + (not part.wave.terminated[i]), i]
        for part in parts
        for i, length in enumerate(part.wave.lengths)
    ]
    sizes = np.median([np.abs(regulator.error(path, numpy_ops)).max(0) for path in paths], axis=0)
    known = plant.description
    assert known.scale is not None
    sizes = np.where(sizes > 1e-6 * known.scale, sizes, known.scale)
    # Where the regulator loses its starts, it says little of the sizes under a good controller.
    first = np.abs(regulator.error(np.array([path[0] for path in paths]), numpy_ops)).max(0)
    sizes = np.minimum(sizes, np.where(first > 1e-3 * sizes, 10 * first, np.inf))
    sizes[list(regulator.angles)] = np.minimum(sizes[list(regulator.angles)], 1.0)
    return np.asarray(sizes)
