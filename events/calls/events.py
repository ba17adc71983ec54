"""Past calls come and go. The events only refer to what was said, so that it can be erased."""

from thrice.events.event import Event
from thrice.events.values import Frozen


class ImportedCall(Frozen):
    call_id: str
    body: str
    messages: int


class CallsImported(Event):
    agent: str
    calls: tuple[ImportedCall, ...]


class CallErased(Event):
    call_id: str
    agent: str
    body: str
    reason: str
