import dataclasses

import numpy as np
import pytest
import torch
from torch.nn import functional

from slc.algos.ops import ACTIVATIONS, Arithmetic, Ops, numpy_ops
from tests.algos.known_answers import ARITHMETIC, LEARNING, arguments_for
from tests.algos.steps import array, assert_close, ops_of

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


def test_the_table_of_known_answers_has_every_operation():
    def names(kind):
        return {field.name for field in dataclasses.fields(kind)} - {"pi"}

    assert set(ARITHMETIC) == names(Arithmetic)
    assert {*ARITHMETIC, *LEARNING, "gradient"} == names(Ops)


@pytest.mark.parametrize("library", ["numpy", "tf2", "pytorch"])
@pytest.mark.parametrize(("name", "cases"), (ARITHMETIC | LEARNING).items())
def test_each_operation_gives_its_known_answers(library, name, cases):
    xp = numpy_ops if library == "numpy" else ops_of(library)
    for arguments, answer in cases:
        result = getattr(xp, name)(*arguments_for(xp, arguments))
        result = np.array([array(part) for part in result]) if name == "cut" else array(result)
        assert result.shape == np.shape(answer)
        np.testing.assert_allclose(result, answer, rtol=1e-6, atol=1e-6)


def test_a_gradient_passes_all_but_what_is_stopped(xp):
    def objective(x, y):
        return xp.sum(x * x * xp.stop_gradient(y) + 3.0 * y), xp.pi

    (by_x, by_y), extra = xp.gradient(objective, [xp.asarray([1, 2]), xp.asarray([5, 7])])
    assert (array(by_x).tolist(), array(by_y).tolist(), extra) == ([10, 28], [3, 3], np.pi)
