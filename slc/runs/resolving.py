"""Fitting a run's settings to its plant."""

import dataclasses
import secrets
from collections.abc import Collection
from typing import Any

from slc.algos.core import Core
from slc.algos.fields import storable
from slc.algos.settings import Settings
from slc.errors import PlantError, SettingsError
from slc.plants.adapter import AdaptedPlant
from slc.plants.habits import about_its_end, probe_habits
from slc.plants.phi import choose_phi, sample_of
from slc.plants.source import PlantSource
from slc.plants.spaces import combinations, to_json
from slc.plants.wrappers import labels_of
from slc.registry import Algorithm
from slc.runs.config import Config
from slc.runs.keywords import CustomClass
from slc.training.cores import check_goal, core_for, identified_core

_SEARCHING = {"persistence": 20.0, "gamma": 0.99}
"""For a signal that gives no hint. Its goal must be stumbled on, and valued from far away."""


def configure(
    algorithm: Algorithm,
    backend: str,
    settings: Settings,
    source: PlantSource,
    plant: AdaptedPlant,
    custom: CustomClass | None,
    start: Config | None = None,
    given: Collection[str] = (),
) -> Config:
    """Make the choices that were left to us.

    `start` is the run whose weights are borrowed, and `given` names the user's own keywords.
    """
    if custom is not None and plant.fit.discrete:
        raise SettingsError(f"A custom network needs continuous actions, which {plant.name} lacks.")
    settings, notes = _suited(settings, source, plant, given)
    if algorithm.family.needs_model:
        _require_goal(algorithm, plant)
        # Its critic is built about the goal, so the least that it can have is that.
        settings = dataclasses.replace(settings, core=settings.core or "goal")
    check_goal(plant, settings)
    if start is not None:
        core = _borrowed_core(settings, plant, start)
        settings = dataclasses.replace(settings, goal=settings.goal or start.settings.goal)
    elif settings.goal and settings.core and custom is None:
        core, note = identified_core(plant, settings)
        notes.append(note)
    else:
        core = _core(settings, plant, custom)
    design = plant.lqr().design if core and core.regulator.extras else None
    estimator = design.estimator if design else None
    chosen: dict[str, Any] = {"core": core and core.kind}
    if settings.seed is None:
        chosen["seed"] = secrets.randbelow(2**31)
    if algorithm.needs_phi(settings):
        chosen["phi"] = choose_phi(settings.given_phi, plant, estimator)
    elif settings.given_phi is not None:
        raise SettingsError("ppo uses phi only with reward='decrease'. For V = Φ + f, use ppo_phi.")
    if len(source.makers) > 1 and settings.num_envs == 1:
        chosen |= {"num_envs": len(source.makers), "vectorization_mode": source.vectorization_mode}
    return Config(
        algorithm,
        backend,
        dataclasses.replace(settings, **chosen).resolved(
            len(plant.fit.low), combinations(plant.plant_action_space)
        ),
        env=source.id,
        plant_name=plant.name,
        observation_space=plant.plant_observation_space,
        action_space=plant.plant_action_space,
        cost_sign=plant.cost_sign(settings.opt_type),
        actor_critic=None if custom is None else custom.name,
        ac_kwargs=custom.kwargs if custom and storable(custom.kwargs) else None,
        phi_sample=sample_of(chosen.get("phi"), plant, estimator),
        core=core,
        estimator=estimator,
        replaced_kwargs=source.replaced,
        labels=labels_of(plant.env),
        ends_at=plant.ends_at,
        notes=tuple(notes),
    )


def _suited(
    settings: Settings, source: PlantSource, plant: AdaptedPlant, given: Collection[str]
) -> tuple[Settings, list[str]]:
    """The settings with what an ending means and how to explore, and what the user should know."""
    is_cost = plant.has_known_cost or settings.opt_type == "minimize" or settings.is_lyapunov
    termination = settings.termination or ("failure" if is_cost else "neutral")
    chosen: dict[str, Any] = {
        "termination": termination,
        "persistence": settings.persistence or 0.0,
    }
    notes = []
    if settings.termination != "neutral" or settings.persistence is None:
        habits = probe_habits(plant)
        # A task that shows its clock may be meant to end, with a last reward and no future.
        is_meant = settings.termination == "neutral" or (termination == "neutral" and habits.clock)
        if habits.ends_at and not is_meant:
            source.ends_at = habits.ends_at
            plant.end_at(habits.ends_at)
            notes.append(about_its_end(plant))
        if settings.persistence is None and habits.gives_no_hint:
            chosen |= _SEARCHING
            if "gamma" in given or "preset" in given:
                chosen["gamma"] = settings.gamma
            notes.append(
                f"The signal of {plant.name} does not change with its state, so exploration "
                f"keeps its direction: persistence={chosen['persistence']:g}, with "
                f"gamma={chosen['gamma']:g}."
            )
    return dataclasses.replace(settings, **chosen), notes


def _require_goal(algorithm: Algorithm, plant: AdaptedPlant) -> None:
    advice = "Use latc, which needs only the plant's steps."
    try:
        model = plant.require_model(algorithm.name)
    except PlantError as error:
        raise PlantError(f"{error} {advice}") from error
    if model.goal is None:
        raise PlantError(
            f"{algorithm.name} holds a plant at an equilibrium, and {plant.name} has none: check "
            f"its `equilibrium`. {advice}"
        )


def _core(settings: Settings, plant: AdaptedPlant, custom: CustomClass | None) -> Core | None:
    if custom is None:
        return core_for(plant, settings.core)
    if settings.core not in ("auto", None):
        raise SettingsError(f"A custom network has no core, so leave core={settings.core!r} out.")
    return None


def _borrowed_core(settings: Settings, plant: AdaptedPlant, start: Config) -> Core | None:
    """This plant's own goal and gain, in the scale that the borrowed weights know."""
    if settings.core not in ("auto", start.settings.core):
        raise SettingsError(
            f"start_policy has core={start.settings.core!r}, so this run cannot have another."
        )
    if start.settings.goal and start.core:
        if settings.goal not in (None, start.settings.goal):
            raise SettingsError("start_policy has another goal, and its core holds only that one.")
        return start.core
    core = core_for(plant, start.settings.core)
    if core is None or start.core is None:
        return None
    if (core.size, core.regulator.extras) != (start.core.size, start.core.regulator.extras):
        raise PlantError(f"{plant.name} needs another kind of estimator than start_policy has.")
    if core.regulator.angles != start.core.regulator.angles:
        raise PlantError(f"{plant.name} has other angles than the plant of start_policy.")
    return dataclasses.replace(core, scale=start.core.scale)


def require_same_spaces(config: Config, plant: AdaptedPlant) -> None:
    """The plant must have the observations, and the number of actions, that the agent knows."""

    def outline(node: Any) -> Any:
        if isinstance(node, dict):
            return {k: outline(v) for k, v in node.items() if k not in ("low", "high", "dtype")}
        return [outline(item) for item in node] if isinstance(node, list) else node

    for kind, known, given in (
        ("observation", config.observation_space, plant.plant_observation_space),
        ("action", config.action_space, plant.plant_action_space),
    ):
        if outline(to_json(known)) != outline(to_json(given)):
            raise PlantError(
                f"{plant.name} has the {kind} space {given}, but the agent was trained on {known}."
            )
