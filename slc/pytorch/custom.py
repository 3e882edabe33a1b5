"""A user's `torch.nn.Module` as an actor-critic."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slc import contract
from slc.pytorch.ops import torch_ops


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    before = torch.get_rng_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(before)


class CustomNetworks(contract.CustomNetworks):
    """The module's draws are seeded from the run's own noise, so a resumed run repeats them."""

    xp, kinds, kind_names = torch_ops, (nn.Module,), "torch.nn.Module"
    seeded = staticmethod(seeded)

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
        module = getattr(self.module, part)
        names = [name for name, weight in module.named_parameters() if weight.requires_grad]
        with seeded(hash(noise.flatten()[0].item())):
            return torch.func.functional_call(
                module, dict(zip(names, weights, strict=True)), tuple(inputs)
            )

    def act(self, obs: np.ndarray, noise: np.ndarray | None) -> Any:
        pi = self.module.pi.eval()
        try:
            with torch.no_grad():
                if noise is None:
                    return pi(torch.from_numpy(obs), deterministic=True)[0]
                with seeded(hash(noise.item(0))):
                    return pi(torch.from_numpy(obs))[0]
        finally:
            pi.train()
