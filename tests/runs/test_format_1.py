"""If these fail, read make_format_1.py."""

import json
import shutil

import numpy as np
import pytest

import slc
from tests.runs.make_format_1 import ALGORITHMS, OBS, STORED

pytestmark = pytest.mark.parametrize("name", ALGORITHMS)


def test_a_stored_run_acts_and_values_as_when_it_was_written(name):
    agent, then = slc.load(STORED / name), json.loads((STORED / f"{name}.json").read_text())
    np.testing.assert_allclose(agent.act(OBS), then["actions"], atol=1e-5)
    np.testing.assert_allclose(agent.value(OBS), then["values"], rtol=1e-4)


def test_a_stored_run_resumes(name):
    run = slc.resume(shutil.copytree(STORED / name, "run"), steps=300)
    assert run.history["TotalEnvInteracts"].tolist() == [100, 200, 300]
    assert np.isfinite(run.history["AverageLossPi"]).all()
