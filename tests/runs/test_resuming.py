import contextlib
import errno
import os
import resource
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import slc
from slc.backends import backend_part
from slc.errors import (
    DivergenceError,
    ExportError,
    Interrupted,
    NetworkError,
    PlantError,
    RunFolderError,
    SettingsError,
)
from slc.runs.archive import read_tree
from slc.runs.progress import read_progress
from tests import short_runs

# A wrapper such as `Tripped` hides the plant's LQR, and its runs are compared with a bare plant's.
short_run = partial(short_runs.short_run, core=None)

OBS = np.float32([[1, 0, 0.5], [0, -1, -4], [-1, 0, 2]])
UNTESTED = {"num_test_episodes": 0}  # so that a plant's steps are the run's


def stop_after(epoch):
    def callback(metrics, agent):
        if metrics["Epoch"] == epoch:
            raise KeyboardInterrupt

    return callback


def stopped_run(*arguments, epoch=1, **keywords):
    with pytest.raises(Interrupted, match="Progress is saved"):
        short_run(*arguments, out="run", callback=stop_after(epoch), **keywords)
    return Path("run")


def pendulum():
    return gym.make("Pendulum-v1")


class Tripped(gym.Wrapper):
    """A pendulum that calls `trip` in one of its steps, or in the reset that follows that step."""

    closed = False

    def __init__(self, at, trip, in_reset=False):
        super().__init__(pendulum())
        self.left, self.trip, self.in_reset = at, trip, in_reset

    def reset(self, **keywords):
        if self.left == 0 and self.in_reset:
            self.trip()
        return super().reset(**keywords)

    def step(self, action):
        self.left -= 1
        if self.left == 0 and not self.in_reset:
            self.trip()
        return super().step(action)

    def close(self):
        self.closed = True


def overheat():
    raise RuntimeError("overheated")


def assert_same_run(first, second):
    """Everything that the checkpoints and logs hold, but the clock."""
    trees = [read_tree(run.dir / "checkpoint.npz") for run in (first, second)]
    for part in ("agent", "loop"):
        np.testing.assert_equal(trees[0][part], trees[1][part])
    np.testing.assert_equal(first.history | {"Time": 0}, second.history | {"Time": 0})
    np.testing.assert_equal(first.replay_buffer.since(0), second.replay_buffer.since(0))


def logged_steps(folder):
    return [row["TotalEnvInteracts"] for row in read_progress(folder)]


def test_a_run_resumed_at_an_episodes_end_equals_the_unbroken_run(algo, backend):
    assert_same_run(slc.resume(stopped_run(algo, backend)), short_run(algo, backend))


@pytest.mark.parametrize(
    "settings",
    [{"replay_size": 70}, {"num_envs": 2}, {"horizon_length": 5}, {"save_freq": 3}],
    ids=str,
)
def test_resuming_is_exact_under_other_settings(settings):
    settings = settings | {"steps": 400}
    assert_same_run(slc.resume(stopped_run(epoch=2, **settings)), short_run(**settings))


@pytest.mark.parametrize("algo", ["latc", "ppo_phi"])
@pytest.mark.parametrize(("first", "second"), [("tf2", "pytorch"), ("pytorch", "tf2")])
def test_either_backend_carries_on_what_the_other_began(algo, first, second):
    run = slc.resume(stopped_run(algo, first), backend=second)
    np.testing.assert_allclose(run.agent.act(OBS), short_run(algo).agent.act(OBS), atol=1e-3)
    assert slc.load(run.dir).backend == second


@pytest.mark.parametrize("algo", ["latc", "ppo"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_between_two_epochs(algo, number):
    handler, plants = signal.getsignal(number), []

    def make():
        plants.append(Tripped(150, lambda: signal.raise_signal(number)))
        return plants[-1]

    with pytest.raises(Interrupted, match=r"step 150\. .* slc\.resume\('run', env=") as stop:
        short_run(algo, env=make, out="run", **UNTESTED)
    assert stop.value.exit_code == 128 + number
    assert signal.getsignal(number) is handler
    assert all(plant.closed for plant in plants)
    assert_same_run(slc.resume("run", env=pendulum), short_run(algo, **UNTESTED))


def test_a_second_signal_stops_at_once_and_keeps_the_last_checkpoint():
    def insist():
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted, match="at once"):
        short_run(env=lambda: Tripped(130, insist), out="run", **UNTESTED)
    assert_same_run(slc.resume("run", env=pendulum), short_run(**UNTESTED))


def test_after_a_stop_in_mid_episode_only_that_episode_restarts():
    with pytest.raises(PlantError, match=r"(?s)overheated.*step 130 .*Progress is saved"):
        short_run(env=lambda: Tripped(130, overheat), out="run", **UNTESTED)
    resumed = slc.resume("run", env=pendulum).replay_buffer.since(0)
    unbroken = short_run(**UNTESTED).replay_buffer.since(0)
    for name, column in resumed.items():
        np.testing.assert_array_equal(column[:129], unbroken[name][:129])
    assert np.bincount(resumed["episode"].ravel()).tolist() == [50, 50, 29, 50, 21]


@pytest.mark.parametrize("algo", ["latc", "ppo"])
def test_a_plant_that_fails_to_reset_loses_nothing(algo):
    with pytest.raises(PlantError, match="overheated"):
        short_run(algo, env=lambda: Tripped(100, overheat, True), out="run", **UNTESTED)
    assert_same_run(slc.resume("run", env=pendulum), short_run(algo, **UNTESTED))


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(monkeypatch):
    learner = backend_part("pytorch", "learner").Learner
    learn = learner.__call__

    def poisoned(self, state, batches):
        return learn(self, state, batches | {"owed": batches["owed"] * np.nan})

    with pytest.raises(DivergenceError, match=r"(?s)step 125: .*LossPi.*last good checkpoint"):
        short_run(out="run", callback=lambda *_: monkeypatch.setattr(learner, "__call__", poisoned))
    monkeypatch.setattr(learner, "__call__", learn)
    assert_same_run(slc.resume("run"), short_run())


def test_a_phi_that_fails_in_training_keeps_the_last_good_checkpoint():
    factor = [1.0]

    def phi(obs):
        return factor[-1] * obs[:, 2] ** 2

    with pytest.raises(NetworkError, match="last good checkpoint"):
        short_run("ppo_phi", phi=phi, out="run", callback=lambda *_: factor.append(np.nan))
    factor.append(1.0)
    with pytest.raises(SettingsError, match="again as phi"):
        slc.resume("run")
    assert_same_run(slc.resume("run", phi=phi), short_run("ppo_phi", phi=phi))


@pytest.mark.parametrize("room", [20, 2000, 20_000], ids=["a row", "the buffer", "the state"])
def test_a_full_disk_keeps_the_last_checkpoint_and_tears_no_row(room):
    """The system's limit on a file's size cuts a write short, as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(*_):
        size = Path("run/progress.csv").stat().st_size + room
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))

    with contextlib.ExitStack() as stack:
        stack.enter_context(pytest.raises(RunFolderError, match="last checkpoint"))
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        short_run(out="run", callback=fill)
    assert logged_steps(Path("run")) == ([100] if room == 20 else [100, 200])
    assert Path("run/progress.csv").read_bytes().endswith(b"\n")
    assert not list(Path("run").rglob(".partial*"))
    assert np.isfinite(slc.load("run").act(OBS)).all()
    assert_same_run(slc.resume("run"), short_run())


def test_a_model_that_cannot_be_saved_at_the_end_loses_no_training(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(backend_part("pytorch", "export"), "write_state_dict", full)
        with pytest.raises(ExportError, match=r"(?s)No space.*checkpoint in run is whole"):
            short_run(out="run")
    assert_same_run(slc.resume("run"), short_run())
    assert Path("run/torch_save/model_state.pt").is_file()


def test_raising_steps_stretches_the_schedules(algo):
    schedule = {"lr_a": 1e-3, "lr_a_final": 0, "lr_decay_type": "linear", "lr_decay_ref": "step"}
    first = short_run(algo, keep_best=False, **schedule)
    longer = slc.resume(first.dir, steps=400)
    assert longer.history["TotalEnvInteracts"].tolist() == [100, 200, 300, 400]
    left = [1 - 99 / 200, 1 - 199 / 200, 1 - 299 / 400, 1 - 399 / 400]
    np.testing.assert_allclose(longer.history["Lr_a"], 1e-3 * np.array(left))
    assert np.abs(longer.agent.act(OBS) - first.agent.act(OBS)).max() > 1e-4
    assert slc.load(first.dir).config.settings.steps == 400
    with pytest.raises(SettingsError, match="already taken 400"):
        slc.resume(first.dir, steps=399)


def test_the_save_of_a_run_that_has_trained_on_cannot_pass_for_current():
    def saves():
        return [path.name for path in Path("run").glob("*_save")]

    short_run(out="run")
    earlier = Path("run/torch_save/model_state.pt").read_bytes()
    with pytest.raises(Interrupted):
        slc.resume("run", steps=400, callback=stop_after(3))
    assert saves() == ["previous_torch_save"]
    assert Path("run/previous_torch_save/model_state.pt").read_bytes() == earlier
    slc.resume("run", backend="tf2")
    assert saves() == ["tf2_save"]
    slc.resume("run", backend="pytorch")  # no step is left, so both hold the same policy
    assert sorted(saves()) == ["tf2_save", "torch_save"]


def test_a_run_resumes_without_its_log_and_says_so():
    folder = stopped_run()
    (folder / "history.jsonl").write_text("many\n")
    with pytest.raises(RunFolderError, match=r"line 1.*Move that file away"):
        slc.resume(folder)
    (folder / "history.jsonl").unlink()
    (folder / "progress.csv").unlink()
    with pytest.warns(UserWarning, match="0 of the run's 1 rows"):
        run = slc.resume(folder)
    assert run.history["Epoch"].tolist() == [2]
    np.testing.assert_array_equal(run.agent.act(OBS), short_run().agent.act(OBS))


def test_a_plant_given_as_a_function_is_asked_for_again_and_must_fit():
    folder = stopped_run(env=pendulum)
    with pytest.raises(SettingsError, match="again as env"):
        slc.resume(folder)
    with pytest.raises(PlantError, match="observation space"):
        slc.resume(folder, env="slc/CartPoleCost-v1")


def test_a_save_writes_only_the_new_steps_and_drops_the_forgotten_ones():
    written = {}

    def look(metrics, agent):
        for path in Path("run/checkpoint_replay").iterdir():
            stamp = (path.stat().st_mtime_ns, path.stat().st_size)
            assert written.setdefault(path.name, stamp) == stamp

    short_run(out="run", steps=600, replay_size=250, callback=look)
    assert len(written) == 6
    assert len({size for _, size in written.values()}) == 1
    assert len(list(Path("run/checkpoint_replay").iterdir())) == 3


def test_two_processes_cannot_write_one_folder():
    def intrude(metrics, agent):
        command = [sys.executable, "-m", "slc", "resume", "run"]
        root = {"PYTHONPATH": str(Path(slc.__file__).parents[1])}
        other = subprocess.run(command, capture_output=True, text=True, env=os.environ | root)
        assert (other.returncode, other.stderr.count("\n")) == (1, 1)
        assert "another process" in other.stderr
        return True

    assert logged_steps(short_run(out="run", callback=intrude).dir) == [100]


def test_a_run_is_never_overwritten():
    before = (short_run(out="run").dir / "checkpoint.npz").read_bytes()
    with pytest.raises(RunFolderError, match="never overwritten"):
        short_run(out="run", seed=1)
    assert Path("run/checkpoint.npz").read_bytes() == before


def test_start_policy_begins_a_new_run_from_anothers_weights_and_scaling(algo):
    first = short_run(algo)
    frozen = {"lr_a": 0, "lr_c": 0, "seed": 1}
    second = short_run(algo, start_policy=first.dir, **frozen)
    np.testing.assert_array_equal(second.agent.act(OBS), first.agent.act(OBS))
    assert second.history["Epoch"].tolist() == [1, 2]


def test_start_policy_of_another_kind_is_refused():
    first = short_run("sac")
    with pytest.raises(SettingsError, match="run of sac"):
        short_run("latc", start_policy=first.dir)
    with pytest.raises(SettingsError, match="hidden_sizes"):
        short_run("sac", start_policy=first.dir, hidden_sizes=[8])
