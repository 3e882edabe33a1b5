"""Which states of a plant's equations must reach a goal, when it has setpoints or a load."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from slc.algos.ops import numpy_ops
from slc.algos.regulator import wrapped
from slc.plants.description import Description
from slc.training.simulation import Simulation

_SAMPLES = 8
_LATE = 10_000
"""The step at which a load that varies with time is taken to have become what it stays."""


@dataclass(frozen=True)
class Duties:
    goal: np.ndarray
    angles: tuple[int, ...]
    aimed: list[int]
    """The states that must reach their goal. The others must only come to rest."""
    setpoints: dict[int, int]
    """For a state that follows a constant state, which one that is."""
    constant: list[int]
    repeats: bool
    """Whether the equations are free of noise."""
    is_loaded: bool
    notes: list[str]

    def error(self, states: np.ndarray) -> np.ndarray:
        error = states - self.goal
        error[..., list(self.setpoints)] = (
            states[..., list(self.setpoints)] - states[..., list(self.setpoints.values())]
        )
        return np.asarray(wrapped(error, self.angles, numpy_ops))


def duties(simulation: Simulation) -> Duties | None:
    """None if the plant has no goal that slc can find."""
    known: Any = simulation.plant.description
    if known.center is None or simulation.size != len(known.states):
        return None
    if servo := known.servo:
        held = [int(row.argmax()) for row in servo.steady.held if np.count_nonzero(row) == 1]
        aimed = [
            i for i in range(simulation.size) if i in held or not servo.declared.moves_the_goal
        ]
        return Duties(
            known.center, known.angles, servo.declared.commanded or aimed, {}, [], True, False, []
        )
    plant = Simulation(simulation.plant, simulation.model, (), simulation.parameters)
    fit, rng, every = plant.plant.fit, np.random.default_rng(0), range(plant.size)
    x = known.center + known.scale * rng.uniform(-0.5, 0.5, (_SAMPLES, plant.size))
    u = rng.uniform(fit.low, fit.high, (_SAMPLES, len(fit.low)))
    if known.is_timed:
        if any(_follows(plant, x, u, i, j) for i in every for j in every if i != j):
            return None  # one state is another's moving reference
        inner: Any = plant.plant.env.unwrapped
        inner.time_step = max(_LATE, 2 * plant.plant.max_steps)
    after = plant.step(x, u, {}).inner
    repeats = np.array_equal(after, plant.step(x, u, {}).inner, equal_nan=True)
    still = np.flatnonzero((np.abs(after - x) <= 1e-14 * np.abs(x)).all(axis=0)).tolist()
    still *= len(still) < plant.size
    setpoints = {
        i: j for j in still for i in every if i not in still and _follows(plant, x, u, i, j)
    }
    if known.goal is None and not setpoints:
        return None

    def moves_others(j: int) -> bool:
        shifted = x + known.scale * (np.arange(plant.size) == j)
        return bool(np.delete(plant.step(shifted, u, {}).inner != after, j, axis=1).any())

    loads = [j for j in still if j not in setpoints.values() and moves_others(j)]
    constant = sorted({*setpoints.values(), *loads, *(set(still) - set(known.tracked))})
    aimed, notes = [i for i in every if i not in constant], []
    names = [signal.name for signal in known.states]
    is_loaded = not setpoints and repeats and (bool(loads) or not _can_be_held(plant, known))
    if setpoints:
        aimed = list(setpoints)
        notes += [
            f"{names[j]} is taken as the setpoint of {names[i]}." for i, j in setpoints.items()
        ]
    elif is_loaded:
        placed = _placed(plant, known, aimed) or aimed
        if resting := ", ".join(names[i] for i in aimed if i not in placed):
            notes.append(
                f"A load keeps the plant from its equilibrium, so {resting} need only rest."
            )
        aimed = placed
    return Duties(known.center, known.angles, aimed, setpoints, constant, repeats, is_loaded, notes)


def _follows(plant: Simulation, x: np.ndarray, u: np.ndarray, i: int, j: int) -> bool:
    """Whether the cost is least where state i equals state j, whatever that is."""
    inner: Any = plant.plant.env.unwrapped
    nudge = 1e-3 * inner.envelope().scale[j]

    def cost(state: np.ndarray, action: np.ndarray, by: float) -> float:
        inner.state = np.where(np.arange(len(state)) == i, state[j] + by, state)
        return float(inner.judge(action)[0])

    return all(
        cost(*row, 0) < min(cost(*row, nudge), cost(*row, -nudge)) for row in zip(x, u, strict=True)
    )


def _slopes(plant: Simulation, known: Description, action: np.ndarray) -> tuple[np.ndarray, ...]:
    """The motion in a step from the goal, and its slopes in the states and the actions, scaled."""
    fit, size = plant.plant.fit, plant.size
    sizes = np.r_[known.scale, (fit.high - fit.low) / 2]
    nudges = 1e-5 * np.diag(sizes)
    points = np.r_[known.goal, action] + np.vstack([0 * sizes, nudges, -nudges])
    after = plant.step(points[:, :size], points[:, size:], {}).inner
    moved = np.nan_to_num(wrapped(after - points[:, :size], known.angles, numpy_ops) / known.scale)
    slopes = np.subtract(*np.split(moved[1:], 2)).T / 2e-5
    return moved[0], slopes[:, :size], slopes[:, size:]


def _can_be_held(plant: Simulation, known: Description) -> bool:
    if plant.model is not None and not plant.parameters:
        return plant.model.goal is not None
    fit, action = plant.plant.fit, np.array(known.goal_action)
    for _ in range(6):
        moved, _, by_action = _slopes(plant, known, action)
        if np.abs(moved).max() < 1e-9:
            return True
        change = np.linalg.lstsq(by_action, moved)[0] * (fit.high - fit.low) / 2
        action = np.clip(action - change, fit.low, fit.high)
    return False


def _placed(plant: Simulation, known: Description, states: list[int]) -> list[int]:
    """Those that the user tracks. If that is all, a load still decides some, such as a current."""
    from scipy.linalg import null_space  # slow to import

    if len(known.tracked) < plant.size:
        return [i for i in states if i in known.tracked]
    _, by_state, by_action = _slopes(plant, known, np.array(known.goal_action))
    links, driven = np.abs(by_state) > 1e-9, (np.abs(by_action) > 1e-9).any(axis=1)
    for _ in states:
        driven = driven | links[:, driven].any(axis=1)
    rests = null_space(np.hstack([by_state[:, states], by_action]), 1e-7)[: len(states)]
    is_free = np.abs(rests).max(axis=1, initial=0) > 1e-6
    weights = getattr(plant.plant.env.unwrapped, "Q", None)
    counts = np.ones(plant.size) if weights is None else np.diag(weights)
    if not is_free.any():
        return states
    return [
        i for i, free in zip(states, is_free, strict=True) if (free and counts[i]) or not driven[i]
    ]
