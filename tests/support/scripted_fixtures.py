"""The scripted server, as a fixture."""

import pytest

from support.scripted import ScriptedServer


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server
