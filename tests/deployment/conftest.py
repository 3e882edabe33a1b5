import pytest

from slc.registry import REGISTRY
from tests.lopsided import Lopsided, phi
from tests.short_runs import short_run


@pytest.fixture(scope="session")
def lopsided_runs(tmp_path_factory):
    """A run of each algorithm, and what `slc.load` needs with it. Tests only read them."""
    folder, runs = tmp_path_factory.mktemp("lopsided"), {}
    for name, algorithm in REGISTRY.items():
        again = {"phi": phi} if algorithm.has_prior else {}
        runs[name] = short_run(name, "pytorch", Lopsided, out=folder / name, **again), again
    return runs
