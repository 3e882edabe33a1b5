"""Opening a PyTorch run of stable-learning-control 6.0. Its vars.pkl is never read."""

import dataclasses
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from slc.agents.agent import Agent
from slc.algos.ops import Arrays
from slc.algos.scaling import Scaling
from slc.backends import backend_part
from slc.errors import RunFolderError, SettingsError
from slc.plants.source import PlantSource
from slc.registry import REGISTRY, Algorithm
from slc.runs.config import CONFIG, read_json
from slc.runs.keywords import settings_for
from slc.runs.resolving import configure

_WEIGHTS = Path("torch_save/model_state.pt")


def is_upstream_run(folder: Path) -> bool:
    return (folder / _WEIGHTS).is_file() and "format" not in read_json(folder)


def load_upstream_run(folder: Path, backend: str, env: Any) -> Agent:
    saved = read_json(folder)
    if env is None:
        raise SettingsError(
            f"{folder} is a run of stable-learning-control, which does not save action bounds. "
            f"Give its plant as env (it trained on {saved.get('env', 'an unnamed one')})."
        )
    weights = _read_weights(folder / _WEIGHTS)
    algorithm = _algorithm(weights, folder)
    source = PlantSource(env)
    with closing(source.make()) as plant:
        config = configure(
            algorithm, backend, _settings(algorithm, saved, weights), source, plant, None
        )
        # The saved opt_type is about the plant that it trained on, so look at this one's signal.
        plant.reset(seed=0)
        if (
            not plant.has_known_cost
            and config.settings.opt_type == "minimize"
            and plant.step(plant.fit.low)[1] < 0
        ):
            config = dataclasses.replace(
                config, cost_sign=-1.0, settings=dataclasses.replace(config.settings, opt_type=None)
            )
    scaling = Scaling.identity(config.obs_size, *config.action_bounds)
    networks = config.built_in_networks()
    expected = networks.named({group: np.zeros(size) for group, size in networks.sizes.items()})
    for name, like in expected.items():
        if name not in weights or weights[name].shape != like.shape:
            found = f"has shape {weights[name].shape}" if name in weights else "is missing"
            raise RunFolderError(
                f"{folder / _WEIGHTS} does not fit {config.plant_name}: "
                f"{name} {found}, where {like.shape} is needed."
            )
    if algorithm.name == "sac":  # its Q adds up rewards, and ours costs
        scaling = dataclasses.replace(scaling, value_sign=config.cost_sign)
        last = 2 * len(config.settings.hidden_sizes["critic"])
        weights |= {k: -v for k, v in weights.items() if re.match(rf"Q\d\.Q\.{last}\.", k)}
    return Agent(config, {name: weights[name] for name in expected}, scaling, backend, env)


def _read_weights(path: Path) -> Arrays:
    read = backend_part("pytorch", "export").read_tensors
    try:
        return {k.removeprefix("ac."): v for k, v in read(path).items() if k.startswith("ac.")}
    except Exception as error:
        problem = str(error).splitlines()[0][:120] if str(error) else type(error).__name__
        raise RunFolderError(f"{path} is damaged, or holds more than tensors: {problem}") from error


def _algorithm(weights: Arrays, folder: Path) -> Algorithm:
    """By its critics, since the saved name says LAC for LATC too."""
    critics = tuple(sorted({name.partition(".")[0] for name in weights} - {"pi"}))
    for algorithm in REGISTRY.values():
        if algorithm.critics == critics:
            return algorithm
    raise RunFolderError(
        f"{folder / _WEIGHTS} holds none of stable-learning-control's own networks."
    )


def _settings(algorithm: Algorithm, saved: dict[str, Any], weights: Arrays) -> Any:
    def widths(prefix: str) -> list[int]:
        biases = {
            int(m[1]): len(v)
            for k, v in weights.items()
            if (m := re.fullmatch(rf"{prefix}\.(\d+)\.bias", k))
        }
        return [biases[index] for index in sorted(biases)]

    first, is_sac = algorithm.critics[0], algorithm.name == "sac"
    critic = widths(f"{first}.{first[0]}")
    network = saved.get("ac_kwargs") or {}
    # Its LAC keeps Σh² whatever it optimises, and ends its actor in ReLU unless told otherwise.
    ending = network.get("output_activation", "relu")
    keywords = {key: saved.get(key) for key in ("gamma", "seed")} | {
        "preset": "slc",
        "opt_type": saved.get("opt_type") if is_sac else "minimize",
        "hidden_sizes": {"actor": widths("pi.net"), "critic": critic[:-1] if is_sac else critic},
        "activation": network.get("activation"),
        "output_activation": {
            "actor": ending.get("actor", "relu") if isinstance(ending, dict) else ending
        },
    }
    try:
        return settings_for(algorithm, keywords)
    except SettingsError as error:
        raise RunFolderError(f"Cannot use this run's {CONFIG}: {error}") from error
