"""Steady states: the state and the action that hold a setpoint, for any parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slc.algos.ops import numpy_ops
from slc.algos.regulator import wrapped
from slc.models.dynamics import Dynamics

_NUDGE, _FREE = 1e-6, 1e-6


@dataclass(frozen=True, eq=False)
class Steady:
    """A point is a state followed by an action. Points and parameters come in rows."""

    dynamics: Dynamics
    uncertain: tuple[str, ...]
    angles: tuple[int, ...]
    origin: np.ndarray
    """A point at or near a steady state, from which the others are sought."""
    held: np.ndarray
    """A row for each input. A steady state has held @ point as at the origin, or at a setpoint."""

    @property
    def sizes(self) -> np.ndarray:
        return np.append(self.dynamics.envelope.scale, self.dynamics.envelope.reach)

    @property
    def nominal(self) -> np.ndarray:
        return np.array([self.dynamics.parameters[name] for name in self.uncertain], float)

    def drift(self, points: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """dx/dt times the sample time, or the change in a sample of discrete equations."""
        dynamics, n = self.dynamics, len(self.dynamics.envelope.scale)
        if dynamics.motion and dynamics.motion.parameters.keys() >= set(self.uncertain):
            rates = dynamics.motion.varied({}, self.uncertain).rates
            rate = rates.on_columns(points.T, parameters.T).T
        else:
            values = (dict(zip(self.uncertain, row, strict=True)) for row in parameters)
            plants = (replace(dynamics, parameters=dynamics.parameters | row) for row in values)
            pairs = zip(plants, points, strict=True)
            rate = np.array([plant.rate(point[:n], point[n:]) for plant, point in pairs])
        if dynamics.discrete:
            return np.asarray(wrapped(rate - points[:, :n], self.angles, numpy_ops))
        return rate * dynamics.dt

    def slopes(self, points: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Of the drift in each entry of the point. Both are in units of `sizes`."""
        sizes = self.sizes
        nudged = points[:, None] + _NUDGE * np.vstack([np.diag(sizes), -np.diag(sizes)])
        drift = self.drift(nudged.reshape(-1, len(sizes)), parameters.repeat(2 * len(sizes), 0))
        change = np.subtract(*np.split(drift.reshape(*nudged.shape[:2], -1), 2, axis=1))
        return np.asarray((change / (2 * _NUDGE * sizes[: drift.shape[1]])).mT)

    @np.errstate(all="ignore")
    def holding(self, first: Sequence[int], then: Sequence[int], prices: np.ndarray) -> Self:
        """With the states `first` held, and as many of `then` as the inputs can hold besides.

        Inputs that are still spare share the work in the way that costs least at these prices.
        """
        from scipy.linalg import null_space  # slow to import

        slopes = np.nan_to_num(self.slopes(self.origin[None], self.nominal[None])[0])
        slopes /= np.maximum(np.abs(slopes).max(axis=1, keepdims=True), 1e-300)
        n, unit = len(slopes), np.eye(len(self.origin))
        held = unit[list(first)]
        for i in then:
            if np.abs(null_space(np.vstack([slopes, held]), 1e-9)[i]).max(initial=0) > _FREE:
                held = np.vstack([held, unit[i]])
        spare = null_space(np.vstack([slopes, held]), 1e-9).T * np.append(np.zeros(n), prices)
        held = np.vstack([held, spare / (prices.max() or 1)])[: len(prices)] / self.sizes
        held[: len(first)] = unit[list(first)]
        return replace(self, held=held)

    @np.errstate(all="ignore")
    def solve(self, setpoints: np.ndarray, parameters: np.ndarray, stages: int = 3) -> np.ndarray:
        """By Newton's method, in stages from the origin to keep to its branch. NaN if none."""
        count, sizes, first = len(setpoints), self.sizes, self.held @ self.origin
        points, way = np.tile(self.origin, (count, 1)), np.zeros((count, len(first)))
        way[:, : setpoints.shape[1]] = setpoints - first[: setpoints.shape[1]]
        weights = np.abs(self.held * sizes).max(axis=1) + 1e-300
        held = np.tile(self.held * sizes / weights[:, None], (count, 1, 1))
        for share in np.minimum(np.arange(1, stages + 25) / stages, 1):
            values = self.nominal + share * (parameters - self.nominal)
            drift = self.drift(points, values) / sizes[: -len(first)]
            miss = np.hstack([drift, (points @ self.held.T - first - share * way) / weights])
            slopes = np.nan_to_num(np.hstack([self.slopes(points, values), held]), False, 0, 0, 0)
            units = np.maximum(np.abs(slopes).max(axis=2, keepdims=True), 1e-300)
            miss = miss[..., None] / units
            step = (np.linalg.pinv(slopes / units, 1e-12) @ miss)[..., 0]
            points -= step * sizes
            if share == 1 and not (np.abs(step) > 1e-9).any():
                break
        lost = ~(np.abs(miss).max(axis=(1, 2)) < 1e-6)
        points[lost] = np.nan
        if lost.any() and stages < 30:
            points[lost] = self.solve(setpoints[lost], parameters[lost], 30)
        return points
