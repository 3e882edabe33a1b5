"""The cart-pole of Han et al. (2020), with the numbers of stable-gym 0.20.7."""

import math

import numpy as np

from slc.plants.regulation import RegulatedPlant

_MAX_POSITION, _MAX_ANGLE, _FAILURE_COST = 10.0, math.pi / 9, 100.0


class CartPoleCost(RegulatedPlant):
    """Balance a pole, and bring its cart to the origin. The state is (x, v, θ, ω)."""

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

    def advance(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        x, v, angle, spin = state.tolist()
        sin, cos = math.sin(angle), math.cos(angle)
        mass, arm = self.mass_cart + self.mass_pole, self.length / 2
        push = (action.item() + self.mass_pole * arm * spin**2 * sin) / mass
        turn = (self.gravity * sin - cos * push) / (arm * (4 / 3 - self.mass_pole * cos**2 / mass))
        slide = push - self.mass_pole * arm * turn * cos / mass
        dt = self.dt
        return np.array([x + dt * v, v + dt * slide, angle + dt * spin, spin + dt * turn])

    def judge(self, action: np.ndarray) -> tuple[float, bool]:
        x, _, angle, _ = self.state.tolist()
        if abs(x) > _MAX_POSITION or abs(angle) > _MAX_ANGLE:
            return _FAILURE_COST, True
        return (x / _MAX_POSITION) ** 2 + 20 * (angle / _MAX_ANGLE) ** 2, False

    def tracking(self) -> tuple[np.ndarray, np.ndarray]:
        return self.state[::2].copy(), np.zeros(2)
