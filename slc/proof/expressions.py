"""Real-valued expressions, simplified only by identities that hold exactly.

Weights and constants are rational numbers, so collecting terms rounds nothing.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from slc.proof import operations as op

Number = Fraction | float
"""A float stands for its exact value. Infinities and NaN are always floats."""

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
_MOST_TERMS = 16
_MOST_BITS = 1500


class Node(NamedTuple):
    operation: int
    sources: tuple[int, ...] = ()
    numbers: tuple[Number, ...] = ()
    """The weights and then the constant of a sum, the bounds of a clip, or an exponent."""


def exact(number: Number) -> Number:
    return Fraction(number) if isinstance(number, Fraction) or math.isfinite(number) else number


class Graph:
    """Nodes in the order of their making. Equal nodes are made once."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.partial: list[bool] = []
        """Whether each node may be undefined for some inputs."""
        self._known: dict[Node, int] = {}
        self._expanded: list[Expression] = []

    def add(self, node: Node, fresh: bool = False) -> "Expression":
        index = len(self.nodes) if fresh else self._known.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
            undefined = node.operation in op.PARTIAL or any(self.partial[s] for s in node.sources)
            self.partial.append(undefined)
        return self.at(index)

    def at(self, index: int) -> "Expression":
        return Expression(self, {index: Fraction(1)})

    def input(self) -> "Expression":
        return self.add(Node(op.INPUT), fresh=True)

    def constant(self, number: Number) -> "Expression":
        return Expression(self, {}, exact(number))

    def layer(
        self, sources: Sequence[int], weights: Sequence[Number], bias: Number
    ) -> "Expression":
        """A long weighted sum, kept as one node."""
        terms = [(s, w) for s, w in zip(sources, weights, strict=True) if w or self.partial[s]]
        if not terms:
            return self.constant(bias)
        kept, numbers = zip(*terms, strict=True)
        return self.add(Node(op.LAYER, kept, (*numbers, bias)), fresh=True)

    def forget(self) -> None:
        """Share no later node with an earlier one."""
        self._known.clear()

    def expanded(self, index: int) -> "Expression":
        """A node, with sums of sums written out, so that equal values look the same."""
        for i in range(len(self._expanded), index + 1):
            operation, sources, numbers = self.nodes[i]
            terms: dict[int, Number] = {}
            constant = numbers[-1] if operation == op.SUM else Fraction(0)
            for source, weight in zip(sources, numbers[:-1] * (operation == op.SUM), strict=False):
                constant += weight * self._expanded[source].constant
                for j, inner in self._expanded[source].terms.items():
                    terms[j] = terms.get(j, 0) + weight * inner
            short = operation == op.SUM and len(terms) <= 4 * _MOST_TERMS
            self._expanded.append(Expression(self, terms, constant) if short else self.at(i))
        return self._expanded[index]


class Expression:
    """A constant plus a weighted sum of nodes."""

    __slots__ = ("constant", "extreme", "graph", "terms")

    def __init__(
        self, graph: Graph, terms: dict[int, Number], constant: Number = Fraction(0)
    ) -> None:
        self.graph, self.constant = graph, constant
        # Zero times an undefined value is undefined, so such a term stays.
        self.terms = {i: w for i, w in terms.items() if w or graph.partial[i]}
        self.extreme: tuple[int, list[Expression]] | None = None
        """1 and the operands of a maximum, or -1 and those of a minimum."""

    def operands(self) -> list["Expression"]:
        """Expressions whose maximum this is. A limit on it is tighter if checked on each."""
        return self.extreme[1] if self.extreme and self.extreme[0] > 0 else [self]

    def node(self, fresh: bool = False) -> int:
        """The index of a node with this value."""
        if not fresh and not self.constant and list(self.terms.values()) == [1]:
            return next(iter(self.terms))
        sources = tuple(sorted(self.terms))
        numbers = (*(self.terms[s] for s in sources), self.constant)
        return self.graph.add(Node(op.SUM, sources, numbers), fresh).node()

    def apply(self, operation: int, *numbers: Number) -> "Expression":
        return self.graph.add(Node(operation, (self.node(),), numbers))

    def factored(self) -> tuple[Number, int]:
        """A weight and a node whose product this is."""
        if len(self.terms) == 1 and not self.constant:
            ((index, weight),) = self.terms.items()
            return weight, index
        return Fraction(1), self.node()

    def ratio(self, other: "Expression") -> Number | None:
        """The number that turns the other into this, if there is one."""
        pivot = next((i for i, w in other.terms.items() if w and math.isfinite(w)), None)
        factor = Fraction(0) if pivot is None else self.terms.get(pivot, 0) / other.terms[pivot]
        ours, theirs = (
            {i: w for i, w in [*x.terms.items(), (-1, x.constant)] if w}
            for x in (self, other.scaled(factor))
        )
        return factor if ours == theirs else None

    def lifted(self, other: "Expression | Number") -> "Expression":
        return other if isinstance(other, Expression) else self.graph.constant(other)

    def scaled(self, factor: Number) -> "Expression":
        terms = {i: w * factor for i, w in self.terms.items()}
        product = Expression(self.graph, terms, self.constant * factor)
        if self.extreme and factor and math.isfinite(factor):
            side, operands = self.extreme
            product.extreme = side if factor > 0 else -side, [x.scaled(factor) for x in operands]
        return product

    def __add__(self, other: "Expression | Number") -> "Expression":
        other, terms = self.lifted(other), dict(self.terms)
        for index, weight in other.terms.items():
            terms[index] = terms[index] + weight if index in terms else weight
        total = Expression(self.graph, terms, self.constant + other.constant)
        for a, b in ((self, other), (other, self)):
            if a.extreme and not any(b.terms.values()):
                total.extreme = a.extreme[0], [x + b for x in a.extreme[1]]
                return total
        unwieldy = len(terms) > _MOST_TERMS or any(
            isinstance(w, Fraction) and w.denominator.bit_length() > _MOST_BITS
            for w in terms.values()
        )
        return self.graph.at(total.node()) if unwieldy else total

    def __neg__(self) -> "Expression":
        return self.scaled(Fraction(-1))

    def __sub__(self, other: "Expression | Number") -> "Expression":
        return self + -self.lifted(other)

    def __mul__(self, other: "Expression | Number") -> "Expression":
        other, graph = self.lifted(other), self.graph
        for a, b in ((self, other), (other, self)):
            if not b.terms:
                return a.scaled(b.constant)
        for a, b in ((self, other), (other, self)):
            # sign(v) v² becomes a branch, which can be seen to be continuous.
            if all(_is_step(graph, index) for index in b.terms):
                total = a.scaled(b.constant)
                for index, weight in b.terms.items():
                    test = graph.at(graph.nodes[index].sources[0])
                    total += branch(test, a, a * 0).scaled(weight)
                return total
        (v, i), (w, j) = self.factored(), other.factored()
        node = Node(op.SQUARE, (i,)) if i == j else Node(op.PRODUCT, (min(i, j), max(i, j)))
        return graph.add(node).scaled(v * w)

    def __truediv__(self, other: "Expression | Number") -> "Expression":
        return self * power(self.lifted(other), -1)


def power(x: Expression, exponent: float) -> Expression:
    if not float(exponent).is_integer():
        return x.apply(op.POWER, float(exponent))
    if exponent < 0:
        x = power(x, -exponent)
        if x.terms or not x.constant:
            return x.apply(op.RECIPROCAL)
        return x.graph.constant(1 / x.constant)
    if exponent < 2:
        return x if exponent else x * 0 + 1
    root = power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def branch(test: Expression, positive: Expression, otherwise: Expression) -> Expression:
    """`positive` where test > 0, and `otherwise` elsewhere."""
    if math.isinf(test.constant):
        test = Expression(test.graph, test.terms) * 0 + math.copysign(1, test.constant)
    if not test.terms:
        return positive if test.constant > 0 else otherwise
    graph, index = test.graph, test.node()
    sides = [_given(graph, x.node(), index, sign) for x, sign in ((positive, 1), (otherwise, -1))]
    return graph.add(Node(op.WHERE, (index, *sides)))


def _given(graph: Graph, index: int, test: int, sign: int, depth: int = 4) -> int:
    """A node that equals this one on one side of a test, and whose roots of that stay defined.

    Without it, no set that straddles the `if` in `sqrt(h) if h > 0 else 0` could be bounded.
    """
    node = graph.nodes[index]
    if not (depth and graph.partial[index]):
        return index
    if node.operation == op.POWER and node.numbers[0] > 0:
        (source,) = node.sources
        if graph.nodes[source].operation == op.WHERE and graph.nodes[source].sources[0] == test:
            source = graph.nodes[source].sources[1 if sign > 0 else 2]
        ratio = graph.expanded(source).ratio(graph.expanded(test))
        if ratio and (ratio > 0) == (sign > 0):
            held = graph.at(source).apply(op.CLIP, 0.0, math.inf)
            return held.apply(op.POWER, *node.numbers).node()
        return index
    if node.operation not in (op.SUM, op.PRODUCT):
        return index
    sources = tuple(_given(graph, source, test, sign, depth - 1) for source in node.sources)
    return index if sources == node.sources else graph.add(node._replace(sources=sources)).node()


def is_positive(x: Expression) -> Expression:
    """One where x > 0, and zero elsewhere."""
    return branch(x, x.lifted(1), x.lifted(0))


def where(condition: Expression, yes: Expression, no: Expression) -> Expression:
    """The choice by a condition that is zero or one."""
    graph = condition.graph
    if len(condition.terms) == 1:
        ((index, weight),) = condition.terms.items()
        if _is_step(graph, index) and (weight, condition.constant) in ((1, 0), (-1, 1)):
            test = graph.at(graph.nodes[index].sources[0])
            return branch(test, yes, no) if weight == 1 else branch(test, no, yes)
    return branch(condition - 0.5, yes, no)


def _is_step(graph: Graph, index: int) -> bool:
    operation, sources, _ = graph.nodes[index]
    one, zero = Node(op.SUM, (), (1,)), Node(op.SUM, (), (0,))
    return operation == op.WHERE and [graph.nodes[s] for s in sources[1:]] == [one, zero]


def clip(x: Expression, low: Expression, high: Expression) -> Expression:
    if x.terms and _is_float(low) and _is_float(high) and low.constant <= high.constant:
        bounds = float(low.constant), float(high.constant)
        inner = x.graph.nodes[x.node()]
        known = inner.numbers if inner.operation == op.CLIP else (-math.inf, math.inf)
        return x if bounds[0] <= known[0] and known[1] <= bounds[1] else x.apply(op.CLIP, *bounds)
    return -maximum(-maximum(x, low), -high)


def maximum(a: Expression, b: Expression) -> Expression:
    for x, y in ((a, b), (b, a)):
        if y.constant == -math.inf:
            return x
    if not a.terms and not b.terms:
        return a if a.constant > b.constant or a.constant != a.constant else b
    if _is_float(a):
        a, b = b, a
    if _is_float(b):
        largest = a.apply(op.CLIP, float(b.constant), math.inf)
    else:
        largest = b + (a - b).apply(op.CLIP, 0.0, math.inf)
    largest.extreme = 1, [*a.operands(), *b.operands()]
    return largest


def _is_float(x: Expression) -> bool:
    return not x.terms and float(x.constant) == x.constant


def whole(x: Expression, operation: int) -> Expression:
    """The floor, or the nearest whole number."""
    if x.terms or not isinstance(x.constant, Fraction):
        return x.apply(operation)
    return x.lifted(
        Fraction(math.floor(x.constant) if operation == op.FLOOR else round(x.constant))
    )


def periodic(x: Expression, operation: int) -> Expression:
    """The sine or cosine, without the whole turns that wrapping took out of its angle."""
    terms = dict(x.terms)
    for index, weight in x.terms.items():
        kind = x.graph.nodes[index].operation
        if kind == op.TURNS and weight % 1 == 0:
            terms[index] = Fraction(0)
        elif kind in (op.ROUND, op.FLOOR) and -100 < weight < 100:
            # What is left of a float's 2π is 2e-16, and PI gives that to 45 digits.
            terms[index] = weight - 2 * PI * round(weight / (2 * PI))
    return Expression(x.graph, terms, x.constant).apply(operation)


def arctan2(y: Expression, x: Expression) -> Expression:
    graph = x.graph
    (v, i), (w, j) = y.factored(), x.factored()
    sine, cosine = graph.nodes[i], graph.nodes[j]
    on_circle = (sine.operation, cosine.operation) == (op.SIN, op.COS) and v == w > 0
    if on_circle and sine.sources == cosine.sources:
        angle = graph.at(sine.sources[0])
        return angle - angle.apply(op.TURNS)
    radius = power(x * x + y * y, 0.5)
    # The half-angle formula fails on the negative x axis, so its mirror image serves near there.
    ahead = (y / (radius + x)).apply(op.ARCTAN) * 2
    behind = branch(-y, x.lifted(-PI), x.lifted(PI)) - (y / (radius - x)).apply(op.ARCTAN) * 2
    return branch(x + radius * 0.9, ahead, behind)
