"""A line, and a band round it, that hold a function of one variable on an interval."""

import math

import numpy as np

from slc.proof import operations as op
from slc.proof.compiling import inline, inner

EPSILON = 2.0**-52
"""Twice the relative error of one rounding."""
LIBRARY = 2.0**-46
"""Covers the relative error of the C library's functions, taken as 16 units in the last place
at most, and the few roundings that follow each call."""
TINY = 1e-200
"""Covers all that underflow can lose, given that no value exceeds HUGE."""
HUGE = 1e100
"""A larger value counts as undefined."""

Band = tuple[float, float, float, float, float]
"""(slope, offset, error, low, high): |f(x) - slope x - offset| ≤ error, and low ≤ f(x) ≤ high."""
_UNDEFINED = (0.0, 0.0, math.inf, -math.inf, math.inf)


@inner
def value(operation: int, x: float, p: float, q: float) -> float:
    """The function at a point."""
    if operation == op.CLIP:
        return p if x < p else q if x > q else x
    if operation == op.ABS:
        return abs(x)
    if operation == op.FLOOR:
        return np.floor(x)
    if operation == op.ROUND:
        return np.rint(x)
    if operation == op.TURNS:
        return math.tau * np.rint(x / math.tau)
    if operation == op.SQUARE:
        return x * x
    if operation == op.RECIPROCAL:
        return 1 / x
    if operation == op.POWER:
        return math.pow(x, p)
    if operation == op.EXP:
        return math.exp(x)
    if operation == op.LOG:
        return math.log(x)
    if operation == op.SIN:
        return math.sin(x)
    if operation == op.COS:
        return math.cos(x)
    if operation == op.TANH:
        return math.tanh(x)
    if operation == op.ARCTAN:
        return math.atan(x)
    if operation == op.SOFTPLUS:
        return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
    return math.erf(x)


@inline
def band(operation: int, a: float, b: float, p: float, q: float) -> Band:
    """The band of a function on [a, b]."""
    if operation == op.CLIP:
        if b <= p or a >= q:
            end = p if b <= p else q
            return 0.0, end, 0.0, end, end
        if p <= a and b <= q:
            return 1.0, 0.0, 0.0, a, b
    return _band(operation, a, b, p, q)


@inner
def _band(operation: int, a: float, b: float, p: float, q: float) -> Band:
    if operation == op.STEADY:
        # Steps are at least 1 high.
        return (0.0, 0.0, 0.0, 0.0, 0.0) if b - a < 0.5 else _UNDEFINED
    if operation == op.TURNS:
        a, b = a - LIBRARY * (abs(a) + 4), b + LIBRARY * (abs(b) + 4)
    fa, fb = value(operation, a, p, q), value(operation, b, p, q)
    if not abs(fa) + abs(fb) < HUGE or (operation == op.RECIPROCAL and a <= 0 <= b):
        return _UNDEFINED
    low, high = min(fa, fb), max(fa, fb)
    if op.FLOOR <= operation <= op.TURNS:
        half = math.pi if operation == op.TURNS else 0.5
        pad = LIBRARY * (abs(fa) + abs(fb)) if operation == op.TURNS else 0.0
        if fa == fb:
            return 0.0, fa, pad, fa - pad, fa + pad
        offset = -0.5 if operation == op.FLOOR else 0.0
        return 1.0, offset, half * (1 + EPSILON), low - pad, high + pad

    # f(x) - slope x is the same at both ends, up to rounding. Between them it sags or bulges.
    slope = (fb - fa) / (b - a) if b > a else 0.0
    ga, gb = fa - slope * a, fb - slope * b
    under, over = min(ga, gb), max(ga, gb)
    if operation == op.CLIP:
        for kink in (p, q):
            if a < kink < b:
                under, over = min(under, kink - slope * kink), max(over, kink - slope * kink)
    elif operation == op.ABS:
        if a < 0 < b:
            under = low = 0.0
    else:
        low, high = _range(operation, a, b, low, high)
        least, most = _curvature(operation, a, b, low, high, p)
        # The error of linear interpolation is f''(ξ) (x - a)(x - b) / 2.
        reach = (b - a) * (b - a) / 8 * (1 + 4 * LIBRARY) + TINY
        under, over = under - max(most, 0.0) * reach, over - min(least, 0.0) * reach
        if operation == op.POWER and 0 < p < 1:
            # A root's curvature is infinite at zero. It is concave, so it lies below the line
            # from either end through its midpoint.
            middle = 0.5 * (a + b)
            if b > 2 * a + TINY:
                top = math.pow(middle, p) - slope * middle
                over = min(over, max(ga, gb, 2 * top - min(ga, gb)) + 4 * LIBRARY * high)
    pad = LIBRARY * (abs(fa) + abs(fb) + abs(slope) * (abs(a) + abs(b)) + over - under) + TINY
    error, flat = 0.5 * (over - under) + pad, 0.5 * (high - low) + pad
    if error < flat:
        return slope, 0.5 * (under + over), error, low, high
    flat = 0.5 * (high - low) + EPSILON * (abs(low) + abs(high)) + TINY
    return 0.0, 0.5 * (low + high), flat, low, high


@inline
def _range(operation: int, a: float, b: float, low: float, high: float) -> tuple[float, float]:
    """A smooth function's range, from its computed values at the ends."""
    low, high = low - LIBRARY * abs(low) - TINY, high + LIBRARY * abs(high) + TINY
    if operation in (op.SIN, op.COS):
        peak = 0.25 if operation == op.SIN else 0.0
        slack = LIBRARY * (1 + abs(a) + abs(b))
        first, last = a / math.tau - peak - slack, b / math.tau - peak + slack
        high = 1.0 if np.floor(last) >= first else min(high, 1.0)
        low = -1.0 if np.floor(last - 0.5) >= first - 0.5 else max(low, -1.0)
    elif operation == op.SQUARE and a < 0 < b:
        low = 0.0
    elif operation in (op.SQUARE, op.POWER, op.EXP, op.SOFTPLUS):
        low = max(low, 0.0)
    elif operation in (op.TANH, op.ERF):
        low, high = max(low, -1.0), min(high, 1.0)
    return low, high


@inline
def _curvature(
    operation: int, a: float, b: float, low: float, high: float, p: float
) -> tuple[float, float]:
    """Bounds on f'' over [a, b], where f lies in [low, high]. Only a bound that is on the far
    side of zero matters, and only up to a few roundings."""
    nearest = max(a, -b, 0.0)
    if operation == op.SQUARE:
        return 2.0, 2.0
    if operation == op.RECIPROCAL:
        return 2 * low * low * low, 2 * high * high * high
    if operation == op.POWER:
        # Rounding p - 2 changes the power by less than this factor.
        bend = p * (p - 1) * math.pow(a if p < 2 else b, p - 2) * (1 + 1e-12) + TINY * (p - 1) * p
        return bend, bend
    if operation == op.EXP:
        return low, high
    if operation == op.LOG:
        return -1 / a / a, 0.0
    if operation in (op.SIN, op.COS):
        return -high, -low
    if operation == op.SOFTPLUS:
        return 0.0, min(0.25, math.exp(-nearest) + TINY)
    # The rest are S-shaped: f'' is -2 t times a factor that falls with |x|.
    if operation == op.TANH:
        least = max(low, -high, 0.0)
        factor, most = 1 - least * least + LIBRARY, 0.77
        a, b = low, high
    elif operation == op.ARCTAN:
        factor, most = 1 / (1 + nearest * nearest) / (1 + nearest * nearest) + TINY, 0.65
    else:
        factor, most = 1.1284 * math.exp(-nearest * nearest) + TINY, 0.968
    return max(-2 * b * factor, -most), min(-2 * a * factor, most)
