import json
import shutil
from functools import partial, wraps
from pathlib import Path

import numpy as np
import pytest

import slc
from slc.errors import RunFolderError
from slc.runs import config
from tests.analysis.loops import linear
from tests.short_runs import short_run

OBS = np.float32([[1, 0, 0.5], [0, -1, -4]])
either = pytest.mark.parametrize("open_run", [slc.load, slc.resume])


@pytest.fixture
def run():
    return short_run(out="run")


def edit_config(change):
    path = Path("run/config.json")
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


def test_a_moved_run_loads_as_the_agent_that_it_returned(algo):
    run = short_run(algo)
    agent = slc.load(run.dir.rename("moved é"))
    np.testing.assert_array_equal(agent.act(OBS), run.agent.act(OBS))
    np.testing.assert_array_equal(agent.value(OBS), run.agent.value(OBS))
    assert agent.config == run.agent.config


@either
@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
def test_a_truncated_checkpoint_is_named(run, open_run, kept):
    path = run.dir / "checkpoint.npz"
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(RunFolderError, match=r"checkpoint\.npz is truncated"):
        open_run(run.dir)


def test_a_damaged_byte_is_reported_or_harmless(run):
    path, rng = run.dir / "checkpoint.npz", np.random.default_rng(0)
    whole, messages = path.read_bytes(), []
    for place in rng.integers(len(whole), size=150):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            np.testing.assert_array_equal(slc.load(run.dir).value(OBS), run.agent.value(OBS))
        except RunFolderError as error:
            messages.append(str(error))
    assert len(messages) > 75
    assert all("checkpoint.npz" in message for message in messages)


def test_the_replay_buffer_is_needed_only_to_resume(run):
    shutil.rmtree(run.dir / "checkpoint_replay")
    np.testing.assert_array_equal(slc.load(run.dir).act(OBS), run.agent.act(OBS))
    with pytest.raises(RunFolderError, match=r"checkpoint_replay.*is missing"):
        slc.resume(run.dir)


@either
@pytest.mark.parametrize("other", [{"algo": "sac"}, {"hidden_sizes": [8]}], ids=str)
def test_another_runs_checkpoint_is_refused(run, open_run, other):
    shutil.copy(short_run(**other).dir / "checkpoint.npz", run.dir)
    with pytest.raises(RunFolderError, match=r"checkpoint\.npz does not hold the run"):
        open_run(run.dir)


@either
def test_a_folder_that_is_no_run_is_refused_and_left_as_it_was(open_run):
    Path("empty").mkdir()
    with pytest.raises(RunFolderError, match=r"empty is not a run: it has no config\.json"):
        open_run("empty")
    with pytest.raises(RunFolderError, match="no such folder"):
        open_run("absent")
    assert [path.name for path in Path().rglob("*")] == ["empty"]


@either
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.update(format=config.FORMAT + 1), "has format .* Upgrade slc"),
        (lambda data: data.pop("action_space"), "no 'action_space'"),
        (lambda data: data["settings"].update(gamma="fast"), "Bad gamma"),
        (lambda data: data["settings"].update(later=1), "'later'.*upgrade slc"),
        (lambda data: data["settings"].pop("activation"), "no 'activation'"),
    ],
)
def test_a_config_that_cannot_be_used_is_named_with_the_cause(run, open_run, change, message):
    edit_config(change)
    with pytest.raises(RunFolderError, match=rf"config\.json .*{message}"):
        open_run(run.dir)


def test_a_setting_that_an_older_run_lacks_takes_the_value_that_it_had_then(run, monkeypatch):
    edit_config(lambda data: data["settings"].pop("polyak"))
    monkeypatch.setattr(config, "ADDED_SETTINGS", {"polyak": 0.123, "gamma": 0, "clip_ratio": 1})
    settings = slc.load(run.dir).config.settings
    assert (settings.polyak, settings.gamma) == (0.123, run.agent.config.settings.gamma)


def test_a_config_saved_again_on_windows_reads_as_usual(run):
    path = run.dir / "config.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert slc.load(run.dir).config == run.agent.config


def test_loading_imports_nothing_that_the_config_names():
    Path("planted.py").write_text("open('imported', 'w').close()\n")
    short_run("ppo_phi", out="run")
    edit_config(lambda data: data.update(env="planted:Plant-v0"))
    assert slc.load("run").act(OBS).shape == (2, 1)
    edit_config(lambda data: data["settings"].update(phi="planted:phi"))
    with pytest.raises(RunFolderError, match="names code to import"):
        slc.load("run")
    assert not Path("imported").exists()


def test_an_experiments_name_stays_inside_the_runs_folder():
    assert short_run(exp_name="../<b>x</b>").dir.resolve().parent == Path("runs").resolve()


def test_another_phi_for_a_run_that_keeps_its_own_is_refused():
    short_run("ppo_phi", out="run")
    with pytest.raises(slc.SlcError, match="keeps the Φ"):
        slc.load("run", phi=lambda obs: obs[:, 0])


@pytest.mark.parametrize("reopen", [slc.load, partial(slc.resume, steps=300)])
def test_a_custom_phi_is_known_again_by_its_values(reopen):
    short_run("ppo_phi", phi=lambda obs: obs[:, 2] ** 2, out="run")
    with pytest.raises(slc.SlcError, match="not the Φ that this run trained with"):
        reopen("run", phi=lambda obs: 1.01 * obs[:, 2] ** 2)
    opened = reopen("run", phi=lambda obs, xp: xp.square(obs[:, 2]))
    assert getattr(opened, "agent", opened).value_parts([1, 0, 3]).phi == 9


def test_a_custom_phi_of_a_run_with_no_sample_is_taken_on_trust():
    short_run("ppo_phi", phi=lambda obs: obs[:, 2] ** 2, out="run")
    edit_config(lambda data: data.pop("phi_sample"))
    assert slc.load("run", phi=lambda obs: obs[:, 2] ** 2).value_parts([1, 0, 3]).phi == 9


def growing(k=1.0):
    return linear(k)()


def test_a_plant_is_made_again_with_the_runs_keywords_unless_it_has_its_own():
    run = short_run(env=growing, env_kwargs={"k": np.float32(1.25)}, out="run")
    agent = slc.load("run")

    def score(env):
        return slc.evaluate(agent, env, episodes=1).returns[0]

    assert score(growing) == slc.evaluate(run.agent, episodes=1).returns[0] == score(growing(1.25))
    assert score(partial(growing, k=0.5)) == score(lambda: growing(0.5)) != score(growing)


def test_a_decorated_function_that_fills_an_argument_itself_gets_the_runs_keywords():
    def make(factor, k=1.0):
        return growing(factor * k)

    @wraps(make)
    def decorated(**keywords):
        return make(1.0, **keywords)

    agent = short_run(env=decorated, env_kwargs={"k": 1.25}).agent
    own, trained_on = (slc.evaluate(agent, env, episodes=1) for env in (None, growing(1.25)))
    assert own.returns == trained_on.returns


def test_keywords_that_the_folder_cannot_hold_are_refused_before_training():
    with pytest.raises(slc.SlcError, match="k cannot be stored"):
        short_run(env=growing, env_kwargs={"k": np.ones(1)}, out="run")
    assert not Path("run").exists()
