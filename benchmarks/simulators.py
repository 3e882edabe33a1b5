"""Plain Gymnasium environments, which tell slc nothing of their equations."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary


class Hidden(gym.Env):
    """Shows only the steps of an slc.Plant, with this much noise on its readings."""

    def __init__(self, make, noise=0.0):
        self._plant, self._noise = make(), noise
        self.observation_space = self._plant.observation_space
        self.action_space = self._plant.action_space

    def _read(self, obs):
        return obs + self._noise * self.np_random.standard_normal(obs.shape)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._read(self._plant.reset(seed=seed)[0]), {}

    def step(self, action):
        obs, *rest, _ = self._plant.step(action)
        return self._read(obs), *rest, {}


def hidden(make, noise=0.0):
    return gym.wrappers.TimeLimit(Hidden(make, noise), make().max_steps)


class OnOff(gym.Env):
    """Two states. `move` also takes arrays, for dynamic programming on a grid over `box`."""

    observation_space = Box(-np.inf, np.inf, (2,), float)
    steps = 100

    @classmethod
    def make(cls):
        return gym.wrappers.TimeLimit(cls(), cls.steps)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(*self.starts)
        return self.state, {}

    def step(self, action):
        *state, cost = self.move(*self.state.tolist(), action)
        self.state = np.array(state)
        return self.state, -float(cost), False, False, {}

    def optimal_policy(self, points=301):
        """Greedy on the undiscounted cost-to-go that value iteration finds."""
        from scipy.ndimage import map_coordinates

        low, high = np.array(self.box, float)

        def totals(value, states):
            for action in self.choices:
                *after, cost = self.move(*states, action)
                places = (np.transpose(after) - low) / (high - low) * (points - 1)
                yield cost + map_coordinates(value, places.T, order=1, mode="nearest")

        grid = np.reshape(np.meshgrid(*np.linspace(low, high, points).T, indexing="ij"), (2, -1))
        value = np.zeros((points, points))
        for _ in range(self.steps):
            value = np.min(list(totals(value, grid)), axis=0).reshape(points, points)
        return lambda obs: self.choices[np.argmin(list(totals(value, obs[:, None])))]


class Thermostat(OnOff):
    """A relay heats a radiator, which holds a room at 21 °C. It is 5 °C outside."""

    action_space, choices = Discrete(2), (0, 1)
    starts, box = ([17, 20], [24, 60]), ([14, 10], [28, 90])

    def move(self, room, radiator, relay):
        warmer = room + 0.02 * (radiator - room) - 0.025 * (room - 5)
        radiator = radiator + 0.2 * (room - radiator) + 10 * relay
        return warmer, radiator, (warmer - 21) ** 2 + 0.05 * relay


class Satellite(OnOff):
    """Two opposed thrusters turn it by 0.05 rad/s², for half a second at a time, and use fuel."""

    action_space, choices = MultiBinary(2), ((0, 0), (0, 1), (1, 0), (1, 1))
    starts, box = ([-0.5, -0.1], [0.5, 0.1]), ([-1, -0.3], [1, 0.3])

    def move(self, angle, rate, firing):
        push = 0.05 * (int(firing[0]) - int(firing[1]))
        angle, rate = angle + 0.5 * rate + 0.125 * push, rate + 0.5 * push
        return angle, rate, 100 * angle**2 + 100 * rate**2 + 0.2 * (int(firing[0]) + int(firing[1]))
