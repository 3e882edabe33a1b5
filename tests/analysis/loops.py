"""Closed loops whose behaviour is known exactly."""

import gymnasium as gym
import numpy as np

import slc


def linear(A, *, Q=1.0, max_steps=25, **keywords):
    """Makes x' = Ax + u e₀ at a cost of x'ᵀQx', from starts in ±1."""
    A = np.atleast_2d(A)
    first = np.eye(len(A))[0]
    settings = {"dt": 1, "action_bounds": (-10, 10), "Q": Q, "R": 0, "max_steps": max_steps}
    settings["start_bounds"] = (-np.ones(len(A)), np.ones(len(A)))
    return lambda: slc.Plant(lambda x, u: A @ x + first * u, discrete=True, **settings | keywords)


def idle(obs):
    return 0.0


def rotation(radius, period):
    sin, cos = np.sin(2 * np.pi / period), np.cos(2 * np.pi / period)
    return radius * np.array([[cos, sin], [-sin, cos]])


class Halving(gym.Env):
    """x' = x / 2 + u + noise. A share of its episodes terminate in their second step."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(-1.0, 1.0, (1,), np.float64)

    def __init__(self, doomed=0.0, noise=0.0, start=1.0, sign=-1):
        self.doomed, self.noise, self.start, self.sign = doomed, noise, start, sign

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.start * self.np_random.uniform(0.5, 1), 0
        self.fails = self.np_random.random() < self.doomed
        return np.array([self.x]), {}

    def step(self, action):
        self.x, self.t = self.x / 2 + action.item(), self.t + 1
        if self.noise:
            self.x += self.np_random.normal(0, self.noise)
        return np.array([self.x]), self.sign * self.x**2, self.fails and self.t == 2, False, {}


class _Opaque(gym.Env):
    def __init__(self, plant):
        self.plant = plant
        self.observation_space, self.action_space = plant.observation_space, plant.action_space

    def reset(self, *, seed=None, options=None):
        return self.plant.reset(seed=seed, options=options)[0], {}

    def step(self, action):
        return *self.plant.step(action)[:3], False, {}


def hidden(plant):
    """As a user's own simulator would be: with no equations, and nothing in `info`."""
    return gym.wrappers.TimeLimit(_Opaque(plant), plant.unwrapped.max_steps)
