import signal

import pytest

from slc.backends import BACKENDS, backend_part
from slc.registry import REGISTRY
from tests.lopsided import Lopsided, phi
from tests.short_runs import short_run


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Both backends. One that cannot be imported fails its tests; it never skips."""
    backend_part(request.param, "ops")
    return request.param


MODEL_FREE = [name for name, algorithm in REGISTRY.items() if not algorithm.family.needs_model]


@pytest.fixture(params=MODEL_FREE)
def algo(request):
    """Those that train on any plant."""
    return request.param


@pytest.fixture(params=sorted(REGISTRY))
def any_algo(request):
    return request.param


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, and slc respects that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def lopsided_runs(tmp_path_factory):
    """A run of each algorithm, and what `slc.load` needs with it. Tests only read them."""
    folder, runs = tmp_path_factory.mktemp("lopsided"), {}
    for name in MODEL_FREE:
        again = {"phi": phi} if REGISTRY[name].has_prior else {}
        runs[name] = short_run(name, "pytorch", Lopsided, out=folder / name, **again), again
    return runs
