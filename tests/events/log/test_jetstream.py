"""The service's log and jobs, when servers and owners fail."""

import asyncio
import shutil
import time
from contextlib import aclosing, suppress

import pytest

from servers import NatsServer, free_port
from support.logs import ADA, append_notes, next_notes, note, notes
from thrice.events.log.jetstream import JetStreamLog
from thrice.events.log.jetstream_connection import connect_nats
from thrice.events.log.jetstream_jobs import JetStreamJobs
from thrice.events.refusals import Unavailable


async def test_an_absent_server_is_reported_without_the_password():
    with pytest.raises(Unavailable, match="cannot be reached") as refusal:
        await connect_nats(f"nats://ada:hunter2@127.0.0.1:{free_port()}")
    assert "hunter2" not in str(refusal.value)


async def test_a_connection_closes_for_good_at_any_moment_of_its_servers_death(nats_server):
    for ticks in range(3, 10):
        before = asyncio.all_tasks()
        nc = await connect_nats(nats_server.url)
        nc.options["reconnect_time_wait"] = 0
        nats_server.kill()
        for _ in range(ticks):
            await asyncio.sleep(0)
        await nc.close()
        if left := asyncio.all_tasks() - before:
            assert not (await asyncio.wait(left, timeout=5))[1]
        assert nc.is_closed
        nats_server.start()


async def test_a_connection_closes_with_data_that_a_frozen_server_has_not_read(nats_server, nc):
    nats_server.freeze()
    with suppress(TimeoutError):
        async with asyncio.timeout(0.2) as sending:
            while not sending.expired():
                await nc.publish("unread", b"x" * 500_000)
    closing = asyncio.create_task(nc.close())
    assert (await asyncio.wait([closing], timeout=20))[0]
    assert nc.is_closed


async def test_a_stream_that_forgets_is_refused(nc):
    await JetStreamLog.open(nc)
    await nc.jsm().update_stream((await nc.jsm().stream_info("THRICE_EVENTS")).config.evolve(max_age=3600))
    with pytest.raises(Unavailable, match="max_age"):
        await JetStreamLog.open(nc)


async def test_appends_and_followers_outlive_a_crash(nats_server, nc):
    log = await JetStreamLog.open(nc)
    async with aclosing(log.read(follow=True)) as batches:
        following = asyncio.create_task(next_notes(batches, 301))
        before = await append_notes(log, range(300))
        nats_server.kill()
        _, after = await asyncio.gather(asyncio.to_thread(nats_server.start), append_notes(log, [300]))
        assert await following == before + after
    async with asyncio.timeout(10):
        while await nc.jsm().consumers_info("THRICE_EVENTS"):
            await asyncio.sleep(0.01)


async def test_a_copy_of_a_stopped_servers_folder_is_the_same_log(nats_server, nc, connect, tmp_path):
    log = await JetStreamLog.open(nc)
    await log.append("acme", "run.r.1", note("x" * 600_000), ADA)
    nats_server.stop()
    with NatsServer(shutil.copytree(nats_server.folder, tmp_path / "copy")) as copy:
        restored = await JetStreamLog.open(await connect(copy.url))
        assert (restored.identity, await notes(restored.read())) == (log.identity, ["x" * 600_000])


async def test_a_lease_lasts_while_it_is_kept_and_ends_when_its_owner_freezes(nc):
    log = await JetStreamLog.open(nc)
    jobs, others = await JetStreamJobs.open(nc, lease_s=1), await JetStreamJobs.open(nc, lease_s=1)
    await log.append("acme", "run.r.started", note(1), ADA)
    claim = await jobs.take()
    keeping, taking = asyncio.create_task(claim.keep()), asyncio.create_task(others.take())
    assert (await asyncio.wait([keeping, taking], timeout=2))[0] == set()
    time.sleep(1.1)  # noqa: ASYNC251
    await asyncio.wait_for(keeping, 5)
    assert (await asyncio.wait_for(taking, 10)).job == claim.job
