"""Decisions that people take on results."""

from thrice.events.event import Event
from thrice.events.values import Frozen, Moment, Phrase


class WaivedRule(Frozen):
    rule_id: str
    fingerprint: str
    says: Phrase


class VerdictWaived(Event):
    waiver_id: str
    suite_id: str
    run_id: str
    case_id: str
    case_fingerprint: str
    rules: tuple[WaivedRule, ...]
    reason: str
    expires_at: Moment | None = None


class WaiverRevoked(Event):
    waiver_id: str
    suite_id: str
    run_id: str
    case_id: str
    reason: str


class ReviewerFlagged(Event):
    flag_id: str
    suite_id: str
    run_id: str
    case_id: str
    attempt: int
    rule_id: str
    rule_fingerprint: str
    model: str
    passed: bool
    """The reviewer's verdict."""
    quote: str | None = None
    note: str
    agrees: bool


class CallerFlagged(Event):
    flag_id: str
    suite_id: str
    run_id: str
    case_id: str
    attempt: int
    note: str
