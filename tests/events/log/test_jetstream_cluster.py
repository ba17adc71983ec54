import asyncio
from contextlib import aclosing

import pytest

from servers import nats_cluster
from support.logs import append_notes, next_notes, notes
from thrice.events.log.jetstream import JetStreamLog


@pytest.mark.chaos
async def test_the_log_outlives_its_leader(tmp_path, connect):
    with nats_cluster(tmp_path) as nodes:
        nc = await connect(",".join(node.url for node in nodes))
        log = await JetStreamLog.open(nc, replicas=3)
        async with aclosing(log.read(follow=True)) as batches:
            following = asyncio.create_task(next_notes(batches, 301))
            written = await append_notes(log, range(300))
            nodes[int((await nc.jsm().stream_info("THRICE_EVENTS")).cluster.leader[1:])].kill()
            written += await append_notes(log, [300])
            assert await following == written
        # Each read has a consumer of its own, and the cluster places one in three on the dead server.
        for _ in range(30):
            assert await notes(log.read("acme", "run.r")) == written


@pytest.mark.chaos
async def test_the_log_is_created_once_the_last_server_has_joined(tmp_path, connect):
    with nats_cluster(tmp_path, late=1) as nodes:
        opening = asyncio.create_task(JetStreamLog.open(await connect(nodes[0].url), replicas=3))
        assert not (await asyncio.wait([opening], timeout=1))[0], opening.exception()
        nodes[2].start()
        written = await append_notes(log := await opening, range(3))
        assert await notes(log.read()) == written
