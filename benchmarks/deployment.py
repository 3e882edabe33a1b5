"""What a controller costs to run, and what checkpoints cost a long run.

1. `agent.act` on one observation, beside Stable-Baselines3's `predict` on networks of that size.
2. The latency of each export on one observation, beside `agent.act`.
3. The share of training time that goes to checkpoints once the replay buffer is full.
"""

import argparse
import subprocess
import tempfile
import time
import timeit
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np

import slc
from slc.runs.record import Record

OBS = np.float32([0.6, 0.8, 1.0])
CALLS, REPEATS = 500, 7
PEER = """
import timeit, numpy, torch
from stable_baselines3 import SAC
torch.set_num_threads(1)
model = SAC("MlpPolicy", "Pendulum-v1", buffer_size=1, policy_kwargs=dict(net_arch={widths}))
obs = numpy.float32({obs})
call = lambda: model.predict(obs, deterministic=True)
print(min(timeit.repeat(call, number={calls}, repeat={repeats})) / {calls})
"""


def latency(call) -> float:
    return min(timeit.repeat(call, number=CALLS, repeat=REPEATS)) / CALLS


def peer_latency(python: str, agent: slc.Agent) -> float:
    widths = list(agent.config.settings.hidden_sizes["actor"])
    code = PEER.format(widths=widths, obs=OBS.tolist(), calls=CALLS, repeats=REPEATS)
    return float(subprocess.check_output([python, "-c", code]).split()[-1])


def export_latencies(agent: slc.Agent, folder: Path) -> dict[str, float]:
    """From a NumPy observation to a NumPy action, in each format's own runtime."""
    served = agent.export(folder / "served", "savedmodel")
    paths = {name: agent.export(folder / f"model.{name}") for name in ("pt", "pt2", "onnx")}
    import onnxruntime
    import tensorflow as tf
    import torch

    torch.set_num_threads(1)
    tf.get_logger().setLevel("ERROR")  # the session loader is deprecated in Python only
    batch, session = OBS[None], tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(served))
    ends = graph.signature_def["serving_default"]
    action, observation = ends.outputs["action"].name, ends.inputs["observation"].name
    module, program = agent.new_module("pytorch"), torch.export.load(paths["pt2"]).module()
    module.load_state_dict(torch.load(paths["pt"], weights_only=True))
    onnx = onnxruntime.InferenceSession(paths["onnx"], providers=["CPUExecutionProvider"])
    with torch.inference_mode():
        return {
            "savedmodel (session)": latency(lambda: session.run(action, {observation: batch})),
            "state_dict": latency(lambda: module(torch.from_numpy(batch)).numpy()),
            "pt2": latency(lambda: program(torch.from_numpy(batch)).numpy()),
            "onnx": latency(lambda: onnx.run(None, {"observation": batch})),
        }


class Free(gym.Env):
    """Pendulum's shapes at almost no cost. Any real plant makes the checkpoints' share smaller."""

    observation_space = gym.spaces.Box(-1, 1, (3,), np.float32)
    action_space = gym.spaces.Box(-2, 2, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.states = iter(self.np_random.uniform(-1, 1, (1001, 3)).astype(np.float32))
        return next(self.states), {}

    def step(self, action):
        return next(self.states), -1.0, False, False, {}


def checkpoint_cost(backend: str, size: int, folder: Path) -> tuple[float, float, float]:
    """The share of time in saves with a full buffer; a save's seconds early on, and then.

    Random actions fill the buffer. Training follows at the defaults, but with no test episodes.
    """
    spans, save = [], Record.save

    def timed(self, steps, tree):
        start = time.perf_counter()
        save(self, steps, tree)
        spans.append((start, time.perf_counter()))

    filling = {"replay_size": size, "start_steps": size, "update_after": size}
    quiet = {"num_test_episodes": 0, "quiet": True, "seed": 0, "out": folder}
    with mock.patch.object(Record, "save", timed):
        slc.run("latc", backend, Free, steps=size + 12_000, **filling, **quiet)
    # The first epochs of training compile, and the last save is the one that ends the run.
    seconds = np.diff(spans).ravel()
    share = seconds[-9:-1].sum() / (spans[-2][1] - spans[-10][1])
    return share, np.median(seconds[1:9]), np.median(seconds[-9:-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    parser.add_argument("--buffer", type=int, default=1_000_000)
    parser.add_argument("--backend", default="tf2", help="of the run that fills the buffer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        agent = slc.run("latc", "pytorch", steps=1000, out=folder / "short", quiet=True).agent
        ours, theirs = latency(lambda: agent.act(OBS)), peer_latency(options.peer_python, agent)
        print(f"agent.act {ours * 1e6:.1f} µs, Stable-Baselines3's predict {theirs * 1e6:.1f} µs:")
        print(f"  {theirs / ours:.1f} times as fast (target: 5)")
        for format, seconds in export_latencies(agent, folder).items():
            print(f"{format:22}{seconds * 1e6:7.1f} µs, {seconds / ours:4.1f} × agent.act")
        share, early, late = checkpoint_cost(options.backend, options.buffer, folder / "long")
        print(f"checkpoints, {options.backend}, with {options.buffer:,} steps in the buffer:")
        print(f"  {share:.1%} of training time (target: under 3%)")
        print(f"  {late * 1e3:.1f} ms each, {late / early:.1f} × one at the start of the run")


if __name__ == "__main__":
    main()
