"""Says which party of a conversation could not be reached."""

from typing import Literal

from thrice.events.values import phrase
from thrice.services.endpoints.asking import CallFailed, Unreached


def blamed_on(party: Literal["target", "caller", "reviewer", "sandbox"], failed: CallFailed) -> CallFailed:
    """A failure that already names its party, or is not about reaching one, stays as it is."""
    if not isinstance(failed, Unreached) or failed.reason.code.endswith("_unavailable"):
        return failed
    return type(failed)(phrase(f"conversations.{party}_unavailable", reason=failed.reason))
