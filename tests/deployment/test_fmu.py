import dataclasses
import os
import zipfile
from contextlib import contextmanager

import fmpy
import numpy as np
import pytest
from fmpy.validation import validate_fmu

from slc.deployment.exportable import Port
from tests.deployment.compiled import PI_ACTIONS, PI_OBSERVATIONS, Pi, gcc


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return str(Pi().export(tmp_path_factory.mktemp("fmu") / "speed loop.fmu"))


@contextmanager
def started(path, start=0.0):
    folder = fmpy.extract(path, os.path.abspath("unit"))
    unit = fmpy.instantiate_fmu(folder, fmpy.read_model_description(path))
    unit.setupExperiment(startTime=start)
    unit.enterInitializationMode()
    unit.exitInitializationMode()
    yield unit
    unit.terminate()
    unit.freeInstance()


def test_the_unit_is_valid_and_has_named_signals_and_clean_sources(path):
    assert validate_fmu(path) == []
    variables = fmpy.read_model_description(path).modelVariables
    assert [(v.name, v.unit, v.causality) for v in variables] == [
        ("speed", "rad/s", "input"),
        ("setpoint", "rad/s", "input"),
        ("voltage", "V", "output"),
    ]
    fmpy.extract(path, "unit")
    gcc("-c", f"-I{fmpy.__path__[0]}/c-code", "unit/sources/speed_loop_fmu.c")


@pytest.mark.parametrize(("parts", "start"), [(1, 0.0), (7, 1000.3)])
def test_outputs_answer_at_each_sample_and_are_held_in_between(path, parts, start):
    with started(path, start) as unit:
        for k in range(4 * parts):
            sample, is_due = k // parts, k % parts == 0
            unit.setReal([0, 1], PI_OBSERVATIONS[sample] if is_due else [40, -40])
            assert unit.getReal([2]) == unit.getReal([2]) == pytest.approx(PI_ACTIONS[sample])
            unit.doStep(start + k * 0.02 / parts, 0.02 / parts)
            assert unit.getReal([2]) == pytest.approx(PI_ACTIONS[sample])


def test_an_importer_can_take_a_step_back(path):
    with started(path) as unit:
        saved = unit.getFMUState()
        for _ in range(2):
            unit.setFMUState(saved)
            unit.setReal([0, 1], PI_OBSERVATIONS[0])
            unit.doStep(0, 0.02)
            assert unit.getReal([2]) == pytest.approx(PI_ACTIONS[0])
        unit.freeFMUState(saved)


def test_fmpy_simulates_it(path):
    result = fmpy.simulate_fmu(path, stop_time=0.1, start_values={"speed": 0, "setpoint": 1})
    np.testing.assert_allclose(result["voltage"][1:], 2.25 + 0.1 * np.arange(1, 6))


def test_without_a_compiler_it_holds_sources_and_names_stay_text(monkeypatch):
    pi, name = Pi(), '<a> & "b"\x00'
    ports = (Port(name, "<m>"), Port(name))
    pi.interface = dataclasses.replace(pi.interface, title=name, observations=ports)
    monkeypatch.setenv("PATH", "")
    with pytest.warns(UserWarning, match="no binary"):
        path = pi.export("pi.fmu")
    assert "sources/pi.c" in zipfile.ZipFile(path).namelist()
    names = [variable.name for variable in fmpy.read_model_description(path).modelVariables]
    assert names == ['<a> & "b"', '<a> & "b"_1', "voltage"]
