"""The PyTorch layers that the shared modules are built from."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributions, nn

from slc.agents import modules
from slc.algos.ops import ACTIVATIONS, Arrays
from slc.pytorch.ops import torch_ops


class Activation(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def forward(self, x: Tensor) -> Any:
        return ACTIVATIONS[self.kind](x, torch_ops)

    def get_extra_state(self) -> Tensor:
        """Its name goes with the weights, which would fit any other activation just as well."""
        return torch.tensor(list(self.kind.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self.kind = bytes(state.tolist()).decode()

    def extra_repr(self) -> str:
        return self.kind


class Layers(modules.Layers, nn.Module):
    xp = torch_ops

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        device = next(self.buffers()).device
        with nullcontext() if device.type == "cpu" else device:  # a core's constants go there
            return self.call(*args, **kwargs)  # type: ignore[operator]

    def new_chain(self, layers: list[Any], activations: tuple[str, ...]) -> nn.Module:
        pairs = zip(layers, map(Activation, activations), strict=True)
        return nn.Sequential(*(link for pair in pairs for link in pair))

    def links(self, chain: nn.Sequential) -> list[Any]:
        return list(chain)

    def new_dense(self, inputs: int, outputs: int, blank: bool) -> nn.Module:
        with torch.random.fork_rng([], enabled=blank):
            return nn.Linear(inputs, outputs, dtype=torch.float32)

    def tensors(self, dense: nn.Linear) -> list[Tensor]:
        return [dense.weight.T, dense.bias]

    def new_vector(self, size: int) -> Tensor:
        return nn.Parameter(torch.zeros(size, dtype=torch.float32))

    def new_constants(self, values: Arrays) -> nn.Module:
        constants = nn.Module()
        for name, value in values.items():
            constants.register_buffer(name, torch.tensor(value))
        return constants

    def noise_like(self, x: Tensor) -> Tensor:
        return torch.randn_like(x)

    def new_distribution(
        self, mean: Tensor, std: Tensor, squashed_to: tuple[Tensor, Tensor] | None
    ) -> Any:
        normal = distributions.Independent(distributions.Normal(mean, std), 1)
        if squashed_to is None:
            return normal
        # The caches let log_prob of a sample skip atanh, which is infinite at the bounds.
        squash = distributions.TanhTransform(cache_size=1)
        stretch = distributions.AffineTransform(*squashed_to, cache_size=1)
        return distributions.TransformedDistribution(normal, [squash, stretch])

    def new_categorical(self, logits: Tensor) -> Any:
        return distributions.Categorical(logits=logits)

    def numpy_call(self, method: Any, obs: np.ndarray) -> Any:
        with torch.no_grad():
            return method(torch.tensor(obs, device=next(self.buffers()).device)).cpu().numpy()

    def assign(self, name: str, value: np.ndarray) -> None:
        owner, _, leaf = name.rpartition(".")
        getattr(self.get_submodule(owner), leaf).data.copy_(torch.tensor(value))


class CategoricalActor(modules.CategoricalActor, Layers):
    """The policy of any algorithm, for discrete actions."""


class ActorCritic(modules.ActorCritic, Layers):
    """Its state_dict holds any core, in float64, under `core.`."""

    categorical = CategoricalActor

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, value in self.core_arrays().items():
            destination[f"{prefix}core.{name}"] = torch.tensor(value)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        start, device = f"{prefix}core.", next(self.buffers()).device
        names = [name for name in state_dict if name.startswith(start)]
        self.adopt({name.removeprefix(start): state_dict.pop(name).cpu().numpy() for name in names})
        self.to(device)
        super()._load_from_state_dict(state_dict, prefix, *others)
