"""A projector with nothing to do, whose read models are lost or put back to an earlier state."""

import asyncio

import pytest

from support.logs import ADA, note
from support.thrice_fixtures import thrice_at_work
from thrice.events.refusals import Unavailable


async def reaches(projector, position):
    try:
        return await projector.reach(position, 0)
    except Unavailable:
        return False


@pytest.mark.parametrize("loss", ["DROP TABLE checkpoint", "UPDATE checkpoint SET position = 0"])
async def test_it_catches_up_without_waiting_for_an_event(embedded_settings, loss):
    async with thrice_at_work(embedded_settings) as user:
        app = user.app
        await app.caught_up((await app.log.append("acme", "run.r.1", note(1), ADA)).position)
        async with app.store.transaction() as tx:
            await tx.execute(loss)
            await tx.execute("DELETE FROM flags")
        assert not await reaches(app.projector, 1)
        async with asyncio.timeout(30):
            while not await reaches(app.projector, 1):
                await asyncio.sleep(0.05)
