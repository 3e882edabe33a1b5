"""SavedModels and Keras weight files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from slc.algos.ops import Arrays
from slc.algos.priors import Prior
from slc.deployment.frameworks import Content, Runner
from slc.tf2.custom import variables_in
from slc.tf2.ops import tf_ops
from slc.tf2.precision import full_precision

OPS = tf_ops


def _graph_function(example: Arrays, body: Callable[..., Any]) -> Any:
    specs = [tf.TensorSpec((None, x.shape[1]), tf.float32, name) for name, x in example.items()]
    return tf.function(body, input_signature=specs, autograph=False)


def trace_phi(prior: Prior, example: np.ndarray) -> None:
    """Raises if this Φ cannot become part of a graph."""
    phi = _graph_function({"observation": example}, lambda obs: prior.symbolic(obs, tf_ops))
    phi.get_concrete_function()


def write_savedmodel(content: Content, path: Path) -> Runner:
    """Write plain TensorFlow operations, and return a function that runs what was written."""
    function, module = partial(_graph_function, content.example), content.module

    def serve(*inputs: tf.Tensor) -> Arrays:
        return dict(zip(content.outputs, tf.nest.flatten(content.function(*inputs)), strict=True))

    signatures = {"serving_default": function(serve)}
    if content.with_value:
        signatures["value"] = function(lambda observation: {"value": module.value(observation)})
    if (first := content.first_memory) is not None:
        signatures["first_memory"] = _graph_function(
            {}, lambda: {"memory": tf.constant(first[None])}
        )
    root = tf.Module()
    if module is not None:
        root.weights = variables_in(module)  # the session loader restores only what is tracked
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(path), signatures, options)
    loaded = tf.saved_model.load(str(path))

    @full_precision()
    def run(inputs: Arrays) -> Arrays:
        outputs = [
            loaded.signatures[name](**inputs) for name in signatures.keys() - {"first_memory"}
        ]
        return {name: value.numpy() for output in outputs for name, value in output.items()}

    return run


def save_weights(module: Any, folder: Path) -> None:
    """Weights for `load_weights`; or for `tf.train.Checkpoint`, if Keras cannot see them all."""
    variables = variables_in(module)
    if isinstance(module, keras.Model) and len(module.weights) == len(variables):
        module.save_weights(folder / "weights_checkpoint.weights.h5")
    else:
        tf.train.Checkpoint(variables=variables).write(str(folder / "weights_checkpoint"))
