"""Taking over the random draws in a user's TensorFlow code, without touching any global seed.

TensorFlow's own seeding keeps its counters inside cached kernels, where they can be neither
saved nor put back. So for a while its stateful generators are replaced by the stateless ones.
"""

import itertools
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from tensorflow.python.ops import gen_random_ops, gen_stateless_random_ops_v2


class _Seeds(keras.random.SeedGenerator):
    """(key, 0), (key, 1), ... It has no variable, so it can be made inside a graph."""

    def __init__(self, key: Any) -> None:
        self.key, self.count = key, itertools.count()

    def next(self, ordered: bool = True) -> tf.Tensor:
        return tf.stack([self.key, next(self.count)])


@contextmanager
def _inlined() -> Iterator[None]:
    """Run a user's `tf.function`s anew, since a cached trace would keep its old draws."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


@contextmanager
def _keras_attribute(name: str, value: Any) -> Iterator[None]:
    before = global_state.get_global_attribute(name)
    global_state.set_global_attribute(name, value)
    try:
        yield
    finally:
        global_state.set_global_attribute(name, before)


@contextmanager
def keyed(key: Any) -> Iterator[None]:
    """Make draws a function of `key`, a whole number or an int32 tensor."""
    seeds = _Seeds(key)

    def floats(draw: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
        return lambda shape, dtype, **_: draw(shape, seeds.next(), dtype=dtype)

    def integers(shape: Any, minval: tf.Tensor, maxval: tf.Tensor, **_: Any) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, seeds.next(), minval, maxval, minval.dtype)

    stateless = patch.multiple(
        gen_random_ops,
        random_standard_normal=floats(tf.random.stateless_normal),
        truncated_normal=floats(tf.random.stateless_truncated_normal),
        random_uniform=floats(tf.random.stateless_uniform),
        random_uniform_int=integers,
    )
    with stateless, _inlined(), _keras_attribute("global_seed_generator", seeds):
        yield


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """`keyed`, and also the seeds that Keras gives new layers, from Python's generator."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        random.seed(seed)
        stack.enter_context(_keras_attribute("global_random_seed", None))
        stack.enter_context(keyed(seed))
        yield


@contextmanager
def noiseless() -> Iterator[None]:
    """Make every Gaussian draw its mean."""

    def zeros(shape: Any, dtype: Any, **_: Any) -> tf.Tensor:
        return tf.zeros(shape, dtype)

    with (
        _inlined(),
        _keras_attribute("global_seed_generator", _Seeds(0)),
        patch.object(gen_random_ops, "random_standard_normal", zeros),
        patch.object(gen_stateless_random_ops_v2, "stateless_random_normal_v2", zeros),
    ):
        yield
