"""The metric values of one attempt, and the `score` rules that bound them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from thrice.events.definitions.cases import Case
from thrice.events.definitions.metrics import OF_THE_RUN, MetricKind
from thrice.events.definitions.rules import ScoreBounds
from thrice.events.values import Phrase, phrase
from thrice.services.endpoints.asking import Ask, CallFailed, EndpointDown
from thrice.services.scoring.conduct import Conduct
from thrice.services.scoring.findings import PASSED, Finding, failed, undecided
from thrice.services.scoring.metrics import categorization, string_similarity_aside, tools_used
from thrice.services.scoring.needs import missing_field
from thrice.services.scoring.reviewer_scores import reviewer_score, scoring_prompt
from thrice.services.scoring.sentences import spell_bounds


@dataclass(slots=True)
class Measures:
    values: dict[str, float]
    reasons: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, Phrase] = field(default_factory=dict)
    """Why a metric has no sample."""
    prompt_versions: dict[str, str] = field(default_factory=dict)


def recorded(conduct: Conduct) -> Measures:
    """What the agent or the evaluation step noted. The figures of the whole run are not theirs to set."""
    noted = conduct.conversation.recorded_metrics.items()
    return Measures({name: float(value) for name, value in noted if math.isfinite(value) and name not in OF_THE_RUN})


async def measure(wanted: Mapping[str, MetricKind], case: Case, conduct: Conduct, ask: Ask | None) -> Measures:
    measures = recorded(conduct)
    samples: dict[MetricKind, tuple[float, str] | Phrase] = {}
    for key, kind in wanted.items():
        if lacking := missing_field(kind, case):
            measures.gaps[key] = phrase("rules.missing_field", metric=key, field=lacking)
            continue
        if kind not in samples:
            samples[kind] = await _sample(kind, case, conduct, ask, measures.prompt_versions)
        if isinstance(sample := samples[kind], Phrase):
            measures.gaps[key] = sample
            measures.values.pop(key, None)
            continue
        measures.values[key], reason = sample
        if reason:
            measures.reasons[key] = reason
    return measures


async def _sample(
    kind: MetricKind, case: Case, conduct: Conduct, ask: Ask | None, prompt_versions: dict[str, str]
) -> tuple[float, str] | Phrase:
    """A value with the reviewer's reason for it, or why there is none."""
    match kind:
        case MetricKind.STRING_SIMILARITY:
            similarity = await string_similarity_aside(case.expected or "", conduct.output)
            return phrase("rules.too_long_to_compare") if similarity is None else (similarity, "")
        case MetricKind.CATEGORIZATION:
            return categorization(case.expected or "", conduct.output), ""
        case MetricKind.TOOLS_USED:
            share = tools_used(case.expected_tools or (), (call.name for call in conduct.calls))
            return phrase("rules.missing_field", metric=kind, field="expected_tools") if share is None else (share, "")
        case MetricKind.LATENCY_MS:
            latency_ms = _latency_ms(conduct)
            return phrase("rules.latency_unknown") if latency_ms is None else (latency_ms, "")
    if ask is None:
        return phrase("reviewer.not_set")
    question, actual = case.input_text, conduct.output
    if question is None:
        question = "\n".join(message.content or "" for message in conduct.messages if message.role == "user")
        actual = "\n".join(reply for _, reply in conduct.replies)
    if kind is MetricKind.HELPFULNESS and not question.strip():
        return phrase("rules.missing_field", metric=kind, field="input")
    prompt_versions[kind.value] = scoring_prompt(kind).version
    try:
        scored = await reviewer_score(kind, question=question, expected=case.expected, actual=actual, ask=ask)
    except EndpointDown:
        raise
    except CallFailed as failure:
        return phrase("reviewer.unavailable", cause=failure.reason)
    return phrase("reviewer.no_score", metric=kind.value) if scored is None else (float(scored[0]), scored[1])


def _latency_ms(conduct: Conduct) -> float | None:
    if conduct.conversation.latency_ms is not None:
        return conduct.conversation.latency_ms
    timed = [ms for index in conduct.turns if (ms := conduct.messages[index].latency_ms) is not None]
    return sum(timed) if timed else None


def score(bounds: ScoreBounds, measures: Measures, conduct: Conduct) -> Finding:
    value = measures.values.get(bounds.metric)
    if value is None:
        return undecided(measures.gaps.get(bounds.metric) or phrase("rules.not_recorded", metric=bounds.metric))
    if bounds.admits(value):
        return PASSED
    reason = phrase("rules.out_of_bounds", metric=bounds.metric, value=value, bounds=spell_bounds(bounds))
    return failed(reason, conduct.last_line())
