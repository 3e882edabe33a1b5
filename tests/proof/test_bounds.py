"""Every operation's bounds, against mpmath at 400 bits."""

import math
from fractions import Fraction
from types import SimpleNamespace

import mpmath as mp
import numpy as np
import pytest

from slc.proof import operations as op
from slc.proof.derivatives import jacobian
from slc.proof.kernels import bound
from slc.proof.program import Program
from slc.proof.tracing import Tracer
from tests.algos.known_answers import ARITHMETIC, arguments_for


@pytest.fixture(autouse=True)
def precise():
    with mp.workprec(400):
        yield


def real(function):
    def checked(*arguments):
        result = function(*arguments)
        if not isinstance(result, mp.mpf) or not mp.isfinite(result):
            raise ZeroDivisionError
        return result

    return checked


EXACT = SimpleNamespace(
    abs=abs,
    sign=mp.sign,
    sqrt=real(mp.sqrt),
    square=lambda x: x * x,
    power=real(mp.power),
    exp=mp.exp,
    log=real(mp.log),
    sin=mp.sin,
    cos=mp.cos,
    tanh=mp.tanh,
    round=mp.nint,
    floor=mp.floor,
    arctan2=mp.atan2,
    maximum=max,
    minimum=min,
    clip=lambda x, low, high: min(max(x, mp.mpf(low)), mp.mpf(high)),
    where=lambda condition, yes, no: yes if condition else no,
    relu=lambda x: max(x, 0),
    sigmoid=lambda x: 1 / (1 + mp.exp(-x)),
    softplus=lambda x: mp.log1p(mp.exp(x)),
    erf=mp.erf,
)

UNARY = ["abs", "sign", "sqrt", "square", "exp", "log", "sin", "cos", "tanh", "round", "floor"]
UNARY += ["relu", "sigmoid", "softplus", "erf"]
FUNCTIONS = {name: lambda x, y, xp, name=name: getattr(xp, name)(x) for name in UNARY}
FUNCTIONS |= {
    f"power {p}": lambda x, y, xp, p=p: xp.power(x, p)
    for p in (0.3, 0.9, 1.5, 2.5, -0.5, -2.3, 3.0, -2.0)
}
FUNCTIONS |= {
    "reciprocal": lambda x, y, xp: 1 / x,
    "clip": lambda x, y, xp: xp.clip(x, -1.0, 0.5),
    "sum": lambda x, y, xp: x / 3 - y * 0.1 + 0.7,
    "cancellation": lambda x, y, xp: xp.relu(x + 1e9) - xp.relu(y + 1e9),
    "product": lambda x, y, xp: x * y,
    "related product": lambda x, y, xp: (x + y * 0.3) * (x - y + 1),
    "opposed product": lambda x, y, xp: (x + y * 0.1) * (y * 0.2 - x),
    "gated product": lambda x, y, xp: xp.clip(x, 0.0, 1.0) * xp.tanh(y),
    "product of signed parts": lambda x, y, xp: xp.relu(x) * xp.minimum(y, 0.0),
    "quotient": lambda x, y, xp: x / y,
    "maximum": lambda x, y, xp: xp.maximum(x, y),
    "minimum": lambda x, y, xp: xp.minimum(x, y * 2),
    "where": lambda x, y, xp: xp.where(x > y, x * 2 + 1, y - x),
    "where at least": lambda x, y, xp: xp.where(x >= 0.5, y, -y + 3),
    "where equal": lambda x, y, xp: xp.where(x == 1.0, y + 5, y),
    "guarded root": lambda x, y, xp: xp.where(x > 0, xp.sqrt(xp.abs(x)), y),
    "root in a branch": lambda x, y, xp: (
        (y * xp.sqrt(x * 2) if x > 0 else -xp.sqrt(-x))
        if xp is EXACT
        else xp.where(x > 0, y * xp.sqrt(x * 2), -xp.sqrt(-x))
    ),
    "drag": lambda x, y, xp: xp.sign(x) * x * x,
    "valve": lambda x, y, xp: xp.sign(x - y) * xp.sqrt(xp.abs(x - y) * 19.62),
    "arctan": lambda x, y, xp: (
        mp.atan(x) if xp is EXACT else x.tracer.each(lambda item: item.apply(op.ARCTAN), x)
    ),
    "arctan2": lambda x, y, xp: xp.arctan2(y, x),
    "angle": lambda x, y, xp: xp.arctan2(xp.sin(x), xp.cos(x)),
    "wrapped": lambda x, y, xp: xp.sin(x - xp.round(x / math.tau) * math.tau),
    "nested": lambda x, y, xp: xp.sin(x * y) * xp.exp(xp.tanh(x) - xp.cos(y)),
}
LANDMARKS = [0, 0, 0.5, -1, 1, 2.5, math.pi / 2, math.pi, -math.pi, 3 * math.pi, 0.658, 0.577]
LANDMARKS += [1e-300, 1e-160, 1e-9, 20, -40, 700, -745, 1e6, 2.0**52, 1e15 * math.pi, 1e60]


def boxes(seed, count):
    """Points, slivers and wide boxes: round, beside and ending on kinks, peaks and extremes."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        at = np.where(rng.random(2) < 0.5, rng.choice(LANDMARKS, 2), rng.normal(0, 2, 2))
        width = 10 ** rng.choice([rng.uniform(-17, -1), rng.uniform(-1.5, 1)])
        below, above = width * rng.random((2, 2)) * (rng.random((2, 2)) < 0.75)
        yield at - below, at + above


def points(low, high, rng):
    """Corners, kinks, the middle and chance points."""
    shares = np.vstack([[[0, 0], [0, 1], [1, 0], [1, 1], [0.5, 0.5]], rng.random((4, 2))])
    inside = np.vstack([low + shares * (high - low), [[0, 0], [0.5, 0.5], [-1, 1], [1, -1]]])
    return np.unique(np.clip(inside, low, high), axis=0)


def traced(function, slopes=False):
    tracer = Tracer()
    inputs = [tracer.graph.input() for _ in range(2)]
    x = tracer.row(inputs)
    outputs = [item.node() for item in tracer.flat(function(x[:, 0], x[:, 1], tracer.xp))]
    inputs = [item.node() for item in inputs]
    outputs = jacobian(tracer.graph, outputs, inputs) if slopes else outputs
    program = Program(tracer.graph, [inputs, outputs])
    return program, [program.rows[index] for index in outputs]


def generators(machine, row):
    return machine.generators[: machine.rows["blocks"][row], row].ravel()


def assert_holds(machine, row, point, value):
    """Within the interval, and within the band round the plane through this very point."""
    found, own = machine.rows[row], [*generators(machine, row), 0.0, 0.0]
    assert found["low"] <= value <= found["high"]
    plane, width = mp.mpf(found["centre"]), mp.fsum(map(abs, own[2:])) + found["error"]
    for axis, x in enumerate(point):
        if radius := [*generators(machine, axis), 0.0, 0.0][axis]:
            unknown = (mp.mpf(x) - machine.rows["centre"][axis]) / radius
            assert abs(unknown) <= 1
            plane += own[axis] * unknown
    assert abs(value - plane) <= width
    assert mp.fsum(map(abs, own)) <= found["radius"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_bounds_hold_the_exact_value(name):
    function, rng, bounded = FUNCTIONS[name], np.random.default_rng(1), 0
    program, (row,) = traced(function)
    for low, high in boxes(0, 120):
        machine = bound(program, low, high)
        if np.isfinite(machine.rows["error"][row]):
            bounded += 1
            for point in points(low, high, rng):
                assert_holds(machine, row, point, function(*map(mp.mpf, point), EXACT))
    assert bounded > 30


@pytest.mark.parametrize("name", FUNCTIONS)
def test_slopes_hold_every_chord(name):
    function, rng, bounded = FUNCTIONS[name], np.random.default_rng(2), 0
    program, rows = traced(function, slopes=True)
    value_program, (value_row,) = traced(function)
    for low, high in boxes(3, 60):
        found = bound(program, low, high).rows[rows]
        defined = np.isfinite(bound(value_program, low, high).rows["error"][value_row])
        if not (defined and np.isfinite(found["error"]).all()):
            continue
        bounded += 1
        first, *others = ([*map(mp.mpf, point)] for point in points(low, high, rng)[::2])
        start = function(*first, EXACT)
        for other in others:
            change = function(*other, EXACT) - start
            ends = [
                sorted([(b - a) * slope["low"], (b - a) * slope["high"]])
                for a, b, slope in zip(first, other, found, strict=True)
            ]
            blur = abs(start) * mp.mpf(2) ** -380  # of mpmath itself
            assert ends[0][0] + ends[1][0] - blur <= change <= ends[0][1] + ends[1][1] + blur
    assert bounded > 10


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "cancellation"])
def test_the_error_shrinks_with_the_square_of_the_box(name):
    program, (row,) = traced(FUNCTIONS[name])
    machine = bound(program, np.array([0.7, 0.2]), np.array([0.7, 0.2]) + 1e-5)
    assert np.abs(generators(machine, row)[2:]).sum() + machine.rows["error"][row] < 1e-8


@pytest.mark.parametrize("name", ARITHMETIC)
def test_known_answers(name):
    for arguments, answer in ARITHMETIC[name]:
        tracer = Tracer()
        result = getattr(tracer.xp, name)(*arguments_for(tracer.xp, arguments))
        outputs = [item.node() for item in tracer.flat(result)]
        program = Program(tracer.graph, [outputs])
        rows = bound(program, [], []).rows[[program.rows[index] for index in outputs]]
        for end in ("low", "high"):
            np.testing.assert_allclose(rows[end].reshape(result.shape), answer, atol=1e-8)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, xp: xp.sqrt(x),
        lambda x, y, xp: xp.log(x + 0.1),
        lambda x, y, xp: y / x,
        lambda x, y, xp: xp.sqrt(x) * 0.0 + y,
        lambda x, y, xp: xp.sqrt(x) - xp.sqrt(x),
        lambda x, y, xp: xp.tanh(xp.log(x)),
        lambda x, y, xp: xp.clip(xp.sqrt(x), 0.0, 1.0),
        lambda x, y, xp: xp.relu(-y) * xp.sqrt(x),
        lambda x, y, xp: xp.sqrt(x) * xp.relu(-y),
        lambda x, y, xp: xp.where(xp.sqrt(x) > 5, y, y + 1),
        lambda x, y, xp: xp.where(y > 1.5, xp.sqrt(x), y),
        lambda x, y, xp: xp.where(x < 0, xp.sqrt(x), y),
        lambda x, y, xp: xp.where(x > 0, xp.sqrt(x - 0.01), y),
        lambda x, y, xp: xp.exp(1000 * y),
    ],
)
def test_what_may_be_undefined_has_no_bound(function):
    program, (row,) = traced(function)
    found = bound(program, [-0.1, 1], [1, 2]).rows[row]
    assert (found["low"], found["high"], found["error"]) == (-np.inf, np.inf, np.inf)


def test_a_shut_gate_gives_exactly_zero_and_skips_what_it_multiplies():
    program, (row,) = traced(FUNCTIONS["gated product"])
    rows = bound(program, [-2, 1], [-1, 2]).rows
    (skipped,) = rows[program.instructions["operation"] == op.TANH]
    assert rows["low"][row] == rows["high"][row] == skipped["high"] == 0


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("width", [12, 230])
def test_a_network_is_held_even_with_more_units_than_unknowns(activation, width):
    rng = np.random.default_rng(width)
    first, bias, last = rng.normal(size=(2, width)), rng.normal(size=width), rng.normal(size=width)

    def network(x, y, xp):
        hidden = getattr(xp, activation)(xp.linear(xp.stack([x, y], -1), first, bias))
        return hidden @ last[:, None]

    program, (row,) = traced(network)
    for low, high in boxes(5, 6):
        machine = bound(program, low, high)
        for x, y in points(low, high, rng):
            units = [
                mp.mpf(x) * a + mp.mpf(y) * b + c for a, b, c in zip(*first, bias, strict=True)
            ]
            value = mp.fdot(map(getattr(EXACT, activation), units), last)
            assert_holds(machine, row, (x, y), value)


def test_collecting_terms_rounds_nothing():
    tracer = Tracer()
    x = tracer.row([tracer.graph.input()])
    (item,) = tracer.flat((x * 0.1 + 1e20) * 3 - 3e20 - x / 3)
    assert (item.terms, item.constant) == ({0: 3 * Fraction(0.1) - Fraction(1, 3)}, 0)
