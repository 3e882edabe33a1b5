import importlib

import numpy as np
import pytest
import torch

import slc
from slc.backends import backend_part
from slc.errors import NetworkError, PlantError
from slc.registry import REGISTRY
from tests.lopsided import HIGH, LOW, Lopsided, observations, phi
from tests.short_runs import short_run

OBS = observations(50)


def array(tensor):
    return tensor.detach().numpy() if isinstance(tensor, torch.Tensor) else np.asarray(tensor)


def assert_same_values(got, expected):
    np.testing.assert_allclose(array(got), expected, atol=1e-5 * np.abs(expected).max(), rtol=0)


def assert_is_like(module, agent):
    np.testing.assert_allclose(array(module(OBS)), agent.act(OBS), atol=4e-5)
    assert_same_values(module.value(OBS), agent.value(OBS))


def fresh_module(algo, backend, **again):
    kind = getattr(importlib.import_module(f"slc.{backend}"), REGISTRY[algo].module)
    # Not the run's activation: the weights bring their own.
    shape = {"hidden_sizes": [16, 16], "activation": "sigmoid"}
    return kind(Lopsided.observation_space, Lopsided.action_space, **shape, **again)


@pytest.fixture
def agent(algo, backend, lopsided_runs):
    run, again = lopsided_runs[algo]
    return slc.load(run.dir, backend, **again)


def test_the_module_acts_and_values_like_its_agent(agent):
    assert_is_like(agent.module, agent)
    one = agent.module.act(OBS[0], deterministic=True)
    np.testing.assert_allclose(one, agent.act(OBS[0]), atol=4e-5)


def test_each_critic_is_an_attribute_and_the_agent_takes_the_pessimistic_one(agent):
    names, actions = agent.config.algorithm.critics, np.tile(np.float32([4, -0.5]), (len(OBS), 1))
    inputs = (OBS,) if names == ("V",) else (OBS, actions)
    values = np.stack([array(getattr(agent.module, name)(*inputs)) for name in names])
    # L is a cost; Q is a reward on this plant.
    assert_same_values(values.max(0) if "L" in names else values.min(0), agent.value(*inputs))


def test_log_probabilities_match_the_frameworks_distribution(agent, monkeypatch):
    pi, noise = agent.module.pi, np.random.default_rng(0).uniform(-0.4, 0.4, (len(OBS), 2))
    monkeypatch.setattr(type(pi), "noise_like", lambda self, _: self.xp.asarray(noise))
    action, log_prob = pi(OBS)
    inside = ((array(action) > LOW + 0.01) & (array(action) < HIGH - 0.01)).all(1)
    assert inside.sum() > 25
    theirs = pi.distribution(OBS).log_prob(action + 0.0)  # a new tensor, so that no cache answers
    np.testing.assert_allclose(array(log_prob)[inside], array(theirs)[inside], atol=1e-3)

    # Training's own density is over [-1, 1], which the bounds stretch.
    xp = backend_part("pytorch", "ops").torch_ops
    scaled = (OBS - agent.scaling.obs_mean) * agent.scaling.obs_gain
    _, trained = agent.networks.sample(
        *map(xp.asarray, (agent.parameters["actor"], scaled, noise)), xp
    )
    stretch = np.log((HIGH - LOW) / 2).sum()
    np.testing.assert_allclose(array(trained)[inside] - stretch, array(theirs)[inside], atol=1e-3)


def test_a_runs_state_dict_loads_strictly_into_a_fresh_module(algo, lopsided_runs):
    run, again = lopsided_runs[algo]
    state = torch.load(run.dir / "torch_save" / "model_state.pt", weights_only=True)
    assert all(isinstance(v, torch.Tensor) and "_orig_mod" not in k for k, v in state.items())
    module = fresh_module(algo, "pytorch", **again)
    module.load_state_dict(state, strict=True)
    assert_is_like(module, run.agent)


def test_keras_weights_load_into_a_fresh_module(algo, lopsided_runs, tmp_path):
    run, again = lopsided_runs[algo]
    backend_part("tf2", "export").save_weights(slc.load(run.dir, "tf2", **again).module, tmp_path)
    module = fresh_module(algo, "tf2", **again)
    module.load_weights("weights_checkpoint.weights.h5")
    assert_is_like(module, run.agent)


def test_acting_leaves_the_scaling_as_it_was(agent):
    before = agent.act(OBS), array(agent.module(OBS))
    agent.act(OBS * 100, deterministic=False), agent.module.act(OBS * 100)
    np.testing.assert_array_equal((agent.act(OBS), array(agent.module(OBS))), before)


def test_value_parts_add_up_and_hold_the_users_phi(lopsided_runs):
    agent = lopsided_runs["ppo_phi"][0].agent
    parts = agent.value_parts(OBS)
    np.testing.assert_allclose(parts.phi, phi(OBS.astype(float), np))
    assert parts.scale != 0
    np.testing.assert_allclose(parts.scale * parts.phi + parts.residual, agent.value(OBS))
    assert_same_values(agent.module.V.residual(OBS), parts.residual)
    assert np.ndim(agent.value_parts(OBS[0]).value) == 0
    with pytest.raises(NetworkError, match="Only ppo_phi"):
        lopsided_runs["ppo"][0].agent.value_parts(OBS)


def test_without_its_custom_phi_an_agent_acts_and_says_what_its_value_needs(lopsided_runs):
    run, _ = lopsided_runs["ppo_phi"]
    agent = slc.load(run.dir)
    np.testing.assert_array_equal(agent.act(OBS), run.agent.act(OBS))
    with pytest.raises(NetworkError, match=r"phi=\.\.\."):
        agent.value(OBS)
    with pytest.raises(NetworkError, match=r"phi\(obs, xp\)"):
        agent.module.V(OBS)


def test_a_numpy_phi_trains_to_the_same_agent(lopsided_runs):
    agent = short_run("ppo_phi", env=Lopsided, phi=lambda obs: phi(obs, np)).agent
    np.testing.assert_array_equal(agent.value(OBS), lopsided_runs["ppo_phi"][0].agent.value(OBS))


def test_a_ready_made_phi_comes_back_by_itself():
    run, obs = short_run("ppo_phi", env="slc/CartPoleCost-v1"), np.eye(4) / 10
    np.testing.assert_array_equal(slc.load(run.dir).value(obs), run.agent.value(obs))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0, 2.0],), r"shape \(3,\)"),
        (([1.0, np.nan, 2.0],), "NaN"),
        (("fast",), "no observation"),
        ((OBS, [1.0, 2.0, 3.0]), "one action of 2"),
    ],
)
def test_a_bad_observation_or_action_is_refused(lopsided_runs, arguments, message):
    with pytest.raises(PlantError, match=message):
        lopsided_runs["latc"][0].agent.value(*arguments)
