from support.doors import ADMIN, PATIENCE_S, Http, on_the_bus
from support.restaurant import COMPLAINT, DRAFT, GOOD, models, rewrites, suite
from support.scripted import in_turn
from support.service_fixtures import serving
from support.waiting import until
from thrice.events.event import of_type
from thrice.events.ledger.events import BillSettled


async def test_each_assistant_works_over_the_bus_and_leaves_its_trace(tmp_path, nats_server, postgres_url, scripted):
    async def done(command, fields):
        answer = await bus.ask(command, fields)
        assert "result" in answer, answer
        return answer["result"]

    async def accepted(command, fields):
        proposal = {"proposal_id": (await done(command, fields))["proposal_id"]}

        async def has_ended():
            return (await ada.result("GetProposal", proposal))["result"]

        await until(has_ended)
        return await done("AcceptProposal", proposal)

    stores = {"folder": tmp_path, "nats_url": nats_server.url, "postgres_url": postgres_url}
    async with (
        serving(stores | models(scripted, in_turn("It booked twelve.", rewrites(GOOD), COMPLAINT))) as served,
        on_the_bus(nats_server.url, served.token("bob")) as bus,
    ):
        ada = await Http.to(served, roles=ADMIN)
        await ada.result("CreditBalance", {"amount": "5"})
        await ada.result("SaveSuite", suite())
        run = {"run_id": (await ada.result("StartRun", {"suite_id": "booking"}, wait=PATIENCE_S))["run_id"]}

        explained = await done("Explain", run | {"case_id": "large"})
        fix, test = await accepted("ProposeFix", run | {"case_id": "large"}), await accepted("GenerateTest", run)
        assert (explained["reply"], fix["result"], test["result"]) == ("It booked twelve.", "fixed", "reached")

        talk = [{"role": "user", "content": "A table for twelve."}, {"role": "assistant", "content": "Of course."}]
        (call_id,) = (await done("ImportCalls", {"agent": "booking", "calls": [talk]}))["call_ids"]
        replies = {"run_id": (await done("TestNextReply", {"call_id": call_id, "attempts": 1}))["run_id"]}

        async def answers():
            return (await ada.result("GetNextReplies", replies))["answers"]

        assert [each["output"] for each in await until(answers)] == ["Sorry, we cannot seat that many."]
        await done("EraseCall", {"call_id": call_id, "reason": "She asked"})
        assert "error" in await bus.ask("VerdictWaived", {"run_id": fix["run_id"], "case_id": "large", "reason": "x"})

        refused, *decided = (await ada.result("ListDecisions", {"by": "bob"}))["items"]
        bills = [each async for batch in served.app.log.read("acme", "ledger") for each in of_type(BillSettled, batch)]

    assert (refused["command"], refused["suite_id"]) == ("VerdictWaived", "booking")
    assert [each["sentence"] for each in decided] == [
        f"bob erased {call_id}, a past call of booking: “She asked”",
        f"bob accepted {test['proposal_id']}, which made revision 2 of the suite booking: "
        f"added the test {test['case']['id']}.",
        f"bob accepted {fix['proposal_id']}, which changed the target {DRAFT}.",
    ]
    spent_on = {each.data.holder.partition("-")[0] for each in bills if each.data.usage}
    assert spent_on == {explained["explanation_id"], fix["proposal_id"], test["proposal_id"]}
