"""The closed loop's equilibrium and its eigenvalues, for a plant given by its equations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from numpy.typing import ArrayLike

from slc.algos.ops import numpy_ops
from slc.analysis.controller import Controller, as_controller
from slc.errors import PlantError, SettingsError
from slc.plants.adapter import AdaptedPlant, layers
from slc.plants.base import jacobian
from slc.plants.regulation import RegulatedPlant
from slc.training.episodes import PlainController

_MARGIN = 1e-6
"""Finite differences cannot tell an eigenvalue this near the unit circle from one on it."""


@dataclass(frozen=True)
class ClosedLoop:
    """A state that the loop holds, the action there, and the sampled loop's eigenvalues."""

    state: np.ndarray
    action: np.ndarray
    eigenvalues: np.ndarray
    """Largest first. Inside the unit circle is stable."""

    @property
    def spectral_radius(self) -> float:
        return float(np.abs(self.eigenvalues).max())

    @property
    def unstable(self) -> bool:
        return self.spectral_radius > 1 + _MARGIN

    def __str__(self) -> str:
        marginal = self.spectral_radius >= 1 - _MARGIN
        kind = "unstable" if self.unstable else "marginal" if marginal else "locally stable"
        state = ", ".join(f"{x:.3g}" for x in self.state.round(12) + 0.0)
        roots = ", ".join(f"{z if z.imag else z.real:.6g}" for z in self.eigenvalues)
        return (
            f"The closed loop's equilibrium at ({state}) is {kind}: its eigenvalues are {roots}, "
            f"with a largest modulus of {self.spectral_radius:.6g}."
        )


def closed_loop(agent: Any, env: Any = None, near: ArrayLike | None = None) -> ClosedLoop:
    """Find the loop's equilibrium, starting from `near` or the plant's goal, and linearise there.

    The plant must be an `slc.Plant` or CartPoleCost, and the controller must have no memory.
    """
    agent = as_controller(agent)
    with agent.plant(env) as plant:
        if problem := why_not_linearisable(agent, plant):
            raise PlantError(problem)
        start = plant.env.unwrapped.equilibrium if near is None else near
        if np.shape(start) != (plant.obs_size,):
            raise SettingsError(f"near should be a state of {plant.obs_size} numbers: {near!r}.")
        found = equilibrium_near(agent, plant, np.asarray(start, float))
    if found is None:
        raise PlantError(
            f"Found no equilibrium of the closed loop near {start}. Try another `near`."
        )
    return found


def why_not_linearisable(agent: Controller, plant: AdaptedPlant) -> str | None:
    *wrappers, inner = layers(plant.env)
    if not isinstance(inner, RegulatedPlant):
        return (
            f"Eigenvalues need the plant's equations, as in slc.Plant, and {plant.name} has none."
        )
    for wrapper in wrappers:
        if not isinstance(wrapper, TimeLimit | OrderEnforcing | PassiveEnvChecker):
            return f"The plant's equations leave out its wrapper {type(wrapper).__name__}."
    if isinstance(agent.acts, PlainController) and agent.acts.reset:
        return "The controller has a state of its own, which slc cannot linearise."
    return None


def equilibrium_near(
    agent: Controller, plant: AdaptedPlant, start: np.ndarray
) -> ClosedLoop | None:
    from scipy.optimize import least_squares  # slow to import

    inner: Any = plant.env.unwrapped
    sizes = inner.start_high - inner.start_low
    sizes = np.where(sizes > 0, sizes, 1.0)

    def action(state: np.ndarray) -> np.ndarray:
        acts = agent.acts
        asked = (
            acts.function(state.copy())
            if isinstance(acts, PlainController)
            else acts(None, state[None], numpy_ops)[1]
        )
        return plant.fit(np.array(asked, float).ravel())

    def advance(state: np.ndarray) -> np.ndarray:
        return np.asarray(inner.advance(state, action(state)))

    def motion(scaled: np.ndarray) -> np.ndarray:
        return np.asarray(advance(scaled * sizes) / sizes - scaled)

    if not np.array_equal(advance(start), advance(start)):
        return None  # noisy equations have no fixed point
    fit = least_squares(
        motion,
        start / sizes,
        lambda x: jacobian(motion, x, np.ones(len(x))),
        gtol=1e-15,
        max_nfev=50,
    )
    if np.abs(fit.fun).max() > 1e-7:
        return None
    state = fit.x * sizes
    roots = np.linalg.eigvals(jacobian(advance, state, sizes)).astype(complex)
    return ClosedLoop(state, action(state), roots[np.argsort(-np.abs(roots), kind="stable")])
