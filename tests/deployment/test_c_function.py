import ctypes
from pathlib import Path

import numpy as np
import pytest

from slc.algos.ops import ACTIVATIONS, numpy_ops
from slc.deployment.c_function import c_function
from slc.deployment.c_text import filled
from slc.deployment.symbolic import symbolic_ops
from tests.algos.known_answers import ARITHMETIC, arguments_for
from tests.deployment.compiled import address, gcc


def in_c(function, inputs, single=False):
    """What `function(row, xp)`, a list of arrays, gives when it has been compiled."""
    shapes = []

    def flat(row, xp):
        results = function(row[0], xp)
        shapes.extend(result.shape for result in results)
        return {"out": xp.concatenate([xp.reshape(result, (-1,)) for result in results])}

    code, real = c_function(flat, {"in": len(inputs)}), "float" if single else "double"
    head = f"#include <math.h>\n{'#define f_SINGLE' * single}\ntypedef {real} f_real;\n"
    Path("f.c").write_text(
        f"{head}{filled('precision.c', {'p': 'f'})}{code.definitions}\n"
        f"void f(const real *in, real *out) {{\n{code.body}\n}}\n"
    )
    gcc("-shared", "-fPIC", "f.c", "-o", "f.so")
    ends, dtype = np.cumsum([np.prod(shape, dtype=int) for shape in shapes]), real[0]
    inputs, out = np.array(inputs, dtype), np.zeros(ends[-1], dtype)
    ctypes.CDLL(Path("f.so").resolve()).f(address(inputs), address(out))
    return [part.reshape(s) for part, s in zip(np.split(out, ends[:-1]), shapes, strict=True)], code


class Unknowns:
    """Hands out the C function's inputs in place of the table's numbers, so that none fold."""

    def __init__(self, row):
        self.row, self.numbers = row, []

    def asarray(self, values):
        start = len(self.numbers)
        self.numbers += np.ravel(values).tolist()
        return self.row[np.arange(start, len(self.numbers)).reshape(np.shape(values))]


CASES = [(name, *case) for name, cases in ARITHMETIC.items() for case in cases]


@pytest.mark.parametrize("single", [False, True])
def test_each_operation_gives_its_known_answers_in_c(single):
    counting = Unknowns(np.zeros(1000))
    for _, arguments, _ in CASES:
        arguments_for(counting, arguments)

    def every_case(row, xp):
        unknowns = Unknowns(row)
        return [getattr(xp, name)(*arguments_for(unknowns, given)) for name, given, _ in CASES]

    results, _ = in_c(every_case, counting.numbers, single)
    for (name, _, answer), result in zip(CASES, results, strict=True):
        assert result.shape == np.shape(answer), name
        np.testing.assert_allclose(result, answer, rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(("name", "arguments", "answer"), CASES)
def test_each_operation_on_constants_folds_to_its_known_answers(name, arguments, answer):
    result = getattr(symbolic_ops, name)(*arguments_for(symbolic_ops, arguments))
    np.testing.assert_allclose(result.values.astype(float), answer, rtol=1e-6, atol=1e-6)


def test_wide_layers_and_matrices_are_loops_that_match_numpy():
    rng = np.random.default_rng(0)
    weight, bias, head = rng.normal(size=(100, 40)), rng.normal(size=40), rng.normal(size=(40, 2))

    def function(row, xp):
        x = xp.reshape(row, (1, -1))
        layer = xp.linear(x, xp.asarray(weight), xp.asarray(bias))
        square, constant = xp.reshape(x, (-1, 10, 10)), xp.asarray(weight[:10, :10])
        return [
            *(activation(layer, xp) @ xp.asarray(head) for activation in ACTIVATIONS.values()),
            xp.where(layer > x[:, :1], -layer, xp.arctan2(layer, xp.asarray(bias))),
            constant @ square @ (square * x[0, 3]) - square,
            xp.concatenate([layer[:, 3:30], x[:, :13]], -1) @ xp.asarray(weight.T),
            xp.sum(square, 1) @ xp.asarray(np.eye(10)),
        ]

    inputs = rng.normal(size=100)
    results, code = in_c(function, inputs)
    for result, expected in zip(results, function(inputs, numpy_ops), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-11, atol=1e-11)
    assert code.body.count("\n") < 600  # half of them store the results


def test_random_expressions_keep_their_meaning_in_c():
    def function(row, xp):
        rng, values = np.random.default_rng(1), [row[i : i + 1] for i in range(4)]
        forms = [
            lambda a, b: a - b,
            lambda a, b: a + b * -2.5,
            lambda a, b: -a * b,
            lambda a, b: a / (1.5 + xp.cos(b)),
            lambda a, b: xp.where(a <= b, xp.sin(a), 0.3 - b),
            lambda a, b: xp.tanh(xp.minimum(a, -b)),
        ]
        for _ in range(300):
            a, b = (values[-rng.integers(1, min(len(values), 6) + 1)] for _ in range(2))
            values.append(forms[rng.integers(len(forms))](a, b + row[rng.integers(4)]))
        return values[::10]

    inputs = np.array([0.3, -0.7, 0.2, 0.9])
    np.testing.assert_allclose(in_c(function, inputs)[0], function(inputs, numpy_ops), rtol=1e-9)
