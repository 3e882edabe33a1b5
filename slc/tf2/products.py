"""Dense layers in the form that XLA runs fastest on a CPU. They work only under XLA."""

from collections.abc import Callable
from dataclasses import replace

import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

from slc.tf2.ops import tf_ops


@tf.custom_gradient
def _product(x: tf.Tensor, weight: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tuple]]:
    def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # XLA's best kernels take no transposed left side. The barrier keeps it from making one.
        (turned,) = optimization_barrier(tf.linalg.matrix_transpose(x))
        return tf.matmul(upstream, weight, transpose_b=True), tf.matmul(turned, upstream)

    return tf.matmul(x, weight), backward


def _linear(x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return _product(tf.broadcast_to(x, (*weight.shape[:-2], *x.shape[-2:])), weight) + bias


xla_cpu_ops = replace(tf_ops, linear=_linear)
