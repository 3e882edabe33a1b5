"""The neighbourhood of the goal that the local proof covers."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The states goal + frame y with ‖y‖ ≤ radius, and their copies whole turns away."""

    frame: np.ndarray
    radius: float
    turns: np.ndarray
    """For each copy, the whole turns of each state from the goal. The first has none."""
    pole: float
    """The size of the slowest pole of the linearised loop."""
    contraction: float
    """Every sample shrinks the distance in y between two of its states by this factor at least."""
    offset: np.ndarray
    """For each state, how far from the goal the loop's exact equilibrium may lie."""

    def contains(self, errors: np.ndarray) -> np.ndarray:
        """For rows of errors from the goal. Those within rounding of the surface are left out."""
        inside, inverse = np.zeros(len(errors), bool), np.linalg.inv(self.frame)
        with np.errstate(all="ignore"):
            for turn in self.turns:
                distance = np.linalg.norm((errors - math.tau * turn) @ inverse.T, axis=1)
                inside |= distance + 1e-9 * np.abs(turn).sum() < 0.999 * self.radius
        return inside
