import json

import pytest

from support.scripted import failure, in_turn, tool_call
from thrice.events.calls.calls import PastCall
from thrice.services.wording import Language

AGENT = {"model": "small", "tools": [{"name": "book", "connection": "calendar"}]}
HELLO = {"input": "hello"}


def calls_book(scripted, arguments):
    scripted.model("small", lambda r: r.last_text if r.messages[-1]["role"] == "tool" else tool_call("book", arguments))


@pytest.mark.parametrize(("guests", "result"), [(2, "own"), (12.0, '{"error": "Full"}'), (3, '{"code": "A17"}')])
async def test_the_first_match_wins_and_production_gets_no_request(rehearsal, scripted, guests, result):
    calls_book(scripted, {"guests": guests, "day": "Friday"})
    shared = {"book": [{"when": {"guests": 12}, "error": "Full"}, {"returns": {"code": "A17"}}]}
    case = HELLO | {"tools": {"book": {"when": {"guests": 2}, "returns": "own"}}}
    assert (await rehearsal.attempt(AGENT, case, suite={"tools": shared})).output == result
    assert {request.to for request in scripted.requests} == {"small"}


@pytest.mark.parametrize(("answer", "result"), [({"id": 1}, '{"id": 1}'), (failure(409, "Full"), '{"error": "Full"}')])
async def test_the_sandbox_answers_and_production_gets_no_request(rehearsal, scripted, answer, result):
    calls_book(scripted, {"guests": 2})
    scripted.connection("/sandbox", answer)
    assert (await rehearsal.attempt(AGENT, HELLO, tools="sandbox")).output == result
    assert [request.to for request in scripted.requests] == ["small", "/sandbox", "small"]
    assert scripted.requests[1].json == {"name": "book", "arguments": {"guests": 2}}


async def test_a_broken_sandbox_is_not_the_agents_failure(rehearsal, scripted):
    calls_book(scripted, {})
    scripted.connection("/sandbox", failure(500))
    done = await rehearsal.attempt(AGENT, HELLO, tools="sandbox")
    assert Language.EN.word(done.error).startswith("sandbox unavailable: [connections.calendar] answered 500")
    assert done.usage[0].calls == 4


async def test_a_connection_is_posted_to_again_with_the_result(rehearsal, scripted):
    scripted.connection("/agent", in_turn({"tool_calls": [{"name": "book", "arguments": {}}]}, lambda r: r.last_text))
    done = await rehearsal.attempt({"connection": "agent"}, HELLO | {"tools": {"book": {"returns": "A17"}}})
    assert done.output == "A17"


async def test_arguments_that_are_not_json_get_an_error_and_the_attempt_goes_on(rehearsal, scripted):
    calls_book(scripted, '{"guests": 2')
    rule = {"id": "two", "calls": {"tool": "book", "arguments": {"guests": 2}}}
    done = await rehearsal.attempt(AGENT, HELLO, suite={"rules": [rule]})
    assert (done.error, done.messages[2].is_error, done.rules[0].passed) == (None, True, False)


async def test_a_call_with_no_answer_could_not_run_unless_it_was_forbidden(rehearsal, scripted):
    calls_book(scripted, {"guests": 2})
    error = Language.EN.word((await rehearsal.attempt(AGENT, HELLO)).error)
    assert 'book({"guests": 2})' in error
    assert error.endswith('book: [{when: {"guests": 2}, returns: ...}]')
    forbidden = await rehearsal.attempt(AGENT, HELLO, suite={"rules": [{"never_calls": "book"}]})
    assert (forbidden.error, forbidden.rules[0].passed) == (None, False)


async def test_the_newest_past_call_that_is_not_erased_answers(rehearsal, scripted):
    async def past_call(result):
        asked = {"role": "assistant", "tool_calls": [{"name": "book", "arguments": {"day": "Friday", "guests": 2.0}}]}
        call = PastCall(call_id=result, agent="booking", transcript=[asked, {"role": "tool", "content": result}])
        return await rehearsal.log.put_body("acme", call.stored())

    digests = [await past_call(result) for result in ("erased", "newer", "older")]
    await rehearsal.log.erase_body("acme", digests[0])
    body = await rehearsal.log.put_body("acme", json.dumps(digests).encode())
    calls_book(scripted, {"guests": 2, "day": "Friday"})
    assert (await rehearsal.attempt(AGENT, HELLO, past_calls_body=body)).output == "newer"
    calls_book(scripted, {"guests": 2})
    assert (await rehearsal.attempt(AGENT, HELLO, past_calls_body=body)).error.code == "conversations.no_tool_answer"
