"""Requests to import and erase past calls, and the decision to erase."""

from typing import Annotated

from pydantic import Field, StringConstraints, field_validator

from thrice.events.calls.events import CallErased
from thrice.events.calls.stream import Calls
from thrice.events.definitions.transcripts import GivenTranscript
from thrice.events.event import Recorded
from thrice.events.refusals import not_found
from thrice.events.values import Frozen, Id, Name

MAX_CALLS_PER_IMPORT = 10_000


class ImportCalls(Frozen):
    agent: Name
    """The agent's bare name: `booking` for `agent:booking@draft`."""
    calls: Annotated[tuple[GivenTranscript, ...], Field(min_length=1, max_length=MAX_CALLS_PER_IMPORT)]

    @field_validator("agent")
    @classmethod
    def _is_bare(cls, agent: str) -> str:
        if "@" in agent or agent.startswith("agent:"):
            raise ValueError(f'give the bare name, "{agent.removeprefix("agent:").partition("@")[0]}".')
        return agent


class OfCall(Frozen):
    call_id: Id


class EraseCall(OfCall):
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


def erase(calls: Calls, command: EraseCall) -> CallErased | Recorded[CallErased]:
    for agent, bodies in calls.by_agent.items():
        if command.call_id in bodies:
            return CallErased(call_id=command.call_id, agent=agent, body=bodies[command.call_id], reason=command.reason)
    if command.call_id in calls.erasures:
        return calls.erasures[command.call_id]
    raise not_found("call", command.call_id)
