"""A conversation that is over and ready to be judged, and the scores that it gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from thrice.events.definitions.transcripts import EndedBy, Message
from thrice.events.runs.events import CallerCheck, RuleResult
from thrice.events.values import Phrase


@dataclass(slots=True)
class Conversation:
    messages: Sequence[Message]
    ended_by: EndedBy | None = None
    steps: Sequence[str] = ()
    given: int = 0
    """How many leading messages came from the case's `input`. They are context, and not the agent's doing."""
    recorded_metrics: Mapping[str, float] = field(default_factory=dict)
    """Numbers from the agent's replies or the evaluation step."""
    latency_ms: float | None = None
    """All the time that the target took, when Thrice saw it."""
    caller_is_model: bool = False
    unanswered: Phrase | None = None
    """Set when the last tool call had no simulated answer, so that the conversation could not go on."""


@dataclass(slots=True)
class Scores:
    rules: tuple[RuleResult, ...] = ()
    metrics: dict[str, float] = field(default_factory=dict)
    metric_reasons: dict[str, str] = field(default_factory=dict)
    caller: CallerCheck | None = None
    prompt_versions: dict[str, str] = field(default_factory=dict)
    error: Phrase | None = None
    """Set when the attempt could not run."""
