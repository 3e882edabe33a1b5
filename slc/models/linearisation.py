"""A plant near one point: the action that holds it there, its A and B, and its cost's Q and R."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from slc.algos.ops import numpy_ops
from slc.algos.regulator import wrapped
from slc.errors import PlantError
from slc.models.derivatives import dense, differences, slopes
from slc.models.dynamics import Dynamics
from slc.models.envelope import Envelope
from slc.models.linear import held
from slc.models.program import Program
from slc.models.signals import Signal, listed

_STEPS = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)
_FREE_INPUT_PRICE = 1e-4


def turning_states(dynamics: Dynamics, u: np.ndarray) -> tuple[int, ...]:
    """The states that discrete equations wrap by a whole turn, right at the center."""
    x, found = dynamics.envelope.center, []
    with np.errstate(all="ignore"):
        for i in np.flatnonzero(np.abs(wrapped(2 * x, range(len(x)), numpy_ops)) < 1e-6):
            nudge = 1e-6 * np.eye(len(x))[i]
            jump = dynamics.rate(x - nudge, u)[i] - dynamics.rate(x + nudge, u)[i]
            found += [int(i)] * bool(abs(jump - 2 * math.pi) < 1e-3)
    return tuple(found)


@np.errstate(all="ignore")
def require_whole_turns(dynamics: Dynamics, angles: Sequence[int], names: Sequence[Signal]) -> None:
    """Refuse an angle in which 2π is not a whole turn: it would hide a real error of that size."""
    box = dynamics.envelope

    def motion(x: np.ndarray, u: np.ndarray) -> np.ndarray:
        rate = dynamics.rate(x, u)
        return np.asarray(wrapped(rate - x, angles, numpy_ops) if dynamics.discrete else rate)

    for i in angles:
        refusal = f"angles has {names[i]}, which makes an error of 2π in it count as none. But"
        if names[i].unit.lower() not in ("", "-", "1", "rad", "radian", "radians"):
            raise PlantError(
                f"{refusal} its unit is {names[i].unit}. Write that state in rad, or leave it out."
            )
        x, u = box.samples(16)
        turned = x + 2 * np.pi * np.outer(np.resize([1, -1], len(x)), np.arange(len(names)) == i)
        here, again, there = (np.array([*map(motion, rows, u)]) for rows in (x, x, turned))
        allowed = 1e-3 * np.fmax.reduce(np.abs(here)) + 1e-9 * box.scale
        differs = (np.abs(there - here) > allowed) & (here == again).all(axis=0)  # noise aside
        if differs[box.excess(turned.T) <= 0].any():
            raise PlantError(
                f"{refusal} the dynamics differ after that turn. Write the state in rad, or leave "
                "it out if the turns matter, as with a spring or a cable."
            )


def drift(dynamics: Dynamics, x: np.ndarray, u: np.ndarray, angles: Sequence[int]) -> np.ndarray:
    """How far each state moves in a sample, or zero if that is no more than rounding."""
    end, failed = dynamics.advance(x, u)
    if failed and np.array_equal(end, x):
        return np.full(len(x), np.nan)
    moved = wrapped(end - x, angles, numpy_ops)
    return np.where(np.abs(moved) > 1e-6 * (np.abs(x) + 2 * dynamics.envelope.scale), moved, 0.0)


def holding_action(dynamics: Dynamics, angles: Sequence[int]) -> np.ndarray:
    """The action that moves the center least, by Gauss-Newton from mid-range."""
    envelope = dynamics.envelope
    x, low, high = envelope.center, envelope.action_low, envelope.action_high

    def residual(u: np.ndarray) -> np.ndarray:
        rate = dynamics.rate(x, u)
        moved = wrapped(rate - x, angles, numpy_ops) if dynamics.discrete else rate * dynamics.dt
        return np.asarray(moved / envelope.scale)

    def miss(u: np.ndarray) -> float:
        return float(np.nan_to_num(np.abs(residual(u)).max(), nan=np.inf))

    with np.errstate(all="ignore"):
        best = np.clip(0.0, low, high)
        if miss(best) == 0:
            return best
        for share in (0.5, 0.8, 0.2):
            u = low + share * (high - low)
            for _ in range(30):
                slope, moved = differences(residual, u, 1e-5 * envelope.reach), residual(u)
                if not (np.isfinite(slope).all() and np.isfinite(moved).all()):
                    break
                step = np.linalg.lstsq(slope * (high - low), moved)[0] * (high - low)
                u, before = np.clip(u - step, low, high), u
                if np.array_equal(u, before):
                    break
            best = u if share == 0.5 or miss(u) < 0.5 * miss(best) else best
            if miss(best) < 1e-9:
                break
    return best


def linearised(
    dynamics: Dynamics,
    x: np.ndarray,
    u: np.ndarray,
    angles: Sequence[int],
    names: Sequence[Signal],
) -> tuple[np.ndarray, np.ndarray]:
    """A and B of the sampled plant. `names` are those of the states, then of the inputs."""
    n, envelope = len(x), dynamics.envelope
    if dynamics.depends_on_time:
        raise PlantError(f"This plant has no linearisation: {dynamics.obstacle}.")
    with np.errstate(all="ignore"):
        if not np.isfinite(dynamics.rate(x, u)).all():
            raise PlantError(f"The dynamics are not defined at {listed(names, [*x, *u])}.")
        jacobian = _slopes(dynamics, x, u, angles, names)
        if dynamics.discrete:
            return jacobian[:, :n], jacobian[:, n:]
        linear = dynamics.motion is not None and dynamics.motion.exact
        if linear or (np.abs(dynamics.rate(x, u)) * dynamics.dt <= 1e-7 * envelope.scale).all():
            A, forced = np.hsplit(held(jacobian[:, :n], dynamics.dt, envelope.scale), 2)
            return A, forced @ jacobian[:, n:]
        return _along_the_path(dynamics, x, u, names)


def _along_the_path(
    dynamics: Dynamics, x: np.ndarray, u: np.ndarray, names: Sequence[Signal]
) -> tuple[np.ndarray, np.ndarray]:
    """Away from an equilibrium, the slopes change during the sample."""
    from scipy.integrate import solve_ivp  # slow to import

    n, scale = len(x), dynamics.envelope.scale
    sizes = np.r_[scale, dynamics.envelope.reach]

    def rates(_: float, y: np.ndarray) -> np.ndarray:
        jacobian = _slopes(dynamics, y[:n], u, (), names)
        change = jacobian[:, :n] @ y[n:].reshape(n, -1)
        change[:, n:] += jacobian[:, n:]
        return np.r_[dynamics.rate(y[:n], u), change.ravel()]

    path = solve_ivp(
        rates,
        (0, dynamics.dt),
        np.r_[x, np.eye(n, len(sizes)).ravel()],
        "LSODA" if n <= 20 else "RK45",
        rtol=1e-8,
        atol=1e-9 * np.r_[scale, (scale[:, None] / sizes).ravel()],
    )
    if not (path.success and np.isfinite(path.y[:, -1]).all()):
        raise PlantError(f"The plant leaves its domain from {listed(names, [*x, *u])}.")
    A, B = np.hsplit(path.y[n:, -1].reshape(n, -1), [n])
    return A, B


def _slopes(
    dynamics: Dynamics, x: np.ndarray, u: np.ndarray, angles: Sequence[int], names: Sequence[Signal]
) -> np.ndarray:
    """The function's Jacobian: exact where that is finite, or else where differences settle."""
    n, at, scale = len(x), np.r_[x, u], dynamics.envelope.scale
    sizes, jacobian = np.r_[scale, dynamics.envelope.reach], dynamics.exact_slopes(x, u)
    jacobian = np.full((n, len(at)), np.nan) if jacobian is None else jacobian
    here, per_sample = dynamics.rate(x, u), 1.0 if dynamics.discrete else dynamics.dt

    def change(j: int, value: np.ndarray) -> np.ndarray:
        point = np.r_[at[:j], value, at[j + 1 :]]
        moved = dynamics.rate(point[:n], point[n:]) - here
        return np.asarray(wrapped(moved, angles if dynamics.discrete else (), numpy_ops))

    for j in np.flatnonzero(~np.isfinite(jacobian).all(axis=0)).tolist():
        best, least, previous = jacobian[:, j], 1e-3, None
        for step in _STEPS:
            slope = differences(lambda v, j=j: change(j, v), at[[j]], step * sizes[[j]])[:, 0]  # type: ignore[misc]
            scaled = slope * sizes[j] * per_sample / scale
            if previous is not None:
                doubt = np.max(np.abs(scaled - previous) / (np.abs(scaled) + 1e-3))
                best, least = (slope, doubt) if doubt < least else (best, least)
                if doubt < 1e-7:
                    break
            previous = scaled
        if not np.isfinite(best).all():
            raise PlantError(
                f"The dynamics have a discontinuity or an infinite slope in {names[j].name} at "
                f"{names[j].amount(at[j])}, or are noisy, so they have no linearisation there. "
                "Smooth them, as with tanh(v / 0.01) in place of sign(v)."
            )
        jacobian[:, j] = best
    return jacobian


def curvature(
    cost: Callable[[np.ndarray], float], program: Program | None, at: np.ndarray, box: Envelope
) -> tuple[np.ndarray, np.ndarray]:
    """Q and R of a cost of the joined state and action: half its second derivatives."""
    n, sizes = len(box.scale), np.r_[box.scale, box.reach]

    def gradient(point: np.ndarray) -> np.ndarray:
        if program is None:
            return differences(lambda z: np.array([cost(z)]), point, 1e-4 * sizes)[0]
        return dense(slopes(program, list(point), range(len(at)))[1], len(at))[0]

    with np.errstate(all="ignore"):
        far, near = (
            differences(gradient, at, step * sizes) * sizes * sizes[:, None] / 2
            for step in (1e-3, 3e-4)
        )
    size = np.abs(near).max()
    smooth = np.abs(far - near).max() <= 1e-2 * size
    near = np.where(np.abs(near) > 1e-9 * size, near + near.T, 0.0) / 2
    if not (smooth and near[:n, :n].any() and np.linalg.eigvalsh(near[:n, :n])[0] > -1e-6 * size):
        raise PlantError(
            "This plant's cost is not a smooth bowl at its equilibrium, so its LQR needs lqr(Q, R)."
        )
    for i in range(n, len(at)):  # an input may be free, but an LQR needs some price on it
        near[i, i] = near[i, i] if near[i, i] > 0 else _FREE_INPUT_PRICE * size
    weights = near / sizes / sizes[:, None]
    return weights[:n, :n], weights[n:, n:]
