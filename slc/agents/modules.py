"""The Keras and PyTorch modules, written once. Each backend mixes in its own `Layers`.

A module owns weights, and hands them to the functions that training and `agent.act` run. It takes
raw, flat observations and speaks in the plant's units throughout.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from slc.agents.user_module import UserModule
from slc.algos.categorical import CategoricalNetworks
from slc.algos.core import Core
from slc.algos.networks import Perceptrons, Stack
from slc.algos.ops import Arithmetic, Array, Arrays, Ops
from slc.algos.policy import Frame
from slc.algos.priors import Prior
from slc.algos.scaling import Scaling, float32_bounds
from slc.algos.settings import Settings
from slc.errors import NetworkError
from slc.plants import spaces
from slc.plants.phi import prior_from
from slc.registry import Algorithm, algorithm_of_module
from slc.runs.keywords import settings_for

# The half-width that stands in for a pinned actuator's zero in a density.
_NARROWEST = 1e-30


def float32_constants(scaling: Scaling) -> Arrays:
    """The scaling as a module holds it."""
    constants = {name: np.asarray(value, np.float32) for name, value in asdict(scaling).items()}
    low, high = float32_bounds(scaling.action_low, scaling.action_high)
    return constants | {"action_low": low, "action_high": high}


class Layers:
    """What a backend supplies."""

    xp: ClassVar[Ops]
    __call__: Callable[..., Any]

    def new_chain(self, layers: list[Any], activations: tuple[str, ...]) -> Any:
        """The layers, each followed by its activation, so that layer i has index 2i."""
        raise NotImplementedError

    def links(self, chain: Any) -> list[Any]:
        raise NotImplementedError

    def new_dense(self, inputs: int, outputs: int, blank: bool) -> Any:
        """If `blank`, it draws on no random generator."""
        raise NotImplementedError

    def tensors(self, dense: Any) -> list[Array]:
        """Its weight, as (inputs, outputs), and its bias."""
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

    def new_categorical(self, logits: Array) -> Any:
        raise NotImplementedError

    def numpy_call(self, method: Any, obs: np.ndarray) -> np.ndarray:
        """Call a method on a NumPy batch, without gradients."""
        raise NotImplementedError

    def assign(self, name: str, value: np.ndarray) -> None:
        """Set the weight that `state_dict` calls `name`, from PyTorch's layout."""
        raise NotImplementedError


class Part(Layers):
    """A network in the plant's units."""

    def __init__(self, frame: Frame) -> None:
        super().__init__()
        self._frame = frame
        self.scaling = self.new_constants(float32_constants(frame.scaling))

    def frame(self) -> Frame:
        """On the module's own constants, which loading may have changed."""
        constants = {
            f.name: self.xp.asarray(getattr(self.scaling, f.name)) for f in fields(Scaling)
        }
        return replace(self._frame, scaling=Scaling(**constants))

    def inputs(self, obs: Array, action: Array | None) -> tuple[Array, Array]:
        """A critic's, in the networks' units."""
        xp, frame = self.xp, self.frame()
        features, baseline = frame.sense(xp.asarray(obs), xp)
        return features, None if action is None else frame.choice(baseline, xp.asarray(action), xp)

    def new_stack(self, stack: Stack, blank: bool) -> Any:
        layers = [self.new_dense(*size, blank) for size in pairwise(stack.sizes)]
        return self.new_chain(layers, stack.activations)

    def read(self, stack: Stack, chain: Any) -> tuple[Stack, list[Array]]:
        """The chain's weights, and the stack with the activations that were loaded with them."""
        links = self.links(chain)
        weights = [tensor for dense in links[::2] for tensor in self.tensors(dense)]
        return replace(stack, activations=tuple(link.kind for link in links[1::2])), weights


class Actor(Part):
    """`pi(obs, deterministic=False)` gives actions and their log-densities."""

    def __init__(self, networks: Perceptrons, frame: Frame, blank: bool) -> None:
        super().__init__(frame)
        self._networks = networks
        self.net = self.new_stack(networks.body, blank)
        self.mu_layer = self.new_dense(networks.body.sizes[-1], networks.action_size, blank)

    def call(
        self, obs: Array, deterministic: bool = False, with_logprob: bool = True
    ) -> tuple[Array, Array]:
        xp, frame, (networks, weights) = self.xp, self.frame(), self.actor()
        obs = xp.asarray(obs)
        zeros = 0.0 * obs[:, :1] * frame.scaling.action_low
        noise = None if deterministic else self.noise_like(zeros)
        action, *_, features = frame.decide(partial(networks.action, weights), obs, noise, xp)
        if not with_logprob:
            return action, None
        _, log_density = networks.draw(weights, features, zeros if noise is None else noise, xp)
        return action, log_density - xp.sum(xp.log(self.placement(obs)[1]))

    def gaussian(self, obs: Array) -> tuple[Array, Array]:
        xp, (networks, weights) = self.xp, self.actor()
        mean, log_std = networks.gaussian(weights, self.frame().features(xp.asarray(obs), xp), xp)
        return mean, xp.exp(log_std)

    def placement(self, obs: Array) -> tuple[Array, Array]:
        """The centre and the half-width, in the plant's units, of the actor's usual range."""
        xp, frame = self.xp, self.frame()
        centre, half = self.reach()
        baseline, scale = frame.sense(xp.asarray(obs), xp)[1], frame.scaling.action_scale
        return baseline + scale * centre, xp.where(scale * half > 0, scale * half, _NARROWEST)

    def reach(self) -> tuple[Array, Array]:
        """The same in the networks' units."""
        return 0.0, 1.0

    def actor(self) -> tuple[Perceptrons, list[Array]]:
        body, weights = self.read(self._networks.body, self.net)
        return replace(self._networks, body=body), weights + self.tensors(self.mu_layer)


class SquashedGaussianActor(Actor):
    def __init__(self, networks: Perceptrons, frame: Frame, blank: bool) -> None:
        super().__init__(networks, frame, blank)
        self.log_std_layer = self.new_dense(networks.body.sizes[-1], networks.action_size, blank)

    def distribution(self, obs: Array) -> Any:
        """The distribution of actions, in TensorFlow Probability or `torch.distributions`."""
        return self.new_distribution(*self.gaussian(obs), self.placement(obs))

    def reach(self) -> tuple[Array, Array]:
        return self.frame().reach(self.xp)

    def actor(self) -> tuple[Perceptrons, list[Array]]:
        networks, weights = super().actor()
        pairs = zip(weights[-2:], self.tensors(self.log_std_layer), strict=True)
        head = [self.xp.concatenate(list(pair), -1) for pair in pairs]
        return replace(networks, reach=self.reach()), weights[:-2] + head


class GaussianActor(Actor):
    """Its log-density and `distribution` are those of the action before it is clipped."""

    def __init__(self, networks: Perceptrons, frame: Frame, blank: bool) -> None:
        super().__init__(networks, frame, blank)
        self.log_std = self.new_vector(networks.action_size)

    def distribution(self, obs: Array) -> Any:
        """The distribution of actions, in TensorFlow Probability or `torch.distributions`."""
        (mean, std), (centre, half) = self.gaussian(obs), self.placement(obs)
        return self.new_distribution(centre + half * mean, half * std, None)

    def actor(self) -> tuple[Perceptrons, list[Array]]:
        networks, weights = super().actor()
        return networks, [*weights, self.xp.asarray(self.log_std)]


class CategoricalActor(Part):
    """For discrete actions. `pi(obs)` gives them as rows of floats, and their log-probabilities."""

    def __init__(self, networks: CategoricalNetworks, frame: Frame, blank: bool) -> None:
        super().__init__(frame)
        self._networks = networks
        self.net = self.new_stack(networks.body, blank)
        self.logits_layer = self.new_dense(networks.body.sizes[-1], networks.count, blank)

    @property
    def actions(self) -> np.ndarray:
        """Row i is the action that category i of `distribution` stands for."""
        return self._networks.table.astype(int)

    def call(
        self, obs: Array, deterministic: bool = False, with_logprob: bool = True
    ) -> tuple[Array, Array]:
        xp, obs, (networks, weights) = self.xp, self.xp.asarray(obs), self.actor()
        noise = None if deterministic else self.noise_like(obs[:, :1])
        action, *_, seen = self.frame().decide(partial(networks.action, weights), obs, noise, xp)
        return action, networks.likelihood(weights, seen, action, xp)[0] if with_logprob else None

    def distribution(self, obs: Array) -> Any:
        """A Categorical of TensorFlow Probability or `torch.distributions`."""
        networks, weights = self.actor()
        return self.new_categorical(networks.head(weights, self.inputs(obs, None)[0], self.xp))

    def actor(self) -> tuple[Perceptrons, list[Array]]:
        body, weights = self.read(self._networks.body, self.net)
        return replace(self._networks, body=body), weights + self.tensors(self.logits_layer)


class Critic(Part):
    """Its values have the shape (batch,)."""

    def __init__(self, networks: Perceptrons, frame: Frame, blank: bool, letter: str) -> None:
        super().__init__(frame)
        self._networks, self.letter = networks, letter
        setattr(self, letter, self.new_stack(networks.critic, blank))

    def learned(self, obs: Array, action: Array | None) -> Array:
        critic, weights = self.read(self._networks.critic, getattr(self, self.letter))
        values = replace(self._networks, critic=critic).value(
            weights, *self.inputs(obs, action), self.xp
        )
        return self.frame().scaling.plant_value(values)


class ActionCritic(Critic):
    """L(s, a) or Q(s, a)."""

    def call(self, obs: Array, action: Array) -> Array:
        return self.learned(obs, action)


class StateCritic(Critic):
    """V(s). If `structured`, V = scale · Φ + f and `residual` is f."""

    structured = False
    prior: Prior | None = None

    def residual(self, obs: Array) -> Array:
        return self.learned(obs, None)

    def call(self, obs: Array) -> Array:
        if not self.structured:
            return self.residual(obs)
        if self.prior is None or not self.prior.portable:
            raise NetworkError(
                "In a module, V needs a Φ that is written as phi(obs, xp). "
                "Pass one as phi=, or call V.residual for f alone."
            )
        phi = self.prior.symbolic(self.xp.asarray(obs), self.xp)
        return self.frame().scaling.prior_factor * phi + self.residual(obs)


class Controller(Layers):
    """Calling it gives the deterministic actions for a batch of observations."""

    pi: Any
    critic_names: tuple[str, ...]
    values_actions = True

    def call(self, obs: Array) -> Array:
        return self.pi(obs, deterministic=True, with_logprob=False)[0]

    def act(self, obs: Any, deterministic: bool = False) -> np.ndarray:
        """NumPy actions for a batch of flat observations, or for one."""
        method = self if deterministic else lambda x: self.pi(x, with_logprob=False)[0]
        actions = self.numpy_call(method, np.atleast_2d(np.asarray(obs, np.float32)))
        return actions[0] if np.ndim(obs) < 2 else actions

    def value(self, obs: Array) -> Array:
        """V(s); or L or Q at the deterministic action, from the more pessimistic twin."""
        if not self.values_actions:
            return getattr(self, self.critic_names[0])(obs)
        action, sign = self(obs), self.frame().scaling.value_sign
        values = [sign * getattr(self, name)(obs, action) for name in self.critic_names]
        return sign * self.xp.max(self.xp.stack(values), axis=0)

    def frame(self) -> Frame:
        frame: Frame = self.pi.frame()
        return frame


@dataclass(frozen=True)
class _Design:
    algorithm: Algorithm
    settings: Settings
    observations: gym.Space[Any]
    actions: gym.Space[Any]


class ActorCritic(Controller):
    """One of our algorithms' networks. The keywords are the settings that shape them.

    A new module has no core, and takes on that of the weights which are loaded into it. With
    `like`, it has that frame's core, and weights that are yet to be set.
    """

    parts: ClassVar[tuple[type[Actor], type[Critic]]]
    """The backend's classes of its actor and of its critics."""
    categorical: ClassVar[Callable[..., CategoricalActor]]

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        *,
        like: Frame | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__()
        spaces.check_spaces(observation_space, action_space)
        algorithm = next(
            filter(None, (algorithm_of_module(k.__name__) for k in type(self).__mro__))
        )
        self.critic_names, self.values_actions = algorithm.critics, algorithm.family.values_actions
        settings = settings_for(algorithm, keywords)
        self._design = _Design(algorithm, settings, observation_space, action_space)
        self._make_parts(like.core if like else None, blank=like is not None)

    def _make_parts(self, core: Core | None, blank: bool) -> None:
        algorithm, settings, observations, actions = vars(self._design).values()
        sizes = (gym.spaces.flatdim(observations), *spaces.action_bounds(actions))
        networks = algorithm.networks(settings, core, sizes[0], actions)
        scaling = Scaling.identity(*sizes) if core is None else Scaling.about(core, networks.SPAN)
        frame, (actor, critic) = Frame(scaling, spaces.is_whole(actions), core), self.parts
        make = type(self).categorical if spaces.is_discrete(actions) else actor
        self.pi = make(networks, frame, blank)
        for name in algorithm.critics:
            setattr(self, name, critic(networks, frame, blank, name[0]))
        if algorithm.has_prior:
            phi, state_critic = settings.given_phi, getattr(self, algorithm.critics[0])
            state_critic.structured = True
            state_critic.prior = None if phi is None else prior_from(phi)

    def core_arrays(self) -> Arrays:
        """What a file of weights holds of the core. Without one, nothing."""
        core = self.frame().core
        return {} if core is None else core.arrays()

    def adopt(self, arrays: Arrays) -> None:
        """Take the shape that the weights about to be loaded need: with this core, or with none."""
        core = Core.from_arrays(arrays) if arrays else None
        if core != self.frame().core:
            for name in ("pi", *self.critic_names):
                delattr(self, name)
            self._make_parts(core, blank=True)

    def load_numpy(self, weights: Arrays, frame: Frame) -> None:
        constants = float32_constants(frame.scaling)
        for part in ("pi", *self.critic_names):
            weights = weights | {f"{part}.scaling.{k}": v for k, v in constants.items()}
        for name, value in weights.items():
            self.assign(name, value)


class ScaledActorCritic(Part, Controller):
    """A user's `network`, with the scaling that it was trained under."""

    def __init__(self, networks: UserModule, frame: Frame) -> None:
        super().__init__(frame)
        self.network, self.critic_names, self._custom = networks.module, networks.critics, networks
        for name in networks.critics:
            setattr(self, name, partial(self._critic, name))

    def pi(
        self, obs: Array, deterministic: bool = False, with_logprob: bool = True
    ) -> tuple[Array, Array]:
        """Actions in the plant's units, and the network's own log-probabilities."""
        log_probs = []

        def actor(features: Array, noise: None, xp: Arithmetic) -> Array:
            choice, log_prob = self._custom.policy(features, deterministic)
            log_probs.append(log_prob)
            return choice

        return self.frame().decide(actor, self.xp.asarray(obs), None, self.xp)[0], log_probs[0]

    def _critic(self, name: str, obs: Array, action: Array) -> Array:
        values = self._custom.critic(name, *self.inputs(obs, action))
        return self.frame().scaling.plant_value(values)
