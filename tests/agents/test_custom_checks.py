"""Each way of breaking the contract is named before training starts."""

import os

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
import torch
from torch import nn

import slc
from slc.errors import ExportError, NetworkError, SettingsError
from tests.agents import tf_networks, torch_networks
from tests.agents.torch_networks import Minimal


def train(network, backend="pytorch", algo="latc", **keywords):
    settings = {"steps": 30, "update_after": 10, "update_every": 10, "steps_per_update": 2}
    settings |= {"max_ep_len": 5, "quiet": True, "seed": 0}
    return slc.run(algo, backend, actor_critic=network, **settings | keywords)


def altered(base, part, change):
    """`base`, with the outputs of its actor or critics passed through `change`."""
    kind = getattr(base, part)
    entry = "forward" if issubclass(kind, nn.Module) else "__call__"

    def call(self, *inputs):
        return change(getattr(kind, entry)(self, *inputs))

    return type("Altered", (base,), {part: type("Part", (kind,), {entry: call})})


BASES = {"pytorch": (Minimal, torch.detach), "tf2": (tf_networks.ModuleSoft, tf.stop_gradient)}


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("critic", lambda v, stop: v[:, None], r"\(batch,\), not \(batch, 1\). Flatten it"),
        ("critic", lambda v, stop: stop(v), "no gradient to the action"),
        ("actor", lambda r, stop: (stop(r[0]), r[1]), "actions carry no gradient"),
        ("actor", lambda r, stop: (r[0], stop(r[1])), "log-probabilities carry no gradient"),
        ("actor", lambda r, stop: (r[0], r[1][:, None]), r"log-probabilities should have shape"),
        ("actor", lambda r, stop: (r[0][:, 0], r[1]), r"actions should have shape \(batch, 1\)"),
        ("actor", lambda r, stop: (r[0] * np.random.rand(), r[1]), "noise from NumPy"),  # noqa: NPY002
        ("actor", lambda r, stop: (2500 + r[0], r[1]), "outside the action space"),
        ("actor", lambda r, stop: r[0], r"should return \(actions, log-probabilities\)"),
        ("actor", lambda r, stop: (r[0].numpy(), r[1]), "raised .*numpy"),
    ],
)
def test_a_wrong_output_is_named(backend, part, change, message):
    base, stop = BASES[backend]
    with pytest.raises(NetworkError, match=f"Altered breaks .*{message}"):
        train(altered(base, part, lambda result: change(result, stop)), backend)
    assert not os.listdir()


def patched(**attributes):
    def make(*spaces):
        module = Minimal(*spaces)
        for name, value in attributes.items():
            delattr(module, name) if value == "gone" else setattr(module, name, value(module))
        return module

    return make


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (patched(L2="gone"), "no critic `L2`"),
        (patched(pi="gone"), "`pi` should be a torch.nn.Module"),
        (patched(act=lambda m: None), "no `act` method"),
        (patched(L2=lambda m: m.L), "share no weights"),
        (patched(pi=lambda m: m.pi.requires_grad_(False)), "`pi` has no trainable weights"),
        (lambda observation_space: None, "its constructor raised TypeError"),
        (tf_networks.ModuleSoft, "with this backend it should be a torch.nn.Module"),
    ],
)
def test_a_wrong_structure_is_named(network, message):
    with pytest.raises(NetworkError, match=message):
        train(network)


def test_ppo_takes_no_custom_class():
    with pytest.raises(SettingsError, match="works with lac, latc and sac"):
        slc.run("ppo", "pytorch", actor_critic=Minimal)


def test_loading_with_another_shape_is_refused():
    with pytest.raises(NetworkError, match="does not have the weights"):
        slc.load(train(Minimal).dir, actor_critic=Minimal, ac_kwargs={"width": 3})


def test_a_diverging_custom_network_names_the_loss():
    with pytest.raises(slc.errors.DivergenceError, match="ErrorL"):
        train(Minimal, lr_c=1e30)


def test_an_actor_with_no_mean_action_trains_but_is_not_exported():
    uniform = altered(Minimal, "actor", lambda r: (r[0] * torch.rand_like(r[0]), r[1]))
    agent = train(uniform).agent
    with pytest.raises(ExportError, match="deterministic=False"):
        agent.export("model.pt2")


def test_batch_norm_and_dropout_are_off_outside_updates_and_are_saved():
    class Critic(torch_networks.Critic):
        def __init__(self, inputs, *rest):
            super().__init__(inputs, *rest)
            self.body = nn.Sequential(nn.BatchNorm1d(inputs), nn.Dropout(0.3), self.body)

    network = type("Regularised", (Minimal,), {"critic": Critic})
    run, obs = train(network), [1.0, 0.0, 0.5]
    assert run.agent.weights["L.body.0.num_batches_tracked"] > 0
    loaded = slc.load(run.dir, actor_critic=network)
    assert loaded.value([obs] * 3) == pytest.approx([run.agent.value(obs)] * 3, rel=1e-5)


def test_a_compiled_part_is_saved_under_its_plain_names():
    compiled = patched(pi=lambda module: torch.compile(module.pi, backend="eager"))
    saved = torch.load(train(compiled).dir / "torch_save" / "model_state.pt", weights_only=True)
    assert "network.pi.body.0.weight" in saved


def test_a_frozen_keras_layer_stays_as_it_was():
    class Frozen(tf_networks.KerasTwin):
        def __init__(self, *spaces):
            super().__init__(*spaces)
            self.pi.body.layers[0].trainable = False

    start, end = (train(Frozen, "tf2", steps=n).agent.module.network.pi for n in (1, 30))
    moved = [
        (a.numpy() != b.numpy()).any() for a, b in zip(start.weights, end.weights, strict=True)
    ]
    assert moved == [False, False, True, True]


def test_our_own_class_can_be_subclassed(backend):
    class Mine(getattr(slc, backend).LyapunovActorTwinCritic):
        pass

    run = train(Mine, backend, hidden_sizes=[8])
    assert isinstance(run.agent.module.network, Mine)
    assert run.agent.value([1, 0, 0]) >= 0


def test_an_instance_in_place_of_its_class_is_named():
    box = gym.spaces.Box(-1, 1, (1,))
    with pytest.raises(SettingsError, match="should be a class"):
        train(Minimal(box, box))
