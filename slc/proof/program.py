"""Expressions laid out as arrays, for the compiled code to run through."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from slc.proof import operations as op
from slc.proof.expressions import Graph, Number

INSTRUCTION = np.dtype(
    [("operation", "u4"), ("first", "u4"), ("last", "u4"), ("gate", "i4"), ("p", "f8"), ("q", "f8")]
)
"""Its operands are terms[first:last]. `p` and `q` are its constants. If row `gate` is exactly
zero, nothing depends on this row."""
TERM = np.dtype([("row", "u8"), ("weight", "f8")])


class Program:
    """The nodes that the stages need, stage after stage. Weights are rounded here, once."""

    def __init__(self, graph: Graph, stages: Sequence[Sequence[int]]) -> None:
        self.rows: dict[int, int] = {}
        """The row of each node."""
        self.ends = []
        """The first row after each stage."""
        for stage in stages:
            self._schedule(graph, stage)
            self.ends.append(len(self.rows))
        gates = self._gates(graph, [index for stage in stages for index in stage])
        instructions, weights = [], []
        rows: list[int] = []
        for index in self.rows:
            operation, sources, exact = graph.nodes[index]
            numbers = [rounded(number) for number in exact]
            first = len(rows)
            rows += [self.rows[source] for source in sources]
            if operation in (op.SUM, op.LAYER):
                weights += numbers[:-1]
                numbers = numbers[-1:]
            else:
                weights += [0.0] * len(sources)
            instructions.append((operation, first, len(rows), gates[index], *[*numbers, 0, 0][:2]))
        self.instructions = np.array(instructions, INSTRUCTION)
        self.terms = np.zeros(len(rows), TERM)
        self.terms["row"], self.terms["weight"] = rows, weights

    def _schedule(self, graph: Graph, wanted: Sequence[int]) -> None:
        stack = list(reversed(wanted))
        while stack:
            index = stack[-1]
            operands = _gated(graph, index) or graph.nodes[index].sources
            if missing := [source for source in operands if source not in self.rows]:
                stack += reversed(missing)
            else:
                self.rows.setdefault(stack.pop(), len(self.rows))

    def _gates(self, graph: Graph, results: Sequence[int]) -> dict[int, int]:
        """For each node, the row of a factor that multiplies every use of it, or -1."""
        gates = dict.fromkeys(results, -1)
        for index in reversed(self.rows):
            if gates[index] >= self.rows[index]:
                gates[index] = -1
            pair = _gated(graph, index)
            for source in graph.nodes[index].sources:
                gate = self.rows[pair[0]] if pair and source == pair[1] else gates[index]
                gates[source] = gate if gates.get(source, gate) == gate else -1
        return gates


def _gated(graph: Graph, index: int) -> tuple[int, int] | None:
    """The factors of a product, if the first is often zero and the second always defined."""
    operation, sources, _ = graph.nodes[index]
    if operation == op.PRODUCT:
        for gate, other in (sources, sources[::-1]):
            node = graph.nodes[gate]
            if node.operation == op.CLIP and node.numbers[0] == 0 and not graph.partial[other]:
                return gate, other
    return None


def rounded(number: Number) -> float:
    """The nearest float."""
    if isinstance(number, Fraction) and abs(number.numerator) >> 1000 > number.denominator:
        return np.inf if number > 0 else -np.inf
    return float(number)
