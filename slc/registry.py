"""The one table of algorithms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from slc.algos import design, presets
from slc.algos.networks import Perceptrons
from slc.algos.settings import LacSettings, PpoSettings, SacSettings, Settings
from slc.algos.update import Update
from slc.errors import unknown
from slc.training.loop import Loop
from slc.training.off_policy import OffPolicyLoop
from slc.training.on_policy import OnPolicyLoop, StructuredLoop


@dataclass(frozen=True)
class Family:
    """What an algorithm shares with its variants."""

    settings: type[Settings]
    networks: Callable[..., Perceptrons]
    update: Callable[[Any, Any], Update]
    presets: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Algorithm:
    name: str
    family: Family
    loop: type[Loop]
    module: str
    """The class of `agent.module`, which has this name in both backends."""
    critics: tuple[str, ...]

    @property
    def has_prior(self) -> bool:
        """Whether its critic is V = scale · Φ + f."""
        return issubclass(self.loop, StructuredLoop)


_PLANTS = {"cartpole": presets.CARTPOLE, "oscillator": presets.OSCILLATOR}
_LAC = Family(
    LacSettings, design.squashed_networks, design.lac_update, {"slc": presets.SLC_LAC, **_PLANTS}
)
_SAC = Family(
    SacSettings, design.squashed_networks, design.sac_update, {"slc": presets.SLC_SAC, **_PLANTS}
)
_PPO = Family(PpoSettings, design.gaussian_networks, design.ppo_update, {"paper": presets.PAPER})

REGISTRY = {
    algorithm.name: algorithm
    for algorithm in (
        Algorithm("lac", _LAC, OffPolicyLoop, "LyapunovActorCritic", ("L",)),
        Algorithm("latc", _LAC, OffPolicyLoop, "LyapunovActorTwinCritic", ("L", "L2")),
        Algorithm("ppo", _PPO, OnPolicyLoop, "GaussianActorCritic", ("V",)),
        Algorithm("ppo_phi", _PPO, StructuredLoop, "StructuredActorCritic", ("V",)),
        Algorithm("sac", _SAC, OffPolicyLoop, "SoftActorCritic", ("Q1", "Q2")),
    )
}


def algorithms() -> list[str]:
    """The names that `slc.run` takes as `algo`."""
    return sorted(REGISTRY)


def find_algorithm(name: str) -> Algorithm:
    try:
        return REGISTRY[str(name).strip().lower().replace("-", "_")]
    except KeyError:
        raise unknown("algorithm", name, REGISTRY) from None
