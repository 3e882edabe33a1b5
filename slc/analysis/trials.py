"""Putting an agent, or any function, in front of fresh plants."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.pendulum import PendulumEnv

from slc.agents.agent import Agent
from slc.errors import SettingsError
from slc.plants import CartPoleCost, Oscillator
from slc.plants.adapter import AdaptedPlant
from slc.plants.source import PlantSource
from slc.runs.resolving import require_same_spaces
from slc.training.episodes import MAX_PLANTS, BatchPolicy, PlainController

MAX_EPISODES = 1_000_000
MAX_LIGHT_PLANTS = 100
"""For plants so quick that the policy's calls would otherwise take as long as their steps."""


def controller_of(agent: Any) -> BatchPolicy | PlainController:
    if isinstance(agent, Agent):
        return agent.policy
    if not callable(agent):
        raise SettingsError(
            "Expected an agent, or a function from an observation to an action, "
            f"not a {type(agent).__name__}. A run's agent is run.agent, or slc.load(folder)."
        )
    return PlainController(agent)


def source_for(agent: Any, env: Any) -> PlantSource:
    """The plant that was asked for, or else the one that the agent trained on, as it was made."""
    if not isinstance(agent, Agent):
        controller_of(agent)
        if env is None:
            raise SettingsError("A plain function does not know its plant. Pass env.")
        return PlantSource(env)
    return agent.config.plant_source(agent.env if env is None else env)


def seeds_for(episodes: int, seed: int) -> range:
    """Episode i resets with seed + i."""
    if not isinstance(episodes, int | np.integer) or not 1 <= episodes <= MAX_EPISODES:
        raise SettingsError(
            f"episodes should be a whole number from 1 to {MAX_EPISODES:,}, not {episodes!r}."
        )
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise SettingsError(f"seed should be a whole number from 0, not {seed!r}.")
    return range(seed, seed + episodes)


@contextmanager
def opened(agent: Any, source: PlantSource, episodes: int) -> Iterator[list[AdaptedPlant]]:
    """Enough plants to play this many episodes in batches. They are closed afterwards."""
    with ExitStack() as stack:
        first = stack.enter_context(closing(source.make()))
        batch = 1  # a plain function plays one episode at a time
        if isinstance(agent, Agent):
            require_same_spaces(agent.config, first)
            light = isinstance(first.env.unwrapped, CartPoleCost | Oscillator | PendulumEnv)
            batch = MAX_LIGHT_PLANTS if light else MAX_PLANTS
        plants = source.copies(min(episodes, batch), first)
        for plant in plants[1:]:
            stack.callback(plant.close)
        yield plants
