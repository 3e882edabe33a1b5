"""A user's `torch.nn.Module` as an actor-critic."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode

from slc.agents import custom
from slc.pytorch.ops import torch_ops


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    generator = torch.default_generator
    if device is not None and device.type == "cuda":
        generator = torch.cuda.default_generators[device.index]
    before = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(before)


@contextmanager
def _unvalidated() -> Iterator[None]:
    """In float32, and without a distribution's checks of its arguments.

    Those cannot be exported, and hide which loss diverged.
    """
    validating, dtype = Distribution._validate_args, torch.get_default_dtype()
    Distribution.set_default_validate_args(False)
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(validating)
        torch.set_default_dtype(dtype)


def _uncompiled(module: nn.Module) -> nn.Module:
    """Without `torch.compile`'s wrappers, which would put `_orig_mod.` in the saved names."""
    module = getattr(module, "_orig_mod", module)
    for name, child in list(module.named_children()):
        if (plain := _uncompiled(child)) is not child:
            setattr(module, name, plain)
    return module


class _GaussianMeans(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.randn, torch.randn_like):
            kwargs.pop("generator", None)
            func = torch.zeros if func is torch.randn else torch.zeros_like
        elif func is Tensor.normal_:
            return args[0].fill_(args[1] if len(args) > 1 else kwargs.get("mean", 0.0))
        elif func is torch.normal:
            return 0 * func(*args, **kwargs) + (args[0] if args else kwargs["mean"])
        return func(*args, **kwargs)


class CustomNetworks(custom.CustomNetworks):
    """The module is in training mode only during updates."""

    xp, kinds, kind_names = torch_ops, (nn.Module,), "torch.nn.Module"
    seeded = staticmethod(seeded)

    def noiseless(self) -> AbstractContextManager[Any]:
        return nullcontext() if self.takes_flag else _GaussianMeans()

    def policy(self, obs: Tensor, deterministic: bool) -> Any:
        with _unvalidated():
            return super().policy(obs, deterministic)

    def build(self, constructor: Callable[[], Any]) -> Any:
        with _unvalidated():
            module = constructor()
        return _uncompiled(module).eval() if isinstance(module, nn.Module) else module

    def trainable(self, part: nn.Module) -> list[Any]:
        return [weight for weight in part.parameters() if weight.requires_grad]

    def all_weights(self) -> dict[str, Any]:
        return dict(self.module.state_dict(keep_vars=True))

    def read(self, x: Tensor) -> np.ndarray:
        return x.detach().cpu().numpy().copy()

    def write(self, weight: Tensor, value: np.ndarray) -> None:
        weight.data.copy_(torch.tensor(value))

    def apply(
        self, part: str, weights: Sequence[Tensor], inputs: Sequence[Tensor], noise: Tensor
    ) -> Any:
        module, device = getattr(self.module, part).train(), noise.device
        names = [name for name, weight in module.named_parameters() if weight.requires_grad]
        tensors = dict(zip(names, weights, strict=True))
        fixed = {} if device.type == "cpu" else dict(module.named_buffers())
        moved = {name: buffer.to(device) for name, buffer in fixed.items()}
        try:
            with seeded(hash(noise.flatten()[0].nan_to_num().item()), device), _unvalidated():
                arguments, keywords = self.arguments(part, inputs), self.keywords(part, False)
                return torch.func.functional_call(module, tensors | moved, arguments, keywords)
        finally:
            module.eval()
            for name, buffer in fixed.items():
                buffer.data.copy_(moved[name])

    def act(self, obs: np.ndarray, seed: int, deterministic: bool) -> Any:
        with torch.no_grad(), seeded(seed):
            return self.policy(torch.from_numpy(obs), deterministic)[0]
