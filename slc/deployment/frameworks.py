"""The formats that TensorFlow and PyTorch write. All of them compute in float32."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from slc.backends import backend_part
from slc.deployment.comparing import probes_for, require_close, require_same_actions
from slc.deployment.exportable import Trained
from slc.errors import ExportError, NetworkError, SlcError
from slc.ownership import sealed

BACKEND_OF = {"savedmodel": "tf2", "state_dict": "pytorch", "pt2": "pytorch", "onnx": "pytorch"}
STATE_DICT = "model_state.pt"


def write_model(agent: Trained, format: str, path: Path, seal: str | None = None) -> None:
    """Write one format, with this kind of seal, and hold what was written to the agent."""
    if not agent.is_deterministic and format != "state_dict":
        raise ExportError(
            "This network's `pi` always samples, so there is no controller to export. "
            "Give it a `deterministic=False` argument that makes it return its mean action."
        )
    backend, probes = BACKEND_OF[format], probes_for(agent)
    module, writers = agent.new_module(backend), backend_part(backend, "export")
    rounded = probes.astype(np.float32)
    has_value = format == "savedmodel" and _can_serve_value(agent, writers, rounded)
    try:
        run = getattr(writers, f"write_{format}")(module, path, rounded, has_value)
        if seal:
            path.write_bytes(sealed(path.read_bytes(), seal))
        outputs = run(rounded) if agent.is_deterministic else {}
    except (SlcError, OSError):
        raise
    except Exception as error:
        raise ExportError(
            f"Could not export as {format}: {type(error).__name__}: {error}"
        ) from error
    if "action" in outputs:
        require_same_actions(format, outputs["action"], agent.policy, probes, agent.interface)
    if "value" in outputs:
        with suppress(NetworkError):  # a Φ need not be defined off the reachable states
            expected = agent.flat_value(rounded.astype(float), outputs["action"])
            allowed = 1e-3 * (np.abs(expected).max() + agent.scaling.value_scale)
            require_close(format, "values", outputs["value"], expected, allowed)


def _can_serve_value(agent: Trained, writers: Any, probes: np.ndarray) -> bool:
    """A Φ that TensorFlow cannot run costs the `value` signature, but not the controller."""
    if not agent.has_prior:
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
