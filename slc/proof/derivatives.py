"""Derivatives of expressions, whose bounds on a set bound the slope between any two of its points.

At a kink, the bound takes in the slopes on both sides. Where a function may jump, it is infinite.
"""

from collections.abc import Sequence
from functools import cache

from slc.proof import operations as op
from slc.proof.expressions import PI, Expression, Graph, Node, branch, is_positive, power
from slc.proof.program import Program

_ZERO_AT_ZERO = (op.ABS, op.SQUARE, op.SIN, op.TANH, op.ARCTAN, op.ERF)
"""Continuous functions with f(0) = 0."""
_DEEPEST = 5


def jacobian(graph: Graph, outputs: Sequence[int], inputs: Sequence[int]) -> list[int]:
    """The nodes of ∂output/∂input, row by row."""
    zero = graph.constant(0)
    slopes: dict[int, list[Expression]] = {}
    for index in Program(graph, [outputs]).rows:
        operation, sources, numbers = graph.nodes[index]
        columns = [[slopes[source][k] for source in sources] for k in range(len(inputs))]
        if operation == op.INPUT:
            slopes[index] = [graph.constant(float(index == wanted)) for wanted in inputs]
        elif operation in (op.SUM, op.LAYER):
            slopes[index] = [
                graph.layer([slope.node() for slope in column], numbers[:-1], 0.0)
                if any(slope.terms or slope.constant for slope in column)
                else zero
                for column in columns
            ]
        elif operation == op.PRODUCT:
            a, b = map(graph.at, sources)
            slopes[index] = [a * db + b * da for da, db in columns]
        elif operation == op.WHERE:
            test = graph.at(sources[0])
            gap = graph.expanded((graph.at(sources[1]) - graph.at(sources[2])).node())
            jump = zero if _vanishes(gap, graph.expanded(sources[0])) else _jump(is_positive(test))
            slopes[index] = [branch(test, da, db) + jump for _, da, db in columns]
        else:
            slope = _slope(graph, index)
            slopes[index] = [slope * inner for (inner,) in columns]
        slopes[index] = [graph.at(s.node()) if s.terms else s for s in slopes[index]]
    return [slope.node() for output in outputs for slope in slopes[output]]


def _slope(graph: Graph, index: int) -> Expression:
    operation, (source,), numbers = graph.nodes[index]
    x, y = graph.at(source), graph.at(index)
    match operation:
        case op.CLIP:
            return is_positive(x - numbers[0]) - is_positive(x - numbers[1])
        case op.ABS:
            return is_positive(x) * 2 - 1
        case op.FLOOR | op.ROUND | op.TURNS:
            return _jump(y)
        case op.SQUARE:
            return x * 2
        case op.RECIPROCAL:
            return -(y * y)
        case op.POWER:
            p = float(numbers[0])  # p - 1 is exact only above 1
            return (power(x, p - 1) if p > 1 else y / x) * p
        case op.EXP:
            return y
        case op.LOG:
            return power(x, -1)
        case op.SIN:
            return x.apply(op.COS)
        case op.COS:
            return -x.apply(op.SIN)
        case op.TANH:
            return -(y * y) + 1
        case op.ARCTAN:
            return power(x * x + 1, -1)
        case op.SOFTPLUS:
            return (x * 0.5).apply(op.TANH) * 0.5 + 0.5
        case op.ERF:
            return (-(x * x)).apply(op.EXP) * power(graph.constant(PI), -0.5) * 2
    raise AssertionError(operation)


def _jump(staircase: Expression) -> Expression:
    """Zero on a set where the staircase stays on one step, and undefined on any other."""
    return staircase.graph.add(Node(op.STEADY, (staircase.node(),)))


def _vanishes(x: Expression, test: Expression) -> bool:
    """Whether the form of x shows that it is zero wherever `test` is."""
    graph = x.graph

    def sum_vanishes(x: Expression, depth: int) -> bool:
        terms = {i: w for i, w in x.terms.items() if not (depth and node_vanishes(i, depth - 1))}
        return Expression(graph, terms, x.constant).ratio(test) is not None

    @cache
    def node_vanishes(index: int, depth: int) -> bool:
        operation, sources, numbers = graph.nodes[index]
        if operation == op.WHERE:
            return all(sum_vanishes(graph.expanded(s), depth) for s in sources[1:])
        through = (
            operation in (op.PRODUCT, *_ZERO_AT_ZERO)
            or (operation == op.POWER and numbers[0] > 0)
            or (operation == op.CLIP and numbers[0] <= 0 <= numbers[1])
        )
        return through and any(sum_vanishes(graph.expanded(s), depth) for s in sources)

    # A term of the test may be what cancels, so the shallow look comes first.
    return sum_vanishes(x, 0) or sum_vanishes(x, _DEEPEST)
