import asyncio
import json

from support.doors import (
    ADMIN,
    CREDITS,
    PATIENCE_S,
    RUNS,
    SUITES,
    Http,
    external,
    fields_for,
    furnish,
    furnished_settings,
)
from support.service_fixtures import serving
from thrice.services.operations.table import operations


async def test_an_empty_postgres_gives_the_same_answers_again(
    tmp_path, nats_server, postgres_server, postgres_url, scripted
):
    settings = {"folder": tmp_path, "nats_url": nats_server.url, "postgres_url": postgres_url}
    settings |= furnished_settings(scripted)
    reads = [operation for operation in operations().values() if operation.method == "GET"]
    # A workbook and an export say when they were made.
    reads = [read for read in reads if read.name not in ("GetDatasetXlsx", "ExportAudit")]

    async def answers(ada):
        return {read.name: await ada.result(read.name, fields_for(read, things)) for read in reads}

    async with serving(settings) as served:
        ada = await Http.to(served, roles=ADMIN)
        await ada.post(CREDITS, {"amount": "50"}, key="credit")
        things = await furnish(ada)
        async with asyncio.timeout(PATIENCE_S):
            while (await ada.get("/v1/balance")).body["reserved"] != "0":
                await asyncio.sleep(0.01)
        before, calls = await answers(ada), len(scripted.requests)

    postgres_server.sql(f"DROP DATABASE {(name := postgres_url.rpartition('/')[2])} WITH (FORCE)")
    postgres_server.sql(f"CREATE DATABASE {name}")

    async with serving(settings) as served:
        ada = await Http.to(served, roles=ADMIN)
        await ada.post(CREDITS, {"amount": "50"}, key="credit")
        assert await answers(ada) == before
    assert (len(before["ListRuns"]["items"]), len(scripted.requests)) == (3, calls)


async def test_pages_stay_put_while_rows_arrive(service):
    ada = await Http.to(service)

    async def add(number):
        suite = {"id": f"s{number}", "rules": [{"contains": "a"}], "cases": [{"output": "a"}]}
        await ada.post(SUITES, suite)
        return suite

    suites = [await add(number) for number in range(52)]
    first = (await ada.get(SUITES)).body
    await add(52)
    await ada.post(SUITES, suites[0] | {"name": "Revised"})
    second = (await ada.get(SUITES, cursor=first["next_cursor"])).body
    assert (len(first["items"]), second["next_cursor"]) == (50, None)
    assert [each["evaluation_id"] for each in first["items"] + second["items"]] == [f"s{n}" for n in range(51, -1, -1)]

    async def start():
        return (await ada.post(RUNS, {"suite_id": "s1"})).body["run_id"]

    started, seen, cursor = [await start() for _ in range(4)], [], ""
    while cursor is not None:
        page = (await ada.get(RUNS, limit=2, cursor=cursor)).body
        seen, cursor = [*seen, [each["run_id"] for each in page["items"]]], page["next_cursor"]
        await start()
    assert seen == [started[:1:-1], started[1::-1]]


async def events_of(response):
    """As a browser would parse them."""
    pending = b""
    async for chunk in response.content.iter_any():
        *blocks, pending = (pending + chunk).split(b"\n\n")
        for block in blocks:
            if fields := dict(line.split(": ", 1) for line in block.decode().split("\n") if not line.startswith(":")):
                yield fields | {"data": json.loads(fields["data"])}


def judged(event):
    return {case["case_id"]: case["verdict"] for case in event["data"]["cases"] if case["verdict"] != "pending"}


async def test_a_large_run_is_read_whole_by_its_cursor_and_by_its_events(ada):
    cases = [{"id": f"c{number}", "output": "b" if number == 300 else "a"} for number in range(520)]
    suite = {"id": "large", "rules": [{"contains": "a"}], "cases": cases}
    run = (await ada.post(RUNS, {"suite": suite}, wait=PATIENCE_S)).body
    path, ids = f"{RUNS}/{run['run_id']}", sorted(case["id"] for case in cases)

    rest = (await ada.get(f"{path}/cases", cursor=run["case_results_cursor"])).body
    assert (len(run["case_results"]), run["case_results"][0]["case_id"], rest["next_cursor"]) == (500, "c300", None)
    assert sorted(case["case_id"] for case in run["case_results"] + rest["items"]) == ids

    async with ada.open("GET", f"{path}/events") as response:
        assert sorted([case_id async for event in events_of(response) for case_id in judged(event)]) == ids
    async with ada.open("GET", f"{path}/events?only_failing=true") as response:
        assert [judged(event) async for event in events_of(response)] == [{"c300": "failed"}]


async def test_live_events_resume_after_a_restart(store_settings):
    async def report(case_id, output):
        await ada.result("AttemptCompleted", {"run_id": run_id, "case_id": case_id, "attempt": 1, "output": output})

    async with asyncio.timeout(PATIENCE_S), serving(store_settings) as served:
        ada = await Http.to(served)
        run_id = (await ada.post(RUNS, {"suite": external("a", "b", "c")})).body["run_id"]
        path = f"{RUNS}/{run_id}/events"
        async with ada.open("GET", path) as response:
            events = events_of(response)
            assert (response.content_type, judged(await anext(events))) == ("text/event-stream", {})
            await report("a", "hello\n\ndata: \u2028")
            last = await anext(events)
            assert (last["event"], judged(last)) == ("changes", {"a": "passed_every_time"})
            served.app.draining.set()
            assert [event async for event in events] == []

    async with asyncio.timeout(PATIENCE_S), serving(store_settings) as served:
        ada = await Http.to(served)
        await report("b", "bye")
        async with ada.open("GET", path, {"Last-Event-ID": last["id"]}) as response:
            events = events_of(response)
            assert judged(await anext(events)) == {"b": "failed"}
            await report("c", "hello")
            *between, end = [event async for event in events]
        assert [case_id for event in (*between, end) for case_id in judged(event)] == ["c"]
        assert (end["event"], end["data"]["run"]["counts"]["pending"]) == ("finished", 0)

        assert (await ada.get(path, {"Last-Event-ID": end["id"]})).status == 204
        assert (await ada.get(path, {"Last-Event-ID": "nonsense"})).refusal[:2] == (400, "invalid_request")
