"""What checking one rule comes to."""

from typing import NamedTuple

from thrice.events.runs.events import Evidence
from thrice.events.values import Phrase

SHOWN_CHARACTERS = 200


class Finding(NamedTuple):
    passed: bool | None
    reason: Phrase | None = None
    evidence: Evidence | None = None


PASSED = Finding(True)


def failed(reason: Phrase, evidence: Evidence) -> Finding:
    return Finding(False, reason, evidence)


def undecided(reason: Phrase) -> Finding:
    return Finding(None, reason)


def shortened(text: str, length: int = SHOWN_CHARACTERS) -> str:
    """For a sentence, which is stored with every attempt. Never for a quote."""
    return text if len(text) <= length else text[: length - 1] + "…"
