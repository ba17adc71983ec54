import json
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from support.reviews import POLITE, reviewed_by, shop, waive
from support.thrice_fixtures import thrice_at_work
from thrice.events.refusals import InvalidRequest, Unavailable
from thrice.services.audit.chain import check_extends, verify
from thrice.services.operations.audit import EXPORT, GET_AUDIT_KEY, LIST_DECISIONS
from thrice.services.operations.money import CREDIT_BALANCE
from thrice.services.operations.release import GO_LIVE
from thrice.services.operations.reviews import FLAG_REVIEWER
from thrice.services.operations.suites import SAVE_SUITE
from thrice.services.operations.targets import SAVE_TARGET


async def listed(user, **filters):
    return [decision.type for decision in (await user.call(LIST_DECISIONS, filters)).items]


async def verified_export(user):
    key, export = await user.call(GET_AUDIT_KEY, {}), await user.call(EXPORT, {})
    return verify(export.body.splitlines(), load_pem_public_key(key.body))


async def test_decisions_of_every_stream_are_listed_filtered_and_exported(store_settings, scripted):
    async with thrice_at_work(store_settings | reviewed_by(scripted)) as ada:
        bob, stranger = ada.acting_as("bob", roles=["platform_admin"]), ada.acting_as(tenant="other")
        run = await ada.run(shop(rules=[POLITE]))
        waiver = await waive(bob, run)
        assert await listed(ada) == ["VerdictWaived", "SuiteSaved"]
        earlier = await verified_export(ada)

        place = {"run_id": run.run_id, "case_id": "late", "attempt": 1, "rule_id": "polite"}
        await ada.call(FLAG_REVIEWER, place | {"note": "It is polite"})
        await ada.call(SAVE_TARGET, {"ref": "agent:shop@draft", "model": "judge", "prompt": "Sell."})
        await ada.call(GO_LIVE, {"target": "agent:shop@draft", "version": "1"})
        await bob.call(CREDIT_BALANCE, {"amount": "5"})
        await stranger.call(SAVE_SUITE, shop())
        await ada.call(SAVE_SUITE, shop(rules=[POLITE | {"reviewed": "Is formal."}], input="Open?"))

        since = ["SuiteSaved", "BalanceCredited", "WentLive", "TargetSaved", "ReviewerFlagged", "VerdictWaived"]
        assert await listed(ada, since=waiver.at) == since
        assert await listed(ada, until=waiver.at) == ["VerdictWaived", "SuiteSaved"]
        assert "VerdictWaived" in await listed(ada, until=str(waiver.at.date()))
        assert await listed(ada, until=str(waiver.at.date() - timedelta(days=2))) == []
        assert await listed(ada, by="bob") == ["BalanceCredited", "VerdictWaived"]
        assert await listed(ada, run_id=run.run_id) == ["ReviewerFlagged", "VerdictWaived"]
        assert await listed(stranger) == ["SuiteSaved"]
        changed, _ = (await ada.call(LIST_DECISIONS, {"type": "SuiteSaved", "suite_id": "shop"})).items
        assert changed.changes == {"rules_changed": ["polite"], "cases_changed": ["late"]}

        later, body = await verified_export(ada), (await ada.call(EXPORT, {})).body
        check_extends(later, earlier)
        assert [json.loads(line)["type"] for line in body.splitlines()] == ["SuiteSaved", *since[::-1], "Trailer"]
        assert b"we shut" not in body


async def test_pages_are_unmoved_by_new_decisions(embedded_settings):
    async with thrice_at_work(embedded_settings) as ada:
        for name in "abcd":
            await ada.call(SAVE_SUITE, shop() | {"id": name})
        first = await ada.call(LIST_DECISIONS, {"limit": 2})
        await ada.call(SAVE_SUITE, shop())
        second = await ada.call(LIST_DECISIONS, {"limit": 2, "cursor": first.next_cursor})
        assert ([each.suite_id for each in first.items + second.items], second.next_cursor) == ([*"dcba"], None)
        with pytest.raises(InvalidRequest, match='Did you mean "VerdictWaived"'):
            await listed(ada, type="verdict_waived")


async def test_the_signing_key_is_generated_once_or_given_as_text_or_a_file(tmp_path):
    async def public_key(folder, **settings):
        async with thrice_at_work({"folder": tmp_path / folder} | settings, roles=()) as user:
            return (await user.call(GET_AUDIT_KEY, {})).body

    generated, file = await public_key("one"), tmp_path / "one/.thrice/signing-key.pem"
    assert file.stat().st_mode & 0o077 == 0
    assert await public_key("one") == generated != await public_key("two")
    assert await public_key("two", signing_key=file.read_text()) == generated
    assert await public_key("two", signing_key="../one/.thrice/signing-key.pem") == generated
    for bad in (generated.decode(), "c2VjcmV0"):
        with pytest.raises(Unavailable, match="signing_key") as refused:
            await public_key("two", signing_key=bad)
        assert bad not in refused.value.message
