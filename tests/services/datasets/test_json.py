import json

import pytest

from support.data_sets import cases_in
from thrice.events.refusals import InvalidRequest


def test_one_row_of_json_stays_one_case():
    (case,) = cases_in('{"input": [{"role": "user", "content": "a"}], "tags": ["x"]}', "c.json")
    assert (case.input_text, case.tags) == ("a", ("x",))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"input": "a"}\n{"input": "b",}', "line 2: .* Remove the comma"),
        ('[\n{"input": "a"},\n]', "line [23]: .* Remove the comma"),
        ('// mine\n{"input": "a"}', "line 1: .* no comments"),
        ('```json\n{"input": "a"}\n```', "line 1: .* Remove the lines of ```"),
        ("{'input': 'a'}", "line 1: .* straight double quotes"),
    ],
)
def test_json_as_people_type_it_is_refused_with_the_cure(body, message):
    with pytest.raises(InvalidRequest, match=rf"^c\.jsonl, {message}"):
        cases_in(body, "c.jsonl")


ROWS = [{"text": "a", "n": 1}, {"text": "b", "n": 2}]


@pytest.mark.parametrize(
    "whole",
    [
        {"data": ROWS},
        {"id": "set-1", "data": ROWS},
        {"tags": ["v1", "v2"], "data": ROWS},
        {"schema": {"fields": [{"name": "text"}]}, "data": ROWS},
        {"columns": ["text", "n"], "index": [0, 1], "data": [["a", 1], ["b", 2]]},
        {"0": ROWS[0], "1": ROWS[1]},
        {"text": {"0": "a", "1": "b"}, "n": {"0": 1, "1": 2}},
        {"text": ["a", "b"], "n": [1, 2]},
    ],
)
def test_a_table_saved_as_one_object_gives_its_rows(whole):
    assert [case.vars for case in cases_in(json.dumps(whole), "c.json", columns={"input": None})] == ROWS
    assert [case.input for case in cases_in(json.dumps(whole), "c.json", columns={"input": "text"})] == ["a", "b"]


@pytest.mark.parametrize(
    "whole",
    [
        {"train": ROWS, "test": ROWS},
        {"first": {"input": "a"}, "second": {"input": "b"}},
        {"input": {"x": "a", "y": "b"}, "expected": {"x": "c", "y": "d"}},
        {"version": 1, "input": ["a", "b"]},
        {"question": "Which?", "data": [{"input": "a"}]},
        {"columns": ["input", "n"], "data": [["a"]]},
    ],
)
def test_an_object_that_holds_more_than_one_row_is_refused_with_its_keys(whole):
    with pytest.raises(InvalidRequest, match=f"Its keys are: {', '.join(whole)}"):
        cases_in(json.dumps(whole), "c.json")
    assert len(cases_in(json.dumps([whole]), "c.json", columns={"input": None})) == 1


def test_a_row_may_hold_a_list_of_objects():
    (case,) = cases_in('{"input": "a", "context": [{"id": 1}, {"id": 2}]}', "c.json")
    assert case.input == "a"
