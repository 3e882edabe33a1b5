"""The model that a finished run leaves in its folder."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from slc.agents.agent import Agent
from slc.atomic import scratch_folder
from slc.backends import backend_part
from slc.deployment.frameworks import STATE_DICT, write_model
from slc.errors import ExportError, PrecisionError
from slc.plants.labels import Labels
from slc.runs.saves import SAVES, install_saves


def save_in_run(agent: Agent, folder: Path) -> None:
    """Write tf2_save or torch_save, and then drop any save that holds an earlier policy."""
    wanted = {agent.backend, *(["tf2"] if agent.config.settings.export else [])}
    try:
        with scratch_folder(folder) as scratch:
            for backend in wanted:
                _write_save(agent, backend, scratch / SAVES[backend])
            install_saves(folder, scratch)
    except (ExportError, OSError) as error:
        raise ExportError(
            f"Training finished, but its model was not saved: {str(error).rstrip('.')}.\n"
            f"The checkpoint in {folder} is whole: it loads, and resuming it saves the model again."
        ) from error


def _networks_alone(agent: Agent) -> Agent:
    """A state_dict holds no estimator, so a servo's takes the view that the policy sees."""
    config = agent.config
    if config.estimator is None:
        return agent
    views, choices = config.policy_spaces
    spaces: dict[str, Any] = {"observation_space": views, "action_space": choices}
    inner = replace(config, estimator=None, labels=Labels(dt=config.labels.dt), **spaces)
    return replace(agent, config=inner)


def _write_save(agent: Agent, backend: str, folder: Path) -> None:
    folder.mkdir()
    try:
        if backend == "pytorch":
            write_model(_networks_alone(agent), "state_dict", folder / STATE_DICT)
        elif agent.is_deterministic:
            write_model(agent, "savedmodel", folder)
    except PrecisionError as error:
        warnings.warn(
            f"{folder.name} holds the trained weights, but do not deploy it as it is; "
            f"slc.load and agent.act are not affected. {error}",
            stacklevel=1,
        )
    if backend == "tf2":
        backend_part(backend, "export").save_weights(agent.new_module(backend), folder)
