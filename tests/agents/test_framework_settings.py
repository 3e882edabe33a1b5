"""A run saves whatever the frameworks' global settings are, and leaves them alone."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import slc
from tests.short_runs import short_run

OBS = np.float32([[1, 0, 0.5], [0, -1, -4]])


@pytest.fixture
def torch_in_float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.usefixtures("torch_in_float64")
@pytest.mark.parametrize("algo", ["latc", "ppo"])
def test_a_run_saves_while_torch_defaults_to_float64(algo):
    run = short_run(algo, hidden_sizes=[5])
    assert (run.dir / "torch_save" / "model_state.pt").is_file()
    np.testing.assert_allclose(run.agent.module.act(OBS, True), run.agent.act(OBS), atol=1e-5)
    assert torch.get_default_dtype() is torch.float64


@pytest.mark.parametrize("policy", ["float64", "mixed_float16"])
def test_a_run_saves_under_any_keras_policy(policy):
    import keras

    keras.config.set_dtype_policy(policy)
    try:
        run = short_run(export=True)
        actions = slc.load(run.dir, "tf2").module(OBS)
    finally:
        keras.config.set_dtype_policy("float32")
    assert (run.dir / "tf2_save" / "saved_model.pb").is_file()
    np.testing.assert_allclose(actions, run.agent.act(OBS), atol=1e-5)


def test_keras_on_another_backend_is_refused_before_training():
    environment = {"KERAS_BACKEND": "torch", "PYTHONPATH": str(Path(slc.__file__).parents[1])}
    command = [sys.executable, "-m", "slc", "train", "--out", "run"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert (done.returncode, Path("run").exists()) == (1, False)
    assert "KERAS_BACKEND=tensorflow" in done.stderr


def test_making_a_module_neither_patches_nor_draws(backend, lopsided_runs, monkeypatch):
    monkeypatch.setattr("slc.tf2.randomness.patch", None)
    before = random.getstate(), torch.get_rng_state().tolist()
    lopsided_runs["latc"][0].agent.new_module(backend)
    assert (random.getstate(), torch.get_rng_state().tolist()) == before
