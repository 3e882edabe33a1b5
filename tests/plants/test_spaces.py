"""Seeded properties over random spaces and bounds."""

import numpy as np
import pytest
from gymnasium import spaces

import slc
from slc.plants.spaces import flatten, flatten_batch, from_json, to_json
from tests.conftest import MODEL_FREE
from tests.plants.probes import Probe, phi_for
from tests.short_runs import short_run


def random_box(rng, kind):
    shape = [(), (1,), (3,), (2, 2)][kind % 4]
    dtype = [np.float32, np.float64, np.int32, np.uint8, np.int64][kind % 5]
    if np.issubdtype(dtype, np.integer):
        low, width = rng.integers(0, 100, shape), rng.integers(1, 9, shape)
    else:
        width = 10 ** rng.uniform(-3, 5, shape)
        low = width * rng.uniform(-100, 100, shape)
    high = low + width * (rng.random(shape) > 0.1)
    return spaces.Box(np.array(low, dtype), np.array(high, dtype), shape, dtype)


def random_space(rng, depth=2):
    match rng.integers(4 if depth == 0 else 7):
        case 0:
            return random_box(rng, rng.integers(20))
        case 1:
            return spaces.Discrete(rng.integers(1, 5), start=rng.integers(-2, 3))
        case 2:
            return spaces.MultiDiscrete(rng.integers(1, 4, 2))
        case 3:
            return spaces.MultiBinary(int(rng.integers(1, 4)))
        case 4:
            return spaces.Tuple([random_space(rng, depth - 1) for _ in range(2)])
    return spaces.Dict(
        [(key, random_space(rng, depth - 1)) for key in rng.permutation(3).astype(str).tolist()]
    )


def test_flattening_agrees_with_gymnasium_and_survives_json():
    for seed in range(200):
        space = random_space(np.random.default_rng(seed))
        space.seed(seed)
        samples, stored = [space.sample() for _ in range(3)], from_json(to_json(space))
        expected = [spaces.flatten(space, sample) for sample in samples]
        assert to_json(stored) == to_json(space)
        np.testing.assert_array_equal([flatten(stored, sample) for sample in samples], expected)
        for given, rows, single in ((samples, expected, False), (samples[0], expected[:1], True)):
            np.testing.assert_array_equal(flatten_batch(stored, given)[0], rows)
            assert flatten_batch(stored, given)[1] == single


def test_the_order_of_an_observations_keys_does_not_matter():
    space = spaces.Dict([("b", spaces.Box(0, 9, ())), ("a", spaces.Discrete(2))])
    assert flatten(space, {"a": 1, "b": 7}).tolist() == [7, 0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_any_spaces_train_within_bounds_and_load_unchanged(seed):
    algo = MODEL_FREE[(seed + seed // 5) % 5]
    rng = np.random.default_rng(seed)
    observations, actions = random_space(rng), random_box(rng, seed)
    # The probe asserts that each action of training is in its space.
    run = short_run(algo, env=Probe(observations, actions), steps=100, **phi_for(algo))
    loaded, samples = slc.load(run.dir), [observations.sample() for _ in range(10)]
    for obs in samples:
        assert actions.contains(run.agent.act(obs))
        assert actions.contains(run.agent.act(obs, deterministic=False))
        np.testing.assert_array_equal(loaded.act(obs), run.agent.act(obs))
    assert loaded.act(samples).shape == (10, *actions.shape)
