"""Loops on which a verdict is easy to get wrong."""

import json
import tracemalloc
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from scipy import linalg

import slc
from benchmarks.plants import swing_up
from benchmarks.verdicts import tally
from slc.plants.disturbances import ActionNoise, ActuatorDelay, ChangedParameter, ObservationNoise
from tests.analysis.loops import hidden, idle, linear, rotation

FEW = {"episodes": 8, "max_failure_rate": 0.1, "confidence": 0.5}


def plant_of(dynamics, start=1.0, reach=1.0, **keywords):
    start = np.asarray(start, float)
    bounds = {"action_bounds": (-reach, reach), "start_bounds": (-start, start)}
    usual = {"dt": 0.02, "Q": 1, "R": 0.01, "max_steps": 100}
    return partial(slc.Plant, dynamics, **usual | bounds | keywords)


def verdicts(controller, plant, **criteria):
    """As equations, and as a plain environment."""
    plain = slc.check_stability(controller, lambda: hidden(plant()), **FEW | criteria)
    return slc.check_stability(controller, plant, **criteria).verdict, plain.verdict


oven = plant_of(
    lambda x, u: (20 - x) / 50 + 8 * u,
    dt=1,
    action_bounds=(0, 1),
    start_bounds=(15, 25),
    equilibrium=200,
    Q=1 / 2**2,
    states=["temperature [°C]"],
    inputs=["heater"],
)


@pytest.mark.parametrize(
    ("controller", "story"),
    [
        (lambda x: 0.507 - 0.01 * (x - 222.8), "temperature settles 22.8 °C above its goal"),
        (lambda x: 0.362 - 0.01 * (x - 164.8), "temperature settles 35.2 °C below its goal"),
        (lambda x: 1.0, "heater rests at its limit"),
    ],
)
def test_an_oven_that_misses_its_goal(controller, story):
    assert verdicts(controller, oven) == ("not stable", "not stable")
    assert story in " ".join(slc.check_stability(controller, oven).reasons)


@pytest.mark.parametrize("offset", [0.9, 0.05 / 3**0.5])
def test_wasted_effort_does_not_widen_the_tolerance(offset):
    plant = plant_of(lambda x, u: u, reach=40, R=1)
    assert verdicts(lambda x: -20 * (x - offset), plant) == ("not stable", "not stable")
    assert verdicts(lambda x: -20 * x, plant) == ("stable", "stable")


@pytest.mark.parametrize(
    "others",
    [
        pytest.param(lambda x: [x[1] - x[1] ** 3, -x[2]], id="bistable"),
        pytest.param(lambda x: [x[2], -x[1]], id="undamped"),
        pytest.param(lambda x: [np.exp(-x[1]), -x[2]], id="log t"),
    ],
)
def test_a_state_with_no_weight_counts(others):
    plant = plant_of(lambda x, u: [u[0], *others(x)], [1, 1, 1], dt=0.2, Q=[1, 0, 0], max_steps=50)
    assert verdicts(lambda x: -x[0], plant) == ("not stable", "not stable")


def test_chatter_fails_however_the_loop_is_judged():
    plant, chatter = plant_of(lambda x, u: u - x), lambda x: -120 * x
    wrapped = partial(gym.wrappers.TransformReward, func=lambda r: 2 * r)
    assert verdicts(chatter, plant) == ("not stable", "not stable")
    assert slc.check_stability(chatter, lambda: wrapped(plant()), **FEW).verdict == "not stable"
    assert slc.region_of_attraction(chatter, plant).share == 0
    assert slc.check_robustness(chatter, plant, "gain").survived is None
    assert slc.check_robustness(lambda x: -60 * x, plant, "gain").survived == (0.5, 1.25)


def test_a_delay_that_makes_an_lqr_unstable():
    flywheel = plant_of(lambda x, u: 50 * u, start=10, R=0.5)
    lqr, late = flywheel().lqr(), lambda: ActuatorDelay(flywheel(), 2)
    result = slc.check_stability(lqr, late)
    exact = np.abs(np.roots([1, -1, 0, lqr.K.item()])).max()
    assert 1 < exact == pytest.approx(result.closed_loop.spectral_radius)
    assert verdicts(lqr, late) == ("not stable", "not stable")


@pytest.mark.parametrize(
    ("controller", "verdict"),
    [
        pytest.param(lambda x: -2 * x, "stable", id="quiet"),
        pytest.param(lambda x: np.clip(-150 * x, -2, 2), "not stable", id="chatter"),
        pytest.param(
            lambda x: np.clip(-140 * x, -9, 9) + 2 * np.sin(150 * x), "not stable", id="wild"
        ),
    ],
)
def test_sensor_noise_explains_only_its_own_motion(controller, verdict):
    motor = plant_of(lambda x, u: u - x, reach=24)
    assert verdicts(controller, lambda: ObservationNoise(motor(), 1e-4)) == (verdict, verdict)


@pytest.mark.parametrize(("offset", "verdict"), [(0, "stable"), (0.05, "not stable")])
def test_an_offset_shows_beneath_noise_as_large_as_itself(offset, verdict):
    def plant():
        return hidden(ActionNoise(linear(0.5, max_steps=50)(), 0.05))

    assert slc.check_stability(lambda x: offset / 2, plant).verdict == verdict


def test_a_corner_that_random_starts_miss_is_named():
    plant = plant_of(
        lambda x, u: u[0] - x + 9 * np.maximum(x.sum() - 2.6, 0), [1] * 3, limits=(-5, 5)
    )
    result = slc.check_stability(idle, plant)
    assert (result.verdict, result.bad_episodes) == ("not stable", [])
    assert "the corner x[0] = 1, x[1] = 1, x[2] = 1" in " ".join(result.reasons)
    assert plant().reset(**result.failed_starts[0]._asdict())[0].tolist() == [1, 1, 1]
    assert slc.check_robustness(idle, plant, "gain").survived is None
    assert slc.check_stability(idle, plant, max_failure_rate=0.05).stable
    json.dumps(result.as_dict(), allow_nan=False)


def test_parameters_are_also_tried_together():
    # The loop is x' = (1 - 1.4 abc) x, which is stable while abc < 1.43.
    plant = plant_of(
        lambda x, u, a, b, c: x + a * b * c * u, discrete=True, parameters=dict.fromkeys("abc", 1.0)
    )
    sweep = partial(slc.check_robustness, lambda x: -1.4 * x, plant, episodes=2)
    for name in "abc":
        assert sweep("parameter", [0.8, 1.2], parameter=name).survived == (0.8, 1.2)
    together = sweep("parameters")
    assert together.survived == (0, 0.1)
    assert together.reasons[-1].startswith("with a = 1.2, b = 1.2, c = 1.2, ")


def test_slow_loops_are_followed_for_longer():
    integrator = plant_of(lambda x, u: u)
    assert verdicts(lambda x: -0.1 * x, integrator) == ("stable", "stable")
    assert slc.check_stability(lambda x: -1e-3 * x, integrator).stable
    short = slc.check_stability(lambda x: -0.1 * x, lambda: hidden(integrator()), 8, steps=200)
    cubic = slc.check_stability(idle, plant_of(lambda x, u: u - 5 * x**3), 4, steps=2000)
    for result in (short, cubic):
        assert result.verdict == "not shown"
        assert "Raise steps" in " ".join(result.reasons)


def test_a_slow_approach_to_a_small_limit_cycle_is_not_taken_for_convergence():
    def dynamics(x, u):  # r' = -0.05 r (r² - 0.01²)(r² - 0.1²) / (r⁴ + 1e-6): at rest only inside
        r2 = x @ x
        return np.array([x[1], -x[0]]) - 0.05 * x * (r2 - 1e-4) * (r2 - 1e-2) / (r2**2 + 1e-6)

    result = slc.check_stability(idle, plant_of(dynamics, [1, 1], dt=0.2, max_steps=50), 4)
    assert result.closed_loop.spectral_radius < 1
    assert result.verdict == "not stable"


def test_rounding_and_a_deadbeat_loop_are_no_faults():
    tank = plant_of(lambda x, u: u - 0.1 * (x - 299), start_bounds=(299.5, 300.5), equilibrium=300)

    def single(x):
        return np.float32(0.1) - np.float32(5.3) * (x.astype(np.float32) - np.float32(300))

    assert slc.check_stability(single, tank).stable
    assert verdicts(lambda x: -0.9 * x, linear(0.9)) == ("stable", "stable")


class Lqg:
    """For a mass whose position alone is used."""

    A, B = np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]])
    K = np.array([[3.0, 2.5]])
    P = linalg.solve_discrete_are(A.T, np.eye(2, 1), 0.01 * np.eye(2), 1e-2)
    L = A @ P[:, :1] / (P[0, 0] + 1e-2)

    def reset(self):
        self.estimate = np.zeros(2)

    def __call__(self, obs):
        action = np.clip(-self.K @ self.estimate, -10, 10)
        surprise = obs[:1] - self.estimate[:1]
        self.estimate = self.A @ self.estimate + self.B @ action + self.L @ surprise
        return action


def test_an_lqg_under_sensor_noise_has_the_separated_eigenvalues():
    def plant():
        return ObservationNoise(plant_of(lambda x, u: [x[1], u[0]], [1, 1], 10, dt=0.1)(), 0.02)

    result = slc.check_stability(Lqg(), plant, **FEW)
    parts = Lqg.A - Lqg.B @ Lqg.K, Lqg.A - Lqg.L @ np.eye(1, 2)
    expected = np.sort_complex(np.linalg.eigvals(parts).ravel())
    assert result.stable
    assert np.sort_complex(result.closed_loop.eigenvalues) == pytest.approx(expected, abs=1e-6)
    assert slc.check_stability(Lqg(), lambda: hidden(plant()), **FEW).stable


def servo(load=0.0, **keywords):
    return plant_of(
        lambda x, u, load: [
            x[1],
            100 * x[2] - x[1] - 1e3 * load,
            50 * u[0] - 100 * x[2] - 5 * x[1],
        ],
        [1, 1, 1],
        24,
        parameters={"load": load},
        states=["angle [rad]", "speed [rad/s]", "current [A]"],
        **keywords,
    )()


class Pid:
    def reset(self):
        self.sum = 0

    def __call__(self, x):
        self.sum += 0.02 * x[0]
        return -4 * x[0] - 0.4 * x[1] - 10 * self.sum


@pytest.mark.parametrize(
    "plant",
    [
        partial(servo, 0.1),
        partial(servo, 0.1, tracked=["angle"]),
        lambda: ChangedParameter(servo(), "load", 0.1),
    ],
)
def test_under_a_load_a_loop_is_judged_on_what_it_tracks(plant):
    assert slc.check_stability(Pid(), plant, **FEW).stable
    result = slc.check_stability(lambda x: -4 * x[0] - 0.4 * x[1], plant, **FEW)
    assert result.verdict == "not stable"
    assert result.offset["angle [rad]"] == pytest.approx(-2 * 1 / 4)  # 1 A through 2 Ω


def test_a_sweep_says_how_far_a_load_moves_the_resting_point():
    sweep = partial(slc.check_robustness, lambda x: -4 * x[0] - 0.4 * x[1], servo, "parameter")
    result = sweep([0.01, 0.1], 2, steady_state_error={"angle": 0.1})
    assert [row["angle [rad]"] for row in result.offset] == pytest.approx(
        [0, -0.05, -0.5], abs=1e-4
    )
    assert result.survived == (0, 0.01)
    assert "angle settles 0.5 rad below its goal" in str(result)


def test_a_setpoint_may_be_kept_as_a_constant_state():
    plant = partial(
        slc.Plant,
        lambda x, u: [(20 - x[0]) / 50 + 8 * u[0], 0],
        dt=1,
        action_bounds=(0, 1),
        start_bounds=([15, 40], [25, 70]),
        cost=lambda x, u: (x[0] - x[1]) ** 2 + u[0] ** 2,
        states=["T [°C]", "setpoint [°C]"],
    )

    def control(x):
        return (x[1] - 20) / 400 + 0.02 * (x[1] - x[0])

    assert slc.check_stability(control, plant).stable
    assert slc.step_response(control, plant).steady_state_error.max() < 1e-6
    result = slc.check_stability(lambda x: 0.02 * (x[1] - x[0]), plant)
    assert result.offset == pytest.approx({"T [°C]": -50 / 9})


def test_a_gain_counts_from_the_equilibrium_action():
    plant = plant_of(
        lambda x, u: u - x, action_bounds=(270, 330), start_bounds=(295, 305), equilibrium=300
    )
    assert slc.check_robustness(plant().lqr(), disturbance="gain").survived == (0.5, 2)


def test_the_region_of_a_swing_up_covers_its_start_box():
    region = slc.region_of_attraction(swing_up().lqr(), points=7)
    assert region.names[region.axes[0]] == "angle [rad]"
    assert np.all(np.ptp(region.states, axis=0) > 0.8 * np.ptp(region.start_box, axis=0))
    assert 0 < region.share < 0.5
    assert [patch.get_label() for patch in region.plot().axes[0].patches] == ["starts"]


def test_a_whole_turn_is_no_error():
    wheel = plant_of(lambda x, u: u, start=9, reach=5, angles=[0])
    assert slc.check_stability(lambda x: -4 * np.sin(x / 2) * np.sign(np.cos(x / 2)), wheel).stable
    assert slc.check_stability(lambda x: 1.0, wheel, 4).faults["drifting"] == 4


@pytest.mark.parametrize(
    ("specification", "story"),
    [
        ({"settling_time": 2.1, "overshoot": "17%", "steady_state_error": 1e-6}, None),
        ({"settling_time": {"position": 1.9}}, "position takes 2.0"),
        ({"overshoot": "position=0.15"}, "position overshoots by 16."),
    ],
)
def test_a_specification_is_held_to(specification, story):
    mass = plant_of(
        lambda x, u: [x[1], u[0]], [1, 0], 50, dt=0.002, max_steps=1000,
        states=["position [m]", "speed [m/s]"], tracked=[0],
    )  # fmt: skip
    result = slc.check_stability(lambda x: -16 * x[0] - 4 * x[1], mass, **FEW | specification)
    assert result.stable == (story is None)
    assert (story or "") in " ".join(result.reasons)


def test_ripple_limits_noise_and_accepts_a_thermostat():
    def noisy():
        return ActionNoise(linear(0.0, max_steps=200)(), 0.01)

    assert slc.check_stability(idle, noisy, ripple=0.1).stable
    assert not slc.check_stability(idle, noisy, ripple=0.02).stable
    relay = partial(
        slc.check_stability, lambda x: 1.0 * (x < 200), oven, steady_state_error=3, **FEW
    )
    assert relay(ripple=10).verdict == "not stable"
    assert relay(ripple=10, use_eigenvalues=False).stable
    assert relay(ripple=1, use_eigenvalues=False).verdict == "not stable"


class Sine(gym.Env):
    """x' = x + u is to follow a sine, which it sees a step ahead."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-2, 2, (1,), np.float64)

    def __init__(self, tells):
        self.tells = tells

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-2, 2), 0
        return np.array([self.x, np.sin(0.2)]), {}

    def step(self, action):
        self.x, self.t = self.x + action[0], self.t + 1
        now, ahead = np.sin(0.2 * self.t), np.sin(0.2 * self.t + 0.2)
        info = {"state_of_interest": self.x, "reference": now} if self.tells else {}
        return np.array([self.x, ahead]), -((self.x - now) ** 2), False, self.t == 200, info


@pytest.mark.parametrize("tells", [True, False])
@pytest.mark.parametrize(
    ("gain", "bias", "stable"), [(0.9, 0, True), (0.2, 0, False), (1, 0.2, False), (2.5, 0, False)]
)
def test_following_a_sine(tells, gain, bias, stable):
    result = slc.check_stability(lambda x: gain * (x[1] - x[0]) + bias, Sine(tells), **FEW)
    assert result.verdict == ("stable" if stable else "not stable")


def test_the_oscillator_is_judged_by_how_well_it_follows():
    def control(obs, gain):
        m, p, reference = obs[0], obs[3], obs[6]
        push = gain * ((0.06 * reference + 0.5 * (reference - p)) / 0.16 - m) + 0.16 * m
        return [(push - 1.6 / (1 + obs[5] ** 2)) / 5, 0, 0.2]

    check = partial(slc.check_stability, env="slc/Oscillator-v1", steps=800, **FEW)
    assert check(partial(control, gain=0.7)).stable
    assert "p1 follows its reference with an error" in " ".join(
        check(partial(control, gain=0.003)).reasons
    )


def test_memory_does_not_grow_with_the_steps():
    lqr, peaks = linear(rotation(0.9, 9), R=1)().lqr(), []
    for steps in (512, 512, 4096):
        tracemalloc.start()
        assert slc.check_stability(lqr, steps=steps, **FEW).stable
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_random_linear_loops_against_their_eigenvalues_and_resting_points():
    counts = tally(range(500), episodes=2, max_failure_rate=0.3, confidence=0.5)
    for form in ("equations", "simulator"):
        sound = [
            counts[form, "sound", verdict] for verdict in ("stable", "not shown", "not stable")
        ]
        assert counts[form, "unstable", "stable"] == counts[form, "offset", "stable"] == 0
        assert sound[2] == 0
        assert sound[0] >= 0.95 * sum(sound) > 150


def two_tanks(load, **keywords):
    """The second level has no weight in the cost."""
    shape = {"dt": 0.1, "max_steps": 40, "states": ["p", "h"], "Q": [1, 0]}
    shape |= {"action_bounds": ([-9, -9], [9, 9])}
    return plant_of(lambda t, x, u: [u[0] + load(t), u[1]], [1, 1], **shape | keywords)


@pytest.mark.parametrize("load", [lambda t: 0.1 * (1 < t < 2), lambda t: 0.1 * np.exp(-2 * t)])
def test_a_plant_that_uses_the_time_is_judged_on_its_states(load):
    plant = two_tanks(load)
    assert slc.check_stability(lambda x: -3 * x, plant, settling_time={"h": 2}, **FEW).stable
    parked = slc.check_stability(lambda x: -3 * (x - [0, 0.5]), plant, **FEW)
    assert parked.verdict == "not stable"
    assert parked.offset["h"] == pytest.approx(0.5, abs=1e-3)


def test_a_bounded_response_to_a_sine_is_an_oscillation():
    plant = two_tanks(lambda t: 0.5 * np.sin(t), max_steps=100)
    result = slc.check_stability(lambda x: -3 * x, plant, **FEW)
    assert (result.faults["oscillating"], result.faults["drifting"]) == (8, 0)
    limits = {"ripple": {"p": 0.4}, "steady_state_error": {"p": 0.2}}
    assert slc.check_stability(lambda x: -3 * x, plant, **FEW | limits).stable


@pytest.mark.parametrize(
    ("dynamics", "name", "reason"),
    [
        (lambda x, u: u, "a [deg]", "its unit is deg"),
        (lambda x, u: u, "a [rev]", "its unit is rev"),
        (lambda x, u: u + np.sin(np.radians(x)), "a", "differ after that turn"),
        (lambda x, u: u - 0.1 * x, "a [rad]", "differ after that turn"),
    ],
)
def test_an_angle_whose_turn_is_not_two_pi_is_refused(dynamics, name, reason):
    with pytest.raises(slc.SlcError, match=reason):
        plant_of(dynamics, states=[name], angles=["a"])()


def test_a_bare_overshoot_that_fails_on_a_speed_says_what_to_do():
    plant = plant_of(lambda x, u: [x[1], u[0]], [1, 1], 9, dt=0.1, states=["p", "v"])
    result = slc.check_stability(lambda x: -2 * x[:1] - 4 * x[1:], plant, overshoot="10%")
    assert "Name those that you mean, as in p=10%" in " ".join(result.reasons)
