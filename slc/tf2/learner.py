"""Runs a block of updates as one XLA-compiled loop."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from slc.algos.networks import Perceptrons
from slc.algos.ops import Arrays
from slc.algos.update import Update
from slc.errors import SettingsError
from slc.tf2.ops import tf_ops


class Learner:
    def __init__(self, update: Update, device: str) -> None:
        kind, _, index = device.partition(":")
        self.device = f"/{kind.upper()}:{index or 0}"
        if kind == "gpu" and int(index or 0) >= (
            found := len(tf.config.list_physical_devices("GPU"))
        ):
            raise SettingsError(f"device={device!r}, but TensorFlow finds {found} GPU(s).")
        built_in = isinstance(update.networks, Perceptrons)
        self.block = _shared_block(update) if built_in else _block(update, xla=False)
        self.metric_names, self.rows = update.METRICS, 0

    def __call__(self, state: Arrays, batches: Arrays) -> tuple[Arrays, dict[str, float]]:
        count = len(batches["rates"])
        # A short block is padded and stopped early, which saves compiling for another shape.
        self.rows = max(self.rows, count)
        if count < self.rows:
            batches = {k: np.resize(v, (self.rows, *v.shape[1:])) for k, v in batches.items()}
        with tf.device(self.device):
            state, totals = self.block(state, batches, np.array(count, np.int32))
        metrics = zip(self.metric_names, (totals.numpy() / count).tolist(), strict=True)
        return {name: np.asarray(value) for name, value in state.items()}, dict(metrics)


def _block(update: Update, xla: bool) -> Callable[..., Any]:
    def block(state: Arrays, batches: Arrays, count: tf.Tensor) -> tuple[Arrays, tf.Tensor]:
        def body(i: tf.Tensor, state: Arrays, totals: tf.Tensor) -> tuple[Any, ...]:
            batch = {name: tf.gather(column, i) for name, column in batches.items()}
            state, metrics = update(state, batch, tf_ops)
            return i + 1, state, totals + tf.stack([metrics[name] for name in update.METRICS])

        start = (0, state, tf.zeros(len(update.METRICS)))
        _, state, totals = tf.while_loop(
            lambda i, *_: i < count, body, start, parallel_iterations=1
        )
        return state, totals

    # XLA ignores the seeds of random operations, which only a custom actor has.
    return tf.function(block, jit_compile=xla, autograph=False)


@lru_cache(maxsize=16)
def _shared_block(update: Update) -> Callable[..., Any]:
    """Runs of the same shape in one process compile once."""
    return _block(update, xla=True)
