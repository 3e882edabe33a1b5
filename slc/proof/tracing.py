"""The `Arithmetic` that turns a model or a controller into expressions, to be bounded on sets."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from slc.algos.ops import Arithmetic, standardized
from slc.errors import ProofError
from slc.proof import expressions as scalar
from slc.proof import operations as op
from slc.proof.expressions import Expression, Graph

_LAYER_INPUTS = 8
"""A matrix with more rows or columns than this is taken for a layer of a network."""


def _operator(function: Callable[..., Expression]) -> tuple[Any, Any]:
    return (
        lambda self, other: self.tracer.each(function, self, other),
        lambda self, other: self.tracer.each(function, other, self),
    )


def _greater(a: Expression, b: Expression) -> Expression:
    return scalar.is_positive(a - b)


def _differs(a: Expression, b: Expression) -> Expression:
    return _greater(a, b) + _greater(b, a)


class Traced:
    """An array of expressions. Constants stay floats until something is computed from them."""

    __array_ufunc__ = None

    def __init__(self, tracer: "Tracer", items: Any) -> None:
        self.tracer, self.items = tracer, np.asarray(items)
        self.shape, self.ndim = self.items.shape, self.items.ndim

    __add__, __radd__ = _operator(operator.add)
    __sub__, __rsub__ = _operator(operator.sub)
    __mul__, __rmul__ = _operator(operator.mul)
    __truediv__, __rtruediv__ = _operator(operator.truediv)
    __gt__, __lt__ = _operator(_greater)
    __le__, __ge__ = _operator(lambda a, b: -_greater(a, b) + 1)
    __ne__ = _operator(_differs)[0]
    __eq__ = _operator(lambda a, b: -_differs(a, b) + 1)[0]
    __and__, __rand__ = _operator(lambda a, b: scalar.where(a, b, a.lifted(0)))
    __or__, __ror__ = _operator(lambda a, b: scalar.where(a, a.lifted(1), b))

    def __invert__(self) -> "Traced":
        return 1 - self

    def __neg__(self) -> "Traced":
        return self.tracer.each(operator.neg, self)

    def __matmul__(self, other: Any) -> "Traced":
        return self.tracer.linear(self, other, 0.0)

    def __rmatmul__(self, other: Any) -> "Traced":
        return self.tracer.linear(other, self, 0.0)

    def __getitem__(self, index: Any) -> "Traced":
        return Traced(self.tracer, self.items[index])

    def __len__(self) -> int:
        return len(self.items)

    def __bool__(self) -> NoReturn:
        raise ProofError("A Python `if` on the state cannot be proved about. Use xp.where.")


class Tracer:
    """Collects what is computed through `xp` in `graph`."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.xp = self._arithmetic()

    def row(self, expressions: Sequence[Expression]) -> Traced:
        """A batch of one."""
        return Traced(self, np.array([expressions], object))

    def flat(self, array: Any) -> list[Expression]:
        return list(self._expressions(array).ravel())

    def each(self, function: Callable[..., Expression], *arrays: Any) -> Traced:
        elementwise = np.frompyfunc(function, len(arrays), 1)
        with np.errstate(all="ignore"):
            return Traced(self, elementwise(*map(self._expressions, arrays)))

    def linear(self, x: Any, w: Any, b: Any) -> Traced:
        inputs, weights, bias = self._expressions(x), self._items(w), self._items(b)
        constant = object not in (weights.dtype, bias.dtype)
        if not (constant and weights.ndim == 2 and max(weights.shape) > _LAYER_INPUTS):
            return Traced(self, inputs @ self._expressions(w)) + b
        columns, biases = weights.T.tolist(), np.broadcast_to(bias, weights.shape[1:]).tolist()
        rows = [[item.node() for item in row] for row in inputs.reshape(-1, len(weights))]
        units = [
            self.graph.layer(row, *unit)
            for row in rows
            for unit in zip(columns, biases, strict=True)
        ]
        return Traced(self, np.array(units, object).reshape(*inputs.shape[:-1], -1))

    def _items(self, array: Any) -> np.ndarray:
        return self._asarray(array).items

    def _asarray(self, array: Any) -> Traced:
        return array if isinstance(array, Traced) else Traced(self, np.asarray(array, float))

    def _expressions(self, array: Any) -> np.ndarray:
        items = self._items(array)
        if items.dtype == object:
            return items
        with np.errstate(all="ignore"):
            return np.asarray(np.frompyfunc(self.graph.constant, 1, 1)(items), object)

    def _sum(self, x: Any, axis: int | None = None, keepdims: bool = False) -> Traced:
        items: Any = self._expressions(x)
        return Traced(self, items.sum(axis, keepdims=keepdims, initial=self.graph.constant(0)))

    def _arithmetic(self) -> Arithmetic:
        def lifted(function: Callable[..., Expression]) -> Callable[..., Traced]:
            return lambda *arrays: self.each(function, *arrays)

        def unary(operation: int, *numbers: float) -> Callable[..., Traced]:
            return lifted(lambda x: x.apply(operation, *numbers))

        def joined(join: Callable[..., np.ndarray]) -> Callable[..., Traced]:
            return lambda xs, axis=0: Traced(self, join([self._expressions(x) for x in xs], axis))

        def power(x: Any, exponent: float) -> Traced:
            return self.each(lambda item: scalar.power(item, float(exponent)), x)

        def mean(x: Traced, axis: int, keepdims: bool) -> Traced:
            return self._sum(x, axis, keepdims) / x.shape[axis]

        return Arithmetic(
            abs=unary(op.ABS),
            sign=lifted(lambda x: scalar.is_positive(x) - scalar.is_positive(-x)),
            sqrt=unary(op.POWER, 0.5),
            square=lifted(lambda x: x * x),
            power=power,
            exp=unary(op.EXP),
            log=unary(op.LOG),
            sin=lifted(lambda x: scalar.periodic(x, op.SIN)),
            cos=lifted(lambda x: scalar.periodic(x, op.COS)),
            tanh=unary(op.TANH),
            round=lifted(lambda x: scalar.whole(x, op.ROUND)),
            floor=lifted(lambda x: scalar.whole(x, op.FLOOR)),
            arctan2=lifted(scalar.arctan2),
            maximum=lifted(scalar.maximum),
            minimum=lifted(lambda a, b: -scalar.maximum(-a, -b)),
            clip=lifted(scalar.clip),
            where=lifted(scalar.where),
            sum=self._sum,
            stack=joined(np.stack),
            concatenate=joined(np.concatenate),
            reshape=lambda x, shape: Traced(self, self._items(x).reshape(shape)),
            asarray=self._asarray,
            relu=unary(op.CLIP, 0.0, math.inf),
            sigmoid=lifted(lambda x: (x * 0.5).apply(op.TANH) * 0.5 + 0.5),
            softplus=unary(op.SOFTPLUS),
            erf=unary(op.ERF),
            layer_norm=lambda x: standardized(x, mean, lambda v: power(v, -0.5)),
            linear=self.linear,
        )


def combination(weights: Sequence[Any], terms: Sequence[Expression]) -> Expression:
    return reduce(
        operator.add, (term * weight for term, weight in zip(terms, weights, strict=True))
    )
