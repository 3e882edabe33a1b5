"""The learned controller. Training, acting, the modules, the exports and the analysis run this."""

from dataclasses import dataclass

from slc.algos.controller import NO_MEMORY
from slc.algos.networks import Actor
from slc.algos.ops import Arithmetic, Array
from slc.algos.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Frame:
    """All that lies between the plant and the networks."""

    scaling: Scaling
    whole: bool = False
    """Whether the plant takes whole numbers."""

    def features(self, observation: Array, xp: Arithmetic) -> Array:
        """What the networks see."""
        return self.scaling.network_obs(observation, xp)

    def asked(self, observation: Array, choice: Array, xp: Arithmetic) -> Array:
        """The actor's choice in the plant's units, before the actuator's bounds."""
        return self.scaling.plant_action(choice, xp)

    def choice(self, observation: Array, action: Array, xp: Arithmetic) -> Array:
        """The inverse of `asked`."""
        return self.scaling.network_action(action, xp)

    def reach(self, xp: Arithmetic) -> tuple[Array, Array]:
        """The centre and the half-width of the choices that span the actuator's range."""
        bounds = self.scaling.action_low, self.scaling.action_high
        low, high = (self.scaling.network_action(xp.asarray(bound), xp) for bound in bounds)
        return (low + high) / 2, (high - low) / 2

    def decide(
        self, actor: Actor, observation: Array, noise: Array | None, xp: Arithmetic
    ) -> tuple[Array, Array]:
        """The action, and the actor's choice that it came from."""
        choice = actor(self.features(observation, xp), noise, xp)
        bounds = (xp.asarray(b) for b in (self.scaling.action_low, self.scaling.action_high))
        action = xp.clip(self.asked(observation, choice, xp), *bounds)
        return xp.round(action) if self.whole else action, choice


@dataclass(frozen=True, eq=False)
class Policy:
    """The deterministic policy, as a `ControlLaw`."""

    frame: Frame
    actor: Actor

    first_memory = NO_MEMORY

    def __call__(self, memory: Array, observation: Array, xp: Arithmetic) -> tuple[Array, Array]:
        return memory, self.frame.decide(self.actor, observation, None, xp)[0]
