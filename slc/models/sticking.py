"""Dry friction: planes in the state on which the rates jump, and which can hold a state.

A state has a mode for each plane: 1 or -1 beside it, and 0 while it is stuck. With the modes held,
the equations are smooth. A stuck state takes the mix of the two sides' rates that keeps it on the
plane (Filippov's solution), until that needs more than all of one side.
"""

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from slc.models.derivatives import dense, slopes
from slc.models.graph import apply, times, where
from slc.models.matrices import factored
from slc.models.program import Program, rebuilt
from slc.models.schemes import Substeps

_MOST_PLANES, _MOST_SWITCHES = 8, 8
_THIN = 1e-11
"""A state is on a plane if it is within this share of its scale."""
_PROMPT = 1e-6
"""The time of a switch is found to within this share of the substep."""


class Plane(NamedTuple):
    normal: np.ndarray
    pivot: int
    """The last state in the normal, where it is 1."""
    switches: dict[str, float]
    """The nodes that jump here, each with its argument's slope in the pivot."""


def _arguments(rates: Program) -> dict[str, tuple[Any, Any, bool]]:
    """For each node that may jump: what it compares, and whether it only asks if they differ."""
    nodes, found = dict(rates.named_nodes()), {}
    for name, (op, *args) in nodes.items():
        if op == "sign":
            found[name] = 0.0, args[0], False
        elif op == "below":
            nonzero = args[0] == 0 and nodes.get(args[1], ("",))[0] == "abs"
            found[name] = args[0], nodes[args[1]][1] if nonzero else args[1], nonzero
    return found


def _gaps(rates: Program, names: list[str], inputs: list[Any]) -> list[Any]:
    compared = _arguments(rates)
    sides = tuple(side for name in names for side in compared[name][:2])
    values = Program(rates.inputs, rates.nodes, sides).on_symbols(inputs)
    return [b - a for a, b in zip(values[::2], values[1::2], strict=True)]


@np.errstate(all="ignore")
def _planes(steps: Substeps) -> list[Plane]:
    """Those within the limits, at which the rates jump so as to push the state back."""
    rates, envelope, compared = steps.rates, steps.envelope, _arguments(steps.rates)
    x, u = (rows.T for rows in envelope.trial_points())
    u, n = np.vstack([u, np.outer(steps.free, np.ones(u.shape[1]))]), len(x)
    gaps = Program.build(partial(_gaps, rates, list(compared)), rates.inputs)
    normals = dense(slopes(gaps, [*x[:, 1], *u[:, 1]], range(n))[1], n)
    values, offsets = gaps.on_columns(x, u), gaps.on_columns(0 * x, u)
    planes: dict[bytes, tuple[Plane, np.ndarray]] = {}
    for name, normal, gap, offset in zip(compared, normals, values, offsets, strict=True):
        if normal.any() and np.allclose(gap, normal @ x + offset, 1e-9, 1e-9 * abs(gap).max()):
            pivot = int(np.flatnonzero(normal)[-1])
            slope = float(normal[pivot])
            key = (np.r_[normal, offset] / slope + 0.0).astype(np.float32).tobytes()
            plane = planes.setdefault(key, (Plane(normal / slope, pivot, {}), gap / slope))[0]
            plane.switches[name] = slope

    def holds(plane: Plane, height: np.ndarray) -> bool:
        along, size = np.eye(n)[:, [plane.pivot]], envelope.scale[plane.pivot]
        on = x - along * height
        beside = (on + along * size * step for step in (1e-10, -1e-10, 1e-7, -1e-7))
        a, b, c, d = (plane.normal @ rates.on_columns(states, u) for states in beside)
        jumps = b - a > np.maximum(0.9 * (d - c), _THIN * size / steps.dt)
        sided = not all(compared[name][2] for name in plane.switches)
        return sided and bool((jumps & (envelope.excess(on) <= 0)).any())

    return sorted((p for p, height in planes.values() if holds(p, height)), key=lambda p: p.pivot)


@dataclass(frozen=True, eq=False)
class Sticking:
    """Here `held` is the inputs followed by the modes, and each column is a case."""

    steps: Substeps
    planes: list[Plane]

    @classmethod
    def of(cls, steps: Substeps) -> "Sticking | None":
        planes = _planes(steps) if steps.jumps else []
        return cls(steps, planes) if 0 < len(planes) <= _MOST_PLANES else None

    def _program(self, function: Any, *more: int) -> Program:
        n = len(self.steps.rates.outputs)
        return Program.build(function, n, self.steps.rates.inputs - n, len(self.planes), *more)

    def _height(self, plane: Plane, x: list[Any], u: list[Any]) -> Any:
        name, slope = next(iter(plane.switches.items()))
        return _gaps(self.steps.rates, [name], [*x, *u])[0] / slope

    def _across(self, rate: Any) -> list[Any]:
        """How far this rate moves a state off each plane in a sample, over the pivot's scale."""
        scale, dt = self.steps.envelope.scale, self.steps.dt
        return times(np.array([p.normal * dt / scale[p.pivot] for p in self.planes]), list(rate))

    def _sided(self, x: list[Any], u: list[Any], sides: list[Any]) -> np.ndarray:
        """The rates on these sides of the planes, wherever the state is."""
        rates, compared = self.steps.rates, _arguments(self.steps.rates)
        given = {
            name: 1.0 if compared[name][2] else side * float(np.sign(slope))
            for plane, side in zip(self.planes, sides, strict=True)
            for name, slope in plane.switches.items()
        }
        values = {f"v{i}": value for i, value in enumerate([*x, *u])}
        for name, (op, *names) in rates.named_nodes():
            args = [values[a] if type(a) is str else a for a in names]
            if name in given:
                args = [given[name]] if op == "sign" else [0.0, given[name], *args[2:]]
            values[name] = rebuilt(op, args)
        return np.array([values[o] if type(o) is str else o for o in rates.outputs], object)

    def _mixed(self, x: list[Any], u: list[Any], modes: list[Any]) -> tuple[list[Any], list[Any]]:
        """The rates, and the share of its friction, from -1 to 1, that holds each stuck plane."""
        sides = [apply("below", mode, 0.0, -1.0, 1.0) for mode in modes]
        rate, each = self._sided(x, u, sides), range(len(modes))
        jumps = [self._sided(x, u, [*sides[:k], -1.0, *sides[k + 1 :]]) - rate for k in each]
        effects = [self._across(jump) for jump in jumps]
        # The small diagonal shares a load among planes that repeat one another.
        rows = [
            [where(modes[i], float(i == k), effects[k][i] + 1e-13 * (i == k)) for k in each]
            for i in each
        ]
        pushes = zip(modes, self._across(rate), strict=True)
        shares = factored(rows)([where(mode, 0.0, -push) for mode, push in pushes])
        rate = rate + sum(jump * [share] for jump, share in zip(jumps, shares, strict=True))
        for (normal, pivot, _), mode in zip(self.planes, modes, strict=True):
            rest = times(normal[None, :pivot], list(rate[:pivot]))[0]
            rate[pivot] = where(mode, rate[pivot], -rest)
        return list(rate), [1 - 2 * share for share in shares]

    @cached_property
    def rates(self) -> Program:
        return self._program(lambda x, u, modes: self._mixed(x, u, modes)[0])

    def _standing(self, x: list[Any], u: list[Any], modes: list[Any]) -> list[list[Any]]:
        """For each plane: the height over it, that height's rate, the load, and the slack.

        A mode lasts until its slack is negative. Equations that hold the state by a case of their
        own, as for a static friction above the sliding one, bear any load while they do.
        """
        scale, (rate, loads) = self.steps.envelope.scale, self._mixed(x, u, modes)
        heights = [self._height(p, x, u) / float(scale[p.pivot]) for p in self.planes]
        own = self._across(self.steps.rates.on_symbols([*x, *u]))
        loads = [where(moves, load, 0.0) for moves, load in zip(own, loads, strict=True)]
        cases = zip(modes, heights, loads, strict=True)
        slacks = [where(mode, mode * height + _THIN, 1 - abs(load)) for mode, height, load in cases]
        return [heights, self._across(rate), loads, slacks]

    @cached_property
    def _standings(self) -> Program:
        return self._program(lambda *given: [v for part in self._standing(*given) for v in part])

    def _at(self, x: np.ndarray, held: np.ndarray) -> np.ndarray:
        return self._standings.on_columns(x, held).reshape(4, len(self.planes), x.shape[1])

    def held(self, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Planes that touch the state start as stuck. The first that cannot be right changes."""
        held = np.vstack([u, np.ones((len(self.planes), x.shape[1]))])
        modes, heights = held[len(u) :], self._at(x, held)[0]
        on = np.abs(heights) <= _THIN
        modes[:] = np.where(on, 0, np.sign(heights))
        for _ in range(4 * len(modes) * on.any()):
            _, rises, loads, slacks = self._at(x, held)
            wrong = on & np.where(modes, modes * rises < -_THIN, slacks < 0)
            if not wrong.any():
                break
            first = wrong & (wrong.cumsum(axis=0) == 1)
            modes[first] = np.where(modes, 0, np.sign(loads))[first]
        return held

    @cached_property
    def landing(self) -> Program:
        """From an end, `held` and its start: the end, put exactly on each plane that it is stuck
        on or has just passed; and a slack that is negative if the modes may not have lasted."""

        def landing(end: list[Any], u: list[Any], modes: list[Any], x: list[Any]) -> list[Any]:
            (start, first, *_), (stop, last, _, slacks) = (
                self._standing(state, u, modes) for state in (x, end)
            )
            for k, (plane, mode) in enumerate(zip(self.planes, modes, strict=True)):
                on = -self._height(plane, [*end[: plane.pivot], 0.0, *end[plane.pivot + 1 :]], u)
                end[plane.pivot] = apply("below", mode * stop[k], _THIN, on, end[plane.pivot])
                inner = start[k] + first[k] / 3, stop[k] - last[k] / 3  # of its Bézier curve
                slacks += [mode * height + _THIN for height in inner]
            return [*end, reduce(partial(apply, "minimum"), slacks)]

        return self._program(landing, len(self.steps.rates.outputs))

    def substep(
        self, smooth: Substeps, stiff: bool, x: np.ndarray, u: np.ndarray, _: Any, h: np.ndarray
    ) -> np.ndarray:
        """A substep that stops at each switch to choose the modes again."""
        x, left, rows = x.copy(), h.copy(), np.arange(len(h))
        for _ in range(_MOST_SWITCHES):
            start, held = x[:, rows], self.held(x[:, rows], u[:, rows])
            end, span = self._until_a_switch(smooth, stiff, start, held, left[rows])
            x[:, rows] = self.landing.on_columns(end, held, start)[:-1]
            left[rows] -= span
            rows = rows[left[rows] > 0]
            if not len(rows):
                break
        x[:, rows] = np.nan
        return x

    def _until_a_switch(
        self, smooth: Substeps, stiff: bool, x: np.ndarray, held: np.ndarray, h: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The state just past a switch or else after h, and its time. By false position."""
        end = smooth.on_columns(stiff, x, held, 0, h)
        after = self._at(end, held)[3].min(axis=0)
        if not (after < 0).any():
            return end, h
        spans, slacks = np.array([0 * h, h]), np.array([self._at(x, held)[3].min(axis=0), after])
        for attempt in range(60):
            rows = np.flatnonzero((slacks[1] < 0) & (spans[1] - spans[0] > _PROMPT * h))
            if not len(rows):
                break
            (low, high), (before, after) = spans[:, rows], slacks[:, rows]
            share = np.clip(before / (before - after), 0.004, 0.996) if attempt % 4 < 3 else 0.5
            span = low + share * (high - low)
            state = smooth.on_columns(stiff, x[:, rows], held[:, rows], 0, span)
            slack = self._at(state, held[:, rows])[3].min(axis=0)
            past = slack < 0
            spans[1 * past, rows], slacks[1 * past, rows] = span, slack
            end[:, rows[past]] = state[:, past]
        return end, spans[1]
