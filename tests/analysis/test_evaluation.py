import gymnasium as gym
import numpy as np
import pytest

import slc
from tests.analysis.loops import Halving, idle, linear
from tests.short_runs import short_run


def test_batched_episodes_match_a_plain_loop():
    agent = short_run().agent
    env, expected = gym.make("Pendulum-v1", max_episode_steps=50), []
    for seed in range(7, 32):
        obs, total = env.reset(seed=seed)[0], 0.0
        for _ in range(50):
            obs, reward, *_ = env.step(agent.act(obs))
            total += reward
        expected.append(total)
    result = slc.evaluate(agent, episodes=25, seed=7)
    np.testing.assert_allclose(result.returns, expected, rtol=1e-4)
    assert result.lengths.tolist() == [50] * 25


def test_return_is_the_geometric_sum():
    result = slc.evaluate(idle, linear(0.5, start_bounds=(2, 2)), episodes=1)
    assert result.returns == pytest.approx([-4 / 3])


def test_episodes_of_unequal_length_keep_their_order():
    def plant():
        return gym.wrappers.TimeLimit(Halving(doomed=0.5), 6)

    together = slc.evaluate(idle, plant, episodes=30)
    alone = [slc.evaluate(idle, plant, episodes=1, seed=i).returns[0] for i in range(30)]
    assert together.returns.tolist() == alone
    assert 0 < together.terminated.sum() < 30
    assert together.lengths.tolist() == np.where(together.terminated, 2, 6).tolist()


def test_a_controller_with_memory_is_reset_and_never_interleaved():
    class Counter(list):
        def reset(self):
            self.append(0)

        def __call__(self, obs):
            self[-1] += 1
            return 0.0

    slc.evaluate(counter := Counter(), linear(0.5), episodes=3)
    assert counter == [25, 25, 25]


def test_a_plant_with_no_time_limit_still_ends():
    assert slc.evaluate(idle, Halving, episodes=1).lengths.tolist() == [1000]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((idle,), "Pass env"),
        (("runs/a", Halving), "slc.load"),
        ((idle, Halving, 0), "episodes"),
        ((idle, Halving, 10**9), "episodes"),
        ((idle, Halving, 1, -1), "seed"),
        ((lambda obs: [0, 0], Halving), "takes 1 finite"),
        ((lambda obs: "up", Halving), "returned 'up'"),
        ((lambda obs: np.nan, Halving), "takes 1 finite"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(slc.SlcError, match=message):
        slc.evaluate(*arguments)
