"""What the rest of Thrice sees of a call to the outside: its answer, its cost and its ways of failing."""

from dataclasses import dataclass, field
from typing import Protocol

from thrice.events.definitions.transcripts import Message
from thrice.events.ledger.costs import Usage
from thrice.events.values import Json, Phrase


class CallFailed(Exception):
    """No usable answer, even after retries. It is never the agent's failure."""

    def __init__(self, reason: Phrase) -> None:
        super().__init__(reason.code)
        self.reason = reason


class Rejected(CallFailed):
    """The endpoint is up, and will not take this request."""

    def __init__(self, reason: Phrase, body: Json) -> None:
        super().__init__(reason)
        self.body = body
        """All that it answered, less any secret."""


class Unreached(CallFailed):
    """The endpoint gave no answer at all, as opposed to one that cannot be used."""


class EndpointDown(Unreached):
    """No later call would do better, so the run ends now."""


@dataclass(slots=True)
class Meter:
    """What one attempt, or one request to an assistant, has used."""

    usage: list[Usage] = field(default_factory=list)
    retries: int = 0


@dataclass(frozen=True, slots=True)
class Completion:
    message: Message
    cut_off: bool = False
    refused: bool = False
    latency_ms: float = 0
    """Of the request that was answered: without the wait for a free slot, or earlier tries."""


class Ask(Protocol):
    """One model in one role, already tied to a meter. Raises `CallFailed`."""

    async def __call__(
        self, messages: list[dict[str, Json]], *, tools: list[dict[str, Json]] | None = None, schema: Json = None
    ) -> Completion:
        """`schema` goes out as `response_format` only to a model that has `json_schema = true`."""
