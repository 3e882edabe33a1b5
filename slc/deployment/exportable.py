"""What an export needs of a controller."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from slc.algos.priors import Prior
from slc.algos.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Interface:
    """What goes into a controller, and what comes out."""

    low: np.ndarray
    high: np.ndarray
    whole: bool = False
    """Whether actions are whole numbers."""
    reads_float32: bool = False
    """Whether the plant's own readings hold no more digits than float32 does."""


class Exportable(Protocol):
    """Any controller."""

    @property
    def interface(self) -> Interface: ...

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
