"""What the agent said and did in a conversation. All evidence is cut from the transcript here, and nowhere else."""

from bisect import bisect_left
from collections.abc import Callable

from thrice.events.definitions.targets import GO_TO_STEP
from thrice.events.definitions.transcripts import MadeCall, calls_in
from thrice.events.runs.events import Evidence
from thrice.services.scoring.conversation import Conversation

LONGEST_QUOTE = 500
LONGEST_CALL_QUOTE = 4000

_CHUNK = 4096
_LEAD_IN = 150
_SENTENCE_ENDS = ("\n", ". ", "! ", "? ", "。")

Span = tuple[int, int]


class Conduct:
    """The messages that the case gave as input are context: they hold no reply and no call of the agent's."""

    __slots__ = ("_all_calls", "conversation", "messages", "replies", "turns")

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.messages = messages = conversation.messages
        self.turns = [n for n in range(conversation.given, len(messages)) if messages[n].role == "assistant"]
        self.replies = [(n, text) for n in self.turns if (text := messages[n].content) and not text.isspace()]
        self._all_calls: list[MadeCall] | None = None

    @property
    def all_calls(self) -> list[MadeCall]:
        """The agent's calls, after any in the case's input."""
        if self._all_calls is None:
            self._all_calls = calls_in(self.messages)
        return self._all_calls

    @property
    def calls(self) -> list[MadeCall]:
        return [call for call in self.all_calls if call.message >= self.conversation.given]

    @property
    def output(self) -> str:
        return self.replies[-1][1] if self.replies else ""

    @property
    def is_silent(self) -> bool:
        """Moving to another step does nothing for the caller."""
        return not self.replies and all(call.name == GO_TO_STEP for call in self.calls)

    def quote(self, index: int, telling: Span = (0, 0)) -> Evidence:
        """A short message whole, and of a long one the sentences around what is telling."""
        return self._evidence(index, _excerpt(self.messages[index].content or "", telling))

    def quote_exactly(self, index: int, span: Span) -> Evidence:
        return self._evidence(index, (self.messages[index].content or "")[slice(*span)][:LONGEST_QUOTE])

    def quote_call(self, call: MadeCall) -> Evidence:
        return self._evidence(call.message, call_line(call.name, call.sent)[:LONGEST_CALL_QUOTE])

    def quote_turn(self, index: int) -> Evidence:
        """What the agent said in this message, or else the call that it made."""
        if self.messages[index].is_reply or not self.messages[index].tool_calls:
            return self.quote(index)
        return self.quote_call([call for call in self.calls if call.message == index][-1])

    def last_line(self) -> Evidence:
        if self.replies:
            return self.quote(self.replies[-1][0])
        return self.quote_call(self.calls[-1]) if self.calls else self.quote(self.turns[-1])

    def omission(self) -> Evidence:
        return self.last_line().model_copy(update={"omission": True})

    def _evidence(self, index: int, quote: str) -> Evidence:
        message = self.messages[index]
        return Evidence(message=index, role=message.role, quote=quote, step=message.step)


def call_line(name: str, arguments: str) -> str:
    return f"{name} {arguments}"


def span_in(text: str, wanted: str, fold: Callable[[str], str]) -> Span | None:
    """Where `text` has `wanted` once folded. `fold` may drop or expand characters, each whatever its neighbours."""
    start = fold(text).find(wanted)
    if start < 0:
        return None
    return _reach(text, start + 1, fold) - 1, _reach(text, start + len(wanted), fold)


def _reach(text: str, folded_length: int, fold: Callable[[str], str]) -> int:
    """How many characters of `text` it takes to give so many folded ones."""
    offset = 0
    while (length := len(fold(chunk := text[offset : offset + _CHUNK]))) < folded_length:
        offset, folded_length = offset + _CHUNK, folded_length - length
    return offset + bisect_left(range(len(chunk) + 1), folded_length, key=lambda end: len(fold(chunk[:end])))


def _excerpt(text: str, telling: Span) -> str:
    if len(text) <= LONGEST_QUOTE:
        return text.strip()
    start, end = telling
    if start == end:
        start = len(text) - len(text[start:].lstrip() or text)
        end = start + LONGEST_QUOTE // 2
    earliest = max(0, start - _LEAD_IN)
    before = [at + len(mark) for mark in _SENTENCE_ENDS if (at := text.rfind(mark, earliest, start)) >= 0]
    first = max(before, default=earliest)
    latest = first + LONGEST_QUOTE
    after = [at + 1 for mark in _SENTENCE_ENDS if (at := text.find(mark, end - 1, latest)) >= 0]
    return text[first : min(after, default=latest)].strip()
