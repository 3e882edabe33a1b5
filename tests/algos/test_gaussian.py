import numpy as np
import pytest
from scipy import stats

from slc.algos import gaussian
from slc.algos.networks import SquashedNetworks, Stack
from slc.algos.ops import numpy_ops
from tests.algos.steps import array, assert_close

MEAN, LOG_STD, NOISE = np.random.default_rng(0).uniform(-1.2, 1.2, (3, 200, 3))
SAMPLE = MEAN + np.exp(LOG_STD) * NOISE


def by_torch():
    import torch
    from torch import distributions as d

    normal = d.Independent(d.Normal(torch.tensor(MEAN), torch.tensor(LOG_STD).exp()), 1)
    squashed, sample = d.TransformedDistribution(normal, d.TanhTransform()), torch.tensor(SAMPLE)
    return normal.log_prob(sample), normal.entropy(), squashed.log_prob(sample.tanh())


def by_tensorflow_probability():
    import tensorflow_probability as tfp

    normal = tfp.distributions.MultivariateNormalDiag(MEAN, np.exp(LOG_STD))
    squashed = tfp.bijectors.Tanh()(normal)
    return normal.log_prob(SAMPLE), normal.entropy(), squashed.log_prob(np.tanh(SAMPLE))


@pytest.mark.parametrize("library", [by_torch, by_tensorflow_probability])
def test_densities_and_entropy_match_the_libraries(xp, library):
    plain, entropy, squashed = map(array, library())
    mean, log_std, noise, sample = map(xp.asarray, (MEAN, LOG_STD, NOISE, SAMPLE))
    assert_close(gaussian.log_probability(sample, mean, log_std, xp), plain)
    assert_close(gaussian.entropy(log_std, xp), entropy)
    assert_close(gaussian.squashed_log_density(sample, noise, log_std, xp), squashed)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_saturated_action_has_a_finite_density_and_gradient(xp, sign):
    def objective(mean):
        zero = xp.asarray([[0.0]])
        log_prob = xp.sum(gaussian.squashed_log_density(mean, zero, zero, xp))
        return log_prob, log_prob

    (slope,), log_prob = xp.gradient(objective, [xp.asarray([[20.0 * sign]])])
    assert array(log_prob) == pytest.approx(37.69, abs=0.005)
    assert_close(slope, [[2 * sign]])


@pytest.mark.parametrize(("asked", "given"), [(-50, -20), (0.5, 0.5), (50, 2)])
def test_the_spread_is_kept_within_its_range(asked, given):
    layer = Stack((1, 1), ("relu",))
    networks = SquashedNetworks(1, layer, layer, ("L",))
    zeros = networks.named({group: np.zeros(size) for group, size in networks.sizes.items()})
    actor = networks.flat(zeros | {"pi.log_std_layer.bias": asked})["actor"]
    _, log_prob = networks.sample(actor, np.zeros((1, 1)), np.zeros((1, 1)), numpy_ops)
    assert_close(log_prob, stats.norm(0, np.exp(given)).logpdf(0))
