"""Runs a block of updates: from a recording of one update, or eagerly for custom networks."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache

import torch
from torch import Tensor

from slc.algos.ops import Arrays
from slc.algos.update import Shapes, Update, shapes_of
from slc.errors import absent_gpu
from slc.pytorch.ops import torch_ops
from slc.pytorch.products import fast_products
from slc.pytorch.recording import Step, record

_THREADS_FROM = 10_000_000  # weights × batch size; below it, threads cost more than they save


class Learner:
    def __init__(self, update: Update, device: str) -> None:
        self.update, self.device = update, torch.device(device.replace("gpu", "cuda"))
        if self.device.type == "cuda" and (self.device.index or 0) >= torch.cuda.device_count():
            raise absent_gpu(device, "PyTorch", torch.cuda.device_count())
        self.records = update.networks.PURE

    def __call__(self, state: Arrays, batches: Arrays) -> tuple[Arrays, dict[str, float]]:
        values = [torch.as_tensor(value, device=self.device) for value in state.values()]
        columns = [torch.as_tensor(c, device=self.device).unbind() for c in batches.values()]
        work = (state["actor"].size + state["critic"].size) * batches["obs"].shape[1]
        rows = []
        with _threads(1) if work < _THREADS_FROM else nullcontext():
            make = _recorded if self.records else _eager
            step = make(self.update, *shapes_of(state, batches), self.device)
            mode = torch.inference_mode() if self.records else nullcontext()
            with mode, torch.jit.optimized_execution(False):
                for batch in zip(*columns, strict=True):
                    *values, row = step(*values, *batch)
                    rows.append(row)
        metrics = zip(self.update.METRICS, torch.stack(rows).mean(0).tolist(), strict=True)
        return {k: v.cpu().numpy() for k, v in zip(state, values, strict=True)}, dict(metrics)


def _eager(update: Update, state: Shapes, batch: Shapes, device: torch.device) -> Step:
    state_names, batch_names = list(dict(state)), list(dict(batch))

    def step(*tensors: Tensor) -> tuple[Tensor, ...]:
        with torch.no_grad(), nullcontext() if device.type == "cpu" else device:
            new, metrics = update(
                dict(zip(state_names, tensors[: len(state)], strict=True)),
                dict(zip(batch_names, tensors[len(state) :], strict=True)),
                torch_ops,
            )
            row = torch.stack([metrics[name] for name in update.METRICS])
        return *(new[name] for name in state_names), row

    return step


@lru_cache(maxsize=16)
def _recorded(update: Update, state: Shapes, batch: Shapes, device: torch.device) -> Step:
    examples = [
        torch.zeros(shape, dtype=torch.float32, device=device) for _, shape in (*state, *batch)
    ]
    products = fast_products() if device.type == "cpu" else {}
    return record(_eager(update, state, batch, device), examples, products)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
