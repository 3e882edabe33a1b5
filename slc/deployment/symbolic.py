"""`Arithmetic` on symbols, which turns one call of a controller into a graph.

A small array is its scalars, so that zeros and constants fold away. A wide one stays whole, in
these operations besides the graph's own:

    array(name, size)    table(bytes, size)    gather(*scalars)     vectors
    loop(body, size)     dense(body, size, table, bias)     matmul(a, b, rows, inner, columns)
    item(vector, index)  total(body, size)                          scalars

A body is a scalar expression in `element(vector)`, which stands for each element in turn.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from slc.algos.ops import Arithmetic, standardized
from slc.models import graph
from slc.models.graph import UNARY, Graph, Symbol, apply

WIDE = 16
"""From this size on, a vector is worked through in a loop."""
_WORTH_A_LOOP = 128
"""Products with more terms than this become loops."""


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return lambda a, b: _each(function, a, b), lambda a, b: _each(function, b, a)


class Cells:
    """An array of symbols and floats."""

    __array_ufunc__ = None

    def __init__(self, values: Any) -> None:
        self.values: np.ndarray = np.asarray(values, object)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, index: Any) -> "Cells":
        return Cells(self.values[index])

    def __neg__(self) -> "Cells":
        return _each(operator.neg, self)

    def __matmul__(self, other: Any) -> "Cells":
        return _linear(self, other, 0.0)

    def __rmatmul__(self, other: Any) -> "Cells":
        return _linear(other, self, 0.0)

    __add__, __radd__ = _both_ways(partial(apply, "add"))
    __sub__, __rsub__ = _both_ways(partial(apply, "sub"))
    __mul__, __rmul__ = _both_ways(partial(apply, "mul"))
    __truediv__, __rtruediv__ = _both_ways(partial(apply, "div"))
    __lt__, __gt__ = _both_ways(lambda a, b: apply("below", a, b, 1.0, 0.0))
    __ge__, __le__ = _both_ways(lambda a, b: apply("below", a, b, 0.0, 1.0))


def row_of(into: Graph, name: str, size: int) -> Cells:
    """A batch of one, whose row is the C array of this name."""
    return Cells(_items(into.symbol("array", (name, size)))[None])


def length(vector: Symbol) -> int:
    op, args = vector.op, vector.args
    if op == "dense":
        return length(args[3])
    return int(len(args) if op == "gather" else args[2] * args[4] if op == "matmul" else args[1])


def _values(x: Any) -> np.ndarray:
    return x.values if isinstance(x, Cells) else np.asarray(x, float).astype(object)


def _graph_of(*arrays: np.ndarray) -> Graph | None:
    return next((c.graph for array in arrays for c in array.flat if type(c) is Symbol), None)


def _items(vector: Symbol) -> np.ndarray:
    items = np.empty(length(vector), object)
    items[:] = [vector.graph.symbol("item", (vector, i)) for i in range(len(items))]
    return items


def _whole(cells: np.ndarray) -> Symbol | None:
    """The vector that these cells are all of, in order."""
    first = cells.flat[0]
    if type(first) is Symbol and first.op == "item" and length(first.args[0]) == cells.size:
        vector: Symbol = first.args[0]
        if all(map(operator.is_, cells.flat, _items(vector))):
            return vector
    return None


def _vector(into: Graph, cells: np.ndarray) -> Symbol:
    if _graph_of(cells) is None:
        return into.symbol("table", (cells.astype(float).tobytes(), cells.size))
    whole = _whole(cells)
    return into.symbol("gather", tuple(cells.flat)) if whole is None else whole


def _element(into: Graph, cells: np.ndarray) -> Any:
    """The body that gives these cells. Taking a loop's own body fuses it with what follows."""
    first = cells.flat[0]
    if all(c is first or (type(first) is float and graph.is_number(c, first)) for c in cells.flat):
        return first
    vector = _vector(into, cells)
    return vector.args[0] if vector.op == "loop" else into.symbol("element", (vector,))


def _each(function: Callable[..., Any], *operands: Any) -> Cells:
    arrays = np.broadcast_arrays(*map(_values, operands))
    shape, size = arrays[0].shape, arrays[0].size
    into = _graph_of(*arrays) if size >= WIDE else None
    if into is None or all(_whole(array) is None for array in arrays):
        return Cells(np.frompyfunc(function, len(arrays), 1)(*arrays))
    body = function(*(_element(into, array) for array in arrays))
    if type(body) is not Symbol:
        return Cells(np.full(shape, body))
    vector = body.args[0] if body.op == "element" else into.symbol("loop", (body, size))
    return Cells(_items(vector).reshape(shape))


def _total(cells: np.ndarray) -> Any:
    if cells.size >= WIDE and (vector := _whole(cells)) is not None:
        return vector.graph.symbol("total", (_element(vector.graph, cells), cells.size))
    return reduce(partial(apply, "add"), cells.flat, 0.0)


def _sum(x: Any, axis: int | None = None) -> Cells:
    values = _values(x).ravel() if axis is None else np.moveaxis(_values(x), axis, -1)
    sums = np.empty(values.shape[:-1], object)
    for index in np.ndindex(sums.shape):
        sums[index] = _total(values[index])
    return Cells(sums)


def _mean(x: Cells, axis: int, keepdims: bool) -> Cells:
    return Cells(np.expand_dims(_sum(x, axis).values, axis)) * (1 / x.shape[axis])


def _linear(x: Any, weight: Any, bias: Any) -> Cells:
    a, b = _values(x), _values(weight)
    into = _graph_of(a, b)
    if into is None:
        return Cells(_values(a.astype(float) @ b.astype(float))) + bias
    terms = _nonzero(a) @ _nonzero(b)
    inner, columns = a.shape[-1], b.shape[-1] if b.ndim > 1 else 1
    is_one_matrix, rows = b.size == inner * columns, a.size // inner
    if is_one_matrix and rows == 1 and _graph_of(b) is None:
        if inner >= WIDE > columns:
            sums = [_total((Cells(a.ravel()) * Cells(w)).values) for w in b.reshape(inner, -1).T]
            return Cells(np.array(sums, object).reshape(terms.shape)) + bias
        if columns >= WIDE and np.size(_values(bias)) in (1, columns):
            offsets = _vector(into, np.broadcast_to(_values(bias).ravel(), columns))
            layer = into.symbol("dense", (_element(into, a), inner, _vector(into, b), offsets))
            return Cells(_items(layer).reshape(terms.shape))
    if is_one_matrix and terms.sum() > max(_WORTH_A_LOOP, rows * inner * columns / 4):
        sides = (_vector(into, a), _vector(into, b), rows, inner, columns)
        return Cells(_items(into.symbol("matmul", sides)).reshape(terms.shape)) + bias
    return Cells(a @ b) + bias


def _nonzero(cells: np.ndarray) -> np.ndarray:
    flags = [type(cell) is Symbol or cell != 0 for cell in cells.ravel().tolist()]
    return np.array(flags, float).reshape(cells.shape)


def _joined(join: Callable[..., np.ndarray]) -> Callable[..., Cells]:
    def joined(parts: Sequence[Any], axis: int = 0) -> Cells:
        return Cells(join([_values(part) for part in parts], axis))

    return joined


def _operation(name: str) -> Callable[..., Cells]:
    return partial(_each, partial(apply, name))


def _clip(x: Any, low: Any, high: Any) -> Any:
    """Clipping twice to the same bounds is clipping once, so a bare core is its LQR's own code."""
    if type(x) is Symbol and x.op == "minimum" and graph.is_number(high, _constant_of(x)):
        inner = x.args[1]
        if inner.op == "maximum" and graph.is_number(low, _constant_of(inner)):
            return x
    return apply("minimum", apply("maximum", x, low), high)


def _constant_of(bound: Symbol) -> float:
    return bound.args[0] if type(bound.args[0]) is float else math.nan


def _softplus(x: Any) -> Any:
    return apply("maximum", x, 0.0) + apply("log", 1.0 + apply("exp", -abs(x)))


symbolic_ops = Arithmetic(
    **{name: _operation(name) for name in (*UNARY, *graph.BINARY)},
    clip=partial(_each, _clip),
    where=partial(_each, graph.where),
    sum=_sum,
    stack=_joined(np.stack),
    concatenate=_joined(np.concatenate),
    reshape=lambda x, shape: Cells(_values(x).reshape(shape)),
    asarray=lambda x: Cells(_values(x)),
    relu=partial(_each, lambda x: apply("maximum", x, 0.0)),
    sigmoid=partial(_each, lambda x: 0.5 + 0.5 * apply("tanh", 0.5 * x)),
    softplus=partial(_each, _softplus),
    layer_norm=lambda x: standardized(x, _mean, lambda v: 1.0 / _operation("sqrt")(v)),
    linear=_linear,
    pi=math.pi,
)
