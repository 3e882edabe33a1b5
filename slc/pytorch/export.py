"""state_dict, torch.export and ONNX files. Each writer returns a function that runs its file."""

import importlib.util
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slc.algos.ops import Arrays
from slc.errors import MissingPackageError

Runner = Callable[[np.ndarray], Arrays]


class Policy(nn.Module):
    """Names the exported function's argument."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.controller = module

    def forward(self, observation: Tensor) -> Any:
        return self.controller(observation)


def _runner(load: Callable[[], Any]) -> Runner:
    return lambda obs: {"action": load()(torch.from_numpy(obs)).detach().numpy()}


def read_tensors(path: Path) -> Arrays:
    """The tensors of a saved state_dict. Nothing else in the file is unpickled."""
    state = torch.load(path, map_location="cpu", weights_only=True)
    return {
        name: value.detach().numpy() for name, value in state.items() if isinstance(value, Tensor)
    }


def write_state_dict(
    module: nn.Module, path: Path, example: np.ndarray, with_value: bool
) -> Runner:
    torch.save(dict(module.state_dict()), path)

    def load() -> nn.Module:
        module.load_state_dict(torch.load(path, weights_only=True))
        return module.eval()

    return _runner(load)


def write_pt2(module: nn.Module, path: Path, example: np.ndarray, with_value: bool) -> Runner:
    torch.export.save(_program(module, example), path)

    def load() -> Any:
        with _quiet():
            return torch.export.load(path).module()

    return _runner(load)


def write_onnx(module: nn.Module, path: Path, example: np.ndarray, with_value: bool) -> Runner:
    for package in ("onnx", "onnxscript", "onnxruntime"):
        if importlib.util.find_spec(package) is None:
            raise MissingPackageError(f"Exporting to ONNX needs the package {package}.", "onnx")
    import onnxruntime

    with _quiet():
        torch.onnx.export(
            _program(module, example),
            f=path,
            input_names=["observation"],
            output_names=["action"],
            dynamic_shapes=({0: "batch"},),
            external_data=False,
            verbose=False,
        )

    def run(obs: np.ndarray) -> Arrays:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return {"action": session.run(None, {"observation": obs})[0]}

    return run


def _program(module: nn.Module, example: np.ndarray) -> torch.export.ExportedProgram:
    policy = Policy(module).eval().requires_grad_(False)
    free_batch = ({0: torch.export.Dim("batch")},)
    with _quiet():
        program = torch.export.export(
            policy, (torch.tensor(example[:3]),), dynamic_shapes=free_batch
        )
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # these would ship the paths of this machine's files
    return program


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn about their own internals and about packages that we do not use."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
