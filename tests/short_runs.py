"""Runs that are just long enough to learn a little. Equal shapes share their compiled code."""

import slc
from slc.registry import REGISTRY
from slc.training.on_policy import OnPolicyLoop


def short_settings(algo):
    shared = {
        "steps": 200,
        "steps_per_epoch": 100,
        "batch_size": 16,
        "hidden_sizes": [16, 16],
        "num_test_episodes": 1,
        "max_ep_len": 50,
        "keep_best": False,  # or so short a run would mostly end on its bare core
        "seed": 0,
        "quiet": True,
    }
    if REGISTRY[algo].family.needs_model:
        return shared | {"num_envs": 10, "horizon": 5, "steps_per_update": 10}
    if issubclass(REGISTRY[algo].loop, OnPolicyLoop):
        return shared | {"rollout_steps": 50, "update_epochs": 2}
    return shared | {
        "start_steps": 50,
        "update_after": 50,
        "update_every": 25,
        "steps_per_update": 5,
    }


def short_run(algo="latc", backend="pytorch", env="Pendulum-v1", **keywords):
    return slc.run(algo, backend, env, **short_settings(algo) | keywords)
