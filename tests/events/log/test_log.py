"""What both logs promise."""

import asyncio
import json
import random
from contextlib import aclosing

import jsonschema_rs
import pytest

from support.logs import ADA, append_notes, next_notes, note, notes
from thrice.events.event import Event, Stamp
from thrice.events.log.log import INLINE_BYTES, Taken
from thrice.events.refusals import Unavailable


async def test_an_empty_log_has_nothing(log):
    assert await log.head() == 0
    assert await log.get("acme", "run.r.1", Event) is None
    assert await notes(log.read()) == []


async def test_another_process_reads_an_event_as_it_was_appended(log, other_log):
    appended = await log.append("acme", "run.r.1", note("nul \0, é, 🙂"), Stamp("ada", "receipt", "hash"))
    assert await other_log.get("acme", "run.r.1", Event) == appended
    assert appended.position == await other_log.head() == 1
    assert other_log.identity == log.identity


@pytest.mark.parametrize("subject", ["run.*.1", "run.>", "run..1", "run.r 1"])
async def test_a_get_takes_its_subject_literally(log, subject):
    await append_notes(log, [1])
    assert await log.get("acme", subject, Event) is None


async def test_a_race_for_a_subject_has_one_winner_whom_the_losers_are_shown(log, other_log):
    racers = [each.append("acme", "run.r.1", note(n), ADA) for n, each in enumerate([log, other_log] * 10)]
    results = await asyncio.gather(*racers, return_exceptions=True)
    (winner,) = [result for result in results if not isinstance(result, Taken)]
    assert [result.existing for result in results if result is not winner] == [winner] * 19
    assert await log.head() == 1


async def test_a_read_keeps_to_its_tenant_and_to_whole_tokens(log):
    for tenant, subject in [("a", "run.r.1"), ("ab", "run.r.1"), ("a", "run.r2.1"), ("a", "run.r.2"), ("a", "x.y.1")]:
        await log.append(tenant, subject, note(f"{tenant}:{subject}"), ADA)
    assert await notes(log.read("a", "run.r")) == ["a:run.r.1", "a:run.r.2"]
    assert await notes(log.read("a", "run.r", after=1)) == ["a:run.r.2"]
    assert await notes(log.read("ab")) == ["ab:run.r.1"]
    assert await notes(log.read("a", "suite")) == []
    assert await notes(log.read(after=4)) == ["a:x.y.1"]
    assert await notes(log.read(after=9)) == []


async def test_a_long_read_comes_in_full_batches_and_ends_where_the_log_then_did(log):
    expected = await append_notes(log, range(1200))
    batches = []
    async for batch in log.read():
        batches.append([recorded.data.note for recorded in batch])
        await append_notes(log, [len(batches)], "run.later")
    assert batches == [expected[:500], expected[500:1000], expected[1000:]]


async def test_a_follower_gets_the_past_then_what_another_process_appends(log, other_log):
    await append_notes(log, [0, 1])
    async with aclosing(log.read("acme", "run.r", after=1, follow=True)) as batches:
        assert await next_notes(batches, 1) == ["1"]
        waiting = asyncio.create_task(next_notes(batches, 700))
        await append_notes(other_log, [0], "run.other")
        expected = await append_notes(other_log, range(2, 702))
        assert await waiting == expected


@pytest.mark.parametrize("size", [INLINE_BYTES - 100, INLINE_BYTES, 3_500_000])
async def test_a_large_event_comes_back_whole(log, other_log, size):
    appended = await log.append("acme", "run.r.1", note("x" * size), ADA)
    assert await other_log.get("acme", "run.r.1", Event) == appended
    assert await notes(other_log.read()) == ["x" * size]


@pytest.mark.parametrize("size", [0, 10, 1_500_000])
async def test_a_body_put_by_many_at_once_is_readable_throughout(log, other_log, size):
    body = random.Random(size).randbytes(size)

    async def put_then_read(each):
        return await each.body("acme", await each.put_body("acme", body))

    assert await asyncio.gather(*map(put_then_read, [log, other_log] * 3)) == [body] * 6


async def test_erasing_takes_one_tenants_copy_of_one_body(log):
    name, kept = await log.put_body("acme", b"private"), await log.put_body("acme", b"kept")
    await log.put_body("other", b"private")
    for _ in range(2):
        await log.erase_body("acme", name)
    assert await log.find_body("acme", name) is None
    with pytest.raises(Unavailable, match="missing"):
        await log.body("acme", name)
    assert [await log.body("other", name), await log.body("acme", kept)] == [b"private", b"kept"]
    assert await log.body("acme", await log.put_body("acme", b"private")) == b"private"


async def test_an_erased_body_is_gone_from_the_disk(log, nats_url, request, tmp_path):
    folder = request.getfixturevalue("nats_server").folder if nats_url else tmp_path

    def on_disk():
        return any(b"my card number" in path.read_bytes() for path in folder.rglob("*") if path.is_file())

    await log.put_body("acme", b"before")
    name = await log.put_body("acme", b"my card number is 4242")
    await log.put_body("acme", b"after")
    assert on_disk()
    await log.erase_body("acme", name)
    assert not on_disk()


async def test_a_damaged_body_is_refused(log):
    await log._put_body(f"acme/{'0' * 64}", b"something else")
    with pytest.raises(Unavailable, match="damaged"):
        await log.body("acme", "0" * 64)


@pytest.mark.parametrize("size", [1, INLINE_BYTES])
async def test_what_is_stored_is_a_cloudevent(log, shared_data, size):
    schema = json.loads((shared_data / "schemas/cloudevents/cloudevents.json").read_text())
    await log.append("acme", "run.r.1", note("x" * size), Stamp("ada", "receipt", "hash"))
    stored = json.loads((await log._get("acme.run.r.1")).payload)
    jsonschema_rs.validate(schema, stored, validate_formats=True)
    assert stored["type"] == "thrice.CallerFlagged"
    assert all(name.isalnum() and name.islower() for name in stored)
