import asyncio
from pathlib import Path

import nats

from servers import NatsServer
from support.logs import append_notes
from thrice.events.log.jetstream import JetStreamLog
from thrice.events.log.jetstream_connection import connect_nats

ACCOUNTS = Path(__file__).parents[2] / "deploy/nats-accounts.conf"


async def test_other_services_send_commands_and_hear_events_and_nothing_more(tmp_path, monkeypatch):
    monkeypatch.setenv("NATS_THRICE_PASSWORD", '"12ab"')
    monkeypatch.setenv("NATS_SERVICES_PASSWORD", '"34cd"')
    refusals = asyncio.Queue()
    with NatsServer(tmp_path, "jetstream {}\n" + ACCOUNTS.read_text()) as server:
        own = await connect_nats(server.url.replace("//", "//thrice:12ab@"))
        other = await nats.connect(server.url.replace("//", "//services:34cd@"), error_cb=refusals.put)
        log = await JetStreamLog.open(own)
        await own.jsm().add_stream(name="THRICE_COMMANDS", subjects=["thrice.commands.>"], retention="workqueue")
        events, answers = await other.subscribe("thrice.events.acme.>"), await other.subscribe("_INBOX.mine")
        await other.publish("thrice.commands.acme.StartRun", b"{}", reply="thrice.events.acme.run.r.9")
        assert (await other.jetstream().publish("thrice.commands.acme.StartRun", b"{}")).seq == 2
        await own.publish("_INBOX.mine", b"answer")
        assert (await answers.next_msg(10)).data == b"answer"

        await other.subscribe("thrice.commands.>")
        await other.subscribe("_THRICE_INBOX.>")
        await other.publish("thrice.events.acme.run.r.1", b"{}")
        await other.publish("$JS.API.STREAM.DELETE.THRICE_EVENTS")
        for _ in range(4):
            assert "permissions violation" in str(await asyncio.wait_for(refusals.get(), 10))
        assert await log.head() == 0

        # The misdirected acknowledgement stayed in the sender's account.
        assert (await events.next_msg(10)).subject == "thrice.events.acme.run.r.9"
        await append_notes(log, [1])
        assert (await events.next_msg(10)).subject == "thrice.events.acme.run.r.1"
        await asyncio.gather(other.close(), own.close())
