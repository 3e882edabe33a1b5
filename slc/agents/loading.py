"""Opening a run folder as an agent."""

from pathlib import Path
from typing import Any

from slc.agents.agent import Agent
from slc.agents.upstream import is_upstream_run, load_upstream_run
from slc.algos.priors import Prior
from slc.algos.scaling import Scaling
from slc.backends import backend_name
from slc.errors import RunFolderError, SettingsError
from slc.plants.phi import CUSTOM, prior_from, require_same_phi, stored_phi
from slc.runs.archive import read_tree
from slc.runs.checkpoint import STATE, understood
from slc.runs.config import CONFIG, Config, read_config
from slc.runs.keywords import CustomClass


def load(
    folder: str | Path,
    backend: str | None = None,
    *,
    env: Any = None,
    phi: Any = None,
    actor_critic: Any = None,
    ac_kwargs: dict[str, Any] | None = None,
) -> Agent:
    """The agent of a run, of ours or of stable-learning-control's PyTorch version.

    Args:
        folder: The run's folder.
        backend: The framework of `agent.module`. By default, the one that trained it.
        env: The plant to evaluate on. A run of stable-learning-control needs it to load at all.
        phi: The run's Φ, if that was a custom function.
        actor_critic: The run's network class, if that was custom.
        ac_kwargs: That class's keywords, if JSON could not hold them.
    """
    path = Path(folder).expanduser()
    if is_upstream_run(path):
        return load_upstream_run(path, backend_name(backend or "pytorch"), env)
    config = read_config(path)
    backend = backend_name(backend or config.backend)
    custom, prior = custom_again(config, backend, actor_critic, ac_kwargs), prior_again(config, phi)
    with understood(path):
        stored = read_tree(path / STATE)["agent"]
        scaling = Scaling(**stored["scaling"])
        agent = Agent(config, stored["weights"], scaling, backend, env, prior, custom)
        _ = agent.parameters
    agent.folder = path.absolute()
    return agent


def prior_again(config: Config, phi: Any) -> Prior | None:
    """The run's Φ. A custom one comes from the user, since loading runs no stored code."""
    stored = config.settings.given_phi if config.algorithm.needs_phi(config.settings) else None
    if stored == CUSTOM:
        prior = None if phi is None else prior_from(phi)
        if prior and config.phi_sample:
            require_same_phi(prior, config.phi_sample)
        return prior
    if stored is None:
        if phi is not None:
            raise SettingsError(
                f"This run of {config.algorithm.name} has no Φ, so it takes no phi."
            )
        return None
    if isinstance(stored, str) and ":" in stored:
        raise RunFolderError(f"{CONFIG} names code to import as phi. Pass it as phi= instead.")
    if callable(phi) and stored_phi(prior_from(phi).function) != stored:
        raise SettingsError("This run keeps the Φ that it was trained with, so leave phi out.")
    return prior_from(stored)


def custom_again(
    config: Config, backend: str, actor_critic: Any, ac_kwargs: dict[str, Any] | None
) -> CustomClass | None:
    name = config.actor_critic
    if name is None:
        return None
    if actor_critic is None:
        raise SettingsError(
            f"This run has a custom network. Pass its class again: actor_critic={name}."
        )
    if backend != config.backend:
        raise SettingsError(f"{name} was trained in {config.backend}, and opens only there.")
    kwargs = config.ac_kwargs if ac_kwargs is None else ac_kwargs
    if kwargs is None:
        raise SettingsError(f"The keywords of {name} could not be stored. Pass ac_kwargs= again.")
    return CustomClass(actor_critic, kwargs)
