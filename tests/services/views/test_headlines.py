"""What went unchecked is said, also where it changes no verdict."""

from support.money import suite_of
from support.scripted import failure, in_turn, tool_call
from support.thrice_fixtures import thrice_at_work

IMPROVISED = [{"caller": {"goal": "Book a table"}}]
SWAPPED = "How can I help you today?"


async def run_with(settings, scripted, suite, *, judge, agent="ok"):
    scripts = {"small": agent, "actor": f"{SWAPPED} [END]", "judge": judge}
    models = {name: {"url": scripted.model(name, script)} for name, script in scripts.items()}
    async with thrice_at_work(settings | {"models": models, "reviewer": "judge", "caller": "actor"}) as ada:
        return await ada.run(suite, concurrency=1)


async def test_a_caller_that_could_not_be_checked_is_in_the_summary(embedded_settings, scripted):
    suite = suite_of(attempts=2) | {"cases": IMPROVISED}
    run = await run_with(embedded_settings, scripted, suite, judge=failure(400, "no such model"))
    assert "The test caller could not be checked in 2 attempts" in run.summary
    assert "no such model" in run.summary


async def test_a_caller_off_script_is_not_the_agents_failure_when_the_conversation_broke_off(
    embedded_settings, scripted
):
    target = {"ref": "prompt:p", "model": "small", "prompt": "Help.", "tools": [{"name": "refund"}]}
    suite = suite_of(target="prompt:p", targets=[target], rules=[{"never_calls": "refund"}]) | {"cases": IMPROVISED}
    judge = f'{{"verdicts": [], "caller": {{"reason": "Swapped.", "quote": "{SWAPPED}", "kept_role": false}}}}'
    run = await run_with(embedded_settings, scripted, suite, judge=judge, agent=tool_call("refund"))
    assert run.case_results[0].verdict == "caller_off_script"


async def test_a_bounded_metric_that_few_attempts_have_is_in_the_summary(embedded_settings, scripted):
    suite = suite_of(3, metrics=[{"metric": "helpfulness", "gte": 4}])
    judge = in_turn('{"reason": "Good.", "score": 5}', failure(400))
    run = await run_with(embedded_settings, scripted, suite, judge=judge)
    assert run.summary == "3 of 3 passed every time. helpfulness was measured in only 1 of 3 attempts."
