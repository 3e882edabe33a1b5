"""Single updates on NumPy arrays, eager or compiled."""

import numpy as np

from slc.backends import backend_part


def ops_of(backend):
    return getattr(backend_part(backend, "ops"), {"tf2": "tf_ops", "pytorch": "torch_ops"}[backend])


def array(tensor):
    return np.asarray(tensor.detach() if hasattr(tensor, "detach") else tensor)


def eager_step(backend, update, state, batch):
    xp = ops_of(backend)
    tensors = [
        {k: xp.asarray(np.array(v, np.float32)) for k, v in x.items()} for x in (state, batch)
    ]
    state, metrics = update(*tensors, xp)
    return {k: array(v) for k, v in state.items()}, {k: float(array(v)) for k, v in metrics.items()}


def compiled_step(backend, update, state, batch):
    batches = {name: np.array([column], np.float32) for name, column in batch.items()}
    return backend_part(backend, "learner").Learner(update, "cpu")(state, batches)


def gradients(state):
    """After one step from zero, Adam's first moment is a tenth of the gradient."""
    return {name[:-2]: moment / 0.1 for name, moment in state.items() if name.endswith("_m")}


def assert_close(actual, expected, tolerance=1e-5, name=""):
    """Relative to the largest expected entry, as a sum's rounding is set by its largest terms."""
    limit = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(array(actual), expected, rtol=0, atol=limit, err_msg=name)
