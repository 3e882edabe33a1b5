import pytest

from tests.algos.steps import ops_of


@pytest.fixture
def xp(backend):
    return ops_of(backend)
