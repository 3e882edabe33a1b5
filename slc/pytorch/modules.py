"""The networks as `torch.nn.Module` subclasses: the shared modules on this backend's layers."""

from slc.agents import modules
from slc.pytorch.layers import ActorCritic, Layers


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


class LyapunovActorCritic(ActorCritic):
    """LAC's `pi` and `L`."""

    parts = (SquashedGaussianActor, ActionCritic)


class LyapunovActorTwinCritic(ActorCritic):
    """LATC's `pi`, `L` and `L2`."""

    parts = (SquashedGaussianActor, ActionCritic)


class SoftActorCritic(ActorCritic):
    """SAC's `pi`, `Q1` and `Q2`."""

    parts = (SquashedGaussianActor, ActionCritic)


class GaussianActorCritic(ActorCritic):
    """PPO's `pi` and `V`."""

    parts = (GaussianActor, StateCritic)


class StructuredActorCritic(ActorCritic):
    """`pi`, and `V` = scale · Φ + f."""

    parts = (GaussianActor, StateCritic)


class ModelActorCritic(ActorCritic):
    """mlac's `pi`, and its Lyapunov function `V`."""

    parts = (GaussianActor, StateCritic)
