"""Putting a controller in front of fresh plants, and scoring it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

from pydantic import Field

from slc.algos.fields import Count, Size, valid
from slc.algos.ops import numpy_ops
from slc.analysis.controller import Controllable, Controller, as_controller
from slc.plants.adapter import AdaptedPlant
from slc.training.episodes import MAX_PLANTS, Evaluation, PlainController, play

MAX_EPISODES = 1_000_000
Episodes = Annotated[Size, Field(le=MAX_EPISODES)]


def evaluate(agent: Controllable, env: Any = None, episodes: int = 10, seed: int = 0) -> Evaluation:
    """Play deterministic episodes; episode i resets with seed + i.

    `agent` is an agent, an LQR, or a function from one observation to one action. A function with
    a `reset()` method is reset before each episode.
    """
    seeds, controller = seeds_for(episodes, seed), as_controller(agent)
    with opened(controller, env, len(seeds)) as plants:
        return Evaluation.of(play(batched(controller), plants, seeds))


def batched(controller: Controller) -> Any:
    acts = controller.acts
    return acts if isinstance(acts, PlainController) else lambda obs: acts(None, obs, numpy_ops)[1]


def seeds_for(episodes: int, seed: int) -> range:
    """Episode i resets with seed + i."""
    episodes, seed = valid("episodes", episodes, Episodes), valid("seed", seed, Count)
    return range(seed, seed + episodes)


@contextmanager
def opened(controller: Controller, env: Any, episodes: int) -> Iterator[list[AdaptedPlant]]:
    """Enough plants to play this many episodes in batches. They are closed afterwards."""
    with controller.plant(env) as first, ExitStack() as stack:
        alone = isinstance(controller.acts, PlainController)
        plants = controller.source(env).copies(1 if alone else min(episodes, MAX_PLANTS), first)
        for plant in plants[1:]:
            stack.callback(plant.close)
        yield plants
