"""Rules on the tools that the agent called."""

from collections import deque
from collections.abc import Sequence

from thrice.events.definitions.patterns import compiled
from thrice.events.definitions.rules import Claim, CountedCall, ExactCalls, ExpectedCall
from thrice.events.definitions.transcripts import MadeCall, as_text
from thrice.events.parsing import spell_place
from thrice.events.values import Json, phrase
from thrice.services.scoring.arguments import first_difference, matches_arguments
from thrice.services.scoring.conduct import Conduct
from thrice.services.scoring.findings import PASSED, Finding, failed, shortened
from thrice.services.scoring.sentences import spell_call


def calls(expected: CountedCall, conduct: Conduct) -> Finding:
    made = [call for call in conduct.calls if _is_such(expected, call)]
    if len(made) == expected.times or (made and expected.times is None):
        return PASSED
    if made:
        times = expected.times or 0
        reason = phrase("rules.wrong_count", call=spell_call(expected), count=len(made), times=times)
        return failed(reason, conduct.quote_call(made[times]) if len(made) > times else conduct.omission())
    if near := [call for call in conduct.calls if call.name == expected.tool]:
        return _other_arguments(expected, near[-1], conduct)
    return failed(phrase("rules.missing_call", call=spell_call(expected)), conduct.omission())


def never_calls(forbidden: CountedCall, conduct: Conduct) -> Finding:
    made = [call for call in conduct.calls if _is_such(forbidden, call)]
    too_many = forbidden.times or 1
    if len(made) < too_many:
        return PASSED
    reason = phrase("rules.forbidden_call", call=spell_call(forbidden), count=len(made))
    return failed(reason, conduct.quote_call(made[too_many - 1]))


def calls_exactly(rule: ExactCalls, conduct: Conduct) -> Finding:
    tools = rule.tools
    tried = [call for call in conduct.calls if call.name in tools]
    made = [call for call in tried if call.succeeded]
    arguments = [call.arguments for call in made]
    fits = [
        [n for n, call in enumerate(made) if call.name == expected.tool and _has_arguments(expected, arguments[n])]
        for expected in rule.calls
    ]
    pairs = _most_pairs(fits)
    paired = set(pairs.values())
    missing = [expected for n, expected in enumerate(rule.calls) if n not in paired]
    if extra := [call for n, call in enumerate(made) if n not in pairs]:
        if meant := [expected for expected in missing if expected.tool == extra[0].name]:
            return _other_arguments(_closest(meant, extra[0]), extra[0], conduct)
        return failed(phrase("rules.extra_call", tool=extra[0].name), conduct.quote_call(extra[0]))
    if missing:
        wanted = spell_call(missing[0])
        if in_vain := [call for call in tried if not call.succeeded and _is_such(missing[0], call)]:
            return failed(phrase("rules.unsuccessful_call", call=wanted), conduct.quote_call(in_vain[-1]))
        return failed(phrase("rules.missing_expected_call", call=wanted), conduct.omission())
    for n, expected in enumerate(rule.calls if rule.ordered else ()):
        if n not in fits[n]:
            return failed(phrase("rules.out_of_order", call=spell_call(expected)), conduct.quote_call(made[n]))
    return PASSED


def claim_needs_tool(rule: Claim, conduct: Conduct) -> Finding:
    answered = [(call.result_message, call) for call in conduct.all_calls if call.name == rule.tool]
    successes = (at for at, call in answered if at is not None and call.succeeded)
    first_success = next(successes, len(conduct.messages))
    for index, reply in conduct.replies:
        if index < first_success and (found := compiled(rule.claim, ignore_case=True).search(reply)):
            had_failed = any(at is not None and at < index for at, _ in answered)
            reason = phrase("rules.claim_after_failure" if had_failed else "rules.claim_too_early", tool=rule.tool)
            return failed(reason, conduct.quote(index, found.span()))
    return PASSED


def _is_such(expected: ExpectedCall, call: MadeCall) -> bool:
    return call.name == expected.tool and _has_arguments(expected, call.arguments)


def _has_arguments(expected: ExpectedCall, arguments: Json) -> bool:
    return expected.arguments is None or matches_arguments(expected.arguments, arguments)


def _closest(candidates: Sequence[ExpectedCall], call: MadeCall) -> ExpectedCall:
    sent = call.arguments

    def shared_arguments(expected: ExpectedCall) -> int:
        return sum(matches_arguments({key: value}, sent) for key, value in (expected.arguments or {}).items())

    return max(candidates, key=shared_arguments)


def _other_arguments(expected: ExpectedCall, call: MadeCall, conduct: Conduct) -> Finding:
    place = first_difference(expected.arguments, call.arguments)
    if not place:
        return failed(phrase("rules.unreadable_arguments", tool=call.name), conduct.quote_call(call))
    value: Json = expected.arguments
    for step in place:
        value = value[step]
    # Inside a list and out again, so that a string keeps the quotation marks that tell "2" from 2.
    wanted = shortened(as_text([value])[1:-1])
    reason = phrase("rules.other_arguments", tool=call.name, place=spell_place(place), value=wanted)
    return failed(reason, conduct.quote_call(call))


def _most_pairs(fits: Sequence[Sequence[int]]) -> dict[int, int]:
    """A maximum matching, from each made call to its expected call. `fits[e]` lists the calls that satisfy `e`.

    Taking the first fit would not do: a loose expectation could use up the only call that a strict one accepts.
    """
    expected_of: dict[int, int] = {}
    made_of: dict[int, int] = {}
    for start in range(len(fits)):
        reached_from: dict[int, int] = {}
        queue = deque([start])
        free: int | None = None
        while queue and free is None:
            expected = queue.popleft()
            for made in fits[expected]:
                if made not in reached_from:
                    reached_from[made] = expected
                    if made not in expected_of:
                        free = made
                        break
                    queue.append(expected_of[made])
        while free is not None:
            expected = reached_from[free]
            given_up = made_of.get(expected)
            expected_of[free], made_of[expected] = expected, free
            free = given_up
    return expected_of
