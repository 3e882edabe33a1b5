"""Released runs open by the released manual's recipes. If these fail, read make_format_1.py."""

import importlib
import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch

import slc
from slc.registry import REGISTRY
from tests.algos.steps import array
from tests.runs.make_format_1 import NAMES, OBS, STORED, WITH_WEIGHTS


def assert_as_when_written(name, actions, values):
    then = json.loads((STORED / f"{name}.json").read_text())
    np.testing.assert_allclose(array(actions), then["actions"], atol=1e-5)
    np.testing.assert_allclose(array(values), then["values"], rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_run_acts_and_values_as_when_it_was_written(name):
    agent = slc.load(STORED / name)
    assert_as_when_written(name, agent.act(OBS), agent.value(OBS))


@pytest.mark.filterwarnings("ignore:The run ended without passing")
@pytest.mark.parametrize("name", NAMES)
def test_a_stored_run_resumes_with_the_networks_that_it_had(name):
    run = slc.resume(shutil.copytree(STORED / name, "run"), steps=300)
    assert run.history["TotalEnvInteracts"].tolist() == [100, 200, 300]
    assert np.isfinite(run.history["AverageLossPi"]).all()
    shapes = [
        {k: v.shape for k, v in a.weights.items()} for a in (run.agent, slc.load(STORED / name))
    ]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize("name", WITH_WEIGHTS)
def test_stored_weights_load_into_a_fresh_module(name, backend):
    algorithm, env = REGISTRY[WITH_WEIGHTS[name][0]], gym.make("Pendulum-v1")
    kind = getattr(importlib.import_module(f"slc.{backend}"), algorithm.module)
    phi = {"phi": "pendulum_energy"} if algorithm.has_prior else {}
    module = kind(env.observation_space, env.action_space, hidden_sizes=[8, 8], **phi)
    if backend == "pytorch":
        path = STORED / name / "torch_save" / "model_state.pt"
        module.load_state_dict(torch.load(path, weights_only=True))
    else:
        module.load_weights(STORED / name / "tf2_save" / "weights_checkpoint.weights.h5")
    assert_as_when_written(name, module(np.float32(OBS)), module.value(np.float32(OBS)))
