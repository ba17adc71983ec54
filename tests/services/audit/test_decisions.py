"""The facts below are what exports hold. A release that gives others breaks `--extends`: add cases, and change none."""

from datetime import UTC, datetime

import pytest

from thrice.events.calls.events import CallErased, CallsImported
from thrice.events.catalog.events import SuiteSaved, TargetSaved, WentLive
from thrice.events.commands.events import CommandRefused
from thrice.events.event import Recorded, Stamp
from thrice.events.ledger.events import BalanceCredited, BillSettled
from thrice.events.reviews.events import CallerFlagged, ReviewerFlagged, VerdictWaived, WaiverRevoked
from thrice.services.audit.decisions import DecisionType, decision_in
from thrice.services.audit.sentences import DecisionView
from thrice.services.wording import Language

CASE = {"suite_id": "shop", "run_id": "run_1", "case_id": "late"}
WAIVER = CASE | {"waiver_id": "waiver_1", "reason": "{by} is fine"}
FLAG = CASE | {"flag_id": "flag_1", "attempt": 2, "note": "Too curt"}
VERDICT = FLAG | {"rule_id": "polite", "model": "judge", "passed": False, "agrees": False}
SUITE = {"suite_id": "shop", "revision": 2, "cases": 9}
TARGET = {"ref": "agent:shop@2", "model": "small", "prompt": "Sell."}
OF_TARGET = {"target": "agent:shop@2", "fingerprint": "5c0c4fc0eb8f04f7"}
SEEN = {"tested": True, "readiness": "not_ready", "passed_every_time": 8, "cases": 9}
TEXT = {"code": "text", "args": {"text": "Worded on reading"}}
RULE = {"rule_id": "no-sorry", "fingerprint": "f", "says": TEXT}

DECISIONS = [
    (
        VerdictWaived(**WAIVER, case_fingerprint="f", rules=[RULE], expires_at="2027-01-01"),
        WAIVER | {"rule_id": "no-sorry", "rule_ids": ["no-sorry"], "expires_at": "2027-01-01T00:00:00.000000Z"},
        "waived the rule no-sorry in test late of shop (run_1) until 2027-01-01 00:00 UTC: “{by} is fine”",
    ),
    (WaiverRevoked(**WAIVER), WAIVER, "revoked waiver_1, the waiver on test late of shop: “{by} is fine”"),
    (
        ReviewerFlagged(**VERDICT, rule_fingerprint="f", quote="From the transcript"),
        VERDICT,
        "disputed the failure that the reviewer judge gave on polite in attempt 2 of test late (run_1): “Too curt”",
    ),
    (
        CallerFlagged(**FLAG),
        FLAG,
        "reported a problem with the test caller in attempt 2 of test late (run_1): “Too curt”",
    ),
    (
        SuiteSaved(**SUITE | {"revision": 1}, name="Shop", body="b", targets=[TARGET]),
        SUITE | {"revision": 1, "targets": {"agent:shop@2": "5c0c4fc0eb8f04f7"}},
        "created the suite shop, with 9 tests: saved the target agent:shop@2.",
    ),
    (
        SuiteSaved(
            **SUITE, name="Shop", body="b", changes={"rules": {"removed": ["r"]}, "cases": {"added": [*"abcdefg"]}}
        ),
        SUITE | {"changes": {"rules_removed": ["r"], "cases_added": [*"abcdefg"]}},
        "saved revision 2 of the suite shop: removed the rule r; added the tests a, b, c, d, e and 2 more.",
    ),
    (TargetSaved(target=TARGET), OF_TARGET, "saved the target agent:shop@2."),
    (
        TargetSaved(target=TARGET, proposal_id="proposal_1"),
        OF_TARGET | {"type": "ProposalAccepted", "proposal_id": "proposal_1"},
        "accepted proposal_1, which changed the target agent:shop@2.",
    ),
    (
        SuiteSaved(**SUITE, name="Shop", body="b", proposal_id="proposal_1", changes={"cases": {"added": ["a"]}}),
        SUITE | {"type": "ProposalAccepted", "proposal_id": "proposal_1", "changes": {"cases_added": ["a"]}},
        "accepted proposal_1, which made revision 2 of the suite shop: added the test a.",
    ),
    (
        WentLive(target=TARGET, frozen_from="agent:shop@draft", status={"tested": False, "sentence": TEXT}),
        OF_TARGET | {"frozen_from": "agent:shop@draft", "status": {"tested": False}},
        "put agent:shop@2 in production, untested.",
    ),
    (
        WentLive(target=TARGET, replaces="agent:shop@1", status=SEEN | {"sentence": TEXT, "run_id": "run_1"}),
        OF_TARGET | {"replaces": "agent:shop@1", "status": SEEN, "run_id": "run_1"},
        "put agent:shop@2 in production in place of agent:shop@1, when 8 of 9 had passed every time (run_1).",
    ),
    (
        WentLive(target=TARGET, replaces="agent:shop@2"),
        OF_TARGET | {"replaces": "agent:shop@2"},
        "put agent:shop@2 in production, untested.",
    ),
    (
        CallErased(call_id="call_1", agent="shop", body="b", reason="Asked to"),
        {"call_id": "call_1", "agent": "shop", "reason": "Asked to"},
        "erased call_1, a past call of shop: “Asked to”",
    ),
    (BalanceCredited(amount="2.50", ledger={"balance": 3}), {"amount": "2.5"}, "credited the balance with 2.5 USD."),
    (
        CommandRefused(command="SaveSuite", code="forbidden", message="No.", about={"id": "shop"}),
        {"command": "SaveSuite", "code": "forbidden", "reason": "No.", "suite_id": "shop"},
        "was refused SaveSuite (suite shop): No.",
    ),
]


def decided(event):
    return decision_in(Recorded(7, "e1", "acme", "subject", datetime(2026, 12, 25, tzinfo=UTC), Stamp("ada"), event))


@pytest.mark.parametrize(("event", "facts", "sentence"), DECISIONS, ids=[type(each[0]).__name__ for each in DECISIONS])
def test_the_facts_of_a_decision_and_its_sentences(event, facts, sentence):
    decision = decided(event)
    stamp = {"type": type(event).__name__, "by": "ada", "at": "2026-12-25T00:00:00.000000Z", "event_id": "e1"}
    assert decision.facts() == stamp | facts
    english, french = (DecisionView.of(decision, language).sentence for language in Language)
    assert english == f"ada {sentence}"
    assert french.startswith(("ada a ", "ada s'est vu "))


def test_every_type_has_its_facts_pinned():
    assert {decided(event).type for event, _, _ in DECISIONS} == set(DecisionType)


def test_routine_events_are_no_decisions():
    assert decided(CallsImported(agent="shop", calls=())) is None
    assert decided(BillSettled(holder="run_1", amount=1, ledger={"balance": 3})) is None
