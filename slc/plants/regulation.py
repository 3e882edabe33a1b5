"""Plants that are to be held at an equilibrium: their linearisation and their LQR."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slc.algos.priors import Quadratic, solve_lqr
from slc.errors import PlantError
from slc.plants.base import CostPlant, jacobian


@dataclass(frozen=True, eq=False)
class Lqr:
    """u = clip(u₀ - K (x - x₀)), called like any controller. `phi` is its cost-to-go."""

    K: np.ndarray
    phi: Quadratic
    equilibrium_action: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __call__(self, obs: ArrayLike) -> np.ndarray:
        action = self.equilibrium_action - (np.asarray(obs) - self.phi.center) @ self.K.T
        return np.minimum(np.maximum(action, self.low), self.high)


class RegulatedPlant(CostPlant):
    """A plant that shows its whole state, and has a known equilibrium."""

    equilibrium: np.ndarray
    equilibrium_action: np.ndarray
    Q: np.ndarray | None = None
    R: np.ndarray | None = None

    def linearize(
        self, state: ArrayLike | None = None, action: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A and B of the sampled plant, x' ≈ Ax + Bu, about the equilibrium or a given point."""
        x = self.equilibrium if state is None else np.asarray(state, float)
        u = self.equilibrium_action if action is None else np.array(action, float, ndmin=1)
        reach = self.action_space.high - self.action_space.low
        return (
            jacobian(lambda y: self.advance(y, u), x, self.start_high - self.start_low),
            jacobian(lambda v: self.advance(x, v), u, reach),
        )

    def lqr(self, Q: ArrayLike | None = None, R: ArrayLike | None = None) -> Lqr:
        """The LQR of the linearised plant, for the plant's own Q and R unless others are given."""
        Q, R = self.Q if Q is None else Q, self.R if R is None else R
        if Q is None or R is None:
            raise PlantError("This plant's cost is a function, so its LQR needs lqr(Q, R).")
        x, u, space = self.equilibrium, self.equilibrium_action, self.action_space
        drift = self.advance(x, u) - x
        if np.any(np.abs(drift) > 1e-6 * (np.abs(x) + self.start_high - self.start_low) + 1e-12):
            raise PlantError(
                f"{x} is no equilibrium: under the action {u} it moves by {drift} in one step. "
                "Check `equilibrium` and `equilibrium_action`. Both stay as they were when a "
                "parameter changes, so make a new plant for a new LQR."
            )
        P, K = solve_lqr(*self.linearize(), Q, R)
        return Lqr(K, Quadratic(P, x), u, space.low, space.high)
