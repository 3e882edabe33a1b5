"""Choosing a run's core, and measuring the usual size of each state for it."""

from dataclasses import replace

import numpy as np

from slc.algos.core import Core
from slc.algos.ops import numpy_ops
from slc.algos.regulator import Regulator
from slc.algos.settings import Settings
from slc.errors import PlantError, SettingsError
from slc.plants.adapter import AdaptedPlant
from slc.plants.base import NoModelError
from slc.plants.wrappers import regulated
from slc.training.episodes import Start, play
from slc.training.identification import identify

_SEEDS = range(2**31 - 32, 2**31)
"""The same for every run, so that a plant has one core, and apart from all other episodes."""


def core_for(plant: AdaptedPlant, wanted: str | None) -> Core | None:
    """The core that the setting `core` asks for. "auto" takes the best that the plant allows."""
    if wanted and plant.description.servo:
        return _servo_core(plant, wanted)
    if wanted in ("auto", "lqr"):
        try:
            lqr = plant.lqr()
        except PlantError as error:
            if wanted == "lqr":
                needs = "core='lqr' needs the plant's LQR, or a `goal` to identify one about."
                raise PlantError(f"{needs} {error}") from error
        else:
            return Core(lqr.regulator, _usual_sizes(plant, lqr.regulator), lqr.P)
    holding = wanted and _holding_law(plant)
    if not holding:
        if wanted == "goal":
            raise PlantError(f"core='goal' needs an equilibrium, and {plant.name} has none.")
        return None
    return Core(holding, _usual_sizes(plant, holding), np.zeros((len(holding.goal),) * 2))


def _servo_core(plant: AdaptedPlant, wanted: str) -> Core:
    """No lesser core would do: only this one comes with the estimator."""
    advice = "With core=None, latc trains a plain network on the readings, with no memory."
    if wanted == "goal":
        raise SettingsError(
            f"{plant.name} needs an estimator, and so its LQR as the core. {advice}"
        )
    try:
        design = plant.lqr().design
    except PlantError as error:
        raise PlantError(f"{error} {advice}") from error
    assert design is not None
    return Core(design.regulator, design.scale, design.cost_to_go)


def check_goal(plant: AdaptedPlant, settings: Settings) -> None:
    goal, action, fit = settings.goal, settings.goal_action, plant.fit
    if action and not goal:
        raise SettingsError("goal_action goes with goal, the observation that it holds.")
    if goal and fit.discrete:
        raise SettingsError("Discrete actions cannot hold a goal. Give the check a band instead.")
    if goal and _holding_law(plant):
        raise SettingsError(f"{plant.name} has a goal of its own, so leave `goal` out.")
    for name, given, size in (
        ("goal", goal, plant.obs_size),
        ("goal_action", action, len(fit.low)),
    ):
        if given and len(given) != size:
            raise SettingsError(
                f"{name} has {len(given)} number(s), but {plant.name} needs {size}."
            )
    if action and ((fit.low > action) | (fit.high < action)).any():
        raise SettingsError(f"goal_action is outside the bounds, {fit.low} to {fit.high}.")


def identified_core(plant: AdaptedPlant, settings: Settings) -> tuple[Core, str]:
    """The core about the setting `goal`, and what the identification found."""
    goal = np.array(settings.goal)
    action = None if settings.goal_action is None else np.array(settings.goal_action)
    law, cost_to_go, scale, note = identify(plant, goal, action, plant.cost_sign(settings.opt_type))
    if settings.core == "lqr" and not law.gain.any():
        raise PlantError(f"core='lqr' needs a model of {plant.name}. {note}")
    if settings.core == "goal":
        law, cost_to_go = replace(law, gain=0 * law.gain), 0 * cost_to_go
    return Core(law, _usual_sizes(plant, law, scale), cost_to_go), note


def _holding_law(plant: AdaptedPlant) -> Regulator | None:
    """The goal's own action, whatever the state."""
    try:
        inner = regulated(plant.env)
    except NoModelError:
        return None
    known = plant.model or plant.description
    if known.goal is None or known.goal_action is None or plant.description.is_timed:
        return None
    gain = np.zeros((len(known.goal_action), len(known.goal)))
    bounds = plant.fit.low, plant.fit.high
    return Regulator(gain, known.goal, known.goal_action, *bounds, inner.angles, inner.on_circle)


@np.errstate(all="ignore")
def _usual_sizes(
    plant: AdaptedPlant, regulator: Regulator, scale: np.ndarray | None = None
) -> np.ndarray:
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
    scale = plant.description.scale if scale is None else scale
    assert scale is not None
    sizes = np.where(sizes > 1e-6 * scale, sizes, scale)
    # Where the regulator loses its starts, it says little of the sizes under a good controller.
    first = np.abs(regulator.error(np.array([path[0] for path in paths]), numpy_ops)).max(0)
    sizes = np.minimum(sizes, np.where(first > 1e-3 * sizes, 10 * first, np.inf))
    sizes[list(regulator.angles)] = np.minimum(sizes[list(regulator.angles)], 1.0)
    return np.asarray(sizes)
