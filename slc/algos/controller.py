"""What a controller is: one function from observation to action, in the plant's units."""

from typing import Protocol, runtime_checkable

import numpy as np

from slc.algos.ops import Arithmetic, Array

NO_MEMORY = np.zeros(0)


@runtime_checkable
class ControlLaw(Protocol):
    """A controller as a pure function of batches, in the plant's units and within its bounds."""

    @property
    def first_memory(self) -> np.ndarray:
        """One row of memory, before the first observation. It is empty for most controllers."""

    def __call__(self, memory: Array, observation: Array, xp: Arithmetic) -> tuple[Array, Array]:
        """The next memory and the action. A controller with no memory passes it on untouched."""
