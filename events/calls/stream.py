"""The state of a tenant's past calls."""

from dataclasses import dataclass, field

from thrice.events.calls.events import CallErased, CallsImported
from thrice.events.event import Event, Recorded, holds
from thrice.events.log.streams import Stream


@dataclass
class Calls:
    by_agent: dict[str, dict[str, str]] = field(default_factory=dict)
    """The digest of each call that has not been erased, by agent and call id, oldest first."""
    erasures: dict[str, Recorded[CallErased]] = field(default_factory=dict)


def evolve(calls: Calls, recorded: Recorded[Event]) -> Calls:
    if holds(recorded, CallsImported):
        calls.by_agent.setdefault(recorded.data.agent, {}).update((c.call_id, c.body) for c in recorded.data.calls)
    elif holds(recorded, CallErased):
        del calls.by_agent[recorded.data.agent][recorded.data.call_id]
        calls.erasures[recorded.data.call_id] = recorded
    return calls


CALLS = Stream("calls.all", Calls, evolve)
