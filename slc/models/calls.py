"""A sample of a plant by calls of its own function, which need not be one that can be traced."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slc.models import integrators
from slc.models.derivatives import differences
from slc.models.envelope import ACCURACY, Envelope


@dataclass(frozen=True, eq=False)
class Calls:
    rate: Callable[[np.ndarray, np.ndarray, float], np.ndarray]
    """From the state, the action and the time."""
    dt: float
    discrete: bool
    envelope: Envelope
    substeps: int
    timed: bool
    may_repeat: bool
    known_to_jump: bool | None

    def sample(self, x: np.ndarray, u: np.ndarray, t: float) -> tuple[np.ndarray, float]:
        """The next state and the excess."""
        envelope = self.envelope
        if self.discrete:
            end = self.rate(x, u, t)
            return end, envelope.excess(end[:, None])[0] + 0 * end.sum()
        if not self._repeats:  # error control would take noise for error
            path = self._path(x, u, t, self.pace)[0]
            return path[-1], envelope.excess(np.array(path[1:]).T).max() + 0 * path[-1].sum()
        if self.pace <= max(self.substeps, 3):
            path, error = self._path(x, u, t, self.pace)
            moved = (abs(path[-1] - x) / envelope.scale).max()
            allowed = min(ACCURACY, 0.01 * moved + 1e-12)  # however small the motion is
            if not (error / envelope.scale).max() <= allowed:
                coarse, path = path[-1], self._path(x, u, t, 2 * self.pace)[0]
                error = abs(path[-1] - coarse)
            # A long stride may step over whole turns of an angle, unseen by every estimate.
            sure = moved < 2 * self.pace and (error / envelope.scale).max() <= allowed
            if sure and self._clear_of_limits(path, u, t):
                return path[-1], -1.0
        if not self._jumps and (solved := self._by_lsoda(x, u, t)):
            return solved

        def substep(_: bool, xs: Any, us: Any, ts: Any, hs: Any) -> np.ndarray:
            return self._substep(xs[:, 0], u, t + ts[0], hs[0])[0][:, None]

        end, excess = integrators.controlled(
            substep, x[:, None], u[:, None], self.dt, envelope, jumps=self._jumps
        )
        return end[:, 0], excess[0]

    def _by_lsoda(self, x: np.ndarray, u: np.ndarray, t: float) -> tuple[np.ndarray, float] | None:
        """It turns to a stiff method by itself. None if it meets the edge of the domain."""
        from scipy.integrate import ODEintWarning, odeint  # slow to import

        envelope, even = self.envelope, np.linspace(0, self.dt, 2 * min(self.pace, 500) + 17)
        early = even[1] / 2.0 ** np.arange(12, 0, -1)
        moments = np.r_[0, early, even[1:]] if envelope.limited else even[[0, -1]]
        # Near the goal, an error that is small beside the start box could still hide a growth.
        motion = np.abs(x - envelope.center) + np.abs(self.rate(x, u, t)) * self.dt
        size = np.clip(np.max(motion / envelope.scale), 1e-5, 1)
        with warnings.catch_warnings():
            warnings.simplefilter("error", ODEintWarning)
            try:
                path = odeint(
                    lambda y, s: self.rate(y, u, t + s),
                    *(x, moments),
                    rtol=1e-10,
                    atol=1e-8 * np.nan_to_num(size, nan=1) * envelope.scale,
                    tcrit=[self.dt],
                    mxstep=20_000,
                ).T
            except ODEintWarning:
                return None
        if not envelope.distance(path).max() < 1e12 * (1 + envelope.distance(x[:, None])[0]):
            return None
        later = np.c_[x, path[:, len(early) + 1 :]]
        peaks = integrators.turning_point(later[:, :-2], later[:, 1:-1], later[:, 2:])
        return path[:, -1], envelope.excess(np.c_[path[:, 1:], peaks]).max()

    def _clear_of_limits(self, path: list[np.ndarray], u: np.ndarray, t: float) -> bool:
        """By more than the path bends away from its first tangent, or between its points."""
        if not self.envelope.limited:
            return True
        x, h = path[0], self.dt / (len(path) - 1)
        points = np.array([path[1] - 2 * h * self.rate(x, u, t), *path])
        bend = np.abs(points[2:] - 2 * points[1:-1] + points[:-2]).max(axis=0)
        ends = np.array([points[1:].max(axis=0) + bend, points[1:].min(axis=0) - bend])
        return bool(self.envelope.excess(ends.T).max() <= 0)

    def _path(self, x: np.ndarray, u: np.ndarray, t: float, count: int) -> tuple[list[Any], Any]:
        """The states at the start and after each substep, and a high guess at the last's error."""
        path, errors, h = [x], 0.0, self.dt / count
        for i in range(count):
            end, error = self._substep(path[-1], u, t + i * h, h)
            path, errors = [*path, end], errors + error
        return path, errors

    def _substep(self, x: np.ndarray, u: np.ndarray, t: float, h: float) -> tuple[Any, Any]:
        if not self.timed:
            return integrators.runge_kutta(lambda y: self.rate(y, u, t), x, h)
        end, error = integrators.runge_kutta(
            lambda y: np.append(self.rate(y[:-1], u, y[-1]), 1.0), np.append(x, t), h
        )
        return end[:-1], error[:-1]

    @cached_property
    def _repeats(self) -> bool:
        if not self.may_repeat:
            return False
        x, u = (rows[1] for rows in self.envelope.trial_points())
        return np.array_equal(self.rate(x, u, 0), self.rate(x, u, 0), equal_nan=True)

    @cached_property
    def _jumps(self) -> bool:
        """Whether the rate jumps at the center, as it does under dry friction."""
        if self.known_to_jump is not None:
            return self.known_to_jump
        x, u = self.envelope.center, self.envelope.trial_points()[1][0]
        far, near = (self._slopes_by_state(x, u, size) for size in (1e-5, 1e-8))
        return bool(np.abs(near).max() > 100 * np.abs(far).max() + 1 / self.dt)

    def _slopes_by_state(self, x: np.ndarray, u: np.ndarray, size: float) -> np.ndarray:
        scale = self.envelope.scale
        jacobian = differences(lambda y: self.rate(y, u, 0), x, size * scale + 1e-12 * np.abs(x))
        return np.nan_to_num(jacobian, posinf=0, neginf=0) * scale / scale[:, None]

    @cached_property
    def pace(self) -> int:
        """The substeps of Runge-Kutta that the poles at a start call for."""
        x, u = (rows[1] for rows in self.envelope.trial_points())
        size = 1e-6 if self._repeats else 1.0  # so wide that noise hardly counts
        poles = np.linalg.eigvals(self._slopes_by_state(x, u, size)) * self.dt
        needs = np.abs(poles) / np.where(poles.real < -8, 1.5, 0.4)
        return max(self.substeps, min(math.ceil(needs.max()), 10_000))

    def too_coarse(self) -> bool:
        if not self._repeats:
            return False
        for x, u in zip(*self.envelope.samples(6), strict=True):
            ends = (self._path(x, u, 0, k * self.substeps)[0][-1][:, None] for k in (1, 2))
            if self.envelope.mismatch(*ends)[0] > 2:
                return True
        return False
