import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import slc
from slc.errors import PlantError
from tests.plants.probes import Factory, Probe, at_step, phi_for
from tests.short_runs import short_run

ROOT = Path(__file__).parents[2]
CART_POLE = "slc/CartPoleCost-v1"


def assert_same_experience(first, second):
    for name, column in first.replay_buffer.since(0).items():
        np.testing.assert_array_equal(second.replay_buffer.since(0)[name], column)


def test_each_transition_of_several_plants_is_one_step_of_one_plant(algo):
    run = short_run(algo, env=CART_POLE, num_envs=3, max_ep_len=12, core=None)
    rows, plant = run.replay_buffer.since(0), slc.plants.CartPoleCost()
    ended = rows["terminated"] | rows["truncated"]
    assert ended.any()
    for at in np.ndindex(ended.shape):
        plant.reset(options={"state": rows["obs"][at]})
        obs, reward, terminated, *_ = plant.step(20 * rows["action"][at])
        np.testing.assert_allclose(rows["next_obs"][at], obs, atol=1e-6)
        assert (rows["cost"][at], rows["terminated"][at]) == (pytest.approx(-reward), terminated)
    np.testing.assert_array_equal((rows["obs"][1:] != rows["next_obs"][:-1]).any(-1), ended[:-1])
    np.testing.assert_array_equal(rows["episode"][1:] != rows["episode"][:-1], ended[:-1])
    assert len(np.unique(rows["obs"][0], axis=0)) == 3


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_in_any_autoreset_mode_gives_the_same_run(mode):
    envs = SyncVectorEnv([lambda: gym.make(CART_POLE)] * 2, autoreset_mode=mode)
    assert_same_experience(short_run(env=envs), short_run(env=CART_POLE, num_envs=2))


def test_several_plants_need_a_function_that_makes_new_ones():
    one, other = Probe(), Probe()
    for env in (one, lambda: one, SyncVectorEnv([lambda: one, lambda: other])):
        with pytest.raises(PlantError, match="new plant at each call"):
            short_run(env=env, num_envs=2)


def test_every_plant_is_closed(algo):
    factory = Factory()
    short_run(algo, env=factory, num_envs=3, **phi_for(algo))
    assert all(plant.closed for plant in factory.made)


@pytest.mark.parametrize("algo", ["latc", "ppo"])
def test_spawned_workers_give_the_same_run_as_one_process(algo):
    parent = os.getpid()

    def make():
        assert os.getpid() == parent or "torch" not in sys.modules, "forked"
        return gym.make(CART_POLE)

    here = short_run(algo, env=make, num_envs=2)
    assert_same_experience(here, short_run(algo, env=make, num_envs=2, vectorization_mode="async"))
    assert not multiprocessing.active_children()


def die(plant, result):
    if len(plant.actions) == 9 and multiprocessing.parent_process():
        os._exit(1)


@pytest.mark.parametrize(
    ("spoil", "message"), [(at_step(9, 1, np.nan), "nan as reward"), (die, "process died")]
)
def test_a_fault_in_a_worker_is_reported_and_progress_saved(spoil, message):
    with pytest.raises(PlantError, match=f"(?s){message}.*step 17 .*Progress is saved"):
        short_run(env=lambda: Probe(spoil=spoil), num_envs=2, vectorization_mode="async")
    assert not multiprocessing.active_children()


def test_a_worker_that_cannot_make_its_plant_ends_the_others():
    def make():
        if multiprocessing.parent_process():
            os.mkdir("the_only_licence")
        return Probe()

    with pytest.raises(PlantError, match="did not start"):
        short_run(env=make, num_envs=2, vectorization_mode="async")
    assert not multiprocessing.active_children()


def test_a_function_that_cannot_reach_a_worker_is_named():
    lock = threading.Lock()
    with pytest.raises(PlantError, match=r"cannot be sent to a worker.*lock"):
        short_run(env=lambda: lock and Probe(), vectorization_mode="async")


def test_workers_close_their_plants():
    class Tidy(Probe):
        def close(self):
            Path(f"closed_{os.getpid()}").touch()

    short_run(env=Tidy, num_envs=2, vectorization_mode="async", steps=2)
    assert len(list(Path().glob("closed_*"))) == 3


def python(*arguments):
    # -P keeps the current folder off the path, as it is for an installed command.
    command, environment = (
        [sys.executable, "-P", *arguments],
        os.environ | {"PYTHONPATH": str(ROOT)},
    )
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_the_command_and_its_workers_find_a_plant_in_the_current_folder():
    shutil.copy(ROOT / "examples" / "my_plant.py", ".")
    flags = "--env my_plant:Plant-v0 --num-envs 2 --vectorization-mode async --steps 10 --out run"
    result = python("-m", "slc", "train", "ppo", "--backend", "pytorch", *flags.split())
    assert result.returncode == 0, result.stderr
    assert slc.load("run").config.env == "my_plant:Plant-v0"


def test_a_script_without_a_main_guard_is_told_to_add_one():
    Path("script.py").write_text(
        "import slc\nslc.run('sac', 'pytorch', vectorization_mode='async')"
    )
    assert '__name__ == "__main__"' in python("script.py").stderr.splitlines()[-1]
