"""The Keras layers that the shared modules are built from."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from slc.agents import modules
from slc.algos.ops import ACTIVATIONS, Arrays
from slc.tf2.ops import tf_ops

_DTYPE = "float32"
"""Whatever Keras's global policy is."""


class Activation(keras.layers.Layer):
    def __init__(self, kind: str) -> None:
        super().__init__(dtype=_DTYPE)
        self.kind = kind

    def call(self, x: tf.Tensor) -> Any:
        return ACTIVATIONS[self.kind](x, tf_ops)

    def save_own_variables(self, store: Any) -> None:
        """Its name goes with the weights, which would fit any other activation just as well."""
        store["kind"] = np.frombuffer(self.kind.encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        self.kind = bytes(np.asarray(store["kind"])).decode()


class Chain(keras.layers.Layer):
    """Layers in a row. `keras.Sequential` would trace itself, which doubles the time to build."""

    def __init__(self, layers: list[keras.layers.Layer]) -> None:
        super().__init__(dtype=_DTYPE)
        self.layers, self.built = layers, True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        for layer in self.layers:
            x = layer(x)
        return x


class Constants(keras.layers.Layer):
    def __init__(self, values: Arrays) -> None:
        super().__init__(dtype=_DTYPE)
        for name, value in values.items():
            setattr(
                self,
                name,
                self.add_weight(shape=value.shape, initializer="zeros", trainable=False, name=name),
            )
            getattr(self, name).assign(value)
        self.built = True


class Layers(modules.Layers, keras.Model):
    xp = tf_ops

    def __init__(self) -> None:
        super().__init__(dtype=_DTYPE)
        self.built = True  # every weight is made in a constructor

    def _lock_state(self) -> None:
        """Keras would refuse the layers that the constructors add after `built` is set."""

    def new_chain(self, layers: list[Any], activations: tuple[str, ...]) -> Chain:
        pairs = zip(layers, map(Activation, activations), strict=True)
        return Chain([link for pair in pairs for link in pair])

    def links(self, chain: Chain) -> list[Any]:
        return list(chain.layers)

    def new_dense(self, inputs: int, outputs: int, blank: bool) -> keras.layers.Dense:
        start = "zeros" if blank else "glorot_uniform"
        dense = keras.layers.Dense(outputs, kernel_initializer=start, dtype=_DTYPE)
        dense.build((None, inputs))
        return dense

    def tensors(self, dense: keras.layers.Dense) -> list[tf.Tensor]:
        return [self.xp.asarray(dense.kernel), self.xp.asarray(dense.bias)]

    def new_vector(self, size: int) -> keras.Variable:
        return self.add_weight(shape=(size,), initializer="zeros")

    def new_constants(self, values: Arrays) -> Constants:
        return Constants(values)

    def noise_like(self, x: tf.Tensor) -> tf.Tensor:
        return tf.random.normal(tf.shape(x))

    def new_distribution(
        self, mean: tf.Tensor, std: tf.Tensor, squashed_to: tuple[Any, Any] | None
    ) -> Any:
        import tensorflow_probability as tfp  # slow to import

        normal = tfp.distributions.Independent(tfp.distributions.Normal(mean, std), 1)
        if squashed_to is None:
            return normal
        (centre, half), bijectors = squashed_to, tfp.bijectors
        squash = bijectors.Chain([bijectors.Shift(centre), bijectors.Scale(half), bijectors.Tanh()])
        return tfp.distributions.TransformedDistribution(normal, squash)

    def new_categorical(self, logits: tf.Tensor) -> Any:
        import tensorflow_probability as tfp

        return tfp.distributions.Categorical(logits=logits)

    def numpy_call(self, method: Any, obs: np.ndarray) -> Any:
        return method(tf.constant(obs)).numpy()

    def assign(self, name: str, value: np.ndarray) -> None:
        node: Any = self
        for step in name.replace(".weight", ".kernel").split("."):
            node = node.layers[int(step)] if step.isdigit() else getattr(node, step)
        node.assign(value.T)


class CategoricalActor(modules.CategoricalActor, Layers):
    """The policy of any algorithm, for discrete actions."""


class ActorCritic(modules.ActorCritic, Layers):
    """Its file of weights holds any core, in float64, as the model's own variables."""

    categorical = CategoricalActor

    def __delattr__(self, name: str) -> None:
        self._tracker.untrack(getattr(self, name))  # or Keras would go on loading weights into it
        super().__delattr__(name)

    def save_own_variables(self, store: Any) -> None:
        for name, value in self.core_arrays().items():
            store[name] = value

    def load_own_variables(self, store: Any) -> None:
        self.adopt({name: np.asarray(store[name]) for name in store.keys()})  # noqa: SIM118
