import pytest

from support.faults import Target


@pytest.fixture
def target(scripted):
    return Target(scripted)
