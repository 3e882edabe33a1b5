"""The backends agree, eager and compiled, on the batches of real runs of every algorithm."""

from functools import cache

import numpy as np
import pytest

from slc.algos.ops import ACTIVATIONS
from slc.backends import BACKENDS, backend_part
from tests.algos.steps import assert_close, compiled_step, eager_step, gradients
from tests.short_runs import short_run
from tests.training.blocks import watched_run

PLANT = "slc/CartPoleCost-v1"  # it terminates, and has a Φ of its own
SETTINGS = {"steps": 400, "keep_best": False, "lr_a": 1e-3, "lr_c": 1e-3}


@cache
def pytorch_run(algo):
    return watched_run(algo, PLANT, **SETTINGS)


def row(batches, index):
    return {name: column[index] for name, column in batches.items()}


def with_no_momentum(state):
    return {k: np.zeros_like(v) if k.endswith("_m") else v for k, v in state.items()}


def assert_same_step(ours, theirs):
    assert ours[1] == pytest.approx(theirs[1], rel=1e-5, abs=1e-7)
    for group, gradient in gradients(theirs[0]).items():
        assert np.any(gradient), group
        assert_close(gradients(ours[0])[group], gradient, name=group)


def test_losses_and_gradients_agree(any_algo):
    update, state, batches = pytorch_run(any_algo)[1][-1]
    arguments = update, with_no_momentum(state), row(batches, 0)
    expected = eager_step("pytorch", *arguments)
    assert_same_step(eager_step("tf2", *arguments), expected)
    assert_same_step(compiled_step("pytorch", *arguments), expected)

    # After a whole block, TensorFlow's learner pads a single update and stops early.
    learner = backend_part("tf2", "learner").Learner(update, "cpu")
    learner(state, batches)
    assert_same_step(learner(arguments[1], row(batches, slice(1))), expected)


def test_all_weights_agree_after_fifty_updates(any_algo):
    blocks = pytorch_run(any_algo)[1]
    update, start, _ = blocks[0]
    learners = [backend_part(backend, "learner").Learner(update, "cpu") for backend in BACKENDS]
    expected, states, left = start, [start] * len(learners), 50
    for block in blocks:
        batches = row(block.batches, slice(left))
        for i in range(len(batches["obs"])):
            expected, _ = eager_step("pytorch", update, expected, row(batches, i))
        states = [learn(state, batches)[0] for learn, state in zip(learners, states, strict=True)]
        if not (left := left - len(batches["obs"])):
            break
    assert expected["count"] == 50
    assert np.abs(expected["actor"] - start["actor"]).max() > 1e-2
    for state in states:
        assert state.keys() == expected.keys()
        for name, value in state.items():
            assert_close(value, expected[name], 1e-4, name)


def test_one_seed_gives_the_same_run(any_algo, monkeypatch):
    monkeypatch.setattr("slc.api.trainer.save_in_run", lambda agent, folder: None)  # slow in tf2
    first, second = pytorch_run(any_algo)[0], short_run(any_algo, "tf2", PLANT, **SETTINGS)
    obs = np.random.default_rng(0).uniform(-1, 1, (100, 4)) * [5, 1, 0.2, 1]
    assert np.ptp(first.agent.act(obs)) > 0.1
    np.testing.assert_allclose(second.agent.act(obs), first.agent.act(obs), atol=1e-3)
    assert_close(second.agent.value(obs), first.agent.value(obs), 1e-3)


def assert_recording_is_faithful(algo, **keywords):
    update, state, batches = watched_run(algo, steps=150, **keywords)[1][-1]
    arguments = update, with_no_momentum(state), row(batches, 0)
    assert_same_step(compiled_step("pytorch", *arguments), eager_step("pytorch", *arguments))


@pytest.mark.parametrize("algo", ["latc", "ppo"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_recording_equals_the_eager_update_for_every_activation(algo, activation):
    assert_recording_is_faithful(algo, activation=activation)


def test_the_recording_equals_the_eager_update_with_the_faster_products(algo, monkeypatch):
    import torch

    # They are chosen only on some processors, but are right on all.
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    backend_part("pytorch", "learner")._recorded.cache_clear()
    with torch.profiler.profile() as profile:
        assert_recording_is_faithful(algo, hidden_sizes=[128, 128], batch_size=128)
    assert "mkldnn::_linear_pointwise" in {event.name for event in profile.events()}
