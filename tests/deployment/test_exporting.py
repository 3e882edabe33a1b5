import dataclasses
import errno
import importlib.util
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner

import slc
from slc.backends import backend_part
from slc.cli import main
from slc.deployment.frameworks import BACKEND_OF
from slc.errors import (
    ExportError,
    MissingPackageError,
    OverwriteError,
    PrecisionError,
    SettingsError,
)
from slc.plants.source import PlantSource
from tests.lopsided import HIGH, LOW, Lopsided, observations, phi
from tests.short_runs import short_run

OBS = observations(1000)


@pytest.fixture(scope="module")
def exported(lopsided_runs, tmp_path_factory):
    """Every algorithm in every format, and what one new process makes of them all."""
    root = tmp_path_factory.mktemp("exported")
    for name, (run, _) in lopsided_runs.items():
        run.agent.export(root / name / "served", format="savedmodel")
        for file in ("m.pt", "m.pt2", "m.onnx"):
            run.agent.export(root / name / file)
    np.save(root / "observations.npy", OBS)
    script = Path(__file__).with_name("run_without_slc.py")
    done = subprocess.run([sys.executable, script, root], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return root, dict(np.load(root / "outputs.npz"))


@pytest.fixture
def agent(lopsided_runs):
    return lopsided_runs["latc"][0].agent


@pytest.mark.parametrize("format", BACKEND_OF)
def test_an_export_acts_like_its_agent_in_a_process_without_slc(
    algo, format, exported, lopsided_runs
):
    expected, outputs = lopsided_runs[algo][0].agent.act(OBS), exported[1]
    assert np.ptp(expected, axis=0).min() > 1e-3  # or agreeing would be easy
    for got in (outputs[f"{algo} {format}"], outputs[f"{algo} {format} one"]):
        assert got.dtype == np.float32
        assert np.abs((got - expected[: len(got)]) / (HIGH - LOW)).max() < 1e-5
    assert outputs[f"{algo} {format}"].shape == (1000, 2)


def test_the_served_value_is_the_agents(algo, exported, lopsided_runs):
    expected = lopsided_runs[algo][0].agent.value(OBS)
    got = exported[1][f"{algo} savedmodel value"]
    np.testing.assert_allclose(got, expected, atol=1e-5 * np.abs(expected).max(), rtol=0)


def test_a_savedmodel_holds_no_xla_or_python_operations(algo, exported):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    folder = exported[0] / algo / "served" / "1"
    (graph,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    functions = graph.graph_def.library.function
    nodes = [*graph.graph_def.node, *(node for f in functions for node in f.node_def)]
    assert "MatMul" in {node.op for node in nodes}
    assert not [node.op for node in nodes if "Xla" in node.op or "PyFunc" in node.op]
    assert not any(part.attr["_XlaMustCompile"].b for part in (*nodes, *functions))
    assert list(graph.meta_info_def.tags) == ["serve"]
    assert (folder / "variables" / "variables.index").is_file()


def test_exports_do_not_ship_this_machines_paths(exported):
    folder = exported[0] / "latc"
    with zipfile.ZipFile(folder / "m.pt2") as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    contents += [(folder / name).read_bytes() for name in ("m.onnx", "served/1/saved_model.pb")]
    for place in (Path(slc.__file__).parent, sys.prefix):
        assert not any(str(place).encode() in content for content in contents)


def test_a_savedmodel_takes_the_next_version(agent):
    for name in ("9", "10", "notes"):
        Path("served", name).mkdir(parents=True)
    assert agent.export("served", format="SavedModel") == Path("served/11")
    with pytest.raises(ExportError, match="holds the versions"):
        agent.export("served/11", format="savedmodel")


def test_an_export_that_fails_midway_leaves_the_old_versions_and_no_new_one(agent, monkeypatch):
    def fill_the_disk(module, path, *_):
        path.mkdir()
        (path / "saved_model.pb").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("served/1").mkdir(parents=True)
    Path("served/1/saved_model.pb").write_text("old")
    monkeypatch.setattr(backend_part("tf2", "export"), "write_savedmodel", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        agent.export("served", format="savedmodel")
    assert [path.name for path in Path("served").iterdir()] == ["1"]
    assert Path("served/1/saved_model.pb").read_text() == "old"


@pytest.mark.parametrize(
    ("format", "wrong", "what"),
    [
        ("state_dict", {"action_high": HIGH - 0.01}, "actions"),
        ("savedmodel", {"value_scale": 1.0}, "values"),
    ],
)
def test_an_export_that_differs_from_its_agent_is_not_kept(agent, format, wrong, what, monkeypatch):
    other = dataclasses.replace(agent, scaling=dataclasses.replace(agent.scaling, **wrong))
    monkeypatch.setattr(agent, "new_module", other.new_module)
    with pytest.raises(ExportError, match=f"{what} differ"):
        agent.export("model", format=format)
    assert not [path for path in Path().rglob("*") if path.is_file()]


def test_a_missing_package_says_what_to_install(agent, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *a: None if name == "onnx" else find(name, *a)
    )
    with pytest.raises(MissingPackageError, match=r"pip install .*\[onnx\]"):
        agent.export("model.onnx")


def test_an_unknown_format_or_suffix_is_refused(agent):
    with pytest.raises(SettingsError, match="Did you mean 'onnx'"):
        agent.export("model", format="onxx")
    with pytest.raises(SettingsError, match=r"suffix \.tflite"):
        agent.export("model.tflite")


@pytest.mark.parametrize("numpy_phi", [lambda obs: phi(obs, np), lambda obs, xp: phi(obs, np)])
def test_a_numpy_phi_exports_its_actions_and_says_that_the_value_is_left_out(numpy_phi):
    import tensorflow as tf

    agent = short_run("ppo_phi", env=Lopsided, phi=numpy_phi).agent
    with pytest.warns(UserWarning, match=r"phi\(obs, xp\)"):
        path = agent.export("served", format="savedmodel")
    assert list(tf.saved_model.load(str(path)).signatures) == ["serving_default"]


def test_a_tf2_run_leaves_a_savedmodel_and_keras_weights_and_exports_to_pytorch():
    import tensorflow as tf
    import torch

    import slc.pytorch
    import slc.tf2

    run, obs = short_run("latc", "tf2"), np.float32([[1, 0, 0.5], [0, -1, -4]])
    expected, config = run.agent.act(obs), run.agent.config
    served = tf.saved_model.load(str(run.dir / "tf2_save"))
    got = served.signatures["serving_default"](observation=obs)["action"]
    np.testing.assert_allclose(got, expected, atol=4e-5)

    shape = (config.observation_space, config.action_space)
    module = slc.tf2.LyapunovActorTwinCritic(*shape, hidden_sizes=[16, 16])
    module.load_weights(run.dir / "tf2_save" / "weights_checkpoint.weights.h5")
    np.testing.assert_allclose(module(obs), expected, atol=4e-5)

    module = slc.pytorch.LyapunovActorTwinCritic(*shape, hidden_sizes=[16, 16])
    module.load_state_dict(torch.load(run.agent.export("m.pt"), weights_only=True))
    np.testing.assert_allclose(module.act(obs, deterministic=True), expected, atol=4e-5)


def test_export_true_adds_a_savedmodel_to_a_pytorch_run():
    folder = short_run(export=True).dir
    assert (folder / "tf2_save" / "saved_model.pb").is_file()
    assert (folder / "torch_save" / "model_state.pt").is_file()


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
def test_an_export_keeps_to_any_kind_of_action_space(dtype):
    import torch

    class Other(Lopsided):
        action_space = gym.spaces.Box(
            np.array([0, 3], dtype), np.array([50, 3], dtype), dtype=dtype
        )

    agent = short_run(env=Other).agent
    got = torch.export.load(agent.export("m.pt2")).module()(torch.from_numpy(OBS)).numpy()
    assert (got[:, 1] == 3).all()
    assert np.isclose(got, agent.act(OBS), rtol=1e-3, atol=5e-4).mean() > 0.995  # but for ties


@pytest.mark.parametrize("name", ["m.pt", "m.pt2", "m.onnx"])
def test_an_export_replaces_an_earlier_export(name, exported, agent):
    before = Path(shutil.copy(exported[0] / "sac" / name, name)).read_bytes()
    assert agent.export(name).read_bytes() != before


def test_an_export_replaces_no_file_of_the_users(exported, agent):
    import onnx
    import torch

    torch.save(agent.new_module("pytorch").state_dict(), "model.pt")
    tuned = onnx.load(exported[0] / "latc" / "m.onnx")
    tuned.doc_string = "Tuned on the rig"
    onnx.save(tuned, "tuned.onnx")
    Path("notes.pt2").write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for path in before:
        with pytest.raises(OverwriteError, match="left alone"):
            agent.export(path)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "name", ["checkpoint.npz", "stability.json", "torch_save", "checkpoint_replay/m.pt"]
)
def test_an_export_takes_no_name_that_is_a_runs_own(name, lopsided_runs):
    run = lopsided_runs["latc"][0]
    with pytest.raises(OverwriteError, match="run's own"):
        run.agent.export(run.dir / name, format="state_dict")


def test_a_path_that_ends_in_a_slash_is_a_folder(lopsided_runs):
    run = lopsided_runs["latc"][0]
    assert run.agent.export("new/") == Path("new/model_state.pt")
    result = CliRunner().invoke(main, ["export", str(run.dir), "v1.x/"])
    assert Path(result.output.strip()) == Path("v1.x/model_state.pt")
    assert Path("v1.x/model_state.pt").is_file()


class Barometer(gym.Env):
    observation_space = gym.spaces.Box(0, 2e5, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step([0])[0], {}

    def step(self, action):
        noise = self.np_random.uniform(-1, 1, 2)
        return [1, 101325] + noise * [1, 0.02], -1.0, False, False, {}


def test_readings_too_fine_for_float32_leave_the_run_its_save_and_refuse_every_export():
    with pytest.warns(UserWarning, match="do not deploy it.*Observation 1 is 10132"):
        run = short_run(env=Barometer, export=True)
    assert (run.dir / "torch_save" / "model_state.pt").is_file()
    assert (run.dir / "tf2_save" / "weights_checkpoint.weights.h5").is_file()
    for format in BACKEND_OF:
        with pytest.raises(PrecisionError, match="Subtract the operating point"):
            run.agent.export("models/model", format)
    assert not [path for path in Path("models").rglob("*") if path.is_file()]


def test_onnx_finds_the_angle_on_each_axis():
    import onnxruntime

    with closing(PlantSource("Pendulum-v1").make()) as plant:
        lqr = plant.lqr()
    rows = np.float32([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [-0.0, 1, 0], [-0.0, -1, 0]])
    session = onnxruntime.InferenceSession(lqr.export("lqr.onnx"))
    (actions,) = session.run(None, {"observation": rows})
    assert actions.ravel().tolist() == [0, -2, -2, 2, -2, 2]
    assert np.isnan(session.run(None, {"observation": np.float32([[np.nan, 0, 0]])})).all()
