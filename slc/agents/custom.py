"""A user's actor-critic behind the `Networks` interface."""

# A user's code may use NumPy's global generator.
# ruff: noqa: NPY002

import inspect
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from slc.agents.custom_checks import Contract
from slc.agents.user_module import UserModule
from slc.algos.ops import Arrays
from slc.runs.config import Config
from slc.runs.keywords import CustomClass


@contextmanager
def _seeded_python_and_numpy(seed: int) -> Iterator[None]:
    """A user's constructor may draw its weights from either global generator."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _parameters(part: Any) -> Mapping[str, inspect.Parameter]:
    entry = getattr(part, "forward", None) or getattr(part, "call", part)
    return inspect.signature(entry).parameters


class CustomNetworks(UserModule):
    """Builds the user's class, and holds it to its contract."""

    def __init__(self, custom: CustomClass, config: Config) -> None:
        self.name, self.obs_size = custom.name, config.obs_size
        seed = config.seed % 2**31
        low, high = config.action_bounds
        if config.settings.normalize:
            low, high = -np.ones_like(low), np.ones_like(high)
        observations = gym.spaces.Box(-np.inf, np.inf, (config.obs_size,), np.float32)
        actions = gym.spaces.Box(low.astype(np.float32), high.astype(np.float32))
        self.contract = contract = Contract(self, low, high)
        constructor = partial(custom.constructor, observations, actions, **custom.kwargs)
        # Layers that build on their first call draw their weights during the check.
        with _seeded_python_and_numpy(seed), self.seeded(seed):
            self.module = contract.attempt("its constructor", partial(self.build, constructor))
            self.critics = contract.find_critics(config.algorithm.critics)
            self.takes_flag = "deterministic" in _parameters(self.module.pi)
            self.take_lists = {name for name in self.critics if self._takes_list(name)}
            contract.check_outputs()
        self.weights = {
            part: self.trainable(getattr(self.module, part)) for part in ("pi", *self.critics)
        }
        self.groups = {
            "actor": self.weights["pi"],
            "critic": [w for c in self.critics for w in self.weights[c]],
        }
        self.shapes = {group: [tuple(w.shape) for w in ws] for group, ws in self.groups.items()}
        contract.check_weights()
        self.has_deterministic = contract.has_deterministic()
        """False for a `pi` that has no `deterministic` argument, and noise that is not Gaussian."""

    def initial(self, rng: np.random.Generator) -> Arrays:
        """The weights that the constructor drew, once they are shown to be trainable."""
        weights = {name: self.read(weight) for name, weight in self.all_weights().items()}
        self.contract.check_training()
        return self.flat(weights)  # the check may have moved running statistics

    def _takes_list(self, critic: str) -> bool:
        parameters = _parameters(getattr(self.module, critic)).values()
        inputs = [p for p in parameters if p.name not in ("training", "mask", "kwargs")]
        return len(inputs) == 1 and inputs[0].kind is not inspect.Parameter.VAR_POSITIONAL
