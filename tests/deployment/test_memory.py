"""A controller with a memory, in each framework's format."""

import json

import numpy as np
import pytest

from slc.errors import ExportError
from tests.deployment.compiled import PI_ACTIONS, PI_OBSERVATIONS, Pi


def savedmodel(path):
    import tensorflow as tf

    model = tf.saved_model.load(str(path))

    def step(observation, memory):
        outputs = model.signatures["serving_default"](observation=observation, memory=memory)
        return outputs["action"].numpy(), outputs["next_memory"].numpy()

    return step, model.signatures["first_memory"]()["memory"].numpy()


def onnx(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    about = session.get_modelmeta().custom_metadata_map
    assert json.loads(about["sample_time"]) == 0.02
    assert json.loads(about["observations"]) == [
        {"name": "speed", "unit": "rad/s", "low": -50, "high": 50},
        {"name": "setpoint", "unit": "rad/s", "low": None, "high": None},
    ]

    def step(observation, memory):
        inputs = {"observation": observation, "memory": memory}
        return session.run(["action", "next_memory"], inputs)

    return step, np.float32([json.loads(about["first_memory"])])


def pt2(path):
    import torch

    module = torch.export.load(path).module()

    def step(*inputs):
        return [x.numpy() for x in module(*map(torch.from_numpy, inputs))]

    return step, module.first_memory.numpy()


@pytest.mark.parametrize("load", [savedmodel, onnx, pt2])
def test_a_model_takes_the_memory_returns_it_and_offers_its_first_value(load):
    step, memory = load(Pi().export(f"model.{load.__name__}", load.__name__))
    for observation, expected in zip(PI_OBSERVATIONS, PI_ACTIONS, strict=True):
        action, memory = step(np.float32([observation]), memory)
        assert action[0] == pytest.approx(expected)
        assert -0.7 <= float(action[0, 0]) <= 10.1


def test_a_state_dict_cannot_hold_a_memory():
    with pytest.raises(ExportError, match="only networks"):
        Pi().export("model.pt")
