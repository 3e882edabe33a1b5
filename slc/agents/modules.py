"""How the modules' layers connect, written once. Each backend mixes in its own `Layers`.

A module takes raw, flat observations and speaks in the plant's units throughout.
"""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from slc.algos import gaussian
from slc.algos.networks import Perceptrons, Stack, critic_head
from slc.algos.ops import Array, Arrays, Ops
from slc.algos.priors import Prior
from slc.algos.scaling import (
    Scaling,
    network_action,
    network_obs,
    plant_action,
    plant_value,
    prior_factor,
)
from slc.errors import NetworkError
from slc.plants import spaces
from slc.plants.phi import prior_from
from slc.registry import REGISTRY
from slc.runs.keywords import settings_for

# The half-width that stands in for a pinned actuator's zero in a density.
_NARROWEST = 1e-30


def float32_constants(scaling: Scaling) -> Arrays:
    """The scaling as a module holds it. Bounds round inwards, so actions keep to the true ones."""
    constants = {name: np.asarray(value, np.float32) for name, value in asdict(scaling).items()}
    low, high = constants["action_low"], constants["action_high"]
    inner_low = np.where(low < scaling.action_low, np.nextafter(low, high), low)
    inner_high = np.where(high > scaling.action_high, np.nextafter(high, inner_low), high)
    return constants | {"action_low": inner_low, "action_high": inner_high}


class Layers:
    """What a backend supplies."""

    xp: ClassVar[Ops]
    scaling: Any
    __call__: Callable[..., Any]

    def new_stack(self, stack: Stack) -> Any:
        """Dense layers, each followed by its activation, so that layer i has index 2i."""
        raise NotImplementedError

    def new_dense(self, inputs: int, outputs: int) -> Any:
        raise NotImplementedError

    def new_vector(self, size: int) -> Any:
        """Trainable zeros."""
        raise NotImplementedError

    def new_constants(self, values: Arrays) -> Any:
        """Non-trainable weights, as attributes."""
        raise NotImplementedError

    def noise_like(self, x: Array) -> Array:
        raise NotImplementedError

    def new_distribution(
        self, mean: Array, std: Array, squashed_to: tuple[Array, Array] | None
    ) -> Any:
        """A diagonal Gaussian; or its tanh, moved to this centre and half-width."""
        raise NotImplementedError

    def numpy_call(self, method: Any, obs: np.ndarray) -> np.ndarray:
        """Call a method on a NumPy batch, without gradients."""
        raise NotImplementedError

    def assign(self, name: str, value: np.ndarray) -> None:
        """Set the weight that `state_dict` calls `name`, from PyTorch's layout."""
        raise NotImplementedError


def bounded(scaling: Any, action: Array, whole: bool, xp: Ops) -> Array:
    action = xp.clip(action, scaling.action_low, scaling.action_high)
    return xp.round(action) if whole else action


class Actor(Layers):
    """`pi(obs, deterministic=False)` gives actions and their log-densities."""

    def __init__(self, networks: Perceptrons, scaling: Scaling, whole: bool) -> None:
        super().__init__()
        self.whole = whole
        self.scaling = self.new_constants(float32_constants(scaling))
        self.net = self.new_stack(networks.body)
        self.mu_layer = self.new_dense(networks.body.sizes[-1], networks.action_size)

    def features(self, obs: Array) -> Array:
        return self.net(network_obs(self.scaling, self.xp.asarray(obs)))

    def width(self, half: Array) -> Array:
        return self.xp.where(half > 0, half, _NARROWEST)


class SquashedGaussianActor(Actor):
    def __init__(self, networks: Perceptrons, scaling: Scaling, whole: bool) -> None:
        super().__init__(networks, scaling, whole)
        self.log_std_layer = self.new_dense(networks.body.sizes[-1], networks.action_size)

    def call(
        self, obs: Array, deterministic: bool = False, with_logprob: bool = True
    ) -> tuple[Array, Array]:
        xp, (mean, log_std), (centre, half) = self.xp, self._gaussian(obs), self._reach()
        noise = 0.0 * mean if deterministic else self.noise_like(mean)
        sample = mean if deterministic else mean + xp.exp(log_std) * noise
        action = bounded(self.scaling, centre + half * xp.tanh(sample), self.whole, xp)
        if not with_logprob:
            return action, None
        return action, gaussian.squashed_log_density(sample, noise, log_std + xp.log(half), xp)

    def distribution(self, obs: Array) -> Any:
        """The distribution of actions, in TensorFlow Probability or `torch.distributions`."""
        mean, log_std = self._gaussian(obs)
        return self.new_distribution(mean, self.xp.exp(log_std), self._reach())

    def _gaussian(self, obs: Array) -> tuple[Array, Array]:
        features = self.features(obs)
        return self.mu_layer(features), self.xp.clip(
            self.log_std_layer(features), *gaussian.LOG_STD_RANGE
        )

    def _reach(self) -> tuple[Array, Array]:
        low, high = self.scaling.action_low, self.scaling.action_high
        return (low + high) / 2, self.width((high - low) / 2)


class GaussianActor(Actor):
    """Its log-density and `distribution` are those of the action before it is clipped."""

    def __init__(self, networks: Perceptrons, scaling: Scaling, whole: bool) -> None:
        super().__init__(networks, scaling, whole)
        self.log_std = self.new_vector(networks.action_size)

    def call(
        self, obs: Array, deterministic: bool = False, with_logprob: bool = True
    ) -> tuple[Array, Array]:
        xp, (mean, log_std) = self.xp, self._gaussian(obs)
        noise = 0.0 * mean if deterministic else self.noise_like(mean)
        sample = mean if deterministic else mean + xp.exp(log_std) * noise
        log_prob = gaussian.log_density(noise, log_std, xp) if with_logprob else None
        return bounded(self.scaling, sample, self.whole, xp), log_prob

    def distribution(self, obs: Array) -> Any:
        """The distribution of actions, in TensorFlow Probability or `torch.distributions`."""
        mean, log_std = self._gaussian(obs)
        return self.new_distribution(mean, self.xp.exp(log_std), None)

    def _gaussian(self, obs: Array) -> tuple[Array, Array]:
        mean = plant_action(self.scaling, self.mu_layer(self.features(obs)))
        return mean, self.xp.log(self.width(self.scaling.action_scale)) + self.log_std


class ActionCritic(Layers):
    """L(s, a) or Q(s, a), with shape (batch,)."""

    def __init__(self, networks: Perceptrons, scaling: Scaling, letter: str) -> None:
        super().__init__()
        self.squares, self.letter = networks.squares, letter
        self.scaling = self.new_constants(float32_constants(scaling))
        setattr(self, letter, self.new_stack(networks.critic))

    def call(self, obs: Array, action: Array) -> Array:
        xp = self.xp
        inputs = [
            network_obs(self.scaling, xp.asarray(obs)),
            network_action(self.scaling, xp.asarray(action), xp),
        ]
        features = getattr(self, self.letter)(xp.concatenate(inputs, axis=-1))
        return plant_value(self.scaling, critic_head(features, self.squares, xp))


class StateCritic(Layers):
    """V(s), with shape (batch,). If `structured`, V = scale · Φ + f and `residual` is f."""

    def __init__(
        self, networks: Perceptrons, scaling: Scaling, structured: bool, prior: Prior | None
    ) -> None:
        super().__init__()
        self.structured, self.prior = structured, prior
        self.scaling = self.new_constants(float32_constants(scaling))
        self.V = self.new_stack(networks.critic)

    def residual(self, obs: Array) -> Array:
        features = self.V(network_obs(self.scaling, self.xp.asarray(obs)))
        return plant_value(self.scaling, critic_head(features, False, self.xp))

    def call(self, obs: Array) -> Array:
        if not self.structured:
            return self.residual(obs)
        if self.prior is None or not self.prior.portable:
            raise NetworkError(
                "In a module, V needs a Φ that is written as phi(obs, xp). "
                "Pass one as phi=, or call V.residual for f alone."
            )
        phi = self.prior.symbolic(self.xp.asarray(obs), self.xp)
        return prior_factor(self.scaling) * phi + self.residual(obs)


class Controller(Layers):
    """Calling it gives the deterministic actions for a batch of observations."""

    pi: Any
    critic_names: tuple[str, ...]

    def call(self, obs: Array) -> Array:
        return self.pi(obs, deterministic=True, with_logprob=False)[0]

    def act(self, obs: Any, deterministic: bool = False) -> np.ndarray:
        """NumPy actions for a batch of flat observations, or for one."""
        method = self if deterministic else lambda x: self.pi(x)[0]
        actions = self.numpy_call(method, np.atleast_2d(np.asarray(obs, np.float32)))
        return actions[0] if np.ndim(obs) < 2 else actions

    def value(self, obs: Array) -> Array:
        """V(s); or L or Q at the deterministic action, from the more pessimistic twin."""
        if self.critic_names == ("V",):
            return self.V(obs)  # type: ignore[attr-defined]
        action, sign = self(obs), self.constants().value_sign
        values = [sign * getattr(self, name)(obs, action) for name in self.critic_names]
        return sign * self.xp.max(self.xp.stack(values), axis=0)

    def constants(self) -> Any:
        return self.scaling


class ActorCritic(Controller):
    """One of our algorithms' networks. The keywords are the settings that shape them."""

    parts: ClassVar[tuple[Any, Any, Any, Any]]
    """The backend's SquashedGaussianActor, GaussianActor, ActionCritic and StateCritic."""

    def __init__(
        self, observation_space: gym.Space[Any], action_space: gym.spaces.Box, **keywords: Any
    ) -> None:
        super().__init__()
        spaces.check_spaces(observation_space, action_space)
        lineage = [kind.__name__ for kind in type(self).__mro__]
        algorithm = next(a for name in lineage for a in REGISTRY.values() if a.module == name)
        squashed_actor, gaussian_actor, action_critic, state_critic = self.parts
        settings = settings_for(algorithm, keywords)
        sizes = (gym.spaces.flatdim(observation_space), *spaces.action_bounds(action_space))
        networks = algorithm.family.networks(settings, algorithm.critics, *sizes)
        scaling, whole = Scaling.identity(*sizes), spaces.is_whole(action_space)
        self.critic_names = algorithm.critics
        if algorithm.critics == ("V",):
            prior = None if keywords.get("phi") is None else prior_from(keywords["phi"])
            self.pi = gaussian_actor(networks, scaling, whole)
            self.V = state_critic(networks, scaling, algorithm.has_prior, prior)
        else:
            self.pi = squashed_actor(networks, scaling, whole)
            for name in algorithm.critics:
                setattr(self, name, action_critic(networks, scaling, name[0]))

    def constants(self) -> Any:
        return self.pi.scaling

    def load_numpy(self, weights: Arrays, scaling: Scaling) -> None:
        constants = float32_constants(scaling)
        for part in ("pi", *self.critic_names):
            weights = weights | {f"{part}.scaling.{k}": v for k, v in constants.items()}
        for name, value in weights.items():
            self.assign(name, value)


class ScaledActorCritic(Controller):
    """A user's `network`, with the scaling that it was trained under."""

    def __init__(self, networks: Any, scaling: Scaling, whole: bool) -> None:
        super().__init__()
        self.network, self.critic_names, self.whole = networks.module, networks.critics, whole
        self._custom = networks
        self.scaling = self.new_constants(float32_constants(scaling))
        for name in networks.critics:
            setattr(self, name, partial(self._critic, name))

    def pi(
        self, obs: Array, deterministic: bool = False, with_logprob: bool = True
    ) -> tuple[Array, Array]:
        """Actions in the plant's units, and the network's own log-probabilities."""
        action, log_prob = self._custom.policy(
            network_obs(self.scaling, self.xp.asarray(obs)), deterministic
        )
        return bounded(
            self.scaling, plant_action(self.scaling, action), self.whole, self.xp
        ), log_prob

    def _critic(self, name: str, obs: Array, action: Array) -> Array:
        obs, action = self.xp.asarray(obs), self.xp.asarray(action)
        inputs = network_obs(self.scaling, obs), network_action(self.scaling, action, self.xp)
        return plant_value(self.scaling, self._custom.critic(name, *inputs))
