"""From traced equations to one sample of the plant, as a fixed program of the least size."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from slc.errors import unknown
from slc.models import integrators
from slc.models.derivatives import dense, slopes
from slc.models.envelope import ACCURACY, Envelope
from slc.models.graph import apply, times
from slc.models.linear import held_path
from slc.models.program import Program
from slc.models.schemes import Scheme, Substeps
from slc.models.sticking import Sticking

_FINEST_AT_A_JUMP = 512
_UNEVEN = math.sqrt(0.2)
"""Where a sample is split to check it. Equal halves could alias as the whole does."""


@dataclass(frozen=True, eq=False)
class Motion:
    """How a plant's state moves in one sample, with the action held."""

    equations: Program
    """dx/dt, or the next state if `discrete`, from the state, the action and the parameters."""
    parameters: dict[str, float]
    dt: float
    discrete: bool
    envelope: Envelope
    substeps: int = 1
    """The fewest substeps of Runge-Kutta to take."""
    free: tuple[str, ...] = ()
    """Parameters that are given with each case, after its action. The rest are constants."""

    @cached_property
    def fingerprint(self) -> str:
        boxes = self.envelope.as_lists()
        settings = self.parameters, self.dt, self.discrete, self.substeps, self.free
        return hashlib.sha256(repr((self.equations, boxes, settings)).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Motion) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def varied(self, values: dict[str, float], free: Sequence[str] = ()) -> "Motion":
        for name in (*values, *free):
            if name not in self.parameters:
                raise unknown("parameter of the model", name, self.parameters)
        if not values and tuple(free) == self.free:
            return self
        return shared(replace(self, parameters=self.parameters | values, free=tuple(free)))

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The number of states, and of actions and free parameters."""
        return len(self.envelope.center), len(self.envelope.reach) + len(self.free)

    @cached_property
    def rates(self) -> Program:
        """The equations with their constants folded in."""

        def rates(x: list[Any], u: list[Any]) -> list[Any]:
            m = len(self.envelope.reach)
            parameters = self.parameters | dict(zip(self.free, u[m:], strict=True))
            return self.equations.on_symbols([*x, *u[:m], *parameters.values()])

        return Program.build(rates, *self.sizes)

    @cached_property
    def matrix(self) -> np.ndarray | None:
        """A, if the equations are dx/dt = A x + g(u)."""
        n, found = self.sizes[0], []

        def jacobian(inputs: list[Any]) -> list[Any]:
            found.extend(slopes(self.rates, inputs, range(n))[1])
            return []

        moving = {f"v{i}" for i in range(n)}
        for name, (op, *args) in self.rates.named_nodes():
            if not moving.isdisjoint(args):
                if op not in ("add", "sub", "neg", "mul", "div", "product", "item"):
                    return None
                if op in ("mul", "div") and type(args[op == "div"]) is str:
                    return None
                moving.add(name)
        Program.build(jacobian, sum(self.sizes))
        return dense(found, n)

    @property
    def exact(self) -> bool:
        return self.discrete or self.matrix is not None

    @cached_property
    def steps(self) -> Substeps:
        free = [self.parameters[name] for name in self.free]
        return Substeps(self.rates, self.dt, self.envelope, self.substeps, free)

    @property
    def scheme(self) -> Scheme:
        return self.steps.chosen[0]

    @cached_property
    def program(self) -> Program:
        """From the state, the inputs and the time span: the next state, the excess, and a high
        guess at the error, as a multiple of what is allowed."""
        return Program.build(self._sample, *self.sizes, 1)

    def _sample(self, x: list[Any], u: list[Any], span: list[Any]) -> list[Any]:
        """Between two points, a smooth path stays within the control points of its Bézier curve."""
        limited, rate = self.envelope.limited, partial(self.steps.rate, u)
        if self.discrete:
            end: Any = self.rates.on_symbols([*x, *u])
            return [*end, self.envelope.excess_of_symbols([[end[i] for i in limited]]), 0.0]
        if self.matrix is not None:
            return [*self._linear_sample(self.matrix, x, u), 0.0]
        stiff, shares = self.scheme
        path, errors = [np.array(x, object)], np.zeros(len(x), object)
        for share in shares:
            end, error = self.steps.substep(stiff, path[-1], u, share * span[0])
            path, errors = [*path, end], errors + error
        errors *= 1 / (ACCURACY * self.envelope.scale)
        # A sine that turns once between stages looks constant to them, and to every estimate.
        phases = (self._phases.on_symbols([*state, *u]) for state in (x, path[-1]))
        turns = [abs(a - b) * (max(shares) / math.pi) for a, b in zip(*phases, strict=True)]
        worst = reduce(partial(apply, "maximum"), [*errors, *turns])
        points = [state[limited] for state in path[1:]]
        if limited and stiff:  # where slopes magnify the error of a fast mode
            even = path[shares.index(shares[-1]) :]
            for a, b, c in zip(even[::2], even[1::2], even[2::2], strict=False):
                points.append((2.0 * b - 0.5 * (a + c))[limited])
        elif limited:
            third = [shares[0] * span[0] / 3]
            for a, b in pairwise(path):
                points += [(a + rate(a) * third)[limited], (b - rate(b) * third)[limited]]
        return [*path[-1], self.envelope.excess_of_symbols(points), worst]

    @cached_property
    def _phases(self) -> Program:
        phases = (node[1] for node in self.rates.nodes if node[0] in ("sin", "cos"))
        return replace(self.rates, outputs=tuple(dict.fromkeys(phases)))

    def _linear_sample(self, matrix: np.ndarray, x: list[Any], u: list[Any]) -> list[Any]:
        n, limited = len(x), self.envelope.limited
        forcing = self.rates.on_symbols([*[0.0] * n, *u])
        rows = times(held_path(matrix, self.dt, self.envelope), [*x, *forcing], whole=True)
        points = [rows[i : i + len(limited)] for i in range(n, len(rows), len(limited) or 1)]
        return [*rows[:n], self.envelope.excess_of_symbols([*points, [rows[i] for i in limited]])]

    @cached_property
    def sticking(self) -> Sticking | None:
        """Where the state can stick, as under dry friction. `program` only chatters there."""
        return None if self.exact else Sticking.of(self.steps)

    @cached_property
    def _smooth(self) -> "Motion":
        """The motion between two switches of `sticking`, whose modes follow the inputs."""
        assert self.sticking is not None
        values = {name: self.parameters[name] for name in self.free}
        values |= {f"mode {k}": 1.0 for k in range(len(self.sticking.planes))}
        return replace(self, equations=self.sticking.rates, parameters=values, free=tuple(values))

    def checked(self, x: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next state and the excess for each column, to the accuracy."""
        if self.sticking is None:
            return self._checked(x, u)
        smooth = self._smooth
        with np.errstate(all="ignore"):
            held = self.sticking.held(x, u)
            end, excess = smooth._checked(x, held)
            landed = self.sticking.landing.on_columns(end, held, x)
            end, rows = landed[:-1], ~(landed[-1] >= 0) | np.isnan(excess)
            if rows.any():
                end[:, rows], excess[rows] = integrators.controlled(
                    partial(self.sticking.substep, smooth.steps),
                    *(x[:, rows], u[:, rows], self.dt, self.envelope),
                    stiff=smooth._is_stiff,
                    jumps=smooth.steps.jumps,
                )
        if (rows := np.isnan(excess)).any():  # one side's equations may not hold on the other
            end[:, rows], excess[rows] = self._checked(x[:, rows], u[:, rows])
        return end + 0.0, excess  # with no -0.0

    def _checked(self, x: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The program's result for each column, done again with care wherever it is in doubt."""
        with np.errstate(all="ignore"):
            end, excess, guess = self._in_parts(x, u, 1)
            if self.exact:
                lost = ~np.isfinite(end.sum(axis=0))
                doubt = (excess > 0) & ~lost & (not self.discrete)
                end[:, lost], excess[lost] = x[:, lost], np.nan
            else:
                doubt = ~(excess <= 0)
                rows = np.flatnonzero(~(guess <= 1) & ~doubt)
                if len(rows):
                    found = self._confirmed(x[:, rows], u[:, rows], end[:, rows], excess[rows])
                    end[:, rows], excess[rows], doubt[rows] = found
            if doubt.any():
                careful, excess[doubt] = integrators.controlled(
                    self.steps.on_columns,
                    *(x[:, doubt], u[:, doubt], self.dt, self.envelope),
                    stiff=self._is_stiff,
                    jumps=self.steps.jumps,
                )
                end[:, doubt] = end[:, doubt] if self.exact else careful
        return end, excess

    def _confirmed(
        self, x: np.ndarray, u: np.ndarray, end: np.ndarray, excess: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Results that splitting the sample hardly changes, and which ones are still in doubt."""
        fine, parts = self._in_parts(x, u, 2)[0], 2
        doubt = self.envelope.mismatch(end, fine) > 1
        # Sliding along a jump that is none of `sticking`'s, every substep has to be short.
        rows, last = np.flatnonzero(doubt & self.steps.jumps), False
        while len(rows) and not last:
            parts *= 4
            last = parts * len(self.scheme.shares) >= _FINEST_AT_A_JUMP
            end[:, rows], excess[rows], _ = self._in_parts(x[:, rows], u[:, rows], parts)
            mismatch = self.envelope.mismatch(fine[:, rows], end[:, rows])
            doubt[rows] = (mismatch > (30 if last else 3)) | ~(excess[rows] <= 0)
            fine[:, rows], rows = end[:, rows], rows[doubt[rows]]
        return end, excess, doubt

    def _in_parts(self, x: np.ndarray, u: np.ndarray, parts: int) -> list[np.ndarray]:
        shares = (_UNEVEN, 1 - _UNEVEN) if parts == 2 else [1 / parts] * parts
        first, *spans = (np.full((1, x.shape[1]), share * self.dt) for share in shares)
        result = self.program.on_columns(x, u, first)
        for span in spans:
            excess, result = result[-2], self.program.on_columns(result[:-2], u, span)
            result[-2] = np.maximum(excess, result[-2])
        return [result[:-2], result[-2], result[-1]]

    @cached_property
    def _is_stiff(self) -> bool:
        if self.matrix is None:
            return self.scheme.stiff
        return bool(np.linalg.eigvals(self.matrix).real.min() * self.dt < -100)

    @cached_property
    def _allowed(self) -> list[float]:
        return list((ACCURACY * self.envelope.scale).tolist())

    def advance(self, state: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, bool]:
        """`checked` for one state: the next state, and whether it failed."""
        if self.sticking is None and (end := self._in_floats(state.tolist(), action.tolist())):
            return np.array(end), False
        states, excesses = self.checked(state[:, None], action[:, None])
        return states[:, 0], not excesses[0] <= 0

    def _in_floats(self, x: list[float], u: list[float]) -> list[float] | None:
        run = self.program.on_floats
        *end, excess, guess = run([*x, *u, self.dt])
        sure = excess <= 0 and math.isfinite(sum(end))
        if sure and not guess <= 1:
            middle = run([*x, *u, _UNEVEN * self.dt])[:-2]
            fine = run([*middle, *u, (1 - _UNEVEN) * self.dt])
            sure = all([abs(a - b) <= c for a, b, c in zip(end, fine, self._allowed)])  # noqa: B905, C419
        return end if sure else None


@lru_cache(maxsize=64)
def shared(motion: Motion) -> Motion:
    """The first of all that are equal, so that a plant's copies choose and compile only once."""
    return motion
