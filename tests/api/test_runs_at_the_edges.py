"""Odd but legal settings, seeds, callbacks, divergence, and what a run leaves alone."""

import csv
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import slc
from slc.errors import DivergenceError
from tests.agents import tf_networks, torch_networks
from tests.short_runs import short_run, short_settings


def rows_of(run):
    with (run.dir / "progress.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_cells_with_no_data_are_empty(algo):
    (row,) = rows_of(short_run(algo, steps=1, num_test_episodes=0))
    assert row["TotalEnvInteracts"] == "1"
    assert row["AverageEpRet"] == row["AverageTestEpRet"] == row["AverageLossPi"] == ""


def test_an_epoch_in_which_no_episode_ends_still_learns(algo):
    first, second = rows_of(short_run(algo, max_ep_len=150, num_test_episodes=0))
    assert (first["AverageEpRet"], float(second["AverageEpLen"])) == ("", 150)
    assert np.isfinite(float(first["AverageLossPi"]))


@pytest.mark.parametrize("algo", ["lac", "latc", "sac"])
def test_a_fixed_temperature_stays(algo):
    history = short_run(algo, adaptive_temperature=False, alpha=0.3).history
    assert history["AverageAlpha"] == pytest.approx([0.3, 0.3])


def same_weights(first, second):
    return all(np.array_equal(w, second.weights[name]) for name, w in first.weights.items())


def test_the_seed_decides_the_weights_and_an_unset_one_is_recorded(algo):
    unseeded = short_run(algo, seed=None).agent
    seed = unseeded.config.settings.seed
    assert same_weights(unseeded, short_run(algo, seed=seed).agent)
    assert not same_weights(unseeded, short_run(algo, seed=seed + 1).agent)


@pytest.mark.parametrize("custom", [False, True])
def test_global_random_state_is_left_as_it_was(backend, custom):
    import keras
    import tensorflow as tf
    import torch

    def draws_after(action):
        keras.utils.set_random_seed(5)
        torch.manual_seed(5)
        action()
        layer = keras.initializers.RandomNormal()
        framework = torch.rand(()), tf.random.normal(()), keras.random.normal(()), layer(())
        return [random.random(), np.random.random(), *map(float, framework)]  # noqa: NPY002

    def train():
        settings = short_settings("latc")
        if custom:
            del settings["hidden_sizes"]
            classes = {"tf2": tf_networks.KerasTwin, "pytorch": torch_networks.Minimal}
            settings["actor_critic"] = classes[backend]
        slc.run("latc", backend, **settings).agent.act([1, 0, 0], deterministic=False)

    assert draws_after(train) == draws_after(lambda: None)


def test_a_loss_that_turns_nan_is_named_and_the_last_checkpoint_stays(algo):
    with pytest.raises(DivergenceError, match=r"(?s)at step \d+: .*Loss.*checkpoint is in run"):
        short_run(algo, lr_a=1e30, lr_c=1e30, out="run")
    assert np.isfinite(slc.load("run").act([1, 0, 0])).all()


def test_a_callback_sees_each_epoch_and_true_ends_the_run_on_that_policy(algo):
    seen = []

    def callback(metrics, agent):
        seen.append((metrics["TotalEnvInteracts"], agent))
        return np.bool_(metrics["Epoch"] == 2) or [metrics]  # only True stops it

    run = short_run(algo, steps=500, callback=callback)
    assert [steps for steps, _ in seen] == run.history["TotalEnvInteracts"].tolist() == [100, 200]
    assert same_weights(seen[1][1], slc.load(run.dir))
    assert not same_weights(seen[0][1], seen[1][1])
    assert (run.dir / "torch_save" / "model_state.pt").exists()


def test_a_callback_that_evaluates_does_not_change_the_run(algo):
    watched = short_run(algo, callback=lambda metrics, agent: slc.evaluate(agent, episodes=1))
    assert same_weights(watched.agent, short_run(algo).agent)


@pytest.mark.parametrize(("backend", "other"), [("pytorch", "tensorflow"), ("tf2", "torch")])
def test_a_backend_trains_without_the_other_and_without_a_compiler(backend, other):
    script = (
        "import sys\n"
        f"from tests.short_runs import short_run; short_run(backend={backend!r})\n"
        f"assert {other!r} not in sys.modules"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PATH": "", "CXX": ""}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def test_a_gpu_that_is_absent_is_an_error_and_leaves_no_folder(backend):
    with pytest.raises(slc.SlcError, match=r"device='gpu:99', but \w+ finds \d+ GPU"):
        short_run(backend=backend, device="gpu:99", out="run")
    assert not Path("run").exists()
