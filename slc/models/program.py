"""A finished graph: a list of operations that runs over any `xp`, or on Python floats."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slc.algos.ops import Arithmetic, Array, numpy_ops
from slc.models.graph import BINARY, UNARY, Graph, Symbol, apply, operations, times

Node = tuple[Any, ...]
"""An operation, then its arguments: floats, names of earlier nodes, or a matrix as bytes."""

_NUMPY = operations(numpy_ops)
_FEW_ROWS = 12
"""Up to this many rows, Python's floats are quicker than NumPy."""
_SMALL_MATRIX, _DEEPEST = 100, 30
_TEXT = {name: name + "({0})" for name in UNARY} | {name: name + "({0}, {1})" for name in BINARY}
_TEXT |= {
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "({0} * {1})",
    "div": "({0} / {1})",
    "neg": "(-{0})",
    "below": "({2} if {0} < {1} else {3})",
    "item": "{0}[{1}]",
}
_PYTHON = _TEXT | {
    "square": "({0} * {0})",
    "sign": "(1.0 if {0} > 0.0 else -1.0 if {0} < 0.0 else {0})",
    "sqrt": "(sqrt({0}) if {0} >= 0.0 else nan)",
    "floor": "({0} // 1.0)",
    "round": "round({0}, 0)",
    "power": "pow({0}, {1})",
    "arctan2": "atan2({0}, {1})",
    "maximum": "({0} if {0} > {1} or {0} != {0} else {1})",
    "minimum": "({0} if {0} < {1} or {0} != {0} else {1})",
}
_REPEATS_ARGUMENTS = frozenset(("square", "sign", "sqrt", "maximum", "minimum", "product"))
_WANTS_ARRAYS = {"below": (2, 3), "arctan2": (0, 1), "maximum": (0, 1), "minimum": (0, 1)}


@dataclass(frozen=True)
class Program:
    """The inputs are named v0, v1 and so on, and the nodes' names follow theirs."""

    inputs: int
    nodes: tuple[Node, ...]
    outputs: tuple[str | float, ...]

    @classmethod
    def of(cls, graph: Graph, outputs: Sequence[Any]) -> "Program":
        """These symbols and numbers as a function of the graph's inputs."""
        needed = {out.index for out in outputs if type(out) is Symbol}
        used = []
        for symbol in reversed(graph.symbols.values()):
            if symbol.index in needed and symbol.op != "input":
                used.append(symbol)
                needed.update([a.index for a in symbol.args if type(a) is Symbol])
        used.reverse()
        names = {s.index: f"v{i}" for i, s in enumerate([*graph.inputs, *used])}
        return cls(
            len(graph.inputs),
            tuple(
                (s.op, *[names[a.index] if type(a) is Symbol else a for a in s.args]) for s in used
            ),
            tuple(names[out.index] if type(out) is Symbol else float(out) for out in outputs),
        )

    @classmethod
    def build(cls, function: Callable[..., Sequence[Any]], *sizes: int) -> "Program":
        """A function of lists of symbols, of these lengths."""
        graph, ends = Graph(sum(sizes)), np.cumsum([0, *sizes])
        lists = (graph.inputs[ends[i] : ends[i + 1]] for i in range(len(sizes)))
        return cls.of(graph, function(*lists))

    def named_nodes(self) -> list[tuple[str, Node]]:
        return [(f"v{i}", node) for i, node in enumerate(self.nodes, self.inputs)]

    def on_symbols(self, inputs: Sequence[Any]) -> list[Any]:
        """The program as part of another graph. Inputs that are floats are folded in."""
        values = {f"v{i}": v if type(v) is Symbol else float(v) for i, v in enumerate(inputs)}
        for name, (op, *args) in self.named_nodes():
            values[name] = rebuilt(op, [values[a] if type(a) is str else a for a in args])
        return [values[out] if isinstance(out, str) else out for out in self.outputs]

    def run(self, inputs: Sequence[Array], xp: Arithmetic) -> list[Array]:
        """Each input is a column of a batch. An output that is constant is a float."""
        slots, arrays, steps, outputs = self._plan
        values = [*inputs, *slots]
        for slot in arrays:
            values[slot] = xp.asarray(values[slot])
        table = _NUMPY if xp is numpy_ops else operations(xp)
        for op, out, a, b, rest in steps:
            if b is None:
                values[out] = table[op](values[a])
            elif rest:
                values[out] = table[op](values[a], values[b], *[values[c] for c in rest])
            else:
                values[out] = table[op](values[a], values[b])
        return [values[slot] for slot in outputs]

    def on_blocks(self, blocks: list[Array], more: list[Array], xp: Arithmetic) -> list[Array]:
        """`run` on the columns of these batches, and then on `more`. Each output is a column."""
        columns = [block[:, i] for block in blocks for i in range(block.shape[1])]
        outputs = self.run([*columns, *more], xp)
        return [0.0 * columns[0] + out if type(out) is float else out for out in outputs]

    def on_columns(self, *blocks: np.ndarray) -> np.ndarray:
        """Outputs from inputs, with a row for each variable and a column for each case."""
        cases = blocks[0].shape[1]
        if 0 < cases <= _FEW_ROWS and (len(self.nodes) < 300 or "_compiled" in vars(self)):
            return np.array([self.on_floats(case) for case in np.concatenate(blocks).T.tolist()]).T
        return self._on_arrays([row for block in blocks for row in block], cases)

    def _on_arrays(self, rows: Sequence[np.ndarray], cases: int) -> np.ndarray:
        result = np.empty((len(self.outputs), cases))
        with np.errstate(all="ignore"):
            for i, value in enumerate(self.run(rows, numpy_ops)):
                result[i] = value
        return result

    def on_floats(self, inputs: Sequence[float]) -> list[float]:
        try:
            return self._compiled(inputs)
        except (ArithmeticError, ValueError):  # where NumPy gives an infinity or NaN
            return list(self._on_arrays(list(np.array(inputs)[:, None]), 1)[:, 0].tolist())

    @cached_property
    def _plan(self) -> tuple[list[Any], list[int], list[tuple[Any, ...]], list[int]]:
        """Steps on numbered slots. A slot is used again once its value is no longer needed."""
        last_use = {a: i for i, node in enumerate(self.nodes) for a in node[1:] if type(a) is str}
        last_use |= {out: -1 for out in self.outputs if isinstance(out, str)}
        place = {f"v{i}": i for i in range(self.inputs)}
        slots: list[Any] = []
        arrays, steps, free = [], [], []

        def slot(value: Any, as_array: bool = False) -> int:
            if type(value) is str:
                return place[value]
            slots.append(np.array(value) if as_array else value)
            if as_array:
                arrays.append(self.inputs + len(slots) - 1)
            return self.inputs + len(slots) - 1

        for i, (name, (op, *args)) in enumerate(self.named_nodes()):
            if op == "product":
                at = [slot(matrix_of(args), True), *map(slot, args[1:])]
            elif op == "item":
                at = [slot(args[0]), slot(int(args[1]))]
            else:
                at = [slot(a, k in _WANTS_ARRAYS.get(op, ())) for k, a in enumerate(args)]
            free += [place[a] for a in dict.fromkeys(args) if last_use.get(a) == i]
            place[name] = free.pop() if free else slot(None)
            steps.append((op, place[name], at[0], at[1] if len(at) > 1 else None, at[2:]))
        return slots, arrays, steps, [slot(out) for out in self.outputs]

    @cached_property
    def _compiled(self) -> Callable[[Sequence[float]], list[float]]:
        inputs = [f"v{i}" for i in range(self.inputs)]
        lines, outputs, matrices = self._statements(inputs, _PYTHON)
        body = [f"{', '.join(inputs)}, = inputs", *lines, f"return [{', '.join(outputs)}]"]
        scope: dict[str, Any] = vars(math) | matrices
        exec("\n ".join(["def run(inputs):", *body]), scope)
        run: Callable[[Sequence[float]], list[float]] = scope["run"]
        return run

    def text(self, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        """The equations, for reading."""
        lines, values, matrices = self._statements(inputs, _TEXT)
        given = [f"{name} = {matrix.tolist()}" for name, matrix in matrices.items()]
        results = [f"{name} = {value}" for name, value in zip(outputs, values, strict=True)]
        return "\n".join(re.sub(r"= \((.*)\)$", r"= \1", line) for line in given + lines + results)

    def _statements(
        self, inputs: Sequence[str], forms: Mapping[str, str]
    ) -> tuple[list[str], list[str], dict[str, np.ndarray]]:
        """Assignments, the outputs' expressions, and matrices. What is used once is inlined."""
        uses = Counter(self.outputs)
        for op, *args in self.nodes:
            uses.update(args * 2 if forms is _PYTHON and op in _REPEATS_ARGUMENTS else args)
        text = {f"v{i}": name for i, name in enumerate(inputs)}
        depth: dict[Any, int] = {}
        lines, matrices = [], {}
        for name, (op, *args) in self.named_nodes():
            parts = [text[a] if type(a) is str else repr(a) for a in args if type(a) is not bytes]
            if op == "item":
                value = forms[op].format(parts[0], int(args[1]))
            elif op != "product":
                value = forms[op].format(*parts)
            elif (matrix := matrix_of(args).T).size <= _SMALL_MATRIX:
                rows = (zip(row, parts, strict=True) for row in matrix.tolist())
                sums = (" + ".join(f"{w!r} * {part}" for w, part in row) for row in rows)
                value = f"[{', '.join(sums)}]"
            else:
                matrices[f"M{name}"] = matrix
                value = f"(M{name} @ [{', '.join(parts)}]).tolist()"
            nesting = 1 + max(depth.get(a, 0) for a in args)
            if uses[name] == 1 and nesting < _DEEPEST:
                text[name], depth[name] = value, nesting
            else:
                text[name] = name
                lines.append(f"{name} = {value}")
        return lines, [text[o] if isinstance(o, str) else repr(o) for o in self.outputs], matrices

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.inputs, self.nodes, self.outputs)

    def to_json(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if type(value) is bytes:
                return np.frombuffer(value).tolist()
            return value if type(value) is str or math.isfinite(value) else repr(value)

        nodes = [list(map(plain, node)) for node in self.nodes]
        return {"inputs": self.inputs, "nodes": nodes, "outputs": list(map(plain, self.outputs))}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Program":
        """Only known operations, numbers and earlier names get through, so no text is ever run."""
        inputs = int(data["inputs"])
        nodes: list[Node] = []

        def argument(value: Any) -> Any:
            if isinstance(value, list):
                return np.array(value, float).tobytes()
            if isinstance(value, str) and re.fullmatch("v(0|[1-9][0-9]*)", value):
                if int(value[1:]) >= inputs + len(nodes):
                    raise ValueError(f"{value} is used before it is defined")
                return value
            return float(value)

        for op, *args in data["nodes"]:
            if op not in _NUMPY:
                raise ValueError(f"unknown operation {op!r}")
            nodes.append((op, *map(argument, args)))
        return cls(inputs, tuple(nodes), tuple(map(argument, data["outputs"])))


def matrix_of(args: Sequence[Any]) -> np.ndarray:
    """The matrix of a product, with a row for each of its other arguments."""
    return np.frombuffer(args[0]).reshape(len(args) - 1, -1)


def rebuilt(op: str, args: Sequence[Any]) -> Any:
    """A program's operation on symbols. A product gives a list of them."""
    if op == "product":
        return times(matrix_of(args).T, args[1:], whole=True)
    return args[0][int(args[1])] if op == "item" else apply(op, *args)
