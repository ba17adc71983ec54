import asyncio

from support.doors import ADMIN, CREDITS, RUNS, SUITES, Http, external
from support.reviews import shop
from support.service_fixtures import serving

FIVE = {"amount": "5"}


async def balance(who):
    return (await who.get("/v1/balance")).body["balance"]


async def test_a_key_names_one_request_of_one_sender_for_good(store_settings):
    start = {"suite": external("a"), "meta": {"a": 1, "b": 2}}
    async with serving(store_settings) as served:
        ada = await Http.to(served, roles=ADMIN)
        racing = await asyncio.gather(*(ada.post(RUNS, start, key="run") for _ in range(4)))
        await asyncio.gather(*(ada.post(CREDITS, FIVE, key="credit") for _ in range(4)))
        [(status, run_id)] = {(each.status, each.body["run_id"]) for each in racing}
        assert (status, await balance(ada)) == (201, "5")

    async with serving(store_settings) as served:
        ada = await Http.to(served, roles=ADMIN)
        respelt = {"meta": {"b": 2, "a": 1}, "trigger": "manual", "suite": start["suite"]}
        repeat = await ada.post(RUNS, respelt, key="run")
        assert (repeat.status, repeat.body["run_id"]) == (201, run_id)
        assert (await ada.post(CREDITS, FIVE, key="credit")).body["balance"] == "5"

        assert (await ada.post(CREDITS, {"amount": "6"}, key="credit")).refusal == (409, "conflict", {})
        assert (await ada.post(CREDITS, FIVE, key="run")).refusal == (409, "conflict", {})
        assert (len((await ada.get(RUNS)).body["items"]), await balance(ada)) == (1, "5")

        await ada.acting_as("bob", roles=ADMIN).post(CREDITS, FIVE, key="credit")
        await (rival := ada.acting_as(tenant="rival", roles=ADMIN)).post(CREDITS, FIVE, key="credit")
        assert (await balance(ada), await balance(rival)) == ("10", "5")


async def test_of_racing_requests_with_one_key_and_other_bodies_one_is_carried_out(ada):
    ada = ada.acting_as(roles=ADMIN)
    starts = [ada.post(RUNS, {"suite": external("a"), "meta": {"n": n}}, key="run") for n in range(3)]
    assert sorted(each.status for each in await asyncio.gather(*starts)) == [201, 409, 409]

    credits = [ada.post(CREDITS, {"amount": n}, key="credit") for n in (1, 2, 3)]
    assert sorted(each.status for each in await asyncio.gather(*credits)) == [201, 409, 409]


async def test_a_late_repeat_does_not_undo_what_came_after(ada):
    await ada.post(SUITES, shop())
    assert (await ada.post(SUITES, shop(), key="unchanged")).body["revision"] == 1
    await ada.post(SUITES, shop(output="hello"))

    assert (await ada.post(SUITES, shop(), key="unchanged")).body["revision"] == 1
    latest = (await ada.get(f"{SUITES}/shop")).body
    assert (latest["revision"], latest["cases"][0]["output"]) == (2, "hello")


async def test_a_refused_command_leaves_its_key_unused(ada):
    assert (await ada.post(RUNS, {"suite_id": "shop"}, key="k")).status == 404
    await ada.post(SUITES, shop())

    assert (await ada.post(RUNS, {"suite_id": "shop"}, key="k")).status == 201
    too_long = await ada.post(RUNS, {"suite_id": "shop"}, key="k" * 256)
    assert too_long.refusal == (400, "invalid_request", {"field": "Idempotency-Key"})
