"""What an export needs of a controller."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from slc.algos.controller import ControlLaw
from slc.algos.priors import Prior
from slc.algos.scaling import Scaling

_UNBOUNDED = 1e30
"""Spaces often give float32's largest number where they mean no bound."""


class Port(NamedTuple):
    """One of a controller's inputs or outputs."""

    name: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf

    def __str__(self) -> str:
        low, high = (b if abs(b) < _UNBOUNDED else b * math.inf for b in (self.low, self.high))
        span = "any value" if low == -high == -math.inf else f"{low:.7g} to {high:.7g}"
        return f"{self.name} [{self.unit}], {span}" if self.unit else f"{self.name}, {span}"


@dataclass(frozen=True, eq=False)
class Interface:
    """What goes into a controller, and what comes out."""

    title: str
    observations: tuple[Port, ...]
    actions: tuple[Port, ...]
    dt: float | None = None
    goal_action: np.ndarray | None = None
    whole: bool = False
    """Whether actions are whole numbers."""
    reads_float32: bool = False
    """Whether the plant's own readings hold no more digits than float32 does."""
    discrete: bool = False
    """Whether actions are choices, so that the next whole number is no near miss."""

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array([(port.low, port.high) for port in self.actions], float).T
        return low, high

    @property
    def resting_action(self) -> np.ndarray:
        """The action that holds the goal, or else the one nearest to zero."""
        rest = np.clip(0.0 if self.goal_action is None else self.goal_action, *self.bounds)
        return np.asarray(np.rint(rest) if self.whole else rest)


class Exportable(Protocol):
    """Any controller."""

    @property
    def interface(self) -> Interface: ...

    @property
    def law(self) -> ControlLaw | None: ...

    def typical_observations(self, count: int) -> np.ndarray:
        """Rows of flat observations, like those that it will meet. The same on every call."""


@runtime_checkable
class Trained(Exportable, Protocol):
    """A controller with networks, which a framework can hold as a module."""

    backend: str
    scaling: Scaling
    prior: Prior | None

    @property
    def has_prior(self) -> bool: ...

    @property
    def is_deterministic(self) -> bool: ...

    def policy(self, rows: np.ndarray) -> np.ndarray: ...

    def flat_value(self, rows: np.ndarray, action: Any = None) -> np.ndarray: ...

    def new_module(self, backend: str) -> Any: ...
