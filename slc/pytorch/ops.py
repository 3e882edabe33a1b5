"""`xp` on PyTorch tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from slc.algos.ops import NORM_EPSILON, Ops


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if weight.ndim == 2:
        return torch.addmm(bias, x, weight)
    return torch.baddbmm(bias, x.expand(len(weight), -1, -1) if x.ndim == 2 else x, weight)


def _gradient(objective: Callable[..., Any], inputs: Sequence[Tensor]) -> tuple[Any, Any]:
    leaves = [x.detach().requires_grad_() for x in inputs]
    with torch.enable_grad():
        loss, extra = objective(*leaves)
    return torch.autograd.grad(loss, leaves), extra


def _asarray(x: Any) -> Tensor:
    return torch.as_tensor(x, dtype=torch.float32)


torch_ops = Ops(
    abs=torch.abs,
    sign=torch.sign,
    power=torch.pow,
    floor=torch.floor,
    sqrt=torch.sqrt,
    square=lambda x: x * x,
    exp=torch.exp,
    log=torch.log,
    sin=torch.sin,
    cos=torch.cos,
    tanh=torch.tanh,
    round=torch.round,
    arctan2=torch.atan2,
    maximum=lambda a, b: torch.maximum(_asarray(a), _asarray(b)),
    minimum=lambda a, b: torch.minimum(_asarray(a), _asarray(b)),
    clip=torch.clamp,
    where=torch.where,
    sum=lambda x, axis=None: torch.sum(x, axis),
    mean=lambda x, axis=None: torch.mean(x, axis),
    max=lambda x, axis=(): torch.amax(x, axis),
    stack=lambda xs, axis=0: torch.stack(xs, axis),
    concatenate=lambda xs, axis=0: torch.cat(xs, axis),
    reshape=torch.reshape,
    asarray=_asarray,
    relu=torch.relu,
    sigmoid=torch.sigmoid,
    softplus=torch.nn.functional.softplus,
    erf=torch.erf,
    layer_norm=lambda x: torch.layer_norm(x, x.shape[-1:], eps=NORM_EPSILON),
    cut=torch.split_with_sizes,
    linear=_linear,
    lerp=torch.lerp,
    stop_gradient=torch.detach,
    gradient=_gradient,
)
