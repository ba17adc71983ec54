import pytest

from support import restaurant


@pytest.fixture
def settings(embedded_settings, scripted):
    return embedded_settings | restaurant.models(scripted, restaurant.rewrites(restaurant.GOOD))
