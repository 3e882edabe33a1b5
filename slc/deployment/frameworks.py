"""The formats that TensorFlow and PyTorch write. All of them compute in float32."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slc.algos.controller import NO_MEMORY
from slc.algos.ops import Arithmetic, Array, Arrays
from slc.algos.scaling import float32_bounds
from slc.backends import backend_part
from slc.deployment import comparing
from slc.deployment.c_export import controller_hash
from slc.deployment.exportable import Exportable, Trained
from slc.errors import ExportError, NetworkError, SlcError
from slc.ownership import sealed

BACKEND_OF = {"savedmodel": "tf2", "state_dict": "pytorch", "pt2": "pytorch", "onnx": "pytorch"}
STATE_DICT = "model_state.pt"

Runner = Callable[[Arrays], Arrays]
"""Runs a written file, on inputs by name."""


@dataclass(frozen=True)
class Content:
    """What a backend is to write."""

    function: Callable[..., Array]
    """From the inputs, in order, to the action; or to the action and the next memory."""
    example: Arrays
    """The inputs by name."""
    module: Any = None
    """The owner of the function's weights, if it has any."""
    first_memory: np.ndarray | None = None
    with_value: bool = False
    describe: Callable[[], dict[str, str]] = dict

    @property
    def outputs(self) -> list[str]:
        return ["action"] if self.first_memory is None else ["action", "next_memory"]


def write_model(controller: Exportable, format: str, path: Path, seal: str | None = None) -> None:
    """Write one format, with this kind of seal, and hold what was written to the controller."""
    law, probes = controller.law, comparing.probes_for(controller)
    rounded, first = probes.astype(np.float32), NO_MEMORY if law is None else law.first_memory
    agent = controller if isinstance(controller, Trained) and not len(first) else None
    if agent is not None:
        content = _networks(agent, format, rounded[0])
    elif format == "state_dict":
        raise ExportError("A state_dict holds only networks. Export this controller as pt2.")
    else:
        content = _whole_law(controller, format, rounded[0])

    def step(memory: np.ndarray, observation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs.update(
            run({"observation": observation} | ({"memory": memory} if len(first) else {}))
        )
        return outputs.get("next_memory", memory), outputs["action"]

    outputs: Arrays = {}
    with _explained(format):
        run = getattr(backend_part(BACKEND_OF[format], "export"), f"write_{format}")(content, path)
        if seal:
            path.write_bytes(sealed(path.read_bytes(), seal))
        if agent is not None and not agent.is_deterministic:
            return
        got = comparing.played(step, first, rounded)
    act = partial(comparing.actions_of, law) if law else partial(_custom_actions, controller)
    comparing.require_same_actions(format, got, act, probes, controller.interface)
    if agent is not None and "value" in outputs:
        with suppress(NetworkError):  # a Φ need not be defined off the reachable states
            expected = agent.flat_value(rounded[0].astype(float), outputs["action"])
            allowed = 1e-3 * (np.abs(expected).max() + agent.scaling.value_scale)
            comparing.require_close(format, "values", outputs["value"], expected, allowed)


def _custom_actions(agent: Any, probes: np.ndarray) -> np.ndarray:
    return np.asarray(agent.policy(probes[0]))[None]


def _networks(agent: Trained, format: str, example: np.ndarray) -> Content:
    if not agent.is_deterministic and format != "state_dict":
        raise ExportError(
            "This network's `pi` always samples, so there is no controller to export. "
            "Give it a `deterministic=False` argument that makes it return its mean action."
        )
    module = agent.new_module(BACKEND_OF[format])
    with_value = format == "savedmodel" and _can_serve_value(agent, example)
    inputs = {"observation": example}
    return Content(module, inputs, module, None, with_value, partial(_metadata, agent))


def _whole_law(controller: Exportable, format: str, example: np.ndarray) -> Content:
    law, bounds = controller.law, float32_bounds(*controller.interface.bounds)
    assert law is not None
    xp: Arithmetic = backend_part(BACKEND_OF[format], "export").OPS
    first = law.first_memory.astype(np.float32) if len(law.first_memory) else None

    def function(observation: Array, memory: Array = None) -> Array:
        after, action = law(observation[:, :0] if memory is None else memory, observation, xp)
        action = xp.clip(action, *map(xp.asarray, bounds))
        return action if memory is None else (action, after)

    inputs = {"observation": example}
    if first is not None:
        inputs["memory"] = np.tile(first, (len(example), 1))
    return Content(function, inputs, None, first, False, partial(_metadata, controller))


def _metadata(controller: Exportable) -> dict[str, str]:
    """Each value is JSON. An infinite bound is null."""
    interface, law = controller.interface, controller.law
    values: dict[str, Any] = {"title": interface.title, "sample_time": interface.dt}
    for key, ports in (("observations", interface.observations), ("actions", interface.actions)):
        values[key] = [
            {k: None if v in (np.inf, -np.inf) else v for k, v in port._asdict().items()}
            for port in ports
        ]
    if law is not None:
        values["controller_hash"] = controller_hash(law, len(interface.observations))
        values["first_memory"] = law.first_memory.tolist()
    return {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}


@contextmanager
def _explained(format: str) -> Iterator[None]:
    try:
        yield
    except (SlcError, OSError):
        raise
    except Exception as error:
        raise ExportError(
            f"Could not export as {format}: {type(error).__name__}: {error}"
        ) from error


def _can_serve_value(agent: Trained, example: np.ndarray) -> bool:
    """A Φ that TensorFlow cannot run costs the `value` signature, but not the controller."""
    if not agent.has_prior:
        return True
    problem = "it needs the run's Φ, written as phi(obs, xp)"
    if agent.prior is not None and agent.prior.portable:
        try:
            backend_part("tf2", "export").trace_phi(agent.prior, example)
            return True
        except Exception as error:
            cause = str(error).partition("\n")[0]
            problem = f"phi(obs, xp) should use only xp's functions, but failed on tensors: {cause}"
    warnings.warn(f"This SavedModel has no `value` signature: {problem.rstrip('.')}.", stacklevel=1)
    return False
