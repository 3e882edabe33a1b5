"""From settings to the networks and updates of each algorithm."""

import math
from dataclasses import replace

import numpy as np

from slc.algos.categorical import CategoricalNetworks
from slc.algos.lac import LacUpdate
from slc.algos.mlac import LyapunovNetworks, MlacUpdate
from slc.algos.networks import GaussianNetworks, Networks, Perceptrons, SquashedNetworks, Stack
from slc.algos.ppo import PpoUpdate
from slc.algos.sac import SacUpdate
from slc.algos.settings import LacSettings, PpoSettings, SacSettings, Settings

_SQUARES_PER_CHOICE = 4
"""With discrete actions, L(s, a) is the sum of this many squares."""


def _actor_body(settings: Settings, obs_size: int) -> Stack:
    sizes, hidden = settings.hidden_sizes["actor"], settings.activation["actor"]
    last = settings.output_activation.get("actor") or hidden
    return Stack((obs_size, *sizes), (hidden,) * (len(sizes) - 1) + (last,))


def _critic(settings: Settings, inputs: int, squares: bool) -> Stack:
    sizes, hidden = settings.hidden_sizes["critic"], settings.activation["critic"]
    # Σh² of a normalised layer could neither grow nor reach zero.
    usual = hidden.removeprefix("layer_norm_") if squares else "identity"
    last = settings.output_activation.get("critic") or usual
    sizes = sizes if squares else (*sizes, 1)
    return Stack((inputs, *sizes), (hidden,) * (len(sizes) - 1) + (last,))


def squashed_networks(
    settings: Settings, critics: tuple[str, ...], obs_size: int, low: np.ndarray, high: np.ndarray
) -> SquashedNetworks:
    squares = settings.is_lyapunov
    reach = None if settings.normalize else (tuple((low + high) / 2), tuple((high - low) / 2))
    critic = _critic(settings, obs_size + len(low), squares)
    return SquashedNetworks(
        len(low), _actor_body(settings, obs_size), critic, critics, squares, reach
    )


def gaussian_networks(
    settings: Settings, critics: tuple[str, ...], obs_size: int, low: np.ndarray, high: np.ndarray
) -> GaussianNetworks:
    critic = _critic(settings, obs_size, squares=False)
    return GaussianNetworks(len(low), _actor_body(settings, obs_size), critic, critics)


def categorical_networks(
    settings: Settings, critics: tuple[str, ...], obs_size: int, low: np.ndarray, high: np.ndarray
) -> CategoricalNetworks:
    lowest, levels = tuple(map(int, low)), tuple(map(int, high - low + 1))
    critic, squares = _critic(settings, obs_size, squares=False), settings.is_lyapunov
    if isinstance(settings, SacSettings):
        outputs = (math.prod(levels) + 1) * (_SQUARES_PER_CHOICE if squares else 1)
        critic = replace(critic, sizes=(*critic.sizes[:-1], outputs))
    body = _actor_body(settings, obs_size)
    return CategoricalNetworks(
        len(low), body, critic, critics, squares, lowest=lowest, levels=levels
    )


def lyapunov_networks(
    settings: Settings, critics: tuple[str, ...], obs_size: int, low: np.ndarray, high: np.ndarray
) -> LyapunovNetworks:
    critic = _critic(settings, obs_size, squares=False)
    return LyapunovNetworks(len(low), _actor_body(settings, obs_size), critic, critics)


def mlac_update(settings: Settings, networks: LyapunovNetworks) -> MlacUpdate:
    return MlacUpdate(networks)


def lac_update(settings: LacSettings, networks: Networks) -> LacUpdate:
    assert settings.target_entropy is not None
    return LacUpdate(
        networks,
        gamma=settings.gamma,
        polyak=settings.polyak,
        alpha3=settings.alpha3,
        target_entropy=settings.target_entropy,
        finite_horizon=settings.horizon_length > 0,
        relative_error=settings.relative_error and settings.is_lyapunov,
        alpha=settings.alpha,
        labda=settings.labda,
    )


def sac_update(settings: SacSettings, networks: Networks) -> SacUpdate:
    assert settings.target_entropy is not None
    return SacUpdate(
        networks, settings.gamma, settings.polyak, settings.target_entropy, settings.alpha
    )


def ppo_update(settings: PpoSettings, networks: Perceptrons) -> PpoUpdate:
    return PpoUpdate(networks, settings.clip_ratio, settings.entropy_coef, settings.max_grad_norm)
