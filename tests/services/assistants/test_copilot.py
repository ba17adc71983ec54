import pytest

from support.restaurant import suite
from support.scripted import failure, in_turn
from support.thrice_fixtures import thrice_at_work
from thrice.events.refusals import InvalidRequest, Unavailable
from thrice.services.operations.assistants import EXPLAIN


async def test_the_thread_is_kept_with_the_failure_attached(settings, scripted):
    scripted.model("assistant", in_turn("It booked twelve.", "The step details.", "Add a limit."))
    async with thrice_at_work(settings) as ada:
        about = {"run_id": (await ada.run(suite())).run_id, "case_id": "large"}
        answer = await ada.call(EXPLAIN, about)
        for question in ("Where?", "What now?"):
            talk = [*map(dict, answer.messages), {"role": "user", "content": question}]
            answer = await ada.call(EXPLAIN, about | {"messages": talk})

    assert (answer.reply, len(answer.messages)) == ("Add a limit.", 6)
    _, first, *rest = (message["content"] for message in scripted.requests_to("assistant")[-1].messages)
    assert rest == ["It booked twelve.", "Where?", "The step details.", "What now?"]
    assert first.endswith("Why did this attempt fail?")
    for attached in ("Done, your table is booked.", "Never books more than eight", "Confirm the booking.", "<step>"):
        assert attached in first


async def test_a_model_that_is_down_and_a_talk_without_a_question_are_refused(settings, scripted):
    scripted.model("assistant", failure(401, "bad key"))
    async with thrice_at_work(settings) as ada:
        about = {"run_id": (await ada.run(suite())).run_id, "case_id": "large"}
        with pytest.raises(Unavailable, match="bad key"):
            await ada.call(EXPLAIN, about)
        with pytest.raises(InvalidRequest, match="must end with your question"):
            await ada.call(EXPLAIN, about | {"messages": [{"role": "assistant", "content": "So."}]})
