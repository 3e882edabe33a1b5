"""A user's actor-critic behind the `Networks` interface, checked against its contract."""

# A user's code may use NumPy's global generator.
# ruff: noqa: NPY002

import inspect
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from slc.algos.networks import Actor, unpack
from slc.algos.ops import Array, Arrays, Ops, numpy_ops
from slc.errors import NetworkError, SlcError
from slc.keywords import CustomClass
from slc.plants.adapter import describe
from slc.runs.config import Config

_TRIAL_BATCH = 7


@contextmanager
def _seeded_python_and_numpy(seed: int) -> Iterator[None]:
    """A user's constructor may draw its weights from either global generator."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _parameters(part: Any) -> Mapping[str, inspect.Parameter]:
    entry = getattr(part, "forward", None) or getattr(part, "call", part)
    return inspect.signature(entry).parameters


class CustomNetworks:
    """The class is built on flat, scaled spaces. A backend's subclass moves its weights.

    The module's random draws are seeded from the run's own noise, so a resumed run repeats them.
    """

    xp: ClassVar[Ops]
    kinds: ClassVar[tuple[type, ...]]
    kind_names: ClassVar[str]

    def seeded(self, seed: int) -> AbstractContextManager[None]:
        """Seed the framework's random numbers for a while, and then put them back."""
        raise NotImplementedError

    def noiseless(self) -> AbstractContextManager[Any]:
        """For a while, every Gaussian draw is its mean."""
        raise NotImplementedError

    def trainable(self, part: Any) -> list[Any]:
        raise NotImplementedError

    def all_weights(self) -> dict[str, Any]:
        """Every weight, trainable or not, under a name that is the same each time."""
        raise NotImplementedError

    def read(self, x: Any) -> np.ndarray:
        raise NotImplementedError

    def write(self, weight: Any, value: np.ndarray) -> None:
        raise NotImplementedError

    def apply(
        self, part: str, weights: Sequence[Array], inputs: Sequence[Array], noise: Array
    ) -> Any:
        """Call a part with these trainable weights, differentiably. `noise` seeds its draws."""
        raise NotImplementedError

    def act(self, obs: np.ndarray, seed: int, deterministic: bool) -> Any:
        """`policy`'s actions under the module's present weights."""
        raise NotImplementedError

    def as_in_training(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, compiled if updates are."""
        return function

    def build(self, constructor: Callable[[], Any]) -> Any:
        return constructor()

    def __init__(self, custom: CustomClass, config: Config) -> None:
        self.name, self.obs_size = custom.name, config.obs_size
        seed = config.settings.seed % 2**31
        low, high = config.action_bounds
        if config.settings.normalize:
            low, high = -np.ones_like(low), np.ones_like(high)
        observations = gym.spaces.Box(-np.inf, np.inf, (config.obs_size,), np.float32)
        actions = gym.spaces.Box(low.astype(np.float32), high.astype(np.float32))
        rng = np.random.default_rng(0)
        rows = rng.normal(size=(_TRIAL_BATCH, config.obs_size)).astype(np.float32)
        obs = self.xp.asarray(rows)
        action = self.xp.asarray(rng.uniform(low, high, (len(rows), len(low))).astype(np.float32))
        constructor = partial(custom.constructor, observations, actions, **custom.kwargs)
        # Layers that build on their first call draw their weights during the check.
        with _seeded_python_and_numpy(seed), self.seeded(seed):
            self.module = self._try("its constructor", partial(self.build, constructor))
            self.critics = self._find_parts(config.algorithm.critics)
            self.takes_flag = "deterministic" in _parameters(self.module.pi)
            self._take_lists = {name for name in self.critics if self._takes_list(name)}
            self._check_shapes(obs, action)
            self._check_noise(obs)
            self._check_range(obs, low, high)
        self.weights = {
            part: self.trainable(getattr(self.module, part)) for part in ("pi", *self.critics)
        }
        self.groups = {
            "actor": self.weights["pi"],
            "critic": [w for c in self.critics for w in self.weights[c]],
        }
        self.shapes = {group: [tuple(w.shape) for w in ws] for group, ws in self.groups.items()}
        self._check_weights()
        self._trial = obs, action
        first, second = (self._mean_action(obs, seed) for seed in (0, 1))
        self.has_deterministic = np.array_equal(first, second)
        """False for a `pi` that has no `deterministic` argument, and noise that is not Gaussian."""

    def policy(self, obs: Array, deterministic: bool) -> Any:
        """`pi`'s actions and log-probabilities."""
        with self.noiseless() if deterministic else nullcontext():
            return self.module.pi(obs, **self.keywords("pi", deterministic))

    def critic(self, name: str, obs: Array, action: Array) -> Array:
        return getattr(self.module, name)(*self.arguments(name, [obs, action]))

    def arguments(self, part: str, inputs: Sequence[Array]) -> tuple[Any, ...]:
        """Keras critics often take their two inputs as one list."""
        return (list(inputs),) if part in self._take_lists else tuple(inputs)

    def keywords(self, part: str, deterministic: bool) -> dict[str, bool]:
        return {"deterministic": deterministic} if part == "pi" and self.takes_flag else {}

    def initial(self, rng: np.random.Generator) -> Arrays:
        """The weights that the constructor drew, once they are shown to be trainable."""
        weights = {name: self.read(weight) for name, weight in self.all_weights().items()}
        obs, action = self._trial
        self._check_gradients(obs, action)
        self._try("pi, on a batch of any size,", partial(self.act, self.read(obs), 0, False))
        return self.flat(weights)  # the check may have moved running statistics

    def _vectors(self) -> Arrays:
        return {
            group: np.concatenate([self.read(w).ravel() for w in weights], dtype=np.float32)
            for group, weights in self.groups.items()
        }

    def named(self, parameters: Mapping[str, np.ndarray]) -> Arrays:
        for group in self.groups:
            self._load(group, parameters[group])
        return {name: self.read(weight) for name, weight in self.all_weights().items()}

    def flat(self, weights: Mapping[str, np.ndarray]) -> Arrays:
        own = self.all_weights()
        if {k: tuple(v.shape) for k, v in own.items()} != {k: v.shape for k, v in weights.items()}:
            raise NetworkError(f"{self.name} does not have the weights that this run trained.")
        for name, weight in own.items():
            self.write(weight, weights[name])
        return self._vectors()

    def actor(self, parameters: np.ndarray) -> Actor:
        self._load("actor", parameters)

        def act(obs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
            seed = 0 if noise is None else hash(noise.item(0)) % (2**31 - 1)
            action = self.read(self.act(obs.astype(np.float32), seed, noise is None))
            if not np.isfinite(action).all():
                raise NetworkError(
                    f"{self.name}'s pi returned the actions {action.tolist()!s:.100}."
                )
            return action.astype(float)

        return act

    def sample(self, parameters: Array, obs: Array, noise: Array, xp: Ops) -> tuple[Array, Array]:
        weights = unpack(parameters, self.shapes["actor"], xp)
        action, log_prob = self.apply("pi", weights, [obs], noise)
        return action, log_prob

    def values(self, parameters: Array, obs: Array, action: Array, xp: Ops) -> Array:
        if xp is numpy_ops:
            self._load("critic", parameters)
            inputs = [self.xp.asarray(np.asarray(x, np.float32)) for x in (obs, action)]
            with self.seeded(0):
                return np.stack([self.read(self.critic(name, *inputs)) for name in self.critics])
        weights, rows = iter(unpack(parameters, self.shapes["critic"], xp)), []
        for name in self.critics:
            own = [next(weights) for _ in self.weights[name]]
            rows.append(self.apply(name, own, [obs, action], action))
        return xp.stack(rows)

    def _load(self, group: str, parameters: np.ndarray) -> None:
        values = unpack(parameters, self.shapes[group], numpy_ops)
        for weight, value in zip(self.groups[group], values, strict=True):
            self.write(weight, value)

    def _takes_list(self, critic: str) -> bool:
        parameters = _parameters(getattr(self.module, critic)).values()
        inputs = [p for p in parameters if p.name not in ("training", "mask", "kwargs")]
        return len(inputs) == 1 and inputs[0].kind is not inspect.Parameter.VAR_POSITIONAL

    def _mean_action(self, obs: Array, seed: int) -> np.ndarray:
        with self.seeded(seed):
            return self.read(self._try("deterministic pi", lambda: self.policy(obs, True)[0]))

    def _fault(self, problem: str) -> NetworkError:
        return NetworkError(f"{self.name} breaks the actor_critic contract: {problem}")

    def _try(self, what: str, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except SlcError:
            raise
        except Exception as error:
            raise self._fault(f"{what} raised {describe(error)}") from error

    def _find_parts(self, wanted: tuple[str, ...]) -> tuple[str, ...]:
        module = self.module
        if not isinstance(module, self.kinds):
            raise self._fault(f"with this backend it should be a {self.kind_names}.")
        if not callable(getattr(module, "act", None)):
            raise self._fault("it has no `act` method.")
        found = [
            tuple(sorted(name for name in dir(module) if re.fullmatch(rf"{letter}\d*", name)))
            for letter in (wanted[0][0], "L", "Q", "q")
        ]
        critics = next((names for names in found if names), ())
        if len(critics) < len(wanted):
            missing = [name for name in wanted if name not in critics]
            raise self._fault(f"it has no critic `{missing[-1] if critics else missing[0]}`.")
        for part in ("pi", *critics):
            if not isinstance(getattr(module, part, None), self.kinds):
                raise self._fault(f"`{part}` should be a {self.kind_names}.")
        return critics

    def _check_shapes(self, obs: Array, action: Array) -> None:
        result = self._try("pi(obs)", lambda: self.policy(obs, False))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise self._fault("pi(obs) should return (actions, log-probabilities).")
        batch, actions = "(batch,)", f"(batch, {action.shape[1]})"
        outputs = [
            ("pi's actions", result[0], actions),
            ("pi's log-probabilities", result[1], batch),
        ]
        outputs.append(("act(obs)", self._try("act(obs)", partial(self._call_act, obs)), actions))
        for name in self.critics:
            call = partial(self.critic, name, obs, action)
            outputs.append((f"{name}(obs, action)", self._try(name, call), batch))
        for what, output, expected in outputs:
            shape = str(tuple(getattr(output, "shape", ()))).replace(f"({_TRIAL_BATCH},", "(batch,")
            if shape != expected:
                advice = " Flatten it." if shape == "(batch, 1)" else ""
                raise self._fault(f"{what} should have shape {expected}, not {shape}.{advice}")

    def _check_range(self, obs: Array, low: np.ndarray, high: np.ndarray) -> None:
        actions, slack = self.read(self.policy(obs, False)[0]), 1e-3 * (high - low) + 1e-6
        if np.any((actions < low - slack) | (actions > high + slack)):
            raise self._fault(
                f"pi's actions reach {actions.min():.3g} to {actions.max():.3g}, outside the "
                f"action space that the class was given, {low} to {high}. Squash them into it."
            )

    def _check_noise(self, obs: Array) -> None:
        """NumPy's draws would escape the seed, and be frozen into a TensorFlow graph."""
        before = np.random.get_state()
        expected = np.random.random()
        np.random.set_state(before)
        self.policy(obs, False)
        if np.random.random() != expected:
            raise self._fault("pi draws its noise from NumPy. Use the framework's generator.")

    def _call_act(self, obs: Array) -> Any:
        """The contract does not say whether `act` takes tensors or arrays."""
        try:
            return self.module.act(obs)
        except (TypeError, AttributeError):
            return self.module.act(self.read(obs))

    def _check_weights(self) -> None:
        for part, weights in self.weights.items():
            if not weights:
                raise self._fault(f"`{part}` has no trainable weights.")
        identities = [id(weight) for weights in self.groups.values() for weight in weights]
        if len(set(identities)) < len(identities):
            raise self._fault("the actor and the critics should share no weights.")

    def _check_gradients(self, obs: Array, action: Array) -> None:
        xp = self.xp
        actor, critic = (xp.asarray(vector) for vector in self._vectors().values())
        if not self._has_gradient(lambda p: self.sample(p, obs, action, xp)[0], actor):
            raise self._fault(
                "pi's actions carry no gradient. Draw them as mean + std × noise "
                "(`rsample` in PyTorch), and do not detach them."
            )
        if not self._has_gradient(lambda p: self.sample(p, obs, action, xp)[1], actor):
            raise self._fault("pi's log-probabilities carry no gradient. Do not detach them.")
        if not self._has_gradient(lambda a: self.values(critic, obs, a, xp), action):
            raise self._fault("the critics' values carry no gradient to the action.")

    def _has_gradient(self, function: Callable[[Array], Array], at: Array) -> bool:
        def objective(x: Array) -> tuple[Array, None]:
            # The second term keeps the loss attached to x when the first is not.
            return self.xp.sum(function(x)) + 0.0 * self.xp.sum(x), None

        gradient = self.as_in_training(lambda x: self.xp.gradient(objective, [x])[0][0])
        return bool(self.read(self._try("a trial update", partial(gradient, at))).any())
