"""The PyTorch backend, with `lac`, `latc` and `sac` as stable-learning-control has them."""

from slc.backends import import_torch

import_torch()

from slc.api.entry_points import entry_points
from slc.pytorch.modules import (
    GaussianActorCritic,
    LyapunovActorCritic,
    LyapunovActorTwinCritic,
    ModelActorCritic,
    SoftActorCritic,
    StructuredActorCritic,
)

lac, latc, sac = entry_points("pytorch", LyapunovActorTwinCritic)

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
