"""`xp` on TensorFlow tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from slc.algos.ops import Ops, standardized


def _gradient(objective: Callable[..., Any], inputs: Sequence[tf.Tensor]) -> tuple[Any, Any]:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        loss, extra = objective(*inputs)
    return tape.gradient(loss, inputs), extra


tf_ops = Ops(
    abs=tf.abs,
    sign=tf.sign,
    power=tf.pow,
    floor=tf.floor,
    sqrt=tf.sqrt,
    square=tf.square,
    exp=tf.exp,
    log=tf.math.log,
    sin=tf.sin,
    cos=tf.cos,
    tanh=tf.tanh,
    round=tf.round,
    arctan2=tf.atan2,
    maximum=tf.maximum,
    minimum=tf.minimum,
    clip=tf.clip_by_value,
    where=tf.where,
    sum=tf.reduce_sum,
    mean=tf.reduce_mean,
    max=tf.reduce_max,
    stack=tf.stack,
    concatenate=lambda xs, axis=0: tf.concat(xs, axis),
    reshape=tf.reshape,
    asarray=lambda x: tf.convert_to_tensor(x, tf.float32),
    relu=tf.nn.relu,
    sigmoid=tf.sigmoid,
    softplus=tf.nn.softplus,
    erf=tf.math.erf,
    layer_norm=lambda x: standardized(x, tf.reduce_mean, tf.math.rsqrt),
    cut=tf.split,
    linear=lambda x, weight, bias: tf.matmul(x, weight) + bias,
    lerp=lambda a, b, t: a + t * (b - a),
    stop_gradient=tf.stop_gradient,
    gradient=_gradient,
)
