import json
import math
from pathlib import Path

import control
import numpy as np
import pytest
from click.testing import CliRunner

import slc
from benchmarks.servo_plants import dc_servo
from slc.cli import main
from slc.errors import PlantError, SettingsError
from slc.plants.disturbances import ActuatorDelay, ActuatorGain
from tests.deployment.test_servo import motor
from tests.short_runs import short_run


def plant(dynamics, size=1, **keywords):
    box = {"action_bounds": (-50, 50), "start_bounds": (-np.ones(size), np.ones(size))}
    return slc.Plant(dynamics, **box | {"dt": 0.1, "Q": 1, "R": 1} | keywords)


def integrator(**keywords):
    return plant(lambda x, u: u, **keywords)


def pole():
    return plant(lambda x, u: [x[1], 4 * np.sin(x[0]) + u[0]], 2, dt=0.02)


def test_proportional_control_of_an_integrator_has_its_closed_forms():
    margins, angle = slc.margins(lambda x: -3 * x, integrator), 2 * math.asin(0.15)
    assert margins.gain == pytest.approx((0, 2 / 0.3))
    assert margins.phase == pytest.approx(90 - math.degrees(angle) / 2)
    assert margins.delay == pytest.approx(0.1 * (math.pi - angle) / 2 / angle)
    assert margins.disk == pytest.approx(2 * 1.7 / 2.3)
    assert isinstance(margins.loop, control.StateSpace)
    assert (margins.loop.dt, margins.loop(2.0)) == (0.1, pytest.approx(0.3))
    assert "81.4° at 3.01 rad/s" in str(margins)


def test_a_controllers_memory_is_in_the_loop():
    class Pi:
        def reset(self):
            self.integral = 0.0

        def __call__(self, x):
            self.integral -= 0.1 * x[0]
            return [-2 * x[0] + 5 * self.integral]

    z = control.tf([1, 0], [1], 0.1)
    by_hand = (2 + 0.5 * z / (z - 1)) * 0.1 / (z - 1)
    assert slc.margins(Pi(), integrator).phase == pytest.approx(control.margin(by_hand)[1])


def test_simulation_turns_unstable_at_the_margins():
    lqr = pole().lqr()
    margins = slc.margins(lqr)

    def dies_out(env):
        x, largest = env.reset(options={"state": [1e-6, 0]})[0], []
        for _ in range(3000):
            x = env.step(lqr(x))[0]
            largest.append(np.abs(x).max())
            if largest[-1] > 1e-2:
                return False
        return max(largest[-300:]) < max(largest[:1000]) / 2

    (low, high), samples = margins.gain, int(margins.delay / 0.02)
    gains = (0.97 * low, 1.03 * low, 0.99 * high, 1.01 * high)
    assert [dies_out(ActuatorGain(pole(), k)) for k in gains] == [False, True, True, False]
    assert [dies_out(ActuatorDelay(pole(), n)) for n in (samples, samples + 1)] == [True, False]
    delayed = slc.margins(lqr, lambda: ActuatorDelay(pole(), 3))
    assert delayed.delay == pytest.approx(margins.delay - 0.06)


def test_an_unstable_loop_has_none_and_a_saturated_one_is_refused():
    margins = slc.margins(lambda x: -25 * x, integrator)
    assert (margins.stable, margins.gain, margins.phase, margins.disk) == (False, (1, 1), 0, 0)
    assert "not stable" in str(margins)
    with pytest.raises(PlantError, match="rests at a bound"):
        slc.margins(lambda x: -x, lambda: plant(lambda x, u: u - x, action_bounds=(0, 1)))


@pytest.mark.parametrize(
    ("kind", "met", "missed"),
    [("phase", 81, 82), ("gain", "16 dB", "17dB"), ("delay", 0.47, 0.48), ("disk", 1.47, 1.48)],
)
def test_a_specification_can_require_each_margin(kind, met, missed):
    def check(least):
        return slc.check_stability(lambda x: -3 * x, integrator, **{f"{kind}_margin": least})

    assert check(met).stable
    assert check(missed).verdict == "not stable"
    assert any(f"The {kind} margin is" in reason for reason in check(missed).reasons)


def test_a_margin_that_cannot_be_measured_or_means_nothing_does_not_pass():
    def one_sided():
        return plant(lambda x, u: u - x, action_bounds=(0, 1))

    assert slc.check_stability(lambda x: 0 * x, one_sided, phase_margin=30).verdict == "not shown"
    with pytest.raises(SettingsError, match="gain_margin"):
        slc.check_stability(lambda x: -x, integrator, gain_margin=0.5)


def test_the_plots_have_a_line_for_each_input():
    twin = plant(lambda x, u: u, 2, action_bounds=([-9, -9], [9, 9]), inputs=["left", "$right^$"])
    margins = slc.margins(twin.lqr())
    for figure in (margins.bode("bode.png"), margins.nyquist("nyquist.svg")):
        assert [t.get_text() for t in figure.axes[0].get_legend().get_texts()] == [*margins.inputs]
    assert Path("bode.png").is_file()


def test_the_check_command_prints_them():
    run = short_run(steps=1)
    arguments = ["check", str(run.dir), "--episodes", "2"]
    assert str(slc.margins(run.agent)) in CliRunner().invoke(main, arguments).output
    data = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert data["margins"]["phase"] == slc.margins(run.agent).phase


def test_a_servos_margins_are_those_of_its_worst_corner():
    lqr = dc_servo().lqr()
    margins = slc.margins(lqr)
    assert margins.phase < margins.nominal.phase
    assert "J = 0.0008, K = 0.12, R = 1.6" in margins.worst("gain")
    A, B = motor(J=8e-4, K=0.12, R=1.6)

    def final_error(gain):
        x, control = np.array([1e-6, 0, 0]), lqr.controller()
        for _ in range(500):
            x = A @ x + B[:, 0] * gain * control([x[0], 0.0])
        return np.abs(x).max()

    assert final_error(0.98 * margins.gain[1]) < 1e-6 < 1e-3 < final_error(1.02 * margins.gain[1])
