"""The runs that speak for a suite or a version. They are read from `runs`, and so follow waivers."""

from collections.abc import Mapping

from thrice.events.definitions.targets import Target
from thrice.events.runs.events import Ending, Status
from thrice.events.runs.plans import Purpose
from thrice.projections.paging import newest_first
from thrice.projections.run import RunRow, parse_run
from thrice.projections.store.store import Reader, Value


async def trend(reader: Reader, tenant: str, suite_id: str, target: str | None, limit: int) -> list[RunRow]:
    """The latest, oldest first."""
    return (await _completed(reader, {"tenant": tenant, "suite_id": suite_id, "target": target}, limit))[::-1]


async def latest_test(reader: Reader, tenant: str, target: Target, suite_id: str | None = None) -> RunRow | None:
    """By content, so that a version has the runs of the draft that it was frozen from."""
    equal = {"tenant": tenant, "fingerprint": target.fingerprint, "suite_id": suite_id}
    return next(iter(await _completed(reader, equal, 1, family=target.parsed_ref.family)), None)


async def run_in_progress(reader: Reader, tenant: str, target: Target, suite_id: str | None = None) -> str | None:
    equal = {"tenant": tenant, "status": Status.RUNNING, "purpose": Purpose.TEST, "target": target.ref}
    rows, _ = await newest_first(reader, "runs", "run_id", {**equal, "suite_id": suite_id}, before=None, limit=1)
    return str(rows[0][0]) if rows else None


async def _completed(reader: Reader, equal: Mapping[str, Value], limit: int, family: str | None = None) -> list[RunRow]:
    """Full runs that went to their end, newest first. One that was stopped, or lost its endpoint, did not."""
    found: list[RunRow] = []
    before = None
    while len(found) < limit:
        rows, before = await newest_first(
            reader, "runs", "state", {**equal, "is_full": 1}, before=before, limit=limit + 4
        )
        for run in (parse_run(state) for (state,) in rows):
            completed = run.finished is not None and run.finished.ending is Ending.COMPLETED
            if completed and family in (None, run.plan.sides[0].parsed_ref.family):
                found.append(run)
        if before is None:
            break
    return found[:limit]
