"""Choosing the method and the substeps for traced equations, by trying them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from slc.models import integrators
from slc.models.derivatives import dense, jumps_in, slopes
from slc.models.envelope import Envelope
from slc.models.graph import Symbol, TraceError
from slc.models.matrices import factored
from slc.models.program import Program

_LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_LARGEST = 40_000
"""The most operations in a sample. Where that is too few, each step is integrated adaptively."""
_MOST_WITH_JUMPS, _SETTLING = 16, 1 / 32


class Scheme(NamedTuple):
    """A method, and the length of each of its substeps as a share of the sample."""

    stiff: bool
    shares: tuple[float, ...]

    @classmethod
    def of(cls, stiff: bool, count: int) -> "Scheme":
        """For a stiff plant, growing substeps let the fast modes settle. Equal pairs follow."""
        if stiff:
            first = [_SETTLING / 3**k for k in reversed(range(min(2 * count - 1, 12)))]
            return cls(True, (*first, *[(1 - sum(first)) / (2 * count)] * (2 * count)))
        return cls(False, (1 / count,) * count)


@dataclass(frozen=True, eq=False)
class Substeps:
    """Substeps of either method on one plant's equations."""

    rates: Program
    dt: float
    envelope: Envelope
    fewest: int
    free: list[float]
    """The usual values of the parameters that follow the action among the inputs."""

    @cached_property
    def jumps(self) -> bool:
        return jumps_in(self.rates, len(self.rates.outputs))

    def rate(self, u: list[Any], x: np.ndarray) -> np.ndarray:
        return np.array(self.rates.on_symbols([*x, *u]), object)

    def substep(self, stiff: bool, x: np.ndarray, u: list[Any], h: Symbol) -> tuple[Any, Any]:
        rate = partial(self.rate, u)
        if not stiff:
            return integrators.runge_kutta(rate, x, h)
        rows = (-dense(slopes(self.rates, [*x, *u], range(len(x)))[1], len(x), object)).tolist()
        for i, row in enumerate(rows):
            row[i] = row[i] + 1 / (integrators.GAMMA * h)
        solver = factored(rows)
        return integrators.rosenbrock(rate, x, h, lambda right: np.array(solver(right), object))

    def _substep_program(self, stiff: bool) -> Program:
        n = len(self.rates.outputs)
        return Program.build(
            lambda x, u, h: list(self.substep(stiff, np.array(x, object), u, h[0])[0]),
            *(n, self.rates.inputs - n, 1),
        )

    @cached_property
    def _explicit(self) -> Program:
        return self._substep_program(False)

    @cached_property
    def _implicit(self) -> Program | None:
        try:
            return self._substep_program(True)
        except TraceError:  # too large
            return None

    def on_columns(self, stiff: bool, x: Any, u: Any, _: Any, h: np.ndarray) -> np.ndarray:
        return ((stiff and self._implicit) or self._explicit).on_columns(x, u, h[None])

    @cached_property
    def _trials(self) -> tuple[np.ndarray, np.ndarray]:
        """States and inputs to try schemes on: starts, where they lead, and beside the center."""
        envelope, rng = self.envelope, np.random.default_rng(0)
        x, u = (rows.T for rows in envelope.samples(160))
        values = np.array(self.free).reshape(-1, 1)
        u = np.vstack([u, values * rng.uniform(0.7, 1.4, (len(values), 160))])
        center = envelope.center[:, None]
        states, inputs = [x, center + 1e-3 * (x[:, :32] - x[:, 32:64])], [u, u[:, :32]]
        x = x[:, :32]
        for step in range(max(4, min(24, _LARGEST // (len(self._explicit.nodes) + 1)))):
            held = u[:, 16 * (step // 3) :][:, : x.shape[1]]
            x, excess = integrators.controlled(
                self.on_columns, x, held, self.dt, envelope, share=300
            )
            x = x[:, (excess <= 0) & (envelope.distance(x) < 30)]
            if not x.size:
                break
            states.append(x)
            inputs.append(u[:, 160 - x.shape[1] :])
        return np.hstack(states), np.hstack(inputs)

    def misses(self, scheme: Scheme, allowed: float = 1.0) -> float:
        """The share of the trials at which halving the substeps changes the result too much."""
        (x, u), (stiff, shares) = self._trials, scheme
        ends = self._ends
        for parts in (shares, tuple(share / 2 for share in shares) * 2):
            if (stiff, parts) not in ends:
                end = x
                for share in parts:
                    end = self.on_columns(stiff, end, u, 0, np.full(x.shape[1], share * self.dt))
                ends[stiff, parts] = end
        coarse, fine = ends[stiff, shares], ends[stiff, parts]
        with np.errstate(all="ignore"):
            mismatch = self.envelope.mismatch(coarse, fine)
            failed = (self.envelope.excess(fine) > 0) & (mismatch < 1000)
        return float(np.mean((mismatch > allowed) & ~failed))

    @cached_property
    def _ends(self) -> dict[tuple[bool, tuple[float, ...]], np.ndarray]:
        return {}

    def _candidates(self) -> Iterator[Scheme]:
        """Schemes, the cheapest first. The stiff method is not built unless it may be needed."""
        size, pairs = len(self._explicit.nodes) + 1, list(_LADDER)
        least = max(1, min(self.fewest, _LARGEST // size))
        most = max(least, min(_LARGEST // size, _MOST_WITH_JUMPS if self.jumps else _LADDER[-1]))
        for count in [least, *(c for c in _LADDER if least < c <= most), math.inf]:
            while count > max(least, 6) and pairs and self._implicit:
                cost = len(Scheme.of(True, pairs[0]).shares) * len(self._implicit.nodes)
                if cost > min(count * size, _LARGEST) or (self.jumps and pairs[0] > 4):
                    break
                yield Scheme.of(True, pairs.pop(0))
            if count < math.inf:
                yield Scheme.of(False, int(count))

    @cached_property
    def chosen(self) -> tuple[Scheme, float]:
        """The cheapest that is accurate at the trials, or about as often as any other is."""
        tried: dict[Scheme, float] = {}
        with np.errstate(all="ignore"):
            for scheme in self._candidates():
                tried[scheme] = missed = self.misses(scheme, allowed=0.7)
                if missed == 0 or (len(tried) > 6 and missed == list(tried.values())[-5] < 0.03):
                    break  # the rest leave the equations' domain, or cross a jump
        self._ends.clear()
        return next(pair for pair in tried.items() if pair[1] <= min(tried.values()) + 0.005)
