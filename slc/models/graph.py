"""Scalar expressions, built by ordinary arithmetic on symbols.

Constants stay Python floats, so they fold by themselves, and an expression that is built twice is
one symbol. Every operation is one that `Arithmetic` supplies.
"""

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from slc.algos.ops import Arithmetic, numpy_ops

Scalar: TypeAlias = "Symbol | float"
MAX_NODES = 200_000
UNARY = ("abs", "sign", "sqrt", "square", "exp", "log", "sin", "cos", "tanh", "erf")
UNARY += ("floor", "round")  # type: ignore[assignment]
BINARY = ("power", "arctan2", "maximum", "minimum")
_COMMUTATIVE = frozenset(("add", "mul", "maximum", "minimum"))
_WORTH_A_PRODUCT = 200


class TraceError(Exception):
    """A function did something that no expression can stand for."""


def operations(xp: Arithmetic) -> dict[str, Callable[..., Any]]:
    """What each operation of a graph means."""
    return {name: getattr(xp, name) for name in (*UNARY, *BINARY)} | {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "div": operator.truediv,
        "neg": operator.neg,
        "below": lambda a, b, then, otherwise: xp.where(a < b, then, otherwise),
        "product": lambda matrix, *columns: xp.stack(columns, -1) @ matrix,
        "item": lambda product, index: product[:, index],
    }


_ON_NUMBERS = operations(numpy_ops)


class Graph:
    """The symbols made so far, each after those that it is made from."""

    def __init__(self, inputs: int) -> None:
        self.symbols: dict[tuple[Any, ...], Symbol] = {}
        self.inputs = [self.symbol("input", (float(i),)) for i in range(inputs)]
        self.decide: Callable[[Symbol], bool] | None = None
        """Answers an `if` on a symbol."""

    def symbol(self, op: str, args: tuple[Any, ...]) -> "Symbol":
        key = (op, *[a.name if type(a) is Symbol else a for a in args])
        found = self.symbols.get(key)
        if found is None:
            if len(self.symbols) >= MAX_NODES:
                raise TraceError(f"it takes more than {MAX_NODES:,} operations")
            found = self.symbols[key] = Symbol(self, len(self.symbols), op, args)
        return found


def apply(op: str, *args: Any) -> Any:
    """One operation on symbols and floats, in its simplest form."""
    for symbol in args:
        if type(symbol) is Symbol:
            break
    else:
        with np.errstate(all="ignore"):
            value = float(_ON_NUMBERS[op](*map(np.float64, args)))
        return value if value == value else math.nan
    if op in _COMMUTATIVE:
        a, b = args
        if type(b) is not Symbol or (type(a) is Symbol and a.index > b.index):
            args = b, a
    rule = _RULES.get(op)
    simpler = rule(*args) if rule else None
    return symbol.graph.symbol(op, args) if simpler is None else simpler


def is_number(value: Any, number: float) -> bool:
    return type(value) is not Symbol and value == number


def _is(value: Any, op: str) -> bool:
    return type(value) is Symbol and value.op == op


def _add(a: Any, b: Any) -> Any:
    if is_number(a, 0):
        return b
    if _is(b, "neg"):
        return a - b.args[0]
    return b - a.args[0] if _is(a, "neg") else None


def _sub(a: Any, b: Any) -> Any:
    if a is b:
        return 0.0
    if is_number(b, 0):
        return a
    if is_number(a, 0):
        return -b
    return a + b.args[0] if _is(b, "neg") else None


def _mul(a: Any, b: Any) -> Any:
    if type(a) is Symbol:
        return apply("square", a) if a is b else None
    if a in (0, 1, -1):
        return 0.0 if a == 0 else b if a == 1 else -b
    if b.op == "mul" and type(b.args[0]) is float:
        return (a * b.args[0]) * b.args[1]
    return -a * b.args[0] if b.op == "neg" else None


def _neg(a: Any) -> Any:
    if a.op == "mul" and type(a.args[0]) is float:
        return -a.args[0] * a.args[1]
    return a.args[0] if a.op == "neg" else None


def _power(a: Any, p: Any) -> Any:
    if type(p) is Symbol:
        return None if type(a) is Symbol else apply("exp", p * apply("log", a))
    if p == 0.5:
        return apply("sqrt", a)
    if p not in range(-4, 5):
        return None
    if p <= 0:
        return 1 / a**-p if p else 1.0
    return apply("square", a ** (p / 2)) if p % 2 == 0 else a * a ** (p - 1)


def _below(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    if type(a) is not Symbol and type(b) is not Symbol:
        return then if a < b else otherwise
    same = then is otherwise or (type(then) is float and is_number(otherwise, then))
    return otherwise if same or a is b else None


_RULES: dict[str, Callable[..., Any]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": lambda a, b: a if is_number(b, 1) else 0.0 if is_number(a, 0) else None,
    "neg": _neg,
    "power": _power,
    "below": _below,
    "maximum": lambda a, b: b if a is b or is_number(a, -math.inf) else None,
    "minimum": lambda a, b: b if a is b or is_number(a, math.inf) else None,
}


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    """A truth value is a number: 1 or 0 from a comparison, and true wherever it is not 0."""
    if _is(condition, "below") and Symbol not in map(type, condition.args[2:]):
        a, b, *values = condition.args
        return apply("below", a, b, *(then if value else otherwise for value in values))
    return apply("below", 0.0, abs(condition), then, otherwise)


def times(matrix: np.ndarray, vector: Sequence[Any], whole: bool = False) -> list[Any]:
    """matrix @ vector. It stays one operation if it is large and dense, or must be `whole`."""
    unknown = np.array([type(entry) is Symbol for entry in vector], bool)
    known = matrix[:, ~unknown] @ np.array([v for v in vector if type(v) is not Symbol], float)
    sums, matrix = known.tolist(), matrix[:, unknown]
    symbols = [entry for entry in vector if type(entry) is Symbol]
    terms = np.count_nonzero(matrix)
    if terms and (whole or terms > max(_WORTH_A_PRODUCT, 4 * len(matrix))):
        graph = symbols[0].graph
        product = graph.symbol("product", (matrix.T.astype(float).tobytes(), *symbols))
        return [graph.symbol("item", (product, float(i))) + rest for i, rest in enumerate(sums)]
    for i, j in zip(*np.nonzero(matrix), strict=True):
        sums[i] = sums[i] + float(matrix[i, j]) * symbols[j]
    return list(sums)


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def forward(self: "Symbol", other: Any) -> Any:
        if type(other) is Symbol or type(other) is float:
            return function(self, other)
        return function(self, float(other)) if isinstance(other, _NUMBERS) else NotImplemented

    def reflected(self: "Symbol", other: Any) -> Any:
        if type(other) is Symbol or type(other) is float:
            return function(other, self)
        return function(float(other), self) if isinstance(other, _NUMBERS) else NotImplemented

    return forward, reflected


_NUMBERS = (float, int, np.bool_, numbers.Real)


class Symbol:
    """A number that depends on a graph's inputs."""

    __slots__ = ("args", "graph", "index", "name", "op")
    __array_ufunc__: Any

    def __init__(self, graph: Graph, index: int, op: str, args: tuple[Any, ...]) -> None:
        self.graph, self.index, self.name, self.op, self.args = graph, index, f"v{index}", op, args

    __add__, __radd__ = _both_ways(lambda a, b: apply("add", a, b))
    __sub__, __rsub__ = _both_ways(lambda a, b: apply("sub", a, b))
    __mul__, __rmul__ = _both_ways(lambda a, b: apply("mul", a, b))
    __truediv__, __rtruediv__ = _both_ways(lambda a, b: apply("div", a, b))
    __pow__, __rpow__ = _both_ways(lambda a, b: apply("power", a, b))
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: apply("floor", a / b))
    __mod__, __rmod__ = _both_ways(lambda a, b: a - b * (a // b))
    __lt__, __gt__ = _both_ways(lambda a, b: apply("below", a, b, 1.0, 0.0))
    __ge__, __le__ = _both_ways(lambda a, b: apply("below", a, b, 0.0, 1.0))
    __eq__ = _both_ways(lambda a, b: where(a - b, 0.0, 1.0))[0]
    __ne__ = _both_ways(lambda a, b: where(a - b, 1.0, 0.0))[0]
    __and__, __rand__ = _both_ways(lambda a, b: where(a, where(b, 1.0, 0.0), 0.0))
    __or__, __ror__ = _both_ways(lambda a, b: where(a, 1.0, where(b, 1.0, 0.0)))

    def __invert__(self) -> Any:
        return where(self, 0.0, 1.0)

    def __neg__(self) -> Any:
        return apply("neg", self)

    def __abs__(self) -> Any:
        return apply("abs", self)

    def __round__(self, digits: int | None = None) -> Any:
        unit = 10.0 ** (digits or 0)
        return apply("round", self * unit) / unit

    def __bool__(self) -> bool:
        assert self.graph.decide is not None
        return self.graph.decide(self)

    def _needs_a_value(self) -> NoReturn:
        raise TraceError("it needs the plain value of a state, an input or a parameter")

    __float__ = __int__ = __index__ = __hash__ = __str__ = _needs_a_value

    def itself(self, *_: object) -> "Symbol":
        return self

    __pos__ = __copy__ = __deepcopy__ = item = copy = squeeze = conjugate = itself
    real = property(itself)
    shape, ndim, size = (), 0, 1


numbers.Real.register(Symbol)
