"""Loops that sampling would pass. No bad start may lie in a proved set."""

import math

import numpy as np
import pytest

import slc
from benchmarks import plants, proofs
from tests.proof.loops import failures, feedback, prove, scalar, starts_in

IDLE = feedback(0.0)


def test_a_pit_a_millionth_wide():
    def pit(x, u):
        return 0.5 * x + u + 5 * np.maximum(0, 1 - np.abs(x - 0.3137) / 5e-7)

    proof = prove(IDLE, scalar(pit))
    assert not proof.contains([[0.3137], [0.3137 + 3e-7], [2 * 0.3137]]).any()
    assert 0.9999 < proof.share < 1
    assert not proof.proved
    assert abs(proof.counterexample[0] / 0.3137 % 1 - 0.5) > 0.5 - 1e-5


def test_a_narrow_if():
    def narrow(x, u):
        if 0.7 < x < 0.7 + 1e-9:
            return 3.0
        return 0.5 * x + u

    proof = prove(IDLE, scalar(narrow))
    assert not proof.contains([0.7 + 5e-10])
    assert proof.contains([0.69])
    assert not proof.proved


def test_a_single_bad_point():
    proof = prove(IDLE, scalar(lambda x, u: 3.0 if x == 0.625 else 0.5 * x + u))
    assert not proof.contains([0.625])
    assert 1 - 1e-9 < proof.share < 1
    assert "99.99% of" in proof.summary


def test_a_second_equilibrium_a_ten_millionth_from_the_goal():
    def two(x, u):  # the slope is 1/2, but for a spike that lifts f(1e-7) to 1e-7
        return 0.5 * x + u + 5e-8 * np.interp(x, [9e-8, 1e-7, 1.1e-7], [0, 1, 0])

    assert two(1e-7, 0) == pytest.approx(1e-7, rel=1e-12)
    proof = prove(IDLE, scalar(two))
    assert not proof.contains(1e-7 * 2.0 ** np.arange(23)[:, None]).any()
    assert proof.contains([[0.0], [-0.5], [5e-8]]).all()
    assert not proof.proved


def test_a_second_equilibrium_that_takes_half_of_the_starts():
    proof = prove(IDLE, scalar(lambda x, u: x - 0.1 * x * (x - 1e-7) * (x - 2e-7) + u))
    assert not proof.contains([[1e-7], [2e-7], [0.5]]).any()


def test_a_tiny_limit_cycle():
    def orbit(x, u):  # inside a radius of 1e-6 it spirals outwards
        gain = 0.8 + 0.4 / (1 + (x[0] ** 2 + x[1] ** 2) / 1e-12)
        return [gain * (0.8 * x[0] - 0.6 * x[1]) + u[0], gain * (0.6 * x[0] + 0.8 * x[1])]

    box = {"action_bounds": (-1, 1), "start_bounds": ([-1, -1], [1, 1])}
    plant = slc.Plant(orbit, discrete=True, dt=1, Q=[1, 1], R=[1], **box)
    proof = prove(feedback(0, 0), plant)
    assert proof.share == 0
    assert not proof.contains([0, 0])
    assert "pole of size 1.2" in proof.obstacle
    assert "no longer nearing" in proof.failure


def test_a_tiny_limit_cycle_round_a_stable_goal():
    def ring(x, u):  # between 1e-6 and 2e-6 it is pushed outwards
        return -x * np.interp(abs(x), [9e-7, 1e-6, 2e-6, 4e-6], [0.5, 1.1, 1.0, 0.5]) + u

    proof = prove(IDLE, scalar(ring))
    assert proof.contains([5e-7])
    assert not proof.contains([[1.5e-6], [2e-6], [-2e-6], [0.3]]).any()


def test_an_offset_is_no_convergence():
    law = feedback(0.5).law
    biased = type(law)(law.gain, law.goal, np.array([1e-7]), law.low, law.high)
    proof = prove(type(IDLE)(biased, biased), scalar(lambda x, u: x + u))
    assert proof.share == 0
    assert "no equilibrium" in proof.obstacle
    assert proof.claim == ""


def test_a_limit_grazed_between_two_samples():
    """x'' + 2x' + x = 0 from (0, v) peaks at v / e, at t = 1, between samples at 0.8 and 1.2."""
    plant = slc.Plant(
        lambda x, u: [x[1], u[0] - 2 * x[1] - x[0]],
        dt=0.4,
        action_bounds=(-1, 1),
        start_bounds=([0, 0], [0, 3]),
        limits=([-1, -np.inf], [1, np.inf]),
        Q=[1, 1],
        R=[1],
    )
    proof = prove(feedback(0, 0), plant)
    assert not proof.contains([0, math.e * (1 + 1e-9)])
    assert 0.98 * math.e < proof.volume <= math.e
    assert proof.failed <= 1 - math.e / 3


def test_a_start_beyond_a_limit_is_not_in_the_set_however_well_it_returns():
    proof = prove(IDLE, scalar(lambda x, u: 0.01 * x + u, limit=1.0))
    assert proof.contains([[1.0], [1.001]]).tolist() == [True, False]


def test_a_limit_just_beside_the_goal():
    plant = slc.Plant(
        lambda x, u: -0.5 * x + u,
        discrete=True,
        dt=1,
        action_bounds=(-1, 1),
        start_bounds=([-1], [1e-3]),
        limits=(-1, 1e-3),
        Q=[1],
        R=[1],
    )
    proof = prove(IDLE, plant)
    assert proof.contains([[-1.9e-3], [-2.1e-3], [-0.5]]).tolist() == [True, False, False]


def test_a_limit_grazed_at_a_sample():
    def bump(x, u):
        return 0.5 * x + u if x < 0.5 or x > 1 else 2 + 1e-12 - 5 * (x - 0.8) ** 2 * 0.3

    proof = prove(IDLE, scalar(lambda x, u: 0.1 * x + u if x > 1 else bump(x, u)))
    assert not proof.contains([0.8])
    assert proof.contains([[0.79], [0.81]]).all()


def test_a_saturated_plant_approaches_its_exact_region_from_inside():
    """x' = 1.25 x + u with |u| ≤ 1 can be brought back from exactly |x| < 4."""
    plant = scalar(lambda x, u: 1.25 * x + u, reach=7, limit=9)
    coarse, fine = (prove(feedback(1), plant, 5, share=share) for share in (0.5, 1))
    assert 7 <= coarse.volume < fine.volume < 8
    assert fine.volume > 8 - 1e-4
    assert 6 - 1e-4 < 14 * fine.failed < 6
    assert np.abs(fine.boxes()).max() < 4


def test_a_jump_at_the_goal_is_named():
    proof = prove(IDLE, scalar(lambda x, u: 0.5 * x - 1e-9 * np.sign(x) + u))
    assert proof.share == 0
    assert "jumps" in proof.obstacle


def test_leaving_the_domain_of_the_equations_is_not_proved():
    proof = prove(IDLE, scalar(lambda x, u: 0.3 * x * np.sqrt(x + 0.6) + u))
    assert not proof.contains([-0.61])
    assert proof.share == pytest.approx(0.8, abs=1e-4)
    assert "domain" in proof.failure


def test_the_plant_clips_an_action_that_the_controller_does_not():
    law = feedback(1).law
    strong = type(law)(law.gain, law.goal, law.goal_action, 9 * law.low, 9 * law.high)
    plant = scalar(lambda x, u: 1.25 * x + u, reach=7, limit=9)
    assert not prove(type(IDLE)(strong, strong), plant).contains([4.01])


@pytest.mark.parametrize(
    "dynamics",
    [
        lambda x, u: (0.5 * x if x > 0 else -0.8 * x) + u,
        lambda x, u: 0.9 * x - 0.2 * np.sign(x) * x**2 + u,
        lambda x, u: 0.9 * x - (0.2 * x**2 if x > 0 else -0.3 * x**2) + u,
        lambda x, u: 0.9 * x - 0.2 * x * abs(x) ** 1.5 + u,
        lambda x, u: np.interp(x, [-1, -0.2, 0, 0.5, 1], [-0.3, 0.1, 0, 0.4, 0.2]) + u,
        lambda x, u: 0.4 * (np.tan(x) + np.arcsin(x / 2) * np.cosh(x) - np.arctan(x)) + u,
        lambda x, u: 0.5 * x + 0.1 * np.round(2 * x) + u,
        lambda x, u: 0.5 * x - (0.1 * np.sqrt(x - 0.3) if x > 0.3 else 0) + u,
    ],
)
def test_branches_tables_and_kinks_are_proved_where_they_are_harmless(dynamics):
    assert prove(IDLE, scalar(dynamics), 5).proved


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (proofs.pendulum, 20_000),
        (proofs.path, 20_000),
        (proofs.cartpole, 10_000),
        (plants.swing_up, 1000),
        (plants.quadrotor, 1000),
        (plants.coupled_tanks, 300),
    ],
)
def test_no_simulated_start_from_a_proved_set_fails(make, count):
    lqr = make().lqr()
    proof = prove(lqr, seconds=30, share=0.003 if make is plants.swing_up else 0.04)
    if make in (proofs.pendulum, proofs.path):
        proof = prove(lqr)
    starts = starts_in(proof, count)
    assert failures(proof.model, lqr.law, starts) == 0


def test_every_start_that_is_shown_to_fail_does():
    lqr = proofs.path().lqr()
    proof = prove(lqr)
    low, high = proof.partition.boxes(proof.partition.leaves(2))
    corners = np.vstack([low, high, np.column_stack([low[:, 0], high[:, 1]])])
    assert proof.failed > 0.1
    assert failures(proof.model, lqr.law, corners) == len(corners)
