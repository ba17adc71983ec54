"""Fixtures that every part of the suite uses."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "thrice", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("thrice")


@pytest.fixture(scope="session")
def shared_data():
    """Public test data, which lives beside the checkout. CI must have it; elsewhere its tests are skipped."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("THRICE_TESTS_NEED_DATA") else pytest.skip)(f"{folder} is absent")
    return folder


@pytest.fixture(autouse=True)
def _no_settings_from_the_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("THRICE_") and not name.startswith("THRICE_TESTS_")]:
        monkeypatch.delenv(name)
