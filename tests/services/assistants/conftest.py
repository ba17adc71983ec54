import pytest

from support import restaurant
from thrice.services.orchestrator import orchestrator


@pytest.fixture(autouse=True)
def _carrier(monkeypatch):
    monkeypatch.setitem(orchestrator._CARRIERS, "proposal", "thrice.services.assistants.proposals:carry_proposal")


@pytest.fixture
def settings(embedded_settings, scripted):
    return embedded_settings | restaurant.models(scripted, restaurant.rewrites(restaurant.GOOD))
