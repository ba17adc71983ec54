"""Transcripts: OpenAI-style messages, and the replies and tool calls in them."""

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, model_validator

from thrice.events.parsing import parse_json
from thrice.events.refusals import Refusal
from thrice.events.values import Frozen, Json


class EndedBy(StrEnum):
    CALLER = "caller"
    AGENT = "agent"
    LIMIT = "limit"


def as_text(value: Json) -> str:
    """Text as it is, and anything else as its JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class _KeepsUnknownFields(Frozen):
    # Providers add fields, such as `reasoning_content`, that they need to get back.
    model_config = ConfigDict(extra="allow")


class FunctionCall(_KeepsUnknownFields):
    name: str
    arguments: Annotated[str, BeforeValidator(as_text, json_schema_input_type=Any)] = "{}"


class ToolCall(_KeepsUnknownFields):
    id: str | None = None
    type: str = "function"
    function: FunctionCall

    @model_validator(mode="before")
    @classmethod
    def _accept_flat_call(cls, call: Json) -> Json:
        if isinstance(call, dict) and "function" not in call and "name" in call:
            arguments = call.get("arguments", call.get("input", {}))
            return {
                "id": call.get("call_id", call.get("id")),
                "function": {"name": call["name"], "arguments": arguments},
            }
        return call


class Message(_KeepsUnknownFields):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool = False
    step: str | None = None
    latency_ms: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_other_shapes(cls, message: Json) -> Json:
        if not isinstance(message, dict) or (len(message) == 2 and isinstance(message.get("content"), str)):
            return message
        return _in_chat_shape(message)

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" and bool(self.content and not self.content.isspace())

    def as_sent(self) -> dict[str, Json]:
        """The message in OpenAI chat form, without what Thrice noted on it."""
        sent: dict[str, Json] = {"role": self.role, "content": self.content, **(self.model_extra or {})}
        if self.tool_calls:
            sent["tool_calls"] = [call.model_dump() for call in self.tool_calls]
        if self.tool_call_id is not None:
            sent["tool_call_id"] = self.tool_call_id
        if self.name is not None and self.role != "tool":
            sent["name"] = self.name
        return sent


def _in_chat_shape(given: dict[str, Json]) -> dict[str, Json]:
    """One chat message for one item of a Chat Completions, Responses or Anthropic log, so that indexes hold."""
    message = {key: value for key, value in given.items() if value is not None}
    match message:
        case {"type": "function_call"}:
            return {"role": "assistant", "tool_calls": [message], "step": message.get("step")}
        case {"type": "function_call_output"}:
            message = {"role": "tool", "tool_call_id": message.get("call_id"), "content": message.get("output")}
        case {"type": "reasoning"}:
            return {"role": "assistant"}
        case {"role": "function"}:
            message["role"] = "tool"
        case {"function_call": dict(call)}:
            del message["function_call"]
            message["tool_calls"] = [call]
    content = message.get("content")
    if content in (None, "", []) and "refusal" in message:
        message["content"] = message["refusal"]
    elif content == [] and message.get("role") == "assistant":
        del message["content"]
    elif isinstance(content, list) and content and all(isinstance(part, dict) and "type" in part for part in content):
        message |= _from_parts(content)
    elif content is not None:
        message["content"] = as_text(content)
    if message.get("role") == "tool" and (error := message.pop("error", None)):
        message |= {"is_error": True, "content": message.get("content") or as_text(error)}
    return message


def _from_parts(parts: list[dict[str, Json]]) -> dict[str, Json]:
    texts = [as_text(text) for part in parts if (text := part.get("text") or part.get("refusal"))]
    fields: dict[str, Json] = {"content": "\n".join(texts) or None}
    if calls := [part for part in parts if part["type"] == "tool_use"]:
        fields["tool_calls"] = calls
    if results := [part for part in parts if part["type"] == "tool_result"]:
        if len(results) > 1:
            raise ValueError("this message holds several tool results. Give each a message of its own.")
        return _in_chat_shape(
            {"role": "tool", "tool_call_id": results[0].get("tool_use_id")}
            | {key: results[0].get(key) for key in ("content", "is_error")}
        )
    return fields if texts or calls else {"content": as_text(parts)}


class Transcript(Frozen):
    messages: tuple[Message, ...]
    ended_by: EndedBy | None = None
    steps: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_messages(cls, transcript: Json) -> Json:
        return {"messages": transcript} if isinstance(transcript, list | tuple) else transcript


GivenTranscript = Annotated[
    Transcript, BeforeValidator(lambda given: given, json_schema_input_type=Transcript | list[Message])
]


@dataclass(slots=True)
class MadeCall:
    """A tool call in a transcript, with the result that it got."""

    message: int
    name: str
    sent: str
    result: Message | None = None
    result_message: int | None = None

    @property
    def arguments(self) -> dict[str, Json] | None:
        """None when what was sent is not a JSON object."""
        return _json_object(self.sent or "{}")

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not is_failure(self.result)


def is_failure(result: Message) -> bool:
    text = (result.content or "").lstrip()
    if result.is_error or text.startswith("Error"):
        return True
    fields = (_json_object(text) if 'error"' in text else None) or {}
    return bool(fields.get("error") or fields.get("is_error"))


def _json_object(text: str) -> dict[str, Json] | None:
    try:
        value = parse_json(text)
    except Refusal:
        return None
    return value if isinstance(value, dict) else None


def calls_in(messages: Sequence[Message]) -> list[MadeCall]:
    calls: list[MadeCall] = []
    # Pair by position: real logs reuse tool-call ids within one conversation.
    unanswered: deque[MadeCall] = deque()
    for index, message in enumerate(messages):
        if message.role == "tool" and unanswered:
            call = unanswered.popleft()
            call.result, call.result_message = message, index
        elif message.role == "user":
            unanswered.clear()
        for made in message.tool_calls:
            calls.append(MadeCall(index, made.function.name, made.function.arguments))
            unanswered.append(calls[-1])
    return calls
