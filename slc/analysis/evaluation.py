"""Putting a controller in front of fresh plants, and scoring it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

from pydantic import Field

from slc.algos.controller import ControlLaw
from slc.algos.fields import Count, Size, valid
from slc.analysis.controller import Controllable, Controller, as_controller
from slc.analysis.functions import as_law
from slc.plants.adapter import AdaptedPlant
from slc.training.episodes import MAX_PLANTS, Evaluation, PlainController, score, simulation_for
from slc.training.simulation import Simulation

MAX_EPISODES = 1_000_000
Episodes = Annotated[Size, Field(le=MAX_EPISODES)]


def evaluate(agent: Controllable, env: Any = None, episodes: int = 10, seed: int = 0) -> Evaluation:
    """Play deterministic episodes; episode i resets with seed + i.

    `agent` is an agent, an LQR, or a function from one observation to one action. A function with
    a `reset()` method is reset before each episode.
    """
    seeds, controller = seeds_for(episodes, seed), as_controller(agent)
    with opened(controller, env, len(seeds)) as (acts, plants):
        return score(acts, plants, seeds)


def seeds_for(episodes: int, seed: int) -> range:
    """Episode i resets with seed + i."""
    episodes, seed = valid("episodes", episodes, Episodes), valid("seed", seed, Count)
    return range(seed, seed + episodes)


@contextmanager
def opened(
    controller: Controller, env: Any, episodes: int
) -> Iterator[tuple[ControlLaw | PlainController, list[AdaptedPlant]]]:
    """What is to act, and enough plants for so many episodes. They are closed afterwards."""
    with controller.plant(env) as first, ExitStack() as stack:
        acts, simulation = controller.acts, Simulation.of(first)
        if simulation and isinstance(acts, PlainController):
            acts = as_law(acts, first) or acts
        alone = isinstance(acts, PlainController) or simulation_for(acts, first)
        plants = controller.source(env).copies(1 if alone else min(episodes, MAX_PLANTS), first)
        for plant in plants[1:]:
            stack.callback(plant.close)
        yield acts, plants
