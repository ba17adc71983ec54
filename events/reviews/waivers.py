"""Waivers, and the runs and cases that each one reaches."""

from collections.abc import Iterable
from typing import Self

from thrice.events.event import Event, Recorded, holds
from thrice.events.reviews.events import VerdictWaived, WaiverRevoked
from thrice.events.runs.plans import CaseOutline, RunStarted
from thrice.events.values import Moment


class Waiver(VerdictWaived):
    by: str
    at: Moment
    position: int

    @classmethod
    def of(cls, recorded: Recorded[VerdictWaived]) -> Self:
        return cls(**dict(recorded.data), by=recorded.stamp.by, at=recorded.at, position=recorded.position)

    def covers(self, case: CaseOutline) -> bool:
        return (case.id, case.fingerprint) == (self.case_id, self.case_fingerprint)


def applies(waiver: Waiver, run: Recorded[RunStarted]) -> bool:
    """Order comes from the log and expiry from the run's start, so the answer never changes with the clock."""
    if waiver.run_id == run.data.run_id:
        return True
    return (
        waiver.suite_id == run.data.suite_id
        and waiver.position < run.position
        and (waiver.expires_at is None or run.at < waiver.expires_at)
    )


def standing_waivers(events: Iterable[Recorded[Event]]) -> list[Waiver]:
    """Those granted and not revoked, oldest first."""
    waivers: dict[str, Waiver] = {}
    for recorded in events:
        if holds(recorded, VerdictWaived):
            waivers[recorded.data.waiver_id] = Waiver.of(recorded)
        elif holds(recorded, WaiverRevoked):
            waivers.pop(recorded.data.waiver_id, None)
    return list(waivers.values())
