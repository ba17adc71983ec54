"""The decisions to take a proposal into the catalog."""

from thrice.events.catalog.events import TargetSaved
from thrice.events.catalog.stream import Catalog
from thrice.events.definitions.targets import Target
from thrice.events.event import Recorded
from thrice.events.refusals import Conflict


def accept_fix(
    catalog: Catalog, proposal_id: str, before: Target, after: Target
) -> TargetSaved | Recorded[TargetSaved]:
    """Any change to the draft matters, since the retest was of the whole of it."""
    draft = catalog.targets.get(after.ref)
    if draft and draft.saved_alone and draft.saved_alone.data.proposal_id == proposal_id:
        return draft.saved_alone
    if draft and draft.definition.fingerprint != before.fingerprint:
        raise Conflict(
            f"{after.ref} is not the definition that this fix was made and retested on. If it has been edited since, "
            "propose a fix again. If the run was of a file that was never saved, `thrice push` that, then accept."
        )
    return TargetSaved(target=after, proposal_id=proposal_id)


def require_branch(catalog: Catalog, target: str, branch: str) -> None:
    """A new test stays good whatever else has changed, as long as the branch that it is for is there."""
    saved = catalog.find_target(target)
    if saved and not (saved.flow and branch in saved.flow.branches):
        raise Conflict(f"{saved.ref} no longer has the branch {branch}, which this test is for.")
