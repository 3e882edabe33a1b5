"""The TensorFlow backend, with `lac`, `latc` and `sac` as stable-learning-control has them."""

from slc.backends import import_tensorflow

import_tensorflow()

from slc.api.entry_points import entry_points
from slc.tf2.modules import (
    GaussianActorCritic,
    LyapunovActorCritic,
    LyapunovActorTwinCritic,
    ModelActorCritic,
    SoftActorCritic,
    StructuredActorCritic,
)

lac, latc, sac = entry_points("tf2", LyapunovActorTwinCritic)

__all__ = [
    "GaussianActorCritic",
    "LyapunovActorCritic",
    "LyapunovActorTwinCritic",
    "ModelActorCritic",
    "SoftActorCritic",
    "StructuredActorCritic",
    "lac",
    "latc",
    "sac",
]
