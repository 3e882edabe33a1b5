"""A user's equations as they stand at one moment, whether or not they can be traced."""

import math
import numbers
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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

_MOST_SCALAR_OPERATIONS = 600
"""Beyond this, the user's own array operations are quicker than a program of scalar ones."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    function: Callable[..., Any]
    """f(x, u, **parameters), or f(t, x, u, **parameters) if `timed`."""
    parameters: dict[str, Any]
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
    def _is_small(self) -> bool:
        found = self._equations
        return found is not None and len(found.rates.nodes) <= _MOST_SCALAR_OPERATIONS

    @cached_property
    def _quick(self) -> Motion | None:
        linear = self._equations is not None and self._equations.matrix is not None
        return self.motion if linear or self._is_small else None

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
        if self.discrete:
            end = self.rate(x, u, t)
            return end, envelope.excess(end[:, None])[0] + 0 * end.sum()
        if not self._repeats:  # error control would take noise for error
            path = self._path(x, u, t, self._pace)[0]
            return path[-1], envelope.excess(np.array(path[1:]).T).max() + 0 * path[-1].sum()
        if self._pace <= max(self.substeps, 3):
            path, error = self._path(x, u, t, self._pace)
            moved = (abs(path[-1] - x) / envelope.scale).max()
            allowed = min(ACCURACY, 0.01 * moved + 1e-12)  # however small the motion is
            if not (error / envelope.scale).max() <= allowed:
                coarse, path = path[-1], self._path(x, u, t, 2 * self._pace)[0]
                error = abs(path[-1] - coarse)
            # A long stride may step over whole turns of an angle, unseen by every estimate.
            sure = moved < 2 * self._pace and (error / envelope.scale).max() <= allowed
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

        envelope, even = self.envelope, np.linspace(0, self.dt, 2 * min(self._pace, 500) + 17)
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
            return integrators.runge_kutta(partial(self.rate, u=u), x, h)
        end, error = integrators.runge_kutta(
            lambda y: np.append(self.rate(y[:-1], u, y[-1]), 1.0), np.append(x, t), h
        )
        return end[:-1], error[:-1]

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
    def _pace(self) -> int:
        """The substeps of Runge-Kutta that the poles at a start call for."""
        x, u = (rows[1] for rows in trial_points(self.envelope))
        size = 1e-6 if self._repeats else 1.0  # so wide that noise hardly counts
        poles = np.linalg.eigvals(self._slopes_by_state(x, u, size)) * self.dt
        needs = np.abs(poles) / np.where(poles.real < -8, 1.5, 0.4)
        return max(self.substeps, min(math.ceil(needs.max()), 10_000))

    def prepare(self) -> None:
        """Make the trial calls now, so that they draw no random numbers within an episode."""
        with np.errstate(all="ignore"):
            if not self._is_defined:
                raise PlantError(
                    "The dynamics give NaN or infinity, or raise an arithmetic error, at every "
                    "start that was tried. Check the equations, their parameters and start_bounds."
                )
            if not (self._quick or self.discrete):
                _ = self._pace

    @cached_property
    def _is_defined(self) -> bool:
        cases = zip(*trial_points(self.envelope), strict=True)
        return any(np.isfinite(self.rate(x, u)).all() for x, u in cases)

    def too_coarse(self) -> bool:
        """Whether `substeps` steps of Runge-Kutta would miss the accuracy."""
        if self.discrete:
            return False
        with np.errstate(all="ignore"):
            if self._equations and self._is_small:
                return self._equations.misses(Scheme.of(False, self.substeps), allowed=2) > 0.005
            if not self._repeats:
                return False
            for x, u in zip(*self.envelope.samples(6), strict=True):
                ends = (self._path(x, u, 0, k * self.substeps)[0][-1][:, None] for k in (1, 2))
                if self.envelope.mismatch(*ends)[0] > 2:
                    return True
        return False

    def exact_slopes(self, x: np.ndarray, u: np.ndarray) -> np.ndarray | None:
        """The function's Jacobian in the state and the action, if the trace can be trusted for it.

        It cannot at the zero of a root, whose slope is infinite but may come out as nothing.
        """
        if self._equations is None:
            return None
        rates, size = self._equations.rates, len(x) + len(u)
        roots = tuple(name for name, node in rates.named_nodes() if node[0] in ("sqrt", "power"))
        if roots and 0 in replace(rates, outputs=roots).on_symbols([*x, *u]):
            return None
        return dense(slopes(rates, [*x, *u], range(size))[1], size)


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
    with suppress(TypeError, ValueError):
        try:
            result = np.array(value).ravel()
        except ValueError:
            result = np.array(entries(value))
        if result.dtype.kind == "c":  # a root of a negative float
            result = np.where(result.imag == 0, result.real, np.nan)
        if len(result) == size and value is not None:
            return result.astype(float, copy=False)
    raise PlantError(
        f"The {name} should return {size} number{'s' * (size > 1)}, but returned {value!r:.200}. "
        "x and u are arrays, so a single input is u[0]."
    )
