import pytest

from support.restaurant import GOOD, suite, target
from support.thrice_fixtures import thrice_at_work
from thrice.events.refusals import InvalidRequest, NotFound
from thrice.services.operations.assistants import GET_NEXT_REPLIES, KEEP_NEXT_REPLY, TEST_NEXT_REPLY
from thrice.services.operations.calls import ERASE_CALL, IMPORT_CALLS
from thrice.services.operations.suites import SAVE_SUITE
from thrice.services.operations.targets import SAVE_TARGET

CALL = [
    {"role": "system", "content": "Last year's instructions."},
    {"role": "user", "content": "When do you open?"},
    {"role": "assistant", "content": "At noon."},
    {"role": "user", "content": "A table for twelve, then."},
    {"role": "assistant", "content": "Twelve it is!"},
    {"role": "user", "content": "Thanks."},
]


async def ask(ada, **fields):
    run = await ada.call(TEST_NEXT_REPLY, fields, wait_s=60)
    return await ada.call(GET_NEXT_REPLIES, {"run_id": run.run_id})


async def past_call(ada):
    await ada.call(SAVE_SUITE, suite(rules=[{"id": "sober", "not_contains": "Done"}]))
    return (await ada.call(IMPORT_CALLS, {"agent": "booking", "calls": [CALL]})).call_ids[0]


async def test_a_past_call_is_answered_several_times_beside_its_original(settings, scripted):
    async with thrice_at_work(settings) as ada:
        replies = await ask(ada, call_id=await past_call(ada), message=3, attempts=4)

    assert [message.content for message in replies.original] == ["Twelve it is!"]
    assert [(each.output, each.outcome) for each in replies.answers] == [("Done, your table is booked.", "passed")] * 4
    assert replies.answers[0].messages[0].tool_calls[0].function.name == "go_to_step"
    assert scripted.requests_to("agent")[0].messages[1:] == CALL[1:4]


async def test_an_attempt_is_put_to_the_draft_as_it_now_is(settings):
    async with thrice_at_work(settings) as ada:
        run = await ada.run(suite())
        await ada.call(SAVE_TARGET, target(GOOD))
        from_the_caller = await ask(ada, run_id=run.run_id, case_id="large", attempt=1, message=0)
        from_a_tool = await ask(ada, run_id=run.run_id, case_id="large", attempt=1, message=2)

    for replies in (from_the_caller, from_a_tool):
        assert replies.original[-1].content == "Done, your table is booked."
        assert [each.output for each in replies.answers] == ["Sorry, we cannot seat that many."] * 3
    assert len(from_a_tool.answers[0].messages) == 1


async def test_the_answers_can_be_judged_by_a_suite_and_the_moment_kept_as_a_case(settings):
    async with thrice_at_work(settings) as ada:
        replies = await ask(ada, call_id=await past_call(ada), suite_id="booking")
        assert (replies.point.message, {each.outcome for each in replies.answers}) == (3, {"failed"})

        keep = {"run_id": replies.run.run_id, "suite_id": "booking", "name": "Twelve", "rules": [{"contains": "Sorry"}]}
        kept = await ada.call(KEEP_NEXT_REPLY, keep)
        assert await ada.call(KEEP_NEXT_REPLY, keep) == kept
        await ada.call(SAVE_TARGET, target(GOOD))
        [case] = (await ada.run(suite_id="booking", only=[kept.case_id])).case_results

    assert (case.name, case.verdict, len(case.attempts[0].rules)) == ("Twelve", "passed_every_time", 2)


async def test_a_moment_that_nothing_would_check_is_not_kept(settings):
    async with thrice_at_work(settings) as ada:
        replies = await ask(ada, run_id=(await ada.run(suite())).run_id, case_id="large")
        with pytest.raises(InvalidRequest, match="Give it a rule"):
            await ada.call(KEEP_NEXT_REPLY, {"run_id": replies.run.run_id, "suite_id": "booking"})


async def test_an_erased_call_cannot_be_used_and_its_original_is_gone(settings):
    async with thrice_at_work(settings) as ada:
        call_id = await past_call(ada)
        run_id = (await ask(ada, call_id=call_id)).run.run_id
        await ada.call(ERASE_CALL, {"call_id": call_id, "reason": "Asked for."})

        assert (await ada.call(GET_NEXT_REPLIES, {"run_id": run_id})).original is None
        with pytest.raises(NotFound):
            await ask(ada, call_id=call_id)


@pytest.mark.parametrize(
    ("fields", "says"),
    [({"message": 4}, "such as message 3"), ({"message": 6}, "messages 0 to 5"), ({"run_id": "run_1"}, "give either")],
)
async def test_a_moment_that_is_none_is_refused(settings, fields, says):
    async with thrice_at_work(settings) as ada:
        with pytest.raises(InvalidRequest, match=says):
            await ask(ada, call_id=await past_call(ada), **fields)
