"""Scores one conversation by its case's rules and its suite's metrics."""

from collections.abc import Sequence
from typing import assert_never

from thrice.events.definitions import rules as kinds
from thrice.events.definitions.cases import Case
from thrice.events.definitions.rules import ENDS_IN_TIME, HELD_WHOLE, Rule
from thrice.events.definitions.suites import Suite
from thrice.events.definitions.transcripts import EndedBy
from thrice.events.runs.events import RuleResult
from thrice.events.runs.plans import Purpose, RunStarted
from thrice.events.values import Phrase, phrase
from thrice.services.endpoints.asking import Ask
from thrice.services.scoring import course_rules, text_rules, tool_rules
from thrice.services.scoring.conduct import Conduct
from thrice.services.scoring.conversation import Conversation, Scores
from thrice.services.scoring.filling import Unfillable, filled
from thrice.services.scoring.findings import Finding, undecided
from thrice.services.scoring.measuring import Measures, measure, recorded, score
from thrice.services.scoring.needs import metrics_to_measure, missing_field
from thrice.services.scoring.reviewer import Review
from thrice.services.scoring.sentences import says


class Judge:
    def __init__(self, run: RunStarted, suite: Suite) -> None:
        self._run = run
        self._suite = suite
        self._metric_bounds: Sequence[Rule] | None = None

    async def score(self, case: Case, conversation: Conversation, ask_reviewer: Ask | None) -> Scores:
        """A failed request to the reviewer leaves its rules undecided. Only `EndpointDown` is raised."""
        conduct = Conduct(conversation)
        if not conduct.turns:
            return Scores(error=conversation.unanswered or phrase("rules.no_turn"))
        rules = self._rules_for(case)
        findings: dict[str, Finding] = {}
        ready = {rule.rule_id: _ready(rule, case, findings) for rule in rules}
        brief = case.caller if conversation.caller_is_model else None
        if conversation.unanswered is not None:
            scores = self._score_unfinished(case, conduct, rules, ready, findings, conversation.unanswered)
            if brief and not scores.error:
                await self._review(Review(conduct, {}, brief, ()), ask_reviewer, scores)
            return scores

        wanted = metrics_to_measure(self._suite, rules)
        measures = await measure(wanted, case, conduct, ask_reviewer) if wanted else recorded(conduct)
        scores = Scores((), measures.values, measures.reasons, prompt_versions=measures.prompt_versions)
        reviewed: dict[str, str] = {}
        for rule_id, rule in ready.items():
            if rule_id in findings:
                continue
            if isinstance(rule, kinds.Reviewed):
                reviewed[rule_id] = rule.reviewed
            else:
                findings[rule_id] = self._check(rule, conduct, measures)
        if reviewed or brief:
            keys = {(rule.rule_id, rule.fingerprint) for rule in rules}
            examples = [each for each in self._run.reviewer_examples if (each.rule_id, each.fingerprint) in keys]
            findings |= await self._review(Review(conduct, reviewed, brief, examples), ask_reviewer, scores)

        if conduct.is_silent:
            findings |= _passed_by_silence(case, ready, findings)
        scores.rules = _results(case, rules, ready, findings)
        if conversation.ended_by is EndedBy.LIMIT and not any(isinstance(rule, kinds.EndsBy) for rule in rules):
            scores.rules += (_out_of_time(conduct),)
        if not scores.rules and not scores.metrics and self._run.purpose is not Purpose.NEXT_REPLY:
            scores.error = next(iter(measures.gaps.values()), phrase("rules.nothing_to_check"))
        return scores

    @staticmethod
    async def _review(review: Review, ask: Ask | None, scores: Scores) -> dict[str, Finding]:
        await review.hold(ask)
        scores.caller = review.caller
        scores.prompt_versions |= review.prompt_versions
        return review.findings

    def _rules_for(self, case: Case) -> Sequence[Rule]:
        if self._suite.rules or case.rules:
            return self._suite.rules_for(case)
        if self._metric_bounds is None:
            self._metric_bounds = self._suite.rules_for(case)
        # A case answers for the metrics that it has the fields for. If there are none, all stay, to be undecided.
        lacking = {metric.key for metric in self._suite.metrics if missing_field(metric.metric, case)}
        return [rule for rule in self._metric_bounds if rule.id not in lacking] or self._metric_bounds

    def _score_unfinished(
        self,
        case: Case,
        conduct: Conduct,
        rules: Sequence[Rule],
        ready: dict[str, Rule],
        unfillable: dict[str, Finding],
        cause: Phrase,
    ) -> Scores:
        """A forbidden call has failed, answered or not. Nothing else can be said of half a conversation."""
        findings = dict.fromkeys(ready, undecided(cause))
        for rule_id, rule in ready.items():
            if isinstance(rule, kinds.NeverCalls) and rule_id not in unfillable:
                finding = tool_rules.never_calls(rule.never_calls, conduct)
                findings[rule_id] = findings[rule_id] if finding.passed else finding
        results = _results(case, rules, ready, findings)
        if any(result.required and result.passed is False for result in results):
            return Scores((*results, _broken_off(cause)), recorded(conduct).values)
        return Scores(error=cause)

    def _check(self, rule: Rule, conduct: Conduct, measures: Measures) -> Finding:
        assert not isinstance(rule, kinds.Reviewed)
        match rule:
            case kinds.Contains():
                return text_rules.contains(rule.contains, conduct)
            case kinds.NotContains():
                return text_rules.not_contains(rule.not_contains, conduct)
            case kinds.Matches():
                return text_rules.matches(rule.matches, conduct)
            case kinds.NotMatches():
                return text_rules.not_matches(rule.not_matches, conduct)
            case kinds.Equals():
                return text_rules.equals(rule.equals, conduct)
            case kinds.FitsSchema():
                return text_rules.fits_schema(rule.json_schema, conduct)
            case kinds.Calls():
                return tool_rules.calls(rule.calls, conduct)
            case kinds.NeverCalls():
                return tool_rules.never_calls(rule.never_calls, conduct)
            case kinds.CallsExactly():
                return tool_rules.calls_exactly(rule.calls_exactly, conduct)
            case kinds.ClaimNeedsTool():
                return tool_rules.claim_needs_tool(rule.claim_needs_tool, conduct)
            case kinds.Reaches():
                return course_rules.reaches(rule.reaches, self._run.flow, conduct)
            case kinds.EndsBy():
                return course_rules.ends_by(rule.ends_by, conduct)
            case kinds.MaxTurns():
                return course_rules.max_turns(rule.max_turns, conduct)
            case kinds.MaxLatency():
                return course_rules.max_latency(rule.max_latency_ms, conduct)
            case kinds.Score():
                return score(rule.score, measures, conduct)
            case _:
                assert_never(rule)


def _ready(rule: Rule, case: Case, findings: dict[str, Finding]) -> Rule:
    """The rule with the case's values filled in. Where that cannot be done, it is undecided from the start."""
    try:
        return filled(rule, case)
    except Unfillable as unfillable:
        findings[rule.rule_id] = undecided(unfillable.reason)
        return rule


def _passed_by_silence(case: Case, ready: dict[str, Rule], findings: dict[str, Finding]) -> dict[str, Finding]:
    """An agent that says and does nothing breaks no prohibition. That is a pass only where silence was asked for."""
    if case.expected is not None and not case.expected.strip():
        return {}
    passed = (
        rule_id for rule_id, rule in ready.items() if findings[rule_id].passed and not isinstance(rule, kinds.Equals)
    )
    return dict.fromkeys(passed, undecided(phrase("rules.silent")))


def _results(
    case: Case, rules: Sequence[Rule], ready: dict[str, Rule], findings: dict[str, Finding]
) -> tuple[RuleResult, ...]:
    return tuple(
        RuleResult(
            rule_id=rule_id,
            fingerprint=rule.fingerprint,
            says=says(as_filled),
            required=rule.required,
            passed=findings[rule_id].passed,
            reason=findings[rule_id].reason,
            evidence=findings[rule_id].evidence,
            reviewed=rule.kind == kinds.Reviewed.kind,
            gold=case.gold.get(rule_id),
        )
        for rule, (rule_id, as_filled) in zip(rules, ready.items(), strict=True)
    )


def _out_of_time(conduct: Conduct) -> RuleResult:
    return RuleResult(
        rule_id=ENDS_IN_TIME,
        fingerprint=ENDS_IN_TIME,
        says=phrase("rules.ends_in_time"),
        passed=False,
        reason=phrase("rules.ended_by_limit"),
        evidence=conduct.omission(),
    )


def _broken_off(cause: Phrase) -> RuleResult:
    """Undecided, so that it cannot be waived: excusing the failure must not make a pass of half a conversation."""
    return RuleResult(
        rule_id=HELD_WHOLE, fingerprint=HELD_WHOLE, says=phrase("rules.held_whole"), passed=None, reason=cause
    )
