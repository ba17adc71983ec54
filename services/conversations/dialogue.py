"""A conversation as it is being held: what has been said, and what the agent reported along the way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from thrice.events.definitions.cases import Case
from thrice.events.definitions.targets import Flow
from thrice.events.definitions.transcripts import EndedBy, Message
from thrice.events.limits import MAX_TRANSCRIPT_BYTES, MB
from thrice.events.values import Json, Phrase, phrase
from thrice.services.endpoints.asking import CallFailed


@dataclass(slots=True)
class Dialogue:
    conversation_id: str | None = None
    """Set when Thrice itself put the case to the target."""
    messages: list[Message] = field(default_factory=list)
    given: int = 0
    steps: list[str] = field(default_factory=list)
    ended_by: EndedBy | None = None
    unanswered: Phrase | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    metric_reasons: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, Json] = field(default_factory=dict)
    execution_url: str | None = None
    prompt_versions: dict[str, str] = field(default_factory=dict)
    replies: int = 0
    _size: int = 0
    _unstamped_ms: float = 0

    @property
    def step(self) -> str | None:
        return self.steps[-1] if self.steps else None

    @property
    def last_user_text(self) -> str | None:
        return next((message.content for message in reversed(self.messages) if message.role == "user"), None)

    @property
    def output(self) -> str | None:
        """The agent's last reply or, failing that, the blank that it gave for one."""
        said = [m for m in self.messages[self.given :] if m.role == "assistant" and m.content is not None]
        return next((m.content for m in reversed(said) if m.is_reply), said[-1].content if said else None)

    @property
    def latency_ms(self) -> float | None:
        times = [message.latency_ms for message in self.messages[self.given :] if message.latency_ms is not None]
        return round(sum(times), 3) if times else None

    def placeholder_values(self, case: Case) -> dict[str, Json]:
        if case.input is None and case.caller is None:
            return case.vars
        return case.vars if (text := self.last_user_text) is None else case.vars | {"input": text}

    def call_id(self, index: int) -> str:
        """For a call in the next message that came without one."""
        return f"call_{len(self.messages)}_{index}"

    def add(self, *messages: Message) -> None:
        for message in messages:
            self._size += len(message.stored())
            if self._size > MAX_TRANSCRIPT_BYTES:
                raise CallFailed(phrase("conversations.too_long", megabytes=MAX_TRANSCRIPT_BYTES // MB))
            self.messages.append(message)

    def add_from_agent(self, message: Message, latency_ms: float) -> None:
        """A reply's latency is all that the caller waited for it, so it takes in the silent tool rounds before it."""
        waited = round(self._unstamped_ms + latency_ms, 3)
        is_reply = message.is_reply
        is_silent = bool(message.tool_calls) and not is_reply
        self.add(message.model_copy(update={"step": self.step, "latency_ms": None if is_silent else waited}))
        self._unstamped_ms = waited if is_silent else 0
        self.replies += is_reply

    def stop_the_clock(self) -> None:
        """At the end of a turn, time that led to no reply goes to the agent's last message."""
        if self._unstamped_ms:
            last = max(index for index, message in enumerate(self.messages) if message.tool_calls)
            self.messages[last] = self.messages[last].model_copy(update={"latency_ms": round(self._unstamped_ms, 3)})
            self._unstamped_ms = 0

    def take(self, case: Case, messages: Sequence[Message], steps: Iterable[str], flow: Flow | None) -> None:
        """Take in a conversation that was held elsewhere."""
        opening = input_messages(case)
        if [m.as_sent() for m in messages[: len(opening)]] == [m.as_sent() for m in opening]:
            self.given = len(opening)
        self.steps = list(steps) or steps_in(messages)
        if flow and self.steps and self.steps[0] != flow.start:
            self.steps.insert(0, flow.start)
        self.add(*messages)


def input_messages(case: Case) -> Sequence[Message]:
    return (Message(role="user", content=case.input),) if isinstance(case.input, str) else case.input or ()


def steps_in(messages: Iterable[Message]) -> list[str]:
    return [step for step, _ in groupby(message.step for message in messages if message.step)]
