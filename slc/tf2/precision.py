"""Keeping float32 products at their full precision on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf


@contextmanager
def full_precision() -> Iterator[None]:
    """By default TensorFlow lets recent GPUs round a product's inputs to three digits (TF32).

    That would part it from PyTorch, and from the agent that an export is checked against.
    """
    config = tf.config.experimental
    before = config.tensor_float_32_execution_enabled()
    config.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        config.enable_tensor_float_32_execution(before)
