"""The margins of one sampled linear loop, from its frequency response.

The crossings are found on T = L / (1 + L), which is finite where L has integrators or undamped
modes. python-control's `stability_margins` works on L's polynomials, and misses crossings there
and at high sample rates.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from control import StateSpace

_POINTS = 300
_ROUND_A_POLE = np.array([-4, -2, -1, -0.5, -0.2, 0, 0.2, 0.5, 1, 2, 4])
_NO_GAIN = 1e-6
"""A factor below this, or above its inverse, comes from rounding at a pole or a zero."""

Response = Callable[[np.ndarray], np.ndarray]
"""From radians per sample to T, as (frequency, output, input)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LoopMargins:
    """With several inputs, gain, phase and delay are the worst of one loop at a time."""

    loop: "StateSpace" = field(repr=False)
    """L, cut at the plant's input, for negative feedback."""
    stable: bool
    gain: tuple[float, float] = (1.0, 1.0)
    """The loop is stable for every factor on the action between these."""
    phase: float = 0.0
    """In degrees. Infinite if the loop's gain is always below 1."""
    delay: float = 0.0
    """In seconds, or in samples if the plant has no sample time."""
    disk: float = 0.0
    """The balanced disk margin α, for changes of gain and phase together, in all inputs at once."""
    crossover: float = math.nan
    """The frequency of the phase margin, in radians per unit of time."""

    @property
    def disk_gain(self) -> tuple[float, float]:
        """The factors that the disk holds."""
        low = max((2 - self.disk) / (2 + self.disk), 0.0)
        return low, 1 / low if low else math.inf

    @property
    def disk_phase(self) -> float:
        """The degrees that the disk holds."""
        return math.degrees(2 * math.atan(self.disk / 2))


def loop_margins(loop: "StateSpace", stable: bool) -> LoopMargins:
    """Those of a loop that is not stable are all zero."""
    if not stable:
        return LoopMargins(loop=loop, stable=False)
    response, angles, dt = complementary(loop), grid(loop), float(loop.dt)
    values = response(angles)
    factors, lags = [np.zeros(0)], []
    for i in range(loop.ninputs):

        def own(at: np.ndarray, i: int = i) -> np.ndarray:
            return response(at)[:, i, i]

        # A factor k puts a pole on the unit circle where 1 + (k - 1) T = 0.
        real_at = np.r_[0, math.pi, _zeros(lambda at: own(at).imag, angles, values[:, i, i].imag)]
        with np.errstate(divide="ignore"):
            factors.append(1 - 1 / own(real_at).real)
        # |L| = 1 where T's real part is a half.
        for angle in _zeros(lambda at: own(at).real - 0.5, angles, values[:, i, i].real - 0.5):
            t = own(np.array([angle]))[0]
            lags.append((float(np.angle(t / (t - 1)) % math.tau), angle))
    k = np.concatenate(factors)
    k = k[(k > _NO_GAIN) & (k < 1 / _NO_GAIN)]
    turns = [(min(lag, math.tau - lag), angle) for lag, angle in lags]
    phase, crossover = min(turns, default=(math.inf, math.nan))
    return LoopMargins(
        loop=loop,
        stable=True,
        gain=(float(k[k < 1].max(initial=0)), float(k[k > 1].min(initial=math.inf))),
        phase=math.degrees(phase),
        delay=min((lag / angle * dt for lag, angle in lags), default=math.inf),
        disk=_disk(response, angles, values),
        crossover=crossover / dt,
    )


def complementary(loop: "StateSpace") -> Response:
    closed = loop.feedback(np.eye(loop.ninputs))
    return lambda angles: np.moveaxis(closed(np.exp(1j * angles), squeeze=False), -1, 0)


def grid(loop: "StateSpace") -> np.ndarray:
    """Radians per sample up to π, from well below the slowest mode, and close round each pole."""
    closed = np.linalg.eigvals(loop.A - loop.B @ loop.C)
    slowest = np.clip(np.abs(1 - closed).min(), 1e-7, 1)
    poles = np.r_[closed, loop.poles()]
    widths = np.maximum(np.abs(1 - np.abs(poles)), 1e-6)
    near = (np.angle(poles)[:, None] + widths[:, None] * _ROUND_A_POLE).ravel()
    even = np.r_[np.geomspace(slowest / 300, 1, _POINTS), np.linspace(1, math.pi - 1e-6, 60)]
    return np.unique(np.r_[even, near[(near > even[0]) & (near < even[-1])]])


def _zeros(
    function: Callable[[np.ndarray], np.ndarray], angles: np.ndarray, values: np.ndarray
) -> list[float]:
    from scipy.optimize import brentq  # slow to import

    changes = np.flatnonzero(np.diff(values > 0))
    return [brentq(lambda a: function(np.array([a]))[0], *angles[i : i + 2]) for i in changes]


def _disk(response: Response, angles: np.ndarray, values: np.ndarray) -> float:
    from scipy.optimize import minimize_scalar  # slow to import

    peaks = _structured_size(values)
    top, ends = int(peaks.argmax()), np.r_[0, angles, math.pi]
    best = minimize_scalar(
        lambda angle: -_structured_size(response(np.array([angle])))[0],
        bounds=(ends[top], ends[top + 2]),
        options={"xatol": 1e-4 * (ends[top + 2] - ends[top])},
    )
    return float(1 / max(peaks[top], -best.fun))


def _structured_size(values: np.ndarray) -> np.ndarray:
    """Of S - I/2. It is exact for one input, and otherwise a bound that errs on the safe side.

    Any diagonal scaling gives such a bound. Perron's is near the best, whatever the inputs' units.
    """
    m = 0.5 * np.eye(values.shape[-1]) - values
    sizes = np.abs(m) + 1e-30

    def perron(matrices: np.ndarray) -> np.ndarray:
        roots, vectors = np.linalg.eig(matrices)
        return np.abs(vectors[np.arange(len(m)), :, roots.real.argmax(-1)]) + 1e-30

    scale = np.sqrt(perron(sizes.swapaxes(1, 2)) / perron(sizes))
    scaled = scale[:, :, None] * m / scale[:, None, :]
    return np.asarray(np.minimum(*(np.linalg.norm(x, 2, (1, 2)) for x in (m, scaled))))
