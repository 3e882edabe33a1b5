"""state_dict, torch.export and ONNX files. Each writer returns a function that runs its file."""

import importlib.util
import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from slc.algos.ops import Arrays
from slc.deployment.frameworks import Content, Runner
from slc.errors import MissingPackageError
from slc.pytorch.ops import torch_ops

OPS = torch_ops
_ONNX_OPSET, _ONNX_IR = 18, 8
"""The oldest that PyTorch writes, since embedded runtimes are seldom new."""


class Policy(nn.Module):
    """Names the exported function's argument."""

    def __init__(self, content: Content) -> None:
        super().__init__()
        self.controller = content.function

    def forward(self, observation: Tensor) -> Any:
        return self.controller(observation)


class PolicyWithMemory(nn.Module):
    def __init__(self, content: Content) -> None:
        super().__init__()
        self.controller = content.function
        self.register_buffer("first_memory", torch.tensor(content.first_memory)[None])

    def forward(self, observation: Tensor, memory: Tensor) -> Any:
        return self.controller(observation, memory)


def _runner(content: Content, load: Callable[[], Any]) -> Runner:
    loaded = cache(load)

    def run(inputs: Arrays) -> Arrays:
        result = loaded()(*map(torch.from_numpy, inputs.values()))
        values = [result] if isinstance(result, Tensor) else result
        return {name: x.detach().numpy() for name, x in zip(content.outputs, values, strict=True)}

    return run


def read_tensors(path: Path) -> Arrays:
    """The tensors of a saved state_dict. Nothing else in the file is unpickled."""
    state = torch.load(path, map_location="cpu", weights_only=True)
    return {
        name: value.detach().numpy() for name, value in state.items() if isinstance(value, Tensor)
    }


def write_state_dict(content: Content, path: Path) -> Runner:
    module = content.module
    torch.save(dict(module.state_dict()), path)

    def load() -> Any:
        module.load_state_dict(torch.load(path, weights_only=True))
        return module.eval()

    return _runner(content, load)


def write_pt2(content: Content, path: Path) -> Runner:
    torch.export.save(_program(content), path)

    def load() -> Any:
        with _quiet():
            return torch.export.load(path).module()

    return _runner(content, load)


def write_onnx(content: Content, path: Path) -> Runner:
    for package in ("onnx", "onnxscript", "onnxruntime"):
        if importlib.util.find_spec(package) is None:
            raise MissingPackageError(f"Exporting to ONNX needs the package {package}.", "onnx")
    import onnxruntime

    with _quiet():
        written: Any = torch.onnx.export(
            _program(content),
            input_names=list(content.example),
            output_names=content.outputs,
            dynamic_shapes=tuple({0: "batch"} for _ in content.example),
            opset_version=_ONNX_OPSET,
            custom_translation_table={torch.ops.aten.atan2.default: _onnx_arctan2},
            verbose=False,
        )
    written.model.ir_version = _ONNX_IR
    written.model.metadata_props.update(content.describe())
    written.save(path, external_data=False)
    session = cache(partial(onnxruntime.InferenceSession, path, providers=["CPUExecutionProvider"]))
    return lambda inputs: dict(zip(content.outputs, session().run(None, inputs), strict=True))


def _onnx_arctan2(y: Any, x: Any) -> Any:
    """ONNX has none, and PyTorch's translation is half a turn out where x is -0."""
    op = importlib.import_module("onnxscript").opset18
    zero, half_turn = op.CastLike(0.0, y), op.CastLike(math.pi, y)
    slope = op.Where(op.Equal(y, zero), op.Mul(y, x), op.Div(y, x))  # no 0 / 0, but NaN stays NaN
    acute = op.Atan(op.Abs(slope))
    upper = op.Where(op.Less(x, zero), op.Sub(half_turn, acute), acute)
    return op.Where(op.Less(y, zero), op.Neg(upper), upper)


def _program(content: Content) -> torch.export.ExportedProgram:
    kind = Policy if content.first_memory is None else PolicyWithMemory
    policy, batch = kind(content).eval().requires_grad_(False), torch.export.Dim("batch")
    inputs = tuple(torch.tensor(rows[:3]) for rows in content.example.values())
    with _quiet():
        program = torch.export.export(policy, inputs, dynamic_shapes=[{0: batch} for _ in inputs])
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
