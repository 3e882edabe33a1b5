"""Φ: the fixed, known part of a value function. All take a batch of raw, flat observations."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slc.algos.ops import Array, Ops, numpy_ops
from slc.algos.regulator import from_circle, wrapped
from slc.errors import NetworkError, SettingsError


def paper(obs: Array, xp: Ops = numpy_ops) -> Array:
    """(1 - cos θ) + ½ θ̇² on Pendulum's observations, as in the Φ-critic paper."""
    return (1 - obs[:, 0]) + 0.5 * xp.square(obs[:, 2])


def pendulum_energy(obs: Array, xp: Ops = numpy_ops) -> Array:
    """Pendulum's distance from the energy of upright rest, plus a little for the angle."""
    energy = (0.5 * xp.square(obs[:, 2]) + 15 * (obs[:, 0] - 1)) / 15
    return xp.sqrt(xp.square(energy) + 0.01) - 0.1 + 0.25 * (1 - obs[:, 0])


NAMED: dict[str, Callable[..., Array]] = {"paper": paper, "pendulum_energy": pendulum_energy}


class Quadratic:
    """The quadratic form (x - center)ᵀ P (x - center), in which whole turns of `angles` are 0.

    With `on_circle`, an observation shows each angle as its cosine and sine.
    """

    def __init__(
        self,
        P: ArrayLike,
        center: ArrayLike = 0.0,
        angles: Sequence[int] = (),
        on_circle: bool = False,
    ) -> None:
        self.P = square_matrix("P", P)
        self.center = np.zeros(len(self.P)) + np.asarray(center, float)
        self.angles, self.on_circle = tuple(angles), on_circle

    def __call__(self, obs: Array, xp: Ops = numpy_ops) -> Array:
        state = from_circle(obs, self.angles, xp) if self.on_circle else obs
        error = wrapped(state - xp.asarray(self.center), self.angles, xp)
        return xp.sum((error @ xp.asarray(self.P)) * error, axis=-1)

    def __repr__(self) -> str:
        angles = f", {self.angles}, {self.on_circle}" if self.angles else ""
        return f"Quadratic({self.P.tolist()}, {self.center.tolist()}{angles})"


def square_matrix(name: str, value: ArrayLike, size: int | None = None) -> np.ndarray:
    """A matrix from itself, from its diagonal, or from one number for the whole diagonal."""
    matrix = np.asarray(value, float)
    if matrix.ndim < 2:
        matrix = np.diag(np.full(size or 1, matrix) if matrix.ndim == 0 else matrix)
    size = size or len(matrix)
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise SettingsError(f"{name} should be a finite {size}×{size} matrix or its diagonal.")
    return matrix


def solve_lqr(
    A: ArrayLike, B: ArrayLike, Q: ArrayLike, R: ArrayLike, continuous: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The cost-to-go matrix P, and the gain K of u = -Kx."""
    from scipy import linalg  # slow to import

    a = np.atleast_2d(np.asarray(A, float))
    try:
        b = np.asarray(B, float).reshape(len(a), -1)
        q, r = square_matrix("Q", Q, len(a)), square_matrix("R", R, b.shape[1])
        if continuous:
            p = linalg.solve_continuous_are(a, b, q, r)
            return p, np.linalg.solve(r, b.T @ p)
        p = linalg.solve_discrete_are(a, b, q, r)
        return p, np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)
    except ValueError as error:
        raise SettingsError(
            f"No LQR for these matrices (is the plant stabilisable?): {error}"
        ) from error


def lqr(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    center: ArrayLike = 0.0,
    continuous: bool = False,
) -> Quadratic:
    """The LQR's cost-to-go for x' = Ax + Bu, or for dx/dt = Ax + Bu if `continuous`."""
    return Quadratic(solve_lqr(A, B, Q, R, continuous)[0], center)


@dataclass(frozen=True)
class Prior:
    """A user's Φ, called the same way whether or not it takes `xp`, with its output checked."""

    function: Callable[..., Array]

    @property
    def portable(self) -> bool:
        """Whether it is written over `xp`, and so can go into modules and exports."""
        try:
            parameters = list(inspect.signature(self.function).parameters.values())[1:]
        except ValueError:
            return False
        return bool(parameters) and (
            parameters[0].name == "xp"
            or (
                parameters[0].default is inspect.Parameter.empty
                and parameters[0].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD
            )
        )

    def symbolic(self, obs: Array, xp: Ops) -> Array:
        """Φ on a framework's tensors."""
        return xp.reshape(self.function(obs, xp), (-1,))

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        obs = np.array(obs, float)  # a copy, in case Φ writes to its argument
        try:
            with np.errstate(all="ignore"):
                result = self.function(obs, numpy_ops) if self.portable else self.function(obs)
            values = np.asarray(result, float)
        except Exception as error:
            raise NetworkError(
                f"Φ failed on observations of shape {obs.shape}: {type(error).__name__}: {error}"
            ) from error
        if values.shape not in ((len(obs),), (len(obs), 1)):
            raise NetworkError(
                f"Φ should return one number for each observation, shape ({len(obs)},), "
                f"but returned shape {values.shape}."
            )
        if not np.isfinite(values).all():
            row = int(np.argmin(np.isfinite(values.ravel())))
            raise NetworkError(f"Φ returned {values.flat[row]} at the observation {obs[row]}.")
        return values.ravel()
