import asyncio

import pytest

from support.scripted import failure
from thrice.services.endpoints import retries
from thrice.services.orchestrator.attempts import RunCannotGoOn


def hang(_):
    return asyncio.Event().wait()


async def start(rehearsal, scripted, *answers):
    scripted.connection("/agent", lambda request: answers[int(request.json["input"])])
    rehearsal.configure(agent={"timeout_s": 1, "retries": 1})
    return await rehearsal.start({"connection": "agent"}, *({"input": str(n)} for n in range(len(answers))))


@pytest.fixture(autouse=True)
def _no_patience(monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_S", 0)


async def test_an_endpoint_is_down_once_every_case_of_a_small_run_has_timed_out(rehearsal, scripted):
    attempts = await start(rehearsal, scripted, hang, hang)
    assert (await attempts.make(0, 0, 1)).error
    with pytest.raises(RunCannotGoOn) as raised:
        await attempts.make(0, 1, 1)
    assert raised.value.attempt.retries == 0


@pytest.mark.parametrize("answers", [[hang], [hang, "hi"], [failure(500), hang]])
async def test_one_case_that_times_out_in_a_small_run_could_not_run_by_itself(rehearsal, scripted, answers):
    attempts = await start(rehearsal, scripted, *answers)
    done = [await attempts.make(0, index, 1) for index in range(len(answers))]
    assert [each.error is None for each in done] == [answer == "hi" for answer in answers]
