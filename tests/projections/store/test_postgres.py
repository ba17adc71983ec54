import asyncio
from contextlib import AsyncExitStack

import pytest

from servers import free_port
from thrice.events.refusals import Unavailable
from thrice.projections.store.postgres import PostgresStore


@pytest.mark.parametrize("url", ["postgresql://ada:hunter2@127.0.0.1:{}/db", "postgresql://ada:hunter2/@127.0.0.1:{}"])
async def test_an_unusable_url_is_reported_without_the_password(url):
    with pytest.raises(Unavailable) as refusal:
        await PostgresStore(url.format(free_port())).tables()
    assert "hunter2" not in str(refusal.value)


async def test_the_store_outlives_a_crash_of_the_server(postgres_server, postgres_url):
    store = PostgresStore(postgres_url)
    await store.tables()
    await asyncio.to_thread(postgres_server.kill)
    try:
        with pytest.raises(Unavailable):
            await store.tables()
    finally:
        postgres_server.start()
    assert await store.tables() == []
    await store.close()


async def test_a_silent_writer_loses_its_turn_and_its_work(postgres_url):
    silent, other, held = PostgresStore(postgres_url), PostgresStore(postgres_url, silence_s=0.3), AsyncExitStack()
    await (await held.enter_async_context(silent.transaction())).execute("CREATE TABLE lost (name TEXT)")
    async with other.transaction() as tx:
        await tx.execute("CREATE TABLE kept (name TEXT)")
        assert await tx.row("SELECT collation_name FROM information_schema.columns WHERE table_name = 'kept'") == ("C",)
    with pytest.raises(Unavailable):
        await held.aclose()
    assert await silent.tables() == ["kept"]
    await asyncio.gather(silent.close(), other.close())
