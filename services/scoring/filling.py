"""Fills a case's values into a rule."""

import re
from collections.abc import Callable
from typing import TypeVar

from thrice.events.definitions.cases import Case
from thrice.events.definitions.patterns import compiled
from thrice.events.definitions.placeholders import fill, names_in
from thrice.events.definitions.rules import Rule
from thrice.events.values import Frozen, Json, Phrase, phrase
from thrice.services.scoring.arguments import FilledText

F = TypeVar("F", bound=Frozen)

_PATTERNS = frozenset({"matches", "not_matches", "claim"})
_KEPT_AS_TYPED = frozenset({"id", "json_schema", "score", "ends_by", "ignore"})


class Unfillable(Exception):
    """With this case's values the rule would check nothing, or something else than was meant."""

    def __init__(self, reason: Phrase) -> None:
        super().__init__(reason.code)
        self.reason = reason


def filled(rule: Rule, case: Case) -> Rule:
    # In JSON, two opening braces in a row can only be inside a string.
    if b"{{" not in rule.stored():
        return rule
    expected = case.vars.get("expected") if case.expected is None else case.expected
    return _fill_fields(rule, {**case.vars, "expected": expected})


def _fill_fields(part: F, values: dict[str, Json]) -> F:
    names = (name for name in type(part).model_fields if name not in _KEPT_AS_TYPED)
    return part.model_copy(update={name: _fill_field(name, getattr(part, name), values) for name in names})


def _fill_field(name: str, value: Json, values: dict[str, Json]) -> Json:
    if isinstance(value, Frozen):
        return _fill_fields(value, values)
    if isinstance(value, tuple):
        return tuple(_fill_field(name, item, values) for item in value)
    if name == "arguments":
        return _fill_arguments(value, values)
    if not isinstance(value, str) or "{{" not in value:
        return value
    if name == "says":
        return fill(value, values)
    if name in _PATTERNS:
        return _usable(_fill_text(value, values, escape=re.escape))
    return _fill_text(value, values, may_be_blank=name == "equals")


def _fill_text(
    template: str, values: dict[str, Json], *, escape: Callable[[str], str] = str, may_be_blank: bool = False
) -> str:
    for name in sorted(names_in(template) & values.keys()):
        value = values[name]
        if value is None or (isinstance(value, str) and not value.strip() and not may_be_blank):
            raise Unfillable(phrase("rules.no_value", name=name))
    return fill(template, values, escape)


def _fill_arguments(value: Json, values: dict[str, Json]) -> Json:
    if isinstance(value, dict):
        return {key: _fill_arguments(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill_arguments(item, values) for item in value]
    if not isinstance(value, str):
        return value
    text = _fill_text(value, values, may_be_blank=True)
    # A placeholder that stands alone keeps its value's type: `guests: "{{ guests }}"` asks for a number.
    alone = value.removeprefix("{{").removesuffix("}}").strip()
    if alone not in values or names_in(value) != {alone}:
        return text
    return FilledText(text) if isinstance(values[alone], str) else values[alone]


def _usable(pattern: str) -> str:
    try:
        compiled(pattern)
    except ValueError:
        raise Unfillable(phrase("rules.unusable_pattern")) from None
    return pattern
