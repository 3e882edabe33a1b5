"""The networks as `keras.Model` subclasses: the shared wiring over this backend's layers."""

from slc.agents import modules
from slc.tf2.layers import Layers


class SquashedGaussianActor(modules.SquashedGaussianActor, Layers):
    """The policy of LAC, LATC and SAC."""


class GaussianActor(modules.GaussianActor, Layers):
    """The policy of PPO."""


class ActionCritic(modules.ActionCritic, Layers):
    """L(s, a) or Q(s, a)."""


class StateCritic(modules.StateCritic, Layers):
    """V(s)."""


class ScaledActorCritic(modules.ScaledActorCritic, Layers):
    """A custom network in the plant's units."""


class _ActorCritic(modules.ActorCritic, Layers):
    parts = (SquashedGaussianActor, GaussianActor, ActionCritic, StateCritic)


class LyapunovActorCritic(_ActorCritic):
    """LAC's `pi` and `L`."""


class LyapunovActorTwinCritic(_ActorCritic):
    """LATC's `pi`, `L` and `L2`."""


class SoftActorCritic(_ActorCritic):
    """SAC's `pi`, `Q1` and `Q2`."""


class GaussianActorCritic(_ActorCritic):
    """PPO's `pi` and `V`."""


class StructuredActorCritic(_ActorCritic):
    """`pi`, and `V` = scale · Φ + f."""
