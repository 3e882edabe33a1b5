"""A user's equations as they stand at one moment, whether or not they can be traced."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from slc.errors import PlantError, SlcError
from slc.models import integrators
from slc.models.derivatives import dense, differences, slopes
from slc.models.envelope import ACCURACY, Envelope
from slc.models.graph import TraceError
from slc.models.motion import Motion, Scheme, shared
from slc.models.program import Program
from slc.models.tracing import OUTSIDE_THE_DOMAIN, Trace, entries, trace

_MOST_SCALAR_STATES = 32
"""With more, the user's own array operations are quicker than a program of scalar ones."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    function: Callable[..., Any]
    """f(x, u, **parameters), or f(t, x, u, **parameters) if `timed`."""
    parameters: Mapping[str, Any]
    dt: float
    discrete: bool
    envelope: Envelope
    substeps: int = 1
    timed: bool = False
    opaque: str = ""
    """A reason not to trace the function."""

    def rate(self, x: np.ndarray, u: np.ndarray, t: float = 0.0) -> np.ndarray:
        """The function's own answer, which is NaN outside its domain."""
        time = (t,) if self.timed else ()
        try:
            value = self.function(*time, x.copy(), u.copy(), **self.parameters)
        except (ValueError, ArithmeticError) as error:
            if isinstance(error, SlcError) or not _about_a_domain(error):
                raise
            return np.full(len(x), np.nan)
        return returned("dynamics", value, len(x))

    @cached_property
    def _traced(self) -> tuple[Trace, list[str]]:
        """With as many parameters as it allows left as symbols: all numbers, floats, or none."""
        if self.opaque:
            return Trace(None, self.opaque, lambda: True), []
        real = [
            name
            for name, value in self.parameters.items()
            if isinstance(value, numbers.Real) and not isinstance(value, bool)
        ]
        floats = [name for name in real if not isinstance(self.parameters[name], numbers.Integral)]
        for names in dict.fromkeys(map(tuple, (real, floats, []))):
            found = self._trace(names)
            if found.program or not found.repeats:
                break
        return found, list(names)

    def _trace(self, names: Sequence[str]) -> Trace:
        def call(seen: Callable[[Any], Any], x: Any, u: Any, p: Any, t: Any) -> Any:
            given = {name: seen(value) for name, value in self.parameters.items()}
            return seen(self.function)(*t, x, u, **given | dict(zip(names, p, strict=True)))

        x, u = trial_points(self.envelope)
        p = np.tile([float(self.parameters[name]) for name in names], (len(x), 1))
        p[1::4] *= np.linspace(0.8, 1.25, len(names))
        t = np.linspace(0, 200 * self.dt, len(x))[:, None][:, : self.timed]
        return trace(call, [x, u, p, t], x.shape[1])

    def unchanged(self) -> bool:
        return self._traced[0].unchanged()

    @cached_property
    def depends_on_time(self) -> bool:
        if not self.timed:
            return False
        if program := self._traced[0].program:
            time = f"v{program.inputs - 1}"
            return time in program.outputs or any(time in node for node in program.nodes)
        moments = self.dt * np.r_[1:10, np.geomspace(10.3, 1e5, 40)]
        return any(
            not np.array_equal(self.rate(x, u), self.rate(x, u, t), equal_nan=True)
            for x, u, t in zip(*trial_points(self.envelope), moments, strict=False)
        )

    @cached_property
    def _equations(self) -> Motion | None:
        found, names = self._traced
        program = found.program
        if program is None or self.depends_on_time:
            return None
        if self.timed:
            program = Program.build(partial(_at_time_zero, program), program.inputs - 1)
        values = {name: float(self.parameters[name]) for name in names}
        return shared(
            Motion(program, values, float(self.dt), self.discrete, self.envelope, self.substeps)
        )

    @cached_property
    def motion(self) -> Motion | None:
        try:
            return self._equations if self._equations and self._equations.program else None
        except TraceError:
            return None

    @property
    def obstacle(self) -> str:
        """Why there is no `motion`."""
        if self.depends_on_time:
            return "its dynamics depend on the time t, so it has no equilibrium"
        if self.opaque:
            return self.opaque
        reason = self._traced[0].obstacle or "a sample takes too many operations"
        return f"its dynamics could not be traced, since {reason}"

    @cached_property
    def _quick(self) -> Motion | None:
        large = len(self.envelope.center) > _MOST_SCALAR_STATES
        nonlinear = self._equations and self._equations.matrix is None
        return None if large and nonlinear else self.motion

    def advance(self, x: np.ndarray, u: np.ndarray, t: float = 0.0) -> tuple[np.ndarray, bool]:
        """The next state, and whether it passed a limit or left the domain on its way."""
        if self._quick:
            return self._quick.advance(x, u)
        with np.errstate(all="ignore"):
            end, excess = self._called(x, u, t)
        return (end if np.isfinite(end).all() else x), not excess <= 0

    def _called(self, x: np.ndarray, u: np.ndarray, t: float) -> tuple[np.ndarray, float]:
        """A sample by calls of the function itself."""
        envelope = self.envelope
        if self.discrete or not self._repeats:  # error control would take noise for error
            path = [self.rate(x, u, t)] if self.discrete else self._path(x, u, t, self.substeps)
            return path[-1], envelope.excess(np.array(path).T).max() + 0 * path[-1].sum()
        count, stiff = self._pace
        if not stiff:
            coarse, path = self._path(x, u, t, count)[-1], self._path(x, u, t, 2 * count)
            error, moved = (np.max(np.abs(path[-1] - y) / envelope.scale) for y in (coarse, x))
            if error <= min(ACCURACY, 0.01 * moved + 1e-12) and self._clear_of_limits([x, *path]):
                return path[-1], -1.0

        def substep(stiff: bool, xs: Any, us: Any, ts: Any, hs: Any) -> np.ndarray:
            return self._substep(stiff, xs[:, 0], u, t + ts[0], hs[0])[:, None]

        end, excess = integrators.controlled(
            substep, x[:, None], u[:, None], self.dt, envelope, stiff=stiff, jumps=self._jumps
        )
        return end[:, 0], excess[0]

    def _clear_of_limits(self, path: list[np.ndarray]) -> bool:
        if not self.envelope.limited:
            return True
        points = np.array(path).T
        bend = np.abs(points[:, 2:] - 2 * points[:, 1:-1] + points[:, :-2]).max(axis=1)[:, None]
        return bool(self.envelope.excess(np.hstack([points + bend, points - bend])).max() <= 0)

    def _path(self, x: np.ndarray, u: np.ndarray, t: float, count: int) -> list[np.ndarray]:
        path, h = [x], self.dt / count
        for i in range(count):
            path.append(self._substep(False, path[-1], u, t + i * h, h))
        return path[1:]

    def _substep(self, stiff: bool, x: np.ndarray, u: np.ndarray, t: float, h: float) -> np.ndarray:
        n, sizes = len(x), self.envelope.scale
        rate: integrators.Rate = partial(self.rate, u=u)
        if self.timed:
            x, sizes = np.append(x, t), np.append(sizes, self.dt)

            def rate(y: np.ndarray) -> np.ndarray:
                return np.append(self.rate(y[:n], u, y[n]), 1.0)

        if not stiff:
            return integrators.runge_kutta(rate, x, h)[:n]
        jacobian = differences(rate, x, 1e-6 * sizes + 1e-9 * np.abs(x))
        inverse = np.linalg.inv(np.eye(len(x)) / (integrators.GAMMA * h) - np.nan_to_num(jacobian))
        return integrators.rosenbrock(rate, x, h, inverse.dot)[:n]

    @cached_property
    def _repeats(self) -> bool:
        if not self._traced[0].repeats:
            return False
        x, u = (rows[1] for rows in trial_points(self.envelope))
        return np.array_equal(self.rate(x, u), self.rate(x, u), equal_nan=True)

    @cached_property
    def _jumps(self) -> bool:
        """Whether the rate jumps at the center, as it does under dry friction."""
        if self._equations:
            return self._equations.jumps
        x, u = self.envelope.center, trial_points(self.envelope)[1][0]
        far, near = (self._slopes_by_state(x, u, size) for size in (1e-5, 1e-8))
        return bool(np.abs(near).max() > 100 * np.abs(far).max() + 1 / self.dt)

    def _slopes_by_state(self, x: np.ndarray, u: np.ndarray, size: float) -> np.ndarray:
        scale = self.envelope.scale
        jacobian = differences(partial(self.rate, u=u), x, size * scale + 1e-12 * np.abs(x))
        return np.nan_to_num(jacobian, posinf=0, neginf=0) * scale / scale[:, None]

    @cached_property
    def _pace(self) -> tuple[int, bool]:
        """The substeps that the poles at a start call for, and whether they are stiff."""
        x, u = (rows[1] for rows in trial_points(self.envelope))
        poles = np.linalg.eigvals(self._slopes_by_state(x, u, 1e-6)) * self.dt
        needs = np.abs(poles) / np.where(poles.real < -8, 1.5, 0.4)
        stiff = poles.real.min() < -300 and not self._jumps
        return max(self.substeps, min(math.ceil(needs.max()), 1000)), bool(stiff)

    def too_coarse(self) -> bool:
        """Whether `substeps` steps of Runge-Kutta would miss the accuracy."""
        if self.discrete:
            return False
        with np.errstate(all="ignore"):
            if self._equations and len(self.envelope.center) <= _MOST_SCALAR_STATES:
                return self._equations.misses(Scheme.of(False, self.substeps), allowed=2) > 0.005
            if not self._repeats:
                return False
            for x, u in zip(*self.envelope.samples(6), strict=True):
                ends = (self._path(x, u, 0, k * self.substeps)[-1][:, None] for k in (1, 2))
                if self.envelope.mismatch(*ends)[0] > 2:
                    return True
        return False

    def exact_slopes(self, x: np.ndarray, u: np.ndarray) -> np.ndarray | None:
        """The function's Jacobian in the state and the action, if it was traced."""
        if self._equations is None:
            return None
        size = len(x) + len(u)
        return dense(slopes(self._equations.rates, [*x, *u], range(size))[1], size)


def _at_time_zero(program: Program, inputs: list[Any]) -> list[Any]:
    return program.on_symbols([*inputs, 0.0])


def _about_a_domain(error: Exception) -> bool:
    """As opposed to a fault in the function, such as arrays whose shapes do not match."""
    words = ("domain", "expected a", "singular", "interpolation range", "nan", "infinity")
    return isinstance(error, OUTSIDE_THE_DOMAIN) and (
        isinstance(error, ArithmeticError) or any(word in str(error).lower() for word in words)
    )


def trial_points(envelope: Envelope) -> tuple[np.ndarray, np.ndarray]:
    """Rows of states and actions to try a function on: the center, starts, and far beyond."""
    x, u = (
        np.vstack(rows) for rows in zip(envelope.samples(24), envelope.samples(24, 6), strict=True)
    )
    x[0], u[0] = envelope.center, np.clip(0.0, envelope.action_low, envelope.action_high)
    return x, u


def returned(name: str, value: Any, size: int) -> np.ndarray:
    """What a user's function returned, as so many floats."""
    try:
        try:
            result = np.array(value, float).ravel()
        except ValueError:
            result = np.array(entries(value), float)
        if len(result) == size and value is not None:
            return result
    except TypeError:
        if any(isinstance(entry, complex) for entry in entries(value)):
            return np.full(size, np.nan)  # a root of a negative float
    except ValueError:
        pass
    raise PlantError(
        f"The {name} should return {size} number{'s' * (size > 1)}, but returned {value!r:.200}. "
        "x and u are arrays, so a single input is u[0]."
    )
