from contextlib import AsyncExitStack

import pytest

from thrice.events.log.jetstream import JetStreamLog
from thrice.events.log.jetstream_connection import connect_nats
from thrice.events.log.jetstream_jobs import JetStreamJobs
from thrice.events.log.sqlite import SqliteLog
from thrice.events.log.sqlite_jobs import SqliteJobs


@pytest.fixture
async def connect():
    async with AsyncExitStack() as opened:

        async def connect(url):
            nc = await connect_nats(url)
            opened.push_async_callback(nc.close)
            return nc

        yield connect


@pytest.fixture
async def nc(nats_server, connect):
    return await connect(nats_server.url)


@pytest.fixture(params=["sqlite", "jetstream"])
def nats_url(request):
    return request.getfixturevalue("nats_server").url if request.param == "jetstream" else None


@pytest.fixture
async def join(nats_url, connect, tmp_path):
    """Opens the same log and its jobs again, as one more process would."""
    async with AsyncExitStack() as opened:

        async def join():
            if nats_url:
                nc = await connect(nats_url)
                return await JetStreamLog.open(nc), await JetStreamJobs.open(nc)
            log = SqliteLog(tmp_path / "log.db")
            opened.callback(log.close)
            return log, SqliteJobs(log, tmp_path / "locks", only_own=False)

        yield join


@pytest.fixture
async def log(join):
    return (await join())[0]


@pytest.fixture
async def other_log(join):
    return (await join())[0]
