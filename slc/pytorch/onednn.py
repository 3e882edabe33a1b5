"""Large products through oneDNN, which uses AVX-512 on AMD processors where MKL does not."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_FROM_SIZE = 96  # on each side of a product; below it, oneDNN's set-up eats the gain


def fast_products() -> dict[Any, Callable[..., Any]]:
    """What to record in place of PyTorch's products. Without AVX-512, MKL is the faster."""
    backends = torch.backends
    if not backends.mkldnn.is_available() or backends.cpu.get_cpu_capability() != "AVX512":
        return {}
    aten = torch.ops.aten
    return {
        aten.mm.default: lambda x, w: _product(None, x, w),
        aten.bmm.default: lambda x, w: _product(None, x, w),
        aten.addmm.default: _product,
        aten.baddbmm.default: _product,
    }


def _product(bias: Tensor | None, x: Tensor, weight: Tensor) -> Any:
    if min(*x.shape[-2:], weight.shape[-1]) < _FROM_SIZE:
        return NotImplemented
    if x.ndim == 2:
        return torch.ops.mkldnn._linear_pointwise(x, weight.T, bias, "none", [], "")
    biases = [None] * len(x) if bias is None else bias[:, 0]
    return torch.stack([_product(*layer) for layer in zip(biases, x, weight, strict=True)])
