"""`xp` with two gradients in the form that XLA runs fastest on a CPU. It works only under XLA."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

from slc.tf2.ops import tf_ops


@tf.custom_gradient
def _product(x: tf.Tensor, weight: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
    def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # XLA's best kernels take no transposed left side. The barrier keeps it from making one.
        (turned,) = optimization_barrier(tf.linalg.matrix_transpose(x))
        return tf.matmul(upstream, weight, transpose_b=True), tf.matmul(turned, upstream)

    return tf.matmul(x, weight), backward


def _linear(x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return _product(tf.broadcast_to(x, (*weight.shape[:-2], *x.shape[-2:])), weight) + bias


def _cut(x: tf.Tensor, sizes: Sequence[int], axis: int) -> Any:
    def backward(*upstream: tf.Tensor) -> tf.Tensor:
        # Fused with what feeds it and shared among threads, a join is hundreds of times slower.
        return tf.concat(optimization_barrier(*upstream), axis)

    return tf.custom_gradient(lambda x: (tf.split(x, sizes, axis), backward))(x)


xla_cpu_ops = replace(tf_ops, linear=_linear, cut=_cut)
