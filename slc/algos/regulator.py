"""Linear state feedback about a goal: the law of an LQR, and the core of a learned policy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slc.algos.controller import NO_MEMORY
from slc.algos.ops import Arithmetic, Array


def wrapped(error: Array, angles: Sequence[int], xp: Arithmetic) -> Array:
    """A batch of state errors, with the whole turns taken out of these columns."""
    if not len(angles):
        return error
    turn = np.zeros(error.shape[-1])
    turn[list(angles)] = 2 * math.pi
    return error - xp.asarray(turn) * xp.round(error * xp.asarray((turn > 0) / (2 * math.pi)))


def from_circle(observation: Array, angles: Sequence[int], xp: Arithmetic) -> Array:
    """States, from observations that show each of these angles as its cosine and sine."""
    readings = (observation[:, i] for i in range(observation.shape[-1]))
    columns = [
        xp.arctan2(next(readings), reading) if i in angles else reading
        for i, reading in enumerate(readings)
    ]
    return xp.stack(columns, -1)


@dataclass(frozen=True, eq=False)
class Regulator:
    """u = clip(u₀ - K (x - x₀)), as a `ControlLaw`."""

    gain: np.ndarray
    goal: np.ndarray
    goal_action: np.ndarray
    low: np.ndarray
    high: np.ndarray
    angles: tuple[int, ...] = ()
    on_circle: bool = False
    """Whether an observation shows each angle as its cosine and sine, as Pendulum's does."""
    extras: int = 0
    """In a servo's view, the entries after the state. The last of them are the action wanted."""

    first_memory = NO_MEMORY

    def state(self, observation: Array, xp: Arithmetic) -> Array:
        if self.extras:
            return observation[:, : -self.extras]
        return from_circle(observation, self.angles, xp) if self.on_circle else observation

    def observation(self, state: np.ndarray) -> np.ndarray:
        """The inverse of `state`."""
        shown = [
            [np.cos(column), np.sin(column)] if self.on_circle and i in self.angles else [column]
            for i, column in enumerate(state.T)
        ]
        readings = np.concatenate(shown).T
        if self.extras:
            wanted = self.goal_action - state @ self.gain.T
            return np.hstack(
                [readings, np.zeros((len(state), self.extras - len(self.low))), wanted]
            )
        return readings

    def typical_observations(self, scale: np.ndarray, count: int) -> np.ndarray:
        """From close by the goal out to twice this size of error. The same ones each time."""
        errors = np.random.default_rng(0).uniform(-1, 1, (count, len(scale)))
        return self.observation(self.goal + scale * errors * np.geomspace(0.03, 2, count)[:, None])

    def error(self, observation: Array, xp: Arithmetic) -> Array:
        return wrapped(self.state(observation, xp) - xp.asarray(self.goal), self.angles, xp)

    def action(self, error: Array, xp: Arithmetic, observation: Array = None) -> Array:
        if self.extras:
            wanted = observation[:, -len(self.low) :]
        else:
            wanted = xp.linear(error, xp.asarray(-self.gain.T), xp.asarray(self.goal_action))
        return xp.clip(wanted, xp.asarray(self.low), xp.asarray(self.high))

    def __call__(self, memory: Array, observation: Array, xp: Arithmetic) -> tuple[Array, Array]:
        return memory, self.action(self.error(observation, xp), xp, observation)
