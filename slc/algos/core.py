"""The LQR core: what is known about the goal is built into a policy, and only the rest is learned.

    u = clip(clip(u₀ - K e) + correction),    correction = gate(z) · network(z)

e is the state's error, and z the same in units of its usual size. The gate is exactly zero near
the goal, so there the policy is the LQR: it has no offset, and the LQR's poles and margins.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from slc.algos.ops import Arithmetic, Array, numpy_ops
from slc.algos.regulator import Regulator

DEAD_ZONE = 0.1
"""Within this ‖z‖, the correction is zero."""
FULL_GATE = 0.4
"""From this ‖z‖ on, the gate is wide open."""

Pinning = Literal["gate", "anchor"]
"""How a correction is made zero at the goal. An anchor subtracts the network's output there."""


@dataclass(frozen=True, eq=False)
class Core:
    """A regulator, and the features about its goal that the networks see."""

    regulator: Regulator
    """Where the plant has no LQR its gain is zero, so that it only gives the goal's action."""
    scale: np.ndarray
    """The usual size of each state's error."""
    cost_to_go: np.ndarray
    """The LQR's matrix P, or zeros."""

    @cached_property
    def pinning(self) -> Pinning:
        """With no feedback to take over in a dead zone, the network must act up to the goal."""
        return "gate" if self.regulator.gain.any() else "anchor"

    @property
    def kind(self) -> str:
        """As the setting `core` names it."""
        return "lqr" if self.pinning == "gate" else "goal"

    @property
    def size(self) -> int:
        """The number of features."""
        regulator = self.regulator
        return (
            len(self.scale) + len(regulator.angles) + (regulator.extras or len(regulator.low)) + 1
        )

    def features(self, observation: Array, error: Array, baseline: Array, xp: Arithmetic) -> Array:
        """z, the regulator's action, a servo's setpoints, and last the gate."""
        regulator, z = self.regulator, self.scaled(error, xp)
        half = (regulator.high - regulator.low) / 2
        gain = np.divide(1, half, out=np.zeros_like(half), where=half > 0)
        effort = (baseline - xp.asarray(regulator.goal_action)) * xp.asarray(gain)
        opening = (xp.sum(xp.square(z), -1) - DEAD_ZONE**2) * (1 / (FULL_GATE**2 - DEAD_ZONE**2))
        parts = [z, effort]
        if regulator.extras > len(half):
            parts.append(observation[:, -regulator.extras : -len(half)])
        return xp.concatenate([*parts, xp.stack([xp.clip(opening, 0.0, 1.0)], -1)], -1)

    def scaled(self, error: Array, xp: Arithmetic) -> Array:
        """z. An angle θ gives sin θ and 1 - cos θ, which do not jump where θ wraps."""
        angles = self.regulator.angles
        if not angles:
            return error * xp.asarray(1 / self.scale)
        columns = [error[:, i] for i in range(len(self.scale))]
        turned = [1.0 - xp.cos(columns[i]) for i in angles]
        columns = [xp.sin(column) if i in angles else column for i, column in enumerate(columns)]
        sizes = np.append(self.scale, self.scale[list(angles)])
        return xp.stack(columns + turned, -1) * xp.asarray(1 / sizes)

    def distance(self, observation: np.ndarray) -> np.ndarray:
        """‖z‖ for each row."""
        z = self.scaled(self.regulator.error(observation, numpy_ops), numpy_ops)
        return np.asarray(np.sqrt(np.square(z).sum(-1)))

    def phi_matrix(self) -> np.ndarray:
        """W in Φ = zᵀWz, which is eᵀPe near the goal, and zero nowhere else."""
        n, angles = len(self.scale), list(self.regulator.angles)
        inner = self.cost_to_go * np.outer(self.scale, self.scale)
        inner = inner + (1e-6 * np.trace(inner) or 1.0) * np.eye(n)
        matrix = np.diag(np.append(np.zeros(n), np.diag(inner)[angles]))
        matrix[:n, :n] = inner
        return matrix

    def arrays(self) -> dict[str, np.ndarray]:
        """All of it, as files hold it."""
        values = asdict(self.regulator) | {"scale": self.scale, "cost_to_go": self.cost_to_go}
        return {name: np.array(value, float) for name, value in values.items()}

    def __hash__(self) -> int:
        return hash(self.scale.tobytes())

    def __eq__(self, other: object) -> bool:
        theirs = other.arrays() if isinstance(other, Core) else {}
        return all(
            np.array_equal(own, theirs.get(name, np.nan)) for name, own in self.arrays().items()
        )

    @classmethod
    def from_arrays(cls, stored: Mapping[str, Any]) -> Self:
        arrays = {name: np.array(value, float) for name, value in stored.items()}
        regulator = Regulator(
            **{name: arrays[name] for name in ("gain", "goal", "goal_action", "low", "high")},
            angles=tuple(int(index) for index in arrays["angles"]),
            on_circle=bool(arrays["on_circle"]),
            extras=int(arrays.get("extras", 0)),
        )
        return cls(regulator, arrays["scale"], arrays["cost_to_go"])
