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
from slc.tf2.custom import variables_in
from slc.tf2.ops import tf_ops
from slc.tf2.precision import full_precision


def _graph_function(example: np.ndarray, body: Callable[[tf.Tensor], Any]) -> Any:
    signature = [tf.TensorSpec((None, example.shape[1]), tf.float32, name="observation")]
    return tf.function(body, input_signature=signature, autograph=False)


def trace_phi(prior: Prior, example: np.ndarray) -> None:
    """Raises if this Φ cannot become part of a graph."""
    _graph_function(example, lambda obs: prior.symbolic(obs, tf_ops)).get_concrete_function()


def write_savedmodel(
    module: Any, path: Path, example: np.ndarray, with_value: bool
) -> Callable[[np.ndarray], Arrays]:
    """Write plain TensorFlow operations, and return a function that runs what was written."""
    function = partial(_graph_function, example)
    signatures = {"serving_default": function(lambda observation: {"action": module(observation)})}
    if with_value:
        signatures["value"] = function(lambda observation: {"value": module.value(observation)})
    root = tf.Module()
    root.weights = variables_in(module)  # the session loader restores only what is tracked
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(path), signatures, options)

    @full_precision()
    def run(obs: np.ndarray) -> Arrays:
        loaded = tf.saved_model.load(str(path))
        outputs = [signature(observation=obs) for signature in loaded.signatures.values()]
        return {name: value.numpy() for output in outputs for name, value in output.items()}

    return run


def save_weights(module: Any, folder: Path) -> None:
    """Weights for `load_weights`; or for `tf.train.Checkpoint`, if Keras cannot see them all."""
    variables = variables_in(module)
    if isinstance(module, keras.Model) and len(module.weights) == len(variables):
        module.save_weights(folder / "weights_checkpoint.weights.h5")
    else:
        tf.train.Checkpoint(variables=variables).write(str(folder / "weights_checkpoint"))
