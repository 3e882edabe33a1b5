"""A user's `keras.Model` or `tf.Module` as an actor-critic."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from slc.agents import custom
from slc.tf2.ops import tf_ops
from slc.tf2.randomness import keyed, noiseless, seeded


def _weights_in(root: Any) -> list[Any]:
    """Every variable under a module. Keras 3 and `tf.Module` do not track each other's."""
    seen: dict[int, Any] = {}  # holding each node keeps its id from being reused

    def visit(node: Any) -> None:
        if id(node) in seen:
            return
        seen[id(node)] = node
        if isinstance(node, keras.layers.Layer | tf.Module):
            visit([value for name, value in vars(node).items() if not name.startswith("_self_")])
        elif isinstance(node, keras.random.SeedGenerator | tf.random.Generator):
            visit(node.state)
        elif isinstance(node, list | tuple | dict):
            for child in node.values() if isinstance(node, dict) else node:
                visit(child)

    visit(root)
    return [node for node in seen.values() if isinstance(node, keras.Variable | tf.Variable)]


def _plain(weights: list[Any]) -> list[tf.Variable]:
    variables = (w.value if isinstance(w, keras.Variable) else w for w in weights)
    return list({id(variable): variable for variable in variables}.values())


def variables_in(root: Any) -> list[tf.Variable]:
    return _plain(_weights_in(root))


class CustomNetworks(custom.CustomNetworks):
    xp, kinds = tf_ops, (keras.layers.Layer, tf.Module)
    kind_names = "keras.Model or tf.Module"
    seeded, noiseless = staticmethod(seeded), staticmethod(noiseless)

    def build(self, constructor: Callable[[], Any]) -> Any:
        """In float32, whatever Keras's global policy is."""
        policy = keras.config.dtype_policy()
        keras.config.set_dtype_policy("float32")
        try:
            return constructor()
        finally:
            keras.config.set_dtype_policy(policy)

    def trainable(self, part: Any) -> list[Any]:
        return _plain([weight for weight in _weights_in(part) if weight.trainable])

    def all_weights(self) -> dict[str, Any]:
        return {f"variable.{i}": variable for i, variable in enumerate(variables_in(self.module))}

    def read(self, x: Any) -> np.ndarray:
        return np.asarray(x).copy()

    def write(self, weight: tf.Variable, value: np.ndarray) -> None:
        weight.assign(value)

    def as_in_training(self, function: Callable[..., Any]) -> Any:
        # A concrete function, because TensorFlow warns when one place traces many functions.
        return lambda x: tf.function(function, autograph=False).get_concrete_function(x)(x)

    def apply(
        self, part: str, weights: Sequence[tf.Tensor], inputs: Sequence[tf.Tensor], noise: Any
    ) -> Any:
        """A `tf.Module` cannot be called on other weights, so they are assigned to its own."""
        own, count = self.weights[part], len(weights)
        key = tf.bitcast(tf.reshape(noise, [-1])[0], tf.int32)

        @tf.custom_gradient
        def call(*arguments: tf.Tensor) -> tuple[Any, Callable[..., Any]]:
            for variable, value in zip(own, arguments[:count], strict=True):
                variable.assign(value)
            given = arguments[count:]
            with keyed(key), tf.GradientTape() as tape:
                tape.watch(given)
                result = getattr(self.module, part)(
                    *self.arguments(part, given), **self.keywords(part, False)
                )
            outputs = list(result) if part == "pi" else [result]

            def backward(*upstream: tf.Tensor, variables: Any = None) -> Any:
                gradients = tape.gradient(outputs, [*own, *given], list(upstream), "zero")
                return gradients if variables is None else (gradients, [None] * len(variables))

            return outputs, backward

        outputs = call(*weights, *inputs)
        return outputs if part == "pi" else outputs[0]

    def act(self, obs: np.ndarray, seed: int, deterministic: bool) -> Any:
        return self._acting[deterministic](tf.constant(obs), tf.constant(seed))

    @cached_property
    def _acting(self) -> dict[bool, Callable[..., Any]]:
        def act(deterministic: bool, obs: tf.Tensor, key: tf.Tensor) -> Any:
            with keyed(key):
                return self.policy(obs, deterministic)[0]

        specs = tf.TensorSpec((None, self.obs_size)), tf.TensorSpec((), tf.int32)
        flags = (False, True)
        traced = (tf.function(partial(act, flag), autograph=False) for flag in flags)
        return dict(zip(flags, (f.get_concrete_function(*specs) for f in traced), strict=True))
