"""Rules on the course that a conversation took. What was not recorded leaves them undecided."""

from collections.abc import Sequence

from thrice.events.definitions.targets import Flow
from thrice.events.definitions.transcripts import EndedBy
from thrice.events.values import phrase
from thrice.services.scoring.conduct import Conduct
from thrice.services.scoring.findings import PASSED, Finding, failed, undecided


def reaches(step: str, flow: Flow | None, conduct: Conduct) -> Finding:
    noted = (conduct.messages[index].step for index in conduct.turns)
    entered = {*conduct.conversation.steps, *filter(None, noted)}
    if not entered:
        return undecided(phrase("rules.steps_unknown"))
    if step in entered or (flow is not None and step == flow.start):
        return PASSED
    return failed(phrase("rules.step_not_reached", step=step), conduct.omission())


def ends_by(endings: Sequence[EndedBy], conduct: Conduct) -> Finding:
    ended_by = conduct.conversation.ended_by
    if ended_by is None:
        return undecided(phrase("rules.ending_unknown"))
    return PASSED if ended_by in endings else failed(phrase(f"rules.ended_by_{ended_by}"), conduct.last_line())


def max_turns(limit: int, conduct: Conduct) -> Finding:
    if len(conduct.replies) <= limit:
        return PASSED
    reason = phrase("rules.too_many_turns", count=len(conduct.replies), limit=limit)
    return failed(reason, conduct.quote(conduct.replies[limit][0]))


def max_latency(limit_ms: float, conduct: Conduct) -> Finding:
    waits = _waits(conduct)
    if not waits:
        return undecided(phrase("rules.latency_unknown"))
    slowest_ms, index = max(waits)
    if slowest_ms <= limit_ms:
        return PASSED
    return failed(phrase("rules.too_slow", latency=round(slowest_ms, 1), limit=limit_ms), conduct.quote_turn(index))


def _waits(conduct: Conduct) -> list[tuple[float, int]]:
    waits = [(ms, index) for index in conduct.turns if (ms := conduct.messages[index].latency_ms) is not None]
    total_ms = conduct.conversation.latency_ms
    if not waits and total_ms is not None and len(conduct.replies) == 1:
        return [(total_ms, conduct.replies[0][0])]
    return waits
