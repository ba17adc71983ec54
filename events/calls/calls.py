"""A past call, as it is kept beside the log so that it can be erased."""

from thrice.events.definitions.transcripts import Transcript
from thrice.events.values import Frozen


class PastCall(Frozen):
    call_id: str
    agent: str
    transcript: Transcript
