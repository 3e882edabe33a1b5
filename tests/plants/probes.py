"""A plant with any spaces, which keeps a record of what was done to it."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box


class Probe(gym.Env):
    """Its observations are random members of their space. `spoil` may rewrite a step's result."""

    def __init__(self, observations=None, actions=None, spoil=None):
        self.observation_space = Box(-1, 1, (2,)) if observations is None else observations
        self.action_space = Box(-1, 1, (1,)) if actions is None else actions
        self.spoil, self.actions, self.closed = spoil, [], False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.actions.append(np.array(action))
        result = [self.observation_space.sample(), -self.np_random.random(), False, False, {}]
        return tuple(self.spoil(self, result) or result) if self.spoil else tuple(result)

    def close(self):
        self.closed = True


class Factory:
    """Makes probes, and remembers them."""

    def __init__(self, **keywords):
        self.keywords, self.made = keywords, []

    def __call__(self):
        self.made.append(Probe(**self.keywords))
        return self.made[-1]


def at_step(step, index, value):
    """A `spoil` that replaces one field of a plant's n-th step, or raises."""

    def spoil(plant, result):
        if len(plant.actions) == step:
            if isinstance(value, Exception):
                raise value
            result[index] = value

    return spoil


def phi_for(algo):
    return {"phi": lambda obs: (obs**2).sum(1)} if algo == "ppo_phi" else {}
