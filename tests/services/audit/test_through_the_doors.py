import asyncio
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import aiohttp
import nats
import pytest

from servers import PostgresServer, free_port
from support.reviews import shop


@pytest.fixture
def own_postgres():
    with tempfile.TemporaryDirectory(prefix="thrice-") as folder, PostgresServer(Path(folder), fsync=False) as server:
        server.sql("CREATE DATABASE audited")
        yield server


@pytest.fixture
async def http(cli, nats_server, own_postgres):
    """A developer's session with `thrice serve`. `cli` talks to it too."""
    port = free_port()
    cli.env |= {
        "THRICE_NATS_URL": nats_server.url,
        "THRICE_POSTGRES_URL": own_postgres.url_of("audited"),
        "THRICE_PORT": str(port),
        "THRICE_JWT_SECRET": os.urandom(32).hex(),
    }
    with cli.start("serve") as server:
        try:
            token = cli("token", "--tenant", "acme", "--sub", "ada", "--role", "developer").stdout.strip()
            cli.env = {"THRICE_SERVER": f"http://127.0.0.1:{port}", "THRICE_TOKEN": token}
            headers = {"Authorization": f"Bearer {token}"}
            async with aiohttp.ClientSession(cli.env["THRICE_SERVER"], headers=headers) as session:
                async with asyncio.timeout(90):
                    while not await is_ready(session):
                        assert server.poll() is None, server.stderr.read()
                        await asyncio.sleep(0.1)
                yield session
        finally:
            server.kill()


async def is_ready(session):
    with suppress(aiohttp.ClientConnectionError):
        async with session.get("/readyz") as answer:
            return answer.ok
    return False


async def on_the_bus(url, token, command, fields):
    async with await nats.connect(url) as bus:
        answers = await bus.subscribe(inbox := bus.new_inbox())
        headers = {"Authorization": f"Bearer {token}", "Thrice-Reply-To": inbox}
        await bus.jetstream().publish(f"thrice.commands.acme.{command}", json.dumps(fields).encode(), headers=headers)
        return json.loads((await answers.next_msg(timeout=60)).data)


async def test_decisions_by_http_and_bus_are_audited_with_postgres_stopped(http, cli, nats_server, own_postgres):
    run = await (await http.post("/v1/evaluations/runs?wait=60", json={"suite": shop()})).json()
    path, waiver = f"/v1/evaluations/runs/{run['run_id']}", {"case_id": "late", "reason": "Apologies are fine"}
    assert (await http.post(f"{path}/waivers", json=waiver | {"by": "bob"})).status == 400
    created = await http.post(f"{path}/waivers", json=waiver)
    granted = await created.json()
    assert (created.status, granted["by"]) == (201, "ada")

    revocation = {"waiver_id": granted["waiver_id"], "reason": "Legal disagrees"}
    answer = await on_the_bus(nats_server.url, cli.env["THRICE_TOKEN"], "RevokeWaiver", revocation)
    assert answer["result"]["revoked"]["reason"] == "Legal disagrees"
    assert (await (await http.get(path)).json())["status"] == "failed"

    own_postgres.stop()

    assert (await (await http.get(path, params={"as_of": granted["at"]})).json())["status"] == "passed"
    french = await http.get("/v1/audit/decisions?type=WaiverRevoked", headers={"Accept-Language": "fr"})
    assert [each["sentence"][:13] for each in (await french.json())["items"]] == ["ada a révoqué"]
    listed = cli.json("audit", "list")["items"]
    assert [each["type"] for each in listed] == ["WaiverRevoked", "VerdictWaived", "CommandRefused"]

    assert (await http.get("/v1/audit/export")).content_type == "application/x-ndjson"
    cli("audit", "export", "audit.jsonl")
    cli.write("key.pem", await (await http.get("/v1/audit/key")).text())
    assert "3 decisions of acme" in cli("audit", "verify", "audit.jsonl", "--key", "key.pem").stdout
