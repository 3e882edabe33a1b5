"""The one table of algorithms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from slc.algos import design, presets
from slc.algos.core import Core
from slc.algos.networks import Perceptrons
from slc.algos.settings import LacSettings, MlacSettings, PpoSettings, SacSettings, Settings
from slc.algos.update import Update
from slc.errors import unknown
from slc.plants.spaces import Space, action_bounds, is_discrete
from slc.training.loop import Loop
from slc.training.off_policy import OffPolicyLoop
from slc.training.on_policy import OnPolicyLoop, StructuredLoop
from slc.training.through_model import ModelLoop


@dataclass(frozen=True)
class Family:
    """What an algorithm shares with its variants."""

    settings: type[Settings]
    networks: Callable[..., Perceptrons]
    update: Callable[[Any, Any], Update]
    presets: Mapping[str, Mapping[str, Any]]
    values_actions: bool = True
    """Whether its critics take an action too. A custom network's always do."""
    needs_model: bool = False
    """Whether it trains through the plant's equations, and not on its steps."""


@dataclass(frozen=True)
class Algorithm:
    name: str
    family: Family
    loop: type[Loop[Any]]
    module: str
    """The class of `agent.module`, which has this name in both backends."""
    critics: tuple[str, ...]
    has_prior: bool = False
    """Whether its critic is V = scale · Φ + f."""

    def networks(
        self, settings: Settings, core: Core | None, obs_size: int, actions: Space
    ) -> Perceptrons:
        """Its built-in networks, for a plant with these observations and actions."""
        low, high = action_bounds(actions)
        if is_discrete(actions):
            return design.categorical_networks(settings, self.critics, obs_size, low, high)
        if core is None:
            return self.family.networks(settings, self.critics, obs_size, low, high)
        return self.family.networks(settings, self.critics, core.size, low, high).about(core)

    def needs_phi(self, settings: Settings) -> bool:
        return self.has_prior or settings.rewards_decrease


_PLANTS = {"cartpole": presets.CARTPOLE, "oscillator": presets.OSCILLATOR}
_LAC = Family(
    LacSettings, design.squashed_networks, design.lac_update, {"slc": presets.SLC_LAC, **_PLANTS}
)
_SAC = Family(
    SacSettings, design.squashed_networks, design.sac_update, {"slc": presets.SLC_SAC, **_PLANTS}
)
_PPO = Family(
    PpoSettings,
    design.gaussian_networks,
    design.ppo_update,
    {"paper": presets.PAPER},
    values_actions=False,
)
_MLAC = Family(
    MlacSettings,
    design.lyapunov_networks,
    design.mlac_update,
    {},
    values_actions=False,
    needs_model=True,
)

REGISTRY = {
    algorithm.name: algorithm
    for algorithm in (
        Algorithm("lac", _LAC, OffPolicyLoop, "LyapunovActorCritic", ("L",)),
        Algorithm("latc", _LAC, OffPolicyLoop, "LyapunovActorTwinCritic", ("L", "L2")),
        Algorithm("mlac", _MLAC, ModelLoop, "ModelActorCritic", ("V",)),
        Algorithm("ppo", _PPO, OnPolicyLoop, "GaussianActorCritic", ("V",)),
        Algorithm("ppo_phi", _PPO, StructuredLoop, "StructuredActorCritic", ("V",), has_prior=True),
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


def algorithm_of_module(name: str, family: Family | None = None) -> Algorithm | None:
    """The algorithm whose module has this class name, which may be dotted, in any letter case."""
    wanted = name.rpartition(".")[2].lower()
    found = (a for a in REGISTRY.values() if a.module.lower() == wanted)
    return next((a for a in found if family in (None, a.family)), None)
