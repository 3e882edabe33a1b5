"""All that slc knows about Gymnasium's Pendulum."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.pendulum import PendulumEnv
from numpy.typing import ArrayLike

from slc.errors import PlantError
from slc.models.dynamics import Dynamics
from slc.models.model import Model
from slc.models.program import Program
from slc.models.signals import signals
from slc.plants.base import NoModelError, overrides
from slc.plants.description import Description
from slc.plants.parameters import changed
from slc.plants.regulation import RegulatedPlant

Env = gym.Env[Any, Any]
_START = np.array([math.pi, 1.0])
_SETTINGS = ("m", "l", "g", "dt", "max_speed", "max_torque")


def is_pendulum(env: Env) -> bool:
    return isinstance(env.unwrapped, PendulumEnv)


def start_state(seed: int) -> np.ndarray:
    return -_START + 2 * _START * np.random.default_rng(seed).random(2)


class _Chosen(np.random.Generator):
    """A source of randomness whose draw is the state that it was given."""

    def __init__(self, state: np.ndarray) -> None:
        super().__init__(np.random.PCG64(0))
        self.state = state

    def uniform(self, *_: Any, **__: Any) -> Any:
        return self.state.copy()


def reset_to(env: Env, state: ArrayLike, seed: int | None) -> Any:
    """Pendulum has no such option, and its wrappers must see the state, so it draws the state."""
    plant, chosen = env.unwrapped, np.array(state, float)
    if chosen.shape != (2,) or not np.isfinite(chosen).all():
        raise PlantError(f"The state should be 2 finite numbers: {state!r}")
    env.reset(seed=seed)
    with changed(plant, "np_random", _Chosen(chosen)):
        return env.reset()


def pushed_step(env: Env, action: Any, push: Any) -> Any:
    """A step in which `push` is added to the torque after its limit."""
    most = env.unwrapped.max_torque  # type: ignore[attr-defined]
    with changed(env, "max_torque", math.inf):
        return env.step(np.minimum(np.maximum(action, -most), most) + push)


def _step(x: Any, u: Any, m: float, l: float, g: float, dt: float, max_speed: float) -> list[Any]:  # noqa: E741
    acceleration = 3 * g / (2 * l) * math.sin(x[0]) + 3 / (m * l**2) * u[0]
    speed = min(max(x[1] + acceleration * dt, -max_speed), max_speed)
    return [x[0] + speed * dt, speed]


def _observation(x: Any) -> list[Any]:
    return [np.cos(x[0]), np.sin(x[0]), x[1]]


class Pendulum(RegulatedPlant):
    """The equations of one Pendulum environment, with the parameters that it has now."""

    parameter_names = _SETTINGS[:3]
    on_circle = True

    def __init__(self, env: Any) -> None:
        torque = np.minimum(env.action_space.high.astype(float), env.max_torque)
        super().__init__((-_START, _START), (-torque, torque), obs_size=3)
        self.env, self.max_speed = env, env.max_speed
        self.m, self.l, self.g, self.dt = env.m, env.l, env.g, env.dt
        self.equilibrium, self.equilibrium_action = np.zeros(2), np.zeros(1)
        self.Q, self.R = np.diag([1, 0.1]), np.array([[0.001]])
        self.angles, self.tracked = (0,), [0]
        self.states, self.inputs = signals("θ [rad]", "ω [rad/s]"), signals("torque [N m]")

    def _make_dynamics(self) -> Dynamics:
        step = partial(_step, dt=self.dt, max_speed=self.max_speed)
        return Dynamics(step, self.parameters, self.dt, True, self.envelope())

    def overridden(self) -> list[str]:
        own = overrides(self.env, PendulumEnv, _SETTINGS)
        return [{"_get_obs": "observe"}.get(name, name) for name in own]

    def _symbolic_cost(self, before: Any, action: Any, after: Any) -> Any:
        return self._quadratic_cost(before, action)

    def _model(self) -> Model:
        model = replace(super()._model(), observation=Program.build(_observation, 2))
        copy: Any = PendulumEnv()
        vars(copy).update({name: getattr(self.env, name) for name in _SETTINGS})
        states, actions = (rows[::4] for rows in self.envelope().trial_points())
        for x, u, *expected in zip(states, actions, *model.simulate(states, actions), strict=True):
            copy.state = x
            obs, reward, *_ = copy.step(u)
            found, known = [*obs, -reward], [*_observation(expected[0]), expected[1]]
            if not np.allclose(found, known, rtol=1e-5, atol=1e-6):
                raise NoModelError("this version of Gymnasium's Pendulum has other equations")
        return model

    def describe(self) -> Description:
        high, seen = np.array([math.pi, self.max_speed]), signals("cos θ", "sin θ", "ω [rad/s]")
        return replace(super().describe(), low=-high, high=high, observations=seen)
