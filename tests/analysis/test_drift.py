import numpy as np
import pytest

from slc.analysis.drift import drift
from tests.analysis.loops import rotation


def share_drifting(A, push=0.0, process=0.0, sensor=0.0, seen=slice(None), unit=1.0, offset=0.0):
    rng, rows = np.random.default_rng(0), []
    x = rng.uniform(-1, 1, (100, len(A)))
    for _ in range(400):
        x = x @ A.T + push + rng.normal(0, process, x.shape)
        rows.append(x + rng.normal(0, sensor, x.shape))
    obs = offset + unit * np.array(rows)[..., seen]
    return np.mean([drift(obs[:, i], 0.002).growing.any() for i in range(100)])


@pytest.mark.parametrize(
    ("A", "keywords"),
    [
        (np.diag([0.8, 1.0001]), {}),
        (np.diag([0.8, -1.001]), {}),
        (np.diag([0.8, 1.0]), {"push": 1e-4}),
        (np.diag([0.8, 1.002]), {"sensor": 0.005}),
        (np.diag([0.8, 1.001]), {"unit": 1e-9}),
        (np.diag([0.8, 1.001]), {"unit": 1e3, "offset": 3e5}),
        (rotation(1.001, 7), {}),
        (rotation(1.001, 1000), {}),
        (rotation(1.001, 50), {"seen": [0]}),
    ],
)
def test_growth_is_found(A, keywords):
    assert share_drifting(A, **keywords) > 0.85


@pytest.mark.parametrize(
    ("A", "keywords"),
    [
        (np.diag([0.8, 0.997]), {"push": 0.01}),
        (rotation(0.995, 1600), {}),
        (rotation(1, 7), {}),
        (rotation(1, 200), {}),
        (rotation(1, 100), {"sensor": 0.05}),
        (0.9 * np.eye(4), {"process": 0.05}),
        (0.99 * np.eye(4), {"sensor": 0.05}),
    ],
)
def test_slow_convergence_periodic_motion_and_noise_are_not_growth(A, keywords):
    assert share_drifting(A, **keywords) <= 0.01
