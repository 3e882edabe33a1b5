"""The controller with a memory: an estimator round a law that has none, as in offset-free MPC.

A Kalman filter on the model estimates the state and some constant disturbances. A Newton step
finds the steady state that holds the setpoint under them. The inner law sees only a *view*:

    the distance from there | the setpoint and the steady action | the LQR's choice

Under a rate limit, the distance includes the last command's, and the choice is a change of it.
The filter is told the commands that were really given, so nothing winds up.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slc.algos.controller import NO_MEMORY, ControlLaw
from slc.algos.ops import Arithmetic, Array, numpy_ops
from slc.errors import PlantError
from slc.models.program import Program

_SETTLING_SAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Estimator:
    """Its memory begins with the latest command. Whoever overrides the action writes it there."""

    program: Program
    """From the memory and an observation: the next memory but for the command, then the view."""
    first_memory: np.ndarray
    memory_scale: np.ndarray
    """The size of a change in each entry that matters."""
    low: np.ndarray
    high: np.ndarray
    max_change: np.ndarray
    """Of each action in one sample. It is empty if there is no rate limit."""
    typical: np.ndarray
    """The lowest and the highest of the usual observations."""

    @property
    def choices(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of what the inner law chooses."""
        return (
            (-self.max_change, self.max_change) if len(self.max_change) else (self.low, self.high)
        )

    @property
    def view_size(self) -> int:
        return len(self.program.outputs) - len(self.first_memory) + len(self.low)

    def sense(self, memory: Array, observation: Array, xp: Arithmetic) -> tuple[Array, Array]:
        """The next memory, with the old command still in it, and the view."""
        m, kept = len(self.low), len(self.first_memory) - len(self.low)
        if xp is numpy_ops:
            both = self.program.on_columns(memory.T, observation.T).T
            return np.hstack([memory[:, :m], both[:, :kept]]), both[:, kept:]
        columns = self.program.on_blocks([memory, observation], [], xp)
        after = xp.stack([*(memory[:, i] for i in range(m)), *columns[:kept]], -1)
        return after, xp.stack(columns[kept:], -1)

    def act(self, memory: Array, choice: Array, xp: Arithmetic) -> tuple[Array, Array]:
        """The command, within the rate limit and the bounds, and the memory with that in it."""
        m, action = len(self.low), xp.clip(choice, *map(xp.asarray, self.choices))
        if len(self.max_change):
            action = xp.clip(memory[:, :m] + action, xp.asarray(self.low), xp.asarray(self.high))
        return xp.concatenate([action, memory[:, m:]], -1), action

    def resting_memory(self, observation: np.ndarray, action: np.ndarray) -> np.ndarray:
        """What it comes to if the plant rests at these observations, under these actions."""
        memory = np.tile(self.first_memory, (len(observation), 1))
        memory[:, : len(self.low)] = action
        for _ in range(_SETTLING_SAMPLES):
            memory, before = self.sense(memory, observation, numpy_ops)[0], memory
            if (np.abs(memory - before) <= 1e-9 * self.memory_scale).all():
                break
        return np.asarray(memory)

    def typical_observations(self, count: int) -> np.ndarray:
        """From close by their middle, where no limit hides the law, out to their ends."""
        (low, high), middle = self.typical, self.typical.mean(axis=0)
        rows = np.random.default_rng(0).uniform(low, high, (count, len(low)))
        return np.asarray(middle + (rows - middle) * np.geomspace(0.003, 1, count)[:, None])

    def to_json(self) -> dict[str, Any]:
        arrays = {k: v.tolist() for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return arrays | {"program": json.dumps(self.program.to_json(), separators=(",", ":"))}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        arrays = {name: np.array(v, float) for name, v in data.items() if name != "program"}
        return cls(Program.from_json(json.loads(data["program"])), **arrays)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Estimator) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.first_memory.tobytes())


@dataclass(frozen=True, eq=False)
class Servo:
    """An estimator round a law of its view, as a `ControlLaw`."""

    estimator: Estimator
    inner: ControlLaw

    @property
    def first_memory(self) -> np.ndarray:
        return self.estimator.first_memory

    def __call__(self, memory: Array, observation: Array, xp: Arithmetic) -> tuple[Array, Array]:
        memory, view = self.estimator.sense(memory, observation, xp)
        return self.estimator.act(memory, self.inner(NO_MEMORY, view, xp)[1], xp)


class Control:
    """A controller at work. Call it once in each sample, with an observation or a batch of them."""

    def __init__(
        self, source: Any, act: Callable[[Any], np.ndarray], estimator: Estimator | None
    ) -> None:
        """With an estimator, `act` is the inner law, on rows of views."""
        self._act, self._estimator = act, estimator
        self.source = source
        """The agent or the LQR that it came from, which checks take in its place."""
        self.reset()

    def reset(self, action: Sequence[float] | float | None = None) -> None:
        """Forget the past. With the actuator's present value, take over from it without a bump.

        The next call then returns that value, and takes the plant to have been at rest under it.
        """
        self.memory: np.ndarray | None = None
        """A row for each plant, from the first call on."""
        self._present = None if action is None else self._command(action)

    def __call__(self, observation: Any, applied: Any = None) -> np.ndarray:
        """The action. Give `applied` if the actuator did not get the last one, but this instead."""
        estimator = self._estimator
        if estimator is None:
            return self._act(observation)
        rows = self._rows(observation, estimator.typical.shape[1])
        m, present, memory = len(estimator.low), self._present, self.memory
        if memory is None:
            memory = np.tile(estimator.first_memory, (len(rows), 1))
        elif len(memory) != len(rows):
            raise PlantError(f"This controller remembers {len(memory)} plant(s). Call reset().")
        if applied is not None:
            memory[:, :m] = self._command(applied)
        if present is None:
            memory, view = estimator.sense(memory, rows, numpy_ops)
            memory, action = estimator.act(memory, self._act(view), numpy_ops)
        else:
            memory = estimator.resting_memory(rows, present)
            action = memory[:, :m]
        self.memory, self._present = memory, None
        return np.array(action if np.ndim(observation) > 1 else action[0])

    def _command(self, action: Any) -> np.ndarray | None:
        if self._estimator is None:
            return None
        low, high = self._estimator.low, self._estimator.high
        return np.asarray(np.clip(self._rows(action, len(low), "action"), low, high))

    @staticmethod
    def _rows(given: Any, size: int, kind: str = "observation") -> np.ndarray:
        try:
            rows = np.array(given, float, ndmin=2)
        except (TypeError, ValueError):
            rows = np.zeros(0)
        if rows.shape[1:] != (size,) or not np.isfinite(rows).all():
            order = ": the measured states, then the setpoints" * (kind == "observation")
            raise PlantError(
                f"An {kind} is {size} finite number(s){order}. This is {given!r:.200}."
            )
        return rows
