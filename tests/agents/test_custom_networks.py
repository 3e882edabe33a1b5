import importlib

import numpy as np
import pytest

import slc
from tests.short_runs import short_settings

STYLES = {
    "Minimal": ("latc", "pytorch", "torch_networks"),
    "SpinningUp": ("sac", "pytorch", "torch_networks"),
    "KerasTwin": ("latc", "tf2", "tf_networks"),
    "ModuleSoft": ("sac", "tf2", "tf_networks"),
}
OBSERVATIONS = np.linspace(95, 105, 9)[:, None]


def tank():
    """x' = x + u - 2, far from tidy units. The best action is 2 + (100 - x), within bounds."""
    return slc.Plant(
        lambda x, u: x + u - 2,
        discrete=True,
        dt=1,
        action_bounds=(-3, 7),
        start_bounds=(95, 105),
        equilibrium=100,
        Q=1,
        R=0,
        max_steps=5,
    )


def network(style):
    return getattr(importlib.import_module(f"tests.agents.{STYLES[style][2]}"), style)


def train(style, **keywords):
    algo, backend, _ = STYLES[style]
    settings = short_settings(algo) | {
        "steps": 400,
        "steps_per_epoch": 200,
        "steps_per_update": 15,
        "batch_size": 32,
        "max_ep_len": 5,
        "gamma": 0.3,
        "alpha": 0.02,
        "lr_a": 1e-2,
        "lr_c": 2e-2,
        "lr_decay_type": "constant",
        "keep_best": False,
        "actor_critic": network(style),
        "ac_kwargs": {"width": 24},
    }
    del settings["hidden_sizes"]
    return slc.run(algo, backend, tank, **settings | keywords)


@pytest.fixture(scope="module", params=STYLES)
def trained(request, tmp_path_factory):
    return request.param, train(request.param, out=tmp_path_factory.mktemp("custom") / "run")


def test_it_learns(trained):
    idle = slc.evaluate(lambda obs: 2.0, tank, episodes=30).returns.mean()
    assert slc.evaluate(trained[1].agent, episodes=30).returns.mean() > 0.15 * idle


def test_loading_gives_the_same_actions_and_values(trained):
    style, run = trained
    with pytest.raises(slc.SlcError, match=f"actor_critic={style}"):
        slc.load(run.dir)
    loaded = slc.load(run.dir, actor_critic=network(style))
    np.testing.assert_array_equal(loaded.act(OBSERVATIONS), run.agent.act(OBSERVATIONS))
    np.testing.assert_array_equal(loaded.value(OBSERVATIONS), run.agent.value(OBSERVATIONS))


def test_the_deterministic_action_is_the_median_of_the_samples(trained):
    agent = trained[1].agent
    agent.rng = np.random.default_rng(0)
    samples = agent.act(np.full((4000, 1), 101.0), deterministic=False)
    assert samples.std() > 0
    assert np.mean(samples < agent.act([101.0])) == pytest.approx(0.5, abs=0.04)


def test_a_stopped_and_resumed_run_repeats_the_seeded_one(trained):
    style, run = trained
    half = train(style, callback=lambda metrics, agent: agent.act([100.0]) is not None)
    assert len(half.history["Epoch"]) == 1
    resumed = slc.resume(half.dir, env=tank, actor_critic=network(style))
    for name, weight in run.agent.weights.items():
        np.testing.assert_array_equal(resumed.agent.weights[name], weight)


def test_the_export_acts_in_the_plants_units(trained):
    agent, obs = trained[1].agent, OBSERVATIONS.astype(np.float32)
    if agent.backend == "tf2":
        import tensorflow as tf

        model = tf.saved_model.load(agent.export("model"))
        actions = model.signatures["serving_default"](observation=obs)["action"]
    else:
        import torch

        actions = torch.export.load(agent.export("model.pt2")).module()(torch.tensor(obs))
    np.testing.assert_allclose(actions, agent.act(obs), atol=1e-4)
