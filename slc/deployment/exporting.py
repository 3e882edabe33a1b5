"""Writing an agent for deployment. Every export is checked before it is put in place."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from slc.atomic import scratch_folder
from slc.backends import backend_part
from slc.errors import ExportError, NetworkError, SettingsError, SlcError, unknown
from slc.plants.spaces import is_whole
from slc.runs.saves import SAVES, install_saves

if TYPE_CHECKING:
    from slc.agents.agent import Agent

FORMATS = {"savedmodel": "tf2", "state_dict": "pytorch", "pt2": "pytorch", "onnx": "pytorch"}
_SUFFIXES = {".pt": "state_dict", ".pth": "state_dict", ".pt2": "pt2", ".onnx": "onnx"}
_NATIVE = {"tf2": "savedmodel", "pytorch": "state_dict"}
_STATE_DICT = "model_state.pt"
_TOLERANCE = 1e-4
"""Of the action range. Rounding stays well below it, and any real fault far above."""


def export(agent: "Agent", path: Path, format: str | None) -> Path:
    path = path.expanduser()
    name = _format_for(path, agent.backend) if format is None else _format_named(format)
    for folder in (path, *path.parents) if name == "savedmodel" else path.parents:
        if folder.is_file():
            raise ExportError(f"{folder} is a file, but this export needs it to be a folder.")
    if name == "savedmodel":
        if (path / "saved_model.pb").exists():
            raise ExportError(
                f"{path} is a SavedModel itself. Name the folder that holds the versions."
            )
        with scratch_folder(path) as scratch:
            _write(agent, name, scratch / "model")
            return _next_version(scratch / "model", path)
    if path.is_dir():
        path /= _STATE_DICT if name == "state_dict" else f"model.{name}"
    with scratch_folder(path.parent) as scratch:
        _write(agent, name, scratch / f"model.{name}")
        return (scratch / f"model.{name}").replace(path)


def _format_named(format: str) -> str:
    name = str(format).strip().lower().replace("-", "_").replace("saved_model", "savedmodel")
    if name not in FORMATS:
        raise unknown("format", format, FORMATS)
    return name


def _format_for(path: Path, backend: str) -> str:
    suffix = path.suffix.lower()
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if suffix[1:2].isalpha() and not path.is_dir():
        raise SettingsError(
            f"No format has the suffix {suffix}. End the path in {', '.join(_SUFFIXES)}, "
            f"or give format: {', '.join(FORMATS)}."
        )
    return _NATIVE[backend]


def save_in_run(agent: "Agent", folder: Path) -> None:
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


def _write_save(agent: "Agent", backend: str, folder: Path) -> None:
    folder.mkdir()
    if backend == "pytorch":
        _write(agent, "state_dict", folder / _STATE_DICT)
    else:
        module = _write(agent, "savedmodel", folder) if _is_deterministic(agent) else agent.module
        backend_part(backend, "export").save_weights(module, folder)


def _is_deterministic(agent: "Agent") -> bool:
    return agent.custom is None or bool(agent.networks.has_deterministic)  # type: ignore[attr-defined]


def _write(agent: "Agent", format: str, path: Path) -> Any:
    """Write one format, run what was written, and return the module that it came from."""
    checkable = _is_deterministic(agent)
    if not checkable and format != "state_dict":
        raise ExportError(
            f"{agent.config.actor_critic}'s `pi` always samples, so there is no controller to "
            "export. Give it a `deterministic=False` argument that makes it return its mean action."
        )
    backend, probes = FORMATS[format], _probes(agent)
    module, writers = agent.new_module(backend), backend_part(backend, "export")
    has_value = format == "savedmodel" and _can_serve_value(agent, writers, probes)
    try:
        run = getattr(writers, f"write_{format}")(module, path, probes, has_value)
        outputs = run(probes) if checkable else {}
    except (SlcError, OSError):
        raise
    except Exception as error:
        raise ExportError(
            f"Could not export as {format}: {type(error).__name__}: {error}"
        ) from error
    _compare(agent, format, probes.astype(float), outputs)
    return module


def _can_serve_value(agent: "Agent", writers: Any, probes: np.ndarray) -> bool:
    """A Φ that TensorFlow cannot run costs the `value` signature, but not the controller."""
    if not agent.config.algorithm.has_prior:
        return True
    problem = "it needs the run's Φ, written as phi(obs, xp)"
    if agent.prior is not None and agent.prior.portable:
        try:
            writers.trace_phi(agent.prior, probes)
            return True
        except Exception as error:
            cause = str(error).partition("\n")[0]
            problem = f"phi(obs, xp) should use only xp's functions, but failed on tensors: {cause}"
    warnings.warn(f"This SavedModel has no `value` signature: {problem.rstrip('.')}.", stacklevel=1)
    return False


def _probes(agent: "Agent") -> np.ndarray:
    """Observations like those of training."""
    scaling = agent.scaling
    spread = np.divide(
        1, scaling.obs_gain, out=np.zeros_like(scaling.obs_gain), where=scaling.obs_gain > 0
    )
    noise = np.random.default_rng(0).uniform(-1, 1, (64, len(spread)))
    return np.asarray(scaling.obs_mean + spread * noise, np.float32)


def _compare(
    agent: "Agent", format: str, probes: np.ndarray, outputs: dict[str, np.ndarray]
) -> None:
    if "action" in outputs:
        low, high = agent.config.action_bounds
        expected = np.clip(agent.policy(probes), low, high)
        rounding = 4 * np.finfo(np.float32).eps * np.maximum(abs(low), abs(high)) + 1e-20
        allowed = _TOLERANCE * (high - low) + rounding + 0.5 * is_whole(agent.config.action_space)
        _require_close(format, "actions", outputs["action"], expected, allowed)
    if "value" in outputs:
        try:
            expected = agent.flat_value(probes, outputs["action"])
        except NetworkError:
            return  # a Φ need not be defined off the states that the plant can reach
        allowed = 1e-3 * (np.abs(expected).max() + agent.scaling.value_scale)
        _require_close(format, "values", outputs["value"], expected, allowed)


def _require_close(
    format: str, what: str, got: np.ndarray, expected: np.ndarray, allowed: Any
) -> None:
    if got.shape != expected.shape or not np.all(np.abs(got - expected) <= allowed):
        raise ExportError(
            f"The {format} export's {what} differ from the agent's, so it was not kept."
        )


def _next_version(model: Path, path: Path) -> Path:
    while True:
        taken = [int(entry.name) for entry in path.iterdir() if entry.name.isdecimal()]
        version = path / str(max(taken, default=0) + 1)
        try:
            return model.rename(version)
        except OSError:
            if not version.exists():  # else another export took this number first
                raise
