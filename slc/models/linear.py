"""Linear systems: the exact zero-order hold, and the LQR in any units."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from slc.algos.priors import solve_lqr
from slc.errors import PlantError, SettingsError
from slc.models.envelope import Envelope
from slc.models.signals import Signal

_MOST_INTERVALS = 400
_NEGLIGIBLE = 1e-9


def held(A: np.ndarray, span: float, scale: np.ndarray) -> np.ndarray:
    """[Φ Γ], such that dx/dt = A x + g with g held gives x' = Φ x + Γ g after `span`."""
    from scipy.linalg import expm  # slow to import

    n = len(A)
    block = np.zeros((2 * n, 2 * n))
    block[:n, :n], block[:n, n:] = A * span * scale / scale[:, None], np.eye(n)
    with np.errstate(all="ignore"):
        return np.asarray(expm(block)[:n] * scale[:, None] / np.r_[scale, scale / span])


def held_path(A: np.ndarray, dt: float, envelope: Envelope) -> np.ndarray:
    """`held` for a sample, then rows for points whose range holds each limited state's path."""
    rows, limited = [held(A, dt, envelope.scale)], envelope.limited
    if not limited:
        return rows[0]
    poles, moments = np.linalg.eigvals(A), [0.0]
    while moments[-1] < dt:
        alive = np.abs(poles[poles.real * moments[-1] > -12])
        span = max(0.8 / max(alive.max(initial=0), 0.8 / dt), dt * 1e-12)
        crowded = (dt - moments[-1]) / max(_MOST_INTERVALS - len(moments), 1)
        moments.append(min(dt, moments[-1] + (max(span, crowded) if len(moments) > 50 else span)))
    points = []
    for moment in moments:
        path = held(A, moment, envelope.scale) if moment else np.eye(len(A), 2 * len(A))
        transition = path[limited, : len(A)]
        points.append((moment, path[limited], np.hstack([transition @ A, transition])))
    for (t0, x0, slope0), (t1, x1, slope1) in pairwise(points):
        rows += [x0 + slope0 * (t1 - t0) / 3, x1 - slope1 * (t1 - t0) / 3]
    return np.vstack(rows)


def stabilising_gain(
    A: np.ndarray,
    B: np.ndarray,
    Q: np.ndarray,
    R: np.ndarray,
    envelope: Envelope,
    states: Sequence[Signal],
) -> tuple[np.ndarray, np.ndarray]:
    """P and K of the LQR, or an error that names the modes that stand in its way."""
    x, prices = envelope.scale, np.diag(R)
    a, q = A * x / x[:, None], Q * x * x[:, None]
    b = B / x[:, None] * (envelope.action_high > envelope.action_low)
    if modes := out_of_reach(a, b * envelope.reach, states, on_circle_only=False):
        raise PlantError(
            f"There is no LQR, because the inputs cannot move {modes} of the plant linearised at "
            "its equilibrium. Check the equations, or choose another equilibrium."
        )
    if modes := out_of_reach(a.T, q / (q.max() or 1), states, on_circle_only=True):
        raise PlantError(
            f"The LQR would leave alone {modes}, because the cost does not weigh it. "
            "Give it a weight in Q."
        )
    unit = q.max() or np.max(prices * envelope.reach**2) or 1.0
    u = np.where(prices > 0, np.sqrt(unit / np.where(prices > 0, prices, 1)), envelope.reach)
    try:
        p, k = solve_lqr(a, b * u, q / unit, R * u * u[:, None] / unit)
        radius = np.abs(np.linalg.eigvals(a - b * u @ k)).max()
    except (SettingsError, np.linalg.LinAlgError):
        radius = math.inf
    if not radius < 1:
        raise PlantError(
            "The Riccati equation has no solution that stabilises the linearised plant within "
            "rounding: some mode is barely moved by the inputs, or barely weighed by Q. "
            "Check `dt` against the plant's time constants, and that R is positive."
        )
    return unit * p / x / x[:, None], k * u[:, None] / x


def out_of_reach(
    a: np.ndarray, b: np.ndarray, states: Sequence[Signal], on_circle_only: bool
) -> str:
    """In words, the modes that do not decay and lie outside the span of b, ab, a²b and so on."""
    n, sizes = len(a), np.linalg.norm(b, axis=0)
    change = a - np.eye(n)
    change /= np.abs(change).max() or 1
    basis, new = np.zeros((n, 0)), b[:, sizes > 1e-15] / sizes[sizes > 1e-15]
    while new.size and basis.shape[1] < n:
        for _ in range(2):
            new = new - basis @ (basis.T @ new)
        directions, strengths, _ = np.linalg.svd(new, full_matrices=False)
        found = directions[:, strengths > _NEGLIGIBLE]
        basis, new = np.hstack([basis, found]), change @ found
    if basis.shape[1] >= n:
        return ""
    rest = np.linalg.svd(np.eye(n) - basis @ basis.T)[0][:, : n - basis.shape[1]]
    poles, shapes = np.linalg.eig(rest.T @ a.T @ rest)
    lasting = np.abs(np.abs(poles) - 1) < 1e-7 if on_circle_only else np.abs(poles) > 1 - 1e-10
    words = []
    for pole, shape in list(zip(poles[lasting], np.abs(rest @ shapes).T[lasting], strict=True))[:4]:
        involved = [str(states[i]) for i in np.flatnonzero(shape > 0.1 * shape.max())[:6]]
        value = f"{pole.real:.4g}" + (f" ± {pole.imag:.4g}j" if pole.imag > 1e-6 else "")
        if pole.imag > -1e-6:
            words.append(f"the mode at z = {value} (in {', '.join(involved)})")
    return " or ".join(dict.fromkeys(words))
