"""The steps between the bounds and the proof, each against its definition."""

import math

import numpy as np
import pytest
from scipy.optimize import linprog

import slc
from benchmarks import proofs
from slc.algos.controller import NO_MEMORY
from slc.algos.ops import numpy_ops
from slc.proof import kernels, local
from slc.proof.loop import Loop
from slc.proof.partition import PROVED, Partition
from slc.proof.rounds import Prover
from tests.proof.loops import feedback, scalar


class Rough:
    """A network of an angle that wraps, which jumps there."""

    first_memory = NO_MEMORY

    def __init__(self, width):
        rng = np.random.default_rng(0)
        self.first, self.last = rng.normal(size=(2, width)), rng.normal(size=(width, 1)) / width

    def __call__(self, memory, x, xp):
        angle = x[:, 0] - math.tau * xp.round(x[:, 0] / math.tau)
        hidden = xp.tanh(xp.stack([angle, x[:, 1]], -1) @ xp.asarray(self.first))
        return memory, xp.clip(2 * hidden @ xp.asarray(self.last), -6.0, 6.0)


def model_of(plant):
    return slc.plants.adapter.AdaptedPlant(plant).model


def followed(loop, low, high, steps):
    """The centre, generators and errors of the state after 10 × `steps` samples."""
    prover, n = Prover(loop, None, Partition(low, high, 1)), len(low)
    course = prover.course._replace(patience=steps, swollen=np.inf, limits=prover.course.limits[:0])
    machine, scratch = kernels.workspace(loop.program, course)
    tasks = np.zeros(1, kernels.TASK)
    tasks["aim"] = PROVED
    kernels.attempt(machine, course, scratch, tasks)
    rows = machine.rows[n : 2 * n]
    generators = machine.generators[: rows["blocks"].min(), n : 2 * n].transpose(1, 0, 2)
    return rows["centre"], generators.reshape(n, -1), rows["error"]


def damped():
    def step(x, u):
        return [
            0.95 * x[0] + 0.2 * x[1] + 0.05 * x[1] ** 2,
            0.9 * x[1] - 0.2 * np.sin(x[0]) + 0.1 * u[0],
        ]

    box = {"action_bounds": (-6, 6), "start_bounds": ([-4, -1], [4, 1])}
    return slc.Plant(step, discrete=True, dt=1, Q=[1, 1], R=[1], **box)


@pytest.mark.parametrize(
    ("make", "law", "centre", "half"),
    [
        (damped, Rough(12), [1, 0.5], 0.1),
        (damped, Rough(12), [math.pi, 0], 1e-3),
        (damped, Rough(12), [-math.pi, 0], 1e-3),
        (damped, Rough(12), [1, 0.5], 1e-10),
        (damped, Rough(240), [2, -0.5], 0.05),
        (proofs.cartpole, proofs.cartpole().lqr().law, [0, 0.2, 0.3, -0.3], 0.02),
        (proofs.pvtol, proofs.pvtol().lqr().law, [0.1, 0, 0.2, 1, -1, 0.5], 0.02),
    ],
)
def test_a_followed_set_holds_each_start_at_its_own_unknowns(make, law, centre, half):
    model, n, rng = model_of(make()), len(centre), np.random.default_rng(0)
    loop = Loop(model, law, np.eye(n) + 0.2 * rng.normal(size=(n, n)))
    middle, generators, error = followed(loop, np.array(centre) - half, np.array(centre) + half, 1)
    unknowns = np.clip(rng.uniform(-3, 3, (20, n)), -1, 1)
    states = centre + half * unknowns
    for _ in range(10):
        states = model.step(states, law(None, states, numpy_ops)[1], None, numpy_ops).state
    rest = np.hstack([generators[:, n:], np.diag(error + 1e-14)])
    size = np.abs(rest).sum()
    assert size < 2
    for miss in states - middle - unknowns @ generators[:, :n].T:
        assert linprog(
            np.zeros(rest.shape[1]), A_eq=rest / size, b_eq=miss / size, bounds=(-1, 1)
        ).success


@pytest.mark.parametrize("pole", [0.95, -0.95])
def test_every_error_of_the_action_is_carried_on_in_full(pole):
    """A line misses u = x₀² on [-1, 1] by ½ in each sample, and the plant adds those up."""
    box = {"action_bounds": (-6, 6), "start_bounds": ([-1, -1], [1, 1])}
    plant = slc.Plant(
        lambda x, u: [x[0], pole * x[1] + u[0]], discrete=True, dt=1, Q=[1, 1], R=[1], **box
    )

    def law(memory, x, xp):
        return memory, xp.square(x[:, :1])

    loop = Loop(model_of(plant), law, np.array([[1, -0.5], [0.7, 1]]))
    _, generators, _ = followed(loop, np.array([-1.0, 0]), np.array([1.0, 0]), 3)
    least = 0.5 * (1 - 0.95**30) / 0.05
    assert least <= np.abs(generators[1, 2:]).sum() < 1.001 * least


def test_the_gain_bounds_every_matrix_between_the_two():
    rng = np.random.default_rng(0)
    for n in (1, 2, 5):
        middle, spread = rng.normal(size=(n, n)) / (4 * n), rng.random((n, n)) / (8 * n)
        corners = middle + spread * rng.choice([-1, 1], (200, n, n))
        largest = np.linalg.norm(corners, 2, axis=(1, 2)).max()
        assert largest <= local.largest_gain(middle - spread, middle + spread) < 2 * largest


def test_a_wrong_norm_from_lapack_is_noticed(monkeypatch):
    matrix = np.array([[0.6, 0.0], [0.8, 0.0]]) * 1.0000001
    monkeypatch.setattr(np.linalg, "norm", lambda m, _: 0.9999999 * np.any(m))
    assert local.largest_gain(matrix, matrix) == math.inf


def test_the_offset_bounds_the_true_equilibrium_which_must_lie_in_the_ball():
    """x' = x / 2 + 1e-12 rests at 2e-12."""
    model = model_of(scalar(lambda x, u: 0.5 * x + u + 1e-12))
    loop, home = Loop(model, feedback(0.0).law, np.eye(1)), np.zeros((1, 1))
    ellipsoid = local.check(loop, 0.1, home)
    assert 2e-12 <= ellipsoid.offset[0] < 2.1e-12
    assert 0.5 <= ellipsoid.contraction < 0.5001
    assert local.check(loop, 1.9e-12, home) is None
