"""Plants that break other libraries, through whole runs."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Text
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward

import slc
from slc.errors import PlantError
from tests.plants.probes import Factory, Probe, at_step, phi_for
from tests.short_runs import short_run


def train(algo, env, **keywords):
    return short_run(algo, env=env, **phi_for(algo) | keywords)


def assert_same_weights(first, second, atol=0.0):
    for name, weight in first.agent.weights.items():
        np.testing.assert_allclose(second.agent.weights[name], weight, rtol=0, atol=atol)


class Recycling(gym.Wrapper):
    """Returns one array again and again, and scribbles on the action."""

    def reset(self, **keywords):
        self.array, info = self.env.reset(**keywords)
        return self.array, info

    def step(self, action):
        self.array[:], *rest = self.env.step(action)
        action[:] = 99
        return self.array, *rest


def test_arrays_changed_in_place_do_not_change_the_run(algo):
    assert_same_weights(train(algo, Probe), train(algo, lambda: Recycling(Probe())))


@pytest.mark.parametrize("wrap", [np.array, lambda r: np.array([r]), np.float32])
def test_a_reward_may_be_an_array(wrap):
    result = slc.evaluate(lambda obs: 0, lambda: TransformReward(Probe(), lambda r: wrap(-2)), 1)
    assert result.returns == [-2000]


def test_actions_fill_uneven_bounds_and_a_pinned_one_stays(algo):
    plant = Probe(actions=Box(np.float32([0, -1, 0.3]), np.float32([5, 3, 0.3])))
    run = train(algo, plant)
    actions = np.array(plant.actions)
    assert (actions[:, 2] == np.float32(0.3)).all()
    assert (actions[:, :2].min(0) < [0.5, -0.6]).all()
    assert (actions[:, :2].max(0) > [4.5, 2.6]).all()
    assert np.isfinite(run.agent.value(np.zeros(2)))


@pytest.mark.parametrize("normalize", [True, False])
def test_squashed_actions_map_onto_the_bounds(normalize):
    actions = Box(np.float32([0, -1]), np.float32([5, 3]))
    folder = train("sac", lambda: Probe(actions=actions), steps=1, normalize=normalize).dir
    for bias, expected in ((-50, [0, -1]), (0, [2.5, 1]), (50, [5, 3])):
        agent = slc.load(folder)
        head = {"pi.mu_layer.weight": np.zeros((2, 16)), "pi.mu_layer.bias": np.full(2, bias)}
        agent = slc.Agent(agent.config, agent.weights | head, agent.scaling, "pytorch")
        assert agent.act([0, 0]).tolist() == expected
        assert agent.module.act(np.zeros(2), deterministic=True).tolist() == expected


@pytest.mark.parametrize("cost_unit", [1e-6, 1e6])
def test_units_do_not_change_what_is_learned(algo, cost_unit):
    def run(gain, shift, force, cost):
        def make():
            return slc.Plant(
                lambda x, u: gain * [(x[1] - shift[1]) / gain[1], u[0] / force, 0],
                dt=0.1,
                action_bounds=(-force, force),
                start_bounds=(shift - gain * [1, 1, 0], shift + gain * [1, 1, 0]),
                cost=lambda x, u: cost * np.sum(((x - shift) / gain) ** 2),
            )

        phi = {"phi": lambda x: cost * (((x - shift) / gain) ** 2).sum(1)} if phi_for(algo) else {}
        agent = train(algo, make, core=None, keep_best=False, **phi).agent
        return agent.act(shift + gain * np.array([[0.5, -0.5, 0], [-1, 0.2, 0]])) / force

    tidy = run(np.ones(3), np.zeros(3), 1.0, 1.0)
    odd = run(np.array([1e3, 1e-3, 1]), np.array([3e5, 1e-3, 7]), 1e4, cost_unit)
    np.testing.assert_allclose(odd, tidy, atol=5e-3)


class Repeating(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.parametrize(
    ("make", "max_ep_len", "length"),
    [
        (Probe, None, 1000),
        (lambda: RecordEpisodeStatistics(TimeLimit(Probe(), 7)), None, 7),
        (lambda: RecordEpisodeStatistics(TimeLimit(Probe(), 7)), 30, 30),
        (lambda: TimeLimit(Repeating(TimeLimit(Probe(), 40)), 10), None, 10),
        (lambda: Repeating(TimeLimit(Probe(), 40)), 30, 30),
    ],
)
def test_episodes_end_at_the_time_limit(make, max_ep_len, length):
    run = train("latc", make, max_ep_len=max_ep_len, steps=1)
    assert run.history["AverageTestEpLen"] == [length]
    assert slc.evaluate(run.agent, episodes=1).lengths == [length]


def test_an_instance_is_left_open_with_its_own_time_limit(algo):
    plant = TimeLimit(Probe(), 7)
    train(algo, plant)
    assert not plant.unwrapped.closed
    assert slc.evaluate(lambda obs: 0, plant, episodes=1).lengths == [7]


class OldReset(Probe):
    def reset(self):
        return np.zeros(2)


def four_values(plant, result):
    return result[:3] + result[4:]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Probe(actions=Dict(a=Discrete(3))), r"Discrete\(3\).*ActionWrapper"),
        (lambda: Probe(actions=MultiBinary(9)), "512 combinations, and the limit is 256"),
        (lambda: Probe(actions=MultiBinary(5000)), "over a trillion combinations"),
        (lambda: gym.wrappers.NormalizeObservation(Probe()), "slc scales .* by itself"),
        (lambda: TimeLimit(gym.wrappers.NormalizeReward(Probe()), 5), "NormalizeReward scales"),
        (lambda: Probe(actions=Box(0, np.float32([1, np.inf]))), "upper bound of action 1 is inf"),
        (lambda: Probe(actions=Box(np.finfo("f").min, 0, (1,))), "lower bound of action 0 is inf"),
        (lambda: Probe(Text(4)), "no fixed size"),
        (lambda: Probe(spoil=four_values), "old Gym API"),
        (lambda: TimeLimit(Probe(spoil=four_values), 5), "old Gym API"),
        (OldReset, "old Gym API"),
        (lambda: Probe(spoil=at_step(1, 0, np.zeros(3))), "observation of 3 numbers"),
        (lambda: None, "should be a gymnasium.Env"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        ("Pendulu-v1", "Did you mean"),
        ("Oscillator-v1", "slc/Oscillator-v1"),
        ("nowhere:Plant-v0", "Could not import 'nowhere'"),
        (lambda: gym.make("stable_gym:Oscillator-v1"), "slc/Oscillator-v1"),
    ],
)
def test_an_unusable_plant_is_refused_by_name(algo, make, message):
    with pytest.raises(PlantError, match=message):
        train(algo, make)


def test_a_plants_own_unpacking_error_is_not_blamed_on_the_old_api():
    def spoil(plant, result):
        _, _, _, _, _ = range(4)

    with pytest.raises(PlantError, match=r"failed in step: ValueError.*test_adapter\.py"):
        train("sac", lambda: Probe(spoil=spoil))


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (0, {"speed": np.array([0, np.nan])}, r"nan as observation\['speed'\]\[1\]"),
        (1, -np.inf, "-inf as reward"),
        (0, RuntimeError("solver failed"), "RuntimeError: solver failed"),
    ],
)
def test_a_misbehaving_plant_stops_the_run_and_it_resumes(algo, index, value, message):
    space = Dict(speed=Box(-1, 1, (2,)))
    factory = Factory(observations=space, spoil=at_step(130, index, value))
    with pytest.raises(PlantError, match=rf"(?s){message}.*step 130.*slc\.resume"):
        train(algo, factory, out="run")
    assert all(plant.closed for plant in factory.made)
    run = slc.resume("run", env=lambda: Probe(space), **phi_for(algo))
    assert run.history["TotalEnvInteracts"].tolist() == [100, 200]
    assert all(np.isfinite(column).all() for column in run.replay_buffer.columns.values())


@pytest.mark.parametrize("algo", ["lac", "latc"])
def test_a_negative_cost_stops_a_lyapunov_critic_and_names_the_ways_out(algo):
    def make():
        return Probe(spoil=at_step(3, 1, 0.83))

    with pytest.raises(PlantError, match=r'(?s)reward of \+0.83 at step 3.*"minimize".*"maximize"'):
        train(algo, make, out="run")
    with pytest.raises(PlantError, match=r"(?s)a cost of -.*opt_type=None"):
        train(algo, make, opt_type="minimise")
    assert train(algo, make, opt_type="maximize", out="run").history["Epoch"][-1] == 2


def test_a_cost_trains_like_its_negative_as_a_reward(algo):
    reward = train(algo, Probe, termination="failure")
    cost = train(algo, lambda: TransformReward(Probe(), np.negative), opt_type="minimize")
    assert_same_weights(reward, cost)


@pytest.mark.parametrize("opt_type", [None, "minimize", "maximize"])
def test_a_bundled_plants_sign_is_known_whatever_opt_type_says(opt_type):
    run = train("sac", "stable_gym:Oscillator-v1", opt_type=opt_type, steps=5)
    assert (run.replay_buffer.since(0)["cost"] > 0).all()


def test_failing_does_not_pay_on_a_plant_with_no_penalty(algo):
    def cliff():
        """Every step costs something, and one hard push to the right ends the episode."""
        return slc.Plant(
            lambda x, u: u,
            discrete=True,
            dt=1,
            action_bounds=(-1, 1),
            start_bounds=(-0.1, 0.1),
            limits=(-np.inf, 0.3),
            cost=lambda x, u: 1 + 0.2 * (u - 0.6) ** 2,
        )

    def crashes(**keywords):
        fast = {"steps": 600, "gamma": 0.8, "lr_a": 5e-3, "lr_c": 1e-2, "keep_best": False}
        fast |= {} if "ppo" in algo else {"steps_per_update": 15, "polyak": 0.98, "alpha": 0.1}
        run = train(algo, cliff, core=None, **fast | keywords)
        return slc.evaluate(run.agent).terminated.mean()

    assert crashes(termination="neutral") == 1
    assert crashes() == 0
