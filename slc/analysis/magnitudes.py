"""How each disturbance is applied to a plant, and at which magnitudes."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from slc.algos.fields import Count, Number, valid
from slc.analysis.bench import Bench
from slc.analysis.outcomes import Outcomes
from slc.errors import SettingsError
from slc.plants import disturbances, get_parameter
from slc.plants.adapter import AdaptedPlant

DISTURBANCES = (
    "impulse",
    "action_noise",
    "observation_noise",
    "parameter",
    "parameters",
    "delay",
    "gain",
)
_MOST_CORNERS = 32
Wrap = Callable[[Any], Any]


@dataclass(frozen=True)
class Plan:
    disturbance: str
    label: str
    nominal: float
    magnitudes: Sequence[float]
    cases: Callable[[float], Mapping[str, Wrap]]
    """The ways to disturb a plant by a magnitude, each under its name. The worst one counts."""


def _alone(wrapper: Callable[[Any, Any], Any]) -> Callable[[float], Mapping[str, Wrap]]:
    return lambda magnitude: {"": lambda env: wrapper(env, magnitude)}


def plan(
    bench: Bench,
    calm: Outcomes,
    disturbance: str,
    given: Sequence[float] | None = None,
    parameter: str | Sequence[str] | None = None,
    at: int | None = None,
) -> Plan:
    """How to apply a disturbance, and at which magnitudes."""
    plant = bench.plant
    if disturbance == "delay":
        delays = given or (1, 2, 4, 8)
        return Plan(disturbance, "Delay, steps", 0, delays, _alone(disturbances.ActuatorDelay))
    if disturbance == "parameter":
        return _parameter_sweep(plant, given, parameter)
    if disturbance == "parameters":
        return _joint_sweep(plant, given, parameter)
    if disturbance == "observation_noise":
        spread = np.vstack([calm.first_obs, calm.last_obs[~calm.crashed]]).std(axis=0)
        space = plant.plant_observation_space
        scale = spread.reshape(space.shape) if isinstance(space, Box) and not given else 1.0
        return Plan(
            disturbance,
            "Observation noise, " + ("std" if given else "std / spread"),
            0,
            given or (0.01, 0.03, 0.1, 0.3),
            _alone(lambda env, std: disturbances.ObservationNoise(env, std * scale)),
        )
    clipped = "" if disturbances.can_exceed_limits(plant.env) else " (the plant may clip it)"
    if disturbance == "gain":
        gains = given or (0.5, 0.8, 1.25, 2)
        return Plan(
            disturbance, f"Actuator gain{clipped}", 1, gains, _alone(disturbances.ActuatorGain)
        )
    reach = (plant.fit.high - plant.fit.low).reshape(plant.fit.shape) / 2
    in_units = bool(given) or np.ptp(reach) == 0
    scale, size = (1.0, float(reach.max())) if in_units else (reach, 1.0)
    units = {
        bench.target.columns[i].signal.unit
        for i in np.flatnonzero(bench.target.of_kind("action")).tolist()
    }
    unit = (
        f" [{min(units)}]" * (len(units) == 1 and "" not in units) if in_units else " / reach"
    ) + clipped
    if disturbance == "action_noise":
        return Plan(
            disturbance,
            f"Action noise, std{unit}",
            0,
            given or [size * x for x in (0.05, 0.15, 0.5, 1)],
            _alone(lambda env, std: disturbances.ActionNoise(env, std * scale)),
        )
    step = bench.steps // 4 if at is None else valid("at", at, Count)
    longest = int(calm.lengths[~calm.crashed].max(initial=0)) or bench.steps
    if at is None and longest < bench.steps:
        step = int(np.median(calm.lengths)) // 4
    if step >= longest:
        raise SettingsError(f"An impulse at step {step} would miss episodes of {longest} steps.")
    return Plan(
        disturbance,
        f"Impulse{unit}",
        0,
        given or [size * x for x in (0.25, 1, 4, 16)],
        _alone(lambda env, push: disturbances.ActionImpulse(env, push * scale, step, True)),
    )


def _parameter_sweep(plant: AdaptedPlant, given: Sequence[float] | None, name: Any) -> Plan:
    name = name or plant.description.parameter
    if name is None:
        raise SettingsError(f"Say which attribute of {plant.name} to change, as parameter=.")
    usual = valid(name, get_parameter(plant.env, name), Number)
    if not (given or usual):
        raise SettingsError(f"{name} is 0, which suggests no scale. Pass magnitudes.")
    return Plan(
        "parameter",
        f"Parameter {name}",
        usual,
        given or [usual * x for x in (0.5, 0.9, 1.1, 2)],
        _alone(lambda env, value: disturbances.ChangedParameter(env, name, value)),
    )


def _joint_sweep(plant: AdaptedPlant, given: Sequence[float] | None, names: Any) -> Plan:
    """Each parameter is too high or too low by the same share, in every combination."""
    if names is None:
        names = [name for name, value in plant.description.parameters.items() if value]
    names = [names] if isinstance(names, str) else valid("parameter", names, list[str])
    if not names:
        raise SettingsError(f"Say which attributes of {plant.name} to change, as parameter=[...].")
    usual = np.array([valid(name, get_parameter(plant.env, name), Number) for name in names])
    if 2 ** len(names) <= _MOST_CORNERS:
        signs = np.array(list(itertools.product((-1, 1), repeat=len(names))))
    else:
        signs = np.random.default_rng(0).choice((-1, 1), (_MOST_CORNERS, len(names)))

    def changed(values: Mapping[str, float], env: Any) -> Any:
        for name, value in values.items():
            env = disturbances.ChangedParameter(env, name, value)
        return env

    def cases(share: float) -> Mapping[str, Wrap]:
        corners = [
            dict(zip(names, row, strict=True)) for row in (usual * (1 + share * signs)).tolist()
        ]
        return {
            f"with {', '.join(f'{k} = {v:.4g}' for k, v in corner.items())}, ": partial(
                changed, corner
            )
            for corner in corners
        }

    label = f"Parameters {', '.join(names)} together, ± share"
    return Plan("parameters", label, 0, given or (0.1, 0.2), cases)
