"""Named sets of settings. Keywords override them."""

from typing import Any

Preset = dict[str, Any]

SLC_SAC: Preset = {
    "epochs": 100,
    "steps_per_epoch": 2048,
    "hidden_sizes": (256, 256),
    "activation": "relu",
    "start_steps": 0,
    "update_after": 1000,
    "update_every": 100,
    "steps_per_update": 100,
    "batch_size": 256,
    "replay_size": 1_000_000,
    "alpha": 0.99,
    "entropy_per_action": -1.0,
    "gamma": 0.99,
    "polyak": 0.995,
    "lr_a": 1e-4,
    "lr_c": 3e-4,
    "lr_alpha": 1e-4,
    "lr_decay_type": "linear",
    "lr_decay_ref": "epoch",
    "normalize": False,
    "core": None,
    "persistence": 0,
    "termination": "neutral",
    "keep_best": False,
}
SLC_LAC: Preset = SLC_SAC | {
    "labda": 0.99,
    "alpha3": 0.2,
    "lr_labda": 3e-4,
    "relative_error": False,
}

CARTPOLE: Preset = {"steps": 15_000, "gamma": 0.99}
OSCILLATOR: Preset = {
    "steps": 30_000,
    "steps_per_epoch": 2000,
    "gamma": 0.9,
    "num_envs": 10,
    "replay_size": 10_000,
    "lr_a": 5e-4,
    "lr_a_final": 1e-5,
    "lr_c": 1e-2,
    "lr_c_final": 1e-4,
    "lr_decay_type": "exponential",
    "lr_alpha_decay_type": "constant",
}

PAPER: Preset = {
    "steps": 100_000,
    "steps_per_epoch": 2048,
    "rollout_steps": 2048,
    "update_epochs": 4,
    "batch_size": 64,
    "hidden_sizes": (64, 64),
    "activation": "tanh",
    "lr_a": 3e-4,
    "lr_c": 3e-4,
    "lr_decay_type": "constant",
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "clip_ratio": 0.2,
    "entropy_coef": 0.01,
    "max_grad_norm": 0.5,
    "phi": "paper",
    "phi_scale": 1.0,
    "reward": "decrease",
    "bootstrap_time_limit": False,
    "normalize": False,
    "core": None,
    "persistence": 0,
    "termination": "neutral",
    "keep_best": False,
}
