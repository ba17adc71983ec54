import json

import pytest
from aiohttp import web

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


async def test_the_sandbox_answers_and_production_gets_no_request(rehearsal, scripted):
    calls_book(scripted, {"guests": 2})
    scripted.connection("/sandbox", {"id": 1})
    assert (await rehearsal.attempt(AGENT, HELLO, tools="sandbox")).output == '{"id": 1}'
    assert [request.to for request in scripted.requests] == ["small", "/sandbox", "small"]
    assert scripted.requests[1].json == {"name": "book", "arguments": {"guests": 2}}


SLOT_TAKEN = {"error": "slot_taken", "alternatives": [f"table {n} at 20:00" for n in range(50)]}


@pytest.mark.parametrize(
    ("body", "result"),
    [
        (json.dumps(SLOT_TAKEN), SLOT_TAKEN),
        ('{"message": "Full", "until": "21:00"}', {"error": {"message": "Full", "until": "21:00"}}),
        (r'{"error": "Full", "for": "hunter\/22"}', {"error": "Full", "for": "[hidden]"}),
        ("Full.\nTry 21:00.", {"error": "Full.\nTry 21:00."}),
        ("", {"error": "Conflict"}),
    ],
)
async def test_a_sandboxs_refusal_reaches_the_agent_whole_but_for_secrets(rehearsal, scripted, body, result):
    calls_book(scripted, {})
    rehearsal.configure(small={"headers": {"api-key": "hunter/22"}})
    scripted.connection("/sandbox", lambda _: web.Response(status=409, text=body))
    done = await rehearsal.attempt(AGENT, HELLO, tools="sandbox")
    assert (json.loads(done.output), done.messages[2].is_error) == (result, True)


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


async def past_calls(log, *results):
    """The digest of each call, and that of their list."""
    asked = {"role": "assistant", "tool_calls": [{"name": "book", "arguments": {"day": "Friday", "guests": 2.0}}]}
    calls = [PastCall(call_id=r, agent="booking", transcript=[asked, {"role": "tool", "content": r}]) for r in results]
    digests = [await log.put_body("acme", call.stored()) for call in calls]
    return digests, await log.put_body("acme", json.dumps(digests).encode())


async def test_the_newest_past_call_that_is_not_erased_answers(rehearsal, scripted):
    digests, body = await past_calls(rehearsal.log, "erased", "newer", "older")
    await rehearsal.log.erase_body("acme", digests[0])
    calls_book(scripted, {"guests": 2, "day": "Friday"})
    assert (await rehearsal.attempt(AGENT, HELLO, past_calls_body=body)).output == "newer"
    calls_book(scripted, {"guests": 2})
    assert (await rehearsal.attempt(AGENT, HELLO, past_calls_body=body)).error.code == "conversations.no_tool_answer"


async def test_a_call_erased_during_a_run_answers_no_more(rehearsal, scripted):
    digests, body = await past_calls(rehearsal.log, "newer", "older")
    calls_book(scripted, {"guests": 2, "day": "Friday"})
    attempts = await rehearsal.start(AGENT, HELLO, past_calls_body=body)
    assert (await attempts.make(0, 0, 1)).output == "newer"
    await rehearsal.log.erase_body("acme", digests[0])
    assert (await attempts.make(0, 0, 2)).output == "older"
    await rehearsal.log.erase_body("acme", digests[1])
    assert (await attempts.make(0, 0, 3)).error.code == "conversations.no_tool_answer"
