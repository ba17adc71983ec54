"""The step's six metrics, for each of its items."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import NamedTuple, TypeAlias, assert_never

from thrice.events.definitions.cases import split_commas
from thrice.events.definitions.metrics import OF_THE_RUN, MetricKind
from thrice.events.definitions.transcripts import as_text
from thrice.events.parsing import parse_json
from thrice.events.refusals import InvalidRequest, TooLarge, Unavailable
from thrice.events.values import NAME_PATTERN, Json
from thrice.services.endpoints.asking import Ask, CallFailed
from thrice.services.scoring.metrics import categorization, string_similarity_aside, tools_used
from thrice.services.scoring.reviewer_scores import reviewer_score, scoring_prompt
from thrice.services.step.commands import EvaluationStep, StepMetric
from thrice.services.step.expressions import Expressions
from thrice.services.wording import Language

Reviewing: TypeAlias = Callable[[str | None, Sequence[int]], AbstractAsyncContextManager[Ask]]
"""Lends a model, by default the reviewer, for prompts of these lengths, and sees that they are paid for."""

_LARGEST = 1e300
_SCORES_IN_FLIGHT = 8


class Measured(NamedTuple):
    values: dict[str, float]
    reasons: dict[str, str]


class _Answer(NamedTuple):
    question: str | None
    expected: str | None
    actual: str


async def measure_items(step: EvaluationStep, reviewing: Reviewing | None, language: Language) -> list[Measured]:
    given, metric = Expressions(step), step.parameters.metric
    assert metric is not None
    indexes = range(len(step.items))
    names = [_name(given, "metricName", index, given.value("metricName", index) or metric.value) for index in indexes]
    match metric:
        case StepMetric.CUSTOM:
            return [Measured(_custom(given, index), {}) for index in indexes]
        case StepMetric.CORRECTNESS | StepMetric.HELPFULNESS:
            assert reviewing is not None
            scores = await _scores(MetricKind(metric.value), given, indexes, reviewing)
            return [
                Measured({name: score[0]}, {name: score[1]})
                if score
                else Measured({}, {name: language.say("reviewer.no_score", metric=metric.value)})
                for name, score in zip(names, scores, strict=True)
            ]
        case StepMetric.STRING_SIMILARITY:
            values = [await _similarity(given, index) for index in indexes]
        case StepMetric.CATEGORIZATION:
            values = [categorization(given.text("expected", index), given.text("actual", index)) for index in indexes]
        case StepMetric.TOOLS_USED:
            # As in a run, an item that expects no tool gives no sample.
            shares = [tools_used(_tools(given, "expectedTools", i), _tools(given, "toolCalls", i)) for i in indexes]
            return [
                Measured({} if share is None else {name: share}, {}) for name, share in zip(names, shares, strict=True)
            ]
        case _:
            assert_never(metric)
    return [Measured({name: value}, {}) for name, value in zip(names, values, strict=True)]


def _name(given: Expressions, parameter: str, index: int, written: Json) -> str:
    name = as_text(written).strip()
    if not (0 < len(name) <= 200 and re.fullmatch(NAME_PATTERN, name)):
        raise given.refusal(parameter, index, "a metric's name is one line of 1 to 200 characters.")
    if name in OF_THE_RUN:
        raise given.refusal(parameter, index, f'Thrice works out "{name}" for the whole run. Choose another name.')
    return name


def _custom(given: Expressions, index: int) -> dict[str, float]:
    def number(name: str, value: Json) -> float:
        with suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, bool) and abs(float(value)) < _LARGEST:
                return float(value)
        shown = f'"{value[:100]}"' if isinstance(value, str) else as_text(value)[:100]
        raise given.refusal("metrics", index, f'"{name}" is {shown}, which is not a number.')

    pairs = given.pairs("metrics", index).items()
    return {_name(given, "metrics", index, name): number(name, value) for name, value in pairs}


async def _similarity(given: Expressions, index: int) -> float:
    value = await string_similarity_aside(given.text("expected", index), given.text("actual", index))
    if value is None:
        raise TooLarge('"expected" and "actual" are too long and too far apart to be compared.')
    await asyncio.sleep(0)
    return value


def _tools(given: Expressions, parameter: str, index: int) -> list[str]:
    def name_of(call: Json) -> str:
        match call:
            case str(name) | {"name": str(name)} | {"function": {"name": str(name)}}:
                return name
            case {"tool": str(name)} | {"action": {"tool": str(name)}}:
                return name
        raise given.refusal(
            parameter, index, f'{as_text(call)[:100]} is neither a tool\'s name nor a call with "name".'
        )

    calls = given.value(parameter, index) or []
    # Text that holds whole calls, cut at its commas, would give names that match nothing.
    if isinstance(calls, str) and re.search("[{=]", calls):
        try:
            calls = parse_json(calls)
        except InvalidRequest:
            raise given.refusal(parameter, index, f"{calls[:100]} is not JSON, nor names with commas.") from None
    calls = split_commas(calls)
    return [name_of(call) for call in (calls if isinstance(calls, list) else [calls])]


async def _scores(
    kind: MetricKind, given: Expressions, indexes: range, reviewing: Reviewing
) -> list[tuple[int, str] | None]:
    answers = [_answer(kind, given, index) for index in indexes]
    if not answers:
        return []
    lengths = [sum(map(len, filter(None, (scoring_prompt(kind).text, *answer)))) for answer in answers]
    model = given.value("model", 0)
    scores: list[tuple[int, str] | None] = [None] * len(answers)
    todo, failures = enumerate(answers), list[CallFailed]()

    async def score_in_turn(ask: Ask) -> None:
        # Calls in flight are left to end after a failure, so that what they use is billed.
        while not failures and (taken := next(todo, None)):
            try:
                scores[taken[0]] = await reviewer_score(kind, **taken[1]._asdict(), ask=ask)
            except CallFailed as failure:
                failures.append(failure)

    async with reviewing(as_text(model) if model else None, lengths) as ask, asyncio.TaskGroup() as tasks:
        for _ in range(min(_SCORES_IN_FLIGHT, len(answers))):
            tasks.create_task(score_in_turn(ask))
    if failures:
        raise Unavailable(f"provider unavailable: {Language.EN.word(failures[0].reason)}")
    return scores


def _answer(kind: MetricKind, given: Expressions, index: int) -> _Answer:
    yardstick = "expected" if kind is MetricKind.CORRECTNESS else "question"
    if not (against := given.text(yardstick, index)).strip():
        raise given.refusal(yardstick, index, f"it is empty, and {kind} is judged against it.")
    if kind is MetricKind.HELPFULNESS:
        return _Answer(against, None, given.text("actual", index))
    question = given.value("question", index)
    return _Answer(None if question is None else as_text(question), against, given.text("actual", index))
