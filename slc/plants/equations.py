"""A plant from its equations."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slc.algos.priors import square_matrix
from slc.errors import PlantError, why_not_callable
from slc.plants.regulation import RegulatedPlant

Bounds = tuple[ArrayLike, ArrayLike]


class Plant(RegulatedPlant):
    """A Gymnasium environment for dx/dt = f(x, u), or for x' = f(x, u) if `discrete`.

    Args:
        dynamics: f, on one state and one action (1-D arrays), with `parameters` as keywords.
        dt: The sample time. Each action is held for this long.
        action_bounds: (low, high) of the actuators.
        start_bounds: (low, high) of the box that start states are drawn from.
        limits: (low, high) of the safe states; use infinity for none. Leaving them is a failure.
        cost: cost(x, u) of a step, on the state that it led to. Or give Q and R.
        Q: Weights on x - equilibrium, as a matrix or its diagonal.
        R: Weights on u - equilibrium_action.
        equilibrium: The state to hold. Zero by default.
        equilibrium_action: The action that holds it. Solved for by default.
        max_steps: The length of an episode.
        substeps: Runge-Kutta (RK4) steps in one sample. Raise it for fast dynamics.
        parameters: Physical constants. They become attributes, which `set_parameter` can change.
        tracked: Indices of the states that reports treat as outputs. All by default.
    """

    def __init__(
        self,
        dynamics: Callable[..., ArrayLike],
        *,
        dt: float,
        action_bounds: Bounds,
        start_bounds: Bounds,
        limits: Bounds | None = None,
        cost: Callable[[np.ndarray, np.ndarray], float] | None = None,
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        equilibrium: ArrayLike = 0.0,
        equilibrium_action: ArrayLike | None = None,
        discrete: bool = False,
        max_steps: int = 200,
        substeps: int = 1,
        parameters: Mapping[str, Any] | None = None,
        tracked: Sequence[int] | None = None,
    ) -> None:
        start, actions = _box("start_bounds", start_bounds), _box("action_bounds", action_bounds)
        n, m = len(start[0]), len(actions[0])
        super().__init__(start, actions, obs_size=n)
        if not (dt > 0 and substeps >= 1 and max_steps >= 1):
            raise PlantError("dt should be positive, and substeps and max_steps at least 1.")
        if cost is None and (Q is None or R is None):
            raise PlantError("A plant needs a cost: pass cost=, or both Q= and R=.")
        self.dynamics, self.dt, self.discrete, self.substeps = dynamics, dt, discrete, substeps
        self.cost, self.max_steps = cost, max_steps
        self.limits = _box("limits", (-np.inf, np.inf) if limits is None else limits, n)
        if np.any(start[0] < self.limits[0]) or np.any(start[1] > self.limits[1]):
            raise PlantError("start_bounds reach outside the limits, so some starts have failed.")
        self.Q = None if Q is None else _weights("Q", Q, n)
        self.R = None if R is None else _weights("R", R, m)
        self.tracked = list(range(n) if tracked is None else tracked)
        if not set(self.tracked) <= set(range(n)):
            raise PlantError(f"tracked should hold indices from 0 to {n - 1}, but is {tracked!r}.")
        self.equilibrium = _vector("equilibrium", equilibrium, n)
        self.parameter_names = tuple(parameters or ())
        for name, value in (parameters or {}).items():
            if name in dir(self) or name in ("state", "time_step"):
                raise PlantError(
                    f"A parameter cannot be called {name!r}: the plant uses that name."
                )
            setattr(self, name, value)
        _require_arguments("dynamics", dynamics, dict(parameters or {}))
        if cost is not None:
            _require_arguments("cost", cost, {})
        if equilibrium_action is not None:
            self.equilibrium_action = _vector("equilibrium_action", equilibrium_action, m)
        elif cost is None:
            # Solved now, so that changing a parameter later does not change the cost.
            _ = self.equilibrium_action

    def advance(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        parameters = {name: getattr(self, name) for name in self.parameter_names}

        def f(x: np.ndarray) -> np.ndarray:
            return _returned("dynamics", self.dynamics(x, action.copy(), **parameters), len(x))

        if self.discrete:
            return f(state.copy())
        h = self.dt / self.substeps
        for _ in range(self.substeps):
            k1 = f(state.copy())
            k2 = f(state + h / 2 * k1)
            k3 = f(state + h / 2 * k2)
            state = state + h / 6 * (k1 + 2 * (k2 + k3) + f(state + h * k3))
        return state

    def judge(self, action: np.ndarray) -> tuple[float, bool]:
        failed = bool(((self.state < self.limits[0]) | (self.state > self.limits[1])).any())
        if self.cost is not None:
            return _returned("cost", self.cost(self.state.copy(), action), 1).item(), failed
        x, u = self.state - self.equilibrium, action - self.equilibrium_action
        return abs(float(x @ self.Q @ x + u @ self.R @ u)), failed  # rounding can dip below 0

    def tracking(self) -> tuple[np.ndarray, np.ndarray]:
        return self.state[self.tracked], self.equilibrium[self.tracked]

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        obs, reward, failed, _, info = super().step(action)
        return obs, reward, failed, self.time_step >= self.max_steps, info

    @cached_property
    def equilibrium_action(self) -> np.ndarray:  # type: ignore[override]
        """The action that moves the equilibrium least, by Gauss-Newton from mid-range."""
        x, space = self.equilibrium, self.action_space
        action = np.clip(0.0, space.low, space.high)
        with np.errstate(all="ignore"):
            if np.array_equal(self.advance(x, action), x):
                return action
            action = (space.low + space.high) / 2
            for _ in range(20):
                slope, drift = self.linearize(x, action)[1], self.advance(x, action) - x
                if not (np.isfinite(slope).all() and np.isfinite(drift).all()):
                    break
                action = np.clip(action - np.linalg.lstsq(slope, drift)[0], space.low, space.high)
        return action


def _require_arguments(name: str, function: Any, parameters: dict[str, Any]) -> None:
    if problem := why_not_callable(function, "x", "u", **parameters):
        call = ", ".join(["x", "u", *(f"{key}=..." for key in parameters)])
        raise PlantError(f"The {name} is called as {name}({call}): {problem}.")


def _returned(name: str, value: Any, size: int) -> np.ndarray:
    try:
        result = np.array(value, float, ndmin=1)
        if result.shape == (size,) or result.size == size == 1:
            return result.ravel()
    except ValueError:
        pass
    raise PlantError(
        f"The {name} should return {size} number{'s' * (size > 1)}, but returned {value!r:.200}. "
        "x and u are arrays, so a single input is u[0]."
    )


def _weights(name: str, value: ArrayLike, size: int) -> np.ndarray:
    matrix = square_matrix(name, value, size)
    matrix = (matrix + matrix.T) / 2
    if np.linalg.eigvalsh(matrix)[0] < -1e-12 * np.abs(matrix).max():
        raise PlantError(f"{name} should be positive semidefinite, or the cost can be negative.")
    return matrix


def _vector(name: str, value: ArrayLike, size: int) -> np.ndarray:
    vector = np.array(value, float, ndmin=1)
    if vector.shape not in ((1,), (size,)) or np.isnan(vector).any():
        advice = " For no limit, use np.inf." if name == "limits" else ""
        raise PlantError(f"{name} should have {size} numbers, but is {value!r}.{advice}")
    return np.resize(vector, size)


def _box(name: str, bounds: Bounds, size: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """(low, high) as two vectors. Only limits, whose size is known, may be infinite."""
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise PlantError(f"{name} should be a pair (low, high), but is {bounds!r}.")
    low, high = (_vector(name, b, size or max(map(np.size, bounds))) for b in bounds)
    if np.any(low > high) or (size is None and not np.isfinite([low, high]).all()):
        kind = "" if size else "finite, "
        raise PlantError(f"{name} should be {kind}(low, high) with low ≤ high, but is {bounds!r}.")
    return low, high
