"""What a rule says: the user's words, or a sentence built from the rule."""

from typing import assert_never

from thrice.events.definitions import rules
from thrice.events.definitions.metrics import Bounds
from thrice.events.definitions.rules import ExpectedCall, Rule
from thrice.events.definitions.transcripts import as_text
from thrice.events.values import Phrase, phrase, verbatim
from thrice.services.scoring.findings import shortened

_LONGEST_SENTENCE = 2000


def says(rule: Rule) -> Phrase:
    if rule.says:
        return verbatim(shortened(rule.says, _LONGEST_SENTENCE))
    match rule:
        case rules.Contains():
            return phrase("rules.contains", text=shortened(rule.contains.text))
        case rules.NotContains():
            return phrase("rules.not_contains", text=shortened(rule.not_contains.text))
        case rules.Matches():
            return phrase("rules.matches", pattern=shortened(rule.matches))
        case rules.NotMatches():
            return phrase("rules.not_matches", pattern=shortened(rule.not_matches))
        case rules.Equals():
            return phrase("rules.equals", text=shortened(rule.equals.strip()))
        case rules.FitsSchema():
            return phrase("rules.json_schema")
        case rules.Calls(calls=call):
            if call.times is None:
                return phrase("rules.calls", call=spell_call(call))
            return phrase("rules.calls_times", call=spell_call(call), count=call.times)
        case rules.NeverCalls(never_calls=call):
            return phrase("rules.never_calls", call=spell_call(call), count=call.times or 1)
        case rules.CallsExactly(calls_exactly=exact):
            if not exact.calls:
                return phrase("rules.calls_none", tools=list(exact.among))
            code = "rules.calls_in_order" if exact.ordered else "rules.calls_exactly"
            return phrase(code, tools=shortened(", ".join(call.tool for call in exact.calls)))
        case rules.ClaimNeedsTool(claim_needs_tool=claim):
            return phrase("rules.claim_needs_tool", pattern=shortened(claim.claim), tool=claim.tool)
        case rules.Reaches():
            return phrase("rules.reaches", step=rule.reaches)
        case rules.EndsBy():
            first, *others = (phrase(f"rules.by_{ending}") for ending in rule.ends_by)
            for other in others:
                first = phrase("rules.either", one=first, other=other)
            return phrase("rules.ends_by", endings=first)
        case rules.MaxTurns():
            return phrase("rules.max_turns", count=rule.max_turns)
        case rules.MaxLatency():
            return phrase("rules.max_latency", limit=rule.max_latency_ms)
        case rules.Score():
            return phrase("rules.score", metric=rule.score.metric, bounds=spell_bounds(rule.score))
        case rules.Reviewed():
            return verbatim(shortened(rule.reviewed, _LONGEST_SENTENCE))
        case _:
            assert_never(rule)


def spell_call(call: ExpectedCall) -> str:
    return shortened(f"{call.tool} {as_text(call.arguments)}") if call.arguments else call.tool


def spell_bounds(bounds: Bounds) -> Phrase:
    if bounds.gte is not None and bounds.lte is not None:
        return phrase("rules.between", low=bounds.gte, high=bounds.lte)
    if bounds.gte is not None:
        return phrase("rules.at_least", low=bounds.gte)
    assert bounds.lte is not None
    return phrase("rules.at_most", high=bounds.lte)
