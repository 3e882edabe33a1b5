import numpy as np
import pytest
import torch
from torch.nn import functional

from slc.algos.ops import ACTIVATIONS, numpy_ops
from tests.algos.steps import assert_close

X = np.float32([[-100, -3, -0.5, 0.25, 2, 100], [-2, -1, -0.1, 0.1, 1, 3]])
STOCK = {
    "layer_norm_relu": lambda x: functional.layer_norm(x, x.shape[-1:]).relu(),
    "identity": lambda x: x,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_and_its_slope_are_torchs_own(name, xp):
    x = torch.tensor(X, dtype=torch.float64, requires_grad=True)
    expected = (STOCK.get(name) or getattr(functional, name))(x)
    expected.sum().backward()

    def objective(x):
        y = ACTIVATIONS[name](x, xp)
        return xp.sum(y), y

    (slope,), y = xp.gradient(objective, [xp.asarray(X)])
    assert_close(y, expected.detach().numpy(), 1e-6)
    assert_close(ACTIVATIONS[name](X, numpy_ops), expected.detach().numpy(), 1e-6)
    assert_close(slope, x.grad.numpy())
