"""Short ways to write a transcript and have it judged."""

import json

from thrice.events.definitions.suites import Suite
from thrice.events.definitions.transcripts import Transcript
from thrice.events.runs.plans import RunStarted
from thrice.services.scoring.conversation import Conversation
from thrice.services.scoring.judge import Judge
from thrice.services.wording import Language


def user(text):
    return {"role": "user", "content": text}


def agent(text, **noted):
    return {"role": "assistant", "content": text, **noted}


def called(name, arguments=None, result="ok"):
    """A call and its result. Arguments given as text are sent as they are."""
    sent = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    call = {"id": "reused", "function": {"name": name, "arguments": sent}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "reused", "content": result}]


def run_started(**fields):
    names = {"run_id": "r1", "suite_id": "s", "suite_name": "S", "target": None, "fingerprint": None}
    plan = {"trigger": "manual", "source": "target", "full": True, "meta": {}, "attempts": 1}
    bodies = {"suite_body": "", "outline_body": "", "cases": 1, "planned_attempts": 1}
    return RunStarted(**(names | plan | bodies | fields))


async def judged(rules, messages, *, case=None, metrics=(), run=None, ask=None, **conversation):
    """Also words every sentence in both languages, so that a missing one fails whichever test meets it."""
    suite = Suite.model_validate({"metrics": metrics, "cases": [{"rules": rules, **(case or {})}]})
    held = Conversation(Transcript.model_validate(messages).messages, **conversation)
    scores = await Judge(run_started(**(run or {})), suite).score(suite.cases[0], held, ask)
    phrases = [scores.error, scores.caller and scores.caller.reason]
    phrases += [each for result in scores.rules for each in (result.says, result.reason)]
    assert all(language.word(each) for language in Language for each in phrases if each)
    return scores


async def result_of(rule, messages, **options):
    (result,) = (await judged([rule], messages, **options)).rules
    return result


def is_real(evidence, messages):
    message = messages[evidence.message]
    calls = [f"{call.function.name} {call.function.arguments}" for call in message.tool_calls]
    return evidence.role == message.role and (evidence.quote in (message.content or "") or evidence.quote in calls)
