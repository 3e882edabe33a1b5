import numpy as np
import pytest

from slc.algos.ops import numpy_ops
from slc.algos.scaling import Moments, Scaling


@pytest.mark.parametrize("cuts", [[], [1], [3, 4, 90]])
def test_observations_come_out_standardised_however_they_arrive(cuts):
    rows = [3e5, 1e-3, 7] + np.random.default_rng(0).normal(size=(100, 3)) * [2e4, 5e-4, 0]
    moments = Moments()
    for block in np.split(rows, cuts):
        moments = moments.including(block)
    scaled = (
        Scaling.unfitted(3, -np.ones(1), np.ones(1)).fitted(moments).network_obs(rows, numpy_ops)
    )
    assert scaled.mean(0) == pytest.approx([0, 0, 0], abs=1e-5)
    assert scaled.std(0) == pytest.approx([1, 1, 0], abs=1e-5)
