import numpy as np
from numpy.testing import assert_allclose
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import slc
from tests.short_runs import short_run


def logged(folder):
    """{tag: [(step, value)]}, through TensorBoard's own reader."""
    events = EventAccumulator(str(folder / "tb")).Reload()
    return {t: [(e.step, e.value) for e in events.Scalars(t)] for t in events.Tags()["scalars"]}


def test_the_log_is_progress_csv_even_after_resuming(backend):
    run = slc.resume(short_run("latc", backend, use_tensorboard=True).dir, steps=300)
    scalars, steps = logged(run.dir), run.history["TotalEnvInteracts"]
    assert scalars.keys() == run.history.keys()
    for name, values in run.history.items():
        assert_allclose(scalars[name], np.c_[steps, values][np.isfinite(values)], 1e-6, 1e-30)
