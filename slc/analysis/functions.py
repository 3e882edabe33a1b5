"""A user's function as a `ControlLaw`, where its memory is absent or in plain sight.

Its episodes can then run side by side through a model, and the loop can be linearised.
"""

import copy
from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slc.algos.controller import NO_MEMORY
from slc.algos.ops import Arithmetic, Array, numpy_ops
from slc.plants.adapter import AdaptedPlant
from slc.training.episodes import PlainController, Start, checked_action, play

_CALLS, _EPISODES, _MOST_NUMBERS = 200, 10, 1000


@dataclass(frozen=True, eq=False)
class FunctionLaw:
    """Calls the function for each row, with that row's memory put into its object's attributes."""

    plain: PlainController
    plant: AdaptedPlant
    shapes: dict[str, tuple[int, ...]]
    first_memory: np.ndarray

    def __call__(self, memory: Array, observation: Array, xp: Arithmetic) -> tuple[Array, Array]:
        space, function = self.plant.plant_observation_space, self.plain.function
        rows = observation.astype(space.dtype).reshape(-1, *space.shape)
        if not self.shapes:
            # Copied at once, as a function may write each action into the same array.
            return memory, self._checked([_copied(function(row)) for row in rows])
        returned, after, attributes = [], [], vars(self.plain.owner)
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes.values()]).tolist()
        places = list(zip(self.shapes.items(), [0, *ends], ends, strict=False))
        for row, kept in zip(rows, memory.copy(), strict=True):
            for (name, shape), begin, end in places:
                attributes[name] = kept[begin:end].reshape(shape) if shape else kept[begin]
            returned.append(_copied(function(row)))
            after.append(self.read(attributes))
        return np.array(after), self._checked(returned)

    def read(self, attributes: dict[str, Any]) -> np.ndarray:
        return np.concatenate([NO_MEMORY, *(attributes[name] for name in self.shapes)], axis=None)

    def _checked(self, returned: list[Any]) -> np.ndarray:
        try:
            actions = np.array(returned, float).reshape(len(returned), len(self.plant.fit.low))
            if not np.isnan(actions).any():
                return actions
        except (TypeError, ValueError):
            pass
        return np.array([checked_action(one, self.plant) for one in returned])


def _copied(action: Any) -> Any:
    return action.copy() if isinstance(action, np.ndarray | list) else action


def as_law(plain: PlainController, plant: AdaptedPlant) -> FunctionLaw | None:
    """The law that gives the calls of some real episodes again, in any order. Else None."""
    if plain.reset and isinstance(plain.owner, Sized):  # its memory is what it holds
        return None
    calls: list[tuple[dict[str, Any], Any, np.ndarray]] = []

    def recording(obs: Any) -> np.ndarray:
        before = _numbers(plain.owner) if plain.reset else {}
        calls.append((before, obs, plain(obs, plant)))
        return calls[-1][-1]

    resets, usual = [], plant.max_steps
    plant.max_steps = min(usual, _CALLS)
    try:
        for seed in range(_EPISODES):
            if plain.reset:
                plain.reset()
                resets.append(_numbers(plain.owner))
            if len(calls) >= _CALLS:
                break
            list(play(PlainController(recording), [plant], [Start(seed)], allow_overflow=True))
    finally:
        plant.max_steps = usual
    last = calls[-1][0]
    changing = {
        name: np.shape(value)
        for name, value in last.items()
        if np.result_type(value).kind == "f"
        and not all(np.array_equal(value, before.get(name, ())) for before, *_ in calls)
    }
    if plain.reset and not changing:
        return None
    law = FunctionLaw(plain, plant, changing, NO_MEMORY)
    try:
        firsts = [law.read(_shaped(after_reset, changing)) for after_reset in resets or [{}]]
        order = np.random.default_rng(0).permutation(len(calls))
        for before, obs, action in (calls[i] for i in order):
            rows = law.read(_shaped(before, changing))[None], np.ravel(obs)[None]
            if not np.array_equal(law(*rows, numpy_ops)[1][0], action):
                return None
    except Exception:  # such as its own test that time moves on
        return None
    is_fixed = all(np.array_equal(first, firsts[0]) for first in firsts)
    return replace(law, first_memory=firsts[0]) if is_fixed else None


def _numbers(owner: Any) -> dict[str, Any]:
    return {
        name: copy.copy(value)
        for name, value in getattr(owner, "__dict__", {}).items()
        if isinstance(value, int | float | np.number | np.ndarray)
        and np.size(value) <= _MOST_NUMBERS
    }


def _shaped(attributes: dict[str, Any], shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    """A sum that starts as the number 0 may become an array."""
    return {name: np.broadcast_to(attributes[name], shape) for name, shape in shapes.items()}
