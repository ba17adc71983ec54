import pytest

from support.doors import Http
from support.service_fixtures import serving


@pytest.fixture
async def ada(embedded_settings):
    """A developer of `acme`, for what does not depend on the store."""
    async with serving(embedded_settings) as served:
        yield await Http.to(served)
