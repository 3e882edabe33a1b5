"""Plants that are to be held at an equilibrium: their model, their linearisation and their LQR."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from slc.algos.controller import NO_MEMORY
from slc.algos.ops import numpy_ops
from slc.algos.priors import Quadratic
from slc.algos.regulator import Regulator, wrapped
from slc.deployment.exportable import Interface
from slc.deployment.exporting import destination, export
from slc.errors import PlantError
from slc.models.arrays import writable
from slc.models.dynamics import Dynamics
from slc.models.estimator import Control, Servo
from slc.models.linear import stabilising_gain
from slc.models.linearisation import drift, linearised
from slc.models.model import Model
from slc.models.program import Program
from slc.models.servo import ServoModel
from slc.models.signals import listed
from slc.models.tuning import Design, design_for
from slc.plants.arguments import vector, weights
from slc.plants.base import CostPlant, NoModelError
from slc.plants.description import Description
from slc.plants.labels import Labels


@dataclass(frozen=True, eq=False)
class Lqr:
    """u = clip(u₀ - K (x - x₀)), called like any controller. `phi` is its cost-to-go.

    A and B are those of the sampled plant, and Q and R the weights that were used. A servo's has
    a memory, which `reset` clears, and its K and P are those in the middle of the setpoints.
    """

    regulator: Regulator
    P: np.ndarray
    Q: np.ndarray
    R: np.ndarray
    A: np.ndarray
    B: np.ndarray
    plant: gym.Env[Any, Any] = field(repr=False)
    """The plant that it was designed on."""
    about: Description = field(repr=False)
    design: Design | None = field(default=None, repr=False)

    def for_servo(self, servo: ServoModel) -> "Lqr":
        design = design_for(servo, self.Q, self.R)
        return replace(self, regulator=design.regulator, P=design.cost_to_go, design=design)

    @cached_property
    def law(self) -> Regulator | Servo:
        return Servo(self.design.estimator, self.regulator) if self.design else self.regulator

    @property
    def K(self) -> np.ndarray:
        return self.regulator.gain

    @property
    def phi(self) -> Quadratic:
        law = self.regulator
        P, goal = (np.pad(array, (0, law.extras)) for array in (self.P, law.goal))
        return Quadratic(P, goal, law.angles, law.on_circle)

    def controller(self) -> Control:
        """A new one at work, as `Agent.controller` gives."""
        return Control(self, self._act, self.design.estimator if self.design else None)

    def __call__(self, obs: ArrayLike) -> np.ndarray:
        return self._control(obs)

    def reset(self, action: Any = None) -> None:
        self._control.reset(action)

    @cached_property
    def _control(self) -> Control:
        return self.controller()

    def _act(self, obs: ArrayLike) -> np.ndarray:
        obs = np.asarray(obs, float)
        action = self.regulator(NO_MEMORY, np.atleast_2d(obs), numpy_ops)[1]
        return np.asarray(action if obs.ndim > 1 else action[0])

    def export(self, path: str | Path, format: str | None = None) -> Path:
        """Write it as "c", "fmu", "onnx", "savedmodel" or "pt2", as `Agent.export` does."""
        return export(self, *destination(path, format, None))

    @property
    def interface(self) -> Interface:
        ends = self.design.estimator if self.design else self.regulator
        actions = gym.spaces.Box(ends.low, ends.high, dtype=np.float64)
        return Labels.of(self.about).interface("LQR", self.plant.observation_space, actions)

    def typical_observations(self, count: int) -> np.ndarray:
        if self.design:
            return self.design.estimator.typical_observations(count)
        assert self.about.scale is not None
        return self.regulator.typical_observations(self.about.scale, count)


class RegulatedPlant(CostPlant):
    """A plant that shows its whole state, and has a known equilibrium."""

    equilibrium: np.ndarray
    equilibrium_action: np.ndarray
    tracked: list[int]
    Q: np.ndarray | None = None
    R: np.ndarray | None = None
    angles: tuple[int, ...] = ()
    on_circle = False

    def _make_dynamics(self) -> Dynamics:
        raise NotImplementedError

    def _symbolic_cost(self, before: Any, action: Any, after: Any) -> Any:
        """A step's cost, from arrays of symbols."""
        return self._quadratic_cost(after, action)

    def _center(self) -> np.ndarray:
        return self.equilibrium

    def _dynamics(self) -> Dynamics:
        if "advance" not in self.overridden():
            return self._make_dynamics()
        return Dynamics(self.advance, {}, self.dt, True, self.envelope(), opaque="it is a subclass")

    def _error(self, state: np.ndarray) -> np.ndarray:
        error: np.ndarray = wrapped(state - self.equilibrium, self.angles, numpy_ops)
        return error

    def _quadratic_cost(self, state: np.ndarray, action: np.ndarray) -> Any:
        x, u = self._error(state), action - self.equilibrium_action
        return abs(x @ self.Q @ x + u @ self.R @ u)  # rounding can dip below 0

    def _outcome(self) -> Program:
        def cost(*vectors: list[Any]) -> list[Any]:
            return [self._symbolic_cost(*(writable(np.array(v, object)) for v in vectors))]

        return Program.build(cost, len(self.states), len(self.inputs), len(self.states))

    def _why_no_goal(self) -> str:
        """Empty if the plant is meant to be held at `equilibrium`."""
        return ""

    def _why_not_held(self, dynamics: Dynamics) -> str:
        """Empty if the equilibrium action does hold it there."""
        if reason := self._why_no_goal():
            return reason
        x, u = self.equilibrium, self.equilibrium_action
        moved = drift(dynamics, x, u, self.angles)
        if not moved.any():
            return ""
        moving = np.flatnonzero(moved)
        change = f"it moves by {listed([self.states[i] for i in moving], moved[moving])} in a step"
        return (
            f"{listed(self.states, x)} is no equilibrium: under {listed(self.inputs, u)}, "
            f"{'the dynamics are not defined' if np.isnan(moved).any() else change}. "
            "Check `equilibrium` and `equilibrium_action`. Both stay as they were when a "
            "parameter changes, so make a new plant for a new LQR."
        )

    def _model(self) -> Model:
        dynamics = self._dynamics()
        if dynamics.motion is None:
            raise NoModelError(dynamics.obstacle)
        outcome, held = self._outcome(), not self._why_not_held(dynamics)
        return Model(
            dynamics.motion,
            outcome,
            None,
            np.array(self.equilibrium, float) if held else None,
            np.array(self.equilibrium_action, float) if held else None,
            self.angles,
            self.states,
            self.inputs,
        )

    def describe(self) -> Description:
        known = not self._why_no_goal()
        return replace(
            super().describe(),
            observations=self.states,
            tracked=tuple(self.tracked),
            angles=self.angles,
            goal=self.equilibrium if known else None,
            goal_action=self.equilibrium_action if known else None,
        )

    def linearize(
        self, state: ArrayLike | None = None, action: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A and B of the sampled plant, x' ≈ Ax + Bu, about the equilibrium or a given point."""
        x = vector("state", self.equilibrium if state is None else state, len(self.states))
        u = vector(
            "action", self.equilibrium_action if action is None else action, len(self.inputs)
        )
        return linearised(self._dynamics(), x, u, self.angles, [*self.states, *self.inputs])

    def _own_weights(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.Q is not None
        assert self.R is not None
        return self.Q, self.R

    def lqr(self, Q: ArrayLike | None = None, R: ArrayLike | None = None) -> Lqr:
        """The LQR of the linearised plant, for the plant's own Q and R unless others are given."""
        dynamics, box = self._dynamics(), self.envelope()
        if problem := self._why_not_held(dynamics):
            raise PlantError(problem)
        Q, R = self.Q if Q is None else Q, self.R if R is None else R
        q = weights("Q", self._own_weights()[0] if Q is None else Q, len(self.states))
        r = weights("R", self._own_weights()[1] if R is None else R, len(self.inputs))
        x, u = box.center, np.array(self.equilibrium_action, float)
        A, B = linearised(dynamics, x, u, self.angles, [*self.states, *self.inputs])
        P, K = stabilising_gain(A, B, q, r, box, self.states)
        law = Regulator(K, x, u, box.action_low, box.action_high, self.angles, self.on_circle)
        return Lqr(law, P, q, r, A, B, self, self.describe())
