"""Slopes: exact ones of programs, and differences of functions that have no program."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from slc.models.graph import Graph, Symbol, apply, is_number, times
from slc.models.program import Program, matrix_of, rebuilt

JUMPS = frozenset(("sign", "floor", "round", "below"))
"""The operations at which a function may jump. Their slope is the one beside the jump."""
_CAN_BE_SINGULAR = {"sqrt": 0, "log": 0, "power": 0, "exp": 0, "div": 1, "arctan2": 1}


def _unless_still(change: Any, slope: Any) -> Any:
    """sqrt(max(x, 0)) is flat for x < 0, although the root's own slope is infinite there."""
    return apply("below", 0.0, abs(change), change * slope, 0.0)


def _power(y: Any, a: Any, p: Any, da: Any, dp: Any) -> Any:
    slope = p * apply("power", a, p - 1)
    by_base = da * slope if type(p) is float and p >= 1 else _unless_still(da, slope)
    return by_base + dp * y * apply("log", a)


def _larger(a: Any, b: Any, da: Any, db: Any) -> Any:
    """At a corner, the mean of the slopes on its two sides."""
    if da is db:
        return da
    return apply("below", b, a, da, apply("below", a, b, db, 0.5 * (da + db)))


_RULES: dict[str, Callable[..., Any]] = {
    "add": lambda y, a, b, da, db: da + db,
    "sub": lambda y, a, b, da, db: da - db,
    "mul": lambda y, a, b, da, db: da * b + a * db,
    "div": lambda y, a, b, da, db: apply("div", da - y * db, b),
    "neg": lambda y, a, da: -da,
    "abs": lambda y, a, da: apply("sign", a) * da,
    "sqrt": lambda y, a, da: _unless_still(da, apply("div", 0.5, y)),
    "square": lambda y, a, da: 2 * a * da,
    "power": _power,
    "exp": lambda y, a, da: y * da,
    "log": lambda y, a, da: apply("div", da, a),
    "sin": lambda y, a, da: apply("cos", a) * da,
    "cos": lambda y, a, da: -apply("sin", a) * da,
    "tanh": lambda y, a, da: (1 - y * y) * da,
    "erf": lambda y, a, da: 2 / float(np.sqrt(np.pi)) * apply("exp", -(a * a)) * da,
    "arctan2": lambda y, a, b, da, db: apply("div", b * da - a * db, a * a + b * b),
    "maximum": lambda y, a, b, da, db: _larger(a, b, da, db),
    "minimum": lambda y, a, b, da, db: _larger(b, a, da, db),
    "below": lambda y, a, b, p, q, da, db, dp, dq: apply("below", a, b, dp, dq),
}


def slopes(
    program: Program, inputs: Sequence[Any], wanted: Sequence[int]
) -> tuple[list[Any], list[dict[int, Any]]]:
    """The outputs at these symbols or floats, and each one's slopes in the `wanted` inputs.

    A slope is keyed by its input's place in `wanted`, and left out where it is always zero.
    """
    values = {f"v{i}": v if type(v) is Symbol else float(v) for i, v in enumerate(inputs)}
    known: dict[Any, dict[int, Any]] = {f"v{i}": {k: 1.0} for k, i in enumerate(wanted)}
    none: dict[int, Any] = {}
    for name, (op, *names) in program.named_nodes():
        args = [values[a] if type(a) is str else a for a in names]
        values[name] = value = rebuilt(op, args)
        parts = [known.get(a, none) for a in names]
        keys = sorted(set().union(*parts))
        if op == "product":
            matrix = matrix_of(args).T
            known[name] = {k: times(matrix, [p.get(k, 0.0) for p in parts[1:]]) for k in keys}
        elif op == "item" or op in _RULES:
            found = (
                (k, parts[0][k][int(args[1])])
                if op == "item"
                else (k, _RULES[op](value, *args, *[p.get(k, 0.0) for p in parts]))
                for k in keys
            )
            known[name] = {k: slope for k, slope in found if not is_number(slope, 0)}
    outputs = [values[out] if isinstance(out, str) else out for out in program.outputs]
    return outputs, [known.get(out, none) for out in program.outputs]


def dense(rows: Sequence[dict[int, Any]], columns: int, dtype: type = float) -> np.ndarray:
    matrix: np.ndarray = np.full((len(rows), columns), 0.0, dtype)
    for i, row in enumerate(rows):
        for j, slope in row.items():
            matrix[i, j] = slope
    return matrix


def jumps_in(program: Program, inputs: int) -> bool:
    """Whether the outputs may jump as the first so many inputs change."""
    moving = {f"v{i}" for i in range(inputs)}
    for name, (op, *args) in program.named_nodes():
        if op in JUMPS and not moving.isdisjoint(args[:2]):
            return True
        if not moving.isdisjoint(args):
            moving.add(name)
    return False


def with_safe_branches(program: Program) -> Program:
    """The same function, with a harmless argument for each root or quotient in a branch not taken.

    Otherwise its NaN would spoil gradients, which TensorFlow and PyTorch multiply by zero there.
    """
    nodes = program.named_nodes()
    if not any(node[0] == "below" for _, node in nodes):
        return program
    only_if: dict[Any, frozenset[Any]] = dict.fromkeys(program.outputs, frozenset())
    for name, (op, *args) in reversed(nodes):
        for place, arg in enumerate(args):
            needs = only_if[name]
            if op == "below" and place >= 2:
                needs |= {(*args[:2], place == 2)}
            only_if[arg] = only_if.get(arg, needs) & needs
    graph, by_name = Graph(program.inputs), dict(nodes)
    values: dict[str, Any] = {symbol.name: symbol for symbol in graph.inputs}

    def value(name: Any) -> Any:
        if type(name) is str and name not in values:  # a condition that was worked out later
            make(name)
        return values[name] if type(name) is str else name

    def make(name: str) -> None:
        op, *names = by_name[name]
        args = list(map(value, names))
        if op in _CAN_BE_SINGULAR and type(args[place := _CAN_BE_SINGULAR[op]]) is Symbol:
            for a, b, holds in sorted(only_if[name], key=repr):
                sides = (args[place], 1.0) if holds else (1.0, args[place])
                args[place] = apply("below", value(a), value(b), *sides)
        values[name] = rebuilt(op, args)

    for name, _ in nodes:
        value(name)
    return Program.of(graph, list(map(value, program.outputs)))


def differences(
    function: Callable[[np.ndarray], np.ndarray], at: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """The Jacobian by central differences, with a step for each variable."""
    columns = []
    for i, step in enumerate(steps):
        above, below = at.copy(), at.copy()
        above[i], below[i] = at[i] + step, at[i] - step
        columns.append((function(above) - function(below)) / (above[i] - below[i]))
    return np.stack(columns, axis=1)
