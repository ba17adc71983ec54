import asyncio

import pytest

from support.logs import ADA, append_notes, note
from thrice.events.event import Stamp
from thrice.events.log.streams import Stream, Streams

NOTES = Stream("ledger.x", list, lambda state, recorded: [*state, recorded.data.note])


def count(state):
    return note(len(state))


async def test_racing_decisions_each_see_all_before_them(log, other_log):
    await asyncio.gather(*(each.decide("acme", NOTES, ADA, count) for each in [Streams(log), Streams(other_log)] * 10))
    assert await Streams(log).state("acme", NOTES) == [str(number) for number in range(20)]


async def test_a_repeat_that_races_its_original_appends_nothing(log, other_log):
    repeats = [Streams(each).decide("acme", NOTES, Stamp("ada", "key", "hash"), count) for each in (log, other_log)]
    first, second = await asyncio.gather(*repeats)
    assert first == second
    assert await log.head() == 1


@pytest.mark.parametrize("length", [0, 1, 64, 65, 200])
async def test_a_self_contained_stream_is_loaded_from_near_its_end(log, length):
    written = await append_notes(log, range(1, length + 1), NOTES.prefix)
    assert await Streams(log).state("acme", Stream(NOTES.prefix, list, NOTES.evolve, True)) == written[-64:]
