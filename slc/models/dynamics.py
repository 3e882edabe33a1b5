"""A user's equations as they stand at one moment, whether or not they can be traced."""

import numbers
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from slc.errors import PlantError, SlcError
from slc.models.calls import Calls
from slc.models.derivatives import dense, slopes
from slc.models.envelope import Envelope
from slc.models.graph import TraceError
from slc.models.motion import Motion, shared
from slc.models.program import Program
from slc.models.schemes import Scheme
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

        x, u = self.envelope.trial_points()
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
            for x, u, t in zip(*self.envelope.trial_points(), moments, strict=False)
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
        found = self._equations
        special = found is not None and (found.matrix is not None or found.sticking is not None)
        return self.motion if special or self._is_small else None

    def advance_with(
        self, values: dict[str, float], x: np.ndarray, u: np.ndarray, t: float
    ) -> tuple[np.ndarray, bool]:
        """`advance` with other values for some parameters, and no new trace."""
        if self._quick and self._quick.parameters.keys() >= values.keys():
            return self._quick.varied({}, list(values)).advance(x, np.append(u, [*values.values()]))
        self._direct.parameters.update(values)
        return self._direct.advance(x, u, t)

    @cached_property
    def _direct(self) -> "Dynamics":
        return replace(self, parameters=dict(self.parameters), opaque="it is called directly")

    def advance(self, x: np.ndarray, u: np.ndarray, t: float = 0.0) -> tuple[np.ndarray, bool]:
        """The next state, and whether it passed a limit or left the domain on its way."""
        if self._quick:
            return self._quick.advance(x, u)
        with np.errstate(all="ignore"):
            end, excess = self._calls.sample(x, u, t)
        return (end if np.isfinite(end).all() else x), not excess <= 0

    @cached_property
    def _calls(self) -> Calls:
        jumps = self._equations.steps.jumps if self._equations else None
        settings = self.dt, self.discrete, self.envelope, self.substeps, self.timed
        return Calls(self.rate, *settings, self._traced[0].repeats, jumps)

    def prepare(self) -> None:
        """Make the trial calls now, so that they draw no random numbers within an episode."""
        with np.errstate(all="ignore"):
            if not self._is_defined:
                raise PlantError(
                    "The dynamics give NaN or infinity, or raise an arithmetic error, at every "
                    "start that was tried. Check the equations, their parameters and start_bounds."
                )
            if not (self._quick or self.discrete):
                _ = self._calls.pace

    @cached_property
    def _is_defined(self) -> bool:
        cases = zip(*self.envelope.trial_points(), strict=True)
        return any(np.isfinite(self.rate(x, u)).all() for x, u in cases)

    def too_coarse(self) -> bool:
        """Whether `substeps` steps of Runge-Kutta would miss the accuracy."""
        if self.discrete:
            return False
        with np.errstate(all="ignore"):
            if self._equations and self._is_small:
                return self._equations.steps.misses(Scheme.of(False, self.substeps), 2) > 0.005
            return self._calls.too_coarse()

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
