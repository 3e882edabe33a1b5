import json
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from scipy import linalg, stats

import slc
from slc.plants.disturbances import ObservationNoise
from tests.analysis.loops import Halving, idle, linear, rotation
from tests.short_runs import short_run

CARTPOLE = "slc/CartPoleCost-v1"


def test_scalar_lqr_matches_the_closed_form():
    # x' = x + u with Q = R = 1: P is the golden ratio, and the loop is x' = x / P².
    # L falls by P x₀², and the costs, taken after each step, add up to (P - 1) x₀².
    golden = (1 + 5**0.5) / 2
    plant = linear(1.0, R=1)
    result = slc.check_stability(plant().lqr(), plant, lyapunov=lambda x: golden * x[0] ** 2)
    assert result.stable
    assert result.alpha3 == pytest.approx(golden / (golden - 1))
    assert result.alpha3_bound == pytest.approx(result.alpha3)
    assert result.decay_rate == pytest.approx(golden**-4)
    assert result.closed_loop.eigenvalues == pytest.approx([golden**-2])
    assert result.failure_bound == pytest.approx(1 - 0.05**0.01)


def test_two_state_lqr_matches_the_closed_form():
    A, B = np.array([[1.1, 0], [0.3, 1]]), np.array([[1.0], [0]])
    P = linalg.solve_discrete_are(A, B, np.eye(2), np.eye(1))
    poles = np.linalg.eigvals(A - B @ np.linalg.solve(1 + B.T @ P @ B, B.T @ P @ A))
    plant = linear(A, R=1)
    result = slc.check_stability(plant().lqr(), plant, 400, lyapunov="lqr")
    exact = np.trace(P) / np.trace(P - np.eye(2))  # the starts' covariance is a multiple of I
    assert result.alpha3 == pytest.approx(exact, rel=0.01)
    assert 0.98 * exact < result.alpha3_bound < result.alpha3
    assert result.decay_rate == pytest.approx(np.abs(poles).max() ** 2, rel=0.01)


def test_clipped_lqr_on_the_cart_pole_passes_without_a_lyapunov_function():
    lqr = slc.plants.CartPoleCost().lqr()
    result = slc.check_stability(lambda x: lqr(x), CARTPOLE)
    assert result.stable
    assert (result.steps, result.alpha3) == (500, None)
    assert "not a proof" in str(result)


def test_default_latc_on_pendulum_passes():
    result = slc.check_stability(slc.run("latc", "pytorch", seed=0, quiet=True).agent)
    assert result.stable, str(result)
    assert result.lyapunov == "the critic L"
    assert 0 < result.alpha3_bound < result.alpha3


def test_an_untrained_policy_fails():
    assert slc.check_stability(short_run(steps=1).agent).verdict == "not stable"


def creeping():
    """The second state is at 0.05 when the episode ends, and slowing, on its way to 0.09."""
    return slc.Plant(
        lambda x, u: [x[0] / 2, 0.984 * x[1] + 0.016 * 0.09],
        dt=1,
        discrete=True,
        action_bounds=(-1, 1),
        start_bounds=([-1, 0], [1, 0]),
        Q=1,
        R=0,
        max_steps=25,
    )


def hold_hanging(obs):
    return -2 * obs[2]


@pytest.mark.parametrize(
    ("controller", "plant", "fault"),
    [
        pytest.param(idle, CARTPOLE, "terminated", id="zero action"),
        pytest.param(hold_hanging, "Pendulum-v1", "offset", id="held hanging"),
        pytest.param(lambda x: 0.1, linear(0.5), "offset", id="offset"),
        pytest.param(lambda x: -0.3 * np.sign(x), linear(0.5), "oscillating", id="limit cycle"),
        pytest.param(idle, linear(rotation(1, 12)), "oscillating", id="undamped"),
        pytest.param(idle, linear(1.001), "drifting", id="slow divergence"),
        pytest.param(idle, linear(np.diag([0.5, 1.001]), Q=[1, 0]), "drifting", id="free of cost"),
        pytest.param(idle, creeping, "offset", id="slowly towards a large offset"),
        pytest.param(idle, linear(1e8), "terminated", id="overflow"),
    ],
)
def test_unstable_loops_fail(controller, plant, fault):
    result = slc.check_stability(controller, plant, 60)
    assert result.verdict == "not stable"
    assert not result
    assert result.faults[fault] > 30
    json.dumps(result.as_dict(), allow_nan=False)


def test_a_falling_lyapunov_function_does_not_excuse_an_offset():
    result = slc.check_stability(lambda x: 0.1, linear(0.5), lyapunov=lambda x: x[:, 0] ** 2)
    assert result.alpha3_bound > 0
    assert not result.stable


def test_an_offset_fails_unless_the_user_accepts_it():
    result = slc.check_stability(lambda x: 0.02, linear(0.5))
    assert result.verdict == "not stable"
    assert result.offset == pytest.approx({"x[0]": 0.04})
    assert result.final_cost == pytest.approx(0.04**2)
    accepting = partial(slc.check_stability, lambda x: 0.02, linear(0.5), steady_state_error=0.05)
    assert accepting().stable
    assert not accepting(cost_tolerance=0.001).stable


def test_failing_from_a_tenth_of_the_starts_fails():
    plant = linear(1.25, action_bounds=(-0.225, 0.225), limits=(-2, 2), max_steps=50)  # holds ±0.9
    result = slc.check_stability(lambda x: -1.25 * x, plant, 300)
    beyond = [i for i in range(300) if abs(plant().reset(seed=i)[0]) > 0.9]
    assert result.bad_episodes == beyond
    assert result.verdict == "not stable"


def test_a_small_limit_cycle_about_an_unstable_equilibrium_fails():
    def chatter(x):
        return np.clip(-3 * x, -0.01, 0.01)

    result = slc.check_stability(chatter, linear(0.5))
    assert (result.failure_rate, result.verdict) == (1, "not stable")
    assert result.closed_loop.eigenvalues == pytest.approx([-2.5])
    assert slc.check_stability(chatter, linear(0.5), use_eigenvalues=False).stable


def test_stable_comes_out_no_more_often_than_the_confidence_allows():
    plant = Halving(doomed=0.051)
    passes = sum(
        slc.check_stability(idle, plant, seed=100 * repeat, steps=10, max_failure_rate=0.05).stable
        for repeat in range(200)
    )
    assert passes <= 0.05 * 200
    expected = stats.binom.cdf(1, 100, 0.051)  # one bad episode in 100 still passes
    assert stats.binomtest(passes, 200, expected).pvalue > 0.01


def test_too_few_episodes_show_nothing():
    verdicts = [slc.check_stability(idle, linear(0.5), n).verdict for n in (1, 58, 59)]
    assert verdicts == ["not shown", "not shown", "stable"]


def test_a_function_that_does_not_fall_withholds_the_verdict():
    for lyapunov in (lambda x: 2 - x[0] ** 2, lambda x: 1.0, lambda x: x[0] ** 2 - 5):
        assert slc.check_stability(idle, linear(0.5), lyapunov=lyapunov).verdict == "not shown"


def test_a_crash_is_no_lyapunov_decrease():
    result = slc.check_stability(idle, partial(Halving, doomed=1), lyapunov=lambda x: x[0] ** 2)
    assert result.alpha3 == 0


def test_termination_is_failure_unless_it_is_the_goal():
    plant = partial(Halving, doomed=1)
    assert slc.check_stability(idle, plant).verdict == "not stable"
    assert slc.check_stability(idle, plant, ends_at_goal=True).stable


def test_a_negative_cost_gets_no_verdict():
    plant = partial(Halving, sign=1)
    result = slc.check_stability(idle, plant, steps=20)
    assert result.verdict == "not shown"
    assert "opt_type" in result.reasons[0]
    assert slc.check_stability(idle, plant, steps=20, opt_type="minimise").stable


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_a_plant_at_rest_needs_an_absolute_tolerance(noise):
    plant = partial(Halving, start=0, noise=noise)
    result = slc.check_stability(idle, plant, steps=200)
    assert not result.stable
    assert "cost_tolerance" in str(result)
    assert slc.check_stability(idle, plant, steps=200, cost_tolerance=0.05).stable


def test_a_clock_may_drift_if_the_user_says_so():
    def plant():
        return gym.wrappers.TimeAwareObservation(gym.wrappers.TimeLimit(Halving(), 20))

    assert slc.check_stability(idle, plant).faults["drifting"] == 100
    assert slc.check_stability(idle, plant, may_drift=[1]).stable


def test_a_users_plant_keeps_its_time_limit():
    plant = gym.wrappers.TimeLimit(Halving(), 20)
    assert slc.check_stability(idle, plant, 2).steps == 40
    assert slc.evaluate(idle, plant, 1).lengths.tolist() == [20]


def test_each_algorithm_brings_its_own_lyapunov_function(algo):
    agent = short_run(algo).agent
    result = slc.check_stability(agent, episodes=1, seed=3)
    names = {"lac": "the critic L", "latc": "the critic L", "ppo_phi": "Φ"}
    assert result.lyapunov == names.get(algo)
    if result.lyapunov:
        # Han's sum, step by step.
        value = (lambda obs: agent.value_parts(obs).phi) if algo == "ppo_phi" else agent.value
        env, change, cost = gym.make("Pendulum-v1"), 0.0, 0.0
        obs = env.reset(seed=3)[0]
        for _ in range(100):
            after, reward, *_ = env.step(agent.act(obs))
            obs, change, cost = after, change + value(after) - value(obs), cost - reward
        assert result.alpha3 == pytest.approx(-change / cost, rel=1e-3)


def test_a_maximising_critic_makes_no_claim():
    result = slc.check_stability(short_run(opt_type="maximize").agent, episodes=2)
    assert (result.lyapunov, result.alpha3) == (None, None)
    assert "maximize" in str(result)


def test_the_episodes_that_picked_a_policy_cannot_certify_it():
    agent = short_run(steps=1).agent
    with pytest.raises(slc.SlcError, match="picked this policy"):
        slc.check_stability(agent, seed=agent.config.first_seed("test") - 5)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"confidence": 95}, "confidence"),
        ({"confidance": 0.9}, "Did you mean 'confidence'"),
        ({"cost_tolerance": float("nan")}, "cost_tolerance"),
        ({"steps": 10**9}, "steps"),
        ({"may_drift": [1]}, "may_drift"),
        ({"lyapunov": lambda x: [1, 2]}, "lyapunov"),
    ],
)
def test_bad_criteria_are_named(keywords, message):
    with pytest.raises(slc.SlcError, match=message):
        slc.check_stability(idle, linear(0.5), **keywords)


def integrator(dynamics=lambda x, u: u, start=1.0, reach=0.5):
    bounds = {"action_bounds": (-reach, reach), "start_bounds": (-np.array(start), start)}
    return slc.Plant(dynamics, dt=0.1, max_steps=100, Q=1, R=1e-3, **bounds)


def test_chattering_between_the_actuators_limits_is_not_stable():
    result = slc.check_stability(lambda x: -30 * x, integrator, episodes=60)
    assert result.closed_loop.eigenvalues == pytest.approx([1 - 0.1 * 30])
    assert result.verdict == "not stable"


def test_sensor_noise_does_not_hide_a_slow_divergence():
    def plant():
        leaking = integrator(lambda x, u: [u[0], 0.02 * x[1]], [1, 0.05], reach=2)
        return ObservationNoise(leaking, 0.003)

    result = slc.check_stability(lambda x: [-x[0]], plant, episodes=20)
    assert result.faults["drifting"] == 20


def test_a_method_of_a_controller_with_memory_is_reset_like_the_controller():
    class Pi:
        def reset(self):
            self.sum = 0.0

        def control(self, x):
            self.sum += 0.1 * x
            return -2 * x - self.sum

    result = slc.check_stability(Pi().control, integrator, episodes=60)
    assert result.stable
    # x' = x + 0.1 u, u = -2.1 x - sum, sum' = sum + 0.1 x
    expected = np.linalg.eigvals([[0.79, -0.1], [0.1, 1]])
    assert np.sort(result.closed_loop.eigenvalues) == pytest.approx(np.sort(expected))


def test_a_reward_for_arriving_is_no_obstacle():
    check = partial(slc.check_stability, lambda obs: np.sign(obs[1:] + 1e-9), episodes=60)
    assert check("MountainCarContinuous-v0", ends_at_goal=True).stable
