"""What a run hands to its learner, and a plant whose every step is known."""

from typing import Any, NamedTuple
from unittest.mock import patch

import gymnasium as gym
import numpy as np

from slc.backends import backend_part
from tests.short_runs import short_run


class Block(NamedTuple):
    update: Any
    state: dict
    batches: dict


def watched_run(algo, env="Pendulum-v1", **keywords):
    """A short PyTorch run, and its blocks of updates."""
    learner, blocks = backend_part("pytorch", "learner").Learner, []
    learn = learner.__call__

    def noting(self, state, batches):
        blocks.append(Block(self.update, state, batches))
        return learn(self, state, batches)

    with patch.object(learner, "__call__", noting):
        return short_run(algo, "pytorch", env, **keywords), blocks


class Tape(gym.Env):
    """Plays these costs whatever the action, and observes how many it has played."""

    observation_space = gym.spaces.Box(0, np.inf, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, costs, terminates):
        self.costs, self.terminates = costs, terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.played = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.played += 1
        over = self.played == len(self.costs)
        ends = over and self.terminates, over and not self.terminates
        return np.float32([self.played]), -self.costs[self.played - 1], *ends, {}


def by_step(block, values):
    """One of `values` for each step of a tape that was not normalised. Repeats must agree."""
    steps, values = block.batches["obs"].ravel(), np.ravel(values)
    groups = [values[steps == step] for step in np.unique(steps)]
    assert all(np.ptp(group) < 1e-5 for group in groups), groups
    return [group[0] for group in groups]
