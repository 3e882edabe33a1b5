"""Real sweeps, on the pool and on a private Ray instance."""

import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
import yaml
from numpy.testing import assert_allclose

import slc
from slc.experiments import ray_cluster, sweep
from slc.experiments.mailbox import Mailbox
from slc.runs.progress import as_columns, read_progress
from tests.short_runs import short_settings

PLANT = '''
import os
from pathlib import Path

import gymnasium as gym
import numpy as np

from lag_physics import DECAY


class Lag(gym.Env):
    """Notes who runs it. Its `fault` strikes in the second epoch."""

    observation_space = gym.spaces.Box(-9, 9, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, notes, fault=None):
        self.notes, self.fault, self.steps = Path(notes), fault, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.notes / f"pid-{os.getpid()}").write_text(f"{os.getenv('OMP_NUM_THREADS')} {__file__}")
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 160 and self.fault:
            print("a plant may print")
            if self.fault == "raise":
                raise RuntimeError("the valve is stuck")
            if self.fault == "always" or not (self.notes / "died").exists():
                (self.notes / "died").touch()
                os._exit(9)
        self.x = DECAY * self.x + 0.1 * action
        return self.x, -float(self.x[0] ** 2), False, False, {}


gym.register("Lag-v0", Lag, max_episode_steps=10)
'''


@pytest.fixture
def grid(tmp_path, monkeypatch):
    Path("lag_plant.py").write_text(PLANT)
    Path("lag_physics.py").write_text("DECAY = 0.5\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield short_settings("latc") | {
        "backend": "pytorch",
        "env": "lag_plant:Lag-v0",
        "env_kwargs": {"notes": str(tmp_path)},
        "max_ep_len": 10,
    }
    for name in ("lag_plant", "lag_physics"):
        sys.modules.pop(name, None)
    gym.registry.pop("Lag-v0", None)


def workers():
    return {int(path.name[4:]): path.read_text().split(" ", 1) for path in Path().glob("pid-*")}


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def log_of(run):
    return as_columns(read_progress(run.dir))


def test_one_worker_takes_all_runs_gives_what_slc_run_gives_and_is_not_needed_again(grid):
    first = sweep(grid, seed=[0, 1], workers=1)
    assert len(workers()) == 1
    assert not any(map(alive, workers()))
    times = {path: path.stat().st_mtime_ns for path in first.dir.glob("*/*/*")}
    assert sweep(grid, seed=[0, 1]).results == first.results
    assert times == {path: path.stat().st_mtime_ns for path in times}

    alone = slc.run(**grid | {"seed": 1})
    score = slc.evaluate(alone.agent, episodes=20).returns.mean()
    result = first.results[first.runs[1].dir]
    assert result.score == pytest.approx(score, rel=1e-4)
    assert result.stable == slc.check_stability(alone.agent).stable
    assert first.summary[0].finished == 2


def test_failures_and_deaths_cost_no_other_run(grid):
    faults = {"fault": "raise once always"}
    with pytest.warns(UserWarning, match="2 of 3 runs failed"):
        done = sweep(grid, env_kwargs=faults, workers=2, steps=400, out="a")
    raised, once, always = done.runs
    assert "the valve is stuck" in done.failures[raised.dir]
    assert "the valve is stuck" in (raised.dir / "error.txt").read_text()
    assert [row.finished for row in done.summary] == [0, 1, 0]
    assert list(log_of(once)["TotalEnvInteracts"]) == [100, 200, 300, 400]
    assert "died 3 times" in done.failures[always.dir]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_saves_leaves_no_process_and_resumes(grid, number):
    grid |= {"steps": 1000, "steps_per_update": 25, "out": "s"}
    Path("x.yml").write_text(yaml.safe_dump(grid))
    # A background job inherits a deaf ear for Ctrl-C.
    listen = "import signal; signal.signal(2, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{listen}; import slc.cli; slc.cli.main()", "sweep", "x.yml"]
    (run,) = sweep("x.yml", dry_run=True).runs
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not ((run.dir / "progress.csv").exists() and read_progress(run.dir)):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        said = process.stderr.read()  # the workers hold this pipe until they end
    while number == signal.SIGKILL and any(map(alive, workers())):
        time.sleep(0.02)
    assert not any(map(alive, workers()))
    assert not (run.dir / "result.json").exists()
    assert "Traceback" not in said
    if number == signal.SIGINT:
        assert process.returncode == 130
        assert "same sweep again" in said
        before = log_of(run)["Time"]
        assert sweep("x.yml").results[run.dir].steps == 1000
        assert list(log_of(run)["Time"][: len(before)]) == list(before)


def test_ray_gives_the_pools_results_from_code_and_files_that_travel(grid, tmp_path):
    grid |= {"env_kwargs": grid["env_kwargs"] | {"fault": "none once"}}
    on_ray = sweep(grid, ray="local", out="ray", workers=1)
    assert Path("died").exists()
    assert not any(Path(file).is_relative_to(tmp_path) for _, file in workers().values())
    assert {threads for threads, _ in workers().values()} == {"1"}
    assert not any(map(alive, workers()))

    Path("died").unlink()
    on_pool = sweep(grid, out="pool", workers=1)
    assert not on_ray.failures
    # A resumed run begins a new episode, so equal logs show that both resumed at one checkpoint.
    for there, here in zip(on_ray.runs, on_pool.runs, strict=True):
        assert on_ray.results[there.dir].score == pytest.approx(on_pool.results[here.dir].score)
        assert_allclose(log_of(there)["AverageEpRet"], log_of(here)["AverageEpRet"], 1e-5)
        obs = np.ones(1)
        assert_allclose(slc.load(there.dir).act(obs), slc.load(here.dir).act(obs), 1e-5)
        assert (there.dir / "torch_save" / "model_state.pt").is_file()


def test_ray_refuses_a_gpu_that_it_lacks_and_outlives_its_mailbox(grid, monkeypatch):
    deliver, lost = Mailbox.deliver, []

    def lose_it_after_an_epoch(mail):
        if not lost and list(Path("s").glob("*/*/progress.csv")):
            lost.append(mail.close())
        return deliver(mail)

    monkeypatch.setattr(Mailbox, "deliver", lose_it_after_an_epoch)
    with ray_cluster._connected("local"):
        with pytest.raises(slc.SlcError, match="Ray finds 0 GPU"):
            sweep(grid, ray="local", device="gpu")
        done = sweep(grid, ray="local", steps=600, steps_per_update=25, out="s")
    assert lost
    assert list(log_of(done.runs[0])["TotalEnvInteracts"]) == [100, 200, 300, 400, 500, 600]
    assert done.results[done.runs[0].dir].steps == 600


def test_an_address_where_no_ray_listens_is_an_error():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(slc.SlcError, match="Cannot reach Ray"):
            sweep(ray=f"127.0.0.1:{closed.getsockname()[1]}")
