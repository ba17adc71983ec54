"""Who speaks when, and the ways in which a conversation ends."""

from enum import Enum, auto
from typing import Protocol

from thrice.events.definitions.cases import DEFAULT_MAX_TOOL_ROUNDS, Case
from thrice.events.definitions.placeholders import fill
from thrice.events.definitions.targets import Target
from thrice.events.definitions.transcripts import EndedBy, Message
from thrice.services.conversations.callers import Speaker
from thrice.services.conversations.dialogue import Dialogue, input_messages, steps_in
from thrice.services.conversations.tools import Unanswered


class Move(Enum):
    """What the agent did with one request."""

    REPLIED = auto()
    CALLED_TOOLS = auto()
    HUNG_UP = auto()


class Agent(Protocol):
    async def move(self) -> Move:
        """Make one request, and add the agent's messages to the dialogue."""

    async def run_tools(self) -> None:
        """Add the results of the calls in the last message."""


async def converse(dialogue: Dialogue, case: Case, target: Target, agent: Agent, speaker: Speaker | None) -> None:
    """If this raises, `dialogue` holds what was said until then."""
    _open(dialogue, case, target)
    try:
        if speaker is None:
            dialogue.ended_by = await _agent_turn(dialogue, agent, DEFAULT_MAX_TOOL_ROUNDS) or EndedBy.CALLER
        else:
            dialogue.ended_by = await _alternate(dialogue, case, agent, speaker)
    except Unanswered as unanswered:
        dialogue.unanswered = unanswered.reason


def _open(dialogue: Dialogue, case: Case, target: Target) -> None:
    if case.input is not None:
        dialogue.add(*input_messages(case))
        dialogue.given = len(dialogue.messages)
    elif case.caller is None and target.prompt:
        dialogue.add(Message(role="user", content=fill(target.prompt, case.vars)))
    if flow := target.flow:
        # A conversation that is continued goes on in the step where it stopped.
        known = [step for step in steps_in(dialogue.messages) if step in flow.steps]
        dialogue.steps = known if known[:1] == [flow.start] else [flow.start, *known]


async def _alternate(dialogue: Dialogue, case: Case, agent: Agent, speaker: Speaker) -> EndedBy:
    assert case.caller is not None
    turn = 0
    while True:
        words, hangs_up = await speaker.speak(dialogue, turn)
        if words is None:
            return EndedBy.CALLER
        # A model that hangs up is done, with or without a goodbye. A script's last line is a line like any other.
        is_goodbye = hangs_up and not case.caller.script
        if max(turn, dialogue.replies) >= case.caller.max_turns and not is_goodbye:
            return EndedBy.LIMIT
        dialogue.add(Message(role="user", content=words))
        if ended_by := await _agent_turn(dialogue, agent, case.caller.max_tool_rounds):
            return ended_by
        if hangs_up:
            return EndedBy.CALLER
        turn += 1


async def _agent_turn(dialogue: Dialogue, agent: Agent, max_tool_rounds: int) -> EndedBy | None:
    rounds = 0
    try:
        while (move := await agent.move()) is Move.CALLED_TOOLS:
            if rounds == max_tool_rounds:
                return EndedBy.LIMIT
            rounds += 1
            await agent.run_tools()
    finally:
        dialogue.stop_the_clock()
    return EndedBy.AGENT if move is Move.HUNG_UP else None
