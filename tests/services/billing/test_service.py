"""Money and release through the doors of a real service."""

import asyncio
import json
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

import aiohttp
import jwt
import nats
import pytest

from support.money import priced, suite_of, using

SECRET = "the secret of a service that lives for one test"
CLAIMS = {"sub": "ada", "tenant": "acme", "roles": ["platform_admin"]}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def bearer():
    return {"Authorization": f"Bearer {jwt.encode(CLAIMS | {'exp': time.time() + 600}, SECRET)}"}


@pytest.fixture
async def apis(cli, nats_server, postgres_url, scripted, bearer):
    """A session for each of two processes, one of which only serves the API."""
    cli.env |= {"THRICE_NATS_URL": nats_server.url, "THRICE_POSTGRES_URL": postgres_url, "THRICE_JWT_SECRET": SECRET}
    cli.env["THRICE_MODELS"] = json.dumps({"small": priced(scripted)})
    cli.env["THRICE_ASSISTANT"] = "small"
    processes, sessions = [], []
    try:
        for roles in ([], ["--role", "api"]):
            cli.env["THRICE_PORT"] = str(free_port())
            processes.append(cli.start("serve", *roles))
            sessions.append(aiohttp.ClientSession(f"http://127.0.0.1:{cli.env['THRICE_PORT']}", headers=bearer))
        for session, process in zip(sessions, processes, strict=True):
            while not await is_ready(session):
                assert process.poll() is None, process.stderr.read()
                await asyncio.sleep(0.05)
        yield sessions
    finally:
        for session, process in zip(sessions, processes, strict=True):
            await session.close()
            process.kill()
            process.communicate()


async def is_ready(session):
    with suppress(aiohttp.ClientError):
        async with session.get("/readyz") as response:
            return response.ok
    return False


async def ask(session, path, body=None):
    async with session.request("GET" if body is None else "POST", f"/v1{path}", json=body) as response:
        return response.status, await response.json()


async def publish(url, bearer, command, fields):
    async with await nats.connect(url) as connection:
        answers = await connection.subscribe(inbox := connection.new_inbox())
        subject, headers = f"thrice.commands.acme.{command}", bearer | {"Thrice-Reply-To": inbox}
        await connection.jetstream().publish(subject, json.dumps(fields).encode(), headers=headers)
        return json.loads((await answers.next_msg(timeout=60)).data)


async def test_of_twenty_runs_at_once_only_the_three_that_the_balance_covers_start(apis, scripted):
    first, second = apis
    await ask(first, "/evaluations/suites", suite_of(2))
    await ask(first, "/evaluations/runs?wait=60", {"suite_id": "s"})
    await ask(first, "/balance/credits", {"amount": "0.07"})
    assert (await ask(second, "/evaluations/estimates", {"suite_id": "s"}))[1]["estimated"] == "0.02"

    all_answered = threading.Event()

    async def once_all_are_answered(_):
        while not all_answered.is_set():
            await asyncio.sleep(0.01)
        return using(1000, 1000)

    scripted.model("small", once_all_are_answered)
    scripted.requests.clear()
    answers = await asyncio.gather(*(ask(api, "/evaluations/runs", {"suite_id": "s"}) for api in apis * 10))
    all_answered.set()
    assert Counter(status for status, _ in answers) == {201: 3, 402: 17}
    refusals = [body["error"]["details"] for status, body in answers if status == 402]
    assert refusals == [{"estimated": "0.02", "available": "0.01"}] * 17

    while (balance := (await ask(second, "/balance"))[1])["reservations"]:
        await asyncio.sleep(0.05)
    assert (balance["balance"], balance["reserved"], len(scripted.requests)) == ("0.01", "0", 6)


async def test_a_question_that_gets_no_answer_is_billed_once(apis, nats_server, bearer, cli, scripted):
    await ask(apis[0], "/evaluations/suites", suite_of(rules=[{"contains": "never"}]))
    _, run = await ask(apis[0], "/evaluations/runs?wait=60", {"suite_id": "s"})
    await ask(apis[0], "/balance/credits", {"amount": "1"})
    scripted.model("small", using(1000, 1000, ""))

    refused = await publish(nats_server.url, bearer, "Explain", {"run_id": run["run_id"], "case_id": "c0"})
    assert refused["error"]["details"] == {"model": "small"}
    cli.env = {"THRICE_SERVER": f"http://127.0.0.1:{cli.env['THRICE_PORT']}"}
    cli.env["THRICE_TOKEN"] = bearer["Authorization"].split()[1]
    assert "no text" in cli("explain", "last", "c0", expect=2).stderr
    assert (await ask(apis[0], "/balance"))[1]["balance"] == "0.98"


async def test_a_release_over_the_bus_http_and_the_command_line(apis, nats_server, bearer, cli):
    api = apis[1]
    suite = suite_of(target="prompt:p", targets=[{"ref": "prompt:p", "model": "small"}], rules=[{"contains": "never"}])
    await ask(api, "/evaluations/suites", suite)
    _, run = await ask(api, "/evaluations/runs?wait=60", {"suite_id": "s"})

    credited = await publish(nats_server.url, bearer, "CreditBalance", {"amount": "0.005"})
    assert credited["result"]["available"] == "0.005"
    refused = await publish(nats_server.url, bearer, "StartRun", {"suite_id": "s"})
    assert refused["error"]["code"] == "insufficient_balance"
    released = await publish(nats_server.url, bearer, "GoLive", {"target": "prompt:p@draft", "version": "7"})
    assert released["result"]["status"]["readiness"] == "not_ready"

    assert (await ask(api, "/targets/prompt:p@live/status"))[1]["run_id"] == run["run_id"]
    assert (await ask(api, "/evaluations/suites/s/trend"))[1]["sentence"].endswith("0 of 1 test")
    assert (await ask(api, f"/evaluations/runs/{run['run_id']}/coverage"))[1]["total"] == 0
    (decision,) = (await ask(api, "/audit/decisions?type=WentLive"))[1]["items"]
    assert (decision["by"], decision["status"]["readiness"]) == ("ada", "not_ready")

    cli.env = {"THRICE_SERVER": f"http://127.0.0.1:{cli.env['THRICE_PORT']}"}
    cli.env["THRICE_TOKEN"] = bearer["Authorization"].split()[1]
    cli.write("suite.json", suite)
    card = cli.json("estimate", "suite.json", "--attempts", "3")
    assert (card["estimated"], card["affordable"]) == ("0.03", False)
