"""A plant in awkward units, so that a model which forgets its scaling or bounds shows it."""

import gymnasium as gym
import numpy as np

LOW, HIGH = np.array([0.0, -1.0]), np.array([5.0, 3.0])
CENTRE, SPREAD = np.array([300_000.0, 0.001, 7.0]), np.array([20_000.0, 0.0005, 0.0])


class Lopsided(gym.Env):
    """A pressure near 300,000, a flow near 0.001, and a reading that never changes."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = gym.spaces.Box(LOW.astype(np.float32), HIGH.astype(np.float32))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 2)
        return self._obs(), {}

    def step(self, action):
        self.state = 0.9 * self.state + 0.2 * (action - (LOW + HIGH) / 2)
        return self._obs(), -100 * float(self.state @ self.state), False, False, {}

    def _obs(self):
        return (CENTRE + SPREAD * np.append(self.state, 0)).astype(np.float32)


def observations(count):
    noise = np.random.default_rng(0).uniform(-1.5, 1.5, (count, 3))
    return (CENTRE + SPREAD * noise).astype(np.float32)


def phi(obs, xp):
    return xp.square((obs[:, 0] - 300_000) / 20_000) + xp.square(2000 * obs[:, 1] - 2)
