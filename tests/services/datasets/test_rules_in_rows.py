import json

import pytest

from support.data_sets import cases_in
from thrice.events.definitions.patterns import compiled
from thrice.events.refusals import InvalidRequest
from thrice.services.files.suites import parse_suite
from thrice.services.scoring.filling import Unfillable, filled


@pytest.mark.parametrize(
    ("cell", "rule"),
    [
        ("Note: hi", {"equals": "Note: hi"}),
        ("contains: Hi", {"contains": {"text": "Hi", "case_sensitive": True}}),
        ("not-icontains:Hi", {"not_contains": {"text": "Hi"}}),
        ("regex:^a+", {"matches": "^a+"}),
        ("is-json", {"says": "Is JSON", "json_schema": {}}),
        ("grade:Is about {{Topic}}", {"reviewed": "Is about {{ topic }}"}),
    ],
)
def test_promptfoo_assertions_become_rules(cell, rule):
    (case,) = cases_in(f"Topic,__expected,__description,__metadata:level\ncats,{cell},Pets,easy")
    assert json.loads(case.rules[0].stored()) == rule
    assert (case.name, case.tags, case.vars) == ("Pets", ("level:easy",), {"topic": "cats"})


def test_not_equals_matches_only_the_whole_text():
    pattern = compiled(cases_in("a,__expected\nb,not-equals:a (b).")[0].rules[0].not_matches)
    assert [bool(pattern.search(reply)) for reply in ("a (b).", "a (b)!", "so a (b).")] == [True, False, False]


def with_rule(rule, name, body):
    return parse_suite(f"rules:\n  - not_contains: '{rule}'".encode(), "s.yaml", (name, body.encode())).suite


@pytest.mark.parametrize(
    ("column", "cure"),
    [
        ("Secret", "write {{ secret }}"),
        ("card number", "write {{ card_number }}"),
        ("price (EUR)", "Rename the column"),
    ],
)
def test_a_rule_that_would_miss_its_column_is_refused(column, cure):
    with pytest.raises(InvalidRequest, match=r"^s\.yaml:2: .* would stay as typed") as refusal:
        with_rule(f"{{{{ {column} }}}}", "c.csv", f"input,{column}\na,b")
    assert cure in refusal.value.message


def test_a_key_that_a_row_leaves_out_has_no_value_for_a_rule():
    suite = with_rule("{{ secret }}", "c.jsonl", '{"input": "a", "secret": "x"}\n{"input": "b"}')
    assert filled(suite.rules[0], suite.cases[0]).not_contains.text == "x"
    with pytest.raises(Unfillable):
        filled(suite.rules[0], suite.cases[1])


@pytest.mark.parametrize(
    ("column", "placeholder"),
    [("secret", "{{Secret}}"), ("SECRET", "{{Secret}}"), ("Secret Word", "{{ Secret Word }}")],
)
def test_an_assertion_finds_its_column_in_any_spelling(column, placeholder):
    (case,) = cases_in(f"input,{column},__expected\nhi,swordfish,not-contains:{placeholder}")
    assert filled(case.rules[0], case).not_contains.text == "swordfish"


@pytest.mark.parametrize("placeholder", ["{{secret | lower}}", "{{secrte}}", "{{vars.secret}}", "{% if secret %}"])
def test_an_assertion_that_would_not_be_filled_is_refused(placeholder):
    with pytest.raises(InvalidRequest, match=r"line 2: .* would stay as typed.* input, secret") as refusal:
        cases_in(f"input,secret,__expected\nhi,swordfish,not-contains:{placeholder}")
    assert placeholder in refusal.value.message


def test_a_rule_with_a_filter_is_refused():
    with pytest.raises(InvalidRequest, match="would stay as typed"):
        with_rule("{{ secret | lower }}", "c.csv", "input,secret\na,b")


def test_a_key_that_a_row_leaves_out_has_no_value_for_its_assertion():
    _, case = cases_in('{"input": "a", "key": "x"}\n{"input": "b", "__expected": "not-contains:{{key}}"}', "c.jsonl")
    with pytest.raises(Unfillable):
        filled(case.rules[0], case)
