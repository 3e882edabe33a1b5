import math

import control
import numpy as np
import pytest

from slc.analysis.frequency import loop_margins


def margins_of(A, B, C, dt=0.1):
    return loop_margins(control.ss(A, B, C, 0, dt), stable=True)


def radius(A, B, K):
    return np.abs(np.linalg.eigvals(A - B @ K)).max()


@pytest.mark.parametrize("k", [0.001, 0.3, 1.5])
def test_a_sampled_integrator_has_its_closed_forms(k):
    margins, angle = margins_of(1, 1, k), 2 * math.asin(k / 2)
    assert margins.gain == pytest.approx((0, 2 / k))
    assert margins.phase == pytest.approx(90 - math.degrees(angle) / 2)
    assert margins.crossover == pytest.approx(angle / 0.1)
    assert margins.delay == pytest.approx(0.1 * (math.pi / 2 - angle / 2) / angle)
    assert margins.disk == pytest.approx(2 * (2 - k) / (2 + k))


def test_an_unstable_pole_needs_some_gain_and_a_weak_loop_survives_any_delay():
    assert margins_of(1.2, 1, 0.5).gain == pytest.approx((0.2 / 0.5, 2.2 / 0.5))
    weak = margins_of(0.5, 1, 0.2)
    assert (weak.gain, weak.phase, weak.delay) == ((0, pytest.approx(7.5)), math.inf, math.inf)


def test_a_quickly_sampled_textbook_loop_has_the_margins_of_its_continuous_form():
    """2 / (s (s + 1) (s + 2)) turns unstable at a gain of 3, by Routh's criterion."""
    continuous = control.ss(control.tf([2], [1, 3, 2, 0]))
    margins = loop_margins(continuous.sample(1e-4), stable=True)
    assert margins.gain == pytest.approx((0, 3), rel=1e-3)
    assert margins.phase == pytest.approx(control.margin(continuous)[1], abs=0.01)
    disk, decibels, degrees = control.disk_margins(continuous, np.geomspace(0.1, 10, 2000))
    assert margins.disk == pytest.approx(disk, rel=1e-3)
    assert 20 * math.log10(margins.disk_gain[1]) == pytest.approx(decibels, rel=1e-3)
    assert margins.disk_phase == pytest.approx(degrees, rel=1e-3)


@pytest.mark.parametrize("seed", range(18))
def test_poles_cross_the_unit_circle_at_the_margins_of_random_loops(seed):
    rng = np.random.default_rng(seed)
    n, dt = rng.integers(1, 6), 10 ** rng.uniform(-3, -0.7)
    M = rng.normal(size=(n, n))
    A = [M, np.triu(M, 1), M - M.T][seed % 3]  # any modes, integrators, undamped modes
    plant = control.ss(A, rng.normal(size=(n, 1)), np.eye(n), 0).sample(dt)
    A, B, K = plant.A, plant.B, control.dlqr(plant.A, plant.B, np.eye(n), 1)[0]
    margins = margins_of(A, B, K, dt)
    low, high = margins.gain
    inside = np.geomspace(max(low * 1.001, 1e-3), high * 0.999, 50)
    assert all(radius(A, B, k * K) < 1 for k in inside)
    assert radius(A, B, 1.001 * high * K) > 1
    assert low == 0 or radius(A, B, 0.999 * low * K) > 1
    if margins.phase < math.inf:
        turns = (np.exp(1j * math.radians(f * margins.phase)) for f in (0.999, 1.001))
        assert [radius(A, B, turn * K) < 1 for turn in turns] == [True, False]


def test_the_disk_margin_sees_the_coupling_that_one_loop_at_a_time_misses():
    """A spinning satellite: each loop alone is robust, and 10% in both at once is too much."""
    spin = control.ss([[0, 10], [-10, 0]], np.eye(2), [[1, 10], [-10, 1]], 0).sample(1e-4)
    margins = loop_margins(spin, stable=True)
    assert margins.phase > 85
    assert margins.disk == pytest.approx(2 / math.sqrt(401), rel=0.02)
    assert radius(spin.A, spin.B @ np.diag([1.11, 0.89]), spin.C) > 1
    units = np.diag([1, 1e6])
    other = margins_of(spin.A, spin.B @ np.linalg.inv(units), units @ spin.C, 1e-4)
    assert other.disk == pytest.approx(margins.disk, rel=1e-4)
