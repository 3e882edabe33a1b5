"""Finding out where a plant should go: from its equations, or else by probing its simulator.

No controller takes part, so none can move its own tolerance.
"""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from slc.algos.ops import numpy_ops
from slc.algos.regulator import wrapped
from slc.analysis.band import NEEDS_A_BAND
from slc.analysis.criteria import Criteria
from slc.analysis.loads import duties
from slc.analysis.record import rms
from slc.analysis.target import Column, Target
from slc.errors import PlantError
from slc.models.signals import Signal, numbered
from slc.plants.adapter import AdaptedPlant, NotFiniteError
from slc.plants.description import TRACKING
from slc.plants.disturbances import TRUE_OBS
from slc.plants.pendulum import is_pendulum
from slc.plants.servo import episode_of
from slc.plants.spaces import field_names, flatten
from slc.training.episodes import Stretch
from slc.training.simulation import Simulation, noises_of, without_noise

_SHARE_OF_A_STATE, _SHARE_OF_AN_OUTPUT = 1e-3, 1e-2
_PROBES = 32
_STARTS_AT_REST = (
    "The plant starts at its goal, so its starts give no measure of a small error. Pass "
    "cost_tolerance, the mean cost of a step that you accept at the end."
)
_UNSEEN = "slc has only a simulator of this plant, so it could not check eigenvalues. "


class _Probe(NamedTuple):
    """The first step of some episodes, under the constant action that costs least."""

    obs: np.ndarray
    infos: list[dict[str, Any]]
    cost: float
    largest_cost: float


def target_for(
    plant: AdaptedPlant,
    simulation: Simulation | None,
    criteria: Criteria,
    cost_sign: float,
    goal: Sequence[float] | None,
) -> Target:
    target = _from_equations(simulation, criteria) if simulation else None
    probe = _Probe(np.zeros(0), [], 0, 0)
    if target is None or criteria.cost_share:
        with without_noise([plant]):
            probe = _probe(plant, cost_sign)
    names = plant.description.inputs
    if len(names) != len(plant.fit.low) or simulation is None:
        names = numbered("action", len(plant.fit.low))
    last = [
        Column(name, "action", (high - low) / 2, (high + low) / 2)
        for name, low, high in zip(names, plant.fit.low, plant.fit.high, strict=True)
    ]
    last.append(Column(Signal("the cost"), "cost", probe.cost))
    target = target or _from_simulator(plant, simulation, probe, criteria, goal)
    if criteria.band:
        target = dataclasses.replace(target, obstacle=None, notes=())
    elif plant.fit.discrete and not criteria.ends_at_goal:
        target = dataclasses.replace(target, obstacle=NEEDS_A_BAND, notes=())
    return dataclasses.replace(
        target, columns=[*target.columns, *last], cost_floor=1e-12 * probe.largest_cost
    )


def _probe(plant: AdaptedPlant, cost_sign: float) -> _Probe:
    low, high = plant.fit.low, plant.fit.high
    obs, infos, costs = [], [], []
    for action in np.unique([np.clip(0, low, high), (low + high) / 2, high], axis=0):
        spent = []
        for seed in range(_PROBES):
            seen, info = plant.reset(seed=seed)
            info = {key: np.copy(info[key]) for key in TRACKING if key in info}
            with suppress(NotFiniteError):
                _, signal, failed, _, later = plant.step(action)
                info = {key: np.copy(later[key]) for key in TRACKING if key in later} | info
                spent += [] if failed else [cost_sign * signal]  # a penalty is no measure
            obs.append(seen)
            infos.append(info)
        costs += [float(np.mean(spent))] if spent else []
    return _Probe(np.array(obs), infos, min(costs, default=0), max(costs, default=0))


def _watched(plant: Any) -> np.ndarray:
    """As `Simulation.watched` has it."""
    episode = episode_of(plant)
    return episode.relative(plant) if episode else np.array(plant.state, float)


def _from_equations(simulation: Simulation, criteria: Criteria) -> Target | None:
    known, found = simulation.plant.description, duties(simulation)
    if found is None:
        return None
    assert known.start_low is not None
    assert known.start_high is not None
    assert known.scale is not None
    starts = np.array([known.start_low, known.start_high])
    far = np.abs([found.error(np.array([x, y])) for x, y in (starts, starts[::-1])]).max((0, 1))
    far = np.maximum(far, (starts[1] - starts[0]) / 2)
    far[list(found.setpoints)] += (starts[1] - starts[0])[list(found.setpoints.values())] / 2
    if known.servo:
        far = np.maximum(far, np.ptp(known.servo.span, axis=0)[: len(far)] / 2)
    far[list(known.angles)] = np.minimum(far, np.pi)[list(known.angles)]
    columns = [
        Column(
            *(signal, "state", far[i], found.goal[i], 1e-3 * known.scale[i]),
            _SHARE_OF_A_STATE if i in found.aimed else None,
            is_output=i in found.aimed and (i in known.tracked or i in found.setpoints),
            is_angle=i in known.angles,
        )
        for i, signal in enumerate(known.states)
    ]
    return Target(
        columns,
        criteria,
        lambda stretch: found.error(stretch.watched),
        lambda plant, _: _watched(plant.env.unwrapped),
        may_be_noisy=not found.repeats,
        notes=found.notes,
        errors=found.error,
        is_loaded=found.is_loaded,
        constant=found.constant,
    )


def _from_simulator(
    plant: AdaptedPlant,
    simulation: Simulation | None,
    probe: _Probe,
    criteria: Criteria,
    goal: Sequence[float] | None,
) -> Target:
    known, space = plant.description, plant.plant_observation_space
    names: Sequence[Signal] = [Signal(name) for name in field_names(space)]
    if len(known.observations) == len(names):
        names = known.observations
    spread, level = 3**0.5 * probe.obs.std(axis=0), probe.obs.mean(axis=0)
    spread[np.ptp(probe.obs, axis=0) == 0] = 0
    least = 1e-3 * np.abs(level) + 1e-9 * spread.max()
    columns = [
        Column(*row)
        for row in zip(names, ["observation"] * len(names), spread, level, least, strict=True)
    ]

    # One of slc's plants reports its equilibrium as the reference even if that is not its goal.
    reports = (
        not known.states or known.goal is not None or Signal("reference") in known.observations
    )
    has_info = not goal and reports and all(len(info) == len(TRACKING) for info in probe.infos)
    by_angle = is_pendulum(plant.env) and not has_info

    def tracked(plant: AdaptedPlant, info: dict[str, Any]) -> np.ndarray:
        """The errors, then the references."""
        if goal:
            return np.r_[flatten(space, info.get(TRUE_OBS, plant.raw)) - goal, goal]
        if by_angle:
            state = plant.env.unwrapped.state[:1]  # type: ignore[attr-defined]
            return np.r_[wrapped(state, (0,), numpy_ops), 0.0]
        return _reported(plant, info, count) if has_info else np.zeros(0)

    count = np.size(probe.infos[0][TRACKING[0]]) if has_info else len(goal or ()) or int(by_angle)
    outputs = known.outputs if len(known.outputs) == count else numbered("output", count)
    errors = np.array([tracked(plant, info)[:count] for info in probe.infos])
    scales = [np.pi / 3**0.5] if by_angle else rms(errors)
    if goal:
        outputs, scales = tuple(names), rms(probe.obs - goal)
    angles = [known.states[i] for i in known.angles]
    columns += [
        Column(
            name, "error", scale, 0, 1e-9 * spread.max(), _SHARE_OF_AN_OUTPUT, True, name in angles
        )
        for name, scale in zip(outputs, scales, strict=True)
    ]
    columns += [Column(Signal(f"the reference of {s.name}", s.unit), "reference") for s in outputs]
    is_noisy = bool(noises_of(plant))

    def watcher(plant: AdaptedPlant, info: dict[str, Any]) -> np.ndarray:
        if not is_noisy:
            return tracked(plant, info)
        clean = np.ravel(info.get(TRUE_OBS, ()))
        clean = clean if len(clean) == len(names) else np.full(len(names), np.nan)
        return np.concatenate([tracked(plant, info), clean])

    def read(stretch: Stretch) -> np.ndarray:
        obs, more = stretch.obs, stretch.watched
        if simulation and stretch.wave.loop is not None:
            flat = simulation.observe(more.reshape(-1, more.shape[-1]), {})
            obs = flat.reshape(obs.shape)
            reference = (
                obs[..., [names.index(Signal("reference"))] * count] if count else obs[..., :0]
            )
            more = np.concatenate(
                [more[..., list(known.tracked[:count])] - reference, reference], -1
            )
        elif is_noisy:
            more, clean = np.split(more, [2 * count], axis=-1)
            obs = np.where(np.isnan(clean), obs, clean)
        return np.concatenate([obs, more], axis=-1)

    at_rest = not (count or spread.any() or probe.cost) and criteria.cost_tolerance is None
    unseen = (
        "Only the tracked quantities have a known goal, so an offset in another can pass."
        if count
        else "Only the cost shows where the goal is, so an offset that it hardly weighs can pass."
    )
    return Target(
        columns,
        criteria,
        read,
        watcher if count or is_noisy else None,
        obstacle=_STARTS_AT_REST if at_rest else None,
        notes=[(_UNSEEN * (simulation is None) + unseen * (not goal)).strip()],
    )


def _reported(plant: AdaptedPlant, info: dict[str, Any], count: int) -> np.ndarray:
    """NaN if they are left out, as they may be at a reset."""
    both = np.empty((2, count))
    try:
        both[0], both[1] = (np.ravel(info.get(key, np.nan)) for key in TRACKING)
    except (TypeError, ValueError) as error:
        raise PlantError(
            f"{' and '.join(TRACKING)} in the info of {plant.name} should be numbers of one "
            f"shape: {error}"
        ) from None
    both[0] -= both[1]
    return both.ravel()
