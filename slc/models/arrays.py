"""NumPy's and `math`'s functions, for symbols and arrays of them."""

import builtins
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from slc.models import matrices
from slc.models.graph import BINARY, UNARY, Symbol, TraceError, apply, is_number, times, where


def _truncated(x: Any) -> Any:
    return apply("sign", x) * apply("floor", abs(x))


def _log_add_exp(a: Any, b: Any) -> Any:
    return apply("maximum", a, b) + apply("log", 1 + apply("exp", -abs(a - b)))


def _expm1(x: Any) -> Any:
    return apply("tanh", x / 2) * (apply("exp", x) + 1)  # exp(x) - 1 would cancel near zero


_ELEMENTWISE: dict[str, Callable[..., Any]] = {op: partial(apply, op) for op in (*UNARY, *BINARY)}
_ELEMENTWISE |= {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": partial(apply, "div"),
    "negative": operator.neg,
    "positive": operator.pos,
    "conjugate": operator.pos,
    "reciprocal": partial(apply, "div", 1.0),
    "remainder": operator.mod,
    "floor_divide": operator.floordiv,
    "fmod": lambda a, b: a - b * _truncated(a / b),
    "ceil": lambda x: -apply("floor", -x),
    "trunc": _truncated,
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "arctan": lambda x: apply("arctan2", x, 1.0),
    "arcsin": lambda x: apply("arctan2", x, apply("sqrt", 1 - x * x)),
    "arccos": lambda x: apply("arctan2", apply("sqrt", 1 - x * x), x),
    "sinh": lambda x: apply("tanh", x) * _ELEMENTWISE["cosh"](x),
    "cosh": lambda x: (apply("exp", x) + apply("exp", -x)) / 2,
    "arcsinh": lambda x: apply("log", x + apply("sqrt", x * x + 1)),
    "arccosh": lambda x: apply("log", x + apply("sqrt", x * x - 1)),
    "arctanh": lambda x: apply("log", (1 + x) / (1 - x)) / 2,
    "exp2": lambda x: 2.0**x,
    "expm1": _expm1,
    "log2": lambda x: apply("log", x) / math.log(2),
    "log10": lambda x: apply("log", x) / math.log(10),
    "log1p": lambda x: apply("log", 1 + x),
    "logaddexp": _log_add_exp,
    "expit": lambda x: 0.5 + 0.5 * apply("tanh", 0.5 * x),
    "erfc": lambda x: 1 - apply("erf", x),
    "cbrt": lambda x: apply("sign", x) * abs(x) ** (1 / 3),
    "hypot": lambda *sides: apply("sqrt", sum(side * side for side in sides)),
    "copysign": lambda a, b: apply("below", b, 0.0, -abs(a), abs(a)),
    "heaviside": lambda x, tie: apply("below", x, 0.0, 0.0, apply("below", 0.0, x, 1.0, tie)),
    "radians": lambda x: x * (math.pi / 180),
    "degrees": lambda x: x * (180 / math.pi),
    "clip": lambda x, low, high: apply("minimum", apply("maximum", x, low), high),
    "isfinite": lambda x: abs(x) < math.inf,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "logical_and": lambda a, b: where(a, where(b, 1.0, 0.0), 0.0),
    "logical_or": lambda a, b: where(a, 1.0, where(b, 1.0, 0.0)),
    "logical_not": lambda x: where(x, 0.0, 1.0),
}
_SYNONYMS = {
    "absolute": "abs",
    "fabs": "abs",
    "rint": "round",
    "float_power": "power",
    "pow": "power",
    "fmax": "maximum",
    "fmin": "minimum",
    "deg2rad": "radians",
    "rad2deg": "degrees",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "invert": "logical_not",
} | {"a" + name[3:]: name for name in _ELEMENTWISE if name.startswith("arc")}
_ELEMENTWISE |= {name: _ELEMENTWISE[same] for name, same in _SYNONYMS.items()}


def has_symbols(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == object and Symbol in map(type, np.asarray(value).ravel().tolist())
    if isinstance(value, list | tuple):
        return any(map(has_symbols, value))
    return type(value) is Symbol


def plain(value: Any) -> Any:
    """Something with no symbols in it, as NumPy would have had it."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        numbers = np.array(value, float)
        return numbers.view(np.matrix) if isinstance(value, np.matrix) else numbers
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value.dtype.type if value is Float or value is Int else value


def writable(value: Any) -> Any:
    """A result as an array that symbols can be written into, unless it holds indices or flags."""
    if type(value) in (list, tuple):
        return type(value)(map(writable, value))
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fO":
        return value
    entries = np.asarray(value, object)
    return entries.view(np.matrix if isinstance(value, np.matrix) else SymbolArray)


def _each(function: Callable[..., Any], inputs: int) -> np.ufunc:
    def on_scalars(*values: Any) -> Any:
        return function(*[v if type(v) is Symbol else float(v) for v in values])

    return np.frompyfunc(on_scalars, inputs, 1)


def _objects(value: Any) -> np.ndarray:
    return np.asarray(value, object)


def _ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **rest: Any) -> Any:
    name = ufunc.__name__
    if not has_symbols(inputs) and method != "at":
        result = getattr(ufunc, method)(*plain(inputs), **{k: plain(v) for k, v in rest.items()})
    elif name == "matmul":
        result = _matmul(*inputs)
    elif name.endswith("(vectorized)"):
        result = ufunc(*map(_objects, inputs))
    elif name not in _ELEMENTWISE or rest.get("where", True) is not True or method == "at":
        raise TraceError(f"slc has no equation for this use of {name}")
    elif method == "__call__" and all(type(v) is Symbol or isinstance(v, float) for v in inputs):
        result = _ELEMENTWISE[name](*[v if type(v) is Symbol else float(v) for v in inputs])
    else:
        rest.pop("dtype", None)
        result = getattr(_each(_ELEMENTWISE[name], ufunc.nin), method)(
            *map(_objects, inputs), **rest
        )
    if isinstance(out, tuple):
        out[0][...] = result
        return out[0]
    if any(isinstance(value, np.matrix) for value in inputs):
        result = np.atleast_2d(result).view(np.matrix)
    return writable(result)


def _matmul(a: Any, b: Any) -> Any:
    a, b = _objects(a), _objects(b)
    if a.ndim == 2 and b.shape in ((a.shape[1],), (a.shape[1], 1)) and not has_symbols(a):
        return _objects(times(a.astype(float), b.ravel().tolist())).reshape(-1, *b.shape[1:])
    if a.ndim == 1 and b.ndim == 2 and not has_symbols(b):
        return _matmul(b.T, a)
    return a @ b


def _dot(a: Any, b: Any) -> Any:
    simple = np.ndim(a) in (1, 2) and np.ndim(b) in (1, 2)
    return _ufunc(None, np.matmul, "__call__", a, b) if simple else np.dot(_objects(a), _objects(b))


Symbol.__array_ufunc__ = _ufunc


class SymbolArray(np.ndarray):
    """An array of symbols and floats."""

    __array_ufunc__ = _ufunc
    dot = _dot  # type: ignore[assignment]

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        if np.dtype(plain(dtype)).kind in "fO":
            return self.copy()
        return np.trunc(self) if has_symbols(self) else plain(self).astype(plain(dtype))

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(_mask(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        key = _mask(key)
        if isinstance(value, np.ndarray) and not isinstance(self[key], np.ndarray):
            value = value.item()  # an array of objects would hold the array itself
        super().__setitem__(key, value)


def _mask(key: Any) -> Any:
    """x[x < 0] is an `if` on each entry."""
    if not isinstance(key, SymbolArray):
        return key
    entries = key.ravel().tolist()
    if any(type(e) is Symbol and e.op != "below" for e in entries):
        raise TraceError("it picks from an array by an index that depends on the state")
    return np.reshape(list(map(bool, entries)), key.shape)


class _StandsFor(type):
    kinds: tuple[type, ...]

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.kinds)


class Float(metaclass=_StandsFor):
    """`float`, for a function that is being traced."""

    kinds, dtype = (float, Symbol), np.dtype(float)

    def __new__(cls, value: Any = 0.0) -> Any:
        if isinstance(value, np.ndarray | list | tuple):
            return _array(value) if np.size(value) > 1 else cls(_objects(value).item())
        return value if type(value) is Symbol else float(value)


class Int(metaclass=_StandsFor):
    """`int`, likewise."""

    kinds, dtype = (int,), np.dtype(int)

    def __new__(cls, value: Any = 0) -> Any:
        return _truncated(Float(value)) if has_symbols(value) else int(value)


def _array(value: Any, dtype: Any = float, **keywords: Any) -> Any:
    array = np.array(value, object, **keywords).view(SymbolArray)
    if any(isinstance(entry, np.ndarray | list) for entry in array.ravel().tolist()):
        raise TraceError("it makes an array from parts of different shapes")
    return array if np.dtype(plain(dtype)).kind in "fO" else array.astype(dtype)


def _interp(x: Any, knots: Any, values: Any, left: Any = None, right: Any = None) -> Any:
    """A sum of ramps, which has no branches."""
    knots, values = (list(map(Float, _objects(table).tolist())) for table in (knots, values))

    def ramps(x: Any) -> Any:
        total = values[0]
        for (x0, x1), (y0, y1) in zip(pairwise(knots), pairwise(values), strict=True):
            if is_number(x1 - x0, 0):
                total = total + (y1 - y0) * (x >= x1)
            else:
                total = total + (y1 - y0) / (x1 - x0) * (_ELEMENTWISE["clip"](x, x0, x1) - x0)
        return total

    x, result = writable(_objects(x)), _each(ramps, 1)(_objects(x))
    result = result if left is None else _where(x < knots[0], left, result)
    return result if right is None else _where(x > knots[-1], right, result)


def _where(*arguments: Any) -> Any:
    return _each(where, 3)(*map(_objects, arguments))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = next((bound for bound in (a_min, min) if bound is not None), -math.inf)
    high = next((bound for bound in (a_max, max) if bound is not None), math.inf)
    return _each(_ELEMENTWISE["clip"], 3)(*map(_objects, (a, low, high)))


def _norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    x = writable(_objects(x))
    if ord is None or (ord == 2 and x.ndim == 1):
        return np.sqrt(np.sum(x * x, axis))
    if x.ndim != 1 or ord not in (1, math.inf):
        raise TraceError("slc has no equation for this norm")
    return np.sum(abs(x)) if ord == 1 else np.max(abs(x))


def _extreme(op: str, usual: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, **keywords: Any) -> Any:
        items = list(values[0] if len(values) == 1 else values)
        if keywords or not has_symbols(items):
            return usual(items, **keywords)
        return reduce(partial(apply, op), map(Float, items))

    return extreme


def _log(x: Any, base: Any = math.e) -> Any:
    return apply("log", Float(x)) / apply("log", Float(base))


def _on_scalars(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(Float, values))


BUILTINS = {"float": Float, "int": Int, "max": _extreme("maximum", builtins.max)}
BUILTINS["min"] = _extreme("minimum", builtins.min)

_REPLACED: dict[Any, Callable[..., Any]] = {
    function: _on_scalars(_ELEMENTWISE[name])
    for name, function in vars(math).items()
    if name in _ELEMENTWISE and name != "remainder"
}
_REPLACED |= {
    math.log: _log,
    math.fsum: sum,
    math.remainder: lambda a, b: a - b * round(a / b),
    np.array: _array,
    np.asarray: partial(_array, copy=None),
    np.asanyarray: partial(_array, copy=None),
    np.matrix: lambda value, dtype=None: np.atleast_2d(_array(value)).view(np.matrix),
    np.full: lambda shape, value, dtype=None: np.full(shape, _objects(value), object),
    np.where: _where,
    np.clip: _clip,
    np.interp: _interp,
    np.dot: _dot,
    np.round: lambda x, decimals=0: np.rint(x * 10.0**decimals) / 10.0**decimals,
    np.sinc: lambda x: _where(x, np.sin(math.pi * x) / (math.pi * x), 1.0),
    np.linalg.norm: _norm,
    np.linalg.solve: lambda a, b: matrices.solve(_objects(a), _objects(b)),
    np.linalg.inv: lambda a: matrices.solve(_objects(a), _objects(np.eye(len(a)))).view(type(a)),
    np.linalg.det: lambda a: matrices.determinant(_objects(a).tolist()),
}
_SCIPY = {"solve": np.linalg.solve, "inv": np.linalg.inv, "norm": np.linalg.norm}


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """A library's function, on arguments that may hold symbols."""
    if not has_symbols([*args, *keywords.values()]) and "out" not in keywords:
        result = function(*plain(args), **{key: plain(v) for key, v in keywords.items()})
        return writable(result)
    if getattr(function, "__module__", "").startswith("scipy.linalg"):
        function = _SCIPY.get(function.__name__, function)
    if isinstance(function, np.ufunc):
        args = tuple(writable(_objects(a)) if isinstance(a, list | tuple) else a for a in args)
    elif function not in _REPLACED:
        keywords.pop("dtype", None)
    return writable(_REPLACED.get(function, function)(*args, **keywords))
