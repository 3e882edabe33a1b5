"""Every setting, with its default, range and meaning.

The checks, the command line's flags, config.json and the settings page all derive from these.
"""

import copy
import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from slc.algos.fields import (
    Activations,
    Count,
    Decay,
    Device,
    Fraction,
    Keywords,
    NonNegative,
    Number,
    OutputActivations,
    Positive,
    Size,
    Vector,
    Widths,
    Word,
    bad_value,
)
from slc.algos.overriding import overlay
from slc.errors import SettingsError, unknown

MAX_ENVS = 1024
INCIDENTAL = frozenset(
    {"seed", "device", "quiet", "exp_name", "save_freq", "use_tensorboard", "logger_kwargs"}
)
"""Runs that differ only in these settings are repeats of one variant."""


def setting(default: Any, meaning: str) -> Any:
    """A dataclass field that carries its documentation."""
    metadata = {"meaning": meaning}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=lambda: copy.copy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def both(value: Any) -> dict[str, Any]:
    return {"actor": value, "critic": value}


CoreChoice = Annotated[
    Literal["auto", "lqr", "goal"] | None,
    BeforeValidator(lambda v: None if str(v).lower() == "none" else v),
    Word,
]
_STEPS = "Plant steps to train for. `epochs=n` stands for n × steps_per_epoch."
_EPOCH = "Steps between logs, test episodes and checkpoints."
_GAMMA = "Discount per step."
_BATCH = "Transitions in one update."
_ACTIVATION = "Hidden activation: one, or one each under 'actor' and 'critic'."
_LR_A, _LR_C = "Actor's learning rate.", "Critics' learning rate."
_SCHEDULE = "Schedule of the rates: linear, exponential, constant."
_COPIES = "Copies of the plant to step at once."
_BLOCK = "Updates in one block."
_FINAL = "Where that rate ends."
_DECAY = "That rate's schedule, if not lr_decay_type."


@dataclasses.dataclass(frozen=True)
class Settings:
    """What all algorithms share."""

    steps: Size = setting(10_000, _STEPS)
    steps_per_epoch: Size = setting(1000, _EPOCH)
    seed: Count | None = setting(None, "Seed of the whole run. None draws one, and records it.")
    opt_type: Annotated[Literal["minimize", "maximize"], Word] | None = setting(
        None, "What the plant returns: a cost (minimize), a reward (maximize), or minus a cost."
    )
    termination: Annotated[Literal["failure", "neutral"], Word] | None = setting(
        None, "Whether ending an episode early is charged for. None: yes, if the signal is a cost."
    )
    normalize: bool = setting(True, "Scale observations, actions and costs internally.")
    core: CoreChoice = setting(
        "auto",
        "What the network corrects: the plant's lqr, its goal's action, or None. "
        "auto takes the first that the plant has.",
    )
    goal: Vector | None = setting(
        None, "For a simulator: the flat observation to rest at. slc identifies an LQR about it."
    )
    goal_action: Vector | None = setting(None, "The action that holds it there. None: estimated.")
    persistence: NonNegative | None = setting(
        None,
        "Steps over which exploration noise keeps its direction. "
        "None: 0, unless the plant's signal gives no hint of where to go.",
    )
    gamma: Fraction = setting(0.98, _GAMMA)
    batch_size: Size = setting(128, _BATCH)
    hidden_sizes: Widths = setting(
        both((64, 64)), "Hidden layers: one list, or one each under 'actor' and 'critic'."
    )
    activation: Activations = setting({"actor": "relu", "critic": "layer_norm_relu"}, _ACTIVATION)
    output_activation: OutputActivations = setting(
        {}, "Activation of the actor's last hidden layer; under 'critic', of a critic's last layer."
    )
    lr_a: NonNegative = setting(4e-3, _LR_A)
    lr_a_final: NonNegative = setting(1e-10, _FINAL)
    lr_a_decay_type: Decay | None = setting(None, _DECAY)
    lr_c: NonNegative = setting(6e-3, _LR_C)
    lr_c_final: NonNegative = setting(1e-10, _FINAL)
    lr_c_decay_type: Decay | None = setting(None, _DECAY)
    lr_decay_type: Decay = setting("linear", _SCHEDULE)
    lr_decay_ref: Annotated[Literal["step", "epoch"], Word] = setting(
        "step", "Whether the rates move with each step or once an epoch."
    )
    max_ep_len: Size | None = setting(
        None, "Replaces the plant's time limit (1,000 if it has none)."
    )
    env_kwargs: Keywords = setting({}, "Keywords for making the plant. As a flag: '{g: 9.8}'.")
    num_envs: Annotated[Size, Field(le=MAX_ENVS)] = setting(1, _COPIES)
    vectorization_mode: Annotated[Literal["sync", "async"], Word] = setting(
        "sync", "Step the copies in this process (sync), or each in a worker process (async)."
    )
    num_test_episodes: Count = setting(10, "Deterministic episodes after each epoch.")
    keep_best: bool = setting(
        True, "Return the policy that tested best, which may be the bare core."
    )
    save_freq: Size = setting(1, "Epochs between checkpoints.")
    start_policy: Path | None = setting(
        None, "A run folder whose weights and scaling to start from."
    )
    export: bool = setting(False, "Also write the SavedModel when PyTorch trains.")
    device: Device = setting("cpu", "Where updates run: cpu, gpu or gpu:1.")
    exp_name: str | None = setting(None, "A name for the run, and for its default folder.")
    until: Annotated[Literal["stable", "proved"], Word] | None = setting(
        None,
        "'stable' ends the run once the stability check passes, and 'proved' once all its starts "
        "are proved. steps is the limit.",
    )
    use_tensorboard: bool = setting(False, "Also log each epoch for TensorBoard, in tb/.")
    quiet: bool = setting(False, "Print nothing.")

    @property
    def is_lyapunov(self) -> bool:
        """Whether the critic is a Lyapunov function, and so needs a cost that is never negative."""
        return False

    @property
    def rewards_decrease(self) -> bool:
        """Whether the run trains on the fall of a Φ, and not on the plant's signal."""
        return False

    @property
    def given_phi(self) -> Any:
        return None

    def value_sign(self, cost_sign: float) -> float:
        """The factor that turns the critic's own output into what `agent.value` shows."""
        return cost_sign

    def resolved(self, action_size: int, combinations: int) -> Self:
        """These settings, with the choices made that depend on the actions."""
        return self


@dataclasses.dataclass(frozen=True)
class SacSettings(Settings):
    """SAC's settings, which LAC and LATC extend."""

    start_steps: Count = setting(1500, "Steps of uniform random actions at the start.")
    update_after: Count = setting(500, "Steps before the first update.")
    update_every: Size = setting(50, "Steps between blocks of updates.")
    steps_per_update: Size = setting(50, _BLOCK)
    replay_size: Size = setting(1_000_000, "Transitions that the replay buffer holds at most.")
    polyak: Fraction = setting(0.95, "Share of the target networks kept at each update.")
    alpha: Positive = setting(0.1, "First value of the temperature α.")
    adaptive_temperature: bool = setting(True, "Learn α.")
    target_entropy: Number | None = setting(None, "Entropy that α steers to, over all actions.")
    entropy_per_action: Number = setting(-2.0, "Sets target_entropy when that is None.")
    entropy_share: Annotated[Positive, Field(lt=1)] = setting(
        0.6, "The same for discrete actions, as a share of a uniform choice's entropy."
    )
    lr_alpha: NonNegative = setting(1e-2, "Learning rate of log α.")
    lr_alpha_final: NonNegative = setting(1e-10, _FINAL)
    lr_alpha_decay_type: Decay | None = setting(None, _DECAY)

    def resolved(self, action_size: int, combinations: int) -> Self:
        most = math.log(combinations or 1)
        if self.target_entropy is not None:
            if combinations > 1 and not 0 < self.target_entropy < most:
                raise SettingsError(
                    f"With {combinations} discrete actions the entropy lies between 0 and "
                    f"{most:.3g}, so target_entropy={self.target_entropy} is out of reach."
                )
            return self
        if combinations:
            return dataclasses.replace(self, target_entropy=self.entropy_share * most)
        return dataclasses.replace(self, target_entropy=self.entropy_per_action * action_size)


@dataclasses.dataclass(frozen=True)
class LacSettings(SacSettings):
    """The settings of LAC and LATC."""

    alpha3: NonNegative = setting(1.0, "Weight α₃ of the cost in the Lyapunov decrease.")
    labda: Annotated[Positive, Field(le=1)] = setting(0.99, "First value of the multiplier λ.")
    horizon_length: Annotated[Count, Field(le=10_000)] = setting(
        0, "Train L on the sum of this many costs. 0 means the discounted target."
    )
    relative_error: bool = setting(
        True, "Fit L's relative error, so that it is as accurate near the equilibrium as far off."
    )
    lr_labda: NonNegative = setting(3e-4, "Learning rate of log λ.")
    lr_labda_final: NonNegative = setting(1e-10, _FINAL)
    lr_labda_decay_type: Decay | None = setting(None, _DECAY)

    @property
    def is_lyapunov(self) -> bool:
        return self.opt_type != "maximize"

    def value_sign(self, cost_sign: float) -> float:
        return 1.0


@dataclasses.dataclass(frozen=True)
class PpoSettings(Settings):
    """The settings of PPO, with or without Φ in its critic."""

    steps: Size = setting(100_000, _STEPS)
    steps_per_epoch: Size = setting(5000, _EPOCH)
    gamma: Fraction = setting(0.95, _GAMMA)
    batch_size: Size = setting(64, _BATCH)
    activation: Activations = setting(both("tanh"), _ACTIVATION)
    lr_a: NonNegative = setting(1e-3, _LR_A)
    lr_c: NonNegative = setting(1e-3, _LR_C)
    rollout_steps: Size = setting(1024, "Steps between rounds of updates, over all plants.")
    update_epochs: Size = setting(10, "Passes over each rollout.")
    gae_lambda: Fraction = setting(0.95, "λ of generalised advantage estimation.")
    clip_ratio: Positive = setting(0.2, "How far the probability ratio may move from 1.")
    entropy_coef: NonNegative = setting(0.0, "Weight of the entropy bonus.")
    max_grad_norm: Positive | None = setting(0.5, "Limit on each network's gradient norm.")
    bootstrap_time_limit: bool = setting(True, "Count the value beyond a time limit.")
    reward: Annotated[Literal["env", "decrease"], Word] = setting(
        "env", "Train on the plant's signal (env) or on Φ(s) - Φ(s') (decrease)."
    )
    phi: Any = setting(None, "Φ: a name or a function. None: the plant's ready-made one.")
    phi_scale: Number | None = setting(
        None, "Φ's factor in V. None: fitted to the returns, or 1 with the decrease reward."
    )

    @property
    def rewards_decrease(self) -> bool:
        return self.reward == "decrease"

    @property
    def given_phi(self) -> Any:
        return self.phi

    def value_sign(self, cost_sign: float) -> float:
        return 1.0 if self.rewards_decrease else -cost_sign

    def resolved(self, action_size: int, combinations: int) -> Self:
        if self.phi_scale is not None or not self.rewards_decrease:
            return self
        return dataclasses.replace(self, phi_scale=1.0)


@dataclasses.dataclass(frozen=True)
class MlacSettings(Settings):
    """The settings of mlac. Its steps are those of the model."""

    steps: Size = setting(2_048_000, _STEPS)
    steps_per_epoch: Size = setting(40_960, _EPOCH)
    gamma: Fraction = setting(1.0, _GAMMA)
    batch_size: Size = setting(256, _BATCH)
    activation: Activations = setting(both("relu"), _ACTIVATION)
    lr_a: NonNegative = setting(7e-3, _LR_A)
    lr_c: NonNegative = setting(5e-3, _LR_C)
    lr_decay_type: Decay = setting("constant", _SCHEDULE)
    num_envs: Annotated[Size, Field(le=MAX_ENVS)] = setting(512, _COPIES)
    gentleness: NonNegative = setting(
        3e-5, "The charge on the slope of the correction. A gentler one is quicker to prove."
    )
    horizon: Annotated[Size, Field(le=256)] = setting(8, "Steps in one rollout through the model.")
    steps_per_update: Size = setting(30, _BLOCK)

    @property
    def is_lyapunov(self) -> bool:
        return True

    def value_sign(self, cost_sign: float) -> float:
        return 1.0


S = TypeVar("S", bound=Settings)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def checked(kind: type[S], values: Mapping[str, Any]) -> S:
    """Settings of this kind from a user's values, or an error that names the one at fault."""
    names = {field.name for field in dataclasses.fields(kind)}
    for name in values:
        if name not in names:
            raise unknown("setting", name, names | {"epochs", "preset"})
    try:
        settings: S = _adapter(kind).validate_python(values)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise bad_value(name, values[name], error) from None
    # A user may name the actor or the critic alone; the other keeps its default.
    names, defaults = {"hidden_sizes", "activation"}, kind()
    roles = overlay(*({name: getattr(s, name) for name in names} for s in (defaults, settings)))
    return dataclasses.replace(settings, **roles)
