"""A trained controller."""

from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slc.algos.controller import ControlLaw
from slc.algos.networks import Actor, Networks
from slc.algos.ops import Arrays, numpy_ops
from slc.algos.policy import Frame, Policy
from slc.algos.priors import Prior
from slc.algos.regulator import Regulator
from slc.algos.scaling import Scaling
from slc.backends import backend_part
from slc.deployment.exportable import Interface
from slc.deployment.exporting import destination, export
from slc.errors import NetworkError, PlantError, SlcError
from slc.models.estimator import Control, Servo
from slc.plants.labels import Labels
from slc.plants.spaces import ActionFitter, flatten_batch
from slc.plants.wrappers import labels_of
from slc.runs.config import Config
from slc.runs.keywords import NETWORK_KEYS, CustomClass
from slc.runs.reserved import refuse_run_file


class ValueParts(NamedTuple):
    """value = scale × phi + residual."""

    phi: Any
    scale: float
    residual: Any
    value: Any


def networks_for(config: Config, backend: str, custom: CustomClass | None) -> Networks:
    if custom is None:
        return config.built_in_networks()
    networks: Networks = backend_part(backend, "custom").CustomNetworks(custom, config)
    return networks


@dataclass(eq=False, repr=False)
class Agent:
    """Acts and values in NumPy. A framework is imported only for `module` and `export`."""

    config: Config
    weights: Arrays
    scaling: Scaling
    backend: str
    env: Any = None
    """What `evaluate` makes the plant from, if the config's id cannot."""
    prior: Prior | None = None
    custom: CustomClass | None = None
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    folder: Path | None = field(default=None, init=False)
    """The folder of the run that ended on this agent, where a proof leaves its certificate."""

    def act(self, obs: Any, deterministic: bool = True) -> np.ndarray:
        """The action for one of the plant's observations, or the actions for a batch."""
        rows, single = self._rows(obs)
        actions = self._fit(self.policy(rows, deterministic))
        return actions[0 if self._fit.is_index else (0, ...)] if single else actions

    def controller(self) -> Control:
        """A controller to call once in each sample. It keeps the memory, if the agent has one."""
        estimator = self.config.estimator
        return Control(self, self.policy if estimator else self.act, estimator)

    def get_action(self, obs: Any, deterministic: bool = False) -> np.ndarray:
        """`act` under stable-learning-control's name and default."""
        return self.act(obs, deterministic)

    def policy(self, rows: np.ndarray, deterministic: bool = True) -> np.ndarray:
        """Flat actions for rows of flat observations."""
        shape = (len(rows), len(self.scaling.action_low))
        noise = None if deterministic else self.rng.standard_normal(shape)
        return np.asarray(self.frame.decide(self._actor, rows, noise, numpy_ops).action)

    @cached_property
    def law(self) -> ControlLaw | None:
        """The deterministic policy as a function over `xp`. A custom network has none."""
        policy, estimator = Policy(self.frame, self._actor), self.config.estimator
        return Servo(estimator, policy) if estimator else policy if self.networks.PURE else None

    @property
    def regulator(self) -> Regulator | None:
        """The LQR that the policy equals near its goal, if it has one."""
        core = self.config.core
        return core.regulator if core is not None and core.pinning == "gate" else None

    def typical_observations(self, count: int) -> np.ndarray:
        """Flat observations like those of training, the same ones each time."""
        rng, core, scaling = np.random.default_rng(0), self.config.core, self.scaling
        if self.config.estimator:
            return self.config.estimator.typical_observations(count)
        if core is None:
            gain = scaling.obs_gain
            spread = np.divide(1, gain, out=np.zeros_like(gain), where=gain > 0)
            return np.asarray(scaling.obs_mean + spread * rng.uniform(-1, 1, (count, len(gain))))
        return core.regulator.typical_observations(core.scale, count)

    def value(self, obs: Any, action: Any = None) -> Any:
        """V(s); or L or Q, from the more pessimistic twin, at `action` or else the agent's own.

        L is a cost. Q and V are discounted sums of the signal that the agent trained on.
        """
        rows, single = self._rows(obs)
        values = self.flat_value(rows, action)
        return values[0] if single else values

    def flat_value(self, rows: np.ndarray, action: Any = None) -> np.ndarray:
        """`value` for rows of flat observations."""
        if self.config.algorithm.has_prior:
            return np.asarray(
                self.scaling.prior_factor * self._phi(rows) + self._learned(rows, None)
            )
        if not self.config.algorithm.family.values_actions:
            return self._learned(rows, None)
        action = self._fit(self.policy(rows)) if action is None else action
        shape = (len(rows), len(self.scaling.action_low))
        try:
            action = np.asarray(action, float).reshape(shape)
        except ValueError:
            raise PlantError(
                f"Give one action of {shape[1]} number(s) for each of {shape[0]} observation(s)."
            ) from None
        if self._fit.discrete and (self._fit(action).reshape(shape) != action).any():
            raise PlantError(f"An action is not in {self.config.action_space}.")
        return self._learned(rows, action)

    def value_parts(self, obs: Any) -> ValueParts:
        """Φ, its scale, f and V, for an agent of `ppo_phi`."""
        if not self.config.algorithm.has_prior:
            raise NetworkError(
                f"Only ppo_phi has a Φ in its critic, and this is {self.config.algorithm.name}."
            )
        rows, single = self._rows(obs)
        phi, residual = (
            x[0] if single else x for x in (self._phi(rows), self._learned(rows, None))
        )
        scale = float(self.scaling.prior_factor)
        return ValueParts(phi, scale, residual, scale * phi + residual)

    @cached_property
    def module(self) -> Any:
        """A copy of the networks as a `keras.Model` or `torch.nn.Module`, in the plant's units."""
        return self.new_module(self.backend)

    def new_module(self, backend: str) -> Any:
        config, modules = self.config, backend_part(backend, "modules")
        if self.custom is not None:
            if backend != self.backend:
                raise NetworkError(
                    f"{self.custom.name} is written for {self.backend}, and exports only there."
                )
            networks: Any = networks_for(config, backend, self.custom)
            networks.flat(self.weights)
            return modules.ScaledActorCritic(networks, self.frame)
        keywords = {key: getattr(config.settings, key) for key in (*NETWORK_KEYS, "opt_type")}
        if self.prior is not None:
            keywords["phi"] = self.prior.function
        module = getattr(modules, config.algorithm.module)(
            *config.policy_spaces, like=self.frame, **keywords
        )
        module.load_numpy(self.weights, self.frame)
        return module

    def export(self, path: str | Path, format: str | None = None) -> Path:
        """Write "c", "fmu", "onnx", "savedmodel", "pt2" or "state_dict", checked first.

        The default format follows the path's suffix, or else the backend. Returns the path written.
        """
        target, format = destination(path, format, self.backend)
        refuse_run_file(target)
        return export(self, target, format)

    @cached_property
    def interface(self) -> Interface:
        config, labels = self.config, self.config.labels
        if labels == Labels():  # an older run, whose plant may still tell
            with suppress(SlcError), closing(config.plant_source(self.env).make()) as plant:
                labels = labels_of(plant.env)
        title = f"{config.algorithm.name.upper()} controller for {config.plant_name}"
        return labels.interface(title, config.observation_space, config.action_space)

    @property
    def has_prior(self) -> bool:
        return self.config.algorithm.has_prior

    @property
    def is_deterministic(self) -> bool:
        """False for a custom network that can only sample."""
        return bool(getattr(self.networks, "has_deterministic", True))

    def __repr__(self) -> str:
        return f"<Agent: {self.config.algorithm.name} for {self.config.plant_name}, {self.backend}>"

    @cached_property
    def frame(self) -> Frame:
        return self.config.frame(self.scaling)

    @cached_property
    def networks(self) -> Networks:
        return networks_for(self.config, self.backend, self.custom)

    @cached_property
    def parameters(self) -> Arrays:
        return self.networks.flat(self.weights)

    @cached_property
    def _actor(self) -> Actor:
        return self.networks.actor(self.parameters["actor"])

    @cached_property
    def _fit(self) -> ActionFitter:
        return ActionFitter(self.config.policy_spaces[1])

    def _rows(self, obs: Any) -> tuple[np.ndarray, bool]:
        if self.config.estimator:
            raise PlantError(
                "This controller has a memory, so one observation does not decide its action. "
                "Make control = agent.controller(), and call control(observation) in each sample."
            )
        try:
            rows, single = flatten_batch(self.config.observation_space, obs)
        except (ValueError, TypeError, KeyError, IndexError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            raise PlantError(
                f"That is no observation of {self.config.plant_name}: {problem}."
            ) from None
        if not np.isfinite(rows).all():
            raise PlantError("The observation holds NaN or infinity, so no action can be trusted.")
        return rows, single

    def _learned(self, rows: np.ndarray, action: np.ndarray | None) -> np.ndarray:
        obs, baseline = self.frame.sense(rows, numpy_ops)
        if action is not None:
            action = self.frame.choice(baseline, action, numpy_ops)
        values = self.networks.values(self.parameters["critic"], obs, action, numpy_ops)
        return np.asarray(self.scaling.plant_value(values.max(axis=0)))

    def _phi(self, rows: np.ndarray) -> np.ndarray:
        if self.prior is None:
            raise NetworkError(
                "This agent's value needs the custom Φ that it trained with: "
                "load it with slc.load(folder, phi=...)."
            )
        return self.prior(rows)
