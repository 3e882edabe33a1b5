"""Assembling a run's loop from its config."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from slc.agents.agent import Agent, networks_for
from slc.algos.priors import Prior
from slc.algos.scaling import Scaling
from slc.algos.update import Update
from slc.backends import backend_part
from slc.errors import PlantError, SettingsError
from slc.plants.adapter import AdaptedPlant
from slc.plants.spaces import combinations, is_discrete, storage_dtype
from slc.plants.vector import Fleet
from slc.runs.config import Config
from slc.runs.keywords import CustomClass
from slc.training.collector import Collector, NegativeCostError
from slc.training.experience import Experience
from slc.training.loop import Loop
from slc.training.memory import require_memory
from slc.training.servos import EstimatedFleet, Rehearsal, ServoLoop


@dataclass(frozen=True)
class Job:
    """A run's config, with the user's objects that no file can hold."""

    config: Config
    env: Any
    prior: Prior | None = None
    custom: CustomClass | None = None


def assemble(
    job: Job, plant: AdaptedPlant, launch: Callable[[], Fleet], start: Agent | None
) -> tuple[Loop[Any], Update]:
    """A loop at step 0, with fresh weights or those of `start`."""
    config, settings = job.config, job.config.settings
    algorithm, (low, _) = config.algorithm, config.action_bounds
    experience = Experience(
        algorithm.loop.capacity(settings),
        settings.num_envs,
        config.obs_size,
        len(low),
        storage_dtype(config.policy_spaces[0]),
    )
    _check_sizes(config, experience, algorithm.loop.block_size(settings))
    data: dict[str, Any]
    kind, estimator = algorithm.loop, config.estimator
    if algorithm.family.needs_model and estimator:
        design = plant.lqr().design
        if design is None or design.estimator.view_size != estimator.view_size:
            raise PlantError(f"{plant.name} needs another kind of estimator than this run has.")
        kind, data = ServoLoop, {"model": Rehearsal(design)}
    elif algorithm.family.needs_model:
        data = {"model": plant.require_model(algorithm.name)}
    else:
        on_negative = partial(_stop_on_negative_cost, config) if settings.is_lyapunov else None
        seed = config.first_seed("training")
        fleet = EstimatedFleet(launch(), estimator, settings.num_envs) if estimator else launch()
        data = {"collector": Collector(fleet, experience, seed, config.cost_sign, on_negative)}
    networks = networks_for(config, config.backend, job.custom)
    update = algorithm.family.update(settings, networks)
    learner = backend_part(config.backend, "learner").Learner(update, settings.device)
    if settings.export:
        backend_part("tf2", "modules")  # whatever is wrong with it shows before the training
    rng = np.random.default_rng(settings.seed)
    parameters = networks.initial(rng) if start is None else networks.flat(start.weights)
    loop = kind(
        settings=settings,
        networks=networks,
        learner=learner,
        experience=experience,
        cost_sign=config.cost_sign,
        state=update.initial(parameters),
        frame=config.frame(_first_scaling(config) if start is None else start.scaling),
        rng=rng,
        episode_limit=plant.max_steps,
        prior=job.prior,
        **data,
    )
    loop.counters.value_scale_fixed = start is not None or not settings.normalize
    return loop, update


def _first_scaling(config: Config) -> Scaling:
    settings = config.settings
    make = Scaling.unfitted if settings.normalize else Scaling.identity
    sign = settings.value_sign(config.cost_sign)
    if config.core is None:
        scaling = make(config.obs_size, *config.action_bounds)
        if is_discrete(config.action_space):  # the networks choose among the plant's own numbers
            zeros = np.zeros_like(scaling.action_low)
            scaling = dataclasses.replace(scaling, action_mean=zeros, action_scale=zeros + 1)
        return dataclasses.replace(scaling, value_sign=sign)
    about = Scaling.about(config.core, config.built_in_networks().SPAN)
    return dataclasses.replace(about, value_sign=sign)


def _check_sizes(config: Config, experience: Experience, updates: int) -> None:
    settings = config.settings
    numbers = 2 * config.obs_size + 4 * len(config.action_bounds[0]) + 8
    widths = sum(sum(sizes) for sizes in settings.hidden_sizes.values())
    widths += 4 * combinations(config.action_space)
    require_memory(
        settings.batch_size * (updates * numbers * 24 + widths * 48),
        f"A block of {updates:,} updates on batches of {settings.batch_size:,}",
        "Lower batch_size or the number of updates.",
    )
    require_memory(
        64 * sum(config.built_in_networks().sizes.values()),
        "Training these networks",
        "Lower hidden_sizes.",
    )
    if getattr(settings, "horizon_length", 0) > experience.length:
        raise SettingsError("replay_size should be at least horizon_length × num_envs.")


def _stop_on_negative_cost(config: Config, signal: float, step: int) -> None:
    kind, other_reading = (
        ("reward", 'a cost, pass opt_type="minimize"')
        if config.cost_sign < 0
        else ("cost", "minus a cost, pass opt_type=None")
    )
    raise NegativeCostError(
        f"{config.algorithm.name.upper()} needs a cost that is never negative, but "
        f"{config.plant_name} returned a {kind} of {signal:+.3g} at step {step}.\n"
        f"If that number is {other_reading}. "
        'If it is a reward, pass opt_type="maximize" (no stability claim).'
    )
