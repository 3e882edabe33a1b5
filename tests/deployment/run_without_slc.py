"""Runs every exported model under a folder, as a deployment would: `python THIS FOLDER`.

Reads observations.npy there, and writes outputs.npz.
"""

import sys
from pathlib import Path

import numpy as np

sys.modules["slc"] = None  # any import of it now fails


def savedmodel(path):
    """As TF Serving loads it: into a session, by the tag `serve`."""
    import tensorflow as tf

    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def

    def run(obs, signature="serving_default", output="action"):
        ends = signatures[signature]
        return session.run(ends.outputs[output].name, {ends.inputs["observation"].name: obs})

    return run


def onnx(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda obs: session.run(["action"], {"observation": obs})[0]


def pt2(path):
    import torch

    module = torch.export.load(path).module()
    return lambda obs: module(torch.from_numpy(obs)).numpy()


def state_dict(path):
    """The arithmetic that docs/deploy.md gives, for two hidden layers."""
    import torch

    w = {k.removeprefix("pi."): v for k, v in torch.load(path, weights_only=True).items()}
    is_ppo, low, high = "log_std" in w, w["scaling.action_low"], w["scaling.action_high"]
    activation = getattr(torch, bytes(w["net.1._extra_state"].tolist()).decode())

    def run(obs):
        x = (torch.from_numpy(obs) - w["scaling.obs_mean"]) * w["scaling.obs_gain"]
        for layer in ("net.0", "net.2"):
            x = activation(x @ w[f"{layer}.weight"].T + w[f"{layer}.bias"])
        u = x @ w["mu_layer.weight"].T + w["mu_layer.bias"]
        if is_ppo:
            return (
                (w["scaling.action_mean"] + w["scaling.action_scale"] * u).clip(low, high).numpy()
            )
        return (low + (high - low) * (u.tanh() + 1) / 2).numpy()

    return run


if __name__ == "__main__":
    root = Path(sys.argv[1])
    observations, outputs = np.load(root / "observations.npy"), {}
    places = {savedmodel: "served/1", onnx: "m.onnx", pt2: "m.pt2", state_dict: "m.pt"}
    for load, place in places.items():
        for path in root.glob(f"*/{place}"):
            run, key = load(path), f"{path.relative_to(root).parts[0]} {load.__name__}"
            outputs[key], outputs[f"{key} one"] = run(observations), run(observations[:1])
            if load is savedmodel:
                outputs[f"{key} value"] = run(observations, "value", "value")
    np.savez(root / "outputs.npz", **outputs)
