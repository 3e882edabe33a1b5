"""Plants in SI units, each with its `.lqr()` as a baseline, and a wrapper that spoils units."""

import gymnasium as gym
import numpy as np

import slc
from examples.my_plant import ball_on_beam

GRAVITY = 9.81


def coupled_tanks():
    """Slow and stable, with two inputs: two pumps hold two joined, draining tanks at set levels."""

    def dynamics(levels, inflows, area, drain, pipe):
        drop = levels[0] - levels[1]
        across = pipe * np.sign(drop) * np.sqrt(2 * GRAVITY * abs(drop))
        out = drain * np.sqrt(2 * GRAVITY * np.maximum(levels, 0))
        return (inflows - out + [-across, across]) / area

    return slc.Plant(
        dynamics,
        parameters={"area": 0.015, "drain": 4e-5, "pipe": 2e-5},  # m²
        dt=2.0,
        max_steps=100,
        action_bounds=([0, 0], [2.5e-4, 2.5e-4]),  # m³/s
        start_bounds=([0.1, 0.1], [0.5, 0.5]),  # m
        limits=(-np.inf, 0.6),  # overflow
        equilibrium=[0.35, 0.25],
        Q=[1 / 0.05**2] * 2,
        R=[1 / 2e-4**2] * 2,
    )


def levitator():
    """Fast and unstable: a coil's voltage holds a steel ball 10 mm below it."""

    def dynamics(x, u, mass, pull, resistance, inductance):
        gap, velocity, current = x
        return [
            velocity,
            GRAVITY - pull / mass * (current / gap) ** 2,
            (u[0] - resistance * current) / inductance,
        ]

    mass, pull, gap = 0.05, 5e-5, 0.01
    rest = np.array([gap, 0, gap * np.sqrt(mass * GRAVITY / pull)])
    spread = np.array([1.5e-3, 0.02, 0.1])  # m, m/s, A
    return slc.Plant(
        dynamics,
        parameters={"mass": mass, "pull": pull, "resistance": 10.0, "inductance": 0.1},
        dt=0.004,
        max_steps=100,
        action_bounds=(0, 24),  # V
        start_bounds=(rest - spread, rest + spread),
        limits=([0.004, -np.inf, -np.inf], [0.018, np.inf, np.inf]),  # it sticks, or it drops
        equilibrium=rest,
        Q=[1 / 1e-3**2, 1 / 0.1**2, 0],
        R=[1 / 10**2],
    )


def reactor():
    """Strongly nonlinear: a cooling jacket holds an exothermic reactor at its unstable point."""

    def dynamics(x, u, heating, cooling):  # per minute
        concentration, temperature = x
        reaction = 7.2e10 * np.exp(-8750 / temperature) * concentration
        return [
            1 - concentration - reaction,
            350 - temperature + heating * reaction + cooling * (u[0] - temperature),
        ]

    rest = np.array([1 / (1 + 7.2e10 * np.exp(-8750 / 350)), 350])
    spread = np.array([0.05, 5])
    return slc.Plant(
        dynamics,
        parameters={"heating": 209.0, "cooling": 2.09},
        states=["concentration [mol/l]", "temperature [K]"],
        inputs=["coolant [K]"],
        dt=0.05,
        max_steps=100,
        action_bounds=(270, 330),
        start_bounds=(rest - spread, rest + spread),
        limits=([0, 300], [1, 380]),  # runaway
        equilibrium=rest,
        Q=[1 / 0.05**2, 1 / 3**2],
        R=[1 / 30**2],
    )


def flexible_servo():
    """Lightly damped: a motor positions a load through a soft shaft."""

    def dynamics(x, u, motor, load, stiffness, friction):
        motor_angle, motor_speed, load_angle, load_speed = x
        twist = stiffness * (motor_angle - load_angle)
        return [
            motor_speed,
            (u[0] - twist - friction * motor_speed) / motor,
            load_speed,
            (twist - friction * load_speed) / load,
        ]

    spread = np.array([0.4, 1, 0.4, 1])  # rad, rad/s
    return slc.Plant(
        dynamics,
        parameters={"motor": 0.01, "load": 0.02, "stiffness": 1.0, "friction": 0.005},
        dt=0.03,
        max_steps=100,
        action_bounds=(-1, 1),  # N m
        start_bounds=(-spread, spread),
        Q=[0, 1 / 5**2, 1 / 0.1**2, 1 / 2**2],
        R=[1],
    )


def quadrotor(spread=(0.5, 0.5, 0.2, 0.3, 0.3, 0.3), reach=(2, 2, 1.2, np.inf, np.inf, np.inf)):
    """Six states and two inputs: a quadrotor hovers in a vertical plane."""

    def dynamics(x, thrusts, mass, inertia, arm):
        tilt, lift = x[2], thrusts.sum() / mass
        turning = arm * (thrusts[0] - thrusts[1]) / inertia
        return [*x[3:], -lift * np.sin(tilt), lift * np.cos(tilt) - GRAVITY, turning]

    spread, reach = np.array(spread), np.array(reach)  # m, m, rad, and their rates
    return slc.Plant(
        dynamics,
        parameters={"mass": 0.5, "inertia": 0.01, "arm": 0.15},
        dt=0.05,
        max_steps=100,
        action_bounds=([0, 0], [5, 5]),  # N
        start_bounds=(-spread, spread),
        limits=(-reach, reach),
        Q=[1 / 0.2**2, 1 / 0.2**2, 1 / 0.3**2, 1, 1, 1 / 3**2],
        R=[1 / 2**2] * 2,
    )


def far_quadrotor():
    """The same from far away and steeply tilted, with no limits. Its LQR loses a third of these."""
    return quadrotor(spread=(2, 2, 1.5, 2, 2, 3), reach=np.inf)


def swing_up():
    """A cart swings its pole up from any angle, on a short track."""

    def dynamics(x, u, length, cart, pole, gravity):
        _, speed, angle, spin = x
        sin, cos = np.sin(angle), np.cos(angle)
        inertia = cart + pole * sin**2
        push = u[0] + pole * sin * (length * spin**2 - gravity * cos)
        turn = (cart + pole) * gravity * sin - cos * (u[0] + pole * length * spin**2 * sin)
        return [speed, push / inertia, spin, turn / (length * inertia)]

    spread, reach = np.array([0.5, 0.5, np.pi, 1]), np.array([2.4, np.inf, np.inf, np.inf])
    return slc.Plant(
        dynamics,
        parameters={"length": 0.5, "cart": 1.0, "pole": 0.1, "gravity": 9.8},
        states=["position [m]", "speed [m/s]", "angle [rad]", "spin [rad/s]"],
        inputs=["force [N]"],
        angles=["angle"],
        dt=0.04,
        max_steps=150,
        action_bounds=(-10, 10),
        start_bounds=(-spread, spread),
        limits=(-reach, reach),
        Q=[1, 0.1, 2, 0.05],
        R=[0.005],
    )


def dc_motor():
    """Linear, with no limits: a motor's voltage positions its shaft."""

    def dynamics(x, u, J, b, K, R, L):
        _, speed, current = x
        return [speed, (K * current - b * speed) / J, (u[0] - R * current - K * speed) / L]

    spread = np.array([1, 5, 1])
    return slc.Plant(
        dynamics,
        parameters={"J": 1e-3, "b": 1e-3, "K": 0.1, "R": 2.0, "L": 0.02},
        states=["angle [rad]", "speed [rad/s]", "current [A]"],
        inputs=["voltage [V]"],
        dt=0.02,
        max_steps=100,
        action_bounds=(-24, 24),
        start_bounds=(-spread, spread),
        Q=[1 / 0.1**2, 1 / 10**2, 1 / 5**2],
        R=[1 / 12**2],
    )


SEEN = (ball_on_beam, coupled_tanks, levitator)
"""These took part in choosing the defaults."""
UNSEEN = (reactor, flexible_servo, quadrotor)
"""These did not."""


class OddUnits(gym.Wrapper):
    """Scales observations and actions by 1e-3 to 1e5, after a shift of up to 100 ranges."""

    def __init__(self, name: str, seed: int, cost_unit: float) -> None:
        plant, rng = gym.make(name), np.random.default_rng(seed)
        super().__init__(plant)
        self.cost_unit = cost_unit
        self.observation_space, self.sensing = self._spoil(plant.observation_space, rng)
        self.action_space, self.acting = self._spoil(plant.action_space, rng)

    @staticmethod
    def _spoil(box, rng):
        low, high = box.low.astype(float), box.high.astype(float)
        factor = 10 ** rng.uniform(-3, 5, box.shape)
        shift = rng.uniform(-100, 100, box.shape) * np.where(high - low < 1e3, high - low, 10)
        spoiled = gym.spaces.Box((low + shift) * factor, (high + shift) * factor, dtype=float)
        return spoiled, (factor, shift)

    def _sensed(self, obs):
        return (obs + self.sensing[1]) * self.sensing[0]

    def reset(self, **keywords):
        obs, info = self.env.reset(**keywords)
        return self._sensed(obs), info

    def step(self, action):
        obs, reward, *rest = self.env.step(action / self.acting[0] - self.acting[1])
        return self._sensed(obs), reward * self.cost_unit, *rest
