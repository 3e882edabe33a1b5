"""The cart-pole of Han et al. (2020), with the numbers of stable-gym 0.20.7."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slc.models.dynamics import Dynamics
from slc.models.graph import where
from slc.models.signals import signals
from slc.plants.description import Description
from slc.plants.regulation import RegulatedPlant

_MAX_POSITION, _MAX_ANGLE, _FAILURE_COST = 10.0, math.pi / 9, 100.0


def _euler_step(state: Any, action: Any, dt: float, **parameters: float) -> list[float]:
    length, gravity, mass_cart, mass_pole = parameters.values()
    x, v, angle, spin = state.tolist()
    sin, cos = math.sin(angle), math.cos(angle)
    mass, arm = mass_cart + mass_pole, length / 2
    push = (action.item() + mass_pole * arm * spin**2 * sin) / mass
    turn = (gravity * sin - cos * push) / (arm * (4 / 3 - mass_pole * cos**2 / mass))
    slide = push - mass_pole * arm * turn * cos / mass
    return [x + dt * v, v + dt * slide, angle + dt * spin, spin + dt * turn]


def _cost_and_fall(x: Any, angle: Any) -> tuple[Any, Any]:
    fallen = (abs(x) > _MAX_POSITION) | (abs(angle) > _MAX_ANGLE)
    return (x / _MAX_POSITION) ** 2 + 20 * (angle / _MAX_ANGLE) ** 2, fallen


class CartPoleCost(RegulatedPlant):
    """Balance a pole, and bring its cart to the origin. The state is (x, v, θ, ω)."""

    parameter_names = ("length", "gravity", "mass_cart", "mass_pole")

    def __init__(
        self,
        gravity: float = 9.8,
        mass_cart: float = 1.0,
        mass_pole: float = 0.1,
        length: float = 1.0,
        dt: float = 0.02,
        max_force: float = 20.0,
    ) -> None:
        start, force = np.array([5.0, 0.2, 0.2, 0.2]), np.array([max_force], float)
        super().__init__((-start, start), (-force, force), obs_size=4)
        self.gravity, self.mass_cart, self.mass_pole = gravity, mass_cart, mass_pole
        self.length, self.dt = length, dt
        self.equilibrium, self.equilibrium_action = np.zeros(4), np.zeros(1)
        self.Q = np.diag([_MAX_POSITION**-2, 0, 20 * _MAX_ANGLE**-2, 0])
        self.R = np.array([[1e-4]])  # force is free, but an LQR needs some price on it
        reach = np.array([_MAX_POSITION, np.inf, _MAX_ANGLE, np.inf])
        self.limits, self.tracked = (-reach, reach), [0, 2]
        self.states = signals("x [m]", "v [m/s]", "θ [rad]", "ω [rad/s]")
        self.inputs = signals("force [N]")

    def advance(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return np.array(_euler_step(state, action, self.dt, **self.parameters))

    def judge(self, action: np.ndarray) -> tuple[float, bool]:
        cost, fallen = _cost_and_fall(self.state.item(0), self.state.item(2))
        return (_FAILURE_COST if fallen else cost), fallen

    def tracking(self) -> tuple[np.ndarray, np.ndarray]:
        return self.state[::2].copy(), np.zeros(2)

    def _make_dynamics(self) -> Dynamics:
        step = partial(_euler_step, dt=self.dt)
        return Dynamics(step, self.parameters, self.dt, True, self.envelope())

    def _symbolic_cost(self, before: Any, action: Any, after: Any) -> Any:
        cost, fallen = _cost_and_fall(after[0], after[2])
        return where(fallen, _FAILURE_COST, cost)

    def describe(self) -> Description:
        high = np.array([_MAX_POSITION, 3, _MAX_ANGLE, 1.5])
        return replace(super().describe(), low=-high, high=high, axes=(0, 2))
