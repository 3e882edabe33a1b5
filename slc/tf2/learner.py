"""Runs a block of updates as one XLA-compiled loop."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from slc.algos.networks import unpack
from slc.algos.ops import Arrays, Ops, numpy_ops
from slc.algos.update import Shapes, Update, shapes_of
from slc.errors import absent_gpu
from slc.tf2.ops import tf_ops
from slc.tf2.precision import full_precision
from slc.tf2.xla_cpu import xla_cpu_ops


class Learner:
    """Each argument of a `tf.function` costs 50 µs, so the state and the batches go in as two."""

    def __init__(self, update: Update, device: str) -> None:
        kind, _, index = device.partition(":")
        if kind == "gpu" and int(index or 0) >= (
            found := len(tf.config.list_physical_devices("GPU"))
        ):
            raise absent_gpu(device, "TensorFlow", found)
        self.update, self.device = update, f"/{kind.upper()}:{index or 0}"
        # XLA ignores the seeds of random operations, which only a custom actor has.
        self.xla = update.networks.PURE
        self.xp = xla_cpu_ops if self.xla and kind == "cpu" else tf_ops
        self.make = _shared_block if self.xla else lru_cache(_block)
        self.rows = 0

    def __call__(self, state: Arrays, batches: Arrays) -> tuple[Arrays, dict[str, float]]:
        shapes, count = shapes_of(state, batches), len(batches["rates"])
        rows = np.concatenate([column.reshape(count, -1) for column in batches.values()], axis=1)
        # A short block is padded and stopped early, which saves compiling for another shape.
        self.rows = max(self.rows, count)
        if count < self.rows:
            rows = np.resize(rows, (self.rows, rows.shape[1]))
        block = self.make(self.update, *shapes, self.xp, self.xla)
        with tf.device(self.device), full_precision():
            flat, totals = block(
                _join(state, shapes[0], numpy_ops), rows, np.array(count, np.int32)
            )
        metrics = zip(self.update.METRICS, (totals.numpy() / count).tolist(), strict=True)
        return _split(flat.numpy(), shapes[0], numpy_ops), dict(metrics)


def _join(arrays: Arrays, shapes: Shapes, xp: Ops) -> Any:
    return xp.concatenate([xp.reshape(arrays[name], (-1,)) for name, _ in shapes])


def _split(flat: Any, shapes: Shapes, xp: Ops) -> Arrays:
    names, sizes = zip(*shapes, strict=True)
    return dict(zip(names, unpack(flat, sizes, xp), strict=True))


def _block(
    update: Update, state_shapes: Shapes, batch_shapes: Shapes, xp: Ops, xla: bool
) -> Callable[..., Any]:
    def block(flat: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        def body(i: tf.Tensor, state: Arrays, totals: tf.Tensor) -> tuple[Any, ...]:
            state, metrics = update(state, _split(tf.gather(rows, i), batch_shapes, xp), xp)
            return i + 1, state, totals + tf.stack([metrics[name] for name in update.METRICS])

        start = (0, _split(flat, state_shapes, xp), tf.zeros(len(update.METRICS)))
        _, state, totals = tf.while_loop(
            lambda i, *_: i < count, body, start, parallel_iterations=1
        )
        return _join(state, state_shapes, xp), totals

    return tf.function(block, jit_compile=xla, autograph=False)


_shared_block = lru_cache(maxsize=16)(_block)
"""Runs of the same shape in one process compile once. A custom network is not kept past its run."""
