"""A user's `keras.Model` or `tf.Module` as an actor-critic."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.backend.common import global_state
from tensorflow.python.eager import context

from slc import contract
from slc.tf2.ops import tf_ops

_KERAS_GENERATOR = "global_seed_generator"


@contextmanager
def _keras_generator(generator: keras.random.SeedGenerator) -> Iterator[None]:
    before = global_state.get_global_attribute(_KERAS_GENERATOR)
    global_state.set_global_attribute(_KERAS_GENERATOR, generator)
    try:
        yield
    finally:
        global_state.set_global_attribute(_KERAS_GENERATOR, before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras draws its seeds from Python's generator, and eager TensorFlow from its context's."""
    eager = context.context()
    python_state, tf_state = random.getstate(), (eager._seed, getattr(eager, "_rng", None))
    keras_state = global_state.get_global_attribute("global_random_seed")
    random.seed(seed)
    eager._seed, eager._rng = seed, random.Random(seed)
    global_state.set_global_attribute("global_random_seed", None)
    try:
        with _keras_generator(keras.random.SeedGenerator(seed)):
            yield
    finally:
        random.setstate(python_state)
        eager._seed, eager._rng = tf_state
        global_state.set_global_attribute("global_random_seed", keras_state)


def variables_in(root: Any) -> list[tf.Variable]:
    """Every variable under a module. Keras 3 and `tf.Module` do not track each other's."""
    found: dict[int, tf.Variable] = {}
    seen: set[int] = set()

    def visit(node: Any) -> None:
        if id(node) in seen:
            return
        seen.add(id(node))
        if isinstance(node, keras.Variable):
            visit(node.value)
        elif isinstance(node, tf.Variable):
            found[id(node)] = node
        elif isinstance(node, keras.layers.Layer | tf.Module):
            visit([value for name, value in vars(node).items() if not name.startswith("_self_")])
            visit(
                list(getattr(node, "weights", ())) if isinstance(node, keras.layers.Layer) else ()
            )
        elif isinstance(node, list | tuple | dict):
            keep.append(node)
            for child in node.values() if isinstance(node, dict) else node:
                visit(child)

    keep: list[Any] = []  # so that no id in `seen` is reused
    visit(root)
    return list(found.values())


class CustomNetworks(contract.CustomNetworks):
    xp, kinds = tf_ops, (keras.layers.Layer, tf.Module)
    kind_names = "keras.Model or tf.Module"

    def seeded(self, seed: int) -> Any:
        self.generator = keras.random.SeedGenerator(seed)
        return seeded(seed)

    def trainable(self, part: Any) -> list[Any]:
        return [variable for variable in variables_in(part) if variable.trainable]

    def all_weights(self) -> dict[str, Any]:
        return {f"variable.{i}": variable for i, variable in enumerate(variables_in(self.module))}

    def read(self, x: Any) -> np.ndarray:
        return np.array(x)

    def write(self, weight: tf.Variable, value: np.ndarray) -> None:
        weight.assign(value)

    def apply(
        self, part: str, weights: Sequence[tf.Tensor], inputs: Sequence[tf.Tensor], noise: Any
    ) -> Any:
        """A `tf.Module` cannot be called on other weights, so they are assigned to its variables."""
        own, count = self.weights[part], len(weights)

        @tf.custom_gradient
        def call(*arguments: tf.Tensor) -> tuple[Any, Callable[..., Any]]:
            for variable, value in zip(own, arguments[:count], strict=True):
                variable.assign(value)
            with self._drawing(), tf.GradientTape() as tape:
                tape.watch(arguments[count:])
                outputs = getattr(self.module, part)(*arguments[count:])
                outputs = list(outputs) if part == "pi" else [outputs]

            def backward(*upstream: tf.Tensor, variables: Any = None) -> Any:
                gradients = tape.gradient(
                    outputs, [*own, *arguments[count:]], list(upstream), "zero"
                )
                return gradients if variables is None else (gradients, [None] * len(variables))

            return outputs, backward

        outputs = call(*weights, *inputs)
        return outputs if part == "pi" else outputs[0]

    def act(self, obs: np.ndarray, noise: np.ndarray | None) -> Any:
        return self._acting[noise is None](obs)

    @cached_property
    def _acting(self) -> dict[bool, Callable[..., Any]]:
        def traced(**keywords: bool) -> Any:
            def act(obs: tf.Tensor) -> Any:
                with self._drawing(salt=1):
                    return self.module.pi(obs, **keywords)[0]

            return tf.function(act, reduce_retracing=True)

        return {True: traced(deterministic=True), False: traced()}

    @contextmanager
    def _drawing(self, salt: int = 0) -> Iterator[None]:
        """Seed the random operations that are being traced, without touching any global seed."""
        if tf.executing_eagerly():
            with seeded(self.seed):
                yield
        else:
            tf.compat.v1.get_default_graph().seed = self.seed + salt
            with _keras_generator(self.generator):
                yield
