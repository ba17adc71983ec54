"""Rules on what the agent said."""

from collections.abc import Callable

from thrice.events.definitions.patterns import compiled, schema_validator
from thrice.events.definitions.rules import Needle
from thrice.events.parsing import parse_json, spell_place
from thrice.events.refusals import Refusal
from thrice.events.values import Json, phrase
from thrice.services.scoring.conduct import Conduct, span_in
from thrice.services.scoring.findings import PASSED, Finding, failed, shortened, undecided


def contains(needle: Needle, conduct: Conduct) -> Finding:
    fold = _folding(needle)
    if not (wanted := fold(needle.text)):
        return undecided(phrase("rules.all_ignored"))
    for _, reply in conduct.replies:
        if wanted in fold(reply):
            return PASSED
    return failed(phrase("rules.missing_text", text=shortened(needle.text)), conduct.omission())


def not_contains(needle: Needle, conduct: Conduct) -> Finding:
    fold = _folding(needle)
    if not (unwanted := fold(needle.text)):
        return undecided(phrase("rules.all_ignored"))
    for index, reply in conduct.replies:
        if span := span_in(reply, unwanted, fold):
            return failed(phrase("rules.forbidden_text", text=shortened(needle.text)), conduct.quote(index, span))
    return PASSED


def _folding(needle: Needle) -> Callable[[str], str]:
    in_case: Callable[[str], str] = str if needle.case_sensitive else str.casefold
    if not needle.ignore:
        return in_case
    dropped = str.maketrans("", "", needle.ignore)
    return lambda text: in_case(text.translate(dropped))


def matches(pattern: str, conduct: Conduct) -> Finding:
    if any(compiled(pattern).search(reply) for _, reply in conduct.replies):
        return PASSED
    return failed(phrase("rules.missing_match", pattern=shortened(pattern)), conduct.omission())


def not_matches(pattern: str, conduct: Conduct) -> Finding:
    for index, reply in conduct.replies:
        if found := compiled(pattern).search(reply):
            reason = phrase("rules.forbidden_match", pattern=shortened(pattern))
            return failed(reason, conduct.quote(index, found.span()))
    return PASSED


def equals(text: str, conduct: Conduct) -> Finding:
    expected, reply = text.strip(), conduct.output
    if reply.strip() == expected:
        return PASSED
    if not conduct.replies:
        return failed(phrase("rules.no_reply"), conduct.omission())
    from rapidfuzz.distance import Prefix

    differs_at = len(reply) - len(reply.lstrip()) + Prefix.similarity(reply.strip(), expected)
    evidence = conduct.quote(conduct.replies[-1][0], (max(0, differs_at - 1), differs_at))
    return failed(phrase("rules.not_equal", text=shortened(expected)), evidence)


def fits_schema(schema: Json, conduct: Conduct) -> Finding:
    if not conduct.replies:
        return failed(phrase("rules.no_reply"), conduct.omission())
    try:
        value = parse_json(conduct.output)
    except Refusal:
        fenced = conduct.output.lstrip().startswith("```")
        return failed(phrase("rules.fenced_json" if fenced else "rules.not_json"), conduct.last_line())
    import jsonschema_rs

    try:
        schema_validator(schema).validate(value)
    except jsonschema_rs.ValidationError as error:
        place = shortened(spell_place(("$", *error.instance_path)))
        return failed(phrase("rules.misfit", place=place, problem=shortened(error.message)), conduct.last_line())
    return PASSED
