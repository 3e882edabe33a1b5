"""The learned controller. Training, acting, the modules, the exports and the analysis run this."""

from dataclasses import dataclass
from typing import NamedTuple

from slc.algos.controller import NO_MEMORY
from slc.algos.core import Core
from slc.algos.networks import Actor
from slc.algos.ops import Arithmetic, Array
from slc.algos.scaling import Scaling


class Decision(NamedTuple):
    action: Array
    choice: Array
    """The actor's own output."""
    asked: Array
    """The action before the actuator's bounds."""
    features: Array


@dataclass(frozen=True, eq=False)
class Frame:
    """All that lies between the plant and the networks."""

    scaling: Scaling
    whole: bool = False
    """Whether the plant takes whole numbers."""
    core: Core | None = None
    """With a core, the actor chooses a correction to its action."""

    def sense(self, observation: Array, xp: Arithmetic) -> tuple[Array, Array]:
        """What the networks see, and the action that the actor's choice is added to."""
        if self.core is None:
            return self.scaling.network_obs(observation, xp), xp.asarray(self.scaling.action_mean)
        error = self.core.regulator.error(observation, xp)
        baseline = self.core.regulator.action(error, xp, observation)
        return self.core.features(observation, error, baseline, xp), baseline

    def features(self, observation: Array, xp: Arithmetic) -> Array:
        return self.sense(observation, xp)[0]

    def choice(self, baseline: Array, action: Array, xp: Arithmetic) -> Array:
        """The actor's choice that gives this action."""
        scale = xp.asarray(self.scaling.action_scale)
        return (action - baseline) / xp.where(scale > 0, scale, 1.0)

    def reach(self, xp: Arithmetic) -> tuple[Array, Array]:
        """The centre and the half-width of the choices that span the actuator's range."""
        if self.core is not None:
            return 0.0, 1.0
        mean = xp.asarray(self.scaling.action_mean)
        low, high = (self.choice(mean, bound, xp) for bound in self.bounds(xp))
        return (low + high) / 2, (high - low) / 2

    def bounds(self, xp: Arithmetic) -> tuple[Array, Array]:
        return xp.asarray(self.scaling.action_low), xp.asarray(self.scaling.action_high)

    def decide(
        self, actor: Actor, observation: Array, noise: Array | None, xp: Arithmetic
    ) -> Decision:
        features, baseline = self.sense(observation, xp)
        choice = actor(features, noise, xp)
        asked = baseline + xp.asarray(self.scaling.action_scale) * choice
        action = xp.clip(asked, *self.bounds(xp))
        return Decision(xp.round(action) if self.whole else action, choice, asked, features)


@dataclass(frozen=True, eq=False)
class Policy:
    """The deterministic policy, as a `ControlLaw`."""

    frame: Frame
    actor: Actor

    first_memory = NO_MEMORY

    def __call__(self, memory: Array, observation: Array, xp: Arithmetic) -> tuple[Array, Array]:
        return memory, self.frame.decide(self.actor, observation, None, xp).action
