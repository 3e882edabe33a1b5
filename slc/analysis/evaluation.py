"""Scoring a controller."""

from typing import Any

from slc.analysis.trials import controller_of, opened, seeds_for, source_for
from slc.training.episodes import Evaluation, play


def evaluate(agent: Any, env: Any = None, episodes: int = 10, seed: int = 0) -> Evaluation:
    """Play deterministic episodes; episode i resets with seed + i.

    `agent` is an agent, or a function from one observation to one action. A function with a
    `reset()` method is reset before each episode.
    """
    seeds = seeds_for(episodes, seed)
    with opened(agent, source_for(agent, env), episodes) as plants:
        return Evaluation.of(play(controller_of(agent), plants, seeds))
