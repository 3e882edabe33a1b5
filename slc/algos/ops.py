"""`xp`: the array operations that NumPy, TensorFlow and PyTorch each supply."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

Array = Any
Arrays = dict[str, Array]
Unary = Callable[[Array], Array]
Binary = Callable[[Array, Array], Array]

NORM_EPSILON = 1e-5


@dataclass(frozen=True, eq=False, kw_only=True)
class Arithmetic:
    """All that a plant's model or a controller may use, under NumPy's names and meanings.

    The arrays themselves supply + - * / and negation, `@`, comparisons, slices and `shape`.
    """

    abs: Unary
    sign: Unary
    sqrt: Unary
    square: Unary
    power: Callable[[Array, float], Array]
    """power(x, p), for a constant p."""
    exp: Unary
    log: Unary
    sin: Unary
    cos: Unary
    tanh: Unary
    round: Unary
    floor: Unary
    arctan2: Binary
    maximum: Binary
    minimum: Binary
    clip: Callable[[Array, Array, Array], Array]
    where: Callable[[Array, Array, Array], Array]
    sum: Callable[..., Array]
    stack: Callable[..., Array]
    concatenate: Callable[..., Array]
    reshape: Callable[[Array, tuple[int, ...]], Array]
    asarray: Unary

    relu: Unary
    sigmoid: Unary
    softplus: Unary
    erf: Unary
    layer_norm: Unary
    """Zero mean and unit variance along the last axis, with no gain or bias."""
    linear: Callable[[Array, Array, Array], Array]
    """linear(x, w, b): x @ w + b. In `Ops`, a `w` of rank 3 is a stack of layers side by side."""

    pi: float = math.pi


@dataclass(frozen=True, eq=False, kw_only=True)
class Ops(Arithmetic):
    """Those, and the few more that learning needs."""

    mean: Callable[..., Array]
    max: Callable[..., Array]
    cut: Callable[[Array, Sequence[int], int], Sequence[Array]]
    """cut(x, sizes, axis): consecutive pieces of these sizes."""
    lerp: Callable[[Array, Array, float], Array]
    """lerp(a, b, t): a + t (b - a)."""
    stop_gradient: Unary
    gradient: Callable[[Callable[..., tuple[Array, Any]], Sequence[Array]], tuple[Any, Any]]
    """gradient(f, xs), where f(*xs) returns (loss, extra): (the loss's gradients, extra)."""


def standardized(x: Array, mean: Callable[..., Array], inverse_root: Unary) -> Array:
    """`layer_norm`, for a library that has no single operation for it."""
    centred = x - mean(x, axis=-1, keepdims=True)
    return centred * inverse_root(mean(centred * centred, axis=-1, keepdims=True) + NORM_EPSILON)


def _erf(x: Array) -> Array:
    from scipy.special import erf  # slow to import, and only GELU needs it

    return erf(x)


def _no_gradient(*_: object) -> NoReturn:
    raise TypeError("NumPy has no gradients: run updates through a backend.")


numpy_ops = Ops(
    abs=np.abs,
    sign=np.sign,
    power=np.power,
    floor=np.floor,
    sqrt=np.sqrt,
    square=np.square,
    exp=np.exp,
    log=np.log,
    sin=np.sin,
    cos=np.cos,
    tanh=np.tanh,
    round=np.rint,
    arctan2=np.arctan2,
    maximum=np.maximum,
    minimum=np.minimum,
    clip=lambda x, low, high: np.minimum(np.maximum(x, low), high),  # a third of np.clip's time
    where=np.where,
    sum=np.sum,
    mean=np.mean,
    max=np.max,
    stack=np.stack,
    concatenate=np.concatenate,
    reshape=np.reshape,
    asarray=lambda x: np.asarray(x, float),
    relu=lambda x: np.maximum(x, 0.0),
    sigmoid=lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    softplus=lambda x: np.logaddexp(x, 0.0),
    erf=_erf,
    layer_norm=lambda x: standardized(x, np.mean, lambda v: v**-0.5),
    cut=lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    linear=lambda x, w, b: x @ w + b,
    lerp=lambda a, b, t: a + t * (b - a),
    stop_gradient=lambda x: x,
    gradient=_no_gradient,
)

ACTIVATIONS: Mapping[str, Callable[[Array, Arithmetic], Array]] = {
    "relu": lambda x, xp: xp.relu(x),
    "layer_norm_relu": lambda x, xp: xp.relu(xp.layer_norm(x)),
    "tanh": lambda x, xp: xp.tanh(x),
    "sigmoid": lambda x, xp: xp.sigmoid(x),
    "softplus": lambda x, xp: xp.softplus(x),
    "silu": lambda x, xp: x * xp.sigmoid(x),
    "gelu": lambda x, xp: 0.5 * x * (1 + xp.erf(x / math.sqrt(2))),
    "elu": lambda x, xp: xp.relu(x) + xp.exp(x - xp.relu(x)) - 1,
    "leaky_relu": lambda x, xp: 0.01 * x + 0.99 * xp.relu(x),
    "identity": lambda x, xp: x,
}
