"""Scripts for stable-learning-control, with only the import changed."""

import importlib
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from torch import nn

import slc
from tests.agents.torch_networks import Minimal

KEYWORDS = {
    "max_ep_len": 20,
    "epochs": 2,
    "steps_per_epoch": 50,
    "start_steps": 0,
    "update_every": 25,
    "update_after": 50,
    "steps_per_update": 5,
    "num_test_episodes": 1,
    "alpha": 0.99,
    "gamma": 0.99,
    "polyak": 0.995,
    "target_entropy": None,
    "adaptive_temperature": True,
    **{f"lr_{name}": 1e-4 for name in ("a", "c", "alpha")},
    **{f"lr_{name}_final": 1e-10 for name in ("a", "c", "alpha")},
    **{f"lr_{name}_decay_type": None for name in ("a", "c", "alpha")},
    "lr_decay_type": "linear",
    "lr_decay_ref": "epoch",
    "batch_size": 16,
    "replay_size": 1e6,
    "seed": 0,
    "device": "cpu",
    "logger_kwargs": {"output_dir": "out", "exp_name": "a", "quiet": True, "use_wandb": False},
    "save_freq": 1,
    "start_policy": None,
    "export": False,
}
LYAPUNOV = {"alpha3": 0.2, "labda": 0.99, "lr_labda": 3e-4, "horizon_length": 2}


def costly_pendulum():
    return gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: -reward)


@pytest.mark.parametrize(
    ("backend", "name"),
    [("pytorch", "lac"), ("pytorch", "latc"), ("pytorch", "sac"), ("tf2", "latc")],
)
def test_every_keyword_is_taken_and_a_policy_and_buffer_come_back(backend, name):
    train = getattr(importlib.import_module(f"slc.{backend}"), name)
    ac_kwargs = {
        "hidden_sizes": {"actor": [16, 16], "critic": [16, 16]},
        "activation": "nn.relu" if backend == "tf2" else nn.ReLU,
        "output_activation": {"actor": "nn.ReLU", "critic": None},
    }
    if name == "sac":
        policy, buffer = train(lambda: gym.make("Pendulum-v1"), ac_kwargs=ac_kwargs, **KEYWORDS)
    else:
        policy, buffer = train(costly_pendulum, None, ac_kwargs, **KEYWORDS, **LYAPUNOV)
    assert len(buffer) == 100
    assert (buffer.since(0)["cost"] > 0).all()
    assert json.loads(Path("out/config.json").read_text())["algorithm"] == name
    obs = np.float32([1, 0, 0])
    assert np.ptp([policy.get_action(obs) for _ in range(100)]) > 0
    assert policy.get_action(obs, deterministic=True) == slc.load("out").act(obs)


def test_lac_with_the_twin_class_is_latc():
    from slc.pytorch import LyapunovActorTwinCritic, lac

    policy, _ = lac(costly_pendulum, LyapunovActorTwinCritic, **KEYWORDS)
    assert policy.config.algorithm.name == "latc"


def test_latc_passes_a_custom_class_its_keywords_and_opt_type_by_position():
    from slc.pytorch import latc

    policy, _ = latc(lambda: gym.make("Pendulum-v1"), Minimal, {"width": 5}, "maximise", **KEYWORDS)
    assert policy.module.critic_names == ("L", "L2")
    assert policy.module.network.pi.body[0].out_features == 5
