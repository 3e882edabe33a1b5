"""Faster forms of the products that MKL, PyTorch's default, runs slowly on AMD processors."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# oneDNN uses AVX-512 where MKL does not, but in a smaller product its set-up eats the gain.
_LEAST_SIDE, _LEAST_WORK = 64, 2**21
_FEW_COLUMNS = 8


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
    sides = (*x.shape[-2:], weight.shape[-1])
    if min(sides) >= _LEAST_SIDE and math.prod(sides) >= _LEAST_WORK:
        return _through_onednn(bias, x, weight)
    if x.ndim == 2 and sides[2] <= _FEW_COLUMNS < min(sides[:2]) and weight.stride(0) > 1:
        return _narrow(bias, x, weight)
    return NotImplemented


def _through_onednn(bias: Tensor | None, x: Tensor, weight: Tensor) -> Any:
    if x.ndim == 2:
        return torch.ops.mkldnn._linear_pointwise(x, weight.T, bias, "none", [], "")
    biases = [None] * len(x) if bias is None else bias[:, 0]
    return torch.stack([_through_onednn(*layer) for layer in zip(biases, x, weight, strict=True)])


def _narrow(bias: Tensor | None, x: Tensor, weight: Tensor) -> Tensor:
    """With a few columns, as in an actor's head, the layout in memory decides a factor of four."""
    result = x @ weight.T.contiguous().T if x.is_contiguous() else (weight.T @ x.T).T.contiguous()
    return result if bias is None else result + bias
