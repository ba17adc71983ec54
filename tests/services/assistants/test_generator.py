import pytest

from support.restaurant import COMPLAINT, suite, target
from support.scripted import in_turn
from support.thrice_fixtures import thrice_at_work
from thrice.events.refusals import Conflict, InvalidRequest
from thrice.services.operations.assistants import ACCEPT_PROPOSAL, GENERATE_TEST
from thrice.services.operations.release import GET_COVERAGE
from thrice.services.operations.suites import GET_SUITE, SAVE_SUITE
from thrice.services.operations.targets import SAVE_TARGET


async def generate(ada, run, **fields):
    return await ada.call(GENERATE_TEST, {"run_id": run.run_id} | fields, wait_s=60)


async def branches_tested(ada, run):
    return (await ada.call(GET_COVERAGE, {"run_id": run.run_id})).tested


async def test_a_test_that_reaches_its_branch_raises_coverage_once_accepted(settings, scripted):
    scripted.model("assistant", COMPLAINT)
    async with thrice_at_work(settings) as ada:
        run = await ada.run(suite(metrics=["categorization"], cases=[c | {"expected": "x"} for c in suite()["cases"]]))
        proposal = await generate(ada, run)

        assert (proposal.result, proposal.branch) == ("reached", "greet->complaint")
        assert "took greet->complaint in 2 of 2 attempts" in proposal.reason
        assert "goal: Complain about the soup" in proposal.diff
        assert await branches_tested(ada, await ada.run(suite_id="booking")) == 1

        for _ in range(2):
            await ada.call(ACCEPT_PROPOSAL, {"proposal_id": proposal.proposal_id})

        saved = await ada.call(GET_SUITE, {"suite_id": "booking"})
        assert (saved.revision, len(saved.cases), saved.cases[-1].name) == (2, 4, "Complains of cold soup")
        assert await branches_tested(ada, await ada.run(suite_id="booking")) == 2
    assert '"when": "is unhappy"' in scripted.requests_to("assistant")[0].last_text


async def test_one_that_misses_says_so(settings, scripted):
    scripted.model("assistant", in_turn({"name": "No goal"}, COMPLAINT | {"goal": "Say hello"}))
    async with thrice_at_work(settings) as ada:
        proposal = await generate(ada, await ada.run(suite()), branch="greet -> complaint")

    assert [each.result for each in proposal.tries] == ["inconclusive", "not_reached"]
    assert proposal.result == "not_reached"
    assert proposal.reason == "None of the 2 conversations took greet->complaint. The first went: greet."


async def test_the_new_case_borrows_the_vars_and_tool_answers_that_it_needs(settings, scripted):
    scripted.model("assistant", COMPLAINT)
    cases = [case | {"vars": {"city": "Lyon", "row": case["id"]}} for case in suite()["cases"]]
    cases[0]["tools"], cases[1]["tools"] = {"book": {"error": "Full"}}, {"book": {"returns": "A17"}}
    async with thrice_at_work(settings) as ada:
        run = await ada.run(suite(cases=cases, targets=[target() | {"prompt": "You work in {{ city }}."}]))
        proposal = await generate(ada, run)

    assert (proposal.result, proposal.case.vars) == ("reached", {"city": "Lyon"})
    assert proposal.case.tools["book"][0].returns == "A17"


async def test_other_edits_are_kept_but_a_branch_that_is_gone_is_a_conflict(settings, scripted):
    scripted.model("assistant", COMPLAINT)
    async with thrice_at_work(settings) as ada:
        run = await ada.run(suite())
        first, second = await generate(ada, run), await generate(ada, run)
        await ada.call(SAVE_SUITE, suite(cases=suite()["cases"][:1]))
        await ada.call(ACCEPT_PROPOSAL, {"proposal_id": first.proposal_id})
        await ada.call(SAVE_TARGET, target(greet={"branches": {"details": "always"}}))

        with pytest.raises(Conflict, match="no longer has the branch"):
            await ada.call(ACCEPT_PROPOSAL, {"proposal_id": second.proposal_id})
        assert [case.id for case in (await ada.call(GET_SUITE, {"suite_id": "booking"})).cases] == [
            "large",
            first.case.id,
        ]


async def test_an_unknown_branch_is_refused_with_the_nearest(settings):
    async with thrice_at_work(settings) as ada:
        with pytest.raises(InvalidRequest, match='Did you mean "greet->complaint"'):
            await generate(ada, await ada.run(suite()), branch="greet->complain")
