"""Densities and samples of the two policy distributions."""

import math

from slc.algos.ops import Array, Ops

LOG_STD_RANGE = (-20.0, 2.0)
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def log_density(noise: Array, log_std: Array, xp: Ops) -> Array:
    """Log-density of a diagonal Gaussian at mean + exp(log_std) · noise."""
    return xp.sum(-0.5 * xp.square(noise) - _LOG_SQRT_2PI - log_std, axis=-1)


def log_probability(action: Array, mean: Array, log_std: Array, xp: Ops) -> Array:
    """Log-density of a diagonal Gaussian at `action`."""
    return log_density((action - mean) * xp.exp(-log_std), log_std, xp)


def entropy(log_std: Array, xp: Ops) -> Array:
    """Entropy of a diagonal Gaussian."""
    return xp.sum(log_std + (0.5 + _LOG_SQRT_2PI), axis=-1)


def squashed_log_density(sample: Array, noise: Array, log_std: Array, xp: Ops) -> Array:
    """Log-density of tanh(sample), for a Gaussian sample drawn with `noise`.

    log(1 - tanh²u) is written 2 (log 2 - u - softplus(-2u)), which is finite for any u.
    """
    squash = 2.0 * (sample + xp.softplus(-2.0 * sample) - math.log(2))
    return log_density(noise, log_std - squash, xp)
