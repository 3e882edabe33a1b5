import copy
import json
import math
import pickle
import random
import time
import types
import zlib
from collections import namedtuple
from dataclasses import dataclass
from functools import partial
from math import cos

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import slc
from slc.algos.ops import numpy_ops
from slc.models.model import Model
from slc.plants import set_parameter
from slc.plants.adapter import AdaptedPlant
from tests.models.cases import model_of, plant_of, step_from

A, B = np.array([[0.0, 1.0], [-2.0, -0.5]]), np.array([[0], [1]])
TABLE = {"knots": [-1, 0, 0.5, 2], "values": np.array([3.0, 0, 1, -1])}
Pair = namedtuple("Pair", "mass damping")


def into_zeros(x, u):
    change = np.zeros(2)
    change[0] = math.sin(x[1])
    change[1:] += u
    change *= 2
    return change


def branches(x, u):
    if x[0] > 0.5 and abs(x[1]) < 1:
        force = -1
    elif x[0] < -0.2:
        force = math.sqrt(-0.2 - x[0])
    else:
        force = u[0] if u[0] >= 0 else 0.0
    return x[1], force


def masked(x, u):
    x[x < 0] = 0
    return x + u


def local_import(x, u):
    from math import exp

    return [exp(float(x[0])), np.float64(u[0])]


def four_by_four(x, u):
    mass = 3 * np.eye(4) + np.outer(np.sin([*x, *x]), np.sin([*x, *x]))
    turn = np.array(
        [[0, 1, x[0], 0], [cos(x[1]), 0, 0, 2], [3, 0, 0, 0], [0, u[0], 9, 1 + x[1] ** 2]]
    )
    return np.linalg.solve(
        mass, np.linalg.solve(turn + 30 * np.eye(4)[[1, 3, 0, 2]], np.arange(4.0))
    )[:2]


@dataclass
class Spring:
    stiffness: float = 3.0

    @property
    def twice(self):
        return 2 * self.stiffness

    def force(self, stretch):
        return -self.twice * math.tanh(stretch)

    def __call__(self, x, u):
        return [x[1], self.force(x[0]) + u[0]]


IDIOMS = [
    into_zeros,
    branches,
    masked,
    local_import,
    four_by_four,
    Spring(),
    Spring(2).__call__,
    partial(lambda x, u, p: [x[1] / p.mass, -p.damping * x[0]], p=Pair(2, 0.5)),
    lambda x, u: A @ x + B @ u,
    lambda x, u: A.dot(x) + np.dot(B, u) + x @ A,
    lambda x, u: A @ x.reshape(-1, 1) + B * u,
    lambda x, u: np.asmatrix(A) * np.asmatrix(x).T + np.asmatrix(B) * u[0],
    lambda x, u: np.matrix([[x[1]], [u[0]]]),
    lambda x, u: [x[1], u - x[0]],
    lambda x, u: np.array(
        [cos(x[0]), math.atan2(x[1], 2) + math.hypot(x[0], u[0], 1)], dtype=float
    ),
    lambda x, u: np.linalg.solve([[2 + cos(x[0]), 0.3], [0.3, 1]], [u[0], x[1]]),
    lambda x, u: (
        np.linalg.inv(np.array([[cos(x[0]), -np.sin(x[0])], [np.sin(x[0]), cos(x[0])]])) @ x
    ),
    lambda x, u: scipy.linalg.solve(np.diag(1 + x**2), x) + scipy.linalg.expm(A) @ x,
    lambda x, u: np.clip(x, -0.5, [0.2, 0.7]) + x.clip(0, None) + np.clip(u[0], -1, 1),
    lambda x, u: [min(x[0], u[0], 0.3), max(abs(x)) + x.min() + np.max([x[0], 0])],
    lambda x, u: np.sign(x) * np.abs(x) ** 1.5 + np.maximum(x, 0) + 2.0**x,
    lambda x, u: np.interp(x, TABLE["knots"], TABLE["values"]) + np.interp(u[0], [0, 1], [2, 3], 7),
    lambda x, u: np.where((x > 0) & (x < 2), np.log(np.abs(x) + 1), x) + (x[0] <= u[0]) * 2,
    lambda x, u: np.interp(x, np.linspace(-2, 2, 60), np.cos(np.arange(60))),
    lambda x, u: np.cross([*x, 1], [1, 2, u[0]])[:2] * np.linalg.norm(x),
    lambda x, u: np.r_[x[1:], np.polyval([1, -2, 3], x[0])] + np.hstack([u, x.sum()]),
    lambda x, u: (x + np.pi) % (2 * np.pi) - np.pi + round(u[0]) + x // 0.7 + int(x[0]),
    lambda x, u: np.tan(x / 9) + np.arcsin(x / 9) + np.sinh(x) + np.arctan(x) + np.expm1(x),
    lambda x, u: scipy.special.expit(x) + scipy.special.erf(x) + np.deg2rad(x) + np.sinc(x),
    lambda x, u: np.zeros_like(x) + np.full(2, u[0]) + np.asarray(x, float).astype(float).mean(),
    lambda x, u: np.roll(x, 1) + np.diff(x) + np.cumsum(x) + np.sort(x) + np.prod(x),
    lambda x, u: [sum(v * v for v in x), u.item() if np.any(x > 0) else math.copysign(1, u[0])],
    lambda x, u: np.vectorize(lambda v: v if v > 0 else 0.0)(x) + np.poly1d([1, 2])(x[0]),
    lambda x, u: np.array([x[1], u[0] / 3], dtype=np.float32),
    lambda t, x, u: [x[1], u[0]],
]


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("function", IDIOMS)
def test_ordinary_code_is_traced(function):
    plant = plant_of(function, discrete=True, equilibrium_action=0)
    model, rng = AdaptedPlant(plant).require_model("This test"), np.random.default_rng(1)
    states, actions = rng.uniform(-3, 3, (40, 2)), rng.uniform(-4, 4, (40, 1))
    call = partial(function, 0) if function is IDIOMS[-1] else function
    true = [
        np.hstack([np.ravel(entry) for entry in call(x.copy(), u)])
        for x, u in zip(states, actions, strict=True)
    ]
    np.testing.assert_allclose(
        model.step(states, actions, None, numpy_ops).state, true, 1e-6, 1e-12
    )
    np.testing.assert_allclose(step_from(plant, states[0], actions[0])[0], true[0], 1e-6, 1e-12)


CALLS, HISTORY, BUFFER, RNG = 0, [], np.zeros(2), np.random.default_rng(0)
NOTES = types.SimpleNamespace(calls=0)


def counts_in_a_global(x, u):
    global CALLS
    CALLS += 1
    return -x + (CALLS > 1e6)


def counts_in_a_closure():
    calls = 0

    def dynamics(x, u):
        nonlocal calls
        calls += 1
        return -x + (calls > 1e6)

    return dynamics


def counts_in_an_object(x, u):
    NOTES.calls += 1
    return -x + (NOTES.calls > 1e6)


def keeps_a_history(x, u):
    HISTORY.append(1)
    return -x + (len(HISTORY) > 1e6)


def writes_outside(x, u):
    BUFFER[0] += 1e-30
    return -x


def catches(x, u):
    try:
        return [-x[0], math.sqrt(x[0] + 100)]
    except ValueError:
        return [0, 0]


def loops(x, u):
    angle = x[0]
    while angle > math.pi:
        angle -= 2 * math.pi
    return [-angle, u[0]]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (counts_in_a_global, r"hidden state .*CALLS \+= 1"),
        (counts_in_a_closure(), r"hidden state .*calls \+= 1"),
        (counts_in_an_object, r"hidden state .*NOTES.calls \+= 1"),
        (keeps_a_history, r"hidden state .*HISTORY.append"),
        (writes_outside, r"hidden state .*BUFFER\[0\]"),
        (catches, "catches errors"),
        (loops, "loops on the state.*while angle"),
        (lambda x, u: -x + (RNG.random() < 1e-9), "does not repeat"),
        (lambda x, u: -x + (np.random.rand() < 1e-9), "does not repeat"),  # noqa: NPY002
        (lambda x, u: -x + (random.random() < 1e-9), "does not repeat"),
        (lambda x, u: -x + (time.time() < 0), "does not repeat"),
        (lambda x, u: -x + 0 * zlib.crc32(b"compiled"), r"calls crc32.*test_tracing.py, line \d+"),
        (lambda x, u: -x * [1, 2][int(x[0] > 0)], "plain value"),
        (lambda x, u: -x if type(x[0]) is np.float64 else x, "its trace gives"),
        (lambda t, x, u: -x + (t > 1e9), "depend on the time t"),
    ],
)
def test_what_has_no_model_says_why_and_still_runs(function, reason):
    plant = AdaptedPlant(plant_of(function))
    assert plant.model is None
    with pytest.raises(
        slc.SlcError, match=f"^A proof needs the equations of Plant, but .*{reason}"
    ):
        plant.require_model("A proof")
    assert step_from(plant, [-1, 0], 0)[0][0] == pytest.approx(-math.exp(-0.1), abs=1e-6)


GAIN = 1.0


@pytest.mark.parametrize(
    "way", ["global", "closure", "dict", "array", "object", "set", "attribute"]
)
def test_a_change_is_noticed_at_the_next_step(way, monkeypatch):
    cell, table, array, spring = 1.0, {"gain": 1.0}, np.ones(1), Spring(1.0)

    def dynamics(x, u, k):
        return x * GAIN * cell * table["gain"] * array[0] * spring.stiffness * k

    plant = plant_of(dynamics, 1, discrete=True, parameters={"k": 1})
    before = AdaptedPlant(plant).model
    assert step_from(plant, 1, 0)[0] == [1]
    for value in (2.0, 3.0, 5.0, 7.0):
        match way:
            case "global":
                monkeypatch.setitem(globals(), "GAIN", value)
            case "closure":
                cell = value
            case "dict":
                table["gain"] = value
            case "array":
                array[0] = value
            case "object":
                spring.stiffness = value
            case "set":
                set_parameter(plant, "k", value)
            case "attribute":
                plant.k = value
        state = plant.step(np.zeros(1))[0]
    assert state == [210]
    after = AdaptedPlant(plant).model
    assert after != before
    assert after.simulate(np.ones((1, 1)), np.zeros((1, 1))).state == [[7]]


def test_a_change_behind_a_class_or_a_named_tuple_is_noticed(monkeypatch):
    class Settings(Pair):
        extra = 1.0

        @property
        def gain(self):
            return self.mass * GAIN * self.__class__.extra

    settings = Settings(2, 0)
    plant = plant_of(lambda x, u: settings.gain * x, 1, discrete=True)
    assert AdaptedPlant(plant).model.simulate(np.ones((1, 1)), np.zeros((1, 1))).state == [[2]]
    Settings.extra = 3.0
    assert step_from(plant, 1, 0)[0] == [6]
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert step_from(plant, 1, 0)[0] == [30]


def test_a_changed_cost_or_sample_time_changes_the_model():
    weights = [1.0]
    plant = plant_of(lambda x, u: -x, 1, cost=lambda x, u: weights[0] * x[0] ** 2)
    assert AdaptedPlant(plant).model.dt == 0.1
    weights[0], plant.dt = 3.0, 1.0
    step = AdaptedPlant(plant).model.simulate(np.ones((1, 1)), np.zeros((1, 1)))
    assert step.cost == pytest.approx([3 * math.exp(-2)])
    weights[0] = 5.0
    step = AdaptedPlant(plant).model.simulate(np.ones((1, 1)), np.zeros((1, 1)))
    assert step.cost == pytest.approx([5 * math.exp(-2)])


def test_copies_share_one_scheme_and_a_used_plant_can_be_copied():
    assert model_of(Spring()).motion is model_of(Spring()).motion
    plant = plant_of(Spring())
    expected = step_from(plant, [1, 0], 1)[0]
    twin = copy.deepcopy(plant)
    twin.dynamics.stiffness = 30
    assert step_from(twin, [1, 0], 1)[0][1] < expected[1] - 1
    assert (step_from(pickle.loads(pickle.dumps(plant)), [1, 0], 1)[0] == expected).all()


@pytest.mark.parametrize("function", [branches, IDIOMS[8]])
def test_a_model_survives_json_and_pickling(function):
    model = model_of(function, limits=(-np.inf, 3), states=["a [m]", "b"])
    x, u = np.array([[0.3, -0.4]]), np.ones((1, 1))
    text = json.dumps(model.to_json(), allow_nan=False)
    for again in (Model.from_json(json.loads(text)), pickle.loads(pickle.dumps(model))):
        assert again == model
        assert again.states[0].unit == "m"
        assert (again.simulate(x, u).state == model.simulate(x, u).state).all()


@pytest.mark.parametrize("node", [["print", "v0"], ["sin", "print(1)"], ["sin", "v999"]])
def test_stored_text_is_never_run(node):
    data = model_of(branches).to_json()
    data["equations"]["nodes"][0] = node
    with pytest.raises(ValueError, match=r"unknown operation|convert string|before it is defined"):
        Model.from_json(data)


def test_the_equations_can_be_read():
    model = model_of(
        lambda x, u, g: [x[1], u[0] - g * np.sin(x[0])],
        states=["angle [rad]", "speed"],
        inputs=["torque"],
        parameters={"g": 9.8},
    )
    lines = ["g = 9.8", "d(angle)/dt = speed", "d(speed)/dt = torque - (g * sin(angle))"]
    assert model.equations().splitlines() == lines
