"""Starting and resuming runs."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from slc.agents.agent import Agent
from slc.agents.loading import custom_again, load, prior_again
from slc.agents.result import Run
from slc.algos.settings import checked
from slc.analysis.band import NEEDS_A_BAND
from slc.analysis.criteria import criteria_from
from slc.analysis.ledger import Ledger, read_ledger
from slc.api import until_proved, until_stable
from slc.api.assembly import Job
from slc.api.trainer import Callback, Trainer
from slc.backends import backend_name
from slc.errors import PlantError, SettingsError, SlcError, why_not_callable
from slc.plants.adapter import AdaptedPlant
from slc.plants.phi import prior_from
from slc.plants.source import PlantSource
from slc.registry import Algorithm, find_algorithm
from slc.runs.config import Config, read_config
from slc.runs.folder import held, new_folder, refuse_existing_run
from slc.runs.history import STEPS
from slc.runs.keywords import (
    NETWORK_KEYS,
    CustomClass,
    choose_networks,
    settings_for,
    without_logger,
)
from slc.runs.plant_sample import Sample, read_sample, same_behaviour, take_sample, write_sample
from slc.runs.progress import as_columns
from slc.runs.resolving import configure, require_same_spaces

DEFAULT_ENV = "Pendulum-v1"


def run(
    algo: str = "latc",
    backend: str = "tf2",
    env: Any = DEFAULT_ENV,
    *,
    callback: Callback | None = None,
    actor_critic: Any = None,
    criteria: dict[str, Any] | None = None,
    **keywords: Any,
) -> Run:
    """Train a controller, and leave it in a run folder.

    Args:
        algo: One of `slc.algorithms()`.
        backend: "tf2" or "pytorch".
        env: A Gymnasium id, "module:Id", "module:function", a function that makes an
            environment, or an instance.
        callback: Called as `callback(metrics, agent)` after each epoch. True ends the run.
        actor_critic: A custom network class, for lac, latc and sac.
        criteria: Keywords of `check_stability`, for until="stable".
        **keywords: `out` (the folder; by default a new one under runs/), `preset`, and any setting.
    """
    keywords, backend = without_logger(keywords), backend_name(backend)
    out = keywords.pop("out", None)
    folder = None if out is None else Path(out).expanduser()
    algorithm, custom, keywords = choose_networks(find_algorithm(algo), actor_critic, keywords)
    settings = settings_for(algorithm, keywords)
    callbacks = _callbacks(callback)
    if criteria is not None and not (settings.until == "stable" and isinstance(criteria, dict)):
        raise SettingsError('criteria is a dict of tolerances, and goes with until="stable".')
    ledger = Ledger(criteria_from(criteria or {}))
    if custom is not None and settings.export and backend != "tf2":
        raise SettingsError(
            f"export=True writes a SavedModel, but {custom.name} is a PyTorch network."
        )
    if folder is not None:
        refuse_existing_run(folder)
    if settings.until == "proved":
        until_proved.compile_meanwhile()
    source = PlantSource(env, settings.env_kwargs, settings.max_ep_len)
    with ExitStack() as stack:
        plant = stack.enter_context(closing(source.make()))
        if (
            settings.until
            and plant.fit.discrete
            and not (ledger.criteria.band or ledger.criteria.ends_at_goal)
        ):
            raise SettingsError(f"{NEEDS_A_BAND} Pass it in criteria.")
        start = None
        if settings.start_policy is not None:
            start, settings = _borrow(algorithm, backend, settings, keywords, env, plant, custom)
        given = [name for name, value in keywords.items() if value is not None]
        config = configure(
            algorithm,
            backend,
            settings,
            source,
            plant,
            custom,
            start.config if start else None,
            given,
        )
        prior = prior_from(config.settings.given_phi) if algorithm.needs_phi(settings) else None
        sample = take_sample(source, plant) if settings.until == "stable" else None
        trainer = Trainer(Job(config, env, prior, custom), source, plant, stack, start)
        train = _way_to_train(trainer)
        folder = folder or new_folder(settings.exp_name or f"{algorithm.name}_{plant.name}")
        stack.enter_context(held(folder))
        refuse_existing_run(folder)  # another process may have finished one here meanwhile
        if sample is None:
            trainer.begin(folder)
            return train(callbacks)
        watcher = until_stable.UntilStable(folder, config, ledger)
        watcher.save()  # first, so that any run that can be resumed has its ledger
        write_sample(folder, sample)
        trainer.begin(folder)
        return watcher.train(trainer, callbacks)


def resume(
    folder: str | Path,
    steps: int | None = None,
    *,
    backend: str | None = None,
    env: Any = None,
    phi: Any = None,
    actor_critic: Any = None,
    ac_kwargs: dict[str, Any] | None = None,
    callback: Callback | None = None,
    device: str | None = None,
    quiet: bool | None = None,
) -> Run:
    """Carry a run on from its last checkpoint, in either backend.

    `steps` is the new total, over which the schedules stretch. A plant, Φ or network that was
    given as a function or class is passed again.
    """
    path = Path(folder).expanduser()
    stored, callbacks = read_config(path), _callbacks(callback)
    with ExitStack() as stack:
        stack.enter_context(held(path))
        config = _changed(stored, backend, {"steps": steps, "device": device, "quiet": quiet})
        settings, prior = config.settings, prior_again(config, phi)
        custom = custom_again(stored, config.backend, actor_critic, ac_kwargs)
        if prior is None and config.algorithm.needs_phi(settings):
            raise SettingsError("This run has a custom Φ. Pass it again as phi.")
        source = config.plant_source(env, to_train=True)
        plant = stack.enter_context(closing(source.make()))
        _require_same_plant(config, plant)
        config = _on_plant(config, source, plant)
        sample = take_sample(source, plant) if settings.until == "stable" else None
        trainer = Trainer(Job(config, env, prior, custom), source, plant, stack)
        trainer.carry_on(path)
        if sample is None:
            return _way_to_train(trainer)(callbacks)
        watcher = until_stable.UntilStable(path, config, read_ledger(path))
        # Training on would trade a policy that passed for one that may not.
        passed = watcher.ledger.stable or watcher.ledger.is_outdated
        finished = passed and settings.steps == stored.settings.steps
        doubt = _void_if_changed(watcher, sample) or watcher.ledger.is_outdated
        if finished:
            agent = load(
                path, backend, env=env, phi=phi, actor_critic=actor_critic, ac_kwargs=ac_kwargs
            )
            if not doubt or watcher({STEPS: trainer.loop.steps}, agent):
                watcher.ledger.stable = True
                watcher.save()
                when = "again" if doubt else "already"
                trainer.display.say(f"{path} has {when} passed the stability check.")
                history = as_columns(trainer.record.rows)
                experience = trainer.loop.experience
                return until_stable.CheckedRun(path, agent, history, experience, stable=True)
        return watcher.train(trainer, callbacks)


def _way_to_train(trainer: Trainer) -> Callable[[Sequence[Callback]], Run]:
    if trainer.settings.until == "proved":
        return until_proved.UntilProved(trainer, trainer.job.env).train
    return trainer.train


def _on_plant(config: Config, source: PlantSource, plant: AdaptedPlant) -> Config:
    """A run that trains on with another plant is from then on judged on that one."""
    if source.id == config.env or (source.id is None and _is_the_named(config, source, plant)):
        return config
    settings = dataclasses.replace(config.settings, env_kwargs=source.keywords)
    return dataclasses.replace(
        config,
        env=source.id,
        plant_name=plant.name,
        settings=settings,
        replaced_kwargs=source.replaced,
    )


def _is_the_named(config: Config, source: PlantSource, plant: AdaptedPlant) -> bool:
    """Whether a function or an instance behaves as the plant of the run's own name does."""
    try:
        named = config.plant_source(None)
        with closing(named.make()) as own:
            return same_behaviour(take_sample(named, own), take_sample(source, plant))
    except SlcError:
        return False


def _void_if_changed(watcher: until_stable.UntilStable, sample: Sample) -> bool:
    """Withdraw the verdict unless the plant is known to be the same. Returns whether it did."""
    folder, earlier = watcher.folder, read_sample(watcher.folder)
    if earlier is not None and same_behaviour(earlier, sample):
        return False
    if earlier is not None:
        warnings.warn(
            f"The plant has changed since {folder} last ran, so no earlier verdict stands.",
            stacklevel=3,
        )
    watcher.ledger.stable = False
    watcher.save()  # before the sample, which would vouch for the old verdict
    write_sample(folder, sample)
    return True


def _callbacks(callback: Callback | None) -> list[Callback]:
    if callback is None:
        return []
    if why_not_callable(callback, "metrics", "agent"):
        raise SettingsError("callback should be a function of (metrics, agent).")
    return [callback]


def _changed(config: Config, backend: str | None, changes: dict[str, Any]) -> Config:
    given = {name: value for name, value in changes.items() if value is not None}
    valid = checked(type(config.settings), given)
    settings = dataclasses.replace(
        config.settings, **{name: getattr(valid, name) for name in given}
    )
    return dataclasses.replace(
        config, backend=backend_name(backend or config.backend), settings=settings
    )


def _require_same_plant(config: Config, plant: AdaptedPlant) -> None:
    require_same_spaces(config, plant)
    if plant.plant_action_space != config.action_space:
        raise PlantError(
            f"{plant.name} has the actions {plant.plant_action_space}, "
            f"but the run has {config.action_space}."
        )


def _borrow(
    algorithm: Algorithm,
    backend: str,
    settings: Any,
    keywords: dict[str, Any],
    env: Any,
    plant: AdaptedPlant,
    custom: CustomClass | None,
) -> tuple[Agent, Any]:
    """The agent of `start_policy`, and the settings with its networks' shape."""
    network = (
        {} if custom is None else {"actor_critic": custom.constructor, "ac_kwargs": custom.kwargs}
    )
    start = load(settings.start_policy, backend, env=env, **network)
    theirs = start.config
    _require_same_plant(theirs, plant)
    kinds = [
        (a.name, c, s.opt_type == "maximize" and "L" in a.critics)
        for a, c, s in (
            (algorithm, custom is None, settings),
            (theirs.algorithm, theirs.actor_critic is None, theirs.settings),
        )
    ]
    if kinds[0] != kinds[1]:
        raise SettingsError(
            f"start_policy is a run of {theirs.algorithm.name} with "
            f"opt_type={theirs.settings.opt_type!r} and "
            f"{theirs.actor_critic or 'built-in'} networks, and this run needs the same."
        )
    shape = {name: getattr(theirs.settings, name) for name in (*NETWORK_KEYS, "normalize")}
    for name in shape.keys() & {*keywords, *(keywords.get("ac_kwargs") or ())}:
        if getattr(settings, name) != shape[name] and name != "output_activation":
            raise SettingsError(
                f"start_policy has {name}={shape[name]}, so this run cannot have another."
            )
    return start, dataclasses.replace(settings, **shape)
