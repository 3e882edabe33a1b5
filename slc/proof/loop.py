"""One sample of the closed loop as a program, traced from the model and the controller.

States are followed in the coordinates y of a frame, x = goal + S y, in which the linearised loop
shrinks every ball round the goal. The program's rows are, in order: y, x, the controller, the
action, the plant, the next x and the next y.
"""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np

from slc.algos.controller import ControlLaw
from slc.errors import ProofError
from slc.models.model import Model
from slc.proof.derivatives import jacobian
from slc.proof.expressions import Expression, Number
from slc.proof.program import Program, rounded
from slc.proof.tracing import Tracer, combination

LIMIT = np.dtype([("row", "u8"), ("low", "f8"), ("high", "f8"), ("decisive", "?")], align=True)
"""A row that must stay in [low, high]. Unless it is decisive, it only bounds the path between two
samples, and a start that passes it may still be safe."""


class Loop:
    def __init__(self, model: Model, law: ControlLaw, frame: np.ndarray) -> None:
        assert model.goal is not None
        if sticking := model.motion.sticking:
            raise ProofError(
                f"{model.states[sticking.planes[0].pivot].name} can stick at a jump in the "
                "equations, as under dry friction, and proofs do not cover sticking. Use "
                "slc.check_stability, or give the plant limits that keep it off the jump."
            )
        self.model, self.frame, self.goal = model, frame, model.goal
        tracer, self.inverse = Tracer(), _inverse(frame)
        xp, graph = tracer.xp, tracer.graph

        y = [graph.input() for _ in frame]
        x = _rows([combination(row, y) + at for row, at in zip(frame, self.goal, strict=True)])
        no_memory = xp.asarray(np.zeros((1, 0)))
        asked = law(no_memory, model.observe(tracer.row(x), xp), xp)[1]
        u = _rows(tracer.flat(xp.clip(asked, model.action_low, model.action_high)))
        graph.forget()  # the controller's unknowns are merged before the plant is run
        step = model.step(tracer.row(x), tracer.row(u), None, xp)
        ends = tracer.flat(step.state)
        next_x = _rows(ends)
        errors = [end - at for end, at in zip(next_x, self.goal, strict=True)]
        next_y = _rows([combination(row, errors) for row in self.inverse])

        self._limits: dict[tuple[int, bool], tuple[float, float]] = {}
        for excess in tracer.flat(step.excess)[0].operands():
            self._limit(excess, model.motion.discrete)
        for end, low, high in zip(ends, *model.limits, strict=True):
            self._limit(end - high, decisive=True)
            self._limit(-end + low, decisive=True)

        self.graph = graph
        self._y, self._x, self._u, self._next_x, self._next_y = (
            [item.node() for item in group] for group in (y, x, u, next_x, next_y)
        )

    def _limit(self, excess: Expression, decisive: bool) -> None:
        """Require that excess ≤ 0. Both limits on one value come to share a row."""
        if excess.constant == -math.inf:
            return
        slope = next((weight for _, weight in sorted(excess.terms.items()) if weight), 0)
        if not (slope and math.isfinite(slope) and math.isfinite(excess.constant)):
            index, low, high = excess.node(), -math.inf, 0.0
        else:
            index = Expression(excess.graph, excess.terms).scaled(1 / slope).node()
            bound = -excess.constant / slope
            low, high = (-math.inf, _below(bound)) if slope > 0 else (-_below(-bound), math.inf)
        old = self._limits.get((index, decisive), (-math.inf, math.inf))
        self._limits[index, decisive] = max(low, old[0]), min(high, old[1])

    def limits(self, program: Program) -> np.ndarray:
        rows = [(program.rows[i], *ends, sure) for (i, sure), ends in self._limits.items()]
        return np.array(rows, LIMIT)

    @cached_property
    def program(self) -> Program:
        def sources(indices: list[int]) -> list[int]:
            return [source for index in indices for source in self.graph.nodes[index].sources]

        plant = [*sources(self._next_x), *(index for index, _ in self._limits)]
        stages = self._y, self._x, sources(self._u), self._u, plant, self._next_x, self._next_y
        return Program(self.graph, stages)

    @cached_property
    def local(self) -> tuple[Program, np.ndarray, np.ndarray]:
        """A program from y, and its rows for the next y and ∂(next y)/∂y. It has the limits too."""
        slopes = jacobian(self.graph, self._next_y, self._y)
        limited = [index for index, _ in self._limits]
        program = Program(self.graph, [self._y, [*self._next_y, *limited, *slopes]])
        next_y, matrix = (
            np.array([program.rows[i] for i in ids]) for ids in (self._next_y, slopes)
        )
        return program, next_y, matrix.reshape(len(next_y), -1)

    def coordinates(self, errors: np.ndarray) -> np.ndarray:
        """y for these errors from the goal, up to rounding."""
        return errors @ np.array(self.inverse, float).T


def _rows(expressions: list[Expression]) -> list[Expression]:
    """The same values, each in a new node of its own."""
    return [item.graph.at(item.node(fresh=True)) for item in expressions]


def _below(number: Number) -> float:
    """The largest float that is not above it."""
    nearest = rounded(number)
    return nearest if nearest <= number else math.nextafter(nearest, -math.inf)


def _inverse(matrix: np.ndarray) -> list[list[Fraction]]:
    """The exact inverse, by Gauss-Jordan elimination on rational numbers."""
    n = len(matrix)
    rows = [list(map(Fraction, row)) for row in np.hstack([matrix, np.eye(n)]).tolist()]
    for i in range(n):
        pivot = max(range(i, n), key=lambda k: abs(rows[k][i]))
        rows[pivot], rows[i] = rows[i], [entry / rows[pivot][i] for entry in rows[pivot]]
        for k in range(n):
            if k != i and (factor := rows[k][i]):
                rows[k] = [a - factor * b for a, b in zip(rows[k], rows[i], strict=True)]
    return [row[n:] for row in rows]
