"""The checks that a user's actor-critic must pass, each with an error that names the fault."""

# A user's code may use NumPy's global generator.
# ruff: noqa: NPY002

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from slc.agents.user_module import UserModule
from slc.algos.ops import Array
from slc.errors import NetworkError, SlcError
from slc.plants.adapter import describe

_TRIAL_BATCH = 7


class Contract:
    """Tries the networks on one batch, with actions between `low` and `high`."""

    def __init__(self, networks: UserModule, low: np.ndarray, high: np.ndarray) -> None:
        self.networks, self.low, self.high = networks, low, high
        rng, tensor = np.random.default_rng(0), networks.xp.asarray
        self.obs = tensor(rng.normal(size=(_TRIAL_BATCH, networks.obs_size)).astype(np.float32))
        self.action = tensor(rng.uniform(low, high, (_TRIAL_BATCH, len(low))).astype(np.float32))

    def attempt(self, what: str, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except SlcError:
            raise
        except Exception as error:
            raise self._fault(f"{what} raised {describe(error)}") from error

    def find_critics(self, wanted: tuple[str, ...]) -> tuple[str, ...]:
        """Their names, once every part is shown to be there."""
        module, kinds, kind = self.networks.module, self.networks.kinds, self.networks.kind_names
        if not isinstance(module, kinds):
            raise self._fault(f"with this backend it should be a {kind}.")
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
            if not isinstance(getattr(module, part, None), kinds):
                raise self._fault(f"`{part}` should be a {kind}.")
        return critics

    def check_outputs(self) -> None:
        self._check_shapes()
        self._check_noise()
        self._check_range()

    def check_weights(self) -> None:
        for part, weights in self.networks.weights.items():
            if not weights:
                raise self._fault(f"`{part}` has no trainable weights.")
        identities = [id(weight) for weights in self.networks.groups.values() for weight in weights]
        if len(set(identities)) < len(identities):
            raise self._fault("the actor and the critics should share no weights.")

    def check_training(self) -> None:
        """Gradients reach all that an update needs them for, and `pi` acts as the loop calls it."""
        networks, xp, obs, action = self.networks, self.networks.xp, self.obs, self.action
        actor, critic = (xp.asarray(vector) for vector in networks.vectors().values())
        if not self._has_gradient(lambda p: networks.sample(p, obs, action, xp)[0], actor):
            raise self._fault(
                "pi's actions carry no gradient. Draw them as mean + std × noise "
                "(`rsample` in PyTorch), and do not detach them."
            )
        if not self._has_gradient(lambda p: networks.sample(p, obs, action, xp)[1], actor):
            raise self._fault("pi's log-probabilities carry no gradient. Do not detach them.")
        if not self._has_gradient(lambda a: networks.values(critic, obs, a, xp), action):
            raise self._fault("the critics' values carry no gradient to the action.")
        acting = partial(networks.act, networks.read(obs), 0, False)
        self.attempt("pi, on a batch of any size,", acting)

    def has_deterministic(self) -> bool:
        """Whether the deterministic action is the same under two seeds."""
        networks, actions = self.networks, []
        for seed in (0, 1):
            with networks.seeded(seed):
                mean = self.attempt("deterministic pi", lambda: networks.policy(self.obs, True)[0])
            actions.append(networks.read(mean))
        return np.array_equal(actions[0], actions[1])

    def _fault(self, problem: str) -> NetworkError:
        return NetworkError(f"{self.networks.name} breaks the actor_critic contract: {problem}")

    def _sample(self) -> Any:
        return self.networks.policy(self.obs, False)

    def _act(self) -> Any:
        """The contract does not say whether `act` takes tensors or arrays."""
        try:
            return self.networks.module.act(self.obs)
        except (TypeError, AttributeError):
            return self.networks.module.act(self.networks.read(self.obs))

    def _check_shapes(self) -> None:
        result = self.attempt("pi(obs)", self._sample)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise self._fault("pi(obs) should return (actions, log-probabilities).")
        batch, actions = "(batch,)", f"(batch, {len(self.low)})"
        outputs = [
            ("pi's actions", result[0], actions),
            ("pi's log-probabilities", result[1], batch),
            ("act(obs)", self.attempt("act(obs)", self._act), actions),
        ]
        for name in self.networks.critics:
            call = partial(self.networks.critic, name, self.obs, self.action)
            outputs.append((f"{name}(obs, action)", self.attempt(name, call), batch))
        for what, output, expected in outputs:
            shape = str(tuple(getattr(output, "shape", ()))).replace(f"({_TRIAL_BATCH},", "(batch,")
            if shape != expected:
                advice = " Flatten it." if shape == "(batch, 1)" else ""
                raise self._fault(f"{what} should have shape {expected}, not {shape}.{advice}")

    def _check_range(self) -> None:
        actions, low, high = self.networks.read(self._sample()[0]), self.low, self.high
        slack = 1e-3 * (high - low) + 1e-6
        if np.any((actions < low - slack) | (actions > high + slack)):
            raise self._fault(
                f"pi's actions reach {actions.min():.3g} to {actions.max():.3g}, outside the "
                f"action space that the class was given, {low} to {high}. Squash them into it."
            )

    def _check_noise(self) -> None:
        """NumPy's draws would escape the seed, and be frozen into a TensorFlow graph."""
        before = np.random.get_state()
        expected = np.random.random()
        np.random.set_state(before)
        self._sample()
        if np.random.random() != expected:
            raise self._fault("pi draws its noise from NumPy. Use the framework's generator.")

    def _has_gradient(self, function: Callable[[Array], Array], at: Array) -> bool:
        networks, xp = self.networks, self.networks.xp

        def objective(x: Array) -> tuple[Array, None]:
            # The second term keeps the loss attached to x when the first is not.
            return xp.sum(function(x)) + 0.0 * xp.sum(x), None

        gradient = networks.as_in_training(lambda x: xp.gradient(objective, [x])[0][0])
        return bool(networks.read(self.attempt("a trial update", partial(gradient, at))).any())
